//! How long a process that holds a Lease may go on writing.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

/// A Lease that a process can hold.
#[derive(Clone, Copy)]
pub(crate) enum Held {
    Leadership,
    /// Its own, as one of the replicas that share the members.
    Membership,
}

/// Shared by a manager's clusters. A process that was frozen may run a worker before it notices that a Lease has
/// run out, so each write looks for itself.
#[derive(Clone, Default)]
pub(crate) struct Term(Arc<Mutex<[Option<Instant>; 2]>>);

impl Term {
    /// `None` is for ever, as without that Lease.
    pub(crate) fn end_at(&self, lease: Held, end: Option<Instant>) {
        self.0.lock()[lease as usize] = end;
    }

    pub(super) fn is_over(&self) -> bool {
        self.0.lock().iter().flatten().any(|end| *end <= Instant::now())
    }
}
