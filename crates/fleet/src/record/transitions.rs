//! Stores each event as a numbered transition, in the same write as the change that it describes.

use std::time::Duration;

use fairlead_api::{
    fleet::{Announced, EventType, FleetRecordSpec, Hold, Phase, Reason, Run, Transition, WaveState},
    text::LOG_FOLLOWS,
};
use fairlead_health::between;
use fairlead_runtime::text::truncate;
use jiff::Timestamp;

use super::{Record, conditions, stored_time};

const MAX_TRANSITIONS: usize = 50;
const MESSAGE_BYTES: usize = 512;
/// Leaves room for what follows the cause, such as the clusters that a rollback has not reached.
const CAUSE_BYTES: usize = 320;
/// How long Pods must stay healthy before their next failure is a new event. A crash loop looks healthy between its
/// exits.
const RECOVERY: Duration = Duration::from_secs(600);

/// An event that is true of the record now.
struct Event {
    type_: EventType,
    /// Distinguishes the event from the run's other events of this type.
    subject: String,
    wave: Option<String>,
    gate: Option<String>,
    reason: Reason,
    message: String,
}

impl Event {
    fn new(type_: EventType, reason: Reason, message: impl Into<String>) -> Self {
        Self { type_, subject: reason.to_string(), wave: None, gate: None, reason, message: message.into() }
    }

    fn about_wave(self, wave: &str) -> Self {
        Self { subject: wave.to_owned(), wave: Some(wave.to_owned()), ..self }
    }

    fn as_announced(&self, run: Option<u32>) -> Announced {
        Announced { run, event: self.type_, subject: self.subject.clone(), cleared_at: None }
    }
}

/// Notes the latest run's start, and the waves that it has passed.
pub(crate) fn note_progress(head: &mut FleetRecordSpec, now: Timestamp) {
    let Some(run) = &head.run else { return };
    let number = run.number;
    head.announced.retain(|known| known.run.is_none_or(|run| run == number));
    for event in progress_of(run) {
        announce(head, Some(number), event, now);
    }
}

/// Notes what the run waits for, or how it has ended. Its phase must be up to date with the step's other changes.
pub(crate) fn note_phase(head: &mut FleetRecordSpec, hold: Option<&Hold>, now: Timestamp) {
    let Some((run, event)) = head.run.as_ref().zip(event_of_phase(head, hold)) else { return };
    let has_ended = run.phase.is_over() && !run.catch_up;
    let number = run.number;
    if announce(head, Some(number), event, now) && has_ended {
        // Drift or failing Pods after a run are a new event, even if they were announced before the run.
        head.announced.retain(|known| known.run.is_some());
    }
}

/// Notes that the release has failed. The run's state does not show that, since a person can also roll it back.
pub(crate) fn note_failure(head: &mut FleetRecordSpec, now: Timestamp) {
    let Some(run) = head.run.as_ref().filter(|run| run.reason != Reason::RollbackFailed) else { return };
    let event = Event::new(EventType::Failed, Reason::Failed, message_of(run));
    announce(head, Some(run.number), event, now);
}

/// Marks the run's events as announced. An imported record must not send them again.
pub(super) fn mark_past_as_announced(head: &mut FleetRecordSpec) {
    let Some(run) = &head.run else { return };
    let events = progress_of(run).into_iter().chain(event_of_phase(head, None));
    head.announced = events.map(|event| event.as_announced(Some(run.number))).collect();
}

/// Notes drift, failing Pods and an invalid spec, each once for as long as it lasts.
pub(crate) fn note_state(record: &mut Record, invalid_spec: Option<&str>, now: Timestamp) {
    let run = record.head.run.as_ref();
    // A run has events of its own for what its clusters do.
    if run.is_some_and(|run| matches!(run.phase, Phase::Progressing | Phase::RollingBack)) {
        return;
    }
    let spec_event = invalid_spec.filter(|_| run.is_none_or(|run| run.phase.is_over())).map(|problem| {
        Event::new(EventType::Stalled, Reason::InvalidSpec, format!("Nothing is released, because {problem}"))
    });
    let drift = conditions::in_sync(record).as_hold();
    // The event of a halt has already reported the Pods that it leaves failing.
    let is_halted = run.is_some_and(|run| run.phase == Phase::Halted);
    let failure = conditions::healthy(record).as_hold().filter(|_| !is_halted);
    let cluster_events = [(EventType::Drifted, drift), (EventType::Unhealthy, failure)]
        .into_iter()
        .filter_map(|(type_, hold)| hold.map(|hold| Event::new(type_, hold.reason, hold.message)));
    let present: Vec<Event> = spec_event.into_iter().chain(cluster_events).collect();

    let head = &mut record.head;
    head.announced.retain_mut(|known| {
        if known.run.is_some() {
            return true;
        }
        let cleared_at = known.cleared_at.take();
        let is_recent = cleared_at.as_ref().is_none_or(|at| between(at.0, now) < RECOVERY);
        if present.iter().any(|event| event.as_announced(None) == *known) {
            return is_recent;
        }
        known.cleared_at = cleared_at.or(Some(stored_time(now)));
        known.event == EventType::Unhealthy
    });
    for event in present {
        announce(head, None, event, now);
    }
}

