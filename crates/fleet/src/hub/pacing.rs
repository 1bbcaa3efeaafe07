//! Spaces out the passes over large rollouts.
//!
//! A pass goes through every member, and each new observation asks for another pass. Without pacing, passes would run
//! back to back and take the CPU from the tasks.

use std::{collections::HashMap, future::poll_fn, pin::pin, sync::Arc, time::Duration};

use fairlead_runtime::Key;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, Semaphore, SemaphorePermit},
    time::{Instant, sleep_until},
};

/// Passes are spaced by this multiple of their CPU time, which leaves most of the CPU to the tasks.
const SPACING: u32 = 4;
/// A pass over fewer members costs too little to be kept waiting.
const MIN_PACED_MEMBERS: usize = 100;
/// The longest delay that spacing adds to a pass. With more rollouts than fit into it, passes take more of the CPU.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const CONCURRENT_PASSES: usize = 16;

/// What a rollout's last pass took.
#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    pub(super) members: usize,
    pub(super) cpu: Duration,
}

/// Runs a pass, and also returns how long it kept a thread busy.
pub(super) async fn measure<T>(pass: impl Future<Output = T>) -> (T, Duration) {
    let mut pass = pin!(pass);
    let mut busy = Duration::ZERO;
    let outcome = poll_fn(|context| {
        let began = Instant::now();
        let poll = pass.as_mut().poll(context);
        busy += began.elapsed();
        poll
    })
    .await;
    (outcome, busy)
}

pub(crate) struct Pacing {
    next_turn: Mutex<Instant>,
    passes: Semaphore,
    /// By the FleetRollout's key.
    skip_signals: Mutex<HashMap<Key, Arc<Notify>>>,
}

impl Default for Pacing {
    fn default() -> Self {
        Self {
            next_turn: Mutex::new(Instant::now()),
            passes: Semaphore::new(CONCURRENT_PASSES),
            skip_signals: Mutex::default(),
        }
    }
}

impl Pacing {
    /// Waits until the next pass may begin. The caller holds the permit until the pass ends.
    pub(super) async fn wait_for_turn(&self, rollout: &Key, cost: Cost) -> Option<SemaphorePermit<'_>> {
        let skip_signal = self.skip_signals.lock().entry(rollout.clone()).or_default().clone();
        let in_order = async {
            if cost.members >= MIN_PACED_MEMBERS {
                sleep_until(self.reserve(cost.cpu)).await;
            }
            self.passes.acquire().await.ok()
        };
        tokio::select! {
            biased;
            () = skip_signal.notified() => None,
            permit = in_order => permit,
        }
    }

    fn reserve(&self, cpu: Duration) -> Instant {
        let now = Instant::now();
        let mut next_turn = self.next_turn.lock();
        let turn = (*next_turn).clamp(now, now + LONGEST_WAIT);
        *next_turn = turn + cpu.saturating_mul(SPACING).min(LONGEST_WAIT);
        turn
    }

    /// Lets the rollout's waiting pass, or else its next, begin at once.
    pub(crate) fn skip_wait(&self, rollout: &Key) {
        if let Some(skip_signal) = self.skip_signals.lock().get(rollout) {
            skip_signal.notify_one();
        }
    }

    pub(super) fn forget(&self, rollout: &Key) {
        self.skip_signals.lock().remove(rollout);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_large_rollout_waits_for_its_turn_unless_a_cluster_has_failed() {
        let pacing = Pacing::default();
        let rollout = Key::new("", Some("shop"), "web");
        let wait = async |members| {
            let began = Instant::now();
            let _ = pacing.wait_for_turn(&rollout, Cost { members, cpu: Duration::from_millis(100) }).await;
            began.elapsed().as_millis()
        };
        assert_eq!([wait(10_000).await, wait(10_000).await, wait(3).await], [0, 400, 0]);
        pacing.skip_wait(&rollout);
        assert_eq!([wait(10_000).await, wait(10_000).await], [0, 400]);
    }
}
