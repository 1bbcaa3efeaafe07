//! `fairlead rollback` after a release has got through.

use super::*;

impl TestFleet<'_> {
    async fn roll_back(&self, flags: &str, answer: &str, outcome: &str) {
        self.hub.assert_cli(format!("rollback web {flags}").trim_end(), 0, &[answer]).await;
        self.wait_for_phase("RolledBack", outcome).await;
    }
}

#[tokio::test]
async fn each_rollback_goes_back_one_more_release_also_after_a_catch_up() {
    let fleet = TestFleet::unregistered(&shared_clusters().await.hub).await;
    let [(_, canary), (_, prod)] = &shared_clusters().await.members;
    fleet.register("canary", canary).await;
    fleet.create_rollout("1", json!({ "waves": [{ "name": "all", "maxParallel": 2 }] })).await;
    fleet.release_all(&["1", "2", "3"]).await;
    fleet.register("prod", prod).await;
    fleet.hub.wait_for(ROLLOUT, "/status", json!({ "run": "web-4", "phase": "Succeeded" })).await;
    fleet.hub.assert_cli("status web", 0, &["canary  Current", "prod    Verified"]).await;

    // Production has never run 2 or 1.
    fleet.roll_back("", "rolling back 3 to 2", "3 was rolled back to 2").await;
    assert_eq!(fleet.tags().await, ["2", "2"]);
    fleet.hub.assert_cli("rollback web --version 3", 1, &["has turned back already"]).await;
    fleet.roll_back("", "rolling back 2 to 1", "2 was rolled back to 1").await;
    assert_eq!(fleet.tags().await, ["1", "1"]);
    fleet.roll_back("", "to what each cluster had before", "1 was rolled back").await;
    assert_eq!(fleet.tags().await, ["0", "0"]);
    fleet.hub.assert_cli("rollback web", 1, &["has no release to go back from"]).await;
    fleet
        .hub
        .assert_cli("rollback web --to 0", 1, &["each release that it has verified was rolled back"])
        .await;
    fleet
        .hub
        .assert_cli("status web --wait --version 0 --timeout 60s", 0, &["The wait for 0 has succeeded"])
        .await;
    fleet.hub.assert_cli("status web --wait --version 1", 3, &[]).await;
}

#[tokio::test]
async fn a_wait_for_the_version_from_before_the_first_release_ends_only_if_every_cluster_runs_it() {
    let fleet = TestFleet::on_shared_hub().await;
    let image = json!([{ "name": "app", "image": "registry.example:5000/web:0.1" }]);
    fleet.members[1].patch(WEB, json!({ "spec": { "template": { "spec": { "containers": image } } } })).await;
    fleet.create_rollout("1", json!({})).await;
    fleet.wait_for_phase("Succeeded", "").await;
    fleet.roll_back("", "to what each cluster had before", "1 was rolled back").await;
    fleet.hub.wait_for_condition(ROLLOUT, "Healthy", "True Healthy").await;
    assert_eq!(fleet.tags().await, ["0", "0.1"]);
    fleet
        .hub
        .assert_cli("status web --wait --version 0 --timeout 2s", 4, &["The wait for 0 has timed out"])
        .await;
}

#[tokio::test]
async fn a_rollback_to_a_release_passes_every_hold_edits_no_spec_and_stays_when_git_applies_it_again() {
    let fleet = TestFleet::on_shared_hub().await;
    fleet.create_rollout("1", json!({})).await;
    fleet.release_all(&["1", "2"]).await;
    let waves = json!([{ "name": "canary", "take": 1, "bake": "1h" }, { "name": "prod", "approval": true }]);
    fleet.hub.patch(ROLLOUT, json!({ "spec": { "waves": waves, "release": { "version": "3" } } })).await;
    fleet.wait_for_phase("Progressing", "has baked").await;
    let always = json!({ "rolloutSelector": {}, "action": "Deny", "rules": [{ "dateRange": { "start": "2000-01-01", "end": "2999-01-01" } }] });
    fleet.hub.create("RolloutSchedule/stocktaking", json!({ "spec": always })).await;
    let before = fleet.hub.get(ROLLOUT).await;

    fleet.hub.assert_cli("rollback web --to 3", 1, &["has not verified 3; it can go back to 2, 1"]).await;
    fleet.hub.assert_cli("rollback web --to 1", 0, &["taking every cluster to 1"]).await;
    fleet.hub.assert_cli("status web --wait --version 1", 0, &["3 was rolled back to 1"]).await;
    assert_eq!(fleet.tags().await, ["1", "1"]);
    fleet.hub.assert_cli("status web --wait --version 2", 3, &[]).await;
    assert_eq!(fleet.hub.get(ROLLOUT).await["metadata"]["generation"], before["metadata"]["generation"]);

    fleet.hub.delete("RolloutSchedule/stocktaking").await;
    let generations = fleet.generations().await;
    fleet.hub.delete(ROLLOUT).await;
    fleet.hub.wait_for("FleetRun", "", json!([])).await;
    fleet.hub.create(ROLLOUT, json!({ "spec": before["spec"] })).await;
    fleet.hub.wait_for_condition(ROLLOUT, "InSync", "True InSync").await;
    let status = fleet.wait_for_phase("RolledBack", "3 was rolled back to 1").await;
    assert_eq!([&status["version"], &status["run"]], ["1", "web-4"]);
    assert_eq!(fleet.generations().await, generations);

    fleet.hub.patch(ROLLOUT, json!({ "spec": { "waves": null, "release": { "version": "4" } } })).await;
    fleet.wait_for_phase("Succeeded", "4 is verified").await;
    fleet.roll_back("", "rolling back 4 to 1", "4 was rolled back to 1").await;
}

#[tokio::test]
async fn approve_finds_the_waiting_wave_when_the_fleetrun_lists_none_of_its_clusters() {
    let hub = ControlPlane::builder().crds(crds()).start().await.unwrap();
    let fleet = TestFleet::on(&hub).await;
    let _operator = fleet.spawn_operator();
    for number in 0..20 {
        let paused = json!({ "metadata": { "labels": { "ring": "canary" } }, "spec": { "paused": true } });
        fleet.hub.create(&format!("SveltosCluster/edge-{number}"), paused).await;
    }
    let canary =
        json!({ "name": "canary", "selector": { "matchLabels": { "ring": "canary" } }, "maxUnverified": 20 });
    fleet.create_rollout("1", json!({ "waves": [canary, { "name": "prod", "approval": true }] })).await;
    fleet.wait_for_phase("Waiting", "wave prod needs an approval").await;
    assert_eq!(fleet.hub.get("FleetRun/web-1").await["status"]["omittedClusters"], 2);
    fleet.hub.assert_cli("status web --all", 0, &["edge-19", "canary", "prod     Pending"]).await;
    fleet.hub.assert_cli("approve web", 0, &["wave prod is approved"]).await;
    fleet.wait_for_phase("Partial", "").await;
    assert_eq!(fleet.tags().await, ["1", "1"]);
}
