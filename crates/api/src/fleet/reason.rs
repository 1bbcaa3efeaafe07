//! The reasons that conditions, holds and events give.

use serde::{Deserialize, Serialize};

/// The machine-readable reason for a rollout's state. Decisions read this, and never the message beside it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    /// The clusters are being put into waves.
    #[default]
    Planning,
    /// The run waits for the labels of some members.
    Classifying,
    /// A cluster is getting the release.
    Updating,
    /// A verified cluster does not pass at the moment.
    Checking,
    /// A workload was restarted for changed configuration. Only a notification has it.
    Reloaded,
    /// A wave is baking.
    Baking,
    /// A wave needs an approval.
    ApprovalNeeded,
    /// `spec.paused` is set.
    Paused,
    /// A schedule is closed.
    Frozen,
    /// A RolloutGate is closed.
    Gate,
    /// The FleetRollout in `release.after` has not yet kept the release healthy for long enough.
    Soaking,
    /// The FleetRollout in `release.after` has rolled the release back.
    RolledBackUpstream,
    /// The target does not exist.
    TargetMissing,
    /// A request or an annotation has had no effect.
    Ignored,
    /// The source offers no release.
    NoRelease,
    /// No cluster is in any wave.
    NoClusters,
    /// A wave that is not optional has no cluster.
    EmptyWave,
    /// A cluster could not be judged.
    Unverified,
    /// The cluster that runs the Jobs with `once` has been skipped, or cannot be judged.
    FirstClusterLost,
    /// A bake keeps starting over.
    BakeInterrupted,
    /// A Classifier that decides a member's wave has failed.
    ClassifierFailed,
    /// A Classifier that decides a member's wave has never run on that member.
    NeverClassified,
    /// The spec cannot be carried out.
    InvalidSpec,
    /// An older FleetRollout sets the same field.
    Conflict,
    /// A cluster or its target does not allow the release.
    Refused,
    /// Another manager has changed the field during the run.
    FieldTaken,
    /// Flux, Argo CD or Helm manages the field.
    FieldManaged,
    /// The source would take a cluster to a lower version.
    Downgrade,
    /// A target says that the release was rolled back, but the record has no such rollback.
    RolledBackBefore,
    /// The record cannot be read or written.
    Unstored,
    /// Every cluster has verified the release.
    Succeeded,
    /// The release is the fleet's version, but is not verified in some clusters.
    Partial,
    /// A newer request has taken the run's place.
    Superseded,
    /// The release has failed.
    Failed,
    /// The run has stopped until a person acts.
    Halted,
    /// The release waits for a retry.
    Rejected,
    /// The run is being rolled back.
    RollingBack,
    /// A cluster is being reverted.
    Reverting,
    /// A canary that is no longer wanted is still there.
    RemovingCanary,
    /// The clusters have been read back, and no longer run the release.
    RolledBack,
    /// The failing wave has been reverted.
    WaveRolledBack,
    /// A cluster could not be reverted, or has not recovered.
    RevertFailed,
    /// The rollback has ended, but a cluster could not be reverted or has not recovered.
    RollbackFailed,
    /// A requested rollback has no release to go to.
    RollbackRefused,
    /// A cluster cannot be read.
    Unreachable,
    /// A cluster lacks the fleet's version.
    Behind,
    /// Another manager has changed the field since Fairlead set it.
    Drifted,
    /// The field has been changed again each time that it was restored.
    RestoreStopped,
    /// A target's Pods are failing.
    Unhealthy,
    /// Every cluster has what Fairlead last gave it.
    InSync,
    /// Every target is healthy.
    Healthy,
    /// There are more holds than are listed.
    More,
    /// Nothing is known yet, or a later release of Fairlead wrote the reason.
    #[serde(other)]
    Unknown,
}

impl Reason {
    /// Whether a person should look at a run that waits for this reason.
    pub fn needs_attention(self) -> bool {
        self.is_stalling()
            || matches!(self, Self::Unverified | Self::FirstClusterLost | Self::EmptyWave | Self::NoClusters)
    }

    /// Whether a person must fix something, because neither waiting nor an approval will let the run continue.
    pub fn is_stalling(self) -> bool {
        matches!(
            self,
            Self::BakeInterrupted
                | Self::ClassifierFailed
                | Self::NeverClassified
                | Self::InvalidSpec
                | Self::Conflict
                | Self::Refused
                | Self::FieldTaken
                | Self::FieldManaged
                | Self::Downgrade
                | Self::RolledBackBefore
                | Self::RolledBackUpstream
                | Self::TargetMissing
                | Self::Unstored
        )
    }
}

impl std::fmt::Display for Reason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, f)
    }
}
