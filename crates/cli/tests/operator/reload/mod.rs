//! The reload role. Tests share a control plane, and each has a namespace and an operator of its own.

mod batch;
mod faults;
mod kinds;
#[cfg(target_os = "linux")]
mod memory;
mod restarts;
mod scope;
mod secrets;

use std::path::Path;

use fairlead_testkit::{ControlPlane, eventually};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::support::*;

const AUTO: &str = "reloader.stakater.com/auto";
const PAUSE_PERIOD: &str = "deployment.reloader.stakater.com/pause-period";
const POD: &str = "/spec/template/spec";

async fn reload_plane() -> &'static ControlPlane {
    static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();
    let start = async || {
        let plane = ControlPlane::builder().crds(crds()).controller_manager().audit().start().await.unwrap();
        apply_chart_rbac(&plane, "reload", "").await;
        plane
    };
    PLANE.get_or_init(start).await
}

/// A namespace for a test's workloads, and one for its operator.
struct ReloadFixture {
    ns: TestNamespace<'static>,
    /// Holds the operator's ledger, which has one ConfigMap, called a page, for each workload.
    operator_ns: TestNamespace<'static>,
}

impl ReloadFixture {
    /// Creates the namespaces, and the Deployment `marker` that [`catch_up`](Self::catch_up) restarts.
    async fn new() -> Self {
        let plane = reload_plane().await;
        let fixture =
            Self { ns: TestNamespace::on(plane).await, operator_ns: TestNamespace::on(plane).await };
        let account = json!({ "kind": "ServiceAccount", "namespace": "fairlead", "name": "fairlead" });
        let role = TestNamespace::named(plane, "fairlead".into()).get("Role/fairlead-home").await;
        fixture.operator_ns.create("Role/ledger", json!({ "rules": role["rules"] })).await;
        fixture
            .operator_ns
            .create(
                "RoleBinding/ledger",
                json!({ "roleRef": { "kind": "Role", "name": "ledger" }, "subjects": [account] }),
            )
            .await;
        fixture.set_config("ConfigMap/marker", "").await;
        fixture.deploy("Deployment/marker", json!({ AUTO: "true" }), &["ConfigMap/marker"]).await;
        fixture
    }

    /// Starts an operator that has only the documented rights, and waits until `marker` is in the ledger.
    async fn start_operator(&self, flags: &[&str]) -> Operator {
        self.start_operator_with(&self.ns.plane.kubeconfig_as(ACCOUNT).unwrap(), flags).await
    }

    async fn start_operator_with(&self, kubeconfig: &Path, flags: &[&str]) -> Operator {
        let operator =
            self.spawn(kubeconfig, &[&[&*format!("--namespaces={}", self.ns.name)], flags].concat());
        self.wait_for_ledger_page("Deployment/marker").await;
        operator
    }

    fn spawn(&self, kubeconfig: &Path, flags: &[&str]) -> Operator {
        let operator_ns = &self.operator_ns.name;
        let fixed = [
            "run",
            "--roles=reload",
            "--log-level=trace",
            "--log-format=json",
            "--metrics-addr=127.0.0.1:0",
            "-n",
            operator_ns,
            "--sveltos-namespace",
            operator_ns,
        ];
        let short_delay =
            (!flags.iter().any(|flag| flag.starts_with("--reload-delay"))).then_some("--reload-delay=200ms");
        Operator::spawn(kubeconfig, &[&fixed[..], short_delay.as_slice(), flags].concat())
    }

    async fn set_config(&self, object: &str, value: &str) {
        self.ns.set_config(object, value).await;
    }

    async fn deploy(&self, workload: &str, annotations: Value, objects: &[&str]) {
        self.ns.deploy(workload, annotations, objects).await;
    }

    /// Waits for the workload's page of the ledger, and returns it.
    async fn wait_for_ledger_page(&self, workload: &str) -> Value {
        let subject = workload.replace('/', &format!("/{}/", self.ns.name));
        let find = |pages: &Value| {
            pages.as_array().unwrap().iter().find(|page| page["data"]["subject"] == subject).cloned()
        };
        let pages = self.operator_ns.wait_until("ConfigMap", &subject, |pages| find(pages).is_some()).await;
        find(&pages).unwrap()
    }

    /// Waits until no earlier restart is pending. Restarts are made in order, so this restarts `marker` and waits for that.
    async fn catch_up(&self) {
        let generation = self.ns.get("Deployment/marker").await["metadata"]["generation"].as_i64();
        self.set_config("ConfigMap/marker", &jiff::Timestamp::now().to_string()).await;
        self.ns
            .wait_until("Deployment/marker", "restarted", |marker| {
                marker["metadata"]["generation"].as_i64() > generation
            })
            .await;
    }

    /// Waits until a Deployment has restarted `times` times, and checks that no further restart is pending.
    async fn assert_restarts(&self, name: &str, times: usize) {
        let replica_sets = async || {
            let deployment = self
                .ns
                .wait_until(&format!("Deployment/{name}"), "been seen", |d| {
                    d["status"]["observedGeneration"] == d["metadata"]["generation"]
                })
                .await;
            let sets = self.ns.get("ReplicaSet").await;
            let is_owned =
                |set: &&Value| set["metadata"]["ownerReferences"][0]["uid"] == deployment["metadata"]["uid"];
            sets.as_array().unwrap().iter().filter(is_owned).count()
        };
        eventually(&format!("{times} restarts of {name}"), async || {
            let sets = replica_sets().await;
            if sets > times { Ok(()) } else { Err(sets) }
        })
        .await;
        self.catch_up().await;
        assert_eq!(replica_sets().await - 1, times, "restarts of {name}");
    }

    /// The first container's variables, as `NAME=value`.
    async fn env_vars(&self, workload: &str) -> Vec<String> {
        let workload = self.ns.get(workload).await;
        let variables =
            workload.pointer(POD).unwrap()["containers"][0]["env"].as_array().cloned().unwrap_or_default();
        variables.iter().map(|v| format!("{}={}", v["name"], v["value"]).replace('"', "")).collect()
    }
}
