//! Which namespaces and objects the role handles, and when it leaves them to another controller.

use super::*;

#[tokio::test]
async fn namespaces_and_objects_can_be_selected_and_ignored() {
    let fixture = ReloadFixture::new().await;
    let later = TestNamespace::on(fixture.ns.plane).await;
    let ignored = TestNamespace::on(fixture.ns.plane).await;
    let label = |value: Value| json!({ "metadata": { "labels": { "reload": value } } });
    let select = async |ns: &TestNamespace<'_>| {
        ns.patch(&format!("Namespace/{}", ns.name), label(fixture.ns.name.clone().into())).await
    };
    let change_all = async |value| {
        for ns in [&fixture.ns, &later, &ignored] {
            ns.set_config("ConfigMap/app", value).await;
            ns.set_config("Secret/app", value).await;
        }
    };
    change_all("one").await;
    for ns in [&fixture.ns, &later, &ignored] {
        ns.deploy("Deployment/web", json!({ AUTO: "true" }), &["ConfigMap/app", "Secret/app"]).await;
    }
    fixture.ns.patch("ConfigMap/app", label("never".into())).await;
    select(&fixture.ns).await;
    select(&ignored).await;
    let flags = [
        &*format!("--namespace-selector=reload={}", fixture.ns.name),
        &format!("--namespaces-to-ignore=kube-system,{}", ignored.name),
        "--resource-label-selector=reload notin (never)",
        "--resources-to-ignore=secrets",
    ]
    .map(String::from);
    let _operator = fixture
        .spawn(&fixture.ns.plane.kubeconfig_as(ACCOUNT).unwrap(), &flags.each_ref().map(String::as_str));
    fixture.wait_for_ledger_page("Deployment/marker").await;
    change_all("two").await;
    fixture.catch_up().await;
    select(&later).await;
    fixture
        .operator_ns
        .wait_until("ConfigMap", "a page of the namespace", |pages| pages.to_string().contains(&later.name))
        .await;
    fixture.catch_up().await;
    change_all("three").await;
    later
        .wait_for(
            "Deployment/web",
            POD,
            json!({ "containers": [{ "env": [{ "name": "STAKATER_APP_CONFIGMAP" }] }] }),
        )
        .await;
    fixture.catch_up().await;
    for (ns, generation) in [(&fixture.ns, 1), (&later, 2), (&ignored, 1)] {
        assert_eq!(ns.get("Deployment/web").await["metadata"]["generation"], generation);
    }
}

#[tokio::test]
async fn it_leaves_to_stakater_and_sveltos_what_is_theirs_and_makes_its_namespace() {
    let plane = ControlPlane::builder().crds(crds()).start().await.unwrap();
    let ns = TestNamespace::on(&plane).await;
    ns.grant_cluster_wide_watch().await;
    ns.deploy("Deployment/reloader-reloader", json!({}), &[]).await;
    ns.deploy("Deployment/sveltos-agent-manager", json!({ AUTO: "true" }), &["Secret/key"]).await;
    let cautious = Operator::spawn(plane.kubeconfig(), &["run"]);
    assert!(cautious.wait_for_log("reloader-reloader").await.contains("the role stays off"));
    let named = Operator::spawn(plane.kubeconfig(), &["run", "--roles=reload"]);
    named.wait_for_log("Reloader objects are left to Sveltos").await;
    TestNamespace::named(&plane, "fairlead".into())
        .wait_until("ConfigMap", "a page", |pages| pages.to_string().contains("Secret/key"))
        .await;
}

#[tokio::test]
async fn a_tenants_deployment_with_a_predecessors_name_turns_no_role_off() {
    let plane = ControlPlane::builder().crds(crds()).start().await.unwrap();
    apply_chart_rbac(&plane, "rollouts,reload,fleet", "").await;
    let tenant = TestNamespace::on(&plane).await;
    let other = TestNamespace::on(&plane).await;
    for name in ["rollout-controller-controller-manager", "sveltos-agent-manager", "reloader-reloader"] {
        tenant.deploy(&format!("Deployment/{name}"), json!({}), &[]).await;
    }
    for ns in [&tenant, &other] {
        ns.set_config("ConfigMap/app", "one").await;
        ns.deploy("Deployment/web", json!({ AUTO: "true" }), &["ConfigMap/app"]).await;
    }
    let flags = ["run", "--roles-if-vacant=rollouts,reload,fleet", "--reload-delay=0"];
    let operator = Operator::spawn(&plane.kubeconfig_as(ACCOUNT).unwrap(), &flags);
    assert!(operator.wait_for_log("is left to the Reloader").await.contains(&tenant.name));
    let operator_ns = TestNamespace::named(&plane, "fairlead".into());
    operator_ns.wait_until("ConfigMap", "a page", |pages| pages.to_string().contains("ConfigMap/app")).await;
    assert_eq!(operator.process.log().matches("the role is on").count(), 3);

    for ns in [&tenant, &other] {
        ns.set_config("ConfigMap/app", "two").await;
    }
    other.wait_for("Deployment/web", "/metadata/generation", json!(2)).await;
    assert_eq!(tenant.get("Deployment/web").await["metadata"]["generation"], 1);
}

