//! One test's application: a namespace on the hub and in the member, and a repository in the registry.

use std::time::Duration;

use fairlead_testkit::{ControlPlane, eventually_within, real::Registry};
use serde_json::{Value, json};

use crate::{
    support::*,
    testbed::{Hub, Member, Testbed},
};

pub const DEPLOYERS: &str = include_str!("../../../../docs/deployers.md");
pub const ROLLOUT: &str = "FleetRollout/web";
pub const WEB: &str = "Deployment/web";
pub const IMAGE: &str = "/spec/template/spec/containers/0/image";
pub const NODE_WAIT_LIMIT: Duration = Duration::from_secs(420);

/// A script that answers the probes of [`probe`] for as long as `/www/ready` and `/www/alive` exist.
pub const SERVE: &str = "mkdir -p /www; touch /www/ready /www/alive; httpd -f -p 8080 -h /www";

pub fn probe(file: &str) -> Value {
    json!({ "httpGet": { "path": file, "port": 8080 }, "periodSeconds": 2, "timeoutSeconds": 10, "failureThreshold": 1 })
}

pub struct App<'a> {
    pub hub: TestNamespace<'a>,
    pub member: TestNamespace<'a>,
    pub registry: &'a Registry,
}

/// Deletes the test's objects, which would otherwise be polled, probed and restarted while the other tests run.
impl Drop for App<'_> {
    fn drop(&mut self) {
        self.hub.delete_in_background(&["FleetRollout", "SveltosCluster"]);
        self.member.delete_in_background(&["Deployment", "StatefulSet", "DaemonSet"]);
    }
}

impl<'a> App<'a> {
    pub async fn new(testbed: &'a Testbed) -> Self {
        Self::on(&testbed.hub, &testbed.member, &testbed.registry).await
    }

    /// Registers the member as `oslo`, and pushes a good release as the tag 1.
    pub async fn on(hub: &'a Hub, member: &'a Member, registry: &'a Registry) -> Self {
        let app = Self::unregistered(&hub.plane, &member.plane, registry).await;
        let data = json!({ "kubeconfig": std::fs::read_to_string(&member.kubeconfig).unwrap() });
        app.hub.create("Secret/oslo-sveltos-kubeconfig", json!({ "stringData": data })).await;
        app.hub.create("SveltosCluster/oslo", json!({ "spec": {} })).await;
        app
    }

    pub async fn unregistered(
        hub: &'a ControlPlane,
        member: &'a ControlPlane,
        registry: &'a Registry,
    ) -> Self {
        let hub = TestNamespace::on(hub).await;
        let member = TestNamespace::named(member, hub.name.clone());
        member.create(&format!("Namespace/{}", member.name), json!({})).await;
        member.plane.apply(&member.name, include_str!("../../../../deploy/rbac-release.yaml")).await.unwrap();
        member.wait_until("ServiceAccount/default", "been made", Value::is_object).await;
        let app = Self { hub, member, registry };
        app.push("1", SERVE).await;
        app
    }

    pub fn image(&self, tag: &str) -> String {
        format!("{}/{}:{tag}", self.registry.host(), self.member.name)
    }

    /// The tag with its digest, as `TAG@DIGEST`.
    pub async fn pinned(&self, tag: &str) -> String {
        format!("{tag}@{}", self.registry.digest(&format!("{}:{tag}", self.member.name)).await.unwrap())
    }

    /// The spec of an example in the docs, for this application's image and without its release.
    pub fn documented_spec(&self, name: &str) -> Value {
        let mut spec = documented_spec(&DEPLOYERS.replace("registry.example/orders:", &self.image("")), name);
        spec.as_object_mut().unwrap().remove("release");
        spec
    }

    pub async fn push(&self, tag: &str, script: &str) -> String {
        self.registry.push_script(&format!("{}:{tag}", self.member.name), script).await.unwrap()
    }

