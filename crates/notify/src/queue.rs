//! Moves new events into a Notifier's queue. No I/O.

use std::collections::HashMap;

use fairlead_api::fleet::{Cursor, Notification, NotifierSpec, NotifierStatus, SubjectKind};
use fairlead_evaluate::labels::Selector;
use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::{
    events::{Event, History},
    receivers::should_notify,
};

/// Further events stay in their rollouts until the queue has room.
/// This limit and the next keep a status far below etcd's size limit.
pub(crate) const MAX_QUEUED: usize = 300;
pub(crate) const MAX_ROLLOUTS: usize = 2000;
/// How long a deleted rollout's cursor is kept. Restoring the rollout within this time repeats none of its events.
const CURSOR_TTL: SignedDuration = SignedDuration::from_hours(24);

/// Which events a Notifier sends.
pub(crate) struct Filter<'a> {
    pub(crate) selector: Selector,
    pub(crate) spec: &'a NotifierSpec,
    /// When the Notifier was created. Earlier events are not sent.
    pub(crate) since: Option<Time>,
}

/// Queues the new events and advances the cursors. Unselected rollouts have cursors too, so that a change of labels
/// does not send old events.
pub(crate) fn collect(status: &mut NotifierStatus, histories: &[History], filter: &Filter<'_>, now: &Time) {
    let stored = std::mem::take(&mut status.rollouts).into_iter();
    let mut known: HashMap<_, Cursor> =
        stored.map(|cursor| ((cursor.kind, cursor.name.clone()), cursor)).collect();
    let mut new_events: Vec<Notification> = Vec::new();
    for history in histories {
        let earlier = known.remove(&(history.kind, history.name.clone()));
        let is_selected = history.kind == SubjectKind::Workload || filter.selector.matches(&history.labels);
        let is_wanted = |event: &&Event| {
            is_selected
                && is_new(event, earlier.as_ref(), filter.since.as_ref())
                && should_notify(filter.spec, &event.notification)
        };
        let wanted: Vec<&Event> = history.events.iter().filter(is_wanted).collect();
        // Queue all of a rollout's new events or none, since a cursor cannot point between two events of one position.
        let queued = status.queue.len() + new_events.len();
        let would_overflow = !wanted.is_empty() && queued > 0 && queued + wanted.len() > MAX_QUEUED;
        if history.events.is_empty() || would_overflow {
            status.rollouts.extend(earlier);
            continue;
        }
        if let Some((cursor, first)) = earlier.as_ref().zip(history.events.first()).filter(|_| is_selected) {
            let lost = first.position.saturating_sub(cursor.position).saturating_sub(1);
            status.dropped = status.dropped.saturating_add(lost.try_into().unwrap_or(0));
        }
        let mut latest = None;
        for event in wanted {
            // Times never decrease within a rollout, so that the sort below keeps its events in order.
            latest = latest.max(Some(event.notification.at.clone().unwrap_or(now.clone())));
            new_events.push(Notification { at: latest.clone(), ..event.notification.clone() });
        }
        status.rollouts.push(cursor_after(history, earlier));
    }
    new_events.sort_by_key(|notification| notification.at.clone());
    status.queue.extend(new_events);
    // The remaining cursors belong to rollouts that are gone. The most recent are kept, as far as there is room.
    let mut gone = Vec::from_iter(known.into_values());
    gone.retain_mut(|cursor| {
        let gone_at = cursor.gone_at.get_or_insert(now.clone());
        now.0.duration_since(gone_at.0) < CURSOR_TTL
    });
    gone.sort_by(|one, other| (&other.gone_at, &other.name).cmp(&(&one.gone_at, &one.name)));
    gone.truncate(MAX_ROLLOUTS.saturating_sub(status.rollouts.len()));
    status.rollouts.extend(gone);
    status.rollouts.sort_by(|one, other| (&one.name, one.kind).cmp(&(&other.name, other.kind)));
}

fn is_new(event: &Event, cursor: Option<&Cursor>, since: Option<&Time>) -> bool {
    let Notification { id, at, .. } = &event.notification;
    match cursor {
        None => at.is_none() || at.as_ref() >= since,
        // Positions restart when a rollout is recreated or restored, so a later time also marks an event as new.
        Some(cursor) => !cursor.seen.contains(id) && (event.position >= cursor.position || *at > cursor.at),
    }
}

