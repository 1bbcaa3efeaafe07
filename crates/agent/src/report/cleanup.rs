//! The HealthCheckReport and EventReport controllers: they keep a deleted report until a collector has seen it go,
//! and drop the events that have been delivered.

use std::sync::Arc;

use fairlead_api::sveltos::Phase;
use fairlead_runtime::{Context, Controller, Failure, Next};
use fairlead_sveltos::{
    COMPONENT, SourceKind,
    location::Location,
    report::{ReportOf, phase},
};
use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde_json::json;

use super::{plan::drop_delivered_events, remove_finalizer, source_of, view};
use crate::Agent;

pub(crate) fn controller<K: SourceKind>(location: Location, agent: &Arc<Agent>) -> Controller {
    let reports = view::<K>(location, &agent.settings);
    let agent = agent.clone();
    Controller::of(&location.controller_name(&ReportOf::<K>::kind(&())), reports)
        .in_clusters(location.clusters())
        .component(COMPONENT)
        .workers(4)
        .reconcile(move |report, context| reconcile::<K>(report, location, agent.clone(), context))
}

async fn reconcile<K: SourceKind>(
    report: ReportOf<K>,
    location: Location,
    agent: Arc<Agent>,
    context: Context,
) -> Result<Next, Failure> {
    let settings = &agent.settings;
    if source_of::<K>(&report, location, settings).is_none() {
        return Ok(Next::on_change());
    }
    if let Some(deleted) = &report.metadata.deletion_timestamp {
        let deadline = deleted.0.checked_add(settings.report_grace).unwrap_or(Timestamp::MAX);
        // An agent that sends its reports is their only collector.
        if phase(&report) != Some(Phase::Processed) && !settings.sends_reports && Timestamp::now() < deadline
        {
            return Ok(Next::at(deadline));
        }
        remove_finalizer(&report, K::REPORT_FINALIZER, &context).await?;
        return Ok(Next::on_change());
    }
    let mut patch = drop_delivered_events(&report);
    // Reports in the management cluster get no finalizer: nothing would remove it once the cluster and its agent are
    // gone.
    if let Some(ours) = K::REPORT_FINALIZER
        && location != Location::Management
        && !report.finalizers().iter().any(|name| name == ours)
    {
        let finalizers = [report.finalizers(), &[ours.to_owned()]].concat();
        patch.get_or_insert_default()["metadata"] = json!({ "finalizers": finalizers });
    }
    if let Some(patch) = patch {
        context.patch(&report, patch).await?;
    }
    Ok(Next::on_change())
}
