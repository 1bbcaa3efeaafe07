//! What has happened to a rollout: its runs, who asked for what, and when each cluster changed. No I/O.

use fairlead_api::{
    fleet::{FleetRunStatus, PastRun, RecordedRequest, RequestAction as Action, Wait},
    kuberik::TriggerKind,
};
use fairlead_fleet::record::{Record, is_recorded, number_in, numbered_name, past_run, requests_in};
use jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;

use super::{Entry, Fleet, Report, Subject};

/// One thing that happened.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Event {
    /// When the event happened.
    pub at: Option<Timestamp>,
    /// One word, such as `Started`, `Approve` or `Changed`.
    pub event: String,
    /// The ID of the run or deployment.
    pub run: String,
    /// The release that the event is about.
    pub version: String,
    /// The member's name, or nothing.
    pub cluster: String,
    /// A person, a field manager or a source.
    pub by: String,
    /// What a person gave as their reason.
    pub reason: String,
    /// What happened, as the rest of a sentence that begins with `by`.
    pub message: String,
}

/// An entry for each run, newest first.
pub(super) fn entries(fleet: &Fleet) -> Vec<Entry> {
    let requests = requests(fleet);
    let entry = |run: PastRun| {
        let own = requests.iter().filter(|request| request.run == run.number && !request.action.is_command());
        Entry {
            id: numbered_name(&fleet.rollout.name_any(), run.number),
            phase: run.phase.to_string(),
            severity: run.phase.into(),
            at: run.started_at.map(|time| time.0),
            ended_at: run.ended_at.map(|time| time.0),
            requests: own.map(|request| format!("{} {}", request.requester(), describe(request))).collect(),
            message: if run.catch_up { format!("Catch-up: {}", run.message) } else { run.message },
            version: run.version,
            started_by: run.started_by,
        }
    };
    runs(fleet).into_iter().map(entry).collect()
}

/// The runs, newest first. FleetRuns are preferred because they have the full message. The record adds older runs.
fn runs(fleet: &Fleet) -> Vec<PastRun> {
    let from_status = |number: u32, status: &FleetRunStatus| PastRun {
        number,
        version: status.version.clone(),
        catch_up: status.catch_up,
        rollback: status.rollback.as_ref().is_some_and(|rollback| rollback.destination().is_some()),
        phase: status.phase,
        reason: status.reason,
        message: status.message.clone(),
        started_by: status.started_by.clone(),
        started_at: status.started_at.clone(),
        ended_at: status.ended_at.clone(),
    };
    let name = fleet.rollout.name_any();
    let reported = fleet
        .runs
        .iter()
        .filter_map(|run| Some(from_status(number_in(&name, &run.name_any())?, run.status.as_ref()?)));
    let heads = fleet.record().into_iter().map(|record| &record.head);
    let recorded = heads.flat_map(|head| head.history.iter().cloned().chain(head.run.as_ref().map(past_run)));
    let mut all: Vec<PastRun> = reported.chain(recorded).collect();
    all.sort_by_key(|run| std::cmp::Reverse(run.number));
    all.dedup_by_key(|run| run.number);
    all
}

/// The recorded requests, and those that wait in the latest run. Without the record, the requests of every FleetRun.
fn requests(fleet: &Fleet) -> Vec<RecordedRequest> {
    let head = fleet.record().map(|record| &record.head);
    let mut all = head.map(|head| head.requests.clone()).unwrap_or_default();
    for run in fleet.runs.iter().rev().filter(|run| head.is_none() || fleet.run() == Some(run)) {
        let number = number_in(&fleet.rollout.name_any(), &run.name_any()).unwrap_or_default();
        let asked = requests_in(&run.spec, number, run.status.as_ref().map_or("", |status| &status.version));
        all.extend(asked.into_iter().filter(|request| head.is_none_or(|head| !is_recorded(head, request))));
    }
    all
}

/// Describes a request, such as `approved prod`. The text is printed after the requester's name.
pub fn describe(request: &RecordedRequest) -> String {
    let wave = request.wave.as_deref().unwrap_or_default();
    let cluster = request.cluster.as_deref().unwrap_or_default();
    let version = &request.version;
    let what = match request.action {
        Action::Approve => format!("approved {wave}"),
        Action::Retry => "retried".to_owned(),
        Action::Rollback => match request.to.as_deref() {
            None | Some("") => "rolled back".to_owned(),
            Some(to) => format!("rolled back to {to}"),
        },
        Action::Expedite | Action::BypassGates => {
            format!("expedited {version} past {}", waits(&request.skip, "and"))
        }
        Action::Skip => format!("skipped {cluster}"),
        Action::Pause => format!("paused {cluster}").trim_end().to_owned(),
        Action::Resume => format!("resumed {cluster}").trim_end().to_owned(),
        Action::Pin => format!("pinned {version}"),
        Action::Unpin => "unpinned".to_owned(),
        Action::RemoveApproval => format!("removed the approval of {wave}"),
        Action::EditWaves => format!("edited the waves while {wave} waited for its approval"),
    };
    if request.refused { format!("{what} (refused)") } else { what }
}

