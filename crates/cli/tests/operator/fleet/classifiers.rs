//! What a FleetRollout does about a member whose labels are unknown.

use super::*;

/// A Classifier is cluster-wide, so the label that it sets is named after the test's namespace.
fn label(fleet: &TestFleet<'_>) -> String {
    format!("{}-critical", fleet.hub.name)
}

/// Creates a Classifier that matches where the test's Namespace has the label `critical`, and fails
/// if its value is `broken`.
async fn create_classifier(fleet: &TestFleet<'_>) {
    let script = r#"function evaluate()
        local value = resources[1].metadata.labels.critical
        if value == "broken" then error("no such tier") end
        return { matching = value ~= nil }
    end"#;
    let selector = json!({ "group": "", "version": "v1", "kind": "Namespace", "name": fleet.hub.name });
    let spec = json!({
        "classifierLabels": [{ "key": label(fleet), "value": "yes" }],
        "deployedResourceConstraint": { "resourceSelectors": [selector], "aggregatedClassification": script },
    });
    fleet.hub.create(&format!("Classifier/{}", fleet.hub.name), json!({ "spec": spec })).await;
}

/// Waits until the operator has seen the Classifier, which is when the canary has its report.
async fn wait_until_classified(fleet: &TestFleet<'_>) {
    let report = format!("ClassifierReport/sveltos--{}--canary", fleet.hub.name);
    fleet.hub.wait_for(&report, "/spec/match", json!(false)).await;
}

async fn label_prod_namespace(fleet: &TestFleet<'_>, value: &str) {
    let labels = json!({ "metadata": { "labels": { "critical": value } } });
    fleet.members[1].patch(&format!("Namespace/{}", fleet.hub.name), labels).await;
}

/// Critical clusters come last, and need an approval.
fn waves(fleet: &TestFleet<'_>) -> Value {
    let ordinary = json!({ "matchExpressions": [{ "key": label(fleet), "operator": "DoesNotExist" }] });
    json!({ "waves": [{ "name": "ordinary", "selector": ordinary }, { "name": "critical", "approval": true }] })
}

async fn delete_classifier(fleet: TestFleet<'_>) {
    fleet.hub.delete(&format!("Classifier/{}", fleet.hub.name)).await;
}

#[tokio::test]
async fn a_failed_classifier_holds_the_release_that_depends_on_it_and_no_rollback() {
    let fleet = TestFleet::on_shared_hub().await;
    label_prod_namespace(&fleet, "broken").await;
    create_classifier(&fleet).await;
    wait_until_classified(&fleet).await;
    fleet.create_rollout("1", waves(&fleet)).await;
    let status = fleet.wait_for_phase("Waiting", "no such tier").await;
    let message = status["message"].as_str().unwrap();
    assert!(message.contains("cluster prod") && message.contains(&format!("Classifier {}", fleet.hub.name)));
    assert_eq!([&status["holds"][0]["reason"], &status["holds"][0]["subject"]], ["ClassifierFailed", "prod"]);
    assert_eq!(fleet.tags().await, ["0", "0"]);

    label_prod_namespace(&fleet, "yes").await;
    fleet.wait_for_phase("Waiting", "approval").await;
    assert_eq!(fleet.tags().await, ["1", "0"]);

    // The run has its waves now, so only an edit of the waves waits for the Classifier.
    label_prod_namespace(&fleet, "broken").await;
    let mut edited = waves(&fleet);
    edited["waves"][1]["selector"] = json!({ "matchLabels": { label(&fleet): "yes" } });
    let other = json!({ "release": { "version": "1" }, "clusters": {}, "target": { "kind": "Deployment", "name": "none" }, "waves": edited["waves"] });
    fleet.hub.create("FleetRollout/other", json!({ "spec": other })).await;
    fleet.hub.wait_for("FleetRollout/other", "/status/holds/0/reason", json!("ClassifierFailed")).await;
    fleet.wait_for_phase("Waiting", "approval").await;
    fleet.hub.patch(ROLLOUT, json!({ "spec": edited })).await;
    let is_deferred =
        |rollout: &Value| rollout["status"]["holds"].to_string().contains("cannot be applied yet");
    fleet.hub.wait_until(ROLLOUT, "deferred the edit", is_deferred).await;

    fleet.patch_latest_run(json!({ "rollback": {} })).await;
    fleet.hub.wait_for("FleetRun/web-1", "/status/phase", json!("RolledBack")).await;
    assert_eq!(fleet.tags().await, ["0", "0"]);
    delete_classifier(fleet).await;
}

#[tokio::test]
async fn a_failed_classifier_does_not_hold_a_rollout_that_selects_by_other_labels() {
    let fleet = TestFleet::on_shared_hub().await;
    label_prod_namespace(&fleet, "broken").await;
    create_classifier(&fleet).await;
    wait_until_classified(&fleet).await;
    fleet.create_rollout("1", json!({})).await;
    fleet.wait_for_phase("Succeeded", "").await;
    assert_eq!(fleet.tags().await, ["1", "1"]);
    delete_classifier(fleet).await;
}

#[tokio::test]
async fn a_member_that_was_never_classified_holds_the_release_until_it_is_labelled() {
    let fleet = TestFleet::unregistered(&shared_clusters().await.hub).await;
    create_classifier(&fleet).await;
    fleet.register("canary", &shared_clusters().await.members[0].1).await;
    fleet.hub.create("SveltosCluster/asleep", json!({ "spec": { "paused": true } })).await;
    fleet.hub.create("SveltosCluster/lost", json!({ "spec": { "kubeconfigName": "missing" } })).await;
    wait_until_classified(&fleet).await;
    fleet.create_rollout("1", waves(&fleet)).await;

    // A paused member takes no part, so its labels do not matter.
    let status = fleet.wait_for_phase("Waiting", "cluster lost cannot be placed").await;
    assert_eq!(status["holds"][0]["reason"], "NeverClassified");
    assert_eq!(fleet.tags().await, ["0", "0"]);
    let labels = json!({ "metadata": { "labels": { label(&fleet): "yes" } } });
    fleet.hub.patch("SveltosCluster/lost", labels).await;
    fleet.wait_for_phase("Waiting", "approval").await;
    assert_eq!(fleet.tags().await, ["1", "0"]);
    delete_classifier(fleet).await;
}
