//! Deletes each ReloaderReport that this process wrote for itself, once the report's workloads have restarted.

use std::sync::Arc;

use fairlead_api::sveltos::{ChangedObject, ReloaderReportSpec, Report};
use fairlead_runtime::{Context, Controller, Failure, Next};

use crate::{
    COMPONENT, ConfigKind, Settings, WorkloadKind,
    baseline::{RestartOn, compare},
    config::ConfigRef,
    key_store::KeyStore,
    reloaders::Reloaders,
    restart::{self, Record},
    workload::WorkloadId,
};

pub(crate) fn controller(settings: &Settings, reloaders: &Reloaders, key_store: KeyStore) -> Controller {
    let settings = Arc::new(settings.clone());
    Controller::of("reloaderreport", reloaders.own_reports())
        .component(COMPONENT)
        .workers(4)
        .reconcile(move |report, context| reconcile(report, settings.clone(), key_store.clone(), context))
}

async fn reconcile(
    report: Report<ReloaderReportSpec>,
    settings: Arc<Settings>,
    key_store: KeyStore,
    context: Context,
) -> Result<Next, Failure> {
    if report.metadata.deletion_timestamp.is_some() {
        return Ok(Next::on_change());
    }
    let object = ChangedObject::from_report(&report);
    let is_watched = |kind: &ConfigKind| {
        !settings.scope.ignored_configs.contains(kind)
            && settings.scope.is_watched(WorkloadKind::Deployment, &object.namespace)
    };
    if let Some(kind) = ConfigKind::from_name(&object.kind).filter(is_watched) {
        let configs = settings.scope.configs(kind, &object.namespace);
        let config = context.follow(&configs, Some(&object.namespace), &object.name).await?;
        let config_ref = ConfigRef { kind, name: object.name };
        let digester = key_store.digester(kind, &settings.namespace, &context).await?;
        for workload in &report.spec.resources_to_reload {
            let entry = restart::ledger(&settings)
                .read::<Record>(WorkloadId::from(workload).to_string(), &context)
                .await?;
            let seen = entry.record.seen.get(&config_ref);
            let (_, needs_restart) = compare(seen, config.as_ref(), RestartOn::CHANGES, digester);
            if needs_restart {
                return Ok(Next::on_change());
            }
        }
    }
    context.delete(&report).await?;
    Ok(Next::on_change())
}
