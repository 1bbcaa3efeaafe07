//! The FleetRollout controller. Each pass reads the inputs, takes a step, stores its writes, and dispatches the tasks.

mod collector;
mod conflicts;
mod deletion;
mod edits;
pub(crate) mod gates;
mod metrics;
mod observe;
mod pacing;
mod placement;
mod registries;
mod release;
mod runs;
mod series;
mod status;
mod store;
mod upstream;

use std::{collections::HashMap, sync::Arc, time::Duration};

use fairlead_api::fleet::{
    CANARY_FINALIZER, FleetRecord, FleetRecordPage, FleetRollout, FleetRolloutStatus, FleetRun, Phase,
    ROLLOUT_LABEL,
};
use fairlead_runtime::{
    Backoff, Context, Controller, ControllerBuilder, Error, Event, Failure, Key, Next, Objects, Progress,
    View,
    conditions::{Stamp, find},
};
use jiff::Timestamp;
use kube::{ResourceExt, core::PartialObjectMeta};
use parking_lot::Mutex;

use self::{edits::Managers, pacing::Cost, registries::Registries, runs::Runs, store::Store};
pub(crate) use self::{metrics::Metrics, pacing::Pacing};
use crate::{
    COMPONENT, Role, members,
    record::conditions,
    step::{self, Inputs, Observation, Stage, Timers},
};

/// How often to take a step while a timeout or a bake is running, since no event marks their end.
const TICK: Duration = Duration::from_secs(1);
/// How often to take a step otherwise, so that the entries of clusters that have left expire.
const SLOW_TICK: Duration = Duration::from_secs(3600);

struct Hub {
    role: Arc<Role>,
    registries: Arc<Registries>,
    states: Mutex<HashMap<Key, RolloutState>>,
}

/// What one pass leaves for the next.
#[derive(Default)]
struct RolloutState {
    /// The FleetRollout's UID.
    uid: Option<String>,
    store: Store,
    timers: Timers,
    managers: Managers,
    /// Whether every earlier FleetRun is known to have its final status.
    are_runs_closed: bool,
    is_being_deleted: bool,
    cost: Cost,
}

pub(crate) fn builder() -> ControllerBuilder<Objects<FleetRollout>> {
    Controller::of("fleetrollout", View::<FleetRollout>::all())
}

pub(crate) fn controllers(
    builder: ControllerBuilder<Objects<FleetRollout>>,
    role: &Arc<Role>,
) -> [Controller; 3] {
    let registries = Arc::new(Registries::new(builder.handle()));
    let hub = Arc::new(Hub { role: role.clone(), registries: registries.clone(), states: Mutex::default() });
    let gone = hub.clone();
    let deleting = hub.clone();
    let rollouts = builder
        // A pass reads this same view, so it sees the request that woke it.
        .owns(View::<FleetRun>::all())
        .watches(View::<PartialObjectMeta<FleetRecord>>::all(), |record, cluster| {
            [cluster.key(record.metadata.namespace.as_deref(), &record.name_any())]
        })
        .watches(View::<PartialObjectMeta<FleetRecordPage>>::all(), |page, cluster| {
            Some(cluster.key(page.metadata.namespace.as_deref(), page.labels().get(ROLLOUT_LABEL)?))
        })
        .reads(members::info_view(members::sveltos_clusters()))
        .component(COMPONENT)
        // Most workers wait in `Pacing`, which limits how many passes run at once.
        .workers(1024)
        .backoff(Backoff::doubling(Duration::from_millis(10), Duration::from_secs(5)))
        .optional_finalizer(CANARY_FINALIZER, move |rollout, context| {
            deleting.clone().finalize(rollout, context)
        })
        .on_deleted(move |context| {
            gone.forget(context.key());
            async { Ok(()) }
        })
        .reconcile(move |rollout, context| hub.clone().wait_and_reconcile(rollout, context));
    [rollouts, registries.controller(), collector::controller()]
}

impl Hub {
    fn forget(&self, rollout: &Key) {
        self.role.dispatch_tasks(rollout, Vec::new());
        self.role.tasks.lock().remove(rollout);
        self.role.observed_rollouts.lock().remove(rollout);
        self.states.lock().remove(rollout);
        self.role.pacing.forget(rollout);
        self.role.metrics.forget(rollout);
    }

    fn take_state(&self, key: &Key, rollout: &FleetRollout) -> RolloutState {
        let known = self.states.lock().remove(key).filter(|state| state.uid == rollout.metadata.uid);
        known.unwrap_or_else(|| RolloutState { uid: rollout.uid(), ..RolloutState::default() })
    }

    fn observations(&self, rollout: &Key) -> HashMap<String, Arc<Observation>> {
        self.role.tasks.lock().get(rollout).map(|tasks| tasks.observations()).unwrap_or_default()
    }

    async fn finalize(self: Arc<Self>, rollout: FleetRollout, context: Context) -> Result<Progress, Failure> {
        self.role.following.wait_until_leader().await;
        let mut state = self.take_state(context.key(), &rollout);
        let outcome = self.remove_canaries(&rollout, &mut state, &context).await;
        self.states.lock().insert(context.key().clone(), state);
        Ok(outcome?)
    }

    async fn wait_and_reconcile(
        self: Arc<Self>,
        rollout: FleetRollout,
        context: Context,
    ) -> Result<Next, Failure> {
        let key = context.key();
        self.role.following.wait_until_leader().await;
        if rollout.metadata.deletion_timestamp.is_some() {
            self.forget(key);
            return Ok(Next::on_change());
        }
        let cost = self.states.lock().get(key).map(|state| state.cost).unwrap_or_default();
        let _turn = self.role.pacing.wait_for_turn(key, cost).await;
        // The FleetRollout may have been paused during the wait. A deletion brings a pass of its own.
        let latest = context.read(&View::<FleetRollout>::all()).await?.get(key.namespace(), key.name())?;
        match latest.filter(|latest| latest.metadata.deletion_timestamp.is_none()) {
            Some(latest) => Box::pin(self.reconcile(latest, &context)).await,
            None => Ok(Next::on_change()),
        }
    }

