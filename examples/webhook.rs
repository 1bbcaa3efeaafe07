//! Gives each Deployment in a namespace with the label `guarded` a `revisionHistoryLimit`, and refuses the tag
//! `latest`. The API server must be able to reach the address, so run this program beside a local control plane.
//!
//! ```sh
//! cargo run --example webhook -- 127.0.0.1:9443 --manifests | kubectl apply -f -
//! cargo run --example webhook -- 127.0.0.1:9443
//! kubectl label namespace default guarded=true
//! kubectl create deployment web --image=nginx:latest    # refused
//! ```

use std::net::TcpListener;

use anyhow::Context;
use fairlead_runtime::{
    Cluster, Manager,
    webhook::{Address, Admission, Denial, Serving, Webhook, Webhooks},
};
use k8s_openapi::api::apps::v1::Deployment;
use kube::core::Expression;

const MAX_REVISIONS: i32 = 3;

async fn limit_history(mut deployment: Deployment, _: Admission<Deployment>) -> Result<Deployment, Denial> {
    let limit = &mut deployment.spec.get_or_insert_default().revision_history_limit;
    *limit = Some(limit.map_or(MAX_REVISIONS, |limit| limit.min(MAX_REVISIONS)));
    Ok(deployment)
}

async fn refuse_latest(deployment: Deployment, admission: Admission<Deployment>) -> Result<(), Denial> {
    let spec = deployment.spec.unwrap_or_default();
    if spec.replicas == Some(1) {
        admission.warn("one replica is down whenever its node is");
    }
    let mut containers = spec.template.spec.into_iter().flat_map(|pod| pod.containers);
    match containers
        .find(|container| container.image.as_ref().is_some_and(|image| image.ends_with(":latest")))
    {
        Some(container) => Err(Denial::new(format!("the container {} needs a fixed tag", container.name))),
        None => Ok(()),
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let address = std::env::args().nth(1).context("give the address to listen on")?;
    let only_prints = std::env::args().any(|argument| argument == "--manifests");

    // Inside a cluster this would be `Address::service`.
    let url = Address::url(&format!("https://{address}"));
    let guarded = || Expression::Exists("guarded".into());
    let webhooks =
        Webhooks::new("guard", TcpListener::bind(&address)?, url, Serving::issued("default", "guard-tls"))
            .admit(Webhook::mutating("history.example.fairlead.dev", limit_history).in_namespaces(guarded()))
            .admit(Webhook::validating("tags.example.fairlead.dev", refuse_latest).in_namespaces(guarded()));

    let cluster = if only_prints { Cluster::offline().await } else { Cluster::infer().await? };
    let manager = Manager::new(cluster).webhooks(webhooks);
    if only_prints {
        print!("{}", manager.manifests("default", "guard"));
        return Ok(());
    }
    Ok(manager.run().await?)
}
