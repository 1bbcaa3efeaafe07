//! Requests and earlier runs, as the record keeps them.

use std::collections::BTreeSet;

use fairlead_api::{
    LastAction,
    fleet::{
        FleetRecordSpec, FleetRunSpec, PastRun, RecordedRequest, Request, RequestAction, RollbackRequest,
        Run, stated_time,
    },
};
use fairlead_runtime::text::truncate;

const MAX_REQUESTS: usize = 100;
/// How many earlier runs are kept. Catch-ups have a limit of their own, so that they push out no release.
const MAX_PAST_RELEASES: usize = 50;
const MAX_PAST_CATCH_UPS: usize = 10;
/// The longest name, reason or message that is kept.
pub(crate) const TEXT_BYTES: usize = 256;

/// The requests in the spec of a FleetRun, as they would be recorded. Within a kind, the latest comes last.
pub fn requests_in(spec: &FleetRunSpec, run: u32, version: &str) -> Vec<RecordedRequest> {
    let recorded = |action, Request { by, at, reason }: &Request| RecordedRequest {
        run,
        version: version.to_owned(),
        action,
        by: truncate(by, TEXT_BYTES).into_owned(),
        at: at.clone(),
        reason: truncate(reason, TEXT_BYTES).into_owned(),
        ..RecordedRequest::default()
    };
    let rollback = |rollback: &RollbackRequest| RecordedRequest {
        to: rollback.to.clone().or(rollback.to_original.then(String::new)),
        ..recorded(RequestAction::Rollback, &rollback.request)
    };
    let mut all = Vec::new();
    for approval in &spec.approvals {
        let request =
            Request { by: approval.by.clone(), at: approval.at.clone(), reason: approval.reason.clone() };
        all.push(RecordedRequest {
            wave: Some(approval.wave.clone()),
            groups: approval.groups.clone(),
            ..recorded(RequestAction::Approve, &request)
        });
    }
    all.extend(spec.rollback.iter().map(rollback));
    all.extend(spec.retry.iter().map(|retry| recorded(RequestAction::Retry, retry)));
    for request in &spec.requests {
        all.extend(request.rollback.iter().map(rollback));
        all.extend(request.retry.iter().map(|retry| recorded(RequestAction::Retry, retry)));
        all.extend(request.expedite.iter().map(|expedite| RecordedRequest {
            version: expedite.version.clone(),
            skip: expedite.skip.clone(),
            ..recorded(RequestAction::Expedite, &expedite.request)
        }));
        all.extend(request.skip.iter().map(|skip| RecordedRequest {
            cluster: Some(skip.cluster.clone()),
            ..recorded(RequestAction::Skip, &skip.request)
        }));
    }
    all
}

/// The command in an annotation that holds a [`LastAction`], as it would be recorded.
pub(crate) fn command_in(annotation: &str) -> Option<RecordedRequest> {
    let LastAction { action, by, at, reason } = serde_json::from_str(annotation).ok()?;
    let (action, version) = match action.split_once(' ').unwrap_or((&action, "")) {
        ("pause", _) => (RequestAction::Pause, ""),
        ("resume", _) => (RequestAction::Resume, ""),
        ("pin", version) => (RequestAction::Pin, version),
        ("unpin", _) => (RequestAction::Unpin, ""),
        _ => return None,
    };
    let [version, by, reason] = [version, &by, &reason].map(|text| truncate(text, TEXT_BYTES).into_owned());
    Some(RecordedRequest { action, version, by, reason, at: stated_time(at), ..RecordedRequest::default() })
}

/// Whether a request from a FleetRun's spec is on record.
pub fn is_recorded(head: &FleetRecordSpec, request: &RecordedRequest) -> bool {
    head.requests.iter().any(|recorded| {
        // An expedite is recorded under the run that it applied to, which may be the next.
        let is_of_run = recorded.run == request.run
            || (request.action == RequestAction::Expedite
                && recorded.run.checked_sub(1) == Some(request.run));
        is_of_run && identity(recorded) == identity(request)
    })
}

fn identity(request: &RecordedRequest) -> impl PartialEq {
    let RecordedRequest { action, by, at, wave, groups, cluster, to, skip, .. } = request;
    (action, by, at, wave, groups, cluster, to, skip)
}

/// How much a request is worth keeping. The lowest priority is dropped first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum KeepPriority {
    RefusedOrRepeated,
    CatchUp,
    Release,
}

/// Drops old requests. Those of the two latest runs stay and do not count against the limit, or they would be carried
/// out again.
pub(crate) fn trim_requests(head: &mut FleetRecordSpec) {
    let latest = head.run.as_ref().map_or(0, |run| run.number);
    let mut seen = BTreeSet::new();
    let mut old: Vec<(KeepPriority, usize)> = Vec::new();
    for (position, request) in head.requests.iter().enumerate() {
        let RecordedRequest { run, action, by, version, wave, cluster, .. } = request;
        let is_first = seen.insert((run, action, by, version, wave, cluster));
        let is_newest = position + 1 == head.requests.len();
        let priority = if request.refused || !(is_first || is_newest) {
            KeepPriority::RefusedOrRepeated
        } else if action.is_edit() || head.history.iter().any(|past| past.number == *run && !past.catch_up) {
            KeepPriority::Release
        } else {
            KeepPriority::CatchUp
        };
        if run.saturating_add(1) < latest || action.is_edit() {
            old.push((priority, position));
        }
    }
    old.sort();
    let surplus = old.len().saturating_sub(MAX_REQUESTS);
    let dropped: BTreeSet<usize> = old.into_iter().take(surplus).map(|(_, position)| position).collect();
    for position in dropped.into_iter().rev() {
        head.requests.remove(position);
    }
}

/// The run as the history would show it.
pub fn past_run(run: &Run) -> PastRun {
    PastRun {
        number: run.number,
        version: run.version.clone(),
        catch_up: run.catch_up,
        rollback: run.rollback.as_ref().is_some_and(|rollback| rollback.destination().is_some()),
        phase: run.phase,
        reason: run.reason,
        message: run.message.clone(),
        started_by: run.started_by.clone(),
        started_at: run.started_at.clone(),
        ended_at: run.ended_at.clone(),
    }
}

pub(crate) fn note_past_run(history: &mut Vec<PastRun>, run: &Run) {
    history.push(PastRun { message: truncate(&run.message, TEXT_BYTES).into_owned(), ..past_run(run) });
    let limit = if run.catch_up { MAX_PAST_CATCH_UPS } else { MAX_PAST_RELEASES };
    let is_alike = |past: &PastRun| past.catch_up == run.catch_up;
    if history.iter().filter(|past| is_alike(past)).count() > limit
        && let Some(oldest) = history.iter().position(is_alike)
    {
        history.remove(oldest);
    }
}
