use std::time::Duration;

/// `first`, doubled once per earlier failure, up to `cap`.
pub(crate) fn doubling(first: Duration, cap: Duration, earlier_failures: u32) -> Duration {
    first.saturating_mul(2u32.saturating_pow(earlier_failures)).min(cap)
}

/// Between three quarters of `delay` and all of it, so that clients that failed together drift apart.
pub(crate) fn jittered(delay: Duration) -> Duration {
    delay.mul_f64(1.0 - fastrand::f64() / 4.0)
}
