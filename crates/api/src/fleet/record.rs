use k8s_openapi::{ByteString, apimachinery::pkg::apis::meta::v1::Time};

use super::{Before, EventType, Phase, Reason, RecordedRequest, Rollback, Targets, Wait, WaveRun};
use crate::is_default;

crate::parts! {
    /// All of it is in the spec and it has no owner, so it survives its FleetRollout and a backup without status.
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
        /// The fleet's release: the last that got through, or that a rollback went to.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub version: Option<String>,
        /// The latest releases that got through, the oldest first.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub releases: Vec<VerifiedRelease>,
        /// The fields in which they were verified.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub targets: Option<Targets>,
        /// The releases that wait for a retry, the oldest first.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub rejected: Vec<String>,
        /// The latest run.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub run: Option<Run>,
        /// The runs before it, the oldest first.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub history: Vec<PastRun>,
        /// The number of the last run that got through.
        #[serde(skip_serializing_if = "is_default")]
        pub succeeded_run: u32,
        /// The number of the last run that was retried. Failures up to that run hold no cluster back.
        #[serde(skip_serializing_if = "is_default")]
        pub retried_run: u32,
        /// The latest requests that were taken, the oldest first.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub requests: Vec<RecordedRequest>,
        /// A fingerprint of the FleetRollout's last action that is among them.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub last_action: Option<String>,
        /// The releases that an annotation names and has already let past freezes and gates once.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub bypassed: Vec<String>,
        /// The latest transitions, the oldest first.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub transitions: Vec<Transition>,
        /// What has had its transition, so that it gets no second one.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub announced: Vec<Announced>,
        /// The repository of the first image that the targets set.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub image: Option<String>,
        /// When its FleetRollout was found to be gone.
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

    /// A release that got through.
    pub struct VerifiedRelease {
        /// Its name.
        pub version: String,
        /// When its run ended.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub verified_at: Option<Time>,
        /// Whether no release came before it.
        #[serde(default, skip_serializing_if = "is_default")]
        pub first: bool,
        /// Whether a rollback has left it or passed over it.
        #[serde(default, skip_serializing_if = "is_default")]
        pub rolled_back: bool,
        /// Since when it has been the fleet's version, healthy in some cluster and failing in none.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub kept_since: Option<Time>,
        /// How long it was kept so before that. A failure sets this back to 0.
        #[serde(default, skip_serializing_if = "is_default")]
        pub kept_seconds: u32,
        /// The images that ran under its tag when it was verified, as NAME@DIGEST.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub digests: Vec<String>,
        /// The digests that were written with its tag, as REPOSITORY@DIGEST.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub pinned: Vec<String>,
    }

    /// One attempt at a release, or one rollback. Each cluster's part in it is in the pages.
    pub struct Run {
        /// The number in its FleetRun's name.
        pub number: u32,
        /// The release that it brings, or that it takes away.
        pub version: String,
        /// Whether it only brings clusters that are behind to the fleet's version.
        #[serde(default, skip_serializing_if = "is_default")]
        pub catch_up: bool,
        /// Whether a retry began it.
        #[serde(default, skip_serializing_if = "is_default")]
        pub retry: bool,
        /// The fleet's version when it began.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub base: Option<String>,
        /// What it sets.
        pub targets: Targets,
        /// The Jobs that run ahead of that.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub before: Vec<Before>,
        /// The digests that its tag was resolved to, as REPOSITORY@DIGEST.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub pinned: Vec<String>,
        /// Where it stands.
        pub phase: Phase,
        /// Why.
        #[schemars(with = "String")]
        pub reason: Reason,
        /// What it said when its phase or reason last changed.
        #[serde(default)]
        pub message: String,
        /// When it began.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub started_at: Option<Time>,
        /// When it ended.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub ended_at: Option<Time>,
        /// The source, field manager or person that began it.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub started_by: String,
        /// What it has been told not to wait for.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub expedited: Vec<Wait>,
        /// The images that its verified clusters have pulled under its tag, as NAME@DIGEST.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub digests: Vec<String>,
        /// Whether the clusters' waves still follow their labels.
        pub plan: PlanState,
        /// Set once it has turned back.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub rollback: Option<Rollback>,
        /// In order.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub waves: Vec<WaveRun>,
    }

    /// How an earlier run ended.
    pub struct PastRun {
        /// The number in its FleetRun's name.
        pub number: u32,
        /// The release that it brought, or that it took away.
        pub version: String,
        /// Whether it only brought clusters that were behind to the fleet's version.
        #[serde(default, skip_serializing_if = "is_default")]
        pub catch_up: bool,
        /// Whether it only took the fleet to an earlier release.
        #[serde(default, skip_serializing_if = "is_default")]
        pub rollback: bool,
        /// How it ended.
        pub phase: Phase,
        /// Why.
        #[serde(default)]
        #[schemars(with = "String")]
        pub reason: Reason,
        /// The start of its last message.
        pub message: String,
        /// The source, field manager or person that began it.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub started_by: String,
        /// When it began.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub started_at: Option<Time>,
        /// When it ended.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub ended_at: Option<Time>,
    }

    /// Something that happened, which Notifiers pass on.
    pub struct Transition {
        /// One more than that of the transition before, so that a reader can tell which it has seen.
        pub number: i64,
        /// When it happened.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub at: Option<Time>,
        /// What happened.
        pub event: EventType,
        /// The latest run's number.
        pub run: u32,
        /// Whether it happened to a run that only brings clusters that are behind to the fleet's version.
        #[serde(default, skip_serializing_if = "is_default")]
        pub catch_up: bool,
        /// The release.
        pub version: String,
        /// The wave that has passed or waits.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub wave: Option<String>,
        /// The RolloutGate that is shut.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub gate: Option<String>,
        /// One word for the message.
        #[schemars(with = "String")]
        pub reason: Reason,
        /// Where and why.
        pub message: String,
    }

    /// An event that has had its transition.
    pub struct Announced {
        /// The run's number. Absent for the state of the clusters or the spec.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub run: Option<u32>,
        /// What happened.
        pub event: EventType,
        /// What tells it from the run's other events of this type.
        pub subject: String,
        /// Since when the clusters have been healthy again.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub cleared_at: Option<Time>,
    }
}

super::words! {
    /// An Open plan follows the labels. It is Locked at the first write, and Edited while an edit of the waves that
    /// have not begun is applied to it.
    pub enum PlanState { Open, Locked, Edited }
}

/// Where a rollback takes every cluster.
#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    /// To a release that was verified before.
    Release(String),
    /// To what each had before Fairlead's first write.
    Original,
}

impl Destination {
    /// One release back from `version`. `None` if nothing earlier is on record.
    pub fn before(version: &str, releases: &[VerifiedRelease]) -> Option<Self> {
        let position = releases.iter().rposition(|release| release.version == version)?;
        match releases[..position].iter().rfind(|release| !release.rolled_back) {
            Some(earlier) => Some(Self::Release(earlier.version.clone())),
            None => releases.first()?.first.then_some(Self::Original),
        }
    }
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
