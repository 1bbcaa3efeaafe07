//! What is to be done in each cluster, given a stored record.

use std::{sync::Arc, time::Duration};

use fairlead_api::fleet::{
    Baseline, Check, ClusterHealth, ClusterRecord, ClusterState as State, FieldContent, FieldRecord,
    FleetRecordSpec, MemberRef, Phase, Run, Targets, WaveState,
};
use fairlead_health::Policy;
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::{
    BeforeTask, CanaryTask, Comparisons, Inputs, Pins, PlannedSteps, Verdict, canary, is_ahead_of_write,
    is_in, observation::Observed, plan, polling::Polling, wave_of,
};
use crate::{
    record::{Record, is_followed},
    tags,
};

const SLOWEST_POLL: Duration = Duration::from_secs(10);
const FASTEST_POLL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Goal {
    /// Follow the field and the target's health.
    Watch,
    /// Find out whether the release can be written, and what is wrong before it is.
    Preflight,
    Release,
    Revert,
    /// Put the release back after drift.
    Restore,
}

/// What a cluster's task is for. What was found or remembered for one intent does not count for another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Intent<'a> {
    pub(super) goal: Goal,
    pub(super) targets: &'a Targets,
    /// Whether those are the spec's, and not the fields that were written.
    is_unresolved: bool,
    value: &'a str,
    run: u32,
    /// Whether a rollback wants the cluster read anew.
    is_read_back: bool,
}

/// There is one for each FleetRollout in each member, so what few of them have is boxed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ClusterTask {
    /// The ID of the cluster's entry.
    pub(crate) cluster: String,
    pub(crate) member: MemberRef,
    /// The `kube-system` that the member must lead to, if that is known.
    pub(crate) system: Option<String>,
    pub(crate) account: String,
    pub(crate) run: u32,
    /// The name, namespace and UID of the FleetRun, which owns the check Jobs.
    pub(crate) fleet_run: Option<Arc<ObjectMeta>>,
    pub(crate) goal: Goal,
    is_read_back: bool,
    pub(crate) targets: Targets,
    /// Whether a target stands for every container that runs its repository, and not only for the main one.
    pub(crate) is_unresolved: bool,
    /// The spec's targets now. One that it has dropped, or made optional, may be missing in a revert.
    pub(crate) required: Targets,
    /// What the fields are to hold. Empty removes them.
    pub(crate) value: String,
    /// The same, or for a cluster that is only followed what it should hold, if that is known.
    pub(crate) expected: Option<String>,
    pub(crate) restores: Restores,
    pub(crate) pins: Arc<Pins>,
    pub(crate) before: Option<Box<BeforeTask>>,
    pub(crate) planned_steps: Option<Box<PlannedSteps>>,
    pub(crate) canary: Option<Box<CanaryTask>>,
    /// The release that is brought, or that a revert takes away.
    pub(crate) release: String,
    /// What the field held before that release, and what was found with it.
    pub(crate) previous: Option<String>,
    pub(crate) previous_contents: Vec<FieldContent>,
    pub(crate) baseline: Baseline,
    pub(crate) may_write: bool,
    /// Whether the release may not begin now. A write that has begun is completed, so that no service stays half new.
    pub(crate) is_held: bool,
    /// Whether to replace a newer version.
    pub(crate) may_downgrade: bool,
    /// Releases that are being taken away, and may be replaced although they are newer.
    pub(crate) rejected: Arc<[String]>,
    /// The targets that are written even if Flux, Argo CD or Helm manages them.
    pub(crate) taken_over: Targets,
    /// Whether to try the write as a dry run each time. A cluster that can only be read has not come back.
    pub(crate) repeats_dry_run: bool,
    pub(crate) checks: Arc<[Check]>,
    /// Set if the release is there to be compared.
    pub(crate) comparisons: Option<Arc<Comparisons>>,
    /// Whether the cluster may serve as a control.
    pub(crate) reports_pods: bool,
    pub(crate) jobs_passed: bool,
    pub(crate) policy: Policy,
    /// Whether watches may stand in for polling while all is well.
    pub(crate) may_rest: bool,
    /// Otherwise, how often to look while all is well.
    pub(crate) poll_interval: Duration,
}

/// What the fields get whose previous contents are known.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Restores {
    /// The task's value, as all others.
    Nothing,
    /// Those contents. The others get the task's value.
    All,
    /// Those contents. Another gets the task's value only if it holds a release that is being taken away.
    Written,
}

