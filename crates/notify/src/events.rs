//! Derives events from a rollout's stored state. No I/O.

use std::{collections::BTreeMap, sync::Arc};

use fairlead_api::{
    fleet::{EventType, FleetRecord, Notification, Reason, SubjectKind},
    kuberik::{BakeStatus, Deployment, Rollout, RolloutGate, RolloutStatus, TriggerKind},
};
use fairlead_runtime::{conditions::find, names::fingerprint, text::truncate};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::ResourceExt;

pub(crate) const MESSAGE_BYTES: usize = 512;
const VERSION_BYTES: usize = 200;
/// How long a fault must last to become an event.
/// A Rollout that is applied together with its ImagePolicy has a brief one.
const FAULT_DELAY: SignedDuration = SignedDuration::from_secs(30);

/// A rollout, with its events in order.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct History {
    pub(crate) kind: SubjectKind,
    pub(crate) name: String,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) events: Vec<Event>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Event {
    /// Positions never decrease. A gap means that the events in between are no longer stored.
    pub(crate) position: i64,
    pub(crate) notification: Notification,
}

/// Sets the notification's ID and truncates its text. `discriminator` separates events of the same type and run.
fn with_id(namespace: &str, discriminator: &str, notification: Notification) -> Notification {
    let Notification { kind, name, run, event, .. } = &notification;
    let id =
        fingerprint(&[&kind.to_string(), namespace, name, &run.to_string(), event.as_str(), discriminator]);
    Notification {
        id,
        message: truncate(&notification.message, MESSAGE_BYTES).into_owned(),
        version: truncate(&notification.version, VERSION_BYTES).into_owned(),
        ..notification
    }
}

fn format_time(time: Option<&Time>) -> String {
    time.map(|time| time.0.to_string()).unwrap_or_default()
}

/// A FleetRollout's events are its record's transitions.
pub(crate) fn record_events(record: &FleetRecord) -> Vec<Event> {
    let namespace = record.namespace().unwrap_or_default();
    let events = record.spec.transitions.iter().map(|transition| {
        let notification = Notification {
            id: String::new(),
            event: transition.event,
            at: transition.at.clone(),
            kind: SubjectKind::FleetRollout,
            name: record.name_any(),
            workload: None,
            run: transition.run.into(),
            catch_up: transition.catch_up,
            version: transition.version.clone(),
            wave: transition.wave.clone(),
            gate: transition.gate.clone(),
            reason: transition.reason,
            message: transition.message.clone(),
        };
        // A record that is restored from a backup uses some numbers again.
        let discriminator = format!("{} {}", transition.number, format_time(transition.at.as_ref()));
        Event { position: transition.number, notification: with_id(&namespace, &discriminator, notification) }
    });
    events.collect()
}

/// A Rollout's events: its deployments, followed by its current holds. `gates` are all gates in its namespace.
pub(crate) fn rollout_history(rollout: &Rollout, gates: &[Arc<RolloutGate>], now: Timestamp) -> History {
    let mut events = RolloutEvents { rollout, events: Vec::new() };
    if let Some(status) = &rollout.status {
        for (index, deployment) in status.history.iter().enumerate().rev() {
            events.add_deployment(deployment, rolled_back_tag(status, index));
        }
        events.add_holds(status, gates, now);
    }
    History {
        kind: SubjectKind::Rollout,
        name: rollout.name_any(),
        labels: rollout.labels().clone(),
        events: events.events,
    }
}

/// The condition that shows a fault, and the time at which the fault becomes an event.
pub(crate) fn fault(status: &RolloutStatus) -> Option<(&Condition, Timestamp)> {
    let ready = find(&status.conditions, "Ready").filter(|ready| ready.status == "False")?;
    // kuberik gives these reasons for a failed bake and before the first release. Neither is a fault.
    let is_fault = !["BakeTimeFailed", "RolloutSucceeded"].contains(&&*ready.reason);
    is_fault.then_some((ready, ready.last_transition_time.0.checked_add(FAULT_DELAY).ok()?))
}

