//! What to do about a Rollout, as a pure function of what was observed and the time.
//!
//! A deployment takes these writes, and may be interrupted after any of them:
//!
//! 1. The [intent](intent::Intent) is stored.
//! 2. The Flux objects are patched.
//! 3. The history gets its entry, together with the cancellation of any bake that it replaces.
//! 4. An intent that is an annotation is removed, together with the one-time annotations that it used.
//!
//! The intent carries the id of its entry, which tells a later pass whether to go on at step 2 or step 4.

mod bake;
mod deploy;
mod drift;
mod gates;
mod intent;
mod ready;
mod releases;
#[cfg(test)]
mod tests;
mod wait;

use std::{collections::BTreeMap, sync::Arc};

use fairlead_api::kuberik::{Deployment, Rollout, RolloutGate, RolloutStatus, keys};
use fairlead_flux::Latest;
use fairlead_runtime::{
    Event,
    conditions::{self, Stamp, whole_seconds},
    merge_patch,
};
use fairlead_schedule::Schedule;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::ResourceExt;
use serde_json::{Value, json};

pub(super) use self::drift::contested_warning;
use super::{
    metadata::Metadata,
    targets::{Target, Writes},
};
use crate::{health::selection::Check, time::later};

/// The inputs of a decision. An `Err` is a message for the Rollout's owner, which says why that input is unknown.
pub(super) struct Observed {
    pub(super) rollout: Rollout,
    pub(super) latest: Result<Option<Latest>, String>,
    pub(super) metadata: Metadata,
    /// In order of name.
    pub(super) gates: Result<Vec<RolloutGate>, String>,
    pub(super) schedules: Result<Vec<Arc<Schedule>>, String>,
    pub(super) checks: Result<Vec<Arc<Check>>, String>,
    /// Whether every check that Fairlead itself reports on was judged a moment ago.
    pub(super) checks_are_fresh: bool,
    pub(super) targets: Result<Vec<Target>, String>,
    /// How the [`Decision::writes`] of an earlier decision on this same observation ended.
    pub(super) written: Option<Result<(), String>>,
}

#[derive(Debug, Default)]
pub(super) struct Decision {
    /// If set, the caller ignores the other fields, performs these writes, and decides again with the outcome.
    pub(super) writes: Option<Writes>,
    pub(super) status: RolloutStatus,
    /// Events to emit once `status` is stored.
    pub(super) events: Vec<Event>,
    /// A merge patch of the Rollout's annotations.
    pub(super) annotations: Option<Value>,
    /// Events to emit once `annotations` is stored.
    pub(super) target_events: Vec<Event>,
    /// Targets that were overwritten twice, and that Fairlead now stops restoring.
    pub(super) contested: Vec<Target>,
    /// A deployment or the end of a bake waits for the checks to be judged again.
    pub(super) awaits_fresh_checks: bool,
    pub(super) wake_at: Option<Timestamp>,
}

pub(super) fn decide(observed: &Observed, now: Timestamp) -> Decision {
    let rollout = &observed.rollout;
    let mut pass = Pass {
        observed,
        now,
        stamp: Stamp::new(rollout.metadata.generation, now),
        annotations: rollout.annotations().clone(),
        ready_is_outdated: false,
        overrides: None,
        left_overwritten: None,
        wait: None,
        decision: Decision { status: rollout.status.clone().unwrap_or_default(), ..Decision::default() },
    };
    pass.run();
    Decision {
        annotations: merge_patch(&json!(rollout.annotations()), &json!(pass.annotations)),
        ..pass.decision
    }
}

