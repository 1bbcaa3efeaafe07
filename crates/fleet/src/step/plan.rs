//! Puts clusters into waves.
//!
//! Until the first write the plan follows the spec and the labels. After it, only an edit of the waves that have not
//! begun changes the plan.

use fairlead_api::fleet::{
    ClusterRecord, ClusterState as State, FleetRecordSpec, PlanState, Progress, RecordedRequest,
    RequestAction, Run, WaveRun, WaveState,
};
use fairlead_runtime::names::fingerprint;

use super::{
    Inputs, Member, Reach, before, cluster_task::rollout_checks, exemptions, is_in, register, requests,
};
use crate::record::{Clusters, Current, Record};

/// The plan that a new run would have.
pub(crate) fn draft(inputs: &Inputs) -> Record {
    let mut record = Record::default();
    record.head.run = Some(Run {
        number: 1,
        version: inputs.release.clone().unwrap_or_default(),
        targets: inputs.rules.targets.clone(),
        ..Run::default()
    });
    update_waves(&mut record, inputs);
    register::update(&mut record.clusters, inputs);
    update_clusters(&mut record, inputs);
    exemptions::update(&mut record, inputs);
    confirm(&mut record, inputs);
    record
}

/// A rollback to a release has a plan of its own, which is made once.
fn is_planned(run: &Run) -> bool {
    let has_destination = run.rollback.as_ref().is_some_and(|rollback| rollback.destination().is_some());
    run.is_going_forward() || (has_destination && run.plan == PlanState::Open)
}

fn begun_waves(run: &Run) -> usize {
    run.waves
        .iter()
        .take_while(|wave| run.plan != PlanState::Open && wave.state != WaveState::Pending)
        .count()
}

/// Updates the waves that have not begun from the spec.
pub(super) fn update_waves(record: &mut Record, inputs: &Inputs) {
    let rules = &inputs.rules;
    let Some(run) = record.head.run.as_mut().filter(|run| is_planned(run) && inputs.can_plan()) else {
        return;
    };
    if run.plan == PlanState::Open && run.is_going_forward() {
        run.before.clone_from(&rules.spec.before);
    }
    let before = run.waves.split_off(begun_waves(run));
    let mut waves: Vec<_> =
        rules.open_waves(&run.waves).iter().map(|(wave, _)| rules.record_of(wave)).collect();
    let picks_alike = before.iter().map(|wave| &wave.picked_by).eq(waves.iter().map(|wave| &wave.picked_by));
    if run.plan == PlanState::Locked && !picks_alike {
        run.plan = PlanState::Edited;
    }
    if let Some(first) = waves.first_mut().filter(|_| rollout_checks(&run.waves) != rules.spec.checks) {
        first.checks = Some(rules.spec.checks.clone());
    }
    for (wave, old) in waves.iter_mut().zip(&before).filter(|(wave, old)| wave.name == old.name) {
        wave.state = old.state;
    }
    let edits = edits_of_approvals(run, &before, &waves, picks_alike);
    run.waves.extend(waves);
    rules.update_budgets(run, &record.clusters);
    for edit in edits {
        requests::note(
            &mut record.head,
            RecordedRequest { by: inputs.edits.waves_manager.clone(), ..edit },
            inputs,
        );
    }
}

/// The edits that may let clusters through without an approval that the run was to wait for.
fn edits_of_approvals(
    run: &Run,
    before: &[WaveRun],
    after: &[WaveRun],
    picks_alike: bool,
) -> Vec<RecordedRequest> {
    let edit = |action, wave: &WaveRun| RecordedRequest {
        run: run.number,
        version: run.version.clone(),
        action,
        wave: Some(wave.name.clone()),
        ..RecordedRequest::default()
    };
    let pending = before.iter().filter(|wave| run.is_going_forward() && run.needs_approval(wave));
    let edited = |wave: &WaveRun| match after.iter().find(|new| new.name == wave.name && new.approval) {
        None => Some(edit(RequestAction::RemoveApproval, wave)),
        Some(new) => {
            (new.approvers != wave.approvers || !picks_alike).then(|| edit(RequestAction::EditWaves, wave))
        }
    };
    pending.filter_map(edited).collect()
}

