//! A hotfix in a freeze, a dead cluster, and gates.

use fairlead_testkit::Fault;

use super::*;

impl TestFleet<'_> {
    async fn freeze(&self) {
        let rules = json!([{ "dateRange": { "start": "2000-01-01", "end": "2998-12-31" } }]);
        let spec =
            json!({ "rolloutSelector": {}, "action": "Deny", "timezone": "Europe/Oslo", "rules": rules });
        self.hub.create("RolloutSchedule/year-end", json!({ "spec": spec })).await;
    }
}

fn careful_waves() -> Value {
    let canary =
        json!({ "name": "canary", "selector": { "matchLabels": { "ring": "canary" } }, "bake": "1d" });
    json!({ "waves": [canary, { "name": "prod", "approval": true }] })
}

#[tokio::test]
async fn a_hotfix_passes_a_freeze_with_one_command_and_the_next_release_does_not() {
    let fleet = TestFleet::on_shared_hub().await;
    fleet.freeze().await;
    fleet.create_rollout("1", careful_waves()).await;
    fleet
        .wait_for_phase(
            "Waiting",
            "the RolloutSchedule year-end is closed until 2999-01-01 00:00 Europe/Oslo",
        )
        .await;
    fleet.hub.assert_cli("pin web 1.1 --skip bakes", 2, &["--reason"]).await;
    let pin = "pin web 1.1 --skip bakes,freezes,approvals --reason INC-7";
    fleet.hub.assert_cli(pin, 0, &["this run of 1.1 waits for no bakes, freezes or approvals"]).await;
    fleet.hub.assert_cli("status web --wait --version 1.1 --timeout 1d", 0, &[]).await;
    assert_eq!(fleet.tags().await, ["1.1", "1.1"]);
    fleet.hub.assert_cli(pin, 0, &["nothing is expedited"]).await;
    fleet
        .hub
        .assert_cli(
            "history web",
            0,
            &["admin", "expedited 1.1 past bakes, freezes and approvals", "INC-7", "pinned 1.1"],
        )
        .await;

    fleet.release("2").await;
    fleet.wait_for_phase("Waiting", "2 waits: the RolloutSchedule year-end").await;
    fleet.hub.run_remedy("release it in the freeze").await;
    fleet.wait_for_phase("Progressing", "has baked 2 for 0s of 1d").await;
    fleet
        .hub
        .assert_cli("expedite web --skip bakes --version 1.1 --reason late", 1, &["is releasing 2, not 1.1"])
        .await;
    fleet.hub.run_remedy("cut the bakes short").await;
    fleet.wait_for_phase("Waiting", "wave prod needs an approval").await;
    assert_eq!(fleet.tags().await, ["2", "1.1"]);
}

#[tokio::test]
async fn a_dead_cluster_is_skipped_in_one_run_or_paused_for_all_and_catches_up() {
    let (fleet, proxy) = TestFleet::with_proxy(&shared_clusters().await.hub).await;
    fleet.create_rollout("1", json!({ "timeout": "8s" })).await;
    fleet.wait_for_phase("Succeeded", "").await;
    proxy.intercept(|request| request.path.contains("/deployments").then_some(Fault::Refuse(503)));
    fleet.release("2").await;
    fleet.wait_for_phase("Waiting", "prod could not be verified").await;
    fleet.hub.assert_cli("skip web prd --reason power", 1, &["Did you mean prod?"]).await;
    fleet.hub.run_remedy("go on without it").await;
    fleet.wait_for_phase("Partial", "2 is released, but not verified in prod").await;
    fleet.hub.assert_cli("status web", 0, &["prod    Skipped    admin has skipped it: TEXT"]).await;
    proxy.heal();
    fleet.hub.wait_for(ROLLOUT, "/status", json!({ "run": "web-3", "phase": "Succeeded" })).await;
    assert_eq!(fleet.tags().await, ["2", "2"]);

    fleet.hub.assert_cli("cluster pause prod --reason upgrade", 0, &["prod is paused"]).await;
    fleet.hub.assert_cli("cluster list", 0, &["Paused", "admin has paused it: upgrade"]).await;
    fleet.hub.wait_for_condition(ROLLOUT, "Healthy", "Unknown Unreachable").await;
    fleet.release("3").await;
    fleet.wait_for_phase("Partial", "3 is released, but not verified in prod").await;
    assert_eq!(fleet.tags().await, ["3", "2"]);
    fleet.hub.assert_cli("cluster resume prod --reason upgraded", 0, &["prod is resumed"]).await;
    fleet.hub.wait_for(ROLLOUT, "/status", json!({ "run": "web-5", "phase": "Succeeded" })).await;
    assert_eq!(fleet.tags().await, ["3", "3"]);
    let rows = [r#""prod","admin","upgrade","paused prod""#, r#""prod","admin","upgraded","resumed prod""#];
    fleet.hub.assert_cli("history web --cluster prod -o csv", 0, &rows).await;
}

#[tokio::test]
async fn a_gate_holds_a_fleetrollout_until_it_is_approved_and_the_bypass_annotation_passes_gates_and_freezes()
{
    let fleet = TestFleet::on_shared_hub().await;
    let gate = json!({ "spec": { "rolloutRef": { "name": "web" }, "passing": false } });
    fleet.hub.create("RolloutGate/change-board", gate).await;
    fleet.create_rollout("1", json!({})).await;
    fleet.wait_for_phase("Waiting", "1 waits: the RolloutGate change-board is closed").await;
    assert_eq!(fleet.tags().await, ["0", "0"]);
    fleet.hub.assert_cli("approve web", 0, &["the gate change-board lets 1 through"]).await;
    fleet.wait_for_phase("Succeeded", "").await;

    fleet.freeze().await;
    fleet.release("2").await;
    fleet.wait_for_phase("Waiting", "2 waits").await;
    fleet
        .hub
        .assert_cli(
            "why web",
            0,
            &["year-end is closed", "change-board does not list 2", "--gate change-board"],
        )
        .await;
    let bypass =
        |tag: &str| json!({ "metadata": { "annotations": { "rollout.kuberik.com/bypass-gates": tag } } });
    fleet.hub.patch(ROLLOUT, bypass("3")).await;
    fleet
        .hub
        .wait_until(ROLLOUT, "a word on the annotation", |rollout| {
            rollout["status"]["holds"].to_string().contains("is not the release")
        })
        .await;
    assert_eq!(fleet.tags().await, ["1", "1"]);
    fleet.hub.patch_as("kubectl-annotate", ROLLOUT, bypass("2")).await;
    fleet.wait_for_phase("Succeeded", "2 is verified").await;
    fleet
        .hub
        .assert_cli(
            "history web",
            0,
            &["field manager kubectl-annotate", "expedited 2 past freezes and gates"],
        )
        .await;
}
