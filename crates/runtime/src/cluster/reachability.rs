//! Notices a dead link sooner than an idle watch can, and spares a dead cluster the retries of every watch.

use std::time::Duration;

use kube::Client;
use tokio::{
    sync::watch,
    task::AbortHandle,
    time::{sleep, timeout},
};
use tracing::Instrument;

use crate::{Error, backoff::jittered};

pub(crate) struct Reachability {
    failure: watch::Receiver<Option<Error>>,
    task: AbortHandle,
}

impl Reachability {
    pub(super) fn start(cluster: &str, client: Client, interval: Duration) -> Self {
        let (verdict, failure) = watch::channel(None);
        let span = tracing::info_span!(parent: None, "probe", cluster);
        let task = tokio::spawn(probe_forever(client, interval, verdict).instrument(span)).abort_handle();
        Self { failure, task }
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.failure.borrow().is_some()
    }

    pub(crate) async fn lost(&self) -> Error {
        let failure =
            self.failure.clone().wait_for(Option::is_some).await.ok().and_then(|error| error.clone());
        match failure {
            Some(error) => error,
            None => std::future::pending().await,
        }
    }

    pub(crate) async fn regained(&self) {
        let _ = self.failure.clone().wait_for(Option::is_none).await;
    }
}

impl Drop for Reachability {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn probe_forever(client: Client, interval: Duration, verdict: watch::Sender<Option<Error>>) {
    let mut failed_before = false;
    loop {
        sleep(jittered(if failed_before { interval / 5 } else { interval })).await;
        let failure = match timeout(interval / 2, client.apiserver_version()).await {
            // Any answer, even a refusal, shows that the link works.
            Ok(answer) => {
                answer.err().map(Error::from).filter(|error| matches!(error, Error::Unreachable(_)))
            }
            Err(_) => Some(Error::Unreachable(format!("no answer within {:?}", interval / 2))),
        };
        let failed = failure.is_some();
        let failure = failure.filter(|_| failed_before);
        match (&failure, verdict.borrow().is_some()) {
            (Some(error), false) => tracing::warn!(%error, "the cluster is unreachable"),
            (None, true) => tracing::info!("the cluster is reachable again"),
            _ => {}
        }
        verdict.send_if_modified(|known| std::mem::replace(known, failure).is_some() != known.is_some());
        failed_before = failed;
    }
}
