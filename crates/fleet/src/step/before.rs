//! The Jobs that run ahead of the write, and the first cluster, which runs some of them for all.

use fairlead_api::fleet::{
    BeforeProgress, ClusterRecord, ClusterState as State, Hold, Progress, Reason, Run, WaveState,
};
use fairlead_runtime::names::fingerprint;

use super::{BeforeTask, Goal, wave_of};
use crate::record::{Clusters, remaining_jobs};

impl BeforeTask {
    /// `None` if the run has no such Jobs.
    pub(super) fn for_cluster(run: &Run, cluster: &ClusterRecord, goal: Goal) -> Option<Self> {
        if run.before.is_empty() {
            return None;
        }
        let progress = cluster.progress.before;
        let started_at = run.started_at.as_ref().map(|time| time.0.to_string()).unwrap_or_default();
        Some(Self {
            untried: if goal == Goal::Preflight { run.before.clone() } else { Vec::new() },
            next: remaining_jobs(run, cluster).next().cloned(),
            progress,
            run_id: fingerprint(&[&run.number.to_string(), &run.version, &started_at]),
        })
    }
}

pub(super) fn is_over(run: &Run, cluster: &ClusterRecord) -> bool {
    remaining_jobs(run, cluster).next().is_none()
}

/// Whether it has yet to finish a Job that runs nowhere else.
pub(super) fn holds_others(run: &Run, cluster: &ClusterRecord) -> bool {
    remaining_jobs(run, cluster).any(|job| job.once)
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
    pub(super) fn for_run(run: &Run, clusters: &'a Clusters) -> Self {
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
pub(super) fn first_cluster_lost(run: &Run, clusters: &Clusters) -> Option<Hold> {
    let Turn::First(first) = Turn::for_run(run, clusters) else { return None };
    let job = remaining_jobs(run, first).find(|job| job.once)?;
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
