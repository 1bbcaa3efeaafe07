//! The next changes to a canary, from what the cluster has of it now. No I/O.
//!
//! ```text
//! a step     Services → all weight to the stable Service → Pods → endpoints → the step's weight
//! promotion  the rest of the weight to the user's Service → the stable Service goes → the targets are set → removal
//! removal    the canary's weight to 0 → its Pods go → the route as it was → the Services and the Deployment go
//! ```
//!
//! Whatever follows a change of the route waits until its gateways have seen that, and then for `settle`.

use std::time::Duration;

use fairlead_health::State;
use fairlead_runtime::merge_patch;
use serde_json::{Value, json};

use super::{
    Change, Found, Names, Part,
    manifests::has_same_template,
    route::{self, Acceptance, MAX_WEIGHT, Split},
    routing::{Ages, PROPAGATION_DELAY, Routing, StepStatus},
};
use crate::step::Removal;

/// How long a gateway that says nothing keeps a canary's Pods from being stopped.
const SILENT_GATEWAY_TIMEOUT: Duration = Duration::from_secs(30);

pub(in crate::target) struct StepGoal {
    pub(in crate::target) weight: u8,
    /// The canary's Deployment, without replicas.
    pub(in crate::target) manifest: Value,
    /// Whether the existing canary Deployment has the release in its containers.
    pub(in crate::target) has_release: bool,
    pub(in crate::target) stable_replicas: usize,
    /// The canary's health. `Failed` also stands for a failed check.
    pub(in crate::target) health: State,
    /// Whether the canary may get no more weight or Pods than it has.
    pub(in crate::target) is_held: bool,
}

pub(in crate::target) struct StepPlan {
    pub(in crate::target) changes: Vec<Change>,
    pub(in crate::target) status: StepStatus,
    /// Whether the canary has traffic to be judged by, if not yet all of this step's.
    pub(in crate::target) is_serving: bool,
}

fn count(number: &Value) -> usize {
    number.as_u64().and_then(|number| usize::try_from(number).ok()).unwrap_or(0)
}

fn replicas(found: &Found) -> usize {
    found.deployment.as_ref().map_or(0, |deployment| count(&deployment["spec"]["replicas"]))
}

fn deployment_change(goal: &StepGoal, found: &Found, replicas: usize) -> Option<Change> {
    let mut wanted = goal.manifest.clone();
    wanted["spec"]["replicas"] = replicas.into();
    let Some(stored) = &found.deployment else { return Some(Change::Create(Part::Deployment, wanted)) };
    let mut patch = json!({ "spec": { "replicas": replicas } });
    if !goal.has_release || !has_same_template(stored, &wanted) {
        patch["spec"]["template"] =
            merge_patch(&stored["spec"]["template"], &wanted["spec"]["template"]).unwrap_or(json!({}));
        patch["metadata"]["annotations"] = wanted["metadata"]["annotations"].take();
    } else if stored["spec"]["replicas"] == replicas {
        return None;
    }
    Some(Change::patch(Part::Deployment, stored, patch))
}

pub(in crate::target) fn step(goal: &StepGoal, names: &Names<'_>, found: &Found, ages: Ages) -> StepPlan {
    let removing = |status| StepPlan { changes: remove(names, found, ages).0, status, is_serving: false };
    if found.deployment.is_none() && goal.is_held {
        return removing(held());
    }
    match Routing::new(names, found, ages) {
        None if names.canary.traffic.is_none() => step_by_pods(goal, found),
        Some(routing) if !routing.backends.fit(routing.route) => removing(StepStatus::Unavailable(format!(
            "{} has a weight over {MAX_WEIGHT}, which cannot be split; scale its weights down",
            names.route()
        ))),
        Some(routing) if routing.backends.are_used(routing.route) && found.service.is_some() => {
            weighted_step(goal, &routing)
        }
        _ => removing(StepStatus::Unavailable(format!(
            "{} or its Service {} is gone, or has no weight",
            names.route(),
            names.service()
        ))),
    }
}

fn held() -> StepStatus {
    StepStatus::Settling("it waits until the run may go on".into())
}

fn capacity(ready: usize, wanted: usize) -> StepStatus {
    StepStatus::Unavailable(format!("{ready} of the canary's {wanted} Pods are ready"))
}

/// A step without a route. The canary's share of all Pods is as near to the weight as whole Pods allow.
fn step_by_pods(goal: &StepGoal, found: &Found) -> StepPlan {
    let weight = usize::from(goal.weight.min(99));
    let needed = ((goal.stable_replicas * weight * 2 + 100 - weight) / (2 * (100 - weight))).max(1);
    let wanted = match goal.health {
        State::Failed => 0,
        _ if goal.is_held => needed.min(replicas(found)),
        _ => needed,
    };
    let ready =
        found.deployment.as_ref().map_or(0, |deployment| count(&deployment["status"]["readyReplicas"]));
    let changes = Vec::from_iter(deployment_change(goal, found, wanted));
    let status = match changes.is_empty() && ready >= needed {
        true => StepStatus::AtWeight,
        false if goal.is_held && wanted < needed => held(),
        false => capacity(ready, needed),
    };
    StepPlan { changes, status, is_serving: ready > 0 }
}