    async fn reconcile(&self, rollout: FleetRollout, context: &Context) -> Result<Next, Failure> {
        let key = context.key();
        let mut state = self.take_state(key, &rollout);
        let (outcome, cpu) = pacing::measure(self.pass(&rollout, &mut state, context)).await;
        state.cost.cpu = cpu;
        self.states.lock().insert(key.clone(), state);
        if let Err(error) = &outcome
            && !error.is_retryable()
        {
            let status = status::for_storage_error(&rollout, error);
            self.publish(&rollout, &status, context).await?;
        }
        Ok(outcome?)
    }

    async fn pass(
        &self,
        rollout: &FleetRollout,
        state: &mut RolloutState,
        context: &Context,
    ) -> Result<Next, Error> {
        let key = context.key();
        let RolloutState { store, timers, managers, are_runs_closed, cost, .. } = state;
        let mut runs = Runs::read(rollout, context).await?;
        store.refresh(rollout, &runs, context).await?;
        let head = &store.record().head;
        let mut inputs = observe::inputs(rollout, head.run.as_ref(), &self.role, context).await?;
        cost.members = inputs.members.len();
        managers.refresh(rollout, context).await;
        inputs.edits = managers.edits(rollout);
        let release = release::find(rollout, head, &inputs, (&self.role, &self.registries), context).await;
        inputs.release.clone_from(&release.version);
        inputs.origin = release.origin.clone().unwrap_or_else(|| managers.version_author(rollout));
        inputs.upstream.clone_from(&release.upstream);
        inputs.requests = runs.requests(head.run.as_ref())?;
        inputs.last_run_number = runs.last_number();
        inputs.observations = self.observations(key);
        inputs.now = Timestamp::now();
        inputs.adjust_holds(head.run.as_ref());

        let step = step::step(store.record(), &inputs, timers);
        let has_written = !step.writes.is_empty();
        *are_runs_closed &= step.ended.is_none();
        for write in step.writes {
            store.write(write, context).await?;
        }
        let record = store.record();
        // A FleetRun only reports and takes requests, so an error here must not keep a rollback's tasks from the
        // clusters.
        let reported = runs.report(record, &step.message, &inputs, context).await;
        let fleet_run = reported.clone().unwrap_or_else(|_| runs.reference(record));
        let mut tasks = step::tasks(record, &inputs, fleet_run);
        let finalizer_result =
            context.set_finalizer(rollout, CANARY_FINALIZER, step::may_have_canaries(record)).await;
        if finalizer_result.is_err() && !rollout.finalizers().iter().any(|name| name == CANARY_FINALIZER) {
            tasks.retain(|task| task.canary.as_ref().is_none_or(|canary| canary.stage == Stage::Remove));
        }
        self.role.dispatch_tasks(key, tasks);
        reported?;
        let rollout = &finalizer_result?;
        if !*are_runs_closed {
            runs.close_earlier(record, step.ended, context).await?;
            *are_runs_closed = true;
        }

        // While the release's source has yet to answer, an idle rollout keeps its status, since there may be a new
        // release.
        let is_idle = record.head.run.as_ref().is_some_and(|run| run.phase.is_over())
            && rollout.status.as_ref().and_then(|status| status.phase).is_some_and(Phase::is_over);
        if !(release.is_pending && is_idle) {
            let status = status::build(rollout, record, &step.message, &inputs, &release, Stamp::of(rollout));
            self.publish(rollout, &status, context).await?;
            if step::has_read_all(record, &inputs) {
                self.role.observed_rollouts.lock().insert(key.clone());
            }
        }
        self.role.metrics.show_clusters(key, record);
        runs.prune(record, context).await?;
        Ok(next_pass(has_written, store, &inputs))
    }

    /// Writes the status, updates the metrics, and records an Event for each change.
    async fn publish(
        &self,
        rollout: &FleetRollout,
        status: &FleetRolloutStatus,
        context: &Context,
    ) -> Result<(), Error> {
        context.write_status(rollout, status).await?;
        let earlier = rollout.status.clone().unwrap_or_default();
        let is_stalled = find(&status.conditions, "Stalled").is_some_and(|stalled| stalled.status == "True");
        self.role.metrics.show_phase(context.key(), status.phase.unwrap_or_default(), is_stalled);
        if let Some(phase) =
            status.phase.filter(|_| status.phase != earlier.phase || status.run != earlier.run)
        {
            let is_bad =
                matches!(phase, Phase::RollingBack | Phase::RolledBack | Phase::Halted | Phase::Partial);
            let event = if is_bad { Event::warning } else { Event::normal };
            context.record(rollout, &event(phase.to_string(), status.message.clone())).await;
        }
        for type_ in [conditions::IN_SYNC, conditions::HEALTHY] {
            let Some(now) = find(&status.conditions, type_).filter(|now| now.status == "False") else {
                continue;
            };
            if find(&earlier.conditions, type_).is_none_or(|before| before.reason != now.reason) {
                context.record(rollout, &Event::warning(now.reason.clone(), now.message.clone())).await;
            }
        }
        Ok(())
    }
}

/// A step that wrote may have left more to do.
fn next_pass(has_written: bool, store: &Store, inputs: &Inputs) -> Next {
    if has_written {
        Next::after(Duration::ZERO)
    } else if step::has_running_timer(store.record(), inputs) {
        Next::after(TICK)
    } else {
        Next::after(SLOW_TICK)
    }
}
