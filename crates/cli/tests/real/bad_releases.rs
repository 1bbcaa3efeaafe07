//! Releases that must be rolled back. Unless a test says otherwise, every setting has its default.

use serde_json::{Value, json};

use crate::{app::*, testbed::*, webhook};

/// Releases an image with this script to a Deployment whose container has these fields.
async fn assert_rolled_back(script: &str, container: Value, spec: Value, cause: &str) {
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    app.deploy(WEB, container).await;
    app.push("2", script).await;
    app.create_rollout("2", spec).await;
    app.wait_for_rollback(cause).await;
}

#[tokio::test]
async fn one_that_exits_at_once_and_has_no_probe() {
    assert_rolled_back("exit 1", json!({}), json!({}), "with code 1 (Error)").await;
}

#[tokio::test]
async fn one_that_exits_five_seconds_after_each_start() {
    assert_rolled_back("sleep 5; exit 1", json!({}), json!({}), "with code 1 (Error)").await;
}

#[tokio::test]
async fn one_that_exits_every_forty_seconds_of_a_bake() {
    assert_rolled_back("sleep 40; exit 1", json!({}), with_bake("100s"), "has exited 2 times").await;
}

#[tokio::test]
async fn one_that_its_liveness_probe_kills_every_thirty_seconds_of_a_bake() {
    let mut liveness = probe("alive");
    liveness["initialDelaySeconds"] = 10.into();
    let script = format!("(sleep 30; rm /www/alive) & {SERVE}");
    assert_rolled_back(&script, json!({ "livenessProbe": liveness }), with_bake("100s"), "with code 143")
        .await;
}

#[tokio::test]
async fn one_that_keeps_exiting_with_success() {
    assert_rolled_back("sleep 10", json!({}), json!({}), "with code 0 (Completed)").await;
}

#[tokio::test]
async fn one_that_runs_out_of_memory() {
    let limits = json!({ "resources": { "limits": { "memory": "24Mi" } } });
    assert_rolled_back("sleep 3; x=x; while true; do x=$x$x; done", limits, json!({}), "with code 137").await;
}

#[tokio::test]
async fn one_that_keeps_losing_readiness_and_never_restarts() {
    let script = format!("(while sleep 15; do rm /www/ready; sleep 5; touch /www/ready; done) & {SERVE}");
    assert_rolled_back(&script, with_readiness(), json!({}), "has lost readiness 3 times").await;
}

#[tokio::test]
async fn one_that_never_becomes_ready() {
    assert_rolled_back("sleep 9999", with_readiness(), json!({ "timeout": "60s" }), "is not ready").await;
}

#[tokio::test]
async fn one_that_keeps_filling_its_volume_until_it_is_evicted() {
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    let limit =
        |spec: &mut Value| spec["template"]["spec"]["volumes"][0]["emptyDir"]["sizeLimit"] = "1Mi".into();
    app.deploy_edited(WEB, json!({}), limit).await;
    app.wait_until_runs_only("1").await;
    app.push("2", "dd if=/dev/zero of=/state/big bs=1M count=3; sleep 9999").await;
    app.create_rollout("2", with_bake("300s")).await;
    app.wait_for_rollback("Pods were evicted").await;
}

#[tokio::test]
async fn one_whose_image_cannot_be_started() {
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    app.deploy(WEB, json!({})).await;
    let empty = fairlead_testkit::Scratch::new().unwrap();
    let name = format!("{}:2", app.member.name);
    app.registry.push_image(&name, &empty.path(""), json!({ "Entrypoint": ["/missing"] })).await.unwrap();
    app.create_rollout("2", json!({})).await;
    app.wait_for_rollback("StartError").await;
}

#[tokio::test]
async fn one_that_crashes_in_an_init_container() {
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    let migrate = |tag: &str| format!("{}-migrate:{tag}", app.member.name);
    let image = app.registry.push_script(&migrate("1"), "true").await.unwrap();
    app.registry.push_script(&migrate("2"), "exit 7").await.unwrap();
    let init = json!([{ "name": "migrate", "image": image }]);
    app.deploy_edited(WEB, json!({}), |spec| spec["template"]["spec"]["initContainers"] = init).await;
    app.wait_until_runs_only("1").await;
    app.create_rollout(
        "2",
        json!({ "target": { "kind": "Deployment", "name": "web", "container": "migrate" } }),
    )
    .await;
    app.wait_for_rollback("container migrate of Pod").await;
}

#[tokio::test]
async fn one_that_crashes_in_a_daemon_set() {
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    app.deploy("DaemonSet/web", json!({})).await;
    app.push("2", "sleep 2; exit 1").await;
    app.create_rollout("2", json!({ "target": { "kind": "DaemonSet", "name": "web" } })).await;
    app.wait_for_rollback("with code 1").await;
}

async fn assert_rolled_back_in_a_stateful_set(script: &str, timeout: &str, cause: &str) {
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    app.deploy_edited("StatefulSet/web", with_readiness(), |spec| spec["replicas"] = 2.into()).await;
    app.kubectl("rollout status StatefulSet/web").await;
    app.push("2", script).await;
    app.create_rollout(
        "2",
        json!({ "target": { "kind": "StatefulSet", "name": "web" }, "timeout": timeout }),
    )
    .await;
    app.wait_for_rollback(cause).await;
    assert_eq!(app.member.get("StatefulSet/web").await["status"]["readyReplicas"], 2);
}

#[tokio::test]
async fn one_that_crashes_in_a_stateful_set() {
    assert_rolled_back_in_a_stateful_set("exit 1", "10m", "with code 1").await;
}

