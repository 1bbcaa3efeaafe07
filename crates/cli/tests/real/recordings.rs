//! Records what the kubelet and Flux report while a release goes well or badly, with no FleetRollout.
//!
//! Each test checks that the real programs still behave as the saved recording says. `FAIRLEAD_RECORD=1` saves anew.

use std::collections::BTreeSet;

use fairlead_testkit::{
    eventually_within,
    recording::{Objects, Recording},
};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{app::*, support::TestNamespace, testbed::*};

const KINDS: [&str; 5] = ["Kustomization", "OCIRepository", "Deployment", "ReplicaSet", "Pod"];
const KUSTOMIZATION: &str = "Kustomization/web";

async fn objects(app: &App<'_>) -> Objects {
    let mut objects = Objects::new();
    for kind in KINDS {
        for mut object in app.member.get(kind).await.as_array().unwrap().clone() {
            object["kind"] = kind.into();
            object["apiVersion"] = crate::support::resource(kind).api_version.into();
            objects.insert(format!("{kind}/{}", object["metadata"]["name"].as_str().unwrap()), object);
        }
    }
    objects
}

/// Records from just before a patch until `is_over` holds for some object.
async fn record(app: &App<'_>, name: &str, (object, patch): (&str, Value), is_over: impl Fn(&Value) -> bool) {
    let mut recording = Recording::default();
    recording.record(objects(app).await, Timestamp::now());
    let mut kubectl = app.member.plane.kubectl().await.unwrap();
    let strategy = if object == WEB { "--type=strategic" } else { "--type=merge" };
    kubectl.args(["-n", &app.member.name, "patch", object, strategy, "--patch", &patch.to_string()]);
    assert!(kubectl.output().unwrap().status.success());
    eventually_within(NODE_WAIT_LIMIT, name, async || {
        let objects = objects(app).await;
        recording.record(objects.clone(), Timestamp::now());
        if objects.values().any(&is_over) { Ok(()) } else { Err(json!(objects).to_string()) }
    })
    .await;

    assert_matches_saved(name, &recording);
}

/// Records a deployer and its Deployment `orders` through these edits, each until `has_ended` holds of the deployer.
pub async fn record_deployer(
    app: &App<'_>,
    name: &str,
    ns: &TestNamespace<'_>,
    object: &str,
    edits: &[Value],
    has_ended: impl Fn(&Value) -> bool,
) {
    let mut recording = Recording::default();
    let mut poll = async || {
        let deployer = ns.get(object).await;
        let deployment = app.member.get("Deployment/orders").await;
        recording.record(
            [(object.into(), deployer.clone()), ("Deployment/orders".into(), deployment)].into(),
            Timestamp::now(),
        );
        deployer
    };
    poll().await;
    for edit in edits {
        ns.patch(object, edit.clone()).await;
        eventually_within(NODE_WAIT_LIMIT, name, async || {
            let deployer = poll().await;
            if has_ended(&deployer) { Ok(()) } else { Err(deployer.to_string()) }
        })
        .await;
    }
    assert_matches_saved(name, &recording);
}

fn assert_matches_saved(name: &str, recording: &Recording) {
    let file = Recording::file(name);
    if std::env::var_os("FAIRLEAD_RECORD").is_some() {
        recording.save(&file).unwrap();
    }
    assert_eq!(outcomes(recording), outcomes(&Recording::load(&file).unwrap()));
}

/// How containers ended and what Flux concluded. Unlike the states in between, these do not depend on timing.
fn outcomes(recording: &Recording) -> BTreeSet<String> {
    let mut outcomes = BTreeSet::new();
    for object in recording.replay().iter().flat_map(|(_, objects)| objects.values()) {
        let end = &container(object)["lastState"]["terminated"];
        outcomes.extend(end.is_object().then(|| format!("{} {}", end["reason"], end["exitCode"])));
        let sync = &object["status"]["operationState"];
        outcomes.extend(sync["finishedAt"].is_string().then(|| sync["phase"].to_string()));
        // A HelmRelease's `Ready` passes through reasons that polling may miss.
        let verdict = if object["kind"] == "HelmRelease" { "Released" } else { "Ready" };
        let conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        let failures =
            conditions.filter(|c| c["type"] == verdict && c["status"] == "False" && object["kind"] != "Pod");
        outcomes.extend(failures.map(|failure| failure["reason"].to_string()));
    }
    outcomes
}

/// Records a Deployment's change to an image with this script, or with `None` to a tag that does not exist.
async fn record_pods(name: &str, script: Option<&str>, probes: Value, is_over: impl Fn(&Value) -> bool) {
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    app.deploy(WEB, probes).await;
    if let Some(script) = script {
        app.push("2", script).await;
    }
    let patch = json!({ "spec": { "template": { "spec": { "containers": [{ "name": "app", "image": app.image("2") }] } } } });
    record(&app, name, (WEB, patch), |pod| is_over(container(pod))).await;
}

