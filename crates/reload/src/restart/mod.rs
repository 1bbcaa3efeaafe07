//! Restarts one workload: stores the intent, changes the workload, and records the restart.

mod decide;
mod jobs;
mod marks;
mod rate_limiter;
mod record;
#[cfg(test)]
mod tests;
mod watches;
mod write;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use fairlead_runtime::{
    Backoff, Context, Controller, Error, Event, Failure, Next,
    prometheus_client::{
        metrics::{counter::Counter, gauge::Gauge},
        registry::Registry,
    },
};
use jiff::Timestamp;
use parking_lot::Mutex;

pub(crate) use self::record::Record;
use self::{
    decide::{Burst, Found, Now, Observed, Pause, decide},
    rate_limiter::RateLimiter,
};
use crate::{
    COMPONENT, ConfigKind, Settings,
    config::ConfigRef,
    csi,
    interests::Interests,
    key_store::KeyStore,
    ledger::Ledger,
    workload::{Workload, WorkloadId},
};

const RETRIES: Backoff = Backoff::doubling(Duration::from_millis(50), Duration::from_secs(60));
const KEY_RETRY_DELAY: Duration = Duration::from_secs(10);

struct Reconciler {
    settings: Settings,
    serves_reloaders: bool,
    ledger: Ledger,
    key_store: KeyStore,
    rate_limiter: Mutex<RateLimiter>,
    /// A reconcile takes its workload's state out of the map. Most workloads have none.
    states: Mutex<HashMap<WorkloadId, WorkloadState>>,
    restarts: Counter,
    failures: Counter,
    waiting: Gauge,
}

/// What is kept in memory between a workload's reconciles.
#[derive(Default)]
struct WorkloadState {
    burst: Option<Burst>,
    /// The time that the rate limiter has reserved for this workload's write.
    slot: Option<Instant>,
    /// Counted here, because the queue resets its own count at each wait for the rate limiter.
    failures: u32,
    retry_at: Option<Instant>,
    last_warnings: Vec<Event>,
    /// A record that could not be stored yet. Without it, an object that changes meanwhile would count as first seen.
    unsaved: Option<Record>,
}

impl WorkloadState {
    fn is_worth_keeping(&self) -> bool {
        self.burst.is_some()
            || self.slot.is_some()
            || self.failures > 0
            || self.unsaved.is_some()
            || !self.last_warnings.is_empty()
    }
}

pub(crate) fn ledger(settings: &Settings) -> Ledger {
    Ledger::new(&settings.namespace, "workloads")
}

pub(crate) fn controller(
    settings: &Settings,
    serves_reloaders: bool,
    key_store: KeyStore,
    registry: &mut Registry,
) -> Controller {
    let reconciler = Arc::new(Reconciler {
        settings: settings.clone(),
        serves_reloaders,
        ledger: ledger(settings),
        key_store,
        rate_limiter: Mutex::new(RateLimiter::new(settings.spacing)),
        states: Mutex::default(),
        restarts: Counter::default(),
        failures: Counter::default(),
        waiting: Gauge::default(),
    });
    let registry = registry.sub_registry_with_prefix("fairlead_reload");
    registry.register("restarts", "Restarts of a workload", reconciler.restarts.clone());
    registry.register(
        "failures",
        "Failed tries to restart a workload or to store its record",
        reconciler.failures.clone(),
    );
    registry.register(
        "waiting",
        "Workloads with a change that has not been acted on",
        reconciler.waiting.clone(),
    );
    let builder =
        watches::builder(settings, serves_reloaders).component(COMPONENT).workers(16).backoff(RETRIES);
    builder.reconcile(move |id, context| reconciler.clone().reconcile(id, context))
}

