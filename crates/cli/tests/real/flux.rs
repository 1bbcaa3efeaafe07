//! Releases through Flux's own controllers, with their default feature gates.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{app::*, testbed::*};

fn variable_target(name: &str) -> Value {
    json!({ "target": { "kind": "Kustomization", "name": "web", "variable": name } })
}

fn repository_target() -> Value {
    json!({ "target": { "kind": "OCIRepository", "name": "web" } })
}

/// Objects that an ordinary application has, and that the default release account may not read.
/// Flux lists the Job after it is gone.
fn ordinary_objects(app: &App<'_>, image: &str) -> [Value; 3] {
    let metadata = json!({ "name": "web", "namespace": app.member.name });
    let pod = json!({ "restartPolicy": "Never", "containers": [{ "name": "migrate", "image": image }] });
    let job = json!({ "ttlSecondsAfterFinished": 0, "template": { "spec": pod } });
    [
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata }),
        json!({ "apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": { "ports": [{ "port": 80 }] } }),
        json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": job }),
    ]
}

/// Flux applies a workload that takes its tag from the variable `TAG`.
async fn with_variable(workload: &str, container: Value, wait: bool) -> Option<App<'static>> {
    let app = App::new(testbed_with_flux().await?).await;
    let mut objects = ordinary_objects(&app, &app.push("migrate", "true").await).to_vec();
    objects.push(app.manifest(workload, "${TAG}", container));
    app.push_manifests("1", &objects).await;
    app.deploy_with_flux(json!({ "wait": wait, "postBuild": { "substitute": { "TAG": "1" } } })).await;
    Some(app)
}

/// Flux applies a Deployment whose tag is in the manifests.
async fn with_artifact() -> Option<App<'static>> {
    let app = App::new(testbed_with_flux().await?).await;
    for tag in ["1", "2"] {
        app.push_manifests(tag, &[app.manifest(WEB, tag, with_readiness())]).await;
    }
    app.deploy_with_flux(json!({ "wait": true })).await;
    Some(app)
}

/// Checks that the bad Pods are replaced. Flux alone would wait for 9.5 minutes, which is longer than the test waits.
async fn assert_prompt_rollback(app: &App<'_>, cause: &str) {
    app.wait_for_message("is being reverted").await;
    let began = Timestamp::now();
    app.wait_for_pods("no bad Pod", |pods| pods.iter().all(|pod| tag_of(pod) == "1")).await;
    println!("the bad Pods were gone after {:#}", began.duration_until(Timestamp::now()));
    app.wait_for_rollback(cause).await;
    app.member.wait_for_condition("Kustomization/web", "Ready", "True ReconciliationSucceeded").await;
}

#[tokio::test]
async fn a_variable_ships_a_good_release_and_undoes_a_bad_one() {
    let Some(app) = with_variable(WEB, json!({}), false).await else { return };
    app.push("2", SERVE).await;
    app.create_rollout("2", variable_target("TAG")).await;
    app.wait_until_verified().await;
    app.push("3", "sleep 5; exit 1").await;
    app.hub.patch(ROLLOUT, json!({ "spec": { "release": { "version": "3" } } })).await;
    app.wait_for_end("RolledBack", "with code 1").await;
    app.assert_runs_only("2").await;
}

#[tokio::test]
async fn a_crash_is_rolled_back_while_flux_waits_for_it() {
    let Some(app) = with_variable(WEB, with_readiness(), true).await else { return };
    app.push("2", "exit 1").await;
    app.create_rollout("2", variable_target("TAG")).await;
    assert_prompt_rollback(&app, "with code 1").await;
    let managers = app.member.get(WEB).await["metadata"]["managedFields"].to_string();
    assert!(!managers.contains("fairlead"), "{managers}");
}

#[tokio::test]
async fn a_crash_in_a_stateful_set_is_rolled_back_while_flux_waits_for_it() {
    let Some(app) = with_variable("StatefulSet/web", with_readiness(), true).await else { return };
    app.push("2", "exit 1").await;
    app.create_rollout("2", variable_target("TAG")).await;
    assert_prompt_rollback(&app, "with code 1").await;
}

#[tokio::test]
async fn a_stateful_set_or_a_daemon_set_that_never_gets_ready_is_rolled_back_while_flux_waits_for_it() {
    let roll_back = async |workload| {
        let Some(app) = with_variable(workload, with_readiness(), true).await else { return };
        app.push("2", "sleep 9999").await;
        let mut spec = variable_target("TAG");
        spec["timeout"] = "60s".into();
        app.create_rollout("2", spec).await;
        assert_prompt_rollback(&app, "is not ready").await;
    };
    tokio::join!(roll_back("StatefulSet/web"), roll_back("DaemonSet/web"));
}

#[tokio::test]
async fn a_stateful_set_that_recovers_after_flux_has_given_up_on_it_passes() {
    let Some(app) = with_variable("StatefulSet/web", with_readiness(), true).await else { return };
    app.push("2", &format!("{}; {SERVE}", on_first_starts(2, "exit 1"))).await;
    app.create_rollout("2", variable_target("TAG")).await;
    app.member.wait_for_condition("Kustomization/web", "Ready", "False HealthCheckFailed").await;
    app.wait_until_verified().await;
}

