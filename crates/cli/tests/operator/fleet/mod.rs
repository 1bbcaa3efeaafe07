//! The fleet role, on a hub and two members. A test has a namespace of the same name in all three.

mod audit;
mod checks;
mod classifiers;
mod commands;
mod compare;
mod control;
mod dashboard;
mod dial_out;
mod inventories;
mod links;
mod members;
mod messages;
mod migration;
mod notifiers;
mod overrides;
mod post_run;
mod promotion;
mod record;
mod registry;
mod rollbacks;
mod service;
mod sharding;
pub mod steps;
mod targets;
mod tokens;
mod watches;
mod waves;

use std::path::PathBuf;

use fairlead_runtime::Manager;
use fairlead_testkit::{
    ControlPlane, PodBehaviour, Proxy, Scratch, SimulatedNode, eventually, eventually_within, free_port,
};
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::support::*;

const MEMBER_RBAC: &str = include_str!("../../../../../deploy/rbac-member.yaml");
const RELEASE_RBAC: &str = include_str!("../../../../../deploy/rbac-release.yaml");
const ROLLOUT: &str = "FleetRollout/web";
const WEB: &str = "Deployment/web";
const IMAGE: &str = "/spec/template/spec/containers/0/image";
const RINGS: [&str; 2] = ["canary", "prod"];

/// The hub, the members and the operator that the fleet's tests share.
struct SharedClusters {
    hub: ControlPlane,
    /// Each with the kubeconfig of an account that has only the documented rights.
    members: [(ControlPlane, PathBuf); 2],
    /// Where the operator looks for the Prometheus `main`.
    prometheus_port: u16,
    operator: Operator,
    _scratch: Scratch,
}

/// A tag such as `2-bad-prod` crash-loops in that member. A check Job exits with its first argument.
fn pod_behaviour(pod: &Pod, ring: &str) -> PodBehaviour {
    let container = &pod.spec.as_ref().unwrap().containers[0];
    match (container.args.iter().flatten().next(), container.image.as_ref().unwrap()) {
        (Some(code), _) => code.parse().map_or(PodBehaviour::Run, PodBehaviour::Exit),
        (_, image) if image.ends_with(&format!("-bad-{ring}")) => PodBehaviour::CrashLoop,
        (_, image) if image.ends_with("-missing") => PodBehaviour::ImagePullError,
        (_, image) if image.ends_with("-slow") => PodBehaviour::Pend,
        _ => PodBehaviour::Run,
    }
}

/// Runs a simulated node on a thread of its own, since each test's async runtime ends with the test.
pub fn spawn_simulated_node(plane: &'static ControlPlane, ring: &'static str) {
    let run = async move {
        let node = SimulatedNode::new(move |pod| pod_behaviour(pod, ring)).register(plane).await.unwrap();
        Manager::new(plane.cluster().await.unwrap())
            .controller(node)
            .run_until(std::future::pending())
            .await
            .unwrap();
    };
    std::thread::spawn(|| {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(run)
    });
}

async fn shared_clusters() -> &'static SharedClusters {
    static CLUSTERS: OnceCell<SharedClusters> = OnceCell::const_new();
    static NODES: std::sync::Once = std::sync::Once::new();
    let start = async || {
        let scratch = Scratch::new().unwrap();
        let member = async |ring: &str| {
            let plane = ControlPlane::builder().controller_manager().start().await.unwrap();
            plane.apply("", MEMBER_RBAC).await.unwrap();
            let kubeconfig = service_account_kubeconfig(&plane, "hub", scratch.path(ring)).await;
            (plane, kubeconfig)
        };
        let hub = ControlPlane::builder().crds(crds()).flux_crds().controller_manager().audit().start();
        let (hub, canary, prod) = tokio::join!(hub, member(RINGS[0]), member(RINGS[1]));
        let hub = hub.unwrap();
        let prometheus_port = free_port().unwrap();
        apply_chart_rbac(&hub, "fleet,notify", "").await;
        let prometheus = format!("--prometheus=main=http://127.0.0.1:{prometheus_port}");
        let kubeconfig = service_account_kubeconfig(&hub, "fairlead", scratch.path("hub")).await;
        let operator =
            Operator::spawn(&kubeconfig, &["run", "--roles=fleet,notify", "--log-level=debug", &prometheus]);
        operator.wait_for_log("started").await;
        SharedClusters { hub, members: [canary, prod], prometheus_port, operator, _scratch: scratch }
    };
    let clusters = CLUSTERS.get_or_init(start).await;
    NODES.call_once(|| {
        spawn_simulated_node(&clusters.hub, "hub");
        clusters.members.iter().zip(RINGS).for_each(|((plane, _), ring)| spawn_simulated_node(plane, ring));
    });
    clusters
}

