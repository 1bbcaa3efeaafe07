//! Objects of which only the name and labels matter.

use std::sync::LazyLock;

use fairlead_api::kuberik::Rollout;
use fairlead_evaluate::labels::Labels;
use fairlead_runtime::{Context, Error, View};
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Resource, ResourceExt,
    core::{ApiResource, PartialObjectMeta},
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Labelled {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) labels: Labels,
}

impl Labelled {
    pub(crate) fn of(object: &impl Resource) -> Self {
        Self {
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any(),
            labels: object.labels().clone(),
        }
    }
}

pub(crate) static NAMESPACES: LazyLock<View<Labelled>> = LazyLock::new(|| {
    View::<PartialObjectMeta<Namespace>>::all().project(|namespace| Labelled::of(&namespace))
});

/// Shares the watch of whole Rollouts but decodes only metadata, so an unreadable Rollout keeps its gates.
pub(crate) static ROLLOUTS: LazyLock<View<Labelled>> = LazyLock::new(|| {
    View::<PartialObjectMeta<Rollout>>::of(ApiResource::erase::<Rollout>(&()))
        .project(|rollout| Labelled::of(&rollout))
});

/// A namespace's labels. Its contents can reach the cache before it does, so a miss asks the server.
pub(crate) async fn namespace_labels(context: &Context, name: &str) -> Result<Labels, Error> {
    let namespace = match context.read(&NAMESPACES).await?.get(None, name)? {
        None => context.cluster().fetch(&NAMESPACES, None, name).await?,
        cached => cached,
    };
    Ok(namespace.map(|namespace| namespace.labels).unwrap_or_default())
}
