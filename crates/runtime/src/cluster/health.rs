//! Notices a dead link sooner than an idle watch can, and spares a dead cluster the retries of every watch.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};

use super::link::Links;
use crate::{Error, backoff::jittered};

/// Whether a cluster's API server answers and accepts our credentials, as of the last probes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Health {
    /// Nothing is known yet.
    Connecting,
    /// The last probe or the one before was answered.
    Healthy,
    /// Two probes in a row failed, or no connection could be set up.
    Unhealthy(Error),
}

impl Health {
    /// Whether it is [`Healthy`](Self::Healthy).
    pub fn is_healthy(&self) -> bool {
        matches!(self, Self::Healthy)
    }

    /// Why no request can get through.
    fn loss(&self) -> Option<&Error> {
        match self {
            Self::Unhealthy(error @ (Error::Unreachable(_) | Error::UnknownCluster(_))) => Some(error),
            _ => None,
        }
    }

    /// The wording of a network error may change with every probe, and that is no news.
    fn says_the_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Connecting, Self::Connecting) | (Self::Healthy, Self::Healthy) => true,
            (Self::Unhealthy(a), Self::Unhealthy(b)) => {
                std::mem::discriminant(a) == std::mem::discriminant(b) && a.code() == b.code()
            }
            _ => false,
        }
    }
}

/// A cluster that has just failed is looked at more often, for a while.
const QUICK_PROBES: u32 = 15;

pub(crate) type OnHealthChange = Box<dyn Fn() + Send + Sync>;

pub(crate) struct Monitor {
    health: watch::Sender<Health>,
    probe_now: Notify,
}

impl Monitor {
    pub(super) fn new() -> Self {
        Self { health: watch::Sender::new(Health::Connecting), probe_now: Notify::new() }
    }

    pub(super) fn health(&self) -> Health {
        self.health.borrow().clone()
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.health.borrow().loss().is_some()
    }

    pub(crate) async fn lost(&self) -> Error {
        let mut health = self.health.subscribe();
        loop {
            if let Some(error) = health.borrow_and_update().loss() {
                return error.clone();
            }
            // The sender is borrowed, so it cannot have gone.
            let _ = health.changed().await;
        }
    }

    pub(crate) async fn regained(&self) {
        let _ = self.health.subscribe().wait_for(|health| health.loss().is_none()).await;
    }

    pub(super) fn probe_now(&self) {
        self.probe_now.notify_one();
    }

    /// Returns whether this is news. Leaving the fleet is final.
    pub(super) fn set(&self, next: Health) -> bool {
        self.health.send_if_modified(|known| {
            let news = !matches!(known, Health::Unhealthy(Error::UnknownCluster(_)))
                && !known.says_the_same_as(&next);
            if news {
                *known = next;
            }
            news
        })
    }

    pub(super) async fn probe_forever(
        self: Arc<Self>,
        links: Links,
        interval: Duration,
        changed: OnHealthChange,
    ) {
        let mut failures = 0u32;
        loop {
            let failure = probe(&links, interval / 2).await.err();
            let was_unhealthy = matches!(self.health(), Health::Unhealthy(_));
            match &failure {
                Some(error) if failures > 0 && self.set(Health::Unhealthy(error.clone())) => {
                    tracing::warn!(%error, "the cluster is unhealthy");
                    changed();
                }
                None if self.set(Health::Healthy) => {
                    if was_unhealthy {
                        tracing::info!("the cluster is healthy again");
                    }
                    changed();
                }
                _ => {}
            }
            failures = if failure.is_some() { failures.saturating_add(1) } else { 0 };
            tokio::select! {
                () = sleep(jittered(if (1..=QUICK_PROBES).contains(&failures) { interval / 5 } else { interval })) => {}
                () = self.probe_now.notified() => {}
            }
        }
    }
}

async fn probe(links: &Links, patience: Duration) -> Result<(), Error> {
    let link = links.current()?;
    let answer = timeout(patience, link.client.apiserver_version()).await;
    match answer.map_err(|_| Error::Unreachable(format!("no answer within {patience:?}")))? {
        // A refusal of this one path, or a plea to slow down, still shows a server that works.
        Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404 | 429) => Ok(()),
        answer => Ok(answer.map(drop)?),
    }
}
