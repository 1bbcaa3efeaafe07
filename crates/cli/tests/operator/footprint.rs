//! The operator while objects are created and deleted for a long time.
//!
//! Tests start in the order of their names. This one is slow, so its module's name puts it well before the last.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use fairlead_testkit::{ControlPlane, Proxy, eventually};
use serde_json::json;

use crate::{fleet, resilience::start_plane, support::*};

/// Creates a CRD, a member and an object for every role, and deletes them again.
async fn cycle(plane: &ControlPlane, member: &ControlPlane, number: usize) {
    let ns = TestNamespace::on(plane).await;
    let reports = TestNamespace::named(plane, "projectsveltos".into());
    let kind = format!("Thing{number}");
    let plural = format!("thing{number}s");
    let schema = json!({ "openAPIV3Schema": { "type": "object" } });
    let definition = format!("CustomResourceDefinition/{plural}.example.test");
    let versions = json!([{ "name": "v1", "served": true, "storage": true, "schema": schema }]);
    let spec = json!({ "group": "example.test", "scope": "Namespaced", "names": { "kind": kind, "plural": plural }, "versions": versions });
    let source = format!("EventSource/things-{number}");
    let selector = json!({ "group": "example.test", "version": "v1", "kind": kind, "evaluate": format!("function evaluate() return {{matching = {number} >= 0}} end") });
    ns.create(&source, json!({ "spec": { "resourceSelectors": [selector] } })).await;
    ns.create(&definition, json!({ "spec": spec })).await;
    let thing =
        json!({ "apiVersion": "example.test/v1", "kind": kind, "metadata": { "name": "a" } }).to_string();
    eventually("the kind", async || plane.apply(&ns.name, &thing).await).await;

    let proxy = Proxy::start(member).await.unwrap();
    let member_ns = TestNamespace::named(member, ns.name.clone());
    member_ns.create(&format!("Namespace/{}", ns.name), json!({})).await;
    fleet::create_workload_with_rbac(&member_ns, "Deployment/web").await;
    ns.set_config("Secret/edge-sveltos-kubeconfig", &std::fs::read_to_string(proxy.kubeconfig()).unwrap())
        .await;
    ns.create("SveltosCluster/edge", json!({ "spec": {} })).await;
    ns.create("FleetRollout/web", json!({ "spec": { "release": { "version": "1" }, "clusters": {}, "target": { "kind": "Deployment", "name": "web" }, "gracePeriod": "0s" } })).await;
    ns.create_rollout(json!({})).await;
    ns.publish("1").await;
    ns.set_config("ConfigMap/settings", "one").await;
    ns.deploy("Deployment/web", json!({ "reloader.stakater.com/auto": "true" }), &["ConfigMap/settings"])
        .await;

    reports
        .wait_for(
            &format!("EventReport/things-{number}"),
            "/spec/matchingResources",
            json!([{ "name": "a" }]),
        )
        .await;
    ns.wait_for("FleetRollout/web", "/status/phase", json!("Succeeded")).await;
    ns.wait_for_bake_status("1", "Succeeded").await;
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
    ns.delete(&definition).await;
    reports
        .wait_for(&format!("EventReport/things-{number}"), "/spec", json!({ "matchingResources": null }))
        .await;
    for object in [&*source].into_iter().chain(objects) {
        ns.delete(object).await;
    }
    member_ns.delete("Deployment/web").await;
    ns.wait_until_gone(&source).await;
}

#[derive(Debug)]
struct Footprint {
    memory: u64,
    sockets: usize,
    tasks: u64,
    series: BTreeSet<String>,
}

async fn footprint(operator: &Operator) -> Footprint {
    // Which status codes and verbs have occurred depends on timing, and their number is bounded, so they are left out.
    let series = |line: &str| {
        let (name_and_labels, _value) = line.rsplit_once(' ').unwrap();
        let is_compared =
            |part: &&str| !["code=", "method=", "verb="].iter().any(|label| part.starts_with(label));
        Vec::from_iter(name_and_labels.split(['{', ',', '}']).filter(is_compared)).join(" ")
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
    let (plane, [(_, member), _]) = tokio::join!(start_plane(), fleet::member_planes());
    let operator = Operator::spawn(
        plane.kubeconfig(),
        &["run", "--metrics-addr=127.0.0.1:0", "--log-format=json", "--report-grace=1ms"],
    );
    // The first rounds warm up whatever the operator starts on demand.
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
