//! `kuberik.com/v1alpha1`, compatible with the objects of kuberik's rollout-controller.
//!
//! The types accept whatever the schemas do. Durations, dates and open-ended values stay text, so that a
//! mistake in one is reported on its field and does not make the whole object unreadable.

mod gate;
mod health;
pub mod keys;
mod pending;
mod rollout;
mod schedule;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

pub use self::{
    gate::{RolloutGate, RolloutGateSpec, RolloutGateStatus},
    health::{Health, HealthCheck, HealthCheckSpec, HealthCheckStatus},
    pending::PendingDeployment,
    rollout::*,
    schedule::*,
};

pub(crate) fn crds() -> Vec<CustomResourceDefinition> {
    vec![
        Rollout::crd(),
        gate::Definition::crd(),
        health::Definition::crd(),
        RolloutSchedule::crd(),
        ClusterRolloutSchedule::crd(),
    ]
}

/// Defines a kind that reads a missing spec as the default one, given the `Definition` that kube derived.
macro_rules! kind_with_optional_spec {
    ($(#[$doc:meta])* $name:ident($spec:ty, $status:ty)) => {
        $(#[$doc])*
        #[derive(kube::Resource, Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[resource(inherit = Definition)]
        #[serde(default, into = "Definition")]
        pub struct $name {
            /// The standard metadata.
            pub metadata: kube::core::ObjectMeta,
            /// The spec, or the default if the object has none.
            pub spec: $spec,
            /// The status.
            pub status: Option<$status>,
        }

        impl From<$name> for Definition {
            fn from($name { metadata, spec, status }: $name) -> Self {
                Self { metadata, spec, status }
            }
        }
    };
}
use kind_with_optional_spec;

/// Names an object in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct LocalReference {
    /// The object's name.
    #[serde(default)]
    pub name: String,
}

/// Defines an enum for the known values of a string field. Any other value is kept in the variant `Other`.
macro_rules! open_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
            /// A value that Fairlead does not know.
            #[serde(untagged)]
            Other(String),
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(match self {
                    $(Self::$variant => stringify!($variant),)*
                    Self::Other(value) => value,
                })
            }
        }
    };
}
use open_enum;

/// The schema of a list of conditions, with the limits of the Kubernetes API conventions.
pub(crate) fn conditions_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
        "items": {
            "type": "object",
            "required": ["lastTransitionTime", "message", "reason", "status", "type"],
            "properties": {
                "type": { "type": "string", "maxLength": 316 },
                "status": { "type": "string", "enum": ["True", "False", "Unknown"] },
                "reason": { "type": "string", "minLength": 1, "maxLength": 1024 },
                "message": { "type": "string", "maxLength": 32768 },
                "lastTransitionTime": { "type": "string", "format": "date-time" },
                "observedGeneration": { "type": "integer", "format": "int64", "minimum": 0 },
            },
        },
    })
}