/// How long things may take in one cluster.
pub(super) struct Limits {
    pub(super) grace: Duration,
    pub(super) timeout: Duration,
}

impl Limits {
    /// A cluster that is in no wave may still be rolled back, and then has the last wave's limits.
    pub(super) fn of(run: &Run, cluster: &ClusterRecord) -> Self {
        let wave = wave_of(run, cluster).or(run.waves.last());
        Self {
            grace: Duration::from_secs(wave.map_or(30, |wave| wave.grace_seconds).into()),
            timeout: Duration::from_secs(wave.map_or(600, |wave| wave.timeout_seconds).into()),
        }
    }
}

impl<'a> Intent<'a> {
    /// `None` if the cluster is left alone.
    pub(super) fn of(run: &'a Run, cluster: &'a ClusterRecord) -> Option<Self> {
        let of_spec = |goal, value| Self {
            goal,
            targets: &run.targets,
            is_unresolved: true,
            value,
            run: run.number,
            is_read_back: false,
        };
        let of_field = |goal, field: &'a FieldRecord, value| Self {
            targets: &field.targets,
            is_unresolved: false,
            ..of_spec(goal, value)
        };
        if cluster.has_left() {
            return None;
        }
        if let Some((field, revert)) = cluster.pending_revert() {
            return Some(of_field(Goal::Revert, field, &revert.value));
        }
        Some(match (forward_goal(run, cluster), cluster.field(&run.targets)) {
            // A container that is added in mid-run must not make the field ambiguous.
            (Some(Goal::Release), Some(field)) => of_field(Goal::Release, field, &run.version),
            (Some(goal), _) => of_spec(goal, &run.version),
            _ if !is_followed(run, cluster) && cluster.canary.is_none() => return None,
            (_, Some(field)) if field.restoring => of_field(Goal::Restore, field, field.release.as_deref()?),
            (_, field) => {
                let written = field.filter(|field| field.previous.is_some());
                let watch =
                    written.map_or(of_spec(Goal::Watch, ""), |field| of_field(Goal::Watch, field, ""));
                Self { is_read_back: run.rollback.is_some(), ..watch }
            }
        })
    }
}

/// What the run wants of the cluster on its way forward.
pub(super) fn forward_goal(run: &Run, cluster: &ClusterRecord) -> Option<Goal> {
    let progress = &cluster.progress;
    let has_stopped = run.rollback.is_some() || matches!(run.phase, Phase::Halted | Phase::Superseded);
    if has_stopped || progress.run != run.number || cluster.has_left() {
        return None;
    }
    match progress.state {
        _ if progress.exemption.is_some() && !run.phase.is_over() => None,
        State::Unverified if run.phase.is_over() && cluster.deselected => None,
        State::Unverified if progress.written_at.is_some() => Some(Goal::Release),
        State::Unverified if canary::is_stepping(cluster) && !run.phase.is_over() => Some(Goal::Release),
        State::Unverified => Some(Goal::Preflight),
        _ if run.phase.is_over() => None,
        State::Pending => {
            wave_of(run, cluster).filter(|wave| wave.state != WaveState::Pending).map(|_| Goal::Preflight)
        }
        State::Updating | State::Verified => Some(Goal::Release),
        _ => None,
    }
}

impl ClusterTask {
    /// Whether it was a preflight for the steps and the checks that the cluster's wave has now.
    pub(super) fn is_prepared_for(&self, run: &Run, cluster: &ClusterRecord) -> bool {
        let wave = run.waves.iter().position(|wave| is_in(cluster, wave));
        self.planned_steps.as_deref() == PlannedSteps::of(run, cluster).as_ref()
            && wave.is_some_and(|wave| *self.checks == *checks_of(run, wave))
    }

    /// Whether `later` is the same task, except that it may no longer write.
    pub(crate) fn has_only_lost_its_write(&self, later: &Self) -> bool {
        self.may_write && *later == Self { may_write: false, ..self.clone() }
    }

    /// Saves memory where a task that was decoded has the same parts as another of its rollout.
    pub(crate) fn share_parts_of(&mut self, other: &Self) {
        fn share<T: Clone + PartialEq>(own: &mut T, other: &T) {
            if own == other {
                own.clone_from(other);
            }
        }
        share(&mut self.fleet_run, &other.fleet_run);
        share(&mut self.targets, &other.targets);
        share(&mut self.required, &other.required);
        share(&mut self.pins, &other.pins);
        share(&mut self.rejected, &other.rejected);
        share(&mut self.checks, &other.checks);
        share(&mut self.comparisons, &other.comparisons);
    }

