//! One cluster's entry in a FleetRecordPage.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Baseline, Canary, ClusterKind, ClusterState, RecordedRequest, Target, Targets};
use crate::is_default;

crate::schema_structs! {
    /// Everything that a rollout's record holds about one cluster.
    #[serde(default)]
    pub struct ClusterRecord {
        /// Identifies this entry. It stays the same when another member comes to represent the cluster.
        pub id: String,
        /// The member through which the cluster is reached, or was last reached.
        pub member: MemberRef,
        /// Identifies the cluster itself. It is absent until the cluster has answered.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub identity: Option<ClusterIdentity>,
        /// The names of other members that lead to the same cluster.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub aliases: Vec<String>,
        /// When Fairlead found that the cluster no longer has a member.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub left_at: Option<Time>,
        /// Whether `spec.clusters` no longer selects the cluster.
        #[serde(skip_serializing_if = "is_default")]
        pub deselected: bool,
        /// One entry for the current targets, followed by the entries for earlier targets.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub fields: Vec<FieldRecord>,
        /// A canary that may exist in the cluster.
        /// It is stored before any of its objects is created, and stays until a read shows that all are gone.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub canary: Option<Canary>,
        /// The cluster's progress in the latest run.
        pub progress: Progress,
        /// A release that became the fleet's version, but failed in this cluster.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub failed: Option<FailedRelease>,
        /// The last observed health of the cluster's target.
        pub health: ClusterHealth,
        /// The reason for `health`. It is empty for a healthy cluster.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub health_message: String,
        /// The latest commands that paused or resumed the cluster's member, the oldest first.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub pauses: Vec<RecordedRequest>,
    }

    /// A member's object on the hub.
    pub struct MemberRef {
        /// The object's kind.
        pub kind: ClusterKind,
        /// The object's namespace.
        pub namespace: String,
        /// The object's name.
        pub name: String,
        /// The object's UID.
        pub uid: String,
    }

    /// Identifies a cluster, whatever its member is called.
    pub struct ClusterIdentity {
        /// A fingerprint of the UID of `kube-system`, if the hub may read that. Cloned clusters share it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub system: Option<String>,
        /// A fingerprint of the API server's address.
        pub address: String,
    }

    /// The fields that a release sets in a cluster. Together they have one value: the release if all of them hold it,
    /// or else the content of the first field that differs.
    #[serde(default)]
    pub struct FieldRecord {
        /// The fields. Each container is named, even if the spec leaves that out.
        pub targets: Targets,
        /// The value before Fairlead's first write. Empty means that the field was not set.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub original: Option<String>,
        /// The exact content of each field before Fairlead's first write.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub original_contents: Vec<FieldContent>,
        /// The release that a successful run last verified here, or that a rollback restored.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub release: Option<String>,
        /// A release that the fields may hold, and that has neither succeeded nor been reverted.
        /// It is stored before the write.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub pending: Option<String>,
        /// What the fields held before the `pending` release.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub previous: Option<Previous>,
        /// A revert that has not been read back yet.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub revert: Option<Revert>,
        /// Whether `release` is being put back after drift.
        #[serde(skip_serializing_if = "is_default")]
        pub restoring: bool,
        /// When `release` was recently put back after drift.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub restores: Vec<Time>,
        /// The values that the fields were seen to hold, the oldest first.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub history: Vec<FieldValue>,
    }

    /// The state of a cluster's fields before a release.
    pub struct Previous {
        /// The value that a revert of the release restores.
        pub value: String,
        /// The exact content of each field. It may include fields that are no longer targets.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub contents: Vec<FieldContent>,
        /// Whether the cluster was unhealthy before the release.
        #[serde(default, skip_serializing_if = "is_default")]
        pub was_unhealthy: bool,
        /// The faults and measurements from before the release.
        #[serde(default, skip_serializing_if = "is_default")]
        pub baseline: Baseline,
    }

    /// Exactly what one field held.
    pub struct FieldContent {
        /// The field.
        pub field: Arc<Target>,
        /// The field's text, if known. For an image, this is the tag and the digest.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub content: Option<String>,
        /// The release that the content represents.
        pub value: String,
    }

    /// A cluster's progress through the Jobs in `spec.before`.
    #[derive(Copy)]
    #[serde(default)]
    pub struct BeforeProgress {
        /// Whether this is the run's first cluster, which also runs the Jobs with `once`.
        pub is_first: bool,
        /// How many of the Jobs have been seen to exist.
        pub created: u8,
        /// How many of the Jobs have succeeded.
        pub passed: u8,
    }

    /// A write that takes a release out of a cluster.
    pub struct Revert {
        /// The number of the run that ordered the revert.
        pub run: u32,
        /// The release that is being reverted.
        pub release: String,
        /// The value to restore.
        pub value: String,
        /// Whether to write `value` to every field whose previous content is not on record.
        /// Otherwise such a field is written only if it holds `release`.
        #[serde(default, skip_serializing_if = "is_default")]
        pub sets_all: bool,
        /// Whether `value` has been seen in the fields, so that it is not written again.
        #[serde(default, skip_serializing_if = "is_default")]
        pub written: bool,
    }

    /// A value that a field held for some time.
    pub struct FieldValue {
        /// The value. Empty means that the field was not set.
        pub value: String,
        /// When the value was first seen.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub since: Option<Time>,
        /// When the field last held the value. Set only if the history lacks the value that came next.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub until: Option<Time>,
        /// When the value was verified in this cluster.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub verified_at: Option<Time>,
        /// The field manager that set the value, unless that was Fairlead.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub manager: Option<String>,
        /// If Fairlead set the value, the number of the latest run at the time.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub run: Option<u32>,
        /// Whether the value appeared without a write, because a target that already held it was added.
        #[serde(default, skip_serializing_if = "is_default")]
        pub found: bool,
    }

    /// One cluster's progress in one run.
    #[serde(default)]
    pub struct Progress {
        /// The run's number.
        pub run: u32,
        /// The cluster's wave.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub wave: Option<String>,
        /// Whether the run is a catch-up that passes over this cluster.
        #[serde(skip_serializing_if = "is_default")]
        pub skipped: bool,
        /// Why the cluster is left out of the run. It then counts against none of its wave's limits.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub exemption: Option<Exemption>,
        /// The cluster's state in the run.
        pub state: ClusterState,
        /// Why the cluster is unverified or could not be reverted.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub message: String,
        /// Why the release failed in this cluster.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub failure: Option<String>,
        /// Whether this run has allowed the release to be written.
        #[serde(skip_serializing_if = "is_default")]
        pub started: bool,
        /// The progress of the Jobs in `spec.before`.
        #[serde(skip_serializing_if = "is_default")]
        pub before: BeforeProgress,
        /// The index of the current canary step, or the number of steps once all have passed.
        /// During a step, the bake fields describe that step's bake.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub step: Option<u8>,
        /// When the release was first seen in the field.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub written_at: Option<Time>,
        /// Whether the cluster's check Jobs have succeeded.
        #[serde(skip_serializing_if = "is_default")]
        pub jobs_passed: bool,
        /// When the current bake began. A container restart or a bad sample starts the bake over.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub baked_since: Option<Time>,
        /// How long the cluster has been seen healthy in the current bake.
        #[serde(skip_serializing_if = "is_default")]
        pub baked_seconds: u32,
        /// How often the bake has started over.
        #[serde(skip_serializing_if = "is_default")]
        pub bake_restarts: u32,
    }

    /// A release that waits for a retry in one cluster.
    pub struct FailedRelease {
        /// The release.
        pub version: String,
        /// The number of the run in which the release failed.
        pub run: u32,
    }
}

