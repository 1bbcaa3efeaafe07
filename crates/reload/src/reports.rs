//! Sveltos's door: a change of an object that a listed workload uses gives a ReloaderReport.
//!
//! A pass covers one namespace. Without Reloaders, no workload, ConfigMap or Secret is watched for it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use fairlead_api::sveltos::{self, ChangedObject, ReloaderReportSpec, Report};
use fairlead_runtime::{Backoff, Context, Controller, Error, Failure, Handle, Manager, Next};

use parking_lot::Mutex;

use crate::{
    COMPONENT, ConfigKind, Scope, Settings, WorkloadKind,
    baseline::{Baseline, Counts, Seen, compare},
    config::Source,
    hash_key::KeyStore,
    ledger::Ledger,
    reloaders::{Reloaders, ReportWriter},
    restart::{self, Record},
    workload::Id,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Task {
    FindNamespaces,
    Namespace(String),
}

struct Reporter {
    reloaders: Reloaders,
    scope: Scope,
    /// Where its ledger is, if not beside the reports.
    namespace: Option<String>,
    keys: KeyStore,
    queue: Handle<Task>,
    /// What has been seen while the ledger cannot be written.
    unsaved: Mutex<HashMap<String, Baseline>>,
}

pub(crate) fn install(
    manager: Manager,
    reloaders: Reloaders,
    scope: Scope,
    namespace: Option<String>,
    keys: KeyStore,
) -> Manager {
    let manager = reloaders.controllers().into_iter().fold(manager, Manager::controller);
    let builder = Controller::of_keys("reloader-changes")
        .component(COMPONENT)
        .workers(8)
        .backoff(Backoff::doubling(Duration::from_millis(50), Duration::from_secs(30)));
    let reporter = Arc::new(Reporter {
        reloaders,
        scope,
        namespace,
        keys,
        queue: builder.handle(),
        unsaved: Mutex::default(),
    });
    reporter.queue.enqueue(Task::FindNamespaces);
    manager.controller(builder.reconcile(move |task, context| reporter.clone().reconcile(task, context)))
}

impl Reporter {
    async fn reconcile(self: Arc<Self>, task: Task, context: Context<Task>) -> Result<Next, Failure> {
        let writer = self.reloaders.writer(&context).await?;
        let ledger = Ledger::new(
            self.namespace.as_deref().unwrap_or(writer.namespace()),
            &format!("reports{}", writer.cluster_suffix()),
        );
        let listed = writer.listed().await?;
        match task {
            Task::Namespace(namespace) => {
                let is_listed = listed.iter().any(|workload| workload.namespace == namespace);
                self.report(&namespace, listed, &ledger, &writer).await?;
                if !is_listed {
                    context.follow_nothing();
                }
            }
            Task::FindNamespaces => {
                // A namespace whose last Reloader went while this was down still has a page.
                let pages = writer.home().read(&ledger.view()).await?.list(None).items;
                let recorded = pages.iter().filter_map(Ledger::subject);
                let unsettled = writer.unsettled().await?;
                for namespace in listed
                    .iter()
                    .map(|workload| &*workload.namespace)
                    .chain(recorded)
                    .filter(|namespace| self.scope.sees(WorkloadKind::Deployment, namespace))
                    .chain(unsettled.iter().map(|(object, _)| &*object.namespace))
                {
                    self.queue.enqueue(Task::Namespace(namespace.to_owned()));
                }
            }
        }
        Ok(Next::on_change())
    }

    async fn report(
        &self,
        namespace: &str,
        listed: Vec<sveltos::Workload>,
        ledger: &Ledger,
        writer: &ReportWriter<Task>,
    ) -> Result<(), Error> {
        let users = self.users(namespace, listed, writer.observed()).await?;
        let mut page = ledger.read::<Baseline>(namespace.to_owned(), writer.home()).await?;
        let receipts = unsettled(namespace, writer).await?;
        let mut seen = self.unsaved.lock().remove(namespace).unwrap_or_else(|| page.record.clone());
        seen.extend(
            receipts.into_iter().filter_map(|(source, receipt)| Some((source, Seen::with_digest(receipt?)))),
        );
        seen.retain(|source, _| users.contains_key(source));
        // Before a further change replaces a receipt. If it fails, so will the write below.
        let _ = ledger.write(&mut page, &seen, writer.home()).await;

        let mut failures = BTreeMap::new();
        for (source, workloads) in &users {
            let (object, configs) = (changed(namespace, source), self.scope.configs(source.kind, namespace));
            writer.wake_on_report(&object);
            let step = async {
                let config = writer.observed().follow(&configs, Some(namespace), &source.name).await?;
                let digester = self.keys.digester(source.kind, ledger.namespace(), writer.home()).await?;
                let (next, has_changed) =
                    compare(seen.get(source), config.as_ref(), Counts::CHANGES, digester);
                if let Some(config) = config.filter(|_| has_changed) {
                    writer.report(&object, &digester.digest(&config, None), workloads).await?;
                }
                Ok(next)
            };
            match step.await {
                Ok(next) => drop(seen.insert(source.clone(), next)),
                Err(error) => drop(failures.insert(source, error)),
            }
        }
        let mut outcome = ledger.write(&mut page, &seen, writer.home()).await;
        if let Err(error) = &outcome {
            self.unsaved.lock().insert(namespace.to_owned(), seen);
            // A namespace that is being deleted takes no ledger, and a receipt would keep it for ever.
            if !error.is_forbidden() {
                return outcome;
            }
        }
        // A write that failed may have been applied, and then only its receipt tells of it.
        for source in
            unsettled(namespace, writer).await?.keys().filter(|source| !failures.contains_key(source))
        {
            outcome = outcome.and(writer.settle(&changed(namespace, source)).await);
        }
        failures.into_values().next().map_or(outcome, Err)
    }

    /// The objects that the namespace's listed workloads depend on, each with those in order.
    async fn users(
        &self,
        namespace: &str,
        listed: Vec<sveltos::Workload>,
        context: &Context<Task>,
    ) -> Result<BTreeMap<Source, Vec<sveltos::Workload>>, Error> {
        let mut users = BTreeMap::<_, Vec<_>>::new();
        for entry in listed.into_iter().filter(|entry| entry.namespace == namespace) {
            let kind = Id::from(&entry).kind;
            if !self.scope.sees(kind, namespace) || !self.scope.admits(namespace, context).await? {
                continue;
            }
            let workload = context
                .follow(&self.scope.workloads(kind, namespace), Some(namespace), &entry.name)
                .await?
                .flatten();
            let sources = workload.iter().flat_map(|workload| workload.references.keys());
            let is_reported = |kind: ConfigKind| {
                kind != ConfigKind::SecretProviderClass && !self.scope.ignored_configs.contains(&kind)
            };
            for source in sources.filter(|source| is_reported(source.kind)) {
                users.entry(source.clone()).or_default().push(entry.clone());
            }
        }
        Ok(users)
    }
}

fn changed(namespace: &str, source: &Source) -> ChangedObject {
    ChangedObject {
        kind: source.kind.name().to_owned(),
        namespace: namespace.to_owned(),
        name: source.name.clone(),
    }
}

/// The namespace's objects whose reports have yet to be settled, each with the digest in its receipt.
async fn unsettled(
    namespace: &str,
    writer: &ReportWriter<Task>,
) -> Result<BTreeMap<Source, Option<String>>, Error> {
    let ours = writer.unsettled().await?.into_iter().filter(|(object, _)| object.namespace == namespace);
    let sources = ours.filter_map(|(ChangedObject { kind, name, .. }, receipt)| {
        Some((Source { kind: ConfigKind::named(&kind)?, name }, receipt))
    });
    Ok(sources.collect())
}

/// Deletes each report that this process wrote for itself, once its workloads have restarted.
pub(crate) fn consumer(settings: &Settings, reloaders: &Reloaders, keys: KeyStore) -> Controller {
    let settings = Arc::new(settings.clone());
    Controller::of("reloaderreport", reloaders.own_reports())
        .component(COMPONENT)
        .workers(4)
        .reconcile(move |report, context| consume(report, settings.clone(), keys.clone(), context))
}

async fn consume(
    report: Report<ReloaderReportSpec>,
    settings: Arc<Settings>,
    keys: KeyStore,
    context: Context,
) -> Result<Next, Failure> {
    if report.metadata.deletion_timestamp.is_some() {
        return Ok(Next::on_change());
    }
    let object = ChangedObject::of(&report);
    let is_watched = |kind: &ConfigKind| {
        !settings.scope.ignored_configs.contains(kind)
            && settings.scope.sees(WorkloadKind::Deployment, &object.namespace)
    };
    if let Some(kind) = ConfigKind::named(&object.kind).filter(is_watched) {
        let configs = settings.scope.configs(kind, &object.namespace);
        let config = context.follow(&configs, Some(&object.namespace), &object.name).await?;
        let source = Source { kind, name: object.name };
        let digester = keys.digester(kind, &settings.namespace, &context).await?;
        for workload in &report.spec.resources_to_reload {
            let page =
                restart::ledger(&settings).read::<Record>(Id::from(workload).to_string(), &context).await?;
            if compare(page.record.seen.get(&source), config.as_ref(), Counts::CHANGES, digester).1 {
                return Ok(Next::on_change());
            }
        }
    }
    context.delete(&report).await?;
    Ok(Next::on_change())
}
