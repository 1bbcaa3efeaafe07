//! Job checks, whose verdict is the exit code of their own container.

use fairlead_testkit::{ControlPlane, eventually_within, real::RealNode};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{app::*, site::*};

/// Releases a good image, with a check that runs this script.
async fn release_with_check(app: &App<'_>, script: &str, mut spec: Value) {
    app.push("2", SERVE).await;
    spec["checks"] = json!([{ "name": "smoke", "job": { "image": app.push("smoke", script).await } }]);
    app.release("2", spec).await;
}

async fn check_pod(app: &App<'_>, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
    eventually_within(PATIENCE, what, async || {
        let pods = app.member.get("Pod").await;
        let mut checks =
            pods.as_array().unwrap().iter().filter(|pod| pod["metadata"]["labels"]["job-name"].is_string());
        checks.find(|pod| holds(pod)).cloned().ok_or(pods.to_string())
    })
    .await
}

fn is_running(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running"
}

#[tokio::test]
async fn a_failure_has_the_exit_code_and_the_log_and_the_pod_has_no_token() {
    let Some(site) = site().await else { return };
    let app = App::new(site).await;
    app.deploy(WEB, json!({})).await;
    let script = "[ -e /var/run/secrets/kubernetes.io ] || echo no token; exit 3";
    release_with_check(&app, script, json!({})).await;
    app.is_rolled_back("the check smoke failed with exit code 3, and its log ends: no token").await;
}

#[tokio::test]
async fn a_pod_that_is_deleted_while_it_runs_is_replaced() {
    let Some(site) = site().await else { return };
    let app = App::new(site).await;
    app.deploy(WEB, json!({})).await;
    release_with_check(&app, "sleep 20", json!({})).await;
    let first = check_pod(&app, "a running check", is_running).await;
    app.member.delete(&format!("Pod/{}", first["metadata"]["name"].as_str().unwrap())).await;
    app.is_verified().await;
    let passed = check_pod(&app, "a check that passed", |pod| pod["status"]["phase"] == "Succeeded").await;
    assert_ne!(passed["metadata"]["uid"], first["metadata"]["uid"]);
}

#[tokio::test]
async fn a_pod_that_cannot_be_created_is_explained() {
    let Some(site) = site().await else { return };
    let app = App::new(site).await;
    app.deploy(WEB, json!({})).await;
    release_with_check(&app, "true", json!({})).await;
    app.runs_only("2").await;
    let enforce =
        format!("label --overwrite namespace {} pod-security.kubernetes.io/enforce", app.member.name);
    app.kubectl(&format!("{enforce}=restricted")).await;
    app.says("violates PodSecurity").await;
    app.kubectl(&format!("{enforce}=privileged")).await;
    app.is_verified().await;
}

#[tokio::test]
async fn the_operator_may_be_down_for_longer_than_the_timeout_while_the_workload_scales() {
    let Some(site) = site().await else { return };
    let hub = Hub::start().await;
    let operator = hub.operator();
    let app = App::on(&hub, &site.member, &site.registry).await;
    app.deploy(WEB, with_readiness()).await;
    app.push("2", &format!("sleep 10; {SERVE}")).await;
    let checks = json!([{ "name": "smoke", "job": { "image": app.push("smoke", "sleep 90").await } }]);
    // A busy node can take half a minute to start a Pod.
    app.release("2", json!({ "timeout": "75s", "checks": checks })).await;
    app.says("the check smoke is running").await;
    drop(operator);
    let stopped_at = Timestamp::now();

    check_pod(&app, "the check's end", |pod| pod["status"]["phase"] == "Succeeded").await;
    assert!(stopped_at.duration_until(Timestamp::now()).as_secs() > 75);
    app.kubectl("scale Deployment/web --replicas=3").await;
    let _operator = hub.operator();
    app.is_verified().await;
}

#[tokio::test]
async fn a_pod_that_the_kubelet_refuses_gives_no_verdict_and_another_is_tried() {
    let Some(site) = site().await else { return };
    let node = RealNode::new(&site.registry).await.unwrap().max_pods(2);
    let member = Member::start(ControlPlane::builder(), node).await;
    let app = App::on(&site.hub, &member, &site.registry).await;
    app.deploy(WEB, json!({})).await;
    release_with_check(&app, "true", json!({})).await;
    app.runs_only("2").await;
    app.kubectl(&format!("run filler --image {}", app.image("1"))).await;

    // The scheduler knows that the node is full. This binding stands for one that lost a race.
    let pod = check_pod(&app, "a check that finds no node", |pod| pod["status"]["phase"] == "Pending").await;
    let name = pod["metadata"]["name"].as_str().unwrap();
    let binding = json!({ "apiVersion": "v1", "kind": "Binding", "metadata": { "name": name }, "target": { "name": "real" } });
    let pods = kube::Api::<k8s_openapi::api::core::v1::Pod>::namespaced(
        member.plane.client().unwrap(),
        &app.member.name,
    );
    pods.create_subresource::<_, Value>("binding", name, &Default::default(), &binding).await.unwrap();
    app.says("OutOfpods").await;
    app.member.delete("Pod/filler").await;
    app.is_verified().await;
}
