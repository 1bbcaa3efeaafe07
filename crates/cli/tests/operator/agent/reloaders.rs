//! Reloaders and their reports.

use fairlead_testkit::{Fault, Proxy};

use super::{delivery::apply_kubeconfig_secret, *};

// printf ConfigMap--shop--settings--edge1--Sveltos | sha256sum
const REPORT: &str = "ReloaderReport/bee64b6fb5c1292e62e858cd5a8b5f42bfcd9b92d0d8cc4c1fbb578979003e19";
const IDENTITY: [&str; 3] = ["--cluster-namespace=default", "--cluster-name=edge1", "--cluster-type=Sveltos"];

fn entry(kind: &str, name: &str) -> Value {
    json!({ "kind": kind, "namespace": "shop", "name": name })
}

/// The namespace `shop`, in which `web` uses the ConfigMap `settings`.
async fn create_shop_namespace(plane: &ControlPlane) -> TestNamespace<'_> {
    let shop = TestNamespace::named(plane, "shop".into());
    shop.create("Namespace/shop", json!({})).await;
    shop.set_config("ConfigMap/settings", "one").await;
    shop.deploy("Deployment/web", json!({}), &["ConfigMap/settings"]).await;
    shop
}

/// Waits until a ConfigMap of the agent's ledger contains `text`.
async fn wait_for_ledger(ns: &TestNamespace<'_>, text: &str) {
    ns.wait_until("ConfigMap", text, |pages| pages.to_string().contains(text)).await;
}

#[tokio::test]
async fn a_change_gives_one_report_of_every_listed_user_even_after_downtime() {
    let plane = start_plane().await;
    let fixture = AgentFixture::on(&plane).await;
    let shop = create_shop_namespace(&plane).await;
    let first = spawn_agent(&plane, &IDENTITY);
    shop.set_config("Secret/settings", "one").await;
    shop.deploy("DaemonSet/logs", json!({}), &["ConfigMap/settings", "Secret/settings"]).await;
    shop.deploy("Deployment/unhandled", json!({}), &["ConfigMap/settings"]).await;
    shop.create(
        "Reloader/unhandled",
        json!({ "spec": { "reloaderInfo": [entry("Deployment", "unhandled")] } }),
    )
    .await;
    fixture.reports.wait_until("ConfigMap/sveltos-agent-version", "been written", |map| !map.is_null()).await;
    assert_eq!(agent_requests(&plane, &["list", "watch"], "/deployments"), [""; 0]);

    let web = entry("Deployment", "web");
    let logs = entry("DaemonSet", "logs");
    let db = entry("StatefulSet", "db");
    fixture.create_source("Reloader/a", json!({ "reloaderInfo": [db, web, logs] })).await;
    fixture.create_source("Reloader/b", json!({ "reloaderInfo": [web] })).await;
    wait_for_ledger(&fixture.reports, "Secret/settings").await;
    let finalizers = json!(["reloader.finalizer.projectsveltos.io"]);
    fixture.ns.wait_for(&fixture.prefixed("Reloader/a"), "/metadata/finalizers", finalizers).await;
    shop.deploy("StatefulSet/db", json!({}), &[]).await;
    let unmounted = json!([{ "name": "v", "configMap": { "name": "settings" } }, { "name": "w", "secret": { "secretName": "late" } }]);
    shop.patch("StatefulSet/db", json!({ "spec": { "template": { "spec": { "volumes": unmounted } } } }))
        .await;
    wait_for_ledger(&fixture.reports, "Secret/late").await;
    shop.set_config("Secret/late", "one").await;
    shop.patch("Secret/settings", json!({ "metadata": { "labels": { "a": "b" } } })).await;

    shop.set_config("ConfigMap/settings", "two").await;
    let prefix = "reloaderreport.projectsveltos.io";
    let report = fixture.reports.wait_for(REPORT, "/status/phase", json!("WaitingForDelivery")).await;
    assert_eq!(
        report["spec"],
        json!({ "clusterNamespace": "", "clusterName": "", "clusterType": "", "resourcesToReload": [logs, web, db] })
    );
    assert_eq!(
        report["metadata"]["labels"],
        json!({ format!("{prefix}/cluster-name"): "edge1", format!("{prefix}/cluster-type"): "sveltos" })
    );
    let about = json!({ format!("{prefix}/resource-kind"): "configmap", format!("{prefix}/resource-namespace"): "shop", format!("{prefix}/resource-name"): "settings" });
    assert_eq!(report["metadata"]["annotations"], about);
    fixture.reports.set_status(REPORT, json!({ "phase": "Processed" })).await;
    let page = async || fixture.reports.get("ConfigMap").await.to_string();
    let before = page().await;
    shop.set_config("ConfigMap/settings", "three").await;
    fixture
        .reports
        .wait_for("ReloaderReport", "", json!([{ "status": { "phase": "WaitingForDelivery" } }]))
        .await;
    eventually("the record", async || (page().await != before).then_some(()).ok_or(())).await;

    drop(first);
    fixture.reports.delete(REPORT).await;
    shop.set_config("Secret/settings", "two").await;
    let _agent = spawn_agent(&plane, &IDENTITY);
    let of_secret =
        json!([{ "spec": { "resourcesToReload": [logs] }, "status": { "phase": "WaitingForDelivery" } }]);
    fixture.reports.wait_for("ReloaderReport", "", of_secret.clone()).await;

    fixture.ns.delete(&fixture.prefixed("Reloader/a")).await;
    fixture.ns.patch(&fixture.prefixed("Reloader/b"), json!({ "metadata": { "annotations": null } })).await;
    fixture.ns.wait_until_gone(&fixture.prefixed("Reloader/a")).await;
    fixture.ns.wait_for(&fixture.prefixed("Reloader/b"), "/metadata/finalizers", Value::Null).await;
    fixture
        .reports
        .wait_for("ConfigMap", "", json!([{ "metadata": { "name": "sveltos-agent-version" } }]))
        .await;
    fixture.reports.wait_for("ReloaderReport", "", of_secret).await;
    assert_eq!(shop.get("Deployment/web").await["metadata"]["generation"], 1);
}

