//! What was found in a cluster.

use std::{sync::Arc, time::Duration};

use fairlead_api::fleet::{
    Baseline, BeforeProgress, Canary, ClusterRecord, FieldContent, Hold, Reason, Series, Targets,
};
use fairlead_health::Health;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ClusterTask, Goal};

/// How long a member without latency may go without an observation.
pub(super) const SILENCE_LIMIT: Duration = Duration::from_secs(15);
/// No tag with a digest is longer. A longer value is stored in part, and never written back.
pub(crate) const MAX_VALUE_BYTES: usize = 200;

/// The result of carrying out a task once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Observation {
    pub(crate) task: Arc<ClusterTask>,
    /// When the read began.
    pub(crate) at: Timestamp,
    /// The observation expires at this time, when the next is overdue.
    pub(crate) valid_until: Timestamp,
    /// Whether the task now relies on watches in place of polling.
    pub(crate) is_resting: bool,
    pub(crate) outcome: Outcome,
    /// `None` unless a canary was to be removed.
    pub(crate) removal: Option<Removal>,
    /// The latest weights and results of checks, without the cluster's name.
    pub(crate) series: Vec<Series>,
}

impl Observation {
    /// Whether it shows that the release has failed in the cluster.
    pub(crate) fn is_failure(&self) -> bool {
        let Outcome::Seen(target) = &self.outcome else { return false };
        self.task.goal == Goal::Release && target.verdict.is_failure()
    }

    /// Shortens the observation's validity once its cluster is polled again. It must not stay valid for minutes while a
    /// read hangs.
    pub(crate) fn woken(self: Arc<Self>, now: Timestamp) -> Arc<Self> {
        if !self.is_resting {
            return self;
        }
        let valid_until = self.valid_until.min(now.checked_add(SILENCE_LIMIT).unwrap_or(now));
        Arc::new(Self { valid_until, is_resting: false, ..Arc::unwrap_or_clone(self) })
    }
}

/// How far the removal of a canary has got.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Removal {
    /// Holds what the removal waits for.
    UnderWay(String),
    /// The route is as it was, and the API server has nothing of the canary.
    Done,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Outcome {
    /// The target cannot be read.
    Unknown(String),
    /// The target does not exist.
    Missing(String),
    /// A person has to act.
    Blocked(Hold),
    Seen(Box<TargetState>),
}

impl Outcome {
    /// The cluster or the target does not allow the release.
    pub(crate) fn refused(message: String) -> Self {
        Self::Blocked(Hold::new(Reason::Refused, message))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TargetState {
    /// The fields, with their containers named.
    pub(crate) fields: Targets,
    /// The release that all fields hold, or else the value of the first field that differs. Empty if that field is not
    /// set.
    pub(crate) value: String,
    /// The repository of the first image among the fields.
    pub(crate) image: Option<String>,
    /// Who set the value, unless Fairlead did.
    pub(crate) manager: Option<String>,
    pub(crate) mark: Option<Mark>,
    /// Whether the fields hold the task's value, or have held it.
    pub(crate) has_arrived: bool,
    /// Whether the value has taken effect and no Pod of an earlier one is left, healthy or not.
    pub(crate) is_rolled_out: bool,
    /// When a Pod last exited or lost readiness, or a check last had a bad result.
    pub(crate) last_failure_at: Option<Timestamp>,
    /// The state before the release. Only a preflight fills in this field and the next three.
    pub(crate) baseline: Baseline,
    /// What each field holds.
    pub(crate) found: Vec<FoundField>,
    /// The digests that the write needs, as `REPOSITORY@DIGEST`.
    pub(crate) pinned: Vec<String>,
    /// The canary that the wave's steps need. `None` if there is nothing for steps to protect.
    pub(crate) canary: Option<Box<Canary>>,
    pub(crate) before: BeforeProgress,
    /// The step that the verdict is about, if it is about a canary.
    pub(crate) step: Option<u8>,
    /// The names of the targets' Pods, if the cluster may serve as a control.
    pub(crate) pods: Arc<[String]>,
    pub(crate) jobs_passed: bool,
    /// What the Pods have pulled for the task's release, as `NAME@DIGEST`.
    pub(crate) digests: Vec<String>,
    /// The targets' own health, without the checks.
    pub(crate) health: Health,
    /// The verdict on the value that the fields hold now.
    pub(crate) verdict: Verdict,
}

/// One field before the first write.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FoundField {
    pub(crate) present: FieldContent,
    /// What the field held before Fairlead wrote its present content, according to its [`Mark`].
    pub(crate) marked_previous: Option<FieldContent>,
}

/// An annotation that Fairlead puts on the target in the same patch as the change. It survives the loss of the hub.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Mark {
    /// What was written.
    pub(crate) value: String,
    /// What a revert of that write restores.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) previous: Option<String>,
    /// The release that the write rolled back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rolled_back: Option<String>,
}

