use std::time::{Duration, SystemTime};

/// How long to wait before trying again.
///
/// ```
/// # use std::time::Duration;
/// # use fairlead_runtime::Backoff;
/// let patient = Backoff::doubling(Duration::from_secs(1), Duration::from_secs(300));
/// let brief = Backoff::fixed(Duration::from_secs(2)).jitter(0.0).attempts(5);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    jitter: f64,
    attempts: Option<u32>,
}

const JITTER: f64 = 0.25;

impl Backoff {
    /// Waits `first`, then twice as long after each further failure, up to `longest`. The attempts are unlimited.
    pub const fn doubling(first: Duration, longest: Duration) -> Self {
        Self { first, longest, jitter: JITTER, attempts: None }
    }

    /// Always waits `delay`. The attempts are unlimited.
    pub const fn fixed(delay: Duration) -> Self {
        Self::doubling(delay, delay)
    }

    /// Shortens each wait by a random fraction of up to `share`, which is from 0 to 1. The default is 0.25.
    pub const fn jitter(mut self, share: f64) -> Self {
        self.jitter = if share >= 0.0 { share.min(1.0) } else { 0.0 };
        self
    }

    /// Gives up after this many failed attempts in a row, counting the first. The next attempt then waits until
    /// something changes.
    pub const fn attempts(mut self, attempts: u32) -> Self {
        self.attempts = Some(attempts);
        self
    }

    /// The wait after a failure, given how many failures came before that one.
    pub fn delay(&self, earlier_failures: u32) -> Duration {
        let full = self.first.saturating_mul(2u32.saturating_pow(earlier_failures)).min(self.longest);
        shortened(full.min(LONGEST_DELAY), self.jitter)
    }

    pub(crate) fn gives_up(&self, earlier_failures: u32) -> bool {
        self.attempts.is_some_and(|attempts| earlier_failures.saturating_add(1) >= attempts)
    }
}

/// Caps delays so that an `Instant` cannot overflow. A caller that is woken early asks again.
pub(crate) const LONGEST_DELAY: Duration = Duration::from_secs(365 * 24 * 3600);

/// A random duration from three quarters of `delay` to all of it, so that clients that failed together drift apart.
pub(crate) fn jittered(delay: Duration) -> Duration {
    shortened(delay, JITTER)
}

/// Lengthens `delay` so that it ends on a multiple of `step` on the wall clock. Timers that end together wake the
/// process once, which takes far less CPU than waking it for each.
pub fn aligned_to_clock(delay: Duration, step: Duration) -> Duration {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    delay.saturating_add(time_to_multiple(now.saturating_add(delay), step))
}

fn time_to_multiple(time: Duration, step: Duration) -> Duration {
    let past = time.as_nanos().checked_rem(step.as_nanos()).unwrap_or_default();
    step.saturating_sub(Duration::from_nanos_u128(past))
}

fn shortened(delay: Duration, share: f64) -> Duration {
    delay.saturating_sub(delay.mul_f64(fastrand::f64() * share))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn delay_cap_jitter_and_attempts_are_settings() {
        let seconds = |backoff: Backoff| [0, 1, 2, 99].map(|failures| backoff.delay(failures).as_secs());
        assert_eq!(seconds(Backoff::doubling(SECOND, SECOND * 3).jitter(0.0)), [1, 2, 3, 3]);
        assert_eq!(seconds(Backoff::fixed(SECOND * 7).jitter(f64::NAN)), [7; 4]);
        assert!(Backoff::fixed(Duration::MAX).jitter(9.0).delay(0) <= LONGEST_DELAY);

        let gives_up = |backoff: Backoff| [0, 1, 2, u32::MAX].map(|failures| backoff.gives_up(failures));
        assert_eq!(gives_up(Backoff::fixed(SECOND).attempts(3)), [false, false, true, true]);
        assert_eq!(gives_up(Backoff::fixed(SECOND)), [false; 4]);
    }

    #[test]
    fn aligned_timers_end_together_and_never_early() {
        let millis = Duration::from_millis;
        let ends = [1001, 1250, 1499].map(|end| millis(end) + time_to_multiple(millis(end), millis(500)));
        assert_eq!(ends, [millis(1500); 3]);
        assert_eq!(aligned_to_clock(millis(7), Duration::ZERO), millis(7));
    }
}
