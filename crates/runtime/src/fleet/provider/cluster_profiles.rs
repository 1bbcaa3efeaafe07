use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    Resource,
    core::{ApiResource, DynamicObject, GroupVersionKind},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Candidate, CredentialPlugins, Provider};
use crate::{Context, Failure, Right, View, kubeconfig};

/// Provides one member for each `ClusterProfile` (`multicluster.x-k8s.io/v1alpha1`) of a namespace, with that object's
/// name and labels. The provider needs the rights to list and watch ClusterProfiles.
///
/// A profile holds no credentials. They come from the first plugin whose name the profile lists in
/// `status.accessProviders`, or else in `status.credentialProviders`. Whoever writes a profile chooses the server that
/// those credentials are sent to.
#[derive(Clone, Debug)]
#[must_use]
pub struct ClusterProfiles {
    namespace: String,
    plugins: CredentialPlugins,
}

/// Only the fields of a profile that matter, so that its conditions and properties trigger no reconcile.
#[derive(PartialEq)]
struct Profile {
    reference: ObjectReference,
    labels: BTreeMap<String, String>,
    providers: Vec<AccessProvider>,
}

#[derive(PartialEq, Deserialize)]
struct AccessProvider {
    name: String,
    /// The server's settings, in the format of a kubeconfig's `cluster`.
    #[serde(default)]
    cluster: Value,
}

fn resource() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("multicluster.x-k8s.io", "v1alpha1", "ClusterProfile"))
}

impl Profile {
    fn new(object: DynamicObject) -> Arc<Self> {
        let listed = |field: &str| object.data["status"][field].as_array().into_iter().flatten();
        let providers = listed("accessProviders").chain(listed("credentialProviders"));
        Arc::new(Self {
            reference: ObjectReference { resource_version: None, ..object.object_ref(&resource()) },
            providers: providers.filter_map(|provider| AccessProvider::deserialize(provider).ok()).collect(),
            labels: object.metadata.labels.unwrap_or_default(),
        })
    }
}

impl ClusterProfiles {
    /// Looks in one namespace.
    pub fn in_namespace(namespace: &str, plugins: CredentialPlugins) -> Self {
        Self { namespace: namespace.to_owned(), plugins }
    }

    fn candidate(&self, profile: &Profile) -> Candidate {
        let name = profile.reference.name.clone().unwrap_or_default();
        let provider_for = |plugin| profile.providers.iter().find(|provider| provider.name == plugin);
        match self.plugins.names().find_map(provider_for) {
            Some(provider) => {
                Candidate::new(name, kubeconfig::for_cluster_and_user(&provider.cluster, &json!({})))
                    .with_plugin(&self.plugins, &provider.name)
            }
            None => {
                let offered =
                    Vec::from_iter(profile.providers.iter().map(|provider| &*provider.name)).join(", ");
                let listed = self.plugins.describe();
                let problem = format!(
                    "its ClusterProfile has the access providers [{offered}], and {listed}; list one of them"
                );
                Candidate::broken(name, problem)
            }
        }
    }
}

impl Provider for ClusterProfiles {
    fn rights(&self) -> Vec<Right> {
        vec![Right::to_watch(&View::<()>::of(resource()).in_namespace(&self.namespace))]
    }

    async fn list(&mut self, found: &mut Vec<Candidate>, context: &Context<()>) -> Result<(), Failure> {
        let view = View::of(resource()).in_namespace(&self.namespace).project(Profile::new);
        let profiles = context.follow_all(&view).await?.list(None);
        for profile in &profiles.items {
            found.push(
                self.candidate(profile)
                    .with_labels(profile.labels.clone())
                    .events_on(profile.reference.clone()),
            );
        }
        profiles.undecodable.into_iter().next().map_or(Ok(()), |profile| Err(profile.into()))
    }
}