/// The release that was rolled back, if the deployment at this index of the history is a manual rollback.
fn rolled_back_tag(status: &RolloutStatus, index: usize) -> Option<&String> {
    let [deployment, previous, earlier @ ..] = status.history.get(index..)? else { return None };
    let position = |entry: &Deployment| {
        status.available_releases.iter().position(|known| known.tag == entry.version.tag)
    };
    let is_older = match position(deployment).zip(position(previous)) {
        Some((own, other)) => own < other,
        None => {
            deployment.version.tag != previous.version.tag
                && earlier.iter().any(|entry| entry.version.tag == deployment.version.tag)
        }
    };
    let is_manual = deployment.triggered_by.as_ref().is_some_and(|by| by.kind == TriggerKind::User);
    (is_manual && is_older).then_some(&previous.version.tag)
}

struct RolloutEvents<'a> {
    rollout: &'a Rollout,
    events: Vec<Event>,
}

impl RolloutEvents<'_> {
    fn add(&mut self, position: i64, discriminator: &str, notification: Notification) {
        let notification = Notification { name: self.rollout.name_any(), ..notification };
        let namespace = self.rollout.namespace().unwrap_or_default();
        self.events.push(Event { position, notification: with_id(&namespace, discriminator, notification) });
    }

    fn add_deployment(&mut self, deployment: &Deployment, rolled_back: Option<&String>) {
        let run = deployment.id.unwrap_or_default();
        let tag = &deployment.version.tag;
        // A retry bakes the same deployment again.
        let attempt = format_time(Some(deployment.cutoff()));
        let mut add = |event: EventType, reason: Reason, at: &Time, version: &String, message: String| {
            let at = Some(at.clone());
            let version = version.clone();
            self.add(
                run,
                &attempt,
                Notification { event, reason, at, run, version, message, ..Notification::default() },
            );
        };
        let person = deployment.triggered_by.as_ref().filter(|by| by.kind == TriggerKind::User);
        let by = person.map(|person| format!(", started by {}", person.name)).unwrap_or_default();
        let what = match rolled_back {
            _ if deployment.last_retry_timestamp.is_some() => "bakes again".to_owned(),
            Some(rolled_back) => format!("is being deployed, to go back from {rolled_back}"),
            None => "is being deployed".to_owned(),
        };
        add(EventType::Started, Reason::Updating, deployment.cutoff(), tag, format!("{tag} {what}{by}"));
        let ended_at = deployment.bake_end_time.as_ref().unwrap_or(deployment.cutoff());
        match &deployment.bake_status {
            Some(BakeStatus::Failed) => {
                let message =
                    format!("{tag} failed its bake and still runs: {}", describe_failure(deployment));
                add(EventType::Failed, Reason::Failed, ended_at, tag, message);
            }
            None | Some(BakeStatus::Succeeded) => {
                add(EventType::Succeeded, Reason::Succeeded, ended_at, tag, format!("{tag} is deployed"));
                if let Some(rolled_back) = rolled_back {
                    add(
                        EventType::RolledBack,
                        Reason::Rejected,
                        ended_at,
                        rolled_back,
                        format!("{rolled_back} was rolled back to {tag}{by}"),
                    );
                }
            }
            _ => {}
        }
    }

    fn add_holds(&mut self, status: &RolloutStatus, gates: &[Arc<RolloutGate>], now: Timestamp) {
        let current = status.history.first();
        let position = current.and_then(|current| current.id).unwrap_or_default();
        let deployed = current.map(|current| current.version.tag.clone()).unwrap_or_default();
        let conditions = &status.conditions;
        let fault = fault(status).filter(|(_, notify_at)| *notify_at <= now).map(|(ready, _)| ready);
        let has_passed =
            current.is_some_and(|current| matches!(current.bake_status, None | Some(BakeStatus::Succeeded)));
        let unhealthy =
            find(conditions, "DeploymentBlocked").filter(|blocked| blocked.status == "True" && has_passed);
        for (event, reason, condition) in [
            (EventType::Stalled, Reason::Refused, fault),
            (EventType::Unhealthy, Reason::Unhealthy, unhealthy),
        ] {
            let Some(condition) = condition else { continue };
            let at = Some(condition.last_transition_time.clone());
            let discriminator = format!("{} {}", condition.reason, format_time(at.as_ref()));
            let message = condition.message.clone();
            let version = deployed.clone();
            let notification = Notification {
                event,
                reason,
                at,
                run: position,
                version,
                message,
                ..Notification::default()
            };
            self.add(position, &discriminator, notification);
        }

        let is_pinned = self.rollout.spec.wanted_version.as_ref().is_some_and(|tag| !tag.is_empty());
        // Gates do not hold the first deployment, and the next release waits for the bake to end anyway.
        let is_next = !is_pinned && current.is_some_and(|current| !current.is_baking());
        let Some(waiting) = status.release_candidates.first().filter(|_| is_next) else { return };
        if find(conditions, "GatesPassing").is_none_or(|passing| passing.status != "False") {
            return;
        }
        let is_blocking = |gate: &&Arc<RolloutGate>| {
            let is_own = self.rollout.metadata.name.as_ref() == Some(&gate.spec.rollout_ref.name);
            is_own && gate.takes_approvals() && !gate.admits(Some(&waiting.tag))
        };
        if let Some(gate) = gates.iter().filter(is_blocking).map(|gate| gate.name_any()).min() {
            let discriminator = format!("{} {gate}", waiting.tag);
            let notification = Notification {
                event: EventType::ApprovalNeeded,
                reason: Reason::Gate,
                // The condition does not say since when this release has waited.
                at: None,
                run: position.saturating_add(1),
                version: waiting.tag.clone(),
                message: format!("{} waits at the gate {gate}", waiting.tag),
                gate: Some(gate),
                ..Notification::default()
            };
            self.add(position, &discriminator, notification);
        }
    }
}

