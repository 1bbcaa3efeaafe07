//! The report of a FleetRollout.

use fairlead_api::fleet::{
    self as api, ClusterHealth, FieldRecord, FleetRolloutStatus, FleetRunStatus, Phase, Reason,
};
use fairlead_fleet::record::{Current, Record, list, requests_in};
use fairlead_runtime::conditions::find;
use kube::ResourceExt;

use super::{
    Commands, Fleet, Hold, Outcome, ReleaseStatus, Severity, Stage, has_full_rollback, history, progression,
    remedies::with_remedies, stages,
};

pub(super) fn release_status(fleet: &Fleet, commands: &Commands) -> ReleaseStatus {
    let status = fleet.rollout.status.clone().unwrap_or_default();
    let phase = status.phase.unwrap_or(Phase::Waiting);
    let unseen =
        status.phase.is_none().then(|| "No operator has seen it yet; is the role fleet running?".to_owned());
    let run = fleet.latest();
    let is_degraded = fleet.has_drifted() || fleet.has_hold(Reason::Unhealthy);
    ReleaseStatus {
        phase: phase.to_string(),
        severity: if is_degraded && phase.is_success() { Severity::Bad } else { phase.into() },
        headline: headline(fleet, &status, run.as_ref()),
        stages: match &run {
            None => Vec::new(),
            // The spec is back at the fleet's release, so the failed run no longer describes the clusters.
            Some(run) if phase.is_success() && !run.phase.is_success() && run.phase.is_over() => {
                Vec::from_iter(fleet.record().map(stages::without_run))
            }
            Some(run) => stages::of_run(run, fleet.record()),
        },
        holds: match &unseen {
            Some(message) => vec![Hold::new("Unseen", message, [])],
            None => status.holds.iter().map(|hold| with_remedies(hold, fleet, commands)).collect(),
        },
        history: history::entries(fleet),
        message: unseen.unwrap_or(status.message),
        version: status.version,
        release: status.release,
    }
}

/// The waves of a run, without what each cluster runs now.
pub fn stages(run: &FleetRunStatus) -> Vec<Stage> {
    stages::of_run(run, None)
}

/// After a failure, the headline says what failed and what runs now.
fn headline(fleet: &Fleet, status: &FleetRolloutStatus, run: Option<&FleetRunStatus>) -> String {
    let running = status.version.as_deref().unwrap_or("what each cluster had before");
    let is_rejected = |release: &&String| status.rejected.contains(release);
    let stopped = run.filter(|run| !run.catch_up && !run.phase.is_success() && is_rejected(&&run.version));
    let rejected = stopped.map(|run| &run.version).or(status.release.as_ref().filter(is_rejected));
    let (Some(rejected), Some(phase @ (Phase::RollingBack | Phase::RolledBack | Phase::Halted))) =
        (rejected, status.phase)
    else {
        return progression(status.version.as_deref(), status.release.as_deref());
    };
    let has_failed = stopped.is_some_and(|run| run.clusters.iter().any(|cluster| cluster.failure.is_some()));
    let verdict = if has_failed { "failed" } else { "is rejected" };
    let still_running_in = fleet.record().map(|record| {
        let clusters = record.current().filter(|current| current.value() == Some(rejected));
        list(clusters.map(|current| current.cluster.name()))
    });
    match (phase, still_running_in.as_deref()) {
        (Phase::RollingBack, _) => format!("{rejected} {verdict}; going back to {running}"),
        (Phase::Halted, None) => format!("{rejected} {verdict}, and may still run"),
        (_, None | Some("")) if status.version.is_none() => {
            format!("{rejected} {verdict}; each cluster runs what it had before")
        }
        (_, None | Some("")) => format!("{rejected} {verdict}; {running} runs"),
        (_, Some(names)) => format!("{rejected} {verdict}, and still runs in {names}"),
    }
}

pub(super) fn unanswered(fleet: &Fleet) -> Option<String> {
    let status = fleet.rollout.status.clone().unwrap_or_default();
    if let Ok((run, report)) = fleet.reported_run()
        && report.observed_generation.is_some_and(|observed| Some(observed) < run.metadata.generation)
    {
        let last = requests_in(&run.spec, 0, "").into_iter().max_by_key(|request| request.at.clone())?;
        return Some(format!(
            "the request of {} ({})",
            last.requester(),
            last.action.to_string().to_lowercase()
        ));
    }
    if Some(status.observed_generation) < fleet.rollout.metadata.generation {
        return Some("its latest edit".into());
    }
    let version = &fleet.reported_run().ok()?.1.version;
    let closed = fairlead_fleet::gate_holds(
        &fleet.rollout.name_any(),
        version,
        fleet.gates.iter().map(|gate| &**gate),
    );
    let has_opened = |hold: &&api::Hold| {
        hold.reason == Reason::Gate
            && fleet.gates.iter().any(|gate| gate.name_any() == hold.subject)
            && closed.iter().all(|still| still.subject != hold.subject)
    };
    status.holds.iter().find(has_opened).map(|hold| format!("the change of the gate {}", hold.subject))
}

