//! Finds the clusters that keep a run from going on.

use fairlead_api::fleet::{
    ClusterHealth, ClusterRecord, ClusterState as State, FleetRecordSpec, Hold, Reason, Run, WaveRun,
    WaveState,
};

use super::{
    Inputs, TargetState, Verdict, before,
    intent::forward_goal,
    members_of,
    observation::{Observed, is_overwritten},
};
use crate::record::{Clusters, names};

/// The first hold that a cluster causes. It keeps all further clusters from beginning.
pub(super) fn blocking_hold(
    head: &FleetRecordSpec,
    run: &Run,
    clusters: &Clusters,
    inputs: &Inputs,
) -> Option<Hold> {
    let blocked = clusters.iter().find_map(|cluster| cluster_blocker(head, run, cluster, inputs));
    let mut begun = run.waves.iter().filter(|wave| wave.state != WaveState::Pending);
    blocked.or_else(|| before::first_cluster_lost(run, clusters)).or_else(|| {
        begun.find_map(|wave| {
            let hold = too_many_unverified(clusters, wave)?;
            Some(
                members_of(clusters, wave)
                    .find_map(|cluster| missing_target(run, cluster, inputs))
                    .unwrap_or(hold),
            )
        })
    })
}

/// A hold for something in one cluster that a person must fix.
pub(super) fn cluster_blocker(
    head: &FleetRecordSpec,
    run: &Run,
    cluster: &ClusterRecord,
    inputs: &Inputs,
) -> Option<Hold> {
    let name = cluster.name();
    let state = cluster.progress.state;
    let is_under_way = matches!(state, State::Pending | State::Updating | State::Verified)
        && cluster.active_wave().is_some()
        && cluster.pending_revert().is_none()
        && forward_goal(run, cluster).is_some();
    if !is_under_way {
        return None;
    }
    let hold = match inputs.observed(run, cluster) {
        Observed::Blocked(hold) => Hold::new(hold.reason, format!("in {name}, {}", hold.message)),
        Observed::Seen(target, _) if state == State::Pending => {
            let message = format!(
                "in {name}, the target says that {} was rolled back, which the record does not show; retry to release \
                 it all the same",
                run.version
            );
            has_unrecorded_rollback(head, run, cluster, target)
                .then(|| Hold::new(Reason::RolledBackBefore, message))?
        }
        Observed::Seen(target, _)
            if is_overwritten(cluster, target, &run.version) && target.is_as_marked() =>
        {
            let message = format!(
                "in {name}, Fairlead has since set the field to {:?}, which the record does not show; it may be from an \
                 older backup",
                target.value
            );
            Hold::new(Reason::RolledBackBefore, message)
        }
        Observed::Seen(target, _) if is_overwritten(cluster, target, &run.version) => {
            let message = format!(
                "in {name}, {} has set the field to {:?}; stop it from managing the field, then retry",
                target.manager_name(),
                target.value
            );
            Hold::new(Reason::FieldTaken, message)
        }
        _ => return None,
    };
    Some(hold.about(name))
}

/// Whether the record is older than a rollback of this release, as after a restore from an old backup.
fn has_unrecorded_rollback(
    head: &FleetRecordSpec,
    run: &Run,
    cluster: &ClusterRecord,
    target: &TargetState,
) -> bool {
    let is_marked = target.mark.as_ref().is_some_and(|mark| mark.rolled_back.as_ref() == Some(&run.version));
    let history = cluster.field(&run.targets).map_or(&[][..], |field| &field.history);
    let is_on_record = history.iter().any(|held| held.value == run.version)
        || head.releases.iter().any(|release| release.version == run.version);
    is_marked && !is_on_record && !run.retry
}

/// The hold of a cluster that has been given up on because it lacks the target.
pub(super) fn missing_target(run: &Run, cluster: &ClusterRecord, inputs: &Inputs) -> Option<Hold> {
    let Observed::Missing(why) = inputs.observed(run, cluster) else { return None };
    let hold = Hold::new(Reason::TargetMissing, format!("in {}, {why}", cluster.name()));
    (cluster.progress.state == State::Unverified).then(|| hold.about(cluster.name()))
}

fn too_many_unverified(clusters: &Clusters, wave: &WaveRun) -> Option<Hold> {
    let unverified = members_of(clusters, wave)
        .filter(|cluster| cluster.progress.state == State::Unverified && cluster.progress.failure.is_none());
    let first =
        unverified.clone().next().filter(|_| unverified.clone().count() > wave.max_unverified as usize)?;
    let allowed = match wave.max_unverified {
        0 => "no unverified cluster".to_owned(),
        count => format!("only {count} unverified"),
    };
    let message = format!(
        "{} could not be verified ({}), and wave {} allows {allowed}",
        names(unverified),
        first.progress.message,
        wave.name
    );
    Some(Hold::new(Reason::Unverified, message))
}

/// A cluster of the wave that is still to change.
pub(super) fn first_in_progress<'a>(clusters: &'a Clusters, wave: &'a WaveRun) -> Option<&'a ClusterRecord> {
    members_of(clusters, wave)
        .find(|cluster| matches!(cluster.progress.state, State::Pending | State::Updating | State::Reverting))
}

pub(super) fn verified(clusters: &Clusters) -> impl Iterator<Item = &ClusterRecord> {
    clusters.iter().filter(|cluster| cluster.progress.state == State::Verified && !cluster.has_left())
}

/// A verified cluster that has yet to be read after a restart or a move between replicas. It may be failing.
pub(super) fn first_unread<'a>(clusters: &'a Clusters, inputs: &Inputs) -> Option<&'a ClusterRecord> {
    verified(clusters).find(|cluster| {
        cluster.health != ClusterHealth::Unreachable
            && cluster.progress.exemption.is_none()
            && !inputs.observations.contains_key(&cluster.id)
    })
}

/// A verified cluster that is failing. No further cluster gets the release meanwhile.
pub(super) fn first_failing<'a>(
    run: &Run,
    clusters: &'a Clusters,
    inputs: &Inputs,
) -> Option<&'a ClusterRecord> {
    verified(clusters).find(|cluster| {
        inputs.observed(run, cluster).target().is_some_and(|target| {
            matches!(
                target.verdict,
                Verdict::PodsFailing(_)
                    | Verdict::CheckFailing(_)
                    | Verdict::CheckInDoubt(_)
                    | Verdict::TargetFailed(_)
                    | Verdict::CheckFailed(_)
            )
        })
    })
}
