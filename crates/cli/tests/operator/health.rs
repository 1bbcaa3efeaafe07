//! HealthChecks of the class `kustomization`, and how a Rollout selects HealthChecks.

use serde_json::{Value, json};

use crate::support::*;

const CHECK: &str = "HealthCheck/web";

pub async fn create_pod(ns: &TestNamespace<'_>, ready: bool) {
    ns.create("Pod/web", json!({ "spec": { "containers": [{ "name": "web", "image": "web" }] } })).await;
    ns.set_status("Pod/web", pod_status(ready)).await;
}

pub fn pod_status(ready: bool) -> Value {
    let state =
        if ready { json!({ "running": {} }) } else { json!({ "waiting": { "reason": "CrashLoopBackOff" } }) };
    json!({
        "phase": "Running",
        "conditions": [{ "type": "Ready", "status": if ready { "True" } else { "False" }, "lastTransitionTime": now() }],
        "containerStatuses": [{ "name": "web", "image": "web", "imageID": "", "ready": ready, "restartCount": 0, "state": state }],
    })
}

#[tokio::test]
async fn a_check_follows_its_kustomization_and_each_object_in_it() {
    let ns = TestNamespace::on_shared_plane().await;
    ns.create_kustomization_check().await;
    let missing = ns.wait_for(CHECK, "/status/status", json!("Unhealthy")).await;
    assert!(missing["status"]["message"].as_str().unwrap().starts_with("Kustomization not found: "));
    ns.create_kustomization(&[]).await;
    let unobserved =
        "Kustomization pending: Kustomization generation is 1, but latest observed generation is -1";
    ns.wait_for(CHECK, "/status", json!({ "status": "Pending", "message": unobserved })).await;

    ns.create("Secret/web", json!({})).await;
    create_pod(&ns, true).await;
    ns.mark_applied("1", &["web__Pod", "absent_apps_Deployment"]).await;
    let message = format!("Pending resources: {}/absent (it does not exist)", ns.name);
    ns.wait_for(CHECK, "/status", json!({ "status": "Pending", "message": message })).await;
    ns.mark_applied("1", &["web__Pod", "web__Secret", "absent_batch_Job"]).await;
    ns.wait_for(CHECK, "/status/status", json!("Healthy")).await;
    ns.set_status("Pod/web", pod_status(false)).await;
    let message = format!("Unhealthy resources: {}/web (In CrashLoopBackOff: web)", ns.name);
    ns.wait_for(CHECK, "/status", json!({ "status": "Unhealthy", "message": message })).await;

    ns.mark_applied("1", &["a_b__Pod", "web_absent.test_Widget"]).await;
    let message = format!(
        "Errors: {0}_a_b__Pod (parse error: expected <namespace>_<name>_<group>_<kind>); {0}/web (get error: the cluster \
         does not serve Widget (absent.test/v1); install its CustomResourceDefinition)",
        ns.name
    );
    ns.wait_for(CHECK, "/status/message", json!(message)).await;
}

#[tokio::test]
async fn the_old_workloads_health_does_not_start_the_new_releases_bake() {
    let ns = TestNamespace::on_shared_plane().await;
    let fetched = async |revision: &str| {
        let artifact = json!({ "revision": revision, "digest": "sha256:a", "lastUpdateTime": now(), "path": "p", "url": "u" });
        ns.mark_ready("OCIRepository/web", json!({ "artifact": artifact })).await;
    };
    ns.create_oci_repository("web").await;
    ns.create_kustomization(&[]).await;
    ns.create_kustomization_check().await;
    create_pod(&ns, true).await;
    ns.mark_applied("1", &["web__Pod"]).await;
    ns.create_rollout(selecting_all_checks(json!({}))).await;
    ns.publish("1").await;
    ns.wait_for_bake_status("1", "Deploying").await;
    fetched("1").await;
    ns.wait_for_bake_status("1", "Succeeded").await;

    ns.publish("2").await;
    ns.wait_for_bake_status("2", "Deploying").await;
    ns.wait_for(
        CHECK,
        "/status/message",
        json!("Kustomization pending: OCIRepository web has not fetched its present tag"),
    )
    .await;
    fetched("2").await;
    ns.wait_for(CHECK, "/status/message", json!("Kustomization pending: revision 2 is not applied yet"))
        .await;
    ns.wait_for_bake_status("2", "Deploying").await;
    ns.mark_applied("2", &["web__Pod"]).await;
    ns.wait_for_bake_status("2", "Succeeded").await;
}

#[tokio::test]
async fn a_check_in_another_namespace_is_selected_and_reset_once_that_is_labelled() {
    let ns = TestNamespace::on_shared_plane().await;
    let elsewhere = TestNamespace::on_shared_plane().await;
    for owner in [&ns, &elsewhere] {
        owner.create(CHECK, json!({ "metadata": { "labels": { "app": "web" } } })).await;
        owner
            .set_status(CHECK, json!({ "status": "Unhealthy", "lastChangeTime": "2020-01-01T00:00:00Z" }))
            .await;
    }
    let namespaces = json!({ "matchLabels": { "watched-by": ns.name } });
    let selector =
        json!({ "selector": { "matchLabels": { "app": "web" } }, "namespaceSelector": namespaces });
    ns.create_rollout(json!({ "healthCheckSelector": selector })).await;
    ns.publish("1").await;
    ns.wait_for_event("NoHealthChecksMatched", "").await;

    let labels = json!({ "metadata": { "labels": namespaces["matchLabels"] } });
    elsewhere.patch(&format!("Namespace/{}", elsewhere.name), labels).await;
    elsewhere.report_after_reset("Unhealthy").await;
    assert!(
        ns.wait_for_condition("Rollout/web", "DeploymentBlocked", "True UnhealthyHealthChecks")
            .await
            .contains(&elsewhere.name)
    );
    assert_eq!(ns.get(CHECK).await["status"]["status"], "Unhealthy", "its own namespace is not added");
}
