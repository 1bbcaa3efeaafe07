//! How long the dashboard's pages take to show in a browser.

use std::process::Command;

use fairlead_testkit::Scratch;

use crate::{
    Options,
    load::{LOAD_NAMESPACE, TestCluster},
    process::{MeasuredProcess, fairlead_binary},
    results::{OURS, Results},
};

/// `rollout` and `member` exist on the hub.
pub async fn pages(
    hub: &TestCluster,
    rollout: &str,
    member: &str,
    options: &Options,
    results: &mut Results,
) -> anyhow::Result<()> {
    let program = fairlead_binary()?;
    let process = MeasuredProcess::start(&program, hub.plane.kubeconfig(), &["dashboard", "--port=0"], &[])?;
    let link = process.until_word_with_prefix("http://").await?;
    let pages = [
        ("dashboard: ms for the overview", "/".to_owned()),
        ("dashboard: ms for the rollouts", "/rollouts".to_owned()),
        ("dashboard: ms for one rollout", format!("/rollouts/FleetRollout/{LOAD_NAMESPACE}/{rollout}")),
        ("dashboard: ms for the services", "/services".to_owned()),
        ("dashboard: ms for the clusters", "/clusters".to_owned()),
        ("dashboard: ms for one cluster", format!("/clusters/{LOAD_NAMESPACE}/{member}")),
    ];
    for _ in 0..options.runs {
        let scratch = Scratch::new()?;
        let mut node = Command::new("node");
        node.arg(scratch.write("pages.mjs", include_str!("../../pages.js"))?).arg(scratch.path("profile"));
        let output = node.args(pages.iter().map(|(_, route)| format!("{link}#{route}"))).output();
        let times =
            output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
        let mut times = times.lines().map(|line| line.parse::<f64>().ok());
        for (measure, _) in &pages {
            results.add(measure, OURS, times.next().flatten());
        }
    }
    results.add("dashboard: peak MiB", OURS, process.peak_mib()?);
    Ok(())
}
