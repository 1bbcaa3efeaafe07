//! Reads a Kustomization, its source and its objects.

use std::sync::{Arc, LazyLock};

use fairlead_api::kuberik::{HealthCheck, keys};
use fairlead_flux::Kind;
use fairlead_health::{
    Health, Inventory, Item, Kustomization, Object, Observed, Pod, Pods, Repository, Revision, State,
    Workload,
};
use fairlead_runtime::{Cached, Context, Error, Index, View};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1 as core;
use kube::{ResourceExt, discovery::Scope};
use serde_json::Value;

use super::reference;

/// Why something could not be read.
#[derive(Clone, Debug)]
pub(super) struct ReadError {
    pub(super) message: String,
    /// The fault is the API server's, and says nothing about the release.
    pub(super) transient: bool,
}

impl ReadError {
    fn permanent(message: String) -> Self {
        Self { message, transient: false }
    }

    fn from_error(error: &Error, prefix: &str) -> Self {
        Self { message: format!("{prefix}{error}"), transient: error.is_transient() }
    }
}

#[derive(Debug)]
pub(super) struct Observation {
    pub(super) inventory: Inventory,
    /// Set if a Rollout sets the source's tag.
    pub(super) source: Option<Repository>,
    /// The inventory entries that could not be read, each with its name as the status message lists it.
    pub(super) read_errors: Vec<(String, ReadError)>,
}

/// The cached part of an object in the inventory.
#[derive(Clone, PartialEq)]
enum InventoryObject {
    Workload(Box<Workload>),
    Object(Object),
}

pub(super) static KUSTOMIZATIONS: LazyLock<View<Arc<Kustomization>>> =
    LazyLock::new(|| Kind::Kustomization.view().project(|object| Arc::new(Kustomization::new(&object))));

/// All OCIRepositories. Each is `None` unless a Rollout sets its tag.
pub(super) static SOURCES: LazyLock<View<Option<Repository>>> = LazyLock::new(|| {
    Kind::OciRepository.view().project(|object: Value| {
        object["metadata"]["annotations"].get(keys::ROLLOUT).map(|_| Repository::new(&object))
    })
});

static PODS_BY_OWNER: Index<Pod> = Index::new(|pod: &Pod| vec![pod.owner.clone()]);
static REVISIONS_BY_OWNER: Index<Option<Revision>> = Index::new(|revision: &Option<Revision>| {
    revision.iter().map(|revision| revision.owner.clone()).collect()
});

pub(super) fn listed_name(item: &Item) -> String {
    format!("{}/{}", item.namespace, item.name)
}

/// Where the objects are read from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ReadFrom {
    /// The cache, whose watches also wake the check.
    Cache,
    Server,
}

pub(super) struct Observer<'a> {
    pub(super) context: &'a Context,
    pub(super) read_from: ReadFrom,
}

