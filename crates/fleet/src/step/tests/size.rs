//! What the record takes of etcd, and what one step writes.

use fairlead_api::fleet::{FieldValue, RecordedRequest};

use super::*;
use crate::record::encode_page;

fn bytes(write: &Write) -> usize {
    match write {
        Write::Head(head) => json!(head).to_string().len(),
        Write::Page(_, clusters) => json!(encode_page(clusters).unwrap()).to_string().len(),
    }
}

fn fleet(size: usize, max_parallel: Value) -> Bench {
    let names: Vec<_> = (0..size).map(|number| format!("prod-eu-west-{number:05}")).collect();
    let waves = json!({ "waves": [{ "name": "all", "maxParallel": max_parallel }], "gracePeriod": "0s" });
    Bench::new(&Vec::from_iter(names.iter().map(String::as_str)), waves)
}

/// Runs for `seconds`, and returns how many bytes each step wrote.
fn steps(bench: &mut Bench, seconds: usize) -> Vec<usize> {
    let mut steps = Vec::new();
    for _ in 0..seconds {
        bench.now += Duration::from_secs(1);
        (0..bench.members.len()).for_each(|member| _ = bench.read(member));
        let next = || Some(bench.pass().iter().map(bytes).sum::<usize>()).filter(|bytes| *bytes > 0);
        steps.extend(std::iter::from_fn(next).take(1000));
    }
    steps
}

#[test]
fn a_step_for_one_cluster_costs_the_same_at_100_clusters_and_at_1000() {
    let [small, large] = [100, 1000].map(|size| {
        let mut bench = fleet(size, 1.into());
        steps(&mut bench, 4);
        steps(&mut bench, 10).into_iter().max().unwrap()
    });
    assert!(large < small + small / 10, "{small} and {large} bytes");
}

#[test]
fn no_step_grows_with_a_fleet_of_some_thousands_even_when_every_cluster_changes_at_once() {
    let [small, large] = [1200, 2400].map(|size| {
        let mut bench = fleet(size, "100%".into());
        bench.release("1-bad-all");
        let steps = steps(&mut bench, 9);
        assert_eq!((bench.run().phase, bench.writes.len()), (Phase::RolledBack, 2 * size));
        steps.into_iter().max().unwrap()
    });
    assert!(large < small + small / 10, "{small} and {large} bytes");
}

#[test]
fn the_largest_objects_of_ten_thousand_clusters_are_far_below_256_kib() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut text = |length| String::from_iter((0..length).map(|_| rng.alphanumeric()));
    let mut bench = fleet(50, "100%".into());
    bench.release_all(&["1"]);
    let mut record = bench.record;
    for cluster in record.clusters.iter_mut() {
        cluster.member.name = text(253);
        cluster.progress.failure = Some(text(1024));
        cluster.progress.message = text(160);
        cluster.health_message = text(160);
        let held = |_| FieldValue {
            value: text(40),
            manager: Some(text(20)),
            ..cluster.fields[0].history[1].clone()
        };
        cluster.fields[0].history = (0..24).map(held).collect();
    }
    let page = record.clusters.pages[&1].clone();
    record.clusters.extend(std::iter::repeat_n(&page, 199).flatten().cloned());
    record.head.requests =
        vec![RecordedRequest { by: text(256), version: text(128), ..Default::default() }; 100];
    let summary = record.summary_of(record.head.run.as_ref().unwrap());
    assert_eq!(
        (record.clusters.pages.len(), summary.clusters.len(), summary.omitted_clusters),
        (200, 20, 9980)
    );
    let sizes = [
        bytes(&Write::Page(1, page)),
        json!(record.head).to_string().len(),
        json!(summary).to_string().len(),
    ];
    assert!(sizes.iter().all(|size| *size < 200 << 10), "{sizes:?}");
}

#[test]
fn a_page_of_twenty_targets_with_other_digests_in_each_cluster_stays_below_256_kib() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut bench = fleet(50, "100%".into());
    let names: Vec<String> = (0..20).map(|number| format!("part-of-a-service-{number}")).collect();
    for cluster in &mut bench.clusters {
        for name in &names {
            let mut deployment = cluster.web().clone();
            deployment.value = format!("0@sha256:{}", String::from_iter((0..64).map(|_| rng.digit(16))));
            cluster.deployments.insert(name.clone(), deployment);
        }
    }
    let target = bench.spec.target.take().unwrap();
    bench.spec.targets =
        names.into_iter().map(|name| fairlead_api::fleet::Target { name, ..target.clone() }).collect();
    bench.release_all(&["1"]);
    let size = bytes(&Write::Page(1, bench.record.clusters.pages[&1].clone()));
    assert!(bench.run().phase == Phase::Succeeded && size < 200 << 10, "{size}");
}
