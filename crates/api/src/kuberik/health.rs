use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

super::kind_with_optional_spec! {
    /// One health signal, which Rollouts select to hold deployments and to judge bakes.
    HealthCheck(HealthCheckSpec, HealthCheckStatus)
}

/// Names the controller that reports on the check.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "kuberik.com",
    version = "v1alpha1",
    kind = "HealthCheck",
    root = "Definition",
    doc = "One health signal, which Rollouts select to hold deployments and to judge bakes.",
    namespaced,
    status = "HealthCheckStatus",
    printcolumn = r#"{"name":"Class","type":"string","jsonPath":".spec.class"}"#,
    printcolumn = r#"{"name":"Status","type":"string","jsonPath":".status.status"}"#,
    printcolumn = r#"{"name":"Changed","type":"date","jsonPath":".status.lastChangeTime"}"#,
    printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.message","priority":1}"#
)]
pub struct HealthCheckSpec {
    /// Selects the controller that writes the status. Fairlead handles the class `kustomization`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<String>,
}

/// The latest report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HealthCheckStatus {
    /// `Healthy`, `Unhealthy` or `Pending`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub status: Option<Health>,
    /// The reason for `status`, for people to read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// When `status` last changed. Only a change after a deployment counts as evidence about that deployment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_change_time: Option<Time>,
    /// When the latest failure began. A failure that began after a deployment fails that deployment's bake.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_error_time: Option<Time>,
}

super::open_enum! {
    /// A check's verdict.
    Health {
        /// All is well.
        Healthy,
        /// Something has failed.
        Unhealthy,
        /// It is too early to say.
        Pending,
    }
}
