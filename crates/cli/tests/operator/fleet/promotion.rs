//! From staging to production. The member `canary` serves as staging.

use super::*;

const STAGING: &str = "FleetRollout/staging";

fn spec(ring: &str, release: Value) -> Value {
    let target = json!({ "kind": "Deployment", "name": "web" });
    json!({ "spec": { "release": release, "clusters": { "matchLabels": { "ring": ring } }, "target": target, "gracePeriod": "1s" } })
}

#[tokio::test]
async fn production_takes_a_release_after_its_soak_and_never_one_that_staging_has_rolled_back() {
    let fleet = TestFleet::on_shared_hub().await;
    fleet.hub.create(ROLLOUT, spec("prod", json!({ "after": { "name": "staging", "soak": "5s" } }))).await;
    fleet.wait_for_phase("Waiting", "there is no FleetRollout staging").await;
    fleet.hub.create(STAGING, spec("canary", json!({ "version": "1" }))).await;
    fleet.hub.assert_cli("status web --wait --version 1", 0, &[]).await;
    let kept_since = time(&fleet.hub.get(STAGING).await["status"]["releases"][0]["keptSince"]);
    let began = time(&fleet.hub.get("FleetRun/web-1").await["status"]["startedAt"]);
    assert!(began.as_second() - kept_since.as_second() >= 5);
    fleet.hub.assert_cli("history web", 0, &["FleetRollout staging"]).await;

    fleet.hub.patch(ROLLOUT, json!({ "spec": { "release": { "after": { "soak": "1h" } } } })).await;
    fleet.hub.assert_cli("pin staging 2", 0, &[]).await;
    fleet
        .hub
        .wait_until(ROLLOUT, "a soak", |web| web["status"]["holds"].to_string().contains("2 soaks"))
        .await;
    fleet.hub.assert_cli("why web", 0, &["2 soaks in the FleetRollout staging until 20"]).await;
    fleet.hub.assert_cli("rollback staging", 0, &[]).await;
    fleet
        .hub
        .assert_cli("status web --wait --version 2", 3, &["the FleetRollout staging has rolled back 2"])
        .await;
    fleet.hub.patch(ROLLOUT, json!({ "spec": { "release": { "after": { "soak": "0" } } } })).await;
    assert_eq!(fleet.wait_for_phase("Succeeded", "").await["run"], "web-1");
    assert_eq!(image_tag(&fleet.members[1], WEB).await, "1");

    fleet.hub.assert_cli("pin staging 3-bad-canary", 0, &[]).await;
    fleet.hub.assert_cli("status web --wait --version 3-bad-canary", 3, &[]).await;
}

#[tokio::test]
async fn a_restart_keeps_productions_waiting_run_and_its_approvals() {
    let hub = ControlPlane::builder().crds(crds()).start().await.unwrap();
    let fleet = TestFleet::on(&hub).await;
    let operator = fleet.spawn_operator();
    fleet.hub.create(STAGING, spec("canary", json!({ "version": "1" }))).await;
    fleet.hub.create(ROLLOUT, spec("prod", json!({ "after": { "name": "staging" } }))).await;
    fleet.wait_for_phase("Succeeded", "1 is verified").await;
    let held = json!({ "paused": true, "waves": [{ "name": "all", "approval": true }] });
    fleet.hub.patch(ROLLOUT, json!({ "spec": held })).await;
    fleet.hub.assert_cli("pin staging 2", 0, &[]).await;
    fleet.wait_for_phase("Waiting", "2 waits").await;
    fleet.hub.assert_cli("approve web", 0, &[]).await;

    drop(operator);
    fleet.hub.patch(ROLLOUT, json!({ "spec": { "paused": false } })).await;
    let _operator = fleet.spawn_operator();
    assert_eq!(fleet.wait_for_phase("Succeeded", "2 is verified").await["run"], "web-2");
}

#[tokio::test]
async fn a_fleetrollout_in_another_namespace_must_allow_the_promotion() {
    let (staging, production) = tokio::join!(TestFleet::on_shared_hub(), TestFleet::on_shared_hub());
    staging.hub.create(STAGING, spec("canary", json!({ "version": "1" }))).await;
    wait_for_phase(&staging.hub, STAGING, "Succeeded", "").await;
    let after = json!({ "after": { "name": "staging", "namespace": staging.hub.name } });
    production.hub.create(ROLLOUT, spec("prod", after)).await;
    production
        .wait_for_phase("Waiting", &format!("that lists {} in spec.promotesTo", production.hub.name))
        .await;
    staging.hub.patch(STAGING, json!({ "spec": { "promotesTo": [production.hub.name] } })).await;
    production.wait_for_phase("Succeeded", "1 is verified").await;
    assert_eq!(production.tags().await, ["0", "1"]);
}
