//! The work queue of one controller in one cluster.
//!
//! A key is queued once, however often it is added, and runs at the earliest time that was asked for. Fresh work goes
//! first, without starving background work. Keys of equal priority run in the order that they became ready. A key
//! never runs twice at once: if it is added while it runs, it runs once more afterwards.

use std::{
    collections::{BTreeMap, HashMap},
    hash::Hash,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use crate::{Backoff, backoff::LONGEST_DELAY, rate_limiter::RateLimiter};

/// How many fresh jobs may run in a row while background work is ready.
const MAX_OVERTAKES: u8 = 9;
const RETRY_SPACING: Duration = Duration::from_millis(100);
const RETRY_BURST: u32 = 100;

/// How failed keys are tried again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Retries {
    pub(crate) backoff: Backoff,
    /// Whether all keys together are limited to ten retries a second, after a burst.
    pub(crate) is_rate_limited: bool,
}

impl Default for Retries {
    fn default() -> Self {
        Self {
            backoff: Backoff::doubling(Duration::from_millis(5), Duration::from_secs(1000)),
            is_rate_limited: false,
        }
    }
}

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
    pub(crate) is_last_attempt: bool,
}

/// Whether and when a finished job runs again.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Requeue {
    Never,
    After(Duration),
    /// Back off, for at least this long.
    Retry(Duration),
}

/// A queue's state, for the metrics: the ready keys by priority, and the age of each running job.
pub(crate) struct Sample {
    pub(crate) ready: [usize; 2],
    pub(crate) running: Vec<Duration>,
}

/// When a key may run, and a sequence number that makes its position unique.
type Position = (Instant, u64);

struct State<K> {
    /// A key has a separate position for each priority. So a resync neither cancels a timer nor inherits the timer's
    /// priority.
    waiting: HashMap<K, [Option<Position>; 2]>,
    /// Per priority, the waiting keys that are not running.
    by_priority: [BTreeMap<Position, K>; 2],
    running: HashMap<K, (Priority, Instant)>,
    retries: Retries,
    /// How often in a row each key has failed, and the earliest retry that the server allows.
    failures: HashMap<K, (u32, Instant)>,
    rate_limiter: Option<RateLimiter>,
    added: u64,
    /// Fresh jobs taken in a row while background work was ready.
    overtakes: u8,
}

impl<K: Clone + Eq + Hash> State<K> {
    fn new(retries: Retries) -> Self {
        Self {
            waiting: HashMap::new(),
            by_priority: Default::default(),
            running: HashMap::new(),
            retries,
            failures: HashMap::new(),
            rate_limiter: retries.is_rate_limited.then(|| RateLimiter::new(RETRY_SPACING, RETRY_BURST)),
            added: 0,
            overtakes: 0,
        }
    }

    /// Returns whether the key was not waiting already.
    fn add(&mut self, key: K, priority: Priority, due: Instant) -> bool {
        self.added += 1;
        let positions = self.waiting.entry(key.clone()).or_default();
        let new = *positions == [None, None];
        let position = &mut positions[priority as usize];
        let ordered = &mut self.by_priority[priority as usize];
        if position.is_none_or(|(earlier, _)| due < earlier) {
            if let Some(later) = position.replace((due, self.added)) {
                ordered.remove(&later);
            }
            if !self.running.contains_key(&key) {
                ordered.insert((due, self.added), key);
            }
        }
        new
    }

    /// The next job, or else when to ask again.
    fn take(&mut self, now: Instant) -> Result<Job<K>, Option<Instant>> {
        let heads = self.by_priority.each_ref().map(BTreeMap::first_key_value);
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
        let is_last_attempt =
            self.retries.backoff.gives_up(self.failures.get(key).map_or(0, |failed| failed.0));
        let job = Job { key: key.clone(), waited: now - *due, is_last_attempt };
        for (ordered, position) in
            self.by_priority.iter_mut().zip(self.waiting.remove(&job.key).unwrap_or_default())
        {
            if let Some(position) = position {
                ordered.remove(&position);
            }
        }
        self.running.insert(job.key.clone(), (priority, now));
        Ok(job)
    }

    fn finish(&mut self, key: K, requeue: Requeue, now: Instant) {
        let Some((priority, _)) = self.running.remove(&key) else { return };
        for (ordered, position) in
            self.by_priority.iter_mut().zip(self.waiting.get(&key).copied().unwrap_or_default())
        {
            ordered.extend(position.map(|position| (position, key.clone())));
        }
        let failures = self.failures.remove(&key).map_or(0, |failed| failed.0);
        match requeue {
            Requeue::Never => {}
            Requeue::After(delay) => {
                self.add(key, Priority::Fresh, now + delay.min(LONGEST_DELAY));
            }
            Requeue::Retry(at_least) => {
                self.failures.insert(key.clone(), (failures.saturating_add(1), now + at_least));
                let rate_limit_delay =
                    self.rate_limiter.as_mut().map_or(Duration::ZERO, |rate_limiter| rate_limiter.wait(now));
                let delay = self.retries.backoff.delay(failures).max(at_least).max(rate_limit_delay);
                self.add(key, priority, now + delay);
            }
        }
        if self.running.is_empty() {
            self.free_unused();
        }
    }

    /// Frees the empty collections' memory. Each of thousands of members has a queue, which is idle most of the time.
    fn free_unused(&mut self) {
        self.running = HashMap::new();
        self.by_priority.iter_mut().filter(|ordered| ordered.is_empty()).for_each(BTreeMap::clear);
        if self.waiting.is_empty() {
            self.waiting = HashMap::new();
        }
    }

    fn retry_now(&mut self, now: Instant) {
        let failing = self.failures.iter().filter(|(key, _)| !self.running.contains_key(key));
        for (key, allowed) in failing.map(|(key, failed)| (key.clone(), failed.1)).collect::<Vec<_>>() {
            self.add(key, Priority::Background, allowed.max(now));
        }
    }
}

/// Any number of tasks may add; one takes.
pub(crate) struct Queue<K> {
    state: Mutex<State<K>>,
    changed: Notify,
}

impl<K: Clone + Eq + Hash> Queue<K> {
    pub(crate) fn new(retries: Retries) -> Self {
        Self { state: Mutex::new(State::new(retries)), changed: Notify::new() }
    }

    /// Returns whether the key was not waiting already.
    pub(crate) fn add(&self, key: K, priority: Priority) -> bool {
        let new = self.state.lock().add(key, priority, Instant::now());
        self.changed.notify_one();
        new
    }

    pub(crate) fn add_at(&self, key: K, due: Instant) {
        self.state.lock().add(key, Priority::Fresh, due);
        self.changed.notify_one();
    }

    /// Cuts every backoff short, because the cause may be gone.
    pub(crate) fn retry_now(&self) {
        self.state.lock().retry_now(Instant::now());
        self.changed.notify_one();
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

    pub(crate) fn finish(&self, key: K, requeue: Requeue) {
        self.state.lock().finish(key, requeue, Instant::now());
        self.changed.notify_one();
    }

    pub(crate) fn sample(&self) -> Sample {
        let state = self.state.lock();
        let now = Instant::now();
        Sample {
            ready: state.by_priority.each_ref().map(|ordered| ordered.range(..=(now, u64::MAX)).count()),
            running: state.running.values().map(|(_, since)| now - *since).collect(),
        }
    }
}

#[cfg(test)]
mod tests;