fn weighted_step(goal: &StepGoal, routing: &Routing<'_>) -> StepPlan {
    let Routing { found, split, ages, .. } = *routing;
    let needed = (goal.stable_replicas * usize::from(goal.weight)).div_ceil(100).max(1);
    let ready = routing.ready_canaries();
    let can_serve = goal.health < State::Degraded && goal.has_release && ready > 0;
    let has_capacity = goal.health == State::Healthy && ready >= needed;
    let weight = match can_serve {
        true if has_capacity && !goal.is_held => goal.weight,
        true => split.canary.min(goal.weight),
        false => 0,
    };
    let may_begin =
        ages.stable.min(ages.route) >= PROPAGATION_DELAY.min(routing.settle) && goal.health != State::Failed;
    let is_split = found.deployment.is_some() && routing.can_use_stable() && (split.is_whole() || may_begin);
    let wanted = if is_split { Split::at(weight) } else { Split::NONE };

    // The user's Service would give new Pods traffic, so they wait until the route has left it.
    let route_change = routing.change_to(wanted);
    let is_in_effect = is_split && route_change.is_none() && routing.unsettled().is_none();
    let scale = match goal.health {
        State::Failed if !is_split => 0,
        _ if is_in_effect && !goal.is_held => needed.max(replicas(found)),
        _ => replicas(found),
    };
    let status = match (routing.other_manager(), route::acceptance(routing.route)) {
        _ if found.stable_hash.is_none() => StepStatus::Unavailable(format!(
            "Deployment {} is rolling out or has no Pod, so its traffic cannot be split",
            routing.names.canary.deployment
        )),
        _ if !routing.can_use_stable() => StepStatus::Unavailable(format!(
            "the Service {} has no ready endpoint",
            routing.names.stable_service()
        )),
        (Some(manager), _) if replicas(found) > 0 && (!is_split || route_change.is_some()) => {
            StepStatus::Reset(manager)
        }
        _ if !is_split || route_change.is_some() => routing.settling(),
        (_, Acceptance::Rejected(why)) if ages.route >= PROPAGATION_DELAY => StepStatus::Rejected(why),
        _ if let Some(unsettled) = routing.unsettled() => unsettled,
        (_, Acceptance::Pending | Acceptance::Rejected(_)) => {
            StepStatus::Unavailable(format!("no gateway has accepted {}", routing.names.route()))
        }
        _ if weight == goal.weight => StepStatus::AtWeight,
        _ if goal.is_held => held(),
        _ => capacity(ready, needed),
    };
    let mut changes = Vec::from_iter(route_change);
    changes.extend(deployment_change(goal, found, scale));
    changes.extend(routing.service_changes());
    StepPlan { changes, status, is_serving: is_split && split.canary > 0 && weight > 0 }
}

/// Gives the stable Pods' share back to the user's Service, which will have the Deployment's new Pods too. Returns what
/// the Deployment's update must wait for.
pub(in crate::target) fn promote(
    names: &Names<'_>,
    found: &Found,
    ages: Ages,
    health: State,
) -> (Vec<Change>, Option<String>) {
    let routing = Routing::new(names, found, ages);
    let change = routing.as_ref().and_then(|routing| {
        let can_serve =
            health < State::Degraded && routing.ready_canaries() > 0 && routing.backends.fit(routing.route);
        let canary = if can_serve { routing.split.canary } else { 0 };
        routing.change_to(Split { stable: 0, canary })
    });
    let Some(stable) = &found.stable else { return (Vec::from_iter(change), None) };
    let wait =
        routing.and_then(|routing| change.as_ref().map(|_| routing.settling()).or(routing.unsettled()));
    match wait {
        Some(status) => (Vec::from_iter(change), Some(status.into_message())),
        None => (vec![Change::delete(Part::Service, &stable.service)], None),
    }
}

pub(in crate::target) fn remove(names: &Names<'_>, found: &Found, ages: Ages) -> (Vec<Change>, Removal) {
    let under_way = |changes, status: StepStatus| (changes, Removal::UnderWay(status.into_message()));
    let routing = Routing::new(names, found, ages);
    let mut unsettled = None;
    if let Some(routing) = &routing {
        // Until its Pods are gone, the user's Service would still send to the canary.
        let avoids_canary = found.has_pods
            && routing.split.is_whole()
            && routing.can_use_stable()
            && routing.backends.fit(routing.route);
        if let Some(change) = routing.change_to(if avoids_canary { Split::at(0) } else { Split::NONE }) {
            return under_way(vec![change], routing.settling());
        }
        unsettled = routing.unsettled().filter(|_| found.stable.is_some() || found.canary.is_some());
    }
    let waits_for_gateway =
        routing.as_ref().is_some_and(|routing| ages.route < routing.settle + SILENT_GATEWAY_TIMEOUT);
    let stopping = StepStatus::Settling("the canary's Pods are stopping".into());
    match (&found.deployment, unsettled) {
        (_, Some(unsettled)) if waits_for_gateway || replicas(found) == 0 => {
            return under_way(Vec::new(), unsettled);
        }
        (Some(deployment), _) if replicas(found) > 0 => {
            let change = Change::patch(Part::Deployment, deployment, json!({ "spec": { "replicas": 0 } }));
            return under_way(vec![change], stopping);
        }
        _ if found.has_pods => return under_way(Vec::new(), stopping),
        _ => {}
    }
    let services = found
        .stable
        .iter()
        .chain(&found.canary)
        .map(|backend| Change::delete(Part::Service, &backend.service));
    let mut changes = Vec::from_iter(
        services.chain(found.deployment.iter().map(|one| Change::delete(Part::Deployment, one))),
    );
    if changes.is_empty() {
        return (changes, Removal::Done);
    }
    changes.splice(..0, routing.and_then(|routing| routing.drop_field_ownership()));
    (changes, Removal::UnderWay("the canary is being deleted".into()))
}