#[tokio::test]
async fn a_report_that_was_consumed_before_it_was_recorded_is_not_repeated_but_its_undoing_is_reported() {
    let plane = start_plane().await;
    let fixture = AgentFixture::on(&plane).await;
    let shop = create_shop_namespace(&plane).await;
    let proxy = Proxy::start(&plane).await.unwrap();
    let start = || Operator::spawn(proxy.kubeconfig(), &[&["agent"], &COMMON_FLAGS[..], &IDENTITY].concat());
    fixture.create_source("Reloader/r", json!({ "reloaderInfo": [entry("Deployment", "web")] })).await;
    let mut agent = start();
    wait_for_ledger(&fixture.reports, "ConfigMap/settings").await;
    for (reported, found, left) in [("two", "two", json!([])), ("three", "two", json!([{ "status": {} }]))] {
        proxy.intercept(|request| {
            (request.is_write() && request.path.contains("/configmaps/reload-")).then_some(Fault::Refuse(503))
        });
        shop.set_config("ConfigMap/settings", reported).await;
        fixture.reports.wait_until(REPORT, "been written", |report| !report.is_null()).await;
        drop(agent);
        fixture.reports.delete(REPORT).await;
        shop.set_config("ConfigMap/settings", found).await;
        proxy.heal();
        agent = start();
        fixture
            .reports
            .wait_until(REPORT, "no receipt", |report| report["metadata"]["finalizers"].is_null())
            .await;
        fixture.reports.wait_for("ReloaderReport", "", left).await;
    }
    let creations = proxy
        .requests()
        .into_iter()
        .filter(|request| request.is_write() && request.path.ends_with("/reloaderreports"));
    assert_eq!(creations.count(), 3);
}

#[tokio::test]
async fn a_report_moves_to_the_management_cluster_or_is_written_there() {
    let (managed, management) = tokio::join!(start_plane(), start_plane());
    let fixture = AgentFixture::on(&managed).await;
    let hub = AgentFixture::on(&management).await;
    let shop = create_shop_namespace(&managed).await;
    let up = Proxy::start(&management).await.unwrap();
    let down = Proxy::start(&managed).await.unwrap();
    let list = json!({ "reloaderInfo": [entry("Deployment", "web")] });
    apply_kubeconfig_secret(&fixture.reports, "classifier-agent", "kubeconfig", &up).await;
    fixture.create_source("Reloader/r", list.clone()).await;
    let sender = spawn_agent(&managed, &[&IDENTITY[..], &["--run-mode=send-reports"]].concat());
    wait_for_ledger(&fixture.reports, "ConfigMap/settings").await;
    up.intercept(|request| request.is_write().then_some(Fault::Refuse(503)));
    shop.set_config("ConfigMap/settings", "two").await;
    fixture.reports.wait_for(REPORT, "/status/phase", json!("WaitingForDelivery")).await;
    up.heal();
    let spec = json!({ "clusterNamespace": "default", "clusterName": "edge1", "clusterType": "Sveltos", "resourcesToReload": list["reloaderInfo"] });
    let copy = hub.default.wait_for(REPORT, "/spec", spec.clone()).await;
    assert_eq!(copy["metadata"]["annotations"].as_object().unwrap().len(), 3);
    assert_eq!(copy["status"], Value::Null);
    fixture.reports.wait_until_gone(REPORT).await;
    drop(sender);
    hub.default.delete(REPORT).await;

    apply_kubeconfig_secret(&hub.default, "edge1-sveltos-kubeconfig", "kubeconfig", &down).await;
    hub.default.create("SveltosCluster/edge1", json!({ "spec": {} })).await;
    hub.default.set_status("SveltosCluster/edge1", json!({ "ready": true })).await;
    hub.default.create("Reloader/r", json!({ "spec": list })).await;
    hub.default.create("ConfigMap/edge1-sveltos", json!({ "data": { "reloader-r": "r" } })).await;
    let flags = [&["agent", "--current-cluster=management-cluster"], &IDENTITY[..], &COMMON_FLAGS].concat();
    let _agentless = Operator::spawn(management.kubeconfig(), &flags);
    wait_for_ledger(&hub.default, "ConfigMap/settings").await;
    shop.set_config("ConfigMap/settings", "three").await;
    hub.default
        .wait_for(REPORT, "", json!({ "spec": spec, "status": { "phase": "WaitingForDelivery" } }))
        .await;
    assert_eq!(fixture.reports.get(REPORT).await, Value::Null);
}
