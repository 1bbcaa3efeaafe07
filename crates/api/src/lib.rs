//! The Kubernetes kinds that Fairlead serves, with their labels and annotations. No I/O.

pub mod kuberik;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

/// The definition of every kind.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![
        kuberik::Rollout::crd(),
        kuberik::RolloutGate::crd(),
        kuberik::HealthCheck::crd(),
        kuberik::RolloutSchedule::crd(),
        kuberik::ClusterRolloutSchedule::crd(),
    ]
}