fn describe_failure(deployment: &Deployment) -> String {
    if deployment.failed_health_checks.is_empty() {
        return deployment.bake_status_message.clone().unwrap_or_default();
    }
    let checks = deployment.failed_health_checks.iter();
    let failures =
        checks.map(|check| format!("{}: {}", check.name, check.message.as_deref().unwrap_or("it failed")));
    Vec::from_iter(failures).join("; ")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Each deployment is a tag, a bake status and whether a person asked for it. The oldest comes first.
    fn notified(deployments: &[(&str, &str, bool)]) -> String {
        let entry = |(index, (tag, bake, is_manual)): (usize, &(&str, &str, bool))| {
            let by = json!({ "kind": if *is_manual { "User" } else { "System" }, "name": "kim" });
            json!({ "id": index + 1, "version": { "tag": tag }, "timestamp": "2027-01-01T00:00:00Z", "bakeStatus": bake, "triggeredBy": by })
        };
        let history: Vec<Value> = deployments.iter().enumerate().map(entry).rev().collect();
        let rollout = json!({
            "metadata": { "name": "web" }, "spec": { "releasesImagePolicy": { "name": "web" } }, "status": { "history": history, "availableReleases": [{ "tag": "1" }, { "tag": "2" }, { "tag": "3" }] },
        });
        let events = rollout_history(&serde_json::from_value(rollout).unwrap(), &[], Timestamp::MAX).events;
        let describe = |Event { notification, .. }: &Event| {
            format!("{} {}", notification.version, notification.event.as_str())
        };
        Vec::from_iter(events.iter().map(describe)).join(", ")
    }

    #[test]
    fn a_fault_is_reported_once_it_has_lasted() {
        let ready = json!({ "type": "Ready", "status": "False", "reason": "RolloutFailed", "message": "no policy", "lastTransitionTime": "1970-01-01T00:00:00Z" });
        let rollout = json!({ "metadata": {}, "spec": { "releasesImagePolicy": { "name": "web" } }, "status": { "conditions": [ready] } });
        let rollout = serde_json::from_value(rollout).unwrap();
        let count =
            |second| rollout_history(&rollout, &[], Timestamp::from_second(second).unwrap()).events.len();
        assert_eq!([count(29), count(30)], [0, 1]);
    }

    #[test]
    fn each_step_back_is_a_rollback_and_no_step_forward_is() {
        let there_and_back = [
            ("2", "Failed", false),
            ("1", "Succeeded", true),
            ("2", "Succeeded", true),
            ("1", "Succeeded", true),
        ];
        let back = "1 started, 1 succeeded, 2 rolled-back";
        assert_eq!(
            notified(&there_and_back),
            format!("2 started, 2 failed, {back}, 2 started, 2 succeeded, {back}")
        );
        assert_eq!(notified(&[("3", "Cancelled", false), ("1", "InProgress", true)]), "3 started, 1 started");
    }
}
