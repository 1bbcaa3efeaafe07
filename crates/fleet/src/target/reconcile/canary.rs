//! Takes a canary through a step, and through its promotion.

use std::time::Duration;

use fairlead_api::fleet::{Canary, Series};
use fairlead_health::{Health, Monitor, Observed, Policy, Snapshot, State};
use fairlead_runtime::Error;
use jiff::Timestamp;
use serde_json::Value;

use super::{Reconciler, verify};
use crate::{
    step::{CanaryStep, CanaryTask, Outcome, Stage, TargetState, Verdict},
    tags::split_digest,
    target::{
        canary::{self, AgeTracker, Found, Names, StepGoal, StepStatus, Unready},
        checks::{CheckStates, SplitService, StepSubject, Subject, note_point},
        field::Object,
        member_api::MemberApi,
        parts::Change,
        snapshot::{Read, pod_names},
    },
};

/// How often to look while a canary is being built or removed.
pub(super) const CHANGING_INTERVAL: Duration = Duration::from_secs(1);

/// What one pass leaves of the canary for the next.
#[derive(Default)]
pub(super) struct CanaryState {
    pub(super) age_tracker: AgeTracker,
    monitor: Monitor,
    checks: CheckStates,
    /// The weights that the canary has had.
    weights: Series,
    /// The latest step that has had its weight.
    reached: Option<u8>,
    failure: Option<Verdict>,
    /// Why a gateway rejected the weights. They are not tried again in this run.
    rejection: Option<String>,
    /// Who last reset the route, unless the weight has been in effect since.
    reset_by: Option<String>,
    /// A canary that is not on record.
    pub(super) stray: Option<Canary>,
    /// Whether the targets have the release, so that the canary can go.
    pub(super) is_promoted: bool,
}

pub(super) enum Advanced {
    /// The canary was judged in place of the targets.
    Stepping(Box<TargetState>),
    Obstructed(Outcome),
    /// Holds what the targets' write must wait for.
    Promoting(Option<String>),
}

impl CanaryState {
    pub(super) fn series(&self) -> impl Iterator<Item = &Series> {
        Some(&self.weights)
            .filter(|weights| !weights.points.is_empty())
            .into_iter()
            .chain(self.checks.series())
    }
}

