//! The time that this process has watched go by. Time that it was down or frozen counts for nothing.

use std::{collections::HashMap, time::Duration};

use fairlead_health::between;
use jiff::Timestamp;

/// Steps come every second while anything is timed, so a longer gap was not watched.
const LONGEST_TICK: Duration = Duration::from_secs(5);

/// Those of one run.
#[derive(Default)]
pub(crate) struct Clocks {
    last: Option<Timestamp>,
    /// Since the step before.
    pub(super) elapsed: Duration,
    /// When bake time was last put in the record.
    pub(super) checkpoint: Option<Timestamp>,
    pub(super) clusters: HashMap<String, Clock>,
}

/// One cluster's, in its present state.
#[derive(Default)]
pub(super) struct Clock {
    pub(super) unhealthy: Duration,
    pub(super) unknown: Duration,
    /// Which of the two the step before found it to be.
    pub(super) running: Option<Trouble>,
    /// Bake time that is not in the record yet, and up to when it has been counted.
    pub(super) baked: Duration,
    pub(super) baked_until: Option<Timestamp>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Trouble {
    Unhealthy,
    Unknown,
}

impl Clocks {
    pub(super) fn tick(&mut self, now: Timestamp) {
        self.elapsed =
            self.last.replace(now).map_or(Duration::ZERO, |last| between(last, now).min(LONGEST_TICK));
    }
}

impl Clock {
    /// Counts the time since the last step if that found the same, and returns the total.
    pub(super) fn count(&mut self, was: Option<Trouble>, trouble: Trouble, elapsed: Duration) -> Duration {
        self.running = Some(trouble);
        let total = if trouble == Trouble::Unhealthy { &mut self.unhealthy } else { &mut self.unknown };
        *total += if was == Some(trouble) { elapsed } else { Duration::ZERO };
        *total
    }
}
