//! A new image goes to a Deployment in one member, and once it has rolled out there, to all the others at once.

use std::{fs, time::Instant};

use anyhow::{Context, ensure};
use fairlead_api::sveltos::default_kubeconfig_name;
use futures::future::try_join_all;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use super::{FIRST_VERSION, NAMESPACE, Running, SETTLE_TIME, cluster::Cluster, image, total_peak_mib};
use crate::{load::until, results::Results};

/// The Deployment, and each program's objects that describe its release.
pub(super) const APP: &str = "web";
/// The values of the members' label `ring`, in the order of the waves.
pub(super) const RINGS: [&str; 2] = ["canary", "rest"];
const REPLICAS: usize = 2;
/// A rollout takes twice this long, which exposes a program that does not wait for the first wave.
const MIN_READY_SECONDS: u8 = 2;
const TIME: &str = "waves: s until every member runs it";

/// A program that releases to a fleet.
pub(super) trait Program {
    const NAME: &'static str;
    /// The one CRD that belongs in the members, by its kind.
    const MEMBER_KIND: Option<&'static str> = None;

    fn crds(&self) -> anyhow::Result<Vec<CustomResourceDefinition>>;
    fn start(&self, fleet: &Fleet) -> anyhow::Result<Running>;
    /// Registers the members, and has the first version deployed.
    async fn install(&self, fleet: &Fleet) -> anyhow::Result<()>;
    async fn release(&self, fleet: &Fleet, version: &str) -> anyhow::Result<()>;
    /// Waits until the program reports success. The members already run the release, so the report is not an old one.
    async fn until_done(&self, fleet: &Fleet, version: &str) -> anyhow::Result<()>;
}

pub(super) struct Member {
    pub name: String,
    pub labels: Value,
    pub cluster: Cluster,
}

pub(super) struct Fleet {
    pub hub: Cluster,
    /// The first is the first wave.
    pub members: Vec<Member>,
}

/// When a member's Deployment got the release, and when it had rolled out, in seconds.
struct Rollout {
    written: f64,
    complete: f64,
}

pub(super) fn deployment(version: &str) -> Value {
    let mut deployment = super::deployment(APP, REPLICAS, version);
    deployment["spec"]["minReadySeconds"] = MIN_READY_SECONDS.into();
    deployment
}

pub(super) fn ring_selector(ring: &str) -> Value {
    json!({ "matchLabels": { "ring": ring } })
}

const COUNTS: [&str; 3] = ["replicas", "updatedReplicas", "availableReplicas"];

fn is_rolled_out(deployment: &Value) -> bool {
    let status = &deployment["status"];
    status["observedGeneration"] == deployment["metadata"]["generation"]
        && COUNTS.iter().all(|count| status[count] == REPLICAS)
}

/// [`is_rolled_out`] as a CEL expression, for the Deployment in `variable`.
pub(super) fn rolled_out_rule(variable: &str) -> String {
    let equals = |field: &str, value: &str| {
        format!("has({variable}.status.{field}) && {variable}.status.{field} == {variable}.{value}")
    };
    let mut terms = vec![equals("observedGeneration", "metadata.generation")];
    terms.extend(COUNTS.map(|count| equals(count, "spec.replicas")));
    terms.join(" && ")
}

impl Member {
    /// Registers the member on the hub, as a SveltosCluster with a kubeconfig Secret.
    pub async fn register(&self, hub: &Cluster) -> anyhow::Result<()> {
        let kubeconfig = fs::read_to_string(self.cluster.plane.kubeconfig())?;
        let secret = json!({ "stringData": { "kubeconfig": kubeconfig } });
        hub.create("Secret", NAMESPACE, &default_kubeconfig_name(&self.name), secret).await?;
        let member = json!({ "metadata": { "labels": self.labels }, "spec": {} });
        hub.create("SveltosCluster", NAMESPACE, &self.name, member).await
    }

    async fn follow(&self, version: &str, began: Instant) -> anyhow::Result<Rollout> {
        let mut written = None;
        until(&mut self.cluster.watch("Deployment", NAMESPACE, "").await?, |deployment| {
            if deployment["spec"]["template"]["spec"]["containers"][0]["image"] != image(version) {
                return false;
            }
            written.get_or_insert(began.elapsed().as_secs_f64());
            is_rolled_out(deployment)
        })
        .await
        .with_context(|| format!("waiting for {} to roll out version {version}", self.name))?;
        Ok(Rollout { written: written.unwrap_or_default(), complete: began.elapsed().as_secs_f64() })
    }
}

