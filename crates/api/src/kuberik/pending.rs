use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;
use serde::Deserialize;

use super::{Rollout, keys};

const BEFORE_TAG: &str = "Deploying version ";
const BEFORE_ID: &str = " as history entry ";

/// A deployment that has been decided, and whose targets may not all have the tag yet.
///
/// Its text is the message of a stored condition, so it must keep its form.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct PendingDeployment {
    /// The ID of the history entry that the deployment will get.
    pub id: i64,
    /// The release.
    pub tag: String,
}

impl PendingDeployment {
    /// The type of the condition that reports a pending deployment.
    pub const CONDITION: &str = "Reconciling";

    /// Reads the pending deployment from the annotation [`keys::DEPLOYMENT`], or else from the condition.
    pub fn from_rollout(rollout: &Rollout) -> Option<Self> {
        match rollout.annotations().get(keys::DEPLOYMENT) {
            Some(text) => serde_json::from_str(text).ok(),
            None => rollout.status.as_ref()?.conditions.iter().find_map(Self::from_condition),
        }
    }

    /// Parses the condition that reports a pending deployment. `None` for any other condition.
    pub fn from_condition(condition: &Condition) -> Option<Self> {
        let message = (condition.type_ == Self::CONDITION).then_some(&condition.message)?;
        let (tag, id) = message.strip_prefix(BEFORE_TAG)?.rsplit_once(BEFORE_ID)?;
        Some(Self { id: id.parse().ok()?, tag: tag.to_owned() })
    }
}

impl std::fmt::Display for PendingDeployment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{BEFORE_TAG}{}{BEFORE_ID}{}", self.tag, self.id)
    }
}
