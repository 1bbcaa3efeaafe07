//! The work queue of one controller in one cluster.
//!
//! A key waits once, however often it is added; duplicates keep the higher priority and the earlier time.
//! Higher priorities run first, and equal ones in the order they became ready. A key never runs twice at
//! once: added while it runs, it runs once more afterwards.

use std::{
    collections::{BTreeMap, HashMap},
    hash::Hash,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use crate::backoff::{doubling, jittered};

const FIRST_RETRY: Duration = Duration::from_millis(5);
const LONGEST_RETRY: Duration = Duration::from_secs(1000);
/// Keeps instants representable. A reconciler woken early asks again.
const LONGEST_DELAY: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Priority {
    /// Start-up and resync work.
    Background,
    /// A change that has just happened, or a deadline.
    Fresh,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Job<K> {
    pub(crate) key: K,
    pub(crate) waited: Duration,
}

/// How a job ended.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Then {
    Rest,
    After(Duration),
    /// Back off, for at least this long.
    Retry(Duration),
}

pub(crate) struct Sample {
    pub(crate) ready: [usize; 2],
    pub(crate) running: Vec<Duration>,
}

#[derive(Clone, Copy)]
struct Waiting {
    priority: Priority,
    /// When it may run, and a number that makes the position unique.
    place: (Instant, u64),
}

struct State<K> {
    waiting: HashMap<K, Waiting>,
    /// Per priority, the waiting keys that are not running, by when they may run.
    lines: [BTreeMap<(Instant, u64), K>; 2],
    running: HashMap<K, (Priority, Instant)>,
    failures: HashMap<K, u32>,
    added: u64,
}

impl<K: Clone + Eq + Hash> State<K> {
    fn new() -> Self {
        let (waiting, lines, running, failures, added) = Default::default();
        Self { waiting, lines, running, failures, added }
    }

    /// Returns whether the key was not waiting already.
    fn add(&mut self, key: K, priority: Priority, due: Instant) -> bool {
        self.added += 1;
        let mut next = Waiting { priority, place: (due, self.added) };
        let before = self.waiting.get(&key).copied();
        if let Some(before) = before {
            self.lines[before.priority as usize].remove(&before.place);
            // A timer that has not run out lends its priority to nobody, or a resync would jump the line.
            let priority = if before.place.0 > due { priority } else { priority.max(before.priority) };
            next = Waiting { priority, place: next.place.min(before.place) };
        }
        if !self.running.contains_key(&key) {
            self.lines[next.priority as usize].insert(next.place, key.clone());
        }
        self.waiting.insert(key, next);
        before.is_none()
    }

    /// The next job, or else when to ask again.
    fn take(&mut self, now: Instant) -> Result<Job<K>, Option<Instant>> {
        for priority in [Priority::Fresh, Priority::Background] {
            if let Some(first) =
                self.lines[priority as usize].first_entry().filter(|first| first.key().0 <= now)
            {
                let ((due, _), key) = first.remove_entry();
                self.waiting.remove(&key);
                self.running.insert(key.clone(), (priority, now));
                return Ok(Job { key, waited: now - due });
            }
        }
        Err(self.lines.iter().filter_map(|line| Some(line.first_key_value()?.0.0)).min())
    }

    fn finish(&mut self, key: K, then: Then, now: Instant) {
        let Some((priority, _)) = self.running.remove(&key) else { return };
        if let Some(waiting) = self.waiting.get(&key) {
            self.lines[waiting.priority as usize].insert(waiting.place, key.clone());
        }
        let failures = self.failures.remove(&key).unwrap_or(0);
        match then {
            Then::Rest => {}
            Then::After(delay) => {
                self.add(key, Priority::Fresh, now + delay.min(LONGEST_DELAY));
            }
            Then::Retry(at_least) => {
                self.failures.insert(key.clone(), failures.saturating_add(1));
                let delay = jittered(doubling(FIRST_RETRY, LONGEST_RETRY, failures)).max(at_least);
                self.add(key, priority, now + delay.min(LONGEST_DELAY));
            }
        }
    }
}

/// Any number of tasks may add; one takes.
pub(crate) struct Queue<K> {
    state: Mutex<State<K>>,
    changed: Notify,
}

impl<K: Clone + Eq + Hash> Queue<K> {
    pub(crate) fn new() -> Self {
        Self { state: Mutex::new(State::new()), changed: Notify::new() }
    }

    /// Returns whether the key was not waiting already.
    pub(crate) fn add(&self, key: K, priority: Priority) -> bool {
        let new = self.state.lock().add(key, priority, Instant::now());
        self.changed.notify_one();
        new
    }

    /// Waits for a job, which must be passed to [`finish`](Self::finish). Safe to cancel.
    pub(crate) async fn take(&self) -> Job<K> {
        loop {
            let taken = self.state.lock().take(Instant::now());
            match taken {
                Ok(job) => return job,
                Err(Some(due)) => drop(tokio::time::timeout_at(due, self.changed.notified()).await),
                Err(None) => self.changed.notified().await,
            }
        }
    }

    pub(crate) fn finish(&self, key: K, then: Then) {
        self.state.lock().finish(key, then, Instant::now());
        self.changed.notify_one();
    }

    pub(crate) fn sample(&self) -> Sample {
        let (state, now) = (self.state.lock(), Instant::now());
        Sample {
            ready: state.lines.each_ref().map(|line| line.range(..=(now, u64::MAX)).count()),
            running: state.running.values().map(|(_, since)| now - *since).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;

    use super::{Priority::*, *};

    const SECOND: Duration = Duration::from_secs(1);

    fn drain(state: &mut State<u8>, now: Instant) -> Vec<u8> {
        std::iter::from_fn(|| state.take(now).ok().map(|job| job.key)).collect()
    }

    #[test]
    fn fresh_changes_overtake_a_backlog_and_equals_keep_their_order() {
        let (mut state, now) = (State::new(), Instant::now());
        for (key, priority) in [(1, Background), (2, Background), (3, Fresh), (4, Fresh), (3, Background)] {
            state.add(key, priority, now);
        }
        assert_eq!(drain(&mut state, now), [3, 4, 1, 2]);
    }

    #[test]
    fn a_duplicate_keeps_the_higher_priority_and_the_earlier_time() {
        let (mut state, now) = (State::new(), Instant::now());
        state.add(1, Background, now);
        state.add(2, Background, now + SECOND * 9);
        state.add(2, Fresh, now);
        state.add(2, Background, now + SECOND);
        assert_eq!(drain(&mut state, now), [2, 1]);
        assert_eq!(state.take(now + SECOND * 10), Err(None));
    }

    #[test]
    fn a_resync_does_not_borrow_the_priority_of_a_distant_timer() {
        let (mut state, now) = (State::new(), Instant::now());
        state.add(1, Fresh, now + SECOND * 30);
        state.add(1, Background, now);
        state.add(2, Fresh, now);
        assert_eq!(drain(&mut state, now), [2, 1]);
    }

    #[test]
    fn retries_double_up_to_a_cap_and_success_starts_them_over() {
        let (mut state, mut now) = (State::new(), Instant::now());
        state.add(1, Fresh, now);
        let mut run = |then| {
            state.take(now).unwrap();
            state.finish(1, then, now);
            let due = state.take(now).unwrap_err().unwrap();
            due - std::mem::replace(&mut now, due)
        };
        for failures in 0..40 {
            let full = Duration::from_millis(5 << failures).min(SECOND * 1000);
            let delay = run(Then::Retry(Duration::ZERO));
            assert!(full * 3 / 4 <= delay && delay <= full, "{delay:?} after {failures} failures");
        }
        assert_eq!(run(Then::After(SECOND)), SECOND);
        assert!(run(Then::Retry(Duration::ZERO)) <= FIRST_RETRY);
        assert_eq!(run(Then::Retry(SECOND * 7)), SECOND * 7, "the server's delay is honoured");
    }

    #[tokio::test(start_paused = true)]
    async fn a_delayed_key_is_handed_out_when_it_is_due() {
        let queue = Queue::new();
        queue.add(1, Fresh);
        queue.finish(queue.take().await.key, Then::After(SECOND * 60));
        let start = Instant::now();
        assert_eq!((queue.take().await.key, start.elapsed()), (1, SECOND * 60));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_key_is_lost_or_runs_twice_at_once(steps in prop::collection::vec((0..6u8, 0..4u8), 0..80)) {
            let (mut state, mut now) = (State::new(), Instant::now());
            let (mut owed, mut running) = (HashSet::new(), HashSet::new());
            for (step, key) in steps {
                now += Duration::from_millis(3);
                match step {
                    0 | 1 => {
                        state.add(key, if step == 0 { Fresh } else { Background }, now);
                        owed.insert(key);
                    }
                    2 | 3 => {
                        if let Ok(job) = state.take(now) {
                            prop_assert!(owed.remove(&job.key), "ran without being added");
                            prop_assert!(running.insert(job.key), "ran twice at once");
                        }
                    }
                    4 if running.remove(&key) => state.finish(key, Then::Rest, now),
                    5 if running.remove(&key) => {
                        state.finish(key, Then::Retry(Duration::ZERO), now);
                        owed.insert(key);
                    }
                    _ => {}
                }
            }
            running.into_iter().for_each(|key| state.finish(key, Then::Rest, now));
            let left = drain(&mut state, now + LONGEST_RETRY);
            prop_assert_eq!(left.len(), owed.len());
            prop_assert_eq!(HashSet::from_iter(left), owed);
        }
    }
}