impl Fleet {
    async fn start<P: Program>(program: &P, members: usize) -> anyhow::Result<Self> {
        let is_for_members =
            |crd: &CustomResourceDefinition| Some(crd.spec.names.kind.as_str()) == P::MEMBER_KIND;
        let (member_crds, hub_crds): (Vec<_>, Vec<_>) = program.crds()?.into_iter().partition(is_for_members);
        let member = async |number: usize| {
            anyhow::Ok(Member {
                name: format!("edge-{number}"),
                labels: json!({ "ring": RINGS[number.min(1)] }),
                cluster: Cluster::with_node(member_crds.clone()).await?,
            })
        };
        let (hub, members) =
            tokio::try_join!(Cluster::hub(hub_crds), try_join_all((0..members).map(member)))?;
        Ok(Self { hub, members })
    }

    async fn follow(&self, version: &str, began: Instant) -> anyhow::Result<Vec<Rollout>> {
        try_join_all(self.members.iter().map(|member| member.follow(version, began))).await
    }
}

async fn measure_release<P: Program>(
    program: &P,
    fleet: &Fleet,
    version: &str,
    results: &mut Results,
) -> anyhow::Result<()> {
    let positions = fleet.members.iter().map(|member| member.cluster.audit_position());
    let positions = positions.collect::<anyhow::Result<Vec<_>>>()?;
    let hub_position = fleet.hub.audit_position()?;
    let began = Instant::now();
    let (rollouts, ()) = tokio::try_join!(fleet.follow(version, began), program.release(fleet, version))?;
    program.until_done(fleet, version).await?;
    let reported = began.elapsed().as_secs_f64();
    tokio::time::sleep(SETTLE_TIME).await;

    let hub = fleet.hub.requests_since(hub_position)?;
    let mut to_members = 0.0;
    let mut writes = hub.writes;
    for (member, position) in fleet.members.iter().zip(positions) {
        let requests = member.cluster.requests_since(position)?;
        to_members += requests.all;
        writes += requests.writes;
    }
    try_join_all(fleet.members.iter().map(|member| member.cluster.until_pods_run(REPLICAS, version))).await?;
    let (canary, rest) = rollouts.split_first().context("there is no member")?;
    let gap = rest.iter().map(|rollout| rollout.written).fold(f64::MAX, f64::min) - canary.complete;
    // The watches of two members may be a little apart.
    ensure!(gap > -0.2, "the second wave began {:.1} s before the first had rolled out", -gap);

    results.add(TIME, P::NAME, rollouts.iter().map(|rollout| rollout.complete).fold(0.0, f64::max));
    results.add("waves: s until it reports success", P::NAME, reported);
    results.add("waves: s until the first write", P::NAME, canary.written);
    results.add("waves: s between the waves", P::NAME, gap);
    results.add("waves: requests to the hub", P::NAME, hub.all);
    results.add("waves: requests to each member", P::NAME, to_members / fleet.members.len() as f64);
    results.add("waves: writes in all", P::NAME, writes);
    Ok(())
}

async fn measure<P: Program>(
    program: &P,
    members: usize,
    runs: usize,
    results: &mut Results,
) -> anyhow::Result<()> {
    let fleet = Fleet::start(program, members).await?;
    let running = program.start(&fleet)?;
    let work = async {
        program.install(&fleet).await?;
        fleet.follow(FIRST_VERSION, Instant::now()).await?;
        program.until_done(&fleet, FIRST_VERSION).await?;
        tokio::time::sleep(SETTLE_TIME).await;
        for run in 1..=runs {
            measure_release(program, &fleet, &run.to_string(), results).await?;
        }
        anyhow::Ok(())
    };
    work.await.with_context(|| running.log_tails())?;
    results.add("waves: peak MiB on the hub", P::NAME, total_peak_mib(&running.controllers)?);
    if !running.agents.is_empty() {
        results.add(
            "waves: peak MiB in each member",
            P::NAME,
            total_peak_mib(&running.agents)? / members as f64,
        );
    }
    Ok(())
}

/// Measures a program if it was given. A failure is recorded, and does not stop the others.
pub(super) async fn try_program<P: Program>(
    program: Option<P>,
    members: usize,
    runs: usize,
    results: &mut Results,
) {
    let Some(program) = program else { return results.add(TIME, P::NAME, None) };
    let outcome = measure(&program, members, runs, results).await.context(P::NAME);
    results.record_failure(outcome);
}
