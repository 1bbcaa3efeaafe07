//! Argo Rollouts: a Rollout owns the Pods, and a plugin in a child process writes the route.

use std::path::Path;

use fairlead_testkit::{Scratch, free_port};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use super::{
    FIRST_VERSION, NAMESPACE, Running,
    canaries::{Program, REPLICAS, WEIGHTS, create_route, create_service, pause},
    cluster::Cluster,
    deployment, read_crds, template,
};
use crate::process::MeasuredProcess;

const PLUGIN: &str = "argoproj-labs/gatewayAPI";
const OWN_NAMESPACE: &str = "argo-rollouts";

pub struct ArgoRollouts<'a>(pub &'a Path);

impl Program for ArgoRollouts<'_> {
    const NAME: &'static str = "Argo Rollouts";
    const KIND: &'static str = "argoproj.io/v1alpha1/Rollout";

    fn crds(&self) -> anyhow::Result<Vec<CustomResourceDefinition>> {
        read_crds(self.0)
    }

    async fn start(&self, cluster: &Cluster) -> anyhow::Result<Running> {
        let programs = self.0.join("bin").canonicalize()?;
        // The plugin gets the controller's rate limit. Its default of 5 requests a second would be the bottleneck.
        let plugins = json!([{
            "name": PLUGIN,
            "location": format!("file://{}/gatewayapi", programs.display()),
            "args": ["-kubeClientQPS=40", "-kubeClientBurst=80"],
        }]);
        let settings = json!({ "data": { "trafficRouterPlugins": plugins.to_string() } });
        cluster.create("Namespace", "", OWN_NAMESPACE, json!({})).await?;
        cluster.create("ConfigMap", OWN_NAMESPACE, "argo-rollouts-config", settings).await?;
        // The controller copies the plugin into its working directory.
        let files = Scratch::new()?;
        let arguments: [&str; 5] = [
            &format!("--chdir={}", files.path("").display()),
            &format!("{}/rollouts-controller", programs.display()),
            "--leader-elect=false",
            &format!("--metricsPort={}", free_port()?),
            &format!("--healthzPort={}", free_port()?),
        ];
        let variables = [("POD_NAMESPACE", OWN_NAMESPACE)];
        let controller =
            MeasuredProcess::start(Path::new("env"), cluster.plane.kubeconfig(), &arguments, &variables)?;
        Ok(Running { _files: Some(files), ..Running::one(controller) })
    }

    async fn install(&self, cluster: &Cluster, name: &str) -> anyhow::Result<()> {
        let canary = format!("{name}-canary");
        create_service(cluster, name, name).await?;
        create_service(cluster, &canary, name).await?;
        create_route(cluster, name, &[name, &canary]).await?;
        let steps = WEIGHTS
            .map(|weight| [json!({ "setWeight": weight }), json!({ "pause": { "duration": pause() } })]);
        let mut rollout = deployment(name, REPLICAS, FIRST_VERSION);
        rollout["spec"]["strategy"]["canary"] = json!({
            "stableService": name,
            "canaryService": canary,
            "trafficRouting": { "plugins": { PLUGIN: { "httpRoute": name, "namespace": NAMESPACE } } },
            "steps": steps.as_flattened(),
            // With 0, the controller does not stop the old Pods.
            "scaleDownDelaySeconds": 1,
        });
        cluster.create(Self::KIND, NAMESPACE, name, rollout).await
    }

    async fn release(&self, cluster: &Cluster, name: &str, version: &str) -> anyhow::Result<()> {
        cluster
            .patch(Self::KIND, NAMESPACE, name, json!({ "spec": { "template": template(name, version) } }))
            .await
    }

    fn is_done(rollout: &Value, _version: &str) -> bool {
        let status = &rollout["status"];
        status["phase"] == "Healthy" && status["stableRS"] == status["currentPodHash"]
    }
}
