//! How long a process that holds a Lease may go on writing.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

/// A Lease that a process can hold.
#[derive(Clone, Copy)]
pub(crate) enum LeaseKind {
    Leadership,
    /// A replica's own Lease, when replicas share the members.
    Membership,
}

/// Blocks writes once a Lease has expired. All of a manager's clusters share one fence. Every write checks the fence,
/// because a process that was frozen may run a worker before it notices the expiry.
#[derive(Clone, Default)]
pub(crate) struct WriteFence(Arc<Mutex<[Option<Instant>; 2]>>);

impl WriteFence {
    /// `None` means no limit, as when that Lease is not in use.
    pub(crate) fn allow_until(&self, lease: LeaseKind, end: Option<Instant>) {
        self.0.lock()[lease as usize] = end;
    }

    pub(super) fn has_expired(&self) -> bool {
        self.0.lock().iter().flatten().any(|end| *end <= Instant::now())
    }
}
