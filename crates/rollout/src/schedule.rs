//! RolloutSchedule and ClusterRolloutSchedule: a gate on each selected Rollout that follows the clock.

use std::collections::BTreeMap;

use fairlead_api::kuberik::{RolloutGate, keys};
use fairlead_runtime::{
    Context, Controller, Error, Failure, Index, Next, View, conditions::Stamp, names::label_value,
};
use fairlead_schedule::{NAMESPACES, Plan, ROLLOUTS, Schedule, ScheduleKind, Step, namespace_labels};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, PostParams, Preconditions},
};

use crate::{COMPONENT, finish_pass};

/// Indexes a gate by the schedule that its labels name, and by the UID of its controlling owner.
static GATES_BY_SCHEDULE: Index<RolloutGate> = Index::new(|gate| {
    let owners = gate.owner_references().iter().filter(|owner| owner.controller == Some(true));
    let labelled = schedule_labels(gate).map(|(kind, name)| format!("{kind}/{name}"));
    owners.map(|owner| owner.uid.clone()).chain(labelled).collect()
});

fn schedule_labels(gate: &RolloutGate) -> Option<(&String, &String)> {
    gate.labels().get(keys::SCHEDULE_KIND).zip(gate.labels().get(keys::SCHEDULE_NAME))
}

pub(crate) fn controller<K: ScheduleKind>(name: &str) -> Controller {
    /// The schedules whose scope includes a namespace.
    fn schedules_covering<K: ScheduleKind>(
        namespace: &str,
        cluster: &fairlead_runtime::Cluster,
    ) -> Vec<fairlead_runtime::Key> {
        let mut schedules = cluster.store(&View::<K>::all()).peek().keys(None);
        schedules.retain(|schedule| schedule.namespace().is_none_or(|own| own == namespace));
        schedules
    }
    crate::controller_builder(name, View::<K>::all())
        .owns(View::<RolloutGate>::all())
        .watches(View::<RolloutGate>::all(), |gate, cluster| {
            let Some((_, name)) = schedule_labels(gate).filter(|(kind, _)| **kind == K::kind(&())) else {
                return Vec::new();
            };
            let mut schedules = schedules_covering::<K>(&gate.namespace().unwrap_or_default(), cluster);
            schedules.retain(|schedule| label_value(schedule.name()) == *name);
            schedules
        })
        .watches(ROLLOUTS.clone(), |rollout, cluster| schedules_covering::<K>(&rollout.namespace, cluster))
        .watches(NAMESPACES.clone(), |namespace, cluster| schedules_covering::<K>(&namespace.name, cluster))
        .reconcile(reconcile::<K>)
}

async fn reconcile<K: ScheduleKind>(object: K, context: Context) -> Result<Next, Failure> {
    let schedule = Schedule::parse(&object);
    if schedule.terminating {
        // The garbage collector is removing its gates.
        return Ok(Next::on_change());
    }
    let stored = object.status().cloned().unwrap_or_default();
    let now = Timestamp::now();
    let stamp = Stamp::new(object.meta().generation, now);

    let (status, failure) = match plan(&schedule, &context, now).await {
        Ok(Plan { steps, matching }) => {
            let (gates, failure) = apply_steps(steps, &context).await?;
            (schedule.status(stored.conditions, stamp, (&gates, matching), failure.as_deref(), now), failure)
        }
        // A failed read deletes no gate, so the stored list and count are still right.
        Err(error) => {
            let failure = format!("The gates cannot be checked: {error}");
            let mut status = schedule.status(stored.conditions, stamp, (&[], 0), Some(&failure), now);
            status.managed_gates = stored.managed_gates;
            status.matching_rollouts = stored.matching_rollouts;
            (status, Some(failure))
        }
    };
    context.write_status(&object, &status).await?;
    finish_pass(&context, schedule.next_boundary(now), failure.map(Failure::from))
}

