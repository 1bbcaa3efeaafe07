//! One release to very many fake members, its rollback, and a restart.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use super::unique_value;
use crate::{
    Options, floor,
    hub::{Hub, poll},
    process::MeasuredProcess,
    results::{OURS, Results},
};

/// About the least that a real Pod takes to be pulled, started and found ready.
pub const POD_START: Duration = Duration::from_secs(5);
/// The wave takes the clusters in this many batches.
const BATCHES: usize = 5;

pub fn app(name: &str) -> (String, String) {
    (name.to_owned(), name.to_owned())
}

pub fn rollback() -> Value {
    json!({ "rollback": { "by": "bench" } })
}

pub async fn release(clusters: usize, options: &Options, results: &mut Results) -> anyhow::Result<()> {
    let hub = Hub::start(clusters, &["web", "small", floor::APP].map(app), POD_START).await?;
    let floor = floor::measure(&hub.members.kubeconfigs(), clusters / BATCHES).await?;
    let mut operator = measure_idle(&hub, results).await?;

    create_rollouts(&hub).await.with_context(|| operator.log_tail())?;
    for _ in 0..options.runs {
        hub.until_quiet().await?;
        release_and_roll_back(&hub, &operator, results).await.with_context(|| operator.log_tail())?;
        results.add("scale: s for the release", "the floor", floor);
        hub.until_quiet().await?;
        results.add("scale: peak MiB", OURS, operator.peak_mib()?);
        for (measure, command) in [
            ("scale: s for status", "status"),
            ("scale: s for why", "why"),
            ("scale: s for versions", "versions"),
        ] {
            results.add(measure, OURS, hub.time_command(&[command, "web", "-n", "web"]).await?);
        }
        operator = restart(&hub, operator, results).await?;
    }
    Ok(())
}

/// Creates one rollout for all members and one for the last member, each with the release that already runs.
pub async fn create_rollouts(hub: &Hub) -> anyhow::Result<()> {
    let waves = json!([{ "name": "all", "maxParallel": hub.size / BATCHES }]);
    for (name, selector) in [("web", json!({})), ("small", Hub::select_last(1))] {
        let spec = json!({ "release": { "version": "0" }, "clusters": selector, "waves": waves });
        hub.create_rollout(&app(name), spec).await?;
        hub.until_released(name, "0").await?;
    }
    Ok(())
}

/// Registers the members, and returns an operator that has connected them.
async fn measure_idle(hub: &Hub, results: &mut Results) -> anyhow::Result<MeasuredProcess> {
    let alone = hub.operator()?;
    alone.until_idle().await;
    let base = alone.private_mib();
    drop(alone);
    hub.register().await?;
    let operator = hub.operator()?;
    let began = Instant::now();
    hub.until_all_are_ready().await.with_context(|| operator.log_tail())?;
    results.add("scale: s until new members are ready", OURS, began.elapsed().as_secs_f64());
    let rates = hub.rates(&operator).await;
    results.add("scale: % of a core for idle members", OURS, rates.percent_of_core);
    results.add(
        "scale: KiB for an idle member",
        OURS,
        (operator.private_mib() - base) * 1024.0 / hub.size as f64,
    );
    results.add("scale: sockets for an idle member", OURS, operator.sockets() as f64 / hub.size as f64);
    Ok(operator)
}

async fn release_and_roll_back(
    hub: &Hub,
    operator: &MeasuredProcess,
    results: &mut Results,
) -> anyhow::Result<()> {
    let version = unique_value();
    let bytes = hub.written_bytes().await?;
    let requests = hub.members.requests();
    let cpu = operator.cpu_micros();
    let began = Instant::now();
    hub.release(&app("web"), &version).await?;
    results.add("scale: s for the release", OURS, began.elapsed().as_secs_f64());
    ensure!(hub.members.running("web", &version) == hub.size, "the release has not reached every member");

    let began = Instant::now();
    hub.request(&app("web"), rollback()).await?;
    hub.until_released("web", "0").await?;
    results.add("scale: s for its rollback", OURS, began.elapsed().as_secs_f64());
    ensure!(hub.members.running("web", "0") == hub.size, "the rollback has not reached every member");
    results.add("scale: s of CPU for both", OURS, (operator.cpu_micros() - cpu) / 1e6);
    let others = hub.members.requests().others - requests.others;
    results.add("scale: requests to a member for both", OURS, others as f64 / hub.size as f64);
    results.add(
        "scale: MiB written to the hub for both",
        OURS,
        (hub.written_bytes().await? - bytes) / f64::from(1 << 20),
    );
    Ok(())
}

/// Starts the operator anew, with a rollback waiting for the member that sorts last.
async fn restart(
    hub: &Hub,
    operator: MeasuredProcess,
    results: &mut Results,
) -> anyhow::Result<MeasuredProcess> {
    hub.release(&app("small"), &unique_value()).await?;
    drop(operator);
    hub.request(&app("small"), rollback()).await?;
    let began = Instant::now();
    let operator = hub.operator()?;
    poll("the revert", || hub.members.written_at(hub.size - 1, "small") > Some(began)).await?;
    results.add("scale: s from a restart to a pending revert", OURS, began.elapsed().as_secs_f64());
    hub.until_released("small", "0").await?;
    poll("connecting", || operator.sockets() >= hub.size).await?;
    results.add("scale: s from a restart until all are connected", OURS, began.elapsed().as_secs_f64());
    Ok(operator)
}

/// Repeats the row `fleet` on fake members, to show how closely they match real ones.
pub async fn repeat_on_fake_members(
    clusters: usize,
    options: &Options,
    results: &mut Results,
) -> anyhow::Result<()> {
    const FAKE: &str = "on fake members";
    let web = app("web");
    let hub = Hub::start(clusters, std::slice::from_ref(&web), Duration::ZERO).await?;
    hub.register().await?;
    let waves = json!([{ "name": "all", "maxParallel": "100%" }]);
    hub.create_rollout(&web, json!({ "release": { "version": "0" }, "clusters": {}, "waves": waves }))
        .await?;
    let requests = || {
        let requests = hub.members.requests();
        (requests.probes + requests.watches + requests.others) as f64
    };
    for _ in 0..options.runs {
        let operator = hub.operator()?;
        hub.release(&web, &unique_value()).await.with_context(|| operator.log_tail())?;
        hub.until_quiet().await?;
        let requests_before = requests();
        let cpu_before = operator.cpu_micros();
        hub.release(&web, &unique_value()).await?;
        results.add("fleet: requests for a cluster", FAKE, (requests() - requests_before) / clusters as f64);
        results.add(
            "fleet: ms of CPU for a cluster",
            FAKE,
            (operator.cpu_micros() - cpu_before) / 1e3 / clusters as f64,
        );
        results.add("fleet: peak MiB", FAKE, operator.peak_mib()?);
    }
    Ok(())
}
