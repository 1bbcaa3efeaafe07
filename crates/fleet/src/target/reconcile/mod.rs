//! The steps of a task, from reading the targets to a verdict on them.

mod canary;
mod find;
mod preflight;
mod removal;
mod verify;
mod write;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use fairlead_api::fleet::{Baseline, BeforeProgress, Target, Targets};
use fairlead_health::{Health, Monitor, Policy, State};
use fairlead_runtime::Error;
use jiff::Timestamp;

use self::{
    canary::{Advanced, CHANGING_INTERVAL, CanaryState},
    find::Found,
    preflight::{Prepared, Resolution},
    removal::Leftover,
};
use super::{
    checks::{CheckResults, CheckStates},
    desired::{Desired, fields},
    field::{self, Object},
    member_api::MemberApi,
    rights::{self, Right},
    snapshot::{Read, pod_names},
};
use crate::{
    COMPONENT,
    step::{ClusterTask, Goal, Mark, Observation, Outcome, TargetState, Verdict},
    tags,
};

/// How often to look while a change is under way or something is wrong with it.
const BUSY_INTERVAL: Duration = Duration::from_secs(2);
/// How often to look at a target that is only followed, while it is not healthy.
const UNHEALTHY_INTERVAL: Duration = Duration::from_secs(5);
/// How often to look at a target that is only followed, if its watches do not work or it is missing or forbidden.
const UNWATCHED_INTERVAL: Duration = Duration::from_secs(30);
/// How late an observation may be before the previous one expires.
const SLACK: Duration = Duration::from_secs(5);
/// The most that is added to `SLACK` for the duration of a pass.
const LONGEST_PASS: Duration = Duration::from_secs(180);

/// What one pass leaves for the next with the same intent.
#[derive(Default)]
pub(crate) struct TaskState {
    has_arrived: bool,
    has_been_healthy: bool,
    /// The rights that the account was found to have.
    granted: HashSet<Right>,
    /// Whether a dry run has shown that the write will take effect.
    is_writable: bool,
    /// The suggestion of another name for each target that does not exist.
    similar_names: HashMap<String, String>,
    resolution: Resolution,
    /// How many of the Jobs ahead of the write have been seen to exist.
    created_jobs: u8,
    /// By the object's description.
    monitors: HashMap<String, Box<Monitor>>,
    /// A failure is kept, so that the hub hears of it even if the Pods recover.
    failure: Option<String>,
    /// When a check last had a bad result.
    last_bad_result: Option<Timestamp>,
    passed_since: Option<Timestamp>,
    valid_until: Option<Timestamp>,
    checks: CheckStates,
    prepared: Prepared,
    /// `None` until there is a canary, which most rollouts never have.
    canary: Option<Box<CanaryState>>,
}

impl TaskState {
    fn canary(&mut self) -> &mut CanaryState {
        self.canary.get_or_insert_default()
    }
}

struct Reconciler<'a, A> {
    api: &'a A,
    task: &'a ClusterTask,
    state: &'a mut TaskState,
    began: Timestamp,
    /// How far this pass has got with removing a canary.
    leftover: Option<Leftover>,
    /// Whether a canary is being built or removed.
    is_changing: bool,
}

