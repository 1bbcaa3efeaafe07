//! A SveltosCluster's status.

use std::time::{Duration, Instant};

use fairlead_api::sveltos::{Object, SveltosClusterSpec, SveltosClusterStatus};
use fairlead_runtime::{Context, Error, View};

use super::{Id, tokens::TokenStatus};

/// How often a connection that stays down counts as one more failure.
const FAILURE_PERIOD: Duration = Duration::from_secs(2);

pub(super) fn view() -> View<Object<SveltosClusterSpec, SveltosClusterStatus>> {
    View::all()
}

/// `problem` says why the member's newest kubeconfig is not in use. An older one may still be.
pub(super) async fn write(
    id: &Id,
    version: Result<String, String>,
    problem: Option<&Error>,
    token: &TokenStatus,
    last_failure: &mut Option<Instant>,
    context: &Context<Id>,
) -> Result<(), Error> {
    let clusters = context.read(&view()).await?;
    let Some(cluster) = clusters.get(Some(&id.namespace), &id.name)? else { return Ok(()) };
    let mut status = cluster.status.clone().unwrap_or_default();
    if let Some(time) = token.renewed_at {
        status.last_reconciled_token_request_at = Some(format!("{time:.0}"));
    }
    let cause =
        problem.map(ToString::to_string).or_else(|| token.expired_message(id).filter(|_| version.is_err()));
    match version {
        Ok(version) => {
            status.version = Some(version);
            status.connection_status = Some("Healthy".into());
            status.connection_failures = 0;
            status.ready = Some(status.ready == Some(true) || problem.is_none());
            status.failure_message = cause.or_else(|| token.warning());
            *last_failure = None;
        }
        // Failures are no longer counted once the cluster is `Down`, so that a cluster which stays down costs no
        // writes.
        Err(_)
            if status.connection_status.as_deref() == Some("Down")
                && (cause.is_none() || status.failure_message == cause) => {}
        Err(error) => {
            context.wake_after(FAILURE_PERIOD);
            if last_failure.is_some_and(|last| last.elapsed() < FAILURE_PERIOD) {
                return Ok(());
            }
            *last_failure = Some(Instant::now());
            status.connection_failures = status.connection_failures.saturating_add(1);
            status.failure_message = Some(cause.unwrap_or(error));
            if status.connection_failures >= cluster.spec.consecutive_failure_threshold {
                status.connection_status = Some("Down".into());
            }
        }
    }
    context.write_status(&cluster, &status).await.map(drop)
}
