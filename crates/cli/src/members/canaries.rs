//! Keeps a member from being paused or removed while it has a canary, which nothing would then take away.

use anyhow::bail;
use fairlead_api::fleet::{CANARY_FINALIZER, ClusterHealth, FleetRecordPage, FleetRollout};
use fairlead_fleet::record::Record;
use fairlead_oncall::records;
use fairlead_runtime::Cluster;
use kube::{Api, ResourceExt, api::ListParams, core::DynamicObject};

/// Checks the FleetRollouts that the caller may read. An unreachable member with a canary gets only a warning.
pub(super) async fn ensure_none(hub: &Cluster, member: &DynamicObject) -> anyhow::Result<()> {
    let name = member.name_any();
    let everything = ListParams::default();
    let rollouts = match Api::<FleetRollout>::all(hub.client()).list_metadata(&everything).await {
        Ok(all) => all.items,
        Err(_) => {
            let in_namespace =
                Api::<FleetRollout>::namespaced(hub.client(), &member.namespace().unwrap_or_default());
            in_namespace
                .list_metadata(&everything)
                .await
                .map(|in_namespace| in_namespace.items)
                .unwrap_or_default()
        }
    };
    for rollout in
        rollouts.iter().filter(|rollout| rollout.finalizers().iter().any(|one| one == CANARY_FINALIZER))
    {
        let namespace = rollout.namespace().unwrap_or_default();
        let rollout = rollout.name_any();
        let by_rollout = ListParams::default().labels_from(&records::selector(&rollout));
        let Ok(pages) = Api::<FleetRecordPage>::namespaced(hub.client(), &namespace).list(&by_rollout).await
        else {
            continue;
        };
        let record = Record::decode(Default::default(), &pages.items)?;
        let mut entries = record
            .clusters
            .iter()
            .filter(|cluster| Some(&cluster.member.uid) == member.metadata.uid.as_ref());
        let Some(cluster) = entries.find(|cluster| cluster.canary.is_some()) else { continue };
        if cluster.health != ClusterHealth::Unreachable {
            bail!(
                "{name} has a canary of {rollout}, which would keep its traffic. Run `fairlead skip {rollout} {name} -n \
                 {namespace} --reason TEXT`, and try again once the canary is gone."
            );
        }
        eprintln!(
            "warning: {name} is out of reach, and keeps its canary of {rollout} with its share of the traffic"
        );
    }
    Ok(())
}
