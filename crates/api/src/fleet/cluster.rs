//! What a FleetRecordPage holds of one cluster.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Baseline, Canary, ClusterKind, ClusterState, RecordedRequest, Target, Targets};
use crate::is_default;

crate::parts! {
    /// All that a rollout knows of one cluster.
    #[serde(default)]
    pub struct ClusterRecord {
        /// Names the entry, whichever member stands for the cluster.
        pub id: String,
        /// The member through which the cluster is reached, or was last.
        pub member: MemberRef,
        /// What the cluster is known by. It is absent until the cluster has answered.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub identity: Option<ClusterIdentity>,
        /// The names of other members that stand for the same cluster.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub aliases: Vec<String>,
        /// When it was found to have no member any more.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub left_at: Option<Time>,
        /// Whether `spec.clusters` no longer selects it.
        #[serde(skip_serializing_if = "is_default")]
        pub deselected: bool,
        /// That of the present targets first, and then those of earlier ones.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub fields: Vec<FieldRecord>,
        /// A canary that it may have. It is stored before any of it is created, and stays until all is seen to be gone.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub canary: Option<Canary>,
        /// Its part in the latest run.
        pub progress: Progress,
        /// A release that failed here although the fleet has it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub failed: Option<FailedRelease>,
        /// How its target was last found.
        pub health: ClusterHealth,
        /// Why, unless that was healthy.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub health_message: String,
        /// The latest commands that paused or resumed its member, the oldest first.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub pauses: Vec<RecordedRequest>,
    }

    /// A member's object on the hub.
    pub struct MemberRef {
        /// Its kind.
        pub kind: ClusterKind,
        /// Its namespace.
        pub namespace: String,
        /// Its name.
        pub name: String,
        /// Its UID.
        pub uid: String,
    }

    /// What tells a cluster from others, whatever it is called.
    pub struct ClusterIdentity {
        /// A fingerprint of the UID of `kube-system`, if the hub may read that. Clones share it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub system: Option<String>,
        /// A fingerprint of its API server's address.
        pub address: String,
    }

    /// The fields that a release sets in a cluster. Together they have one value: the release that all of them hold, or
    /// else what the first holds that differs.
    #[serde(default)]
    pub struct FieldRecord {
        /// The fields, with each container named even if the spec leaves that out.
        pub targets: Targets,
        /// What it held before Fairlead first wrote it. Empty means that it was not set.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub original: Option<String>,
        /// The same, for each field.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub original_contents: Vec<FieldContent>,
        /// The release that was last verified in it by a run that got through, or that a rollback put back.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub release: Option<String>,
        /// A release that it may hold, and that has neither got through nor been reverted. It is stored before the write.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub pending: Option<String>,
        /// What it held before that release.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub previous: Option<Previous>,
        /// A revert that has not been read back yet.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub revert: Option<Revert>,
        /// Whether `release` is being put back after drift.
        #[serde(skip_serializing_if = "is_default")]
        pub restoring: bool,
        /// When that was last done.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub restores: Vec<Time>,
        /// The values that it was seen to hold, the oldest first.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub history: Vec<FieldValue>,
    }

    /// A field before a release.
    pub struct Previous {
        /// What undoing the release restores.
        pub value: String,
        /// The same, for each field. It may have fields that are no longer targets.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub contents: Vec<FieldContent>,
        /// Whether the cluster was unhealthy then.
        #[serde(default, skip_serializing_if = "is_default")]
        pub was_unhealthy: bool,
        /// What else was found then.
        #[serde(default, skip_serializing_if = "is_default")]
        pub baseline: Baseline,
    }

    /// Exactly what one field held.
    pub struct FieldContent {
        /// The field.
        pub field: Arc<Target>,
        /// Its text, if that is known. Of an image that is the tag and the digest.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub content: Option<String>,
        /// The release that this stands for.
        pub value: String,
    }

    /// How far a cluster has come with the Jobs that run ahead of the release.
    #[derive(Copy)]
    #[serde(default)]
    pub struct BeforeProgress {
        /// Whether it is the run's first cluster, and so runs the Jobs that run once.
        pub is_first: bool,
        /// How many of its Jobs have been seen to exist.
        pub created: u8,
        /// How many have succeeded.
        pub passed: u8,
    }

    /// A write that takes a release away.
    pub struct Revert {
        /// The number of the run that ordered it.
        pub run: u32,
        /// The release.
        pub release: String,
        /// What the field is to hold.
        pub value: String,
        /// Whether a field whose previous content is not on record gets that too. Otherwise it does only if it holds the release.
        #[serde(default, skip_serializing_if = "is_default")]
        pub sets_all: bool,
        /// Whether that was seen in the field, so that it is not written again.
        #[serde(default, skip_serializing_if = "is_default")]
        pub written: bool,
    }

    /// A value that a field held for some time.
    pub struct FieldValue {
        /// Empty means that the field was not set.
        pub value: String,
        /// When it was first seen.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub since: Option<Time>,
        /// When it was last held, if the history does not have what came next.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub until: Option<Time>,
        /// When it was verified in this cluster.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub verified_at: Option<Time>,
        /// The field manager that set it, unless that was Fairlead.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub manager: Option<String>,
        /// The number of the latest run at the time, if Fairlead set it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub run: Option<u32>,
        /// Whether nobody set it then, and a target that held it was added.
        #[serde(default, skip_serializing_if = "is_default")]
        pub found: bool,
    }

    /// One cluster's part in one run.
    #[serde(default)]
    pub struct Progress {
        /// The run's number.
        pub run: u32,
        /// Its wave.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub wave: Option<String>,
        /// Whether a catch-up passes it over.
        #[serde(skip_serializing_if = "is_default")]
        pub skipped: bool,
        /// Why it is left out of the run, without counting against a budget.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub exemption: Option<Exemption>,
        /// Where it stands.
        pub state: ClusterState,
        /// Why, if it is unverified or could not be reverted.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub message: String,
        /// Why the release failed there.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub failure: Option<String>,
        /// Whether this run has allowed the release to be written.
        #[serde(skip_serializing_if = "is_default")]
        pub started: bool,
        /// The Jobs ahead of that write.
        #[serde(skip_serializing_if = "is_default")]
        pub before: BeforeProgress,
        /// The index of its wave's step that it is at, or after the last their number. The bake below is that step's.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub step: Option<u8>,
        /// When the release was first seen in the field.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub written_at: Option<Time>,
        /// Whether its check Jobs have succeeded.
        #[serde(skip_serializing_if = "is_default")]
        pub jobs_passed: bool,
        /// When its present stretch of baking began. A restart or a bad sample ends the stretch.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub baked_since: Option<Time>,
        /// How long it has been seen healthy in that stretch.
        #[serde(skip_serializing_if = "is_default")]
        pub baked_seconds: u32,
        /// How often its bake has begun again.
        #[serde(skip_serializing_if = "is_default")]
        pub bake_restarts: u32,
    }

    /// A release that waits for a retry in one cluster.
    pub struct FailedRelease {
        /// The release.
        pub version: String,
        /// The number of the run in which it failed.
        pub run: u32,
    }
}