    pub(crate) fn intent(&self) -> Intent<'_> {
        Intent {
            goal: self.goal,
            targets: &self.targets,
            is_unresolved: self.is_unresolved,
            value: &self.value,
            run: self.run,
            is_read_back: self.is_read_back,
        }
    }
}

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
    let comparisons = Comparisons::of(run, &checks, &record.clusters, inputs).map(Arc::new);
    let polling = Polling::of(run, &record.clusters, inputs);
    let task = |cluster: &ClusterRecord| {
        let Intent { goal, targets, is_unresolved, value, is_read_back, .. } = Intent::of(run, cluster)?;
        let progress = &cluster.progress;
        let (field, revert) = match cluster.pending_revert() {
            Some((field, revert)) => (Some(field), Some(revert)),
            None => (cluster.field(targets), None),
        };
        let is_forward = matches!(goal, Goal::Preflight | Goal::Release);
        let (expected, restores) = match revert {
            Some(revert) if revert.sets_all => (Some(value), Restores::All),
            Some(_) => (Some(value), Restores::Written),
            None if goal == Goal::Watch => at_rest(field, &record.head),
            None => (Some(value), Restores::Nothing),
        };
        let is_needed = |field: &&FieldRecord| field.pending.is_some() || restores != Restores::Nothing;
        let previous = field.filter(is_needed).and_then(|field| field.previous.as_ref());
        let baseline = previous.filter(|_| goal != Goal::Watch).map(|previous| previous.baseline.clone());
        let baseline = baseline.unwrap_or_default();
        let wave = run.waves.iter().zip(&checks).find(|(wave, _)| is_forward && is_in(cluster, wave));
        let bake_seconds = (canary::current_step(run, cluster).map(|step| step.bake_seconds))
            .or(wave.map(|(wave, _)| wave.bake_seconds))
            .filter(|seconds| goal == Goal::Release && progress.baked_seconds < *seconds);
        let Limits { grace, timeout } = Limits::of(run, cluster);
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
            before: BeforeTask::of(run, cluster, goal)
                .filter(|_| is_forward || goal == Goal::Revert)
                .map(Box::new),
            planned_steps: PlannedSteps::of(run, cluster).filter(|_| goal == Goal::Preflight).map(Box::new),
            canary: CanaryTask::of(run, cluster, goal).map(Box::new),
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

/// The rollout's checks for the wave at this index, and its own.
fn checks_of(run: &Run, wave: usize) -> Vec<Check> {
    [plan::checks(&run.waves[..=wave]), &run.waves[wave].own_checks].concat()
}

/// What a cluster that is only followed should hold.
fn at_rest<'a>(field: Option<&'a FieldRecord>, head: &'a FleetRecordSpec) -> (Option<&'a str>, Restores) {
    let destination = head.run.as_ref().and_then(|run| run.rollback.as_ref()?.to.as_deref());
    let given = field.and_then(|field| field.pending.as_deref().or(field.release.as_deref()));
    match (destination.or(given), field.and_then(|field| field.previous.as_ref())) {
        // It is back on what it had before any release, which may differ from field to field.
        (None, Some(previous)) => (Some(&previous.value), Restores::Written),
        (expected, _) => (expected.or(head.version.as_deref()), Restores::Nothing),
    }
}

/// Whether all that the record says of the clusters' health rests on what this process has read.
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
        && Intent::of(run, cluster).is_some()
        && matches!(inputs.observed(run, cluster), Observed::Silent | Observed::Unknown(_))
}

/// Whether a timeout or a bake is running, which goes by without any event.
pub(crate) fn is_timed(record: &Record, inputs: &Inputs) -> bool {
    let Some(run) = &record.head.run else { return false };
    let is_between_waves =
        run.phase == Phase::Waiting && run.waves.iter().all(|wave| wave.state != WaveState::Active);
    let has_passed = |cluster: &ClusterRecord| {
        let verdict = inputs.observed(run, cluster).target().map(|target| &target.verdict);
        cluster.progress.state == State::Verified && matches!(verdict, Some(Verdict::Passed(_)))
    };
    let is_timed = |cluster: &ClusterRecord| {
        let Some(intent) = Intent::of(run, cluster) else { return false };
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
    record.clusters.iter().any(is_timed)
}
