//! Several services of one cluster get a new image at once, each through the same weights of its HTTPRoute.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};
use fairlead_testkit::Gateway;
use futures::{StreamExt, future::try_join_all};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use super::{FIRST_VERSION, NAMESPACE, Running, SETTLE_TIME, cluster::Cluster, total_peak_mib};
use crate::results::Results;

pub(super) const REPLICAS: usize = 4;
pub(super) const WEIGHTS: [u64; 2] = [25, 50];
/// How long a canary stays at each weight. Flagger allows no shorter interval.
pub(super) const PAUSE: Duration = Duration::from_secs(10);
/// A pause may count from a time in whole seconds, or from before the route is written.
const PAUSE_TOLERANCE: Duration = Duration::from_secs(2);
const ROUTE: &str = "gateway.networking.k8s.io/v1/HTTPRoute";
const TIME: &str = "canaries: s until all are promoted";

/// A program that shifts traffic to a canary.
pub(super) trait Program {
    const NAME: &'static str;
    /// The kind whose status says how a release is going.
    const KIND: &'static str;

    fn crds(&self) -> anyhow::Result<Vec<CustomResourceDefinition>>;
    async fn start(&self, cluster: &Cluster) -> anyhow::Result<Running>;
    /// Deploys the first version of one service.
    async fn install(&self, cluster: &Cluster, name: &str) -> anyhow::Result<()>;
    async fn release(&self, cluster: &Cluster, name: &str, version: &str) -> anyhow::Result<()>;
    /// Whether an object of that kind reports success.
    fn is_done(object: &Value, version: &str) -> bool;
}

pub(super) fn pause() -> String {
    format!("{}s", PAUSE.as_secs())
}

pub(super) async fn create_service(cluster: &Cluster, name: &str, app: &str) -> anyhow::Result<()> {
    let spec = json!({ "selector": { "app": app }, "ports": [{ "name": "http", "port": 8080 }] });
    cluster.create("Service", NAMESPACE, name, json!({ "spec": spec })).await
}

/// The first Service has all the traffic.
pub(super) async fn create_route(cluster: &Cluster, name: &str, services: &[&str]) -> anyhow::Result<()> {
    let backend = |(service, weight)| json!({ "name": service, "port": 8080, "weight": weight });
    let backends = Vec::from_iter(services.iter().zip([100, 0]).map(backend));
    let spec = json!({
        "parentRefs": Gateway::parent_refs(),
        "hostnames": [format!("{name}.example")],
        "rules": [{ "backendRefs": backends }],
    });
    cluster.create(ROUTE, NAMESPACE, name, json!({ "spec": spec })).await
}

/// The canary's percentage of a route's traffic. Every program gives the canary's Service the suffix `-canary`.
fn canary_weight(route: &Value) -> u64 {
    let backends = || route["spec"]["rules"][0]["backendRefs"].as_array().into_iter().flatten();
    let weight = |backend: &Value| backend["weight"].as_u64().unwrap_or(1);
    let is_canary = |backend: &&Value| backend["name"].as_str().is_some_and(|name| name.ends_with("-canary"));
    let canary: u64 = backends().filter(is_canary).map(weight).sum();
    (100 * canary).checked_div(backends().map(weight).sum()).unwrap_or(0)
}

/// The weights that one route's canary has had, each with the time at which it got it.
#[derive(Default)]
struct History(Vec<(u64, Instant)>);

impl History {
    fn record(&mut self, weight: u64) {
        if self.0.last().map_or(0, |(last, _)| *last) != weight {
            self.0.push((weight, Instant::now()));
        }
    }

    fn is_over(&self) -> bool {
        matches!(self.0.last(), Some((0, _)))
    }

