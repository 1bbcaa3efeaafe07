use super::*;

#[tokio::test]
async fn namespaces_and_objects_can_be_selected_and_ignored() {
    let shop = Shop::open().await;
    let later = Space::on(shop.space.plane).await;
    let ignored = Space::on(shop.space.plane).await;
    let label = |value: Value| json!({ "metadata": { "labels": { "reload": value } } });
    let select = async |space: &Space<'_>| {
        space.patch(&format!("Namespace/{}", space.name), label(shop.space.name.clone().into())).await
    };
    let change_all = async |value| {
        for space in [&shop.space, &later, &ignored] {
            space.configure("ConfigMap/app", value).await;
            space.configure("Secret/app", value).await;
        }
    };
    change_all("one").await;
    for space in [&shop.space, &later, &ignored] {
        space.deploy("Deployment/web", json!({ AUTO: "true" }), &["ConfigMap/app", "Secret/app"]).await;
    }
    shop.space.patch("ConfigMap/app", label("never".into())).await;
    select(&shop.space).await;
    select(&ignored).await;
    let flags = [
        &*format!("--namespace-selector=reload={}", shop.space.name),
        &format!("--namespaces-to-ignore=kube-system,{}", ignored.name),
        "--resource-label-selector=reload notin (never)",
        "--resources-to-ignore=secrets",
    ]
    .map(String::from);
    let _operator =
        shop.spawn(&shop.space.plane.kubeconfig_as(ACCOUNT).unwrap(), &flags.each_ref().map(String::as_str));
    shop.recorded("Deployment/marker").await;
    change_all("two").await;
    shop.catch_up().await;
    select(&later).await;
    shop.home
        .until("ConfigMap", "a page of the namespace", |pages| pages.to_string().contains(&later.name))
        .await;
    shop.catch_up().await;
    change_all("three").await;
    later
        .expect(
            "Deployment/web",
            POD,
            json!({ "containers": [{ "env": [{ "name": "STAKATER_APP_CONFIGMAP" }] }] }),
        )
        .await;
    shop.catch_up().await;
    for (space, generation) in [(&shop.space, 1), (&later, 2), (&ignored, 1)] {
        assert_eq!(space.get("Deployment/web").await["metadata"]["generation"], generation);
    }
}

#[tokio::test]
async fn it_leaves_to_stakater_and_sveltos_what_is_theirs_and_makes_its_namespace() {
    let plane = ControlPlane::builder().crds(crds()).start().await.unwrap();
    let space = Space::on(&plane).await;
    space.let_watch_everything().await;
    space.deploy("Deployment/reloader-reloader", json!({}), &[]).await;
    space.deploy("Deployment/sveltos-agent-manager", json!({ AUTO: "true" }), &["Secret/key"]).await;
    let cautious = Operator::spawn(plane.kubeconfig(), &["run"]);
    assert!(cautious.logs("reloader-reloader").await.contains("the role stays off"));
    let named = Operator::spawn(plane.kubeconfig(), &["run", "--roles=reload"]);
    named.logs("Reloader objects are left to Sveltos").await;
    Space::named(&plane, "fairlead".into())
        .until("ConfigMap", "a page", |pages| pages.to_string().contains("Secret/key"))
        .await;
}

#[tokio::test]
async fn a_tenants_deployment_with_a_predecessors_name_turns_no_role_off() {
    let plane = ControlPlane::builder().crds(crds()).start().await.unwrap();
    grant(&plane, "rollouts,reload,fleet", "").await;
    let tenant = Space::on(&plane).await;
    let shop = Space::on(&plane).await;
    for name in ["rollout-controller-controller-manager", "sveltos-agent-manager", "reloader-reloader"] {
        tenant.deploy(&format!("Deployment/{name}"), json!({}), &[]).await;
    }
    for space in [&tenant, &shop] {
        space.configure("ConfigMap/app", "one").await;
        space.deploy("Deployment/web", json!({ AUTO: "true" }), &["ConfigMap/app"]).await;
    }
    let flags = ["run", "--roles-if-vacant=rollouts,reload,fleet", "--reload-delay=0"];
    let operator = Operator::spawn(&plane.kubeconfig_as(ACCOUNT).unwrap(), &flags);
    assert!(operator.logs("is left to the Reloader").await.contains(&tenant.name));
    let home = Space::named(&plane, "fairlead".into());
    home.until("ConfigMap", "a page", |pages| pages.to_string().contains("ConfigMap/app")).await;
    assert_eq!(operator.process.log().matches("the role is on").count(), 3);

    for space in [&tenant, &shop] {
        space.configure("ConfigMap/app", "two").await;
    }
    shop.expect("Deployment/web", "/metadata/generation", json!(2)).await;
    assert_eq!(tenant.get("Deployment/web").await["metadata"]["generation"], 1);
}

#[tokio::test]
async fn the_role_ends_when_reloader_is_installed_and_begins_again_once_it_is_gone() {
    let plane = ControlPlane::builder().crds(crds()).start().await.unwrap();
    grant(&plane, "reload", "").await;
    let space = Space::on(&plane).await;
    space.configure("ConfigMap/app", "one").await;
    space.deploy("Deployment/web", json!({ AUTO: "true" }), &["ConfigMap/app"]).await;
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
    space
        .edit("ClusterRole/fairlead-reload", |role| role["rules"].as_array_mut().unwrap().retain(is_built_in))
        .await;
    let operator = Operator::spawn(&plane.kubeconfig_as(ACCOUNT).unwrap(), &flags);
    let readiness = format!("http://{}/readyz", address(&operator, "probes").await);
    eventually("readiness", async || http_client().get(&readiness).send().await?.error_for_status()).await;
    let home = Space::named(&plane, "fairlead".into());
    home.until("ConfigMap", "a page", |pages| pages.to_string().contains("ConfigMap/app")).await;

    space.deploy("Deployment/reloader-reloader", json!({}), &[]).await;
    space.let_watch_everything().await;
    operator.logs("the role stays off").await;
    space.configure("ConfigMap/app", "two").await;
    space.delete("Deployment/reloader-reloader").await;
    space.expect("Deployment/web", "/metadata/generation", json!(2)).await;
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
    let shop = Shop::open().await;
    shop.space
        .patch("Deployment/marker", json!({ "metadata": { "annotations": { "example.test/auto": "true" } } }))
        .await;
    let objects = ["ConfigMap/used", "ConfigMap/ignored"];
    for object in objects {
        shop.set(object, "one").await;
    }
    shop.space
        .patch(
            "ConfigMap/ignored",
            json!({ "metadata": { "annotations": { "example.test/ignore": "true" } } }),
        )
        .await;
    shop.deploy("Deployment/web", json!({ "example.test/auto": "true" }), &objects).await;
    shop.deploy("Deployment/old", json!({ AUTO: "true" }), &objects).await;
    let _operator = shop
        .operator(&["--auto-annotation=example.test/auto", "--ignore-annotation=example.test/ignore"])
        .await;
    shop.recorded("Deployment/web").await;
    for object in objects {
        shop.set(object, "two").await;
    }
    shop.restarted("web", 1).await;
    assert_eq!(shop.variables("Deployment/web").await.len(), 1);
    shop.restarted("old", 0).await;
}
