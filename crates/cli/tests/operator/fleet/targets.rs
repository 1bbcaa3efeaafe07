//! Each kind of target and of release source, on the hub as a fleet of one.

use super::*;

/// Creates a namespace on the shared hub, with a FleetRollout of this target and release.
async fn hub_with_rollout(target: Value, release: Value) -> TestNamespace<'static> {
    let hub = TestNamespace::on(&shared_clusters().await.hub).await;
    hub.plane.apply(&hub.name, RELEASE_RBAC).await.unwrap();
    hub.create(ROLLOUT, json!({ "spec": { "release": release, "target": target, "gracePeriod": "2s" } }))
        .await;
    hub
}

#[tokio::test]
async fn a_stateful_set_and_a_daemon_set_follow_an_image_policy() {
    for kind in ["StatefulSet", "DaemonSet"] {
        let hub =
            hub_with_rollout(json!({ "kind": kind, "name": "web" }), json!({ "imagePolicy": "web" })).await;
        let workload = format!("{kind}/web");
        wait_for_phase(&hub, ROLLOUT, "Waiting", "the ImagePolicy web does not exist").await;
        hub.create_image_policy().await;
        hub.create(
            &workload,
            json!({ "spec": { "selector": { "matchLabels": { "a": "b" } }, "template": {
            "metadata": { "labels": { "a": "b" } },
            "spec": { "containers": [{ "name": "app", "image": "web:0" }] },
        } } }),
        )
        .await;
        hub.publish("1").await;
        assert_eq!(wait_for_phase(&hub, ROLLOUT, "Succeeded", "").await["version"], "1");
        let pods = hub.get("Pod").await;
        assert_eq!(pods.as_array().unwrap().len(), 1);
        assert_eq!(pods[0]["spec"]["containers"][0]["image"], json!("web:1"));
        hub.patch(ROLLOUT, json!({ "spec": { "release": { "version": "0.5" } } })).await;
        hub.publish("2").await;
        assert_eq!(wait_for_phase(&hub, ROLLOUT, "Succeeded", "0.5").await["version"], "0.5");
    }
}

#[tokio::test]
async fn a_registrys_highest_tag_is_released_and_a_shorter_list_never_downgrades() {
    let Some(registry) = Registry::start_anonymous().await else { return };
    for tag in ["latest", "1.0.9", "v1.0.63", "1.0.63-4-gabc123", "1.9.7.4460-abc"] {
        registry.push(tag, &[]).await;
    }
    let source = json!({ "image": registry.image(), "semver": ">=1.0.0", "interval": "1s" });
    let hub =
        hub_with_rollout(json!({ "kind": "Deployment", "name": "web" }), json!({ "registry": source })).await;
    create_workload_with_rbac(&hub, WEB).await;
    assert_eq!(wait_for_phase(&hub, ROLLOUT, "Succeeded", "").await["version"], "v1.0.63");
    assert!(
        hub.wait_for_condition(ROLLOUT, "ReleaseFound", "True Found")
            .await
            .contains("3 that are not major.minor.patch were skipped")
    );

    let tags = registry.scratch.path("images/docker/registry/v2/repositories/team/web/_manifests/tags");
    std::fs::remove_dir_all(tags.join("v1.0.63")).unwrap();
    let is_shorter =
        |rollout: &Value| rollout["status"]["conditions"].to_string().contains("1.0.9 is the highest");
    let status = hub.wait_until(ROLLOUT, "seen the shorter list", is_shorter).await["status"].take();
    assert_eq!([&status["release"], &status["run"]], ["v1.0.63", "web-1"]);

    // A release that was rolled back and withdrawn does not stand in the way of a lower one.
    registry.push("9.0.0", &[]).await;
    wait_for_phase(&hub, ROLLOUT, "Succeeded", "9.0.0").await;
    hub.patch("FleetRun/web-2", json!({ "spec": { "rollback": {} } })).await;
    wait_for_phase(&hub, ROLLOUT, "RolledBack", "").await;
    std::fs::remove_dir_all(tags.join("9.0.0")).unwrap();
    registry.push("1.1.0", &[]).await;
    wait_for_phase(&hub, ROLLOUT, "Succeeded", "1.1.0").await;
    drop(registry);
    hub.wait_for_condition(ROLLOUT, "ReleaseFound", "False SourceFailed").await;
    assert_eq!(image_tag(&hub, WEB).await, "1.1.0");
    assert_eq!(hub.get(ROLLOUT).await["status"]["phase"], json!("Succeeded"));
}

