use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use tokio::sync::Notify;

use crate::{Cluster, Error, Health, conditions::Stamp};

/// A cluster of the [`Fleet`](crate::Fleet), whether or not it could be connected.
#[derive(Clone, Debug)]
pub struct Member {
    name: Arc<str>,
    found_at: Instant,
    pub(super) cluster: Option<Cluster>,
    pub(super) problem: Option<Error>,
    /// `None` if the member joined directly.
    pub(super) provider: Option<Arc<str>>,
    pub(super) labels: Arc<BTreeMap<String, String>>,
    pub(super) claim_id: u64,
    /// Whether this replica should be connected to the member.
    pub(super) is_wanted: bool,
    /// Whether a pass has asked for the member while another replica owned it.
    pub(super) was_asked_for: bool,
    pub(super) signals: Arc<Signals>,
    /// Counts changes of the member's health, problem and labels.
    pub(super) revision: u64,
}

/// Signals to the task that connects a member.
#[derive(Debug, Default)]
pub(super) struct Signals {
    /// Moves the member ahead of the others that wait to be connected.
    pub(super) is_urgent: Notify,
    /// Signals a change of `is_wanted`.
    pub(super) is_wanted_changed: Notify,
}

impl Member {
    pub(super) fn new(name: Arc<str>, provider: Option<Arc<str>>) -> Self {
        Self {
            name,
            found_at: Instant::now(),
            cluster: None,
            problem: None,
            provider,
            labels: Arc::default(),
            claim_id: 0,
            is_wanted: true,
            was_asked_for: false,
            signals: Arc::default(),
            revision: 0,
        }
    }

    /// The member's name, which is never empty.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The labels that the member's provider gave it.
    pub fn labels(&self) -> &BTreeMap<String, String> {
        &self.labels
    }

    /// The member's client and cache.
    ///
    /// # Errors
    ///
    /// If the member has not had a usable kubeconfig yet, or only [another replica](crate::Manager::sharding) is
    /// connected to it.
    pub fn cluster(&self) -> Result<Cluster, Error> {
        let why =
            if self.is_wanted { "its client is still being set up" } else { "another replica works in it" };
        let connecting = || Error::Unreachable(why.into());
        self.cluster.clone().ok_or_else(|| self.problem.clone().unwrap_or_else(connecting))
    }

    /// The health of the connection in use.
    pub fn health(&self) -> Health {
        match (&self.cluster, &self.problem) {
            (Some(cluster), _) => cluster.health(),
            (None, Some(problem)) => Health::Unhealthy(problem.clone()),
            (None, None) => Health::Connecting,
        }
    }

    /// Why the member's newest kubeconfig is not in use. Any earlier kubeconfig stays in use meanwhile.
    pub fn problem(&self) -> Option<&Error> {
        self.problem.as_ref()
    }

    /// Sums up the member's [problem](Self::problem) and [health](Self::health) in a condition. The reason is
    /// `Connected`, `Connecting`, `KubeconfigRefused`, `Unauthorized` or `Unreachable`.
    pub fn set_condition(&self, conditions: &mut Vec<Condition>, type_: &str, stamp: Stamp) {
        let (status, reason, message) = match (&self.problem, self.health()) {
            (Some(problem), _) => (Some(false), "KubeconfigRefused", problem.to_string()),
            (None, Health::Healthy) => (Some(true), "Connected", String::new()),
            (None, Health::Connecting) => (None, "Connecting", String::new()),
            (None, Health::Unhealthy(error)) => {
                let reason = if error.code() == Some(401) { "Unauthorized" } else { "Unreachable" };
                (Some(false), reason, error.to_string())
            }
        };
        stamp.set(conditions, type_, status, reason, &message);
    }

    pub(crate) fn age(&self) -> Duration {
        self.found_at.elapsed()
    }

    /// Whether the member has a connection or a [problem](Self::problem). Until then it waits for its turn to be
    /// connected.
    pub fn was_tried(&self) -> bool {
        self.cluster.is_some() || self.problem.is_some()
    }
}
