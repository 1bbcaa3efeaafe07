//! How long a leader may go on writing.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Shared by a manager's clusters. A process that was frozen may run a worker before it notices that its Lease has
/// run out, so each write looks for itself.
#[derive(Clone, Default)]
pub(crate) struct Term(Arc<Mutex<Option<Instant>>>);

impl Term {
    /// `None` is for ever, as without an election.
    pub(crate) fn end_at(&self, end: Option<Instant>) {
        *self.0.lock() = end;
    }

    pub(super) fn is_over(&self) -> bool {
        self.0.lock().is_some_and(|end| end <= Instant::now())
    }
}
