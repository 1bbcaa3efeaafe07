use fairlead_runtime::{Cached, Context, Error, QueueKey, View};
use k8s_openapi::api::core::v1::Namespace;
use kube::core::{PartialObjectMeta, Selector};

use crate::{
    ConfigKind, WorkloadKind,
    config::{self, Config},
    csi::{self, Rotation},
    workload::{self, Projected},
};

/// What the role looks at. The default is everything.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Scope {
    /// Unless empty, only these namespaces are watched, so the role needs no rights elsewhere.
    pub namespaces: Vec<String>,
    /// Namespaces that are left alone.
    pub ignored_namespaces: Vec<String>,
    /// The labels that a namespace must have.
    pub namespace_labels: Selector,
    /// The labels that a ConfigMap or Secret must have. One without them counts as missing.
    pub config_labels: Selector,
    /// Kinds that are not watched.
    pub ignored_configs: Vec<ConfigKind>,
    /// Kinds that are neither watched nor restarted.
    pub ignored_workloads: Vec<WorkloadKind>,
}

impl Scope {
    /// The namespaces to watch. `""` means all.
    pub(crate) fn watched_namespaces(&self) -> Vec<&str> {
        if self.namespaces.is_empty() {
            vec![""]
        } else {
            self.namespaces.iter().map(String::as_str).collect()
        }
    }

    pub(crate) fn config_kinds(&self) -> impl Iterator<Item = ConfigKind> {
        ConfigKind::ALL.into_iter().filter(|kind| !self.ignored_configs.contains(kind))
    }

    pub(crate) fn workload_kinds(&self) -> impl Iterator<Item = WorkloadKind> {
        WorkloadKind::ALL.into_iter().filter(|kind| !self.ignored_workloads.contains(kind))
    }

    /// Whether the workloads of this kind in this namespace are watched.
    pub(crate) fn is_watched(&self, kind: WorkloadKind, namespace: &str) -> bool {
        !self.ignored_workloads.contains(&kind)
            && self.watched_namespaces().iter().any(|watched| ["", namespace].contains(watched))
    }

    pub(crate) fn configs(&self, kind: ConfigKind, namespace: &str) -> View<Config> {
        self.narrow(namespace, config::view(kind).with_labels(self.config_labels.clone()))
    }

    pub(crate) fn rotations(&self, namespace: &str) -> View<Option<Rotation>> {
        self.narrow(namespace, csi::view())
    }

    pub(crate) fn workloads(&self, kind: WorkloadKind, namespace: &str) -> View<Projected> {
        self.narrow(namespace, workload::view(kind))
    }

    fn narrow<V: Cached>(&self, namespace: &str, view: View<V>) -> View<V> {
        if self.namespaces.is_empty() { view } else { view.in_namespace(namespace) }
    }

    pub(crate) fn selected_namespaces(&self) -> Option<View<()>> {
        let all = View::<PartialObjectMeta<Namespace>>::all();
        (!self.namespace_labels.selects_all())
            .then(|| all.with_labels(self.namespace_labels.clone()).project(drop))
    }

    /// Whether a watched namespace is served. The reconcile runs again when that changes.
    pub(crate) async fn serves_namespace(
        &self,
        namespace: &str,
        context: &Context<impl QueueKey>,
    ) -> Result<bool, Error> {
        if self.ignored_namespaces.iter().any(|ignored| ignored == namespace) {
            return Ok(false);
        }
        match self.selected_namespaces() {
            Some(selected) => Ok(context.follow(&selected, None, namespace).await?.is_some()),
            None => Ok(true),
        }
    }
}
