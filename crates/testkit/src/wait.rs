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

/// Like [`eventually`], with a timeout of your choice. The longer the timeout, the less often `check` is called.
///
/// # Panics
///
/// After `timeout`, with `what` and the last `Err`.
#[expect(clippy::panic, reason = "failing the test is its purpose")]
pub async fn eventually_within<T, E: Debug>(
    timeout: Duration,
    what: &str,
    mut check: impl AsyncFnMut() -> Result<T, E>,
) -> T {
    let deadline = Instant::now() + timeout;
    let mut pause = Duration::from_millis(5);
    loop {
        // A check may outlast the deadline by 15 s, so that the last one can still report what it saw.
        match timeout_at(deadline + Duration::from_secs(15), check()).await {
            Ok(Ok(value)) => return value,
            Ok(Err(_)) if Instant::now() < deadline => sleep(pause).await,
            Ok(Err(last)) => panic!("waited {timeout:?} for {what}; last saw {last:#?}"),
            Err(_) => panic!("waited {timeout:?} for {what}; the check itself hangs"),
        }
        pause = (pause * 2).min(timeout / 600);
    }
}
