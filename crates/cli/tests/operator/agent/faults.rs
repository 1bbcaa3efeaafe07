//! The agent behind a proxy that refuses and delays.

use std::time::Duration;

use fairlead_testkit::{Fault, Proxy};

use super::*;

#[tokio::test]
async fn refusals_are_told_on_the_source_and_hold_up_nothing_else() {
    let plane = start_plane().await;
    let fixture = AgentFixture::on(&plane).await;
    let proxy = Proxy::start(&plane).await.unwrap();
    let start = || {
        Operator::spawn(
            proxy.kubeconfig(),
            &[&["agent", "--version=v1", "--report-grace=1s"], &COMMON_FLAGS[..]].concat(),
        )
    };
    proxy.intercept(|r| (r.is_write() && r.path.ends_with("-denied")).then_some(Fault::Refuse(403)));
    fixture.create_event_source("denied", json!({})).await;
    fixture
        .create_source(
            "EventSource/e",
            json!({ "resourceSelectors": [fixture.config_map_selector(json!({}))], "collectResources": true }),
        )
        .await;
    let agent = start();
    fixture.wait_for_warning("denied", "EvaluationFailed", "its finalizer cannot be added").await;
    fixture.reports.wait_for("ConfigMap/sveltos-agent-version", "/data/version", json!("v1")).await;

    // One process sees the object in a watch, and the next in a list.
    fixture.apply_config_map("a", json!({})).await;
    let report = fixture.wait_for_matches("e", &["a"]).await;
    drop(agent);
    fixture.reports.delete("ConfigMap/sveltos-agent-version").await;
    let _agent = start();
    fixture.reports.wait_for("ConfigMap/sveltos-agent-version", "/data/version", json!("v1")).await;
    assert_eq!(fixture.wait_for_matches("e", &["a"]).await["spec"], report["spec"]);

    let maps = format!("{}/configmaps", fixture.ns.name);
    proxy.intercept(move |request| request.path.ends_with(&maps).then_some(Fault::Refuse(403)));
    proxy.cut_watches();
    fixture.wait_for_warning("e", "EvaluationFailed", "resourceSelectors[0]").await;
    fixture.reports.delete(&fixture.prefixed("EventReport/e")).await;
    let is_restored =
        |r: &Value| r["spec"] == report["spec"] && r["metadata"]["uid"] != report["metadata"]["uid"];
    fixture.reports.wait_until(&fixture.prefixed("EventReport/e"), "been restored", is_restored).await;

    // Each check of the tenant's rights takes longer than a pass may.
    let slow = Fault::Delay(Duration::from_millis(1200));
    proxy.intercept(move |request| request.query.split('&').any(|part| part == "limit=1").then_some(slow));
    fixture.allow_listing_config_maps(json!({ "kind": "Group", "name": "system:serviceaccounts" })).await;
    let tenant = json!({ "projectsveltos.io/serviceaccount-name": "kim", "projectsveltos.io/serviceaccount-namespace": "shop" });
    fixture
        .create_labelled_source(
            "EventSource/slow",
            tenant,
            json!({ "resourceSelectors": [fixture.config_map_selector(json!({}))] }),
        )
        .await;
    fixture.wait_for_matches("slow", &["a"]).await;
}
