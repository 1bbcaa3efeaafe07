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
mod present;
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

struct Fleet {
    hub: ControlPlane,
    /// Each with the kubeconfig of an account that has only the documented rights.
    members: [(ControlPlane, PathBuf); 2],
    /// Where the operator looks for the Prometheus `main`.
    prometheus_port: u16,
    operator: Operator,
    _scratch: Scratch,
}

/// A tag such as `2-bad-prod` crash-loops in that member. A check Job exits with its first argument.
fn behaviour(pod: &Pod, ring: &str) -> PodBehaviour {
    let container = &pod.spec.as_ref().unwrap().containers[0];
    match (container.args.iter().flatten().next(), container.image.as_ref().unwrap()) {
        (Some(code), _) => code.parse().map_or(PodBehaviour::Run, PodBehaviour::Exit),
        (_, image) if image.ends_with(&format!("-bad-{ring}")) => PodBehaviour::CrashLoop,
        (_, image) if image.ends_with("-missing") => PodBehaviour::ImagePullError,
        (_, image) if image.ends_with("-slow") => PodBehaviour::Pend,
        _ => PodBehaviour::Run,
    }
}

/// The node gets a thread of its own, since each test's async runtime ends with the test.
pub fn play_the_node(plane: &'static ControlPlane, ring: &'static str) {
    let play = async move {
        let node = SimulatedNode::new(move |pod| behaviour(pod, ring)).register(plane).await.unwrap();
        Manager::new(plane.cluster().await.unwrap())
            .controller(node)
            .run_until(std::future::pending())
            .await
            .unwrap();
    };
    std::thread::spawn(|| {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(play)
    });
}

async fn fleet() -> &'static Fleet {
    static FLEET: OnceCell<Fleet> = OnceCell::const_new();
    static NODES: std::sync::Once = std::sync::Once::new();
    let start = async || {
        let scratch = Scratch::new().unwrap();
        let member = async |ring: &str| {
            let plane = ControlPlane::builder().controller_manager().start().await.unwrap();
            plane.apply("", MEMBER_RBAC).await.unwrap();
            let kubeconfig = kubeconfig_of(&plane, "hub", scratch.path(ring)).await;
            (plane, kubeconfig)
        };
        let hub = ControlPlane::builder().crds(crds()).flux_crds().controller_manager().audit().start();
        let (hub, canary, prod) = tokio::join!(hub, member(RINGS[0]), member(RINGS[1]));
        let hub = hub.unwrap();
        let prometheus_port = free_port().unwrap();
        grant(&hub, "fleet,notify", "").await;
        let prometheus = format!("--prometheus=main=http://127.0.0.1:{prometheus_port}");
        let kubeconfig = kubeconfig_of(&hub, "fairlead", scratch.path("hub")).await;
        let operator =
            Operator::spawn(&kubeconfig, &["run", "--roles=fleet,notify", "--log-level=debug", &prometheus]);
        operator.logs("started").await;
        Fleet { hub, members: [canary, prod], prometheus_port, operator, _scratch: scratch }
    };
    let fleet = FLEET.get_or_init(start).await;
    NODES.call_once(|| {
        play_the_node(&fleet.hub, "hub");
        fleet.members.iter().zip(RINGS).for_each(|((plane, _), ring)| play_the_node(plane, ring));
    });
    fleet
}

pub async fn member_planes() -> [(&'static str, &'static ControlPlane); 2] {
    let [(canary, _), (prod, _)] = &fleet().await.members;
    [(RINGS[0], canary), (RINGS[1], prod)]
}

struct Shop<'a> {
    hub: Space<'a>,
    /// The canary and production.
    members: [Space<'static>; 2],
}

/// What a test leaves behind would be polled, probed and restarted for as long as the other tests run.
impl Drop for Shop<'_> {
    fn drop(&mut self) {
        self.hub.delete_in_background(&["FleetRollout", "SveltosCluster", "Notifier"]);
        self.members
            .iter()
            .for_each(|member| member.delete_in_background(&["Deployment", "StatefulSet", "DaemonSet"]));
    }
}

