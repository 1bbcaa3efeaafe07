//! Leaves out of a run the clusters that a person has skipped or paused. They count against no budget, and catch up
//! after the run.

use fairlead_api::fleet::{
    ClusterRecord, ClusterState as State, Exemption, PlanState, RecordedRequest, RequestAction, Run,
    WaveState,
};

use super::{Inputs, Reach, requests, set_state};
use crate::record::{Record, stored_time};

/// How many commands that paused or resumed a cluster are kept.
const MAX_PAUSES: usize = 6;
const RESUMED: &str = "it was paused, and catches up after this run";

/// Records who has paused or resumed each cluster.
pub(super) fn note_pauses(record: &mut Record, inputs: &Inputs) {
    for cluster in record.clusters.iter_mut().filter(|cluster| !cluster.deselected) {
        let Some(command) = inputs.member(cluster).and_then(|member| member.last_command.as_deref()) else {
            continue;
        };
        let last = cluster.pauses.last();
        let is_new = match command.action {
            RequestAction::Pause => {
                last.is_none_or(|last| (last.action, &last.at) != (command.action, &command.at))
            }
            RequestAction::Resume => last.is_some_and(|last| last.action == RequestAction::Pause),
            _ => false,
        };
        if is_new {
            cluster
                .pauses
                .push(RecordedRequest { recorded_at: Some(stored_time(inputs.now)), ..command.clone() });
            cluster.pauses.drain(..cluster.pauses.len().saturating_sub(MAX_PAUSES));
        }
    }
}

pub(super) fn update(record: &mut Record, inputs: &Inputs) {
    let Record { head, clusters } = record;
    let Some(run) = head.run.as_ref().filter(|run| run.is_going_forward()) else { return };
    let skips: Vec<_> =
        requests::accepted(head).filter(|request| request.action == RequestAction::Skip).collect();
    for cluster in clusters.iter_mut().filter(|cluster| can_be_left_out(cluster)) {
        let Some(member) = inputs.member(cluster) else { continue };
        let skip = skips.iter().find(|skip| requests::names_cluster(skip, cluster));
        let (exemption, state, message) = match (skip, &member.reach) {
            (Some(skip), _) => (
                Some(Exemption::Skipped),
                State::Unverified,
                format!("{} has skipped it{}", skip.requester(), skip.reason_suffix()),
            ),
            (None, Reach::Paused(why)) => (Some(Exemption::Paused), State::Unverified, why.clone()),
            _ if cluster.progress.exemption != Some(Exemption::Paused) => continue,
            _ if can_return(cluster, run) => (None, State::Pending, String::new()),
            _ => (Some(Exemption::Paused), State::Unverified, RESUMED.to_owned()),
        };
        cluster.progress.exemption = exemption;
        set_state(cluster, state, &message);
    }
}

/// A cluster that has failed cannot be left out, so that its failure still counts.
fn can_be_left_out(cluster: &ClusterRecord) -> bool {
    let progress = &cluster.progress;
    progress.wave.is_some()
        && !progress.skipped
        && progress.failure.is_none()
        && matches!(progress.state, State::Pending | State::Updating | State::Verified | State::Unverified)
}

/// Whether a resumed cluster can rejoin the run. One that was paused when the plan was locked may have had labels that
/// put it in the wrong wave. One whose wave is over would miss that wave's bake.
fn can_return(cluster: &ClusterRecord, run: &Run) -> bool {
    let wave = run.waves.iter().find(|wave| cluster.progress.wave.as_ref() == Some(&wave.name));
    run.plan == PlanState::Open
        || (cluster.progress.started && wave.is_some_and(|wave| wave.state == WaveState::Active))
}
