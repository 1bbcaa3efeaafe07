//! Many Rollouts get a release at once. Each has an OCIRepository, and ten share a namespace and an ImagePolicy.

use std::{collections::HashSet, time::Instant};

use anyhow::Context;
use serde_json::json;

use crate::{
    Options,
    load::{TestCluster, for_each_concurrent, until},
    process::MeasuredProcess,
    results::{OURS, Results},
};

pub const KUBERIK_FLAGS: [&str; 2] = ["--health-probe-bind-address=0", "--zap-devel=false"];
const PER_NAMESPACE: usize = 10;

fn namespace(number: usize) -> String {
    format!("team-{number}")
}

async fn fill(cluster: &TestCluster, rollouts: usize) -> anyhow::Result<()> {
    let team = async |number| {
        let namespace = namespace(number);
        cluster.create("Namespace", "", &namespace, json!({})).await?;
        cluster.create(
            "ImagePolicy",
            &namespace,
            "web",
            json!({ "spec": { "imageRepositoryRef": { "name": "web" }, "policy": { "alphabetical": {} } } }),
        )
        .await?;
        for name in (0..PER_NAMESPACE).map(|number| format!("web-{number}")) {
            let metadata = json!({ "annotations": { "rollout.kuberik.com/rollout": name } });
            cluster.create(
                "OCIRepository",
                &namespace,
                &name,
                json!({ "metadata": metadata, "spec": { "interval": "1m", "url": "oci://127.0.0.1:1/web" } }),
            )
            .await?;
            cluster
                .create(
                    "Rollout",
                    &namespace,
                    &name,
                    json!({ "spec": { "releasesImagePolicy": { "name": "web" } } }),
                )
                .await?;
        }
        Ok(())
    };
    for_each_concurrent(0..rollouts / PER_NAMESPACE, team).await
}

/// What one release to every Rollout took.
struct Cost {
    /// The time until every Rollout's history has the tag.
    seconds: f64,
    /// The time until the program has also written its Events, and is idle.
    seconds_to_rest: f64,
    requests: usize,
}

async fn publish(
    cluster: &TestCluster,
    process: &MeasuredProcess,
    rollouts: usize,
    tag: &str,
) -> anyhow::Result<Cost> {
    let requests = || {
        anyhow::Ok(
            cluster
                .plane
                .audit()?
                .iter()
                .filter(|request| {
                    request.uri.contains("/team-") && !request.uri.contains("/imagepolicies/web/status")
                })
                .count(),
        )
    };
    let before = requests()?;
    let mut seen = cluster.watch("Rollout", "", "").await?;
    let mut done = HashSet::new();
    let began = Instant::now();
    let status = json!({ "status": { "latestRef": { "name": "127.0.0.1:1/web", "tag": tag } } });
    let patch_policies = for_each_concurrent(0..rollouts / PER_NAMESPACE, async |number| {
        cluster.patch("ImagePolicy", &namespace(number), "web", status.clone()).await
    });
    let all_deployed = until(&mut seen, |rollout| {
        done.extend(
            (rollout["status"]["history"][0]["version"]["tag"] == tag)
                .then(|| rollout["metadata"]["uid"].to_string()),
        );
        done.len() == rollouts
    });
    tokio::try_join!(patch_policies, all_deployed)?;
    let seconds = began.elapsed().as_secs_f64();
    let seconds_to_rest = (process.until_idle().await - began).as_secs_f64();
    Ok(Cost { seconds, seconds_to_rest, requests: requests()? - before })
}

pub async fn release(rollouts: usize, options: &Options, results: &mut Results) -> anyhow::Result<()> {
    for name in [OURS, "kuberik"] {
        if name != OURS && options.kuberik.is_none() {
            results.add("rollouts: s", name, None);
            continue;
        }
        let cluster = TestCluster::start_with_audit().await?;
        fill(&cluster, rollouts).await?;
        let process = match options.kuberik.as_ref().filter(|_| name != OURS) {
            Some(program) => {
                MeasuredProcess::start(program, cluster.plane.kubeconfig(), &KUBERIK_FLAGS, &[])?
            }
            None => MeasuredProcess::fairlead(cluster.plane.kubeconfig(), &["--roles=rollouts"])?,
        };
        // The first release is not measured, because it includes the program's start.
        publish(&cluster, &process, rollouts, "0").await.with_context(|| process.log_tail())?;
        for run in 1..=options.runs {
            let Cost { seconds, seconds_to_rest, requests } =
                publish(&cluster, &process, rollouts, &run.to_string())
                    .await
                    .with_context(|| process.log_tail())?;
            results.add("rollouts: s", name, seconds);
            results.add("rollouts: s until at rest", name, seconds_to_rest);
            results.add("rollouts: requests for each", name, requests as f64 / rollouts as f64);
        }
    }
    Ok(())
}