pub async fn member_planes() -> [(&'static str, &'static ControlPlane); 2] {
    let [(canary, _), (prod, _)] = &shared_clusters().await.members;
    [(RINGS[0], canary), (RINGS[1], prod)]
}

/// A test's namespace on a hub and in both members. Each member runs the Deployment `web`, at first with the tag 0.
struct TestFleet<'a> {
    hub: TestNamespace<'a>,
    /// The members `canary` and `prod`.
    members: [TestNamespace<'static>; 2],
}

/// Deletes the test's objects, which would otherwise be polled, probed and restarted while the other tests run.
impl Drop for TestFleet<'_> {
    fn drop(&mut self) {
        self.hub.delete_in_background(&["FleetRollout", "SveltosCluster", "Notifier"]);
        self.members
            .iter()
            .for_each(|member| member.delete_in_background(&["Deployment", "StatefulSet", "DaemonSet"]));
    }
}

impl<'a> TestFleet<'a> {
    /// Registers both members on the shared hub, whose operator is running.
    async fn on_shared_hub() -> TestFleet<'static> {
        TestFleet::on(&shared_clusters().await.hub).await
    }

    /// Registers both members on this hub.
    async fn on(hub: &'a ControlPlane) -> Self {
        let fleet = TestFleet::unregistered(hub).await;
        for (ring, (_, kubeconfig)) in RINGS.into_iter().zip(&shared_clusters().await.members) {
            fleet.register(ring, kubeconfig).await;
        }
        fleet
    }

    fn spawn_operator(&self) -> Operator {
        Operator::spawn(self.hub.plane.kubeconfig(), &["run", "--roles=fleet"])
    }

    async fn unregistered(hub: &'a ControlPlane) -> Self {
        let hub = TestNamespace::on(hub).await;
        let members = shared_clusters()
            .await
            .members
            .each_ref()
            .map(|(plane, _)| TestNamespace::named(plane, hub.name.clone()));
        for member in &members {
            member.create(&format!("Namespace/{}", hub.name), json!({})).await;
            create_workload_with_rbac(member, WEB).await;
        }
        Self { hub, members }
    }

    /// Registers a member, with its name as the label `ring`.
    async fn register(&self, name: &str, kubeconfig: &std::path::Path) {
        let data = json!({ "kubeconfig": std::fs::read_to_string(kubeconfig).unwrap() });
        self.hub.create(&format!("Secret/{name}-sveltos-kubeconfig"), json!({ "stringData": data })).await;
        self.hub
            .create(
                &format!("SveltosCluster/{name}"),
                json!({ "metadata": { "labels": { "ring": name } }, "spec": {} }),
            )
            .await;
    }

    /// Registers the canary directly, and production through a proxy.
    async fn with_proxy(hub: &'a ControlPlane) -> (Self, Proxy) {
        let fleet = Self::unregistered(hub).await;
        let [(_, canary), (prod, _)] = &shared_clusters().await.members;
        let proxy = Proxy::start(prod).await.unwrap();
        fleet.register("canary", canary).await;
        fleet.register("prod", proxy.kubeconfig()).await;
        (fleet, proxy)
    }

    /// Creates the FleetRollout `web` with two waves, and with `spec` merged in.
    async fn create_rollout(&self, version: &str, spec: Value) {
        let waves = json!([{ "name": "canary", "selector": { "matchLabels": { "ring": "canary" } } }, { "name": "prod" }]);
        let mut whole = json!({ "release": { "version": version }, "clusters": {}, "target": { "kind": "Deployment", "name": "web" }, "waves": waves, "gracePeriod": "2s" });
        whole.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
        self.hub.create(ROLLOUT, json!({ "spec": whole })).await;
    }

    async fn release(&self, version: &str) {
        self.hub.patch(ROLLOUT, json!({ "spec": { "release": { "version": version } } })).await;
    }

    /// Releases each version in turn, and waits until it is verified.
    async fn release_all(&self, versions: &[&str]) {
        for version in versions {
            self.release(version).await;
            self.wait_for_phase("Succeeded", &format!("{version} is verified")).await;
        }
    }

    /// Releases 1 everywhere. Then releases `version`, until the canary has verified it and production
    /// waits for an approval.
    async fn hold_at_approval(&self, version: &str) {
        self.create_rollout("1", json!({})).await;
        self.wait_for_phase("Succeeded", "").await;
        self.hub
            .edit(ROLLOUT, |rollout| {
                rollout["spec"]["waves"][1]["approval"] = true.into();
                rollout["spec"]["release"]["version"] = version.into();
            })
            .await;
        self.wait_for_phase("Waiting", "wave prod needs an approval").await;
        assert_eq!(self.tags().await, [version, "1"]);
    }

    async fn wait_for_phase(&self, phase: &str, text: &str) -> Value {
        wait_for_phase(&self.hub, ROLLOUT, phase, text).await
    }

    /// Merges a request, such as an approval or a rollback, into the spec of the latest FleetRun.
    async fn patch_latest_run(&self, request: Value) {
        let run = self.hub.get(ROLLOUT).await["status"]["run"].clone();
        self.hub.patch(&format!("FleetRun/{}", run.as_str().unwrap()), json!({ "spec": request })).await;
    }

    /// The generation of each member's Deployment, which counts the writes to its spec.
    async fn generations(&self) -> [u64; 2] {
        let generation = async |member: &TestNamespace<'_>| {
            member.get(WEB).await["metadata"]["generation"].as_u64().unwrap()
        };
        [generation(&self.members[0]).await, generation(&self.members[1]).await]
    }

    /// The tags that the canary and production run.
    async fn tags(&self) -> [String; 2] {
        [image_tag(&self.members[0], WEB).await, image_tag(&self.members[1], WEB).await]
    }
}

