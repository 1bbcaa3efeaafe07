//! HealthChecks: which Rollouts they concern, their reset, and the one class that Fairlead serves.

pub(crate) mod freshness;
pub(crate) mod kustomization;
pub(crate) mod reset;
pub(crate) mod selection;
