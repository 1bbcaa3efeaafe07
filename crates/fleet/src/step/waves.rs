//! Begins and passes waves.

use fairlead_api::fleet::{ClusterRecord, Hold, PlanState, Reason, Run, WaveRun, WaveState};

use super::{Inputs, TargetState, Verdict, bake, blockers, is_in, members_of, start};
use crate::record::{Clusters, Record, list};

/// Why a run is not over.
pub(super) enum Obstacle {
    /// Nothing moves until something outside the run changes.
    Held(Hold),
    Busy(Reason, String),
}

/// Moves a run that is going forward as far as its stored clusters allow. `None` if every wave is over.
pub(super) fn advance(record: &mut Record, inputs: &Inputs) -> Option<Obstacle> {
    let Record { head, clusters } = record;
    let mut run = head.run.clone().filter(Run::is_going_forward)?;
    let blocking_hold = blockers::blocking_hold(head, &run, clusters, inputs);
    let hold = inputs.hold().or(blocking_hold.clone());
    let lacks_plan = match run.plan {
        PlanState::Open => !inputs.unclassified.is_empty() || !inputs.can_plan(),
        PlanState::Edited => true,
        PlanState::Locked => false,
    };
    if lacks_plan {
        let awaited = list(inputs.unclassified.iter().map(String::as_str));
        let classifying =
            Obstacle::Busy(Reason::Classifying, format!("{} waits for the labels of {awaited}", run.version));
        return Some(hold.map_or(classifying, Obstacle::Held));
    }
    // A later wave that is empty may mean that its clusters are in an earlier one, without its approval.
    let empty = || run.waves.iter().find_map(|wave| empty_wave_hold(&run, wave, clusters, inputs));
    let mut obstacle = (run.plan == PlanState::Open).then(empty).flatten().map(Obstacle::Held);
    for index in 0..run.waves.len() {
        // Before the first write, an edit may have put a wave in front of one that had begun.
        if obstacle.is_some() {
            run.waves[index].state = WaveState::Pending;
            continue;
        }
        obstacle = begin_or_skip(&mut run, index, clusters, inputs, hold.as_ref());
        if obstacle.is_none() && run.waves[index].state == WaveState::Active {
            obstacle = why_unfinished(&run, &run.waves[index], clusters, inputs, blocking_hold.is_some());
            if obstacle.is_none() {
                run.waves[index].state = WaveState::Passed;
            }
        }
    }
    if run.plan == PlanState::Open && !start::find_ready(head, &run, clusters, inputs).is_empty() {
        run.plan = PlanState::Locked;
    }
    head.run = Some(run);
    obstacle
}

/// Begins or skips a wave that has not begun. Before the first write that is decided anew each time.
fn begin_or_skip(
    run: &mut Run,
    index: usize,
    clusters: &Clusters,
    inputs: &Inputs,
    hold: Option<&Hold>,
) -> Option<Obstacle> {
    let wave = &run.waves[index];
    let has_begun = run.plan != PlanState::Open && wave.state != WaveState::Pending;
    if has_begun && wave.state != WaveState::Active {
        return None;
    }
    let (state, hold) = if members_of(clusters, wave).next().is_none() {
        match empty_wave_hold(run, wave, clusters, inputs) {
            None => (WaveState::Skipped, None),
            hold if run.plan == PlanState::Open => (WaveState::Pending, hold),
            hold => (wave.state, hold),
        }
    } else if has_begun {
        return None;
    } else if let Some(hold) = approval_hold(run, wave) {
        (WaveState::Pending, Some(hold))
    } else if let Some(hold) = hold.filter(|_| wave.state != WaveState::Active) {
        (WaveState::Pending, Some(hold.clone()))
    } else {
        (WaveState::Active, None)
    };
    run.waves[index].state = state;
    hold.map(Obstacle::Held)
}

