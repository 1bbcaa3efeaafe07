//! The agent and reload roles, alone and with the others, beside the programs that they replace.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Context;
use fairlead_testkit::Proxy;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{rollouts::KUBERIK_FLAGS, unique_value};
use crate::{
    Options,
    load::{LOAD_NAMESPACE, TestCluster, deployment, pod_name, until},
    process::{MeasuredProcess, TIMEOUT},
    results::{OURS, Results, quantile},
};

const SVELTOS_FLAGS: [&str; 3] =
    ["--health-addr=127.0.0.1:0", "--diagnostics-address=127.0.0.1:0", "--insecure-diagnostics"];
const REPORT_NAMESPACE: &str = "projectsveltos";
/// Sampling stops at this many samples or after `SAMPLING_TIME`, but not before there are three.
const MAX_SAMPLES: usize = 200;
const SAMPLING_TIME: Duration = Duration::from_secs(20);
const REST: Duration = Duration::from_secs(20);

fn start_peer(
    cluster: &TestCluster,
    program: &Option<impl AsRef<Path>>,
    arguments: &[&str],
) -> anyhow::Result<Option<MeasuredProcess>> {
    program
        .as_ref()
        .map(|program| MeasuredProcess::start(program.as_ref(), cluster.plane.kubeconfig(), arguments, &[]))
        .transpose()
}

/// Changes a Secret until its Deployment is restarted, which shows that the Secrets have been read.
async fn restart_one(cluster: &TestCluster, process: &MeasuredProcess) -> anyhow::Result<()> {
    let name = format!("z-{}", unique_value());
    let mut web = deployment(0, json!([{ "secretRef": { "name": "secret-00000" } }]));
    web["metadata"] = json!({ "annotations": { "reloader.stakater.com/auto": "true" } });
    cluster.create("Deployment", LOAD_NAMESPACE, &name, web).await?;
    let mut seen = cluster.watch("Deployment", LOAD_NAMESPACE, &format!("metadata.name={name}")).await?;
    let began = Instant::now();
    loop {
        let restart = until(&mut seen, |web| web["metadata"]["generation"] != 1);
        if let Ok(outcome) = timeout(Duration::from_secs(3), restart).await {
            break outcome?;
        }
        anyhow::ensure!(
            began.elapsed() < TIMEOUT && process.peak_mib().is_ok(),
            "nothing was restarted:\n{}",
            process.log_tail()
        );
        cluster
            .patch(
                "Secret",
                LOAD_NAMESPACE,
                "secret-00000",
                json!({ "stringData": { "other": unique_value() } }),
            )
            .await?;
    }
    Ok(cluster.api("Deployment", LOAD_NAMESPACE).delete(&name, &Default::default()).await.map(drop)?)
}

pub async fn reload(cluster: &TestCluster, options: &Options, results: &mut Results) -> anyhow::Result<()> {
    for name in [OURS, "stakater"].repeat(options.runs) {
        let process = if name == OURS {
            Some(MeasuredProcess::fairlead(cluster.plane.kubeconfig(), &["--roles=reload"])?)
        } else {
            start_peer(cluster, &options.stakater, &[])?
        };
        if let Some(process) = &process {
            restart_one(cluster, process).await?;
        }
        results.add("reload: peak MiB", name, process.map(|process| process.peak_mib()).transpose()?);
    }
    Ok(())
}

/// An EventSource that measures how fast a change of a Pod reaches its report.
/// It selects a label that only this probe sets.
struct EventProbe<'a> {
    cluster: &'a TestCluster,
    name: String,
    reports: futures::stream::BoxStream<'static, Value>,
    is_matching: bool,
}

impl<'a> EventProbe<'a> {
    async fn set_up(cluster: &'a TestCluster) -> anyhow::Result<Self> {
        let name = format!("alarm-{}", unique_value());
        let script =
            format!("function evaluate() return {{matching = obj.metadata.labels.alarm == '{name}'}} end");
        let spec = json!({ "resourceSelectors": [{ "group": "", "version": "v1", "kind": "Pod", "evaluate": script }] });
        let metadata = json!({ "annotations": { "projectsveltos.io/deployed-by-sveltos": "ok" } });
        cluster.create("EventSource", "", &name, json!({ "metadata": metadata, "spec": spec })).await?;
        let reports =
            Box::pin(cluster.watch("EventReport", REPORT_NAMESPACE, &format!("metadata.name={name}")).await?);
        Ok(Self { cluster, name, reports, is_matching: false })
    }

    /// Changes one Pod, and returns the milliseconds until the report has followed.
    async fn toggle(&mut self) -> anyhow::Result<f64> {
        self.is_matching = !self.is_matching;
        let began = Instant::now();
        let labels = json!({ "alarm": self.is_matching.then_some(&self.name) });
        let follows = |report: &Value| report["spec"]["matchingResources"][0].is_object() == self.is_matching;
        let pod = pod_name(1);
        let change = json!({ "metadata": { "labels": labels } });
        tokio::try_join!(
            self.cluster.patch("Pod", LOAD_NAMESPACE, &pod, change),
            until(&mut self.reports, follows)
        )?;
        Ok(began.elapsed().as_secs_f64() * 1e3)
    }

