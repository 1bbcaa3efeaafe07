//! Sets a run's phase, reason and message from its stored clusters, and ends the run.

use fairlead_api::fleet::{
    ClusterRecord, ClusterState as State, Destination, FleetRecordSpec, Hold, Phase, PlanState, Reason, Run,
};

use super::{
    Inputs, blockers, canary, in_state,
    intent::forward_goal,
    observation::Observed,
    rollback::{ActiveRollback, Remaining, failed_revert_message},
    run::set_phase,
    succession,
    waves::Obstacle,
};
use crate::record::{Clusters, Record, names};

/// `obstacle` is what kept its waves from passing.
pub(super) fn update_phase(record: &mut Record, obstacle: Option<Obstacle>, inputs: &Inputs) {
    let Some(run) = &record.head.run else { return };
    let (phase, reason, message) = match ActiveRollback::for_latest_run(&record.head, inputs) {
        Some(active) => rollback_phase(run, &record.clusters, &active, inputs),
        None if run.phase == Phase::Partial => success_phase(run, &record.clusters),
        None if run.phase.is_over() => return,
        None => match main_obstacle(record, run, obstacle, inputs) {
            Some(Obstacle::Held(hold)) => {
                (Phase::Waiting, hold.reason, format!("{} waits: {}", run.version, hold.message))
            }
            Some(Obstacle::Busy(reason, message)) => (Phase::Progressing, reason, message),
            None => success_phase(run, &record.clusters),
        },
    };
    if let Some(run) = &mut record.head.run {
        set_phase(run, phase, reason, message, inputs.now);
    }
    if phase.is_success() {
        succession::note_success(record);
    }
    // The fleet's version stays in use when a run that only repeated it has been undone.
    if phase == Phase::RolledBack
        && ActiveRollback::for_latest_run(&record.head, inputs).is_some_and(|active| active.keeps_version())
    {
        let FleetRecordSpec { rejected, version, .. } = &mut record.head;
        rejected.retain(|release| Some(release) != version.as_ref());
    }
}

/// The most important of the obstacles that keep the run from ending.
fn main_obstacle(
    record: &Record,
    run: &Run,
    obstacle: Option<Obstacle>,
    inputs: &Inputs,
) -> Option<Obstacle> {
    let clusters = &record.clusters;
    if let Some(blocking_hold) = blockers::blocking_hold(&record.head, run, clusters, inputs) {
        return Some(Obstacle::Held(blocking_hold));
    }
    let hold = inputs.hold();
    let is_moving = |cluster: &&ClusterRecord| match cluster.progress.state {
        State::Reverting => true,
        State::Updating => !cluster.has_left() && (hold.is_none() || cluster.progress.written_at.is_some()),
        _ => false,
    };
    if let Some(first) = clusters.iter().find(is_moving) {
        return Some(Obstacle::Busy(Reason::Updating, progress_message(run, first, clusters, inputs)));
    }
    let has_waiting = clusters.iter().any(|cluster| {
        cluster.active_wave().is_some()
            && matches!(cluster.progress.state, State::Pending | State::Updating)
            && forward_goal(run, cluster).is_some()
    });
    // Other holds only stop writes. This one also keeps a run from succeeding after its last write.
    let rolled_back_upstream = inputs.all_holds().find(|hold| hold.reason == Reason::RolledBackUpstream);
    match (hold.filter(|_| has_waiting).or(rolled_back_upstream), obstacle) {
        (Some(hold), _) => Some(Obstacle::Held(hold)),
        (_, Some(obstacle)) => Some(obstacle),
        _ if has_waiting => Some(Obstacle::Busy(
            Reason::Updating,
            format!("{} waits for a cluster that has returned", run.version),
        )),
        _ if !run.catch_up && run.plan == PlanState::Open => Some(Obstacle::Held(Hold::new(
            Reason::NoClusters,
            "no cluster is in any wave; check spec.clusters",
        ))),
        _ => None,
    }
}

fn progress_message(run: &Run, first: &ClusterRecord, clusters: &Clusters, inputs: &Inputs) -> String {
    if let Some(failure) = &first.progress.failure {
        return format!(
            "{} is being reverted, because {} failed there: {failure}",
            first.name(),
            run.version
        );
    }
    let wave = first.active_wave().unwrap_or_default();
    let updating = names(in_state(clusters, State::Updating));
    let message = format!("Wave {wave} is updating {updating} to {}", run.version);
    match inputs.observed(run, first) {
        Observed::Silent => message,
        observed => format!("{message} ({})", canary::detail(run, first, observed)),
    }
}

