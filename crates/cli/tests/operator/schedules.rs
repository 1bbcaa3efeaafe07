//! RolloutSchedules and ClusterRolloutSchedules, and the gates that they manage.

use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use crate::support::*;

const SCHEDULE: &str = "RolloutSchedule/freeze";

fn freeze(ns: &TestNamespace<'_>) -> Value {
    json!({ "spec": { "rolloutSelector": { "matchLabels": { "test": ns.name } }, "rules": [{ "name": "always" }] } })
}

/// Waits until the namespace has one gate, which contains `expected`, and returns `RolloutGate/<name>`.
async fn wait_for_only_gate(ns: &TestNamespace<'_>, expected: Value) -> String {
    let gates = ns.wait_for("RolloutGate", "", json!([expected])).await;
    format!("RolloutGate/{}", gates[0]["metadata"]["name"].as_str().unwrap())
}

#[tokio::test]
async fn a_schedule_keeps_its_gate_in_step_and_takes_it_along_when_deleted() {
    let ns = TestNamespace::on_shared_plane().await;
    ns.create_rollout(json!({})).await;
    let mut schedule = freeze(&ns);
    schedule["metadata"] =
        json!({ "annotations": { "gate.kuberik.com/pretty-name": "Freeze", "other": "x" } });
    ns.create(SCHEDULE, schedule).await;
    let labels = json!({
        "gate.kuberik.com/schedule-name": "freeze", "gate.kuberik.com/schedule-kind": "RolloutSchedule",
        "gate.kuberik.com/schedule-namespace": ns.name, "gate.kuberik.com/rollout-name": "web",
    });
    let expected = json!({
        "metadata": {
            "labels": labels,
            "annotations": { "gate.kuberik.com/pretty-name": "Freeze", "other": null },
            "ownerReferences": [{ "name": "freeze", "controller": true, "blockOwnerDeletion": true }],
        },
        "spec": { "rolloutRef": { "name": "web" }, "passing": false, "allowedVersions": null },
    });
    let gate = wait_for_only_gate(&ns, expected.clone()).await;
    let status = json!({
        "active": true, "activeRules": ["always"], "nextTransition": null, "matchingRollouts": 1,
        "managedGates": [gate.strip_prefix("RolloutGate/")], "conditions": [{ "status": "True", "reason": "Reconciled" }],
    });
    ns.wait_for(SCHEDULE, "/status", status).await;

    let spec = json!({ "passing": true, "rolloutRef": { "name": "other" }, "allowedVersions": ["1"] });
    ns.patch(&gate, json!({ "metadata": { "labels": null, "ownerReferences": null }, "spec": spec })).await;
    assert_eq!(wait_for_only_gate(&ns, expected.clone()).await, gate);
    ns.delete(&gate).await;
    wait_for_only_gate(&ns, expected).await;
    ns.patch(SCHEDULE, json!({ "metadata": { "annotations": null }, "spec": { "action": "Allow" } })).await;
    wait_for_only_gate(&ns, json!({ "metadata": { "annotations": null }, "spec": { "passing": true } }))
        .await;

    ns.patch("Rollout/web", json!({ "metadata": { "labels": null } })).await;
    ns.wait_for("RolloutGate", "", json!([])).await;
    ns.wait_for(SCHEDULE, "/status", json!({ "managedGates": null, "matchingRollouts": null })).await;
    ns.create_named_rollout(&"long".repeat(63), json!({})).await;
    wait_for_only_gate(&ns, json!({ "spec": { "rolloutRef": { "name": "long".repeat(63) } } })).await;
    ns.delete(SCHEDULE).await;
    ns.wait_for("RolloutGate", "", json!([])).await;
}

#[tokio::test]
async fn a_gate_left_by_kuberik_is_adopted_and_its_duplicates_are_deleted() {
    let ns = TestNamespace::on_shared_plane().await;
    ns.create_rollout(json!({})).await;
    ns.wait_for_condition("Rollout/web", "Ready", "False RolloutSucceeded").await;
    for (name, rollout) in [("abcde", "web"), ("fghij", "web"), ("klmno", "gone")] {
        let labels = json!({
            "gate.kuberik.com/schedule-name": "freeze", "gate.kuberik.com/schedule-kind": "RolloutSchedule",
            "gate.kuberik.com/schedule-namespace": ns.name, "gate.kuberik.com/rollout-name": rollout,
        });
        let gate = json!({ "metadata": { "labels": labels }, "spec": { "rolloutRef": { "name": rollout } } });
        ns.create(&format!("RolloutGate/schedule-gate-{name}"), gate).await;
    }
    ns.wait_for("Rollout/web", "/status/gates", json!([{}, {}])).await;
    ns.create(SCHEDULE, freeze(&ns)).await;
    assert_eq!(
        wait_for_only_gate(&ns, json!({ "spec": { "passing": false } })).await,
        "RolloutGate/schedule-gate-abcde"
    );
}