#[tokio::test]
async fn a_rollback_leaves_the_template_of_a_workload_that_the_release_did_not_change() {
    let Some(testbed) = testbed_with_flux().await else { return };
    let app = App::new(testbed).await;
    let mut database = app.manifest("Deployment/database", "1", with_readiness());
    database["metadata"]["labels"] = json!({ "release": "v${TAG}" });
    database["spec"]["template"]["metadata"]["annotations"] = json!({ "schema": "v${SCHEMA}" });
    app.push_manifests("1", &[app.manifest(WEB, "${TAG}", with_readiness()), database]).await;
    app.deploy_with_flux(
        json!({ "wait": true, "postBuild": { "substitute": { "TAG": "1", "SCHEMA": "15" } } }),
    )
    .await;
    app.member
        .patch("Kustomization/web", json!({ "spec": { "postBuild": { "substitute": { "SCHEMA": "16" } } } }))
        .await;
    app.kubectl("wait Kustomization/web --timeout=5m --for=jsonpath={.status.observedGeneration}=2").await;

    app.push("2", "exit 1").await;
    app.create_rollout("2", variable_target("TAG")).await;
    app.wait_for_restarts(1).await;
    // The database is incomplete while the release is rolled back.
    app.kubectl("exec Deployment/database -- /bin/busybox rm /www/ready").await;
    app.wait_for_message("is being reverted").await;
    app.wait_for_pods("no bad Pod", |pods| pods.iter().all(|pod| tag_of(pod) == "1")).await;
    app.kubectl("exec Deployment/database -- /bin/busybox touch /www/ready").await;
    app.wait_for_rollback("with code 1").await;
    let annotations = app.member.get("Deployment/database").await["metadata"]["annotations"].take();
    assert_eq!(annotations["deployment.kubernetes.io/revision"], "2");
}

#[tokio::test]
async fn a_crash_in_a_new_artifact_is_rolled_back_while_flux_waits_for_it() {
    let Some(app) = with_artifact().await else { return };
    app.push("2", "exit 1").await;
    app.create_rollout("2", repository_target()).await;
    assert_prompt_rollback(&app, "with code 1").await;
}

#[tokio::test]
async fn a_good_artifact_bakes_while_flux_reconciles_again_and_again() {
    let Some(app) = with_artifact().await else { return };
    app.member.patch("Kustomization/web", json!({ "spec": { "interval": "3s" } })).await;
    app.push("2", SERVE).await;
    let mut spec = repository_target();
    spec["waves"] = with_bake("20s")["waves"].take();
    app.create_rollout("2", spec).await;
    app.wait_until_verified().await;
}

#[tokio::test]
async fn a_tag_that_does_not_exist_fails_in_fluxs_words() {
    let Some(app) = with_artifact().await else { return };
    app.create_rollout("3", repository_target()).await;
    app.wait_for_rollback("oslo: OCIRepository web: OCIArtifactPullFailed: ").await;
}

#[tokio::test]
async fn a_manifest_that_the_cluster_refuses_fails_in_fluxs_words() {
    let Some(app) = with_artifact().await else { return };
    let mut deployment = app.manifest(WEB, "2", json!({}));
    deployment["spec"]["replicas"] = (-1).into();
    app.push_manifests("2", &[deployment]).await;
    app.create_rollout("2", repository_target()).await;
    app.wait_for_rollback("must be greater than or equal to 0").await;
}

#[tokio::test]
async fn a_variable_that_nothing_uses_holds_the_run_until_it_is_corrected() {
    let Some(app) = with_variable(WEB, json!({}), false).await else { return };
    app.push("2", SERVE).await;
    app.create_rollout("2", variable_target("TGA")).await;
    assert_eq!(app.wait_for_message("nothing uses the variable TGA").await["phase"], "Waiting");

    // A commit changes what Flux builds, and the variable has no part in that.
    let mut deployment = app.manifest(WEB, "${TAG}", json!({}));
    deployment["spec"]["template"]["metadata"]["labels"]["commit"] = "next".into();
    app.push_manifests("next", &[deployment]).await;
    app.member.patch("OCIRepository/web", json!({ "spec": { "ref": { "tag": "next" } } })).await;
    app.wait_for_pods("the commit's Pod alone", |pods| {
        pods.len() == 1 && pods[0]["metadata"]["labels"]["commit"] == "next"
    })
    .await;
    app.wait_for_message("nothing uses the variable TGA").await;
    app.hub.patch(ROLLOUT, json!({ "spec": variable_target("TAG") })).await;
    app.wait_until_verified().await;
}

#[tokio::test]
async fn an_image_that_flux_applies_is_written_only_with_take_over() {
    let Some(app) = with_artifact().await else { return };
    app.push("2", SERVE).await;
    app.create_rollout("2", json!({})).await;
    assert_eq!(app.wait_for_message("kustomize-controller manages the field").await["phase"], "Waiting");
    assert_eq!(app.member.get(WEB).await["metadata"]["generation"], 1);
    app.hub.patch(ROLLOUT, json!({ "spec": { "target": { "takeOver": true } } })).await;
    app.wait_until_verified().await;
}

#[tokio::test]
async fn a_pod_that_loses_readiness_after_the_run_is_reported_although_flux_notices_nothing() {
    let Some(app) = with_variable(WEB, with_readiness(), false).await else { return };
    crate::post_run::assert_lost_readiness_is_reported(&app, variable_target("TAG")).await;
}
