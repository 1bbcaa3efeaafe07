//! The group and version of each kind that the tests name, and CRDs for other projects' kinds.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, GroupVersionKind};
use serde_json::json;

const SVELTOS: &str = "lib.projectsveltos.io";

/// The API resource of a kind. Where two groups have a kind of one name, `ArgoRollout` is Argo's Rollout, and `Check`
/// is Sveltos's HealthCheck.
pub fn resource(kind: &str) -> ApiResource {
    let (group, version) = match kind {
        "ImagePolicy" | "ImageRepository" => ("image.toolkit.fluxcd.io", "v1"),
        "HelmRelease" => ("helm.toolkit.fluxcd.io", "v2"),
        "Application" => ("argoproj.io", "v1alpha1"),
        "Cluster" => ("cluster.x-k8s.io", "v1beta1"),
        "ClusterProfile" => ("multicluster.x-k8s.io", "v1alpha1"),
        "ArgoRollout" => {
            return ApiResource::from_gvk(&GroupVersionKind::gvk("argoproj.io", "v1alpha1", "Rollout"));
        }
        "DeploymentConfig" => ("apps.openshift.io", "v1"),
        "SecretProviderClass" | "SecretProviderClassPodStatus" => ("secrets-store.csi.x-k8s.io", "v1"),
        "Database" => ("db.example", "v1"),
        "OCIRepository" | "HelmRepository" => ("source.toolkit.fluxcd.io", "v1"),
        "Kustomization" => ("kustomize.toolkit.fluxcd.io", "v1"),
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "ControllerRevision" => ("apps", "v1"),
        "FleetRollout" | "FleetRun" | "FleetRecord" | "FleetRecordPage" | "Notifier" => {
            ("fairlead.dev", "v1alpha1")
        }
        "Job" | "CronJob" => ("batch", "v1"),
        "HTTPRoute" | "GRPCRoute" | "BackendTLSPolicy" => ("gateway.networking.k8s.io", "v1"),
        "Ingress" => ("networking.k8s.io", "v1"),
        "Service" => ("", "v1"),
        "Lease" => ("coordination.k8s.io", "v1"),
        "Event" | "Namespace" | "Pod" | "Secret" | "ServiceAccount" | "ConfigMap" | "Node" => ("", "v1"),
        "Role" | "RoleBinding" | "ClusterRole" | "ClusterRoleBinding" => ("rbac.authorization.k8s.io", "v1"),
        "CustomResourceDefinition" => ("apiextensions.k8s.io", "v1"),
        "Check" => return ApiResource::from_gvk(&GroupVersionKind::gvk(SVELTOS, "v1beta1", "HealthCheck")),
        "Classifier" | "EventSource" | "Reloader" | "SveltosCluster" | "DebuggingConfiguration" => {
            (SVELTOS, "v1beta1")
        }
        report if report.ends_with("Report") => (SVELTOS, "v1beta1"),
        "HealthCheck" | "Rollout" | "RolloutGate" | "RolloutSchedule" | "ClusterRolloutSchedule" => {
            ("kuberik.com", "v1alpha1")
        }
        _ => panic!("add the group and version of {kind} to this function"),
    };
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

/// A CRD for a namespaced kind that accepts any fields.
pub fn schemaless_crd(kind: &str) -> CustomResourceDefinition {
    let ApiResource { group, version, kind, plural, .. } = resource(kind);
    let schema =
        json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } });
    let crd = json!({
        "metadata": { "name": format!("{plural}.{group}") },
        "spec": {
            "group": group, "scope": "Namespaced", "names": { "kind": kind, "plural": plural },
            "versions": [{ "name": version, "served": true, "storage": true, "schema": schema }],
        },
    });
    serde_json::from_value(crd).unwrap()
}

/// Whether a CRD has the subresource `/status`. Without it, the status is written with the rest of the object.
pub enum StatusSubresource {
    Enabled,
    Disabled,
}
