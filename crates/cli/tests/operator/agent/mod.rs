//! The agent role. Its sources are cluster-scoped, so a test on the shared plane names them after its namespace.

mod delivery;
mod eval;
mod faults;
mod life;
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
const DEPLOYED: &str = "projectsveltos.io/deployed-by-sveltos";
const NAMES: &str = "/spec/matchingResources";
const QUIET: [&str; 4] =
    ["--health-addr=0", "--diagnostics-address=127.0.0.1:0", "--insecure-diagnostics", "--log-format=json"];

async fn start_plane() -> ControlPlane {
    let plane = ControlPlane::builder().crds(crds()).audit().start().await.unwrap();
    grant(&plane, "agent", "").await;
    for manifest in ["{apiVersion: v1, kind: Namespace, metadata: {name: projectsveltos}}", NAMESPACE_RBAC] {
        plane.apply("", manifest).await.unwrap();
    }
    plane
}

/// An agent that has only the documented rights.
fn agent(plane: &ControlPlane, flags: &[&str]) -> Operator {
    Operator::spawn(&plane.kubeconfig_as(ACCOUNT).unwrap(), &[&["agent"], &QUIET[..], flags].concat())
}

/// A namespace of a test's own, beside the places where sources, reports and Events are.
struct Stage<'a> {
    space: Space<'a>,
    reports: Space<'a>,
    /// Events about cluster-scoped objects go here.
    default: Space<'a>,
}

impl<'a> Stage<'a> {
    async fn shared() -> (Stage<'static>, &'static Operator) {
        static SHARED: OnceCell<(ControlPlane, Operator)> = OnceCell::const_new();
        let start = async || {
            let plane = start_plane().await;
            let agent = agent(&plane, &["--v=10", "--kube-api-qps=0"]);
            (plane, agent)
        };
        let (plane, agent) = SHARED.get_or_init(start).await;
        (Stage::on(plane).await, agent)
    }

    async fn on(plane: &'a ControlPlane) -> Self {
        let named = |name: &str| Space::named(plane, name.into());
        Self { space: Space::on(plane).await, reports: named("projectsveltos"), default: named("default") }
    }

    /// `Kind/NAMESPACE-name`, for a source or its report.
    fn own(&self, object: &str) -> String {
        object.replace('/', &format!("/{}-", self.space.name))
    }

    async fn source(&self, object: &str, spec: Value) {
        self.source_with(object, json!({}), spec).await;
    }

    async fn source_with(&self, object: &str, labels: Value, spec: Value) {
        let metadata = json!({ "annotations": { DEPLOYED: "" }, "labels": labels });
        self.space.create(&self.own(object), json!({ "metadata": metadata, "spec": spec })).await;
    }

    /// Selects this namespace's ConfigMaps, with more fields.
    fn maps(&self, mut more: Value) -> Value {
        for (field, value) in
            [("group", ""), ("version", "v1"), ("kind", "ConfigMap"), ("namespace", &self.space.name)]
        {
            more.as_object_mut().unwrap().entry(field).or_insert(value.into());
        }
        more
    }

    /// Through `RoleBinding/r`.
    async fn let_list_maps(&self, subject: Value) {
        let rule = json!({ "apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"] });
        self.space.create("Role/r", json!({ "rules": [rule] })).await;
        let binding = json!({ "roleRef": { "kind": "Role", "name": "r" }, "subjects": [subject] });
        self.space.create("RoleBinding/r", binding).await;
    }

    async fn event_source(&self, name: &str, selector: Value) {
        self.source(&format!("EventSource/{name}"), json!({ "resourceSelectors": [self.maps(selector)] }))
            .await;
    }

    async fn map(&self, name: &str, data: Value) {
        let map =
            json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": name }, "data": data });
        self.space.plane.apply(&self.space.name, &map.to_string()).await.unwrap();
    }

    async fn report(&self, object: &str, pointer: &str, expected: Value) -> Value {
        self.reports.expect(&self.own(object), pointer, expected).await
    }

    /// Waits until an EventReport lists just these names, in this order.
    async fn lists(&self, source: &str, names: &[&str]) -> Value {
        lists(&self.reports, &self.own(&format!("EventReport/{source}")), names).await
    }

    /// Waits for a Warning on one of this stage's sources.
    async fn warning(&self, source: &str, reason: &str, text: &str) {
        let name = format!("{}-{source}", self.space.name);
        let fits = |e: &Value| {
            e["involvedObject"]["name"] == name
                && e["type"] == "Warning"
                && e["reason"] == reason
                && e["message"].as_str().unwrap().contains(text)
        };
        let ours = async || {
            let mut events = self.default.get("Event").await.as_array().unwrap().clone();
            events.retain(|event| event["involvedObject"]["name"] == name);
            if events.iter().any(fits) {
                Ok(())
            } else {
                Err(Vec::from_iter(events.iter().map(|e| e["message"].clone())))
            }
        };
        eventually(&format!("{reason}: {text}"), ours).await;
    }
}

async fn lists(space: &Space<'_>, report: &str, names: &[&str]) -> Value {
    let holds = |report: &Value| {
        let listed = report.pointer(NAMES).and_then(Value::as_array).into_iter().flatten();
        !report.is_null() && listed.map(|object| object["name"].as_str().unwrap()).eq(names.iter().copied())
    };
    space.until(report, &format!("{names:?}"), holds).await
}

async fn gone(space: &Space<'_>, object: &str) {
    space.until(object, "gone", Value::is_null).await;
}

fn decoded(bytes: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(bytes.as_str().unwrap()).unwrap()).unwrap()
}

fn lua(body: &str) -> String {
    format!("function evaluate()\n{body}\nend")
}

/// The agent's requests so far that have one of these verbs and `text` in their path.
fn requests(plane: &ControlPlane, verbs: &[&str], text: &str) -> Vec<String> {
    let all = plane.audit().unwrap().into_iter();
    let ours =
        all.filter(|r| r.agent.starts_with("fairlead/") && verbs.contains(&&*r.verb) && r.uri.contains(text));
    ours.map(|request| format!("{} {}", request.verb, request.uri)).collect()
}