fn backs_off_after(restarts: i64) -> impl Fn(&Value) -> bool {
    move |container| {
        container["restartCount"].as_i64() >= Some(restarts) && container["state"]["running"].is_null()
    }
}

#[tokio::test]
async fn a_container_that_exits_at_once() {
    record_pods("exits-at-once", Some("exit 1"), json!({}), backs_off_after(4)).await;
}

#[tokio::test]
async fn a_container_that_exits_after_five_seconds() {
    record_pods("exits-after-5s", Some("sleep 5; exit 1"), json!({}), backs_off_after(3)).await;
}

#[tokio::test]
async fn a_container_that_its_liveness_probe_kills() {
    let script = format!("(sleep 30; rm /www/alive) & {SERVE}");
    let mut liveness = probe("alive");
    liveness["initialDelaySeconds"] = 5.into();
    let is_over = |container: &Value| container["restartCount"] == 2;
    record_pods("liveness-kills", Some(&script), json!({ "livenessProbe": liveness }), is_over).await;
}

#[tokio::test]
async fn a_container_that_exits_twice_and_then_starts_slowly() {
    let script =
        format!("echo >>/state/starts; [ $(wc -l </state/starts) -gt 2 ] || exit 1; sleep 40; {SERVE}");
    let is_over = |container: &Value| container["restartCount"] == 2 && container["ready"] == true;
    record_pods("recovers", Some(&script), json!({ "readinessProbe": probe("ready") }), is_over).await;
}

#[tokio::test]
async fn an_image_that_does_not_exist() {
    let is_over = |container: &Value| container["state"]["waiting"]["reason"] == "ImagePullBackOff";
    record_pods("missing-image", None, json!({}), is_over).await;
}

fn has_condition(object: &Value, kind: &str, status: &str, generation: i64) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    object["kind"] == kind
        && conditions
            .any(|c| c["type"] == "Ready" && c["status"] == status && c["observedGeneration"] == generation)
}

/// A Kustomization with `wait: true`, whose Deployment takes its tag from the variable `TAG`.
async fn flux_app() -> Option<App<'static>> {
    let app = App::new(testbed_with_flux().await?).await;
    app.push_manifests("1", &[app.manifest(WEB, "${TAG}", json!({ "readinessProbe": probe("ready") }))])
        .await;
    app.deploy_with_flux(json!({ "wait": true, "postBuild": { "substitute": { "TAG": "1" } } })).await;
    Some(app)
}

fn set_variable(name: &str) -> (&'static str, Value) {
    (KUSTOMIZATION, json!({ "spec": { "postBuild": { "substitute": { name: "2" } } } }))
}

fn set_tag() -> (&'static str, Value) {
    ("OCIRepository/web", json!({ "spec": { "ref": { "tag": "2" } } }))
}

#[tokio::test]
async fn flux_applies_a_variable() {
    let Some(app) = flux_app().await else { return };
    app.push("2", SERVE).await;
    record(&app, "flux-variable", set_variable("TAG"), |o| has_condition(o, "Kustomization", "True", 2))
        .await;
}

#[tokio::test]
async fn flux_is_given_a_variable_that_nothing_uses() {
    let Some(app) = flux_app().await else { return };
    let is_over = |object: &Value| has_condition(object, "Kustomization", "True", 2);
    record(&app, "flux-unused-variable", set_variable("TGA"), is_over).await;
}

#[tokio::test]
async fn flux_waits_for_a_crashing_release() {
    let Some(app) = flux_app().await else { return };
    app.push("2", "exit 1").await;
    record(&app, "flux-crash", set_variable("TAG"), |pod| backs_off_after(4)(container(pod))).await;
}

#[tokio::test]
async fn flux_applies_a_new_artifact() {
    let Some(app) = flux_app().await else { return };
    app.push("2", SERVE).await;
    app.push_manifests("2", &[app.manifest(WEB, "2", json!({}))]).await;
    let is_over = |object: &Value| {
        object["status"]["lastAppliedRevision"].as_str().is_some_and(|r| r.starts_with("2@"))
    };
    record(&app, "flux-artifact", set_tag(), is_over).await;
}

#[tokio::test]
async fn flux_looks_for_a_tag_that_does_not_exist() {
    let Some(app) = flux_app().await else { return };
    record(&app, "flux-missing-tag", set_tag(), |o| has_condition(o, "OCIRepository", "False", 2)).await;
}

#[tokio::test]
async fn flux_is_refused_a_manifest() {
    let Some(app) = flux_app().await else { return };
    let mut deployment = app.manifest(WEB, "1", json!({}));
    deployment["spec"]["replicas"] = (-1).into();
    app.push_manifests("2", &[deployment]).await;
    record(&app, "flux-refused", set_tag(), |o| has_condition(o, "Kustomization", "False", 1)).await;
}
