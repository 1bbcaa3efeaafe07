//! How a Rollout deploys and bakes its releases, and what holds them.

use serde_json::{Value, json};

use crate::support::*;

/// The example of the README and the docs, driven as a user would.
#[tokio::test]
async fn a_new_tag_reaches_both_kinds_of_target_bakes_and_succeeds_through_kubectl() {
    let ns = TestNamespace::on_shared_plane().await;
    let kubectl = async |arguments: &[&str]| {
        let output =
            ns.plane.kubectl().await.unwrap().args(["-n", &ns.name]).args(arguments).output().unwrap();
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
            json!({ "entries": [{ "id": format!("{}_settings__ConfigMap", ns.name), "v": "v1" }] });
        let observed = generation("kustomization/checkout").await;
        let applied = json!({ "observedGeneration": observed, "conditions": ready, "lastAppliedRevision": tag, "inventory": inventory });
        set_status("kustomization/checkout", applied).await;
        wait("rollout/checkout", ".status.history[0].bakeStatus", "Succeeded").await;
    }

    let table = kubectl(&["get", "rollouts"]).await;
    assert!(table.contains("1.1.0") && table.contains("Succeeded"), "{table}");
    let entry = &ns.get("Rollout/checkout").await["status"]["history"][0];
    assert!(time(&entry["bakeEndTime"]).duration_since(time(&entry["bakeStartTime"])).as_secs() >= 2);
    assert_eq!(
        ns.wait_for_event("DeploymentSucceeded", "version 1.1.0").await["source"]["component"],
        "rollout-controller"
    );
}

