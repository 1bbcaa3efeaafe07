//! Carries out one FleetRollout's task in one cluster, in that member's own queue.
//!
//! [`reconcile`] decides, and reaches the cluster only through [`MemberApi`]. [`Connection`] is that API on a real
//! cluster. All that it reports is read from the API server, as the rollout's account. Watches only trigger the
//! next read.

mod canary;
mod checks;
mod connection;
mod controller;
mod deployers;
mod desired;
mod digests;
mod field;
mod inspect;
pub(crate) mod jobs;
mod queue;
mod reconcile;
mod refusals;
mod review;
mod rights;
mod snapshot;
mod unblock;
mod unused;
mod watches;

use self::connection::Connection;
pub use self::inspect::{Inspection, inspect};
#[cfg(test)]
pub(crate) use self::{
    canary::{Change, Part},
    checks::{CheckStates, Checked, Subject},
    connection::MemberApi,
    digests::Unresolved,
    field::{Field, Object},
    jobs::BeforeOutcome,
    reconcile::observe,
    rights::Right,
    snapshot::Read,
};
pub(crate) use self::{
    checks::ControlReplies, controller::controller, queue::TaskQueue, reconcile::TaskState,
    watches::WatchRights,
};

fn user(namespace: &str, account: &str) -> String {
    format!("system:serviceaccount:{namespace}:{account}")
}
