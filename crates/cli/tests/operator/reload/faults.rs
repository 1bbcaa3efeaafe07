use base64::{Engine, prelude::BASE64_STANDARD};
use fairlead_testkit::{Fault, Proxy};

use super::*;

#[tokio::test]
async fn a_crash_before_any_write_of_a_restart_still_gives_exactly_one() {
    let shop = Shop::open().await;
    shop.set("ConfigMap/app", "0").await;
    shop.deploy("Deployment/web", json!({ AUTO: "true" }), &["ConfigMap/app"]).await;
    let proxy = Proxy::start(shop.space.plane).await.unwrap();
    let start = async || shop.operator_with(proxy.kubeconfig(), &["--reload-strategy=annotations"]).await;
    let mut operator = start().await;
    shop.restarted("web", 0).await;
    // The intent, the patch and the note that it was made.
    for (fatal, restarts) in (0..3).zip(1..) {
        let is_ours = |request: &fairlead_testkit::Request| {
            request.is_write() && request.path.contains("web") && !request.path.contains("/events")
        };
        let writes = || proxy.requests().iter().filter(|request| is_ours(request)).count();
        let before = writes();
        let mut passing = 0..fatal;
        proxy.intercept(move |request| (is_ours(request) && passing.next().is_none()).then_some(Fault::Hang));
        shop.set("ConfigMap/app", &restarts.to_string()).await;
        eventually("the write", async || (writes() > before + fatal).then_some(()).ok_or(())).await;
        drop(operator);
        proxy.heal();
        operator = start().await;
        shop.restarted("web", restarts).await;
    }
}

#[tokio::test]
async fn a_refused_workload_holds_up_no_other_and_no_error_shows_a_secret() {
    const MARKER: &str = "canary-7f3a";
    let shop = Shop::open().await;
    let plant = async |version: &str| {
        shop.set("Secret/key", &format!("{MARKER}{version}")).await;
        let applied = json!({ "kubectl.kubernetes.io/last-applied-configuration": MARKER });
        shop.space.patch("Secret/key", json!({ "metadata": { "annotations": applied } })).await;
    };
    plant("-1").await;
    for name in ["Deployment/refused", "Deployment/web"] {
        shop.deploy(
            name,
            json!({ AUTO: "true", "secret.reloader.stakater.com/reload": "(" }),
            &["Secret/key"],
        )
        .await;
    }
    let proxy = Proxy::start(shop.space.plane).await.unwrap();
    let operator = shop.operator_with(proxy.kubeconfig(), &[]).await;
    shop.recorded("Deployment/refused").await;
    let page = shop.recorded("Deployment/web").await["metadata"]["name"].as_str().unwrap().to_owned();

    proxy.intercept(|request| request.path.ends_with("/deployments/refused").then_some(Fault::Refuse(403)));
    plant("-2").await;
    shop.restarted("web", 1).await;
    shop.space.event("ReloadFail", "will be tried again").await;
    metric_reaches(&operator, "fairlead_reload_failures_total", 6).await;
    assert_eq!(metric(&operator, "fairlead_reload_waiting ").await, 1);

    shop.home.patch(&format!("ConfigMap/{page}"), json!({ "data": { "v1": "[" } })).await;
    operator.logs("is damaged").await;
    shop.home.until(&format!("ConfigMap/{page}"), "been mended", |page| page["data"]["v1"] != "[").await;
    proxy.intercept(|request| {
        (!request.path.contains("/events") && request.path.contains("/namespaces/"))
            .then_some(Fault::Refuse(500))
    });
    proxy.cut_watches();
    operator.logs("the watch is failing").await;
    plant("-3").await;
    proxy.heal();
    shop.restarted("web", 2).await;
    shop.restarted("refused", 1).await;

    let mut shown =
        operator.process.log() + &scrape(&operator).await + &shop.home.get("ConfigMap").await.to_string();
    for kind in ["Event", "Deployment", "ReplicaSet"] {
        shown += &shop.space.get(kind).await.to_string();
    }
    for form in [MARKER, &BASE64_STANDARD.encode(&MARKER[..9])] {
        assert!(!shown.contains(form), "{form} leaks");
    }
}

#[tokio::test]
async fn a_change_is_not_lost_while_the_ledger_refuses_and_the_ledger_never_records_itself() {
    let mut shop = Shop::open().await;
    shop.home = Space::named(shop.space.plane, shop.space.name.clone());
    let proxy = Proxy::start(shop.space.plane).await.unwrap();
    let _operator = shop.operator_with(proxy.kubeconfig(), &[]).await;
    shop.set("ConfigMap/app", "one").await;
    shop.catch_up().await;
    proxy
        .intercept(|r| (r.method == "POST" && r.path.ends_with("/configmaps")).then_some(Fault::Refuse(403)));
    shop.deploy("Deployment/web", json!({ "configmap.reloader.stakater.com/reload": "app,reload-.*" }), &[])
        .await;
    shop.space.event("ReloadFail", "").await;
    shop.set("ConfigMap/app", "two").await;
    shop.catch_up().await;
    proxy.heal();
    shop.restarted("web", 1).await;
    assert!(!shop.recorded("Deployment/web").await["data"].to_string().contains("reload-"));
}

#[tokio::test]
async fn at_rest_and_after_a_relist_it_writes_nothing() {
    let shop = Shop::open().await;
    shop.set("Secret/key", "one").await;
    shop.deploy("Deployment/web", json!({ AUTO: "true" }), &["Secret/key"]).await;
    let first = shop.operator(&[]).await;
    shop.recorded("Deployment/web").await;
    drop(first);
    let proxy = Proxy::start(shop.space.plane).await.unwrap();
    let _operator = shop.operator_with(proxy.kubeconfig(), &[]).await;
    shop.catch_up().await;
    relist(&proxy, "/secrets").await;
    shop.catch_up().await;
    let is_other = |r: &&fairlead_testkit::Request| {
        r.is_write()
            && !r.path.contains("marker")
            && !r.path.contains("/events")
            && !r.path.contains("/reloaders/")
    };
    assert_eq!(proxy.requests().iter().find(is_other).map(|request| &request.path), None);
}