fn progress_of(run: &Run) -> Vec<Event> {
    // A catch-up announces only its problems, or each cluster that joins a fleet would cause three notifications.
    if run.rollback.is_some() || run.catch_up {
        return Vec::new();
    }
    let passed = run.waves.iter().filter(|wave| wave.state == WaveState::Passed).map(|wave| {
        let message = format!("Wave {} has passed with {}", wave.name, run.version);
        Event::new(EventType::WavePassed, Reason::Succeeded, message).about_wave(&wave.name)
    });
    [Event::new(EventType::Started, Reason::Planning, start_message(run))].into_iter().chain(passed).collect()
}

/// `hold` is what keeps the run from writing, if the cause is outside the run.
fn event_of_phase(head: &FleetRecordSpec, hold: Option<&Hold>) -> Option<Event> {
    let run = head.run.as_ref()?;
    let event = |type_: EventType| Event::new(type_, run.reason, message_of(run));
    let gate = hold.map(|hold| &hold.subject).filter(|name| run.reason == Reason::Gate && !name.is_empty());
    // The same obstacle in a later wave is a new event.
    let passed = run.waves.iter().filter(|wave| wave.state == WaveState::Passed).count();
    Some(match (run.phase, run.reason) {
        (Phase::Waiting, Reason::ApprovalNeeded) => {
            let waiting =
                run.waves.iter().find(|wave| wave.state == WaveState::Pending && run.needs_approval(wave))?;
            event(EventType::ApprovalNeeded).about_wave(&waiting.name)
        }
        (Phase::Waiting, _) if gate.is_some() => Event {
            subject: format!("{passed} {}", gate?),
            gate: gate.cloned(),
            ..event(EventType::ApprovalNeeded)
        },
        (Phase::Waiting, reason) if reason.needs_attention() || reason == Reason::Gate => {
            Event { subject: format!("{passed} {reason}"), ..event(EventType::Stalled) }
        }
        (Phase::Halted, Reason::RollbackFailed) => event(EventType::Failed),
        // A rollback may also put back the release that the fleet keeps.
        (Phase::RolledBack, _) if head.rejected.contains(&run.version) => {
            Event { reason: Reason::Rejected, ..event(EventType::RolledBack) }
        }
        (Phase::RolledBack, _) | (Phase::Halted, Reason::WaveRolledBack) => event(EventType::RolledBack),
        // A `Partial` run that becomes `Succeeded` is not announced again.
        (Phase::Succeeded | Phase::Partial, _) if !run.catch_up => {
            Event { subject: String::new(), ..event(EventType::Succeeded) }
        }
        _ => return None,
    })
}

/// The run's message without any Job's log, which may hold secrets and must not leave the cluster.
fn message_of(run: &Run) -> String {
    let without_log = |text: &str| text.split(LOG_FOLLOWS).next().unwrap_or_default().to_owned();
    match run.rollback.as_ref().map(|rollback| &rollback.cause).filter(|cause| !cause.is_empty()) {
        Some(cause) => without_log(&run.message.replace(cause, &truncate(&without_log(cause), CAUSE_BYTES))),
        None => without_log(&run.message),
    }
}

fn start_message(run: &Run) -> String {
    let mut message = format!("{} is being released", run.version);
    if let Some(base) = run.base.as_ref().filter(|base| **base != run.version) {
        message += &format!(" in place of {base}");
    }
    if !run.started_by.is_empty() {
        message += &format!(", started by {}", run.started_by);
    }
    message
}

/// Returns whether the event is new. `run` is `None` for the state of the clusters or the spec.
fn announce(head: &mut FleetRecordSpec, run: Option<u32>, event: Event, now: Timestamp) -> bool {
    let announced = event.as_announced(run);
    if head.announced.contains(&announced) {
        return false;
    }
    head.announced.push(announced);
    let latest = head.run.as_ref();
    let version = head.version.as_ref().filter(|_| run.is_none()).or(latest.map(|run| &run.version));
    head.transitions.push(Transition {
        number: head.transitions.last().map_or(1, |last| last.number.saturating_add(1)),
        at: Some(stored_time(now)),
        event: event.type_,
        run: latest.map_or(0, |run| run.number),
        catch_up: run.is_some() && latest.is_some_and(|run| run.catch_up),
        version: version.cloned().unwrap_or_default(),
        wave: event.wave,
        gate: event.gate,
        reason: event.reason,
        message: truncate(&event.message, MESSAGE_BYTES).into_owned(),
    });
    head.transitions.drain(..head.transitions.len().saturating_sub(MAX_TRANSITIONS));
    true
}
