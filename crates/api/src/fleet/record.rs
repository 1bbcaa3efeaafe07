//! The FleetRecord, which stores what has been done for a FleetRollout.

use k8s_openapi::{ByteString, apimachinery::pkg::apis::meta::v1::Time};

use super::{
    Before, EventType, Phase, Reason, RecordedRequest, Rollback, Targets, VerifiedRelease, Wait, WaveRun,
};
use crate::is_default;

crate::schema_structs! {
    /// The record.
    /// It is all in the spec and has no owner, so it outlives its FleetRollout and survives a backup without status.
    #[derive(kube::CustomResource)]
    #[kube(
        group = "fairlead.dev", version = "v1alpha1", kind = "FleetRecord", namespaced,
        doc = "What Fairlead has done for the FleetRollout of this name. Back it up, and do not edit it.",
        derive = "Default", derive = "PartialEq",
        printcolumn = r#"{"name":"Version","type":"string","jsonPath":".spec.version"}"#,
        printcolumn = r#"{"name":"Run","type":"integer","jsonPath":".spec.run.number"}"#,
        printcolumn = r#"{"name":"Orphaned","type":"date","jsonPath":".spec.orphanedAt"}"#
    )]
    #[serde(default)]
    pub struct FleetRecordSpec {
        /// The fleet's version: the last release whose run ended Succeeded or Partial, or that a rollback went to.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub version: Option<String>,
        /// The latest releases whose runs ended Succeeded or Partial, the oldest first.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub releases: Vec<VerifiedRelease>,
        /// The targets in which `releases` were verified.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub targets: Option<Targets>,
        /// The releases that wait for a retry, the oldest first.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub rejected: Vec<String>,
        /// The latest run.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub run: Option<Run>,
        /// The runs before the latest, the oldest first.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub history: Vec<PastRun>,
        /// The number of the last run that ended Succeeded or Partial.
        #[serde(skip_serializing_if = "is_default")]
        pub succeeded_run: u32,
        /// The number of the last run that was retried.
        /// A failure in that run or an earlier one no longer holds a cluster back.
        #[serde(skip_serializing_if = "is_default")]
        pub retried_run: u32,
        /// The latest requests that the operator has recorded, the oldest first.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub requests: Vec<RecordedRequest>,
        /// A fingerprint of the FleetRollout's annotation fairlead.dev/last-action, as last copied to `requests`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub last_action: Option<String>,
        /// The releases whose bypass annotation has been used. Each lets only one run past freezes and gates.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub bypassed: Vec<String>,
        /// The latest events for Notifiers, the oldest first.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub transitions: Vec<Transition>,
        /// The events that already have a transition, so that they do not get a second one.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub announced: Vec<Announced>,
        /// The repository of the first image that the targets set.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub image: Option<String>,
        /// When the record's FleetRollout was found to be gone.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub orphaned_at: Option<Time>,
    }

    /// Up to 50 clusters of a FleetRecord.
    #[derive(kube::CustomResource)]
    #[kube(
        group = "fairlead.dev", version = "v1alpha1", kind = "FleetRecordPage", namespaced,
        doc = "What a FleetRecord knows of some clusters. Back it up, and do not edit it.",
        derive = "Default", derive = "PartialEq",
        printcolumn = r#"{"name":"Rollout","type":"string","jsonPath":".spec.rollout"}"#
    )]
    pub struct FleetRecordPageSpec {
        /// The name of the FleetRollout and its FleetRecord.
        pub rollout: String,
        /// A JSON list with an entry for each cluster, compressed with gzip.
        #[schemars(with = "String")]
        pub clusters: ByteString,
    }

    /// One attempt at a release, or one rollback. Each cluster's progress in the run is in the FleetRecordPages.
    pub struct Run {
        /// The run's number, which is also in its FleetRun's name.
        pub number: u32,
        /// The release that the run rolls out or rolls back.
        pub version: String,
        /// Whether the run is a catch-up, which brings clusters that are behind to the fleet's version.
        #[serde(default, skip_serializing_if = "is_default")]
        pub catch_up: bool,
        /// Whether a retry started the run.
        #[serde(default, skip_serializing_if = "is_default")]
        pub retry: bool,
        /// The fleet's version when the run began.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub base: Option<String>,
        /// The targets that the run sets.
        pub targets: Targets,
        /// The Jobs that run before the targets are written.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub before: Vec<Before>,
        /// The digests that the release's tag was resolved to, as REPOSITORY@DIGEST.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub pinned: Vec<String>,
        /// The run's phase.
        pub phase: Phase,
        /// The reason for the phase, as one CamelCase word.
        #[schemars(with = "String")]
        pub reason: Reason,
        /// The run's message from when its phase or reason last changed.
        #[serde(default)]
        pub message: String,
        /// When the run began.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub started_at: Option<Time>,
        /// When the run ended.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub ended_at: Option<Time>,
        /// The source, field manager or user that started the run.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub started_by: String,
        /// What the run has been told not to wait for.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub expedited: Vec<Wait>,
        /// The images that the verified clusters have pulled under the release's tag, as NAME@DIGEST.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub digests: Vec<String>,
        /// Whether a change of labels can still move a cluster to another wave.
        pub plan: PlanState,
        /// The cause and extent of the rollback. It is set once the run starts to roll back.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub rollback: Option<Rollback>,
        /// The run's waves, in order.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub waves: Vec<WaveRun>,
    }

    /// How an earlier run ended.
    pub struct PastRun {
        /// The run's number, which is also in its FleetRun's name.
        pub number: u32,
        /// The release that the run rolled out or rolled back.
        pub version: String,
        /// Whether the run was a catch-up, which brings clusters that are behind to the fleet's version.
        #[serde(default, skip_serializing_if = "is_default")]
        pub catch_up: bool,
        /// Whether the run only took the fleet to an earlier release.
        #[serde(default, skip_serializing_if = "is_default")]
        pub rollback: bool,
        /// The phase in which the run ended.
        pub phase: Phase,
        /// The reason for the phase, as one CamelCase word.
        #[serde(default)]
        #[schemars(with = "String")]
        pub reason: Reason,
        /// The beginning of the run's last message.
        pub message: String,
        /// The source, field manager or user that started the run.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub started_by: String,
        /// When the run began.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub started_at: Option<Time>,
        /// When the run ended.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub ended_at: Option<Time>,
    }

    /// An event of the rollout, which Notifiers send on.
    pub struct Transition {
        /// The transition's sequence number, by which a Notifier knows which transitions it has read.
        pub number: i64,
        /// When the event happened.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub at: Option<Time>,
        /// What happened.
        pub event: EventType,
        /// The number of the latest run at the time.
        pub run: u32,
        /// Whether the event belongs to a catch-up, which brings clusters that are behind to the fleet's version.
        #[serde(default, skip_serializing_if = "is_default")]
        pub catch_up: bool,
        /// The release that the event is about.
        pub version: String,
        /// The wave that has passed or is waiting.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub wave: Option<String>,
        /// The RolloutGate that holds the release.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub gate: Option<String>,
        /// The reason for the event, as one CamelCase word.
        #[schemars(with = "String")]
        pub reason: Reason,
        /// The details of the event, for people to read.
        pub message: String,
    }

    /// An event that already has a transition.
    pub struct Announced {
        /// The run's number. It is absent for an event about the clusters' state or the spec.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub run: Option<u32>,
        /// What happened.
        pub event: EventType,
        /// Distinguishes this event from the run's other events of the same type.
        pub subject: String,
        /// Since when the clusters have been healthy again.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub cleared_at: Option<Time>,
    }
}

super::schema_enums! {
    /// While Open, the clusters' waves follow their labels. The plan is Locked at the first write.
    /// It is Edited while an edit of the waves that have not begun is being applied.
    pub enum PlanState { Open, Locked, Edited }
}

impl FleetRecordSpec {
    /// Whether `run` releases the fleet's version again, to at least one target in which it was verified.
    pub fn is_repeated_by(&self, run: &Run) -> bool {
        run.base.as_ref() == Some(&run.version)
            && self.targets.as_ref().is_some_and(|targets| targets.overlaps(&run.targets))
    }
}

impl Run {
    /// Whether the wave may not begin until someone approves it.
    pub fn needs_approval(&self, wave: &WaveRun) -> bool {
        wave.missing_approvals() > 0 && !self.expedited.contains(&Wait::Approvals)
    }

    /// Whether the run has not ended and is not rolling back.
    pub fn is_going_forward(&self) -> bool {
        !self.phase.is_over() && self.rollback.is_none()
    }
}
