//! A run's decisions, as pure functions of its record, the rules and what is seen. No I/O.
//!
//! [`step`] changes only the record. What is written to clusters follows from the record once it is stored, through
//! [`orders`], so a crash at any moment leaves every write known and undoable.

mod bake;
mod clocks;
mod cluster;
mod forward;
mod holds;
mod orders;
mod plan;
mod rollback;
mod rules;
mod succession;
#[cfg(test)]
mod tests;
mod world;

use std::time::Duration;

use fairlead_api::fleet::{ClusterRun, ClusterState, FleetRunSpec, FleetRunStatus, Phase, WaveRun};
use fairlead_runtime::conditions::whole_seconds;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

pub(crate) use self::{
    clocks::Clocks,
    holds::{hold, holds},
    orders::{Goal, Order, orders},
    rules::Rules,
    succession::{History, has_left_no_trace, is_valid_tag},
    world::{Evidence, Finding, Hold, Member, Reach, Sighting, Verdict, World},
};

pub(crate) type Run = FleetRunStatus;

/// How many clusters a message names.
const NAMED: usize = 5;

/// Brings the latest run up to date.
pub(crate) fn step(
    run: &mut Run,
    requests: &FleetRunSpec,
    rules: &Rules,
    world: &World,
    clocks: &mut Clocks,
) {
    clocks.tick(world.now);
    for cluster in run.clusters.iter_mut().filter(|cluster| !world.members.contains_key(&cluster.uid)) {
        (cluster.state, cluster.previous, cluster.owes_revert) = (ClusterState::Left, None, false);
    }
    if is_going_forward(run) && rules.problem.is_none() {
        plan::update(run, rules, world);
    }
    rules.update_budgets(run);
    cluster::judge_all(run, rules, world, clocks);
    rollback::consider(run, requests, rules, world);
    if run.rollback.is_some() {
        rollback::advance(run, world, clocks);
    } else if !run.phase.is_over() {
        forward::advance(run, requests, rules, world, clocks);
    } else if run.phase == Phase::Partial {
        forward::finish(run, world);
    }
    if succession::is_superseded(run, requests, rules, world) {
        let message = format!("{} was given up for a newer request", run.version);
        say(run, Phase::Superseded, "Superseded", message, world);
    }
}

/// The run that is to follow, if one is due. It has had no step yet.
pub(crate) fn next(
    latest: Option<(&Run, &FleetRunSpec)>,
    stored: &History,
    rules: &Rules,
    world: &World,
) -> Option<Run> {
    succession::next(latest, stored, rules, world)
}

/// The plan of a new run, which has had no step.
pub(crate) fn draft(rules: &Rules, world: &World) -> Run {
    let mut run = Run {
        version: world.release.clone().unwrap_or_default(),
        target: rules.spec.target.clone(),
        ..Run::default()
    };
    plan::update(&mut run, rules, world);
    rules.update_budgets(&mut run);
    run
}

fn is_going_forward(run: &Run) -> bool {
    !run.phase.is_over() && run.rollback.is_none()
}

fn say(run: &mut Run, phase: Phase, reason: &str, message: String, world: &World) {
    run.ended_at = phase.is_over().then(|| run.ended_at.clone().unwrap_or(Time(whole_seconds(world.now))));
    (run.phase, run.reason, run.message) = (phase, reason.to_owned(), message);
}

fn is_in(cluster: &ClusterRun, wave: &WaveRun) -> bool {
    cluster.wave.as_ref() == Some(&wave.name)
}

fn wave_of<'a>(run: &'a Run, cluster: &ClusterRun) -> Option<&'a WaveRun> {
    run.waves.iter().find(|wave| is_in(cluster, wave))
}

/// How long things may take in one cluster.
struct Limits {
    grace: Duration,
    timeout: Duration,
}

/// A cluster that is in no wave may still be rolled back, and then has the last wave's limits.
fn limits_of(run: &Run, cluster: &ClusterRun) -> Limits {
    let wave = wave_of(run, cluster).or(run.waves.last());
    Limits {
        grace: Duration::from_secs(wave.map_or(30, |wave| wave.grace_seconds).into()),
        timeout: Duration::from_secs(wave.map_or(600, |wave| wave.timeout_seconds).into()),
    }
}

/// The first few names, and how many more there are. Empty if there are none.
fn names<'a>(clusters: impl Iterator<Item = &'a ClusterRun>) -> String {
    list(&Vec::from_iter(clusters.map(|cluster| &*cluster.name)))
}

fn list<S: std::borrow::Borrow<str>>(all: &[S]) -> String {
    match all.split_at_checked(NAMED) {
        Some((first, more)) if !more.is_empty() => format!("{} and {} more", first.join(", "), more.len()),
        _ => all.join(", "),
    }
}