/// Whether the release is running, or cannot get through unless a person acts. `None` while that is undecided.
pub(super) fn outcome(fleet: &Fleet, version: Option<&str>) -> Option<Outcome> {
    let status = fleet.rollout.status.as_ref().filter(|_| unanswered(fleet).is_none())?;
    let phase = status.phase.filter(|phase| *phase != Phase::RollingBack)?;
    let wanted = version.or(status.release.as_deref());
    let run = fleet.reported_run().ok().map(|(_, run)| run);
    // The FleetRun is written before the FleetRollout's status.
    let is_rolling_back = |run: &FleetRunStatus| {
        run.phase == Phase::RollingBack || (has_full_rollback(run) && !phase.is_over())
    };
    if run.is_some_and(is_rolling_back) {
        return None;
    }
    let has_moved_on = run.is_some_and(|run| run.frozen && !run.catch_up && run.phase != Phase::RolledBack);
    let is_rejected = status.rejected.iter().any(|rejected| Some(&**rejected) == wanted);
    let is_running = wanted.is_some() && status.version.as_deref() == wanted && !is_rejected;
    if is_running && (phase.is_success() || (wanted != status.release.as_deref() && !has_moved_on)) {
        let will_be_restored =
            fleet.rollout.spec.on_drift == api::OnDrift::Restore && !fleet.has_hold(Reason::RestoreStopped);
        return match fleet.has_drifted() {
            true => (!will_be_restored).then_some(Outcome::Failed),
            // A cluster that a rollback has not reached still runs the release that was rejected.
            false if fleet.has_hold(Reason::Unreachable) && run.is_some_and(has_full_rollback) => None,
            false => Some(Outcome::Released),
        };
    }
    // The version from before the first release is not a release, so only the record knows whether it runs.
    let is_before_first_release = phase == Phase::RolledBack && status.version.is_none();
    if is_before_first_release
        && !is_rejected
        && !fleet.has_hold(Reason::Unreachable)
        && fleet.record().zip(wanted).is_some_and(|(record, wanted)| is_restored(record, wanted))
    {
        return Some(Outcome::Released);
    }
    if wanted == status.release.as_deref() {
        let is_stalled = find(&status.conditions, "Stalled").is_some_and(|stalled| stalled.status == "True");
        return is_stalled.then_some(Outcome::Failed);
    }
    let mut runs = fleet.runs.iter().filter_map(|run| run.status.as_ref());
    let last = runs.find(|run| !run.catch_up && Some(&*run.version) == wanted);
    let is_stopped_upstream =
        |hold: &api::Hold| hold.reason == Reason::RolledBackUpstream && Some(&*hold.subject) == wanted;
    let is_not_promoted = status.not_promoted.iter().any(|release| Some(&**release) == wanted);
    let has_failed = is_rejected || is_not_promoted || phase == Phase::Halted && is_running;
    (has_failed
        || last.is_some_and(|run| run.phase == Phase::Superseded)
        || status.holds.iter().any(is_stopped_upstream))
    .then_some(Outcome::Failed)
}

/// Whether a rollback has ended with every cluster on `version` and healthy.
fn is_restored(record: &Record, version: &str) -> bool {
    let runs_version = |current: Current<'_>| {
        current.field.is_some_and(|field| has_only(field, version))
            && current.cluster.health == ClusterHealth::Healthy
            && current.cluster.pending_revert().is_none()
    };
    record.head.run.as_ref().is_some_and(|run| run.phase == Phase::RolledBack)
        && record.current().next().is_some()
        && record.current().all(runs_version)
}

/// Whether every target holds `version`. Targets may have differed before the first release, and the record's value then
/// shows only the first.
fn has_only(field: &FieldRecord, version: &str) -> bool {
    let are_alike = match &field.previous {
        Some(restored) => {
            restored.value == version && restored.contents.iter().all(|content| content.value == version)
        }
        None => field.targets.iter().count() == 1,
    };
    are_alike && field.value() == Some(version)
}
