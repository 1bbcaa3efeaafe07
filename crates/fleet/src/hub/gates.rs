//! Reads the RolloutGates that name a FleetRollout.

use fairlead_api::kuberik::RolloutGate;
use fairlead_runtime::{Context, Error, View};
use kube::{ResourceExt, core::ApiResource};

use crate::step::Gate;

/// The gate, and the name of the rollout that it holds. `None` for a gate that only a Rollout can have.
pub(crate) fn gate_of(object: &RolloutGate) -> Option<(String, Gate)> {
    let gate = Gate {
        name: object.name_any(),
        is_passing: object.spec.passing,
        allowed: object.spec.allowed_versions.clone(),
    };
    object.applies_to_fleet_rollouts().then(|| (object.spec.rollout_ref.name.clone(), gate))
}

/// The status is dropped first, so that a status which cannot be decoded does not make a gate disappear.
fn without_status(mut object: serde_json::Map<String, serde_json::Value>) -> Option<(String, Gate)> {
    object.remove("status");
    gate_of(&serde_json::from_value(object.into()).ok()?)
}

/// The rollout's gates, sorted by name. A change of one runs the pass again.
pub(super) async fn read(context: &Context) -> Result<Vec<Gate>, Error> {
    let view = View::of(ApiResource::erase::<RolloutGate>(&())).project(without_status);
    let all = match context.follow_all(&view).await {
        Err(Error::NotServed(_)) => return Ok(Vec::new()),
        reader => reader?.list(context.key().namespace()).items,
    };
    let own = all.into_iter().flatten().filter(|(rollout, _)| rollout == context.key().name());
    Ok(own.map(|(_, gate)| gate).collect())
}
