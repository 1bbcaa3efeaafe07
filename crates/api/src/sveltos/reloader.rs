use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ReportStatus, ReportedCluster};

super::spec! {
    /// Lists workloads that are to restart when their ConfigMaps or Secrets change.
    #[kube(kind = "Reloader", root = "ReloaderDefinition")]
    ReloaderDefinition: pub struct ReloaderSpec {
        /// The workloads.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub reloader_info: Vec<Workload>,
    }
}

super::spec! {
    /// The workloads that a change of one ConfigMap or Secret concerns.
    #[kube(kind = "ReloaderReport", root = "ReloaderReportDefinition", namespaced, status = "ReportStatus")]
    ReloaderReportDefinition: pub struct ReloaderReportSpec {
        /// Whose report it is.
        #[serde(flatten)]
        pub cluster: ReportedCluster,
        /// The workloads.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub resources_to_reload: Vec<Workload>,
    }
}

super::part! {
    /// Names a workload.
    pub struct Workload {
        /// Its kind.
        pub kind: WorkloadKind,
        /// Its namespace.
        #[schemars(length(min = 1))]
        pub namespace: String,
        /// Its name.
        #[schemars(length(min = 1))]
        pub name: String,
        /// Has no effect.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub value: String,
    }
}

/// The kinds that a Reloader can list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "documenting them would turn the schema's enum into a union")]
pub enum WorkloadKind {
    DaemonSet,
    #[default]
    Deployment,
    StatefulSet,
}
