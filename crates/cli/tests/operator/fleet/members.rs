use fairlead_testkit::Fault;

use super::*;

const VERSION_LABEL: &str = "projectsveltos.io/k8s-version";

/// Creates a Classifier, named after the shop, that sets a label where the shop's Namespace has the label `needs`.
async fn classifier(shop: &Shop<'_>, name: &str, needs: &str, label: (&str, &str)) -> String {
    let filters = json!([{ "key": needs, "operation": "Has" }]);
    let selector = json!({ "group": "", "version": "v1", "kind": "Namespace", "name": shop.hub.name, "labelFilters": filters });
    let spec = json!({ "classifierLabels": [{ "key": label.0, "value": label.1 }], "deployedResourceConstraint": { "resourceSelectors": [selector] } });
    let name = format!("{}-{name}", shop.hub.name);
    shop.hub.create(&format!("Classifier/{name}"), json!({ "spec": spec })).await;
    name
}

async fn mark(member: &Space<'_>, key: &str, value: Value) {
    member
        .patch(&format!("Namespace/{}", member.name), json!({ "metadata": { "labels": { key: value } } }))
        .await;
}

#[tokio::test]
async fn a_members_status_follows_its_connection_and_its_kubeconfig_is_never_quoted() {
    let (shop, proxy) = Shop::with_proxy(&fleet().await.hub).await;
    let healthy = json!({ "ready": true, "connectionStatus": "Healthy", "connectionFailures": 0, "failureMessage": null });
    let prod = shop.hub.expect("SveltosCluster/prod", "/status", healthy.clone()).await;
    shop.hub
        .expect(
            "SveltosCluster/prod",
            "/metadata/labels",
            json!({ VERSION_LABEL: prod["status"]["version"].as_str().unwrap().split(['+', '-']).next() }),
        )
        .await;
    proxy.intercept(|_| Some(Fault::Refuse(500)));
    shop.hub
        .expect(
            "SveltosCluster/prod",
            "/status",
            json!({ "ready": true, "connectionStatus": "Down", "connectionFailures": 3 }),
        )
        .await;
    proxy.heal();
    shop.hub.expect("SveltosCluster/prod", "/status", healthy).await;

    let marker = shop.hub.name.clone() + "-canary-7f3a";
    let user = json!({ "token": marker, "exec": { "apiVersion": "client.authentication.k8s.io/v1", "command": "false" } });
    let kubeconfig = json!({
        "current-context": "a", "contexts": [{ "name": "a", "context": { "cluster": "a", "user": "a" } }],
        "clusters": [{ "name": "a", "cluster": { "server": "https://127.0.0.1:1" } }], "users": [{ "name": "a", "user": user }],
    });
    shop.hub.create("Secret/other", json!({ "stringData": { "value": kubeconfig.to_string() } })).await;
    for (name, spec, expected) in [
        ("plugin", json!({ "kubeconfigName": "other" }), "exec"),
        ("keyless", json!({ "kubeconfigName": "other", "kubeconfigKeyName": "k" }), r#"under the key "k""#),
        ("pulling", json!({ "pullMode": true }), "pullMode"),
    ] {
        shop.hub.create(&format!("SveltosCluster/{name}"), json!({ "spec": spec })).await;
        let is_explained = |cluster: &Value| {
            cluster["status"]["failureMessage"].as_str().is_some_and(|text| text.contains(expected))
        };
        assert_ne!(
            shop.hub.until(&format!("SveltosCluster/{name}"), expected, is_explained).await["status"]["ready"],
            true
        );
    }
    let shown = fleet().await.operator.process.log()
        + &shop.hub.get("SveltosCluster").await.to_string()
        + &shop.hub.get("Event").await.to_string();
    assert!(!shown.contains(&marker));
}

#[tokio::test]
async fn a_label_has_one_owner_at_a_time_and_goes_with_its_match() {
    let shop = Shop::open().await;
    let prod = &shop.members[1];
    let labels = "/metadata/labels";
    mark(prod, "gpu", "yes".into()).await;
    let older = classifier(&shop, "older", "arm", ("tier", "arm")).await;
    let first = classifier(&shop, "first", "gpu", ("tier", "gpu")).await;
    let rival = classifier(&shop, "rival", "gpu", ("ring", "gpu")).await;
    shop.hub.expect("SveltosCluster/prod", labels, json!({ "tier": "gpu", "ring": "prod" })).await;
    let report =
        |classifier: &str, cluster: &str| format!("ClassifierReport/sveltos--{classifier}--{cluster}");
    shop.hub
        .expect(
            &report(&first, "canary"),
            "/spec",
            json!({ "match": false, "clusterName": "canary", "clusterType": "Sveltos" }),
        )
        .await;
    shop.hub.expect(&report(&first, "prod"), "/status/managedLabels", json!(["tier"])).await;
    shop.hub.expect(&report(&rival, "prod"), "/status/unmanagedLabels", json!([{ "key": "ring" }])).await;

    mark(prod, "arm", "yes".into()).await;
    let lost = json!([{ "key": "tier", "failureMessage": format!("the Classifier {first} owns it") }]);
    shop.hub.expect(&report(&older, "prod"), "/status/unmanagedLabels", lost).await;
    shop.hub.delete(&format!("Classifier/{first}")).await;
    shop.hub.expect("SveltosCluster/prod", labels, json!({ "tier": "arm" })).await;
    shop.hub.until(&report(&first, "prod"), "gone", Value::is_null).await;
    mark(prod, "arm", Value::Null).await;
    shop.hub.expect("SveltosCluster/prod", labels, json!({ "tier": null, "ring": "prod" })).await;
    shop.hub.delete("SveltosCluster/prod").await;
    shop.hub.until(&report(&older, "prod"), "gone", Value::is_null).await;
    for name in [older, rival] {
        shop.hub.delete(&format!("Classifier/{name}")).await;
    }
}

#[tokio::test]
async fn the_first_write_waits_for_labels_a_newcomer_catches_up_and_at_rest_nothing_is_written() {
    let hub = ControlPlane::builder().crds(crds()).audit().start().await.unwrap();
    let shop = Shop::unregistered(&hub).await;
    let [(_, canary), (_, prod)] = &fleet().await.members;
    mark(&shop.members[1], "first", "yes".into()).await;
    classifier(&shop, "c", "first", ("early", "true")).await;
    shop.register("canary", canary).await;
    shop.register("prod", prod).await;
    let waves = json!([{ "name": "early", "selector": { "matchLabels": { "early": "true" } }, "optional": true }, { "name": "rest", "approval": true }]);
    shop.rollout("1", json!({ "waves": waves })).await;
    let start = || Operator::spawn(hub.kubeconfig(), &["run", "--roles=fleet", "-n", "ops"]);
    let operator = start();
    shop.hub
        .expect("FleetRun/web-1", "/status/waves", json!([{ "state": "Passed" }, { "state": "Pending" }]))
        .await;
    assert_eq!(shop.tags().await, ["0", "1"]);
    shop.hub.delete("SveltosCluster/canary").await;
    shop.hub
        .patch(ROLLOUT, json!({ "spec": { "waves": [waves[0], { "name": "rest", "optional": true }] } }))
        .await;
    shop.reaches("Succeeded", "").await;

    // It comes back as a Cluster API cluster, in the operator's namespace. One elsewhere is no member.
    let schema =
        json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } });
    let versions = json!([{ "name": "v1beta1", "served": true, "storage": true, "schema": schema }]);
    let spec = json!({ "group": "cluster.x-k8s.io", "scope": "Namespaced", "names": { "kind": "Cluster", "plural": "clusters" }, "versions": versions });
    hub.install(&[serde_json::from_value(
        json!({ "metadata": { "name": "clusters.cluster.x-k8s.io" }, "spec": spec }),
    )
    .unwrap()])
        .await
        .unwrap();
    for namespace in ["elsewhere", "ops"] {
        let space = Space::named(&hub, namespace.into());
        space.create(&format!("Namespace/{namespace}"), json!({})).await;
        space
            .create(
                "Secret/edge-kubeconfig",
                json!({ "stringData": { "value": std::fs::read_to_string(canary).unwrap() } }),
            )
            .await;
        hub.apply(namespace, "{apiVersion: cluster.x-k8s.io/v1beta1, kind: Cluster, metadata: {name: edge}}")
            .await
            .unwrap();
    }
    let clusters = json!([{ "name": "edge", "namespace": "ops", "kind": "Cluster", "state": "Verified", "standing": "Current" }, { "name": "prod", "state": "Current" }]);
    shop.hub
        .expect(
            "FleetRun/web-2",
            "/status",
            json!({ "catchUp": true, "phase": "Succeeded", "clusters": clusters }),
        )
        .await;
    assert_eq!(shop.tags().await, ["1", "1"]);
    shop.hub.expect(ROLLOUT, "/status", json!({ "run": "web-2", "phase": "Succeeded" })).await;

    drop(operator);
    let before = hub.audit().unwrap().len();
    let _operator = start();
    let is_write = |r: &fairlead_testkit::Audited| {
        r.agent.starts_with("fairlead/") && !["get", "list", "watch"].contains(&&*r.verb)
    };
    let marker = json!({ "release": { "version": "1" }, "clusters": { "matchLabels": { "none": "" } }, "target": { "kind": "Deployment", "name": "none" } });
    shop.hub.create("FleetRollout/marker", json!({ "spec": marker })).await;
    // It says so only once every member has been classified again.
    reaches(&shop.hub, "FleetRollout/marker", "Waiting", "has no cluster").await;
    let others = hub.audit().unwrap().into_iter().skip(before).filter(|r| {
        is_write(r) && r.verb != "create" && !r.uri.contains("marker") && !r.uri.contains("/events")
    });
    assert_eq!(Vec::from_iter(others.map(|request| request.uri)), [""; 0]);
}