    /// Fails unless the canary got each of `WEIGHTS` in turn, and kept each for the pause.
    fn check(&self) -> anyhow::Result<()> {
        let weights = Vec::from_iter(self.0.iter().map(|(weight, _)| *weight));
        ensure!(weights.starts_with(&WEIGHTS), "a canary had the weights {weights:?}");
        for ((weight, from), (_, to)) in self.0.iter().zip(&self.0[1..]).take(WEIGHTS.len()) {
            let held = *to - *from;
            ensure!(held + PAUSE_TOLERANCE >= PAUSE, "a canary had the weight {weight} for only {held:?}");
        }
        Ok(())
    }
}

/// Follows the routes until each has had a canary, and has none again.
async fn follow_routes(cluster: &Cluster, count: usize) -> anyhow::Result<Vec<History>> {
    let mut histories = HashMap::<String, History>::new();
    let mut routes = cluster.watch(ROUTE, NAMESPACE, "").await?;
    while let Some(route) = routes.next().await {
        histories.entry(route["metadata"]["name"].to_string()).or_default().record(canary_weight(&route));
        if histories.values().filter(|history| history.is_over()).count() == count {
            return Ok(histories.into_values().collect());
        }
    }
    bail!("not every route has had a canary and lost it again")
}

async fn until_promoted<P: Program>(cluster: &Cluster, count: usize, version: &str) -> anyhow::Result<()> {
    cluster.until(count, P::KIND, |object| P::is_done(object, version)).await?;
    cluster.until_pods_run(count * REPLICAS, version).await
}

async fn measure_release<P: Program>(
    program: &P,
    cluster: &Cluster,
    names: &[String],
    version: &str,
    results: &mut Results,
) -> anyhow::Result<()> {
    let position = cluster.audit_position()?;
    let began = Instant::now();
    let releases = try_join_all(names.iter().map(|name| program.release(cluster, name, version)));
    let (histories, _) = tokio::try_join!(follow_routes(cluster, names.len()), releases)?;
    until_promoted::<P>(cluster, names.len(), version).await?;
    let seconds = began.elapsed().as_secs_f64();
    tokio::time::sleep(SETTLE_TIME).await;
    let requests = cluster.requests_since(position)?;
    histories.iter().try_for_each(History::check)?;

    let first_weights = histories.iter().filter_map(|history| history.0.first());
    let shifted = first_weights.map(|(_, time)| (*time - began).as_secs_f64()).fold(0.0, f64::max);
    results.add(TIME, P::NAME, seconds);
    results.add("canaries: s until all have the first weight", P::NAME, shifted);
    results.add("canaries: requests for each", P::NAME, requests.all / names.len() as f64);
    results.add("canaries: writes for each", P::NAME, requests.writes / names.len() as f64);
    Ok(())
}

async fn measure<P: Program>(
    program: &P,
    services: usize,
    runs: usize,
    results: &mut Results,
) -> anyhow::Result<()> {
    let mut crds = program.crds()?;
    crds.extend(Gateway::crds().await?);
    let cluster = Cluster::with_node(crds).await?;
    let _gateway = Gateway::start(&cluster.plane).await?;
    let running = program.start(&cluster).await?;
    let names = Vec::from_iter((0..services).map(|number| format!("web-{number}")));
    let work = async {
        try_join_all(names.iter().map(|name| program.install(&cluster, name))).await?;
        until_promoted::<P>(&cluster, services, FIRST_VERSION).await?;
        tokio::time::sleep(SETTLE_TIME).await;
        for run in 1..=runs {
            measure_release(program, &cluster, &names, &run.to_string(), results).await?;
        }
        anyhow::Ok(())
    };
    work.await.with_context(|| running.log_tails())?;
    results.add("canaries: peak MiB", P::NAME, total_peak_mib(&running.controllers)?);
    Ok(())
}

/// Measures a program if it was given. A failure is recorded, and does not stop the others.
pub(super) async fn try_program<P: Program>(
    program: Option<P>,
    services: usize,
    runs: usize,
    results: &mut Results,
) {
    let Some(program) = program else { return results.add(TIME, P::NAME, None) };
    let outcome = measure(&program, services, runs, results).await.context(P::NAME);
    results.record_failure(outcome);
}
