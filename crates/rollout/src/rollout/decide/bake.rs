//! Judges the current deployment by its health checks and the clock.

use fairlead_api::kuberik::{BakeStatus, FailedHealthCheck, Health, keys};
use fairlead_runtime::{Event, text::truncate};
use jiff::{SignedDuration, Timestamp};

use super::Pass;
use crate::{health::selection::Check, later, parse_duration};

/// While this condition is true, checks can delay the bake but not fail it.
pub(super) const RECOVERY_MODE: &str = "BakeFailureDisabled";

/// These bound what one failure adds to the history.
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

    /// Returns whether a retry was asked for. The bake then rests until the annotation is gone, so that a
    /// crash cannot leave it armed against a second failure.
    pub(super) fn retry(&mut self) -> bool {
        if !self.annotations.contains_key(keys::RETRY) {
            return false;
        }
        if let Some(entry) = self.current().filter(|entry| entry.bake_status == Some(BakeStatus::Failed)) {
            // The error that failed it may be from this very second, and would count again.
            if entry.bake_end_time == Some(self.time()) {
                self.wake_at(self.next_second());
                return true;
            }
            let message = format!("Baking version {} again", entry.version.tag);
            self.out.events.push(Event::normal("RetryRequested", message));
            self.restart_bake();
        }
        self.annotations.remove(keys::RETRY);
        true
    }

    pub(super) fn restart_bake(&mut self) {
        let now = self.time();
        if let Some(entry) = self.out.status.history.first_mut() {
            entry.bake_status = Some(BakeStatus::Deploying);
            entry.last_retry_timestamp = Some(now);
            (entry.bake_status_message, entry.bake_start_time, entry.bake_end_time) = (None, None, None);
            entry.failed_health_checks.clear();
        }
    }

    pub(super) fn advance_bake(&mut self) {
        let Some(entry) = self.current().filter(|entry| entry.is_baking()) else { return };
        let (Ok(checks), Ok(timing)) = (&self.observed.checks, self.timing()) else { return };
        let (cutoff, started) = (entry.cutoff().0, entry.bake_start_time.as_ref().map(|time| time.0));
        let may_fail = self.condition(RECOVERY_MODE).is_none_or(|condition| condition.status != "True");
        let all_ready =
            checks.iter().all(|check| check.is(&Health::Healthy) && check.changed() >= Some(cutoff));

        let deadline =
            timing.deploy_timeout.filter(|_| may_fail && started.is_none()).map(|t| later(cutoff, t));
        if let Some(deadline) = deadline.filter(|deadline| self.now > *deadline) {
            // The checks may have made it while the controller was down.
            let in_time =
                all_ready && !checks.is_empty() && checks.iter().all(|c| c.changed() <= Some(deadline));
            if !in_time {
                let message = "Deploy timeout reached before bake could start (health checks did not become healthy in time).";
                return self.fail(message, |check| lateness(check, cutoff, deadline).map(Some));
            }
        }

        let erred = |check: &Check| {
            check.errored() >= Some(cutoff) || (started.is_some() && check.is(&Health::Unhealthy))
        };
        if may_fail && checks.iter().any(|check| erred(check)) {
            let message = match started {
                Some(_) => "A HealthCheck reported an error after bake started.",
                None => "A HealthCheck reported an error after deployment.",
            };
            return self.fail(message, |check| erred(check).then(|| check.message().map(str::to_owned)));
        }

        let started = match (started, deadline) {
            (Some(started), _) => started,
            _ if all_ready => self.start(),
            (None, Some(deadline)) => return self.wake_at(later(deadline, SignedDuration::from_millis(1))),
            (None, None) => return,
        };
        let end = timing.bake_time.map(|bake_time| later(started, bake_time));
        match end {
            Some(end) if self.now < end => self.wake_at(end),
            _ if self.unhealthy_check().is_some() || !self.may_rely_on_checks() => {}
            Some(_) => {
                // They may have been deleted since the start.
                self.warn_if_no_check_matches();
                let message = "Bake time completed successfully (no errors within bake time).";
                self.end(BakeStatus::Succeeded, message);
                self.out.events.push(Event::normal("BakeTimePassed", message));
            }
            None => self.end(BakeStatus::Succeeded, "Bake completed (no bake time configured)."),
        }
    }

    fn start(&mut self) -> Timestamp {
        let (now, message) = (self.time(), "Bake started, monitoring for errors.");
        if let Some(entry) = self.out.status.history.first_mut() {
            entry.bake_status = Some(BakeStatus::InProgress);
            entry.bake_status_message = Some(message.to_owned());
            entry.bake_start_time = Some(now.clone());
        }
        self.out.events.push(Event::normal("BakeTimeStarted", message));
        self.warn_if_no_check_matches();
        now.0
    }

    fn warn_if_no_check_matches(&mut self) {
        if self.observed.rollout.spec.health_check_selector.is_some() && self.checks().is_empty() {
            let message = "spec.healthCheckSelector matches no HealthCheck, so nothing can fail this bake";
            self.out.events.push(Event::warning("NoHealthChecksMatched", message));
        }
    }

    /// `blame` picks the checks to list, and gives each one's message if it has one.
    fn fail(&mut self, message: &str, blame: impl Fn(&Check) -> Option<Option<String>>) {
        let listed = self.checks().iter().filter_map(|check| {
            let message = blame(check)?.map(|text| truncate(&text, MAX_CHECK_MESSAGE_BYTES).into_owned());
            Some(FailedHealthCheck {
                name: check.id.name.clone(),
                namespace: check.id.namespace.clone(),
                message,
            })
        });
        let failed = listed.take(MAX_FAILED_CHECKS).collect();
        if let Some(entry) = self.out.status.history.first_mut() {
            entry.failed_health_checks = failed;
        }
        self.end(BakeStatus::Failed, message);
        self.out.events.push(Event::warning("BakeTimeFailed", message));
    }

    fn end(&mut self, outcome: BakeStatus, message: &str) {
        let now = self.time();
        if let Some(entry) = self.out.status.history.first_mut() {
            entry.bake_status = Some(outcome);
            entry.bake_status_message = Some(message.to_owned());
            entry.bake_end_time = Some(now);
        }
        self.ready_is_outdated = true;
    }
}

/// What a check lacked at the deadline, if anything.
fn lateness(check: &Check, cutoff: Timestamp, deadline: Timestamp) -> Option<String> {
    if !check.is(&Health::Healthy) {
        let status = check.status.status.as_ref().map(ToString::to_string).unwrap_or_default();
        return Some(check.message().map_or_else(|| format!("Status: {status}"), str::to_owned));
    }
    match check.changed() {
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
