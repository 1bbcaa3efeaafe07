//! Bounds the passes in each member, and in all members together. A pass holds its objects in memory, and competes for
//! the CPU.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use fairlead_runtime::slots::{Slot, Slots};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The limit for each priority. A pass mostly waits for its member, with up to ten requests in a row.
const PASSES_IN_ALL: usize = 256;
const PASSES_IN_A_MEMBER: usize = 16;

/// Passes of one priority never wait for those of another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Priority {
    /// A revert, or a verified cluster whose watch has fired.
    Urgent,
    /// A cluster that has the release. Thousands of others may wait to be read.
    Release,
    Other,
}

pub(crate) struct TaskQueue {
    /// By priority.
    slots: [Slots; 3],
    /// By the member's name in the fleet. Each lives as long as a pass waits or runs there.
    members: Mutex<HashMap<(String, Priority), Weak<Semaphore>>>,
}

impl Default for TaskQueue {
    fn default() -> Self {
        Self { slots: [PASSES_IN_ALL; 3].map(Slots::new), members: Mutex::default() }
    }
}

impl TaskQueue {
    /// Waits for a permit of the member, which the pass keeps until it ends, and then for a slot.
    pub(super) async fn wait_for_turn(
        &self,
        member: &str,
        priority: Priority,
    ) -> (Option<OwnedSemaphorePermit>, Slot<'_>) {
        let permit = self.permits_for(member, priority).acquire_owned().await.ok();
        let slots = &self.slots[priority as usize];
        match priority {
            Priority::Urgent => (permit, slots.slot().await),
            Priority::Release | Priority::Other => (permit, slots.spare_slot().await),
        }
    }

    fn permits_for(&self, member: &str, priority: Priority) -> Arc<Semaphore> {
        let mut members = self.members.lock();
        if members.len() == members.capacity() {
            members.retain(|_, permits| permits.strong_count() > 0);
            // Doubling the capacity keeps these sweeps rare.
            let live = members.len();
            members.reserve(live);
        }
        let known = members.entry((member.to_owned(), priority)).or_default();
        let permits = known.upgrade().unwrap_or_else(|| Arc::new(Semaphore::new(PASSES_IN_A_MEMBER)));
        *known = Arc::downgrade(&permits);
        permits
    }

    /// Whether passes have to wait for the CPU.
    pub(crate) fn is_full(&self) -> bool {
        self.slots.iter().any(Slots::is_full)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::timeout;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_busy_member_holds_up_neither_another_nor_its_own_urgent_task() {
        let queue = TaskQueue::default();
        let try_turn = async |member, priority| {
            timeout(Duration::from_secs(1), queue.wait_for_turn(member, priority)).await.ok()
        };
        let mut running = Vec::new();
        while let Some(turn) = try_turn("oslo", Priority::Other).await {
            running.push(turn);
        }
        assert_eq!(running.len(), PASSES_IN_A_MEMBER);
        assert!(try_turn("oslo", Priority::Urgent).await.is_some());
        assert!(try_turn("bergen", Priority::Other).await.is_some());
        running.pop();
        assert!(try_turn("oslo", Priority::Other).await.is_some());
    }
}