fn cursor_after(history: &History, earlier: Option<Cursor>) -> Cursor {
    let position = history.events.last().map_or(0, |last| last.position);
    let last = history.events.iter().filter(|event| event.position == position);
    let earlier = earlier.unwrap_or_default();
    Cursor {
        kind: history.kind,
        name: history.name.clone(),
        position,
        seen: last.map(|event| event.notification.id.clone()).collect(),
        at: history.events.iter().map(|event| &event.notification.at).fold(&earlier.at, Ord::max).clone(),
        gone_at: None,
        thread: earlier.thread,
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    fn at(second: i64) -> Time {
        Time(Timestamp::from_second(second).unwrap())
    }

    /// A rollout with one event at each position in `numbers`. An event's time is `start` plus its position.
    fn history(name: &str, numbers: std::ops::RangeInclusive<i64>, start: i64) -> History {
        let event = |position: i64| {
            let id = format!("{name}@{}", start + position);
            let kind = SubjectKind::FleetRollout;
            let at = Some(at(start + position));
            Event {
                position,
                notification: Notification { id, kind, name: name.into(), at, ..Notification::default() },
            }
        };
        History {
            kind: SubjectKind::FleetRollout,
            name: name.into(),
            labels: [("team".to_owned(), name.to_owned())].into(),
            events: numbers.map(event).collect(),
        }
    }

    fn collect_and_drain(status: &mut NotifierStatus, histories: &[History], selector: &str) -> String {
        let filter = Filter {
            selector: selector.parse().unwrap(),
            spec: &NotifierSpec::default(),
            since: Some(at(3)),
        };
        collect(status, histories, &filter, &at(0));
        Vec::from_iter(status.queue.drain(..).map(|one| one.id)).join(" ")
    }

    #[test]
    fn each_event_since_the_notifier_was_made_is_queued_once_and_in_the_order_of_time() {
        let status = &mut NotifierStatus::default();
        let both = [history("a", 1..=5, 0), history("b", 1..=1, 3)];
        assert_eq!(collect_and_drain(status, &both, ""), "a@3 a@4 b@4 a@5");
        assert_eq!(collect_and_drain(status, &both, ""), "");
        assert_eq!(collect_and_drain(status, &[history("a", 2..=6, 0)], ""), "a@6");
        assert_eq!(collect_and_drain(status, &[history("b", 1..=1, 3)], ""), "", "b has been restored");
        assert_eq!(status.dropped, 0);
    }

    #[test]
    fn a_rollout_that_becomes_selected_brings_up_nothing_old() {
        let status = &mut NotifierStatus::default();
        assert_eq!(collect_and_drain(status, &[history("a", 1..=5, 0)], "team=b"), "");
        assert_eq!(collect_and_drain(status, &[history("a", 1..=6, 0)], "team=a"), "a@6");
    }

    #[test]
    fn a_record_from_a_backup_repeats_nothing_and_its_next_events_are_sent() {
        let status = &mut NotifierStatus::default();
        collect_and_drain(status, &[history("a", 1..=9, 0)], "");
        let mut restored = history("a", 1..=4, 0);
        restored.events.extend(history("a", 5..=6, 100).events);
        assert_eq!(collect_and_drain(status, &[restored], ""), "a@105 a@106");
        assert_eq!(collect_and_drain(status, &[history("a", 1..=1, 200)], ""), "a@201");
    }

    #[test]
    fn events_wait_in_their_record_while_the_queue_is_full_and_those_that_it_has_lost_are_counted() {
        let status = &mut NotifierStatus::default();
        collect_and_drain(status, &[history("a", 1..=5, 0)], "");
        status.queue = vec![Notification::default(); MAX_QUEUED];
        assert_eq!(collect_and_drain(status, &[history("a", 1..=7, 0)], "").trim(), "");
        assert_eq!(collect_and_drain(status, &[history("a", 7..=8, 0)], ""), "a@7 a@8");
        assert_eq!(status.dropped, 1);
    }
}
