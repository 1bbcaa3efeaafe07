//! The steps of a visit, from reading the target to a verdict on it.

use fairlead_api::fleet::{Baseline, TargetKind};
use fairlead_health::{Health, Observed, Snapshot, State, known_faults};
use fairlead_runtime::Error;
use jiff::Timestamp;
use kube::{api::PatchParams, core::DynamicObject};
use serde_json::{Value, json};

use super::{Notes, Visit, checks::Checked, field, snapshot::Read, unblock, variable::Build};
use crate::{
    COMPONENT,
    run::{Finding, Goal, Sighting, Verdict},
};

/// How many faults are stored for a cluster. A release is blamed for any others.
const KNOWN_FAULTS: usize = 4;

impl Visit<'_> {
    pub(super) fn describe_target(&self) -> String {
        let target = &self.errand.brief.target;
        format!("{} {}/{}", target.kind, self.namespace, target.name)
    }

    pub(super) async fn target(&self, notes: &mut Notes, passed_since: Timestamp) -> Result<Finding, Error> {
        let outcome = self.carry_out(notes, passed_since).await;
        // One refusal must not hide the other rights that are missing.
        if self.errand.order.goal == Goal::Observe
            && outcome.as_ref().is_err_and(Error::is_forbidden)
            && let Some(message) = self.missing_rights(&[], &mut notes.granted).await?
        {
            return Ok(Finding::refused(message));
        }
        outcome
    }

    async fn carry_out(&self, notes: &mut Notes, passed_since: Timestamp) -> Result<Finding, Error> {
        let target = &self.errand.brief.target;
        let order = &self.errand.order;
        let resource = field::resource(target.kind);
        let Some(mut object) = self.get(&resource, Some(self.namespace), &target.name).await? else {
            return Ok(Finding::Unknown(format!("{} does not exist", self.describe_target())));
        };
        self.wake_on(&resource, &target.name);
        let mut value = match field::read(target, &object) {
            Ok(value) => value,
            Err(why) => return Ok(self.refused(&why)),
        };
        let paused = field::paused_reason(&object).filter(|_| order.goal != Goal::Revert);
        if order.may_write && value != order.value && !notes.has_arrived && paused.is_none() {
            object = json!(self.write(&object, false).await?);
            tracing::info!(
                target = self.describe_target(),
                from = value,
                to = order.value,
                "wrote the field"
            );
            notes.has_arrived = true;
            value = field::read(target, &object).unwrap_or_default();
        }
        let has_value = value == order.value;
        notes.has_arrived |= has_value;

        let read = self.read(&object).await?;
        if order.goal == Goal::Observe
            && let Some(obstacle) = self.preflight(&object, &value, &read, notes).await?
        {
            return Ok(obstacle);
        }
        let mut health = notes.monitor.observe(&read.snapshot, &order.policy, Timestamp::now());
        if has_value && order.goal != Goal::Observe {
            self.request_reconciliation(&read.snapshot).await;
        }
        let mut checked = Checked::default();
        match order.goal {
            Goal::Revert if has_value => health = self.unblock(&read, health).await,
            Goal::Release if has_value => (health, checked) = self.verify(&read, health, notes).await?,
            _ => {}
        }
        // Failing Pods outrank whatever else holds the cluster.
        if let Some(why) = paused.filter(|_| !has_value || health.state < State::Degraded) {
            return Ok(self.refused(why));
        }
        if health.state == State::Blocked && order.goal != Goal::Revert && !checked.has_failed() {
            return Ok(Finding::refused(health.message));
        }
        Ok(Finding::Seen(Sighting {
            manager: field::managers(target, &object)
                .first()
                .map_or("another manager", |name| name)
                .to_owned(),
            has_arrived: notes.has_arrived,
            is_rolled_out: notes.monitor.is_rolled_out(),
            last_break: notes.monitor.last_break().max(notes.last_bad_result),
            baseline: if order.goal == Goal::Observe { self.baseline(&read) } else { Baseline::default() },
            jobs_passed: checked.jobs_passed,
            verdict: verdict(health, checked.worst, passed_since),
            value,
        }))
    }

    fn refused(&self, why: &str) -> Finding {
        Finding::refused(format!("{} {why}", self.describe_target()))
    }

    pub(super) async fn write(&self, object: &Value, dry_run: bool) -> Result<DynamicObject, Error> {
        let target = &self.errand.brief.target;
        let params = PatchParams { field_manager: Some(COMPONENT.into()), dry_run, ..PatchParams::default() };
        let patch = field::patch(target, object, &self.errand.order.value);
        Ok(self
            .api(&field::resource(target.kind), self.namespace)
            .patch(&target.name, &params, &patch)
            .await?)
    }

    /// What keeps the cluster from its first write, if anything.
    async fn preflight(
        &self,
        object: &Value,
        value: &str,
        read: &Read,
        notes: &mut Notes,
    ) -> Result<Option<Finding>, Error> {
        if let Some(message) = self.missing_rights(read.snapshot.inventories(), &mut notes.granted).await? {
            return Ok(Some(Finding::refused(message)));
        }
        if let Some(hold) = self.objection(object, value) {
            return Ok(Some(Finding::Blocked(hold)));
        }
        if let Some(why) = field::paused_reason(object) {
            return Ok(Some(self.refused(why)));
        }
        let mut users = read.snapshot.inventories().iter().map(|inventory| &inventory.kustomization);
        if let Some(user) = users.find(|user| user.is_suspended) {
            return Ok(Some(Finding::refused(format!(
                "Kustomization {} is suspended; resume it",
                user.name
            ))));
        }
        if !notes.is_writable || self.errand.order.rehearses {
            if let Some(why) = self.dry_run(object, value).await? {
                return Ok(Some(self.refused(&why)));
            }
            notes.is_writable = true;
        }
        Ok(None)
    }

    fn baseline(&self, read: &Read) -> Baseline {
        let mut faults = known_faults(&read.snapshot, self.errand.order.policy.timeout, Timestamp::now());
        faults.truncate(KNOWN_FAULTS);
        let build = Build::of(&read.snapshot);
        Baseline {
            faults,
            build: build.manifests,
            source: build.source,
            revisions: unblock::revisions(&read.snapshot),
        }
    }

    /// Adds what else a release must show to the health of its target.
    async fn verify(
        &self,
        read: &Read,
        health: Health,
        notes: &mut Notes,
    ) -> Result<(Health, Checked), Error> {
        if health.state == State::Failed {
            notes.failure.get_or_insert(health.message.clone());
        }
        if let Some(failure) = &notes.failure {
            return Ok((Health::new(State::Failed, failure), Checked::default()));
        }
        // An object without a verdict keeps the release from passing, but must not keep a check from failing it.
        let can_be_checked = notes.monitor.are_workloads_healthy() && health.state <= State::Blocked;
        if can_be_checked || health.state == State::Stabilizing {
            if runs_no_pods(&read.snapshot) {
                let message =
                    format!("{} is scaled to zero, so nothing runs the release", self.describe_target());
                return Ok((Health::new(State::Unknown, message), Checked::default()));
            }
            if self.errand.brief.target.kind == TargetKind::Kustomization
                && !(notes.has_been_healthy || self.errand.order.policy.was_healthy)
                && let Some(message) = self.unused_variable(read).await
            {
                // An object that is missing or cannot be read may be the one that uses it.
                let health =
                    if health.state < State::Unknown { Health::new(State::Blocked, message) } else { health };
                return Ok((health, Checked::default()));
            }
        }
        notes.has_been_healthy |= can_be_checked;
        if !notes.has_been_healthy {
            return Ok((health, Checked::default()));
        }
        let checked = match self.check(&mut notes.checks).await {
            // A check that cannot be made must not stop the timeout of a target that is unhealthy.
            Err(_) if health.state >= State::Progressing => Checked::default(),
            checked => checked?,
        };
        if matches!(checked.worst, Some(Verdict::Doubtful(_))) {
            notes.last_bad_result = Some(self.began);
        }
        Ok((health, checked))
    }
}

