//! Measures the floor, which is the shortest possible release: a bare client patches each Deployment, and
//! watches until it has rolled out.
//!
//! It runs as a process of its own, because both ends of 10,000 connections are too many descriptors for one.

use std::{path::Path, time::Instant};

use anyhow::{Context, ensure};
use fairlead_testkit::Scratch;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::apps::v1::Deployment;
use kube::{
    Api, Client, Config, ResourceExt,
    api::{Patch, PatchParams, WatchEvent, WatchParams},
    config::Kubeconfig,
};
use serde_json::json;

use crate::process::MeasuredProcess;

/// The namespace and the name of the Deployment that it releases.
pub const APP: &str = "floor";

/// Returns the seconds that the release takes, with `parallel` clusters at a time.
pub async fn measure(kubeconfigs: &[String], parallel: usize) -> anyhow::Result<f64> {
    let scratch = Scratch::new()?;
    let work = scratch.write("work", json!([parallel, kubeconfigs]).to_string())?;
    let process =
        MeasuredProcess::start(&std::env::current_exe()?, &work, &["--floor", &work.to_string_lossy()], &[])?;
    Ok(process.until_printed("milliseconds", 1).await? as f64 / 1000.0)
}

/// The entry point of the child process that [`measure`] starts.
pub async fn run(work: &Path) -> anyhow::Result<()> {
    fairlead_runtime::install_crypto_provider();
    let (parallel, kubeconfigs): (usize, Vec<String>) = serde_json::from_slice(&std::fs::read(work)?)?;
    let apis: Vec<_> =
        stream::iter(&kubeconfigs).map(|text| connect(text)).buffered(16).try_collect().await?;
    let tag = fairlead_bench::now().to_string();
    let began = Instant::now();
    stream::iter(apis).map(Ok).try_for_each_concurrent(parallel, |api| release(api, &tag)).await?;
    println!("milliseconds {}", began.elapsed().as_millis());
    Ok(())
}

async fn connect(kubeconfig: &str) -> anyhow::Result<Api<Deployment>> {
    let mut config = Config::try_from(Kubeconfig::from_yaml(kubeconfig)?)?;
    config.proxy_url = None;
    let api = Api::namespaced(Client::try_from(config)?, APP);
    api.get(APP).await?;
    Ok(api)
}

async fn release(api: Api<Deployment>, tag: &str) -> anyhow::Result<()> {
    let containers = json!([{ "name": "web", "image": format!("web:{tag}") }]);
    let patch = Patch::Merge(json!({ "spec": { "template": { "spec": { "containers": containers } } } }));
    let version = api.patch(APP, &PatchParams::default(), &patch).await?.resource_version();
    let events = api.watch(&WatchParams::default(), &version.context("it has no resourceVersion")?).await?;
    let is_rolled_out = async |event: WatchEvent<Deployment>| match event {
        WatchEvent::Modified(web) => web.status.is_some_and(|status| status.replicas == Some(1)),
        _ => false,
    };
    ensure!(events.try_any(is_rolled_out).await?, "the watch ended before the rollout");
    Ok(())
}
