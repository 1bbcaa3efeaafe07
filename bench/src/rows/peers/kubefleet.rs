//! KubeFleet: the hub holds the Deployment, and each release is a staged update run of a placement.

use std::{fs, path::Path, time::Duration};

use anyhow::Context;
use fairlead_testkit::Scratch;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use super::{
    FIRST_VERSION, NAMESPACE, Running, has_condition, read_crds, template,
    waves::{APP, Fleet, Program, RINGS, deployment, ring_selector},
};
use crate::process::MeasuredProcess;

const MEMBER: &str = "cluster.kubernetes-fleet.io/v1beta1/MemberCluster";
const PLACEMENT: &str = "placement.kubernetes-fleet.io/v1beta1/ClusterResourcePlacement";
const STRATEGY: &str = "placement.kubernetes-fleet.io/v1beta1/ClusterStagedUpdateStrategy";
const RUN: &str = "placement.kubernetes-fleet.io/v1beta1/ClusterStagedUpdateRun";
const HUB_AGENT: [&str; 5] = [
    "--metrics-bind-address=0",
    "--health-probe-bind-address=0",
    "--enable-webhook=false",
    "--resource-snapshot-creation-minimum-interval=0s",
    "--resource-changes-collection-duration=0s",
];
const MEMBER_AGENT: [&str; 4] = [
    "--metrics-bind-address=0",
    "--health-probe-bind-address=0",
    "--hub-metrics-bind-address=0",
    "--hub-health-probe-bind-address=0",
];
/// A run takes the Deployment from the hub agent's cache, which must have seen the change.
const CACHE_DELAY: Duration = Duration::from_millis(100);

pub struct KubeFleet<'a>(pub &'a Path);

fn run_name(version: &str) -> String {
    format!("{APP}-{version}")
}

async fn create_run(fleet: &Fleet, version: &str) -> anyhow::Result<()> {
    let spec = json!({ "placementName": APP, "stagedRolloutStrategyName": APP, "state": "Run" });
    fleet.hub.create(RUN, "", &run_name(version), json!({ "spec": spec })).await
}

impl Program for KubeFleet<'_> {
    const NAME: &'static str = "KubeFleet";
    const MEMBER_KIND: Option<&'static str> = Some("AppliedWork");

    fn crds(&self) -> anyhow::Result<Vec<CustomResourceDefinition>> {
        read_crds(self.0)
    }

    fn start(&self, fleet: &Fleet) -> anyhow::Result<Running> {
        let kubeconfig = fleet.hub.plane.kubeconfig();
        let controller = MeasuredProcess::start(&self.0.join("bin/hubagent"), kubeconfig, &HUB_AGENT, &[])?;
        // A member agent takes the parts of the hub's kubeconfig one by one.
        let hub: Value = serde_json::from_str(&fs::read_to_string(kubeconfig)?)?;
        let part =
            |path| hub.pointer(path).and_then(Value::as_str).context("the hub's kubeconfig is incomplete");
        let files = Scratch::new()?;
        let token = files.write("token", part("/users/0/user/token")?)?.display().to_string();
        let mut agents = Vec::new();
        for member in &fleet.members {
            let variables = [
                ("HUB_SERVER_URL", part("/clusters/0/cluster/server")?),
                ("HUB_CERTIFICATE_AUTHORITY", part("/clusters/0/cluster/certificate-authority-data")?),
                ("CONFIG_PATH", &token),
                ("MEMBER_CLUSTER_NAME", &member.name),
            ];
            let program = self.0.join("bin/memberagent");
            agents.push(MeasuredProcess::start(
                &program,
                member.cluster.plane.kubeconfig(),
                &MEMBER_AGENT,
                &variables,
            )?);
        }
        Ok(Running { controllers: vec![controller], agents, _files: Some(files) })
    }

    async fn install(&self, fleet: &Fleet) -> anyhow::Result<()> {
        let Fleet { hub, members } = fleet;
        hub.create("Namespace", "", "fleet-system", json!({})).await?;
        for member in members {
            let identity =
                json!({ "apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": member.name });
            let object = json!({ "metadata": { "labels": member.labels }, "spec": { "identity": identity } });
            hub.create(MEMBER, "", &member.name, object).await?;
        }
        hub.until(members.len(), MEMBER, |member| has_condition(member, "Joined")).await?;
        hub.create("Deployment", NAMESPACE, APP, deployment(FIRST_VERSION)).await?;
        let stages = RINGS.map(
            |ring| json!({ "name": ring, "labelSelector": ring_selector(ring), "maxConcurrency": "100%" }),
        );
        hub.create(STRATEGY, "", APP, json!({ "spec": { "stages": stages } })).await?;
        let spec = json!({
            "resourceSelectors": [{ "group": "", "version": "v1", "kind": "Namespace", "name": NAMESPACE }],
            "policy": { "placementType": "PickAll" },
            "strategy": { "type": "External" },
        });
        hub.create(PLACEMENT, "", APP, json!({ "spec": spec })).await?;
        let has_all = |placement: &Value| {
            placement["status"]["placementStatuses"]
                .as_array()
                .is_some_and(|placed| placed.len() == members.len())
        };
        hub.until(1, PLACEMENT, has_all).await?;
        create_run(fleet, FIRST_VERSION).await
    }

    async fn release(&self, fleet: &Fleet, version: &str) -> anyhow::Result<()> {
        let patch = json!({ "spec": { "template": template(APP, version) } });
        fleet.hub.patch("Deployment", NAMESPACE, APP, patch).await?;
        tokio::time::sleep(CACHE_DELAY).await;
        create_run(fleet, version).await
    }

    async fn until_done(&self, fleet: &Fleet, version: &str) -> anyhow::Result<()> {
        let is_done =
            |run: &Value| run["metadata"]["name"] == run_name(version) && has_condition(run, "Succeeded");
        fleet.hub.until(1, RUN, is_done).await
    }
}
