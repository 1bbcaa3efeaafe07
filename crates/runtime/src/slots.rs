//! Bounds how much work begins at once, without letting work that hangs hold up the rest.

use std::{pin::pin, time::Duration};

use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout_at},
};

pub use crate::backoff::aligned_to_clock;

/// Work that takes longer is waiting for a server, and gives up its slot.
pub(crate) const SLOT_TIME: Duration = Duration::from_secs(1);
/// A timer that lags by more than this shows that tasks wait for the CPU. More work would then only take more memory.
const MAX_TIMER_LAG: Duration = Duration::from_millis(10);
/// While the CPU is busy, a slot can be held for this many periods of [`SLOT_TIME`].
const MAX_SLOT_TIMES: u32 = 5;
/// How many tasks may yield at once. With only one, a thread that stays busy could keep all new work from the other
/// threads.
const MAX_YIELDING: usize = 2;

/// A queue for slots, which are given out in order.
#[derive(Debug)]
pub struct Slots {
    slots: Semaphore,
    /// Held by tasks that have a slot and are yielding to the runtime's other tasks.
    yielding: Semaphore,
}

/// The right to begin one piece of work.
#[derive(Debug)]
pub struct Slot<'a>(Option<SemaphorePermit<'a>>);

impl Slots {
    /// Choose just enough slots to keep the CPU busy. Any more only make all other tasks wait longer for the CPU.
    pub fn new(slots: usize) -> Self {
        Self { slots: Semaphore::new(slots), yielding: Semaphore::new(MAX_YIELDING) }
    }

    /// Waits for a slot. Safe to cancel.
    pub async fn slot(&self) -> Slot<'_> {
        // The semaphore is never closed.
        Slot(self.slots.acquire().await.ok())
    }

    /// As [`slot`](Self::slot), but lets running work go first. When the CPU is the bottleneck, few tasks then run at
    /// once, so urgent work does not queue behind them.
    pub async fn spare_slot(&self) -> Slot<'_> {
        let slot = self.slot().await;
        let _permit = self.yielding.acquire().await;
        // tokio resumes a task that yields only after those that are ready, or after some dozens of them.
        tokio::task::yield_now().await;
        slot
    }

    /// Whether new work has to wait.
    pub fn is_full(&self) -> bool {
        self.slots.available_permits() == 0
    }
}

impl Slot<'_> {
    /// Runs `work` to completion. The slot is released after a second, or a little later if the CPU is busy.
    pub async fn run<T>(self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        for _ in 0..MAX_SLOT_TIMES {
            let deadline = Instant::now() + SLOT_TIME;
            match timeout_at(deadline, &mut work).await {
                Ok(outcome) => return outcome,
                Err(_) if deadline.elapsed() <= MAX_TIMER_LAG => break,
                Err(_) => {}
            }
        }
        drop(self.0);
        work.await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
    };

    use futures::{FutureExt, future::join_all};
    use tokio::{task::JoinSet, time::sleep};

    use super::*;

    const SLOTS: usize = 3;

    #[tokio::test(start_paused = true)]
    async fn work_keeps_its_slot_while_timers_are_late() {
        let slots = Slots::new(1);
        let mut work = pin!(slots.slot().await.run(std::future::pending::<()>()));
        for (time, is_full) in [(Duration::ZERO, true), (SLOT_TIME * 3 / 2, true), (SLOT_TIME, false)] {
            tokio::time::advance(time).await;
            assert!(work.as_mut().now_or_never().is_none());
            assert_eq!(slots.is_full(), is_full);
        }
    }

    #[tokio::test]
    async fn spare_slots_let_work_end_before_more_begins() {
        static SHARED_SLOTS: LazyLock<Slots> = LazyLock::new(|| Slots::new(100));
        static UNDER_WAY: AtomicUsize = AtomicUsize::new(0);
        let work = async || {
            let _slot = SHARED_SLOTS.spare_slot().await;
            let others = UNDER_WAY.fetch_add(1, Ordering::Relaxed);
            tokio::spawn(async {}).await.unwrap();
            UNDER_WAY.fetch_sub(1, Ordering::Relaxed);
            others + 1
        };
        let at_once = JoinSet::from_iter((0..100).map(|_| work())).join_all().await;
        assert!(at_once.iter().all(|count| *count < 10), "{at_once:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn work_waits_for_a_slot_but_not_for_the_end_of_work_that_hangs() {
        for (length, wait) in [(SLOT_TIME / 4, SLOT_TIME / 4), (SLOT_TIME * 60, SLOT_TIME)] {
            let slots = Slots::new(SLOTS);
            let start = Instant::now();
            let work = async |_| {
                let slot = slots.slot().await;
                let waited = start.elapsed();
                slot.run(sleep(length)).await;
                (waited, start.elapsed())
            };
            let times = join_all((0..=SLOTS).map(work)).await;
            assert_eq!(times[SLOTS - 1..], [(Duration::ZERO, length), (wait, wait + length)]);
        }
    }
}
