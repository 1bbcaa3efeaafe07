//! Reports the Deployments of every cluster that has a kubeconfig Secret in the namespace `default`. Start it several
//! times: the processes share the clusters, and take over the clusters of a process that ends.
//!
//! ```sh
//! kubectl create secret generic edge --from-file=kubeconfig=edge.kubeconfig
//! kubectl label secret edge sigs.k8s.io/multicluster-runtime-kubeconfig=true
//! cargo run --example sharded_fleet
//! ```

use fairlead_runtime::{
    Cluster, Clusters, Context, Controller, Election, Failure, Manager, Next, View,
    provider::KubeconfigSecrets,
};
use k8s_openapi::api::apps::v1::Deployment;

async fn report(deployment: Deployment, context: Context) -> Result<Next, Failure> {
    let key = context.key();
    let replicas = deployment.spec.and_then(|spec| spec.replicas).unwrap_or(1);
    println!("{} wants {replicas} of {}", key.cluster(), key.name());
    Ok(Next::on_change())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let deployments = Controller::of("sharded-fleet", View::<Deployment>::all())
        .in_clusters(Clusters::Members)
        .reconcile(report);
    let manager = Manager::new(Cluster::infer().await?)
        .provider(KubeconfigSecrets::in_namespace("default"))
        .sharding(Election::new("default", "sharded-fleet"))
        .controller(deployments);
    Ok(manager.run().await?)
}
