//! The marker on `kube::runtime::Controller`, with its defaults.

use std::{convert::Infallible, sync::Arc};

use fairlead_bench::{WORKERS, mark};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client,
    runtime::{
        Controller,
        controller::{Action, Config},
    },
};

async fn reconcile(pod: Arc<Pod>, _: Arc<()>) -> Result<Action, Infallible> {
    mark(&pod).await;
    Ok(Action::await_change())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    fairlead_runtime::install_crypto_provider();
    let marker = Controller::new(Api::all(Client::try_default().await?), Default::default());
    let passes = marker.with_config(Config::default().concurrency(WORKERS)).run(
        reconcile,
        |_, _, _| Action::await_change(),
        Arc::new(()),
    );
    passes.for_each(async |_| {}).await;
    Ok(())
}