/// Gives each cluster its part in the latest run.
pub(super) fn update_clusters(record: &mut Record, inputs: &Inputs) {
    let Record { head, clusters } = record;
    let Some(run) = &head.run else { return };
    for cluster in clusters.iter_mut() {
        if cluster.progress.run != run.number {
            cluster.progress = first_progress(cluster, run, head);
        }
        // The cluster was away when its wave was skipped, so it has had no approval.
        let is_skipped = |wave: &WaveRun| wave.state == WaveState::Skipped && is_in(cluster, wave);
        if run.plan != PlanState::Open && !cluster.progress.started && run.waves.iter().any(is_skipped) {
            leave_out(cluster, State::Outside);
        }
    }
    if is_planned(run) && run.plan != PlanState::Locked && inputs.can_plan() {
        assign(clusters, run, head, inputs);
    }
    if run.plan == PlanState::Open {
        for cluster in clusters.iter_mut().filter(|cluster| must_catch_up(cluster, run, head, inputs)) {
            leave_out(cluster, State::Outside);
        }
    }
}

/// Whether a rollback would really take the cluster forward, to a release that has not had its approvals or its Jobs
/// there.
fn must_catch_up(cluster: &ClusterRecord, run: &Run, head: &FleetRecordSpec, inputs: &Inputs) -> bool {
    let Some(to) = run.rollback.as_ref().and_then(|rollback| rollback.to.as_ref()) else { return false };
    let Some(field) = cluster.field(&run.targets).filter(|field| field.pending.is_none()) else {
        return false;
    };
    let is_left = |value: &str| {
        head.rejected.iter().any(|rejected| rejected == value)
            || head
                .releases
                .iter()
                .skip_while(|release| release.version != *to)
                .any(|release| release.version == value)
    };
    let has_approvers = run.waves.iter().any(|wave| wave.approvers.is_some() && is_in(cluster, wave));
    (has_approvers || inputs.rules.spec.before.iter().any(|job| !job.once))
        && field.value().is_some_and(|value| !is_left(value))
        && field.history.iter().all(|held| held.value != *to)
}

/// Notes that every cluster's wave is stored.
pub(super) fn confirm(record: &mut Record, inputs: &Inputs) {
    let Some(run) = &mut record.head.run else { return };
    let is_edit_applied = run.plan == PlanState::Edited && inputs.can_plan();
    if is_edit_applied || run.rollback.is_some() {
        run.plan = PlanState::Locked;
    }
    if !run.phase.is_over() {
        inputs.rules.update_budgets(run, &record.clusters);
    }
}

fn first_progress(cluster: &ClusterRecord, run: &Run, head: &FleetRecordSpec) -> Progress {
    let last = &cluster.progress;
    let mut progress = Progress { run: run.number, state: State::Outside, ..Progress::default() };
    if run.plan != PlanState::Open {
        return progress;
    }
    progress.before.is_first = before::stays_first(last, run);
    // A rollback must land even while no new plan can be made.
    if run.rollback.is_some() && last.wave.is_some() && !cluster.deselected {
        progress.wave.clone_from(&last.wave);
        progress.state = State::Pending;
    }
    // An unverified cluster is only watched until it recovers, since a catch-up now could only wait.
    if run.catch_up && !run.retry && last.state == State::Unverified && last.run == head.succeeded_run {
        progress.state = State::Unverified;
        progress.message.clone_from(&last.message);
        progress.written_at.clone_from(&last.written_at);
    }
    progress
}

fn leave_out(cluster: &mut ClusterRecord, state: State) {
    cluster.progress = Progress { run: cluster.progress.run, state, ..Progress::default() };
}

