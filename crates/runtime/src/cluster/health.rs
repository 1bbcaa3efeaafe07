//! Probes a cluster. A probe notices a dead connection sooner than an idle watch can, and saves every watch from
//! retrying a dead cluster.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use k8s_openapi::apimachinery::pkg::version::Info;
use kube::client::Body;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};

use super::{
    Timeouts,
    fetch::parse_status,
    link::Links,
    reply::{kube_error, seconds},
};
use crate::{
    Error,
    backoff::{aligned_to_clock, jittered},
};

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
    /// Whether the cluster is [`Healthy`](Self::Healthy).
    pub fn is_healthy(&self) -> bool {
        matches!(self, Self::Healthy)
    }

    /// The error, if no request can get through.
    fn unreachable_cause(&self) -> Option<&Error> {
        match self {
            Self::Unhealthy(error @ (Error::Unreachable(_) | Error::UnknownCluster(_))) => Some(error),
            _ => None,
        }
    }

    /// Ignores the error's text, which may change with every probe.
    fn is_same_state(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Connecting, Self::Connecting) | (Self::Healthy, Self::Healthy) => true,
            (Self::Unhealthy(a), Self::Unhealthy(b)) => {
                std::mem::discriminant(a) == std::mem::discriminant(b) && a.code() == b.code()
            }
            _ => false,
        }
    }
}

/// How many probes use a shorter interval after a cluster begins to fail.
const QUICK_PROBES: u32 = 15;
/// The probes of all members are grouped into this many batches per interval.
const PROBE_BATCHES: u32 = 20;
const MAX_VERSION_BYTES: usize = 64 << 10;

/// A probe in flight. It resolves to the latency.
type Probe = BoxFuture<'static, Result<Duration, Error>>;

pub(crate) type OnHealthChange = Box<dyn Fn() + Send + Sync>;

/// Tracks one cluster's health and latency.
pub(crate) struct Monitor {
    health: watch::Sender<Health>,
    probe_now: Notify,
    latency: Mutex<Duration>,
}

impl Monitor {
    pub(super) fn new() -> Self {
        Self {
            health: watch::Sender::new(Health::Connecting),
            probe_now: Notify::new(),
            latency: Mutex::default(),
        }
    }

    pub(super) fn latency(&self) -> Duration {
        *self.latency.lock()
    }

    /// Lengthens `timeout` by the round trips of a new connection and its request.
    pub(crate) fn add_latency(&self, timeout: Duration) -> Duration {
        timeout + self.latency() * 3
    }

    pub(super) fn health(&self) -> Health {
        self.health.borrow().clone()
    }

    pub(crate) fn is_unreachable(&self) -> bool {
        self.health.borrow().unreachable_cause().is_some()
    }

    pub(crate) async fn wait_until_unreachable(&self) -> Error {
        let mut health = self.health.subscribe();
        loop {
            if let Some(error) = health.borrow_and_update().unreachable_cause() {
                return error.clone();
            }
            // This cannot fail, because `self` owns the sender.
            let _ = health.changed().await;
        }
    }

    /// Waits for the first probes to succeed or fail.
    pub(crate) async fn wait_for_first_probe(&self) {
        let _ = self.health.subscribe().wait_for(|health| !matches!(health, Health::Connecting)).await;
    }

    pub(crate) async fn wait_until_reachable(&self) {
        let _ = self.health.subscribe().wait_for(|health| health.unreachable_cause().is_none()).await;
    }

    pub(super) fn probe_now(&self) {
        self.probe_now.notify_one();
    }

    /// Returns whether the health changed. Once the cluster has left the fleet, its health never changes again.
    pub(super) fn set(&self, next: Health) -> bool {
        self.health.send_if_modified(|known| {
            let has_changed =
                !matches!(known, Health::Unhealthy(Error::UnknownCluster(_))) && !known.is_same_state(&next);
            if has_changed {
                *known = next;
            }
            has_changed
        })
    }