super::schema_enums! {
    /// The last observed health of a cluster's target.
    pub enum ClusterHealth { Unknown, Healthy, Unhealthy, Unreachable }

    /// A person has skipped the cluster in this run, or has paused its member.
    pub enum Exemption { Skipped, Paused }
}

impl ClusterRecord {
    /// The name of the cluster's member.
    pub fn name(&self) -> &str {
        &self.member.name
    }

    /// Whether the cluster no longer has a member.
    pub fn has_left(&self) -> bool {
        self.left_at.is_some()
    }

    /// The entry for the fields that `targets` name.
    pub fn field(&self, targets: &Targets) -> Option<&FieldRecord> {
        self.fields.iter().find(|field| field.targets.overlaps(targets))
    }

    /// The mutable form of [`field`](Self::field).
    pub fn field_mut(&mut self, targets: &Targets) -> Option<&mut FieldRecord> {
        self.fields.iter_mut().find(|field| field.targets.overlaps(targets))
    }

    /// The first field whose revert has not been read back, with that revert.
    pub fn pending_revert(&self) -> Option<(&FieldRecord, &Revert)> {
        self.fields.iter().find_map(|field| Some((field, field.revert.as_ref()?)))
    }

    /// The cluster's wave in the latest run, unless the run skips or exempts the cluster.
    pub fn active_wave(&self) -> Option<&str> {
        self.progress.wave.as_deref().filter(|_| !self.progress.skipped && self.progress.exemption.is_none())
    }
}

impl FieldRecord {
    /// The last value that was seen. `None` if none has been seen, or the object is gone.
    pub fn value(&self) -> Option<&str> {
        self.history.last().filter(|held| held.until.is_none()).map(|held| &*held.value)
    }
}
