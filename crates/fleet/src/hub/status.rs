//! Sums up the record in the FleetRollout's status. No I/O.

use fairlead_api::fleet::{
    FleetRecordSpec, FleetRollout, FleetRolloutStatus, Hold, Phase, Reason, RecordedRequest, Run,
};
use fairlead_runtime::{Error, conditions::Stamp};
use kube::ResourceExt;

use super::release::Release;
use crate::{
    record::{Record, conditions, numbered_name},
    step::{Inputs, holds, is_fully_undone},
};

const MAX_REFUSED: usize = 5;

struct Summary {
    phase: Phase,
    reason: Reason,
    message: String,
}

/// `message` is the latest run's present message.
pub(super) fn build(
    rollout: &FleetRollout,
    record: &Record,
    message: &str,
    inputs: &Inputs,
    release: &Release,
    stamp: Stamp,
) -> FleetRolloutStatus {
    let head = &record.head;
    let stored = rollout.status.clone().unwrap_or_default();
    let mut summary = summary(record, message, inputs, release);
    let own = match summary.phase {
        Phase::RolledBack => Some(Reason::Rejected),
        Phase::Halted => Some(Reason::Halted),
        _ => (summary.reason == Reason::NoRelease).then_some(Reason::NoRelease),
    };
    let mut holds = holds(record, inputs);
    holds.extend(release.holds(head, inputs.now));
    // A run that is not over always has a hold, so an empty list means that nothing is in the way.
    let own = own.or((!summary.phase.is_over() && holds.is_empty()).then_some(summary.reason));
    let wanted = release.version.as_ref().filter(|wanted| {
        own == Some(Reason::Rejected)
            && head
                .run
                .as_ref()
                .is_some_and(|run| run.version != **wanted && summary.reason != Reason::Rejected)
    });
    let suffix = wanted
        .map(|wanted| format!("; the spec asks for {wanted}, which waits for a retry"))
        .unwrap_or_default();
    let own = own.map(|reason| Hold::new(reason, summary.message.clone() + &suffix));
    let cluster_conditions = [
        (conditions::IN_SYNC, conditions::in_sync(record)),
        (conditions::HEALTHY, conditions::healthy(record)),
    ];
    let cluster_holds: Vec<Hold> = cluster_conditions
        .iter()
        // Someone who is about to approve a wave must see these holds too.
        .filter(|_| summary.phase.is_over() || summary.phase == Phase::Waiting)
        .filter_map(|(_, condition)| condition.as_hold())
        .collect();
    // The run's last message must not be mistaken for the clusters' present state.
    if !cluster_holds.is_empty() && summary.phase.is_over() && summary.phase != Phase::Halted {
        let now = Vec::from_iter(cluster_holds.iter().map(|hold| &*hold.message)).join("; ");
        summary.message = match head.version.as_ref().filter(|_| summary.phase.is_success()) {
            Some(version) => format!("{version} was released, but {now}"),
            None => format!("{}; and now {now}", summary.message),
        };
    }
    let mut status = FleetRolloutStatus {
        observed_generation: rollout.metadata.generation.unwrap_or_default(),
        holds: own.into_iter().chain(holds).chain(cluster_holds).collect(),
        version: head.version.clone(),
        rejected: head.rejected.clone(),
        releases: head.releases.clone(),
        not_promoted: release.not_promoted(head),
        refused: refused(head),
        release: release.version.clone(),
        run: head
            .run
            .as_ref()
            .map(|run| numbered_name(&rollout.name_any(), run.number))
            .or(stored.run.clone()),
        ..stored
    };
    set_summary(&mut status, summary, stamp);
    let (reason, note) =
        release.note.as_ref().map_or_else(|why| ("SourceFailed", why), |note| ("Found", note));
    stamp.set(&mut status.conditions, "ReleaseFound", release.note.is_ok(), reason, note);
    for (type_, condition) in cluster_conditions {
        stamp.set(
            &mut status.conditions,
            type_,
            condition.status,
            &condition.reason.to_string(),
            &condition.message,
        );
    }
    status
}

