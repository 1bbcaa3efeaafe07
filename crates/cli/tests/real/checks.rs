//! Job checks, whose verdict is the exit code of their own container.

use fairlead_testkit::{ControlPlane, eventually_within, real::RealNode};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{app::*, testbed::*};

/// Releases a good image, with a check that runs this script.
async fn release_with_check(app: &App<'_>, script: &str, mut spec: Value) {
    app.push("2", SERVE).await;
    spec["checks"] = json!([{ "name": "smoke", "job": { "image": app.push("smoke", script).await } }]);
    app.create_rollout("2", spec).await;
}

async fn wait_for_check_pod(app: &App<'_>, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
    eventually_within(NODE_WAIT_LIMIT, what, async || {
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
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    app.deploy(WEB, json!({})).await;
    let script = "[ -e /var/run/secrets/kubernetes.io ] || echo no token; exit 3";
    release_with_check(&app, script, json!({})).await;
    app.wait_for_rollback("the check smoke failed with exit code 3, and its log ends: no token").await;
}

#[tokio::test]
async fn a_pod_that_is_deleted_while_it_runs_is_replaced() {
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    app.deploy(WEB, json!({})).await;
    release_with_check(&app, "sleep 20", json!({})).await;
    let first = wait_for_check_pod(&app, "a running check", is_running).await;
    app.member.delete(&format!("Pod/{}", first["metadata"]["name"].as_str().unwrap())).await;
    app.wait_until_verified().await;
    let passed =
        wait_for_check_pod(&app, "a check that passed", |pod| pod["status"]["phase"] == "Succeeded").await;
    assert_ne!(passed["metadata"]["uid"], first["metadata"]["uid"]);
}

#[tokio::test]
async fn a_pod_that_cannot_be_created_is_explained() {
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    app.deploy(WEB, json!({})).await;
    release_with_check(&app, "true", json!({})).await;
    app.wait_until_runs_only("2").await;
    let enforce =
        format!("label --overwrite namespace {} pod-security.kubernetes.io/enforce", app.member.name);
    app.kubectl(&format!("{enforce}=restricted")).await;
    app.wait_for_message("violates PodSecurity").await;
    app.kubectl(&format!("{enforce}=privileged")).await;
    app.wait_until_verified().await;
}

#[tokio::test]
async fn the_operator_may_be_down_for_longer_than_the_timeout_while_the_workload_scales() {
    let Some(testbed) = testbed().await else { return };
    let hub = Hub::start().await;
    let operator = hub.spawn_operator();
    let app = App::on(&hub, &testbed.member, &testbed.registry).await;
    app.deploy(WEB, with_readiness()).await;
    app.push("2", &format!("sleep 10; {SERVE}")).await;
    let checks = json!([{ "name": "smoke", "job": { "image": app.push("smoke", "sleep 90").await } }]);
    // A busy node can take half a minute to start a Pod.
    app.create_rollout("2", json!({ "timeout": "75s", "checks": checks })).await;
    app.wait_for_message("the check smoke is running").await;
    drop(operator);
    let stopped_at = Timestamp::now();

    wait_for_check_pod(&app, "the check's end", |pod| pod["status"]["phase"] == "Succeeded").await;
    assert!(stopped_at.duration_until(Timestamp::now()).as_secs() > 75);
    app.kubectl("scale Deployment/web --replicas=3").await;
    let _operator = hub.spawn_operator();
    app.wait_until_verified().await;
}

#[tokio::test]
async fn a_pod_that_the_kubelet_refuses_gives_no_verdict_and_another_is_tried() {
    let Some(testbed) = testbed().await else { return };
    let node = RealNode::new(&testbed.registry).await.unwrap().max_pods(2);
    let member = Member::start(ControlPlane::builder(), node).await;
    let app = App::on(&testbed.hub, &member, &testbed.registry).await;
    app.deploy(WEB, json!({})).await;
    release_with_check(&app, "true", json!({})).await;
    app.wait_until_runs_only("2").await;
    app.kubectl(&format!("run filler --image {}", app.image("1"))).await;

    // The scheduler knows that the node is full. This binding stands for one that lost a race.
    let pod =
        wait_for_check_pod(&app, "a check that finds no node", |pod| pod["status"]["phase"] == "Pending")
            .await;
    let name = pod["metadata"]["name"].as_str().unwrap();
    let binding = json!({ "apiVersion": "v1", "kind": "Binding", "metadata": { "name": name }, "target": { "name": "real" } });
    let pods = kube::Api::<k8s_openapi::api::core::v1::Pod>::namespaced(
        member.plane.client().unwrap(),
        &app.member.name,
    );
    pods.create_subresource::<_, Value>("binding", name, &Default::default(), &binding).await.unwrap();
    app.wait_for_message("OutOfpods").await;
    app.member.delete("Pod/filler").await;
    app.wait_until_verified().await;
}
