//! `fairlead cluster pause` and `resume`.

use anyhow::bail;
use fairlead_api::{COMMAND_MANAGER, LAST_ACTION, PAUSED, describe_pause};
use kube::{
    api::{Patch, PatchParams},
    core::DynamicObject,
};
use serde_json::{Value, json};

use super::{Hub, api_of, canaries, find};
use crate::{
    advice::explain_error,
    caller::{Caller, ReasonFlag},
    output,
};

#[derive(clap::Args)]
pub struct Options {
    /// The member
    name: String,
    #[command(flatten)]
    reason: ReasonFlag,
    #[command(flatten)]
    hub: Hub,
}

/// Pauses with an annotation, since `spec.paused` would also stop Sveltos or Cluster API in that cluster.
pub(super) async fn pause(Options { name, reason, hub }: Options) -> anyhow::Result<()> {
    let cluster = hub.access.open().await?;
    let member = find(&cluster, &hub.namespace, &name).await?;
    canaries::ensure_none(&cluster, &member).await?;
    let caller = Caller::identify(&cluster, reason.text).await?;
    patch(
        &cluster,
        &member,
        json!({ "metadata": { "annotations": { PAUSED: caller.annotation("pause") } } }),
    )
    .await?;
    output::print(&format!(
        "{name} is paused. No run waits for it, even if it is its wave's only cluster, and no rollback reaches it. It \
         catches up after `fairlead cluster resume {name} -n {}`.\n",
        hub.namespace
    ))
}

pub(super) async fn resume(Options { name, reason, hub }: Options) -> anyhow::Result<()> {
    let cluster = hub.access.open().await?;
    let member = find(&cluster, &hub.namespace, &name).await?;
    if describe_pause(&member).is_none() {
        return output::print(&format!("{name} is not paused.\n"));
    }
    if member.data["spec"]["paused"] == true {
        bail!(
            "{name} stays paused, because its spec.paused is set. That may be for Sveltos or Cluster API, so clear it yourself."
        );
    }
    let caller = Caller::identify(&cluster, reason.text).await?;
    let annotations = json!({ PAUSED: null, LAST_ACTION: caller.annotation("resume") });
    patch(&cluster, &member, json!({ "metadata": { "annotations": annotations } })).await?;
    output::print(&format!("{name} is resumed, and catches up with each FleetRollout.\n"))
}

async fn patch(
    hub: &fairlead_runtime::Cluster,
    member: &DynamicObject,
    patch: Value,
) -> anyhow::Result<DynamicObject> {
    let params = PatchParams { field_manager: Some(COMMAND_MANAGER.into()), ..PatchParams::default() };
    let name = member.metadata.name.as_deref().unwrap_or_default();
    api_of(hub, member)?.patch(name, &params, &Patch::Merge(patch)).await.map_err(explain_error)
}
