//! Actions on a Rollout.

use fairlead_api::kuberik::{BakeStatus, Deployment, PendingDeployment, RolloutGate, keys};
use fairlead_api::text::suggest;
use kube::{Resource, ResourceExt, core::ApiResource};
use serde_json::json;

use super::{
    Action, Change, Decision, Request, Write, field_manager::FieldManager, merge, no_change, resume_outcome,
    with_resource_version,
};
use crate::{
    caller::Caller,
    report::{
        SingleRollout,
        rollout::{is_pause, schedule_of},
    },
};

/// The tag to roll back, and the tag to return to.
fn rollback_tags(single: &SingleRollout) -> Result<(String, &str), String> {
    let history = &single.status().history;
    let bad = deployed_tag(single)?;
    // Whether a person has already rolled back from this tag to an earlier one.
    let was_rolled_back = |tag: &String| {
        history.windows(2).enumerate().any(|(position, pair)| {
            let is_manual = !pair[0].message.as_deref().unwrap_or_default().starts_with("Automatic");
            is_manual
                && pair[1].version.tag == *tag
                && history[position + 2..].iter().any(|old| old.version.tag == pair[0].version.tag)
        })
    };
    let is_good = |entry: &&Deployment| {
        has_succeeded(entry) && entry.version.tag != bad && !was_rolled_back(&entry.version.tag)
    };
    let good = history.iter().find(is_good).ok_or_else(|| {
        format!("has no release in its history that succeeded before {bad}. Name one with pin.")
    })?;
    Ok((bad, &good.version.tag))
}

/// Like [`rollback_tags`], for a destination that a person has named.
fn rollback_tags_to<'a>(single: &SingleRollout, to: &'a str) -> Result<(String, &'a str), String> {
    if !single.status().history.iter().any(|entry| entry.version.tag == to && has_succeeded(entry)) {
        return Err(format!("has no {to} in its history that succeeded. To release it, pin it."));
    }
    Ok((deployed_tag(single)?, to))
}

/// The release that is deployed, or being deployed.
fn deployed_tag(single: &SingleRollout) -> Result<String, &'static str> {
    let unfinished = PendingDeployment::from_rollout(&single.rollout).map(|unfinished| unfinished.tag);
    unfinished
        .or(single.current().map(|current| current.version.tag.clone()))
        .ok_or("has deployed nothing yet")
}

fn has_succeeded(entry: &Deployment) -> bool {
    entry.bake_status.as_ref().is_none_or(|bake| *bake == BakeStatus::Succeeded)
}

impl Caller {
    pub(super) fn decide_for_rollout(&self, single: &SingleRollout, action: &Action) -> Decision {
        let rollout = &*single.rollout;
        let current = single.current();
        let field_manager = FieldManager::find(rollout, &["spec", "wantedVersion"]);
        let pause = single.gates.iter().map(|gate| &**gate).find(|gate| is_pause(gate));
        let pin = |action: &str, tag: &str, outcome: String| {
            let mut patch = json!({ "spec": { "wantedVersion": tag } });
            let message =
                if self.reason.is_empty() { action.to_owned() } else { format!("{action}: {}", self.reason) };
            // If the pin starts no deployment, these annotations would be attributed to a later one.
            if current.is_none_or(|current| current.version.tag != tag) {
                patch["metadata"] =
                    json!({ "annotations": { keys::DEPLOY_USER: self.name, keys::DEPLOY_MESSAGE: message } });
            }
            merge(rollout, with_resource_version(rollout, self.with_last_action(action, patch)), outcome)
        };
        match action {
            Action::Approve { gate, wave, version } => {
                self.open_gate(single, gate.as_deref().or(wave.as_deref()), version.as_deref())
            }
            Action::Expedite { .. } => {
                Err("is a Rollout, which has no waves. A pin deploys a tag whatever holds it.".into())
            }
            Action::Skip { .. } => Err("is a Rollout, which has only one cluster".into()),
            Action::Pause => self.pause(single, pause),
            Action::Resume => match pause.filter(|gate| !gate.spec.passing) {
                Some(gate) => merge(
                    gate,
                    self.with_last_action("resume", json!({ "spec": { "passing": true } })),
                    resume_outcome(single.waiting()),
                ),
                None => no_change("it is not paused"),
            },
            Action::Retry => {
                let failed = current.filter(|current| current.bake_status == Some(BakeStatus::Failed));
                let tag = &failed.ok_or("has no failed bake to retry")?.version.tag;
                let patch = self
                    .with_last_action("retry", json!({ "metadata": { "annotations": { keys::RETRY: "" } } }));
                merge(rollout, with_resource_version(rollout, patch), format!("{tag} bakes again"))
            }
            Action::Rollback { to, version: expected } => {
                let (bad, good) = match to {
                    Some(to) => rollback_tags_to(single, to)?,
                    None => rollback_tags(single)?,
                };
                if let Some(expected) = expected.as_ref().filter(|expected| **expected != bad) {
                    return Err(format!("is on {bad}, not {expected}"));
                }
                pin(
                    "rollback",
                    good,
                    format!(
                        "going back from {bad} to {good}, which stays pinned until unpin{}",
                        FieldManager::warning(field_manager.as_ref())
                    ),
                )
            }
            Action::Pin { tag, .. } if tag.is_empty() => Err("cannot be pinned to an empty tag".into()),
            Action::Pin { tag, is_forced, .. } => {
                let warning = FieldManager::check_pin(field_manager.as_ref(), *is_forced)?;
                let is_listed = single.status().available_releases.iter().any(|release| release.tag == *tag);
                let caveat = if is_listed { "" } else { ", although it is not among the known releases" };
                pin("pin", tag, format!("pinned to {tag} until unpin{caveat}{warning}"))
            }
            Action::Unpin if single.pin().is_none() => no_change("it is not pinned"),
            Action::Unpin => {
                let stranded =
                    single.is_stranded().then(|| "; no release follows an unknown one, so see `why`".into());
                let next =
                    single.waiting().map(|next| format!("; {next} is next")).or(stranded).unwrap_or_default();
                merge(
                    rollout,
                    self.with_last_action("unpin", json!({ "spec": { "wantedVersion": null } })),
                    format!("unpinned{next}{}", FieldManager::warning(field_manager.as_ref())),
                )
            }
        }
    }

