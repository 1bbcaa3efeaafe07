//! Two clusters: sending reports, and running in the management cluster.

use fairlead_testkit::{Fault, Proxy};

use super::*;

pub(super) async fn kubeconfig_secret(space: &Space<'_>, name: &str, key: &str, proxy: &Proxy) {
    let data = json!({ key: std::fs::read_to_string(proxy.kubeconfig()).unwrap() });
    let secret =
        json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": name }, "stringData": data });
    space.plane.apply(&space.name, &secret.to_string()).await.unwrap();
}

#[tokio::test]
async fn reports_reach_the_management_cluster_across_an_outage() {
    let (managed, management) = tokio::join!(start_plane(), start_plane());
    let stage = Stage::on(&managed).await;
    let home = Space::on(&management).await;
    let proxy = Proxy::start(&management).await.unwrap();
    let identity =
        [&*format!("--cluster-namespace={}", home.name), "--cluster-name=edge", "--cluster-type=sveltos"]
            .map(String::from);
    let _agent = agent(
        &managed,
        &[&["--run-mode=send-reports"], &identity.each_ref().map(String::as_str)[..]].concat(),
    );
    stage.map("a", json!({})).await;
    stage
        .source(
            "EventSource/e",
            json!({ "resourceSelectors": [stage.maps(json!({}))], "collectResources": true }),
        )
        .await;
    stage.source("Classifier/c", json!({ "classifierLabels": [] })).await;
    stage.lists("e", &["a"]).await;

    kubeconfig_secret(&stage.reports, "classifier-agent", "any-key", &proxy).await;
    let copy = |kind: &str, name: &str| format!("{kind}/sveltos--{}-{name}--edge", stage.space.name);
    let sent = lists(&home, &copy("EventReport", "e"), &["a"]).await;
    let cluster = json!({ "clusterNamespace": home.name, "clusterName": "edge", "clusterType": "Sveltos" });
    home.expect(&copy("ClassifierReport", "c"), "/spec", cluster).await;
    let labels = json!({
        "projectsveltos.io/eventsource-name": format!("{}-e", stage.space.name),
        "eventreport.projectsveltos.io/cluster-name": "edge",
        "eventreport.projectsveltos.io/cluster-type": "sveltos",
    });
    assert_eq!(
        [&sent["metadata"]["labels"], &sent["status"], &sent["metadata"]["finalizers"]],
        [&labels, &Value::Null, &Value::Null]
    );
    stage.report("EventReport/e", "/status/phase", json!("Processed")).await;
    stage.report("ClassifierReport/c", "/status/phase", json!("WaitingForDelivery")).await;

    let event = |id: &str| BASE64_STANDARD.encode(json!({ "source": "s", "id": id }).to_string());
    home.patch(&copy("EventReport", "e"), json!({ "spec": { "cloudEvents": [event("unconsumed")] } })).await;
    proxy.intercept(|_| Some(Fault::Refuse(503)));
    stage.map("b", json!({})).await;
    assert_eq!(stage.lists("e", &["a", "b"]).await["status"]["phase"], "WaitingForDelivery");
    stage
        .reports
        .patch(
            &stage.own("EventReport/e"),
            json!({ "spec": { "cloudEvents": [event("unconsumed"), event("new")] } }),
        )
        .await;
    proxy.heal();
    let caught_up = lists(&home, &copy("EventReport", "e"), &["a", "b"]).await;
    assert_eq!(decoded(&caught_up["spec"]["resources"]).matches("\n---").count(), 2);
    home.expect(&copy("EventReport", "e"), "/spec/cloudEvents", json!([event("unconsumed"), event("new")]))
        .await;
    let is_delivered =
        |report: &Value| report["status"]["phase"] == "Processed" && report["spec"]["cloudEvents"].is_null();
    stage.reports.until(&stage.own("EventReport/e"), "been delivered", is_delivered).await;

    // An event arrives while an earlier one is on its way, which must not be sent again once it is consumed.
    let add = async |ids: &[&str]| {
        let events = Vec::from_iter(ids.iter().map(|id| event(id)));
        stage.reports.patch(&stage.own("EventReport/e"), json!({ "spec": { "cloudEvents": events } })).await;
    };
    let mut puts = [Fault::Refuse(503), Fault::Delay(std::time::Duration::from_secs(2))].into_iter();
    let sent = || proxy.requests().iter().filter(|request| request.method == "PUT").count();
    let before = sent();
    proxy.intercept(|_| Some(Fault::Refuse(503)));
    stage.reports.set_status(&stage.own("EventReport/e"), json!({ "phase": "WaitingForDelivery" })).await;
    add(&["first"]).await;
    proxy.intercept(move |request| {
        (request.method == "PUT").then(|| puts.next().unwrap_or(Fault::Refuse(503)))
    });
    eventually("the slow write", async || (sent() >= before + 2).then_some(()).ok_or(())).await;
    add(&["first", "second"]).await;
    stage.report("EventReport/e", "/spec/cloudEvents", json!([event("second")])).await;
    home.patch(&copy("EventReport", "e"), json!({ "spec": { "cloudEvents": null } })).await;
    proxy.heal();
    home.expect(&copy("EventReport", "e"), "/spec/cloudEvents", json!([event("second")])).await;

    stage.space.delete(&stage.own("EventSource/e")).await;
    gone(&stage.space, &stage.own("EventSource/e")).await;
    assert_ne!(home.get(&copy("EventReport", "e")).await, Value::Null);
}

