//! Prints each change of a Deployment's scale in the namespace `default`, and every Deployment's scale once a minute.
//!
//! ```sh
//! cargo run --example scale_events
//! kubectl create deployment web --image=nginx && kubectl scale deployment web --replicas=3
//! ```

use std::time::Duration;

use fairlead_runtime::{Cluster, Controller, Manager, ObjectEvent, View};
use k8s_openapi::api::apps::v1::Deployment;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    // Only the replica count is cached, so no other edit is an event.
    let scales = View::<Deployment>::all()
        .in_namespace("default")
        .project(|deployment| deployment.spec.and_then(|spec| spec.replicas).unwrap_or(1));

    let cluster = Cluster::infer().await?;
    let (reminders, channel) = futures::channel::mpsc::unbounded();
    let store = cluster.store(&scales);
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(60)).await;
            store.peek().keys(None).into_iter().for_each(|key| drop(reminders.unbounded_send(key)));
        }
    });

    let controller =
        Controller::of_events("scales", scales).listens_to(channel).on_event(async |event, context| {
            let deployment = context.key();
            match event {
                ObjectEvent::Created(scale) => println!("{deployment} starts at {scale}"),
                ObjectEvent::Updated { old, new } => println!("{deployment} goes from {old} to {new}"),
                ObjectEvent::Deleted(scale) => println!("{deployment} ends at {scale}"),
                ObjectEvent::Generic(scale) => println!("{deployment} stays at {scale}"),
            }
            Ok(())
        });
    Ok(Manager::new(cluster).controller(controller).run().await?)
}
