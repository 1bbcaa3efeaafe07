//! A member's ClassifierReports on the hub.

use std::collections::BTreeMap;

use fairlead_api::{
    fleet::ClusterKind,
    sveltos::{ClassifierReportSpec, ClassifierReportStatus, Object, Phase},
};
use fairlead_runtime::{Context, Error, Index, View};
use fairlead_sveltos::{ClusterType, Identity, classifier_report};
use kube::{Api, ResourceExt, api::PostParams};
use serde_json::json;

use super::{Id, labels::Outcome};
use crate::COMPONENT;

/// An annotation on the reports that this role wrote. It holds the member's name in the fleet.
pub(super) const MEMBER: &str = "fairlead.dev/member";

pub(super) type Report = Object<ClassifierReportSpec, ClassifierReportStatus>;

static BY_MEMBER: Index<Report> =
    Index::new(|report| Vec::from_iter(report.annotations().get(MEMBER).cloned()));

/// `None` if the hub does not have the kind.
pub(super) async fn list(member: &str, context: &Context<Id>) -> Result<Option<Vec<Report>>, Error> {
    match context.read(&View::<Report>::all()).await {
        Err(Error::NotServed(_)) => Ok(None),
        reader => Ok(Some(reader?.lookup(&BY_MEMBER, member).items)),
    }
}

pub(super) async fn write(
    id: &Id,
    mut stored: Vec<Report>,
    verdicts: BTreeMap<String, bool>,
    outcome: &Outcome,
    context: &Context<Id>,
) -> Result<(), Error> {
    let type_ = if id.kind == ClusterKind::Cluster { ClusterType::Capi } else { ClusterType::Sveltos };
    let identity = Identity { namespace: id.namespace.clone(), name: id.name.clone(), type_: Some(type_) };
    let all = context.read(&View::<Report>::all()).await?;
    for (classifier, matches) in verdicts {
        let blank = classifier_report(&classifier, &identity, matches);
        let mut wanted = Report { metadata: blank.metadata, spec: blank.spec, status: None };
        wanted.annotations_mut().insert(MEMBER.into(), id.fleet_name());
        let known = stored.extract_if(.., |report| report.name_any() == wanted.name_any()).next();
        let report = match known {
            Some(report) if report.spec == wanted.spec => report,
            Some(report) => context.patch(&report, json!({ "spec": wanted.spec })).await?,
            // Sveltos wrote this report.
            None if all.resource_version(Some(&id.namespace), &wanted.name_any()).is_some() => continue,
            None => {
                let params = PostParams { field_manager: Some(COMPONENT.into()), dry_run: false };
                Api::namespaced(context.cluster().client(), &id.namespace).create(&params, &wanted).await?
            }
        };
        let mut status = report.status.clone().unwrap_or_default();
        status.delivery.phase = Some(Phase::Processed);
        status.managed_labels = outcome
            .owned
            .iter()
            .filter(|(_, claim)| claim.classifier == classifier)
            .map(|(key, _)| key.clone())
            .collect();
        status.unmanaged_labels = outcome.lost.get(&classifier).cloned().unwrap_or_default();
        context.write_status(&report, &status).await?;
    }
    for report in stored {
        context.delete(&report).await?;
    }
    Ok(())
}
