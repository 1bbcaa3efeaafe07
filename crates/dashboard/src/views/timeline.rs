//! What happened in one run, in order.

use fairlead_api::fleet::{EventType, Transition};
use fairlead_fleet::record::{list, number_in};
use fairlead_oncall::report::{
    Entry, Mood, Report, Subject,
    history::{self, Event},
};
use jiff::Timestamp;
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Moment {
    at: Option<Timestamp>,
    mood: Mood,
    /// A person, a field manager or a source.
    by: String,
    message: String,
    /// What a person gave as their reason.
    reason: String,
}

pub(super) fn timeline(subject: &Subject, report: &Report, run: &Entry) -> Vec<Moment> {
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
    let is_alike = |one: &Event, next: &Event| {
        one.event == "Changed" && next.event == "Changed" && one.message == next.message
    };
    // The same change in many clusters is one line, unless a transition lies between.
    let transitions = transitions(subject, run);
    let is_apart = |one: &Event, next: &Event| {
        transitions.iter().any(|between| one.at < between.at && between.at <= next.at)
    };
    let mut moments: Vec<Moment> = events
        .chunk_by(|one, next| is_alike(one, next) && !is_apart(one, next))
        .filter_map(of_events)
        .collect();
    let start = moments.len().min(1);
    moments.splice(start..start, transitions);
    moments.extend(end.map(|end| Moment {
        at: end.at,
        mood: run.mood,
        by: end.by,
        message: ending(subject, run),
        reason: end.reason,
    }));
    moments.sort_by_key(|moment| moment.at);
    moments
}

/// A deployment's own message says why it began.
fn ending(subject: &Subject, run: &Entry) -> String {
    let Subject::Rollout(single) = subject else { return run.message.clone() };
    let deployment =
        single.status().history.iter().find(|entry| entry.id.is_some_and(|id| id.to_string() == run.id));
    let why = deployment.and_then(|entry| entry.bake_status_message.as_ref()).map(|why| format!(": {why}"));
    format!("The bake of {} ended as {}{}", run.version, run.phase, why.unwrap_or_default())
}

fn of_events(events: &[Event]) -> Option<Moment> {
    let first = events.first()?;
    let message = match &*first.event {
        "Changed" => format!("{} in {}", first.message, list(events.iter().map(|event| &*event.cluster))),
        _ => first.message.clone(),
    };
    Some(Moment {
        at: first.at,
        mood: Mood::Idle,
        by: first.by.clone(),
        message,
        reason: first.reason.clone(),
    })
}

/// Those between the run's start and its end, which the history has, and those about its clusters afterwards.
fn transitions(subject: &Subject, run: &Entry) -> Vec<Moment> {
    let Subject::Fleet(fleet) = subject else { return Vec::new() };
    let number = number_in(subject.name(), &run.id);
    let moment = |transition: &Transition| {
        let mood = match transition.event {
            EventType::Started | EventType::Succeeded | EventType::RolledBack | EventType::Restarted => {
                return None;
            }
            EventType::WavePassed => Mood::Good,
            EventType::ApprovalNeeded | EventType::Stalled => Mood::Held,
            EventType::Failed | EventType::Drifted | EventType::Unhealthy => Mood::Bad,
        };
        let at = transition.at.as_ref().map(|at| at.0);
        Some(Moment {
            at,
            mood,
            by: String::new(),
            message: transition.message.clone(),
            reason: String::new(),
        })
    };
    let all = fleet.record().into_iter().flat_map(|record| &record.head.transitions);
    all.filter(|transition| Some(transition.run) == number).filter_map(moment).collect()
}
