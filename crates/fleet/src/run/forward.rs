//! Begins and passes waves, and starts their clusters.

use fairlead_api::fleet::{ClusterRun, ClusterState as State, FleetRunSpec, Phase, WaveRun, WaveState};

use super::{
    Clocks, Hold, Rules, Run, Verdict, World, bake, cluster::has_drifted, is_in, list, names, orders::goal,
    say, wave_of, world::Reading,
};

/// More would not fit in the record. Past this, a release is blamed for what was wrong before it.
const MAX_KNOWN_FAULTS: usize = 2000;

/// Why a wave is not over.
enum Pending {
    Held(Hold),
    Busy(&'static str, String),
}

pub(super) fn advance(
    run: &mut Run,
    requests: &FleetRunSpec,
    rules: &Rules,
    world: &World,
    clocks: &mut Clocks,
) {
    let obstacle = obstacle(run, world);
    let hold = rules.hold(world).or(obstacle.clone());
    let pending = if !run.frozen && (!world.unclassified.is_empty() || rules.problem.is_some()) {
        Some(hold.clone().map_or_else(
            || {
                Pending::Busy(
                    "Classifying",
                    format!("{} waits for the labels of {}", run.version, list(&world.unclassified)),
                )
            },
            Pending::Held,
        ))
    } else {
        let pending = (0..run.waves.len()).find_map(|index| {
            let pending = enter(run, index, requests, rules, hold.as_ref())
                .or_else(|| pass(run, index, rules, obstacle.is_some(), world, clocks));
            // Before the first write, an edit may have put a wave in front of one that had begun.
            run.waves[index + 1..]
                .iter_mut()
                .filter(|_| pending.is_some())
                .for_each(|wave| wave.state = WaveState::Pending);
            pending
        });
        if hold.is_none() {
            start_clusters(run, world, clocks);
        }
        pending
    };
    let is_moving = |c: &&ClusterRun| {
        c.state == State::Reverting
            || (c.state == State::Updating && (hold.is_none() || c.written_at.is_some()))
    };
    let moving = run.clusters.iter().find(is_moving).map(|first| describe(run, first, world));
    let has_waiting = run.clusters.iter().any(|c| {
        c.wave.is_some() && matches!(c.state, State::Pending | State::Updating) && goal(run, c).is_some()
    });
    let pending = match (obstacle, moving, hold, pending) {
        (Some(obstacle), ..) => Pending::Held(obstacle),
        (_, Some(message), ..) => Pending::Busy("Updating", message),
        (_, _, Some(hold), _) if has_waiting => Pending::Held(hold),
        (.., Some(pending)) => pending,
        _ if has_waiting => {
            Pending::Busy("Updating", format!("{} waits for a cluster that has returned", run.version))
        }
        _ if !run.catch_up && !run.frozen => Pending::Held(Hold {
            reason: "NoClusters",
            message: "no cluster is in any wave; check spec.clusters".into(),
        }),
        _ => return finish(run, world),
    };
    match pending {
        Pending::Held(Hold { reason, message }) => {
            say(run, Phase::Waiting, reason, format!("{} waits: {message}", run.version), world)
        }
        Pending::Busy(reason, message) => say(run, Phase::Progressing, reason, message, world),
    }
}

pub(super) fn finish(run: &mut Run, world: &World) {
    let of = |states: &[State]| names(run.clusters.iter().filter(|cluster| states.contains(&cluster.state)));
    let is_left_over = |cluster: &&ClusterRun| {
        !matches!(cluster.state, State::Verified | State::Left | State::Unmatched | State::Outside)
    };
    let (left_over, unmatched) = (names(run.clusters.iter().filter(is_left_over)), of(&[State::Unmatched]));
    let mut message = match &*left_over {
        "" => format!("{} is verified in every cluster", run.version),
        _ => format!("{} is released, but not verified in {left_over}", run.version),
    };
    if !unmatched.is_empty() {
        message += &format!("; no wave matches {unmatched}");
    }
    let phase = if left_over.is_empty() { Phase::Succeeded } else { Phase::Partial };
    say(run, phase, &phase.to_string(), message, world);
}

/// What a person must mend in one cluster.
pub(super) fn blockage(run: &Run, cluster: &ClusterRun, world: &World) -> Option<Hold> {
    let is_underway = matches!(cluster.state, State::Pending | State::Updating | State::Verified)
        && cluster.wave.is_some()
        && !cluster.owes_revert;
    match world.reading(cluster, goal(run, cluster)) {
        _ if !is_underway => None,
        Reading::Blocked(hold) => {
            Some(Hold { reason: hold.reason, message: format!("in {}, {}", cluster.name, hold.message) })
        }
        Reading::Seen(sighting, _)
            if cluster.state != State::Pending && has_drifted(cluster, sighting, &run.version) =>
        {
            let (name, manager, value) = (&cluster.name, &sighting.manager, &sighting.value);
            let message = format!(
                "in {name}, {manager} has set the field to {value:?}; stop it from managing the field, then retry"
            );
            Some(Hold { reason: "FieldTaken", message })
        }
        _ => None,
    }
}

/// What the clusters themselves put in the way.
fn obstacle(run: &Run, world: &World) -> Option<Hold> {
    let blocked = run.clusters.iter().find_map(|cluster| blockage(run, cluster, world));
    blocked.or_else(|| {
        run.waves.iter().filter(|wave| wave.state != WaveState::Pending).find_map(|wave| {
            let unverified = || {
                members(run, wave)
                    .filter(|cluster| cluster.state == State::Unverified && cluster.failure.is_none())
            };
            let first =
                unverified().next().filter(|_| unverified().count() > wave.max_unverified as usize)?;
            let message = format!(
                "wave {} allows {} unverified clusters and has {} ({})",
                wave.name,
                wave.max_unverified,
                names(unverified()),
                first.message
            );
            Some(Hold { reason: "Unverified", message })
        })
    })
}

fn members<'a>(run: &'a Run, wave: &'a WaveRun) -> impl Iterator<Item = &'a ClusterRun> {
    run.clusters.iter().filter(|cluster| is_in(cluster, wave) && cluster.state != State::Left)
}

/// Begins or skips a wave that has not begun. Before the first write that is decided anew each time.
fn enter(
    run: &mut Run,
    index: usize,
    requests: &FleetRunSpec,
    rules: &Rules,
    hold: Option<&Hold>,
) -> Option<Pending> {
    let wave = &run.waves[index];
    if matches!(wave.state, WaveState::Passed | WaveState::Skipped) {
        return None;
    }
    let name = &wave.name;
    let held = |reason, message| Some(Pending::Held(Hold { reason, message }));
    let (state, pending) = if members(run, wave).next().is_none() {
        match run.catch_up || rules.wave(name).is_none_or(|wave| wave.optional) {
            true => (WaveState::Skipped, None),
            false if run.frozen && wave.state == WaveState::Active => (
                wave.state,
                held("EmptyWave", format!("every cluster has left wave {name}; make it optional, or retry")),
            ),
            false => (
                WaveState::Pending,
                held(
                    "EmptyWave",
                    format!(
                        "wave {name} has no cluster; correct the selectors and labels, or make it optional"
                    ),
                ),
            ),
        }
    } else if run.frozen && wave.state == WaveState::Active {
        return None;
    } else if wave.approval && requests.approvals.iter().all(|approval| approval.wave != *name) {
        (WaveState::Pending, held("ApprovalNeeded", format!("wave {name} needs an approval")))
    } else if let Some(hold) = hold.filter(|_| wave.state == WaveState::Pending) {
        (WaveState::Pending, Some(Pending::Held(hold.clone())))
    } else {
        (WaveState::Active, None)
    };
    run.waves[index].state = state;
    pending
}

/// Passes an active wave if it can.
fn pass(
    run: &mut Run,
    index: usize,
    rules: &Rules,
    is_obstructed: bool,
    world: &World,
    clocks: &mut Clocks,
) -> Option<Pending> {
    let wave = run.waves[index].clone();
    if wave.state != WaveState::Active {
        return None;
    }
    let unsettled =
        members(run, &wave).find(|c| matches!(c.state, State::Pending | State::Updating | State::Reverting));
    let unsettled = unsettled.map(|cluster| {
        match doubt(run, world, |verdict| matches!(verdict, Verdict::Suspect(_) | Verdict::Doubtful(_))) {
            Some(doubt) => doubt,
            None => format!("{}: {}", cluster.name, world.reading(cluster, goal(run, cluster)).detail()),
        }
    });
    let has_verified = members(run, &wave).any(|cluster| cluster.state == State::Verified);
    let baked = bake::count(run, index, unsettled.is_none() && !is_obstructed, world, clocks);
    let busy = |reason, what: String| Some(Pending::Busy(reason, format!("Wave {} {what}", wave.name)));
    if let Some(why) = unsettled {
        return busy("Updating", format!("waits for {why}"));
    }
    if !has_verified || is_obstructed {
        let message = format!("wave {} needs one verified cluster", wave.name);
        return Some(Pending::Held(rules.hold(world).unwrap_or(Hold { reason: "Unverified", message })));
    }
    if let Some(hold) = bake::interruption(run, &wave) {
        return Some(Pending::Held(hold));
    }
    // An earlier wave's cluster that is only scaling must not hold up a large fleet for ever.
    let is_unwell = |cluster: &ClusterRun| match world.reading(cluster, goal(run, cluster)) {
        Reading::Seen(sighting, _) => !matches!(
            (&sighting.verdict, is_in(cluster, &wave)),
            (Verdict::Passed(_), _) | (Verdict::Settling(_) | Verdict::Scaling(_), false)
        ),
        _ => true,
    };
    if let Some(cluster) =
        run.clusters.iter().find(|cluster| cluster.state == State::Verified && is_unwell(cluster))
    {
        return busy(
            "Baking",
            format!("waits for {}: {}", cluster.name, world.reading(cluster, goal(run, cluster)).detail()),
        );
    }
    if baked < wave.bake_seconds {
        return Some(Pending::Busy("Baking", bake::progress(run, &wave, baked)));
    }
    run.waves[index].state = WaveState::Passed;
    None
}

/// A verified cluster whose verdict is like that.
fn doubt(run: &Run, world: &World, is_doubt: impl Fn(&Verdict) -> bool) -> Option<String> {
    run.clusters.iter().filter(|cluster| cluster.state == State::Verified).find_map(|cluster| {
        match world.reading(cluster, goal(run, cluster)) {
            Reading::Seen(sighting, _) if is_doubt(&sighting.verdict) => {
                Some(format!("{}: {}", cluster.name, sighting.verdict.detail()))
            }
            _ => None,
        }
    })
}

/// Storing this is what allows the write, so the previous value is always stored first.
fn start_clusters(run: &mut Run, world: &World, clocks: &mut Clocks) {
    if doubt(run, world, |verdict| matches!(verdict, Verdict::Suspect(_) | Verdict::Doubtful(_))).is_some() {
        return;
    }
    let stored_faults: usize = run.clusters.iter().map(|cluster| cluster.baseline.faults.len()).sum();
    let mut room_for_faults = MAX_KNOWN_FAULTS.saturating_sub(stored_faults);
    for index in 0..run.waves.len() {
        let wave = &run.waves[index];
        let busy = members(run, wave)
            .filter(|cluster| matches!(cluster.state, State::Updating | State::Reverting))
            .count();
        let ready = run
            .clusters
            .iter()
            .enumerate()
            .filter(|(_, c)| is_in(c, wave) && c.state == State::Pending && !c.owes_revert);
        let ready =
            ready.filter_map(|(position, cluster)| match world.reading(cluster, goal(run, cluster)) {
                Reading::Seen(sighting, _) => Some((position, sighting)),
                _ => None,
            });
        for (position, sighting) in
            ready.take((wave.max_parallel as usize).saturating_sub(busy)).collect::<Vec<_>>()
        {
            let cluster = &mut run.clusters[position];
            if cluster.previous.is_none() {
                cluster.previous = Some(sighting.value.clone());
                cluster.was_unhealthy =
                    !matches!(sighting.verdict, Verdict::Passed(_) | Verdict::Stabilizing(_))
                        || !sighting.baseline.faults.is_empty();
                cluster.baseline = sighting.baseline.clone();
                cluster.baseline.faults.truncate(room_for_faults);
                room_for_faults -= cluster.baseline.faults.len();
            }
            (cluster.state, run.frozen) = (State::Updating, true);
            clocks.clusters.remove(&cluster.uid);
        }
    }
}

fn describe(run: &Run, first: &ClusterRun, world: &World) -> String {
    if let Some(failure) = &first.failure {
        return format!("{} is being reverted, because {} failed there: {failure}", first.name, run.version);
    }
    let updating = names(run.clusters.iter().filter(|cluster| cluster.state == State::Updating));
    let mut message = format!(
        "Wave {} is updating {updating} to {}",
        wave_of(run, first).map_or("", |wave| &wave.name),
        run.version
    );
    match world.reading(first, goal(run, first)) {
        Reading::Silent => {}
        reading => message += &format!(" ({})", reading.detail()),
    }
    message
}
