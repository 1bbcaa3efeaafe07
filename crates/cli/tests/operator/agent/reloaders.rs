use fairlead_testkit::{Fault, Proxy};

use super::{delivery::kubeconfig_secret, *};

// printf ConfigMap--shop--settings--edge1--Sveltos | sha256sum
const REPORT: &str = "ReloaderReport/bee64b6fb5c1292e62e858cd5a8b5f42bfcd9b92d0d8cc4c1fbb578979003e19";
const IDENTITY: [&str; 3] = ["--cluster-namespace=default", "--cluster-name=edge1", "--cluster-type=Sveltos"];

fn entry(kind: &str, name: &str) -> Value {
    json!({ "kind": kind, "namespace": "shop", "name": name })
}

/// The namespace `shop`, in which `web` uses the ConfigMap `settings`.
async fn shop(plane: &ControlPlane) -> Space<'_> {
    let shop = Space::named(plane, "shop".into());
    shop.create("Namespace/shop", json!({})).await;
    shop.configure("ConfigMap/settings", "one").await;
    shop.deploy("Deployment/web", json!({}), &["ConfigMap/settings"]).await;
    shop
}

async fn tracks(space: &Space<'_>, text: &str) {
    space.until("ConfigMap", text, |pages| pages.to_string().contains(text)).await;
}

#[tokio::test]
async fn a_change_gives_one_report_of_every_listed_user_even_after_downtime() {
    let plane = start_plane().await;
    let stage = Stage::on(&plane).await;
    let shop = shop(&plane).await;
    let first = agent(&plane, &IDENTITY);
    shop.configure("Secret/settings", "one").await;
    shop.deploy("DaemonSet/logs", json!({}), &["ConfigMap/settings", "Secret/settings"]).await;
    shop.deploy("Deployment/unhandled", json!({}), &["ConfigMap/settings"]).await;
    shop.create(
        "Reloader/unhandled",
        json!({ "spec": { "reloaderInfo": [entry("Deployment", "unhandled")] } }),
    )
    .await;
    stage.reports.until("ConfigMap/sveltos-agent-version", "been written", |map| !map.is_null()).await;
    assert_eq!(requests(&plane, &["list", "watch"], "/deployments"), [""; 0]);

    let web = entry("Deployment", "web");
    let logs = entry("DaemonSet", "logs");
    let db = entry("StatefulSet", "db");
    stage.source("Reloader/a", json!({ "reloaderInfo": [db, web, logs] })).await;
    stage.source("Reloader/b", json!({ "reloaderInfo": [web] })).await;
    tracks(&stage.reports, "Secret/settings").await;
    let finalizers = json!(["reloader.finalizer.projectsveltos.io"]);
    stage.space.expect(&stage.own("Reloader/a"), "/metadata/finalizers", finalizers).await;
    shop.deploy("StatefulSet/db", json!({}), &[]).await;
    let unmounted = json!([{ "name": "v", "configMap": { "name": "settings" } }, { "name": "w", "secret": { "secretName": "late" } }]);
    shop.patch("StatefulSet/db", json!({ "spec": { "template": { "spec": { "volumes": unmounted } } } }))
        .await;
    tracks(&stage.reports, "Secret/late").await;
    shop.configure("Secret/late", "one").await;
    shop.patch("Secret/settings", json!({ "metadata": { "labels": { "a": "b" } } })).await;

    shop.configure("ConfigMap/settings", "two").await;
    let prefix = "reloaderreport.projectsveltos.io";
    let report = stage.reports.expect(REPORT, "/status/phase", json!("WaitingForDelivery")).await;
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
    stage.reports.set_status(REPORT, json!({ "phase": "Processed" })).await;
    let page = async || stage.reports.get("ConfigMap").await.to_string();
    let before = page().await;
    shop.configure("ConfigMap/settings", "three").await;
    stage
        .reports
        .expect("ReloaderReport", "", json!([{ "status": { "phase": "WaitingForDelivery" } }]))
        .await;
    eventually("the record", async || (page().await != before).then_some(()).ok_or(())).await;

    drop(first);
    stage.reports.delete(REPORT).await;
    shop.configure("Secret/settings", "two").await;
    let _agent = agent(&plane, &IDENTITY);
    let of_secret =
        json!([{ "spec": { "resourcesToReload": [logs] }, "status": { "phase": "WaitingForDelivery" } }]);
    stage.reports.expect("ReloaderReport", "", of_secret.clone()).await;

    stage.space.delete(&stage.own("Reloader/a")).await;
    stage.space.patch(&stage.own("Reloader/b"), json!({ "metadata": { "annotations": null } })).await;
    gone(&stage.space, &stage.own("Reloader/a")).await;
    stage.space.expect(&stage.own("Reloader/b"), "/metadata/finalizers", Value::Null).await;
    stage.reports.expect("ConfigMap", "", json!([{ "metadata": { "name": "sveltos-agent-version" } }])).await;
    stage.reports.expect("ReloaderReport", "", of_secret).await;
    assert_eq!(shop.get("Deployment/web").await["metadata"]["generation"], 1);
}