#[tokio::test]
async fn an_oci_repository_is_healthy_only_once_its_kustomizations_have_applied_the_new_revision() {
    let hub =
        hub_with_rollout(json!({ "kind": "OCIRepository", "name": "web" }), json!({ "version": "1" })).await;
    hub.patch(ROLLOUT, json!({ "spec": { "paused": true } })).await;
    hub.create_oci_repository("web").await;
    hub.create_kustomization(&[]).await;
    hub.patch("OCIRepository/web", json!({ "spec": { "ref": { "tag": "0", "semver": "0.x" } } })).await;
    hub.patch(ROLLOUT, json!({ "spec": { "paused": false } })).await;
    wait_for_phase(&hub, ROLLOUT, "Waiting", "has spec.ref.semver, which outranks the tag").await;

    let fetch = async |revision: &str| {
        let artifact = json!({ "revision": revision, "digest": "sha256:0", "path": "p", "url": "u", "lastUpdateTime": now() });
        hub.mark_ready("OCIRepository/web", json!({ "artifact": artifact })).await;
    };
    hub.mark_applied("0@sha256:0", &[]).await;
    hub.patch("OCIRepository/web", json!({ "spec": { "ref": { "semver": null } } })).await;
    fetch("0@sha256:0").await;
    hub.wait_for("OCIRepository/web", "/spec/ref", json!({ "tag": "1" })).await;
    wait_for_phase(&hub, ROLLOUT, "Progressing", "OCIRepository web has not fetched its present tag").await;
    fetch("1@sha256:1").await;
    wait_for_phase(&hub, ROLLOUT, "Progressing", "Kustomization web: revision 1@sha256:1 is not applied yet")
        .await;
    hub.mark_applied("1@sha256:1", &["web_apps_Deployment", "key__Secret"]).await;
    wait_for_phase(&hub, ROLLOUT, "Progressing", "Deployment web: it does not exist").await;
    create_workload_with_rbac(&hub, WEB).await;
    wait_for_phase(&hub, ROLLOUT, "Succeeded", "").await;

    hub.patch("Kustomization/web", json!({ "spec": { "suspend": true } })).await;
    hub.patch(ROLLOUT, json!({ "spec": { "release": { "version": "2" } } })).await;
    wait_for_phase(&hub, ROLLOUT, "Waiting", "Kustomization web is suspended").await;
    hub.patch("Kustomization/web", json!({ "spec": { "suspend": false } })).await;
    hub.mark_applied("1@sha256:1", &["web_apps_Deployment"]).await;
    hub.wait_for("OCIRepository/web", "/spec/ref", json!({ "tag": "2" })).await;

    // Flux applies it, and then waits for its health.
    fetch("2@sha256:2").await;
    let containers = json!([{ "name": "app", "image": "web:2-bad-hub" }]);
    hub.patch(WEB, json!({ "spec": { "template": { "spec": { "containers": containers } } } })).await;
    let generation = hub.get("Kustomization/web").await["metadata"]["generation"].take();
    let conditions = ["Ready", "Healthy"].map(|name| {
        json!({ "type": name, "status": "Unknown", "reason": "Progressing", "message": "", "observedGeneration": generation, "lastTransitionTime": now() })
    });
    hub.set_status(
        "Kustomization/web",
        json!({ "lastAttemptedRevision": "2@sha256:2", "conditions": conditions }),
    )
    .await;
    wait_for_phase(&hub, ROLLOUT, "RollingBack", "with code 1").await;
}

