//! What is to be done in each cluster, given a stored record.

use std::{sync::Arc, time::Duration};

use fairlead_api::fleet::{
    Check, ClusterHealth, ClusterRecord, ClusterState as State, FieldRecord, FleetRecordSpec, Phase, Run,
    Targets, WaveState,
};
use fairlead_health::Policy;
use kube::core::ObjectMeta;

use super::{
    BeforeTask, CanaryTask, ClusterTask, Comparisons, Goal, Inputs, Pins, PlannedSteps, Restores, Verdict,
    cluster_task::checks_of, intent::Intent, is_in, observation::Observed, polling::Polling, timers::Limits,
};
use crate::{
    record::{Record, current_step, is_ahead_of_write},
    tags,
};

const SLOWEST_POLL: Duration = Duration::from_secs(10);
const FASTEST_POLL: Duration = Duration::from_millis(500);

/// `record` must be as it is stored, or a write could be made that no record knows of.
pub(crate) fn tasks(
    record: &Record,
    inputs: &Inputs,
    fleet_run: Option<Arc<ObjectMeta>>,
) -> Vec<ClusterTask> {
    let Some(run) = &record.head.run else { return Vec::new() };
    let is_held = inputs.hold().is_some();
    let rejected: Arc<[String]> = record.head.rejected.as_slice().into();
    let required: Targets = inputs.rules.targets.iter().filter(|target| !target.optional).cloned().collect();
    let pins = Arc::new(Pins::new(&record.head, inputs));
    let checks: Vec<Arc<[Check]>> = (0..run.waves.len()).map(|wave| checks_of(run, wave).into()).collect();
    let comparisons = Comparisons::for_run(run, &checks, &record.clusters, inputs).map(Arc::new);
    let polling = Polling::for_run(run, &record.clusters, inputs);
    let task = |cluster: &ClusterRecord| {
        let Intent { goal, targets, is_unresolved, value, is_read_back, .. } =
            Intent::for_cluster(run, cluster)?;
        let progress = &cluster.progress;
        let (field, revert) = match cluster.pending_revert() {
            Some((field, revert)) => (Some(field), Some(revert)),
            None => (cluster.field(targets), None),
        };
        let is_forward = matches!(goal, Goal::Preflight | Goal::Release);
        let (expected, restores) = match revert {
            Some(revert) if revert.sets_all => (Some(value), Restores::All),
            Some(_) => (Some(value), Restores::Written),
            None if goal == Goal::Watch => expected_while_watched(field, &record.head),
            None => (Some(value), Restores::Nothing),
        };
        let is_needed = |field: &&FieldRecord| field.pending.is_some() || restores != Restores::Nothing;
        let previous = field.filter(is_needed).and_then(|field| field.previous.as_ref());
        let baseline = previous.filter(|_| goal != Goal::Watch).map(|previous| previous.baseline.clone());
        let baseline = baseline.unwrap_or_default();
        let wave = run.waves.iter().zip(&checks).find(|(wave, _)| is_forward && is_in(cluster, wave));
        let bake_seconds = (current_step(run, cluster).map(|step| step.bake_seconds))
            .or(wave.map(|(wave, _)| wave.bake_seconds))
            .filter(|seconds| goal == Goal::Release && progress.baked_seconds < *seconds);
        let Limits { grace, timeout } = Limits::for_cluster(run, cluster);
        let running = field.and_then(|field| field.value()).filter(|_| goal == Goal::Watch);
        let policy = Policy {
            grace,
            timeout,
            release: tags::split_digest(running.unwrap_or(value)).0.to_owned(),
            changes_only_image: false,
            known_faults: baseline.faults.as_slice().into(),
            was_healthy: goal == Goal::Watch || progress.state == State::Verified,
        };
        let has_periodic_checks =
            wave.is_some_and(|(_, checks)| checks.iter().any(|check| check.job.is_none()));
        Some(ClusterTask {
            cluster: cluster.id.clone(),
            member: cluster.member.clone(),
            system: cluster.identity.as_ref().and_then(|identity| identity.system.clone()),
            account: inputs.rules.spec.service_account_name.clone(),
            run: run.number,
            fleet_run: fleet_run.clone().filter(|_| goal == Goal::Release),
            goal,
            is_read_back,
            targets: targets.clone(),
            is_unresolved,
            required: required.clone(),
            value: value.to_owned(),
            expected: expected.map(str::to_owned),
            restores,
            pins: pins.clone(),
            before: BeforeTask::for_cluster(run, cluster, goal)
                .filter(|_| is_forward || goal == Goal::Revert)
                .map(Box::new),
            planned_steps: PlannedSteps::for_cluster(run, cluster)
                .filter(|_| goal == Goal::Preflight)
                .map(Box::new),
            canary: CanaryTask::for_cluster(run, cluster, goal).map(Box::new),
            release: revert.map_or(&run.version, |revert| &revert.release).clone(),
            previous: previous.map(|previous| previous.value.clone()),
            previous_contents: previous.map(|previous| previous.contents.clone()).unwrap_or_default(),
            baseline,
            is_held: is_held && goal == Goal::Release,
            may_write: match goal {
                Goal::Watch | Goal::Preflight => false,
                Goal::Release => {
                    progress.state == State::Updating
                        && progress.written_at.is_none()
                        && !is_ahead_of_write(run, cluster)
                }
                Goal::Revert => revert.is_some_and(|revert| !revert.written),
                Goal::Restore => !is_held,
            },
            may_downgrade: inputs.rules.spec.release.version.is_some(),
            rejected: rejected.clone(),
            taken_over: inputs.rules.taken_over.clone(),
            repeats_dry_run: goal == Goal::Preflight && progress.state == State::Unverified,
            checks: wave.map(|(_, checks)| checks.clone()).unwrap_or_default(),
            comparisons: comparisons.clone().filter(|_| goal == Goal::Release),
            reports_pods: comparisons.is_some() && run.is_going_forward() && !progress.started,
            jobs_passed: progress.jobs_passed,
            policy,
            may_rest: polling.may_rest(cluster, goal, has_periodic_checks),
            poll_interval: bake_seconds.map_or(SLOWEST_POLL, |seconds| {
                (Duration::from_secs(seconds.into()) / 10).clamp(FASTEST_POLL, SLOWEST_POLL)
            }),
        })
    };
    record.clusters.iter().filter_map(task).collect()
}

