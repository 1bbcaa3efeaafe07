//! What the records of many rollouts take of etcd, and how fast the dashboard shows them.
//!
//! The operator makes one rollout's objects, with one full page. Those are then copied to a hub of their own.

use anyhow::Context;
use fairlead_api::fleet::{ClusterRecord, FleetRecordPage, ROLLOUT_LABEL};
use fairlead_fleet::record::{Record, encode_page};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{dashboard, fleet::Fleet};
use crate::{
    Options,
    load::{LOAD_NAMESPACE, TestCluster, for_each_concurrent},
    process::MeasuredProcess,
    proxy::HOME,
    results::{OURS, Results},
};

const ROLLOUTS: usize = 100;
const CLUSTERS_PER_PAGE: usize = 50;
/// Enough to fill each cluster's history and the rollout's list of releases.
const RELEASES: usize = 20;

pub async fn storage(clusters: usize, options: &Options, results: &mut Results) -> anyhow::Result<()> {
    let fleet = Fleet::start(CLUSTERS_PER_PAGE).await?;
    let process = MeasuredProcess::fairlead(fleet.hub.plane.kubeconfig(), &["--roles=fleet"])?;
    let release_all = async {
        for _ in 0..RELEASES {
            fleet.release().await.with_context(|| process.log_tail())?;
        }
        Ok(())
    };
    fleet.with_simulation(release_all).await?;

    let mut originals = Vec::new();
    for kind in ["FleetRollout", "FleetRecord", "FleetRun"] {
        originals.extend(
            fleet
                .hub
                .api(kind, HOME)
                .list(&Default::default())
                .await?
                .into_iter()
                .map(|object| (kind, json!(object))),
        );
    }
    let page: FleetRecordPage =
        serde_json::from_value(json!(fleet.hub.api("FleetRecordPage", HOME).get("web-1").await?))?;
    let first = Record::decode(Default::default(), [&page])?;
    let mut members = Vec::new();
    for number in 1..=clusters / CLUSTERS_PER_PAGE {
        let renamed: Vec<ClusterRecord> =
            first.clusters.iter().map(|cluster| renamed(cluster, number)).collect();
        members.extend(renamed.iter().map(|cluster| cluster.name().to_owned()));
        let mut page = json!(page);
        page["metadata"]["name"] = format!("web-{number}").into();
        page["spec"]["clusters"] = json!(encode_page(&renamed)?);
        originals.push(("FleetRecordPage", page));
    }
    let hub = TestCluster::start().await?;
    let before = etcd_bytes(&hub).await?;
    for_each_concurrent(0..ROLLOUTS, async |number| copy(&hub, &format!("web{number}"), &originals).await)
        .await?;
    results.add("record: MiB of etcd", OURS, (etcd_bytes(&hub).await? - before) / f64::from(1 << 20));
    let largest = originals.iter().map(|(_, object)| object.to_string().len()).max();
    results.add("record: KiB in the largest object", OURS, largest.map(|bytes| bytes as f64 / 1024.0));

    for_each_concurrent(0..members.len(), async |index| {
        hub.create("SveltosCluster", LOAD_NAMESPACE, &members[index], json!({ "spec": {} })).await
    })
    .await?;
    dashboard::pages(&hub, "web0", &members[0], options, results).await
}

/// The same entry, for another cluster.
fn renamed(cluster: &ClusterRecord, page: usize) -> ClusterRecord {
    let mut copy = cluster.clone();
    for text in [&mut copy.id, &mut copy.member.name, &mut copy.member.uid] {
        *text += &format!("-{page}");
    }
    copy.member.namespace = LOAD_NAMESPACE.into();
    copy
}

/// Creates the objects of `web` under another name. The FleetRollout comes first, since it owns the FleetRuns.
async fn copy(hub: &TestCluster, rollout: &str, originals: &[(&str, Value)]) -> anyhow::Result<()> {
    let renamed = |name: &Value| name.as_str().unwrap_or_default().replacen("web", rollout, 1);
    let mut uid = None;
    for (kind, object) in originals {
        let name = renamed(&object["metadata"]["name"]);
        let mut copy =
            json!({ "metadata": { "labels": { ROLLOUT_LABEL: rollout } }, "spec": object["spec"] });
        let mut status = object["status"].clone();
        match *kind {
            "FleetRollout" => {
                status["run"] = renamed(&status["run"]).into();
                status["observedGeneration"] = 1.into();
            }
            "FleetRun" => {
                copy["metadata"]["ownerReferences"] = object["metadata"]["ownerReferences"].clone();
                copy["metadata"]["ownerReferences"][0]["uid"] = json!(uid);
            }
            "FleetRecordPage" => copy["spec"]["rollout"] = rollout.into(),
            _ => {}
        }
        hub.create(kind, LOAD_NAMESPACE, &name, copy).await?;
        if !status.is_null() {
            hub.patch(kind, LOAD_NAMESPACE, &name, json!({ "status": status })).await?;
        }
        if uid.is_none() {
            uid = hub.api(kind, LOAD_NAMESPACE).get(&name).await?.uid();
        }
    }
    Ok(())
}

/// The size of etcd's database file.
async fn etcd_bytes(hub: &TestCluster) -> anyhow::Result<f64> {
    let metrics = hub.plane.client()?.request_text(hyper::Request::get("/metrics").body(Vec::new())?).await?;
    let series = metrics.lines().find(|line| line.starts_with("apiserver_storage_size_bytes"));
    let (_, value) = series
        .and_then(|line| line.rsplit_once(' '))
        .context("the API server does not report etcd's size")?;
    Ok(value.parse()?)
}
