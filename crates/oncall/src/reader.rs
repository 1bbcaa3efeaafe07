//! Reads the objects of one kind, with a list request or from a watch, and reports what could not be read.

use std::{fmt::Debug, sync::Arc};

use fairlead_runtime::{Cluster, Error, Listing, Store, View};
use kube::{
    Resource, ResourceExt,
    api::ListParams,
    core::{ApiResource, DynamicObject},
};
use serde::de::DeserializeOwned;

use crate::advice;

/// Reads the objects of one kind.
pub struct KindReader<K: 'static> {
    cluster: Cluster,
    resource: ApiResource,
    namespace: Option<String>,
    labels: kube::core::Selector,
    /// Without a store, each read is a list request, which needs no `watch` permission.
    store: Option<Store<Arc<K>>>,
    served: tokio::sync::OnceCell<bool>,
}

/// How objects are read.
#[derive(Clone, Copy, PartialEq)]
pub enum ReadMode {
    /// With a list request for each read.
    List,
    /// From a watch.
    Watch,
}

impl KindReader<DynamicObject> {
    /// Reads a kind that has no Rust type, from one namespace or from all.
    pub fn dynamic(
        resource: ApiResource,
        cluster: &Cluster,
        namespace: Option<&str>,
        mode: ReadMode,
    ) -> Self {
        Self::with_labels(resource, cluster, namespace, Default::default(), mode)
    }
}

impl<K: Resource + Clone + Debug + PartialEq + DeserializeOwned + Send + Sync + 'static> KindReader<K> {
    /// Reads from one namespace, or from all if `namespace` is `None`.
    pub fn new(cluster: &Cluster, namespace: Option<&str>, mode: ReadMode) -> Self
    where
        K: Resource<DynamicType = ()>,
    {
        Self::with_labels(ApiResource::erase::<K>(&()), cluster, namespace, Default::default(), mode)
    }

    /// Reads only the objects with these labels.
    pub fn with_labels(
        resource: ApiResource,
        cluster: &Cluster,
        namespace: Option<&str>,
        labels: kube::core::Selector,
        mode: ReadMode,
    ) -> Self {
        let view = View::<K>::of(resource.clone()).with_labels(labels.clone());
        let view = namespace.into_iter().fold(view, View::in_namespace);
        let store = (mode == ReadMode::Watch).then(|| cluster.store(&view.project(Arc::new)));
        Self {
            cluster: cluster.clone(),
            resource,
            namespace: namespace.map(str::to_owned),
            labels,
            store,
            served: Default::default(),
        }
    }

    /// Returns `None` if the kind cannot be read at all. Failures are added to `errors`. A kind that is not installed
    /// is not a failure.
    pub async fn read(&self, errors: &mut Vec<ReadError>) -> Option<Vec<Arc<K>>> {
        match self.list().await {
            Ok((items, unreadable)) => {
                errors.extend(unreadable);
                return Some(items);
            }
            Err(Error::NotServed(_)) => {}
            // RBAC answers 403 even for a kind that is not installed.
            Err(error) if error.is_not_found() || (error.is_forbidden() && !self.is_served().await) => {}
            Err(error) => errors.push(ReadError {
                text: advice::explain(&error),
                is_transient: error.is_transient(),
                is_forbidden: error.is_forbidden(),
                object: None,
            }),
        }
        None
    }

    async fn is_served(&self) -> bool {
        let discover =
            async || match self.cluster.client().list_api_group_resources(&self.resource.api_version).await {
                Err(kube::Error::Api(status)) => status.code != 404,
                _ => true,
            };
        *self.served.get_or_init(discover).await
    }

    fn undecodable(&self, namespace: Option<&str>, text: String) -> ReadError {
        let object = (self.resource.kind.clone(), namespace.unwrap_or_default().to_owned());
        ReadError { text, object: Some(object), ..ReadError::default() }
    }

    async fn list(&self) -> Result<(Vec<Arc<K>>, Vec<ReadError>), Error> {
        if let Some(store) = &self.store {
            let Listing { items, undecodable, .. } = store.fresh().await?.list(None);
            return Ok((
                items,
                undecodable
                    .iter()
                    .map(|one| self.undecodable(one.key().namespace(), one.to_string()))
                    .collect(),
            ));
        }
        let api = match &self.namespace {
            Some(namespace) => {
                kube::Api::<DynamicObject>::namespaced_with(self.cluster.client(), namespace, &self.resource)
            }
            None => kube::Api::all_with(self.cluster.client(), &self.resource),
        };
        let mut items = Vec::new();
        let mut unreadable = Vec::new();
        for object in api.list(&ListParams::default().labels_from(&self.labels)).await? {
            match serde_path_to_error::deserialize(serde_json::json!(object)) {
                Ok(item) => items.push(Arc::new(item)),
                Err(error) => {
                    let text = format!(
                        "{} {} cannot be read at {}",
                        self.resource.kind,
                        object.name_any(),
                        error.path()
                    );
                    unreadable.push(self.undecodable(object.metadata.namespace.as_deref(), text));
                }
            }
        }
        Ok((items, unreadable))
    }
}

/// A kind or an object that could not be read.
#[derive(Clone, Debug, Default, PartialEq, thiserror::Error)]
#[error("{text}")]
pub struct ReadError {
    /// What is missing, with the remedy.
    pub text: String,
    /// Whether another attempt may succeed.
    pub is_transient: bool,
    /// Whether a right is missing.
    pub is_forbidden: bool,
    /// The object's kind and namespace, if the error is about a single object.
    pub object: Option<(String, String)>,
}

/// Fails with the first error, if any. Use it where incomplete output would mislead.
pub fn ensure_complete(errors: Vec<ReadError>) -> Result<(), ReadError> {
    errors.into_iter().next().map_or(Ok(()), Err)
}
