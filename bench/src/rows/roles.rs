//! The agent and reload roles, alone and with the others, beside the programs that they replace.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Context;
use fairlead_testkit::Proxy;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{fresh, rollouts::KUBERIK};
use crate::{
    Options,
    load::{LOAD, Site, deployment, pod_name, until},
    results::{OURS, Results, quantile},
    subject::{PATIENCE, Subject},
};

const SVELTOS: [&str; 3] =
    ["--health-addr=127.0.0.1:0", "--diagnostics-address=127.0.0.1:0", "--insecure-diagnostics"];
const REPORTS: &str = "projectsveltos";
/// A program gives this many samples, or as many as it can in this time, and at least three.
const SAMPLES: (usize, Duration) = (200, Duration::from_secs(20));
const REST: Duration = Duration::from_secs(20);

fn peer(
    site: &Site,
    program: &Option<impl AsRef<Path>>,
    arguments: &[&str],
) -> anyhow::Result<Option<Subject>> {
    program
        .as_ref()
        .map(|program| Subject::start(program.as_ref(), site.plane.kubeconfig(), arguments, &[]))
        .transpose()
}

/// Changes a Secret until its Deployment is restarted, which shows that the Secrets have been read.
async fn restart_one(site: &Site, subject: &Subject) -> anyhow::Result<()> {
    let (name, mut web) =
        (format!("z-{}", fresh()), deployment(0, json!([{ "secretRef": { "name": "secret-00000" } }])));
    web["metadata"] = json!({ "annotations": { "reloader.stakater.com/auto": "true" } });
    site.create("Deployment", LOAD, &name, web).await?;
    let (mut seen, began) =
        (site.watch("Deployment", LOAD, &format!("metadata.name={name}")).await?, Instant::now());
    loop {
        let restart = until(&mut seen, |web| web["metadata"]["generation"] != 1);
        if let Ok(outcome) = timeout(Duration::from_secs(3), restart).await {
            break outcome?;
        }
        anyhow::ensure!(
            began.elapsed() < PATIENCE && subject.peak().is_ok(),
            "nothing was restarted:\n{}",
            subject.tail()
        );
        site.patch("Secret", LOAD, "secret-00000", json!({ "stringData": { "other": fresh() } })).await?;
    }
    Ok(site.api("Deployment", LOAD).delete(&name, &Default::default()).await.map(drop)?)
}

pub async fn reload(site: &Site, options: &Options, results: &mut Results) -> anyhow::Result<()> {
    for name in [OURS, "stakater"].repeat(options.runs) {
        let subject = if name == OURS {
            Some(Subject::fairlead(site.plane.kubeconfig(), &["--roles=reload"])?)
        } else {
            peer(site, &options.stakater, &[])?
        };
        if let Some(subject) = &subject {
            restart_one(site, subject).await?;
        }
        results.add("reload: peak MiB", name, subject.map(|subject| subject.peak()).transpose()?);
    }
    Ok(())
}

/// An EventSource whose Lua selects the Pods with a label that only this one's samples set.
struct Alarm<'a> {
    site: &'a Site,
    name: String,
    reports: futures::stream::BoxStream<'static, Value>,
    is_raised: bool,
}

impl<'a> Alarm<'a> {
    async fn set_up(site: &'a Site) -> anyhow::Result<Self> {
        let name = format!("alarm-{}", fresh());
        let script =
            format!("function evaluate() return {{matching = obj.metadata.labels.alarm == '{name}'}} end");
        let spec = json!({ "resourceSelectors": [{ "group": "", "version": "v1", "kind": "Pod", "evaluate": script }] });
        let metadata = json!({ "annotations": { "projectsveltos.io/deployed-by-sveltos": "ok" } });
        site.create("EventSource", "", &name, json!({ "metadata": metadata, "spec": spec })).await?;
        let reports = Box::pin(site.watch("EventReport", REPORTS, &format!("metadata.name={name}")).await?);
        Ok(Self { site, name, reports, is_raised: false })
    }

    /// Changes one Pod, and returns the milliseconds until the report has followed.
    async fn toggle(&mut self) -> anyhow::Result<f64> {
        self.is_raised ^= true;
        let (began, labels) = (Instant::now(), json!({ "alarm": self.is_raised.then_some(&self.name) }));
        let follows = |report: &Value| report["spec"]["matchingResources"][0].is_object() == self.is_raised;
        let (pod, change) = (pod_name(1), json!({ "metadata": { "labels": labels } }));
        tokio::try_join!(self.site.patch("Pod", LOAD, &pod, change), until(&mut self.reports, follows))?;
        Ok(began.elapsed().as_secs_f64() * 1e3)
    }