impl<A: MemberApi> Reconciler<'_, A> {
    pub(super) fn names<'a>(&self, canary: &'a Canary) -> Names<'a> {
        Names::new(canary, self.api.namespace(), self.api.rollout())
    }

    pub(super) async fn apply_changes(&mut self, changes: &[Change], canary: &Canary) -> Result<(), Error> {
        self.is_changing |= !changes.is_empty();
        for change in changes {
            self.api.change_part(change, &canary.namespace, false).await?;
        }
        Ok(())
    }

    /// The user's Deployment as it would be with the release.
    fn with_release(&self, objects: &[Object], object: &Object) -> Value {
        let desired = self.desired(objects);
        let mut released = object.json.clone();
        for field in &object.fields {
            if let Some(content) = desired.change(field) {
                object.kind().write(&field.target, &mut released, &content);
            }
        }
        released
    }

    /// The inner error says why the cluster cannot have its steps.
    pub(super) async fn plan_canary(
        &self,
        objects: &[Object],
        reads: &[Read],
        dry_run: bool,
    ) -> Result<Result<Option<Canary>, String>, Error> {
        let Some((steps, (object, read))) =
            self.task.planned_steps.as_ref().zip(objects.iter().zip(reads).next())
        else {
            return Ok(Ok(None));
        };
        let released = self.with_release(objects, object);
        if released == object.json {
            return Ok(Ok(None));
        }
        match canary::prepare(self.api, &released, &read.snapshot, steps.traffic.as_ref(), dry_run).await {
            Ok(canary) => Ok(Ok(canary)),
            Err(Unready::Refused(why)) => Ok(Err(why)),
            Err(Unready::Failed(error)) => Err(error),
        }
    }

    /// Does what the task's stage asks. `paused` says why the targets cannot be written.
    pub(super) async fn advance_canary(
        &mut self,
        CanaryTask { canary, stage }: &CanaryTask,
        objects: &[Object],
        paused: Option<&String>,
        passed_since: Timestamp,
    ) -> Result<Advanced, Error> {
        let is_written = self.state.has_arrived || self.has_begun(objects);
        let may_be_written = !self.task.is_held && paused.is_none() && self.state.canary().failure.is_none();
        let step = match *stage {
            Stage::Remove => return Ok(Advanced::Promoting(None)),
            Stage::Promote(_) if is_written || may_be_written => {
                return self.promote(canary, is_written).await;
            }
            Stage::Step(step) | Stage::Promote(step) => step,
        };
        let is_last = matches!(stage, Stage::Promote(_));
        Ok(match (self.run_step(canary, step, objects, passed_since).await?, paused.filter(|_| is_last)) {
            (Err(outcome), _) => Advanced::Obstructed(outcome),
            (Ok(TargetState { verdict: Verdict::Passed(_), .. }), Some(why)) => {
                Advanced::Obstructed(Outcome::refused(why.clone()))
            }
            (Ok(state), _) => Advanced::Stepping(Box::new(state)),
        })
    }

    /// Looks after the canary while one of the targets cannot be read. Returns its state if it has failed.
    pub(super) async fn reconcile_canary_without_targets(
        &mut self,
        wanted: Option<&CanaryTask>,
        objects: &[Object],
        obstacle: &Result<Outcome, Error>,
    ) -> Result<Option<TargetState>, Error> {
        let has_jobs = self.task.before.as_ref().is_some_and(|before| before.next.is_some());
        let Some(wanted) = wanted.filter(|_| !has_jobs) else { return Ok(None) };
        // Without its targets there is nothing to judge a canary for. It is built anew when they are back.
        if obstacle.is_ok() {
            return self.remove_canary(&wanted.canary).await.map(|_| None);
        }
        Ok(match self.advance_canary(wanted, objects, None, self.began).await? {
            Advanced::Stepping(state) if self.state.canary().failure.is_some() => Some(*state),
            _ => None,
        })
    }

    async fn promote(&mut self, canary: &Canary, is_written: bool) -> Result<Advanced, Error> {
        let names = self.names(canary);
        let found = canary::find(self.api, &names, None).await?;
        let health = self.canary_health(canary, &found);
        let ages = self.state.canary().age_tracker.ages(&found, self.api.now());
        let (changes, wait) = canary::promote(&names, &found, ages, health.state);
        self.is_changing = true;
        self.apply_changes(&changes, canary).await?;
        let is_failing = health.state >= State::Degraded && !is_written;
        Ok(Advanced::Promoting(wait.or(is_failing.then_some(health.message))))
    }

    /// Brings the canary to the step's weight, and judges it there.
    async fn run_step(
        &mut self,
        canary: &Canary,
        step: CanaryStep,
        objects: &[Object],
        passed_since: Timestamp,
    ) -> Result<Result<TargetState, Outcome>, Error> {
        let names = self.names(canary);
        if let Some(why) = self.state.canary().rejection.clone() {
            self.remove_canary(canary).await?;
            let what = names.route();
            return Ok(Err(Outcome::refused(format!(
                "a gateway rejected the weights in {what} ({why}); mend that, then retry"
            ))));
        }
        let reads = self.read_all(objects).await?;
        let own_health = self.observe_health(objects, &reads);
        let stable = objects
            .iter()
            .zip(&reads)
            .find(|(object, _)| object.json["metadata"]["name"] == canary.deployment);
        let Some((object, stable)) = stable.map(|(object, read)| (object, &read.snapshot)) else {
            return Ok(Err(Outcome::Missing(format!("Deployment {} does not exist", canary.deployment))));
        };
        // Failing to list the Pods does not show that they have changed.
        let Some((workload, _)) = stable.workloads().next() else {
            return Ok(Err(Outcome::Unknown(own_health.message)));
        };
        let found = canary::find(self.api, &names, Some(stable)).await?;
        if let Some(why) = &found.name_conflict {
            return Ok(Err(Outcome::refused(why.clone())));
        }
        let health = self.canary_health(canary, &found);
        let copy = found.deployment.clone().and_then(|json| object.with_json(json).ok());
        let mut goal = StepGoal {
            weight: step.weight,
            manifest: names.deployment_manifest(&self.with_release(objects, object)),
            has_release: copy.is_some_and(|copy| {
                copy.fields.iter().all(|field| self.desired(objects).change(field).is_none())
            }),
            stable_replicas: workload.desired,
            health: if self.state.canary().failure.is_some() { State::Failed } else { health.state },
            // A weight that the canary has had may be given back to it.
            is_held: self.task.is_held
                && (self.state.canary().reached != Some(step.index) || found.deployment.is_none()),
        };
        let ages = self.state.canary().age_tracker.ages(&found, self.api.now());
        let plan = canary::step(&goal, &names, &found, ages);
        let refusal = self.apply_changes(&plan.changes, canary).await.err();

        let is_new_step =
            plan.status == StepStatus::AtWeight && self.state.canary().reached != Some(step.index);
        if is_new_step {
            self.state.canary().reached = Some(step.index);
            self.state.canary().checks.begin_step();
            note_point(&mut self.state.canary().weights, self.began, step.weight.into(), None);
        }
        let mut worst_check = None;
        let has_had_weight = self.state.canary().reached.is_some() || step.index > 0 || self.task.is_held;
        if plan.is_serving && has_had_weight && self.state.canary().failure.is_none() {
            worst_check = self.check_canary(&names, &found, stable).await?;
        }
        if let Some(failure @ Verdict::CheckFailed(_)) = &worst_check {
            self.state.canary().failure = Some(failure.clone());
            goal.health = State::Failed;
            let found = canary::find(self.api, &names, Some(stable)).await?;
            self.apply_changes(&canary::step(&goal, &names, &found, ages).changes, canary).await?;
        }
        // A failure is reported even if the weight could not be taken away, so that the run is rolled back.
        if let Some(error) =
            refusal.filter(|error| error.is_conflict() || self.state.canary().failure.is_none())
        {
            return Err(error);
        }

        let since = if is_new_step { self.began } else { passed_since };
        let verdict = self.step_verdict(&names, verify::verdict(health, worst_check, since), plan.status);
        let digests =
            found.snapshot.iter().flat_map(|snapshot| snapshot.digests(split_digest(&self.task.value).0));
        Ok(Ok(TargetState {
            step: Some(step.index),
            last_failure_at: self.state.canary().monitor.last_failure_at().max(self.state.last_bad_result),
            digests: digests.collect(),
            ..self.report(objects, &reads, own_health, verdict)
        }))
    }

    /// A canary that has no Pod yet has shown nothing.
    fn canary_health(&mut self, canary: &Canary, found: &Found) -> Health {
        let Some(Snapshot::Workload(Observed::Workload(workload, pods))) = &found.snapshot else {
            return Health::HEALTHY;
        };
        if workload.desired == 0 {
            return Health::HEALTHY;
        }
        // The canary is judged under the Deployment's name, so that the Deployment's known faults are not blamed on the
        // release.
        let mut workload = workload.clone();
        workload.name.clone_from(&canary.deployment);
        let snapshot = Snapshot::Workload(Observed::Workload(workload, pods.clone()));
        let policy = Policy { changes_only_image: true, ..self.task.policy.clone() };
        let Health { state, message } =
            self.state.canary().monitor.observe(&snapshot, &policy, self.api.now());
        let message = format!("the canary of {message}");
        if state == State::Failed {
            self.state.canary().failure.get_or_insert(Verdict::TargetFailed(message.clone()));
        }
        Health::new(state, message)
    }

    async fn check_canary(
        &mut self,
        names: &Names<'_>,
        found: &Found,
        stable: &Snapshot,
    ) -> Result<Option<Verdict>, Error> {
        let service = names.canary.traffic.as_ref().map(|_| SplitService {
            namespace: names.canary.namespace.clone(),
            name: names.service().to_owned(),
            canary: names.canary_service(),
        });
        let step = StepSubject { stable_pods: pod_names([stable]), service };
        let subject = Subject { pods: pod_names(&found.snapshot), step: Some(step) };
        let worst = self.api.check(&mut self.state.canary().checks, &subject).await?.worst;
        if matches!(worst, Some(Verdict::CheckFailing(_) | Verdict::CheckInDoubt(_))) {
            self.state.last_bad_result = Some(self.began);
        }
        Ok(worst)
    }

    /// `judged` is the verdict on the canary's Pods and checks, which passes only at the step's weight.
    fn step_verdict(&mut self, names: &Names<'_>, judged: Verdict, status: StepStatus) -> Verdict {
        let state = self.state.canary();
        self.is_changing |= status != StepStatus::AtWeight;
        let waiting = match status {
            StepStatus::AtWeight => {
                state.reset_by = None;
                None
            }
            StepStatus::Reset(manager) => {
                state.reset_by = Some(manager);
                Some(Verdict::Checking(String::new()))
            }
            StepStatus::Rejected(why) => {
                state.rejection = Some(why);
                Some(Verdict::Checking(format!("{} is being put back", names.route())))
            }
            StepStatus::Settling(why) => Some(Verdict::Checking(why)),
            StepStatus::Unavailable(why) => Some(Verdict::NoData(why)),
        };
        match (state.failure.clone().unwrap_or(judged), waiting, &state.reset_by) {
            (
                Verdict::Passed(_) | Verdict::Checking(_) | Verdict::NoData(_),
                Some(Verdict::Checking(_)),
                Some(manager),
            ) => Verdict::NoData(format!(
                "{manager} has reset the weights in {}; have it leave them alone",
                names.route()
            )),
            (Verdict::Passed(_) | Verdict::Checking(_), Some(waiting), _) => waiting,
            (judged, ..) => judged,
        }
    }
}
