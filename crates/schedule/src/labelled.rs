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

/// An object's name and labels, which is all that a selector needs.
#[derive(Clone, Debug, PartialEq)]
pub struct Labelled {
    /// The object's namespace, or empty if it is cluster-scoped.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The object's labels.
    pub labels: Labels,
}

impl Labelled {
    /// Copies the name and labels from the object's metadata.
    pub fn from_object(object: &impl Resource) -> Self {
        Self {
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any(),
            labels: object.labels().clone(),
        }
    }
}

/// All Namespaces.
pub static NAMESPACES: LazyLock<View<Labelled>> = LazyLock::new(|| {
    View::<PartialObjectMeta<Namespace>>::all().project(|namespace| Labelled::from_object(&namespace))
});

/// All Rollouts. The view shares the watch of whole Rollouts but decodes only metadata, so a Rollout that does not
/// decode keeps its gates.
pub static ROLLOUTS: LazyLock<View<Labelled>> = LazyLock::new(|| {
    View::<PartialObjectMeta<Rollout>>::of(ApiResource::erase::<Rollout>(&()))
        .project(|rollout| Labelled::from_object(&rollout))
});

/// A namespace's labels. Objects in a namespace can reach the cache before the Namespace does, so a miss asks the
/// server.
pub async fn namespace_labels(context: &Context, name: &str) -> Result<Labels, Error> {
    let namespace = match context.read(&NAMESPACES).await?.get(None, name)? {
        None => context.cluster().fetch(&NAMESPACES, None, name).await?,
        cached => cached,
    };
    Ok(namespace.map(|namespace| namespace.labels).unwrap_or_default())
}
