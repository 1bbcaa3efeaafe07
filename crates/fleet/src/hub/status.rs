//! Sums up the latest run in the FleetRollout's status. No I/O.

use fairlead_api::fleet::{FleetRolloutStatus, FleetRun, Phase};
use fairlead_runtime::{Error, conditions::Stamp};
use kube::ResourceExt;

use super::release::Release;
use crate::run::{History, Rules, World, has_left_no_trace, hold, holds};

/// The reasons for waiting that no time and no approval will mend.
const STALLING: [&str; 10] = [
    "BakeInterrupted",
    "ClassifierFailed",
    "NeverClassified",
    "InvalidSpec",
    "Conflict",
    "Refused",
    "FieldTaken",
    "FieldManaged",
    "Downgrade",
    "Unstored",
];

pub(super) fn of(
    latest: Option<&FleetRun>,
    fallback: &History,
    (rules, world): (&Rules, &World),
    release: &Release,
    stored: &FleetRolloutStatus,
    stamp: Stamp,
) -> FleetRolloutStatus {
    let run = latest.and_then(|latest| latest.status.as_ref());
    let History { version, rejected } = run.map_or_else(|| fallback.clone(), History::after);
    let wanted = release.version.as_ref();
    let is_at_rest = run.is_none_or(|run| run.phase.is_over());
    let is_settled = run.is_none_or(has_left_no_trace);
    let (phase, reason, message) = match (run, wanted, &rules.problem) {
        (.., Some(problem)) if is_at_rest => {
            (Phase::Waiting, "InvalidSpec", format!("Nothing is released, because {problem}"))
        }
        (_, Some(wanted), _)
            if is_at_rest && rejected.contains(wanted) && run.is_none_or(|run| run.version != *wanted) =>
        {
            (
                Phase::RolledBack,
                "Rejected",
                format!("{wanted} has failed or was rolled back, and is not tried again until a retry"),
            )
        }
        (_, Some(wanted), _)
            if is_settled && version.as_ref() == Some(wanted) && !rejected.contains(wanted) =>
        {
            (Phase::Succeeded, "Succeeded", format!("The fleet has {wanted}"))
        }
        (Some(run), ..)
            if run.phase != Phase::Superseded && (wanted.is_some() || !run.phase.is_success()) =>
        {
            (run.phase, &*run.reason, run.message.clone())
        }
        _ => (
            Phase::Waiting,
            "NoRelease",
            format!(
                "There is no release to make: {}",
                release.note.as_ref().err().map_or("a run is about to begin", |why| why)
            ),
        ),
    };
    let own = match phase {
        Phase::RolledBack => Some("Rejected"),
        Phase::Halted => Some("Halted"),
        _ => (reason == "NoRelease").then_some(reason),
    };
    let others = holds(latest.zip(run).map(|(latest, run)| (run, &latest.spec)), rules, world);
    let mut status = FleetRolloutStatus {
        holds: own.map(|reason| hold(reason, "", &message)).into_iter().chain(others).collect(),
        version,
        rejected,
        release: wanted.cloned(),
        run: latest.map(ResourceExt::name_any).or(stored.run.clone()),
        ..stored.clone()
    };
    say(&mut status, phase, reason, message, stamp);
    let (reason, note) =
        release.note.as_ref().map_or_else(|why| ("SourceFailed", why), |note| ("Found", note));
    stamp.set(&mut status.conditions, "ReleaseFound", release.note.is_ok(), reason, note);
    status
}

pub(super) fn mark_unstored(status: &mut FleetRolloutStatus, error: &Error, stamp: Stamp) {
    say(
        status,
        Phase::Waiting,
        "Unstored",
        format!("Nothing moves, because the FleetRun cannot be stored: {error}"),
        stamp,
    );
}

fn say(status: &mut FleetRolloutStatus, phase: Phase, reason: &str, message: String, stamp: Stamp) {
    let is_stalled = matches!(phase, Phase::RolledBack | Phase::Halted) || STALLING.contains(&reason);
    for (type_, holds) in [
        ("Ready", phase.is_success()),
        ("Reconciling", !phase.is_over() && !is_stalled),
        ("Stalled", is_stalled),
    ] {
        stamp.set(
            &mut status.conditions,
            type_,
            holds,
            reason,
            if holds || type_ == "Ready" { &message } else { "" },
        );
    }
    (status.phase, status.message) = (Some(phase), message);
}