/// The state of one call of [`decide`]. Each step sees the status and annotations as the earlier steps left them.
struct Pass<'a> {
    observed: &'a Observed,
    now: Timestamp,
    stamp: Stamp,
    annotations: BTreeMap<String, String>,
    /// A deployment or the end of a bake has changed what `Ready` should say.
    ready_is_outdated: bool,
    /// Set if this pass added a history entry. The overrides cannot be read back from a message that a user wrote.
    overrides: Option<intent::Overrides>,
    /// The first target that lacks the current tag and will not be restored.
    left_overwritten: Option<Target>,
    /// What the bake waits for.
    wait: Option<wait::Wait>,
    decision: Decision,
}

impl Pass<'_> {
    fn run(&mut self) {
        let retrying = self.handle_retry();
        self.update_releases();
        // While a deployment is unfinished the targets hold a mixture, which proves nothing about either release.
        let settled = !self.continue_deployment();
        if settled {
            self.correct_drift();
            self.drop_redundant_force_deploy();
        }
        let gates_open = self.evaluate_gates();
        self.evaluate_health();
        if settled && !retrying {
            self.advance_bake();
        }
        if settled {
            self.begin_deployment(gates_open);
        }
        self.set_ready();
    }

    fn current(&self) -> Option<&Deployment> {
        self.decision.status.history.first()
    }

    fn is_current(&self, tag: &str) -> bool {
        self.current().is_some_and(|entry| entry.version.tag == tag)
    }

    /// Whether this pass has added the current entry. The targets were observed before they got its tag.
    fn has_just_deployed(&self) -> bool {
        self.overrides.is_some()
    }

    fn is_listed(&self, tag: &str) -> bool {
        self.decision.status.available_releases.iter().any(|release| release.tag == tag)
    }

    /// An annotation's value. An empty one counts as absent.
    fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn pin(&self) -> Option<&str> {
        self.observed.rollout.spec.wanted_version.as_deref().filter(|tag| !tag.is_empty())
    }

    fn is_manual(&self) -> bool {
        self.pin().is_some() || self.annotation(keys::FORCE_DEPLOY).is_some()
    }

    fn checks(&self) -> &[Arc<Check>] {
        self.observed.checks.as_deref().unwrap_or_default()
    }

    fn has_report_from_this_second(&self) -> bool {
        self.checks()
            .iter()
            .any(|check| check.changed_at().max(check.errored_at()) >= Some(self.this_second().0))
    }

    /// Whether the checks are fresh enough to act on `Healthy`. If not, requests that they be judged again.
    fn may_rely_on_checks(&mut self) -> bool {
        self.decision.awaits_fresh_checks |= !self.observed.checks_are_fresh;
        self.observed.checks_are_fresh
    }

    /// The current time in whole seconds, as it will be stored.
    fn this_second(&self) -> Time {
        Time(whole_seconds(self.now))
    }

    fn wake_at(&mut self, time: Timestamp) {
        self.decision.wake_at = Some(self.decision.wake_at.map_or(time, |earlier| earlier.min(time)));
    }

    /// Stored times are whole seconds, so only a later second can be told apart from this one.
    fn next_second(&self) -> Timestamp {
        later(self.this_second().0, SignedDuration::from_secs(1))
    }

    fn condition(&self, type_: &str) -> Option<&Condition> {
        conditions::find(&self.decision.status.conditions, type_)
    }

    /// Sets a condition. Returns whether its reason or message changed, in which case an Event is due.
    fn set_condition(
        &mut self,
        type_: &str,
        status: impl Into<Option<bool>>,
        reason: &str,
        message: &str,
    ) -> bool {
        let reason_and_message =
            |pass: &Self| pass.condition(type_).map(|c| (c.reason.clone(), c.message.clone()));
        let before = reason_and_message(self);
        self.stamp.set(&mut self.decision.status.conditions, type_, status, reason, message);
        before != reason_and_message(self)
    }

    /// Updates only the `observedGeneration` of a condition.
    fn update_observed_generation(&mut self, type_: &str) {
        for condition in
            self.decision.status.conditions.iter_mut().filter(|condition| condition.type_ == type_)
        {
            condition.observed_generation = self.observed.rollout.metadata.generation;
        }
    }
}
