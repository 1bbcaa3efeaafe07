//! The reload role through crashes, refused writes and relists.

use base64::{Engine, prelude::BASE64_STANDARD};
use fairlead_testkit::{Fault, Proxy};

use super::*;

#[tokio::test]
async fn a_crash_before_any_write_of_a_restart_still_gives_exactly_one() {
    let fixture = ReloadFixture::new().await;
    fixture.set_config("ConfigMap/app", "0").await;
    fixture.deploy("Deployment/web", json!({ AUTO: "true" }), &["ConfigMap/app"]).await;
    let proxy = Proxy::start(fixture.ns.plane).await.unwrap();
    let start =
        async || fixture.start_operator_with(proxy.kubeconfig(), &["--reload-strategy=annotations"]).await;
    let mut operator = start().await;
    fixture.assert_restarts("web", 0).await;
    // A restart writes the intent, the patch, and the note that the patch was made.
    for (fatal, restarts) in (0..3).zip(1..) {
        let is_ours = |request: &fairlead_testkit::Request| {
            request.is_write() && request.path.contains("web") && !request.path.contains("/events")
        };
        let writes = || proxy.requests().iter().filter(|request| is_ours(request)).count();
        let before = writes();
        let mut passing = 0..fatal;
        proxy.intercept(move |request| (is_ours(request) && passing.next().is_none()).then_some(Fault::Hang));
        fixture.set_config("ConfigMap/app", &restarts.to_string()).await;
        eventually("the write", async || (writes() > before + fatal).then_some(()).ok_or(())).await;
        drop(operator);
        proxy.heal();
        operator = start().await;
        fixture.assert_restarts("web", restarts).await;
    }
}

#[tokio::test]
async fn a_refused_workload_holds_up_no_other_and_no_error_shows_a_secret() {
    const MARKER: &str = "canary-7f3a";
    let fixture = ReloadFixture::new().await;
    let plant = async |version: &str| {
        fixture.set_config("Secret/key", &format!("{MARKER}{version}")).await;
        let applied = json!({ "kubectl.kubernetes.io/last-applied-configuration": MARKER });
        fixture.ns.patch("Secret/key", json!({ "metadata": { "annotations": applied } })).await;
    };
    plant("-1").await;
    for name in ["Deployment/refused", "Deployment/web"] {
        fixture
            .deploy(
                name,
                json!({ AUTO: "true", "secret.reloader.stakater.com/reload": "(" }),
                &["Secret/key"],
            )
            .await;
    }
    let proxy = Proxy::start(fixture.ns.plane).await.unwrap();
    let operator = fixture.start_operator_with(proxy.kubeconfig(), &[]).await;
    fixture.wait_for_ledger_page("Deployment/refused").await;
    let page =
        fixture.wait_for_ledger_page("Deployment/web").await["metadata"]["name"].as_str().unwrap().to_owned();

    proxy.intercept(|request| request.path.ends_with("/deployments/refused").then_some(Fault::Refuse(403)));
    plant("-2").await;
    fixture.assert_restarts("web", 1).await;
    fixture.ns.wait_for_event("ReloadFail", "will be tried again").await;
    wait_for_metric(&operator, "fairlead_reload_failures_total", 6).await;
    assert_eq!(metric(&operator, "fairlead_reload_waiting ").await, 1);

    fixture.operator_ns.patch(&format!("ConfigMap/{page}"), json!({ "data": { "v1": "[" } })).await;
    operator.wait_for_log("is damaged").await;
    fixture
        .operator_ns
        .wait_until(&format!("ConfigMap/{page}"), "been mended", |page| page["data"]["v1"] != "[")
        .await;
    proxy.intercept(|request| {
        (!request.path.contains("/events") && request.path.contains("/namespaces/"))
            .then_some(Fault::Refuse(500))
    });
    proxy.cut_watches();
    operator.wait_for_log("the watch is failing").await;
    plant("-3").await;
    proxy.heal();
    fixture.assert_restarts("web", 2).await;
    fixture.assert_restarts("refused", 1).await;

    let mut shown = operator.process.log()
        + &scrape(&operator).await
        + &fixture.operator_ns.get("ConfigMap").await.to_string();
    for kind in ["Event", "Deployment", "ReplicaSet"] {
        shown += &fixture.ns.get(kind).await.to_string();
    }
    for form in [MARKER, &BASE64_STANDARD.encode(&MARKER[..9])] {
        assert!(!shown.contains(form), "{form} leaks");
    }
}

#[tokio::test]
async fn a_change_is_not_lost_while_the_ledger_refuses_and_the_ledger_never_records_itself() {
    let mut fixture = ReloadFixture::new().await;
    fixture.operator_ns = TestNamespace::named(fixture.ns.plane, fixture.ns.name.clone());
    let proxy = Proxy::start(fixture.ns.plane).await.unwrap();
    let _operator = fixture.start_operator_with(proxy.kubeconfig(), &[]).await;
    fixture.set_config("ConfigMap/app", "one").await;
    fixture.catch_up().await;
    proxy
        .intercept(|r| (r.method == "POST" && r.path.ends_with("/configmaps")).then_some(Fault::Refuse(403)));
    fixture
        .deploy("Deployment/web", json!({ "configmap.reloader.stakater.com/reload": "app,reload-.*" }), &[])
        .await;
    fixture.ns.wait_for_event("ReloadFail", "").await;
    fixture.set_config("ConfigMap/app", "two").await;
    fixture.catch_up().await;
    proxy.heal();
    fixture.assert_restarts("web", 1).await;
    assert!(!fixture.wait_for_ledger_page("Deployment/web").await["data"].to_string().contains("reload-"));
}

#[tokio::test]
async fn at_rest_and_after_a_relist_it_writes_nothing() {
    let fixture = ReloadFixture::new().await;
    fixture.set_config("Secret/key", "one").await;
    fixture.deploy("Deployment/web", json!({ AUTO: "true" }), &["Secret/key"]).await;
    let first = fixture.start_operator(&[]).await;
    fixture.wait_for_ledger_page("Deployment/web").await;
    drop(first);
    let proxy = Proxy::start(fixture.ns.plane).await.unwrap();
    let _operator = fixture.start_operator_with(proxy.kubeconfig(), &[]).await;
    fixture.catch_up().await;
    relist(&proxy, "/secrets").await;
    fixture.catch_up().await;
    let is_other = |r: &&fairlead_testkit::Request| {
        r.is_write()
            && !r.path.contains("marker")
            && !r.path.contains("/events")
            && !r.path.contains("/reloaders/")
    };
    assert_eq!(proxy.requests().iter().find(is_other).map(|request| &request.path), None);
}
