//! The marker on `fairlead-runtime`. It asks for whole Pods, as the others do.

use fairlead_bench::{WORKERS, mark};
use fairlead_runtime::{Cluster, Controller, Manager, Next, View};
use k8s_openapi::api::core::v1::Pod;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let marker =
        Controller::of("marker", View::<Pod>::all()).workers(WORKERS.into()).reconcile(async |pod, _| {
            mark(&pod).await;
            Ok(Next::on_change())
        });
    Ok(Manager::new(Cluster::infer().await?).controller(marker).run().await?)
}
