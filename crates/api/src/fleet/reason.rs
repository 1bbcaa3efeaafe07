use serde::{Deserialize, Serialize};

/// Why a rollout is where it is, in one word. Decisions read this, and never the message beside it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    /// The clusters are being put into waves.
    #[default]
    Planning,
    /// The labels of some members are awaited.
    Classifying,
    /// A cluster is getting the release.
    Updating,
    /// A verified cluster is in doubt.
    Checking,
    /// A workload was restarted for changed configuration. Only a notification has it.
    Reloaded,
    /// A wave is baking.
    Baking,
    /// A wave needs an approval.
    ApprovalNeeded,
    /// `spec.paused` is set.
    Paused,
    /// A schedule is shut.
    Frozen,
    /// A RolloutGate is shut.
    Gate,
    /// The FleetRollout that this one comes after has not kept the release for long enough.
    Soaking,
    /// That FleetRollout has rolled the release back.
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
    /// A cluster gives no verdict.
    Unverified,
    /// The cluster that runs a Job for all has been skipped, or gives no verdict.
    FirstClusterLost,
    /// A bake keeps beginning again.
    BakeInterrupted,
    /// A Classifier that decides a member's wave has failed.
    ClassifierFailed,
    /// A Classifier that decides a member's wave has never run there.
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
    /// A target says that the release was rolled back, and the record does not know of that.
    RolledBackBefore,
    /// The record cannot be read or written.
    Unstored,
    /// Every cluster has verified the release.
    Succeeded,
    /// The release got through, with clusters left over.
    Partial,
    /// A newer request has taken the run's place.
    Superseded,
    /// The release has failed.
    Failed,
    /// The run has stopped until a person acts.
    Halted,
    /// The release waits for a retry.
    Rejected,
    /// The run has turned back.
    RollingBack,
    /// A cluster is being reverted.
    Reverting,
    /// A canary that is no longer wanted is still there.
    RemovingCanary,
    /// The clusters have been read back without the release.
    RolledBack,
    /// The failing wave has been reverted.
    WaveRolledBack,
    /// A cluster could not be reverted, or has not recovered.
    RevertFailed,
    /// The rollback has ended with such a cluster.
    RollbackFailed,
    /// A rollback was asked for that has nowhere to go.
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
    /// Whether a run that waits for this reason needs a person to look at it.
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
