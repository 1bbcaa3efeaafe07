use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::{ObjectReference, Secret};
use kube::{
    ResourceExt,
    core::{ApiResource, DynamicObject, GroupVersionKind},
};

use super::{Candidate, Provider};
use crate::{Context, Error, Failure, Listing, Right, View};

const SECRET_SUFFIX: &str = "-kubeconfig";
const SECRET_KEY: &str = "value";

/// Provides one member for each Cluster API `Cluster` whose control plane is initialized. The member is named
/// `NAMESPACE/NAME`, and has the Cluster's labels. The provider needs the rights to list and watch Clusters, and
/// Secrets in their namespaces.
///
/// The kubeconfig is the key `value` of the Secret `NAME-kubeconfig`, which is watched too. The content of other
/// Secrets is not cached. While Cluster API is not installed there are no members.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ClusterApi {
    namespace: Option<String>,
    name: Option<String>,
    trusted: bool,
    takes_uninitialized: bool,
    skips_paused: bool,
}

/// Only the fields of a Cluster that matter, so that most status changes trigger no reconcile.
#[derive(PartialEq)]
struct ClusterSummary {
    reference: ObjectReference,
    labels: BTreeMap<String, String>,
    is_initialized: bool,
    is_paused: bool,
}

impl ClusterApi {
    /// Looks in all namespaces.
    pub fn new() -> Self {
        Self::default()
    }

    /// Looks in one namespace.
    pub fn in_namespace(namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..Self::default() }
    }

    /// Watches only this Cluster and its Secret.
    pub fn named(namespace: &str, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..Self::in_namespace(namespace) }
    }

    /// As for [`KubeconfigSecrets::trusted`](super::KubeconfigSecrets::trusted).
    pub fn trusted(mut self, trusted: bool) -> Self {
        self.trusted = trusted;
        self
    }

    /// Also takes the Clusters whose control plane is not initialized. Such a member is unhealthy until its control
    /// plane is up.
    pub fn with_uninitialized(mut self) -> Self {
        self.takes_uninitialized = true;
        self
    }

    /// Leaves out the Clusters that have `spec.paused`.
    pub fn without_paused(mut self) -> Self {
        self.skips_paused = true;
        self
    }

    /// The versions of `Cluster` that the provider can read. It uses the first that is served.
    pub fn resources() -> [ApiResource; 2] {
        ["v1beta2", "v1beta1"].map(|version| {
            ApiResource::from_gvk(&GroupVersionKind::gvk("cluster.x-k8s.io", version, "Cluster"))
        })
    }

    /// The name of the Secret with this Cluster's kubeconfig, and its key there.
    pub fn kubeconfig_secret(cluster: &str) -> (String, &'static str) {
        (format!("{cluster}{SECRET_SUFFIX}"), SECRET_KEY)
    }

    /// The objects of a kind in the provider's namespace, or in all namespaces if it has none.
    fn view(&self, resource: ApiResource) -> View<DynamicObject> {
        match &self.namespace {
            Some(namespace) => View::of(resource).in_namespace(namespace),
            None => View::of(resource),
        }
    }

    async fn clusters(&self, context: &Context<()>) -> Result<Option<Listing<Arc<ClusterSummary>>>, Error> {
        for resource in Self::resources() {
            let mut view = self.view(resource);
            if let Some(name) = &self.name {
                view = view.named(name);
            }
            match context.follow_all(&view.project(ClusterSummary::new)).await {
                Err(Error::NotServed(_)) => {}
                clusters => return Ok(Some(clusters?.list(None))),
            }
        }
        Ok(None)
    }

    /// If a namespace's Secrets cannot be read, only that namespace's members are broken.
    async fn candidate(&self, cluster: &ObjectReference, context: &Context<()>) -> Candidate {
        let namespace = cluster.namespace.as_deref().unwrap_or_default();
        let name = cluster.name.as_deref().unwrap_or_default();
        let member = format!("{namespace}/{name}");
        let (secret, key) = Self::kubeconfig_secret(name);
        let mut secrets = View::<Secret>::all().in_namespace(namespace);
        if self.name.is_some() {
            secrets = secrets.named(&secret);
        }
        match context
            .follow(&secrets.project(kubeconfig), Some(namespace), &secret)
            .await
            .map(Option::flatten)
        {
            Ok(Some(kubeconfig)) => Candidate::new(member, kubeconfig).trusted(self.trusted),
            Ok(None) => Candidate::broken(
                member,
                format!(
                    "the Secret {namespace}/{secret} must exist, with a kubeconfig under the key {key:?}"
                ),
            ),
            Err(error) => Candidate::broken(member, error.to_string()),
        }
    }
}

impl ClusterSummary {
    fn new(cluster: DynamicObject) -> Arc<Self> {
        let status = &cluster.data["status"];
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        // `v1beta1` has only the condition.
        let is_initialized = status["initialization"]["controlPlaneInitialized"] == true
            || conditions
                .any(|found| found["type"] == "ControlPlaneInitialized" && found["status"] == "True");
        let types = cluster.types.unwrap_or_default();
        let reference = ObjectReference {
            api_version: Some(types.api_version),
            kind: Some(types.kind),
            namespace: cluster.metadata.namespace,
            name: cluster.metadata.name,
            uid: cluster.metadata.uid,
            ..ObjectReference::default()
        };
        let labels = cluster.metadata.labels.unwrap_or_default();
        Arc::new(Self {
            reference,
            labels,
            is_initialized,
            is_paused: cluster.data["spec"]["paused"] == true,
        })
    }
}

fn kubeconfig(secret: Secret) -> Option<Arc<[u8]>> {
    secret.name_any().ends_with(SECRET_SUFFIX).then_some(secret.data?.remove(SECRET_KEY)?.0.into())
}

impl Provider for ClusterApi {
    fn rights(&self) -> Vec<Right> {
        let kinds = Self::resources().into_iter().chain([ApiResource::erase::<Secret>(&())]);
        kinds.map(|kind| Right::to_watch(&self.view(kind))).collect()
    }

    async fn list(&mut self, found: &mut Vec<Candidate>, context: &Context<()>) -> Result<(), Failure> {
        let Some(clusters) = self.clusters(context).await? else { return Ok(()) };
        for cluster in &clusters.items {
            if (cluster.is_initialized || self.takes_uninitialized)
                && !(cluster.is_paused && self.skips_paused)
            {
                let candidate = self.candidate(&cluster.reference, context).await;
                found
                    .push(candidate.with_labels(cluster.labels.clone()).events_on(cluster.reference.clone()));
            }
        }
        clusters.undecodable.into_iter().next().map_or(Ok(()), |cluster| Err(cluster.into()))
    }
}
