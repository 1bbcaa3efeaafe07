//! Deletes a record whose FleetRollout has been gone for 30 days.

use fairlead_api::fleet::{FleetRecord, FleetRollout};
use fairlead_runtime::{Context, Controller, Failure, Next, View};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::core::PartialObjectMeta;
use serde_json::json;

use super::store::list_pages;
use crate::{COMPONENT, record::stored_time, step::RETENTION};

pub(super) fn controller() -> Controller {
    Controller::of("fleetrecord", View::<FleetRecord>::all().project(|record| record.spec.orphaned_at))
        .component(COMPONENT)
        .reconcile(reconcile)
}

async fn reconcile(orphaned_at: Option<Time>, context: Context) -> Result<Next, Failure> {
    let key = context.key();
    let rollouts = View::<FleetRollout>::all().project(|_| ());
    // The FleetRollout's own controller clears `orphanedAt`.
    if context.follow(&rollouts, key.namespace(), key.name()).await?.is_some() {
        return Ok(Next::on_change());
    }
    let due = orphaned_at.as_ref().map(|since| since.0.checked_add(RETENTION).unwrap_or(Timestamp::MAX));
    if let Some(due) = due.filter(|due| Timestamp::now() < *due) {
        return Ok(Next::at(due));
    }
    // Either cache may be stale, so both objects are read from the API server before anything is deleted.
    let hub = context.cluster();
    let record = hub.fetch(&View::<FleetRecord>::all(), key.namespace(), key.name()).await?;
    let Some(record) = record.filter(|record| record.spec.orphaned_at == orphaned_at) else {
        return Ok(Next::on_change());
    };
    let rollouts = View::<PartialObjectMeta<FleetRollout>>::all();
    if hub.fetch_by_list(&rollouts, key.namespace(), key.name()).await?.is_some() {
        return Ok(Next::on_change());
    }
    if due.is_none() {
        context.patch(&record, json!({ "spec": { "orphanedAt": stored_time(Timestamp::now()) } })).await?;
        return Ok(Next::on_change());
    }
    for page in list_pages(&context).await? {
        context.delete(&page).await?;
    }
    context.delete(&record).await?;
    tracing::info!("deleted the record of a FleetRollout that has been gone for 30 days");
    Ok(Next::on_change())
}