    pub(super) async fn probe_forever(
        self: Arc<Self>,
        cluster: Arc<str>,
        links: Links,
        timeouts: Timeouts,
        changed: OnHealthChange,
    ) {
        // A stored span would take memory in every member.
        let span = || tracing::info_span!(parent: None, "probe", cluster = &*cluster);
        let mut failures = 0u32;
        let mut pause = Duration::ZERO;
        // One overdue probe is kept, since only its answer tells a slow cluster from a dead one.
        let mut overdue: Option<Probe> = None;
        loop {
            let outcome = tokio::select! {
                latency = wait_for_overdue(&mut overdue) => Ok(latency),
                (outcome, unanswered) = self.probe_after(pause, &links, timeouts) => {
                    overdue = overdue.take().or(unanswered).filter(|_| outcome.is_err());
                    outcome
                }
            };
            let was_unhealthy = matches!(self.health(), Health::Unhealthy(_));
            match outcome {
                Ok(latency) => {
                    failures = 0;
                    let latency = latency.max(self.latency() / 2).min(timeouts.request / 2);
                    *self.latency.lock() = latency;
                    if self.set(Health::Healthy) {
                        if was_unhealthy {
                            span().in_scope(|| tracing::info!("the cluster is healthy again"));
                        }
                        changed();
                    }
                }
                Err(error) => {
                    failures = failures.saturating_add(1);
                    if failures > 1 && self.set(Health::Unhealthy(error.clone())) {
                        span().in_scope(|| tracing::warn!(%error, "the cluster is unhealthy"));
                        changed();
                    }
                }
            }
            let is_quick = (1..=QUICK_PROBES).contains(&failures);
            let interval = if is_quick { timeouts.probe / 5 } else { timeouts.probe };
            let step = interval / PROBE_BATCHES;
            pause = aligned_to_clock(jittered(interval - step), step);
        }
    }

    /// Probes after `pause`. If the probe times out, it is returned too, so that the caller can await a late answer.
    async fn probe_after(
        &self,
        pause: Duration,
        links: &Links,
        timeouts: Timeouts,
    ) -> (Result<Duration, Error>, Option<Probe>) {
        if !pause.is_zero() {
            tokio::select! {
                () = sleep(pause) => {}
                () = self.probe_now.notified() => {}
            }
        }
        let silent = |time_limit| Error::Unreachable(format!("no answer within {}", seconds(time_limit)));
        let time_limit = self.add_latency(timeouts.probe / 2);
        let longest = time_limit.max(timeouts.request * 2);
        let answer = timeout(longest, probe(links.clone()));
        let mut answer = answer.map(move |answer| answer.unwrap_or_else(|_| Err(silent(longest)))).boxed();
        match timeout(time_limit, &mut answer).await {
            Ok(outcome) => (outcome, None),
            Err(_) => (Err(silent(time_limit)), Some(answer)),
        }
    }
}

/// Waits for the overdue probe to succeed. Never returns if there is none, or if it fails.
async fn wait_for_overdue(overdue: &mut Option<Probe>) -> Duration {
    if let Some(probe) = overdue {
        let outcome = probe.await;
        *overdue = None;
        if let Ok(latency) = outcome {
            return latency;
        }
    }
    std::future::pending().await
}

async fn probe(links: Links) -> Result<Duration, Error> {
    let began = Instant::now();
    let mut request = Request::new(Body::empty());
    *request.uri_mut() = http::Uri::from_static("/version");
    let reply = links.current()?.client.send(request);
    let (head, body) = reply.await.map_err(kube_error)?.into_parts();
    let body = body.map_err(kube::Error::Service).boxed_unsync();
    let body = Limited::new(body, MAX_VERSION_BYTES).collect().await;
    let body = body.map_err(|error| Error::Unreachable(format!("its /version cannot be read: {error}")))?;
    let body = body.to_bytes();
    match head.status {
        // A 403, 404 or 429 for this one path still shows that the server works.
        StatusCode::FORBIDDEN | StatusCode::NOT_FOUND | StatusCode::TOO_MANY_REQUESTS => {}
        code if code.is_success() => {
            let not_a_version = |_| Error::Invalid("the reply to /version is not an API server's".into());
            serde_json::from_slice::<Info>(&body).map_err(not_a_version)?;
        }
        code => {
            return Err(Error::refused(parse_status(&body, code)));
        }
    }
    Ok(began.elapsed())
}
