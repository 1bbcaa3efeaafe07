//! Moves ReloaderReports to the management cluster.

use std::sync::Arc;

use fairlead_api::sveltos::Phase;
use fairlead_runtime::{Context, Controller, Failure, Next, View};
use fairlead_sveltos::{
    COMPONENT, Settings,
    location::Location,
    report::{RETRIES, store_copy},
};
use kube::ResourceExt;

use super::ReloaderReport;

pub(super) fn controller(location: Location, settings: &Arc<Settings>) -> Controller {
    let settings = settings.clone();
    Controller::of(
        &location.controller_name("reloaderreport-sender"),
        View::<ReloaderReport>::all().in_namespace(&settings.namespace),
    )
    .in_clusters(location.clusters())
    .component(COMPONENT)
    .workers(4)
    .backoff(RETRIES)
    .reconcile(move |report, context| reconcile(report, location, settings.clone(), context))
}

async fn reconcile(
    report: ReloaderReport,
    location: Location,
    settings: Arc<Settings>,
    context: Context,
) -> Result<Next, Failure> {
    let is_waiting =
        report.status.as_ref().is_some_and(|status| status.phase == Some(Phase::WaitingForDelivery));
    if !is_waiting
        || report.metadata.deletion_timestamp.is_some()
        || !report.spec.cluster.cluster_name.is_empty()
    {
        return Ok(Next::on_change());
    }
    let management = location.management_context(&context).await?;
    let namespace = &settings.identity.namespace;
    let name = report.name_any();
    let stored = management.cluster().fetch(&View::<ReloaderReport>::all(), Some(namespace), &name).await?;
    let mut copy = stored.clone().unwrap_or_default();
    if copy.metadata.deletion_timestamp.is_some() {
        return Err(format!("the last copy {namespace}/{name} is still being deleted").into());
    }
    copy.metadata.name = Some(name.clone());
    copy.labels_mut().extend(report.labels().clone());
    copy.annotations_mut().extend(report.annotations().clone());
    copy.spec.cluster = settings.identity.reported();
    copy.spec.resources_to_reload = report.spec.resources_to_reload.clone();
    store_copy(&copy, stored.as_ref(), namespace, &management).await?;
    context.delete(&report).await?;
    Ok(Next::on_change())
}
