//! A control plane that counts the requests of the program under measurement.

use std::{
    ops::Deref,
    time::{Duration, Instant},
};

use anyhow::ensure;
use fairlead_runtime::{Manager, Timeouts};
use fairlead_testkit::{ControlPlane, PodBehaviour, SimulatedNode};
use hyper::header::{HeaderValue, USER_AGENT};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::{NAMESPACE, has_condition, image};
use crate::{load::TestCluster, process::TIMEOUT};

const NODE_AGENT: &str = "simulated-node";
/// How the user agents of the control plane, the node and the gateway begin. The benchmark itself sends none.
const IGNORED_AGENTS: [&str; 3] = ["kube-", NODE_AGENT, "traefik"];

pub struct Cluster {
    _node: JoinSet<()>,
    inner: TestCluster,
}

#[derive(Default)]
pub struct Requests {
    pub all: f64,
    pub writes: f64,
}

impl Deref for Cluster {
    type Target = TestCluster;

    fn deref(&self) -> &TestCluster {
        &self.inner
    }
}

impl Cluster {
    /// A cluster without a controller manager, so that a Deployment that is stored here for the members gets no Pods.
    pub async fn hub(crds: Vec<CustomResourceDefinition>) -> anyhow::Result<Self> {
        Self::new(ControlPlane::builder().crds(crds).audit().start().await?, JoinSet::new()).await
    }

    pub async fn with_node(crds: Vec<CustomResourceDefinition>) -> anyhow::Result<Self> {
        let plane = ControlPlane::builder().crds(crds).audit().controller_manager().start().await?;
        let mut config = plane.config()?;
        // Without its own user agent, the node's requests would look like Fairlead's.
        config.headers.push((USER_AGENT, HeaderValue::from_static(NODE_AGENT)));
        let connection = fairlead_runtime::Cluster::connect(config, Timeouts::default()).await?;
        let controller = SimulatedNode::new(|_| PodBehaviour::Run).register(&plane).await?;
        let mut node = JoinSet::new();
        node.spawn(async move {
            let manager = Manager::new(connection).controller(controller);
            if let Err(error) = manager.run_until(std::future::pending()).await {
                eprintln!("the simulated node has stopped: {error}");
            }
        });
        Self::new(plane, node).await
    }

    async fn new(plane: ControlPlane, node: JoinSet<()>) -> anyhow::Result<Self> {
        let inner = TestCluster::new(plane)?;
        inner.create("Namespace", "", NAMESPACE, json!({})).await?;
        Ok(Self { _node: node, inner })
    }

    /// Where the audit log ends now.
    pub fn audit_position(&self) -> anyhow::Result<usize> {
        Ok(self.plane.audit()?.len())
    }

    pub fn requests_since(&self, position: usize) -> anyhow::Result<Requests> {
        let mut requests = Requests::default();
        for request in self.plane.audit()?.iter().skip(position) {
            if request.agent.is_empty() || IGNORED_AGENTS.iter().any(|agent| request.agent.starts_with(agent))
            {
                continue;
            }
            requests.all += 1.0;
            if !matches!(request.verb.as_str(), "get" | "list" | "watch") {
                requests.writes += 1.0;
            }
        }
        Ok(requests)
    }

    /// Waits until `predicate` has been true of `count` objects of a kind.
    pub async fn until(
        &self,
        count: usize,
        kind: &str,
        predicate: impl Fn(&Value) -> bool,
    ) -> anyhow::Result<()> {
        self.until_count(count, kind, TIMEOUT, predicate).await
    }

    /// Waits until there are exactly `count` Pods, all ready and running this version.
    pub async fn until_pods_run(&self, count: usize, version: &str) -> anyhow::Result<()> {
        let began = Instant::now();
        let runs_it = |pod: &Value| {
            pod["spec"]["containers"][0]["image"] == image(version) && has_condition(pod, "Ready")
        };
        loop {
            let pods = self.api("Pod", NAMESPACE).list(&Default::default()).await?.items;
            if pods.len() == count && pods.iter().all(|pod| runs_it(&pod.data)) {
                return Ok(());
            }
            ensure!(began.elapsed() < TIMEOUT, "the Pods are not {count} ready ones of version {version}");
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}
