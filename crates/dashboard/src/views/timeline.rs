//! What happened in one run, in order.

use fairlead_api::fleet::{EventType, Transition};
use fairlead_fleet::record::{list, number_in};
use fairlead_oncall::report::{
    Entry, Report, Severity, Subject,
    history::{self, Event},
};
use jiff::Timestamp;
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct TimelineEntry {
    at: Option<Timestamp>,
    #[serde(rename = "mood")]
    severity: Severity,
    /// A person, a field manager or a source.
    by: String,
    message: String,
    /// What a person gave as their reason.
    reason: String,
}

pub(super) fn timeline(subject: &Subject, report: &Report, run: &Entry) -> Vec<TimelineEntry> {
    // A pause belongs to no run.
    let is_during = |event: &Event| {
        event.run.is_empty()
            && event.event != "Found"
            && event.at >= run.at
            && run.ended_at.is_none_or(|end| event.at <= Some(end))
    };
    let mut events = history::events(subject, report);
    events.retain(|event| event.run == run.id || is_during(event));
    let end = events.iter().rposition(|event| event.event == run.phase).map(|index| events.remove(index));
    let is_same_change = |one: &Event, next: &Event| {
        one.event == "Changed" && next.event == "Changed" && one.message == next.message
    };
    // The same change in many clusters is one line, unless a transition lies between.
    let transitions = transitions(subject, run);
    let has_transition_between = |one: &Event, next: &Event| {
        transitions.iter().any(|between| one.at < between.at && between.at <= next.at)
    };
    let mut entries: Vec<TimelineEntry> = events
        .chunk_by(|one, next| is_same_change(one, next) && !has_transition_between(one, next))
        .filter_map(merged_entry)
        .collect();
    // The sort below is stable, so transitions follow the run's first entry even if they have the same time.
    let start = entries.len().min(1);
    entries.splice(start..start, transitions);
    entries.extend(end.map(|end| TimelineEntry {
        at: end.at,
        severity: run.severity,
        by: end.by,
        message: ending(subject, run),
        reason: end.reason,
    }));
    entries.sort_by_key(|entry| entry.at);
    entries
}

/// The text for the end of a run. A deployment's own message says why it began, so the bake's result is used instead.
fn ending(subject: &Subject, run: &Entry) -> String {
    let Subject::Rollout(single) = subject else { return run.message.clone() };
    let deployment =
        single.status().history.iter().find(|entry| entry.id.is_some_and(|id| id.to_string() == run.id));
    let why = deployment.and_then(|entry| entry.bake_status_message.as_ref()).map(|why| format!(": {why}"));
    format!("The bake of {} ended as {}{}", run.version, run.phase, why.unwrap_or_default())
}

fn merged_entry(events: &[Event]) -> Option<TimelineEntry> {
    let first = events.first()?;
    let message = match &*first.event {
        "Changed" => format!("{} in {}", first.message, list(events.iter().map(|event| &*event.cluster))),
        _ => first.message.clone(),
    };
    Some(TimelineEntry {
        at: first.at,
        severity: Severity::Idle,
        by: first.by.clone(),
        message,
        reason: first.reason.clone(),
    })
}

/// The run's transitions, including later ones about its clusters. The start and the end come from the history instead.
fn transitions(subject: &Subject, run: &Entry) -> Vec<TimelineEntry> {
    let Subject::Fleet(fleet) = subject else { return Vec::new() };
    let number = number_in(subject.name(), &run.id);
    let entry = |transition: &Transition| {
        let severity = match transition.event {
            EventType::Started | EventType::Succeeded | EventType::RolledBack | EventType::Restarted => {
                return None;
            }
            EventType::WavePassed => Severity::Good,
            EventType::ApprovalNeeded | EventType::Stalled => Severity::Held,
            EventType::Failed | EventType::Drifted | EventType::Unhealthy => Severity::Bad,
        };
        let at = transition.at.as_ref().map(|at| at.0);
        Some(TimelineEntry {
            at,
            severity,
            by: String::new(),
            message: transition.message.clone(),
            reason: String::new(),
        })
    };
    let all = fleet.record().into_iter().flat_map(|record| &record.head.transitions);
    all.filter(|transition| Some(transition.run) == number).filter_map(entry).collect()
}
