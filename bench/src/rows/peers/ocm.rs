//! Open Cluster Management: a ManifestWorkReplicaSet holds the Deployment, and goes through a Placement's groups.

use std::path::Path;

use fairlead_testkit::free_port;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use super::{
    FIRST_VERSION, NAMESPACE, Running,
    cluster::Cluster,
    has_condition, read_crds,
    waves::{APP, Fleet, Program, RINGS, deployment, ring_selector, rolled_out_rule},
};
use crate::process::MeasuredProcess;

const MEMBER: &str = "cluster.open-cluster-management.io/v1/ManagedCluster";
const SET: &str = "cluster.open-cluster-management.io/v1beta2/ManagedClusterSet";
const BINDING: &str = "cluster.open-cluster-management.io/v1beta2/ManagedClusterSetBinding";
const PLACEMENT: &str = "cluster.open-cluster-management.io/v1beta1/Placement";
const REPLICA_SET: &str = "work.open-cluster-management.io/v1alpha1/ManifestWorkReplicaSet";

pub struct Ocm<'a>(pub &'a Path);

impl Ocm<'_> {
    fn run(&self, program: &str, cluster: &Cluster, arguments: &[&str]) -> anyhow::Result<MeasuredProcess> {
        let kubeconfig = cluster.plane.kubeconfig();
        let common: [&str; 4] = [
            &format!("--kubeconfig={}", kubeconfig.display()),
            &format!("--listen=127.0.0.1:{}", free_port()?),
            "--namespace=default",
            "--disable-leader-election",
        ];
        MeasuredProcess::start(
            &self.0.join("bin").join(program),
            kubeconfig,
            &[arguments, &common].concat(),
            &[],
        )
    }
}

/// A group is done once the condition Progressing is false, which only such a rule sets.
fn work(version: &str) -> Value {
    let is_progressing = format!("!({})", rolled_out_rule("object"));
    let config = json!({
        "resourceIdentifier": { "group": "apps", "resource": "deployments", "namespace": NAMESPACE, "name": APP },
        "conditionRules": [{ "condition": "Progressing", "type": "CEL", "celExpressions": [is_progressing] }],
        "feedbackScrapeType": "Watch",
    });
    json!({ "workload": { "manifests": [deployment(version)] }, "manifestConfigs": [config] })
}

impl Program for Ocm<'_> {
    const NAME: &'static str = "OCM";
    const MEMBER_KIND: Option<&'static str> = Some("AppliedManifestWork");

    fn crds(&self) -> anyhow::Result<Vec<CustomResourceDefinition>> {
        read_crds(self.0)
    }

    fn start(&self, fleet: &Fleet) -> anyhow::Result<Running> {
        let controllers = vec![
            self.run("work", &fleet.hub, &["manager", "--feature-gates=ManifestWorkReplicaSet=true"])?,
            self.run("placement", &fleet.hub, &["controller"])?,
        ];
        let mut agents = Vec::new();
        for member in &fleet.members {
            let arguments: [&str; 4] = [
                "agent",
                &format!("--spoke-cluster-name={}", member.name),
                &format!("--agent-id={}", member.name),
                &format!("--workload-source-config={}", fleet.hub.plane.kubeconfig().display()),
            ];
            agents.push(self.run("work", &member.cluster, &arguments)?);
        }
        Ok(Running { controllers, agents, _files: None })
    }

    async fn install(&self, fleet: &Fleet) -> anyhow::Result<()> {
        let Fleet { hub, members } = fleet;
        // The registration controller, which does not run, would make these.
        for member in members {
            hub.create("Namespace", "", &member.name, json!({})).await?;
            let object =
                json!({ "metadata": { "labels": member.labels }, "spec": { "hubAcceptsClient": true } });
            hub.create(MEMBER, "", &member.name, object).await?;
        }
        let everyone = json!({ "selectorType": "LabelSelector", "labelSelector": {} });
        hub.create(SET, "", APP, json!({ "spec": { "clusterSelector": everyone } })).await?;
        hub.create(BINDING, NAMESPACE, APP, json!({ "spec": { "clusterSet": APP } })).await?;
        let groups = RINGS.map(|ring| json!({ "groupName": ring, "groupClusterSelector": { "labelSelector": ring_selector(ring) } }));
        let spec = json!({ "decisionStrategy": { "groupStrategy": { "decisionGroups": groups } } });
        hub.create(PLACEMENT, NAMESPACE, APP, json!({ "spec": spec })).await?;
        hub.until(1, PLACEMENT, |placement| placement["status"]["numberOfSelectedClusters"] == members.len())
            .await?;
        let strategy = json!({ "type": "ProgressivePerGroup", "progressivePerGroup": {} });
        let spec = json!({
            "placementRefs": [{ "name": APP, "rolloutStrategy": strategy }],
            "manifestWorkTemplate": work(FIRST_VERSION),
        });
        hub.create(REPLICA_SET, NAMESPACE, APP, json!({ "spec": spec })).await
    }

    async fn release(&self, fleet: &Fleet, version: &str) -> anyhow::Result<()> {
        fleet
            .hub
            .patch(REPLICA_SET, NAMESPACE, APP, json!({ "spec": { "manifestWorkTemplate": work(version) } }))
            .await
    }

    async fn until_done(&self, fleet: &Fleet, _version: &str) -> anyhow::Result<()> {
        fleet.hub.until(1, REPLICA_SET, |set| has_condition(set, "PlacementRolledOut")).await
    }
}
