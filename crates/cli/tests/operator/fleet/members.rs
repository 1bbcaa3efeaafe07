//! A member's status, and the labels that Classifiers give it.

use fairlead_testkit::Fault;

use super::*;

const VERSION_LABEL: &str = "projectsveltos.io/k8s-version";

/// Creates a Classifier, named after the test's namespace, that sets a label where that Namespace
/// has the label `needs`.
async fn create_classifier(fleet: &TestFleet<'_>, name: &str, needs: &str, label: (&str, &str)) -> String {
    let filters = json!([{ "key": needs, "operation": "Has" }]);
    let selector = json!({ "group": "", "version": "v1", "kind": "Namespace", "name": fleet.hub.name, "labelFilters": filters });
    let spec = json!({ "classifierLabels": [{ "key": label.0, "value": label.1 }], "deployedResourceConstraint": { "resourceSelectors": [selector] } });
    let name = format!("{}-{name}", fleet.hub.name);
    fleet.hub.create(&format!("Classifier/{name}"), json!({ "spec": spec })).await;
    name
}

async fn label_namespace(member: &TestNamespace<'_>, key: &str, value: Value) {
    member
        .patch(&format!("Namespace/{}", member.name), json!({ "metadata": { "labels": { key: value } } }))
        .await;
}

#[tokio::test]
async fn a_members_status_follows_its_connection_and_its_kubeconfig_is_never_quoted() {
    let (fleet, proxy) = TestFleet::with_proxy(&shared_clusters().await.hub).await;
    let healthy = json!({ "ready": true, "connectionStatus": "Healthy", "connectionFailures": 0, "failureMessage": null });
    let prod = fleet.hub.wait_for("SveltosCluster/prod", "/status", healthy.clone()).await;
    fleet
        .hub
        .wait_for(
            "SveltosCluster/prod",
            "/metadata/labels",
            json!({ VERSION_LABEL: prod["status"]["version"].as_str().unwrap().split(['+', '-']).next() }),
        )
        .await;
    proxy.intercept(|_| Some(Fault::Refuse(500)));
    fleet
        .hub
        .wait_for(
            "SveltosCluster/prod",
            "/status",
            json!({ "ready": true, "connectionStatus": "Down", "connectionFailures": 3 }),
        )
        .await;
    proxy.heal();
    fleet.hub.wait_for("SveltosCluster/prod", "/status", healthy).await;

    let marker = fleet.hub.name.clone() + "-canary-7f3a";
    let user = json!({ "token": marker, "exec": { "apiVersion": "client.authentication.k8s.io/v1", "command": "false" } });
    let kubeconfig = json!({
        "current-context": "a", "contexts": [{ "name": "a", "context": { "cluster": "a", "user": "a" } }],
        "clusters": [{ "name": "a", "cluster": { "server": "https://127.0.0.1:1" } }], "users": [{ "name": "a", "user": user }],
    });
    fleet.hub.create("Secret/other", json!({ "stringData": { "value": kubeconfig.to_string() } })).await;
    for (name, spec, expected) in [
        ("plugin", json!({ "kubeconfigName": "other" }), "exec"),
        ("keyless", json!({ "kubeconfigName": "other", "kubeconfigKeyName": "k" }), r#"under the key "k""#),
        ("pulling", json!({ "pullMode": true }), "pullMode"),
    ] {
        fleet.hub.create(&format!("SveltosCluster/{name}"), json!({ "spec": spec })).await;
        let is_explained = |cluster: &Value| {
            cluster["status"]["failureMessage"].as_str().is_some_and(|text| text.contains(expected))
        };
        assert_ne!(
            fleet.hub.wait_until(&format!("SveltosCluster/{name}"), expected, is_explained).await["status"]["ready"],
            true
        );
    }
    let shown = shared_clusters().await.operator.process.log()
        + &fleet.hub.get("SveltosCluster").await.to_string()
        + &fleet.hub.get("Event").await.to_string();
    assert!(!shown.contains(&marker));
}

#[tokio::test]
async fn a_label_has_one_owner_at_a_time_and_goes_with_its_match() {
    let fleet = TestFleet::on_shared_hub().await;
    let prod = &fleet.members[1];
    let labels = "/metadata/labels";
    label_namespace(prod, "gpu", "yes".into()).await;
    let older = create_classifier(&fleet, "older", "arm", ("tier", "arm")).await;
    let first = create_classifier(&fleet, "first", "gpu", ("tier", "gpu")).await;
    let rival = create_classifier(&fleet, "rival", "gpu", ("ring", "gpu")).await;
    fleet.hub.wait_for("SveltosCluster/prod", labels, json!({ "tier": "gpu", "ring": "prod" })).await;
    let report =
        |classifier: &str, cluster: &str| format!("ClassifierReport/sveltos--{classifier}--{cluster}");
    fleet
        .hub
        .wait_for(
            &report(&first, "canary"),
            "/spec",
            json!({ "match": false, "clusterName": "canary", "clusterType": "Sveltos" }),
        )
        .await;
    fleet.hub.wait_for(&report(&first, "prod"), "/status/managedLabels", json!(["tier"])).await;
    fleet.hub.wait_for(&report(&rival, "prod"), "/status/unmanagedLabels", json!([{ "key": "ring" }])).await;

    label_namespace(prod, "arm", "yes".into()).await;
    let lost = json!([{ "key": "tier", "failureMessage": format!("the Classifier {first} owns it") }]);
    fleet.hub.wait_for(&report(&older, "prod"), "/status/unmanagedLabels", lost).await;
    fleet.hub.delete(&format!("Classifier/{first}")).await;
    fleet.hub.wait_for("SveltosCluster/prod", labels, json!({ "tier": "arm" })).await;
    fleet.hub.wait_until_gone(&report(&first, "prod")).await;
    label_namespace(prod, "arm", Value::Null).await;
    fleet.hub.wait_for("SveltosCluster/prod", labels, json!({ "tier": null, "ring": "prod" })).await;
    fleet.hub.delete("SveltosCluster/prod").await;
    fleet.hub.wait_until_gone(&report(&older, "prod")).await;
    for name in [older, rival] {
        fleet.hub.delete(&format!("Classifier/{name}")).await;
    }
}

#[tokio::test]
async fn the_first_write_waits_for_labels_a_newcomer_catches_up_and_at_rest_nothing_is_written() {
    let hub = ControlPlane::builder().crds(crds()).audit().start().await.unwrap();
    let fleet = TestFleet::unregistered(&hub).await;
    let [(_, canary), (_, prod)] = &shared_clusters().await.members;
    label_namespace(&fleet.members[1], "first", "yes".into()).await;
    create_classifier(&fleet, "c", "first", ("early", "true")).await;
    fleet.register("canary", canary).await;
    fleet.register("prod", prod).await;
    let waves = json!([{ "name": "early", "selector": { "matchLabels": { "early": "true" } }, "optional": true }, { "name": "rest", "approval": true }]);
    fleet.create_rollout("1", json!({ "waves": waves })).await;
    let start = || Operator::spawn(hub.kubeconfig(), &["run", "--roles=fleet", "-n", "ops"]);
    let operator = start();
    fleet
        .hub
        .wait_for("FleetRun/web-1", "/status/waves", json!([{ "state": "Passed" }, { "state": "Pending" }]))
        .await;
    assert_eq!(fleet.tags().await, ["0", "1"]);
    fleet.hub.delete("SveltosCluster/canary").await;
    fleet
        .hub
        .patch(ROLLOUT, json!({ "spec": { "waves": [waves[0], { "name": "rest", "optional": true }] } }))
        .await;
    fleet.wait_for_phase("Succeeded", "").await;

    // The canary comes back as a Cluster API Cluster in the operator's namespace. A Cluster elsewhere is not a member.
    hub.install(&[schemaless_crd("Cluster")]).await.unwrap();
    for namespace in ["elsewhere", "ops"] {
        let ns = TestNamespace::named(&hub, namespace.into());
        ns.create(&format!("Namespace/{namespace}"), json!({})).await;
        ns.create(
            "Secret/edge-kubeconfig",
            json!({ "stringData": { "value": std::fs::read_to_string(canary).unwrap() } }),
        )
        .await;
        hub.apply(namespace, "{apiVersion: cluster.x-k8s.io/v1beta1, kind: Cluster, metadata: {name: edge}}")
            .await
            .unwrap();
    }
    let clusters = json!([{ "name": "edge", "namespace": "ops", "kind": "Cluster", "state": "Verified", "standing": "Current" }, { "name": "prod", "state": "Current" }]);
    fleet
        .hub
        .wait_for(
            "FleetRun/web-2",
            "/status",
            json!({ "catchUp": true, "phase": "Succeeded", "clusters": clusters }),
        )
        .await;
    assert_eq!(fleet.tags().await, ["1", "1"]);
    fleet.hub.wait_for(ROLLOUT, "/status", json!({ "run": "web-2", "phase": "Succeeded" })).await;

    drop(operator);
    let before = hub.audit().unwrap().len();
    let _operator = start();
    let is_write = |r: &fairlead_testkit::Audited| {
        r.agent.starts_with("fairlead/") && !["get", "list", "watch"].contains(&&*r.verb)
    };
    let marker = json!({ "release": { "version": "1" }, "clusters": { "matchLabels": { "none": "" } }, "target": { "kind": "Deployment", "name": "none" } });
    fleet.hub.create("FleetRollout/marker", json!({ "spec": marker })).await;
    // The operator reports this only once every member has been classified again.
    wait_for_phase(&fleet.hub, "FleetRollout/marker", "Waiting", "has no cluster").await;
    let others = hub.audit().unwrap().into_iter().skip(before).filter(|r| {
        is_write(r) && r.verb != "create" && !r.uri.contains("marker") && !r.uri.contains("/events")
    });
    assert_eq!(Vec::from_iter(others.map(|request| request.uri)), [""; 0]);
}
