//! One member, and what each rollout has found in it.

use std::sync::Arc;

use fairlead_api::{fleet::Series, text::LOG_FOLLOWS};
use fairlead_oncall::report::{Item, Severity};
use serde::Serialize;

use super::{RolloutView, Visible, rollout::Reference, services::Cell};
use crate::parts::Part;

/// One rollout in the cluster.
#[derive(Serialize)]
struct RolloutInCluster<'a> {
    #[serde(flatten)]
    reference: Reference<'a>,
    #[serde(rename = "mood")]
    severity: Severity,
    /// The version that the cluster runs.
    runs: Option<Cell>,
    /// What is wrong with the Pods now.
    trouble: &'a str,
    /// The cluster's state in the latest run.
    state: &'a str,
    detail: &'a str,
    /// The end of the log of a check that failed.
    log: Option<&'a str>,
    series: Vec<&'a Series>,
}

pub(super) fn parts(visible: &Visible, namespace: &str, name: &str) -> Vec<Arc<Part>> {
    let member = visible.members.iter().find(|member| member.namespace == namespace && member.name == name);
    let rollouts = visible.rollouts.iter().filter_map(|view| in_cluster(view, namespace, name));
    let mut parts = vec![Part::new("member", &member.map(|member| &**member))];
    parts.extend(rollouts.map(|in_cluster| Part::new(in_cluster.reference.key("presences"), &in_cluster)));
    parts
}

fn in_cluster<'a>(view: &'a RolloutView, namespace: &str, name: &str) -> Option<RolloutInCluster<'a>> {
    let status = &view.report.status;
    let is_this_cluster = |item: &&Item| item.name == name && item.namespace.as_deref() == Some(namespace);
    let item = status.stages.iter().flat_map(|stage| &stage.items).find(is_this_cluster);
    let running =
        view.running().iter().find(|running| running.name == name && running.namespace == namespace);
    let runs = running.map(Cell::new);
    let detail = item.map_or("", |item| &item.detail);
    let (detail, log) =
        detail.split_once(LOG_FOLLOWS).map_or((detail, None), |(detail, log)| (detail, Some(log)));
    let series = status.history.first().map_or(&[][..], |run| view.series(&run.id));
    Some(RolloutInCluster {
        reference: Reference::new(&view.report),
        severity: item.map(|item| item.severity).max(runs.as_ref().map(|cell| cell.severity))?,
        runs,
        trouble: running.map_or("", |running| &running.message),
        state: item.map_or("", |item| &item.state),
        detail,
        log,
        series: series.iter().filter(|series| series.cluster == name).collect(),
    })
}
