//! Many rollouts over the same fake members, each in a namespace of its own: waiting, and then all at once.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use super::scale::POD_START;
use crate::{
    Options,
    hub::{Hub, poll},
    process::MeasuredProcess,
    results::{OURS, Results, quantile},
};

const CANARIES: usize = 10;
/// Further rollouts, over two members each, whose verified cluster fails while the others are being released.
const FAILURES: usize = 20;

type App = (String, String);

fn apps(prefix: &str, count: usize) -> Vec<App> {
    (0..count).map(|number| format!("{prefix}-{number}")).map(|name| (name.clone(), name)).collect()
}

fn spec(clusters: Value, canaries: usize) -> Value {
    let waves = json!([
        { "name": "canary", "selector": Hub::select_last(canaries), "maxParallel": "100%" },
        { "name": "rest", "approval": true, "maxParallel": "20%" },
    ]);
    json!({ "release": { "version": "1" }, "clusters": clusters, "waves": waves })
}

/// This row is measured only once, since it is slow.
pub async fn release(clusters: usize, options: &Options, results: &mut Results) -> anyhow::Result<()> {
    let large = apps("shop", options.rollouts);
    let failing = apps("failing", FAILURES);
    let hub = Hub::start(clusters, &[&large[..], &failing].concat(), POD_START).await?;
    hub.register().await?;
    let operator = hub.operator()?;
    measure(&hub, &operator, &large, &failing, results).await.with_context(|| operator.log_tail())
}

async fn measure(
    hub: &Hub,
    operator: &MeasuredProcess,
    large: &[App],
    failing: &[App],
    results: &mut Results,
) -> anyhow::Result<()> {
    hub.until_all_are_ready().await?;
    for app in large {
        hub.create_rollout(app, spec(json!({}), CANARIES)).await?;
    }
    for app in failing {
        hub.create_rollout(app, spec(Hub::select_last(2), 1)).await?;
    }
    let is_waiting = |run: &Value| run["status"]["reason"] == "ApprovalNeeded";
    hub.until(large.len() + failing.len(), "FleetRun", is_waiting).await?;
    hub.until_quiet().await?;
    let rates = hub.rates(operator).await;
    results.add("many: % of a core while waiting", OURS, rates.percent_of_core);
    results.add("many: reads a second while waiting", OURS, rates.others);
    results.add("many: watches renewed a second while waiting", OURS, rates.watches);
    results.add("many: sockets while waiting", OURS, operator.sockets() as f64);
    results.add("many: peak MiB while waiting", OURS, operator.peak_mib()?);
    let (namespace, name) = &large[0];
    results.add("many: s for status of all", OURS, hub.time_command(&["status", "-A"]).await?);
    results.add("many: s for why", OURS, hub.time_command(&["why", name, "-n", namespace]).await?);
    results.add("many: s for versions of all", OURS, hub.time_command(&["versions", "-A"]).await?);

    let began = Instant::now();
    for app in large {
        hub.request(app, json!({ "approvals": [{ "wave": "rest" }] })).await?;
    }
    let delays = fail_each(hub, failing).await?;
    results.add("many: median ms from a crash to its revert", OURS, quantile(&delays, 0.5));
    results.add("many: most ms from a crash to its revert", OURS, quantile(&delays, 1.0));
    hub.until(large.len(), "FleetRollout", |rollout| rollout["status"]["phase"] == "Succeeded").await?;
    results.add("many: s for all at once", OURS, began.elapsed().as_secs_f64());
    let is_everywhere = |(_, name): &App| hub.members.running(name, "1") == hub.size;
    ensure!(large.iter().all(is_everywhere), "a release has not reached every member");
    results.add("many: peak MiB for all at once", OURS, operator.peak_mib()?);
    Ok(())
}

/// Returns the milliseconds from each crash until its revert was written.
async fn fail_each(hub: &Hub, failing: &[App]) -> anyhow::Result<Vec<f64>> {
    let canary = hub.size - 1;
    let mut delays = Vec::new();
    for (_, name) in failing {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let began = Instant::now();
        hub.members.crash(canary, name);
        let reverted_at = || hub.members.written_at(canary, name).filter(|at| *at > began);
        poll("the revert", || reverted_at().is_some()).await?;
        delays.extend(reverted_at().map(|at| (at - began).as_secs_f64() * 1e3));
    }
    Ok(delays)
}
