//! Fairlead's side of both rows: a FleetRollout for each Deployment.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use super::{
    FIRST_VERSION, NAMESPACE, Running,
    canaries::{self, REPLICAS, WEIGHTS},
    cluster::Cluster,
    deployment,
    waves::{self, APP, Fleet, RINGS, ring_selector},
};
use crate::{process::MeasuredProcess, results::OURS};

const KIND: &str = "FleetRollout";

pub struct Fairlead;

fn start(hub: &Cluster) -> anyhow::Result<Running> {
    Ok(Running::one(MeasuredProcess::fairlead(hub.plane.kubeconfig(), &["--roles=fleet"])?))
}

/// Gives the account that Fairlead impersonates the rights that the peers have.
async fn allow_releases(cluster: &Cluster) -> anyhow::Result<()> {
    let account = json!({ "kind": "ServiceAccount", "namespace": NAMESPACE, "name": "fairlead-release" });
    let role = json!({ "kind": "ClusterRole", "name": "cluster-admin" });
    cluster
        .create("ClusterRoleBinding", "", "release", json!({ "roleRef": role, "subjects": [account] }))
        .await
}

async fn create_rollout(hub: &Cluster, name: &str, mut spec: Value) -> anyhow::Result<()> {
    spec["release"] = json!({ "version": FIRST_VERSION });
    spec["target"] = json!({ "kind": "Deployment", "name": name });
    spec["gracePeriod"] = "0s".into();
    hub.create(KIND, NAMESPACE, name, json!({ "spec": spec })).await
}

async fn release(hub: &Cluster, name: &str, version: &str) -> anyhow::Result<()> {
    hub.patch(KIND, NAMESPACE, name, json!({ "spec": { "release": { "version": version } } })).await
}

fn has_succeeded(rollout: &Value, version: &str) -> bool {
    rollout["status"]["version"] == version && rollout["status"]["phase"] == "Succeeded"
}

impl waves::Program for Fairlead {
    const NAME: &'static str = OURS;

    fn crds(&self) -> anyhow::Result<Vec<CustomResourceDefinition>> {
        Ok(Vec::from_iter(fairlead_api::crds()))
    }

    fn start(&self, fleet: &Fleet) -> anyhow::Result<Running> {
        start(&fleet.hub)
    }

    async fn install(&self, fleet: &Fleet) -> anyhow::Result<()> {
        for member in &fleet.members {
            allow_releases(&member.cluster).await?;
            member.cluster.create("Deployment", NAMESPACE, APP, waves::deployment(FIRST_VERSION)).await?;
            member.register(&fleet.hub).await?;
        }
        fleet
            .hub
            .until(fleet.members.len(), "SveltosCluster", |member| member["status"]["ready"] == true)
            .await?;
        let waves =
            RINGS.map(|ring| json!({ "name": ring, "selector": ring_selector(ring), "maxParallel": "100%" }));
        create_rollout(&fleet.hub, APP, json!({ "clusters": {}, "waves": waves })).await
    }

    async fn release(&self, fleet: &Fleet, version: &str) -> anyhow::Result<()> {
        release(&fleet.hub, APP, version).await
    }

    async fn until_done(&self, fleet: &Fleet, version: &str) -> anyhow::Result<()> {
        fleet.hub.until(1, KIND, |rollout| has_succeeded(rollout, version)).await
    }
}

impl canaries::Program for Fairlead {
    const NAME: &'static str = OURS;
    const KIND: &'static str = KIND;

    fn crds(&self) -> anyhow::Result<Vec<CustomResourceDefinition>> {
        Ok(Vec::from_iter(fairlead_api::crds()))
    }

    async fn start(&self, cluster: &Cluster) -> anyhow::Result<Running> {
        allow_releases(cluster).await?;
        start(cluster)
    }

    async fn install(&self, cluster: &Cluster, name: &str) -> anyhow::Result<()> {
        cluster.create("Deployment", NAMESPACE, name, deployment(name, REPLICAS, FIRST_VERSION)).await?;
        canaries::create_service(cluster, name, name).await?;
        canaries::create_route(cluster, name, &[name]).await?;
        let steps = WEIGHTS.map(|weight| json!({ "weight": weight, "bake": canaries::pause() }));
        let traffic = json!({ "httpRoute": name, "settle": "0s" });
        create_rollout(
            cluster,
            name,
            json!({ "traffic": traffic, "waves": [{ "name": "all", "steps": steps }] }),
        )
        .await
    }

    async fn release(&self, cluster: &Cluster, name: &str, version: &str) -> anyhow::Result<()> {
        release(cluster, name, version).await
    }

    fn is_done(rollout: &Value, version: &str) -> bool {
        has_succeeded(rollout, version)
    }
}