#[tokio::test]
async fn a_workload_that_is_scaled_to_zero_verifies_nothing_and_a_missing_source_is_not_ready() {
    let hub = TestNamespace::on(&shared_clusters().await.hub).await;
    create_workload_with_rbac(&hub, WEB).await;
    hub.patch(WEB, json!({ "spec": { "replicas": 0 } })).await;
    let spec = json!({ "release": { "version": "1" }, "target": { "kind": "Deployment", "name": "web" }, "gracePeriod": "1s" });
    hub.create(ROLLOUT, json!({ "spec": spec })).await;
    wait_for_phase(&hub, ROLLOUT, "Progressing", "is scaled to zero").await;
    hub.patch(WEB, json!({ "spec": { "replicas": 1 } })).await;
    wait_for_phase(&hub, ROLLOUT, "Succeeded", "").await;
    hub.patch(ROLLOUT, json!({ "spec": { "release": { "version": null, "imagePolicy": "absent" } } })).await;
    wait_for_phase(&hub, ROLLOUT, "Waiting", "the ImagePolicy absent does not exist").await;
}

#[tokio::test]
async fn a_kustomizations_variable_is_set_and_removed_again_and_an_object_without_status_is_pending() {
    let hub = TestNamespace::on(&shared_clusters().await.hub).await;
    hub.plane.apply(&hub.name, RELEASE_RBAC).await.unwrap();
    hub.create_image_policy().await;
    hub.create_kustomization(&[]).await;
    hub.mark_applied("0", &[]).await;
    let target = json!({ "kind": "Kustomization", "name": "web", "variable": "VERSION" });
    hub.create(
        ROLLOUT,
        json!({ "spec": { "release": { "version": "1" }, "target": target, "gracePeriod": "1s" } }),
    )
    .await;
    let variables = "/spec/postBuild/substitute";
    hub.wait_for("Kustomization/web", variables, json!({ "OTHER": "kept", "VERSION": "1" })).await;
    wait_for_phase(&hub, ROLLOUT, "Progressing", "generation is 2, but latest observed generation is 1")
        .await;

    hub.create("RolloutGate/new", json!({ "spec": { "rolloutRef": { "name": "none" } } })).await;
    let entries = json!([{ "id": format!("{}_new_kuberik.com_RolloutGate", hub.name), "v": "v1alpha1" }]);
    hub.mark_ready("Kustomization/web", json!({ "inventory": { "entries": entries } })).await;
    let status = wait_for_phase(&hub, ROLLOUT, "Waiting", "may not get rolloutgates").await;
    hub.plane.apply("", suggested_rbac(&status)).await.unwrap();
    wait_for_phase(&hub, ROLLOUT, "Progressing", "RolloutGate new: it has no status yet").await;

    hub.patch("FleetRun/web-1", json!({ "spec": { "rollback": {} } })).await;
    hub.wait_for("Kustomization/web", variables, json!({ "OTHER": "kept", "VERSION": null })).await;
    hub.mark_applied("0", &[]).await;
    wait_for_phase(&hub, ROLLOUT, "RolledBack", "").await;
}

#[tokio::test]
async fn a_source_holds_at_a_cluster_that_runs_a_newer_tag_and_a_named_version_goes_ahead() {
    let hub = TestNamespace::on(&shared_clusters().await.hub).await;
    create_workload_with_rbac(&hub, WEB).await;
    hub.edit(WEB, |web| *web.pointer_mut(IMAGE).unwrap() = "web:v2.0-hotfix".into()).await;
    hub.create_image_policy().await;
    hub.publish("1.9.0").await;
    let target = json!({ "kind": "Deployment", "name": "web" });
    hub.create(
        ROLLOUT,
        json!({ "spec": { "release": { "imagePolicy": "web" }, "target": target, "gracePeriod": "1s" } }),
    )
    .await;
    wait_for_phase(&hub, ROLLOUT, "Waiting", "runs v2.0-hotfix, which is newer than 1.9.0").await;
    hub.wait_for_condition(ROLLOUT, "Stalled", "True Downgrade").await;
    assert_eq!(image_tag(&hub, WEB).await, "v2.0-hotfix");
    hub.run_remedy("go back on purpose").await;
    wait_for_phase(&hub, ROLLOUT, "Succeeded", "1.9.0").await;
}

