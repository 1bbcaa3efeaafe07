//! The Kubernetes kinds that Fairlead serves, with their labels and annotations. No I/O.
//!
//! This crate is a part of the operator, and has no stable API.

mod action;
pub mod fleet;
pub mod kuberik;
pub mod stakater;
pub mod sveltos;
pub mod text;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

pub use self::action::{COMMAND_MANAGER, LAST_ACTION, LastAction, PAUSED, describe_pause, managers_of};

/// The definition of every kind.
pub fn crds() -> Vec<CustomResourceDefinition> {
    let mut crds = [kuberik::crds(), sveltos::crds()].concat();
    // kuberik's and Sveltos's own CRDs let an object leave out its spec, and kube's derive cannot express that.
    let schemas =
        crds.iter_mut().flat_map(|crd| &mut crd.spec.versions).flat_map(|version| &mut version.schema);
    schemas.flat_map(|schema| &mut schema.open_api_v3_schema).for_each(|root| root.required = None);
    crds.extend(fleet::crds());
    crds
}

/// Defines structs for a CRD's schema, with camelCase fields and the derives that all of them need.
macro_rules! schema_structs {
    ($($(#[$attribute:meta])* pub struct $name:ident { $($fields:tt)* })*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase")]
        $(#[$attribute])*
        pub struct $name { $($fields)* }
    )*};
}
use schema_structs;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
