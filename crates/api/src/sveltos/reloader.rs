use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Report, ReportStatus, ReportedCluster};

super::spec! {
    /// Lists workloads that are to restart when their ConfigMaps or Secrets change.
    #[kube(kind = "Reloader", root = "ReloaderDefinition")]
    ReloaderDefinition: pub struct ReloaderSpec {
        /// The workloads to restart when their ConfigMaps or Secrets change.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub reloader_info: Vec<Workload>,
    }
}

super::spec! {
    /// The workloads to restart because one ConfigMap or Secret has changed.
    #[kube(kind = "ReloaderReport", root = "ReloaderReportDefinition", namespaced, status = "ReportStatus")]
    ReloaderReportDefinition: pub struct ReloaderReportSpec {
        /// The cluster that the report is about.
        #[serde(flatten)]
        pub cluster: ReportedCluster,
        /// The workloads to restart.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub resources_to_reload: Vec<Workload>,
    }
}

crate::schema_structs! {
    /// Names a workload.
    #[derive(Eq, PartialOrd, Ord)]
    pub struct Workload {
        /// The workload's kind.
        pub kind: WorkloadKind,
        /// The workload's namespace.
        #[schemars(length(min = 1))]
        pub namespace: String,
        /// The workload's name.
        #[schemars(length(min = 1))]
        pub name: String,
        /// Has no effect.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub value: String,
    }
}

/// The kinds that a Reloader can list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "documenting them would turn the schema's enum into a union")]
pub enum WorkloadKind {
    DaemonSet,
    #[default]
    Deployment,
    StatefulSet,
}

/// The ConfigMap or Secret that a ReloaderReport is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChangedObject {
    /// `ConfigMap` or `Secret`. It is in lower case if it was read from a report.
    pub kind: String,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

impl ChangedObject {
    /// Reads the object's kind, namespace and name from a report's annotations. A missing one is empty.
    pub fn from_report(report: &Report<ReloaderReportSpec>) -> Self {
        let annotations = report.metadata.annotations.as_ref();
        let [kind, namespace, name] =
            Self::keys().map(|key| annotations.and_then(|all| all.get(&key)).cloned().unwrap_or_default());
        Self { kind, namespace, name }
    }

    /// The annotations that name the object on a report.
    pub fn annotations(&self) -> BTreeMap<String, String> {
        Self::keys()
            .into_iter()
            .zip([self.kind.to_lowercase(), self.namespace.clone(), self.name.clone()])
            .collect()
    }

    fn keys() -> [String; 3] {
        ["kind", "namespace", "name"].map(|part| format!("reloaderreport.projectsveltos.io/resource-{part}"))
    }
}
