//! The FleetRollout controller: observes, takes a step, stores it, and posts the orders.

mod metrics;
mod observe;
mod placement;
mod release;
mod runs;
mod status;

use std::{collections::HashMap, sync::Arc, time::Duration};

use fairlead_api::fleet::{FleetRollout, FleetRun, Phase};
use fairlead_runtime::{
    Backoff, Context, Controller, ControllerBuilder, Error, Event, Failure, Key, Next, Objects, View,
    conditions::{Stamp, find},
};
use kube::{
    ResourceExt,
    core::{ObjectMeta, PartialObjectMeta},
};
use parking_lot::Mutex;

pub(crate) use self::metrics::Metrics;
use self::{release::Registries, runs::Runs};
use crate::{
    COMPONENT, Role,
    board::{Brief, Errand},
    run::{self, Clocks, History, Rules, World},
};

/// Timeouts and bakes go by without any event.
const TICK: Duration = Duration::from_secs(1);

struct Hub {
    role: Arc<Role>,
    registries: Arc<Registries>,
    /// Each with the UID of the run that it is for.
    clocks: Mutex<HashMap<Key, (Option<String>, Clocks)>>,
}

pub(crate) fn builder() -> ControllerBuilder<Objects<FleetRollout>> {
    Controller::of("fleetrollout", View::<FleetRollout>::all())
}

pub(crate) fn controllers(
    builder: ControllerBuilder<Objects<FleetRollout>>,
    role: &Arc<Role>,
) -> [Controller; 2] {
    let registries = Arc::new(Registries::new(builder.handle()));
    let hub = Arc::new(Hub { role: role.clone(), registries: registries.clone(), clocks: Mutex::default() });
    let gone = hub.clone();
    let rollouts = builder
        .owns(View::<PartialObjectMeta<FleetRun>>::of(kube::core::ApiResource::erase::<FleetRun>(&())))
        .component(COMPONENT)
        .workers(16)
        .backoff(Backoff::doubling(Duration::from_millis(10), Duration::from_secs(5)))
        .on_deleted(move |context| {
            gone.forget(context.key());
            async { Ok(()) }
        })
        .reconcile(move |rollout, context| hub.clone().reconcile(rollout, context));
    [rollouts, registries.controller()]
}

impl Hub {
    fn forget(&self, rollout: &Key) {
        self.role.board.order(rollout, []);
        self.clocks.lock().remove(rollout);
        self.role.metrics.forget(rollout);
    }

    async fn reconcile(self: Arc<Self>, rollout: FleetRollout, context: Context) -> Result<Next, Failure> {
        let key = context.key();
        if rollout.metadata.deletion_timestamp.is_some() {
            self.forget(key);
            return Ok(Next::on_change());
        }
        let mut runs = Runs::read(&rollout, &context).await?;
        let stored = rollout.status.clone().unwrap_or_default();
        let fallback = History { version: stored.version.clone(), rejected: stored.rejected.clone() };
        let history = runs.record().map_or_else(|| fallback.clone(), History::after);
        let in_use = runs.record().filter(|run| run.phase != Phase::RolledBack).map(|run| &run.version);
        let in_use = history.version.iter().chain(in_use);
        let release = release::find(&rollout, in_use, &self.registries, &context).await;

        let mut rules = Rules::new(key.to_string(), rollout.spec.clone());
        let mut world = observe::world(&rollout, runs.record(), &mut rules, &self.role, &context).await?;
        world.release.clone_from(&release.version);
        let advanced = self.advance(&rollout, &mut runs, &fallback, &rules, &mut world, &context).await;
        let is_timed = self.post(&runs, &rules, &world, key);
        if let Err(error) = &advanced
            && error.is_retryable()
        {
            return Err(error.clone().into());
        }

        // The listing that is on its way will say whether there is anything new.
        if release.is_pending
            && advanced.is_ok()
            && stored.phase.is_some_and(Phase::is_over)
            && runs.record().is_some_and(|run| run.phase.is_over())
        {
            return Ok(Next::on_change());
        }

        let mut status = status::of(
            runs.latest.as_ref(),
            &fallback,
            (&rules, &world),
            &release,
            &stored,
            Stamp::of(&rollout),
        );
        if let Err(error) = &advanced {
            status::mark_unstored(&mut status, error, Stamp::of(&rollout));
        }
        status.observed_generation = rollout.metadata.generation.unwrap_or_default();
        context.write_status(&rollout, &status).await?;
        let is_stalled = find(&status.conditions, "Stalled").is_some_and(|stalled| stalled.status == "True");
        self.role.metrics.show(key, status.phase.unwrap_or_default(), is_stalled);
        if let Some(phase) =
            status.phase.filter(|_| (status.phase, &status.run) != (stored.phase, &stored.run))
        {
            let is_bad =
                matches!(phase, Phase::RollingBack | Phase::RolledBack | Phase::Halted | Phase::Partial);
            let event = if is_bad { Event::warning } else { Event::normal };
            context.record(&rollout, &event(phase.to_string(), status.message)).await;
        }
        advanced?;
        runs.prune(rollout.spec.run_history_limit.unwrap_or(10).into(), &context).await?;
        Ok(if is_timed { Next::after(TICK) } else { Next::on_change() })
    }

