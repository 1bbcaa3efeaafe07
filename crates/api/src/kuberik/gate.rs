use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::LocalReference;

super::kind_with_optional_spec! {
    /// Blocks or narrows the automatic deployments of one Rollout.
    RolloutGate(RolloutGateSpec, RolloutGateStatus)
}

/// The rollout that a gate holds, and the releases that it lets through.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "kuberik.com",
    version = "v1alpha1",
    kind = "RolloutGate",
    root = "Definition",
    doc = "Blocks or narrows the automatic deployments of one Rollout.",
    namespaced,
    status = "RolloutGateStatus",
    printcolumn = r#"{"name":"Rollout","type":"string","jsonPath":".spec.rolloutRef.name"}"#,
    printcolumn = r#"{"name":"Passing","type":"boolean","jsonPath":".spec.passing"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct RolloutGateSpec {
    /// The Rollout or FleetRollout that the gate holds.
    pub rollout_ref: LocalReference,
    /// Whether the gate is open. A closed gate blocks every automatic deployment.
    #[serde(default = "default_passing")]
    pub passing: bool,
    /// The only tags that may pass. If absent, every tag may pass. An empty list allows none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_versions: Option<Vec<String>>,
}

impl RolloutGate {
    /// Whether the gate allows `tag`. Without a tag, whether the gate is passing.
    pub fn admits(&self, tag: Option<&str>) -> bool {
        let listed = self.spec.allowed_versions.as_ref().zip(tag);
        self.spec.passing && listed.is_none_or(|(allowed, tag)| allowed.iter().any(|one| one == tag))
    }

    /// Whether an approval can open the gate. That is false for the gate of a schedule or of `fairlead pause`.
    pub fn takes_approvals(&self) -> bool {
        let mut labels = self.metadata.labels.iter().flat_map(|labels| labels.keys());
        !labels.any(|key| key == super::keys::SCHEDULE_NAME || key == super::keys::PAUSE)
    }

    /// Whether the gate can apply to a FleetRollout.
    /// A gate from a schedule or `fairlead pause` is for a Rollout, even if a FleetRollout has the same name.
    pub fn applies_to_fleet_rollouts(&self) -> bool {
        let labels = self.metadata.labels.iter().flatten();
        !labels.map(|(key, _)| key).any(|key| key == super::keys::SCHEDULE_KIND || key == super::keys::PAUSE)
    }
}

impl Default for RolloutGateSpec {
    fn default() -> Self {
        Self { rollout_ref: LocalReference::default(), passing: default_passing(), allowed_versions: None }
    }
}

fn default_passing() -> bool {
    true
}

/// A gate reports nothing. Its effect shows in the Rollout's status.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RolloutGateStatus {}
