//! Records the outcome of a run, and decides which run follows.

use fairlead_api::fleet::{
    ClusterRecord, ClusterState as State, FailedRelease, FleetRecordSpec, Phase, PlanState, Reason, Run,
    Targets, VerifiedRelease,
};

use super::{
    Inputs, Reach,
    plan::{self, CatchUpNeed},
    requests::{self, new_retry},
    run::{new_run, set_phase},
};
use crate::record::{Clusters, MAX_RELEASES, Record};

/// Makes the release of a run that has just succeeded the fleet's version.
pub(super) fn note_success(record: &mut Record) {
    let Record { head, clusters } = record;
    let Some(run) = head.run.as_ref().filter(|run| run.number != head.succeeded_run) else { return };
    head.succeeded_run = run.number;
    if run.catch_up {
        return;
    }
    if let Some(release) = head.releases.iter_mut().rfind(|release| release.version == run.version) {
        release.pinned.clone_from(&run.pinned);
    }
    let targets = verified_fields(run, clusters);
    // A rollback must not go to a release that was verified in another field.
    if head.targets.replace(targets.clone()).is_some_and(|earlier| !earlier.overlaps(&targets)) {
        head.releases.clear();
    } else if head.version.as_ref() == Some(&run.version) {
        return;
    }
    let has_originals = head.releases.first().is_none_or(|release| release.first);
    head.releases.retain(|release| release.version != run.version);
    head.releases.push(VerifiedRelease {
        version: run.version.clone(),
        verified_at: run.ended_at.clone(),
        digests: run.digests.clone(),
        pinned: run.pinned.clone(),
        ..VerifiedRelease::default()
    });
    head.releases[0].first = has_originals;
    head.releases.drain(..head.releases.len().saturating_sub(MAX_RELEASES));
    head.version = Some(run.version.clone());
}

/// The run's targets, with their containers named if those have the same names in every cluster.
fn verified_fields(run: &Run, clusters: &Clusters) -> Targets {
    let verified = clusters.iter().filter(|cluster| cluster.progress.state == State::Verified);
    let mut fields = verified.filter_map(|cluster| Some(&cluster.field(&run.targets)?.targets));
    let first = fields.next().filter(|first| fields.all(|other| other == *first));
    first.unwrap_or(&run.targets).clone()
}

/// Puts the outcome of a run that has ended into its clusters' entries, before the next run replaces their progress.
pub(super) fn note_outcomes(record: &mut Record) {
    let Record { head, clusters } = record;
    let Some(run) = &head.run else { return };
    for cluster in clusters.iter_mut() {
        let progress = &cluster.progress;
        let has_succeeded = progress.run == head.succeeded_run && progress.run != 0;
        let was_given_up = progress.run == run.number
            && run.catch_up
            && matches!(run.phase, Phase::RolledBack | Phase::Halted)
            && cluster.active_wave().is_some();
        if let Some(version) =
            head.version.clone().filter(|_| was_given_up || (has_succeeded && progress.failure.is_some()))
        {
            cluster.failed = Some(FailedRelease { version, run: progress.run });
        } else if has_succeeded {
            confirm(cluster);
        }
    }
}

/// Clears the pending writes of a cluster whose run has succeeded.
fn confirm(cluster: &mut ClusterRecord) {
    let is_verified = cluster.progress.state == State::Verified;
    let is_dropped = cluster.deselected && cluster.progress.state == State::Outside;
    if !is_verified && !is_dropped {
        return;
    }
    cluster.failed = None;
    for (position, field) in cluster.fields.iter_mut().enumerate().filter(|(_, field)| field.revert.is_none())
    {
        if let Some(release) = field.pending.take().filter(|_| is_verified && position == 0) {
            field.release = Some(release);
        }
    }
}

fn is_superseded(head: &FleetRecordSpec, run: &Run, inputs: &Inputs) -> bool {
    let spec = &inputs.rules.spec;
    let Some(release) = &inputs.release else { return false };
    let has_new_target = run.targets != inputs.rules.targets;
    let is_other = (*release != run.version || has_new_target) && !head.rejected.contains(release);
    match run.phase {
        Phase::Waiting => is_other || new_retry(head, inputs).is_some(),
        Phase::Progressing => {
            is_other && (spec.release.version.is_some() || (run.plan == PlanState::Open && has_new_target))
        }
        _ => false,
    }
}

