//! The stored form of a deployment that has been decided, but is not in the history yet.

use std::collections::BTreeMap;

use fairlead_api::kuberik::{PendingDeployment, keys};
use fairlead_runtime::names::fingerprint;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::{Deserialize, Serialize};

pub(super) const AUTOMATIC: &str = "Automatic deployment";

/// A deployment that has been decided.
///
/// kuberik's own CRD would drop a status field that it does not know. So a plain automatic intent is stored as the
/// condition [`PendingDeployment`], which costs no extra write, and any other in the annotation [`keys::DEPLOYMENT`].
/// Later releases must go on reading both forms, so fields may be added but not changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Intent {
    /// The id of the history entry that the deployment will get.
    pub(super) id: i64,
    pub(super) tag: String,
    pub(super) decided: Timestamp,
    pub(super) message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) user: Option<String>,
    /// A person deployed while a check was unhealthy.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) during_incident: bool,
    /// The one-time annotations that the deployment consumes, each with the fingerprint of its value.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) consumes: BTreeMap<String, String>,
}

impl Intent {
    /// An automatic deployment that consumes no annotation.
    fn plain(PendingDeployment { id, tag }: PendingDeployment, decided: Timestamp) -> Self {
        let message = AUTOMATIC.to_owned();
        let consumes = BTreeMap::new();
        Self { id, tag, decided, message, user: None, during_incident: false, consumes }
    }

    pub(super) fn from_condition(condition: &Condition) -> Option<Self> {
        Some(Self::plain(PendingDeployment::from_condition(condition)?, condition.last_transition_time.0))
    }

    /// The intent as a condition, or `None` if a condition cannot hold all its fields.
    pub(super) fn as_plain(&self) -> Option<PendingDeployment> {
        let pending = PendingDeployment { id: self.id, tag: self.tag.clone() };
        (*self == Self::plain(pending.clone(), self.decided)).then_some(pending)
    }

    /// Removes the annotations that the deployment consumed, unless their values have changed since.
    pub(super) fn consume(&self, annotations: &mut BTreeMap<String, String>) {
        annotations.retain(|key, value| self.consumes.get(key) != Some(&fingerprint(&[value])));
        annotations.remove(keys::DEPLOYMENT);
    }

    pub(super) fn overrides(&self) -> Overrides {
        let used = |key| self.consumes.contains_key(key);
        Overrides { bypass: used(keys::BYPASS_GATES), unblock: used(keys::UNBLOCK_FAILED) }
    }
}

/// The blocks that a user overrode for a deployment.
#[derive(Clone, Copy, Debug)]
pub(super) struct Overrides {
    bypass: bool,
    unblock: bool,
}

const BYPASS: &str = "gate bypass";
const UNBLOCK: &str = "failed bake unblock";

impl Overrides {
    /// Parses the overrides from a history entry's message.
    pub(super) fn from_message(message: &str) -> Self {
        let mentions = |name| message.contains(&format!(", with {name}"));
        Self { bypass: mentions(BYPASS), unblock: mentions(UNBLOCK) }
    }

    pub(super) fn names(self) -> impl Iterator<Item = &'static str> {
        self.bypass.then_some(BYPASS).into_iter().chain(self.unblock.then_some(UNBLOCK))
    }
}
