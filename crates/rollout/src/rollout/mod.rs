//! The Rollout controller's shell: what wakes it, and the order of its writes.

mod decide;
mod metadata;
mod observe;
mod targets;

use std::sync::Arc;

use fairlead_api::kuberik::{Rollout, RolloutGate};
use fairlead_flux::{IMAGE_POLICIES, IMAGE_REPOSITORIES};
use fairlead_oci::Lookups;
use fairlead_runtime::{Cluster, Context, Controller, Error, Event, Failure, Key, Next, View};
use fairlead_schedule::{Labelled, NAMESPACES, ROLLOUTS, SCHEDULES};
use jiff::Timestamp;
use serde_json::json;
use tokio::time::Instant;

use self::{
    decide::{Decision, decide},
    metadata::Gathered,
    observe::Observer,
    targets::TARGETS,
};
use crate::{
    finish_pass,
    health::freshness::Freshness,
    health::selection::{
        BY_NAMESPACE_LABELS, CHECKS, COVERAGE, COVERAGE_BY_BUCKET, Check, Coverage, candidate_rollouts,
    },
};

pub(crate) fn controller(freshness: Arc<Freshness>) -> Controller {
    let mut builder = crate::controller_builder("rollout", View::<Rollout>::all())
        .reads(IMAGE_POLICIES.clone())
        .reads(IMAGE_REPOSITORIES.clone())
        .reads(COVERAGE.clone())
        .reads(ROLLOUTS.clone())
        .watches(View::<RolloutGate>::all(), |gate, cluster| {
            [cluster.key(gate.metadata.namespace.as_deref(), &gate.spec.rollout_ref.name)]
        })
        .watches(CHECKS.clone(), |check, cluster| rollouts_selecting(check, cluster))
        .watches(NAMESPACES.clone(), |namespace, cluster| {
            let rollouts = cluster.store(&COVERAGE).peek();
            [
                rollouts.keys(Some(&namespace.name)),
                rollouts.lookup_keys(&COVERAGE_BY_BUCKET, BY_NAMESPACE_LABELS),
            ]
            .concat()
        });
    for view in TARGETS.iter() {
        builder = builder.watches(view.clone(), |targets, cluster| {
            targets
                .iter()
                .map(|target| cluster.key(Some(&target.namespace), &target.rollout))
                .collect::<Vec<_>>()
        });
    }
    for view in SCHEDULES.iter() {
        builder = builder.watches(view.clone(), |schedule, cluster| {
            let Some(schedule) = schedule else { return Vec::new() };
            let rollouts = cluster.store(&ROLLOUTS).peek().list(schedule.namespace.as_deref()).items;
            rollouts
                .iter()
                .filter(|rollout| schedule.may_select(rollout))
                .map(|r| key(r, cluster))
                .collect::<Vec<_>>()
        });
    }

    let lookups = Arc::new(Lookups::default());
    let for_cleanup = lookups.clone();
    builder
        .on_deleted(move |context| {
            for_cleanup.request_all(&context, &[]);
            async { Ok(()) }
        })
        .reconcile(move |rollout, context| reconcile(rollout, context, lookups.clone(), freshness.clone()))
}

fn key(object: &Labelled, cluster: &Cluster) -> Key {
    cluster.key(Some(&object.namespace), &object.name)
}

fn rollouts_selecting(check: &Check, cluster: &Cluster) -> Vec<Key> {
    let selects = |coverage: &&Arc<Coverage>| {
        coverage
            .selection
            .as_ref()
            .is_some_and(|selection| selection.may_select(&check.id.namespace, &check.id.labels))
    };
    let candidates = candidate_rollouts(&check.id, &cluster.store(&COVERAGE).peek());
    candidates.iter().filter(selects).map(|coverage| key(&coverage.rollout, cluster)).collect()
}

async fn reconcile(
    rollout: Rollout,
    context: Context,
    lookups: Arc<Lookups>,
    freshness: Arc<Freshness>,
) -> Result<Next, Failure> {
    let mut observer = Observer::new(&context);
    let policy = observer.policy(&rollout).await;
    let metadata = match metadata::gather(&rollout, policy.as_ref().ok(), &lookups, &context).await {
        Gathered::Ready(metadata) => metadata,
        Gathered::Wait(delay) => return Ok(Next::after(delay)),
    };
    let read_at = Instant::now();
    let mut observed = observer.observe_all(rollout, policy, metadata).await;
    let ours = observed.checks.iter().flatten().filter(|check| check.is_ours);
    let stale: Vec<_> = ours
        .map(|check| key(&check.id, context.cluster()))
        .filter(|check| !freshness.is_fresh(check, read_at))
        .collect();
    observed.checks_are_fresh = stale.is_empty();

    let mut decision = decide(&observed, Timestamp::now());
    if let Some(writes) = &decision.writes {
        observed.written = Some(writes.perform(context.cluster()).await);
        decision = decide(&observed, Timestamp::now());
    }
    if decision.awaits_fresh_checks {
        stale.iter().for_each(|check| freshness.refresh(check, read_at, &context));
    }
    let wake_at = decision.wake_at;
    store(decision, &observed.rollout, &context).await?;
    let failed_write = observed.written.and_then(Result::err).map(Failure::from);
    finish_pass(&context, wake_at, failed_write.or(observer.transient_error.map(Failure::from)))
}

/// Writes status before annotations, so that a one-time annotation is removed only once its effect is stored. Each
/// Event is emitted after the write that it reports.
async fn store(decision: Decision, rollout: &Rollout, context: &Context) -> Result<(), Error> {
    let Decision { status, mut events, annotations, target_events, contested, .. } = decision;
    let rollout = context.write_status(rollout, &status).await?;
    let annotated = match annotations {
        Some(patch) => {
            context.patch(&rollout, json!({ "metadata": { "annotations": patch } })).await.map(drop)
        }
        None => Ok(()),
    };
    match &annotated {
        Ok(()) => {
            events.extend(target_events);
            for target in contested {
                let manager = target.manager(context.cluster()).await;
                events.push(decide::contested_warning(&target, manager.as_deref()));
            }
        }
        Err(error) if error.is_conflict() || error.is_transient() || error.is_not_found() => {}
        Err(error) => events
            .push(Event::warning("RolloutFailed", format!("The annotations cannot be updated: {error}"))),
    }
    for event in events {
        tracing::info!(reason = event.reason(), detail = event.message(), "event");
        context.record_later(&rollout, event).await;
    }
    annotated
}
