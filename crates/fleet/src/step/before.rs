//! The Jobs of `spec.before`, which run ahead of the write. A Job with `once` runs only in the run's first cluster.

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

/// Whether the cluster has yet to finish a Job that runs only once, which the other clusters wait for.
pub(super) fn holds_others(run: &Run, cluster: &ClusterRecord) -> bool {
    remaining_jobs(run, cluster).any(|job| job.once)
}

/// Which clusters may begin, as far as the Jobs that run once are concerned.
pub(super) enum Turn<'a> {
    All,
    /// Any one cluster, which then becomes the first.
    AnyOne,
    /// Only the first cluster, until those Jobs have succeeded.
    First(&'a ClusterRecord),
}

impl<'a> Turn<'a> {
    /// A catch-up holds no cluster back, since its release has already had a first cluster.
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

/// Whether the cluster is also the next run's first cluster. Its Job may still be running, and the next run's Job waits
/// for that only in the same cluster. A retry lets another cluster be the first.
pub(super) fn stays_first(last: &Progress, next: &Run) -> bool {
    let BeforeProgress { is_first, created, passed } = last.before;
    is_first && last.failure.is_none() && !next.retry && (created > passed || !last.started)
}

/// Once a first cluster has begun, no other stays marked as the first. The one that has begun may be in an earlier
/// wave.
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