    /// A workload of this tag, with more fields for its container. `/state` outlives a container's restarts.
    pub fn manifest(&self, workload: &str, tag: &str, mut container: Value) -> Value {
        let (kind, name) = workload.split_once('/').unwrap();
        container["name"] = "app".into();
        container["image"] = self.image(tag).into();
        container["volumeMounts"] = json!([{ "name": "state", "mountPath": "/state" }]);
        let pod = json!({ "containers": [container], "volumes": [{ "name": "state", "emptyDir": {} }] });
        let labels = json!({ "app": name });
        json!({
            "apiVersion": "apps/v1",
            "kind": kind,
            "metadata": { "name": name, "namespace": self.member.name },
            "spec": { "selector": { "matchLabels": labels }, "template": { "metadata": { "labels": labels }, "spec": pod } },
        })
    }

    /// Creates a workload of the tag 1, and waits until it runs.
    pub async fn deploy(&self, workload: &str, container: Value) {
        self.member.create(workload, self.manifest(workload, "1", container)).await;
        self.wait_until_runs_only("1").await;
    }

    /// Creates a workload of the tag 1 whose spec `edit` has changed. It does not wait.
    pub async fn deploy_edited(&self, workload: &str, container: Value, edit: impl FnOnce(&mut Value)) {
        let mut manifest = self.manifest(workload, "1", container);
        edit(&mut manifest["spec"]);
        self.member.create(workload, manifest).await;
    }

    /// Waits until the run has been rolled back for this cause, and checks that the tag 1 is back at that moment.
    pub async fn wait_for_rollback(&self, cause: &str) {
        self.wait_for_end("RolledBack", cause).await;
        self.assert_runs_only("1").await;
    }

    /// Runs a command that asks for a rollback, and waits until the status is no longer that of the run before.
    pub async fn wait_for_new_run_after<T>(&self, command: impl Future<Output = T>) {
        let before = self.hub.get(ROLLOUT).await["status"]["run"].take();
        command.await;
        self.wait_for_status("the rollback's run", |status| status["run"] != before).await;
    }

    /// Waits until the tag 2 is verified, and checks that it runs at that moment.
    pub async fn wait_until_verified(&self) {
        self.wait_for_end("Succeeded", "2 is verified in every cluster").await;
        self.assert_runs_only("2").await;
    }

    /// Checks that every live Pod has this tag, and that one is ready.
    pub async fn assert_runs_only(&self, tag: &str) {
        let mut pods = self.wait_for_pods("any", |_| true).await;
        pods.retain(is_live);
        let has_ready = pods.iter().any(|pod| container(pod)["ready"] == true);
        assert!(has_ready && pods.iter().all(|pod| tag_of(pod) == tag), "{}", json!(pods));
    }

    pub async fn kubectl(&self, words: &str) -> String {
        let mut kubectl = self.member.plane.kubectl().await.unwrap();
        let (code, output) = run_to_end(kubectl.args(["-n", &self.member.name]).args(words.split(' ')));
        assert_eq!(code, 0, "{output}");
        output
    }

    /// Creates the FleetRollout, with `spec` merged in.
    pub async fn create_rollout(&self, version: &str, spec: Value) {
        let mut whole = json!({
            "release": { "version": version },
            "clusters": {},
            "target": { "kind": "Deployment", "name": "web" },
        });
        whole.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
        if whole["targets"].is_array() {
            whole["target"].take();
        }
        self.hub.create(ROLLOUT, json!({ "spec": whole })).await;
    }

    /// Waits until the run is over, and checks its phase and its message.
    pub async fn wait_for_end(&self, phase: &str, text: &str) {
        let status = self.wait_for_status("the run's end", is_over).await;
        let message = status["message"].as_str().unwrap();
        println!("{}: {message}", status["phase"]);
        assert!(status["phase"] == phase && message.contains(text), "{status}");
    }

    /// Waits until the message has `text`, and checks that the run is not over by then.
    pub async fn wait_for_message(&self, text: &str) -> Value {
        let has_text =
            |status: &Value| status["message"].as_str().is_some_and(|message| message.contains(text));
        let status = self.wait_for_status(text, |status| has_text(status) || is_over(status)).await;
        assert!(has_text(&status), "{status}");
        status
    }

