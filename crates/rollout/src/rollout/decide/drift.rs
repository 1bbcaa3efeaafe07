//! Corrects drift between deployments. A target is restored once for each deployment, so that Fairlead does not
//! fight another writer.

use std::collections::BTreeMap;

use fairlead_api::kuberik::keys;
use fairlead_runtime::Event;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Pass;
use crate::rollout::targets::Target;

/// The targets that have had the current tag, as stored in the annotation [`keys::TARGETS`].
///
/// The record is kept on the Rollout, because whatever overwrites a target may remove the target's annotations too.
/// Later releases must go on reading this form, so fields may be added but not changed.
#[derive(Default, Serialize, Deserialize)]
struct DriftRecord {
    /// The deployment that `fields` is about. `None` while every state is the default, which saves each deployment
    /// a write.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    id: Option<i64>,
    /// The key is an OCIRepository's `UID`, or a Kustomization's `UID/VARIABLE`.
    fields: BTreeMap<String, DriftState>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct DriftState {
    /// The target was overwritten once, and restored.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    restored: bool,
    /// The target was overwritten again, and was not restored.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    contested: bool,
    /// Flux follows a digest or a semver range instead of the target, and a warning has said so.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    outranked: bool,
}

impl Pass<'_> {
    pub(super) fn correct_drift(&mut self) {
        let (Some(current), Ok(targets)) = (self.current(), &self.observed.targets) else { return };
        let id = current.id.unwrap_or(0);
        let tag = current.version.tag.clone();
        let stored = self
            .annotations
            .get(keys::TARGETS)
            .and_then(|text| serde_json::from_str::<DriftRecord>(text).ok());
        let stored = stored.unwrap_or_default();
        let is_baking = current.is_baking();

        let mut record = DriftRecord::default();
        let mut lacking = Vec::new();
        let mut events = Vec::new();
        let mut contested = Vec::new();
        for target in targets {
            let key =
                target.variable.as_ref().map_or(target.uid.clone(), |name| format!("{}/{name}", target.uid));
            let known = stored
                .fields
                .get(&key)
                .map(|known| if stored.id == Some(id) { *known } else { DriftState::default() });
            let before = known.unwrap_or_default();
            let mut state =
                DriftState { contested: false, outranked: target.outranked_by.is_some(), ..before };
            match known {
                _ if self.has_just_deployed() || target.value.as_ref() == Some(&tag) => {}
                None => {
                    lacking.push(target.clone());
                    let replaced =
                        target.value.iter().map(|old| format!("{target} was {old:?}; set it to {tag}"));
                    events.extend(replaced.map(|message| Event::normal("TargetAdopted", message)));
                }
                Some(DriftState { restored: false, .. }) => {
                    state.restored = true;
                    lacking.push(target.clone());
                    events.push(Event::warning(
                        "TargetDrift",
                        format!("{target} was overwritten; restored it to {tag}"),
                    ));
                }
                Some(_) => {
                    state.contested = true;
                    self.left_overwritten.get_or_insert_with(|| target.clone());
                    if !before.contested {
                        contested.push(target.clone());
                    }
                }
            }
            if let Some(field) = target.outranked_by.filter(|_| !before.outranked) {
                let message =
                    format!("{target} is {tag}, but Flux follows {field} instead; remove that field");
                events.push(Event::warning("TargetOverridden", message));
            }
            if state != DriftState::default() {
                record.id = Some(id);
            }
            record.fields.insert(key, state);
        }

        // The interruption is stored first. Otherwise a crash after the write would leave no trace of it.
        if is_baking && !lacking.is_empty() && !self.is_interrupted_by_target() {
            return;
        }
        if self.ensure_tag(&tag, lacking) {
            self.decision.target_events = events;
            self.decision.contested = contested;
            if targets.is_empty() {
                self.annotations.remove(keys::TARGETS);
            } else {
                self.annotations.insert(keys::TARGETS.to_owned(), json!(record).to_string());
            }
        }
    }
}

/// The warning for a target that has been overwritten twice.
pub(in crate::rollout) fn contested_warning(target: &Target, manager: Option<&str>) -> Event {
    let who = manager.map(|manager| format!(" by field manager {manager:?}")).unwrap_or_default();
    let message = format!(
        "{target} was overwritten again{who}, and is left so until the next deployment. \
         Remove the field from the manifests that set it."
    );
    Event::warning("TargetDrift", message)
}
