//! Everything that a release waits for, where a run's message names only the first.

use fairlead_api::fleet::{ClusterRun, ClusterState as State, FleetRunSpec, Hold, Phase, WaveState};
use fairlead_runtime::text::truncate;

use super::{
    Rules, Run, Verdict, World, bake, forward::blockage, is_going_forward, is_in, orders::goal,
    world::Reading,
};

const MAX_CLUSTERS: usize = 10;
const MAX_MESSAGE_BYTES: usize = 8192;

pub(crate) fn hold(reason: &str, subject: &str, message: &str) -> Hold {
    Hold {
        reason: reason.into(),
        subject: subject.into(),
        message: truncate(message, MAX_MESSAGE_BYTES).into(),
    }
}

pub(crate) fn holds(latest: Option<(&Run, &FleetRunSpec)>, rules: &Rules, world: &World) -> Vec<Hold> {
    let mut holds = Vec::from_iter(rules.problem.iter().map(|problem| hold("InvalidSpec", "", problem)));
    holds.extend(rules.spec.paused.then(|| hold("Paused", "", "spec.paused is set")));
    holds.extend(world.holds.iter().map(|(subject, outer)| hold(outer.reason, subject, &outer.message)));
    let Some((run, requests)) = latest else { return holds };

    let mut clusters: Vec<_> =
        run.clusters.iter().filter_map(|cluster| of_cluster(run, cluster, world)).collect();
    clusters.sort_by_key(|hold| ["Updating", "Checking", "Reverting"].contains(&&*hold.reason));
    let more = clusters.len().saturating_sub(MAX_CLUSTERS);
    holds.extend(clusters.into_iter().take(MAX_CLUSTERS));
    holds.extend((more > 0).then(|| hold("More", "", &format!("and {more} more clusters"))));
    if !is_going_forward(run) {
        return holds;
    }
    if ["Classifying", "NoClusters", "BakeInterrupted"].contains(&&*run.reason) {
        holds.push(hold(&run.reason, "", &run.message));
    }
    for wave in run.waves.iter().filter(|wave| matches!(wave.state, WaveState::Pending | WaveState::Active)) {
        let verified = run.clusters.iter().filter(|c| is_in(c, wave) && c.state == State::Verified);
        let baked = verified.map(|cluster| cluster.baked_seconds).min().filter(|_| run.reason == "Baking");
        if let Some(baked) = baked.filter(|baked| *baked < wave.bake_seconds) {
            holds.push(hold("Baking", "", &bake::progress(run, wave, baked)));
        }
        let (name, is_empty) =
            (&wave.name, !run.clusters.iter().any(|c| is_in(c, wave) && c.state != State::Left));
        if is_empty && !run.catch_up && rules.wave(name).is_some_and(|wave| !wave.optional) {
            holds.push(hold("EmptyWave", name, &format!("wave {name} has no cluster, and is not optional")));
        }
        let is_approved = requests.approvals.iter().any(|approval| approval.wave == *name);
        if !is_empty && wave.approval && wave.state == WaveState::Pending && !is_approved {
            holds.push(hold("ApprovalNeeded", name, &format!("wave {name} needs an approval")));
        }
    }
    holds
}

fn of_cluster(run: &Run, cluster: &ClusterRun, world: &World) -> Option<Hold> {
    let (name, reading) = (&cluster.name, world.reading(cluster, goal(run, cluster)));
    let says = |reason, what: &str, why: &str| Some(hold(reason, name, &format!("{name} {what}: {why}")));
    if let Some(blocked) = blockage(run, cluster, world) {
        return Some(hold(blocked.reason, name, &blocked.message));
    }
    match (cluster.state, reading) {
        (State::Reverting, _) => says("Reverting", "is being reverted", reading.detail()),
        (State::RevertFailed, _) => says("RevertFailed", "did not recover", &cluster.message),
        _ if cluster.owes_revert => says("Unreachable", "is reverted once it returns", reading.detail()),
        (State::Unverified, _) if run.phase == Phase::Partial => {
            says("Behind", "catches up by itself", &cluster.message)
        }
        (State::Failed | State::Reverted, _) if run.phase == Phase::Partial => says(
            "Failed",
            "waits for a retry",
            cluster.failure.as_deref().unwrap_or("it failed in an earlier run"),
        ),
        _ if !is_going_forward(run) || goal(run, cluster).is_none() => None,
        (State::Unverified, _) => says("Unverified", "is unverified", &cluster.message),
        (State::Updating, _) => says("Updating", "is updating", reading.detail()),
        (State::Pending, Reading::Unknown(why)) => says("Updating", "cannot begin", why),
        (State::Verified, Reading::Seen(sighting, _)) if matches!(sighting.verdict, Verdict::Passed(_)) => {
            None
        }
        (State::Verified, _) => says("Checking", "is in doubt", reading.detail()),
        _ => None,
    }
}
