use std::{fmt::Debug, time::Duration};

use tokio::time::{Instant, sleep, timeout_at};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// Calls `check` until it returns `Ok`, and returns that value.
///
/// # Panics
///
/// After 60 s, with `what` and the last `Err`. Return what you saw as the error, and the failure explains itself.
pub async fn eventually<T, E: Debug>(what: &str, check: impl AsyncFnMut() -> Result<T, E>) -> T {
    eventually_within(DEFAULT_TIMEOUT, what, check).await
}

/// [`eventually`], for outcomes that take longer, such as a kubelet's back-offs. It checks less often.
///
/// # Panics
///
/// After `patience`, with `what` and the last `Err`.
#[expect(clippy::panic, reason = "failing the test is its purpose")]
pub async fn eventually_within<T, E: Debug>(
    patience: Duration,
    what: &str,
    mut check: impl AsyncFnMut() -> Result<T, E>,
) -> T {
    let deadline = Instant::now() + patience;
    let mut pause = Duration::from_millis(5);
    loop {
        // A little longer, so that the last check can still say what it saw.
        match timeout_at(deadline + Duration::from_secs(15), check()).await {
            Ok(Ok(value)) => return value,
            Ok(Err(_)) if Instant::now() < deadline => sleep(pause).await,
            Ok(Err(last)) => panic!("waited {patience:?} for {what}; last saw {last:#?}"),
            Err(_) => panic!("waited {patience:?} for {what}; the check itself hangs"),
        }
        pause = (pause * 2).min(patience / 600);
    }
}
