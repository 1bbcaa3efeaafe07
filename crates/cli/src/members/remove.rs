//! `fairlead cluster remove`.

use anyhow::{Context, anyhow, bail};
use fairlead_runtime::Cluster;
use fairlead_tunnel::{Fingerprint, Registration, connector::cluster_uid};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt, api::DeleteParams, core::DynamicObject};

use super::{Hub, accounts, api_of, canaries, connect, find, hub_objects};
use crate::{advice::explain_error, connection::KubeconfigFlags, output};

#[derive(clap::Args)]
pub struct Options {
    /// The member
    name: String,
    /// Also delete the accounts, roles and connector that `cluster add` made in the member
    #[arg(long)]
    purge: bool,
    /// The kubeconfig with which to purge [default: the one that the hub has]
    #[arg(long, value_name = "FILE", requires = "purge")]
    from_kubeconfig: Option<String>,
    /// The context with which to purge
    #[arg(long, value_name = "NAME", requires = "purge")]
    from_context: Option<String>,
    /// Remove the member although it has a canary, which then stays in the cluster
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    hub: Hub,
}

impl Options {
    fn member_access(&self) -> Option<KubeconfigFlags> {
        self.hub.member_access(self.from_kubeconfig.clone(), self.from_context.clone())
    }
}

pub(super) async fn run(options: Options) -> anyhow::Result<()> {
    let name = &options.name;
    let hub = options.hub.access.open().await?;
    let member = find(&hub, &options.hub.namespace, name).await?;
    if member.types.as_ref().is_none_or(|types| types.kind != "SveltosCluster") {
        bail!(
            "{name} is a Cluster API cluster, and deleting its object would destroy it. Change its labels to keep rollouts from it."
        );
    }
    if !options.force {
        let guard = canaries::ensure_none(&hub, &member).await;
        guard.map_err(|error| anyhow!("{error:#} To remove it at once, pass --force."))?;
    }
    let secrets = Api::<Secret>::namespaced(hub.client(), &options.hub.namespace);
    let address = hub_objects::stored_address(&secrets, name).await?;
    let registration = hub_objects::stored_registration(&secrets, name).await?;
    let report = match (options.purge, &address, &registration) {
        (false, _, _)
            if let fairlead_fleet::Access::Inventory(inventory) =
                fairlead_fleet::Access::for_member(&member) =>
        {
            Ok(format!(
                "It comes back while the operator finds it in the inventory {inventory}. To leave it out, pause it.\n"
            ))
        }
        (false, _, Some(_)) => {
            Ok("Its connector is cut off. That and its workloads are still there.\n".into())
        }
        (false, Some(_), _) => Ok("Its workloads and any accounts in it are as they were.\n".into()),
        (false, None, None) => {
            Ok("Its workloads, any accounts in it and its Secret on the hub are as they were.\n".into())
        }
        (true, _, Some(registration)) => purge_connector(&options, registration).await,
        (true, Some(address), _) => purge(&options, &hub, &member, address).await,
        (true, None, None) => {
            bail!("{name} was not added by `cluster add`, so there is nothing to purge. Leave out --purge.")
        }
    };
    let report = report.context("nothing was removed from the hub")?;
    api_of(&hub, &member)?.delete(name, &DeleteParams::default()).await.map_err(explain_error)?;
    hub_objects::delete_registration(&secrets, name).await?;
    hub_objects::delete_kubeconfig(&secrets, name).await?;
    output::print(&format!("{name} is no longer a member. {report}"))
}

/// Deletes what `cluster add` made in the member, and returns a report of that.
async fn purge(
    options: &Options,
    hub: &Cluster,
    member: &DynamicObject,
    address: &str,
) -> anyhow::Result<String> {
    let name = &options.name;
    if let Some(other) =
        hub_objects::secrets_with_address(hub, &options.hub.namespace, name, address).await?.first()
    {
        bail!(
            "the member with the Secret {}/{} is the same cluster, and needs those accounts. Leave out --purge.",
            other.namespace().unwrap_or_default(),
            other.name_any()
        );
    }
    let stored = connect(hub, member).await;
    let Some(from) = options.member_access() else {
        let advice = "the hub's credentials for it are not enough; give your own with --from-context or --from-kubeconfig";
        return accounts::purge(&stored.context(advice)?, &options.hub.namespace, name).await.context(advice);
    };
    let cluster = from.open().await?;
    let has_same_address =
        from.config().await?.cluster_url.to_string().trim_end_matches('/') == address.trim_end_matches('/');
    if !has_same_address
        && cluster_uid(&stored?.client()).await.ok() != Some(cluster_uid(&cluster.client()).await?)
    {
        bail!("that context is not known to be the cluster of {name}, which is at {address}");
    }
    accounts::purge(&cluster, &options.hub.namespace, &options.name).await
}

async fn purge_connector(options: &Options, registration: &Registration) -> anyhow::Result<String> {
    let advice = "the hub has no credentials for it; give your own with --from-context or --from-kubeconfig";
    let cluster = options.member_access().context(advice)?.open().await?;
    if registration.cluster != Some(Fingerprint::of(cluster_uid(&cluster.client()).await?)) {
        bail!("that context is not known to be the cluster of {}", options.name);
    }
    accounts::purge(&cluster, &options.hub.namespace, &options.name).await
}
