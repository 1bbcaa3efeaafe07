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
    /// Pins this tag, whatever the gates, checks and bakes say.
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
    /// The HealthChecks that hold deployments and judge bakes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health_check_selector: Option<HealthCheckSelector>,
    /// How many deployments the history keeps.
    #[serde(default = "number::<10>")]
    #[schemars(range(min = 1))]
    pub version_history_limit: i32,
    /// Releases built within this many days are never pruned.
    #[serde(default = "number::<7>")]
    #[schemars(range(min = 1))]
    pub available_releases_retention_days: i32,
    /// This many of the newest releases are never pruned.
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
    /// Their labels. Absent selects none, and `{}` all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
    /// The namespaces to look in. Absent means the Rollout's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
}

/// What is known, what is waiting and what has been deployed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutStatus {
    /// `Ready`, `ReleasesUpdated`, `GatesPassing`, `DeploymentBlocked`, `BakeInterrupted` and `BakeFailureDisabled`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions_schema")]
    pub conditions: Vec<Condition>,
    /// Deployments, newest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Deployment>,
    /// Releases in the order they were first seen.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub available_releases: Vec<Release>,
    /// The releases after the current one, newest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub release_candidates: Vec<Release>,
    /// The candidates that every passing gate allows.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gated_release_candidates: Vec<Release>,
    /// The Rollout's gates, by name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gates: Vec<GateSummary>,
    /// The media type of the latest release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub artifact_type: Option<String>,
    /// Where the latest release says its source code is.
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
    /// The tag. It is never interpreted.
    pub tag: String,
    /// The digest that the ImagePolicy gave when the tag was first seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// Its `org.opencontainers.image.version`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Its `org.opencontainers.image.revision`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// Its `org.opencontainers.image.created`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created: Option<Time>,
}

/// One deployment and its bake.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Deployment {
    /// One more than the deployment before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<i64>,
    /// What was deployed.
    pub version: Release,
    /// When the Flux objects had it.
    pub timestamp: Time,
    /// Why it was deployed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Who asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub triggered_by: Option<TriggeredBy>,
    /// `Deploying`, `InProgress`, `Succeeded`, `Failed` or `Cancelled`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub bake_status: Option<BakeStatus>,
    /// The bake's state in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bake_status_message: Option<String>,
    /// When every check had turned healthy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bake_start_time: Option<Time>,
    /// When the bake passed, failed or was cancelled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bake_end_time: Option<Time>,
    /// When the bake was last started over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_retry_timestamp: Option<Time>,
    /// The checks that failed it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_health_checks: Vec<FailedHealthCheck>,
}

impl Deployment {
    /// Whether the bake has yet to end.
    pub fn is_baking(&self) -> bool {
        matches!(self.bake_status, Some(BakeStatus::Deploying | BakeStatus::InProgress))
    }

    /// Reports from before this moment are about an earlier release or an earlier attempt.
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
    /// A person or the controller.
    pub kind: TriggerKind,
    /// Their name, as it was given. The audit log is the proof.
    pub name: String,
}

/// The kinds of asker.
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
    /// Its name.
    pub name: String,
    /// Its namespace.
    pub namespace: String,
    /// What it said, or what it lacked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// What one gate does to the candidates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GateSummary {
    /// The gate's name.
    pub name: String,
    /// Its `spec.passing`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passing: Option<bool>,
    /// Its `spec.allowedVersions`, if it is passing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allowed_versions: Vec<String>,
    /// Its effect in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Whether a bypass sets it aside.
    #[serde(default, skip_serializing_if = "is_default")]
    pub bypass_gates: bool,
}
