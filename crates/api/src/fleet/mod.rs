//! `fairlead.dev/v1alpha1`: a release that moves through waves of clusters.
//!
//! A [`FleetRollout`] says what to release, and where. A [`FleetRecord`] and its [`FleetRecordPage`]s store what has
//! been done. Each attempt has a [`FleetRun`], whose spec takes users' requests and whose status reports on the run.

mod check;
mod cluster;
mod notifier;
mod reason;
mod record;
mod releases;
mod request;
mod rollout;
mod run;
mod scalars;
mod series;
mod target;
mod traffic;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, JSONSchemaProps, JSONSchemaPropsOrArray,
};
use kube::CustomResourceExt;

pub use self::{
    check::*, cluster::*, notifier::*, reason::*, record::*, releases::*, request::*, rollout::*, run::*,
    scalars::*, series::*, target::*, traffic::*,
};

/// The label on FleetRuns and FleetRecordPages that names their FleetRollout.
pub const ROLLOUT_LABEL: &str = "fairlead.dev/rollout";

/// The finalizer that a FleetRollout has while a run with steps is under way, or a cluster has a canary.
pub const CANARY_FINALIZER: &str = "fairlead.dev/canaries";

/// The label on the binding of the admission policy that checks requests.
pub const POLICY_LABEL: &str = "fairlead.dev/request-policy";

pub(crate) fn crds() -> Vec<CustomResourceDefinition> {
    let mut rollouts = FleetRollout::crd();
    // Without a status, tools that follow kstatus would take a new object for finished.
    for status in top_level_schemas(&mut rollouts, "status") {
        status.default = Some(JSON(serde_json::json!({ "observedGeneration": -1 })));
    }
    // A run copies checks that were validated in the FleetRollout, and their rules would exceed the cost budget here.
    let mut runs = FleetRun::crd();
    top_level_schemas(&mut runs, "status").for_each(drop_rules);
    let mut records = FleetRecord::crd();
    top_level_schemas(&mut records, "spec").for_each(drop_rules);
    vec![rollouts, runs, records, FleetRecordPage::crd(), Notifier::crd()]
}

/// The schema of `spec` or `status` in each version of a CRD.
fn top_level_schemas<'a>(
    crd: &'a mut CustomResourceDefinition,
    field: &'a str,
) -> impl Iterator<Item = &'a mut JSONSchemaProps> {
    crd.spec.versions.iter_mut().filter_map(move |version| {
        let root = version.schema.as_mut()?.open_api_v3_schema.as_mut()?;
        root.properties.as_mut()?.get_mut(field)
    })
}

fn drop_rules(schema: &mut JSONSchemaProps) {
    schema.x_kubernetes_validations = None;
    schema.properties.iter_mut().flat_map(|fields| fields.values_mut()).for_each(drop_rules);
    if let Some(JSONSchemaPropsOrArray::Schema(items)) = &mut schema.items {
        drop_rules(items);
    }
}

/// Defines enums for a CRD's schema, which are stored as their variants' names. The first variant is the default.
macro_rules! schema_enums {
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
use schema_enums;
