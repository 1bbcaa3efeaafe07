//! What members that dial out cost the hub at rest, and what a connector costs its own cluster.
//!
//! All the connectors but one run in this process. Each has a [`NamespaceProxy`] as its API server.

use std::time::{Duration, Instant};

use anyhow::Context;
use fairlead_fleet::Published;
use fairlead_testkit::{Scratch, free_port};
use fairlead_tunnel::{
    Registration,
    connector::{Connector, HubAddress, JOIN_TOKEN, SECRET},
};
use k8s_openapi::jiff::Timestamp;
use kube::{Client, Config, config::Kubeconfig};
use serde_json::json;
use tokio::task::JoinSet;

use crate::{
    Options,
    load::{TestCluster, for_each_concurrent, until},
    process::{MeasuredProcess, fairlead_binary},
    proxy::{HOME, NamespaceProxy, namespace},
    results::{OURS, Results},
};

/// Covers three probes of each member.
const REST: Duration = Duration::from_secs(30);
const DAY: Duration = Duration::from_secs(24 * 3600);

fn name(number: usize) -> String {
    format!("edge-{number:04}")
}

/// The connector's own Secret is in `home`.
async fn register(number: usize, home: &str, hub: &TestCluster, member: &TestCluster) -> anyhow::Result<()> {
    let mut registration = Registration::default();
    let token = registration.issue_token(Timestamp::now() + DAY);
    member.create("Secret", home, SECRET, json!({ "stringData": { JOIN_TOKEN: token.0 } })).await?;
    let mark = json!({ Registration::LABEL: "true" });
    let secret = json!({ "metadata": { "labels": mark }, "stringData": { Registration::KEY: json!(registration).to_string() } });
    hub.create("Secret", "fairlead", &Registration::secret_name(&name(number)), secret).await?;
    hub.create(
        "SveltosCluster",
        "fairlead",
        &name(number),
        json!({ "metadata": { "annotations": mark }, "spec": {} }),
    )
    .await
}

async fn until_all_are_healthy(hub: &TestCluster, clusters: usize) -> anyhow::Result<()> {
    let mut healthy = std::collections::HashSet::new();
    until(&mut hub.watch("SveltosCluster", "fairlead", "").await?, |member| {
        if member["status"]["connectionStatus"] == "Healthy" {
            healthy.insert(member["metadata"]["name"].to_string());
        }
        healthy.len() == clusters
    })
    .await
}

async fn measure(clusters: usize, results: &mut Results) -> anyhow::Result<()> {
    let (hub, member) = tokio::try_join!(TestCluster::start(), TestCluster::start())?;
    let address = format!("127.0.0.1:{}", free_port()?);
    let flags =
        ["--roles=fleet", &format!("--connect-url=https://{address}"), "--connect-tls-addr", &address];
    let operator = MeasuredProcess::fairlead(hub.plane.kubeconfig(), &flags)?;
    until(&mut hub.watch("ConfigMap", "fairlead", "").await?, |map| {
        map["metadata"]["name"] == Published::NAME
    })
    .await?;
    let published = hub.api("ConfigMap", "fairlead").get(Published::NAME).await?.data["data"].take();
    let Published { url, fingerprint, .. } = serde_json::from_value(published)?;
    operator.until_idle().await;
    let alone = operator.peak_mib()?;

    register(0, "fairlead", &hub, &member).await?;
    for_each_concurrent(1..clusters, async |number| {
        member.create("Namespace", "", &namespace(number), json!({})).await?;
        register(number, &namespace(number), &hub, &member).await
    })
    .await?;
    let mut proxies = Vec::new();
    for number in 0..clusters {
        proxies.push(NamespaceProxy::start(&member.plane, number).await?);
    }
    let began = Instant::now();
    let scratch = Scratch::new()?;
    let flags =
        ["connect", "--hub-url", &url, "--hub-fingerprint", &fingerprint.to_string(), "--member", &name(0)];
    let program = fairlead_binary()?;
    let process =
        MeasuredProcess::start(&program, &scratch.write("kubeconfig", &proxies[0].kubeconfig)?, &flags, &[])?;
    let mut connectors = JoinSet::new();
    for (number, proxy) in proxies.iter().enumerate().skip(1) {
        let mut config = Config::try_from(Kubeconfig::from_yaml(&proxy.kubeconfig)?)?;
        config.default_namespace = HOME.into();
        config.proxy_url = None;
        let connector = Connector {
            hub: HubAddress::new(&url, fingerprint)?.without_proxy(),
            namespace: "fairlead".into(),
            name: name(number),
            api: Client::try_from(config)?,
            key_life: DAY,
        };
        connectors.spawn(connector.run());
    }
    until_all_are_healthy(&hub, clusters).await.with_context(|| operator.log_tail())?;
    results.add("connectors: s until all have joined", OURS, began.elapsed().as_secs_f64());

    tokio::time::sleep(REST / 3).await;
    let cpu = operator.cpu_micros();
    tokio::time::sleep(REST).await;
    results.add(
        "connectors: % of a core at rest",
        OURS,
        (operator.cpu_micros() - cpu) / REST.as_secs_f64() / 1e4,
    );
    results.add("connectors: the hub's peak MiB", OURS, operator.peak_mib()?);
    results.add("connectors: the hub's peak MiB", "with no member", alone);
    results.add("connectors: the hub's sockets", OURS, operator.sockets() as f64);
    results.add("connectors: one's peak MiB", OURS, process.peak_mib()?);
    results.add("connectors: one's private MiB", OURS, process.private_mib());
    Ok(())
}

pub async fn at_rest(clusters: usize, options: &Options, results: &mut Results) -> anyhow::Result<()> {
    for _ in 0..options.runs {
        measure(clusters, results).await?;
    }
    Ok(())
}
