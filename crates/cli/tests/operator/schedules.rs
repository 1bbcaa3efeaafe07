use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use crate::support::*;

const SCHEDULE: &str = "RolloutSchedule/freeze";

fn freeze(space: &Space<'_>) -> Value {
    json!({ "spec": { "rolloutSelector": { "matchLabels": { "test": space.name } }, "rules": [{ "name": "always" }] } })
}

/// Waits until the namespace has one gate, which contains `expected`, and returns `RolloutGate/<name>`.
async fn only_gate(space: &Space<'_>, expected: Value) -> String {
    format!(
        "RolloutGate/{}",
        space.expect("RolloutGate", "", json!([expected])).await[0]["metadata"]["name"].as_str().unwrap()
    )
}

#[tokio::test]
async fn a_schedule_keeps_its_gate_in_step_and_takes_it_along_when_deleted() {
    let space = Space::shared().await;
    space.rollout(json!({})).await;
    let mut schedule = freeze(&space);
    schedule["metadata"] =
        json!({ "annotations": { "gate.kuberik.com/pretty-name": "Freeze", "other": "x" } });
    space.create(SCHEDULE, schedule).await;
    let labels = json!({
        "gate.kuberik.com/schedule-name": "freeze", "gate.kuberik.com/schedule-kind": "RolloutSchedule",
        "gate.kuberik.com/schedule-namespace": space.name, "gate.kuberik.com/rollout-name": "web",
    });
    let expected = json!({
        "metadata": {
            "labels": labels,
            "annotations": { "gate.kuberik.com/pretty-name": "Freeze", "other": null },
            "ownerReferences": [{ "name": "freeze", "controller": true, "blockOwnerDeletion": true }],
        },
        "spec": { "rolloutRef": { "name": "web" }, "passing": false, "allowedVersions": null },
    });
    let gate = only_gate(&space, expected.clone()).await;
    let status = json!({
        "active": true, "activeRules": ["always"], "nextTransition": null, "matchingRollouts": 1,
        "managedGates": [gate.strip_prefix("RolloutGate/")], "conditions": [{ "status": "True", "reason": "Reconciled" }],
    });
    space.expect(SCHEDULE, "/status", status).await;

    let spec = json!({ "passing": true, "rolloutRef": { "name": "other" }, "allowedVersions": ["1"] });
    space
        .patch(&gate, json!({ "metadata": { "labels": null, "ownerReferences": null }, "spec": spec }))
        .await;
    assert_eq!(only_gate(&space, expected.clone()).await, gate);
    space.delete(&gate).await;
    only_gate(&space, expected).await;
    space
        .patch(SCHEDULE, json!({ "metadata": { "annotations": null }, "spec": { "action": "Allow" } }))
        .await;
    only_gate(&space, json!({ "metadata": { "annotations": null }, "spec": { "passing": true } })).await;

    space.patch("Rollout/web", json!({ "metadata": { "labels": null } })).await;
    space.expect("RolloutGate", "", json!([])).await;
    space.expect(SCHEDULE, "/status", json!({ "managedGates": null, "matchingRollouts": null })).await;
    space.another_rollout(&"long".repeat(63), json!({})).await;
    only_gate(&space, json!({ "spec": { "rolloutRef": { "name": "long".repeat(63) } } })).await;
    space.delete(SCHEDULE).await;
    space.expect("RolloutGate", "", json!([])).await;
}

#[tokio::test]
async fn a_gate_left_by_kuberik_is_adopted_and_its_duplicates_are_deleted() {
    let space = Space::shared().await;
    space.rollout(json!({})).await;
    space.condition("Rollout/web", "Ready", "False RolloutSucceeded").await;
    for (name, rollout) in [("abcde", "web"), ("fghij", "web"), ("klmno", "gone")] {
        let labels = json!({
            "gate.kuberik.com/schedule-name": "freeze", "gate.kuberik.com/schedule-kind": "RolloutSchedule",
            "gate.kuberik.com/schedule-namespace": space.name, "gate.kuberik.com/rollout-name": rollout,
        });
        let gate = json!({ "metadata": { "labels": labels }, "spec": { "rolloutRef": { "name": rollout } } });
        space.create(&format!("RolloutGate/schedule-gate-{name}"), gate).await;
    }
    space.expect("Rollout/web", "/status/gates", json!([{}, {}])).await;
    space.create(SCHEDULE, freeze(&space)).await;
    assert_eq!(
        only_gate(&space, json!({ "spec": { "passing": false } })).await,
        "RolloutGate/schedule-gate-abcde"
    );
}

