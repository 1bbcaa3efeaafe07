//! Members on poor links, and one whose replies never end.

use std::time::Duration;

use fairlead_testkit::Fault;

use super::*;

const RUN_WAIT_LIMIT: Duration = Duration::from_secs(600);

/// Waits for the run's end. Production must never count as out of reach meanwhile.
async fn wait_for_end(fleet: &TestFleet<'_>, phase: &str, version: &str) {
    let status = eventually_within(RUN_WAIT_LIMIT, phase, async || {
        assert_ne!(fleet.hub.get("SveltosCluster/prod").await["status"]["connectionStatus"], "Down");
        let status = fleet.hub.get(ROLLOUT).await["status"].take();
        assert!(!status["conditions"].to_string().contains("Unreachable"), "{status}");
        let is_over = !["Progressing", "Waiting", "RollingBack"]
            .contains(&status["phase"].as_str().unwrap_or("Waiting"));
        if is_over && status["release"] == version { Ok(status) } else { Err(status.to_string()) }
    })
    .await;
    assert_eq!(status["phase"], phase, "{status}");
}

/// Production goes first, verifies a release and bakes it. The canary then fails it.
async fn assert_release_and_rollback(fleet: &TestFleet<'_>) {
    let first = json!({ "name": "first", "selector": { "matchLabels": { "ring": "prod" } }, "bake": "1s" });
    fleet.create_rollout("1-bad-canary", json!({ "waves": [first, { "name": "rest" }] })).await;
    wait_for_end(fleet, "RolledBack", "1-bad-canary").await;
    assert_eq!(fleet.tags().await, ["0", "0"]);
    assert_eq!(fleet.generations().await, [3, 3]);
    fleet
        .hub
        .wait_for(
            "FleetRun/web-1",
            "/status/clusters",
            json!([{ "state": "Reverted" }, { "state": "Reverted" }]),
        )
        .await;
}

#[tokio::test]
async fn a_member_with_ten_seconds_of_latency_gets_a_release_and_its_rollback() {
    let (fleet, proxy) = TestFleet::with_proxy(&shared_clusters().await.hub).await;
    proxy.intercept(|_| Some(Fault::Latency(Duration::from_secs(10))));
    assert_release_and_rollback(&fleet).await;
}

#[tokio::test]
async fn a_member_that_throttles_half_its_requests_gets_a_release_and_its_rollback() {
    let (fleet, proxy) = TestFleet::with_proxy(&shared_clusters().await.hub).await;
    let mut random = fastrand::Rng::with_seed(1);
    proxy.intercept(move |_| random.bool().then_some(Fault::Throttle(Duration::from_secs(1))));
    assert_release_and_rollback(&fleet).await;
}

#[tokio::test]
async fn a_member_whose_replies_never_end_takes_bounded_memory_and_holds_up_no_other() {
    let hub = ControlPlane::builder().crds(crds()).start().await.unwrap();
    let (fleet, proxy) = TestFleet::with_proxy(&hub).await;
    let operator = fleet.spawn_operator();
    fleet
        .create_rollout(
            "1",
            json!({ "clusters": { "matchLabels": { "ring": "canary" } }, "waves": [{ "name": "all" }] }),
        )
        .await;
    fleet.wait_for_phase("Succeeded", "").await;
    let before = operator.peak_kib();

    proxy.intercept(|request| (request.path != "/version").then_some(Fault::EndlessObject));
    proxy.cut_watches();
    fleet.hub.patch(ROLLOUT, json!({ "spec": { "clusters": { "matchLabels": null } } })).await;
    fleet
        .hub
        .wait_until(ROLLOUT, "the cause", |rollout| rollout.to_string().contains("of more than 8 MiB"))
        .await;
    proxy.intercept(|_| Some(Fault::EndlessObject));
    let is_down = |prod: &Value| prod["status"]["connectionStatus"] == "Down";
    fleet.hub.wait_until("SveltosCluster/prod", "gone down", is_down).await;
    fleet.hub.assert_cli("cluster pause prod", 0, &[]).await;
    fleet.release("2").await;
    fleet.wait_for_phase("Partial", "2 is released").await;
    println!("{before} KiB before, and {} KiB at most", operator.peak_kib());
    assert!(operator.peak_kib() < before + (200 << 10));
}
