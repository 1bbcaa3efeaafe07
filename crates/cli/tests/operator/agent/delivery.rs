//! Two clusters: sending reports, and running in the management cluster.

use fairlead_testkit::{Fault, Proxy};

use super::*;

pub(super) async fn apply_kubeconfig_secret(ns: &TestNamespace<'_>, name: &str, key: &str, proxy: &Proxy) {
    let data = json!({ key: std::fs::read_to_string(proxy.kubeconfig()).unwrap() });
    let secret =
        json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": name }, "stringData": data });
    ns.plane.apply(&ns.name, &secret.to_string()).await.unwrap();
}

#[tokio::test]
async fn reports_reach_the_management_cluster_across_an_outage() {
    let (managed, management) = tokio::join!(start_plane(), start_plane());
    let fixture = AgentFixture::on(&managed).await;
    let management_ns = TestNamespace::on(&management).await;
    let proxy = Proxy::start(&management).await.unwrap();
    let namespace = format!("--cluster-namespace={}", management_ns.name);
    let flags = ["--run-mode=send-reports", &namespace, "--cluster-name=edge", "--cluster-type=sveltos"];
    let _agent = spawn_agent(&managed, &flags);
    fixture.apply_config_map("a", json!({})).await;
    fixture
        .create_source(
            "EventSource/e",
            json!({ "resourceSelectors": [fixture.config_map_selector(json!({}))], "collectResources": true }),
        )
        .await;
    fixture.create_source("Classifier/c", json!({ "classifierLabels": [] })).await;
    fixture.wait_for_matches("e", &["a"]).await;

    apply_kubeconfig_secret(&fixture.reports, "classifier-agent", "any-key", &proxy).await;
    let copy = |kind: &str, name: &str| format!("{kind}/sveltos--{}-{name}--edge", fixture.ns.name);
    let sent = wait_for_matches(&management_ns, &copy("EventReport", "e"), &["a"]).await;
    let cluster =
        json!({ "clusterNamespace": management_ns.name, "clusterName": "edge", "clusterType": "Sveltos" });
    management_ns.wait_for(&copy("ClassifierReport", "c"), "/spec", cluster).await;
    let labels = json!({
        "projectsveltos.io/eventsource-name": format!("{}-e", fixture.ns.name),
        "eventreport.projectsveltos.io/cluster-name": "edge",
        "eventreport.projectsveltos.io/cluster-type": "sveltos",
    });
    assert_eq!(
        [&sent["metadata"]["labels"], &sent["status"], &sent["metadata"]["finalizers"]],
        [&labels, &Value::Null, &Value::Null]
    );
    fixture.wait_for_report("EventReport/e", "/status/phase", json!("Processed")).await;
    fixture.wait_for_report("ClassifierReport/c", "/status/phase", json!("WaitingForDelivery")).await;

    let event = |id: &str| BASE64_STANDARD.encode(json!({ "source": "s", "id": id }).to_string());
    management_ns
        .patch(&copy("EventReport", "e"), json!({ "spec": { "cloudEvents": [event("unconsumed")] } }))
        .await;
    proxy.intercept(|_| Some(Fault::Refuse(503)));
    fixture.apply_config_map("b", json!({})).await;
    assert_eq!(fixture.wait_for_matches("e", &["a", "b"]).await["status"]["phase"], "WaitingForDelivery");
    fixture
        .reports
        .patch(
            &fixture.prefixed("EventReport/e"),
            json!({ "spec": { "cloudEvents": [event("unconsumed"), event("new")] } }),
        )
        .await;
    proxy.heal();
    let caught_up = wait_for_matches(&management_ns, &copy("EventReport", "e"), &["a", "b"]).await;
    assert_eq!(decoded(&caught_up["spec"]["resources"]).matches("\n---").count(), 2);
    management_ns
        .wait_for(&copy("EventReport", "e"), "/spec/cloudEvents", json!([event("unconsumed"), event("new")]))
        .await;
    let is_delivered =
        |report: &Value| report["status"]["phase"] == "Processed" && report["spec"]["cloudEvents"].is_null();
    fixture.reports.wait_until(&fixture.prefixed("EventReport/e"), "been delivered", is_delivered).await;

    // A second event arrives while the first is being sent. Once the first is consumed, it must not be sent again.
    let add = async |ids: &[&str]| {
        let events = Vec::from_iter(ids.iter().map(|id| event(id)));
        fixture
            .reports
            .patch(&fixture.prefixed("EventReport/e"), json!({ "spec": { "cloudEvents": events } }))
            .await;
    };
    let mut puts = [Fault::Refuse(503), Fault::Delay(std::time::Duration::from_secs(2))].into_iter();
    let sent = || proxy.requests().iter().filter(|request| request.method == "PUT").count();
    let before = sent();
    proxy.intercept(|_| Some(Fault::Refuse(503)));
    fixture
        .reports
        .set_status(&fixture.prefixed("EventReport/e"), json!({ "phase": "WaitingForDelivery" }))
        .await;
    add(&["first"]).await;
    proxy.intercept(move |request| {
        (request.method == "PUT").then(|| puts.next().unwrap_or(Fault::Refuse(503)))
    });
    eventually("the slow write", async || (sent() >= before + 2).then_some(()).ok_or(())).await;
    add(&["first", "second"]).await;
    fixture.wait_for_report("EventReport/e", "/spec/cloudEvents", json!([event("second")])).await;
    management_ns.patch(&copy("EventReport", "e"), json!({ "spec": { "cloudEvents": null } })).await;
    proxy.heal();
    management_ns.wait_for(&copy("EventReport", "e"), "/spec/cloudEvents", json!([event("second")])).await;

    fixture.ns.delete(&fixture.prefixed("EventSource/e")).await;
    fixture.ns.wait_until_gone(&fixture.prefixed("EventSource/e")).await;
    assert_ne!(management_ns.get(&copy("EventReport", "e")).await, Value::Null);
}

