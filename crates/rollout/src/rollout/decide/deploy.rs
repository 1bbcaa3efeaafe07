//! Chooses a release, and carries its deployment through to a history entry.

use fairlead_api::kuberik::{
    BakeStatus, Deployment, PendingDeployment, Release, RolloutStatus, TriggerKind, TriggeredBy, keys,
};
use fairlead_runtime::{Event, conditions::find, names::fingerprint, text::truncate};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;

use super::{
    Pass,
    bake::RECOVERY_MODE,
    gates::{DEPLOYMENT_BLOCKED, GATES_PASSING, MANUAL_DEPLOYMENT},
    intent::{AUTOMATIC, Intent},
};
use crate::{
    COMPONENT,
    rollout::targets::{Target, Writes},
};

/// An annotation may be 256 KiB long, and the history holds many entries.
const MAX_MESSAGE_BYTES: usize = 4096;
const MAX_USER_BYTES: usize = 256;

impl Pass<'_> {
    /// The tag that a person has asked for, if it can be deployed.
    fn manual_choice(&self) -> Option<&str> {
        let force =
            self.annotation(keys::FORCE_DEPLOY).filter(|tag| self.is_listed(tag) || self.is_current(tag));
        self.pin().or(force)
    }

    /// Removes a force-deploy annotation that names the current release. Left in place, it would act as a pin.
    pub(super) fn drop_redundant_force_deploy(&mut self) {
        if self.pin().is_none() && self.annotation(keys::FORCE_DEPLOY).is_some_and(|tag| self.is_current(tag))
        {
            for key in [keys::FORCE_DEPLOY, keys::DEPLOY_MESSAGE, keys::DEPLOY_USER] {
                self.annotations.remove(key);
            }
        }
    }

    pub(super) fn begin_deployment(&mut self, gates_open: bool) {
        let choice = if self.is_manual() {
            self.manual_choice().map(str::to_owned)
        } else {
            self.automatic_choice(gates_open)
        };
        if let Some(tag) = choice.filter(|tag| !self.is_current(tag) && self.observed.targets.is_ok()) {
            let intent = self.new_intent(tag);
            match intent.as_plain().filter(|plain| plain.tag.len() <= MAX_MESSAGE_BYTES) {
                Some(plain) => {
                    self.set_condition(PendingDeployment::CONDITION, true, "Deploying", &plain.to_string());
                }
                None => self.store_as_annotation(&intent),
            }
        }
    }

    fn store_as_annotation(&mut self, intent: &Intent) {
        self.annotations.insert(keys::DEPLOYMENT.to_owned(), json!(intent).to_string());
    }

    fn drop_intent_condition(&mut self) {
        self.decision.status.conditions.retain(|condition| condition.type_ != PendingDeployment::CONDITION);
    }

    fn automatic_choice(&mut self, gates_open: bool) -> Option<String> {
        self.warn_of_holds();
        let Self { observed, decision, .. } = &*self;
        let inputs_are_known =
            observed.latest.is_ok() && observed.checks.is_ok() && self.gates_error().is_none();
        if !inputs_are_known || self.timing().is_err() {
            return None;
        }
        let newest = decision.status.gated_release_candidates.first();
        // With nothing running yet, there is nothing for a gate or a check to protect.
        let Some(current) = self.current() else {
            return newest.or(decision.status.available_releases.last()).map(|release| release.tag.clone());
        };
        let failed = current.bake_status == Some(BakeStatus::Failed)
            && self.annotation(keys::UNBLOCK_FAILED) != Some("true");
        let held = current.is_baking() || failed || !gates_open || self.unhealthy_check().is_some();
        if held {
            return None;
        }
        let tag = newest?.tag.clone();
        self.may_rely_on_checks().then_some(tag)
    }

    /// Emits one warning for each cause that blocks a release without changing a condition.
    fn warn_of_holds(&mut self) {
        let before = self.observed.rollout.status.as_ref();
        let after = &self.decision.status;
        if let Some((tag, why)) =
            held_by_health(after).filter(|hold| before.and_then(held_by_health) != Some(*hold))
        {
            self.decision
                .events
                .push(Event::warning("HealthCheckBlocking", format!("Version {tag} is held back: {why}")));
        }
        let generation = self.observed.rollout.metadata.generation;
        let warned = before
            .filter(|before| unlisted_current_tag(before) == unlisted_current_tag(after))
            .is_some_and(|before| {
                let blocked = find(&before.conditions, DEPLOYMENT_BLOCKED);
                blocked.is_some_and(|c| c.reason != MANUAL_DEPLOYMENT && c.observed_generation == generation)
            });
        if let Some(tag) = unlisted_current_tag(after).filter(|_| !warned) {
            let message = format!(
                "The current version {tag} is not among the available releases, so none counts as newer. \
                 Force or pin a listed version to resume automatic deployments."
            );
            self.decision.events.push(Event::warning("CurrentVersionNotListed", message));
        }
    }

    fn next_id(&self) -> i64 {
        self.current().and_then(|entry| entry.id).map_or(1, |id| id.saturating_add(1))
    }

    fn new_intent(&self, tag: String) -> Intent {
        let manual = self.is_manual();
        let forced = self.annotation(keys::FORCE_DEPLOY) == Some(&tag);
        let consumed = self.annotations.iter().filter(|(key, value)| match key.as_str() {
            keys::FORCE_DEPLOY => forced,
            keys::BYPASS_GATES => !value.is_empty(),
            keys::UNBLOCK_FAILED => *value == "true",
            key => key == keys::DEPLOY_MESSAGE || key == keys::DEPLOY_USER,
        });
        let manual_annotation = |key, limit| {
            self.annotation(key).filter(|_| manual).map(|text| truncate(text, limit).into_owned())
        };
        let mut intent = Intent {
            id: self.next_id(),
            tag,
            decided: self.this_second().0,
            message: String::new(),
            user: manual_annotation(keys::DEPLOY_USER, MAX_USER_BYTES),
            during_incident: manual && self.unhealthy_check().is_some(),
            consumes: consumed.map(|(key, value)| (key.clone(), fingerprint(&[value]))).collect(),
        };
        intent.message = manual_annotation(keys::DEPLOY_MESSAGE, MAX_MESSAGE_BYTES).unwrap_or_else(|| {
            let notes = forced.then_some("force deploy").into_iter().chain(intent.overrides().names());
            let kind = if manual { "Manual deployment" } else { AUTOMATIC };
            notes.fold(kind.to_owned(), |message, note| format!("{message}, with {note}"))
        });
        intent
    }

    /// Advances the stored intent, if there is one. Returns whether the deployment is still unfinished.
    pub(super) fn continue_deployment(&mut self) -> bool {
        // `Some(None)` is an annotation that does not parse.
        let annotated =
            self.annotations.get(keys::DEPLOYMENT).map(|text| serde_json::from_str::<Intent>(text).ok());
        let plain = self
            .condition(PendingDeployment::CONDITION)
            .and_then(Intent::from_condition)
            .filter(|_| annotated.is_none());
        if plain.is_none() {
            self.drop_intent_condition();
        }
        self.update_observed_generation(PendingDeployment::CONDITION);
        let Some(intent) = annotated.clone().or(plain.map(Some)) else { return false };
        let current_id = self.current().and_then(|entry| entry.id);
        if let Some(recorded) =
            intent.as_ref().filter(|i| Some(i.id) == current_id && self.is_current(&i.tag))
        {
            recorded.consume(&mut self.annotations);
            self.drop_intent_condition();
            return false;
        }
        let is_still_wanted = |intent: &Intent| {
            intent.id == self.next_id() && self.manual_choice().is_none_or(|t| t == intent.tag)
        };
        let intent = match intent {
            Some(intent) if is_still_wanted(&intent) => intent,
            // Abandoning the intent changes annotations. Move the intent to an annotation first, so that one write
            // does both.
            Some(replaced) if annotated.is_none() => {
                self.store_as_annotation(&replaced);
                return true;
            }
            replaced => {
                self.abandon(replaced.as_ref());
                return true;
            }
        };

        // Stored times are whole seconds, so a report from earlier in this second would look newer than the
        // deployment. Waiting one second is usually enough. A check that reports every second must not block the
        // deployment for ever, so after that the entry is dated a second ahead instead.
        let this_second = self.this_second().0;
        let just_reported = self.has_report_from_this_second();
        if just_reported && intent.decided == this_second {
            self.wake_at(self.next_second());
            return true;
        }
        let Ok(targets) = &self.observed.targets else { return true };
        let lacking = targets.iter().filter(|target| target.value.as_ref() != Some(&intent.tag));
        if !self.ensure_tag(&intent.tag, lacking.cloned().collect()) {
            return true;
        }
        self.add_history_entry(&intent, if just_reported { self.next_second() } else { this_second });
        intent.consume(&mut self.annotations);
        self.drop_intent_condition();
        false
    }

    fn abandon(&mut self, intent: Option<&Intent>) {
        self.annotations.remove(keys::DEPLOYMENT);
        // Some targets may hold the abandoned tag. Fairlead wrote that, so restoring them must not count as drift.
        self.annotations.remove(keys::TARGETS);
        // A replacement is stored in the same write, so the targets never go back in between.
        if self.is_manual() {
            self.begin_deployment(false);
        }
        // Time spent on the other tag is not bake time.
        let mut targets = self.observed.targets.iter().flatten();
        let was_written =
            intent.is_some_and(|intent| targets.any(|target| target.value.as_ref() == Some(&intent.tag)));
        if was_written
            && self.current().is_some_and(Deployment::is_baking)
            && !self.annotations.contains_key(keys::DEPLOYMENT)
        {
            self.restart_bake();
        }
    }

    /// Requests that `tag` be written to `targets`. Returns whether they all have it.
    pub(super) fn ensure_tag(&mut self, tag: &str, targets: Vec<Target>) -> bool {
        match &self.observed.written {
            _ if targets.is_empty() => true,
            Some(outcome) => outcome.is_ok(),
            None => {
                self.decision.writes = Some(Writes { tag: tag.to_owned(), targets });
                false
            }
        }
    }

    /// Decides whether checks may fail the new deployment. Call this before the history gets the new entry.
    fn set_recovery_mode(&mut self, intent: &Intent) {
        let previous = self.current().and_then(|entry| entry.bake_status.as_ref());
        if previous.is_some_and(|status| *status != BakeStatus::Succeeded) {
            let message = "Previous deployment failed. Health check failures will not fail this deployment.";
            self.set_condition(RECOVERY_MODE, true, "PreviousBakeFailed", message);
        } else if intent.during_incident {
            let message =
                "Deployed during an active incident. Health check failures will not fail this deployment.";
            self.set_condition(RECOVERY_MODE, true, "DeployedWithUnhealthyHealthChecks", message);
        } else {
            self.set_condition(RECOVERY_MODE, false, "Normal", "");
        }
    }

    fn add_history_entry(&mut self, intent: &Intent, timestamp: Timestamp) {
        let tag = &intent.tag;
        let now = self.this_second();
        self.set_recovery_mode(intent);
        self.clear_interruption();

        if let Some(replaced) = self.decision.status.history.first_mut().filter(|entry| entry.is_baking()) {
            replaced.bake_status = Some(BakeStatus::Cancelled);
            replaced.bake_end_time = Some(now);
            replaced.bake_status_message = Some("Bake cancelled due to new deployment.".to_owned());
            replaced.message = Some(format!("Deployment cancelled due to new deployment of version {tag}"));
            let message =
                format!("The bake of version {} was cancelled by version {tag}", replaced.version.tag);
            self.decision.events.push(Event::normal("BakeTimeCancelled", message));
        }

        let listed =
            self.decision.status.available_releases.iter().find(|release| release.tag == *tag).cloned();
        let mut version = listed.unwrap_or_else(|| Release { tag: tag.clone(), ..Release::default() });
        self.observed.metadata.fill_in(&mut version);
        let spec = &self.observed.rollout.spec;
        // A tag that Flux ignores has not succeeded, even where no bake is asked for.
        let is_outranked = self.observed.targets.iter().flatten().any(|target| target.outranked_by.is_some());
        let bakes = is_outranked
            || spec.bake_time.is_some()
            || spec.deploy_timeout.is_some()
            || spec.health_check_selector.is_some();
        let (bake_status, bake_message) = if bakes {
            (BakeStatus::Deploying, "Waiting for health checks to become healthy before starting bake.")
        } else {
            (BakeStatus::Succeeded, "No bake time configured, deployment completed immediately.")
        };
        let history = &mut self.decision.status.history;
        history.insert(
            0,
            Deployment {
                id: Some(intent.id),
                version,
                timestamp: Time(timestamp),
                message: Some(intent.message.clone()),
                triggered_by: Some(match intent.user.clone() {
                    Some(name) => TriggeredBy { kind: TriggerKind::User, name },
                    None => TriggeredBy { kind: TriggerKind::System, name: COMPONENT.to_owned() },
                }),
                bake_status: Some(bake_status),
                bake_status_message: Some(bake_message.to_owned()),
                bake_start_time: None,
                bake_end_time: None,
                last_retry_timestamp: None,
                failed_health_checks: Vec::new(),
            },
        );
        let limit = usize::try_from(spec.version_history_limit).unwrap_or(1).max(1);
        if history.len() > limit {
            history.truncate(limit);
            self.prune_releases();
        }

        self.overrides = Some(intent.overrides());
        self.ready_is_outdated = true;
        let notes: String = intent.overrides().names().map(|name| format!(" (with {name})")).collect();
        self.decision.events.push(Event::normal(
            "DeploymentSucceeded",
            format!("Successfully deployed version {tag}{notes}"),
        ));
        if bakes {
            self.decision.events.push(Event::normal("BakeTimeDeploying", bake_message));
        }
    }
}

/// The tag that passes its gates but is blocked by an unhealthy check (and perhaps by a failed bake too), with the
/// message that says why.
fn held_by_health(status: &RolloutStatus) -> Option<(&str, &str)> {
    let true_condition =
        |type_| find(&status.conditions, type_).filter(|condition| condition.status == "True");
    status.history.first().filter(|entry| !entry.is_baking()).and(true_condition(GATES_PASSING))?;
    Some((&status.gated_release_candidates.first()?.tag, &true_condition(DEPLOYMENT_BLOCKED)?.message))
}

/// The current tag, if there are available releases and it is not among them.
fn unlisted_current_tag(status: &RolloutStatus) -> Option<&str> {
    let tag = &status.history.first()?.version.tag;
    let releases = &status.available_releases;
    (!releases.is_empty() && releases.iter().all(|release| release.tag != *tag)).then_some(tag)
}
