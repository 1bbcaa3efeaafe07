//! Releases that must not be blamed. Unless a test says otherwise, every setting has its default.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{app::*, testbed::*};

async fn app_with(script: &str, container: Value) -> Option<App<'static>> {
    let app = App::new(testbed().await?).await;
    app.deploy(WEB, container).await;
    app.push("2", script).await;
    Some(app)
}

/// For how long the newest container had been running when the run ended.
async fn uptime_at_the_end(app: &App<'_>) -> i64 {
    let time = |value: &Value| value.as_str().unwrap().parse::<Timestamp>().unwrap().as_second();
    let pods = app.wait_for_pods("any", |_| true).await;
    let starts = pods
        .iter()
        .filter(|pod| is_live(pod))
        .map(|pod| time(&container(pod)["state"]["running"]["startedAt"]));
    time(&app.hub.get("FleetRun/web-1").await["status"]["endedAt"]) - starts.max().unwrap()
}

#[tokio::test]
async fn one_is_verified_only_after_the_grace_period() {
    let Some(app) = app_with(SERVE, json!({})).await else { return };
    app.create_rollout("2", json!({})).await;
    app.wait_until_verified().await;
    assert!(uptime_at_the_end(&app).await >= 30);
}

#[tokio::test]
async fn one_that_exits_twice_and_then_starts_slowly() {
    let script = format!("{}; sleep 40; {SERVE}", on_first_starts(2, "exit 1"));
    let Some(app) = app_with(&script, with_readiness()).await else { return };
    app.create_rollout("2", json!({})).await;
    app.wait_until_verified().await;
}

#[tokio::test]
async fn one_that_restarts_once_bakes_again_from_the_start() {
    let script = format!("{}; {SERVE}", on_first_starts(1, "sleep 55; exit 1"));
    let Some(app) = app_with(&script, json!({})).await else { return };
    app.create_rollout("2", with_bake("40s")).await;
    app.wait_until_verified().await;
    app.wait_for_restarts(1).await;
    assert!(uptime_at_the_end(&app).await >= 30 + 40);
}

#[tokio::test]
async fn one_whose_image_is_pulled_on_a_retry() {
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    app.deploy(WEB, json!({})).await;
    app.create_rollout("2", json!({})).await;
    app.wait_for_message("not found").await;
    app.push("2", SERVE).await;
    app.wait_until_verified().await;
}

#[tokio::test]
async fn one_whose_pods_are_drained_during_the_bake() {
    let Some(app) = app_with(&format!("sleep 5; {SERVE}"), with_readiness()).await else { return };
    app.create_rollout("2", with_bake("30s")).await;
    for _ in 0..2 {
        app.wait_for_message("has baked").await;
        app.kubectl("delete pod --selector app=web").await;
        app.wait_for_message("waits for oslo").await;
    }
    app.wait_until_verified().await;
}

#[tokio::test]
async fn one_to_which_an_autoscaler_adds_pods_for_longer_than_the_timeout() {
    let Some(app) = app_with(&format!("sleep 12; {SERVE}"), with_readiness()).await else { return };
    app.create_rollout("2", json!({ "timeout": "60s" })).await;
    app.member.wait_for(WEB, IMAGE, json!(app.image("2"))).await;
    // Like an autoscaler, this adds each Pod before the previous one is ready.
    let began = Instant::now();
    let mut pace = tokio::time::interval(Duration::from_secs(8));
    let mut replicas = 1;
    while began.elapsed() < Duration::from_secs(75) {
        pace.tick().await;
        replicas += 1;
        app.member.patch(WEB, json!({ "spec": { "replicas": replicas } })).await;
    }
    app.wait_until_verified().await;
}

#[tokio::test]
async fn one_that_mends_a_crash_loop() {
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    app.push("1", "exit 1").await;
    app.deploy_edited(WEB, json!({}), |_| {}).await;
    app.wait_for_restarts(2).await;
    app.push("2", SERVE).await;
    app.create_rollout("2", json!({})).await;
    app.wait_until_verified().await;
}

#[tokio::test]
async fn one_beside_a_sidecar_that_kept_exiting_before() {
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    let sidecar = json!({ "name": "logs", "image": app.push("logs", "sleep 8; exit 2").await });
    let add = |spec: &mut Value| spec["template"]["spec"]["containers"].as_array_mut().unwrap().push(sidecar);
    app.deploy_edited(WEB, json!({}), add).await;
    app.wait_for_restarts(2).await;
    app.push("2", SERVE).await;
    let mut spec = with_bake("60s");
    spec["target"] = json!({ "kind": "Deployment", "name": "web", "container": "app" });
    app.create_rollout("2", spec).await;
    app.wait_for_end("Succeeded", "").await;
    let reported = "2 was released, but oslo is unhealthy: Deployment web: container logs";
    app.hub.wait_until(ROLLOUT, reported, |rollout| rollout["status"].to_string().contains(reported)).await;
}

#[tokio::test]
async fn one_that_crashes_just_as_the_one_before_is_neither_blamed_nor_verified() {
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    for tag in ["1", "2"] {
        app.push(tag, "sleep 3; exit 3").await;
    }
    app.deploy_edited(WEB, json!({}), |_| {}).await;
    app.wait_for_restarts(2).await;
    app.create_rollout("2", json!({})).await;
    assert_eq!(app.wait_for_message("it failed like this before too").await["phase"], "Waiting");
}

#[tokio::test]
async fn one_that_finds_no_node_is_neither_blamed_nor_verified() {
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    // The old Pod leaves no room for a second.
    let one_per_node = json!({ "ports": [{ "containerPort": 8080, "hostPort": 8080 }] });
    app.deploy(WEB, one_per_node).await;
    app.push("2", SERVE).await;
    app.create_rollout("2", json!({ "timeout": "40s" })).await;
    let status = app.wait_for_message("unverified").await;
    assert!(status["message"].as_str().unwrap().contains("cannot be scheduled"), "{status}");
}
