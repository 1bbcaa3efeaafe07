//! A rollback stays possible, whatever happens to the hub's objects.

use std::time::{Duration, Instant};

use super::*;

/// What a backup holds, in the order in which a tool that goes by the alphabet restores it.
const KINDS: [&str; 6] =
    ["Secret", "FleetRecordPage", "FleetRecord", "FleetRollout", "FleetRun", "SveltosCluster"];

impl TestFleet<'_> {
    /// Approves the waiting release, which fails in production, and checks that the rollback lands.
    async fn approve_and_wait_for_rollback(&self) {
        self.wait_for_phase("Waiting", "2-bad-prod waits: wave prod needs an approval").await;
        self.hub.run_remedy("approve").await;
        self.wait_for_phase("RolledBack", "2-bad-prod was rolled back, because it failed in prod").await;
        assert_eq!(self.tags().await, ["1", "1"]);
    }

    /// Every object, without its status, UID and owners.
    async fn backup(&self) -> Vec<(String, Value)> {
        let mut objects = Vec::new();
        for kind in KINDS {
            for mut object in self.hub.get(kind).await.as_array().unwrap().clone() {
                let metadata = object["metadata"].take();
                object["metadata"] =
                    json!({ "labels": metadata["labels"], "annotations": metadata["annotations"] });
                object.as_object_mut().unwrap().remove("status");
                objects.push((format!("{kind}/{}", metadata["name"].as_str().unwrap()), object));
            }
        }
        objects
    }

    /// Deletes all of the test's objects on the hub, and restores those of these kinds while a new operator runs.
    async fn lose_and_restore(&self, operator: Operator, kinds: &[&str]) -> Operator {
        drop(operator);
        let backup = self.backup().await;
        for (name, _) in &backup {
            self.hub.delete(name).await;
        }
        let operator = self.spawn_operator();
        operator.wait_for_log("started").await;
        for (name, object) in backup {
            if kinds.contains(&name.split_once('/').unwrap().0) {
                self.hub.create(&name, object).await;
            }
        }
        operator
    }
}