impl Observer<'_> {
    pub(super) async fn observe(&self, check: &HealthCheck) -> Result<Observation, ReadError> {
        let own_namespace = self.context.key().namespace().unwrap_or_default();
        let (namespace, name) =
            reference::kustomization(check.annotations(), own_namespace).map_err(ReadError::permanent)?;
        let kustomization = self.kustomization(namespace, name).await?;

        let mut source = None;
        if let Some((namespace, name)) = kustomization.repository() {
            let read = self.read(&SOURCES, Some(namespace), name).await;
            source = read
                .map_err(|error| ReadError::from_error(&error, "OCIRepository cannot be read: "))?
                .flatten();
        }
        let invalid = kustomization.inventory.iter().filter_map(|entry| entry.as_ref().err());
        let mut read_errors: Vec<_> = invalid
            .map(|error| (error.id.clone(), ReadError::permanent(format!("parse error: {error}"))))
            .collect();
        let items: Vec<_> =
            kustomization.inventory.iter().flatten().filter(|item| item.has_health()).collect();
        let reads: Vec<_> = items.iter().map(|item| self.object(item)).collect();
        let reads: Vec<_> = stream::iter(reads).buffered(8).collect().await;

        let mut objects = Vec::new();
        for (item, read) in items.into_iter().zip(reads) {
            let observed = read.unwrap_or_else(|error| {
                read_errors.push((listed_name(item), ReadError::from_error(&error, "get error: ")));
                Observed::Unreadable(Health::new(State::Unknown, error.to_string()))
            });
            objects.push((item.clone(), observed));
        }
        Ok(Observation {
            inventory: Inventory { kustomization: (*kustomization).clone(), objects },
            source,
            read_errors,
        })
    }

    async fn kustomization(&self, namespace: &str, name: &str) -> Result<Arc<Kustomization>, ReadError> {
        let read = match self.read(&KUSTOMIZATIONS, Some(namespace), name).await {
            // A missing Kustomization fails bakes, so confirm it with the API server: the cache may lag.
            Ok(None) => self.context.cluster().fetch(&KUSTOMIZATIONS, Some(namespace), name).await,
            read => read,
        };
        match read {
            Ok(Some(kustomization)) => Ok(kustomization),
            Ok(None) => Err(ReadError::permanent(format!(
                "Kustomization not found: there is none named {name:?} in namespace {namespace:?}"
            ))),
            Err(error) if error.is_transient() => {
                Err(ReadError::from_error(&error, "Kustomization pending: "))
            }
            Err(error) => Err(ReadError::from_error(&error, "Kustomization not found: ")),
        }
    }

    async fn object(&self, item: &Item) -> Result<Observed, Error> {
        let (resource, capabilities) = self.context.cluster().discover(&item.kind).await?;
        let namespace = (capabilities.scope == Scope::Namespaced).then_some(item.namespace.as_str());
        if namespace == Some("") {
            return Err(Error::Invalid(format!("a {} needs a namespace", item.kind.kind)));
        }
        let view = View::<Value>::of(resource).project(|object| match Workload::new(&object) {
            Some(workload) => InventoryObject::Workload(Box::new(workload)),
            None => InventoryObject::Object(Object::new(&object)),
        });
        Ok(match self.read(&view, namespace, &item.name).await? {
            None => Observed::Missing,
            Some(InventoryObject::Object(object)) => Observed::Object(object),
            Some(InventoryObject::Workload(workload)) => {
                let unreadable =
                    |error| Health::new(State::Unknown, format!("its Pods cannot be listed: {error}"));
                let pods = self.pods(&workload).await.map_err(unreadable);
                Observed::Workload(workload, pods)
            }
        })
    }

    /// Pods always come from the cache, so that the monitor never sees them go back in time.
    async fn pods(&self, workload: &Workload) -> Result<Pods, Error> {
        let mut revisions = Vec::new();
        if workload.kind.needs_revisions() {
            let view = View::of(workload.kind.revisions()).in_namespace(&workload.namespace);
            let reader = self.context.read(&view.project(Revision::new)).await?;
            revisions.extend(reader.lookup(&REVISIONS_BY_OWNER, &workload.uid).items.into_iter().flatten());
        }
        let view = View::<core::Pod>::all().in_namespace(&workload.namespace).project(Pod::from);
        let reader = self.context.read(&view).await?;
        let owners = revisions.iter().map(|revision| &revision.uid).chain([&workload.uid]);
        let pods = owners.flat_map(|owner| reader.lookup(&PODS_BY_OWNER, owner).items).collect();
        Ok(Pods { revisions, pods })
    }

    async fn read<V: Cached>(
        &self,
        view: &View<V>,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<V>, Error> {
        if self.read_from == ReadFrom::Cache {
            match self.context.follow(view, namespace, name).await {
                // The right to read one object does not imply the right to watch them all.
                Err(error) if matches!(error.code(), Some(403 | 405)) => {}
                outcome => return outcome,
            }
        }
        self.context.cluster().fetch_by_list(view, namespace, name).await
    }
}
