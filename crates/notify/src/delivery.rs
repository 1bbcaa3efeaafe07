//! Records the outcome of each delivery attempt in a Notifier's status. No I/O.

use std::time::Duration;

use fairlead_api::fleet::{Notification, NotifierStatus, Thread};
use fairlead_runtime::{Backoff, conditions::Stamp, text::truncate};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

const RETRIES: Backoff = Backoff::doubling(Duration::from_secs(1), Duration::from_secs(120));
/// A message is dropped after this many rejections, so that it does not block the queue.
const MAX_REJECTIONS: u32 = 3;
const ERROR_BYTES: usize = 512;

/// The receiver has accepted a message, or has no use for it.
#[derive(Debug, Default)]
pub(crate) struct Sent {
    /// The Slack thread or GitHub deployment that the run's next message is added to.
    pub(crate) thread: Option<Thread>,
    /// How long the receiver wants between two messages.
    pub(crate) pause: Duration,
}

/// Why a message was not accepted. The text quotes no address, token or reply.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum SendError {
    /// The same message may be accepted later, perhaps after someone has fixed the Secret.
    #[error("{why}")]
    Unavailable { why: String, retry_after: Duration },
    /// The fault is in this message.
    #[error("{0}")]
    Rejected(String),
}

impl SendError {
    pub(crate) fn unavailable(why: impl Into<String>) -> Self {
        Self::Unavailable { why: why.into(), retry_after: Duration::ZERO }
    }
}

/// The end of a pause, rounded up because a stored time has whole seconds. `None` for no pause.
fn pause_end(now: Timestamp, pause: Duration) -> Option<Time> {
    let end = now.checked_add(pause + Duration::from_millis(999)).ok()?;
    Timestamp::from_second(end.as_second()).ok().filter(|_| !pause.is_zero()).map(Time)
}

/// Forgets the failures, so that the next attempt is made at once.
pub(crate) fn reset(status: &mut NotifierStatus) {
    status.failures = 0;
    status.rejections = 0;
    status.next_attempt_at = None;
}

/// Records a send's outcome in the status. Returns whether the message was dropped.
pub(crate) fn record_attempt(
    status: &mut NotifierStatus,
    notification: &Notification,
    outcome: &Result<Sent, SendError>,
    now: Timestamp,
) -> bool {
    let error = match outcome {
        Ok(Sent { thread, pause }) => {
            status.queue.retain(|queued| queued.id != notification.id);
            reset(status);
            status.last_error.clear();
            status.last_sent_at = Some(Time(fairlead_runtime::conditions::whole_seconds(now)));
            status.next_attempt_at = pause_end(now, *pause);
            let mut cursors = status.rollouts.iter_mut();
            if let Some(cursor) =
                cursors.find(|one| one.kind == notification.kind && one.name == notification.name)
            {
                cursor.thread.clone_from(thread);
            }
            return false;
        }
        Err(error) => error,
    };
    let mut pause = RETRIES.delay(status.failures);
    status.failures = status.failures.saturating_add(1);
    status.last_error = truncate(&error.to_string(), ERROR_BYTES).into_owned();
    match error {
        SendError::Unavailable { retry_after, .. } => pause = pause.max(*retry_after),
        SendError::Rejected(_) => status.rejections = status.rejections.saturating_add(1),
    }
    status.next_attempt_at = pause_end(now, pause);
    let is_dropped = status.rejections >= MAX_REJECTIONS;
    if is_dropped {
        status.queue.retain(|queued| queued.id != notification.id);
        status.dropped = status.dropped.saturating_add(1);
        reset(status);
    }
    is_dropped
}

/// A problem that keeps a Notifier from working at all.
pub(crate) struct Problem {
    pub(crate) reason: &'static str,
    pub(crate) message: String,
}

pub(crate) fn set_ready(status: &mut NotifierStatus, problem: Option<&Problem>, stamp: Stamp) {
    let waiting = match status.queue.len() {
        0 => String::new(),
        1 => "; 1 message waits".to_owned(),
        count => format!("; {count} messages wait"),
    };
    let error = &status.last_error;
    let (is_ready, reason, message) = match problem {
        Some(Problem { reason, message }) => (false, *reason, format!("{message}{waiting}")),
        None if error.is_empty() && status.last_sent_at.is_none() => {
            (true, "Idle", "Nothing has been sent yet".into())
        }
        None if error.is_empty() => (true, "Delivered", "The receiver took the last message".into()),
        None if status.failures == 0 => {
            (false, "MessageDropped", format!("A message was given up, because {error}"))
        }
        None => (false, "DeliveryFailed", format!("The last attempt failed, because {error}{waiting}")),
    };
    stamp.set(&mut status.conditions, "Ready", is_ready, reason, &message);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queued() -> (NotifierStatus, Notification) {
        let [first, second] = ["a", "b"].map(|id| Notification { id: id.into(), ..Notification::default() });
        (NotifierStatus { queue: vec![first.clone(), second], ..NotifierStatus::default() }, first)
    }

    #[test]
    fn an_outage_of_hours_loses_nothing_and_its_end_is_noticed_within_minutes() {
        let (mut status, first) = queued();
        let mut now = Timestamp::UNIX_EPOCH;
        while now.as_second() < 5 * 3600 {
            assert!(!record_attempt(&mut status, &first, &Err(SendError::unavailable("it is down")), now));
            let next = status.next_attempt_at.clone().unwrap().0;
            assert!((1..=180).contains(&now.duration_until(next).as_secs()), "{now} {next}");
            now = next;
        }
        assert_eq!((status.queue.len(), status.dropped), (2, 0));
        record_attempt(&mut status, &first, &Ok(Sent::default()), now);
        assert_eq!((&*status.queue[0].id, status.next_attempt_at, &*status.last_error), ("b", None, ""));
    }

    #[test]
    fn a_pause_that_the_receiver_asks_for_is_kept_and_a_rejected_message_makes_way() {
        let (mut status, first) = queued();
        let now = Timestamp::from_millisecond(1500).unwrap();
        let throttled = SendError::Unavailable { why: "429".into(), retry_after: Duration::from_secs(600) };
        record_attempt(&mut status, &first, &Err(throttled), now);
        assert_eq!(status.next_attempt_at.as_ref().unwrap().0.as_second(), 602);
        let dropped = [(); 3]
            .map(|()| record_attempt(&mut status, &first, &Err(SendError::Rejected("400".into())), now));
        assert_eq!((dropped, status.dropped, &*status.queue[0].id), ([false, false, true], 1, "b"));
    }
}