    fn pause(&self, single: &SingleRollout, gate: Option<&RolloutGate>) -> Decision {
        let rollout = &*single.rollout;
        let mut patch = self.with_last_action("pause", json!({ "spec": { "passing": false } }));
        let outcome = "paused; until resume, only a pin is deployed".to_owned();
        let mut request = match gate {
            Some(gate) if !gate.spec.passing => no_change("it is paused already")?,
            Some(gate) => merge(gate, patch, outcome)?,
            None => {
                let resource = ApiResource::erase::<RolloutGate>(&());
                let stem: String = rollout.name_any().chars().take(200).collect();
                let name = format!("{}-paused", stem.trim_end_matches('.'));
                patch["apiVersion"] = json!(resource.api_version);
                patch["kind"] = json!(resource.kind);
                patch["metadata"]["name"] = json!(name);
                patch["metadata"]["labels"] = json!({ keys::PAUSE: "true" });
                patch["metadata"]["ownerReferences"] = json!([rollout.owner_ref(&())]);
                patch["spec"]["rolloutRef"] = json!({ "name": rollout.name_any() });
                Request { writes: vec![Write { resource, name, change: Change::Create(patch) }], outcome }
            }
        };
        // Either annotation would let a release past the pause gate.
        for key in [keys::BYPASS_GATES, keys::FORCE_DEPLOY]
            .into_iter()
            .filter(|key| rollout.annotations().contains_key(*key))
        {
            request.writes.extend(
                merge(rollout, json!({ "metadata": { "annotations": { key: null } } }), String::new())?
                    .writes,
            );
            request.outcome += &format!("; the pending {key} is withdrawn");
        }
        Ok(request)
    }

    fn open_gate(&self, single: &SingleRollout, named: Option<&str>, version: Option<&str>) -> Decision {
        let candidates = || single.status().release_candidates.iter().map(|release| &*release.tag);
        let tag = match version {
            Some(tag) if candidates().all(|waiting| waiting != tag) => {
                return Err(format!("has no release {tag} waiting.{}", suggest(tag, candidates())));
            }
            _ => version.or(single.waiting()).ok_or("has no release waiting")?,
        };
        let names: Vec<_> = single.gates.iter().map(|gate| gate.name_any()).collect();
        let closed: Vec<_> = single.gates_against(tag).collect();
        let approvable: Vec<_> = closed.iter().filter(|gate| gate.takes_approvals()).collect();
        let gate = match (named, &approvable[..]) {
            (Some(name), _) => {
                &**single.gates.iter().find(|gate| gate.name_any() == name).ok_or_else(|| {
                    format!("has no gate {name}.{}", suggest(name, names.iter().map(String::as_str)))
                })?
            }
            (_, [only]) => **only,
            (_, []) => closed
                .first()
                .ok_or_else(|| format!("has no gate that holds {tag}; `why` shows what does"))?,
            _ => {
                let names = Vec::from_iter(approvable.iter().map(|gate| gate.name_any())).join(", ");
                return Err(format!("has several gates that hold {tag}. Choose with --gate from: {names}"));
            }
        };
        if let Some(schedule) = schedule_of(gate) {
            return Err(format!(
                "is held by the {}, whose gate only the schedule opens; `why` shows how to skip it",
                schedule.replace('/', " ")
            ));
        } else if is_pause(gate) {
            return Err("is paused; use resume".into());
        } else if !closed.contains(&gate) {
            return no_change(&format!("the gate {} lets {tag} through already", gate.name_any()));
        }
        self.allow_version(gate, tag)
    }
}