    async fn wait_for_status(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually_within(NODE_WAIT_LIMIT, what, async || {
            let mut rollout = self.hub.get(ROLLOUT).await;
            let status = rollout["status"].take();
            let is_current = status["observedGeneration"] == rollout["metadata"]["generation"];
            if is_current && holds(&status) { Ok(status) } else { Err(status.to_string()) }
        })
        .await
    }

    /// Waits until `holds` is true of the workloads' Pods, and returns them.
    pub async fn wait_for_pods(&self, what: &str, holds: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        eventually_within(NODE_WAIT_LIMIT, what, async || {
            let mut pods = self.member.get("Pod").await.as_array().unwrap().clone();
            pods.retain(|pod| pod["metadata"]["labels"]["app"].is_string());
            let statuses = pods.iter().map(|pod| pod["status"].to_string());
            if holds(&pods) { Ok(pods) } else { Err(Vec::from_iter(statuses)) }
        })
        .await
    }

    /// Waits until every Pod has this tag and is ready.
    pub async fn wait_until_runs_only(&self, tag: &str) {
        let is_good = |pod: &Value| tag_of(pod) == tag && container(pod)["ready"] == true;
        self.wait_for_pods(&format!("only ready Pods of {tag}"), |pods| {
            !pods.is_empty() && pods.iter().all(is_good)
        })
        .await;
    }

    pub async fn wait_for_restarts(&self, count: i64) {
        let has_restarted = |pod: &Value| {
            let mut containers = pod["status"]["containerStatuses"].as_array().into_iter().flatten();
            containers.any(|container| container["restartCount"].as_i64() >= Some(count))
        };
        self.wait_for_pods(&format!("{count} restarts"), |pods| pods.iter().any(has_restarted)).await;
    }

    /// Pushes manifests for Flux.
    pub async fn push_manifests(&self, tag: &str, objects: &[Value]) {
        let documents: Vec<_> =
            objects.iter().map(|object| serde_saphyr::to_string(object).unwrap()).collect();
        let name = format!("{}-manifests:{tag}", self.member.name);
        self.registry.push_manifests(&name, &documents.join("---\n")).await.unwrap();
    }

    /// Has Flux apply the manifests of the tag 1, with `spec` merged into the Kustomization.
    pub async fn deploy_with_flux(&self, mut spec: Value) {
        let url = format!("oci://{}/{}-manifests", self.registry.host(), self.member.name);
        let source = json!({ "interval": "10m", "url": url, "insecure": true, "ref": { "tag": "1" } });
        self.member.create("OCIRepository/web", json!({ "spec": source })).await;
        spec["interval"] = "10m".into();
        spec["prune"] = true.into();
        spec["sourceRef"] = json!({ "kind": "OCIRepository", "name": "web" });
        self.member.create("Kustomization/web", json!({ "spec": spec })).await;
        self.wait_until_runs_only("1").await;
        self.member.wait_for_condition("Kustomization/web", "Ready", "True ReconciliationSucceeded").await;
    }
}

fn is_over(status: &Value) -> bool {
    ["Succeeded", "Partial", "RolledBack", "Halted"].iter().any(|phase| status["phase"] == *phase)
}

/// A script that runs `script` only on a container's first `starts` starts in its Pod.
pub fn on_first_starts(starts: u32, script: &str) -> String {
    format!("echo >>/state/starts; if [ $(wc -l </state/starts) -le {starts} ]; then {script}; fi")
}

pub fn is_live(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_null() && pod["status"]["phase"] != "Failed"
}

pub fn with_bake(length: &str) -> Value {
    json!({ "waves": [{ "name": "all", "bake": length }] })
}

pub fn with_readiness() -> Value {
    json!({ "readinessProbe": probe("ready") })
}

pub fn container(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]
}

pub fn tag_of(pod: &Value) -> &str {
    let image = pod["spec"]["containers"][0]["image"].as_str().unwrap();
    image.split('@').next().unwrap().rsplit(':').next().unwrap()
}