impl TargetState {
    pub(super) fn manager_name(&self) -> &str {
        self.manager.as_deref().unwrap_or("another manager")
    }

    /// Whether the target's own mark says that Fairlead wrote its present value.
    pub(super) fn is_as_marked(&self) -> bool {
        self.mark.as_ref().is_some_and(|mark| mark.value == self.value)
    }

    /// What the field held before Fairlead wrote its present value, by the target's own mark.
    pub(super) fn marked_previous(&self) -> Option<&String> {
        self.mark.as_ref().filter(|_| self.is_as_marked())?.previous.as_ref()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Verdict {
    /// The targets and the checks have passed every observation since this time.
    Passed(Timestamp),
    /// The target has rolled out, and its Pods have not been ready for the grace period yet.
    Stabilizing(String),
    /// The target rolls out while an autoscaler adds Pods.
    Scaling(String),
    /// The target is rolling out.
    Progressing(String),
    /// The target is failing, and may still recover.
    PodsFailing(String),
    /// The target has failed.
    TargetFailed(String),
    /// The target fails in the same way as before the release.
    FailingAsBefore(String),
    /// A Job is running.
    Checking(String),
    /// A check is bad, but not for long yet.
    CheckFailing(String),
    NoData(String),
    /// A check has some evidence against the release. Like no data it fails nothing, but no further cluster begins.
    CheckInDoubt(String),
    CheckFailed(String),
    /// Some of the fields have been written, and the others cannot be for now.
    PartlyWritten(String),
    /// The release has failed before all fields held it.
    WriteFailed(String),
}

impl Verdict {
    /// Whether the release has failed for good.
    pub(crate) fn is_failure(&self) -> bool {
        matches!(self, Self::TargetFailed(_) | Self::CheckFailed(_) | Self::WriteFailed(_))
    }

    pub(crate) fn detail(&self) -> &str {
        match self {
            Self::Passed(_) => "it is healthy",
            Self::Stabilizing(why)
            | Self::Scaling(why)
            | Self::FailingAsBefore(why)
            | Self::Progressing(why)
            | Self::PodsFailing(why)
            | Self::TargetFailed(why)
            | Self::Checking(why)
            | Self::CheckFailing(why)
            | Self::NoData(why)
            | Self::CheckInDoubt(why)
            | Self::PartlyWritten(why)
            | Self::WriteFailed(why)
            | Self::CheckFailed(why) => why,
        }
    }
}

/// A cluster's observation, as far as it still counts.
#[derive(Clone, Copy)]
pub(super) enum Observed<'a> {
    /// Nothing has been heard since the task was given, or for too long.
    Silent,
    Unknown(&'a str),
    Missing(&'a str),
    Blocked(&'a Hold),
    Seen(&'a TargetState, Timestamp),
}

impl<'a> Observed<'a> {
    pub(super) fn detail(self) -> &'a str {
        match self {
            Self::Silent => "it has not answered yet",
            Self::Unknown(why) | Self::Missing(why) => why,
            Self::Blocked(hold) => &hold.message,
            Self::Seen(target, _) => target.verdict.detail(),
        }
    }

    pub(super) fn target(self) -> Option<&'a TargetState> {
        match self {
            Self::Seen(target, _) => Some(target),
            _ => None,
        }
    }
}

/// Whether the release has been in the field, and something else is there now.
pub(super) fn is_overwritten(cluster: &ClusterRecord, target: &TargetState, version: &str) -> bool {
    cluster.progress.written_at.is_some() && target.value != version
}