#[tokio::test]
async fn from_the_management_cluster_it_serves_either_layout_and_follows_the_credentials() {
    let (managed, management) = tokio::join!(start_plane(), start_plane());
    let fixture = AgentFixture::on(&managed).await;
    let management_ns = TestNamespace::on(&management).await;
    let old = Proxy::start(&managed).await.unwrap();
    let new = Proxy::start(&managed).await.unwrap();
    let namespace = format!("--cluster-namespace={}", management_ns.name);
    let flags = [
        "agent",
        "--current-cluster=management-cluster",
        &namespace,
        "--cluster-name=edge",
        "--cluster-type=Sveltos",
        "--version=v2",
    ];
    let agent = Operator::spawn(
        management.kubeconfig(),
        &[&flags[..], &COMMON_FLAGS, &["--report-grace=1s"]].concat(),
    );
    agent.wait_for_log("there is no such SveltosCluster").await;
    management_ns.create("SveltosCluster/edge", json!({ "spec": {} })).await;
    agent.wait_for_log("does not say that it is ready").await;
    management_ns.set_status("SveltosCluster/edge", json!({ "ready": true })).await;
    management_ns.wait_for_event("KubeconfigRefused", "edge-sveltos-kubeconfig must exist").await;
    apply_kubeconfig_secret(&management_ns, "edge-sveltos-kubeconfig", "kubeconfig", &old).await;
    fixture.apply_config_map("a", json!({})).await;
    fixture.create_event_source("there", json!({})).await;
    fixture.wait_for_matches("there", &["a"]).await;
    fixture.reports.wait_for("ConfigMap/sveltos-agent-version", "/data/version", json!("v2")).await;

    let spec = json!({ "spec": { "resourceSelectors": [fixture.config_map_selector(json!({}))] } });
    for source in ["EventSource/listed", "EventSource/unlisted"] {
        management_ns.create(source, spec.clone()).await;
    }
    management_ns.create("Classifier/every", json!({ "spec": { "classifierLabels": [] } })).await;
    management_ns
        .create("ConfigMap/edge-sveltos", json!({ "data": { "eventsource-trigger-listed": "listed" } }))
        .await;
    let report = "EventReport/sveltos--listed--edge";
    wait_for_matches(&management_ns, report, &["a"]).await;
    management_ns.wait_for(report, "/status/phase", json!("WaitingForDelivery")).await;
    management_ns
        .wait_for(
            "ClassifierReport/sveltos--every--edge",
            "/spec",
            json!({ "match": true, "clusterName": "edge" }),
        )
        .await;
    management_ns.wait_for("ConfigMap/sa-sveltos-edge", "/data/version", json!("v2")).await;
    fixture.reports.wait_until_gone(&fixture.prefixed("EventReport/there")).await;
    assert_eq!(management_ns.get("EventReport").await.as_array().unwrap().len(), 1);
    assert_eq!(management_ns.get("EventSource/listed").await["metadata"]["finalizers"], Value::Null);

    management_ns.patch("SveltosCluster/edge", json!({ "spec": { "paused": true } })).await;
    eventually("the watches to end", async || {
        let open = old.open_watches();
        if open == 0 { Ok(()) } else { Err(open) }
    })
    .await;
    fixture.apply_config_map("b", json!({})).await;
    apply_kubeconfig_secret(&management_ns, "renewed", "re-kubeconfig", &new).await;
    wait_for_matches(&management_ns, report, &["a"]).await;
    let renewed =
        json!({ "paused": false, "kubeconfigName": "renewed", "kubeconfigKeyName": "re-kubeconfig" });
    management_ns.patch("SveltosCluster/edge", json!({ "spec": renewed })).await;
    wait_for_matches(&management_ns, report, &["a", "b"]).await;

    management_ns.patch("ConfigMap/edge-sveltos", json!({ "data": null })).await;
    management_ns.wait_until_gone(report).await;
}

