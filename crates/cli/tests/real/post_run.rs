//! Drift and health after a run has ended.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{app::*, testbed::*};

async fn release_and_verify(app: &App<'_>, mut spec: Value) {
    app.push("2", SERVE).await;
    spec["gracePeriod"] = "5s".into();
    app.create_rollout("2", spec).await;
    app.wait_until_verified().await;
    app.hub.wait_for_condition(ROLLOUT, "Healthy", "True Healthy").await;
}

/// Makes the ready Pod fail its probe, and then pass it again. The target's spec does not change.
pub async fn assert_lost_readiness_is_reported(app: &App<'_>, spec: Value) {
    release_and_verify(app, spec).await;
    app.wait_for_pods("one Pod", |pods| pods.len() == 1).await;
    app.kubectl("exec Deployment/web -- /bin/busybox rm /www/ready").await;
    app.wait_for_pods("no ready Pod", |pods| container(&pods[0])["ready"] == false).await;
    let began = Timestamp::now();
    let message = app.hub.wait_for_condition(ROLLOUT, "Healthy", "False Unhealthy").await;
    println!("Healthy turned False after {:#}: {message}", began.duration_until(Timestamp::now()));
    assert!(message.starts_with("oslo is unhealthy: Deployment web"), "{message}");
    app.hub.wait_for_condition(ROLLOUT, "InSync", "True InSync").await;

    app.kubectl("exec Deployment/web -- /bin/busybox touch /www/ready").await;
    app.hub.wait_for_condition(ROLLOUT, "Healthy", "True Healthy").await;
}

#[tokio::test]
async fn a_pod_that_loses_readiness_after_the_run_makes_the_cluster_unhealthy_until_it_recovers() {
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    app.deploy(WEB, with_readiness()).await;
    assert_lost_readiness_is_reported(&app, json!({})).await;
}

#[tokio::test]
async fn a_crashing_image_that_is_set_by_hand_is_reported_while_the_old_pod_serves_and_then_restored() {
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    app.deploy(WEB, with_readiness()).await;
    release_and_verify(&app, json!({})).await;
    let image = app.push("3", "exit 1").await;
    app.kubectl(&format!("set image Deployment/web app={image}")).await;
    let began = Timestamp::now();
    let drift = app.hub.wait_for_condition(ROLLOUT, "InSync", "False Drifted").await;
    println!("InSync turned False after {:#}", began.duration_until(Timestamp::now()));
    assert_eq!(drift, r#"oslo has drifted: kubectl-set has set the field to "3""#);
    let failure = app.hub.wait_for_condition(ROLLOUT, "Healthy", "False Unhealthy").await;
    println!("Healthy turned False after {:#}", began.duration_until(Timestamp::now()));
    assert!(failure.contains("with code 1"), "{failure}");

    app.hub.patch(ROLLOUT, json!({ "spec": { "onDrift": "Restore" } })).await;
    app.hub.wait_for_condition(ROLLOUT, "InSync", "True InSync").await;
    app.hub.wait_for_condition(ROLLOUT, "Healthy", "True Healthy").await;
    app.assert_runs_only("2").await;
}

#[tokio::test]
async fn a_container_without_probes_that_begins_to_crash_after_the_run_makes_the_cluster_unhealthy() {
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    app.deploy(WEB, json!({})).await;
    app.push("2", "until [ -e /state/broken ]; do sleep 1; done; exit 1").await;
    app.create_rollout("2", json!({ "gracePeriod": "5s" })).await;
    app.wait_until_verified().await;
    app.wait_for_pods("one Pod", |pods| pods.len() == 1).await;
    app.kubectl("exec Deployment/web -- /bin/busybox touch /state/broken").await;
    let failure = app.hub.wait_for_condition(ROLLOUT, "Healthy", "False Unhealthy").await;
    assert!(failure.contains("with code 1"), "{failure}");

    app.wait_for_new_run_after(app.hub.run_remedy("go back one release")).await;
    app.wait_for_rollback("2 was rolled back").await;
}
