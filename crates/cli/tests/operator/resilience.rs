//! The operator while its servers restart and its leader fails.

use fairlead_testkit::{ControlPlane, Proxy, eventually};

use serde_json::{Value, json};

use crate::support::*;

/// How many writes an operator can have under way at once.
const WORKERS: usize = 16;

pub async fn start_plane() -> ControlPlane {
    let plane = ControlPlane::builder().crds(crds()).flux_crds().start().await.unwrap();
    plane.apply("", "{apiVersion: v1, kind: Namespace, metadata: {name: fairlead}}").await.unwrap();
    plane
}

/// Waits until every Rollout's history has these tags, the newest first.
async fn wait_for_histories(ns: &TestNamespace<'_>, tags: &[&str]) {
    let has_tags = |rollout: &Value| {
        let history = rollout["status"]["history"].as_array().into_iter().flatten();
        history.map(|entry| entry["version"]["tag"].as_str().unwrap()).eq(tags.iter().copied())
    };
    ns.wait_until("Rollout", &format!("the histories {tags:?}"), |all| {
        all.as_array().unwrap().iter().all(has_tags)
    })
    .await;
}

#[tokio::test]
async fn a_restart_of_the_api_server_or_etcd_in_a_bake_loses_and_repeats_nothing() {
    let mut plane = start_plane().await;
    let name = plane.namespace("test").await.unwrap();
    let mut operator = Operator::spawn_rollouts_role(plane.kubeconfig());
    TestNamespace::named(&plane, name.clone()).create_oci_repository("web").await;
    TestNamespace::named(&plane, name.clone()).create_rollout(json!({ "bakeTime": "1h" })).await;
    for tag in ["1", "2"] {
        let ns = TestNamespace::named(&plane, name.clone());
        ns.patch("Rollout/web", json!({ "spec": { "bakeTime": "1h" } })).await;
        ns.publish(tag).await;
        let began =
            ns.wait_for_bake_status(tag, "InProgress").await["status"]["history"][0]["bakeStartTime"].take();
        if tag == "1" {
            plane.restart_api_server().await.unwrap();
        } else {
            plane.restart_etcd().await.unwrap();
        }
        let ns = TestNamespace::named(&plane, name.clone());
        ns.patch("Rollout/web", json!({ "spec": { "bakeTime": "1s" } })).await;
        assert_eq!(
            ns.wait_for_bake_status(tag, "Succeeded").await["status"]["history"][0]["bakeStartTime"],
            began
        );
    }
    let ns = TestNamespace::named(&plane, name);
    wait_for_histories(&ns, &["2", "1"]).await;
    assert_eq!(ns.get("OCIRepository/web").await["metadata"]["generation"], json!(3));
    assert_eq!(operator.process.exit_status(), None);
}

#[tokio::test]
async fn sigterm_ends_an_operator_whose_api_server_hangs_while_it_chooses_its_roles() {
    let proxy = Proxy::start(&shared_plane().await.0).await.unwrap();
    proxy.hang();
    let mut operator = Operator::spawn(proxy.kubeconfig(), &["run"]);
    eventually("a request", async || proxy.requests().pop().ok_or("none")).await;
    operator.signal(Signal::TERM);
    let status = eventually("its exit", async || operator.process.exit_status().ok_or("running")).await;
    assert!(status.success(), "{status}");
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum LeaderFailure {
    Killed,
    Frozen,
    CutOff,
    Terminated,
}

/// Ends the leader in this way while 40 Rollouts deploy, and checks that the standby takes over.
async fn assert_failover(failure: LeaderFailure) {
    let exclusive = ExclusivePlane::acquire().await;
    let ns = &exclusive.ns;
    let other = Proxy::start(exclusive.ns.plane).await.unwrap();
    let replica = |proxy: &Proxy| {
        Operator::spawn(proxy.kubeconfig(), &["run", "--roles=rollouts", "--leader-elect", "-n", &ns.name])
    };
    let writes = |proxy: &Proxy| {
        proxy
            .requests()
            .iter()
            .filter(|request| request.is_write() && !request.path.contains("/leases"))
            .count()
    };
    let mut leader = replica(&exclusive.proxy);
    leader.wait_for_log("became the leader").await;
    let standby = replica(&other);
    ns.create_image_policy().await;
    for number in 0..40 {
        ns.create_named_rollout(&format!("web-{number}"), json!({})).await;
    }
    ns.publish("1").await;
    wait_for_histories(ns, &["1"]).await;
    standby.wait_for_log("waiting to become the leader").await;

    let before = writes(&exclusive.proxy);
    ns.publish("2").await;
    eventually("the load", async || (writes(&exclusive.proxy) > before).then_some(()).ok_or(())).await;
    assert_eq!(writes(&other), 0);
    match failure {
        LeaderFailure::Killed => leader.signal(Signal::KILL),
        LeaderFailure::Frozen => leader.signal(Signal::STOP),
        LeaderFailure::Terminated => leader.signal(Signal::TERM),
        LeaderFailure::CutOff => exclusive.proxy.hang(),
    }
    standby.wait_for_log("became the leader").await;
    let last = writes(&exclusive.proxy);
    wait_for_histories(ns, &["2", "1"]).await;
    // There is work waiting for the old leader as it comes back.
    ns.publish("3").await;
    exclusive.proxy.heal();
    if failure == LeaderFailure::Frozen {
        leader.signal(Signal::CONT);
    }
    let exit = eventually("its exit", async || leader.process.exit_status().ok_or("running")).await;
    wait_for_histories(ns, &["3", "2", "1"]).await;
    assert_eq!(exit.success(), failure == LeaderFailure::Terminated, "{}", leader.process.log());
    // A write that had begun when the leader froze may still be sent. The histories show that it had no effect.
    let late_writes = if failure == LeaderFailure::Frozen { WORKERS } else { 0 };
    assert!(writes(&exclusive.proxy) <= last + late_writes);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_that_is_killed_is_followed_with_nothing_done_twice() {
    assert_failover(LeaderFailure::Killed).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_that_was_frozen_changes_nothing_when_it_thaws() {
    assert_failover(LeaderFailure::Frozen).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_that_is_cut_off_has_stopped_before_the_next_begins() {
    assert_failover(LeaderFailure::CutOff).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sigterm_under_load_ends_the_leader_cleanly() {
    assert_failover(LeaderFailure::Terminated).await;
}
