//! The kinds of other projects, which are installed while the operator runs. Their controllers do not run here.

use super::*;

async fn install(plane: &ControlPlane, kinds: &[&str]) {
    let definition = |kind: &&str| {
        let resource = resource(kind);
        let schema =
            json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } });
        let annotations = json!({ "api-approved.kubernetes.io": "unapproved" });
        let definition = json!({
            "metadata": { "name": format!("{}.{}", resource.plural, resource.group), "annotations": annotations },
            "spec": {
                "group": resource.group, "scope": "Namespaced", "names": { "kind": resource.kind, "plural": resource.plural },
                "versions": [{ "name": resource.version, "served": true, "storage": true, "schema": schema }],
            },
        });
        serde_json::from_value(definition).unwrap()
    };
    plane.install(&Vec::from_iter(kinds.iter().map(definition))).await.unwrap();
}

#[tokio::test]
async fn argo_rollouts_and_deployment_configs_restart_and_keep_the_rest_of_their_template() {
    let shop = Shop::open().await;
    shop.set("ConfigMap/app", "one").await;
    let _operator = shop.operator(&[]).await;
    install(shop.space.plane, &["ArgoRollout", "DeploymentConfig"]).await;
    let mut template = pod_template(&["ConfigMap/app"]);
    template["spec"]["containers"].as_array_mut().unwrap().push(json!({ "name": "proxy", "newerField": 1 }));
    let auto = json!({ AUTO: "true" });
    let in_place = json!({ AUTO: "true", "reloader.stakater.com/rollout-strategy": "restart" });
    for (name, annotations) in
        [("ArgoRollout/web", &auto), ("DeploymentConfig/web", &auto), ("ArgoRollout/db", &in_place)]
    {
        let workload =
            json!({ "metadata": { "annotations": annotations }, "spec": { "template": template } });
        shop.space.create(name, workload).await;
        shop.recorded(name.trim_start_matches("Argo")).await;
    }

    let changed_at = jiff::Timestamp::now();
    shop.set("ConfigMap/app", "two").await;
    let restarted =
        shop.space.until("ArgoRollout/db", "restarted", |db| db["spec"]["restartAt"].is_string()).await;
    assert!(time(&restarted["spec"]["restartAt"]) > changed_at && restarted["spec"]["template"] == template);
    template["spec"]["containers"][0]["env"] =
        json!([{ "name": "STAKATER_APP_CONFIGMAP", "value": restarts::TWO }]);
    for name in ["ArgoRollout/web", "DeploymentConfig/web"] {
        shop.space.until(name, "restarted", |web| web["spec"]["template"] == template).await;
    }
    shop.catch_up().await;
    for name in ["ArgoRollout/web", "DeploymentConfig/web", "ArgoRollout/db"] {
        assert_eq!(shop.space.get(name).await["metadata"]["generation"], 2, "{name}");
    }
}

#[tokio::test]
async fn a_rotation_by_the_csi_driver_restarts_once_and_a_new_pods_own_versions_do_not() {
    let shop = Shop::open().await;
    shop.deploy("Deployment/web", json!({ AUTO: "true" }), &[]).await;
    let mount = |web: &mut Value| {
        let csi = json!({ "driver": "secrets-store.csi.k8s.io", "volumeAttributes": { "secretProviderClass": "vault" } });
        let pod = web.pointer_mut(POD).unwrap();
        pod["volumes"] = json!([{ "name": "secrets", "csi": csi }]);
        pod["containers"][0]["volumeMounts"] = json!([{ "name": "secrets", "mountPath": "/secrets" }]);
    };
    // The ReplicaSet of the first template must exist before the second.
    shop.space
        .until("ReplicaSet", "one for each Deployment", |sets| sets.as_array().unwrap().len() == 2)
        .await;
    shop.space.edit("Deployment/web", mount).await;
    let _operator = shop.operator(&[]).await;
    install(shop.space.plane, &["SecretProviderClass", "SecretProviderClassPodStatus"]).await;
    shop.space.create("SecretProviderClass/vault", json!({})).await;
    let [first, second, third] = ["a", "b", "c"].map(|pod| format!("SecretProviderClassPodStatus/{pod}"));
    let mounted = |version: &str| json!({ "status": { "secretProviderClassName": "vault", "objects": [{ "id": "password", "version": version }] } });
    shop.space.create(&first, mounted("1")).await;
    shop.space.create(&second, mounted("1")).await;
    shop.recorded("Deployment/web").await;
    shop.restarted("web", 1).await;

    shop.space.patch(&first, mounted("2")).await;
    shop.restarted("web", 2).await;
    assert!(shop.variables("Deployment/web").await[0].starts_with("STAKATER_VAULT_SECRETPROVIDERCLASS="));
    shop.space.patch(&second, mounted("2")).await;
    shop.space.create(&third, mounted("its own")).await;
    shop.restarted("web", 2).await;

    shop.space.patch(&third, mounted("3")).await;
    shop.restarted("web", 3).await;
    // The Pods with the earlier versions outlive it.
    shop.space.delete(&third).await;
    shop.restarted("web", 3).await;
}
