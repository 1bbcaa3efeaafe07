//! What a step knows besides the record and the rules.

use std::{collections::HashMap, sync::Arc};

use fairlead_api::fleet::{Baseline, ClusterKind, ClusterRun};
use fairlead_evaluate::labels::Labels;
use jiff::Timestamp;

use super::Goal;

pub(crate) struct World {
    pub(crate) now: Timestamp,
    /// The hub and every member that the rollout may use, selected or not, by UID.
    pub(crate) members: HashMap<String, Member>,
    /// The members whose labels are awaited before the plan is made.
    pub(crate) unclassified: Vec<String>,
    /// What the spec asks for.
    pub(crate) release: Option<String>,
    /// What stops forward writes from outside the spec, each after the object that it comes from.
    pub(crate) holds: Vec<(String, Hold)>,
    /// About this run, by the cluster's UID.
    pub(crate) evidence: HashMap<String, Arc<Evidence>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Hold {
    pub(crate) reason: &'static str,
    pub(crate) message: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub(crate) kind: ClusterKind,
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) labels: Arc<Labels>,
    pub(crate) reach: Reach,
}

impl Member {
    /// The hub as a fleet of one, after what stands for its UID.
    pub(crate) fn hub() -> (String, Self) {
        let (namespace, labels) = Default::default();
        (
            "hub".into(),
            Self { kind: ClusterKind::Hub, namespace, name: "hub".into(), labels, reach: Reach::Up },
        )
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Reach {
    Up,
    Connecting,
    Down(String),
    Paused,
}

/// What one visit to a cluster found.
#[derive(Clone, Debug)]
pub(crate) struct Evidence {
    pub(crate) goal: Goal,
    /// When the visit began.
    pub(crate) at: Timestamp,
    /// By then the next is overdue.
    pub(crate) valid_until: Timestamp,
    pub(crate) finding: Finding,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Finding {
    /// The target cannot be read, or does not exist.
    Unknown(String),
    /// A person has to act.
    Blocked(Hold),
    Seen(Sighting),
}

impl Finding {
    /// The cluster or the target does not allow the release.
    pub(crate) fn refused(message: String) -> Self {
        Self::Blocked(Hold { reason: "Refused", message })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sighting {
    /// What the field holds, or empty.
    pub(crate) value: String,
    /// Who set it.
    pub(crate) manager: String,
    /// Whether the value that was ordered has been there, now or earlier.
    pub(crate) has_arrived: bool,
    /// Whether the value has taken effect and no Pod of an earlier one is left, healthy or not.
    pub(crate) is_rolled_out: bool,
    /// When a Pod last exited or lost readiness, or a check last had a bad result.
    pub(crate) last_break: Option<Timestamp>,
    /// Filled in only before the first write.
    pub(crate) baseline: Baseline,
    pub(crate) jobs_passed: bool,
    /// On the value that is there.
    pub(crate) verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    /// Every visit since then has found all well.
    Passed(Timestamp),
    /// The target has rolled out, and its Pods have not been ready for the grace period yet.
    Stabilizing(String),
    /// The target rolls out while an autoscaler adds Pods.
    Scaling(String),
    /// The target is rolling out.
    Settling(String),
    /// The target is failing, and may still recover.
    Suspect(String),
    /// The target has failed.
    Broken(String),
    /// The target fails in the same way as before the release.
    FailingAsBefore(String),
    /// The target is healthy, and a Job is running.
    Checking(String),
    /// A check is bad, but not for long yet.
    Doubtful(String),
    NoData(String),
    /// A check has failed.
    Failed(String),
}

impl Verdict {
    pub(crate) fn detail(&self) -> &str {
        match self {
            Self::Passed(_) => "it is healthy",
            Self::Stabilizing(why)
            | Self::Scaling(why)
            | Self::FailingAsBefore(why)
            | Self::Settling(why)
            | Self::Suspect(why)
            | Self::Broken(why)
            | Self::Checking(why)
            | Self::Doubtful(why)
            | Self::NoData(why)
            | Self::Failed(why) => why,
        }
    }
}

/// What counts of a cluster's evidence now.
#[derive(Clone, Copy)]
pub(super) enum Reading<'a> {
    /// Nothing has been heard since the order was given, or for too long.
    Silent,
    Unknown(&'a str),
    Blocked(&'a Hold),
    Seen(&'a Sighting, Timestamp),
}

impl<'a> Reading<'a> {
    pub(super) fn detail(self) -> &'a str {
        match self {
            Self::Silent => "it has not answered",
            Self::Unknown(why) => why,
            Self::Blocked(hold) => &hold.message,
            Self::Seen(sighting, _) => sighting.verdict.detail(),
        }
    }
}

impl World {
    /// Evidence that was gathered for another goal says nothing about this one, whose write may be on its way.
    pub(super) fn reading(&self, cluster: &ClusterRun, goal: Option<Goal>) -> Reading<'_> {
        match self.members.get(&cluster.uid).map(|member| &member.reach) {
            Some(Reach::Down(why)) => return Reading::Unknown(why),
            Some(Reach::Paused) => return Reading::Unknown("it is paused"),
            _ => {}
        }
        let evidence =
            self.evidence.get(&cluster.uid).filter(|e| Some(e.goal) == goal && self.now <= e.valid_until);
        evidence.map_or(Reading::Silent, |evidence| match &evidence.finding {
            Finding::Unknown(why) => Reading::Unknown(why),
            Finding::Blocked(hold) => Reading::Blocked(hold),
            Finding::Seen(sighting) => Reading::Seen(sighting, evidence.at),
        })
    }
}
