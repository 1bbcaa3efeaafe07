//! The kinds of other projects, which are installed while the operator runs. Their controllers do not run here.

use super::*;

async fn install_crds(plane: &ControlPlane, kinds: &[&str]) {
    let crd = |kind: &&str| {
        let mut crd = schemaless_crd(kind);
        crd.metadata.annotations = Some([("api-approved.kubernetes.io".into(), "unapproved".into())].into());
        crd
    };
    plane.install(&Vec::from_iter(kinds.iter().map(crd))).await.unwrap();
}

#[tokio::test]
async fn argo_rollouts_and_deployment_configs_restart_and_keep_the_rest_of_their_template() {
    let fixture = ReloadFixture::new().await;
    fixture.set_config("ConfigMap/app", "one").await;
    let _operator = fixture.start_operator(&[]).await;
    install_crds(fixture.ns.plane, &["ArgoRollout", "DeploymentConfig"]).await;
    let mut template = pod_template(&["ConfigMap/app"]);
    template["spec"]["containers"].as_array_mut().unwrap().push(json!({ "name": "proxy", "newerField": 1 }));
    let auto = json!({ AUTO: "true" });
    let in_place = json!({ AUTO: "true", "reloader.stakater.com/rollout-strategy": "restart" });
    for (name, annotations) in
        [("ArgoRollout/web", &auto), ("DeploymentConfig/web", &auto), ("ArgoRollout/db", &in_place)]
    {
        let workload =
            json!({ "metadata": { "annotations": annotations }, "spec": { "template": template } });
        fixture.ns.create(name, workload).await;
        fixture.wait_for_ledger_page(name.trim_start_matches("Argo")).await;
    }

    let changed_at = jiff::Timestamp::now();
    fixture.set_config("ConfigMap/app", "two").await;
    let restarted =
        fixture.ns.wait_until("ArgoRollout/db", "restarted", |db| db["spec"]["restartAt"].is_string()).await;
    assert!(time(&restarted["spec"]["restartAt"]) > changed_at && restarted["spec"]["template"] == template);
    template["spec"]["containers"][0]["env"] =
        json!([{ "name": "STAKATER_APP_CONFIGMAP", "value": restarts::SHA1_OF_TWO }]);
    for name in ["ArgoRollout/web", "DeploymentConfig/web"] {
        fixture.ns.wait_until(name, "restarted", |web| web["spec"]["template"] == template).await;
    }
    fixture.catch_up().await;
    for name in ["ArgoRollout/web", "DeploymentConfig/web", "ArgoRollout/db"] {
        assert_eq!(fixture.ns.get(name).await["metadata"]["generation"], 2, "{name}");
    }
}

#[tokio::test]
async fn a_rotation_by_the_csi_driver_restarts_once_and_a_new_pods_own_versions_do_not() {
    let fixture = ReloadFixture::new().await;
    fixture.deploy("Deployment/web", json!({ AUTO: "true" }), &[]).await;
    let mount = |web: &mut Value| {
        let csi = json!({ "driver": "secrets-store.csi.k8s.io", "volumeAttributes": { "secretProviderClass": "vault" } });
        let pod = web.pointer_mut(POD).unwrap();
        pod["volumes"] = json!([{ "name": "secrets", "csi": csi }]);
        pod["containers"][0]["volumeMounts"] = json!([{ "name": "secrets", "mountPath": "/secrets" }]);
    };
    // The ReplicaSet of the first template must exist before the second.
    fixture
        .ns
        .wait_until("ReplicaSet", "one for each Deployment", |sets| sets.as_array().unwrap().len() == 2)
        .await;
    fixture.ns.edit("Deployment/web", mount).await;
    let _operator = fixture.start_operator(&[]).await;
    install_crds(fixture.ns.plane, &["SecretProviderClass", "SecretProviderClassPodStatus"]).await;
    fixture.ns.create("SecretProviderClass/vault", json!({})).await;
    let [first, second, third] = ["a", "b", "c"].map(|pod| format!("SecretProviderClassPodStatus/{pod}"));
    let mounted = |version: &str| json!({ "status": { "secretProviderClassName": "vault", "objects": [{ "id": "password", "version": version }] } });
    fixture.ns.create(&first, mounted("1")).await;
    fixture.ns.create(&second, mounted("1")).await;
    fixture.wait_for_ledger_page("Deployment/web").await;
    fixture.assert_restarts("web", 1).await;

    fixture.ns.patch(&first, mounted("2")).await;
    fixture.assert_restarts("web", 2).await;
    assert!(fixture.env_vars("Deployment/web").await[0].starts_with("STAKATER_VAULT_SECRETPROVIDERCLASS="));
    fixture.ns.patch(&second, mounted("2")).await;
    fixture.ns.create(&third, mounted("its own")).await;
    fixture.assert_restarts("web", 2).await;

    fixture.ns.patch(&third, mounted("3")).await;
    fixture.assert_restarts("web", 3).await;
    // The Pods with the earlier versions outlive the third Pod.
    fixture.ns.delete(&third).await;
    fixture.assert_restarts("web", 3).await;
}