/// Gives the namespace its release account, and a workload with one Pod of the tag 0.
pub async fn create_workload_with_rbac(ns: &TestNamespace<'_>, workload: &str) {
    ns.plane.apply(&ns.name, RELEASE_RBAC).await.unwrap();
    create_workload(ns, workload).await;
}

/// Creates a workload of the tag 0, and waits until its Pod is available.
async fn create_workload(ns: &TestNamespace<'_>, workload: &str) {
    let labels = json!({ "app": workload.replace('/', "-") });
    let template = json!({ "metadata": { "labels": labels }, "spec": { "containers": [{ "name": "app", "image": "registry.example:5000/web:0" }] } });
    ns.create(workload, json!({ "spec": { "selector": { "matchLabels": labels }, "template": template } }))
        .await;
    let is_ready = |workload: &Value| {
        ["availableReplicas", "numberAvailable"].iter().any(|field| workload["status"][field] == 1)
    };
    ns.wait_until(workload, "its Pod", is_ready).await;
}

async fn set_tag(member: &TestNamespace<'_>, manager: &str, tag: &str) {
    let containers = json!([{ "name": "app", "image": format!("registry.example:5000/web:{tag}") }]);
    member
        .patch_as(manager, WEB, json!({ "spec": { "template": { "spec": { "containers": containers } } } }))
        .await;
}

async fn image_tag(ns: &TestNamespace<'_>, workload: &str) -> String {
    let workload = ns.get(workload).await;
    workload.pointer(IMAGE).unwrap().as_str().unwrap().rsplit(':').next().unwrap().to_owned()
}

/// Waits for a phase with `text` in its message, at the present generation, and returns the status.
async fn wait_for_phase(hub: &TestNamespace<'_>, rollout: &str, phase: &str, text: &str) -> Value {
    eventually_within(WAIT_LIMIT, &format!("{phase}: {text}"), async || {
        let mut rollout = hub.get(rollout).await;
        let status = rollout["status"].take();
        let is_current = status["observedGeneration"] == rollout["metadata"]["generation"];
        if is_current && status["phase"] == phase && status["message"].as_str().unwrap().contains(text) {
            Ok(status)
        } else {
            Err(status.to_string())
        }
    })
    .await
}

/// The manifests in the message of a run that waits for rights. They follow the message's first line.
fn suggested_rbac(status: &Value) -> &str {
    status["message"].as_str().unwrap().split_once('\n').unwrap().1
}

/// Waits until the `failureMessage` of a member, given as `Kind/name`, contains `text`.
async fn wait_for_member_failure(hub: &TestNamespace<'_>, member: &str, text: &str) {
    let has_text = |member: &Value| {
        member["status"]["failureMessage"].as_str().is_some_and(|message| message.contains(text))
    };
    hub.wait_until(member, text, has_text).await;
}
