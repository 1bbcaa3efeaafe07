use std::time::Duration;

use tokio::time::Instant;

/// Allows a burst of requests, and then one for each `spacing`.
pub(crate) struct RateLimiter {
    spacing: Duration,
    burst: u32,
    /// When the requests so far would have finished if they had been evenly spaced.
    until: Option<Instant>,
}

impl RateLimiter {
    pub(crate) fn new(spacing: Duration, burst: u32) -> Self {
        Self { spacing, burst, until: None }
    }

    pub(crate) fn with_same_limits(&self) -> Self {
        Self::new(self.spacing, self.burst)
    }

    /// Counts one more request, and returns how long that request must wait.
    pub(crate) fn wait(&mut self, now: Instant) -> Duration {
        let until = self.until.map_or(now, |until| until.max(now)) + self.spacing;
        self.until = Some(until);
        (until - now).saturating_sub(self.spacing.saturating_mul(self.burst))
    }
}
