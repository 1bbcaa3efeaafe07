//! Carries out one FleetRollout's task in one cluster, in that member's own queue.
//!
//! [`reconcile`] decides, and reaches the cluster only through [`MemberApi`](member_api::MemberApi). [`Connection`] is
//! that API on a real cluster. All that it reports is read from the API server, as the rollout's account. Watches only
//! trigger the next read.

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
mod member_api;
mod parts;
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
pub(crate) use self::{
    checks::ControlReplies,
    controller::{SharedState, controller},
    queue::TaskQueue,
    watches::WatchRights,
};
#[cfg(test)]
pub(crate) use self::{
    checks::{CheckResults, CheckStates, Subject},
    digests::Unresolved,
    field::{Field, Object},
    jobs::BeforeOutcome,
    member_api::MemberApi,
    parts::{Change, Part},
    reconcile::observe,
    rights::Right,
    snapshot::Read,
};

fn user(namespace: &str, account: &str) -> String {
    format!("system:serviceaccount:{namespace}:{account}")
}