    /// Steps the latest run and stores it, and begins the next if one is due.
    async fn advance(
        &self,
        rollout: &FleetRollout,
        runs: &mut Runs,
        fallback: &History,
        rules: &Rules,
        world: &mut World,
        context: &Context,
    ) -> Result<(), Error> {
        let key = context.key();
        if let Some((latest, mut record)) =
            runs.latest.as_mut().and_then(|latest| latest.status.clone().map(|record| (latest, record)))
        {
            let known = self.clocks.lock().remove(key).filter(|(uid, _)| *uid == latest.metadata.uid);
            let mut clocks = known.map(|(_, clocks)| clocks).unwrap_or_default();
            world.evidence = self.role.board.evidence(key, latest.metadata.uid.as_deref());
            world.now = jiff::Timestamp::now();
            run::step(&mut record, &latest.spec, rules, world, &mut clocks);
            self.clocks.lock().insert(key.clone(), (latest.uid(), clocks));
            if latest.status.as_ref() != Some(&record) {
                *latest = context.write_status(latest, &record).await?;
            }
        }
        let latest = runs.latest.as_ref().and_then(|latest| Some((latest.status.as_ref()?, &latest.spec)));
        if let Some(mut record) = run::next(latest, fallback, rules, world) {
            world.evidence.clear();
            run::step(&mut record, &Default::default(), rules, world, &mut Clocks::default());
            runs.begin(rollout, &record, context).await?;
        }
        Ok(())
    }

    /// Returns whether the run has something to time.
    fn post(&self, runs: &Runs, rules: &Rules, world: &World, key: &Key) -> bool {
        let Some((latest, record)) = runs.latest.as_ref().zip(runs.record()) else {
            self.role.board.order(key, []);
            return false;
        };
        let run = ObjectMeta {
            name: Some(latest.name_any()),
            namespace: latest.namespace(),
            uid: latest.uid(),
            ..ObjectMeta::default()
        };

        let brief = Arc::new(Brief {
            run,
            target: record.target.clone(),
            account: rules.spec.service_account_name.clone(),
        });
        let orders = run::orders(record, rules, world);
        let is_timed = orders.iter().any(|(cluster, order)| {
            !record.phase.is_over() || (order.goal == run::Goal::Revert && !cluster.owes_revert)
        });
        let errand = |(cluster, order): (&fairlead_api::fleet::ClusterRun, _)| Errand {
            brief: brief.clone(),
            member: cluster.into(),
            uid: cluster.uid.clone(),
            order,
        };
        self.role.board.order(key, orders.into_iter().map(errand));
        is_timed
    }
}