/// What a cluster that is only followed should hold.
fn expected_while_watched<'a>(
    field: Option<&'a FieldRecord>,
    head: &'a FleetRecordSpec,
) -> (Option<&'a str>, Restores) {
    let destination = head.run.as_ref().and_then(|run| run.rollback.as_ref()?.to.as_deref());
    let given = field.and_then(|field| field.pending.as_deref().or(field.release.as_deref()));
    match (destination.or(given), field.and_then(|field| field.previous.as_ref())) {
        // The cluster is back on what it had before any release, which may differ from field to field.
        (None, Some(previous)) => (Some(&previous.value), Restores::Written),
        (expected, _) => (expected.or(head.version.as_deref()), Restores::Nothing),
    }
}

/// Whether this process has itself read the health that the record has for each cluster.
pub(crate) fn has_read_all(record: &Record, inputs: &Inputs) -> bool {
    record
        .head
        .run
        .as_ref()
        .is_none_or(|run| !record.clusters.iter().any(|cluster| is_stale(run, cluster, inputs)))
}

/// Whether a cluster that is followed has a health on record, and is not answering now.
fn is_stale(run: &Run, cluster: &ClusterRecord, inputs: &Inputs) -> bool {
    matches!(cluster.health, ClusterHealth::Healthy | ClusterHealth::Unhealthy)
        && Intent::for_cluster(run, cluster).is_some()
        && matches!(inputs.observed(run, cluster), Observed::Silent | Observed::Unknown(_))
}

/// Whether a timeout or a bake is running. No event marks their end, so the hub must then take steps periodically.
pub(crate) fn has_running_timer(record: &Record, inputs: &Inputs) -> bool {
    let Some(run) = &record.head.run else { return false };
    let is_between_waves =
        run.phase == Phase::Waiting && run.waves.iter().all(|wave| wave.state != WaveState::Active);
    let has_passed = |cluster: &ClusterRecord| {
        let verdict = inputs.observed(run, cluster).target().map(|target| &target.verdict);
        cluster.progress.state == State::Verified && matches!(verdict, Some(Verdict::Passed(_)))
    };
    let has_running_timer = |cluster: &ClusterRecord| {
        let Some(intent) = Intent::for_cluster(run, cluster) else { return false };
        let is_answering = !matches!(inputs.observed(run, cluster), Observed::Silent | Observed::Unknown(_));
        match intent.goal {
            _ if is_stale(run, cluster, inputs) => true,
            Goal::Revert => cluster.progress.state == State::Reverting || is_answering,
            Goal::Watch => run.phase == Phase::RollingBack,
            Goal::Release if is_between_waves && has_passed(cluster) => false,
            Goal::Preflight | Goal::Release => !run.phase.is_over(),
            Goal::Restore => false,
        }
    };
    record.clusters.iter().any(has_running_timer)
}