    /// Two writes that each reach a watcher: a Pod's, and then the report's. No agent may be running.
    async fn floor(
        &mut self,
        pods: &mut (impl futures::Stream<Item = Value> + Unpin),
    ) -> anyhow::Result<f64> {
        let (began, value, pod) = (Instant::now(), fresh(), pod_name(1));
        let (change, has_it) = (json!({ "metadata": { "labels": { "floor": value } } }), |seen: &Value| {
            seen["metadata"]["labels"]["floor"] == value
        });
        tokio::try_join!(self.site.patch("Pod", LOAD, &pod, change.clone()), until(pods, has_it))?;
        tokio::try_join!(
            self.site.patch("EventReport", REPORTS, &self.name, change),
            until(&mut self.reports, has_it)
        )?;
        Ok(began.elapsed().as_secs_f64() * 1e3)
    }

    async fn remove(self) -> anyhow::Result<()> {
        for (kind, namespace) in [("EventSource", ""), ("EventReport", REPORTS)] {
            self.site
                .patch(kind, namespace, &self.name, json!({ "metadata": { "finalizers": null } }))
                .await?;
            self.site.api(kind, namespace).delete(&self.name, &Default::default()).await?;
        }
        Ok(())
    }
}

/// The pauses are random, so that a program which polls is met at every point of its period.
async fn sample(
    name: &'static str,
    results: &mut Results,
    mut measure: impl AsyncFnMut() -> anyhow::Result<f64>,
) -> anyhow::Result<()> {
    let (began, mut times) = (Instant::now(), Vec::new());
    while times.len() < 3 || (times.len() < SAMPLES.0 && began.elapsed() < SAMPLES.1) {
        times.push(measure().await?);
        sleep(Duration::from_secs_f64(fastrand::f64() * times[times.len() - 1].min(3000.0) / 1e3)).await;
    }
    results.add("events: median ms", name, quantile(&times, 0.5));
    results.add("events: p99 ms", name, quantile(&times, 0.99));
    results.add("events: samples", name, times.len() as f64);
    Ok(())
}

pub async fn events(site: &Site, options: &Options, results: &mut Results) -> anyhow::Result<()> {
    for name in [OURS, "sveltos-agent"].repeat(options.runs) {
        let subject = if name == OURS {
            Some(Subject::fairlead(site.plane.kubeconfig(), &["--roles=agent"])?)
        } else {
            peer(site, &options.sveltos, &SVELTOS)?
        };
        let Some(subject) = subject else {
            results.add("events: p99 ms", name, None);
            continue;
        };
        let mut alarm = Alarm::set_up(site).await?;
        alarm.toggle().await.with_context(|| subject.tail())?;
        sample(name, results, async || alarm.toggle().await).await?;
        drop(subject);
        if name == OURS {
            let mut pods = site.watch("Pod", LOAD, &format!("metadata.name={}", pod_name(1))).await?;
            sample("the floor", results, async || alarm.floor(&mut pods).await).await?;
        }
        alarm.remove().await?;
    }
    Ok(())
}

pub async fn together(site: &Site, options: &Options, results: &mut Results) -> anyhow::Result<()> {
    let measure = "together: peak MiB";
    for is_ours in [true, false].repeat(options.runs) {
        let (name, subjects) = match is_ours {
            true => (
                OURS,
                Some(vec![Subject::fairlead(
                    site.plane.kubeconfig(),
                    &["--leader-elect", "-n", &site.plane.namespace("home").await?],
                )?]),
            ),
            false => {
                let peers = [
                    peer(site, &options.stakater, &[])?,
                    peer(site, &options.sveltos, &SVELTOS)?,
                    peer(site, &options.kuberik, &KUBERIK)?,
                ];
                ("the three", peers.into_iter().collect())
            }
        };
        let Some(subjects) = subjects else {
            results.add(measure, name, None);
            continue;
        };
        let mut alarm = Alarm::set_up(site).await?;
        tokio::try_join!(alarm.toggle(), restart_one(site, &subjects[0]))?;
        results.add(measure, name, subjects.iter().map(Subject::peak).sum::<anyhow::Result<f64>>()?);
        drop(subjects);
        alarm.remove().await?;
    }

    // Apart from the above, since the proxy that counts speaks no TLS.
    let (proxy, mut alarm) = (Proxy::start(&site.plane).await?, Alarm::set_up(site).await?);
    let subject = Subject::fairlead(
        proxy.kubeconfig(),
        &["--leader-elect", "-n", &site.plane.namespace("home").await?],
    )?;
    tokio::try_join!(alarm.toggle(), restart_one(site, &subject))?;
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
    drop(subject);
    alarm.remove().await
}
