//! The operator while its servers restart and its leader fails.

use fairlead_testkit::{ControlPlane, Proxy, eventually};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::*;

const WORKERS: usize = 16;

fn signal(operator: &Operator, signal: Signal) {
    kill_process(Pid::from_raw(operator.process.id() as i32).unwrap(), signal).unwrap();
}

pub async fn plane() -> ControlPlane {
    let plane = ControlPlane::builder().crds(crds()).flux_crds().start().await.unwrap();
    plane.apply("", "{apiVersion: v1, kind: Namespace, metadata: {name: fairlead}}").await.unwrap();
    plane
}

/// The tags in each Rollout's history, the newest first.
async fn histories_are(space: &Space<'_>, tags: &[&str]) {
    let is_so = |rollout: &Value| {
        let history = rollout["status"]["history"].as_array().into_iter().flatten();
        history.map(|entry| entry["version"]["tag"].as_str().unwrap()).eq(tags.iter().copied())
    };
    space
        .until("Rollout", &format!("the histories {tags:?}"), |all| all.as_array().unwrap().iter().all(is_so))
        .await;
}

#[tokio::test]
async fn a_restart_of_the_api_server_or_etcd_in_a_bake_loses_and_repeats_nothing() {
    let mut plane = plane().await;
    let name = plane.namespace("test").await.unwrap();
    let mut operator = Operator::run(plane.kubeconfig());
    Space::named(&plane, name.clone()).source("web").await;
    Space::named(&plane, name.clone()).rollout(json!({ "bakeTime": "1h" })).await;
    for tag in ["1", "2"] {
        let space = Space::named(&plane, name.clone());
        space.patch("Rollout/web", json!({ "spec": { "bakeTime": "1h" } })).await;
        space.publish(tag).await;
        let began = space.reaches(tag, "InProgress").await["status"]["history"][0]["bakeStartTime"].take();
        if tag == "1" { plane.restart_api_server().await } else { plane.restart_etcd().await }.unwrap();
        let space = Space::named(&plane, name.clone());
        space.patch("Rollout/web", json!({ "spec": { "bakeTime": "1s" } })).await;
        assert_eq!(space.reaches(tag, "Succeeded").await["status"]["history"][0]["bakeStartTime"], began);
    }
    let space = Space::named(&plane, name);
    histories_are(&space, &["2", "1"]).await;
    assert_eq!(
        (&space.get("OCIRepository/web").await["metadata"]["generation"], operator.process.exit_status()),
        (&json!(3), None)
    );
}

#[tokio::test]
async fn sigterm_ends_an_operator_whose_api_server_hangs_while_it_chooses_its_roles() {
    let proxy = Proxy::start(&shared().await.0).await.unwrap();
    proxy.hang();
    let mut operator = Operator::spawn(proxy.kubeconfig(), &["run"]);
    eventually("a request", async || proxy.requests().pop().ok_or("none")).await;
    signal(&operator, Signal::TERM);
    let status = eventually("its exit", async || operator.process.exit_status().ok_or("running")).await;
    assert!(status.success(), "{status}");
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Killed,
    Frozen,
    CutOff,
    Terminated,
}

/// The leader meets its fate while 40 Rollouts deploy.
async fn hand_over(fate: Fate) {
    let turn = Turn::take().await;
    let space = &turn.space;
    let other = Proxy::start(turn.space.plane).await.unwrap();
    let replica = |proxy: &Proxy| {
        Operator::spawn(proxy.kubeconfig(), &["run", "--roles=rollouts", "--leader-elect", "-n", &space.name])
    };
    let writes = |proxy: &Proxy| {
        proxy
            .requests()
            .iter()
            .filter(|request| request.is_write() && !request.path.contains("/leases"))
            .count()
    };
    let mut leader = replica(&turn.proxy);
    leader.logs("became the leader").await;
    let standby = replica(&other);
    space.policy().await;
    for number in 0..40 {
        space.another_rollout(&format!("web-{number}"), json!({})).await;
    }
    space.publish("1").await;
    histories_are(space, &["1"]).await;
    standby.logs("waiting to become the leader").await;

    let before = writes(&turn.proxy);
    space.publish("2").await;
    eventually("the load", async || (writes(&turn.proxy) > before).then_some(()).ok_or(())).await;
    assert_eq!(writes(&other), 0);
    match fate {
        Fate::Killed => signal(&leader, Signal::KILL),
        Fate::Frozen => signal(&leader, Signal::STOP),
        Fate::Terminated => signal(&leader, Signal::TERM),
        Fate::CutOff => turn.proxy.hang(),
    }
    standby.logs("became the leader").await;
    let last = writes(&turn.proxy);
    histories_are(space, &["2", "1"]).await;
    // There is work waiting for the old leader as it comes back.
    space.publish("3").await;
    turn.proxy.heal();
    if fate == Fate::Frozen {
        signal(&leader, Signal::CONT);
    }
    let exit = eventually("its exit", async || leader.process.exit_status().ok_or("running")).await;
    histories_are(space, &["3", "2", "1"]).await;
    assert_eq!(exit.success(), fate == Fate::Terminated, "{}", leader.process.log());
    // A write that had begun when it froze may still leave. The histories show that it had no effect.
    assert!(writes(&turn.proxy) <= last + if fate == Fate::Frozen { WORKERS } else { 0 });
}

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_that_is_killed_is_followed_with_nothing_done_twice() {
    hand_over(Fate::Killed).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_that_was_frozen_changes_nothing_when_it_thaws() {
    hand_over(Fate::Frozen).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_that_is_cut_off_has_stopped_before_the_next_begins() {
    hand_over(Fate::CutOff).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sigterm_under_load_ends_the_leader_cleanly() {
    hand_over(Fate::Terminated).await;
}
