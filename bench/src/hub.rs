//! A real hub whose members are fakes.

use std::{
    collections::HashSet,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use fairlead_api::sveltos::default_kubeconfig_name;
use serde_json::{Value, json};

use crate::{
    fake::FakeMembers,
    load::{TestCluster, for_each_concurrent},
    process::{MeasuredProcess, fairlead_binary},
};

const TIMEOUT: Duration = Duration::from_secs(1800);
/// Members that are registered in this namespace serve every namespace.
const OPERATOR_NAMESPACE: &str = "fairlead";

pub struct Hub {
    pub cluster: TestCluster,
    pub members: FakeMembers,
    pub size: usize,
}

/// The operator's CPU use, and its requests to the members per second.
pub struct Rates {
    pub percent_of_core: f64,
    pub watches: f64,
    /// The requests that are neither probes nor watches.
    pub others: f64,
}

/// Polls `predicate` every 20 ms until it is true.
pub async fn poll(what: &str, mut predicate: impl FnMut() -> bool) -> anyhow::Result<()> {
    let began = Instant::now();
    while !predicate() {
        ensure!(began.elapsed() < TIMEOUT, "{what} has not happened");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}

impl Hub {
    /// Each application, by namespace and name, is a Deployment in every member. The members are not registered yet.
    pub async fn start(size: usize, apps: &[(String, String)], pod_start: Duration) -> anyhow::Result<Self> {
        let cluster = TestCluster::start().await?;
        for namespace in HashSet::<&String>::from_iter(apps.iter().map(|(namespace, _)| namespace)) {
            cluster.create("Namespace", "", namespace, json!({})).await?;
        }
        Ok(Self { cluster, members: FakeMembers::start(size, apps, pod_start).await?, size })
    }

    /// Each member's label `from-end` counts down to 0.
    pub async fn register(&self) -> anyhow::Result<()> {
        let kubeconfigs = self.members.kubeconfigs();
        for_each_concurrent(0..self.size, async |number| {
            let name = format!("edge-{number:05}");
            let secret = json!({ "stringData": { "kubeconfig": kubeconfigs[number] } });
            self.cluster
                .create("Secret", OPERATOR_NAMESPACE, &default_kubeconfig_name(&name), secret)
                .await?;
            let labels = json!({ "from-end": (self.size - 1 - number).to_string() });
            let member = json!({ "metadata": { "labels": labels }, "spec": {} });
            self.cluster.create("SveltosCluster", OPERATOR_NAMESPACE, &name, member).await
        })
        .await
    }

    /// Selects the last `count` members, which are the last to be connected.
    pub fn select_last(count: usize) -> Value {
        let values = Vec::from_iter((0..count).map(|number| number.to_string()));
        json!({ "matchExpressions": [{ "key": "from-end", "operator": "In", "values": values }] })
    }

    pub fn operator(&self) -> anyhow::Result<MeasuredProcess> {
        MeasuredProcess::fairlead(self.cluster.plane.kubeconfig(), &["--roles=fleet"])
    }

    /// Waits until `predicate` has been true of `count` objects of a kind.
    pub async fn until(
        &self,
        count: usize,
        kind: &str,
        predicate: impl Fn(&Value) -> bool,
    ) -> anyhow::Result<()> {
        self.cluster.until_count(count, kind, TIMEOUT, predicate).await
    }

    pub async fn until_all_are_ready(&self) -> anyhow::Result<()> {
        self.until(self.size, "SveltosCluster", |member| member["status"]["ready"] == true).await
    }

    /// Creates a FleetRollout for the application of the same name.
    pub async fn create_rollout(
        &self,
        (namespace, name): &(String, String),
        mut spec: Value,
    ) -> anyhow::Result<()> {
        spec["target"] = json!({ "kind": "Deployment", "name": name });
        spec["gracePeriod"] = "0s".into();
        self.cluster.create("FleetRollout", namespace, name, json!({ "spec": spec })).await
    }

    /// Waits until the fleet has this version, and no run is under way.
    pub async fn until_released(&self, name: &str, version: &str) -> anyhow::Result<()> {
        let has_version = |rollout: &Value| {
            let status = &rollout["status"];
            let is_over = status["phase"] == "Succeeded" || status["phase"] == "RolledBack";
            rollout["metadata"]["name"] == name && status["version"] == version && is_over
        };
        self.until(1, "FleetRollout", has_version).await
    }

    pub async fn release(&self, (namespace, name): &(String, String), version: &str) -> anyhow::Result<()> {
        self.cluster
            .patch("FleetRollout", namespace, name, json!({ "spec": { "release": { "version": version } } }))
            .await?;
        self.until_released(name, version).await
    }

    /// Adds a request to the rollout's latest FleetRun.
    pub async fn request(&self, (namespace, name): &(String, String), spec: Value) -> anyhow::Result<()> {
        let rollout = self.cluster.api("FleetRollout", namespace).get(name).await?;
        let run = rollout.data["status"]["run"].as_str().context("the rollout has no run")?;
        self.cluster.patch("FleetRun", namespace, run, json!({ "spec": spec })).await
    }

    /// The bytes of all writes to the fleet's kinds so far.
    pub async fn written_bytes(&self) -> anyhow::Result<f64> {
        let request = hyper::Request::get("/metrics").body(Vec::new())?;
        let metrics = self.cluster.plane.client()?.request_text(request).await?;
        let is_counted =
            |line: &&str| line.starts_with("apiserver_request_body_size_bytes_sum") && line.contains("fleet");
        let bytes: f64 = metrics
            .lines()
            .filter(is_counted)
            .filter_map(|line| line.rsplit_once(' ')?.1.parse::<f64>().ok())
            .sum();
        ensure!(bytes > 0.0, "the API server does not report the size of requests");
        Ok(bytes)
    }

    /// Waits until the members have had at most 250 requests in five seconds, not counting probes and watches.
    pub async fn until_quiet(&self) -> anyhow::Result<()> {
        let mut quiet_since = Instant::now();
        let mut requests_before = self.members.requests().others;
        poll("a lull in the requests", || {
            let requests = self.members.requests().others;
            if requests > requests_before + 250 {
                quiet_since = Instant::now();
                requests_before = requests;
            }
            quiet_since.elapsed() > Duration::from_secs(5)
        })
        .await
    }

    /// Measures for a minute, which covers every period of the probes and the watches.
    pub async fn rates(&self, operator: &MeasuredProcess) -> Rates {
        const SECONDS: f64 = 60.0;
        let cpu = operator.cpu_micros();
        let before = self.members.requests();
        tokio::time::sleep(Duration::from_secs_f64(SECONDS)).await;
        let after = self.members.requests();
        Rates {
            percent_of_core: (operator.cpu_micros() - cpu) / SECONDS / 1e4,
            watches: (after.watches - before.watches) as f64 / SECONDS,
            others: (after.others - before.others) as f64 / SECONDS,
        }
    }

    /// Returns the seconds that a command takes.
    pub async fn time_command(&self, arguments: &[&str]) -> anyhow::Result<f64> {
        let mut command = Command::new(fairlead_binary()?);
        command.args(arguments).env("KUBECONFIG", self.cluster.plane.kubeconfig());
        command.env_remove("HTTPS_PROXY").env_remove("https_proxy");
        let began = Instant::now();
        let output = tokio::task::spawn_blocking(move || command.output()).await??;
        ensure!(
            !output.stdout.is_empty(),
            "{arguments:?} failed: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(began.elapsed().as_secs_f64())
    }
}
