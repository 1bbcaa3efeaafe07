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
        /// The cluster that the report is about.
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
        /// The cluster that the report is about.
        #[serde(flatten)]
        pub cluster: ReportedCluster,
        /// The HealthCheck's name.
        pub health_check_name: String,
        /// The health of each object, in the order that the script returned.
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
        /// The cluster that the report is about.
        #[serde(flatten)]
        pub cluster: ReportedCluster,
        /// The EventSource's name.
        pub event_source_name: String,
        /// The objects that match now.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub matching_resources: Vec<ObjectReference>,
        /// With collectResources, the JSON of each matching object, each followed by a newline and `---`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub resources: Option<Bytes>,
        /// The JSON of each CloudEvent that has not been delivered yet.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub cloud_events: Vec<Bytes>,
    }
}

crate::schema_structs! {
    /// The cluster that a report is about. All three fields are empty while the report is in that cluster itself.
    pub struct ReportedCluster {
        /// The namespace of the cluster's object in the management cluster.
        pub cluster_namespace: String,
        /// The name of the cluster's object in the management cluster.
        pub cluster_name: String,
        /// `Capi` or `Sveltos`.
        pub cluster_type: String,
    }

    /// One object's health.
    pub struct ResourceStatus {
        /// The object that was judged.
        pub object_ref: ObjectReference,
        /// The object's health, according to the script.
        pub health_status: HealthStatus,
        /// The script's reason.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub message: String,
        /// With collectResources, the object's JSON.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub resource: Option<Bytes>,
    }

    /// The state of a report's delivery.
    pub struct ReportStatus {
        /// The agent sets `WaitingForDelivery`, and whoever delivers the report sets `Processed`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub phase: Option<Phase>,
        /// Why the management cluster could not act on the report.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub failure_message: Option<String>,
        /// Why the agent cannot update the report. The spec then holds the last good result.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub agent_failure_message: Option<String>,
    }

    /// The state of a ClassifierReport's delivery, and the labels that resulted from it.
    pub struct ClassifierReportStatus {
        /// The fields that every report's status has.
        #[serde(flatten)]
        pub delivery: ReportStatus,
        /// The keys of the cluster's labels that this Classifier owns.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub managed_labels: Vec<String>,
        /// The labels that this Classifier asks for, but that another Classifier owns.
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
        /// The label's key.
        pub key: String,
        /// Why the label could not be set.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub failure_message: Option<String>,
    }
}

/// The state of a report's delivery.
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
