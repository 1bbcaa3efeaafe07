//! Writes a ReloaderReport when a ConfigMap or Secret changes, if a Sveltos Reloader lists a workload that uses it.
//!
//! A reconcile covers one namespace. Without Reloaders, no workload, ConfigMap or Secret is watched for it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use fairlead_api::sveltos::{self, ChangedObject};
use fairlead_runtime::{Backoff, Context, Controller, Error, Failure, Handle, Manager, Next};
use parking_lot::Mutex;

use crate::{
    COMPONENT, ConfigKind, Scope, WorkloadKind,
    baseline::{Baseline, RestartOn, Seen, compare},
    config::ConfigRef,
    key_store::KeyStore,
    ledger::Ledger,
    reloaders::{Reloaders, ReportWriter},
    workload::WorkloadId,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Task {
    FindNamespaces,
    Namespace(String),
}

struct Reporter {
    reloaders: Reloaders,
    scope: Scope,
    /// The ledger's namespace. `None` means that of the reports.
    namespace: Option<String>,
    key_store: KeyStore,
    queue: Handle<Task>,
    /// What has been seen while the ledger cannot be written.
    unsaved: Mutex<HashMap<String, Baseline>>,
}

pub(crate) fn install(
    manager: Manager,
    reloaders: Reloaders,
    scope: Scope,
    namespace: Option<String>,
    key_store: KeyStore,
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
        key_store,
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
                self.reconcile_namespace(&namespace, listed, &ledger, &writer).await?;
                if !is_listed {
                    context.follow_nothing();
                }
            }
            Task::FindNamespaces => {
                // A namespace whose last Reloader was deleted while the operator was down still has a ledger entry.
                let entries = writer.reports_context().read(&ledger.view()).await?.list(None).items;
                let recorded = entries.iter().filter_map(Ledger::subject);
                let unsettled = writer.unsettled().await?;
                let watched = listed
                    .iter()
                    .map(|workload| &*workload.namespace)
                    .chain(recorded)
                    .filter(|namespace| self.scope.is_watched(WorkloadKind::Deployment, namespace));
                for namespace in watched.chain(unsettled.iter().map(|(object, _)| &*object.namespace)) {
                    self.queue.enqueue(Task::Namespace(namespace.to_owned()));
                }
            }
        }
        Ok(Next::on_change())
    }

    async fn reconcile_namespace(
        &self,
        namespace: &str,
        listed: Vec<sveltos::Workload>,
        ledger: &Ledger,
        writer: &ReportWriter<Task>,
    ) -> Result<(), Error> {
        let users = self.users(namespace, listed, writer.observed_context()).await?;
        let mut entry = ledger.read::<Baseline>(namespace.to_owned(), writer.reports_context()).await?;
        let receipts = unsettled(namespace, writer).await?;
        let mut seen = self.unsaved.lock().remove(namespace).unwrap_or_else(|| entry.record.clone());
        seen.extend(
            receipts
                .into_iter()
                .filter_map(|(config_ref, receipt)| Some((config_ref, Seen::with_digest(receipt?)))),
        );
        seen.retain(|config_ref, _| users.contains_key(config_ref));
        // Store the receipts before a further change replaces one. If this write fails, the next one reports why.
        let _ = ledger.write(&mut entry, &seen, writer.reports_context()).await;

        let mut failures = BTreeMap::new();
        for (config_ref, workloads) in &users {
            let object = changed_object(namespace, config_ref);
            let configs = self.scope.configs(config_ref.kind, namespace);
            writer.wake_on_report(&object);
            let step = async {
                let config =
                    writer.observed_context().follow(&configs, Some(namespace), &config_ref.name).await?;
                let digester = self
                    .key_store
                    .digester(config_ref.kind, ledger.namespace(), writer.reports_context())
                    .await?;
                let (next, has_changed) =
                    compare(seen.get(config_ref), config.as_ref(), RestartOn::CHANGES, digester);
                if let Some(config) = config.filter(|_| has_changed) {
                    writer.write(&object, &digester.digest(&config, None), workloads).await?;
                }
                Ok(next)
            };
            match step.await {
                Ok(next) => drop(seen.insert(config_ref.clone(), next)),
                Err(error) => drop(failures.insert(config_ref, error)),
            }
        }
        let mut outcome = ledger.write(&mut entry, &seen, writer.reports_context()).await;
        if let Err(error) = &outcome {
            self.unsaved.lock().insert(namespace.to_owned(), seen);
            // A terminating namespace refuses new ledger entries, and a receipt finalizer would block its deletion for
            // ever.
            if !error.is_forbidden() {
                return outcome;
            }
        }
        // A failed write of a report may still have been applied. Only its receipt shows that, so the receipt stays.
        for config_ref in
            unsettled(namespace, writer).await?.keys().filter(|config_ref| !failures.contains_key(config_ref))
        {
            outcome = outcome.and(writer.settle(&changed_object(namespace, config_ref)).await);
        }
        failures.into_values().next().map_or(outcome, Err)
    }

    /// The objects that the namespace's listed workloads use, each with those workloads in order.
    async fn users(
        &self,
        namespace: &str,
        listed: Vec<sveltos::Workload>,
        context: &Context<Task>,
    ) -> Result<BTreeMap<ConfigRef, Vec<sveltos::Workload>>, Error> {
        let mut users = BTreeMap::<_, Vec<_>>::new();
        for entry in listed.into_iter().filter(|entry| entry.namespace == namespace) {
            let kind = WorkloadId::from(&entry).kind;
            if !self.scope.is_watched(kind, namespace)
                || !self.scope.serves_namespace(namespace, context).await?
            {
                continue;
            }
            let workload = context
                .follow(&self.scope.workloads(kind, namespace), Some(namespace), &entry.name)
                .await?
                .flatten();
            let config_refs = workload.iter().flat_map(|workload| workload.references.keys());
            let is_reported = |kind: ConfigKind| {
                kind != ConfigKind::SecretProviderClass && !self.scope.ignored_configs.contains(&kind)
            };
            for config_ref in config_refs.filter(|config_ref| is_reported(config_ref.kind)) {
                users.entry(config_ref.clone()).or_default().push(entry.clone());
            }
        }
        Ok(users)
    }
}

fn changed_object(namespace: &str, config_ref: &ConfigRef) -> ChangedObject {
    ChangedObject {
        kind: config_ref.kind.name().to_owned(),
        namespace: namespace.to_owned(),
        name: config_ref.name.clone(),
    }
}

/// The namespace's objects whose reports have yet to be settled, each with the digest in its receipt.
async fn unsettled(
    namespace: &str,
    writer: &ReportWriter<Task>,
) -> Result<BTreeMap<ConfigRef, Option<String>>, Error> {
    let ours = writer.unsettled().await?.into_iter().filter(|(object, _)| object.namespace == namespace);
    let config_refs = ours.filter_map(|(ChangedObject { kind, name, .. }, receipt)| {
        Some((ConfigRef { kind: ConfigKind::from_name(&kind)?, name }, receipt))
    });
    Ok(config_refs.collect())
}
