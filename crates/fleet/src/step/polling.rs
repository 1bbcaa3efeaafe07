//! Decides which clusters of a run may *rest*. While a resting cluster is healthy, it is not polled, and is read when a
//! watch fires.

use std::collections::HashSet;

use fairlead_api::fleet::{ClusterRecord, ClusterState as State, Run, WaveRun, WaveState};

use super::{Goal, Inputs, bake, before, blockers, is_in, members_of, start};
use crate::record::Clusters;

pub(super) struct Polling<'a> {
    verified: Verified<'a>,
    /// The IDs of the clusters whose turn comes next.
    next: HashSet<&'a str>,
}

/// Which of the verified clusters are polled.
enum Verified<'a> {
    /// The run waits between waves, or other clusters are still being updated.
    None,
    /// A bake counts only the time between two reads.
    Wave(&'a WaveRun),
    /// The wave is about to pass, and a watch can be silent for a minute before that is noticed.
    All,
}

impl<'a> Polling<'a> {
    pub(super) fn for_run(run: &'a Run, clusters: &'a Clusters, inputs: &Inputs) -> Self {
        let active = run.waves.iter().find(|wave| wave.state == WaveState::Active);
        let verified = match active.filter(|wave| blockers::first_in_progress(clusters, wave).is_none()) {
            None => Verified::None,
            Some(wave) if bake::baked_seconds(clusters, wave) < Some(wave.bake_seconds) => {
                Verified::Wave(wave)
            }
            Some(_) => Verified::All,
        };
        let turn = before::Turn::for_run(run, clusters);
        let mut next = HashSet::new();
        for wave in run.waves.iter().filter(|wave| wave.state != WaveState::Pending) {
            let waiting = members_of(clusters, wave).filter(|cluster| {
                cluster.progress.state == State::Pending && !inputs.is_out_of_reach(cluster)
            });
            // Some of the first in line may not answer, and those behind them then begin first.
            let prepared = start::prepared(run, waiting.clone(), &turn, inputs).map(|(cluster, _)| cluster);
            let room = wave.max_parallel as usize;
            next.extend(waiting.take(room).chain(prepared.take(room)).map(|cluster| &*cluster.id));
        }
        Self { verified, next }
    }

    /// `has_periodic_checks` says that the cluster's wave has checks other than Jobs.
    pub(super) fn may_rest(&self, cluster: &ClusterRecord, goal: Goal, has_periodic_checks: bool) -> bool {
        match (goal, cluster.progress.state) {
            (Goal::Watch, _) => true,
            _ if has_periodic_checks => false,
            (Goal::Preflight, State::Pending) => !self.next.contains(&*cluster.id),
            (Goal::Release, State::Verified) => match self.verified {
                Verified::None => true,
                Verified::Wave(wave) => !is_in(cluster, wave),
                Verified::All => false,
            },
            _ => false,
        }
    }
}