#[tokio::test]
async fn the_role_ends_when_reloader_is_installed_and_begins_again_once_it_is_gone() {
    let plane = ControlPlane::builder().crds(crds()).start().await.unwrap();
    apply_chart_rbac(&plane, "reload", "").await;
    let ns = TestNamespace::on(&plane).await;
    ns.set_config("ConfigMap/app", "one").await;
    ns.deploy("Deployment/web", json!({ AUTO: "true" }), &["ConfigMap/app"]).await;
    let flags = [
        "run",
        "--roles-if-vacant=reload",
        "--reload-delay=0",
        "--leader-elect",
        "--health-addr=127.0.0.1:0",
        "--log-format=json",
    ];
    // Other projects' kinds are refused, as under an earlier release's rules.
    let is_built_in = |rule: &Value| {
        !rule["apiGroups"][0].as_str().unwrap().contains(".io")
            || ["sveltos", "subjectaccessreviews"].iter().any(|word| rule.to_string().contains(word))
    };
    ns.edit("ClusterRole/fairlead-reload", |role| role["rules"].as_array_mut().unwrap().retain(is_built_in))
        .await;
    let operator = Operator::spawn(&plane.kubeconfig_as(ACCOUNT).unwrap(), &flags);
    let readiness = format!("http://{}/readyz", listen_address(&operator, "probes").await);
    eventually("readiness", async || http_client().get(&readiness).send().await?.error_for_status()).await;
    let operator_ns = TestNamespace::named(&plane, "fairlead".into());
    operator_ns.wait_until("ConfigMap", "a page", |pages| pages.to_string().contains("ConfigMap/app")).await;

    ns.deploy("Deployment/reloader-reloader", json!({}), &[]).await;
    ns.grant_cluster_wide_watch().await;
    operator.wait_for_log("the role stays off").await;
    ns.set_config("ConfigMap/app", "two").await;
    ns.delete("Deployment/reloader-reloader").await;
    ns.wait_for("Deployment/web", "/metadata/generation", json!(2)).await;
    let log = operator.process.log();
    let (_, after) = log.split_once("that controller has been removed").unwrap();
    assert!(
        after.contains("the role is on")
            && log.matches("reloaded").count() == after.matches("reloaded").count(),
        "{log}"
    );
}

#[tokio::test]
async fn annotations_can_be_renamed() {
    let fixture = ReloadFixture::new().await;
    fixture
        .ns
        .patch("Deployment/marker", json!({ "metadata": { "annotations": { "example.test/auto": "true" } } }))
        .await;
    let objects = ["ConfigMap/used", "ConfigMap/ignored"];
    for object in objects {
        fixture.set_config(object, "one").await;
    }
    fixture
        .ns
        .patch(
            "ConfigMap/ignored",
            json!({ "metadata": { "annotations": { "example.test/ignore": "true" } } }),
        )
        .await;
    fixture.deploy("Deployment/web", json!({ "example.test/auto": "true" }), &objects).await;
    fixture.deploy("Deployment/old", json!({ AUTO: "true" }), &objects).await;
    let _operator = fixture
        .start_operator(&["--auto-annotation=example.test/auto", "--ignore-annotation=example.test/ignore"])
        .await;
    fixture.wait_for_ledger_page("Deployment/web").await;
    for object in objects {
        fixture.set_config(object, "two").await;
    }
    fixture.assert_restarts("web", 1).await;
    assert_eq!(fixture.env_vars("Deployment/web").await.len(), 1);
    fixture.assert_restarts("old", 0).await;
}
