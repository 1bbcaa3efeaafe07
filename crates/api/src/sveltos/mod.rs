//! `lib.projectsveltos.io/v1beta1`, compatible with the objects of Sveltos and its agent.
//!
//! A *source* says what to look for in a cluster, and its *report* says what was found.

mod cluster;
mod debugging;
pub mod keys;
mod object;
mod reloader;
mod reports;
mod selector;
mod sources;

use k8s_openapi::{
    ByteString, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::CustomResourceExt;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

pub use self::{cluster::*, debugging::*, object::*, reloader::*, reports::*, selector::*, sources::*};

pub(crate) fn crds() -> Vec<CustomResourceDefinition> {
    fn crd<S: Spec>() -> CustomResourceDefinition {
        S::Definition::crd()
    }
    vec![
        crd::<ClassifierSpec>(),
        crd::<ClassifierReportSpec>(),
        crd::<HealthCheckSpec>(),
        crd::<HealthCheckReportSpec>(),
        crd::<EventSourceSpec>(),
        crd::<EventReportSpec>(),
        crd::<ReloaderSpec>(),
        crd::<ReloaderReportSpec>(),
        crd::<SveltosClusterSpec>(),
        crd::<DebuggingConfigurationSpec>(),
    ]
}

/// A field that belongs to Sveltos's own controllers. It is stored as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Opaque(pub serde_json::Value);

impl JsonSchema for Opaque {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Opaque".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
    }
}

/// Bytes, which are base64 in JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "ByteString", into = "ByteString")]
pub struct Bytes(pub Vec<u8>);

impl From<ByteString> for Bytes {
    fn from(bytes: ByteString) -> Self {
        Self(bytes.0)
    }
}

impl From<Bytes> for ByteString {
    fn from(bytes: Bytes) -> Self {
        Self(bytes.0)
    }
}

impl JsonSchema for Bytes {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Bytes".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "format": "byte" })
    }
}

/// Defines a kind's spec, and `$definition` as the type that kube derives its definition from.
macro_rules! spec {
    ($(#[doc = $doc:literal])* #[kube($($options:tt)*)] $definition:ident: pub struct $name:ident { $($fields:tt)* }) => {
        crate::schema_structs! {
            $(#[doc = $doc])*
            #[derive(kube::CustomResource)]
            #[kube(group = "lib.projectsveltos.io", version = "v1beta1", attr = "doc(hidden)", $($options)*)]
            pub struct $name { $($fields)* }
        }

        impl super::Spec for $name {
            type Definition = $definition;
        }
    };
}
use spec;