/// Lists waits in words, such as `bakes, freezes and gates`.
pub fn waits(waits: &[Wait], conjunction: &str) -> String {
    let mut words: Vec<String> = waits.iter().map(|wait| wait.to_string().to_lowercase()).collect();
    let last = words.pop().unwrap_or_default();
    if words.is_empty() { last } else { format!("{} {conjunction} {last}", words.join(", ")) }
}

/// Everything that has happened to the rollout, oldest first.
pub fn events(subject: &Subject, report: &Report) -> Vec<Event> {
    let mut starts = Vec::new();
    let mut ends = Vec::new();
    let rollbacks: Vec<String> = match subject {
        Subject::Fleet(fleet) => runs(fleet)
            .iter()
            .filter(|run| run.rollback)
            .map(|run| numbered_name(subject.name(), run.number))
            .collect(),
        Subject::Rollout(_) => Vec::new(),
    };
    for entry in report.status.history.iter().rev() {
        let run = Event { run: entry.id.clone(), version: entry.version.clone(), ..Event::default() };
        let (event, message) = match rollbacks.contains(&entry.id) {
            true => ("StartedRollback", "started a rollback".to_owned()),
            false => ("Started", format!("started {}", entry.version)),
        };
        starts.push(Event {
            at: entry.at,
            event: event.into(),
            by: entry.started_by.clone(),
            message,
            ..run.clone()
        });
        ends.extend(entry.ended_at.map(|at| Event {
            at: Some(at),
            event: entry.phase.clone(),
            message: entry.message.clone(),
            ..run
        }));
    }
    let in_between = match subject {
        Subject::Fleet(fleet) => {
            let mut events = request_events(fleet);
            events
                .extend(fleet.record().into_iter().flat_map(|record| cluster_events(record, subject.name())));
            events
        }
        Subject::Rollout(single) => {
            for (start, deployment) in starts.iter_mut().zip(single.status().history.iter().rev()) {
                let is_manual =
                    deployment.triggered_by.as_ref().is_some_and(|by| by.kind == TriggerKind::User);
                start.reason = deployment.message.clone().filter(|_| is_manual).unwrap_or_default();
            }
            Vec::from_iter(report.last_action.clone().map(|last| Event {
                at: Some(last.at),
                event: "Command".into(),
                by: last.by,
                reason: last.reason,
                message: last.action,
                ..Event::default()
            }))
        }
    };
    let mut all = [starts, in_between, ends].concat();
    // Times are in whole seconds. Within one second, an earlier run comes first, and a run's start before its end.
    all.sort_by_cached_key(|event| (event.at, event.run.len(), event.run.clone()));
    all
}

fn request_events(fleet: &Fleet) -> Vec<Event> {
    let event = |request: RecordedRequest| Event {
        // Prefer the operator's clock, since a requester can state any time.
        at: request.recorded_at.as_ref().or(request.at.as_ref()).map(|time| time.0),
        event: request.action.to_string(),
        run: if request.action.is_command() {
            String::new()
        } else {
            numbered_name(&fleet.rollout.name_any(), request.run)
        },
        message: describe(&request),
        version: request.version,
        cluster: request.cluster.unwrap_or_default(),
        by: request.by,
        reason: request.reason,
    };
    let mut all = requests(fleet);
    for cluster in fleet.record().into_iter().flat_map(|record| record.clusters.iter()) {
        let named = |pause: &RecordedRequest| RecordedRequest {
            cluster: Some(cluster.name().to_owned()),
            ..pause.clone()
        };
        all.extend(cluster.pauses.iter().map(named));
    }
    all.into_iter().map(event).collect()
}

fn cluster_events(record: &Record, rollout: &str) -> Vec<Event> {
    let mut events = Vec::new();
    for cluster in record.clusters.iter() {
        for (position, change) in cluster.fields.iter().flat_map(|field| field.history.iter().enumerate()) {
            let value = if change.value.is_empty() { "no version" } else { &change.value };
            // The oldest value in the history predates the record, or the values before it have been dropped.
            let is_found =
                change.found || (position == 0 && change.run.is_none() && change.verified_at.is_none());
            events.push(Event {
                at: change.since.as_ref().map(|time| time.0),
                event: if is_found { "Found" } else { "Changed" }.into(),
                run: change.run.map(|number| numbered_name(rollout, number)).unwrap_or_default(),
                version: change.value.clone(),
                cluster: cluster.name().to_owned(),
                by: change
                    .manager
                    .as_ref()
                    .map_or("Fairlead".into(), |manager| format!("field manager {manager}")),
                reason: String::new(),
                message: if is_found { format!("had set {value}") } else { format!("set {value}") },
            });
        }
    }
    events
}
