//! Flagger: a Canary makes the Services, the route and a second Deployment, which has the traffic between releases.

use std::path::Path;

use fairlead_testkit::{Gateway, free_port};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use super::{
    FIRST_VERSION, NAMESPACE, Running,
    canaries::{Program, REPLICAS, WEIGHTS, pause},
    cluster::Cluster,
    deployment, read_crds, template,
};
use crate::process::MeasuredProcess;

pub struct Flagger<'a>(pub &'a Path);

impl Program for Flagger<'_> {
    const NAME: &'static str = "Flagger";
    const KIND: &'static str = "flagger.app/v1beta1/Canary";

    fn crds(&self) -> anyhow::Result<Vec<CustomResourceDefinition>> {
        read_crds(self.0)
    }

    async fn start(&self, cluster: &Cluster) -> anyhow::Result<Running> {
        let kubeconfig = cluster.plane.kubeconfig();
        let arguments: [&str; 5] = [
            &format!("-kubeconfig={}", kubeconfig.display()),
            "-mesh-provider=gatewayapi:v1",
            "-log-level=info",
            &format!("-port={}", free_port()?),
            // Flagger looks for a Prometheus at start-up, although no Canary here has a metric.
            "-metrics-server=http://127.0.0.1:1",
        ];
        Ok(Running::one(MeasuredProcess::start(&self.0.join("bin/flagger"), kubeconfig, &arguments, &[])?))
    }

    async fn install(&self, cluster: &Cluster, name: &str) -> anyhow::Result<()> {
        cluster.create("Deployment", NAMESPACE, name, deployment(name, REPLICAS, FIRST_VERSION)).await?;
        let spec = json!({
            "targetRef": { "apiVersion": "apps/v1", "kind": "Deployment", "name": name },
            "service": { "port": 8080, "hosts": [format!("{name}.example")], "gatewayRefs": Gateway::parent_refs() },
            "analysis": { "interval": pause(), "threshold": 1, "stepWeights": WEIGHTS },
        });
        cluster.create(Self::KIND, NAMESPACE, name, json!({ "spec": spec })).await
    }

    async fn release(&self, cluster: &Cluster, name: &str, version: &str) -> anyhow::Result<()> {
        cluster
            .patch("Deployment", NAMESPACE, name, json!({ "spec": { "template": template(name, version) } }))
            .await
    }

    fn is_done(canary: &Value, version: &str) -> bool {
        canary["status"]["phase"] == if version == FIRST_VERSION { "Initialized" } else { "Succeeded" }
    }
}
