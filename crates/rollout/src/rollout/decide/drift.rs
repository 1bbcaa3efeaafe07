//! Keeps the targets at the current release between deployments, without starting a tug of war.

use std::collections::BTreeMap;

use fairlead_api::kuberik::keys;
use fairlead_runtime::Event;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Pass;
use crate::rollout::targets::Target;

/// The targets that have had the current tag, as stored in the annotation [`keys::TARGETS`].
///
/// It is kept on the Rollout because whatever overwrites a target may wipe a mark on it too. Later releases
/// must go on reading this form, so fields may be added but not changed.
#[derive(Default, Serialize, Deserialize)]
struct Ledger {
    /// The deployment that the standings are about. While all are blank there is none, which saves each deployment a write.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    id: Option<i64>,
    /// By the object's UID, followed for a Kustomization by `/` and the variable.
    fields: BTreeMap<String, Standing>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Standing {
    /// It was overwritten once, and put back.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    restored: bool,
    /// It was overwritten again, and has been left so.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    contested: bool,
    /// A digest or a range outranks it, and a warning has said so.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    outranked: bool,
}

impl Pass<'_> {
    pub(super) fn keep_targets(&mut self) {
        let (Some(current), Ok(targets)) = (self.current(), &self.observed.targets) else { return };
        let (id, tag) = (current.id.unwrap_or(0), current.version.tag.clone());
        let stored =
            self.annotations.get(keys::TARGETS).and_then(|text| serde_json::from_str::<Ledger>(text).ok());
        let stored = stored.unwrap_or_default();
        let is_baking = current.is_baking();

        let mut ledger = Ledger::default();
        let (mut lacking, mut events, mut contested) = (Vec::new(), Vec::new(), Vec::new());
        for target in targets {
            let key =
                target.variable.as_ref().map_or(target.uid.clone(), |name| format!("{}/{name}", target.uid));
            let known = stored
                .fields
                .get(&key)
                .map(|known| if stored.id == Some(id) { *known } else { Standing::default() });
            let before = known.unwrap_or_default();
            let mut standing =
                Standing { contested: false, outranked: target.outranked_by.is_some(), ..before };
            match known {
                _ if self.has_just_deployed() || target.value.as_ref() == Some(&tag) => {}
                None => {
                    lacking.push(target.clone());
                    let replaced =
                        target.value.iter().map(|old| format!("{target} was {old:?}; set it to {tag}"));
                    events.extend(replaced.map(|message| Event::normal("TargetAdopted", message)));
                }
                Some(Standing { restored: false, .. }) => {
                    standing.restored = true;
                    lacking.push(target.clone());
                    events.push(Event::warning(
                        "TargetDrift",
                        format!("{target} was overwritten; restored it to {tag}"),
                    ));
                }
                Some(_) => {
                    standing.contested = true;
                    self.left_overwritten.get_or_insert_with(|| target.clone());
                    contested.extend((!before.contested).then(|| target.clone()));
                }
            }
            if let Some(field) = target.outranked_by.filter(|_| !before.outranked) {
                let message =
                    format!("{target} is {tag}, but Flux follows {field} instead; remove that field");
                events.push(Event::warning("TargetOverridden", message));
            }
            ledger.id = ledger.id.or((standing != Standing::default()).then_some(id));
            ledger.fields.insert(key, standing);
        }

        // The interruption is stored first. Otherwise a crash after the write would leave no trace of it.
        if is_baking && !lacking.is_empty() && !self.is_interrupted_by_target() {
            return;
        }
        if self.write(&tag, lacking) {
            self.out.target_events = events;
            self.out.contested = contested;
            self.annotations.remove(keys::TARGETS);
            self.annotations
                .extend((!targets.is_empty()).then(|| (keys::TARGETS.to_owned(), json!(ledger).to_string())));
        }
    }
}

/// The warning for a target that has been overwritten twice.
pub(in crate::rollout) fn contested(target: &Target, manager: Option<&str>) -> Event {
    let who = manager.map(|manager| format!(" by field manager {manager:?}")).unwrap_or_default();
    let message = format!(
        "{target} was overwritten again{who}, and is left so until the next deployment. \
         Remove the field from the manifests that set it."
    );
    Event::warning("TargetDrift", message)
}
