//! Turns a run back, and reverts its clusters.

use std::time::Duration;

use fairlead_api::fleet::{
    ClusterRun, ClusterState as State, FleetRunSpec, OnFailure, Phase, Rollback, WaveState,
};

use super::{
    Clocks, Goal, Member, Reach, Rules, Run, Verdict, World, cluster::revert, is_going_forward, is_in, names,
    say, world::Reading,
};

/// A silent or failing cluster keeps the others from their rollback for no longer than this.
const PATIENCE: Duration = Duration::from_secs(15);

/// Turns the run back or halts it, if a person asks or a wave has too many failures.
pub(super) fn consider(run: &mut Run, requests: &FleetRunSpec, rules: &Rules, world: &World) {
    if let Some(request) = &requests.rollback
        && run.rollback.as_ref().is_none_or(|rollback| rollback.wave.is_some())
    {
        let who = if request.by.is_empty() { "a person" } else { &request.by };
        let rollback =
            Rollback { cause: format!("{who} asked for it"), wave: None, overruled: requests.retry.clone() };
        (run.rollback, run.phase) = (Some(rollback), Phase::RollingBack);
    }
    if let Some(rollback) = run.rollback.as_mut().filter(|_| requests.retry.is_none()) {
        rollback.overruled = None;
    }
    if !is_going_forward(run) {
        return;
    }
    let failing = run.waves.iter().find_map(|wave| {
        let members = || run.clusters.iter().filter(|cluster| is_in(cluster, wave));
        let failed = || members().filter(|cluster| cluster.failure.is_some() && cluster.state != State::Left);
        // With every cluster failed, the wave could never have the verified one that it needs.
        let is_hopeless = wave.state != WaveState::Passed && failed().count() == members().count();
        let first = failed().next().filter(|_| is_hopeless || failed().count() > wave.max_failed as usize)?;
        Some((wave.name.clone(), format!("it failed in {}: {}", names(failed()), first.failure.as_deref()?)))
    });
    let Some((wave, cause)) = failing else {
        if let Some(message) = unrecovered(run) {
            say(run, Phase::Halted, "RollbackFailed", message, world);
        }
        return;
    };
    match rules.spec.on_failure {
        OnFailure::RollbackAll => run.rollback = Some(Rollback { cause, ..Rollback::default() }),
        OnFailure::RollbackWave => run.rollback = Some(Rollback { cause, wave: Some(wave), overruled: None }),
        OnFailure::Halt => say(
            run,
            Phase::Halted,
            "Failed",
            format!("{} is halted until a retry or a rollback, because {cause}", run.version),
            world,
        ),
    }
}

/// Reverts the latest wave first, within each wave's `maxParallel`.
pub(super) fn advance(run: &mut Run, world: &World, clocks: &mut Clocks) {
    let Some(Rollback { cause, wave: only, .. }) = run.rollback.clone() else { return };
    let is_catch_up = run.catch_up;
    let is_due = |cluster: &ClusterRun| {
        let is_covered =
            if only.is_some() { cluster.wave == only } else { cluster.wave.is_some() || !is_catch_up };
        is_covered
            && cluster.previous.is_some()
            && !cluster.owes_revert
            && !matches!(cluster.state, State::Reverting | State::Reverted | State::RevertFailed)
    };
    // These have their turn already.
    for cluster in run
        .clusters
        .iter_mut()
        .filter(|cluster| is_due(cluster) && matches!(cluster.state, State::Updating | State::Failed))
    {
        revert(cluster, clocks);
    }
    let waves = run.waves.iter().rev().map(|wave| (Some(&wave.name), wave.max_parallel as usize));
    for (wave, limit) in waves.chain([(None, 1)]) {
        let mut members: Vec<_> =
            run.clusters.iter_mut().filter(|cluster| cluster.wave.as_ref() == wave).collect();
        let busy = members
            .iter()
            .filter(|cluster| cluster.state == State::Reverting && is_busy(cluster, world, clocks))
            .count();
        members.retain(|cluster| is_due(cluster));
        let is_finished = busy == 0 && members.is_empty();
        members.into_iter().take(limit.saturating_sub(busy)).for_each(|cluster| revert(cluster, clocks));
        if !is_finished {
            break;
        }
    }

    let version = run.version.clone();
    let of =
        |is_one: &dyn Fn(&ClusterRun) -> bool| names(run.clusters.iter().filter(|cluster| is_one(cluster)));
    let (reverting, owing) =
        (of(&|cluster| cluster.state == State::Reverting), of(&|cluster| cluster.owes_revert));
    let later = if owing.is_empty() { owing } else { format!("; {owing} will follow once within reach") };
    let (phase, reason, message) = if !reverting.is_empty() {
        (
            Phase::RollingBack,
            "RollingBack",
            format!("{version} is being reverted in {reverting}, because {cause}"),
        )
    } else if let Some(message) = unrecovered(run) {
        (Phase::Halted, "RollbackFailed", format!("{message}, which began because {cause}{later}"))
    } else if let Some(wave) = only {
        (
            Phase::Halted,
            "WaveRolledBack",
            format!("{version} is reverted in wave {wave} and halted, because {cause}{later}"),
        )
    } else {
        (Phase::RolledBack, "RolledBack", format!("{version} was rolled back, because {cause}{later}"))
    };
    say(run, phase, reason, message, world);
}

fn unrecovered(run: &Run) -> Option<String> {
    let stuck = || run.clusters.iter().filter(|cluster| cluster.state == State::RevertFailed);
    let why = &stuck().next()?.message;
    Some(format!("{} did not recover from the rollback of {} ({why})", names(stuck()), run.version))
}

/// Whether a reverting cluster counts against `maxParallel`. One that is out of reach, that refuses, or whose Pods are
/// back and ready must not keep a bad release in the others.
fn is_busy(cluster: &ClusterRun, world: &World, clocks: &Clocks) -> bool {
    let is_lost = |member: &Member| matches!(member.reach, Reach::Down(_) | Reach::Paused);
    match world.reading(cluster, Some(Goal::Revert)) {
        Reading::Seen(sighting, _) => {
            !(sighting.has_arrived
                && matches!(sighting.verdict, Verdict::Stabilizing(_) | Verdict::Scaling(_)))
        }
        Reading::Blocked(_) => false,
        _ if world.members.get(&cluster.uid).is_none_or(is_lost) => false,
        // One request that fails is no reason to take the waves out of order.
        Reading::Silent | Reading::Unknown(_) => {
            clocks.clusters.get(&cluster.uid).is_none_or(|clock| clock.unknown < PATIENCE)
        }
    }
}