impl<'a> Shop<'a> {
    /// With both members registered, and `web` running the tag 0 in each.
    async fn open() -> Shop<'static> {
        Shop::on(&fleet().await.hub).await
    }

    /// The same, on a hub of the test's own.
    async fn on(hub: &'a ControlPlane) -> Self {
        let shop = Shop::unregistered(hub).await;
        for (ring, (_, kubeconfig)) in RINGS.into_iter().zip(&fleet().await.members) {
            shop.register(ring, kubeconfig).await;
        }
        shop
    }

    fn own_operator(&self) -> Operator {
        Operator::spawn(self.hub.plane.kubeconfig(), &["run", "--roles=fleet"])
    }

    async fn unregistered(hub: &'a ControlPlane) -> Self {
        let hub = Space::on(hub).await;
        let members =
            fleet().await.members.each_ref().map(|(plane, _)| Space::named(plane, hub.name.clone()));
        for member in &members {
            member.create(&format!("Namespace/{}", hub.name), json!({})).await;
            stock(member, WEB).await;
        }
        Self { hub, members }
    }

    /// Its label `ring` is its name.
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
        let shop = Self::unregistered(hub).await;
        let [(_, canary), (prod, _)] = &fleet().await.members;
        let proxy = Proxy::start(prod).await.unwrap();
        shop.register("canary", canary).await;
        shop.register("prod", proxy.kubeconfig()).await;
        (shop, proxy)
    }

    /// Creates the FleetRollout `web` with two waves, and with `spec` merged in.
    async fn rollout(&self, version: &str, spec: Value) {
        let waves = json!([{ "name": "canary", "selector": { "matchLabels": { "ring": "canary" } } }, { "name": "prod" }]);
        let mut whole = json!({ "release": { "version": version }, "clusters": {}, "target": { "kind": "Deployment", "name": "web" }, "waves": waves, "gracePeriod": "2s" });
        whole.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
        self.hub.create(ROLLOUT, json!({ "spec": whole })).await;
    }

    async fn release(&self, version: &str) {
        self.hub.patch(ROLLOUT, json!({ "spec": { "release": { "version": version } } })).await;
    }

    /// Releases each in turn, and waits until it is verified.
    async fn release_all(&self, versions: &[&str]) {
        for version in versions {
            self.release(version).await;
            self.reaches("Succeeded", &format!("{version} is verified")).await;
        }
    }

    /// Gives the fleet 1. The canary then verifies this release, and production waits for its approval.
    async fn hold_at_approval(&self, version: &str) {
        self.rollout("1", json!({})).await;
        self.reaches("Succeeded", "").await;
        self.hub
            .edit(ROLLOUT, |rollout| {
                rollout["spec"]["waves"][1]["approval"] = true.into();
                rollout["spec"]["release"]["version"] = version.into();
            })
            .await;
        self.reaches("Waiting", "wave prod needs an approval").await;
        assert_eq!(self.tags().await, [version, "1"]);
    }

    async fn reaches(&self, phase: &str, text: &str) -> Value {
        reaches(&self.hub, ROLLOUT, phase, text).await
    }

    /// Adds to the spec of the latest run.
    async fn ask(&self, request: Value) {
        let run = self.hub.get(ROLLOUT).await["status"]["run"].clone();
        self.hub.patch(&format!("FleetRun/{}", run.as_str().unwrap()), json!({ "spec": request })).await;
    }

    /// Each goes up with every write to that member's Deployment.
    async fn generations(&self) -> [u64; 2] {
        let generation =
            async |member: &Space<'_>| member.get(WEB).await["metadata"]["generation"].as_u64().unwrap();
        [generation(&self.members[0]).await, generation(&self.members[1]).await]
    }

    /// What the canary and production run.
    async fn tags(&self) -> [String; 2] {
        [tag(&self.members[0], WEB).await, tag(&self.members[1], WEB).await]
    }
}

/// Gives the namespace its release account, and a workload with one Pod of the tag 0.
pub async fn stock(space: &Space<'_>, workload: &str) {
    space.plane.apply(&space.name, RELEASE_RBAC).await.unwrap();
    self::workload(space, workload).await;
}

async fn workload(space: &Space<'_>, workload: &str) {
    let labels = json!({ "app": workload.replace('/', "-") });
    let template = json!({ "metadata": { "labels": labels }, "spec": { "containers": [{ "name": "app", "image": "registry.example:5000/web:0" }] } });
    space
        .create(workload, json!({ "spec": { "selector": { "matchLabels": labels }, "template": template } }))
        .await;
    let is_ready = |workload: &Value| {
        ["availableReplicas", "numberAvailable"].iter().any(|field| workload["status"][field] == 1)
    };
    space.until(workload, "its Pod", is_ready).await;
}

async fn set_tag(member: &Space<'_>, manager: &str, tag: &str) {
    let containers = json!([{ "name": "app", "image": format!("registry.example:5000/web:{tag}") }]);
    member
        .patch_as(manager, WEB, json!({ "spec": { "template": { "spec": { "containers": containers } } } }))
        .await;
}

async fn tag(space: &Space<'_>, workload: &str) -> String {
    let workload = space.get(workload).await;
    workload.pointer(IMAGE).unwrap().as_str().unwrap().rsplit(':').next().unwrap().to_owned()
}

/// Waits for a phase with `text` in its message, at the present generation, and returns the status.
async fn reaches(hub: &Space<'_>, rollout: &str, phase: &str, text: &str) -> Value {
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
