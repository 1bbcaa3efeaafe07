//! The work of the row `scale` on three replicas that share the members.

use std::time::Instant;

use anyhow::{Context, ensure};

use super::{
    scale::{POD_START, app, create_rollouts, rollback},
    unique_value,
};
use crate::{
    hub::{Hub, poll},
    process::MeasuredProcess,
    results::{OURS, Results},
};

const REPLICAS: [&str; 3] = ["the leader of three", "the first follower", "the second follower"];
const ALL: &str = "three replicas";

/// Starts a hub and three replicas. The first replica is the leader.
async fn start(clusters: usize) -> anyhow::Result<(Hub, Vec<MeasuredProcess>)> {
    let hub = Hub::start(clusters, &["web", "small"].map(app), POD_START).await?;
    let mut replicas = Vec::new();
    for position in 0..REPLICAS.len() {
        let flags = ["--roles=fleet", "--shard-addr=127.0.0.1:0"];
        let replica = MeasuredProcess::fairlead(hub.cluster.plane.kubeconfig(), &flags)?;
        replica
            .until_logged(if position == 0 { "became the leader" } else { "linked to the leader" })
            .await?;
        replicas.push(replica);
    }
    hub.register().await?;
    hub.until_all_are_ready().await.with_context(|| log_tails(&replicas))?;
    create_rollouts(&hub).await.with_context(|| log_tails(&replicas))?;
    hub.until_quiet().await?;
    Ok((hub, replicas))
}

fn log_tails(replicas: &[MeasuredProcess]) -> String {
    Vec::from_iter(replicas.iter().map(MeasuredProcess::log_tail)).join("\n\n")
}

/// Measures a release and its rollback, under the same names as the row `scale`, for comparison with one process.
pub async fn release(clusters: usize, results: &mut Results) -> anyhow::Result<()> {
    let (hub, replicas) = start(clusters).await?;
    let cpu = Vec::from_iter(replicas.iter().map(MeasuredProcess::cpu_micros));
    let began = Instant::now();
    hub.release(&app("web"), &unique_value()).await.with_context(|| log_tails(&replicas))?;
    results.add("scale: s for the release", ALL, began.elapsed().as_secs_f64());
    let began = Instant::now();
    hub.request(&app("web"), rollback()).await?;
    hub.until_released("web", "0").await.with_context(|| log_tails(&replicas))?;
    results.add("scale: s for its rollback", ALL, began.elapsed().as_secs_f64());
    ensure!(hub.members.running("web", "0") == hub.size, "the rollback has not reached every member");
    for ((replica, name), before) in replicas.iter().zip(REPLICAS).zip(cpu) {
        results.add("scale: s of CPU for both", name, (replica.cpu_micros() - before) / 1e6);
    }
    hub.until_quiet().await?;
    for (replica, name) in replicas.iter().zip(REPLICAS) {
        results.add("scale: peak MiB", name, replica.peak_mib()?);
    }
    Ok(())
}

/// Kills a follower in a release, and the leader in its rollback.
pub async fn fail_over(clusters: usize, results: &mut Results) -> anyhow::Result<()> {
    let (hub, mut replicas) = start(clusters).await?;
    let version = unique_value();
    let writes = hub.members.image_changes("web");
    let is_under_way = |tag: &str| hub.members.running("web", tag) >= clusters / 3;

    let began = Instant::now();
    let kill_follower = async {
        poll("a third of the release", || is_under_way(&version)).await?;
        replicas.pop();
        anyhow::Ok(())
    };
    let web = app("web");
    tokio::try_join!(hub.release(&web, &version), kill_follower)?;
    results.add("failover: s for a release that loses a follower", OURS, began.elapsed().as_secs_f64());
    ensure!(hub.members.running("web", &version) == hub.size, "the release has not reached every member");

    let began = Instant::now();
    hub.request(&web, rollback()).await?;
    poll("a third of the rollback", || is_under_way("0")).await?;
    replicas.remove(0);
    hub.until_released("web", "0").await.with_context(|| log_tails(&replicas))?;
    results.add("failover: s for a rollback that loses the leader", OURS, began.elapsed().as_secs_f64());
    ensure!(hub.members.running("web", "0") == hub.size, "the rollback has not reached every member");
    let writes = hub.members.image_changes("web") - writes;
    ensure!(writes == 2 * hub.size as u64, "the images were changed {writes} times");
    Ok(())
}
