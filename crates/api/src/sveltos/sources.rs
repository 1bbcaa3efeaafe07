use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Opaque, ResourceSelector};

super::spec! {
    /// Says whether a cluster is of a certain class.
    #[kube(kind = "Classifier", root = "ClassifierDefinition", status = "Opaque")]
    ClassifierDefinition: pub struct ClassifierSpec {
        /// Constraints on the API server's version, all of which must hold.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub kubernetes_version_constraints: Vec<VersionConstraint>,
        /// Objects that must exist in the cluster.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub deployed_resource_constraint: Option<ResourceConstraint>,
        /// The labels that the management cluster gives a matching cluster.
        pub classifier_labels: Vec<ClassifierLabel>,
    }
}

super::spec! {
    /// Judges the health of objects with a script.
    #[kube(kind = "HealthCheck", root = "HealthCheckDefinition")]
    HealthCheckDefinition: pub struct HealthCheckSpec {
        /// The objects to judge.
        pub resource_selectors: Vec<ResourceSelector>,
        /// A Lua script whose function `evaluate` is given the selected objects as `resources`, and returns `{resources
        /// = {{resource = OBJECT, status = "Healthy", message = TEXT}, ...}}`.
        #[schemars(length(min = 1))]
        pub evaluate_health: String,
        /// Copies each judged object into the report.
        #[serde(default)]
        pub collect_resources: bool,
        /// Has no effect: the script is always called once, with every object.
        #[serde(default = "default_true")]
        pub evaluate_independently: bool,
        /// Keeps an object out of the report while it has been unhealthy only briefly.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub flapping: Option<Flapping>,
    }
}

super::spec! {
    /// Lists objects, and collects CloudEvents.
    #[kube(kind = "EventSource", root = "EventSourceDefinition")]
    EventSourceDefinition: pub struct EventSourceSpec {
        /// The objects to list.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub resource_selectors: Vec<ResourceSelector>,
        /// A Lua script whose function `evaluate` is given the selected objects as `resources`, and returns the objects
        /// to list instead, as `{resources = {OBJECT, ...}}`.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub aggregated_selection: String,
        /// Copies each listed object into the report.
        #[serde(default)]
        pub collect_resources: bool,
        /// A CloudEvent from NATS or JetStream is collected if it matches any of these entries.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub messaging_match_criteria: Vec<MessagingCriteria>,
    }
}

fn default_true() -> bool {
    true
}

crate::schema_structs! {
    /// How long an object must be unhealthy before it is reported.
    pub struct Flapping {
        /// How many evaluations in a row, 10 s apart, must find an object unhealthy before it is reported.
        #[serde(default)]
        pub consecutive_evaluations: i32,
    }

    /// A comparison of the cluster's version with another.
    pub struct VersionConstraint {
        /// The version to compare with, such as `1.29.3`, or `1.29` for the whole series.
        pub version: String,
        /// How the cluster's version must compare with `version`.
        pub comparison: Comparison,
    }

    /// Objects that a cluster must have.
    pub struct ResourceConstraint {
        /// Selects the objects. Without aggregatedClassification, each selector must match at least one object.
        pub resource_selectors: Vec<ResourceSelector>,
        /// A Lua script whose function `evaluate` is given the selected objects as `resources`, and returns `{matching
        /// = BOOLEAN}`.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub aggregated_classification: String,
    }

    /// A label for a cluster.
    pub struct ClassifierLabel {
        /// The label's key.
        pub key: String,
        /// The label's value.
        pub value: String,
    }

    /// Regular expressions for a CloudEvent's fields. All must match, and an empty one matches anything.
    pub struct MessagingCriteria {
        /// A regular expression for the NATS subject, or for the name of the subscription or stream.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub subject: String,
        /// A regular expression for the event's `source`.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub cloud_event_source: String,
        /// A regular expression for the event's `type`.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub cloud_event_type: String,
        /// A regular expression for the event's `subject`.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub cloud_event_subject: String,
    }
}

/// How two versions are compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "documenting them would turn the schema's enum into a union")]
pub enum Comparison {
    #[default]
    Equal,
    NotEqual,
    GreaterThan,
    LessThan,
    GreaterThanOrEqualTo,
    LessThanOrEqualTo,
}
