//! What the tests share: a registry, a member with a real node, and a hub with an operator.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use fairlead_testkit::{
    ControlPlane, ControlPlaneBuilder, Error, Gateway, Process, Scratch, free_port,
    programs::Program,
    real::{self, RealNode, Registry},
};
use serde_json::json;
use tokio::sync::OnceCell;

use crate::support::*;

/// The directory with Flux's `source-controller`, `kustomize-controller` and `helm-controller`.
const FLUX: &str = "FAIRLEAD_TEST_FLUX";
/// The tests have a network of their own, so a fixed port is safe.
pub const PROMETHEUS_PORT: u16 = 9090;

pub struct Testbed {
    pub registry: Registry,
    pub member: Member,
    pub hub: Hub,
    _operator: Operator,
}

/// A cluster with a real node.
pub struct Member {
    pub plane: ControlPlane,
    /// The kubeconfig of an account that has only the documented rights.
    pub kubeconfig: PathBuf,
}

pub struct Hub {
    pub plane: ControlPlane,
    kubeconfig: PathBuf,
}

impl Member {
    pub async fn start(plane: ControlPlaneBuilder, node: RealNode) -> Self {
        let plane = plane.real_node(node).start().await.unwrap();
        plane.apply("", include_str!("../../../../deploy/rbac-member.yaml")).await.unwrap();
        let kubeconfig =
            service_account_kubeconfig(&plane, "hub", plane.kubeconfig().with_file_name("hub")).await;
        Self { plane, kubeconfig }
    }
}

impl Hub {
    pub async fn start() -> Self {
        let plane = ControlPlane::builder().crds(crds()).start().await.unwrap();
        apply_chart_rbac(&plane, "fleet", "").await;
        let kubeconfig =
            service_account_kubeconfig(&plane, "fairlead", plane.kubeconfig().with_file_name("fairlead"))
                .await;
        Self { plane, kubeconfig }
    }

    pub fn spawn_operator(&self) -> Operator {
        Operator::spawn(
            &self.kubeconfig,
            &["run", "--roles=fleet", &format!("--prometheus=main=http://127.0.0.1:{PROMETHEUS_PORT}")],
        )
    }
}

/// Starts the testbed at first use. If this machine cannot run a node, it skips the test and returns `None`, or in CI
/// fails the test.
pub async fn testbed() -> Option<&'static Testbed> {
    static GATEWAY_API: OnceCell<()> = OnceCell::const_new();
    static TESTBED: OnceCell<Testbed> = OnceCell::const_new();
    // Nothing can be downloaded after `isolate`.
    GATEWAY_API.get_or_init(async || drop(Gateway::crds().await.unwrap())).await;
    match real::isolate(&[Program::Helm, Program::Flux, Program::Traefik, Program::Prometheus]).await {
        Ok(()) => {}
        Err(Error::NoRealNode(why)) if std::env::var_os("CI").is_none() => {
            print_skipped(format!("a real node cannot run here: {why}"));
            return None;
        }
        Err(error) => panic!("{error}"),
    }
    let start = async || {
        let registry = Registry::start().await.unwrap();
        let node = RealNode::new(&registry).await.unwrap();
        let (member, hub) =
            tokio::join!(Member::start(ControlPlane::builder().crds(crds()).flux_crds(), node), Hub::start());
        Testbed { _operator: hub.spawn_operator(), registry, member, hub }
    };
    Some(TESTBED.get_or_init(start).await)
}

/// The same as [`testbed`], with a gateway, and a Prometheus that scrapes each Pod with the label `metrics`.
pub async fn testbed_with_gateway() -> Option<(&'static Testbed, &'static Gateway)> {
    static SERVERS: OnceCell<(Gateway, Process, Scratch)> = OnceCell::const_new();
    let testbed = testbed().await?;
    let plane = &testbed.member.plane;
    let start = async || {
        let pods = json!({ "role": "pod", "kubeconfig_file": plane.kubeconfig(), "selectors": [{ "role": "pod", "label": "metrics" }] });
        let job = json!({
            "job_name": "pods", "metrics_path": "/cgi-bin/metrics", "kubernetes_sd_configs": [pods],
            "relabel_configs": [{ "source_labels": ["__meta_kubernetes_pod_name"], "target_label": "pod" }],
        });
        let config = json!({ "global": { "scrape_interval": "2s" }, "scrape_configs": [job] });
        let scratch = Scratch::new().unwrap();
        let prometheus =
            start_prometheus(&scratch, &config, &[&format!("--web.listen-address=:{PROMETHEUS_PORT}")]).await;
        (Gateway::start(plane).await.unwrap(), prometheus, scratch)
    };
    Some((testbed, &SERVERS.get_or_init(start).await.0))
}

/// The directory that this variable names. Skips the test and returns `None` if the variable is not set.
pub fn programs_in(variable: &str, project: &str) -> Option<PathBuf> {
    let directory = std::env::var_os(variable).map(PathBuf::from);
    if directory.is_none() {
        print_skipped(format!("{variable} does not name a directory with the controllers of {project}"));
    }
    directory
}

/// The same as [`testbed`], with Flux's controllers running in the member. Skips the test if [`FLUX`] is not set.
pub async fn testbed_with_flux() -> Option<&'static Testbed> {
    static CONTROLLERS: OnceCell<([Process; 3], Scratch)> = OnceCell::const_new();
    let directory = programs_in(FLUX, "Flux")?;
    let testbed = testbed().await?;
    CONTROLLERS.get_or_init(async || start_flux(&directory, &testbed.member.plane).await).await;
    Some(testbed)
}

async fn start_flux(directory: &Path, plane: &ControlPlane) -> ([Process; 3], Scratch) {
    let scratch = Scratch::new().unwrap();
    let start = |name: &str, flags: &[String]| {
        let mut command = Command::new(directory.join(name));
        command.env("KUBECONFIG", plane.kubeconfig()).env("RUNTIME_NAMESPACE", "default");
        command.args(["--metrics-addr=0", "--health-addr=127.0.0.1:0", "--concurrent=16"]).args(flags);
        Process::spawn(&command, scratch.path(&format!("{name}.log"))).unwrap()
    };
    std::fs::create_dir(scratch.path("artifacts")).unwrap();
    let storage = format!("127.0.0.1:{}", free_port().unwrap());
    let storage_flags = [
        format!("--storage-path={}", scratch.path("artifacts").display()),
        format!("--storage-addr={storage}"),
        format!("--storage-adv-addr={storage}"),
    ];
    let mut source = start("source-controller", &storage_flags);
    source.wait_until(async || tokio::net::TcpStream::connect(&storage).await.is_ok()).await.unwrap();
    ([source, start("kustomize-controller", &[]), start("helm-controller", &[])], scratch)
}
