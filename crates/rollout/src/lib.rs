//! The rollout role: the controllers for `kuberik.com`'s Rollouts, health checks and schedules.
//!
//! Each controller is a pure decision over what was observed and the time, inside a thin shell that reads
//! the cache and performs the writes.
//!
//! This crate is a part of the operator, and has no stable API.

mod health;
mod names;
mod rollout;
mod schedule;
mod time;

use fairlead_api::kuberik::{ClusterRolloutSchedule, RolloutSchedule};
use fairlead_runtime::{
    Cached, Context, Controller, ControllerBuilder, Error, Failure, Next, Objects, Reader, Trigger, View,
};
use jiff::{SignedDuration, Timestamp};

/// The field manager of every write and the source of every event. It is kuberik's name, so that field
/// ownership and alerts carry over.
const COMPONENT: &str = "rollout-controller";

/// Every controller of the role.
pub fn controllers() -> Vec<Controller> {
    let freshness = std::sync::Arc::<health::freshness::Freshness>::default();
    vec![
        rollout::controller(freshness.clone()),
        health::reset::controller(),
        health::kustomization::controller(freshness),
        schedule::controller::<RolloutSchedule>("rolloutschedule"),
        schedule::controller::<ClusterRolloutSchedule>("clusterrolloutschedule"),
    ]
}

fn controller_builder<V: Cached>(
    name: &str,
    objects: impl Into<Trigger<V>>,
) -> ControllerBuilder<Objects<V>> {
    Controller::of(name, objects)
        .component(COMPONENT)
        .workers(16)
        .timeout(std::time::Duration::from_secs(300))
}

/// Reads an optional kind. Returns `None` if its CRD is not installed.
async fn read_if_served<V: Cached>(context: &Context, view: &View<V>) -> Result<Option<Reader<V>>, Error> {
    match context.read(view).await {
        Err(Error::NotServed(_)) => Ok(None),
        reader => reader.map(Some),
    }
}

/// Ends a pass. A failed pass with a deadline is retried within 5 s, because backoff could outlast the deadline.
fn finish_pass(
    context: &Context,
    deadline: Option<Timestamp>,
    failure: Option<Failure>,
) -> Result<Next, Failure> {
    let Some(failure) = failure else { return Ok(deadline.map_or(Next::on_change(), Next::at)) };
    if let Some(deadline) = deadline {
        let left = Timestamp::now().duration_until(deadline).min(SignedDuration::from_secs(5));
        context.wake_after(left.try_into().unwrap_or_default());
    }
    Err(failure)
}
