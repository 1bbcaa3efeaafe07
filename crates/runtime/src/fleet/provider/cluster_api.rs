use std::sync::Arc;

use k8s_openapi::api::core::v1::{ObjectReference, Secret};
use kube::{
    Resource, ResourceExt,
    core::{ApiResource, DynamicObject, GroupVersionKind},
};

use super::{Candidate, Provider};
use crate::{Cached, Context, Error, Failure, View};

const SECRET_SUFFIX: &str = "-kubeconfig";

/// One member, named `NAMESPACE/NAME`, for each Cluster API `Cluster` (`v1beta2`) whose control plane is
/// initialized. It needs the rights to list and watch Clusters and Secrets.
///
/// The kubeconfig is the key `value` of the Secret `NAME-kubeconfig`, which is watched too. Nothing is kept
/// of other Secrets. While Cluster API is not installed there are no members.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ClusterApi {
    namespace: Option<String>,
    trusted: bool,
}

impl ClusterApi {
    /// Looks in all namespaces.
    pub fn new() -> Self {
        Self::default()
    }

    /// Looks in one namespace.
    pub fn in_namespace(namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), trusted: false }
    }

    /// As for [`KubeconfigSecrets::trusted`](super::KubeconfigSecrets::trusted).
    pub fn trusted(mut self, trusted: bool) -> Self {
        self.trusted = trusted;
        self
    }

    fn scoped<V: Cached>(&self, view: View<V>) -> View<V> {
        self.namespace.iter().fold(view, |view, namespace| view.in_namespace(namespace))
    }
}

fn resource() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("cluster.x-k8s.io", "v1beta2", "Cluster"))
}

fn if_initialized(cluster: DynamicObject) -> Option<ObjectReference> {
    (cluster.data["status"]["initialization"]["controlPlaneInitialized"] == true)
        .then(|| ObjectReference { resource_version: None, ..cluster.object_ref(&resource()) })
}

fn kubeconfig(secret: Secret) -> Option<Arc<[u8]>> {
    secret.name_any().ends_with(SECRET_SUFFIX).then_some(secret.data?.remove("value")?.0.into())
}

impl Provider for ClusterApi {
    async fn list(&mut self, found: &mut Vec<Candidate>, context: &Context<()>) -> Result<(), Failure> {
        let clusters = self.scoped(View::of(resource()).project(if_initialized));
        let secrets = self.scoped(View::<Secret>::all().project(kubeconfig));
        let clusters = match context.follow_all(&clusters).await {
            Err(Error::NotServed(_)) => return Ok(()),
            clusters => clusters?.list(None),
        };
        for cluster in clusters.items.into_iter().flatten() {
            let namespace = cluster.namespace.as_deref().unwrap_or_default();
            let name = cluster.name.as_deref().unwrap_or_default();
            let (member, secret) = (format!("{namespace}/{name}"), format!("{name}{SECRET_SUFFIX}"));
            let candidate = match context.follow(&secrets, Some(namespace), &secret).await?.flatten() {
                Some(kubeconfig) => Candidate::new(member, kubeconfig).trusted(self.trusted),
                None => Candidate::broken(
                    member,
                    format!(
                        "the Secret {namespace}/{secret} must exist, with a kubeconfig under the key \"value\""
                    ),
                ),
            };
            found.push(candidate.events_on(cluster));
        }
        clusters.undecodable.into_iter().next().map_or(Ok(()), |cluster| Err(cluster.into()))
    }
}
