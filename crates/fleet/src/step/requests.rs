//! Handles the requests in a FleetRun's spec, and the commands that edit the FleetRollout.
//!
//! A request is put on record in the same write that acts on it. So it is carried out once, also if its FleetRun is
//! restored from a backup.

use fairlead_api::fleet::{
    ClusterRecord, FleetRecordSpec, Hold, Phase, Reason, RecordedRequest, RequestAction as Action, Run, Wait,
    WaveRun, WaveState,
};

use super::{
    Inputs,
    destination::{Refused, roll_back},
};
use crate::record::{Record, is_recorded, requests_in, stored_time, trim_requests};

/// The requests to the latest run and the one before it that are not on record, the oldest first.
fn unrecorded(head: &FleetRecordSpec, inputs: &Inputs) -> Vec<RecordedRequest> {
    let Some(latest) = &head.run else { return Vec::new() };
    let mut all = Vec::new();
    for (number, spec) in &inputs.requests {
        let past = head.history.iter().rfind(|past| past.number == *number);
        all.extend(requests_in(spec, *number, past.map_or(&latest.version, |past| &past.version)));
    }
    all.retain(|request| !is_recorded(head, request));
    all
}

/// A retry of the latest run that has not been acted on.
pub(super) fn new_retry(head: &FleetRecordSpec, inputs: &Inputs) -> Option<RecordedRequest> {
    let number = head.run.as_ref()?.number;
    unrecorded(head, inputs)
        .into_iter()
        .rfind(|request| request.action == Action::Retry && request.run == number)
}

pub(super) fn note(head: &mut FleetRecordSpec, request: RecordedRequest, inputs: &Inputs) {
    head.requests.push(RecordedRequest { recorded_at: Some(stored_time(inputs.now)), ..request });
    trim_requests(head);
}

/// Records the new requests, and acts on a rollback. Returns the run that is to take the fleet to an earlier release.
pub(super) fn process(record: &mut Record, inputs: &Inputs) -> Option<Run> {
    let latest = record.head.run.clone()?;
    note_edits(&mut record.head, &latest, inputs);
    let mut requests = unrecorded(&record.head, inputs);
    let rollback = requests.iter().rposition(|request| request.action == Action::Rollback);
    let rollback = rollback.map(|position| requests.remove(position));
    for mut request in requests {
        let Some(is_accepted) = is_accepted(&request, &latest, record) else { continue };
        if is_recorded(&record.head, &request) {
            continue;
        }
        request.refused = !is_accepted;
        if is_accepted {
            request.run = latest.number;
        }
        note(&mut record.head, request, inputs);
    }

    let mut request = rollback?;
    // A run may have begun between a person's look at the status and their request. The request then holds only if it
    // means the same in both runs.
    let has_same_release = request.version == latest.version && latest.is_going_forward() && !latest.catch_up;
    let is_meant = request.run == latest.number || request.to.is_some() || has_same_release;
    let outcome = if is_meant { roll_back(record, &request, inputs) } else { Err(Refused) };
    request.refused = outcome.is_err();
    note(&mut record.head, request, inputs);
    // A retry or an expedite from before a person's rollback must not outlast it.
    if outcome.is_ok() {
        for request in unrecorded(&record.head, inputs) {
            note(&mut record.head, RecordedRequest { refused: true, ..request }, inputs);
        }
    }
    outcome.ok()?
}

/// Whether the request applies to the latest run. `None` if it may still apply later.
fn is_accepted(request: &RecordedRequest, latest: &Run, record: &Record) -> Option<bool> {
    let is_of_latest = request.run == latest.number;
    match request.action {
        // An expedite applies to the run that it was made in, or to the new release that follows. A later catch-up or
        // retry waits as usual.
        Action::Expedite if request.version == latest.version && latest.phase != Phase::Superseded => {
            Some(latest.is_going_forward() && (is_of_latest || !(latest.catch_up || latest.retry)))
        }
        _ if !is_of_latest => Some(false),
        Action::Approve => {
            let wave = latest.waves.iter().find(|wave| request.wave.as_ref() == Some(&wave.name));
            (wave.is_some() || !latest.is_going_forward()).then_some(latest.is_going_forward())
        }
        Action::Skip => {
            let is_member = |cluster: &ClusterRecord| names_cluster(request, cluster) && !cluster.has_left();
            Some(latest.is_going_forward() && record.clusters.iter().any(is_member))
        }
        // A later rollback has taken its place.
        Action::Rollback => Some(false),
        _ => None,
    }
}

