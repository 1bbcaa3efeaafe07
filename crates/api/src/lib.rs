//! The Kubernetes kinds that Fairlead serves, with their labels and annotations. No I/O.

pub mod kuberik;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

/// The definition of every kind.
pub fn crds() -> Vec<CustomResourceDefinition> {
    kuberik::crds()
}
