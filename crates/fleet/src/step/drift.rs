//! `onDrift: Restore`.

use fairlead_api::fleet::{OnDrift, Phase};
use fairlead_health::between;

use super::{Goal, Inputs, TargetState, intent::Intent};
use crate::record::{Current, RESTORE_WINDOW, Record, stored_time};

/// Marks a field for a restore if another manager has replaced the fleet's version in it.
pub(super) fn restore(record: &mut Record, inputs: &Inputs) {
    let Record { head, clusters } = record;
    let Some(run) = head.run.as_ref().filter(|run| run.phase != Phase::RollingBack) else { return };
    let Some(version) = head.version.as_ref().filter(|version| !head.rejected.contains(version)) else {
        return;
    };
    if inputs.rules.spec.on_drift != OnDrift::Restore || inputs.hold().is_some() {
        return;
    }
    // A value that Fairlead wrote is no drift to undo. The record may have come from a backup that is older.
    let is_replaced = |target: &TargetState| target.value != *version && !target.is_as_marked();
    for cluster in clusters.iter_mut() {
        let current = Current::new(cluster, head);
        let is_due = current.is_drifted()
            && !current.is_restore_stopped()
            && Intent::for_cluster(run, cluster).is_some_and(|intent| intent.goal == Goal::Watch)
            && inputs.observed(run, cluster).target().is_some_and(is_replaced);
        let Some(field) = cluster.field_mut(&run.targets).filter(|_| is_due) else { continue };
        if field.pending.is_none() && field.release.as_ref() == Some(version) {
            field.restores.retain(|time| between(time.0, inputs.now) < RESTORE_WINDOW);
            field.restores.push(stored_time(inputs.now));
            field.restoring = true;
        }
    }
}
