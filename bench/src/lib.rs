//! The marker is a small Pod controller that is written once on each library, to compare the libraries. This is the
//! reconcile that the Rust versions share. `go/main.go` does the same.

use std::{
    env,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, SystemTime},
};

use k8s_openapi::api::core::v1::Pod;

/// How many Pods each marker reconciles at once.
pub const WORKERS: u16 = 4;

/// Microseconds on the clock that the markers and the benchmark share.
pub fn now() -> u128 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros()
}

/// Sleeps for `MARKER_WORK` milliseconds. Prints a timestamp for each Pod with the annotation `ping: MARKER_PING`,
/// after the first call, and after call number `MARKER_PODS`.
pub async fn mark(pod: &Pod) {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    static SETTINGS: LazyLock<(usize, usize, Option<String>)> = LazyLock::new(|| {
        let number = |name| env::var(name).ok().and_then(|text| text.parse().ok()).unwrap_or(0);
        (number("MARKER_PODS"), number("MARKER_WORK"), env::var("MARKER_PING").ok())
    });
    let (pods, work, ping) = &*SETTINGS;
    if pod.metadata.annotations.as_ref().and_then(|all| all.get("ping")) == ping.as_ref() {
        println!("ping {}", now());
    }
    if *work > 0 {
        tokio::time::sleep(Duration::from_millis(*work as u64)).await;
    }
    match CALLS.fetch_add(1, Ordering::Relaxed) + 1 {
        1 => println!("first {}", now()),
        calls if calls == *pods => println!("all {}", now()),
        _ => {}
    }
}
