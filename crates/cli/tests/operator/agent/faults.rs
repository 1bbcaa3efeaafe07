//! The agent behind a proxy that refuses and delays.

use std::time::Duration;

use fairlead_testkit::{Fault, Proxy};

use super::*;

#[tokio::test]
async fn refusals_are_told_on_the_source_and_hold_up_nothing_else() {
    let plane = start_plane().await;
    let stage = Stage::on(&plane).await;
    let proxy = Proxy::start(&plane).await.unwrap();
    let start = || {
        Operator::spawn(
            proxy.kubeconfig(),
            &[&["agent", "--version=v1", "--report-grace=1s"], &QUIET[..]].concat(),
        )
    };
    proxy.intercept(|r| (r.is_write() && r.path.ends_with("-denied")).then_some(Fault::Refuse(403)));
    stage.event_source("denied", json!({})).await;
    stage
        .source(
            "EventSource/e",
            json!({ "resourceSelectors": [stage.maps(json!({}))], "collectResources": true }),
        )
        .await;
    let agent = start();
    stage.warning("denied", "EvaluationFailed", "its finalizer cannot be added").await;
    stage.reports.expect("ConfigMap/sveltos-agent-version", "/data/version", json!("v1")).await;

    // One process sees the object in a watch, and the next in a list.
    stage.map("a", json!({})).await;
    let report = stage.lists("e", &["a"]).await;
    drop(agent);
    stage.reports.delete("ConfigMap/sveltos-agent-version").await;
    let _agent = start();
    stage.reports.expect("ConfigMap/sveltos-agent-version", "/data/version", json!("v1")).await;
    assert_eq!(stage.lists("e", &["a"]).await["spec"], report["spec"]);

    let maps = format!("{}/configmaps", stage.space.name);
    proxy.intercept(move |request| request.path.ends_with(&maps).then_some(Fault::Refuse(403)));
    proxy.cut_watches();
    stage.warning("e", "EvaluationFailed", "resourceSelectors[0]").await;
    stage.reports.delete(&stage.own("EventReport/e")).await;
    let is_restored =
        |r: &Value| r["spec"] == report["spec"] && r["metadata"]["uid"] != report["metadata"]["uid"];
    stage.reports.until(&stage.own("EventReport/e"), "been restored", is_restored).await;

    // Each check of the tenant's rights takes longer than a pass may.
    let slow = Fault::Delay(Duration::from_millis(1200));
    proxy.intercept(move |request| request.query.split('&').any(|part| part == "limit=1").then_some(slow));
    stage.let_list_maps(json!({ "kind": "Group", "name": "system:serviceaccounts" })).await;
    let tenant = json!({ "projectsveltos.io/serviceaccount-name": "kim", "projectsveltos.io/serviceaccount-namespace": "shop" });
    stage
        .source_with("EventSource/slow", tenant, json!({ "resourceSelectors": [stage.maps(json!({}))] }))
        .await;
    stage.lists("slow", &["a"]).await;
}
