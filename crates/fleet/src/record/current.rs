//! Compares what each cluster runs with what it should run.

use std::time::Duration;

use fairlead_api::fleet::{ClusterHealth, ClusterRecord, ClusterState, FieldRecord, FleetRecordSpec, Run};
use fairlead_health::between;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::Record;

/// After this many restores within the window, Fairlead stops putting a field back.
const MAX_RESTORES: usize = 3;
pub(crate) const RESTORE_WINDOW: Duration = Duration::from_secs(24 * 3600);

/// One cluster as it was last seen.
#[derive(Clone, Copy)]
pub struct Current<'a> {
    /// The cluster's entry in the record.
    pub cluster: &'a ClusterRecord,
    /// The target's field, if it has been seen.
    pub field: Option<&'a FieldRecord>,
    head: &'a FleetRecordSpec,
}

/// Whether the rollout is responsible for what the cluster runs.
pub(crate) fn is_followed(run: &Run, cluster: &ClusterRecord) -> bool {
    let is_selected = !cluster.deselected && cluster.progress.state != ClusterState::Unmatched;
    let is_in_run = cluster.progress.wave.is_some() && !run.phase.is_over();
    let has_pending = cluster.fields.iter().any(|field| field.pending.is_some());
    !cluster.has_left() && (is_selected || is_in_run || has_pending)
}

impl Record {
    /// The clusters that the rollout is responsible for, including any that has left with a revert pending.
    pub fn current(&self) -> impl Iterator<Item = Current<'_>> + Clone {
        let is_followed = |cluster: &&ClusterRecord| {
            self.head
                .run
                .as_ref()
                .is_some_and(|run| is_followed(run, cluster) || cluster.pending_revert().is_some())
        };
        self.clusters.iter().filter(is_followed).map(|cluster| Current::new(cluster, &self.head))
    }
}

impl<'a> Current<'a> {
    /// The state of any cluster, including one that is no longer followed.
    pub fn new(cluster: &'a ClusterRecord, head: &'a FleetRecordSpec) -> Self {
        Self { cluster, field: head.run.as_ref().and_then(|run| cluster.field(&run.targets)), head }
    }

    /// What the field holds. Empty means that it is not set.
    pub fn value(self) -> Option<&'a str> {
        self.field?.value()
    }

    /// The field manager that set the value, unless Fairlead did.
    pub fn manager(self) -> Option<&'a str> {
        self.field?.history.last()?.manager.as_deref()
    }

    /// Whether the field holds something other than what Fairlead last gave it.
    pub fn is_drifted(self) -> bool {
        let Some(field) = self.field.filter(|field| field.revert.is_none()) else { return false };
        let Some(value) = field.value() else {
            return field.release.is_some() && self.cluster.health == ClusterHealth::Unhealthy;
        };
        match (&field.pending, &field.release) {
            // Until the write has arrived, the field holds whatever it held before.
            (Some(pending), _) => value != pending && self.cluster.progress.written_at.is_some(),
            (None, Some(release)) => value != release && self.head.version.as_deref() != Some(value),
            (None, None) => {
                let is_replaced =
                    field.previous.as_ref().is_some_and(|reverted_to| reverted_to.value != value);
                self.is_rejected(value) || (is_replaced && self.head.version.as_deref() != Some(value))
            }
        }
    }

    /// Whether the cluster has neither the fleet's version nor a pending release, and has not drifted.
    pub fn is_behind(self) -> bool {
        let Some(value) = self.value().filter(|_| !self.is_drifted()) else { return false };
        if self.head.version.as_deref() == Some(value) {
            return false;
        }
        let is_ahead = self.field.is_some_and(|field| field.pending.as_deref() == Some(value));
        self.is_rejected(value) || (self.head.version.is_some() && !is_ahead)
    }

    /// Whether Fairlead has stopped restoring the field, because it drifted again after each restore.
    pub fn is_restore_stopped(self) -> bool {
        let Some(field) = self.field.filter(|field| !field.restoring && self.is_drifted()) else {
            return false;
        };
        let drifted_at = field.history.last().and_then(|held| held.since.as_ref());
        let is_recent =
            |restored_at: &&Time| drifted_at.is_some_and(|at| between(restored_at.0, at.0) < RESTORE_WINDOW);
        field.restores.iter().filter(is_recent).count() >= MAX_RESTORES
    }

    fn is_rejected(self, value: &str) -> bool {
        self.head.rejected.iter().any(|rejected| rejected == value)
    }
}
