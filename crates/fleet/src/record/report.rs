//! A run and its clusters in the shape of a FleetRun's status.

use fairlead_api::fleet::{
    ClusterRecord, ClusterRun, ClusterState as State, FleetRunStatus, PlanState, Run, Standing,
};

use super::{Record, is_ahead_of_write};

/// How many clusters a FleetRun lists. Ten runs of every rollout are kept, so this bounds their share of etcd.
const LISTED_CLUSTERS: usize = 20;

impl Record {
    /// The latest run, with every cluster.
    pub fn report(&self) -> Option<FleetRunStatus> {
        Some(self.report_on(self.head.run.as_ref()?, usize::MAX))
    }

    /// What goes into the run's FleetRun.
    pub(crate) fn summary_of(&self, run: &Run) -> FleetRunStatus {
        self.report_on(run, LISTED_CLUSTERS)
    }

    fn report_on(&self, run: &Run, limit: usize) -> FleetRunStatus {
        let is_listed = |cluster: &&ClusterRecord| {
            let is_gone = cluster.has_left() || cluster.deselected;
            !(is_gone && cluster.progress.wave.is_none() && cluster.pending_revert().is_none())
        };
        let mut clusters: Vec<_> = self.clusters.iter().filter(is_listed).collect();
        let omitted = clusters.len().saturating_sub(limit);
        if omitted > 0 {
            clusters.select_nth_unstable_by_key(limit, |cluster| (urgency(cluster), cluster.name()));
            clusters.truncate(limit);
        }
        clusters.sort_by_key(|cluster| (cluster.name(), &cluster.member.namespace));
        FleetRunStatus {
            observed_generation: None,
            version: run.version.clone(),
            catch_up: run.catch_up,
            base: run.base.clone(),
            rejected: self.head.rejected.clone(),
            target: run.targets.first().cloned().unwrap_or_default(),
            phase: run.phase,
            reason: run.reason,
            message: run.message.clone(),
            started_at: run.started_at.clone(),
            ended_at: run.ended_at.clone(),
            started_by: run.started_by.clone(),
            expedited: run.expedited.clone(),
            frozen: run.plan != PlanState::Open,
            rollback: run.rollback.clone(),
            waves: run.waves.clone(),
            clusters: clusters.into_iter().map(|cluster| cluster_run(run, cluster)).collect(),
            omitted_clusters: u32::try_from(omitted).unwrap_or(u32::MAX),
            series: Vec::new(),
        }
    }
}

/// The lower the number, the sooner a FleetRun lists the cluster.
fn urgency(cluster: &ClusterRecord) -> u8 {
    match cluster.progress.state {
        State::RevertFailed => 0,
        _ if cluster.progress.failure.is_some() => 1,
        State::Unverified | State::Failed => 2,
        State::Updating | State::Reverting => 3,
        State::Verified | State::Reverted => 4,
        _ => 5,
    }
}

/// Whether the run ended before its write to the cluster, so that the revert had nothing to change.
fn is_unwritten(run: &Run, cluster: &ClusterRecord) -> bool {
    let last = cluster.field(&run.targets).and_then(|field| field.history.last());
    cluster.progress.started
        && is_ahead_of_write(run, cluster)
        && last.is_some_and(|held| held.run != Some(run.number))
}

fn cluster_run(run: &Run, cluster: &ClusterRecord) -> ClusterRun {
    let unplanned = Default::default();
    let progress = if cluster.progress.run == run.number { &cluster.progress } else { &unplanned };
    let field = cluster.field(&run.targets);
    let is_touched = progress.started
        || progress.state == State::Reverted
        || field.is_some_and(|field| field.pending.is_some());
    let previous = field.and_then(|field| field.previous.as_ref()).filter(|_| is_touched);
    let standing = match field.and_then(|field| field.release.as_ref()) {
        release if release.is_some() && release == run.base.as_ref() => Standing::Current,
        _ if progress.skipped && progress.state == State::Failed => Standing::Failed,
        _ => Standing::Behind,
    };
    ClusterRun {
        name: cluster.member.name.clone(),
        namespace: cluster.member.namespace.clone(),
        kind: cluster.member.kind,
        uid: cluster.member.uid.clone(),
        wave: progress.wave.clone(),
        state: match progress.state {
            _ if cluster.has_left() => State::Left,
            State::Unverified if progress.exemption.is_some() && run.rollback.is_none() => State::Skipped,
            State::Reverted if is_unwritten(run, cluster) => State::Unchanged,
            state => state,
        },
        message: progress.message.clone(),
        failure: progress.failure.clone(),
        previous: previous.map(|previous| previous.value.clone()),
        was_unhealthy: previous.is_some_and(|previous| previous.was_unhealthy),
        baseline: Default::default(),
        step: progress.step,
        written_at: progress.written_at.clone(),
        jobs_passed: progress.jobs_passed,
        baked_since: progress.baked_since.clone(),
        baked_seconds: progress.baked_seconds,
        bake_restarts: progress.bake_restarts,
        owes_revert: cluster.pending_revert().is_some() && progress.state != State::Reverting,
        standing,
    }
}
