//! Spaces out the restarts of all workloads, first come first served. No I/O.

use std::time::{Duration, Instant};

/// A slot that is not used this soon expires, or late workloads would all restart at once.
const GRACE: Duration = Duration::from_secs(1);

pub(super) struct RateLimiter {
    spacing: Duration,
    next_free: Option<Instant>,
}

impl RateLimiter {
    pub(super) fn new(spacing: Duration) -> Self {
        Self { spacing, next_free: None }
    }

    /// Reserves a slot unless `slot` holds one, and returns the time until it. The caller keeps `slot` between
    /// reconciles.
    pub(super) fn reserve(&mut self, slot: &mut Option<Instant>, now: Instant) -> Duration {
        slot.take_if(|slot| *slot + GRACE < now);
        let slot = slot.get_or_insert_with(|| {
            let free = self.next_free.map_or(now, |free| free.max(now));
            self.next_free = Some(free + self.spacing);
            free
        });
        slot.saturating_duration_since(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turns_are_spaced_out_and_kept_but_not_saved_up() {
        let mut rate_limiter = RateLimiter::new(Duration::from_secs(10));
        let start = Instant::now();
        let mut slots = [None; 3];
        let mut waits = |seconds| {
            slots
                .each_mut()
                .map(|slot| rate_limiter.reserve(slot, start + Duration::from_secs(seconds)).as_secs())
        };
        assert_eq!(waits(0), [0, 10, 20]);
        assert_eq!(waits(1), [0, 9, 19]);
        assert_eq!(waits(100), [0, 10, 20]);
    }
}
