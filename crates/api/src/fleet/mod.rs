//! `fairlead.dev/v1alpha1`: a release that moves through waves of clusters.
//!
//! A [`FleetRollout`] says what is wanted. Each attempt at it is a [`FleetRun`], whose status is the whole record
//! of that attempt and whose spec holds what people ask of it.

mod rollout;
mod run;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, JSONSchemaProps, JSONSchemaPropsOrArray,
};
use kube::CustomResourceExt;

pub use self::{rollout::*, run::*};

pub(crate) fn crds() -> Vec<CustomResourceDefinition> {
    let mut rollouts = FleetRollout::crd();
    // Without a status, tools that follow kstatus would take a new object for finished.
    let schemas = rollouts.spec.versions.iter_mut().flat_map(|version| &mut version.schema);
    for fields in
        schemas.flat_map(|schema| &mut schema.open_api_v3_schema).flat_map(|root| &mut root.properties)
    {
        fields.entry("status".into()).and_modify(|status| {
            status.default = Some(JSON(serde_json::json!({ "observedGeneration": -1 })))
        });
    }
    // A run copies checks that were validated in the FleetRollout, and their rules would exceed the cost budget here.
    let mut runs = FleetRun::crd();
    let schemas = runs.spec.versions.iter_mut().flat_map(|version| &mut version.schema);
    schemas.flat_map(|schema| &mut schema.open_api_v3_schema).for_each(drop_rules);
    vec![rollouts, runs]
}

fn drop_rules(schema: &mut JSONSchemaProps) {
    schema.x_kubernetes_validations = None;
    schema.properties.iter_mut().flat_map(|fields| fields.values_mut()).for_each(drop_rules);
    if let Some(JSONSchemaPropsOrArray::Schema(items)) = &mut schema.items {
        drop_rules(items);
    }
}

/// Defines enums that are stored as their variants' names. The first is the default.
macro_rules! words {
    ($($(#[$attribute:meta])* pub enum $name:ident { $first:ident $(, $rest:ident)* $(,)? })*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[expect(missing_docs, reason = "documenting them would turn the schema's enum into a union")]
        $(#[$attribute])*
        pub enum $name { #[default] $first $(, $rest)* }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Debug::fmt(self, f)
            }
        }
    )*};
}
use words;