    /// The shortest possible delay: a write to a Pod and then to the report, each until a watcher sees it.
    /// No agent may be running.
    async fn floor(
        &mut self,
        pods: &mut (impl futures::Stream<Item = Value> + Unpin),
    ) -> anyhow::Result<f64> {
        let began = Instant::now();
        let value = unique_value();
        let pod = pod_name(1);
        let change = json!({ "metadata": { "labels": { "floor": value } } });
        let has_it = |seen: &Value| seen["metadata"]["labels"]["floor"] == value;
        tokio::try_join!(
            self.cluster.patch("Pod", LOAD_NAMESPACE, &pod, change.clone()),
            until(pods, has_it)
        )?;
        tokio::try_join!(
            self.cluster.patch("EventReport", REPORT_NAMESPACE, &self.name, change),
            until(&mut self.reports, has_it)
        )?;
        Ok(began.elapsed().as_secs_f64() * 1e3)
    }

    async fn remove(self) -> anyhow::Result<()> {
        for (kind, namespace) in [("EventSource", ""), ("EventReport", REPORT_NAMESPACE)] {
            self.cluster
                .patch(kind, namespace, &self.name, json!({ "metadata": { "finalizers": null } }))
                .await?;
            self.cluster.api(kind, namespace).delete(&self.name, &Default::default()).await?;
        }
        Ok(())
    }
}

/// Samples `measure`. The pauses are random, so that samples fall on every point of a polling program's period.
async fn sample(
    name: &'static str,
    results: &mut Results,
    mut measure: impl AsyncFnMut() -> anyhow::Result<f64>,
) -> anyhow::Result<()> {
    let began = Instant::now();
    let mut times = Vec::new();
    while times.len() < 3 || (times.len() < MAX_SAMPLES && began.elapsed() < SAMPLING_TIME) {
        let milliseconds = measure().await?;
        times.push(milliseconds);
        sleep(Duration::from_secs_f64(fastrand::f64() * milliseconds.min(3000.0) / 1e3)).await;
    }
    results.add("events: median ms", name, quantile(&times, 0.5));
    results.add("events: p99 ms", name, quantile(&times, 0.99));
    results.add("events: samples", name, times.len() as f64);
    Ok(())
}

pub async fn events(cluster: &TestCluster, options: &Options, results: &mut Results) -> anyhow::Result<()> {
    for name in [OURS, "sveltos-agent"].repeat(options.runs) {
        let process = if name == OURS {
            Some(MeasuredProcess::fairlead(cluster.plane.kubeconfig(), &["--roles=agent"])?)
        } else {
            start_peer(cluster, &options.sveltos, &SVELTOS_FLAGS)?
        };
        let Some(process) = process else {
            results.add("events: p99 ms", name, None);
            continue;
        };
        let mut probe = EventProbe::set_up(cluster).await?;
        probe.toggle().await.with_context(|| process.log_tail())?;
        sample(name, results, async || probe.toggle().await).await?;
        drop(process);
        if name == OURS {
            let mut pods =
                cluster.watch("Pod", LOAD_NAMESPACE, &format!("metadata.name={}", pod_name(1))).await?;
            sample("the floor", results, async || probe.floor(&mut pods).await).await?;
        }
        probe.remove().await?;
    }
    Ok(())
}

pub async fn together(cluster: &TestCluster, options: &Options, results: &mut Results) -> anyhow::Result<()> {
    let measure = "together: peak MiB";
    for is_ours in [true, false].repeat(options.runs) {
        let (name, processes) = match is_ours {
            true => (
                OURS,
                Some(vec![MeasuredProcess::fairlead(
                    cluster.plane.kubeconfig(),
                    &["--leader-elect", "-n", &cluster.plane.namespace("home").await?],
                )?]),
            ),
            false => {
                let peers = [
                    start_peer(cluster, &options.stakater, &[])?,
                    start_peer(cluster, &options.sveltos, &SVELTOS_FLAGS)?,
                    start_peer(cluster, &options.kuberik, &KUBERIK_FLAGS)?,
                ];
                ("the three", peers.into_iter().collect())
            }
        };
        let Some(processes) = processes else {
            results.add(measure, name, None);
            continue;
        };
        let mut probe = EventProbe::set_up(cluster).await?;
        tokio::try_join!(probe.toggle(), restart_one(cluster, &processes[0]))?;
        results.add(
            measure,
            name,
            processes.iter().map(MeasuredProcess::peak_mib).sum::<anyhow::Result<f64>>()?,
        );
        drop(processes);
        probe.remove().await?;
    }

    // Requests are counted in a separate run, because the counting proxy does not use TLS.
    let proxy = Proxy::start(&cluster.plane).await?;
    let mut probe = EventProbe::set_up(cluster).await?;
    let process = MeasuredProcess::fairlead(
        proxy.kubeconfig(),
        &["--leader-elect", "-n", &cluster.plane.namespace("home").await?],
    )?;
    tokio::try_join!(probe.toggle(), restart_one(cluster, &process))?;
    sleep(Duration::from_secs(3)).await;
    let before = proxy.requests().len();
    sleep(REST).await;
    let requests = proxy.requests().into_iter().skip(before);
    let others = requests.filter(|request| {
        !request.is_watch() && request.path.starts_with("/api") && !request.path.contains("/leases/")
    });
    results.add(
        "together: reads and writes in 20 s of rest",
        OURS,
        others.inspect(|request| eprintln!("{request:?}")).count() as f64,
    );
    drop(process);
    probe.remove().await
}