#[tokio::test]
async fn from_the_management_cluster_it_serves_either_layout_and_follows_the_credentials() {
    let (managed, management) = tokio::join!(start_plane(), start_plane());
    let stage = Stage::on(&managed).await;
    let home = Space::on(&management).await;
    let old = Proxy::start(&managed).await.unwrap();
    let new = Proxy::start(&managed).await.unwrap();
    let namespace = format!("--cluster-namespace={}", home.name);
    let flags = [
        "agent",
        "--current-cluster=management-cluster",
        &namespace,
        "--cluster-name=edge",
        "--cluster-type=Sveltos",
        "--version=v2",
    ];
    let agent =
        Operator::spawn(management.kubeconfig(), &[&flags[..], &QUIET, &["--report-grace=1s"]].concat());
    agent.logs("there is no such SveltosCluster").await;
    home.create("SveltosCluster/edge", json!({ "spec": {} })).await;
    agent.logs("does not say that it is ready").await;
    home.set_status("SveltosCluster/edge", json!({ "ready": true })).await;
    home.event("KubeconfigRefused", "edge-sveltos-kubeconfig must exist").await;
    kubeconfig_secret(&home, "edge-sveltos-kubeconfig", "kubeconfig", &old).await;
    stage.map("a", json!({})).await;
    stage.event_source("there", json!({})).await;
    stage.lists("there", &["a"]).await;
    stage.reports.expect("ConfigMap/sveltos-agent-version", "/data/version", json!("v2")).await;

    let spec = json!({ "spec": { "resourceSelectors": [stage.maps(json!({}))] } });
    for source in ["EventSource/listed", "EventSource/unlisted"] {
        home.create(source, spec.clone()).await;
    }
    home.create("Classifier/every", json!({ "spec": { "classifierLabels": [] } })).await;
    home.create("ConfigMap/edge-sveltos", json!({ "data": { "eventsource-trigger-listed": "listed" } }))
        .await;
    let report = "EventReport/sveltos--listed--edge";
    lists(&home, report, &["a"]).await;
    home.expect(report, "/status/phase", json!("WaitingForDelivery")).await;
    home.expect(
        "ClassifierReport/sveltos--every--edge",
        "/spec",
        json!({ "match": true, "clusterName": "edge" }),
    )
    .await;
    home.expect("ConfigMap/sa-sveltos-edge", "/data/version", json!("v2")).await;
    gone(&stage.reports, &stage.own("EventReport/there")).await;
    assert_eq!(home.get("EventReport").await.as_array().unwrap().len(), 1);
    assert_eq!(home.get("EventSource/listed").await["metadata"]["finalizers"], Value::Null);

    home.patch("SveltosCluster/edge", json!({ "spec": { "paused": true } })).await;
    eventually("the watches to end", async || {
        Some(old.open_watches()).filter(|open| *open > 0).map_or(Ok(()), Err)
    })
    .await;
    stage.map("b", json!({})).await;
    kubeconfig_secret(&home, "renewed", "re-kubeconfig", &new).await;
    lists(&home, report, &["a"]).await;
    let renewed =
        json!({ "paused": false, "kubeconfigName": "renewed", "kubeconfigKeyName": "re-kubeconfig" });
    home.patch("SveltosCluster/edge", json!({ "spec": renewed })).await;
    lists(&home, report, &["a", "b"]).await;

    home.patch("ConfigMap/edge-sveltos", json!({ "data": null })).await;
    gone(&home, report).await;
}

#[tokio::test]
async fn a_cluster_api_cluster_needs_nothing_installed_in_it() {
    let (managed, management) = tokio::join!(ControlPlane::builder().start(), start_plane());
    let managed = managed.unwrap();
    let home = Space::on(&management).await;
    let proxy = Proxy::start(&managed).await.unwrap();
    let schema =
        json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } });
    let definition = json!({
        "metadata": { "name": "clusters.cluster.x-k8s.io" },
        "spec": {
            "group": "cluster.x-k8s.io", "scope": "Namespaced", "names": { "kind": "Cluster", "plural": "clusters" },
            "versions": [{ "name": "v1beta1", "served": true, "storage": true, "schema": schema }],
        },
    });
    management.install(&[serde_json::from_value(definition).unwrap()]).await.unwrap();
    let set_ready = async |is_ready: bool| {
        let cluster = json!({
            "apiVersion": "cluster.x-k8s.io/v1beta1", "kind": "Cluster", "metadata": { "name": "edge" },
            "status": { "initialization": { "controlPlaneInitialized": is_ready } },
        });
        management.apply(&home.name, &cluster.to_string()).await.unwrap();
    };
    set_ready(false).await;
    kubeconfig_secret(&home, "edge-kubeconfig", "value", &proxy).await;
    let constraints = json!([{ "comparison": "GreaterThan", "version": "1.0" }]);
    home.create(
        "Classifier/new",
        json!({ "spec": { "classifierLabels": [], "kubernetesVersionConstraints": constraints } }),
    )
    .await;

    let namespace = format!("--cluster-namespace={}", home.name);
    let flags = ["agent", "--current-cluster=x", &namespace, "--cluster-name=edge", "--cluster-type=Capi"];
    let agentless = Operator::spawn(management.kubeconfig(), &[&flags[..], &QUIET].concat());
    agentless.logs("has no initialized control plane").await;
    assert!(proxy.requests().is_empty());
    set_ready(true).await;
    home.expect("ClassifierReport/capi--new--edge", "/spec", json!({ "match": true, "clusterType": "Capi" }))
        .await;
    assert!(proxy.requests().iter().all(|request| !request.is_write()));
}