fn success_phase(run: &Run, clusters: &Clusters) -> (Phase, Reason, String) {
    let is_left_over = |cluster: &&ClusterRecord| {
        let is_done = matches!(
            cluster.progress.state,
            State::Verified | State::Current | State::Unmatched | State::Outside
        );
        !is_done && !cluster.has_left()
    };
    let (phase, reason, mut message) = match &*names(clusters.iter().filter(is_left_over)) {
        "" => (Phase::Succeeded, Reason::Succeeded, format!("{} is verified in every cluster", run.version)),
        left_over => (
            Phase::Partial,
            Reason::Partial,
            format!("{} is released, but not verified in {left_over}", run.version),
        ),
    };
    message += &clause(in_state(clusters, State::Unmatched), |names| format!("no wave matches {names}"));
    (phase, reason, message)
}

/// A clause about some clusters, to be added to a message. It is empty if there are none.
fn clause<'a>(clusters: impl Iterator<Item = &'a ClusterRecord>, about: impl Fn(&str) -> String) -> String {
    match &*names(clusters) {
        "" => String::new(),
        names => format!("; {}", about(names)),
    }
}

fn rollback_phase(
    run: &Run,
    clusters: &Clusters,
    active: &ActiveRollback<'_>,
    inputs: &Inputs,
) -> (Phase, Reason, String) {
    let Some(rollback) = &run.rollback else { return (run.phase, run.reason, run.message.clone()) };
    let version = &run.version;
    let cause = &rollback.cause;
    let is_reverting = |cluster: &&ClusterRecord| cluster.progress.state == State::Reverting;
    let is_unread = |cluster: &&ClusterRecord| active.due(cluster) == Remaining::ReadBack;
    let is_given_up = |cluster: &&ClusterRecord| cluster.progress.state == State::Unverified;
    let mut reverting = names(clusters.iter().filter(is_reverting));
    if reverting.is_empty() {
        reverting = names(clusters.iter().filter(|cluster| active.due(cluster) == Remaining::Revert));
    }
    let awaited = names(clusters.iter().filter(|cluster| is_unread(cluster) && !is_given_up(cluster)));
    if !reverting.is_empty() || !awaited.is_empty() {
        let message = match &*reverting {
            "" => format!("{version} is being rolled back, because {cause}; {awaited} must be read back"),
            _ if rollback.to.as_ref() == Some(version) => {
                format!("{version} is being put back in {reverting}, because {cause}")
            }
            _ => format!("{version} is being reverted in {reverting}, because {cause}"),
        };
        return (Phase::RollingBack, Reason::RollingBack, message);
    }

    let unreverted = clusters.iter().filter(|cluster| {
        cluster.pending_revert().is_some() && cluster.progress.state != State::RevertFailed
    });
    let is_paused = |cluster: &&ClusterRecord| inputs.is_paused(cluster);
    let later = [
        clause(unreverted.clone().filter(is_paused), |names| format!("{names} will follow once resumed")),
        clause(unreverted.clone().filter(|cluster| !cluster.has_left() && !is_paused(cluster)), |names| {
            format!("{names} will follow once within reach")
        }),
        clause(unreverted.filter(|cluster| cluster.has_left()), |names| {
            format!("{names} will follow once registered again")
        }),
        clause(clusters.iter().filter(is_unread), |names| format!("{names} could not be read back")),
        clause(clusters.iter().filter(|cluster| active.keeps_rejected_release(cluster)), |names| {
            format!("spec.clusters no longer selects {names}, where a rejected release stays")
        }),
    ]
    .concat();
    if let Some(failure) = failed_revert_message(run, clusters) {
        return (
            Phase::Halted,
            Reason::RollbackFailed,
            format!("{failure}, which began because {cause}{later}"),
        );
    }
    if let Some(wave) = &rollback.wave {
        let message = format!("{version} is reverted in wave {wave} and halted, because {cause}{later}");
        return (Phase::Halted, Reason::WaveRolledBack, message);
    }
    let what = match rollback.destination() {
        Some(Destination::Release(to)) if to == *version => format!("The fleet was taken back to {to}"),
        Some(Destination::Release(to)) if !active.rejects(version) => {
            format!("The fleet was taken from {version} to {to}")
        }
        Some(Destination::Release(to)) => format!("{version} was rolled back to {to}"),
        None if run.catch_up => format!("The catch-up to {version} was rolled back"),
        None if active.keeps_version() => format!("The fleet keeps {version}, and this run of it was undone"),
        Some(Destination::Original) | None => format!("{version} was rolled back"),
    };
    (Phase::RolledBack, Reason::RolledBack, format!("{what}, because {cause}{later}"))
}