impl Reconciler {
    async fn reconcile(
        self: Arc<Self>,
        id: WorkloadId,
        context: Context<WorkloadId>,
    ) -> Result<Next, Failure> {
        let mut state = self.states.lock().remove(&id).unwrap_or_default();
        let was_waiting = state.burst.is_some();
        let outcome = self.reconcile_workload(&id, &mut state, &context).await;
        self.waiting.inc_by(i64::from(state.burst.is_some()) - i64::from(was_waiting));
        if state.is_worth_keeping() {
            self.states.lock().insert(id, state);
        }
        Ok(outcome?.map_or(Next::on_change(), Next::after))
    }

    /// Returns the delay before the next reconcile, if one is needed.
    async fn reconcile_workload(
        &self,
        id: &WorkloadId,
        state: &mut WorkloadState,
        context: &Context<WorkloadId>,
    ) -> Result<Option<Duration>, Error> {
        let scope = &self.settings.scope;
        let namespace = Some(&*id.namespace);
        if !scope.is_watched(id.kind, &id.namespace) {
            return Ok(None);
        }
        let mut entry = self.ledger.read::<Record>(id.to_string(), context).await?;
        match self.recover(id, &mut entry, context).await {
            Ok(true) => return Ok(Some(Duration::ZERO)),
            Ok(false) => {}
            Err(error) => {
                return Err(self.record_failure(id, &entry.record.uid, error, state, context).await);
            }
        }
        let (workload, version) = match context.read(&scope.workloads(id.kind, &id.namespace)).await {
            Ok(all) => (all.get(namespace, &id.name)?.flatten(), all.resource_version(namespace, &id.name)),
            Err(Error::NotServed(_)) => (None, None),
            Err(error) => return Err(error),
        };
        let exists = workload.is_some();
        let record = workload
            .as_ref()
            .filter(|workload| workload.uid == entry.record.uid)
            .map(|_| entry.record.clone());
        let is_served = exists && scope.serves_namespace(&id.namespace, context).await?;
        // A pause that began while the namespace was still served has to end.
        let Some(workload) = workload.filter(|w| is_served || (record.is_some() && w.paused_at.is_some()))
        else {
            *state = WorkloadState::default();
            self.ledger.write(&mut entry, &Record::default(), context).await?;
            if !exists {
                context.follow_nothing();
            }
            return Ok(None);
        };

        let mut record = record.unwrap_or_default();
        if let Some(unsaved) = state.unsaved.as_ref().filter(|unsaved| unsaved.uid == workload.uid) {
            for (config_ref, seen) in &unsaved.seen {
                record.seen.entry(config_ref.clone()).or_insert_with(|| seen.clone());
            }
        }
        record.listed = self.is_listed(id, context).await.unwrap_or(record.listed);
        let interests = Interests::new(&workload, record.listed, &self.settings);
        let mut observed = Observed { workload: &workload, interests: &interests, objects: BTreeMap::new() };
        if is_served {
            self.find_objects(&mut observed, &record, context).await?;
        }
        let now = Now { instant: Instant::now(), time: Timestamp::now() };
        let mut decision = decide(&observed, record, &mut state.burst, &self.settings, now);
        for warning in decision.warnings.iter().filter(|warning| !state.last_warnings.contains(warning)) {
            context.record_on(id.reference(&workload.uid), warning).await;
        }
        state.last_warnings = decision.warnings;
        // A restart that keeps failing must not keep the Deployment paused.
        if let Some(write) =
            decision.write.as_mut().filter(|write| write.pause == Some(Pause::End) && state.failures > 0)
        {
            write.restart = None;
        }
        state.unsaved = Some(decision.record.clone());

        let delay = decision
            .write
            .as_ref()
            .map(|_| self.write_delay(state, now.instant))
            .filter(|wait| !wait.is_zero());
        let written = match decision.write.filter(|_| delay.is_none()) {
            Some(write) => {
                self.perform(write, &workload, version, &mut entry, decision.record, context).await
            }
            None => self.ledger.write(&mut entry, &decision.record, context).await,
        };
        if let Err(error) = written {
            return Err(self.record_failure(id, &workload.uid, error, state, context).await);
        }
        state.unsaved = None;
        if delay.is_none() {
            state.slot = None;
            state.failures = 0;
            state.retry_at = None;
        }
        Ok(delay.or(decision.wake_after))
    }