/// Why the run cannot skip this wave, if no cluster takes part in it.
pub(super) fn empty_wave_hold(
    run: &Run,
    wave: &WaveRun,
    clusters: &Clusters,
    inputs: &Inputs,
) -> Option<Hold> {
    let name = &wave.name;
    if run.catch_up || members_of(clusters, wave).next().is_some() {
        return None;
    }
    let mut members = clusters.iter().filter(|cluster| !cluster.has_left());
    let is_exempt = |cluster: &ClusterRecord| {
        cluster.progress.exemption.is_some() && cluster.progress.wave.as_ref() == Some(name)
    };
    let message = if members.clone().any(is_exempt) {
        let takes_part = members.any(|cluster| cluster.active_wave().is_some());
        if takes_part {
            return None;
        }
        "every cluster is skipped or paused, and a release needs one that verifies it; resume one, and retry"
            .to_owned()
    } else if inputs.rules.wave(name).is_none_or(|wave| wave.optional) {
        return None;
    } else if run.plan == PlanState::Open {
        format!("wave {name} has no cluster; correct the selectors and labels, or make it optional")
    } else {
        format!("wave {name} has no cluster, and the plan is locked; make it optional, or retry")
    };
    Some(Hold::new(Reason::EmptyWave, message).about(name))
}

/// The approvals that the wave still needs.
pub(super) fn approval_hold(run: &Run, wave: &WaveRun) -> Option<Hold> {
    let mut message = match wave.missing_approvals() {
        _ if !run.needs_approval(wave) => return None,
        1 => format!("wave {} needs an approval", wave.name),
        count => format!("wave {} needs {count} approvals", wave.name),
    };
    if let Some(approvers) = &wave.approvers {
        message += &format!(" from {}", approvers.groups.join(" or "));
    }
    if !wave.approved_by.is_empty() {
        message += &format!(", besides that of {}", wave.approved_by.join(" and "));
    }
    Some(Hold::new(Reason::ApprovalNeeded, message).about(&wave.name))
}

/// Why an active wave cannot pass yet.
fn why_unfinished(
    run: &Run,
    wave: &WaveRun,
    clusters: &Clusters,
    inputs: &Inputs,
    is_blocked: bool,
) -> Option<Obstacle> {
    let waits_for = |reason, cluster: &ClusterRecord| {
        let why = inputs.observed(run, cluster).detail();
        Some(Obstacle::Busy(reason, format!("Wave {} waits for {}: {why}", wave.name, cluster.name())))
    };
    if let Some(cluster) = blockers::first_in_progress(clusters, wave) {
        let holding = blockers::first_failing(run, clusters, inputs)
            .or_else(|| blockers::first_unread(clusters, inputs));
        return waits_for(Reason::Updating, holding.unwrap_or(cluster));
    }
    let Some(baked) = bake::baked_seconds(clusters, wave).filter(|_| !is_blocked) else {
        let lacking = Hold::new(Reason::Unverified, format!("wave {} needs one verified cluster", wave.name));
        let missing =
            || members_of(clusters, wave).find_map(|cluster| blockers::missing_target(run, cluster, inputs));
        return Some(Obstacle::Held(inputs.hold().or_else(missing).unwrap_or(lacking)));
    };
    if let Some(hold) = bake::interruption_hold(clusters, wave) {
        return Some(Obstacle::Held(hold));
    }
    // An earlier wave's cluster that is only scaling must not hold up a large fleet for ever.
    let is_healthy = |cluster: &ClusterRecord| match inputs.observed(run, cluster).target() {
        Some(TargetState { verdict: Verdict::Passed(_), .. }) => true,
        Some(TargetState { verdict: Verdict::Progressing(_) | Verdict::Scaling(_), .. }) => {
            !is_in(cluster, wave)
        }
        _ => false,
    };
    if let Some(cluster) = blockers::verified(clusters).find(|cluster| !is_healthy(cluster)) {
        return waits_for(Reason::Baking, cluster);
    }
    if baked < wave.bake_seconds {
        return Some(Obstacle::Busy(Reason::Baking, bake::progress_message(run, wave, baked)));
    }
    let was_not_polled =
        |cluster: &&ClusterRecord| inputs.task_of(run, cluster).is_some_and(|task| task.may_rest);
    let message = format!("Wave {} reads the verified clusters once more", wave.name);
    blockers::verified(clusters).find(was_not_polled).map(|_| Obstacle::Busy(Reason::Baking, message))
}
