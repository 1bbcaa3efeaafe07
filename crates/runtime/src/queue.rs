//! The work queue of one controller in one cluster.
//!
//! A key waits once, however often it is added, and runs at the earliest turn that any of those gave it.
//! Fresh work goes first, without starving the rest, and equals go in the order they became ready. A key
//! never runs twice at once: added while it runs, it runs once more afterwards.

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
const MAX_OVERTAKES: u8 = 9;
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

/// When a key may run, and a number that makes its place in a line unique.
type Place = (Instant, u64);

struct State<K> {
    /// A key can have a place in each line: a timer keeps its turn when a resync comes along, and a resync
    /// does not borrow the timer's priority.
    waiting: HashMap<K, [Option<Place>; 2]>,
    /// Per priority, the waiting keys that are not running.
    lines: [BTreeMap<Place, K>; 2],
    running: HashMap<K, (Priority, Instant)>,
    failures: HashMap<K, u32>,
    added: u64,
    /// Fresh jobs taken in a row while background work was ready.
    overtakes: u8,
}

impl<K: Clone + Eq + Hash> State<K> {
    fn new() -> Self {
        let (waiting, lines, running, failures) = Default::default();
        Self { waiting, lines, running, failures, added: 0, overtakes: 0 }
    }

    /// Returns whether the key was not waiting already.
    fn add(&mut self, key: K, priority: Priority, due: Instant) -> bool {
        self.added += 1;
        let places = self.waiting.entry(key.clone()).or_default();
        let new = *places == [None, None];
        let (place, line) = (&mut places[priority as usize], &mut self.lines[priority as usize]);
        if place.is_none_or(|(earlier, _)| due < earlier) {
            if let Some(later) = place.replace((due, self.added)) {
                line.remove(&later);
            }
            if !self.running.contains_key(&key) {
                line.insert((due, self.added), key);
            }
        }
        new
    }

    /// The next job, or else when to ask again.
    fn take(&mut self, now: Instant) -> Result<Job<K>, Option<Instant>> {
        let heads = self.lines.each_ref().map(BTreeMap::first_key_value);
        let ready = |priority| heads[priority as usize].filter(|((due, _), _)| *due <= now);
        let (priority, ((due, _), key)) = match (ready(Priority::Fresh), ready(Priority::Background)) {
            (Some(fresh), background) if background.is_none() || self.overtakes < MAX_OVERTAKES => {
                self.overtakes += u8::from(background.is_some());
                (Priority::Fresh, fresh)
            }
            (_, Some(background)) => {
                self.overtakes = 0;
                (Priority::Background, background)
            }
            (_, None) => return Err(heads.into_iter().flatten().map(|((due, _), _)| *due).min()),
        };
        let job = Job { key: key.clone(), waited: now - *due };
        for (line, place) in self.lines.iter_mut().zip(self.waiting.remove(&job.key).unwrap_or_default()) {
            place.and_then(|place| line.remove(&place));
        }
        self.running.insert(job.key.clone(), (priority, now));
        Ok(job)
    }

    fn finish(&mut self, key: K, then: Then, now: Instant) {
        let Some((priority, _)) = self.running.remove(&key) else { return };
        for (line, place) in self.lines.iter_mut().zip(self.waiting.get(&key).copied().unwrap_or_default()) {
            line.extend(place.map(|place| (place, key.clone())));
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
    fn a_timer_keeps_its_turn_through_a_resync() {
        let (mut state, now) = (State::new(), Instant::now());
        state.add(2, Fresh, now + SECOND);
        state.add(1, Background, now);
        state.add(2, Background, now);
        assert_eq!(drain(&mut state, now + SECOND), [2, 1]);
    }

    #[test]
    fn endless_fresh_work_does_not_starve_the_backlog() {
        let (mut state, now) = (State::new(), Instant::now());
        state.add(1, Fresh, now);
        state.add(2, Background, now);
        let mut run = || {
            let key = state.take(now).unwrap().key;
            state.finish(key, Then::After(Duration::ZERO), now);
            key
        };
        assert_eq!((0..100).position(|_| run() == 2), Some(9));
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