#[tokio::test]
async fn one_that_crashes_only_in_the_second_pod_of_a_stateful_set() {
    assert_rolled_back_in_a_stateful_set(
        &format!("[ $(hostname) = web-1 ] || exit 1; {SERVE}"),
        "10m",
        "Pod web-0",
    )
    .await;
}

#[tokio::test]
async fn one_that_never_becomes_ready_in_a_stateful_set() {
    assert_rolled_back_in_a_stateful_set("sleep 9999", "60s", "is not ready").await;
}

#[tokio::test]
async fn one_that_crashes_where_the_workload_was_scaling_up() {
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    app.push("1", &format!("sleep 45; {SERVE}")).await;
    app.deploy(WEB, with_readiness()).await;
    app.kubectl("scale Deployment/web --replicas=2").await;
    app.push("2", "exit 1").await;
    app.create_rollout("2", json!({})).await;
    app.wait_for_rollback("with code 1").await;
}

#[tokio::test]
async fn one_that_crashes_where_the_workload_crashed_in_another_way_before() {
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    app.push("1", "sleep 20; exit 3").await;
    app.deploy(WEB, json!({})).await;
    app.wait_for_restarts(2).await;
    app.push("2", "exit 1").await;
    app.create_rollout("2", json!({})).await;
    app.wait_for_end("RolledBack", "with code 1").await;
    let pods = app.wait_for_pods("any", |_| true).await;
    let mut tags = Vec::from_iter(pods.iter().filter(|pod| is_live(pod)).map(tag_of));
    tags.dedup();
    assert_eq!(tags, ["1"]);
}

#[tokio::test]
async fn one_that_crashes_where_a_webhook_adds_a_digest_to_each_write() {
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    webhook::add_digests(&app).await;
    app.deploy(WEB, json!({})).await;
    let before = app.member.get(WEB).await.pointer(IMAGE).cloned();
    app.push("2", "exit 1").await;
    app.create_rollout("2", json!({})).await;
    app.wait_for_rollback("with code 1").await;
    assert_eq!(app.member.get(WEB).await.pointer(IMAGE).cloned(), before);
}

#[tokio::test]
async fn one_that_is_stuck_after_the_right_to_list_pods_is_taken_away() {
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    app.deploy(WEB, with_readiness()).await;
    app.push("2", "sleep 9999").await;
    app.create_rollout("2", json!({ "timeout": "45s" })).await;
    app.wait_for_message("is not ready").await;
    let without_pods = |role: &mut Value| {
        role["rules"].as_array_mut().unwrap().retain(|rule| rule["resources"][0] != "pods");
    };
    app.member.edit("Role/fairlead-release", without_pods).await;
    app.wait_for_rollback("may not list pods").await;
}

#[tokio::test]
async fn one_that_begins_to_crash_while_the_next_wave_waits_for_its_approval() {
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    app.deploy(WEB, json!({})).await;
    app.push("2", "until [ -e /state/broken ]; do sleep 1; done; exit 1").await;
    let later = json!({ "ring": "later" });
    app.hub.create("SveltosCluster/bergen", json!({ "metadata": { "labels": later }, "spec": {} })).await;
    let others = json!({ "matchExpressions": [{ "key": "ring", "operator": "DoesNotExist" }] });
    let waves = json!([{ "name": "first", "selector": others }, { "name": "later", "approval": true }]);
    app.create_rollout("2", json!({ "gracePeriod": "5s", "waves": waves })).await;
    app.wait_for_message("needs an approval").await;
    app.wait_for_pods("one Pod", |pods| pods.len() == 1).await;
    app.kubectl("exec Deployment/web -- /bin/busybox touch /state/broken").await;
    app.wait_for_rollback("with code 1").await;
}

#[tokio::test]
async fn one_that_crashes_while_the_operator_is_restarted_after_each_crash() {
    let Some(testbed) = testbed().await else { return };
    let hub = Hub::start().await;
    let app = App::on(&hub, &testbed.member, &testbed.registry).await;
    app.deploy(WEB, json!({})).await;
    app.push("2", "sleep 20; exit 1").await;
    app.create_rollout("2", json!({})).await;
    for restarts in 1..=2 {
        let _operator = hub.spawn_operator();
        app.wait_for_restarts(restarts).await;
    }
    let _operator = hub.spawn_operator();
    app.wait_for_rollback("with code 1").await;
}

#[tokio::test]
async fn a_tag_that_has_moved_since_staging_verified_it_is_rolled_back_in_production() {
    let Some(testbed) = testbed().await else { return };
    let (staging, production) = tokio::join!(App::new(testbed), App::new(testbed));
    let container = json!({ "imagePullPolicy": "Always" });
    staging.deploy(WEB, container.clone()).await;
    production.member.create(WEB, json!({ "spec": staging.manifest(WEB, "1", container)["spec"] })).await;
    production.wait_until_runs_only("1").await;
    staging.push("2", SERVE).await;
    staging.create_rollout("2", json!({ "gracePeriod": "2s", "promotesTo": [production.hub.name] })).await;
    staging.wait_until_verified().await;

    staging.push("2", &format!("echo untested; {SERVE}")).await;
    let release = json!({ "after": { "name": "web", "namespace": staging.hub.name } });
    production.create_rollout("", json!({ "release": release, "gracePeriod": "2s" })).await;
    production.wait_for_rollback("/web verified").await;

    staging.push("3", SERVE).await;
    staging.hub.assert_cli("pin web 3", 0, &[]).await;
    production.hub.assert_cli("status web --wait --version 3 --timeout 5m", 0, &[]).await;
    production.assert_runs_only("3").await;
}
