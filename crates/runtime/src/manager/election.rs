//! Leader election on a Lease, interoperable with client-go's.
//!
//! Every write is conditional on the version read. Expiry is judged by how long this process's monotonic
//! clock has seen the Lease unchanged, never by the times in it, so clock skew cannot make two leaders.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{Api, api::PostParams, core::ObjectMeta};
use prometheus_client::metrics::{counter::Counter, gauge::Gauge};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{Cluster, Error, backoff::jittered, cluster::LeaseKind};

/// Lets only one of several replicas run controllers.
///
/// The leader renews its Lease every 2 s and gives up after 10 s without success. Another replica takes over after
/// 15 s. A leader that shuts down releases the Lease, so that the next leader need not wait. Once a leader has missed
/// its renewal deadline, it begins no write to any cluster, even if the process was frozen and has yet to notice.
#[derive(Clone, Debug)]
pub struct Election {
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) duration: Duration,
}

impl Election {
    /// Uses the Lease of this name, and creates it if needed.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned(), duration: Duration::from_secs(15) }
    }

    /// Changes the Lease's duration, in whole seconds from 1 s to a day. The other times scale with it.
    #[must_use]
    pub fn lease_duration(mut self, duration: Duration) -> Self {
        self.duration = Duration::from_secs(duration.as_secs().clamp(1, 86_400));
        self
    }

    pub(super) fn renew_deadline(&self) -> Duration {
        self.duration * 2 / 3
    }

    pub(super) fn retry_period(&self) -> Duration {
        self.duration * 2 / 15
    }

    pub(super) fn request_timeout(&self) -> Duration {
        self.duration / 3
    }

    pub(super) async fn with_request_timeout<T>(
        &self,
        requests: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let limit = self.request_timeout();
        let late = |_| Error::Unreachable(format!("no answer within {limit:?}"));
        timeout(limit, requests).await.map_err(late)?
    }
}

/// A unique name for this process.
pub(super) fn new_identity() -> String {
    format!("{}_{}", gethostname::gethostname().to_string_lossy(), uuid::Uuid::new_v4())
}

pub(super) struct LeaderElector {
    election: Election,
    cluster: Cluster,
    api: Api<Lease>,
    identity: String,
    /// The Lease as this process last wrote it, and when that request began.
    held: Option<(Lease, Instant)>,
    /// Another process's Lease, and when this process last saw it change.
    seen: Option<(LeaseSpec, Instant)>,
    leading: Gauge,
    slow_renewals: Counter,
}

impl LeaderElector {
    pub(super) fn new(cluster: &Cluster, election: Election, identity: String) -> Self {
        let (leading, slow_renewals) = cluster.metrics().election(&election.name);
        Self {
            cluster: cluster.clone(),
            api: Api::namespaced(cluster.client(), &election.namespace),
            identity,
            election,
            held: None,
            seen: None,
            leading,
            slow_renewals,
        }
    }

    pub(super) fn lease(&self) -> String {
        format!("{}/{}", self.election.namespace, self.election.name)
    }

    pub(super) async fn acquire(&mut self) {
        tracing::info!(lease = self.lease(), identity = self.identity, "waiting to become the leader");
        let mut reported = None;
        loop {
            match self.attempt().await {
                Ok(true) => break,
                Err(error) if error.code() != Some(409) && reported != Some(error.to_string()) => {
                    tracing::warn!(lease = self.lease(), %error, "the Lease cannot be acquired; retrying");
                    reported = Some(error.to_string());
                }
                Ok(false) | Err(_) => {}
            }
            sleep(jittered(self.election.retry_period())).await;
        }
        self.leading.set(1);
        tracing::info!(lease = self.lease(), "became the leader");
    }

    /// Keeps renewing the Lease. Returns the cause once that fails.
    pub(super) async fn keep_renewing(&mut self) -> String {
        let mut cause = "the API server did not answer".to_owned();
        while let Some(deadline) =
            self.held.as_ref().map(|(_, since)| *since + self.election.renew_deadline())
        {
            let renewal = async {
                sleep(self.election.retry_period()).await;
                self.attempt().await
            };
            match timeout_at(deadline, renewal).await {
                Ok(Ok(true)) if Instant::now() < deadline => {}
                Ok(Ok(true)) | Err(_) => self.held = None,
                Ok(Ok(false)) => {
                    self.held = None;
                    cause = "another replica holds it".to_owned();
                }
                Ok(Err(error)) => cause = error.to_string(),
            }
        }
        self.leading.set(0);
        self.cluster.allow_writes_until(LeaseKind::Leadership, Some(Instant::now()));
        cause
    }

