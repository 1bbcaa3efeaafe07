//! Lists everything that a release waits for. A run's message names only the first.

use fairlead_api::fleet::{
    ClusterRecord, ClusterState as State, Hold, Phase, Reason, Run, WaveRun, WaveState,
};
use fairlead_runtime::text::truncate;

use super::{
    Inputs, Verdict, bake, before,
    blockers::{cluster_blocker, missing_target},
    canary,
    intent::forward_goal,
    members_of,
    observation::Observed,
    requests::refusals,
    waves::{approval_hold, empty_wave_hold},
};
use crate::record::Record;

const MAX_CLUSTERS: usize = 10;
const MAX_MESSAGE_BYTES: usize = 8192;

pub(crate) fn holds(record: &Record, inputs: &Inputs) -> Vec<Hold> {
    let mut holds: Vec<Hold> = inputs.all_holds().collect();
    if let Some(run) = &record.head.run {
        holds.extend(refusals(&record.head, inputs));
        holds.extend(before::first_cluster_lost(run, &record.clusters));
        holds.extend(cluster_holds(record, run, inputs));
        if run.is_going_forward() {
            if matches!(run.reason, Reason::Classifying | Reason::NoClusters | Reason::BakeInterrupted) {
                holds.push(Hold::new(run.reason, &run.message));
            }
            let is_open = |wave: &&WaveRun| matches!(wave.state, WaveState::Pending | WaveState::Active);
            let waves = run.waves.iter().filter(is_open).filter(|_| run.reason != Reason::Planning);
            holds.extend(waves.filter_map(|wave| wave_hold(record, run, wave, inputs)));
        }
    }
    for hold in &mut holds {
        hold.message = truncate(&hold.message, MAX_MESSAGE_BYTES).into_owned();
    }
    holds
}

fn wave_hold(record: &Record, run: &Run, wave: &WaveRun, inputs: &Inputs) -> Option<Hold> {
    if members_of(&record.clusters, wave).next().is_none() {
        return empty_wave_hold(run, wave, &record.clusters, inputs);
    }
    if let Some(hold) = approval_hold(run, wave).filter(|_| wave.state == WaveState::Pending) {
        return Some(hold);
    }
    let baked = bake::baked_seconds(&record.clusters, wave).filter(|_| run.reason == Reason::Baking)?;
    (baked < wave.bake_seconds).then(|| Hold::new(Reason::Baking, bake::progress_message(run, wave, baked)))
}

fn cluster_holds(record: &Record, run: &Run, inputs: &Inputs) -> Vec<Hold> {
    let planned = record.clusters.iter().filter(|cluster| cluster.progress.run == run.number);
    let mut holds: Vec<Hold> = planned
        .filter_map(|cluster| {
            cluster_blocker(&record.head, run, cluster, inputs).or_else(|| cluster_hold(run, cluster, inputs))
        })
        .collect();
    holds.sort_by_key(|hold| matches!(hold.reason, Reason::Updating | Reason::Checking | Reason::Reverting));
    let more = holds.len().saturating_sub(MAX_CLUSTERS);
    holds.truncate(MAX_CLUSTERS);
    holds.extend((more > 0).then(|| Hold::new(Reason::More, format!("and {more} more clusters"))));
    holds
}

fn cluster_hold(run: &Run, cluster: &ClusterRecord, inputs: &Inputs) -> Option<Hold> {
    let name = cluster.name();
    let progress = &cluster.progress;
    let observed = inputs.observed(run, cluster);
    let hold =
        |reason, what: &str, why: &str| Some(Hold::new(reason, format!("{name} {what}: {why}")).about(name));
    match (progress.state, observed) {
        (State::Reverting, _) => hold(Reason::Reverting, "is being reverted", observed.detail()),
        (State::RevertFailed, _) if !cluster.has_left() => {
            hold(Reason::RevertFailed, "did not recover", &progress.message)
        }
        _ if cluster.pending_revert().is_some() => {
            hold(Reason::Unreachable, "has a revert pending", observed.detail())
        }
        _ if cluster.has_left() => None,
        _ if let Some(why) = canary::leftover(run, cluster, inputs) => {
            hold(Reason::RemovingCanary, "still has a canary", &why)
        }
        (State::Unverified, _) if run.phase == Phase::Partial => {
            hold(Reason::Behind, "catches up by itself", &progress.message)
        }
        (State::Unverified, _) if run.phase == Phase::RolledBack && !run.catch_up => {
            hold(Reason::Unreachable, "could not be read back", observed.detail())
        }
        (State::Failed | State::Reverted, _) if run.phase == Phase::Partial => {
            let why = progress.failure.as_deref().unwrap_or("it failed in an earlier run");
            // A retry would bring back the release that the spec asks for.
            let wants_another = inputs.release.as_ref().is_some_and(|release| *release != run.version);
            hold(
                Reason::Failed,
                if wants_another { "lacks the fleet's version" } else { "waits for a retry" },
                why,
            )
        }
        _ if !run.is_going_forward() || forward_goal(run, cluster).is_none() => None,
        // The stored message is cut short, and has no later counts.
        (State::Unverified, Observed::Seen(target, _))
            if matches!(target.verdict, Verdict::NoData(_) | Verdict::CheckInDoubt(_)) =>
        {
            hold(Reason::Unverified, "is unverified", &canary::detail(run, cluster, observed))
        }
        (State::Unverified, _) => missing_target(run, cluster, inputs)
            .or_else(|| hold(Reason::Unverified, "is unverified", &progress.message)),
        (State::Updating, _) => {
            hold(Reason::Updating, "is updating", &canary::detail(run, cluster, observed))
        }
        (State::Pending, Observed::Unknown(why) | Observed::Missing(why)) => {
            hold(Reason::Updating, "cannot begin", why)
        }
        (State::Pending, Observed::Silent) => hold(Reason::Updating, "cannot begin", observed.detail()),
        (State::Verified, Observed::Seen(target, _)) if matches!(target.verdict, Verdict::Passed(_)) => None,
        (State::Verified, _) => hold(Reason::Checking, "is in doubt", observed.detail()),
        _ => None,
    }
}
