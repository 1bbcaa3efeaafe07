//! `forget`: deletes the record of a FleetRollout that is gone.

use anyhow::bail;
use fairlead_api::fleet::{FleetRecord, FleetRecordPage, FleetRollout, FleetRun};
use fairlead_api::text::suggest;
use fairlead_oncall::records;
use fairlead_runtime::Cluster;
use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, ListParams},
    core::NamespaceResourceScope,
};
use serde::de::DeserializeOwned;

use crate::{advice::explain_error, connection::KubeconfigFlags, output};

#[derive(clap::Args)]
pub struct Options {
    /// The name that the FleetRollout had
    name: String,
    #[command(flatten)]
    access: KubeconfigFlags,
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
}

pub(super) async fn run(Options { name, access, namespace }: Options) -> anyhow::Result<()> {
    let hub = access.open().await?;
    let namespace = namespace.unwrap_or_else(|| hub.client().default_namespace().to_owned());
    let everything = ListParams::default();
    if names::<FleetRollout>(&hub, &namespace, &everything).await?.contains(&name) {
        bail!("the FleetRollout {name} still exists, and its record is its way back. Delete it first.");
    }
    let by_rollout = ListParams::default().labels_from(&records::selector(&name));
    // Delete the runs too, or a new FleetRollout of this name would rebuild a record from them. The FleetRecord goes
    // last, so that the operator cleans up the rest if this command is interrupted.
    delete::<FleetRun>(&hub, &namespace, &by_rollout).await?;
    let pages = delete::<FleetRecordPage>(&hub, &namespace, &by_rollout).await?;
    if pages + delete::<FleetRecord>(&hub, &namespace, &by_rollout).await? == 0 {
        let known = names::<FleetRecord>(&hub, &namespace, &everything).await?;
        let hint = suggest(&name, known.iter().map(String::as_str));
        bail!("there is no record of {name} in the namespace {namespace}.{hint}");
    }
    output::print(&format!("{name}: its record is deleted. The clusters stay as they are.\n"))
}

trait Kind:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + DeserializeOwned + std::fmt::Debug
{
}

impl Kind for FleetRollout {}
impl Kind for FleetRun {}
impl Kind for FleetRecord {}
impl Kind for FleetRecordPage {}

async fn names<K: Kind>(hub: &Cluster, namespace: &str, params: &ListParams) -> anyhow::Result<Vec<String>> {
    let listed =
        Api::<K>::namespaced(hub.client(), namespace).list_metadata(params).await.map_err(explain_error)?;
    Ok(listed.iter().map(ResourceExt::name_any).collect())
}

/// Deletes the selected objects, and returns their number.
async fn delete<K: Kind>(hub: &Cluster, namespace: &str, params: &ListParams) -> anyhow::Result<usize> {
    let names = names::<K>(hub, namespace, params).await?;
    for name in &names {
        match Api::<K>::namespaced(hub.client(), namespace).delete(name, &DeleteParams::default()).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => {}
            deleted => drop(deleted.map_err(explain_error)?),
        }
    }
    Ok(names.len())
}