#[tokio::test]
async fn a_field_that_argo_cd_or_helm_manages_is_written_only_with_take_over() {
    for manager in ["argocd-controller", "helm", "helm-controller"] {
        let hub = TestNamespace::on(&shared_clusters().await.hub).await;
        create_workload_with_rbac(&hub, WEB).await;
        let containers = json!([{ "name": "app", "image": "web:0.1" }]);
        hub.patch_as(
            manager,
            WEB,
            json!({ "spec": { "template": { "spec": { "containers": containers } } } }),
        )
        .await;
        let target = json!({ "kind": "Deployment", "name": "web" });
        hub.create(
            ROLLOUT,
            json!({ "spec": { "release": { "version": "1" }, "target": target, "gracePeriod": "1s" } }),
        )
        .await;
        wait_for_phase(&hub, ROLLOUT, "Waiting", &format!("{manager} manages the field")).await;
        assert_eq!(image_tag(&hub, WEB).await, "0.1");
        hub.patch(ROLLOUT, json!({ "spec": { "target": { "takeOver": true } } })).await;
        assert_eq!(wait_for_phase(&hub, ROLLOUT, "Succeeded", "").await["run"], "web-1");
    }
}

#[tokio::test]
async fn a_digest_that_cannot_be_found_or_a_partition_holds_the_first_write() {
    let hub = TestNamespace::on(&shared_clusters().await.hub).await;
    let workload = "StatefulSet/web";
    create_workload_with_rbac(&hub, workload).await;
    let pinned = format!("127.0.0.1:{}/web:0@sha256:{}", free_port().unwrap(), "0".repeat(64));
    hub.edit(workload, |web| *web.pointer_mut(IMAGE).unwrap() = pinned.clone().into()).await;
    let target = json!({ "kind": "StatefulSet", "name": "web" });
    hub.create(ROLLOUT, json!({ "spec": { "release": { "version": "1" }, "target": target } })).await;
    wait_for_phase(&hub, ROLLOUT, "Waiting", "/web:1 cannot be found").await;
    hub.patch(
        workload,
        json!({ "spec": { "replicas": 3, "updateStrategy": { "rollingUpdate": { "partition": 1 } } } }),
    )
    .await;
    wait_for_phase(&hub, ROLLOUT, "Waiting", "has a partition").await;
    assert_eq!(hub.get(workload).await.pointer(IMAGE), Some(&json!(pinned)));
}

#[tokio::test]
async fn one_message_before_the_first_write_has_every_right_that_the_run_and_its_rollback_need() {
    let hub = TestNamespace::on(&shared_clusters().await.hub).await;
    let elsewhere = TestNamespace::on(&shared_clusters().await.hub).await;
    hub.plane.apply(&hub.name, RELEASE_RBAC).await.unwrap();
    for name in [WEB, "StatefulSet/web"] {
        create_workload(&elsewhere, name).await;
    }
    hub.create_kustomization(&[]).await;
    hub.patch("Kustomization/web", json!({ "spec": { "wait": true } })).await;
    let entries = ["apps_Deployment", "apps_StatefulSet", "_ConfigMap", "_PersistentVolumeClaim"]
        .map(|kind| json!({ "id": format!("{}_web_{kind}", elsewhere.name), "v": "v1" }));
    hub.mark_ready("Kustomization/web", json!({ "inventory": { "entries": entries } })).await;
    let target = json!({ "kind": "Kustomization", "name": "web", "variable": "VERSION" });
    hub.create(ROLLOUT, json!({ "spec": { "release": { "version": "1" }, "target": target } })).await;

    let status = wait_for_phase(&hub, ROLLOUT, "Waiting", "may not").await;
    let manifests = suggested_rbac(&status);
    let role: Value = serde_saphyr::from_str(manifests.split("---").next().unwrap()).unwrap();
    let rules =
        role["rules"].as_array().unwrap().iter().map(|rule| json!([rule["resources"][0], rule["verbs"]]));
    let expected = json!([
        ["persistentvolumeclaims", ["get"]],
        ["pods", ["delete", "list", "watch"]],
        ["controllerrevisions", ["list"]],
        ["deployments", ["get", "patch"]],
        ["replicasets", ["list"]],
        ["statefulsets", ["get", "patch"]],
    ]);
    assert_eq!(Value::from_iter(rules), expected);
    assert_eq!(
        hub.get("Kustomization/web").await["spec"]["postBuild"]["substitute"],
        json!({ "OTHER": "kept" })
    );
    hub.plane.apply("", manifests).await.unwrap();
    hub.wait_for("Kustomization/web", "/spec/postBuild/substitute/VERSION", json!("1")).await;
}
