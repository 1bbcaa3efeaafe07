//! Copies reports to the management cluster. This is a separate controller, so that an outage there delays no
//! evaluation.

use std::{collections::HashSet, sync::Arc};

use fairlead_api::sveltos::Phase;
use fairlead_runtime::{Context, Controller, Failure, Next, View};
use fairlead_sveltos::{
    COMPONENT, ReportSpec, SourceKind,
    location::Location,
    report::{Fit, RETRIES, ReportOf, fit_to_limit, management_report, phase, set_phase, store_copy},
};
use kube::{Resource, ResourceExt};

use super::{source_of, undelivered, view};
use crate::{Agent, cloud_event::event_id};

pub(crate) fn controller<K: SourceKind>(location: Location, agent: &Arc<Agent>) -> Controller {
    let reports = view::<K>(location, &agent.settings);
    let agent = agent.clone();
    Controller::of(&location.controller_name(&format!("{}-sender", ReportOf::<K>::kind(&()))), reports)
        .in_clusters(location.clusters())
        .component(COMPONENT)
        .workers(4)
        .backoff(RETRIES)
        .reconcile(move |report, context| reconcile::<K>(report, location, agent.clone(), context))
}

async fn reconcile<K: SourceKind>(
    report: ReportOf<K>,
    location: Location,
    agent: Arc<Agent>,
    context: Context,
) -> Result<Next, Failure> {
    let settings = &agent.settings;
    let is_ready = phase(&report).is_some() && report.metadata.deletion_timestamp.is_none();
    let Some(source) = source_of::<K>(&report, location, settings).filter(|_| is_ready) else {
        return Ok(Next::on_change());
    };
    let management = location.management_context(&context).await?;
    let blank = management_report::<K>(&source, settings);
    let namespace = &settings.identity.namespace;
    let name = blank.name_any();
    let stored = management.cluster().fetch(&View::<ReportOf<K>>::all(), Some(namespace), &name).await?;

    let mut copy = stored.clone().unwrap_or_else(|| blank.clone());
    let mut events = copy.spec.events().to_vec();
    let held: HashSet<_> = events.iter().map(event_id).collect();
    let sent = undelivered(&report);
    events.extend(sent.iter().filter(|event| !held.contains(&event_id(event))).cloned());
    copy.spec = report.spec.clone();
    copy.spec.set_events(events);
    *copy.spec.cluster_mut() = blank.spec.cluster().clone();
    copy.labels_mut().extend(blank.labels().clone());
    let mut content = ReportOf::<K> { metadata: blank.metadata, spec: copy.spec, status: None };
    if let Fit::TooLarge(bytes) = fit_to_limit(&mut content, settings.max_report_bytes) {
        return Err(format!(
            "the copy {namespace}/{name} would take {bytes} bytes, until its events are consumed"
        )
        .into());
    }
    copy.spec = content.spec;

    store_copy(&copy, stored.as_ref(), namespace, &management).await?;
    // A ClassifierReport is not marked as processed.
    if K::REPORT_FINALIZER.is_none() {
        return Ok(Next::on_change());
    }
    match set_phase(&report, Phase::Processed, &context).await {
        // The report changed meanwhile. Remove the events that were sent, or they would be sent again after being
        // consumed.
        Err(error) if error.is_conflict() && !sent.is_empty() => {
            let remove_sent = |report: &mut ReportOf<K>| {
                let left =
                    report.spec.events().iter().filter(|event| !sent.contains(event)).cloned().collect();
                report.spec.set_events(left);
            };
            context.update(&report, remove_sent).await?;
        }
        marked => drop(marked?),
    }
    Ok(Next::on_change())
}