super::words! {
    /// How a cluster's target was last found.
    pub enum ClusterHealth { Unknown, Healthy, Unhealthy, Unreachable }

    /// A person has skipped the cluster in this run, or has paused its member.
    pub enum Exemption { Skipped, Paused }
}

impl ClusterRecord {
    /// The name of its member.
    pub fn name(&self) -> &str {
        &self.member.name
    }

    /// Whether it has no member any more.
    pub fn has_left(&self) -> bool {
        self.left_at.is_some()
    }

    /// What is known of the fields that `targets` name.
    pub fn field(&self, targets: &Targets) -> Option<&FieldRecord> {
        self.fields.iter().find(|field| field.targets.overlaps(targets))
    }

    /// As [`field`](Self::field), to change it.
    pub fn field_mut(&mut self, targets: &Targets) -> Option<&mut FieldRecord> {
        self.fields.iter_mut().find(|field| field.targets.overlaps(targets))
    }

    /// The first field whose revert has not been read back, with that revert.
    pub fn pending_revert(&self) -> Option<(&FieldRecord, &Revert)> {
        self.fields.iter().find_map(|field| Some((field, field.revert.as_ref()?)))
    }

    /// The wave in which the latest run acts on it.
    pub fn active_wave(&self) -> Option<&str> {
        self.progress.wave.as_deref().filter(|_| !self.progress.skipped && self.progress.exemption.is_none())
    }
}

impl FieldRecord {
    /// What it was last seen to hold. `None` if it has not been seen, or its object is gone.
    pub fn value(&self) -> Option<&str> {
        self.history.last().filter(|held| held.until.is_none()).map(|held| &*held.value)
    }
}