async fn plan(schedule: &Schedule, context: &Context, now: Timestamp) -> Result<Plan, Error> {
    let scope = schedule.namespace.as_deref();
    let rollouts = context.read(&ROLLOUTS).await?.list(scope);
    if let Some(unreadable) = rollouts.undecodable.into_iter().next() {
        return Err(unreadable.into());
    }
    let candidates = || rollouts.items.iter().filter(|rollout| schedule.may_select(rollout));
    let mut namespaces = BTreeMap::new();
    for rollout in candidates() {
        if schedule.needs_namespace_labels() && !namespaces.contains_key(&rollout.namespace) {
            namespaces
                .insert(rollout.namespace.clone(), namespace_labels(context, &rollout.namespace).await?);
        }
    }

    let stored = context.read(&View::<RolloutGate>::all()).await?;
    let labelled = format!("{}/{}", schedule.owner.kind, label_value(&schedule.owner.name));
    let mut keys = stored.lookup_keys(&GATES_BY_SCHEDULE, &labelled);
    keys.extend(stored.lookup_keys(&GATES_BY_SCHEDULE, &schedule.owner.uid));
    keys.retain(|key| scope.is_none() || key.namespace() == scope);
    // A gate that has lost its labels and its owner still has its name.
    keys.extend(
        candidates()
            .map(|rollout| context.cluster().key(Some(&rollout.namespace), &schedule.gate_name(rollout))),
    );
    keys.sort();
    keys.dedup();
    let gates = keys.iter().filter_map(|key| stored.get(key.namespace(), key.name()).transpose());
    Ok(schedule.plan(&rollouts.items, &namespaces, gates.collect::<Result<_, _>>()?, now))
}

/// Returns the gates that exist afterwards, and what failed. One gate's failure does not stop the others.
async fn apply_steps(
    steps: Vec<(RolloutGate, Step)>,
    context: &Context,
) -> Result<(Vec<RolloutGate>, Option<String>), Error> {
    let writes = steps.into_iter().map(|(gate, step)| async move {
        let outcome = write(&gate, &step, context).await;
        (gate, step, outcome)
    });
    let mut gates = Vec::new();
    let mut failures = Vec::new();
    let outcomes: Vec<_> = stream::iter(writes.collect::<Vec<_>>()).buffered(8).collect().await;
    for (gate, step, outcome) in outcomes {
        match &outcome {
            // A conflict only means that the cache was stale, so retry without reporting it in status.
            Err(error) if error.is_conflict() => return Err(error.clone()),
            Err(error) => {
                let namespace = gate.namespace().unwrap_or_default();
                failures
                    .push(format!("the gate of Rollout {namespace}/{}: {error}", gate.spec.rollout_ref.name));
            }
            Ok(()) => {}
        }
        if !matches!((step, outcome), (Step::Create, Err(_)) | (Step::Delete, Ok(()))) {
            gates.push(gate);
        }
    }
    let failure = failures.first().map(|first| match failures.len() {
        1 => format!("Cannot write {first}"),
        count => format!("Cannot write {count} gates, among them {first}"),
    });
    Ok((gates, failure))
}

async fn write(gate: &RolloutGate, step: &Step, context: &Context) -> Result<(), Error> {
    let api =
        || Api::<RolloutGate>::namespaced(context.cluster().client(), &gate.namespace().unwrap_or_default());
    match step {
        Step::Keep => Ok(()),
        Step::Patch(patch) => context.patch(gate, patch.clone()).await.map(drop),
        Step::Create => {
            let params = PostParams { field_manager: Some(COMPONENT.to_owned()), dry_run: false };
            Ok(api().create(&params, gate).await.map(drop)?)
        }
        Step::Delete => {
            let preconditions =
                Some(Preconditions { uid: gate.uid(), resource_version: gate.resource_version() });
            let deleted =
                api().delete(&gate.name_any(), &DeleteParams { preconditions, ..Default::default() }).await;
            deleted
                .map(drop)
                .map_err(Error::from)
                .or_else(|error| if error.is_not_found() { Ok(()) } else { Err(error) })
        }
    }
}
