//! When this process last judged each check of the class `kustomization`.
//!
//! An unchanged verdict is not written, so a stored `Healthy` does not say how old it is: after a restart or
//! an outage it may predate a failure. A Rollout therefore has its checks judged again before it relies on them.

use std::{collections::HashMap, time::Duration};

use fairlead_runtime::{Context, Key, Waker};
use parking_lot::Mutex;
use tokio::time::Instant;

const MAX_AGE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Freshness(Mutex<HashMap<Key, Record>>);

#[derive(Default)]
struct Record {
    /// When the check's verdict was last stored, and the waker that has it judged again.
    judged: Option<(Instant, Waker)>,
    /// The Rollouts that wait for the next verdict.
    waiting: HashMap<Key, Waker>,
}

impl Freshness {
    /// Records that the check of `context` has just had its verdict stored.
    pub(crate) fn mark_judged(&self, context: &Context) {
        let judged = Some((Instant::now(), context.waker()));
        self.replace(context.key(), Some(Record { judged, waiting: HashMap::new() }));
    }

    pub(crate) fn forget(&self, check: &Key) {
        self.replace(check, None);
    }

    fn replace(&self, check: &Key, record: Option<Record>) {
        let mut records = self.0.lock();
        let before = records.remove(check);
        records.extend(record.map(|record| (check.clone(), record)));
        before.iter().flat_map(|before| before.waiting.values()).for_each(Waker::wake);
    }

    /// Whether a read of the check that began at `read_at` showed a recent verdict.
    pub(crate) fn is_fresh(&self, check: &Key, read_at: Instant) -> bool {
        let judged = self.0.lock().get(check).and_then(|record| Some(record.judged.as_ref()?.0));
        judged.is_some_and(|judged| judged <= read_at && read_at - judged < MAX_AGE)
    }

    /// Wakes the check's controller, and wakes the Rollout of `context` once the check is judged. `read_at` is as for
    /// [`Self::is_fresh`].
    pub(crate) fn refresh(&self, check: &Key, read_at: Instant, context: &Context) {
        let mut records = self.0.lock();
        let record = records.entry(check.clone()).or_default();
        match &record.judged {
            Some((judged, _)) if *judged > read_at => return context.waker().wake(),
            Some((_, waker)) => waker.wake(),
            // The check's first pass is already queued.
            None => {}
        }
        record.waiting.insert(context.key().clone(), context.waker());
    }
}
