//! Restarts one workload: stores the intent, changes the workload, and notes that it has.

mod decide;
mod jobs;
mod marks;
mod pace;
mod record;
#[cfg(test)]
mod tests;
mod wiring;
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
    pace::Pace,
};
use crate::{
    COMPONENT, ConfigKind, Settings,
    config::Source,
    csi,
    hash_key::KeyStore,
    ledger::Ledger,
    policy::Interests,
    workload::{Id, Workload},
};

const RETRIES: Backoff = Backoff::doubling(Duration::from_millis(50), Duration::from_secs(60));
const KEY_RETRY: Duration = Duration::from_secs(10);

struct Restarts {
    settings: Settings,
    serves_reloaders: bool,
    ledger: Ledger,
    keys: KeyStore,
    pace: Mutex<Pace>,
    /// A pass takes its workload's out. Most workloads have none.
    memories: Mutex<HashMap<Id, Memory>>,
    restarts: Counter,
    failures: Counter,
    waiting: Gauge,
}

/// What a pass leaves for the next.
#[derive(Default)]
struct Memory {
    burst: Option<Burst>,
    turn: Option<Instant>,
    /// The queue's own count starts over with each wait for a turn.
    failures: u32,
    retry: Option<Instant>,
    told: Vec<Event>,
    /// A record that the ledger has not taken yet. Without it a change meanwhile would count as first sight.
    unsaved: Option<Record>,
}

pub(crate) fn ledger(settings: &Settings) -> Ledger {
    Ledger::new(&settings.namespace, "workloads")
}

pub(crate) fn controller(
    settings: &Settings,
    serves_reloaders: bool,
    keys: KeyStore,
    registry: &mut Registry,
) -> Controller {
    let restarts = Arc::new(Restarts {
        settings: settings.clone(),
        serves_reloaders,
        ledger: ledger(settings),
        keys,
        pace: Mutex::new(Pace::new(settings.spacing)),
        memories: Mutex::default(),
        restarts: Counter::default(),
        failures: Counter::default(),
        waiting: Gauge::default(),
    });
    let registry = registry.sub_registry_with_prefix("fairlead_reload");
    registry.register("restarts", "Restarts of a workload", restarts.restarts.clone());
    registry.register(
        "failures",
        "Failed tries to restart a workload or to store its record",
        restarts.failures.clone(),
    );
    registry.register(
        "waiting",
        "Workloads with a change that has not been acted on",
        restarts.waiting.clone(),
    );
    let builder =
        wiring::builder(settings, serves_reloaders).component(COMPONENT).workers(16).backoff(RETRIES);
    builder.reconcile(move |id, context| restarts.clone().reconcile(id, context))
}

impl Restarts {
    async fn reconcile(self: Arc<Self>, id: Id, context: Context<Id>) -> Result<Next, Failure> {
        let mut memory = self.memories.lock().remove(&id).unwrap_or_default();
        let was_waiting = memory.burst.is_some();
        let outcome = self.pass(&id, &mut memory, &context).await;
        self.waiting.inc_by(i64::from(memory.burst.is_some()) - i64::from(was_waiting));
        if memory.burst.is_some()
            || memory.turn.is_some()
            || memory.failures > 0
            || memory.unsaved.is_some()
            || !memory.told.is_empty()
        {
            self.memories.lock().insert(id, memory);
        }
        Ok(outcome?.map_or(Next::on_change(), Next::after))
    }

    /// Returns when to look again.
    async fn pass(
        &self,
        id: &Id,
        memory: &mut Memory,
        context: &Context<Id>,
    ) -> Result<Option<Duration>, Error> {
        let (scope, namespace) = (&self.settings.scope, Some(&*id.namespace));
        if !scope.sees(id.kind, &id.namespace) {
            return Ok(None);
        }
        let mut page = self.ledger.read::<Record>(id.to_string(), context).await?;
        match self.recover(id, &mut page, context).await {
            Ok(true) => return Ok(Some(Duration::ZERO)),
            Ok(false) => {}
            Err(error) => return Err(self.fail(id, &page.record.uid, error, memory, context).await),
        }
        let (workload, version) = match context.read(&scope.workloads(id.kind, &id.namespace)).await {
            Ok(all) => (all.get(namespace, &id.name)?.flatten(), all.resource_version(namespace, &id.name)),
            Err(Error::NotServed(_)) => (None, None),
            Err(error) => return Err(error),
        };
        let exists = workload.is_some();
        let record =
            workload.as_ref().filter(|workload| workload.uid == page.record.uid).map(|_| page.record.clone());
        let is_served = exists && scope.admits(&id.namespace, context).await?;
        // A pause that began before the namespace was left alone still has to end.
        let Some(workload) = workload.filter(|w| is_served || (record.is_some() && w.paused_at.is_some()))
        else {
            *memory = Memory::default();
            self.ledger.write(&mut page, &Record::default(), context).await?;
            if !exists {
                context.follow_nothing();
            }
            return Ok(None);
        };

        let mut record = record.unwrap_or_default();
        for (source, seen) in memory
            .unsaved
            .iter()
            .filter(|unsaved| unsaved.uid == workload.uid)
            .flat_map(|unsaved| &unsaved.seen)
        {
            record.seen.entry(source.clone()).or_insert_with(|| seen.clone());
        }
        record.listed = self.is_listed(id, context).await.unwrap_or(record.listed);
        let interests = Interests::new(&workload, record.listed, &self.settings);
        let mut observed = Observed { workload: &workload, interests: &interests, objects: BTreeMap::new() };
        if is_served {
            self.find_objects(&mut observed, &record, context).await?;
        }
        let now = Now { instant: Instant::now(), time: Timestamp::now() };
        let mut decision = decide(&observed, record, &mut memory.burst, &self.settings, now);
        for flaw in decision.flaws.iter().filter(|flaw| !memory.told.contains(flaw)) {
            context.record_on(id.reference(&workload.uid), flaw).await;
        }
        memory.told = decision.flaws;
        // A restart that keeps failing must not keep the Deployment paused.
        if let Some(write) =
            decision.write.as_mut().filter(|write| write.pause == Some(Pause::End) && memory.failures > 0)
        {
            write.restart = None;
        }
        memory.unsaved = Some(decision.record.clone());

        let held =
            decision.write.as_ref().map(|_| self.wait(memory, now.instant)).filter(|wait| !wait.is_zero());
        let written = match decision.write.filter(|_| held.is_none()) {
            Some(write) => {
                self.carry_out(write, &workload, version, (&mut page, decision.record), context).await
            }
            None => self.ledger.write(&mut page, &decision.record, context).await,
        };
        if let Err(error) = written {
            return Err(self.fail(id, &workload.uid, error, memory, context).await);
        }
        memory.unsaved = None;
        if held.is_none() {
            (memory.turn, memory.failures, memory.retry) = (None, 0, None);
        }
        Ok(held.or(decision.wake_after))
    }

