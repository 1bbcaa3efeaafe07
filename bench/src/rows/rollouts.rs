//! Many Rollouts get a release at once. Each has an OCIRepository, and ten share a namespace and an ImagePolicy.

use std::{collections::HashSet, time::Instant};

use anyhow::Context;
use serde_json::json;

use crate::{
    Options,
    load::{Site, each, until},
    results::{OURS, Results},
    subject::Subject,
};

pub const KUBERIK: [&str; 2] = ["--health-probe-bind-address=0", "--zap-devel=false"];
const PER_NAMESPACE: usize = 10;

fn namespace(number: usize) -> String {
    format!("team-{number}")
}

async fn fill(site: &Site, rollouts: usize) -> anyhow::Result<()> {
    let team = async |number| {
        let namespace = namespace(number);
        site.create("Namespace", "", &namespace, json!({})).await?;
        site.create(
            "ImagePolicy",
            &namespace,
            "web",
            json!({ "spec": { "imageRepositoryRef": { "name": "web" }, "policy": { "alphabetical": {} } } }),
        )
        .await?;
        for name in (0..PER_NAMESPACE).map(|number| format!("web-{number}")) {
            let metadata = json!({ "annotations": { "rollout.kuberik.com/rollout": name } });
            site.create(
                "OCIRepository",
                &namespace,
                &name,
                json!({ "metadata": metadata, "spec": { "interval": "1m", "url": "oci://127.0.0.1:1/web" } }),
            )
            .await?;
            site.create(
                "Rollout",
                &namespace,
                &name,
                json!({ "spec": { "releasesImagePolicy": { "name": "web" } } }),
            )
            .await?;
        }
        Ok(())
    };
    each(0..rollouts / PER_NAMESPACE, team).await
}

/// What one release to every Rollout took.
struct Cost {
    /// Until every history has the tag.
    seconds: f64,
    /// Until it has also written its Events.
    seconds_to_rest: f64,
    requests: usize,
}

async fn publish(site: &Site, subject: &Subject, rollouts: usize, tag: &str) -> anyhow::Result<Cost> {
    let requests = || {
        anyhow::Ok(
            site.plane
                .audit()?
                .iter()
                .filter(|request| {
                    request.uri.contains("/team-") && !request.uri.contains("/imagepolicies/web/status")
                })
                .count(),
        )
    };
    let (before, mut seen, mut done) = (requests()?, site.watch("Rollout", "", "").await?, HashSet::new());
    let (began, status) =
        (Instant::now(), json!({ "status": { "latestRef": { "name": "127.0.0.1:1/web", "tag": tag } } }));
    let tell = each(0..rollouts / PER_NAMESPACE, async |number| {
        site.patch("ImagePolicy", &namespace(number), "web", status.clone()).await
    });
    let hear = until(&mut seen, |rollout| {
        done.extend(
            (rollout["status"]["history"][0]["version"]["tag"] == tag)
                .then(|| rollout["metadata"]["uid"].to_string()),
        );
        done.len() == rollouts
    });
    tokio::try_join!(tell, hear)?;
    let seconds = began.elapsed().as_secs_f64();
    let seconds_to_rest = (subject.rests().await - began).as_secs_f64();
    Ok(Cost { seconds, seconds_to_rest, requests: requests()? - before })
}

pub async fn release(rollouts: usize, options: &Options, results: &mut Results) -> anyhow::Result<()> {
    for name in [OURS, "kuberik"] {
        if name != OURS && options.kuberik.is_none() {
            results.add("rollouts: s", name, None);
            continue;
        }
        let site = Site::start(true).await?;
        fill(&site, rollouts).await?;
        let subject = match options.kuberik.as_ref().filter(|_| name != OURS) {
            Some(program) => Subject::start(program, site.plane.kubeconfig(), &KUBERIK, &[])?,
            None => Subject::fairlead(site.plane.kubeconfig(), &["--roles=rollouts"])?,
        };
        // The first includes the start.
        publish(&site, &subject, rollouts, "0").await.with_context(|| subject.tail())?;
        for run in 1..=options.runs {
            let Cost { seconds, seconds_to_rest, requests } =
                publish(&site, &subject, rollouts, &run.to_string()).await.with_context(|| subject.tail())?;
            results.add("rollouts: s", name, seconds);
            results.add("rollouts: s until at rest", name, seconds_to_rest);
            results.add("rollouts: requests for each", name, requests as f64 / rollouts as f64);
        }
    }
    Ok(())
}
