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
        /// What must be deployed in the cluster.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub deployed_resource_constraint: Option<ResourceConstraint>,
        /// The labels that a matching cluster is given by its management cluster.
        pub classifier_labels: Vec<ClassifierLabel>,
    }
}

super::spec! {
    /// Judges the health of objects with a script.
    #[kube(kind = "HealthCheck", root = "HealthCheckDefinition")]
    HealthCheckDefinition: pub struct HealthCheckSpec {
        /// The objects to judge.
        pub resource_selectors: Vec<ResourceSelector>,
        /// A Lua script whose function `evaluate` is given them as `resources`, and returns
        /// `{resources = {{resource = OBJECT, status = "Healthy", message = TEXT}, ...}}`.
        #[schemars(length(min = 1))]
        pub evaluate_health: String,
        /// Copies each judged object into the report.
        #[serde(default)]
        pub collect_resources: bool,
        /// Has no effect: the script is always called once, with every object.
        #[serde(default = "yes")]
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
        /// A Lua script whose function `evaluate` is given them as `resources`, and returns
        /// `{resources = {OBJECT, ...}}` to be listed in their place.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub aggregated_selection: String,
        /// Copies each listed object into the report.
        #[serde(default)]
        pub collect_resources: bool,
        /// A CloudEvent from NATS or JetStream is collected if it meets one of these.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub messaging_match_criteria: Vec<MessagingCriteria>,
    }
}

fn yes() -> bool {
    true
}

crate::parts! {
    /// How long an object must be unhealthy before it is reported.
    pub struct Flapping {
        /// How many evaluations in a row, 10 s apart, must find it so.
        #[serde(default)]
        pub consecutive_evaluations: i32,
    }

    /// A comparison of the cluster's version with another.
    pub struct VersionConstraint {
        /// Such as `1.29.3`, or `1.29` for the whole series.
        pub version: String,
        /// How the cluster's version must stand to it.
        pub comparison: Comparison,
    }

    /// Objects that a cluster must have.
    pub struct ResourceConstraint {
        /// Without a script, each must select at least one object.
        pub resource_selectors: Vec<ResourceSelector>,
        /// A Lua script whose function `evaluate` is given them as `resources`, and returns `{matching = BOOLEAN}`.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub aggregated_classification: String,
    }

    /// A label for a cluster.
    pub struct ClassifierLabel {
        /// Its key.
        pub key: String,
        /// Its value.
        pub value: String,
    }

    /// Regular expressions, all of which must be found in their fields. An empty one always is.
    pub struct MessagingCriteria {
        /// For the NATS subject, or the name of the subscription or stream.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub subject: String,
        /// For the event's `source`.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub cloud_event_source: String,
        /// For the event's `type`.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub cloud_event_type: String,
        /// For the event's `subject`.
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
