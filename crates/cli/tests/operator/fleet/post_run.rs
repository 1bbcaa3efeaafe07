//! Drift and health after a run has ended.

use super::*;

async fn versions(fleet: &TestFleet<'_>, flags: &str) -> Value {
    let output = fleet.hub.assert_cli(format!("versions -o json {flags}").trim_end(), 0, &[]).await;
    serde_json::from_str::<Value>(&output).unwrap()[0]["clusters"].take()
}

#[tokio::test]
async fn a_crashing_image_that_is_set_by_hand_shows_in_conditions_metrics_and_versions() {
    let hub = ControlPlane::builder().crds(crds()).start().await.unwrap();
    let fleet = TestFleet::on(&hub).await;
    let flags = ["run", "--roles=fleet", "--log-format=json", "--metrics-addr=127.0.0.1:0"];
    let operator = Operator::spawn(hub.kubeconfig(), &flags);
    fleet.create_rollout("1", json!({})).await;
    fleet.hub.wait_for_condition(ROLLOUT, "Ready", "True Succeeded").await;
    fleet.hub.wait_for_condition(ROLLOUT, "InSync", "True InSync").await;
    fleet.hub.wait_for_condition(ROLLOUT, "Healthy", "True Healthy").await;
    let released_at = versions(&fleet, "").await[1]["since"].take();

    set_tag(&fleet.members[1], "kubectl-edit", "9-bad-prod").await;
    let drift = fleet.hub.wait_for_condition(ROLLOUT, "InSync", "False Drifted").await;
    assert_eq!(drift, r#"prod has drifted: kubectl-edit has set the field to "9-bad-prod""#);
    let failure = fleet.hub.wait_for_condition(ROLLOUT, "Healthy", "False Unhealthy").await;
    assert!(failure.starts_with("prod is unhealthy: Deployment web: container app"), "{failure}");
    fleet.wait_for_phase("Succeeded", "1 was released, but prod has drifted").await;
    fleet.hub.wait_for_event("Drifted", "kubectl-edit").await;
    for state in ["drifted", "unhealthy"] {
        wait_for_metric(&operator, &format!(r#"rollout="web",state="{state}""#), 1).await;
    }
    fleet.hub.assert_cli("status web", 0, &["now 9-bad-prod (drifted, unhealthy)"]).await;
    fleet.hub.assert_cli("versions -A", 0, &["9-bad-prod (drifted, unhealthy)  1      prod"]).await;
    let now = versions(&fleet, "--clusters ring=prod").await;
    assert_eq!(now.as_array().unwrap().len(), 1);
    assert_eq!(
        [&now[0]["manager"], &now[0]["marks"]],
        [&json!("kubectl-edit"), &json!(["drifted", "unhealthy"])]
    );
    let then = versions(&fleet, &format!("--at {}", released_at.as_str().unwrap())).await;
    assert_eq!([&then[0]["version"], &then[1]["version"]], ["1", "1"]);
    assert_eq!(versions(&fleet, "--at 24h").await[1]["version"], Value::Null);
    fleet.hub.assert_cli("versions -l team=none", 0, &["has these labels"]).await;
    assert_eq!(fleet.tags().await, ["1", "9-bad-prod"]);

    fleet.hub.run_remedy("put the release back at once").await;
    fleet.hub.wait_for_condition(ROLLOUT, "InSync", "True InSync").await;
    fleet.hub.wait_for_condition(ROLLOUT, "Healthy", "True Healthy").await;
    fleet.wait_for_phase("Succeeded", "The fleet has 1").await;
    assert_eq!(fleet.tags().await, ["1", "1"]);
    assert_eq!(metric(&operator, r#"rollout="web",state="drifted""#).await, 0);
}

#[tokio::test]
async fn restore_puts_the_release_back_three_times_and_then_says_that_it_has_stopped() {
    let fleet = TestFleet::on_shared_hub().await;
    fleet.create_rollout("1", json!({ "onDrift": "Restore" })).await;
    fleet.wait_for_phase("Succeeded", "").await;
    for _ in 0..3 {
        set_tag(&fleet.members[1], "kubectl-edit", "9").await;
        fleet.members[1].wait_for(WEB, IMAGE, json!("registry.example:5000/web:1")).await;
    }
    set_tag(&fleet.members[1], "kubectl-edit", "9").await;
    let message = fleet.hub.wait_for_condition(ROLLOUT, "InSync", "False RestoreStopped").await;
    assert!(message.starts_with("prod has drifted again after three restores: kubectl-edit"), "{message}");
    assert_eq!(fleet.tags().await, ["1", "9"]);

    fleet.hub.assert_cli("retry web", 0, &["the clusters that have drifted get 1 again"]).await;
    fleet.hub.wait_for(ROLLOUT, "/status", json!({ "run": "web-2", "phase": "Succeeded" })).await;
    assert_eq!(fleet.tags().await, ["1", "1"]);
}

#[tokio::test]
async fn a_cluster_out_of_reach_or_a_deleted_target_is_not_called_healthy() {
    let (fleet, proxy) = TestFleet::with_proxy(&shared_clusters().await.hub).await;
    fleet.create_rollout("1", json!({})).await;
    fleet.hub.wait_for_condition(ROLLOUT, "Ready", "True Succeeded").await;
    proxy.intercept(|_| Some(fairlead_testkit::Fault::Refuse(500)));
    proxy.cut_watches();
    for condition in ["InSync", "Healthy"] {
        let message = fleet.hub.wait_for_condition(ROLLOUT, condition, "Unknown Unreachable").await;
        assert!(message.starts_with("prod is unreachable"), "{message}");
    }
    fleet.hub.assert_cli("versions web", 0, &["1 (unreachable)  1      prod"]).await;
    proxy.heal();
    fleet.hub.wait_for_condition(ROLLOUT, "Healthy", "True Healthy").await;

    fleet.members[0].delete(WEB).await;
    let message = fleet.hub.wait_for_condition(ROLLOUT, "Healthy", "False Unhealthy").await;
    assert!(message.starts_with("canary is unhealthy") && message.ends_with("does not exist"), "{message}");
    fleet.hub.wait_for_condition(ROLLOUT, "InSync", "False Drifted").await;
}
