//! Waves, their failures and their rollbacks, also while a member or the hub is down.

use fairlead_testkit::Fault;

use super::*;

#[tokio::test]
async fn a_failure_in_the_last_wave_reverts_the_earlier_ones_and_waits_for_a_retry() {
    let fleet = TestFleet::on_shared_hub().await;
    fleet.create_rollout("1", json!({ "runHistoryLimit": 2 })).await;
    let mut kubectl = fleet.hub.plane.kubectl().await.unwrap();
    kubectl.args([
        "-n",
        &fleet.hub.name,
        "wait",
        "--for=condition=Ready",
        "--timeout=180s",
        "fleetrollout/web",
    ]);
    assert!(kubectl.output().unwrap().status.success());
    assert_eq!(fleet.tags().await, ["1", "1"]);
    assert_eq!(fleet.wait_for_phase("Succeeded", "").await["version"], json!("1"));
    let web = fleet.members[1].get(WEB).await;
    let ours = web["metadata"]["managedFields"]
        .as_array()
        .unwrap()
        .iter()
        .find(|entry| entry["manager"] == "fairlead-fleet");
    let image = json!({ "f:template": { "f:spec": { "f:containers": { r#"k:{"name":"app"}"#: { "f:image": {} } } } } });
    let mark = json!({ "f:annotations": { "f:release.fairlead.dev/app": {} } });
    assert_eq!(ours.unwrap()["fieldsV1"], json!({ "f:metadata": mark, "f:spec": image }));
    assert_eq!(web["metadata"]["annotations"]["release.fairlead.dev/app"], r#"{"previous":"0","value":"1"}"#);

    fleet.release("2-bad-prod").await;
    let status = fleet
        .wait_for_phase("RolledBack", "it failed in prod: Deployment web: container app of Pod web-")
        .await;
    assert_eq!(fleet.tags().await, ["1", "1"]);
    assert_eq!(status["version"], json!("1"));
    assert_eq!(status["rejected"], json!(["2-bad-prod"]));
    fleet.hub.wait_for_condition(ROLLOUT, "Stalled", "True RolledBack").await;
    fleet.hub.wait_for_event("RolledBack", "with code 1").await;
    assert_eq!(fleet.members[0].get(WEB).await["metadata"]["generation"], 4);

    fleet.patch_latest_run(json!({ "retry": { "by": "kim" } })).await;
    fleet.hub.wait_for(ROLLOUT, "/status", json!({ "run": "web-3", "phase": "RolledBack" })).await;
    fleet.hub.wait_until("FleetRun/web-1", "been pruned", Value::is_null).await;
    fleet.release("1").await;
    assert_eq!(fleet.wait_for_phase("Succeeded", "The fleet has 1").await["run"], "web-3");
}

#[tokio::test]
async fn a_missing_image_fails_after_the_grace_period_and_a_slow_one_at_the_timeout() {
    let fleet = TestFleet::on_shared_hub().await;
    fleet.create_rollout("1-missing", json!({ "timeout": "1h" })).await;
    fleet.wait_for_phase("RolledBack", "failed to pull the image: not found").await;
    fleet
        .hub
        .patch(
            ROLLOUT,
            json!({ "spec": { "timeout": "5s", "onFailure": "Halt", "release": { "version": "2-slow" } } }),
        )
        .await;
    fleet.wait_for_phase("Halted", "not healthy after 5s").await;
    assert_eq!(fleet.tags().await, ["2-slow", "0"]);
    fleet.patch_latest_run(json!({ "rollback": {} })).await;
    fleet.wait_for_phase("RolledBack", "a person asked for it").await;
    assert_eq!(fleet.tags().await, ["0", "0"]);
    assert_eq!(fleet.members[1].get(WEB).await["metadata"]["generation"], json!(1));
}

#[tokio::test]
async fn a_member_that_is_cut_off_mid_wave_gets_the_fleets_decision_when_it_returns() {
    let (fleet, proxy) = TestFleet::with_proxy(&shared_clusters().await.hub).await;
    let one_wave = json!([{ "name": "all", "maxParallel": "100%", "maxUnverified": 1, "bake": "1h" }]);
    fleet.create_rollout("1", json!({ "waves": one_wave, "timeout": "6s" })).await;
    fleet.wait_for_phase("Progressing", "has baked").await;
    proxy.hang();
    fleet.patch_latest_run(json!({ "rollback": { "by": "kim" } })).await;
    fleet.wait_for_phase("RolledBack", "prod will follow").await;
    assert_eq!(fleet.tags().await, ["0", "1"]);
    proxy.heal();
    fleet.members[1].wait_for(WEB, IMAGE, json!("registry.example:5000/web:0")).await;
    fleet
        .hub
        .wait_for(
            "FleetRun/web-1",
            "/status",
            json!({ "phase": "RolledBack", "clusters": [{ "state": "Reverted" }, { "state": "Reverted" }] }),
        )
        .await;

    proxy.intercept(|request| request.path.contains("/deployments").then_some(Fault::Refuse(503)));
    fleet.hub.patch(ROLLOUT, json!({ "spec": { "release": { "version": "2" }, "waves": [{ "name": "all", "maxUnverified": 1 }] } })).await;
    assert_eq!(fleet.wait_for_phase("Partial", "not verified in prod").await["version"], "2");
    proxy.heal();
    assert_eq!(fleet.wait_for_phase("Succeeded", "").await["run"], "web-3");
    assert_eq!(fleet.tags().await, ["2", "2"]);
}

#[tokio::test]
async fn a_hub_that_is_killed_mid_rollback_finishes_it() {
    let hub = ControlPlane::builder().crds(crds()).start().await.unwrap();
    let (fleet, proxy) = TestFleet::with_proxy(&hub).await;
    let start = || Operator::spawn(hub.kubeconfig(), &["run", "--roles=fleet"]);
    let operator = start();
    fleet.create_rollout("1-bad-prod", json!({})).await;
    fleet.members[1].wait_for(WEB, IMAGE, json!("registry.example:5000/web:1-bad-prod")).await;
    proxy.intercept(|request| request.is_write().then_some(Fault::Hang));
    fleet.wait_for_phase("RollingBack", "being reverted in prod").await;
    drop(operator);
    assert_eq!(fleet.tags().await, ["1-bad-prod", "1-bad-prod"]);
    proxy.heal();
    let _operator = start();
    assert_eq!(fleet.wait_for_phase("RolledBack", "it failed in prod").await["run"], "web-1");
    for member in &fleet.members {
        assert_eq!(image_tag(member, WEB).await, "0");
        assert_eq!(member.get(WEB).await["metadata"]["generation"], json!(3));
    }
}

#[tokio::test]
async fn a_hung_member_delays_no_other_and_no_deletion() {
    let (fleet, proxy) = TestFleet::with_proxy(&shared_clusters().await.hub).await;
    let checks = json!([{ "name": "smoke", "job": { "image": "smoke", "args": ["0"] } }]);
    fleet.create_rollout("1", json!({ "checks": checks, "waves": [{ "name": "all" }] })).await;
    fleet.wait_for_phase("Succeeded", "").await;
    proxy.hang();
    fleet.release("2").await;
    fleet
        .hub
        .wait_for(
            "FleetRun/web-2",
            "/status/clusters",
            json!([{ "state": "Verified" }, { "state": "Pending" }]),
        )
        .await;
    fleet.hub.delete(ROLLOUT).await;
    fleet.hub.wait_for("FleetRun", "", json!([])).await;
    fleet.members[0].wait_for("Job", "", json!([])).await;
    proxy.heal();
    fleet.members[1].wait_for("Job", "", json!([])).await;
    assert_eq!(fleet.tags().await, ["2", "1"]);
}
