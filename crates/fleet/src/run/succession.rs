//! When one run gives way to the next, and what that inherits.

use fairlead_api::fleet::{Baseline, ClusterRun, ClusterState as State, FleetRunSpec, Phase, Standing};
use fairlead_runtime::conditions::whole_seconds;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Rules, Run, World, plan};

const MAX_REJECTED: usize = 20;

/// What the runs so far have come to.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct History {
    pub(crate) version: Option<String>,
    pub(crate) rejected: Vec<String>,
}

impl History {
    pub(crate) fn after(run: &Run) -> Self {
        let mut rejected = run.rejected.clone();
        rejected.extend(
            (!run.catch_up && (run.rollback.is_some() || run.phase == Phase::Halted))
                .then(|| run.version.clone()),
        );
        rejected.drain(..rejected.len().saturating_sub(MAX_REJECTED));
        Self {
            version: if run.phase.is_success() { Some(run.version.clone()) } else { run.base.clone() },
            rejected,
        }
    }
}

/// Whether it can stand in an image's name, a query or a command as it is.
pub(crate) fn is_valid_tag(tag: &str) -> bool {
    (1..=128).contains(&tag.len())
        && !tag.starts_with(['.', '-'])
        && tag.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

pub(super) fn is_superseded(run: &Run, requests: &FleetRunSpec, rules: &Rules, world: &World) -> bool {
    let Some(release) = world.release.as_ref().filter(|_| rules.problem.is_none()) else { return false };
    let is_other =
        (*release != run.version || run.target != rules.spec.target) && !run.rejected.contains(release);
    match run.phase {
        Phase::Waiting => is_other || requests.retry.is_some(),
        Phase::Progressing => {
            is_other
                && (rules.spec.release.version.is_some() || (!run.frozen && run.target != rules.spec.target))
        }
        _ => false,
    }
}

pub(super) fn next(
    latest: Option<(&Run, &FleetRunSpec)>,
    stored: &History,
    rules: &Rules,
    world: &World,
) -> Option<Run> {
    let run = latest.map(|(run, _)| run);
    if rules.problem.is_some() || run.is_some_and(|run| !run.phase.is_over()) {
        return None;
    }
    let is_retry = latest.is_some_and(|(run, requests)| {
        requests.retry.is_some()
            && run.rollback.as_ref().is_none_or(|rollback| rollback.overruled != requests.retry)
    });
    // The retry of a catch-up that has not got through is about that alone.
    let is_pardon = is_retry && run.is_some_and(|run| !run.catch_up || run.phase.is_success());
    let History { version: base, mut rejected } = run.map_or_else(|| stored.clone(), History::after);
    rejected.retain(|version| !is_pardon || Some(version) != world.release.as_ref());
    // What was stored of one field says nothing about another.
    let has_new_target = run.is_some_and(|run| run.target != rules.spec.target);
    let run = run.filter(|_| !has_new_target);
    let is_unfinished = run.is_some_and(|run| {
        !run.catch_up
            && !run.phase.is_success()
            && run.clusters.iter().any(|c| is_changed(c) && !c.owes_revert)
    });
    let is_due = |release: &String| {
        !rejected.contains(release) && (Some(release) != base.as_ref() || has_new_target || is_unfinished)
    };
    let release = world.release.clone().filter(is_due);

    let catch_up = release.is_none();
    let is_halted = run.is_some_and(|run| run.phase == Phase::Halted && !has_left_no_trace(run)) && !is_retry;
    if catch_up && (has_new_target || is_unfinished || is_halted || !world.unclassified.is_empty()) {
        return None;
    }
    let mut next = Run {
        version: release.or_else(|| base.clone())?,
        target: rules.spec.target.clone(),
        started_at: Some(Time(whole_seconds(world.now))),
        clusters: run
            .iter()
            .flat_map(|run| run.clusters.iter().map(|cluster| inherit(cluster, run, catch_up, is_retry)))
            .collect(),
        catch_up,
        base,
        rejected,
        ..Run::default()
    };
    plan::update(&mut next, rules, world);
    (!catch_up || next.clusters.iter().any(|cluster| cluster.wave.is_some())).then_some(next)
}

/// Whether a run that did not get through has nothing left to answer for in any cluster.
pub(crate) fn has_left_no_trace(run: &Run) -> bool {
    let is_concerned = |cluster: &ClusterRun| match run.catch_up {
        true => cluster.wave.is_some() && cluster.state != State::Left,
        false => run.phase == Phase::Halted && is_changed(cluster),
    };
    run.phase == Phase::Superseded
        || (matches!(run.phase, Phase::RolledBack | Phase::Halted) && !run.clusters.iter().any(is_concerned))
}

/// Whether it may hold something other than its previous value.
fn is_changed(cluster: &ClusterRun) -> bool {
    cluster.previous.is_some() && cluster.state != State::Reverted
}

fn inherit(cluster: &ClusterRun, run: &Run, is_catch_up: bool, is_retry: bool) -> ClusterRun {
    let (is_success, took_part) = (run.phase.is_success(), cluster.wave.is_some());
    let standing = match cluster.standing {
        _ if is_success && cluster.state == State::Verified => Standing::Current,
        _ if is_success && cluster.failure.is_some() => Standing::Failed,
        _ if is_success && !run.catch_up => Standing::Behind,
        _ if run.catch_up && took_part && matches!(run.phase, Phase::RolledBack | Phase::Halted) => {
            Standing::Failed
        }
        standing => standing,
    };
    let has_failed = cluster.owes_revert || cluster.failure.is_some() || standing == Standing::Failed;
    let lacks_the_version = standing != Standing::Current && (is_catch_up || cluster.written_at.is_none());
    let is_unverified_value = has_failed || (!is_success && !run.catch_up) || lacks_the_version;
    let keeps_previous = is_changed(cluster) && is_unverified_value;
    // It is watched until it looks better, since a catch-up now could only wait.
    let stays_unverified =
        is_catch_up && !is_retry && cluster.state == State::Unverified && (is_success || cluster.owes_revert);
    ClusterRun {
        name: cluster.name.clone(),
        namespace: cluster.namespace.clone(),
        kind: cluster.kind,
        uid: cluster.uid.clone(),
        state: if stays_unverified { State::Unverified } else { State::Pending },
        message: if stays_unverified { cluster.message.clone() } else { String::new() },
        written_at: cluster.written_at.clone().filter(|_| stays_unverified),
        previous: cluster.previous.clone().filter(|_| keeps_previous),
        was_unhealthy: cluster.was_unhealthy && keeps_previous,
        baseline: if keeps_previous { cluster.baseline.clone() } else { Baseline::default() },
        owes_revert: keeps_previous && (cluster.owes_revert || cluster.state == State::Reverting),
        standing: if is_retry && standing == Standing::Failed { Standing::Behind } else { standing },
        ..ClusterRun::default()
    }
}
