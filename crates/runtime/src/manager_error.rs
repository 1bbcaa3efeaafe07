//! The error of a manager, which its webhook server also returns.

use std::{io, time::Duration};

/// Why a [`Manager`](crate::Manager) did not start, or did not stop cleanly.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ManagerError {
    /// Two controllers have the same name.
    #[error("two controllers are named {0:?}, so their logs and metrics would mix; rename one")]
    DuplicateController(String),
    /// A controller was built with settings that cannot work.
    #[error("the controller {name:?} cannot run: {cause}")]
    #[non_exhaustive]
    InvalidController {
        /// The controller's name.
        name: String,
        /// What is wrong, and what to do.
        cause: String,
    },
    /// The manager was given a member of some fleet as its local cluster.
    #[error("the cluster {0:?} is a member of a fleet; make a manager's own with Cluster::connect")]
    NotLocal(String),
    /// A controller was launched after the manager had stopped.
    #[error("the manager has stopped")]
    Stopped,
    /// The webhooks were built with settings that cannot work.
    #[error("the webhooks cannot be served: {0}")]
    InvalidWebhooks(String),
    /// The certificate of the metrics endpoint or of the webhooks cannot be used.
    #[error("a server's certificate cannot be loaded: {0}")]
    Certificate(String),
    /// A listener or a signal handler could not be set up.
    #[error("the process cannot listen")]
    Listen(#[from] io::Error),
    /// The leader's Lease, or a replica's own, was not renewed in time. Running passes were cancelled, and the process
    /// should exit.
    #[error("lost the Lease {lease}: {cause}")]
    #[non_exhaustive]
    LeadershipLost {
        /// The Lease's namespace and name.
        lease: String,
        /// The last error of the renewal.
        cause: String,
    },
    /// Passes were still running at the end of the shutdown grace period, and were cancelled.
    #[error("reconciles were still running {0:?} after shutdown began, and were cancelled")]
    ShutdownTimedOut(Duration),
}
