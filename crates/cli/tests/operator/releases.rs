use serde_json::{Value, json};

use crate::support::*;

/// The example of the README and the docs, driven as a user would.
#[tokio::test]
async fn a_new_tag_reaches_both_kinds_of_target_bakes_and_succeeds_through_kubectl() {
    let space = Space::shared().await;
    let kubectl = async |arguments: &[&str]| {
        let output =
            space.plane.kubectl().await.unwrap().args(["-n", &space.name]).args(arguments).output().unwrap();
        assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let set_status = async |object, status| {
        kubectl(&[
            "patch",
            object,
            "--subresource=status",
            "--type=merge",
            "-p",
            &json!({ "status": status }).to_string(),
        ])
        .await
    };
    let wait = async |object, path: &str, value: &str| {
        kubectl(&["wait", object, "--timeout=60s", &format!("--for=jsonpath={{{path}}}={value}")]).await
    };
    kubectl(&["apply", "-f", concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/checkout.yaml")]).await;
    kubectl(&["patch", "rollout/checkout", "--type=merge", "-p", r#"{"spec":{"bakeTime":"2s"}}"#]).await;
    kubectl(&["create", "configmap", "settings"]).await;

    for tag in ["1.0.0", "1.1.0"] {
        set_status(
            "imagepolicy/checkout",
            json!({ "latestRef": { "name": "registry.example/checkout", "tag": tag } }),
        )
        .await;
        wait("ocirepository/checkout", ".spec.ref.tag", tag).await;
        wait("kustomization/checkout", ".spec.postBuild.substitute.VERSION", tag).await;
        wait("rollout/checkout", ".status.history[0].version.tag", tag).await;
        wait("healthcheck/checkout", ".status.status", "Pending").await;

        let generation = async |object| {
            kubectl(&["get", object, "-o=jsonpath={.metadata.generation}"]).await.parse::<i64>().unwrap()
        };
        let ready = json!([{ "type": "Ready", "status": "True", "reason": "Done", "message": "", "lastTransitionTime": now() }]);
        let artifact = json!({ "revision": tag, "digest": "sha256:a", "lastUpdateTime": now(), "path": "p", "url": "u" });
        let observed = generation("ocirepository/checkout").await;
        set_status(
            "ocirepository/checkout",
            json!({ "observedGeneration": observed, "conditions": ready, "artifact": artifact }),
        )
        .await;
        let inventory =
            json!({ "entries": [{ "id": format!("{}_settings__ConfigMap", space.name), "v": "v1" }] });
        let observed = generation("kustomization/checkout").await;
        let applied = json!({ "observedGeneration": observed, "conditions": ready, "lastAppliedRevision": tag, "inventory": inventory });
        set_status("kustomization/checkout", applied).await;
        wait("rollout/checkout", ".status.history[0].bakeStatus", "Succeeded").await;
    }

    let table = kubectl(&["get", "rollouts"]).await;
    assert!(table.contains("1.1.0") && table.contains("Succeeded"), "{table}");
    let entry = &space.get("Rollout/checkout").await["status"]["history"][0];
    assert!(time(&entry["bakeEndTime"]).duration_since(time(&entry["bakeStartTime"])).as_secs() >= 2);
    assert_eq!(
        space.event("DeploymentSucceeded", "version 1.1.0").await["source"]["component"],
        "rollout-controller"
    );
}

#[tokio::test]
async fn rollouts_that_share_a_kustomization_each_set_all_their_variables_and_no_others() {
    let space = Space::shared().await;
    space.kustomization(&[("A", "web"), ("B", "web"), ("C", "other"), ("no.dots", "web")]).await;
    space.rollout(json!({})).await;
    space.publish("1").await;
    space.reaches("1", "Succeeded").await;
    assert_eq!(
        space.get("Kustomization/web").await["metadata"]["generation"],
        2,
        "both variables in one write"
    );

    space.another_rollout("other", json!({ "wantedVersion": "pinned" })).await;
    space.publish("2").await;
    let expected = json!({ "A": "2", "B": "2", "C": "pinned", "OTHER": "kept" });
    let kustomization =
        space.expect("Kustomization/web", "/spec/postBuild/substitute", expected.clone()).await;
    assert_eq!(kustomization["spec"]["postBuild"]["substitute"], expected);
    assert!(
        kustomization["metadata"]["managedFields"].to_string().contains(r#""manager":"rollout-controller""#)
    );
}

#[tokio::test]
async fn a_late_target_gets_the_tag_and_a_tug_of_war_ends_with_the_other_managers_name() {
    let space = Space::shared().await;
    space.rollout(json!({})).await;
    space.publish("1").await;
    space.reaches("1", "Succeeded").await;
    space.source("web").await;
    space.expect("OCIRepository/web", "/spec/ref", json!({ "tag": "1" })).await;
    space
        .until("Rollout/web", "noted the target", |r| {
            r["metadata"]["annotations"]["fairlead.dev/targets"].is_string()
        })
        .await;

    space.patch("OCIRepository/web", json!({ "spec": { "ref": { "tag": "git", "semver": "1.x" } } })).await;
    space.event("TargetDrift", "restored it to 1").await;
    space.event("TargetOverridden", "spec.ref.semver").await;
    assert_eq!(space.get("OCIRepository/web").await["spec"]["ref"], json!({ "tag": "1", "semver": "1.x" }));
    space.patch("OCIRepository/web", json!({ "spec": { "ref": { "tag": "git" } } })).await;
    space.event("TargetDrift", r#"overwritten again by field manager "git""#).await;
    assert_eq!(space.get("OCIRepository/web").await["spec"]["ref"]["tag"], "git");
    space.expect("Rollout/web", "/status/history", json!([{ "id": 1 }])).await;
}

#[tokio::test]
async fn gates_hold_a_release_until_they_open_or_it_bypasses_them() {
    let space = Space::shared().await;
    space.create("RolloutGate/no-spec", json!({})).await;
    space
        .create(
            "RolloutGate/approval",
            json!({ "spec": { "rolloutRef": { "name": "web" }, "passing": false } }),
        )
        .await;
    space.rollout(json!({})).await;
    space.publish("1").await;
    space.reaches("1", "Succeeded").await;
    space.publish_and_expect_hold("2").await;
    space.publish_and_expect_hold("3").await;
    space.publish_and_expect_hold("4").await;

    space.annotate("bypass-gates", "2").await;
    space.reaches("2", "Succeeded").await;
    space.expect("Rollout/web", "/metadata/annotations", json!(null)).await;
    space
        .patch("RolloutGate/approval", json!({ "spec": { "passing": true, "allowedVersions": ["3"] } }))
        .await;
    space.reaches("3", "Succeeded").await;
    space.delete("RolloutGate/approval").await;
    space.reaches("4", "Succeeded").await;
}

#[tokio::test]
async fn a_failed_bake_holds_the_next_release_until_a_retry_passes() {
    let space = Space::shared().await;
    space.create("HealthCheck/web", json!({})).await;
    space.rollout(selecting_all(json!({}))).await;
    space.publish("1").await;
    space.report_after_reset("Unhealthy").await;
    space
        .expect(
            "Rollout/web",
            CURRENT,
            json!({ "bakeStatus": "Failed", "failedHealthChecks": [{ "name": "web" }] }),
        )
        .await;
    space.report("Healthy", "").await;
    space.publish_and_expect_hold("2").await;

    // A report in the retry's own second would count as fresh, and there would be no reset to wait for.
    space
        .set_status(
            "HealthCheck/web",
            json!({ "lastChangeTime": space.get("Rollout/web").await["status"]["history"][0]["timestamp"] }),
        )
        .await;
    space.annotate("retry", "").await;
    space.report_after_reset("Healthy").await;
    space
        .expect(
            "Rollout/web",
            "/status/history",
            json!([{ "bakeStatus": "Deploying" }, { "id": 1, "bakeStatus": "Succeeded" }]),
        )
        .await;
}

#[tokio::test]
async fn bad_input_shows_on_its_own_rollout_and_clears_when_corrected() {
    let space = Space::shared().await;
    let invalid = json!({ "selector": { "matchExpressions": [{ "key": "a", "operator": "Near" }] } });
    space.another_rollout("selector", json!({ "healthCheckSelector": invalid })).await;
    assert!(
        space.condition("Rollout/selector", "Ready", "False RolloutFailed").await.contains("/web not found")
    );
    space.rollout(json!({})).await;
    space.another_rollout("unreadable", json!({})).await;
    let beyond_time = json!([{ "version": { "tag": "0" }, "timestamp": "9999-12-31T23:59:59Z" }]);
    space.set_status("Rollout/unreadable", json!({ "history": beyond_time })).await;
    space.event("Undecodable", "unreadable cannot be read: status.history[0].timestamp").await;

    space.publish("1").await;
    space.reaches("1", "Succeeded").await;
    let message = space.condition("Rollout/selector", "Ready", "False HealthCheckListFailed").await;
    assert!(
        message.starts_with(r#"spec.healthCheckSelector.selector is invalid: operator "Near""#),
        "{message}"
    );

    space.patch("Rollout/selector", json!({ "spec": { "healthCheckSelector": null } })).await;
    space.set_status("Rollout/unreadable", json!({ "history": null })).await;
    for corrected in ["Rollout/selector", "Rollout/unreadable"] {
        space.condition(corrected, "Ready", "True RolloutSucceeded").await;
    }
}

#[tokio::test]
async fn a_checks_overlong_or_unreadable_status_is_reported_and_recovery_wakes_the_rollout() {
    let space = Space::shared().await;
    space.create("HealthCheck/web", json!({})).await;
    space.rollout(selecting_all(json!({}))).await;
    space.publish("1").await;
    space.report_after_reset("Healthy").await;
    space.reaches("1", "Succeeded").await;

    space.report("Unhealthy", &"é".repeat(50_000)).await;
    assert!(
        space
            .condition("Rollout/web", "DeploymentBlocked", "True UnhealthyHealthChecks")
            .await
            .ends_with("é...")
    );
    space.publish_and_expect_hold("2").await;
    space.event("HealthCheckBlocking", "Version 2 is held back").await;
    space
        .set_status(
            "HealthCheck/web",
            json!({ "status": "Healthy", "lastChangeTime": "9999-12-31T23:59:59Z" }),
        )
        .await;
    space.condition("Rollout/web", "Ready", "False HealthCheckListFailed").await;
    space.publish_and_expect_hold("3").await;
    space.report("Healthy", "").await;
    space.reaches("3", "Deploying").await;
}

#[tokio::test]
async fn a_bake_waits_while_its_target_is_overwritten_or_outranked_and_says_what_to_do() {
    let space = Space::shared().await;
    space.source("web").await;
    space.rollout(json!({ "bakeTime": "1h" })).await;
    space.publish("1").await;
    space.reaches("1", "InProgress").await;
    let has_ledger = |rollout: &Value| rollout["metadata"]["annotations"]["fairlead.dev/targets"].is_string();
    space.until("Rollout/web", "noted the target", has_ledger).await;

    let overwrite = json!({ "spec": { "ref": { "tag": "git" } } });
    space.patch("OCIRepository/web", overwrite.clone()).await;
    space.event("TargetDrift", "restored it to 1").await;
    space.event("BakeInterrupted", "starts over").await;
    space.patch("OCIRepository/web", overwrite).await;
    space.condition("Rollout/web", "Ready", "False TargetDrift").await;
    space.patch("Rollout/web", json!({ "spec": { "bakeTime": "0s" } })).await;
    space.publish_and_expect_hold("2").await;
    space.reaches("1", "Deploying").await;
    space.says("why web", 0, &["was overwritten with", "rollout.kuberik.com/retry", "waits for Flux"]).await;

    space.patch("OCIRepository/web", json!({ "spec": { "ref": { "semver": "0.x" } } })).await;
    space.condition("Rollout/web", "Ready", "False TargetOverridden").await;
    space.annotate("retry", "").await;
    space.expect("OCIRepository/web", "/spec/ref/tag", json!("1")).await;
    space.publish_and_expect_hold("3").await;
    space.reaches("1", "Deploying").await;

    space.patch("OCIRepository/web", json!({ "spec": { "ref": { "semver": null } } })).await;
    space.reaches("3", "Succeeded").await;
}

#[tokio::test]
async fn a_bake_waits_for_its_selector_to_match_and_starts_over_after_a_pending_check() {
    let space = Space::shared().await;
    space.rollout(selecting_all(json!({ "bakeTime": "1h" }))).await;
    space.publish("1").await;
    space.condition("Rollout/web", "Ready", "False NoHealthChecksMatched").await;
    space.reaches("1", "Deploying").await;
    space.create("HealthCheck/web", json!({})).await;
    space.report_after_reset("Healthy").await;
    space.reaches("1", "InProgress").await;

    space.report("Pending", "a Pod has restarted").await;
    let message = space.condition("Rollout/web", "BakeInterrupted", "True HealthCheckNotHealthy").await;
    assert!(message.contains(&format!("HealthCheck {}/web", space.name)), "{message}");
    space.patch("Rollout/web", json!({ "spec": { "bakeTime": "0s" } })).await;
    space.publish_and_expect_hold("2").await;
    space.expect("Rollout/web", CURRENT, json!({ "bakeStatus": "Deploying", "bakeStartTime": null })).await;
    space.report("Healthy", "").await;
    space.expect("Rollout/web", "/status/history/1", json!({ "id": 1, "bakeStatus": "Succeeded" })).await;
}

#[tokio::test]
async fn another_rollouts_deployment_does_not_lift_the_hold_of_a_shared_check() {
    let space = Space::shared().await;
    space.create("HealthCheck/web", json!({})).await;
    space.rollout(selecting_all(json!({}))).await;
    space.publish("1").await;
    space.report_after_reset("Healthy").await;
    space.reaches("1", "Succeeded").await;
    space.report("Unhealthy", "the database is down").await;
    space.condition("Rollout/web", "DeploymentBlocked", "True UnhealthyHealthChecks").await;
    space.publish_and_expect_hold("2").await;

    // The reset of this check shows that the other Rollout's deployment has reached the reset controller.
    space.create("HealthCheck/witness", json!({})).await;
    let is_reset = async || space.expect("HealthCheck/witness", "/status/status", json!("Pending")).await;
    is_reset().await;
    space.set_status("HealthCheck/witness", json!({ "status": "Healthy" })).await;
    space.another_rollout("other", selecting_all(json!({ "wantedVersion": "fix" }))).await;
    space.expect("Rollout/other", CURRENT, json!({ "bakeStatus": "Deploying" })).await;
    is_reset().await;
    space.publish_and_expect_hold("3").await;
    assert_eq!(space.get("HealthCheck/web").await["status"]["status"], "Unhealthy");

    space.report("Healthy", "").await;
    space.reaches("3", "Deploying").await;
}
