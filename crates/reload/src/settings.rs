use std::{collections::BTreeMap, time::Duration};

use crate::Scope;

/// How workloads are restarted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The namespace of the ledger.
    pub namespace: String,
    /// Which namespaces, kinds and objects are watched.
    pub scope: Scope,
    /// How a pod template is changed.
    pub strategy: Strategy,
    /// Whether a workload without an `auto` annotation counts as having one. Jobs and CronJobs never do.
    pub reloads_all: bool,
    /// Whether the creation of an object restarts its users.
    pub on_create: bool,
    /// Whether the deletion of an object restarts its users.
    pub on_delete: bool,
    /// How long a restart waits for another change.
    pub delay: Duration,
    /// The least time between two restarts.
    pub spacing: Duration,
    /// Other names for stakater's annotations, by their usual names. They hold for the whole process.
    pub renamed_annotations: BTreeMap<&'static str, String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            namespace: "fairlead".into(),
            scope: Scope::default(),
            strategy: Strategy::EnvVars,
            reloads_all: false,
            on_create: false,
            on_delete: false,
            delay: Duration::from_secs(2),
            spacing: Duration::from_millis(100),
            renamed_annotations: BTreeMap::new(),
        }
    }
}

/// How a pod template is changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// A variable for each object, in the container that uses it.
    EnvVars,
    /// One annotation.
    Annotations,
}
