//! Runs each piece of work on Fairlead and on its peers, and prints the medians as a table.

mod fake;
mod floor;
mod hub;
mod load;
mod process;
mod proxy;
mod results;
mod rows;
mod server;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

use self::{load::TestCluster, results::Results, rows::*};

#[derive(Parser)]
struct Options {
    /// What to measure [default: everything]
    #[arg(value_enum)]
    rows: Vec<Row>,
    /// Percentages of the full size, the smallest first
    #[arg(long, value_delimiter = ',', default_value = "10,100")]
    sizes: Vec<usize>,
    /// How often each is measured
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// How many FleetRollouts the row `many` has
    #[arg(long, default_value_t = 100)]
    rollouts: usize,
    #[arg(long, hide = true)]
    floor: Option<PathBuf>,
    /// The binary of kuberik's rollout-controller
    #[arg(long)]
    kuberik: Option<PathBuf>,
    /// The binary of sveltos-agent
    #[arg(long)]
    sveltos: Option<PathBuf>,
    /// The binary of stakater's Reloader, which listens on port 9090 of every address unless it was built not to
    #[arg(long)]
    stakater: Option<PathBuf>,
    #[command(flatten)]
    peers: peers::Directories,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Row {
    Watch,
    Flood,
    Reload,
    Events,
    Together,
    Rollouts,
    Fleet,
    Scale,
    Shards,
    Failover,
    Many,
    Record,
    Connectors,
    Waves,
    Canaries,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let mut results = Results::default();
    if let Some(work) = &options.floor {
        return floor::run(work).await;
    }
    options.peers.isolate().await?;
    let rows = if options.rows.is_empty() { Row::value_variants() } else { &options.rows };
    let has = |some: &[Row]| some.iter().any(|row| rows.contains(row));
    let cluster = TestCluster::start().await?;
    for &percent in &options.sizes {
        let objects = percent * 100;
        if has(&[Row::Watch, Row::Flood, Row::Events, Row::Together]) {
            cluster.grow_pods(objects).await?;
        }
        if has(&[Row::Reload, Row::Together]) {
            cluster.grow_secrets(objects).await?;
        }
        results.percent = percent;
        for row in rows {
            let results = &mut results;
            // A row that fails must not stop the others.
            let outcome = match row {
                Row::Watch => markers::watch(&cluster, objects, &options, results).await,
                Row::Flood => markers::flood(&cluster, objects, &options, results).await,
                Row::Reload => roles::reload(&cluster, &options, results).await,
                Row::Events => roles::events(&cluster, &options, results).await,
                Row::Together => roles::together(&cluster, &options, results).await,
                Row::Rollouts => rollouts::release(objects / 10, &options, results).await,
                Row::Fleet => fleet::release(objects / 10, &options, results).await,
                Row::Scale => scale::release(objects, &options, results).await,
                Row::Shards => shards::release(objects, results).await,
                Row::Failover => shards::fail_over(objects / 10, results).await,
                Row::Many => many::release(objects / 10, &options, results).await,
                Row::Record => record::storage(objects / 10, &options, results).await,
                Row::Connectors => connectors::at_rest(objects / 10, &options, results).await,
                Row::Waves => peers::compare_waves((percent / 20).max(2), &options, results).await,
                Row::Canaries => peers::compare_canaries(percent.div_ceil(10), &options, results).await,
            };
            results.record_failure(outcome);
        }
    }
    print!("{results}");
    results.failures.pop().map_or(Ok(()), Err)
}
