//! The Jobs that run ahead of the write, and the first cluster, which runs some of them for all.

use fairlead_api::fleet::{
    Before, BeforeProgress, ClusterRecord, ClusterState as State, Hold, Progress, Reason, Run, WaveState,
};
use fairlead_runtime::names::fingerprint;
use serde::{Deserialize, Serialize};

use super::{Goal, wave_of};
use crate::record::Clusters;

/// What one cluster has to do before its fields may be written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct BeforeTask {
    /// The Jobs to try before the cluster begins.
    pub(crate) untried: Vec<Before>,
    /// The Job whose turn it is. `None` once all have succeeded.
    pub(crate) next: Option<Before>,
    pub(crate) progress: BeforeProgress,
    /// Tells the run's Jobs from those of other runs, also after its FleetRun has been deleted or restored.
    pub(crate) run_id: String,
}

impl BeforeTask {
    /// `None` if the run has no such Jobs.
    pub(super) fn of(run: &Run, cluster: &ClusterRecord, goal: Goal) -> Option<Self> {
        run.before.first()?;
        let progress = cluster.progress.before;
        let started_at = run.started_at.as_ref().map(|time| time.0.to_string()).unwrap_or_default();
        Some(Self {
            untried: if goal == Goal::Preflight { run.before.clone() } else { Vec::new() },
            next: remaining(run, cluster).next().cloned(),
            progress,
            run_id: fingerprint(&[&run.number.to_string(), &run.version, &started_at]),
        })
    }
}

/// The cluster's Jobs that have not succeeded yet.
fn remaining<'a>(run: &'a Run, cluster: &ClusterRecord) -> impl Iterator<Item = &'a Before> {
    let BeforeProgress { is_first, passed, .. } = cluster.progress.before;
    // A catch-up may inherit a cluster that has had the release, and so its Jobs.
    let is_due = cluster.progress.written_at.is_none();
    let runs_once = is_first && !run.catch_up;
    run.before.iter().filter(move |job| is_due && (runs_once || !job.once)).skip(passed.into())
}

pub(super) fn is_over(run: &Run, cluster: &ClusterRecord) -> bool {
    remaining(run, cluster).next().is_none()
}

/// Whether it has yet to finish a Job that runs nowhere else.
pub(super) fn holds_others(run: &Run, cluster: &ClusterRecord) -> bool {
    remaining(run, cluster).any(|job| job.once)
}

/// Which clusters may begin, for the sake of the Jobs that run once.
pub(super) enum Turn<'a> {
    All,
    /// Any one, which is then the first.
    AnyOne,
    /// Only the first, until those Jobs have succeeded.
    First(&'a ClusterRecord),
}

impl<'a> Turn<'a> {
    /// The release of a catch-up has had its first cluster.
    pub(super) fn of(run: &Run, clusters: &'a Clusters) -> Self {
        if run.catch_up || !run.before.iter().any(|job| job.once) {
            return Self::All;
        }
        let is_active = |cluster: &ClusterRecord| {
            wave_of(run, cluster).is_some_and(|wave| wave.state == WaveState::Active)
        };
        let is_first = |cluster: &&ClusterRecord| {
            let Progress { run: number, before, started, .. } = &cluster.progress;
            *number == run.number && before.is_first && (*started || is_active(cluster))
        };
        match clusters.iter().find(is_first) {
            None => Self::AnyOne,
            Some(first) if holds_others(run, first) => Self::First(first),
            Some(_) => Self::All,
        }
    }

    pub(super) fn room(&self) -> usize {
        if matches!(self, Self::All) { usize::MAX } else { 1 }
    }

    pub(super) fn admits(&self, cluster: &ClusterRecord) -> bool {
        !matches!(self, Self::First(first) if first.id != cluster.id)
    }
}

/// Whether the cluster is to be the next run's first too. Its Job may still be running, and only there does the next wait
/// for that. A retry is how a person says that another cluster is to run it.
pub(super) fn stays_first(last: &Progress, next: &Run) -> bool {
    let BeforeProgress { is_first, created, passed } = last.before;
    is_first && last.failure.is_none() && !next.retry && (created > passed || !last.started)
}

/// A cluster that was to stay the first is not, once one of an earlier wave has begun.
pub(super) fn keep_one_first(run: &Run, clusters: &mut Clusters) {
    let has_begun = |cluster: &ClusterRecord| cluster.progress.before.is_first && cluster.progress.started;
    if !run.catch_up && clusters.iter().any(has_begun) {
        for cluster in clusters.iter_mut().filter(|cluster| !cluster.progress.started) {
            cluster.progress.before.is_first = false;
        }
    }
}

/// A Job that may be running in a cluster that is out of reach must not be started in another.
pub(super) fn obstruction(run: &Run, clusters: &Clusters) -> Option<Hold> {
    let Turn::First(first) = Turn::of(run, clusters) else { return None };
    let job = remaining(run, first).find(|job| job.once)?;
    let is_lost = first.has_left() || first.progress.state == State::Unverified;
    let message = format!(
        "the Job {} runs only in {}, and has not been seen to succeed there; bring that cluster back, or pause it and \
         retry to run the Job in another",
        job.name,
        first.name()
    );
    (is_lost && run.is_going_forward())
        .then(|| Hold::new(Reason::FirstClusterLost, message).about(first.name()))
}
