use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LocalReference, conditions_schema};
use crate::is_default;

const DURATION: &str = r"^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$";

/// Where releases come from and how each is judged.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "kuberik.com",
    version = "v1alpha1",
    kind = "Rollout",
    doc = "Takes releases from a Flux ImagePolicy through gates into Flux objects, and bakes each one.",
    namespaced,
    status = "RolloutStatus",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.history[0].version.tag"}"#,
    printcolumn = r#"{"name":"Bake","type":"string","jsonPath":".status.history[0].bakeStatus"}"#,
    printcolumn = r#"{"name":"Next","type":"string","jsonPath":".status.releaseCandidates[0].tag"}"#,
    printcolumn = r#"{"name":"Gates","type":"string","jsonPath":".status.conditions[?(@.type==\"GatesPassing\")].reason"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Status","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].message","priority":1}"#
)]
#[serde(rename_all = "camelCase")]
pub struct RolloutSpec {
    /// The Flux ImagePolicy whose latest tag is the newest release.
    pub releases_image_policy: LocalReference,
    /// Deploys this tag and stays on it, regardless of gates, health checks and bakes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wanted_version: Option<String>,
    /// How long a release must stay free of errors once its checks are healthy, such as `30m`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(DURATION))]
    pub bake_time: Option<String>,
    /// How long the checks may take to become healthy after a deployment. Absent means no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(DURATION))]
    pub deploy_timeout: Option<String>,
    /// Selects the HealthChecks that hold deployments and decide whether a bake passes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health_check_selector: Option<HealthCheckSelector>,
    /// How many deployments the history keeps.
    #[serde(default = "number::<10>")]
    #[schemars(range(min = 1))]
    pub version_history_limit: i32,
    /// Releases that were built within this number of days are never pruned from status.availableReleases.
    #[serde(default = "number::<7>")]
    #[schemars(range(min = 1))]
    pub available_releases_retention_days: i32,
    /// How many of the newest releases are never pruned from status.availableReleases.
    #[serde(default = "number::<30>")]
    #[schemars(range(min = 1))]
    pub available_releases_min_count: i32,
}

fn number<const N: i32>() -> i32 {
    N
}

/// Selects HealthChecks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HealthCheckSelector {
    /// Selects HealthChecks by their labels. If absent it selects none, and `{}` selects all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
    /// Selects the namespaces to look in. The default is the Rollout's own namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
}

/// The Rollout's known releases, its gates and its deployments.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutStatus {
    /// The conditions `Ready`, `ReleasesUpdated`, `GatesPassing`, `DeploymentBlocked`, `BakeInterrupted` and
    /// `BakeFailureDisabled`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions_schema")]
    pub conditions: Vec<Condition>,
    /// The latest deployments, the newest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Deployment>,
    /// The known releases, in the order in which they were first seen.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub available_releases: Vec<Release>,
    /// The releases that came after the deployed one, the newest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub release_candidates: Vec<Release>,
    /// The candidates that every passing gate allows.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gated_release_candidates: Vec<Release>,
    /// The Rollout's gates, and the effect of each.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gates: Vec<GateSummary>,
    /// The media type of the latest release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub artifact_type: Option<String>,
    /// The address of the source code, from the latest release's manifest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The latest release's title.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// The latest release's description.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

/// A tag, and what its manifest says about it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Release {
    /// The release's tag. Fairlead never interprets it as a version.
    pub tag: String,
    /// The digest that the ImagePolicy gave when the tag was first seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The manifest's annotation `org.opencontainers.image.version`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The manifest's annotation `org.opencontainers.image.revision`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// The manifest's annotation `org.opencontainers.image.created`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created: Option<Time>,
}

/// One deployment and its bake.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Deployment {
    /// The deployment's sequence number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<i64>,
    /// The release that was deployed.
    pub version: Release,
    /// When the release was written to the Flux objects.
    pub timestamp: Time,
    /// Why the release was deployed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Who asked for the deployment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub triggered_by: Option<TriggeredBy>,
    /// The bake's state: `Deploying`, `InProgress`, `Succeeded`, `Failed` or `Cancelled`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub bake_status: Option<BakeStatus>,
    /// The bake's state, for people to read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bake_status_message: Option<String>,
    /// When the bake began, which is once every health check was healthy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bake_start_time: Option<Time>,
    /// When the bake passed, failed or was cancelled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bake_end_time: Option<Time>,
    /// When the bake was last started over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_retry_timestamp: Option<Time>,
    /// The health checks that failed the bake.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_health_checks: Vec<FailedHealthCheck>,
}

impl Deployment {
    /// Whether the bake has yet to end.
    pub fn is_baking(&self) -> bool {
        matches!(self.bake_status, Some(BakeStatus::Deploying | BakeStatus::InProgress))
    }

    /// When the current attempt began. Earlier health reports are about another release or attempt.
    pub fn cutoff(&self) -> &Time {
        self.last_retry_timestamp.as_ref().map_or(&self.timestamp, |retry| retry.max(&self.timestamp))
    }
}

super::open_enum! {
    /// How far a bake has got.
    BakeStatus {
        /// Waiting for the checks to turn healthy.
        Deploying,
        /// Watching for errors.
        InProgress,
        /// Passed.
        Succeeded,
        /// A check failed, or took too long.
        Failed,
        /// Another deployment took its place.
        Cancelled,
    }
}

/// Who asked for a deployment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TriggeredBy {
    /// User for a person, or System for the controller.
    pub kind: TriggerKind,
    /// The name, as it was given. It is not verified, so rely on the audit log for proof.
    pub name: String,
}

/// Whether a person or the controller asked for a deployment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TriggerKind {
    /// A person.
    User,
    /// The controller.
    System,
}

/// A check that failed a bake.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FailedHealthCheck {
    /// The HealthCheck's name.
    pub name: String,
    /// The HealthCheck's namespace.
    pub namespace: String,
    /// The HealthCheck's message, or what the bake was still waiting for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// What one gate does to the candidates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GateSummary {
    /// The gate's name.
    pub name: String,
    /// The gate's `spec.passing`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passing: Option<bool>,
    /// The gate's `spec.allowedVersions`, if the gate is passing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allowed_versions: Vec<String>,
    /// The gate's effect, for people to read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Whether the annotation rollout.kuberik.com/bypass-gates overrides the gate.
    #[serde(default, skip_serializing_if = "is_default")]
    pub bypass_gates: bool,
}
