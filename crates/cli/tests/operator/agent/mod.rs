//! The agent role. Its sources are cluster-scoped, so a test on the shared plane names them after its namespace.

mod delivery;
mod eval;
mod faults;
mod lifecycle;
mod messaging;
mod reloaders;
mod scripts;
mod selecting;

use base64::{Engine, prelude::BASE64_STANDARD};
use fairlead_testkit::{ControlPlane, eventually};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::support::*;

const NAMESPACE_RBAC: &str = include_str!("../../../../../deploy/rbac-agent-namespace.yaml");
const DEPLOYED_BY_SVELTOS: &str = "projectsveltos.io/deployed-by-sveltos";
const MATCHING_RESOURCES: &str = "/spec/matchingResources";
const COMMON_FLAGS: [&str; 4] =
    ["--health-addr=0", "--diagnostics-address=127.0.0.1:0", "--insecure-diagnostics", "--log-format=json"];

async fn start_plane() -> ControlPlane {
    let plane = ControlPlane::builder().crds(crds()).audit().start().await.unwrap();
    apply_chart_rbac(&plane, "agent", "").await;
    for manifest in ["{apiVersion: v1, kind: Namespace, metadata: {name: projectsveltos}}", NAMESPACE_RBAC] {
        plane.apply("", manifest).await.unwrap();
    }
    plane
}

/// An agent that has only the documented rights.
fn spawn_agent(plane: &ControlPlane, flags: &[&str]) -> Operator {
    Operator::spawn(&plane.kubeconfig_as(ACCOUNT).unwrap(), &[&["agent"], &COMMON_FLAGS[..], flags].concat())
}

/// A test's namespace, and the namespaces in which the agent writes reports and Events. A source is a Classifier, a
/// HealthCheck, an EventSource or a Reloader.
struct AgentFixture<'a> {
    ns: TestNamespace<'a>,
    reports: TestNamespace<'a>,
    /// Events about cluster-scoped objects go here.
    default: TestNamespace<'a>,
}

impl<'a> AgentFixture<'a> {
    async fn on_shared_plane() -> (AgentFixture<'static>, &'static Operator) {
        static SHARED: OnceCell<(ControlPlane, Operator)> = OnceCell::const_new();
        let start = async || {
            let plane = start_plane().await;
            let agent = spawn_agent(&plane, &["--v=10", "--kube-api-qps=0"]);
            (plane, agent)
        };
        let (plane, agent) = SHARED.get_or_init(start).await;
        (AgentFixture::on(plane).await, agent)
    }

    async fn on(plane: &'a ControlPlane) -> Self {
        let named = |name: &str| TestNamespace::named(plane, name.into());
        Self {
            ns: TestNamespace::on(plane).await,
            reports: named("projectsveltos"),
            default: named("default"),
        }
    }

    /// Turns `Kind/name` into `Kind/NAMESPACE-name`, which is how this test's sources and reports are named.
    fn prefixed(&self, object: &str) -> String {
        object.replace('/', &format!("/{}-", self.ns.name))
    }

    async fn create_source(&self, object: &str, spec: Value) {
        self.create_labelled_source(object, json!({}), spec).await;
    }

    async fn create_labelled_source(&self, object: &str, labels: Value, spec: Value) {
        let metadata = json!({ "annotations": { DEPLOYED_BY_SVELTOS: "" }, "labels": labels });
        self.ns.create(&self.prefixed(object), json!({ "metadata": metadata, "spec": spec })).await;
    }

    /// A resource selector for this namespace's ConfigMaps. The fields of `more` are added, or replace the defaults.
    fn config_map_selector(&self, mut more: Value) -> Value {
        for (field, value) in
            [("group", ""), ("version", "v1"), ("kind", "ConfigMap"), ("namespace", &self.ns.name)]
        {
            more.as_object_mut().unwrap().entry(field).or_insert(value.into());
        }
        more
    }

    /// Lets `subject` list this namespace's ConfigMaps, through `RoleBinding/r`.
    async fn allow_listing_config_maps(&self, subject: Value) {
        let rule = json!({ "apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"] });
        self.ns.create("Role/r", json!({ "rules": [rule] })).await;
        let binding = json!({ "roleRef": { "kind": "Role", "name": "r" }, "subjects": [subject] });
        self.ns.create("RoleBinding/r", binding).await;
    }

    async fn create_event_source(&self, name: &str, selector: Value) {
        self.create_source(
            &format!("EventSource/{name}"),
            json!({ "resourceSelectors": [self.config_map_selector(selector)] }),
        )
        .await;
    }

    async fn apply_config_map(&self, name: &str, data: Value) {
        let map =
            json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": name }, "data": data });
        self.ns.plane.apply(&self.ns.name, &map.to_string()).await.unwrap();
    }

    async fn wait_for_report(&self, object: &str, pointer: &str, expected: Value) -> Value {
        self.reports.wait_for(&self.prefixed(object), pointer, expected).await
    }

    /// Waits until an EventReport lists just these names, in this order.
    async fn wait_for_matches(&self, source: &str, names: &[&str]) -> Value {
        wait_for_matches(&self.reports, &self.prefixed(&format!("EventReport/{source}")), names).await
    }

    /// Waits for a Warning on one of this test's sources.
    async fn wait_for_warning(&self, source: &str, reason: &str, text: &str) {
        let name = format!("{}-{source}", self.ns.name);
        let is_match = |e: &Value| {
            e["involvedObject"]["name"] == name
                && e["type"] == "Warning"
                && e["reason"] == reason
                && e["message"].as_str().unwrap().contains(text)
        };
        let check = async || {
            let mut events = self.default.get("Event").await.as_array().unwrap().clone();
            events.retain(|event| event["involvedObject"]["name"] == name);
            if events.iter().any(is_match) {
                Ok(())
            } else {
                Err(Vec::from_iter(events.iter().map(|e| e["message"].clone())))
            }
        };
        eventually(&format!("{reason}: {text}"), check).await;
    }
}

async fn wait_for_matches(ns: &TestNamespace<'_>, report: &str, names: &[&str]) -> Value {
    let holds = |report: &Value| {
        let listed = report.pointer(MATCHING_RESOURCES).and_then(Value::as_array).into_iter().flatten();
        !report.is_null() && listed.map(|object| object["name"].as_str().unwrap()).eq(names.iter().copied())
    };
    ns.wait_until(report, &format!("{names:?}"), holds).await
}

fn decoded(bytes: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(bytes.as_str().unwrap()).unwrap()).unwrap()
}

fn lua(body: &str) -> String {
    format!("function evaluate()\n{body}\nend")
}

/// The agent's requests so far that have one of these verbs and `text` in their path.
fn agent_requests(plane: &ControlPlane, verbs: &[&str], text: &str) -> Vec<String> {
    let all = plane.audit().unwrap().into_iter();
    let ours =
        all.filter(|r| r.agent.starts_with("fairlead/") && verbs.contains(&&*r.verb) && r.uri.contains(text));
    ours.map(|request| format!("{} {}", request.verb, request.uri)).collect()
}
