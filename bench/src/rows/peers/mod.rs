//! Gives the same release to Fairlead and to other programs that do its job. Each gets new control planes.

mod argo;
mod canaries;
mod cluster;
mod fairlead;
mod flagger;
mod kubefleet;
mod ocm;
mod sveltos;
mod waves;

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use fairlead_testkit::{Gateway, Scratch, programs::Program, real};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use self::{
    argo::ArgoRollouts, fairlead::Fairlead, flagger::Flagger, kubefleet::KubeFleet, ocm::Ocm,
    sveltos::Sveltos,
};
use crate::{Options, process::MeasuredProcess, results::Results};

const NAMESPACE: &str = "shop";
/// What is running before the first release that is measured.
const FIRST_VERSION: &str = "0";
/// Requests are still counted for this long after a release, since some programs write their Events and status late.
const SETTLE_TIME: Duration = Duration::from_secs(3);

// Each directory has the peer's programs in `bin`, and the YAML files of its CRDs in `crds`.
#[derive(clap::Args)]
pub struct Directories {
    /// KubeFleet: has crds/, bin/hubagent and bin/memberagent
    #[arg(long, value_name = "DIRECTORY")]
    kubefleet: Option<PathBuf>,
    /// Open Cluster Management: has crds/, bin/work and bin/placement
    #[arg(long, value_name = "DIRECTORY")]
    ocm: Option<PathBuf>,
    /// Sveltos: has crds/ and bin/addon-controller
    #[arg(long, value_name = "DIRECTORY")]
    sveltos_addons: Option<PathBuf>,
    /// Argo Rollouts: has crds/, bin/rollouts-controller and its Gateway API plugin as bin/gatewayapi
    #[arg(long, value_name = "DIRECTORY")]
    argo_rollouts: Option<PathBuf>,
    /// Flagger: has crds/ and bin/flagger
    #[arg(long, value_name = "DIRECTORY")]
    flagger: Option<PathBuf>,
}

impl Directories {
    /// Moves the benchmark into a network namespace if it has a peer to run, since some always listen on every address.
    pub async fn isolate(&self) -> anyhow::Result<()> {
        let all = [&self.kubefleet, &self.ocm, &self.sveltos_addons, &self.argo_rollouts, &self.flagger];
        if all.iter().any(|directory| directory.is_some()) {
            // Nothing can be downloaded afterwards.
            Gateway::crds().await?;
            real::isolate(&[Program::Flux, Program::Traefik]).await?;
        }
        Ok(())
    }
}

/// The row `waves`, for each program that releases to a fleet.
pub async fn compare_waves(members: usize, options: &Options, results: &mut Results) -> anyhow::Result<()> {
    let Options { peers, runs, .. } = options;
    waves::try_program(Some(Fairlead), members, *runs, results).await;
    waves::try_program(peers.kubefleet.as_deref().map(KubeFleet), members, *runs, results).await;
    waves::try_program(peers.ocm.as_deref().map(Ocm), members, *runs, results).await;
    waves::try_program(peers.sveltos_addons.as_deref().map(Sveltos), members, *runs, results).await;
    Ok(())
}

/// The row `canaries`, for each program that shifts traffic.
pub async fn compare_canaries(
    services: usize,
    options: &Options,
    results: &mut Results,
) -> anyhow::Result<()> {
    let Options { peers, runs, .. } = options;
    canaries::try_program(Some(Fairlead), services, *runs, results).await;
    canaries::try_program(peers.argo_rollouts.as_deref().map(ArgoRollouts), services, *runs, results).await;
    canaries::try_program(peers.flagger.as_deref().map(Flagger), services, *runs, results).await;
    Ok(())
}

/// A program's processes.
struct Running {
    controllers: Vec<MeasuredProcess>,
    /// One for each member, or none.
    agents: Vec<MeasuredProcess>,
    _files: Option<Scratch>,
}

impl Running {
    fn one(controller: MeasuredProcess) -> Self {
        Self { controllers: vec![controller], agents: Vec::new(), _files: None }
    }

    fn log_tails(&self) -> String {
        Vec::from_iter(self.controllers.iter().chain(self.agents.first()).map(MeasuredProcess::log_tail))
            .join("\n---\n")
    }
}

fn total_peak_mib(processes: &[MeasuredProcess]) -> anyhow::Result<f64> {
    processes.iter().try_fold(0.0, |sum, process| Ok(sum + process.peak_mib()?))
}

fn read_crds(directory: &Path) -> anyhow::Result<Vec<CustomResourceDefinition>> {
    let directory = directory.join("crds");
    let mut crds = Vec::new();
    for entry in fs::read_dir(&directory).with_context(|| format!("reading {}", directory.display()))? {
        let path = entry?.path();
        let documents: Vec<Value> = serde_saphyr::from_multiple(&fs::read_to_string(&path)?)
            .map_err(|error| anyhow::anyhow!("reading {}: {error}", path.display()))?;
        for crd in documents.into_iter().filter(|document| document["kind"] == "CustomResourceDefinition") {
            crds.push(serde_json::from_value(crd)?);
        }
    }
    Ok(crds)
}

fn image(version: &str) -> String {
    format!("registry.example/web:{version}")
}

fn template(name: &str, version: &str) -> Value {
    let container = json!({ "name": "web", "image": image(version), "ports": [{ "containerPort": 8080 }] });
    json!({ "metadata": { "labels": { "app": name } }, "spec": { "containers": [container] } })
}

fn deployment(name: &str, replicas: usize, version: &str) -> Value {
    let selector = json!({ "matchLabels": { "app": name } });
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": { "name": name, "namespace": NAMESPACE },
        "spec": { "replicas": replicas, "selector": selector, "template": template(name, version) },
    })
}

fn has_condition(object: &Value, condition: &str) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|found| found["type"] == condition && found["status"] == "True")
}
