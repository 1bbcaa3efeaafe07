//! What the latest run wants of one cluster.

use fairlead_api::fleet::{
    ClusterRecord, ClusterState as State, FieldRecord, Phase, Run, Targets, WaveState,
};
use serde::{Deserialize, Serialize};

use super::wave_of;
use crate::record::{is_followed, is_stepping};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Goal {
    /// Follow the field and the target's health.
    Watch,
    /// Find out whether the release can be written, and what is wrong before it is.
    Preflight,
    Release,
    Revert,
    /// Put the release back after drift.
    Restore,
}

/// What a cluster's task is for. What was found or remembered for one intent does not count for another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Intent<'a> {
    pub(super) goal: Goal,
    pub(super) targets: &'a Targets,
    /// Whether `targets` are the spec's, and not the fields that were written.
    pub(super) is_unresolved: bool,
    pub(super) value: &'a str,
    pub(super) run: u32,
    /// Whether a rollback wants the cluster read anew.
    pub(super) is_read_back: bool,
}

impl<'a> Intent<'a> {
    /// `None` if the cluster is left alone.
    pub(super) fn for_cluster(run: &'a Run, cluster: &'a ClusterRecord) -> Option<Self> {
        let for_spec = |goal, value| Self {
            goal,
            targets: &run.targets,
            is_unresolved: true,
            value,
            run: run.number,
            is_read_back: false,
        };
        let for_field = |goal, field: &'a FieldRecord, value| Self {
            targets: &field.targets,
            is_unresolved: false,
            ..for_spec(goal, value)
        };
        if cluster.has_left() {
            return None;
        }
        if let Some((field, revert)) = cluster.pending_revert() {
            return Some(for_field(Goal::Revert, field, &revert.value));
        }
        Some(match (forward_goal(run, cluster), cluster.field(&run.targets)) {
            // A container that is added in mid-run must not make the field ambiguous.
            (Some(Goal::Release), Some(field)) => for_field(Goal::Release, field, &run.version),
            (Some(goal), _) => for_spec(goal, &run.version),
            _ if !is_followed(run, cluster) && cluster.canary.is_none() => return None,
            (_, Some(field)) if field.restoring => for_field(Goal::Restore, field, field.release.as_deref()?),
            (_, field) => {
                let written = field.filter(|field| field.previous.is_some());
                let watch =
                    written.map_or(for_spec(Goal::Watch, ""), |field| for_field(Goal::Watch, field, ""));
                Self { is_read_back: run.rollback.is_some(), ..watch }
            }
        })
    }
}

/// The cluster's goal while the run goes forward.
pub(super) fn forward_goal(run: &Run, cluster: &ClusterRecord) -> Option<Goal> {
    let progress = &cluster.progress;
    let has_stopped = run.rollback.is_some() || matches!(run.phase, Phase::Halted | Phase::Superseded);
    if has_stopped || progress.run != run.number || cluster.has_left() {
        return None;
    }
    match progress.state {
        _ if progress.exemption.is_some() && !run.phase.is_over() => None,
        State::Unverified if run.phase.is_over() && cluster.deselected => None,
        State::Unverified if progress.written_at.is_some() => Some(Goal::Release),
        State::Unverified if is_stepping(cluster) && !run.phase.is_over() => Some(Goal::Release),
        State::Unverified => Some(Goal::Preflight),
        _ if run.phase.is_over() => None,
        State::Pending => {
            wave_of(run, cluster).filter(|wave| wave.state != WaveState::Pending).map(|_| Goal::Preflight)
        }
        State::Updating | State::Verified => Some(Goal::Release),
        _ => None,
    }
}
