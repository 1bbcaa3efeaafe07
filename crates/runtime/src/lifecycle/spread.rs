//! When a settled object is next reconciled. No I/O.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Resource;

use crate::{backoff::LONGEST_DELAY, conditions::whole_seconds};

/// A kind whose status says when it was settled. See [`Lifecycle::spread`](super::Lifecycle::spread). The methods must
/// create the status if the object has none yet.
pub trait HasSchedule {
    /// The status field for the generation that was last settled.
    fn observed_generation(&mut self) -> &mut Option<i64>;

    /// The status field for the next reconcile time.
    fn next_reconcile_time(&mut self) -> &mut Option<Time>;

    /// The longest that this object may be left alone. The default is 24 hours.
    fn longest_pause(&self) -> Duration {
        Duration::from_secs(24 * 3600)
    }
}

/// The methods of [`HasSchedule`], for code where `K` does not have that bound.
pub(super) struct Spread<K> {
    observed_generation: fn(&mut K) -> &mut Option<i64>,
    next_reconcile_time: fn(&mut K) -> &mut Option<Time>,
    longest_pause: fn(&K) -> Duration,
}

impl<K: HasSchedule> Spread<K> {
    pub(super) fn new() -> Self {
        Self {
            observed_generation: K::observed_generation,
            next_reconcile_time: K::next_reconcile_time,
            longest_pause: K::longest_pause,
        }
    }
}

impl<K: Clone + Resource> Spread<K> {
    /// The object's next reconcile time, if this generation has been settled.
    pub(super) fn scheduled_time(&self, object: &K) -> Option<Timestamp> {
        let mut copy = object.clone();
        let settled = *(self.observed_generation)(&mut copy) == object.meta().generation;
        (self.next_reconcile_time)(&mut copy).take().filter(|_| settled).map(|time| time.0)
    }

    /// Stores and returns the object's next reconcile time. `random` is from 0 up to 1.
    pub(super) fn schedule_next(
        &self,
        object: &mut K,
        generation: Option<i64>,
        at_most: Option<Duration>,
        now: Timestamp,
        random: f64,
    ) -> Timestamp {
        let pause = pause((self.longest_pause)(object), random).min(at_most.unwrap_or(Duration::MAX));
        // With a time in the past, every status write would start another pass.
        let due = whole_seconds(now.checked_add(pause.max(Duration::from_secs(1))).unwrap_or(now));
        *(self.observed_generation)(object) = generation;
        *(self.next_reconcile_time)(object) = Some(Time(due));
        due
    }
}

/// A delay from half of `longest` up to all of it. The delay is in whole minutes, or in seconds if `longest` is under
/// ten minutes.
fn pause(longest: Duration, random: f64) -> Duration {
    let longest = longest.min(LONGEST_DELAY).as_secs();
    let unit = if longest >= 600 { 60 } else { 1 };
    let least = longest.div_ceil(2 * unit);
    let limit = longest / unit;
    Duration::from_secs(unit * (least + (limit.saturating_sub(least) as f64 * random) as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_falls_in_the_second_half_of_any_window() {
        let range = |longest| [0.0, 0.5, 0.999_999].map(|random| pause(longest, random).as_secs());
        assert_eq!(range(Duration::from_secs(86_400)), [720, 1080, 1439].map(|minutes| minutes * 60));
        assert_eq!(range(Duration::from_secs(90)), [45, 67, 89]);
        assert_eq!(range(Duration::from_secs(1)), [1; 3]);
        assert_eq!(range(Duration::ZERO), [0; 3]);
        assert!(pause(Duration::MAX, 0.9) < LONGEST_DELAY);
    }
}
