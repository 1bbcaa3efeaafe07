//! The same small controller on three libraries.

use fairlead_bench::now;
use serde_json::json;

use super::unique_value;
use crate::{
    Options,
    load::{LOAD_NAMESPACE, TestCluster, for_each_concurrent, pod_name},
    process::{MeasuredProcess, sibling_binary},
    results::{OURS, Results},
};

const MARKERS: [(&str, &str); 3] =
    [(OURS, "marker-fairlead"), ("controller-runtime", "marker-go"), ("kube", "marker-kube")];
const UPDATES: usize = 1000;

fn start(
    cluster: &TestCluster,
    binary: &str,
    pods: usize,
    work: &str,
    ping: &str,
) -> anyhow::Result<Option<MeasuredProcess>> {
    let variables = [("MARKER_PODS", &*pods.to_string()), ("MARKER_WORK", work), ("MARKER_PING", ping)];
    sibling_binary(binary)
        .map(|program| MeasuredProcess::start(&program, cluster.plane.kubeconfig(), &[], &variables))
        .transpose()
}

async fn ping(cluster: &TestCluster, pod: usize, value: &str) -> anyhow::Result<()> {
    cluster
        .patch(
            "Pod",
            LOAD_NAMESPACE,
            &pod_name(pod),
            json!({ "metadata": { "annotations": { "ping": value } } }),
        )
        .await
}

/// Starts the markers one after another, and then gives all of them the same updates.
pub async fn watch(
    cluster: &TestCluster,
    pods: usize,
    options: &Options,
    results: &mut Results,
) -> anyhow::Result<()> {
    let pod = cluster.api("Pod", LOAD_NAMESPACE).get(&pod_name(0)).await?;
    results.add("watch: bytes in a Pod", OURS, json!(pod).to_string().len() as f64);
    for _ in 0..options.runs {
        let value = unique_value();
        let mut running = Vec::new();
        let updates = UPDATES.min(pods);
        for (name, binary) in MARKERS {
            let began = now();
            let Some(marker) = start(cluster, binary, pods, "0", &value)? else {
                results.add("watch: s to the last reconcile", name, None);
                continue;
            };
            results.add(
                "watch: s to the last reconcile",
                name,
                (marker.until_printed("all", 1).await? - began) as f64 / 1e6,
            );
            running.push((name, marker));
        }
        let before = Vec::from_iter(running.iter().map(|(_, marker)| marker.cpu_micros()));
        for_each_concurrent((0..pods).step_by(pods / updates).take(updates), async |pod| {
            ping(cluster, pod, &value).await
        })
        .await?;
        for ((name, marker), before) in running.iter().zip(before) {
            marker.until_printed("ping", updates).await?;
            results.add("watch: µs of CPU per update", name, (marker.cpu_micros() - before) / updates as f64);
            results.add("watch: peak MiB", name, marker.peak_mib()?);
        }
    }
    Ok(())
}

/// Each reconcile takes 2 ms, and a Pod changes just after the first.
pub async fn flood(
    cluster: &TestCluster,
    pods: usize,
    options: &Options,
    results: &mut Results,
) -> anyhow::Result<()> {
    for (name, binary) in MARKERS.repeat(options.runs) {
        let value = unique_value();
        let measure = "flood: ms from the write to its reconcile";
        let Some(marker) = start(cluster, binary, pods, "2", &value)? else {
            results.add(measure, name, None);
            continue;
        };
        marker.until_printed("first", 1).await?;
        let began = now();
        ping(cluster, pods - 1, &value).await?;
        results.add(measure, name, (marker.until_printed("ping", 1).await? - began) as f64 / 1e3);
    }
    Ok(())
}