#[tokio::test]
async fn a_cluster_api_cluster_needs_nothing_installed_in_it() {
    let (managed, management) = tokio::join!(ControlPlane::builder().start(), start_plane());
    let managed = managed.unwrap();
    let management_ns = TestNamespace::on(&management).await;
    let proxy = Proxy::start(&managed).await.unwrap();
    management.install(&[schemaless_crd("Cluster")]).await.unwrap();
    let set_ready = async |is_ready: bool| {
        let cluster = json!({
            "apiVersion": "cluster.x-k8s.io/v1beta1", "kind": "Cluster", "metadata": { "name": "edge" },
            "status": { "initialization": { "controlPlaneInitialized": is_ready } },
        });
        management.apply(&management_ns.name, &cluster.to_string()).await.unwrap();
    };
    set_ready(false).await;
    apply_kubeconfig_secret(&management_ns, "edge-kubeconfig", "value", &proxy).await;
    let constraints = json!([{ "comparison": "GreaterThan", "version": "1.0" }]);
    management_ns
        .create(
            "Classifier/new",
            json!({ "spec": { "classifierLabels": [], "kubernetesVersionConstraints": constraints } }),
        )
        .await;

    let namespace = format!("--cluster-namespace={}", management_ns.name);
    let flags = ["agent", "--current-cluster=x", &namespace, "--cluster-name=edge", "--cluster-type=Capi"];
    let agentless = Operator::spawn(management.kubeconfig(), &[&flags[..], &COMMON_FLAGS].concat());
    agentless.wait_for_log("has no initialized control plane").await;
    assert!(proxy.requests().is_empty());
    set_ready(true).await;
    management_ns
        .wait_for(
            "ClassifierReport/capi--new--edge",
            "/spec",
            json!({ "match": true, "clusterType": "Capi" }),
        )
        .await;
    assert!(proxy.requests().iter().all(|request| !request.is_write()));
}