#[tokio::test]
async fn a_cluster_schedule_covers_every_namespace_until_it_selects_some() {
    let ns = TestNamespace::on_shared_plane().await;
    let schedule = format!("ClusterRolloutSchedule/{}", ns.name);
    let namespace = format!("Namespace/{}", ns.name);
    ns.create_rollout(json!({})).await;
    ns.create(&schedule, freeze(&ns)).await;
    let labels = json!({ "gate.kuberik.com/schedule-kind": "ClusterRolloutSchedule", "gate.kuberik.com/schedule-namespace": null });
    let gate = wait_for_only_gate(&ns, json!({ "metadata": { "labels": labels } })).await;
    ns.wait_for(&schedule, "/status/managedGates", json!([gate.replace("RolloutGate", &ns.name)])).await;

    ns.patch(&schedule, json!({ "spec": { "namespaceSelector": { "matchLabels": { "frozen": "yes" } } } }))
        .await;
    ns.wait_for("RolloutGate", "", json!([])).await;
    for (frozen, gates) in [("yes", json!([{}])), ("no", json!([]))] {
        ns.patch(&namespace, json!({ "metadata": { "labels": { "frozen": frozen } } })).await;
        ns.wait_for("RolloutGate", "", gates).await;
    }
}

#[tokio::test]
async fn an_invalid_schedule_says_why_and_keeps_its_gates_shut() {
    let ns = TestNamespace::on_shared_plane().await;
    ns.create_rollout(json!({})).await;
    let mut schedule = freeze(&ns);
    schedule["spec"]["action"] = "Allow".into();
    schedule["spec"]["timezone"] = "Europe/Nowhere".into();
    ns.create(SCHEDULE, schedule).await;
    assert!(
        ns.wait_for_condition(SCHEDULE, "Ready", "False InvalidSchedule").await.contains("Europe/Nowhere")
    );
    wait_for_only_gate(&ns, json!({ "spec": { "passing": false } })).await;
    ns.patch(SCHEDULE, json!({ "spec": { "timezone": "Europe/Berlin" } })).await;
    wait_for_only_gate(&ns, json!({ "spec": { "passing": true } })).await;

    ns.patch(SCHEDULE, json!({ "spec": { "rolloutSelector": { "matchLabels": { "not a key": "" } } } }))
        .await;
    wait_for_only_gate(&ns, json!({ "spec": { "passing": false } })).await;
    ns.delete("Rollout/web").await;
    ns.wait_for("RolloutGate", "", json!([])).await;
    assert!(
        ns.wait_for_condition(SCHEDULE, "Ready", "False InvalidSchedule")
            .await
            .starts_with("spec.rolloutSelector")
    );
}

#[tokio::test]
async fn a_freeze_ends_on_the_minute_with_no_outside_trigger() {
    let ns = TestNamespace::on_shared_plane().await;
    ns.create_rollout(json!({})).await;
    ns.publish("1").await;
    ns.wait_for_bake_status("1", "Succeeded").await;
    let soon = Timestamp::now() + 10.seconds();
    let end = Timestamp::from_second(soon.as_second() / 60 * 60 + 60).unwrap();
    let mut schedule = freeze(&ns);
    let clock = |time: Timestamp| time.strftime("%R").to_string();
    schedule["spec"]["rules"][0]["timeRange"] = json!({ "start": clock(end - 1.hour()), "end": clock(end) });
    ns.create(SCHEDULE, schedule).await;
    ns.wait_for(SCHEDULE, "/status/nextTransition", json!(end)).await;
    ns.publish("2").await;

    let rollout = ns.wait_for_bake_status("2", "Succeeded").await;
    assert!(time(&rollout["status"]["history"][0]["timestamp"]) >= end);
    ns.wait_for(SCHEDULE, "/status", json!({ "active": null, "nextTransition": end + 23.hours() })).await;
}