    /// Releases the Lease. If that fails, the Lease simply expires.
    pub(super) async fn release(&mut self) {
        self.leading.set(0);
        self.cluster.allow_writes_until(LeaseKind::Leadership, Some(Instant::now()));
        // Read again, since a renewal may have been cancelled after the server applied it.
        let release = async {
            let mut lease = self.api.get(&self.election.name).await?;
            if let Some(spec) = lease.spec.as_mut().filter(|spec| holder(spec) == Some(&self.identity)) {
                spec.holder_identity = None;
                spec.lease_duration_seconds = Some(1);
                self.api.replace(&self.election.name, &PostParams::default(), &lease).await?;
            }
            Ok::<_, Error>(())
        };
        if !matches!(timeout(self.election.request_timeout(), release).await, Ok(Ok(()))) {
            tracing::warn!(lease = self.lease(), "the Lease could not be released, and will run out");
        }
    }

    async fn attempt(&mut self) -> Result<bool, Error> {
        self.election.clone().with_request_timeout(self.acquire_or_renew()).await
    }

    async fn acquire_or_renew(&mut self) -> Result<bool, Error> {
        if let Some((lease, _)) = &self.held {
            match self.write(Some(lease.clone())).await {
                Err(error) if error.is_conflict() || error.is_not_found() => self.slow_renewals.inc(),
                outcome => return outcome.map(|()| true),
            };
        }
        let lease = self.api.get_opt(&self.election.name).await?;
        // If the Lease was deleted, the last claim that was seen still counts, since its holder may not have noticed
        // yet.
        if let Some(spec) = lease.as_ref().map(|lease| lease.spec.clone().unwrap_or_default())
            && self.seen.as_ref().is_none_or(|(seen, _)| *seen != spec)
        {
            self.seen = Some((spec, Instant::now()));
        }
        if self.seen.as_ref().is_some_and(|(spec, since)| is_taken(spec, since.elapsed(), &self.identity)) {
            return Ok(false);
        }
        self.write(lease).await.map(|()| true)
    }

    async fn write(&mut self, stored: Option<Lease>) -> Result<(), Error> {
        let started = Instant::now();
        let params = PostParams::default();
        let before = stored.as_ref().and_then(|lease| lease.spec.as_ref());
        let spec = Some(claim(before, &self.identity, self.election.duration, Timestamp::now()));
        let name = &self.election.name;
        let written = match stored {
            Some(lease) => self.api.replace(name, &params, &Lease { spec, ..lease }).await?,
            None => {
                let metadata = ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() };
                self.api.create(&params, &Lease { metadata, spec }).await?
            }
        };
        self.held = Some((written, started));
        self.seen = None;
        self.cluster
            .allow_writes_until(LeaseKind::Leadership, Some(started + self.election.renew_deadline()));
        Ok(())
    }
}

pub(super) fn holder(spec: &LeaseSpec) -> Option<&str> {
    spec.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

/// Whether another process holds the Lease, and its claim has not expired.
pub(super) fn is_taken(spec: &LeaseSpec, unchanged_for: Duration, identity: &str) -> bool {
    let duration = Duration::from_secs(spec.lease_duration_seconds.unwrap_or(0).try_into().unwrap_or(0));
    holder(spec).is_some_and(|holder| holder != identity) && unchanged_for < duration
}

fn claim(before: Option<&LeaseSpec>, identity: &str, duration: Duration, now: Timestamp) -> LeaseSpec {
    let mut spec = before.cloned().unwrap_or_default();
    if holder(&spec) != Some(identity) {
        spec.holder_identity = Some(identity.to_owned());
        spec.acquire_time = Some(MicroTime(now));
        spec.lease_transitions =
            Some(before.map_or(0, |spec| spec.lease_transitions.unwrap_or(0).saturating_add(1)));
    }
    spec.renew_time = Some(MicroTime(now));
    spec.lease_duration_seconds = duration.as_secs().try_into().ok();
    spec
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_claim_runs_out_by_the_observers_clock_whatever_times_it_holds() {
        for written in [Timestamp::UNIX_EPOCH, Timestamp::MAX] {
            let spec = claim(None, "a", SECOND * 15, written);
            assert!(is_taken(&spec, SECOND * 14, "b"));
            assert!(!is_taken(&spec, SECOND * 15, "b"));
            assert!(!is_taken(&spec, Duration::ZERO, "a"));
        }
    }

    #[test]
    fn only_a_change_of_holder_is_a_transition() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let renewed = claim(Some(&claim(None, "a", SECOND, at(1))), "a", SECOND, at(2));
        assert_eq!((renewed.lease_transitions, &renewed.acquire_time), (Some(0), &Some(MicroTime(at(1)))));
        let taken = claim(Some(&renewed), "b", SECOND, at(3));
        assert_eq!((taken.lease_transitions, taken.acquire_time), (Some(1), Some(MicroTime(at(3)))));
    }
}