/// Carries out a task once, after it has `waited` for its turn. Returns what was found, and when to look again.
///
/// # Errors
///
/// If an object changed between the read and the write.
pub(crate) async fn observe(
    api: &impl MemberApi,
    task: &Arc<ClusterTask>,
    state: &mut TaskState,
    waited: Duration,
) -> Result<(Observation, Duration), Error> {
    let began = api.now();
    // The wait for a turn is no break in the evidence, or a busy operator would never advance a bake.
    let is_on_time = |until: Timestamp| fairlead_health::between(until, began) <= waited;
    let passed_since = state.passed_since.take().filter(|_| state.valid_until.is_some_and(is_on_time));
    let mut reconciler = Reconciler { api, task, state, began, leftover: None, is_changing: false };
    let outcome = match reconciler.run(passed_since.unwrap_or(began)).await {
        Ok(outcome) => outcome,
        Err(error) if error.is_conflict() => return Err(error),
        Err(error) if error.is_forbidden() => Outcome::refused(reconciler.explain_refusal(&error).await),
        Err(error) if matches!(error.code(), Some(400 | 422)) => Outcome::refused(error.to_string()),
        Err(error) => Outcome::Unknown(error.to_string()),
    };
    let Reconciler { leftover, is_changing, .. } = reconciler;
    if let Outcome::Seen(target) = &outcome
        && let Verdict::Passed(since) = target.verdict
    {
        state.passed_since = Some(since);
    }
    let has_passed = state.passed_since.is_some();
    let resync = (has_passed && task.may_rest && !is_changing).then(|| api.resync_interval()).flatten();
    let interval = match (task.goal, &outcome) {
        (_, Outcome::Blocked(_)) if is_changing => BUSY_INTERVAL,
        _ if is_changing => CHANGING_INTERVAL,
        _ if let Some(resync) = resync => resync,
        (Goal::Watch, Outcome::Seen(_) | Outcome::Unknown(_)) if !has_passed => UNHEALTHY_INTERVAL,
        (Goal::Watch, _) => UNWATCHED_INTERVAL,
        (Goal::Preflight, Outcome::Seen(_)) => task.poll_interval,
        _ if has_passed => task.poll_interval,
        _ => task.poll_interval.min(BUSY_INTERVAL),
    };
    // While passes wait for their turn, polls that are unlikely to find a change are spaced out.
    let can_slow_down = has_passed
        || matches!(&outcome, Outcome::Seen(target) if matches!(target.verdict, Verdict::Progressing(_)));
    let interval = if can_slow_down { interval + (waited * 3).min(LONGEST_PASS) } else { interval };
    let ended = api.now();
    let next_begins_by = ended.checked_add(interval + SLACK).unwrap_or(Timestamp::MAX);
    state.valid_until = Some(next_begins_by);
    // On a slow link the next pass waits and takes as long as this one did, and the cluster is not silent meanwhile.
    let next_lasts = (fairlead_health::between(began, ended) * 2).min(LONGEST_PASS) + waited * 2;
    let valid_until = next_begins_by.checked_add(next_lasts).unwrap_or(Timestamp::MAX);
    let removal = leftover.map(|leftover| leftover.removal);
    let series = state
        .canary
        .iter()
        .flat_map(|canary| canary.series())
        .chain(state.checks.series())
        .cloned()
        .collect();
    let is_resting = resync.is_some();
    Ok((
        Observation { task: task.clone(), at: began, valid_until, is_resting, outcome, removal, series },
        interval,
    ))
}