#[tokio::test]
async fn naming_the_container_as_the_message_advises_keeps_the_way_back() {
    let fleet = TestFleet::on_shared_hub().await;
    fleet.hold_at_approval("2-bad-prod").await;
    let sidecar = json!({ "name": "proxy", "image": "proxy:1" });
    fleet.members[1]
        .edit(WEB, |web| {
            web["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap().push(sidecar.clone())
        })
        .await;
    fleet.hub.run_remedy("approve").await;
    fleet.wait_for_phase("Waiting", "name one in the target's container or image").await;
    fleet.hub.patch(ROLLOUT, json!({ "spec": { "target": { "container": "app" } } })).await;
    fleet.approve_and_wait_for_rollback().await;
}

#[tokio::test]
async fn a_deleted_fleetrun_record_or_page_is_written_again_and_the_run_goes_on() {
    let fleet = TestFleet::on_shared_hub().await;
    fleet.hold_at_approval("2-bad-prod").await;
    for name in ["FleetRun/web-2", "FleetRecord/web", "FleetRecordPage/web-1"] {
        let uid = fleet.hub.get(name).await["metadata"]["uid"].take();
        fleet.hub.delete(name).await;
        fleet
            .hub
            .wait_until(name, "been made again", |found| found.is_object() && found["metadata"]["uid"] != uid)
            .await;
    }
    fleet.approve_and_wait_for_rollback().await;
}

#[tokio::test]
async fn a_fleetrollout_that_is_applied_again_finds_its_record_until_that_is_forgotten() {
    let fleet = TestFleet::on_shared_hub().await;
    fleet.hold_at_approval("2-bad-prod").await;
    let spec = json!({ "spec": fleet.hub.get(ROLLOUT).await["spec"] });
    let delete = async || {
        fleet.hub.delete(ROLLOUT).await;
        fleet.hub.wait_for("FleetRun", "", json!([])).await;
        fleet
            .hub
            .wait_until("FleetRecord/web", "been orphaned", |record| record["spec"]["orphanedAt"].is_string())
            .await;
    };
    delete().await;
    fleet.hub.create(ROLLOUT, spec.clone()).await;
    fleet.approve_and_wait_for_rollback().await;
    assert_eq!(fleet.hub.get("FleetRecord/web").await["spec"]["orphanedAt"], Value::Null);

    let generations = fleet.generations().await;
    delete().await;
    fleet.hub.create(ROLLOUT, spec).await;
    assert_eq!(fleet.wait_for_phase("RolledBack", "").await["rejected"], json!(["2-bad-prod"]));

    fleet.hub.assert_cli("forget web", 1, &["still exists"]).await;
    delete().await;
    fleet.hub.assert_cli("forget wbe", 1, &["no record of wbe", "Did you mean web?"]).await;
    fleet.hub.assert_cli("forget web", 0, &["its record is deleted"]).await;
    assert_eq!(
        [fleet.hub.get("FleetRecord").await, fleet.hub.get("FleetRecordPage").await],
        [json!([]), json!([])]
    );
    assert_eq!(fleet.generations().await, generations);
}

#[tokio::test]
async fn a_record_is_collected_thirty_days_after_its_fleetrollout() {
    let fleet = TestFleet::on_shared_hub().await;
    fleet.create_rollout("1", json!({})).await;
    fleet.wait_for_phase("Succeeded", "").await;
    fleet.hub.delete(ROLLOUT).await;
    fleet
        .hub
        .wait_until("FleetRecord/web", "been orphaned", |record| record["spec"]["orphanedAt"].is_string())
        .await;

    let due = jiff::Timestamp::now() + Duration::from_secs(3);
    let orphaned_at = format!("{:.0}", due - Duration::from_secs(30 * 24 * 3600));
    fleet.hub.patch("FleetRecord/web", json!({ "spec": { "orphanedAt": orphaned_at } })).await;
    fleet.hub.wait_for("FleetRecord", "", json!([])).await;
    assert!(jiff::Timestamp::now().as_second() >= due.as_second());
    assert_eq!(fleet.hub.get("FleetRecordPage").await, json!([]));
}

#[tokio::test]
async fn a_hub_that_is_restored_without_status_goes_on_and_ships_no_rejected_release() {
    let hub = ControlPlane::builder().crds(crds()).start().await.unwrap();
    let fleet = TestFleet::on(&hub).await;
    let operator = fleet.spawn_operator();
    fleet.hold_at_approval("2-bad-prod").await;
    let operator = fleet.lose_and_restore(operator, &KINDS).await;
    fleet.approve_and_wait_for_rollback().await;

    let generations = fleet.generations().await;
    let operator = fleet.lose_and_restore(operator, &KINDS).await;
    fleet.hub.wait_for_condition(ROLLOUT, "Healthy", "True Healthy").await;
    let status = fleet.wait_for_phase("RolledBack", "2-bad-prod was rolled back").await;
    assert_eq!([&status["version"], &status["run"]], ["1", "web-2"]);

    // Git has only these kinds, so the targets' own annotations must hold the release.
    let _operator = fleet.lose_and_restore(operator, &["Secret", "FleetRollout", "SveltosCluster"]).await;
    fleet.wait_for_phase("Waiting", "in canary, the target says that 2-bad-prod was rolled back").await;
    assert_eq!(fleet.generations().await, generations);
}

#[tokio::test]
async fn a_hub_that_is_rebuilt_from_git_alone_takes_the_way_back_from_the_targets() {
    let hub = ControlPlane::builder().crds(crds()).start().await.unwrap();
    let fleet = TestFleet::on(&hub).await;
    let operator = fleet.spawn_operator();
    fleet.hold_at_approval("2-bad-prod").await;
    let _operator = fleet.lose_and_restore(operator, &["Secret", "FleetRollout", "SveltosCluster"]).await;
    fleet.approve_and_wait_for_rollback().await;
}

#[tokio::test]
async fn a_member_that_is_registered_again_under_another_name_and_address_is_reverted() {
    let fleet = TestFleet::on_shared_hub().await;
    fleet.hold_at_approval("2-bad-prod").await;
    fleet.hub.assert_cli("cluster remove canary", 0, &[]).await;
    fleet.hub.wait_for("FleetRun/web-2", "/status/clusters/0/state", json!("Left")).await;
    let proxy = Proxy::start(fleet.members[0].plane).await.unwrap();
    fleet.register("lisbon", proxy.kubeconfig()).await;
    let clusters = json!([{ "name": "lisbon", "state": "Verified", "previous": "1" }, { "name": "prod" }]);
    fleet.hub.wait_for("FleetRun/web-2", "/status/clusters", clusters).await;
    fleet.approve_and_wait_for_rollback().await;
}

#[tokio::test]
async fn a_rollback_names_a_cluster_without_a_member_and_reverts_it_when_it_returns() {
    let fleet = TestFleet::on_shared_hub().await;
    fleet.hold_at_approval("2").await;
    fleet.hub.delete("SveltosCluster/canary").await;
    fleet.hub.delete("Secret/canary-sveltos-kubeconfig").await;
    fleet.hub.assert_cli("rollback web", 0, &[]).await;
    fleet.wait_for_phase("RolledBack", "canary will follow once registered again").await;
    assert_eq!(fleet.tags().await, ["2", "1"]);
    fleet.hub.wait_for_condition(ROLLOUT, "InSync", "False Behind").await;
    fleet.hub.assert_cli("versions", 0, &["2 (behind, unreachable)  1      canary"]).await;
    fleet.register("canary", &shared_clusters().await.members[0].1).await;
    fleet
        .hub
        .wait_for(ROLLOUT, "/status/message", json!("2 was rolled back, because admin asked for it"))
        .await;
    assert_eq!(fleet.tags().await, ["1", "1"]);
}

#[tokio::test]
async fn a_cluster_with_two_names_counts_once() {
    let fleet = TestFleet::on_shared_hub().await;
    let proxy = Proxy::start(fleet.members[0].plane).await.unwrap();
    fleet.register("twin", proxy.kubeconfig()).await;
    fleet.hold_at_approval("2-bad-prod").await;
    fleet.approve_and_wait_for_rollback().await;
    fleet.hub.assert_cli("versions", 0, &["2      canary (also twin), prod"]).await;
    assert!(proxy.requests().iter().all(|request| !request.path.contains("/deployments")));
}

#[tokio::test]
async fn a_second_operator_does_not_shorten_a_bake() {
    let hub = ControlPlane::builder().crds(crds()).start().await.unwrap();
    let fleet = TestFleet::on(&hub).await;
    let operators = [fleet.spawn_operator(), fleet.spawn_operator()];
    for operator in &operators {
        operator.wait_for_log("started").await;
    }
    let began = Instant::now();
    fleet.create_rollout("1", json!({ "waves": [{ "name": "all", "maxParallel": 2, "bake": "20s" }] })).await;
    fleet.wait_for_phase("Succeeded", "").await;
    assert!(began.elapsed() >= Duration::from_secs(20), "{:?}", began.elapsed());
    assert_eq!(fleet.generations().await, [2, 2]);
}

#[tokio::test]
async fn a_damaged_page_is_named_and_stalls_its_rollout_until_it_is_repaired() {
    let fleet = TestFleet::on_shared_hub().await;
    fleet.hold_at_approval("2-bad-prod").await;
    let page = fleet.hub.get("FleetRecordPage/web-1").await["spec"].take();
    fleet.hub.patch("FleetRecordPage/web-1", json!({ "spec": { "clusters": "AAAA" } })).await;
    fleet.wait_for_phase("Waiting", "the FleetRecordPage web-1 cannot be read").await;
    fleet.hub.wait_for_condition(ROLLOUT, "Stalled", "True Unstored").await;
    fleet.hub.patch("FleetRecordPage/web-1", json!({ "spec": page })).await;
    fleet.approve_and_wait_for_rollback().await;
}