    /// How long the next write must wait, for the backoff or else for the rate limiter.
    fn write_delay(&self, state: &mut WorkloadState, now: Instant) -> Duration {
        match state.retry_at.filter(|retry| *retry > now) {
            Some(retry) => retry - now,
            None => self.rate_limiter.lock().reserve(&mut state.slot, now),
        }
    }

    /// Whether a Reloader lists the workload. `None` if Reloaders cannot be read, which must not block annotated
    /// workloads.
    async fn is_listed(&self, id: &WorkloadId, context: &Context<WorkloadId>) -> Option<bool> {
        if !self.serves_reloaders {
            return Some(false);
        }
        match context.read(&watches::listed_workloads()).await {
            Ok(lists) => Some(!lists.lookup_keys(&watches::LISTED, &id.to_string()).is_empty()),
            Err(error) => matches!(error, Error::NotServed(_)).then_some(false),
        }
    }

    async fn find_objects<'a>(
        &'a self,
        observed: &mut Observed<'a>,
        record: &Record,
        context: &Context<WorkloadId>,
    ) -> Result<(), Error> {
        let scope = &self.settings.scope;
        let Observed { workload, interests, objects } = observed;
        let Workload { id: WorkloadId { namespace, .. }, references, .. } = workload;
        for kind in scope.config_kinds().filter(|kind| interests.includes_kind(*kind)) {
            let known =
                references.keys().chain(record.seen.keys()).filter(|config_ref| config_ref.kind == kind);
            let configs = match context.read(&scope.configs(kind, namespace)).await {
                // The workload's other objects must not wait for the CSI driver.
                Err(_) if kind == ConfigKind::SecretProviderClass => {
                    objects.extend(known.map(|config_ref| (config_ref.clone(), Found::Unreadable)));
                    continue;
                }
                configs => configs?,
            };
            let digester = match self.key_store.digester(kind, &self.settings.namespace, context).await {
                Ok(digester) => digester,
                Err(error) => {
                    tracing::warn!(%error, "changes of Secrets wait, since their key cannot be read or made");
                    context.wake_after(KEY_RETRY_DELAY);
                    objects.extend(known.map(|config_ref| (config_ref.clone(), Found::Unreadable)));
                    continue;
                }
            };
            let existing = workload.policy(kind).has_patterns().then(|| configs.keys(Some(namespace)));
            let existing =
                existing.into_iter().flatten().map(|key| ConfigRef { kind, name: key.name().to_owned() });
            for config_ref in
                known.cloned().chain(existing).filter(|config_ref| interests.includes(config_ref))
            {
                let config = match configs.get(Some(namespace), &config_ref.name) {
                    Ok(Some(config)) if config.is_ledger => continue,
                    Ok(Some(class)) if kind == ConfigKind::SecretProviderClass => {
                        let rotations = scope.rotations(&class.namespace);
                        csi::last_rotation(class, &rotations, context).await.ok()
                    }
                    config => config.ok(),
                };
                objects.insert(
                    config_ref,
                    config.map_or(Found::Unreadable, |config| Found::Read(config, digester)),
                );
            }
        }
        Ok(())
    }

    /// Records a failed write and delays the next attempt. A conflict or a stale cache is only retried.
    async fn record_failure(
        &self,
        id: &WorkloadId,
        uid: &str,
        error: Error,
        state: &mut WorkloadState,
        context: &Context<WorkloadId>,
    ) -> Error {
        if !error.is_conflict() && !matches!(error, Error::Behind(_)) {
            self.failures.inc();
            state.retry_at = Some(Instant::now() + RETRIES.delay(state.failures).max(error.retry_after()));
            state.slot = None;
            state.failures = state.failures.saturating_add(1);
            let message = format!("It cannot be reloaded yet, and will be tried again: {error}");
            context.record_on(id.reference(uid), &Event::warning("ReloadFail", message)).await;
        }
        error
    }
}
