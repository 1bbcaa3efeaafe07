//! The names, labels, size and phase of reports, and the writes that all kinds of report share.

use std::{collections::BTreeMap, time::Duration};

use fairlead_api::sveltos::{Phase, Report, Spec};
use fairlead_runtime::{Backoff, Context, Error, Event, QueueKey, names};
use kube::{
    Api, Resource, ResourceExt,
    api::PostParams,
    core::{NamespaceResourceScope, ObjectMeta},
};

use crate::{COMPONENT, ReportSpec, Settings, SourceKind};

const MAX_NAME_BYTES: usize = 253;

/// The report of a kind of source.
pub type ReportOf<K> = Report<<K as SourceKind>::Report>;

/// The backoff for sending reports to the management cluster.
pub const RETRIES: Backoff = Backoff::doubling(Duration::from_millis(20), Duration::from_secs(30));

/// An empty report, with the name and labels that it has in the observed cluster.
pub fn local_report<K: SourceKind>(source: &str, settings: &Settings) -> ReportOf<K> {
    let metadata = ObjectMeta {
        namespace: Some(settings.namespace.clone()),
        name: Some(source.to_owned()),
        labels: Some(valid_labels([(
            format!("projectsveltos.io/{}-name", K::lowercase_kind()),
            source.to_owned(),
        )])),
        ..ObjectMeta::default()
    };
    Report { metadata, spec: K::Report::default(), status: None }
}

/// An empty report, with the name and labels that it has in the management cluster.
pub fn management_report<K: SourceKind>(source: &str, settings: &Settings) -> ReportOf<K> {
    let mut report = local_report::<K>(source, settings);
    let identity = &settings.identity;
    let mut name = format!("{}--{source}--{}", identity.lowercase_type(), identity.name);
    if name.len() > MAX_NAME_BYTES {
        let suffix = names::fingerprint(&[&name]);
        let start = &name[..name.floor_char_boundary(MAX_NAME_BYTES - suffix.len() - 1)];
        name = format!("{}-{suffix}", start.trim_end_matches('.'));
    }
    report.metadata.namespace = Some(identity.namespace.clone());
    report.metadata.name = Some(name);
    report.labels_mut().extend(cluster_labels::<K>(settings));
    *report.spec.cluster_mut() = identity.reported();
    report
}

/// The labels that name a report's cluster.
pub fn cluster_labels<K: SourceKind>(settings: &Settings) -> BTreeMap<String, String> {
    let labels = [("name", settings.identity.name.clone()), ("type", settings.identity.lowercase_type())];
    valid_labels(labels.map(|(part, value)| (format!("{}/cluster-{part}", K::CLUSTER_LABEL_PREFIX), value)))
}

/// Leaves out the labels whose value is too long. Consumers match the whole value, so a shortened one would be useless.
pub fn valid_labels(labels: impl IntoIterator<Item = (String, String)>) -> BTreeMap<String, String> {
    labels.into_iter().filter(|(_, value)| value.is_empty() || names::label_value(value) == *value).collect()
}

/// The parameters of a write made as the agent.
pub fn post_params() -> PostParams {
    PostParams { field_manager: Some(COMPONENT.to_owned()), dry_run: false }
}

/// The warning that a report was too large for its collected objects.
pub fn bodies_dropped_warning(settings: &Settings) -> Event {
    let message = format!(
        "With the collected objects the report would be over {} bytes, so it only names them. Select fewer, or \
         trim them in a script.",
        settings.max_report_bytes
    );
    Event::warning("ResourcesNotCollected", message)
}

/// How far the report's delivery has come.
pub fn phase<R: Spec>(report: &Report<R>) -> Option<Phase> {
    report.status.as_ref()?.phase
}

/// Writes the phase, and returns the updated report.
pub async fn set_phase<R: Spec>(
    report: &Report<R>,
    phase: Phase,
    context: &Context<impl QueueKey>,
) -> Result<Report<R>, Error> {
    let mut status = report.status.clone().unwrap_or_default();
    status.phase = Some(phase);
    context.write_status(report, &status).await
}

/// Writes a copy to the management cluster. The credentials that Sveltos hands out may create and update,
/// but not patch.
pub async fn store_copy<R: Spec<Definition: Resource<Scope = NamespaceResourceScope>>>(
    copy: &Report<R>,
    stored: Option<&Report<R>>,
    namespace: &str,
    management: &Context,
) -> kube::Result<()> {
    let copies = Api::namespaced(management.cluster().client(), namespace);
    match stored {
        None => copies.create(&post_params(), copy).await.map(drop),
        Some(stored) if stored != copy => {
            copies.replace(&copy.name_any(), &post_params(), copy).await.map(drop)
        }
        Some(_) => Ok(()),
    }
}

/// Whether a report is within its size limit.
#[derive(Debug, PartialEq)]
pub enum Fit {
    /// The report fits unchanged.
    Whole,
    /// The report fits without its collected objects.
    WithoutBodies,
    /// The report does not fit even without its collected objects, and takes this many bytes.
    TooLarge(usize),
}

/// Drops the collected objects if the report is too large with them.
pub fn fit_to_limit<R: ReportSpec>(report: &mut Report<R>, limit: usize) -> Fit {
    let size = |report: &Report<R>| serde_json::to_vec(report).map_or(usize::MAX, |json| json.len());
    if size(report) <= limit {
        return Fit::Whole;
    }
    report.spec.drop_bodies();
    let size = size(report);
    if size <= limit { Fit::WithoutBodies } else { Fit::TooLarge(size) }
}

#[cfg(test)]
mod tests {
    use fairlead_api::sveltos::{Bytes, EventReportSpec};
    use serde_json::json;

    use super::*;

    #[test]
    fn a_large_report_loses_its_bodies_before_it_fails() {
        let spec = json!({
            "clusterNamespace": "", "clusterName": "", "clusterType": "", "eventSourceName": "a",
            "matchingResources": [{ "name": "x" }],
        });
        let mut large: Report<EventReportSpec> =
            serde_json::from_value(json!({ "metadata": {}, "spec": spec })).unwrap();
        let bare = serde_json::to_vec(&large).unwrap().len();
        large.spec.resources = Some(Bytes(vec![0; 300]));
        let whole = serde_json::to_vec(&large).unwrap().len();
        let fits = [whole, whole - 1, bare, bare - 1].map(|limit| fit_to_limit(&mut large.clone(), limit));
        assert_eq!(fits, [Fit::Whole, Fit::WithoutBodies, Fit::WithoutBodies, Fit::TooLarge(bare)]);
        large.spec.resources = Some(Bytes(vec![0; 16 << 20]));
        assert_eq!(fit_to_limit(&mut large, 1 << 20), Fit::WithoutBodies);
    }
}
