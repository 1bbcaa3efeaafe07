//! A canary: a temporary copy of a Deployment that runs the release, and the Services and weights that give it traffic.
//!
//! The copy keeps the Pods' labels, so that policies and monitors apply to it. The user's Service therefore selects both
//! sides, and the route is given two Services that select one side each.
//!
//! # Guarantees
//!
//! - Each change follows from what the cluster has now, so the operator may die between any two.
//! - No Service is changed or deleted while the route gives it weight.
//! - The copy is created first and deleted last. Its annotation says what else there is to remove.

mod manifests;
mod plan;
mod preflight;
mod read;
mod route;
mod routing;
#[cfg(test)]
mod tests;

pub(super) use self::{
    manifests::Names,
    plan::{StepGoal, promote, remove, step},
    preflight::{Unready, prepare},
    read::{Found, canary_of, find, read_workload},
    routing::{AgeTracker, StepStatus},
};
use super::parts::{Change, Part, name_of};