#[tokio::test]
async fn a_cluster_schedule_covers_every_namespace_until_it_selects_some() {
    let space = Space::shared().await;
    let schedule = format!("ClusterRolloutSchedule/{}", space.name);
    let namespace = format!("Namespace/{}", space.name);
    space.rollout(json!({})).await;
    space.create(&schedule, freeze(&space)).await;
    let labels = json!({ "gate.kuberik.com/schedule-kind": "ClusterRolloutSchedule", "gate.kuberik.com/schedule-namespace": null });
    let gate = only_gate(&space, json!({ "metadata": { "labels": labels } })).await;
    space.expect(&schedule, "/status/managedGates", json!([gate.replace("RolloutGate", &space.name)])).await;

    space
        .patch(&schedule, json!({ "spec": { "namespaceSelector": { "matchLabels": { "frozen": "yes" } } } }))
        .await;
    space.expect("RolloutGate", "", json!([])).await;
    for (frozen, gates) in [("yes", json!([{}])), ("no", json!([]))] {
        space.patch(&namespace, json!({ "metadata": { "labels": { "frozen": frozen } } })).await;
        space.expect("RolloutGate", "", gates).await;
    }
}

#[tokio::test]
async fn an_invalid_schedule_says_why_and_keeps_its_gates_shut() {
    let space = Space::shared().await;
    space.rollout(json!({})).await;
    let mut schedule = freeze(&space);
    schedule["spec"]["action"] = "Allow".into();
    schedule["spec"]["timezone"] = "Europe/Nowhere".into();
    space.create(SCHEDULE, schedule).await;
    assert!(space.condition(SCHEDULE, "Ready", "False InvalidSchedule").await.contains("Europe/Nowhere"));
    only_gate(&space, json!({ "spec": { "passing": false } })).await;
    space.patch(SCHEDULE, json!({ "spec": { "timezone": "Europe/Berlin" } })).await;
    only_gate(&space, json!({ "spec": { "passing": true } })).await;

    space
        .patch(SCHEDULE, json!({ "spec": { "rolloutSelector": { "matchLabels": { "not a key": "" } } } }))
        .await;
    only_gate(&space, json!({ "spec": { "passing": false } })).await;
    space.delete("Rollout/web").await;
    space.expect("RolloutGate", "", json!([])).await;
    assert!(
        space.condition(SCHEDULE, "Ready", "False InvalidSchedule").await.starts_with("spec.rolloutSelector")
    );
}

#[tokio::test]
async fn a_freeze_ends_on_the_minute_with_no_outside_trigger() {
    let space = Space::shared().await;
    space.rollout(json!({})).await;
    space.publish("1").await;
    space.reaches("1", "Succeeded").await;
    let soon = Timestamp::now() + 10.seconds();
    let end = Timestamp::from_second(soon.as_second() / 60 * 60 + 60).unwrap();
    let mut schedule = freeze(&space);
    let clock = |time: Timestamp| time.strftime("%R").to_string();
    schedule["spec"]["rules"][0]["timeRange"] = json!({ "start": clock(end - 1.hour()), "end": clock(end) });
    space.create(SCHEDULE, schedule).await;
    space.expect(SCHEDULE, "/status/nextTransition", json!(end)).await;
    space.publish("2").await;

    // Up to 70 s away, which is more than one wait allows.
    space.until(SCHEDULE, "less than 50 s to go", |_| Timestamp::now() > end - 50.seconds()).await;
    assert!(time(&space.reaches("2", "Succeeded").await["status"]["history"][0]["timestamp"]) >= end);
    space.expect(SCHEDULE, "/status", json!({ "active": null, "nextTransition": end + 23.hours() })).await;
}
