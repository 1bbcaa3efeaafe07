//! The Rollout role's health class `kustomization`, on real Pods.

use fairlead_testkit::eventually_within;
use serde_json::json;

use crate::{app::*, support::*, testbed::*};

/// Waits for the check's status, and fails if it is `never` on the way.
async fn wait_for_check_status(app: &App<'_>, status: &str, text: &str, never: &str) {
    eventually_within(NODE_WAIT_LIMIT, status, async || {
        let found = app.member.get("HealthCheck/web").await["status"].take();
        assert_ne!(found["status"], never, "{found}");
        let has_text = found["message"].as_str().is_some_and(|message| message.contains(text));
        if found["status"] == status && has_text { Ok(()) } else { Err(found.to_string()) }
    })
    .await;
}

#[tokio::test]
async fn a_check_is_never_healthy_for_a_release_that_is_ready_between_its_crashes() {
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    app.deploy(WEB, json!({})).await;
    // The test writes its status, so Flux must leave it alone.
    let source = json!({ "kind": "GitRepository", "name": "web" });
    let spec = json!({ "interval": "10m", "prune": false, "suspend": true, "sourceRef": source });
    app.member.create("Kustomization/web", json!({ "spec": spec })).await;
    app.member.mark_applied("1", &["web_apps_Deployment"]).await;
    app.member.create_kustomization_check().await;
    let _operator = Operator::spawn_rollouts_role(app.member.plane.kubeconfig());
    wait_for_check_status(&app, "Healthy", "", "Unhealthy").await;

    app.kubectl(&format!("set image {WEB} app={}", app.push("2", "sleep 15; exit 1").await)).await;
    wait_for_check_status(&app, "Pending", "", "Unhealthy").await;
    wait_for_check_status(&app, "Unhealthy", "with code 1", "Healthy").await;
    app.kubectl("rollout undo Deployment/web").await;
    wait_for_check_status(&app, "Healthy", "", "").await;
}
