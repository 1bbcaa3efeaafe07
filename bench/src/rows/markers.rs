//! The same small controller on three libraries.

use fairlead_bench::now;
use serde_json::json;

use super::fresh;
use crate::{
    Options,
    load::{LOAD, Site, each, pod_name},
    results::{OURS, Results},
    subject::{Subject, sibling},
};

const MARKERS: [(&str, &str); 3] =
    [(OURS, "marker-fairlead"), ("controller-runtime", "marker-go"), ("kube", "marker-kube")];
const UPDATES: usize = 1000;

fn start(site: &Site, binary: &str, pods: usize, work: &str, ping: &str) -> anyhow::Result<Option<Subject>> {
    let variables = [("MARKER_PODS", &*pods.to_string()), ("MARKER_WORK", work), ("MARKER_PING", ping)];
    sibling(binary)
        .map(|program| Subject::start(&program, site.plane.kubeconfig(), &[], &variables))
        .transpose()
}

async fn ping(site: &Site, pod: usize, value: &str) -> anyhow::Result<()> {
    site.patch("Pod", LOAD, &pod_name(pod), json!({ "metadata": { "annotations": { "ping": value } } })).await
}

/// They start one after another, and then all see the same updates.
pub async fn watch(site: &Site, pods: usize, options: &Options, results: &mut Results) -> anyhow::Result<()> {
    let pod = site.api("Pod", LOAD).get(&pod_name(0)).await?;
    results.add("watch: bytes in a Pod", OURS, json!(pod).to_string().len() as f64);
    for _ in 0..options.runs {
        let (value, mut running, updates) = (fresh(), Vec::new(), UPDATES.min(pods));
        for (name, binary) in MARKERS {
            let began = now();
            let Some(marker) = start(site, binary, pods, "0", &value)? else {
                results.add("watch: s to the last reconcile", name, None);
                continue;
            };
            results.add(
                "watch: s to the last reconcile",
                name,
                (marker.said("all", 1).await? - began) as f64 / 1e6,
            );
            running.push((name, marker));
        }
        let before = Vec::from_iter(running.iter().map(|(_, marker)| marker.cpu()));
        each((0..pods).step_by(pods / updates).take(updates), async |pod| ping(site, pod, &value).await)
            .await?;
        for ((name, marker), before) in running.iter().zip(before) {
            marker.said("ping", updates).await?;
            results.add("watch: µs of CPU per update", name, (marker.cpu() - before) / updates as f64);
            results.add("watch: peak MiB", name, marker.peak()?);
        }
    }
    Ok(())
}

/// Each reconcile takes 2 ms, and a Pod changes just after the first.
pub async fn flood(site: &Site, pods: usize, options: &Options, results: &mut Results) -> anyhow::Result<()> {
    for (name, binary) in MARKERS.repeat(options.runs) {
        let (value, measure) = (fresh(), "flood: ms from the write to its reconcile");
        let Some(marker) = start(site, binary, pods, "2", &value)? else {
            results.add(measure, name, None);
            continue;
        };
        marker.said("first", 1).await?;
        let began = now();
        ping(site, pods - 1, &value).await?;
        results.add(measure, name, (marker.said("ping", 1).await? - began) as f64 / 1e3);
    }
    Ok(())
}
