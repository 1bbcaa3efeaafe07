mod lost;
mod placing;
mod sharing;

use fairlead_runtime::{
    Context, Controller, Failure, Next,
    conditions::Stamp,
    lifecycle::HasConditions,
    remote::{Home, RemoteChildren},
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde_json::json;

use crate::support::*;

const FINALIZER_PREFIX: &str = "copies.children.fairlead.dev";

fn copies(hub: &Fixture) -> RemoteChildren<ConfigMap> {
    RemoteChildren::new("copies", Home("hub"), hub.maps())
}

/// Gives each Gadget a ConfigMap of its name and text in each of its clusters, and the condition `Placed`.
pub fn copier(hub: &Fixture, copies: RemoteChildren<ConfigMap>) -> Controller {
    let builder = Controller::of("copier", hub.gadgets()).owns_remote(&copies);
    builder.reconcile(move |gadget, context| place(gadget, context, copies.clone()))
}

async fn place(stored: Gadget, context: Context, copies: RemoteChildren<ConfigMap>) -> Result<Next, Failure> {
    let metadata = json!({ "name": stored.name_any(), "namespace": stored.namespace() });
    let data = json!({ "text": stored.spec.text, format!("only-{}", stored.spec.text): "" });
    let copy: ConfigMap = serde_json::from_value(json!({ "metadata": metadata, "data": data }))?;
    let mut gadget = stored.clone();
    let placement = copies
        .place(&mut gadget, stored.spec.clusters.iter().map(|name| (name, copy.clone())), &context)
        .await?;
    let mut edited = gadget.clone();
    placement.set_condition(edited.conditions(), "Placed", Stamp::of(&gadget));
    context.write_status(&gadget, &edited.status).await?;
    Ok(Next::on_change())
}

fn run(hub: &Fixture, copies: RemoteChildren<ConfigMap>) -> Operator {
    Operator::start(hub.manager().controller(copier(hub, copies)))
}

pub async fn put_parent(hub: &Fixture, name: &str, clusters: &[&str], text: &str) {
    hub.put_gadget(json!({ "name": name }), json!({ "clusters": clusters, "text": text })).await;
}

pub async fn until_copy(member: &Fixture, name: &str, text: &str) -> ConfigMap {
    member.until(name, |map: &ConfigMap| map.data.as_ref().is_some_and(|data| data["text"] == text)).await
}

async fn strip_finalizers<K: Namespaced>(fixture: &Fixture, name: &str) {
    fixture.patch::<K>(name, json!({ "metadata": { "finalizers": null } })).await;
}