/// Whether the target has workloads, and none of them wants a Pod.
fn runs_no_pods(snapshot: &Snapshot) -> bool {
    let desired = snapshot.objects().filter_map(|observed| match observed {
        Observed::Workload(workload, _) => Some(workload.desired),
        _ => None,
    });
    desired.max() == Some(0)
}

/// Evidence against the release comes first, and then the target's own health.
fn verdict(health: Health, worst_check: Option<Verdict>, passed_since: Timestamp) -> Verdict {
    let why = health.message;
    match (health.state, worst_check) {
        (State::Failed, _) => Verdict::Broken(why),
        (_, Some(failed @ Verdict::Failed(_))) => failed,
        (State::Degraded, _) => Verdict::Suspect(why),
        (_, Some(doubtful @ Verdict::Doubtful(_))) => doubtful,
        (State::Progressing, _) => Verdict::Settling(why),
        (State::FailingAsBefore, _) => Verdict::FailingAsBefore(why),
        (State::Unknown | State::Blocked, _) => Verdict::NoData(why),
        (State::Scaling, _) => Verdict::Scaling(why),
        (State::Stabilizing, _) => Verdict::Stabilizing(why),
        (State::Healthy, worst_check) => worst_check.unwrap_or(Verdict::Passed(passed_since)),
    }
}
