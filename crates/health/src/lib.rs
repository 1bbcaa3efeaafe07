//! Judges the health of workloads, and of the objects that deploy them, by what they do over time.
//!
//! One snapshot cannot tell a good release from a bad one. A container without a readiness probe is ready between its
//! crashes, and one that has recovered keeps its `restartCount`. So a [`Monitor`] receives a snapshot every few
//! seconds, and remembers what it saw. It does no I/O and reads no clock.
//!
//! # Guarantees
//!
//! - A workload is [`State::Healthy`] only after its current Pods have stayed ready for the grace period.
//! - Evidence of failure outranks missing evidence, and missing evidence is never healthy.
//! - A new monitor needs nothing from an earlier one. It may take longer to find a failure.
//!
//! This crate is a part of the operator, and has no stable API.

mod baseline;
mod container_history;
mod deployer;
mod faults;
mod flux;
mod inventory;
mod monitor;
mod object;
mod pod;
mod pod_history;
mod snapshot;
#[cfg(test)]
mod tests;
mod workload;
mod workload_history;

use std::{sync::Arc, time::Duration};

use fairlead_api::fleet::KnownFault;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::{
    deployer::{Deployer, Progress, Search},
    faults::known_faults,
    flux::{Kustomization, Repository, is_transient},
    inventory::{InvalidEntry, Item},
    monitor::{KustomizationHealth, Monitor},
    object::Object,
    pod::{Pod, split_image},
    snapshot::{Deployed, Inventory, Observed, Snapshot},
    workload::{Pods, Revision, RevisionManifest, TEMPLATE_HASH, Workload, WorkloadKind},
};

/// How healthy something is. The worst comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum State {
    /// The release has rolled out, and has stayed ready.
    Healthy,
    /// The release has rolled out and is ready, but has not yet been ready for the grace period.
    Stabilizing,
    /// The release is rolling out while an autoscaler adds Pods, so no timeout applies.
    Scaling,
    /// There is no evidence that the release is good or bad.
    Unknown,
    /// Something fails, but in the same way as before the release.
    FailingAsBefore,
    /// The release cannot be judged, or will not roll out, until a person acts.
    Blocked,
    /// The release is rolling out.
    Progressing,
    /// Something is failing, and may still recover.
    Degraded,
    /// The release has failed.
    Failed,
}

/// A state with its cause.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Health {
    /// The state.
    pub state: State,
    /// The cause of the state. It is empty for [`State::Healthy`].
    pub message: String,
}

impl Health {
    /// Nothing is wrong.
    pub const HEALTHY: Self = Self { state: State::Healthy, message: String::new() };

    /// A state with its cause.
    pub fn new(state: State, message: impl Into<String>) -> Self {
        Self { state, message: message.into() }
    }

    /// Puts the object's name in front of the message.
    fn prefixed(self, name: &str) -> Self {
        match self.state {
            State::Healthy => self,
            state => Self::new(state, format!("{name}: {}", self.message)),
        }
    }
}

/// The settings and the earlier findings by which a release is judged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    /// How long Pods must stay ready, and how long a new container may fail.
    pub grace: Duration,
    /// How long a running container may take to become ready.
    pub timeout: Duration,
    /// The release's tag. A container that runs it is never taken for a sidecar.
    pub release: String,
    /// Whether the release changes nothing but an image, so that it cannot make a Pod unschedulable.
    pub changes_only_image: bool,
    /// What was wrong before the release.
    pub known_faults: Arc<[KnownFault]>,
    /// Whether an earlier monitor found the release healthy.
    pub was_healthy: bool,
}

/// The time from `earlier` to `later`, or zero if that would be negative.
pub fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    earlier.duration_until(later).try_into().unwrap_or_default()
}
