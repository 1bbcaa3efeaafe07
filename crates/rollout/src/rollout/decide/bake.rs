//! Judges the current deployment by its health checks and the clock.
//!
//! A bake is one unbroken stretch in which Flux follows the tag in every target and every selected check is
//! `Healthy`. An error fails it. Anything else that breaks the stretch makes it [wait](Wait) and start over.

use fairlead_api::kuberik::{BakeStatus, FailedHealthCheck, Health, keys};
use fairlead_runtime::{Event, text::truncate};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Pass, wait::Wait};
use crate::{
    health::selection::Check,
    time::{later, parse_duration},
};

/// While this condition is true, checks can delay the bake but not fail it.
pub(super) const RECOVERY_MODE: &str = "BakeFailureDisabled";

/// These two limits bound how much one failure adds to the history.
const MAX_FAILED_CHECKS: usize = 50;
const MAX_CHECK_MESSAGE_BYTES: usize = 1024;

pub(super) struct Timing {
    bake_time: Option<SignedDuration>,
    deploy_timeout: Option<SignedDuration>,
}

impl Pass<'_> {
    pub(super) fn timing(&self) -> Result<Timing, String> {
        let parse = |field: &str, text: &Option<String>| {
            let invalid = |cause| format!("spec.{field} is invalid: {cause}; write a duration such as 30m");
            text.as_deref().map(parse_duration).transpose().map_err(invalid)
        };
        let spec = &self.observed.rollout.spec;
        Ok(Timing {
            bake_time: parse("bakeTime", &spec.bake_time)?,
            deploy_timeout: parse("deployTimeout", &spec.deploy_timeout)?,
        })
    }

    /// Handles the retry annotation, and returns whether it was set. The bake does not advance until the annotation
    /// is gone, so that after a crash the same request cannot retry a second failure.
    pub(super) fn handle_retry(&mut self) -> bool {
        if !self.annotations.contains_key(keys::RETRY) {
            return false;
        }
        let failed = self.current().filter(|entry| entry.bake_status == Some(BakeStatus::Failed));
        let restores_targets = failed.is_some() || self.is_interrupted_by_target();
        if let Some(entry) = failed {
            // Wait a second: an error from this same second would fail the restarted bake too.
            if entry.bake_end_time == Some(self.this_second()) {
                self.wake_at(self.next_second());
                return true;
            }
            let message = format!("Baking version {} again", entry.version.tag);
            self.decision.events.push(Event::normal("RetryRequested", message));
            self.restart_bake();
        }
        if restores_targets {
            // Without the drift record, a target that was left overwritten gets the tag again.
            self.annotations.remove(keys::TARGETS);
        }
        self.annotations.remove(keys::RETRY);
        true
    }

    pub(super) fn restart_bake(&mut self) {
        self.restart_bake_at(self.this_second());
    }

    /// Reports from before `cutoff` no longer count, so the checks are reset.
    fn restart_bake_at(&mut self, cutoff: Time) {
        self.clear_interruption();
        if let Some(entry) = self.decision.status.history.first_mut() {
            entry.bake_status = Some(BakeStatus::Deploying);
            entry.last_retry_timestamp = Some(cutoff);
            entry.bake_status_message = None;
            entry.bake_start_time = None;
            entry.bake_end_time = None;
            entry.failed_health_checks.clear();
        }
    }

    pub(super) fn advance_bake(&mut self) {
        if !self.is_baking() {
            return self.clear_interruption();
        }
        let timing = self.timing().ok().filter(|_| self.observed.checks.is_ok());
        if let Some(timing) = &timing {
            self.fail_if_late(timing);
            self.fail_on_check_error();
        }
        if !self.is_baking() || self.observed.targets.is_err() {
            return;
        }
        if let Some(wait) = self.target_wait() {
            self.hold_bake(wait);
        } else if let Some(timing) = &timing {
            if self.is_interrupted_by_target() {
                // Reports made during the interruption were about another tag.
                // A report from this second may be one of them, so the cutoff then moves to the next second.
                let is_ambiguous = self.has_report_from_this_second();
                self.restart_bake_at(if is_ambiguous {
                    Time(self.next_second())
                } else {
                    self.this_second()
                });
            }
            match self.health_wait() {
                Some(wait) => self.hold_bake(wait),
                None => self.run_bake(timing),
            }
        }
        if let Some(deadline) = timing.and_then(|timing| self.deadline(&timing)) {
            self.wake_at(later(deadline, SignedDuration::from_millis(1)));
        }
    }

    fn is_baking(&self) -> bool {
        self.current().is_some_and(|entry| entry.is_baking())
    }

    fn bake_started_at(&self) -> Option<Timestamp> {
        self.current()?.bake_start_time.as_ref().map(|time| time.0)
    }

    fn may_fail(&self) -> bool {
        self.is_baking() && self.condition(RECOVERY_MODE).is_none_or(|condition| condition.status != "True")
    }

    /// The time at which a waiting bake fails. Each interruption gets the whole of `deployTimeout`.
    fn deadline(&self, timing: &Timing) -> Option<Timestamp> {
        let timeout =
            timing.deploy_timeout.filter(|_| self.may_fail() && self.bake_started_at().is_none())?;
        let cutoff = self.current()?.cutoff().0;
        Some(later(self.interrupted_at().map_or(cutoff, |time| time.max(cutoff)), timeout))
    }

    fn fail_if_late(&mut self, timing: &Timing) {
        let Some(deadline) = self.deadline(timing).filter(|deadline| self.now > *deadline) else { return };
        let Some(cutoff) = self.current().map(|entry| entry.cutoff().0) else { return };
        let target_wait = self.target_wait();
        if target_wait.is_none() && self.is_interrupted_by_target() {
            // The targets have come back, so the bake is about to get a new deadline.
            return;
        }
        match target_wait.or_else(|| self.health_wait()) {
            // The checks may have become healthy in time while the controller was down.
            None if self.checks().iter().all(|check| check.changed_at() <= Some(deadline)) => {}
            None | Some(Wait::Check { .. }) => {
                let message = "Deploy timeout reached before bake could start (health checks did not become healthy in time).";
                self.fail_bake(message, |check| timeout_reason(check, cutoff, deadline).map(Some));
            }
            Some(wait) => {
                self.fail_bake(&format!("Deploy timeout reached before bake could start. {wait}"), |_| None)
            }
        }
    }

    fn fail_on_check_error(&mut self) {
        let Some(cutoff) = self.current().map(|entry| entry.cutoff().0) else { return };
        let is_running = self.bake_started_at().is_some();
        let interrupted_at = self.interrupted_at();
        let has_error = |check: &Check| {
            let is_recent = is_running || interrupted_at.is_some_and(|time| check.changed_at() >= Some(time));
            check.errored_at() >= Some(cutoff) || (is_recent && check.is(&Health::Unhealthy))
        };
        if self.may_fail() && self.checks().iter().any(|check| has_error(check)) {
            let message = if is_running {
                "A HealthCheck reported an error after bake started."
            } else {
                "A HealthCheck reported an error after deployment."
            };
            self.fail_bake(message, |check| has_error(check).then(|| check.message().map(str::to_owned)));
        }
    }

    /// Starts, continues or ends a bake that has nothing to wait for.
    fn run_bake(&mut self, timing: &Timing) {
        let started = match self.bake_started_at() {
            None => self.start_bake("Bake started, monitoring for errors."),
            Some(started) => match self.recovered_since(started) {
                None => started,
                Some(check) => self.start_bake(&format!(
                    "Bake started over, because the lastChangeTime of HealthCheck {}/{} shows that it was not \
                     Healthy throughout.",
                    check.id.namespace, check.id.name
                )),
            },
        };
        match timing.bake_time.map(|bake_time| later(started, bake_time)) {
            Some(end) if self.now < end => self.wake_at(end),
            _ if !self.may_rely_on_checks() => {}
            Some(_) => {
                let message = "Bake time completed successfully (no errors within bake time).";
                self.end_bake(BakeStatus::Succeeded, message);
                self.decision.events.push(Event::normal("BakeTimePassed", message));
            }
            None => self.end_bake(BakeStatus::Succeeded, "Bake completed (no bake time configured)."),
        }
    }

    /// Finds a check that turned `Healthy` during the bake, and so was unhealthy between two passes. A time in the
    /// future (clock skew) counts only once it has come, so that it restarts the bake only once.
    fn recovered_since(&self, started: Timestamp) -> Option<&Check> {
        let has_changed =
            |check: &&Check| check.changed_at().is_some_and(|time| started < time && time <= self.now);
        self.checks().iter().map(|check| &**check).find(has_changed)
    }

    fn start_bake(&mut self, message: &str) -> Timestamp {
        let now = self.this_second();
        if let Some(entry) = self.decision.status.history.first_mut() {
            entry.bake_status = Some(BakeStatus::InProgress);
            entry.bake_status_message = Some(message.to_owned());
            entry.bake_start_time = Some(now.clone());
        }
        self.clear_interruption();
        self.decision.events.push(Event::normal("BakeTimeStarted", message));
        now.0
    }

    /// Fails the bake. `list_as_failed` returns `Some` for each check to list, with the message to give it.
    fn fail_bake(&mut self, message: &str, list_as_failed: impl Fn(&Check) -> Option<Option<String>>) {
        let listed = self.checks().iter().filter_map(|check| {
            let message =
                list_as_failed(check)?.map(|text| truncate(&text, MAX_CHECK_MESSAGE_BYTES).into_owned());
            Some(FailedHealthCheck {
                name: check.id.name.clone(),
                namespace: check.id.namespace.clone(),
                message,
            })
        });
        let failed = listed.take(MAX_FAILED_CHECKS).collect();
        if let Some(entry) = self.decision.status.history.first_mut() {
            entry.failed_health_checks = failed;
        }
        self.end_bake(BakeStatus::Failed, message);
        self.decision.events.push(Event::warning("BakeTimeFailed", message));
    }

    fn end_bake(&mut self, outcome: BakeStatus, message: &str) {
        let now = self.this_second();
        if let Some(entry) = self.decision.status.history.first_mut() {
            entry.bake_status = Some(outcome);
            entry.bake_status_message = Some(message.to_owned());
            entry.bake_end_time = Some(now);
        }
        self.clear_interruption();
        self.ready_is_outdated = true;
    }
}

/// Why a check had not passed by the deadline. `None` if it had.
fn timeout_reason(check: &Check, cutoff: Timestamp, deadline: Timestamp) -> Option<String> {
    if !check.is(&Health::Healthy) {
        let status = check.status.status.as_ref().map(ToString::to_string).unwrap_or_default();
        return Some(check.message().map_or_else(|| format!("Status: {status}"), str::to_owned));
    }
    match check.changed_at() {
        None => Some("LastChangeTime is not set".to_owned()),
        Some(changed) if changed <= cutoff => {
            Some(format!("LastChangeTime ({changed}) is not newer than deployment time"))
        }
        Some(changed) if changed > deadline => {
            Some(format!("LastChangeTime ({changed}) is after the deploy timeout"))
        }
        Some(_) => None,
    }
}