/// Ends a run that has been superseded, and returns the run that is to follow, if one is due.
///
/// `stored` is the head that this step began with.
pub(super) fn next_run(record: &mut Record, stored: &FleetRecordSpec, inputs: &Inputs) -> Option<Run> {
    if inputs.rules.problem.is_some() {
        return None;
    }
    let head = &mut record.head;
    if head.run.as_ref().is_some_and(|run| is_superseded(head, run, inputs))
        && let Some(run) = &mut head.run
    {
        let is_edit = inputs.release.as_ref() == Some(&run.version) && run.targets != inputs.rules.targets;
        let successor = if is_edit { "a run with the edited targets" } else { "a newer request" };
        let message = format!("{} was given up for {successor}", run.version);
        set_phase(run, Phase::Superseded, Reason::Superseded, message, inputs.now);
    }
    if head.run.as_ref().is_some_and(|run| !run.phase.is_over()) {
        return None;
    }
    let retry = new_retry(head, inputs);
    // The clusters' entries have a run's outcome only from the step after its end.
    let end = |head: &FleetRecordSpec| head.run.as_ref().map(|run| (run.number, run.phase));
    let can_catch_up = end(head) == end(stored) && inputs.can_plan() && inputs.unclassified.is_empty();
    let mut next = release_run(record, retry.is_some(), inputs)
        .or_else(|| can_catch_up.then(|| catch_up_run(record, retry.is_some(), inputs))?);
    if let Some(retry) = retry.filter(|_| next.is_some() || can_catch_up) {
        let head = &mut record.head;
        if head.run.as_ref().is_some_and(lifts_rejection) {
            head.rejected.retain(|release| Some(release) != inputs.release.as_ref());
        }
        head.retried_run = retry.run;
        next.iter_mut().for_each(|run| retry.requester().clone_into(&mut run.started_by));
        requests::note(head, retry, inputs);
    }
    next
}

/// Whether a retry of this run lifts the rejection of the wanted release. The retry of a catch-up that has not
/// succeeded repeats only the catch-up.
fn lifts_rejection(run: &Run) -> bool {
    !run.catch_up || run.phase.is_success()
}

/// Whether a run that did not succeed has left its release in some cluster.
fn is_unfinished(record: &Record) -> bool {
    let latest = record.head.run.as_ref();
    latest.is_some_and(|run| !run.catch_up && !run.phase.is_success() && has_pending(run, &record.clusters))
}

/// A run of the wanted release, if one is due.
fn release_run(record: &Record, is_retry: bool, inputs: &Inputs) -> Option<Run> {
    let head = &record.head;
    let release = inputs.release.as_ref()?;
    let is_lifted = is_retry && head.run.as_ref().is_some_and(lifts_rejection);
    let has_new_target = head.run.as_ref().is_some_and(|run| run.targets != inputs.rules.targets);
    let is_rejected = head.rejected.contains(release);
    let is_new =
        Some(release) != head.version.as_ref() || has_new_target || is_rejected || is_unfinished(record);
    (is_new && (is_lifted || !is_rejected)).then(|| Run {
        retry: is_retry,
        started_by: inputs.origin.clone(),
        ..new_run(record, release, inputs)
    })
}

/// A run that brings the fleet's version to the clusters that lack it, if there are any.
fn catch_up_run(record: &Record, is_retry: bool, inputs: &Inputs) -> Option<Run> {
    let Record { head, clusters } = record;
    let latest = head.run.as_ref();
    let version = head.version.as_ref().filter(|version| !head.rejected.contains(version))?;
    let is_halted =
        !is_retry && latest.is_some_and(|run| run.phase == Phase::Halted && has_pending(run, clusters));
    let has_other_field = latest.is_some_and(|run| !run.targets.overlaps(&inputs.rules.targets));
    if has_other_field || is_halted || is_unfinished(record) {
        return None;
    }
    let is_behind = |cluster: &ClusterRecord| {
        // An unverified cluster is being read already, and goes back to `Pending` once it looks better.
        let is_awaited = cluster.progress.state == State::Unverified
            && latest
                .is_some_and(|run| run.phase.is_success() || run.phase == Phase::RolledBack && !run.catch_up);
        !cluster.deselected
            && cluster.pending_revert().is_none()
            && inputs.member(cluster).is_some_and(|member| member.reach == Reach::Up)
            && (is_retry || !is_awaited)
            && CatchUpNeed::for_cluster(cluster, head, is_retry) == CatchUpNeed::CatchUp
    };
    if !clusters.iter().any(is_behind) {
        return None;
    }
    let run = Run { catch_up: true, retry: is_retry, ..new_run(record, version, inputs) };
    let mut draft = record.clone();
    draft.head.run = Some(run.clone());
    plan::update_clusters(&mut draft, inputs);
    let mut pairs = clusters.iter().zip(draft.clusters.iter());
    pairs.any(|(now, planned)| is_behind(now) && planned.active_wave().is_some()).then_some(run)
}

/// Whether a member may hold the release of a run that has not succeeded, with no revert pending.
fn has_pending(run: &Run, clusters: &Clusters) -> bool {
    clusters.iter().filter(|cluster| !cluster.has_left()).any(|cluster| {
        let mut fields =
            cluster.fields.iter().filter(|field| field.revert.is_none() && field.pending.is_some());
        fields.any(|field| cluster.progress.started || field.pending != run.base)
    })
}

/// Whether a run that did not succeed has left nothing to revert or report in any cluster.
pub(crate) fn is_fully_undone(run: &Run, clusters: &Clusters) -> bool {
    match run.phase {
        Phase::Superseded => true,
        Phase::RolledBack | Phase::Halted if run.catch_up => {
            clusters.iter().all(|cluster| cluster.active_wave().is_none() || cluster.has_left())
        }
        Phase::RolledBack => true,
        Phase::Halted => !has_pending(run, clusters) && run.reason != Reason::RollbackFailed,
        _ => false,
    }
}
