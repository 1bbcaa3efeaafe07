//! Sveltos: a ConfigMap holds the Deployment, and a ClusterPromotion takes a patch of its image through its stages.

use std::{path::Path, time::Duration};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use super::{
    FIRST_VERSION, NAMESPACE, Running, image, read_crds,
    waves::{APP, Fleet, Program, RINGS, deployment, ring_selector, rolled_out_rule},
};
use crate::{process::MeasuredProcess, rows::unique_value};

const PROMOTION: &str = "config.projectsveltos.io/v1beta1/ClusterPromotion";
const OWN_NAMESPACE: &str = "projectsveltos";
const ARGUMENTS: [&str; 4] = [
    "--disable-telemetry",
    "--diagnostics-address=0",
    "--health-addr=0",
    // By default it looks at a Deployment that is not yet healthy once a minute.
    "--health-error-retry-time=5s",
];

pub struct Sveltos<'a>(pub &'a Path);

/// An edit of the ConfigMap would reach all stages at once, and another ConfigMap would conflict with the first.
fn patches(version: &str) -> Value {
    let path = "/spec/template/spec/containers/0/image";
    let patch = json!([{ "op": "replace", "path": path, "value": image(version) }]);
    json!([{ "target": { "kind": "Deployment", "name": APP }, "patch": patch.to_string() }])
}

/// Speeds up the installation. Sveltos checks a stage every two minutes, or when an annotation changes. Measured
/// releases do not get this help.
async fn trigger_reconciles(fleet: &Fleet) -> anyhow::Result<()> {
    loop {
        tokio::time::sleep(Duration::from_secs(3)).await;
        let patch = json!({ "metadata": { "annotations": { "example.test/hurry": unique_value() } } });
        fleet.hub.patch(PROMOTION, "", APP, patch).await?;
    }
}

impl Program for Sveltos<'_> {
    const NAME: &'static str = "Sveltos";

    fn crds(&self) -> anyhow::Result<Vec<CustomResourceDefinition>> {
        read_crds(self.0)
    }

    fn start(&self, fleet: &Fleet) -> anyhow::Result<Running> {
        let program = self.0.join("bin/addon-controller");
        let variables = [("NAMESPACE", OWN_NAMESPACE)];
        Ok(Running::one(MeasuredProcess::start(
            &program,
            fleet.hub.plane.kubeconfig(),
            &ARGUMENTS,
            &variables,
        )?))
    }

    async fn install(&self, fleet: &Fleet) -> anyhow::Result<()> {
        let Fleet { hub, members } = fleet;
        hub.create("Namespace", "", OWN_NAMESPACE, json!({})).await?;
        for member in members {
            member.register(hub).await?;
            // sveltoscluster-manager, which does not run, would probe the member and write this.
            hub.patch("SveltosCluster", NAMESPACE, &member.name, json!({ "status": { "ready": true } }))
                .await?;
        }
        let health = json!({
            "name": APP,
            "featureID": "Resources",
            "group": "apps",
            "version": "v1",
            "kind": "Deployment",
            "namespace": NAMESPACE,
            "evaluateCEL": [{ "name": "rolled-out", "rule": rolled_out_rule("resource") }],
        });
        let content = json!({ "data": { "deployment.yaml": deployment(FIRST_VERSION).to_string() } });
        hub.create("ConfigMap", NAMESPACE, APP, content).await?;
        let policy = json!({ "kind": "ConfigMap", "namespace": NAMESPACE, "name": APP });
        let profile = json!({ "policyRefs": [policy], "validateHealths": [health] });
        let stages = RINGS.map(|ring| json!({ "name": ring, "clusterSelector": ring_selector(ring) }));
        hub.create(PROMOTION, "", APP, json!({ "spec": { "profileSpec": profile, "stages": stages } }))
            .await?;
        tokio::select! {
            outcome = self.until_done(fleet, FIRST_VERSION) => outcome,
            failure = trigger_reconciles(fleet) => failure,
        }
    }

    async fn release(&self, fleet: &Fleet, version: &str) -> anyhow::Result<()> {
        let profile = json!({ "patches": patches(version) });
        fleet.hub.patch(PROMOTION, "", APP, json!({ "spec": { "profileSpec": profile } })).await
    }

    async fn until_done(&self, fleet: &Fleet, _version: &str) -> anyhow::Result<()> {
        let is_done = |promotion: &Value| {
            promotion["status"]["stages"][RINGS.len() - 1]["lastSuccessfulAppliedTime"].is_string()
        };
        fleet.hub.until(1, PROMOTION, is_done).await
    }
}