fn refused(head: &FleetRecordSpec) -> Vec<RecordedRequest> {
    let latest = head.run.as_ref().map_or(0, |run| run.number);
    let is_recent = |request: &&RecordedRequest| request.refused && request.run.saturating_add(1) >= latest;
    let recent: Vec<&RecordedRequest> = head.requests.iter().filter(is_recent).collect();
    recent.iter().skip(recent.len().saturating_sub(MAX_REFUSED)).copied().cloned().collect()
}

fn summary(record: &Record, message: &str, inputs: &Inputs, release: &Release) -> Summary {
    let head = &record.head;
    let run = head.run.as_ref();
    let is_idle = run.is_none_or(|run| run.phase.is_over());
    let is_settled = run.is_none_or(|run| is_fully_undone(run, &record.clusters));
    // A rollback's message explains why the wanted release is not running, whichever release was rolled back.
    let explains = |run: &Run, wanted: &String| {
        run.version == *wanted
            || run.rollback.as_ref().is_some_and(|rollback| rollback.destination().is_some())
    };
    let (phase, reason, message) = match (run, &release.version, &inputs.rules.problem) {
        (.., Some(problem)) if is_idle => {
            (Phase::Waiting, Reason::InvalidSpec, format!("Nothing is released, because {problem}"))
        }
        (_, Some(wanted), _)
            if is_idle && head.rejected.contains(wanted) && !run.is_some_and(|run| explains(run, wanted)) =>
        {
            let message =
                format!("{wanted} has failed or was rolled back, and is not tried again until a retry");
            (Phase::RolledBack, Reason::Rejected, message)
        }
        (_, Some(wanted), _)
            if is_settled && head.version.as_ref() == Some(wanted) && !head.rejected.contains(wanted) =>
        {
            (Phase::Succeeded, Reason::Succeeded, format!("The fleet has {wanted}"))
        }
        (Some(run), wanted, _)
            if run.phase != Phase::Superseded && (wanted.is_some() || !run.phase.is_success()) =>
        {
            (run.phase, run.reason, message.to_owned())
        }
        _ => {
            let why = release.note.as_ref().err().map_or("a run is about to begin", |why| why);
            (Phase::Waiting, Reason::NoRelease, format!("There is no release to make: {why}"))
        }
    };
    Summary { phase, reason, message }
}

/// The status while the record or the FleetRun cannot be read or written.
pub(super) fn for_storage_error(rollout: &FleetRollout, error: &Error) -> FleetRolloutStatus {
    let stamp = Stamp::of(rollout);
    let mut status = rollout.status.clone().unwrap_or_default();
    let message = format!("Nothing moves, because the rollout's state cannot be read or stored: {error}");
    status.observed_generation = rollout.metadata.generation.unwrap_or_default();
    status.holds = vec![Hold::new(Reason::Unstored, &message)];
    for type_ in [conditions::IN_SYNC, conditions::HEALTHY] {
        stamp.set(&mut status.conditions, type_, None, &Reason::Unstored.to_string(), "");
    }
    set_summary(&mut status, Summary { phase: Phase::Waiting, reason: Reason::Unstored, message }, stamp);
    status
}

fn set_summary(status: &mut FleetRolloutStatus, Summary { phase, reason, message }: Summary, stamp: Stamp) {
    let is_stalled = matches!(phase, Phase::RolledBack | Phase::Halted) || reason.is_stalling();
    let conditions = [
        ("Ready", phase.is_success()),
        ("Reconciling", !phase.is_over() && !is_stalled),
        ("Stalled", is_stalled),
    ];
    for (type_, is_true) in conditions {
        let message = if is_true || type_ == "Ready" { &*message } else { "" };
        stamp.set(&mut status.conditions, type_, is_true, &reason.to_string(), message);
    }
    status.phase = Some(phase);
    status.message = message;
}
