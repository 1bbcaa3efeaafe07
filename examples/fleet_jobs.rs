//! Holds a finalizer on the Jobs of every cluster that has a kubeconfig Secret in the namespace `default`.
//!
//! ```sh
//! kubectl create secret generic edge --from-file=kubeconfig=edge.kubeconfig
//! kubectl label secret edge sigs.k8s.io/multicluster-runtime-kubeconfig=true
//! cargo run --example fleet_jobs
//! ```

use fairlead_runtime::{
    Cluster, Clusters, Context, Controller, Manager, Next, Progress, View, provider::KubeconfigSecrets,
};
use k8s_openapi::api::batch::v1::Job;

fn print_step(step: &str, context: &Context) {
    let job = context.key();
    println!("{step} {} {}/{}", job.cluster(), job.namespace().unwrap_or_default(), job.name());
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let jobs = Controller::of("fleet-jobs", View::<Job>::all())
        .in_clusters(Clusters::Members)
        .finalizer("example.fairlead.dev/fleet-jobs", async |_job, context| {
            print_step("finalize", &context);
            Ok(Progress::done())
        })
        .on_deleted(async |context| {
            print_step("deleted", &context);
            Ok(())
        })
        .reconcile(async |_job, context| {
            print_step("reconcile", &context);
            Ok(Next::on_change())
        });
    let manager = Manager::new(Cluster::infer().await?).provider(KubeconfigSecrets::in_namespace("default"));
    Ok(manager.controller(jobs).run().await?)
}
