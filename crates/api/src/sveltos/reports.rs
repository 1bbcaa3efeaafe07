use k8s_openapi::api::core::v1::ObjectReference;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Bytes, Object};

/// A report whose spec is `S`.
pub type Report<S> = Object<S, ReportStatus>;

super::spec! {
    /// Whether a cluster matches a Classifier.
    #[kube(
        kind = "ClassifierReport", root = "ClassifierReportDefinition", namespaced, status = "ClassifierReportStatus",
        printcolumn = r#"{"name":"Match","type":"boolean","jsonPath":".spec.match"}"#,
        printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#
    )]
    ClassifierReportDefinition: pub struct ClassifierReportSpec {
        /// Whose report it is.
        #[serde(flatten)]
        pub cluster: ReportedCluster,
        /// The Classifier's name.
        pub classifier_name: String,
        /// Whether the cluster matches.
        #[serde(rename = "match")]
        pub matches: bool,
    }
}

super::spec! {
    /// What a HealthCheck found in a cluster.
    #[kube(
        kind = "HealthCheckReport", root = "HealthCheckReportDefinition", namespaced, status = "ReportStatus",
        printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#
    )]
    HealthCheckReportDefinition: pub struct HealthCheckReportSpec {
        /// Whose report it is.
        #[serde(flatten)]
        pub cluster: ReportedCluster,
        /// The HealthCheck's name.
        pub health_check_name: String,
        /// The script's verdicts, in its order.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub resource_statuses: Vec<ResourceStatus>,
    }
}

super::spec! {
    /// What an EventSource found in a cluster.
    #[kube(
        kind = "EventReport", root = "EventReportDefinition", namespaced, status = "ReportStatus",
        printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#
    )]
    EventReportDefinition: pub struct EventReportSpec {
        /// Whose report it is.
        #[serde(flatten)]
        pub cluster: ReportedCluster,
        /// The EventSource's name.
        pub event_source_name: String,
        /// The objects that match now.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub matching_resources: Vec<ObjectReference>,
        /// If they are collected, the JSON of each, followed by a newline and `---`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub resources: Option<Bytes>,
        /// The JSON of each CloudEvent that has not been delivered yet.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub cloud_events: Vec<Bytes>,
    }
}

crate::parts! {
    /// The cluster that a report is about. All three are empty in a report that is in that cluster.
    pub struct ReportedCluster {
        /// The namespace of its object in the management cluster.
        pub cluster_namespace: String,
        /// The name of that object.
        pub cluster_name: String,
        /// `Capi` or `Sveltos`.
        pub cluster_type: String,
    }

    /// One object's health.
    pub struct ResourceStatus {
        /// The object.
        pub object_ref: ObjectReference,
        /// The verdict.
        pub health_status: HealthStatus,
        /// The script's reason.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub message: String,
        /// If objects are collected, its JSON.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub resource: Option<Bytes>,
    }

    /// How far a report has got.
    pub struct ReportStatus {
        /// The agent sets `WaitingForDelivery`, and whoever delivers the report sets `Processed`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub phase: Option<Phase>,
        /// Why the management cluster could not act on it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub failure_message: Option<String>,
        /// Why the agent cannot bring it up to date. Its spec is then the last good result.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub agent_failure_message: Option<String>,
    }

    /// How far a ClassifierReport has got, and what the management cluster made of it.
    pub struct ClassifierReportStatus {
        /// What every report has.
        #[serde(flatten)]
        pub delivery: ReportStatus,
        /// The keys of the cluster's labels that this Classifier owns.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub managed_labels: Vec<String>,
        /// The labels that it asks for and another Classifier owns.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub unmanaged_labels: Vec<UnmanagedLabel>,
        /// Set by Sveltos.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub deployment_status: Option<String>,
        /// Set by Sveltos.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub hash: Option<Bytes>,
    }

    /// A label that a Classifier could not set.
    pub struct UnmanagedLabel {
        /// Its key.
        pub key: String,
        /// Why not.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub failure_message: Option<String>,
    }
}

/// How far a report has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "documenting them would turn the schema's enum into a union")]
pub enum Phase {
    WaitingForDelivery,
    Delivering,
    Processed,
}

/// A script's verdict on an object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "documenting them would turn the schema's enum into a union")]
pub enum HealthStatus {
    Healthy,
    #[default]
    Progressing,
    Degraded,
    Suspended,
}
