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

async fn plane() -> &'static ControlPlane {
    static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();
    let start = async || {
        let plane = ControlPlane::builder().crds(crds()).controller_manager().audit().start().await.unwrap();
        grant(&plane, "reload", "").await;
        plane
    };
    PLANE.get_or_init(start).await
}

struct Shop {
    space: Space<'static>,
    /// The operator's own namespace.
    home: Space<'static>,
}

impl Shop {
    /// It has a Deployment `marker`, with which a test finds out that the operator has caught up.
    async fn open() -> Self {
        let plane = plane().await;
        let shop = Self { space: Space::on(plane).await, home: Space::on(plane).await };
        let account = json!({ "kind": "ServiceAccount", "namespace": "fairlead", "name": "fairlead" });
        let role = Space::named(plane, "fairlead".into()).get("Role/fairlead-home").await;
        shop.home.create("Role/ledger", json!({ "rules": role["rules"] })).await;
        shop.home
            .create(
                "RoleBinding/ledger",
                json!({ "roleRef": { "kind": "Role", "name": "ledger" }, "subjects": [account] }),
            )
            .await;
        shop.set("ConfigMap/marker", "").await;
        shop.deploy("Deployment/marker", json!({ AUTO: "true" }), &["ConfigMap/marker"]).await;
        shop
    }

    /// An operator that has only the documented rights, once it has looked at the namespace.
    async fn operator(&self, flags: &[&str]) -> Operator {
        self.operator_with(&self.space.plane.kubeconfig_as(ACCOUNT).unwrap(), flags).await
    }

    async fn operator_with(&self, kubeconfig: &Path, flags: &[&str]) -> Operator {
        let operator =
            self.spawn(kubeconfig, &[&[&*format!("--namespaces={}", self.space.name)], flags].concat());
        self.recorded("Deployment/marker").await;
        operator
    }

    fn spawn(&self, kubeconfig: &Path, flags: &[&str]) -> Operator {
        let home = &self.home.name;
        let fixed = [
            "run",
            "--roles=reload",
            "--log-level=trace",
            "--log-format=json",
            "--metrics-addr=127.0.0.1:0",
            "-n",
            home,
            "--sveltos-namespace",
            home,
        ];
        let quick =
            (!flags.iter().any(|flag| flag.starts_with("--reload-delay"))).then_some("--reload-delay=200ms");
        Operator::spawn(kubeconfig, &[&fixed[..], quick.as_slice(), flags].concat())
    }

    async fn set(&self, object: &str, value: &str) {
        self.space.configure(object, value).await;
    }

    async fn deploy(&self, workload: &str, annotations: Value, objects: &[&str]) {
        self.space.deploy(workload, annotations, objects).await;
    }

    /// Waits for the workload's page of the ledger, and returns it.
    async fn recorded(&self, workload: &str) -> Value {
        let subject = workload.replace('/', &format!("/{}/", self.space.name));
        let find = |pages: &Value| {
            pages.as_array().unwrap().iter().find(|page| page["data"]["subject"] == subject).cloned()
        };
        find(&self.home.until("ConfigMap", &subject, |pages| find(pages).is_some()).await).unwrap()
    }

    /// Restarts are made in order, so once the marker's is, none is left over from before.
    async fn catch_up(&self) {
        let generation = self.space.get("Deployment/marker").await["metadata"]["generation"].as_i64();
        self.set("ConfigMap/marker", &jiff::Timestamp::now().to_string()).await;
        self.space
            .until("Deployment/marker", "restarted", |marker| {
                marker["metadata"]["generation"].as_i64() > generation
            })
            .await;
    }

    /// Waits for a Deployment to have restarted so often, and checks that nothing more is on its way.
    async fn restarted(&self, name: &str, times: usize) {
        let count = async || {
            let deployment = self
                .space
                .until(&format!("Deployment/{name}"), "been seen", |d| {
                    d["status"]["observedGeneration"] == d["metadata"]["generation"]
                })
                .await;
            let sets = self.space.get("ReplicaSet").await;
            let is_its =
                |set: &&Value| set["metadata"]["ownerReferences"][0]["uid"] == deployment["metadata"]["uid"];
            sets.as_array().unwrap().iter().filter(is_its).count()
        };
        eventually(&format!("{times} restarts of {name}"), async || {
            Some(count().await).filter(|sets| *sets <= times).map_or(Ok(()), Err)
        })
        .await;
        self.catch_up().await;
        assert_eq!(count().await - 1, times, "restarts of {name}");
    }

    /// The first container's variables, as `NAME=value`.
    async fn variables(&self, workload: &str) -> Vec<String> {
        let workload = self.space.get(workload).await;
        let variables =
            workload.pointer(POD).unwrap()["containers"][0]["env"].as_array().cloned().unwrap_or_default();
        variables.iter().map(|v| format!("{}={}", v["name"], v["value"]).replace('"', "")).collect()
    }
}