    fn wait(&self, memory: &mut Memory, now: Instant) -> Duration {
        match memory.retry.filter(|retry| *retry > now) {
            Some(retry) => retry - now,
            None => self.pace.lock().wait(&mut memory.turn, now),
        }
    }

    /// `None` while that cannot be known, which must not stop the workloads that have annotations.
    async fn is_listed(&self, id: &Id, context: &Context<Id>) -> Option<bool> {
        if !self.serves_reloaders {
            return Some(false);
        }
        match context.read(&wiring::lists()).await {
            Ok(lists) => Some(!lists.lookup_keys(&wiring::LISTED, &id.to_string()).is_empty()),
            Err(error) => matches!(error, Error::NotServed(_)).then_some(false),
        }
    }

    async fn find_objects<'a>(
        &'a self,
        observed: &mut Observed<'a>,
        record: &Record,
        context: &Context<Id>,
    ) -> Result<(), Error> {
        let scope = &self.settings.scope;
        let Observed { workload, interests, objects } = observed;
        let Workload { id: Id { namespace, .. }, references, .. } = workload;
        for kind in scope.config_kinds().filter(|kind| interests.includes_kind(*kind)) {
            let known = references.keys().chain(record.seen.keys()).filter(|source| source.kind == kind);
            let configs = match context.read(&scope.configs(kind, namespace)).await {
                // The workload's other objects must not wait for the CSI driver.
                Err(_) if kind == ConfigKind::SecretProviderClass => {
                    objects.extend(known.map(|source| (source.clone(), Found::Unreadable)));
                    continue;
                }
                configs => configs?,
            };
            let digester = match self.keys.digester(kind, &self.settings.namespace, context).await {
                Ok(digester) => digester,
                Err(error) => {
                    tracing::warn!(%error, "changes of Secrets wait, since their key cannot be read or made");
                    context.wake_after(KEY_RETRY);
                    objects.extend(known.map(|source| (source.clone(), Found::Unreadable)));
                    continue;
                }
            };
            let existing = workload.policy(kind).has_patterns().then(|| configs.keys(Some(namespace)));
            let existing =
                existing.into_iter().flatten().map(|key| Source { kind, name: key.name().to_owned() });
            for source in known.cloned().chain(existing).filter(|source| interests.includes(source)) {
                let config = match configs.get(Some(namespace), &source.name) {
                    Ok(Some(config)) if config.is_ledger => continue,
                    Ok(Some(class)) if kind == ConfigKind::SecretProviderClass => {
                        csi::last_rotation(class, scope, context).await.ok()
                    }
                    config => config.ok(),
                };
                objects
                    .insert(source, config.map_or(Found::Unreadable, |config| Found::Read(config, digester)));
            }
        }
        Ok(())
    }

    /// Tells of a failed write, and puts off the next try. A race that was lost is just run again.
    async fn fail(
        &self,
        id: &Id,
        uid: &str,
        error: Error,
        memory: &mut Memory,
        context: &Context<Id>,
    ) -> Error {
        if !error.is_conflict() && !matches!(error, Error::Behind(_)) {
            self.failures.inc();
            memory.retry = Some(Instant::now() + RETRIES.delay(memory.failures).max(error.retry_after()));
            (memory.turn, memory.failures) = (None, memory.failures.saturating_add(1));
            let message = format!("It cannot be reloaded yet, and will be tried again: {error}");
            context.record_on(id.reference(uid), &Event::warning("ReloadFail", message)).await;
        }
        error
    }
}