impl<A: MemberApi> Reconciler<'_, A> {
    fn desired(&self, objects: &[Object]) -> Desired<'_> {
        Desired::new(self.task, objects, &self.state.resolution.pins)
    }

    /// Before the first write, one refusal must not hide the other rights that are missing.
    async fn explain_refusal(&mut self, error: &Error) -> String {
        if self.task.goal == Goal::Preflight
            && let Ok(Some(all)) = self.api.missing_rights(&[], &mut self.state.granted).await
        {
            return all;
        }
        rights::explain_refusal(error, &self.task.account)
    }

    /// Passes each snapshot to its monitor, and returns the worst health.
    fn observe_health(&mut self, objects: &[Object], reads: &[Read]) -> Health {
        let monitors = &mut self.state.monitors;
        monitors.retain(|description, _| objects.iter().any(|object| object.description == *description));
        let health = |(object, read): (&Object, &Read)| {
            let changes_only_image = object.fields.iter().all(|field| field.target.container.is_some());
            let policy = Policy { changes_only_image, ..self.task.policy.clone() };
            monitors.entry(object.description.clone()).or_default().observe(
                &read.snapshot,
                &policy,
                self.api.now(),
            )
        };
        objects.iter().zip(reads).map(health).max().unwrap_or(Health::HEALTHY)
    }

    async fn run(&mut self, passed_since: Timestamp) -> Result<Outcome, Error> {
        let task = self.task;
        self.remove_unwanted_canary().await?;
        let Found { mut objects, unread, obstacle } = self.find().await;
        let wanted_canary = task.canary.as_deref().filter(|_| self.leftover.is_none());
        if let Some(obstacle) = obstacle {
            let state =
                match self.reconcile_canary_without_targets(wanted_canary, &objects, &obstacle).await? {
                    Some(failed) => Some(failed),
                    None => self.judge_readable_objects(&mut objects, &obstacle).await?,
                };
            return state.map_or(obstacle, |state| Ok(seen_outcome(state, &objects, unread)));
        }
        let paused = |object: &Object| {
            Some(format!("{} {}", object.description, object.kind().paused_reason(&object.json)?))
        };
        let paused =
            objects.iter().find_map(paused).filter(|_| matches!(task.goal, Goal::Preflight | Goal::Release));
        let (before, mut interim) = self.run_before(paused.is_none()).await?;
        let mut awaited = self.awaited_removal().filter(|_| self.is_write_blocked());
        if let Some(canary) = wanted_canary.filter(|_| interim.is_none()) {
            match self.advance_canary(canary, &objects, paused.as_ref(), passed_since).await? {
                Advanced::Stepping(state) => {
                    return Ok(seen_outcome(TargetState { before, ..*state }, &objects, unread));
                }
                Advanced::Obstructed(outcome) => return Ok(outcome),
                Advanced::Promoting(wait) => awaited = wait,
            }
        }
        if task.may_write && !self.state.has_arrived && paused.is_none() && awaited.is_none() {
            interim = self.write(&mut objects).await?;
        }
        let interim = interim.or(awaited.map(Verdict::NoData));
        let state = self.judge(&objects, interim, paused, passed_since).await?;
        Ok(state.map_or_else(
            |outcome| outcome,
            |state| seen_outcome(TargetState { before, ..state }, &objects, unread),
        ))
    }

    /// Judges the objects as they are after the write. `interim` says why that has not been made, or only in part.
    async fn judge(
        &mut self,
        objects: &[Object],
        mut interim: Option<Verdict>,
        paused: Option<String>,
        passed_since: Timestamp,
    ) -> Result<Result<TargetState, Outcome>, Error> {
        let goal = self.task.goal;
        let reads = self.read_all(objects).await?;
        self.remove_stray_canary(objects, &reads).await?;
        if goal == Goal::Preflight {
            let leftover =
                self.awaited_removal().map(|why| format!("an earlier canary must be gone first, and {why}"));
            let obstacle = match leftover {
                Some(why) => Some(Outcome::Unknown(why)),
                None => self.preflight(objects, &reads).await?,
            };
            if let Some(obstacle) = obstacle {
                return Ok(Err(obstacle));
            }
        }
        let is_as_desired = fields(objects).all(|field| self.desired(objects).change(field).is_none());
        let has_value = is_as_desired && interim.is_none() && !matches!(goal, Goal::Watch | Goal::Preflight);
        self.state.has_arrived |= has_value;
        let own_health = self.observe_health(objects, &reads);
        let (health, checked) = match goal {
            _ if !has_value => (own_health.clone(), CheckResults::default()),
            Goal::Release => self.verify(objects, &reads, own_health.clone()).await?,
            _ => (self.unblock(objects, &reads, &own_health).await, CheckResults::default()),
        };
        if matches!(interim, Some(Verdict::PartlyWritten(_))) && health.state == State::Failed {
            interim = Some(Verdict::WriteFailed(health.message.clone()));
        }
        if !matches!(interim, Some(Verdict::WriteFailed(_) | Verdict::PartlyWritten(_))) {
            // Failing Pods outrank whatever else holds the cluster.
            if let Some(why) = paused.filter(|_| !has_value || health.state < State::Degraded) {
                return Ok(Err(Outcome::refused(why)));
            }
            if health.state == State::Blocked
                && matches!(goal, Goal::Preflight | Goal::Release)
                && !checked.has_failed()
            {
                return Ok(Err(Outcome::refused(health.message)));
            }
        }
        let verdict = interim.unwrap_or_else(|| verify::verdict(health, checked.worst, passed_since));
        let state = TargetState {
            jobs_passed: checked.jobs_passed,
            ..self.report(objects, &reads, own_health, verdict)
        };
        Ok(Ok(self.finish_canary(state).await?))
    }

    async fn read_all(&self, objects: &[Object]) -> Result<Vec<Read>, Error> {
        let mut reads = Vec::new();
        for object in objects {
            reads.push(self.api.read(object).await?);
        }
        Ok(reads)
    }

    /// One object that is gone or unreadable must not hide a bad release in the others, or keep them from being
    /// reverted. Returns their state, if that matters more than the obstacle.
    async fn judge_readable_objects(
        &mut self,
        objects: &mut [Object],
        obstacle: &Result<Outcome, Error>,
    ) -> Result<Option<TargetState>, Error> {
        let goal = self.task.goal;
        if objects.is_empty() || goal == Goal::Preflight {
            return Ok(None);
        }
        if goal == Goal::Revert && self.task.may_write && !self.is_write_blocked() {
            self.write(objects).await?;
            self.state.has_arrived = false;
        }
        let reads = self.read_all(objects).await?;
        let health = self.observe_health(objects, &reads);
        let verdict = match goal {
            Goal::Revert => {
                self.unblock(objects, &reads, &health).await;
                return Ok(None);
            }
            Goal::Release if health.state == State::Failed && self.has_begun(objects) => {
                Verdict::WriteFailed(health.message.clone())
            }
            Goal::Watch if self.desired(objects).has_unwanted(objects) => {
                Verdict::NoData(health.message.clone())
            }
            _ => return Ok(None),
        };
        let obstacle = match obstacle {
            Ok(Outcome::Missing(why)) => Health::new(State::Failed, why),
            _ => Health::new(State::Unknown, "one of its targets cannot be read"),
        };
        Ok(Some(self.report(objects, &reads, health.max(obstacle), verdict)))
    }

    fn report(&self, objects: &[Object], reads: &[Read], health: Health, verdict: Verdict) -> TargetState {
        let desired = self.desired(objects);
        let (value, field) = desired.value_of_all(objects);
        let manager = field.and_then(|field| field.managers.first()).filter(|manager| *manager != COMPONENT);
        // The hub compares a mark with the value of the whole.
        let mark = field.and_then(|field| {
            let mark = field.mark.clone()?;
            let written = if field.is_as_marked() { value.clone() } else { format!("not {value}") };
            Some(Mark { value: written, ..mark })
        });
        let monitors = self.state.monitors.values().map(Box::as_ref);
        let mut state = TargetState {
            fields: Targets::default(),
            value,
            image: fields(objects).find_map(|field| field.image.as_ref()?.repository.clone()),
            manager: manager.map(|manager| field::manager_name(manager)),
            mark,
            has_arrived: self.state.has_arrived,
            is_rolled_out: monitors.clone().all(Monitor::is_rolled_out),
            last_failure_at: monitors
                .filter_map(Monitor::last_failure_at)
                .max()
                .max(self.state.last_bad_result),
            baseline: Baseline::default(),
            found: Vec::new(),
            pinned: Vec::new(),
            canary: None,
            before: BeforeProgress::default(),
            step: None,
            pods: Arc::default(),
            jobs_passed: false,
            digests: Vec::new(),
            health,
            verdict,
        };
        if self.task.reports_pods {
            state.pods = pod_names(reads.iter().map(|read| &read.snapshot)).into();
        }
        if self.task.goal == Goal::Preflight {
            state.baseline = self.baseline(reads);
            state.canary.clone_from(&self.state.prepared.canary);
            state.found = fields(objects).map(|field| desired.found(field)).collect();
            state.pinned = desired.pins(objects);
        } else if self.task.goal == Goal::Release {
            let (tag, _) = tags::split_digest(&self.task.value);
            state.digests = reads.iter().flat_map(|read| read.snapshot.digests(tag)).collect();
        }
        state
    }
}

/// Gives the state its fields, with the targets that were not read in their places.
fn seen_outcome(state: TargetState, objects: &[Object], unread: Vec<(usize, Target)>) -> Outcome {
    let read = objects.iter().enumerate().flat_map(|(position, object)| {
        object.fields.iter().map(move |field| (position, field.target.clone()))
    });
    let mut all: Vec<(usize, Target)> = unread.into_iter().chain(read).collect();
    all.sort_by_key(|(position, _)| *position);
    Outcome::Seen(Box::new(TargetState {
        fields: all.into_iter().map(|(_, target)| target).collect(),
        ..state
    }))
}
