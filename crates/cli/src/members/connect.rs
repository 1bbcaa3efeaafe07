//! Reaches a member from here, with the kubeconfig that the hub has for it.

use anyhow::{Context, bail};
use fairlead_fleet::{Access, kubeconfig_in};
use fairlead_runtime::{
    Cluster,
    provider::{CREDENTIAL_PLUGIN, Candidate},
};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt, core::DynamicObject};

use crate::advice::explain_error;

/// The stored kubeconfig is untrusted: it may not run a program or read a file on this machine.
pub async fn connect(hub: &Cluster, member: &DynamicObject) -> anyhow::Result<Cluster> {
    let (name, key) = match Access::for_member(member) {
        Access::Secret { .. } if member.annotations().contains_key(CREDENTIAL_PLUGIN) => {
            bail!("only the operator has its credential plugin")
        }
        Access::Secret { name, key } => (name, key),
        Access::Connector => bail!("it dials out, so only the operator reaches it"),
        Access::Inventory(inventory) => bail!("only the operator reads its credentials from {inventory}"),
        Access::Unsupported => bail!("it has no kubeconfig"),
    };
    let secrets = Api::<Secret>::namespaced(hub.client(), &member.namespace().unwrap_or_default());
    let data = secrets.get(&name).await.map_err(explain_error)?.data.unwrap_or_default();
    let kubeconfig =
        kubeconfig_in(&data, &key).with_context(|| format!("the Secret {name} has no kubeconfig"))?;
    Ok(Candidate::new(member.name_any(), &kubeconfig.0[..]).connect(hub).await?)
}
