//! The operator while its servers restart, its leader fails, and objects come and go for long.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use fairlead_testkit::{ControlPlane, Proxy, eventually};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{fleet, support::*};

const WORKERS: usize = 16;

fn signal(operator: &Operator, signal: Signal) {
    kill_process(Pid::from_raw(operator.process.id() as i32).unwrap(), signal).unwrap();
}

async fn plane() -> ControlPlane {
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

/// Brings a kind, a member and an object of every role into being, and removes them again.
async fn cycle(plane: &ControlPlane, member: &ControlPlane, number: usize) {
    let space = Space::on(plane).await;
    let reports = Space::named(plane, "projectsveltos".into());
    let kind = format!("Thing{number}");
    let plural = format!("thing{number}s");
    let schema = json!({ "openAPIV3Schema": { "type": "object" } });
    let definition = format!("CustomResourceDefinition/{plural}.example.test");
    let versions = json!([{ "name": "v1", "served": true, "storage": true, "schema": schema }]);
    let spec = json!({ "group": "example.test", "scope": "Namespaced", "names": { "kind": kind, "plural": plural }, "versions": versions });
    let source = format!("EventSource/things-{number}");
    let selector = json!({ "group": "example.test", "version": "v1", "kind": kind, "evaluate": format!("function evaluate() return {{matching = {number} >= 0}} end") });
    space.create(&source, json!({ "spec": { "resourceSelectors": [selector] } })).await;
    space.create(&definition, json!({ "spec": spec })).await;
    let thing =
        json!({ "apiVersion": "example.test/v1", "kind": kind, "metadata": { "name": "a" } }).to_string();
    eventually("the kind", async || plane.apply(&space.name, &thing).await).await;

    let proxy = Proxy::start(member).await.unwrap();
    let there = Space::named(member, space.name.clone());
    there.create(&format!("Namespace/{}", space.name), json!({})).await;
    fleet::stock(&there, "Deployment/web").await;
    space
        .configure("Secret/edge-sveltos-kubeconfig", &std::fs::read_to_string(proxy.kubeconfig()).unwrap())
        .await;
    space.create("SveltosCluster/edge", json!({ "spec": {} })).await;
    space.create("FleetRollout/web", json!({ "spec": { "release": { "version": "1" }, "clusters": {}, "target": { "kind": "Deployment", "name": "web" }, "gracePeriod": "0s" } })).await;
    space.rollout(json!({})).await;
    space.publish("1").await;
    space.configure("ConfigMap/settings", "one").await;
    space
        .deploy("Deployment/web", json!({ "reloader.stakater.com/auto": "true" }), &["ConfigMap/settings"])
        .await;

    reports
        .expect(&format!("EventReport/things-{number}"), "/spec/matchingResources", json!([{ "name": "a" }]))
        .await;
    space.expect("FleetRollout/web", "/status/phase", json!("Succeeded")).await;
    space.reaches("1", "Succeeded").await;
    let objects = [
        "FleetRollout/web",
        "FleetRun/web-1",
        "SveltosCluster/edge",
        "Secret/edge-sveltos-kubeconfig",
        "Rollout/web",
        "ImagePolicy/web",
        "Deployment/web",
        "ConfigMap/settings",
    ];
    space.delete(&definition).await;
    reports
        .expect(&format!("EventReport/things-{number}"), "/spec", json!({ "matchingResources": null }))
        .await;
    for object in [&*source].into_iter().chain(objects) {
        space.delete(object).await;
    }
    there.delete("Deployment/web").await;
    space.until(&source, "gone", Value::is_null).await;
}

#[derive(Debug)]
struct Footprint {
    memory: u64,
    sockets: usize,
    tasks: u64,
    series: BTreeSet<String>,
}

async fn footprint(operator: &Operator) -> Footprint {
    // Which status codes have occurred is chance, and there are only so many.
    let series =
        |line: &str| {
            Vec::from_iter(
                line.rsplit_once(' ').unwrap().0.split(['{', ',', '}']).filter(|part| {
                    !["code=", "method=", "verb="].iter().any(|label| part.starts_with(label))
                }),
            )
            .join(" ")
        };
    let open = std::fs::read_dir(format!("/proc/{}/fd", operator.process.id())).unwrap().flatten();
    Footprint {
        sockets: open
            .filter(|file| {
                file.path().read_link().is_ok_and(|target| target.to_string_lossy().starts_with("socket:"))
            })
            .count(),
        memory: metric(operator, "process_resident_memory_bytes").await,
        tasks: metric(operator, "fairlead_tasks").await,
        series: scrape(operator).await.lines().filter(|line| !line.starts_with('#')).map(series).collect(),
    }
}

#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn after_churn_memory_sockets_tasks_and_series_are_back_where_they_began() {
    let length = Duration::from_secs(
        std::env::var("FAIRLEAD_TEST_CHURN").map_or(10, |seconds| seconds.parse().unwrap()),
    );
    let (plane, [(_, member), _]) = tokio::join!(plane(), fleet::member_planes());
    let operator = Operator::spawn(
        plane.kubeconfig(),
        &["run", "--metrics-addr=127.0.0.1:0", "--log-format=json", "--report-grace=1ms"],
    );
    // The first rounds start what is started only when it is needed.
    let mut cycles = 0;
    while cycles < 10 {
        cycle(&plane, member, cycles).await;
        cycles += 1;
    }
    let is_idle = |found: &Footprint| {
        found.series.iter().all(|series| !series.contains("edge") && !series.contains("things-"))
    };
    let before =
        eventually("rest", async || Some(footprint(&operator).await).filter(is_idle).ok_or("busy")).await;
    let began = Instant::now();
    while began.elapsed() < length {
        cycle(&plane, member, cycles).await;
        cycles += 1;
    }
    // The client keeps an idle connection for 90 s, which is longer than `eventually` waits.
    let deadline = Instant::now() + Duration::from_secs(200);
    let after = loop {
        let after = footprint(&operator).await;
        let new = Vec::from_iter(after.series.difference(&before.series));
        if after.sockets <= before.sockets && after.tasks <= before.tasks && new.is_empty() {
            break after;
        }
        assert!(
            Instant::now() < deadline,
            "sockets {:?}, tasks {:?}, {new:?}",
            [before.sockets, after.sockets],
            [before.tasks, after.tasks]
        );
        tokio::time::sleep(Duration::from_millis(200)).await;
    };
    for (when, found) in [("before", &before), ("after", &after)] {
        println!(
            "{when} {} rounds: {} KiB, {} sockets, {} tasks, {} series",
            cycles - 10,
            found.memory >> 10,
            found.sockets,
            found.tasks,
            found.series.len()
        );
    }
    assert!(before.tasks > 0 && before.memory > 0 && after.memory <= before.memory + before.memory / 10);
}