/// Whether the request is about this cluster, under any of its names.
pub(super) fn names_cluster(request: &RecordedRequest, cluster: &ClusterRecord) -> bool {
    request.cluster.as_ref().is_some_and(|name| name == cluster.name() || cluster.aliases.contains(name))
}

/// Records the FleetRollout's last action, and the annotation that lets a release past freezes and gates.
fn note_edits(head: &mut FleetRecordSpec, latest: &Run, inputs: &Inputs) {
    if let Some((fingerprint, action)) = &inputs.edits.last_action
        && head.last_action.as_ref() != Some(fingerprint)
    {
        head.last_action = Some(fingerprint.clone());
        note(head, RecordedRequest { run: latest.number, ..action.clone() }, inputs);
    }
    let bypasses = &inputs.edits.bypasses;
    head.bypassed.retain(|version| bypasses.iter().any(|bypass| bypass.version == *version));
    for bypass in bypasses {
        let applies = latest.is_going_forward() && bypass.version == latest.version;
        if applies && !head.bypassed.contains(&bypass.version) {
            head.bypassed.push(bypass.version.clone());
            note(head, RecordedRequest { run: latest.number, ..bypass.clone() }, inputs);
        }
    }
}

/// The requests that hold for the latest run.
pub(super) fn accepted(head: &FleetRecordSpec) -> impl Iterator<Item = &RecordedRequest> + Clone {
    let number = head.run.as_ref().map(|run| run.number);
    head.requests.iter().filter(move |request| Some(request.run) == number && !request.refused)
}

/// Puts the recorded approvals and expedites into the latest run.
pub(super) fn apply(head: &mut FleetRecordSpec) {
    let Some(mut run) = head.run.clone().filter(Run::is_going_forward) else { return };
    run.expedited.extend(accepted(head).flat_map(|request| &request.skip));
    run.expedited.sort();
    run.expedited.dedup();
    for wave in
        run.waves.iter_mut().filter(|wave| matches!(wave.state, WaveState::Pending | WaveState::Active))
    {
        let approvals = accepted(head).filter(|request| counts_for(request, wave));
        let mut people: Vec<String> = approvals.map(|approval| approval.requester().to_owned()).collect();
        people.sort();
        people.dedup();
        wave.approved_by = people;
        if run.expedited.contains(&Wait::Bakes) {
            wave.bake_seconds = 0;
            wave.steps.iter_mut().for_each(|step| step.bake_seconds = 0);
        }
    }
    head.run = Some(run);
}

fn counts_for(request: &RecordedRequest, wave: &WaveRun) -> bool {
    let is_approver = wave.approvers.as_ref().is_none_or(|approvers| {
        !request.by.is_empty() && request.groups.iter().any(|group| approvers.groups.contains(group))
    });
    request.action == Action::Approve && request.wave.as_ref() == Some(&wave.name) && is_approver
}

/// A hold for each request that has had no effect, for as long as that matters.
pub(super) fn refusals(head: &FleetRecordSpec, inputs: &Inputs) -> Vec<Hold> {
    let Some(run) = &head.run else { return Vec::new() };
    let mut holds = Vec::from_iter(
        refused_rollback(head, run, inputs).map(|why| Hold::new(Reason::RollbackRefused, why)),
    );
    let skips = head.requests.iter().filter(|request| request.run == run.number && request.refused);
    for cluster in skips.filter_map(|skip| skip.cluster.as_ref()).filter(|_| run.is_going_forward()) {
        holds.push(Hold::new(
            Reason::Ignored,
            format!("{cluster:?} was not skipped, because it is no member"),
        ));
    }
    for bypass in inputs.edits.bypasses.iter().filter(|bypass| !head.bypassed.contains(&bypass.version)) {
        if Some(&bypass.version) != inputs.release.as_ref() && Some(&bypass.version) != head.version.as_ref()
        {
            let message = format!(
                "{} names {:?}, which is not the release; pin that tag too",
                bypass.reason, bypass.version
            );
            holds.push(Hold::new(Reason::Ignored, message));
        }
    }
    holds
}

fn refused_rollback(head: &FleetRecordSpec, run: &Run, inputs: &Inputs) -> Option<String> {
    let last = head.requests.iter().rfind(|request| request.action == Action::Rollback)?;
    inputs.requests.get(&last.run).filter(|_| last.refused)?;
    Some(match last.to.as_deref() {
        None if last.run != run.number && run.is_going_forward() => {
            format!(
                "the rollback of {} was not made, and the run of {} has begun; ask again",
                last.version, run.version
            )
        }
        _ if last.run != run.number => return None,
        None | Some("") => "the rollback was refused, because nothing earlier is on record".to_owned(),
        Some(to) => format!("the rollback was refused, because {to:?} is not among status.releases"),
    })
}