/// Assigns a wave to each cluster that is in no wave that has begun. A catch-up places the whole fleet and then skips
/// the clusters that need nothing, so a new cluster gets the wave that it would have in any run.
fn assign(clusters: &mut Clusters, run: &Run, head: &FleetRecordSpec, inputs: &Inputs) {
    let begun = &run.waves[..begun_waves(run)];
    let mut free: Vec<(&Member, &mut ClusterRecord)> = Vec::new();
    for cluster in clusters.iter_mut() {
        let takes_part = match run.plan {
            PlanState::Open => !cluster.deselected,
            PlanState::Locked | PlanState::Edited => cluster.progress.state != State::Outside,
        };
        if begun.iter().any(|wave| cluster.progress.wave.as_ref() == Some(&wave.name)) {
            continue;
        }
        match inputs.member(cluster).filter(|_| takes_part) {
            Some(member) => free.push((member, cluster)),
            // A cluster that has left stays in the rollback, and is reverted if it returns.
            None if run.rollback.is_some() && cluster.has_left() => {}
            None => leave_out(cluster, State::Outside),
        }
    }
    let salt = &inputs.rules.salt;
    free.sort_by_cached_key(|(member, _)| {
        // A paused member must not be the canary that `take` picks.
        let is_paused = matches!(member.reach, Reach::Paused(_));
        (is_paused, fingerprint(&[salt, &member.object.namespace, &member.object.name]))
    });
    for (wave, selector) in inputs.rules.open_waves(begun) {
        let matching = free.iter().filter(|(member, _)| selector.matches(&member.labels)).count();
        let size =
            wave.take.as_ref().and_then(|take| take.resolve(matching)).map_or(matching, |take| take.max(1));
        for (member, cluster) in
            free.extract_if(.., |(member, _)| selector.matches(&member.labels)).take(size)
        {
            place(cluster, &wave.name, member, run, head);
        }
    }
    for (_, cluster) in free {
        leave_out(cluster, State::Unmatched);
    }
}

fn place(cluster: &mut ClusterRecord, wave: &str, member: &Member, run: &Run, head: &FleetRecordSpec) {
    let is_unverified = cluster.progress.state == State::Unverified;
    let is_out_of_reach = cluster.active_wave().is_none() && (is_unverified || member.reach != Reach::Up);
    let skipped_as = match CatchUpNeed::for_cluster(cluster, head, run.retry) {
        _ if !run.catch_up => None,
        CatchUpNeed::Nothing => Some(State::Current),
        CatchUpNeed::Retry => Some(State::Failed),
        CatchUpNeed::CatchUp => is_out_of_reach.then_some(State::Unverified),
    };
    let progress = &mut cluster.progress;
    progress.wave = Some(wave.to_owned());
    progress.skipped = skipped_as.is_some();
    progress.state = skipped_as.unwrap_or(if is_unverified { State::Unverified } else { State::Pending });
}

/// What it takes for a cluster to have the fleet's version.
#[derive(PartialEq)]
pub(super) enum CatchUpNeed {
    Nothing,
    CatchUp,
    /// The version has failed there.
    Retry,
}

impl CatchUpNeed {
    /// A retry also brings back the clusters that have drifted.
    pub(super) fn for_cluster(cluster: &ClusterRecord, head: &FleetRecordSpec, is_retry: bool) -> Self {
        let current = Current::new(cluster, head);
        let mut targets = head.run.iter().flat_map(|run| run.targets.iter());
        let has_version = current.field.is_some_and(|field| {
            field.release == head.version
                && targets.all(|target| target.optional || field.targets.has(target))
        });
        let failed = cluster.failed.as_ref().filter(|failed| Some(&failed.version) == head.version.as_ref());
        if has_version && !(is_retry && current.is_drifted()) {
            Self::Nothing
        } else if !is_retry && failed.is_some_and(|failed| failed.run > head.retried_run) {
            Self::Retry
        } else {
            Self::CatchUp
        }
    }
}