#[tokio::test]
async fn rollouts_that_share_a_kustomization_each_set_all_their_variables_and_no_others() {
    let ns = TestNamespace::on_shared_plane().await;
    ns.create_kustomization(&[("A", "web"), ("B", "web"), ("C", "other"), ("no.dots", "web")]).await;
    ns.create_rollout(json!({})).await;
    ns.publish("1").await;
    ns.wait_for_bake_status("1", "Succeeded").await;
    assert_eq!(ns.get("Kustomization/web").await["metadata"]["generation"], 2, "both variables in one write");

    ns.create_named_rollout("other", json!({ "wantedVersion": "pinned" })).await;
    ns.publish("2").await;
    let expected = json!({ "A": "2", "B": "2", "C": "pinned", "OTHER": "kept" });
    let kustomization =
        ns.wait_for("Kustomization/web", "/spec/postBuild/substitute", expected.clone()).await;
    assert_eq!(kustomization["spec"]["postBuild"]["substitute"], expected);
    assert!(
        kustomization["metadata"]["managedFields"].to_string().contains(r#""manager":"rollout-controller""#)
    );
}

#[tokio::test]
async fn a_late_target_gets_the_tag_and_a_tug_of_war_ends_with_the_other_managers_name() {
    let ns = TestNamespace::on_shared_plane().await;
    ns.create_rollout(json!({})).await;
    ns.publish("1").await;
    ns.wait_for_bake_status("1", "Succeeded").await;
    ns.create_oci_repository("web").await;
    ns.wait_for("OCIRepository/web", "/spec/ref", json!({ "tag": "1" })).await;
    ns.wait_until("Rollout/web", "noted the target", |r| {
        r["metadata"]["annotations"]["fairlead.dev/targets"].is_string()
    })
    .await;

    ns.patch("OCIRepository/web", json!({ "spec": { "ref": { "tag": "git", "semver": "1.x" } } })).await;
    ns.wait_for_event("TargetDrift", "restored it to 1").await;
    ns.wait_for_event("TargetOverridden", "spec.ref.semver").await;
    assert_eq!(ns.get("OCIRepository/web").await["spec"]["ref"], json!({ "tag": "1", "semver": "1.x" }));
    ns.patch("OCIRepository/web", json!({ "spec": { "ref": { "tag": "git" } } })).await;
    ns.wait_for_event("TargetDrift", r#"overwritten again by field manager "git""#).await;
    assert_eq!(ns.get("OCIRepository/web").await["spec"]["ref"]["tag"], "git");
    ns.wait_for("Rollout/web", "/status/history", json!([{ "id": 1 }])).await;
}

#[tokio::test]
async fn gates_hold_a_release_until_they_open_or_it_bypasses_them() {
    let ns = TestNamespace::on_shared_plane().await;
    ns.create("RolloutGate/no-spec", json!({})).await;
    ns.create(
        "RolloutGate/approval",
        json!({ "spec": { "rolloutRef": { "name": "web" }, "passing": false } }),
    )
    .await;
    ns.create_rollout(json!({})).await;
    ns.publish("1").await;
    ns.wait_for_bake_status("1", "Succeeded").await;
    ns.publish_and_expect_hold("2").await;
    ns.publish_and_expect_hold("3").await;
    ns.publish_and_expect_hold("4").await;

    ns.annotate_rollout("bypass-gates", "2").await;
    ns.wait_for_bake_status("2", "Succeeded").await;
    ns.wait_for("Rollout/web", "/metadata/annotations", json!(null)).await;
    ns.patch("RolloutGate/approval", json!({ "spec": { "passing": true, "allowedVersions": ["3"] } })).await;
    ns.wait_for_bake_status("3", "Succeeded").await;
    ns.delete("RolloutGate/approval").await;
    ns.wait_for_bake_status("4", "Succeeded").await;
}

#[tokio::test]
async fn a_failed_bake_holds_the_next_release_until_a_retry_passes() {
    let ns = TestNamespace::on_shared_plane().await;
    ns.create("HealthCheck/web", json!({})).await;
    ns.create_rollout(selecting_all_checks(json!({}))).await;
    ns.publish("1").await;
    ns.report_after_reset("Unhealthy").await;
    ns.wait_for(
        "Rollout/web",
        CURRENT_ENTRY,
        json!({ "bakeStatus": "Failed", "failedHealthChecks": [{ "name": "web" }] }),
    )
    .await;
    ns.report_health("Healthy", "").await;
    ns.publish_and_expect_hold("2").await;

    // A report in the retry's own second would count as fresh, and there would be no reset to wait for.
    ns.set_status(
        "HealthCheck/web",
        json!({ "lastChangeTime": ns.get("Rollout/web").await["status"]["history"][0]["timestamp"] }),
    )
    .await;
    ns.annotate_rollout("retry", "").await;
    ns.report_after_reset("Healthy").await;
    ns.wait_for(
        "Rollout/web",
        "/status/history",
        json!([{ "bakeStatus": "Deploying" }, { "id": 1, "bakeStatus": "Succeeded" }]),
    )
    .await;
}

#[tokio::test]
async fn bad_input_shows_on_its_own_rollout_and_clears_when_corrected() {
    let ns = TestNamespace::on_shared_plane().await;
    let invalid = json!({ "selector": { "matchExpressions": [{ "key": "a", "operator": "Near" }] } });
    ns.create_named_rollout("selector", json!({ "healthCheckSelector": invalid })).await;
    assert!(
        ns.wait_for_condition("Rollout/selector", "Ready", "False RolloutFailed")
            .await
            .contains("/web not found")
    );
    ns.create_rollout(json!({})).await;
    ns.create_named_rollout("unreadable", json!({})).await;
    let beyond_time = json!([{ "version": { "tag": "0" }, "timestamp": "9999-12-31T23:59:59Z" }]);
    ns.set_status("Rollout/unreadable", json!({ "history": beyond_time })).await;
    ns.wait_for_event("Undecodable", "unreadable cannot be read: status.history[0].timestamp").await;

    ns.publish("1").await;
    ns.wait_for_bake_status("1", "Succeeded").await;
    let message = ns.wait_for_condition("Rollout/selector", "Ready", "False HealthCheckListFailed").await;
    assert!(
        message.starts_with(r#"spec.healthCheckSelector.selector is invalid: operator "Near""#),
        "{message}"
    );

    ns.patch("Rollout/selector", json!({ "spec": { "healthCheckSelector": null } })).await;
    ns.set_status("Rollout/unreadable", json!({ "history": null })).await;
    for corrected in ["Rollout/selector", "Rollout/unreadable"] {
        ns.wait_for_condition(corrected, "Ready", "True RolloutSucceeded").await;
    }
}

#[tokio::test]
async fn a_checks_overlong_or_unreadable_status_is_reported_and_recovery_wakes_the_rollout() {
    let ns = TestNamespace::on_shared_plane().await;
    ns.create("HealthCheck/web", json!({})).await;
    ns.create_rollout(selecting_all_checks(json!({}))).await;
    ns.publish("1").await;
    ns.report_after_reset("Healthy").await;
    ns.wait_for_bake_status("1", "Succeeded").await;

    ns.report_health("Unhealthy", &"é".repeat(50_000)).await;
    assert!(
        ns.wait_for_condition("Rollout/web", "DeploymentBlocked", "True UnhealthyHealthChecks")
            .await
            .ends_with("é...")
    );
    ns.publish_and_expect_hold("2").await;
    ns.wait_for_event("HealthCheckBlocking", "Version 2 is held back").await;
    ns.set_status(
        "HealthCheck/web",
        json!({ "status": "Healthy", "lastChangeTime": "9999-12-31T23:59:59Z" }),
    )
    .await;
    ns.wait_for_condition("Rollout/web", "Ready", "False HealthCheckListFailed").await;
    ns.publish_and_expect_hold("3").await;
    ns.report_health("Healthy", "").await;
    ns.wait_for_bake_status("3", "Deploying").await;
}

#[tokio::test]
async fn a_bake_waits_while_its_target_is_overwritten_or_outranked_and_says_what_to_do() {
    let ns = TestNamespace::on_shared_plane().await;
    ns.create_oci_repository("web").await;
    ns.create_rollout(json!({ "bakeTime": "1h" })).await;
    ns.publish("1").await;
    ns.wait_for_bake_status("1", "InProgress").await;
    let has_ledger = |rollout: &Value| rollout["metadata"]["annotations"]["fairlead.dev/targets"].is_string();
    ns.wait_until("Rollout/web", "noted the target", has_ledger).await;

    let overwrite = json!({ "spec": { "ref": { "tag": "git" } } });
    ns.patch("OCIRepository/web", overwrite.clone()).await;
    ns.wait_for_event("TargetDrift", "restored it to 1").await;
    ns.wait_for_event("BakeInterrupted", "starts over").await;
    ns.patch("OCIRepository/web", overwrite).await;
    ns.wait_for_condition("Rollout/web", "Ready", "False TargetDrift").await;
    ns.patch("Rollout/web", json!({ "spec": { "bakeTime": "0s" } })).await;
    ns.publish_and_expect_hold("2").await;
    ns.wait_for_bake_status("1", "Deploying").await;
    ns.assert_cli("why web", 0, &["was overwritten with", "rollout.kuberik.com/retry", "waits for Flux"])
        .await;

    ns.patch("OCIRepository/web", json!({ "spec": { "ref": { "semver": "0.x" } } })).await;
    ns.wait_for_condition("Rollout/web", "Ready", "False TargetOverridden").await;
    ns.annotate_rollout("retry", "").await;
    ns.wait_for("OCIRepository/web", "/spec/ref/tag", json!("1")).await;
    ns.publish_and_expect_hold("3").await;
    ns.wait_for_bake_status("1", "Deploying").await;

    ns.patch("OCIRepository/web", json!({ "spec": { "ref": { "semver": null } } })).await;
    ns.wait_for_bake_status("3", "Succeeded").await;
}

#[tokio::test]
async fn a_bake_waits_for_its_selector_to_match_and_starts_over_after_a_pending_check() {
    let ns = TestNamespace::on_shared_plane().await;
    ns.create_rollout(selecting_all_checks(json!({ "bakeTime": "1h" }))).await;
    ns.publish("1").await;
    ns.wait_for_condition("Rollout/web", "Ready", "False NoHealthChecksMatched").await;
    ns.wait_for_bake_status("1", "Deploying").await;
    ns.create("HealthCheck/web", json!({})).await;
    ns.report_after_reset("Healthy").await;
    ns.wait_for_bake_status("1", "InProgress").await;

    ns.report_health("Pending", "a Pod has restarted").await;
    let message = ns.wait_for_condition("Rollout/web", "BakeInterrupted", "True HealthCheckNotHealthy").await;
    assert!(message.contains(&format!("HealthCheck {}/web", ns.name)), "{message}");
    ns.patch("Rollout/web", json!({ "spec": { "bakeTime": "0s" } })).await;
    ns.publish_and_expect_hold("2").await;
    ns.wait_for("Rollout/web", CURRENT_ENTRY, json!({ "bakeStatus": "Deploying", "bakeStartTime": null }))
        .await;
    ns.report_health("Healthy", "").await;
    ns.wait_for("Rollout/web", "/status/history/1", json!({ "id": 1, "bakeStatus": "Succeeded" })).await;
}

#[tokio::test]
async fn another_rollouts_deployment_does_not_lift_the_hold_of_a_shared_check() {
    let ns = TestNamespace::on_shared_plane().await;
    ns.create("HealthCheck/web", json!({})).await;
    ns.create_rollout(selecting_all_checks(json!({}))).await;
    ns.publish("1").await;
    ns.report_after_reset("Healthy").await;
    ns.wait_for_bake_status("1", "Succeeded").await;
    ns.report_health("Unhealthy", "the database is down").await;
    ns.wait_for_condition("Rollout/web", "DeploymentBlocked", "True UnhealthyHealthChecks").await;
    ns.publish_and_expect_hold("2").await;

    // The reset of this check shows that the other Rollout's deployment has reached the reset controller.
    ns.create("HealthCheck/witness", json!({})).await;
    let is_reset = async || ns.wait_for("HealthCheck/witness", "/status/status", json!("Pending")).await;
    is_reset().await;
    ns.set_status("HealthCheck/witness", json!({ "status": "Healthy" })).await;
    ns.create_named_rollout("other", selecting_all_checks(json!({ "wantedVersion": "fix" }))).await;
    ns.wait_for("Rollout/other", CURRENT_ENTRY, json!({ "bakeStatus": "Deploying" })).await;
    is_reset().await;
    ns.publish_and_expect_hold("3").await;
    assert_eq!(ns.get("HealthCheck/web").await["status"]["status"], "Unhealthy");

    ns.report_health("Healthy", "").await;
    ns.wait_for_bake_status("3", "Deploying").await;
}
