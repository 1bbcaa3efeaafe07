//! The operator while objects come and go for long.
//!
//! Tests start in the order of their names. This one is slow, so its module's name puts it well before the last.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use fairlead_testkit::{ControlPlane, Proxy, eventually};
use serde_json::{Value, json};

use crate::{fleet, resilience::plane, support::*};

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