#[tokio::test]
async fn a_report_that_was_consumed_before_it_was_recorded_is_not_repeated_but_its_undoing_is_reported() {
    let plane = start_plane().await;
    let stage = Stage::on(&plane).await;
    let shop = shop(&plane).await;
    let proxy = Proxy::start(&plane).await.unwrap();
    let start = || Operator::spawn(proxy.kubeconfig(), &[&["agent"], &QUIET[..], &IDENTITY].concat());
    stage.source("Reloader/r", json!({ "reloaderInfo": [entry("Deployment", "web")] })).await;
    let mut agent = start();
    tracks(&stage.reports, "ConfigMap/settings").await;
    for (reported, found, left) in [("two", "two", json!([])), ("three", "two", json!([{ "status": {} }]))] {
        proxy.intercept(|request| {
            (request.is_write() && request.path.contains("/configmaps/reload-")).then_some(Fault::Refuse(503))
        });
        shop.configure("ConfigMap/settings", reported).await;
        stage.reports.until(REPORT, "been written", |report| !report.is_null()).await;
        drop(agent);
        stage.reports.delete(REPORT).await;
        shop.configure("ConfigMap/settings", found).await;
        proxy.heal();
        agent = start();
        stage.reports.until(REPORT, "no receipt", |report| report["metadata"]["finalizers"].is_null()).await;
        stage.reports.expect("ReloaderReport", "", left).await;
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
    let stage = Stage::on(&managed).await;
    let hub = Stage::on(&management).await;
    let shop = shop(&managed).await;
    let up = Proxy::start(&management).await.unwrap();
    let down = Proxy::start(&managed).await.unwrap();
    let list = json!({ "reloaderInfo": [entry("Deployment", "web")] });
    kubeconfig_secret(&stage.reports, "classifier-agent", "kubeconfig", &up).await;
    stage.source("Reloader/r", list.clone()).await;
    let sender = agent(&managed, &[&IDENTITY[..], &["--run-mode=send-reports"]].concat());
    tracks(&stage.reports, "ConfigMap/settings").await;
    up.intercept(|request| request.is_write().then_some(Fault::Refuse(503)));
    shop.configure("ConfigMap/settings", "two").await;
    stage.reports.expect(REPORT, "/status/phase", json!("WaitingForDelivery")).await;
    up.heal();
    let spec = json!({ "clusterNamespace": "default", "clusterName": "edge1", "clusterType": "Sveltos", "resourcesToReload": list["reloaderInfo"] });
    let copy = hub.default.expect(REPORT, "/spec", spec.clone()).await;
    assert_eq!(
        (copy["metadata"]["annotations"].as_object().unwrap().len(), &copy["status"]),
        (3, &Value::Null)
    );
    gone(&stage.reports, REPORT).await;
    drop(sender);
    hub.default.delete(REPORT).await;

    kubeconfig_secret(&hub.default, "edge1-sveltos-kubeconfig", "kubeconfig", &down).await;
    hub.default.create("SveltosCluster/edge1", json!({ "spec": {} })).await;
    hub.default.set_status("SveltosCluster/edge1", json!({ "ready": true })).await;
    hub.default.create("Reloader/r", json!({ "spec": list })).await;
    hub.default.create("ConfigMap/edge1-sveltos", json!({ "data": { "reloader-r": "r" } })).await;
    let flags = [&["agent", "--current-cluster=management-cluster"], &IDENTITY[..], &QUIET].concat();
    let _agentless = Operator::spawn(management.kubeconfig(), &flags);
    tracks(&hub.default, "ConfigMap/settings").await;
    shop.configure("ConfigMap/settings", "three").await;
    hub.default
        .expect(REPORT, "", json!({ "spec": spec, "status": { "phase": "WaitingForDelivery" } }))
        .await;
    assert_eq!(stage.reports.get(REPORT).await, Value::Null);
}
