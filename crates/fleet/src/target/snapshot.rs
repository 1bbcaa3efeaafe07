//! Reads all that a target's health depends on.

use fairlead_health::{
    self as health, Deployed, Health, Inventory, Item, Kustomization, Observed, Pod, Pods, Repository,
    Revision, Snapshot, State, Workload,
};
use fairlead_runtime::{Error, View};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1 as core;
use kube::{
    api::ListParams,
    core::{ApiResource, GroupVersionKind},
    discovery::Scope,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Connection, field::Object, rights};
use crate::kinds::{self, Evidence};

const CONCURRENT_READS: usize = 8;

/// A snapshot, with the objects that it was made from.
pub(crate) struct Read {
    pub(crate) snapshot: Snapshot,
    /// The objects that its deployers have applied, as far as they could be read.
    pub(crate) applied: Vec<(Item, Value)>,
    /// A clause, if the object deploys to another cluster than this.
    pub(crate) misplaced: Option<String>,
}

impl Read {
    pub(crate) fn new(snapshot: Snapshot) -> Self {
        Self { snapshot, applied: Vec::new(), misplaced: None }
    }
}

/// The names of the active Pods of every workload in these snapshots.
pub(super) fn pod_names<'a>(snapshots: impl IntoIterator<Item = &'a Snapshot>) -> Vec<String> {
    let workloads = snapshots.into_iter().flat_map(Snapshot::workloads);
    let mut names = Vec::from_iter(
        workloads.flat_map(|(workload, pods)| workload.active_pods(pods)).map(|pod| pod.name.clone()),
    );
    names.sort();
    names
}

pub(super) fn kustomizations() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("kustomize.toolkit.fluxcd.io", "v1", "Kustomization"))
}

pub(super) fn helm_releases() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("helm.toolkit.fluxcd.io", "v2", "HelmRelease"))
}

impl Connection<'_> {
    /// An object that cannot be read is no error here, since another may still show a failure.
    pub(super) async fn snapshot(&self, object: &Object) -> Result<Read, Error> {
        let mut read = Read::new(Snapshot::NoStatus);
        let json = &object.json;
        read.snapshot = match object.kind().evidence(&object.target, json) {
            Evidence::Written => Snapshot::NoStatus,
            Evidence::Workload => Snapshot::Workload(self.observed(json, false).await),
            Evidence::Kustomization => Snapshot::Kustomization(Box::new(
                self.inventory(Kustomization::new(json), &mut read.applied).await,
            )),
            Evidence::OciRepository => self.repository(object, &mut read).await?,
            Evidence::Deployer(deployer) => {
                Snapshot::Deployer(Box::new(self.deployed(object, *deployer, &mut read).await?))
            }
            Evidence::Custom => {
                // Its health may rest on a script, which reads what it likes.
                self.note_unwatched();
                Snapshot::Deployer(Box::new(self.custom(object, &mut read).await?))
            }
        };
        Ok(read)
    }

    /// An artifact holds manifests or a chart, so HelmReleases are looked for only if no Kustomization uses it.
    async fn repository(&self, object: &Object, read: &mut Read) -> Result<Snapshot, Error> {
        let repository = Repository::new(&object.json);
        let namespace = self.namespace_of(&object.target);
        let uses_it = |source: &Value| {
            let is_same_namespace =
                source["namespace"].as_str().is_none_or(|other| other.is_empty() || other == namespace);
            source["kind"] == "OCIRepository" && source["name"] == repository.name && is_same_namespace
        };
        let mut inventories = Vec::new();
        for user in
            self.users(&kustomizations(), &namespace, |user| uses_it(&user["spec"]["sourceRef"])).await?
        {
            inventories.push(self.inventory(Kustomization::new(&user), &mut read.applied).await);
        }
        let mut releases: Vec<Deployed> = Vec::new();
        if inventories.is_empty() {
            for user in
                self.users(&helm_releases(), &namespace, |user| uses_it(&user["spec"]["chartRef"])).await?
            {
                let deployer = kinds::helm_release_deployer(
                    &user,
                    Some(repository.revision.as_deref().unwrap_or_default()),
                );
                releases.push(self.deployed(object, deployer, read).await?);
            }
        }
        Ok(Snapshot::Repository(repository, inventories, releases))
    }

    async fn users(
        &self,
        resource: &ApiResource,
        namespace: &str,
        is_user: impl Fn(&Value) -> bool,
    ) -> Result<Vec<Value>, Error> {
        let keep = |object: Value| Some(object).filter(&is_user);
        let users: Vec<Value> = match self.list(resource, namespace, ListParams::default(), keep).await {
            Err(error) if error.code() == Some(404) => Vec::new(),
            listed => listed?.into_iter().flatten().collect(),
        };
        for user in &users {
            self.watch(resource, namespace, kinds::text(&user["metadata"]["name"])).await;
        }
        Ok(users)
    }

    async fn inventory(&self, kustomization: Kustomization, applied: &mut Vec<(Item, Value)>) -> Inventory {
        let items = kustomization.inventory.iter().flatten().filter(|item| item.has_health());
        Inventory { objects: self.items(items.cloned().collect(), applied).await, kustomization }
    }

    /// Reads the items, and adds each object that could be read to `applied`.
    pub(super) async fn items(
        &self,
        items: Vec<Item>,
        applied: &mut Vec<(Item, Value)>,
    ) -> Vec<(Item, Observed)> {
        let reads: Vec<_> = items.into_iter().map(|item| self.item(item)).collect();
        let reads: Vec<_> = stream::iter(reads).buffered(CONCURRENT_READS).collect().await;
        let mut objects = Vec::new();
        for (item, observed, object) in reads {
            applied.extend(object.map(|object| (item.clone(), object)));
            objects.push((item, observed));
        }
        objects
    }

    async fn item(&self, item: Item) -> (Item, Observed, Option<Value>) {
        match item.workload_kind() {
            // A workload's status changes when its Pods fail. A cluster that is being updated is polled.
            Some(kind) if self.task.may_rest || self.is_verified() => {
                self.watch(&kind.resource(), &item.namespace, &item.name).await;
            }
            Some(_) => {}
            None => self.note_unwatched(),
        }
        match self.get_item(&item).await {
            Ok((Some(object), needs_status)) => {
                (item, self.observed(&object, needs_status).await, Some(object))
            }
            Ok((None, _)) => (item, Observed::Missing, None),
            Err(error) => (item, Observed::Unreadable(self.unreadable(&error)), None),
        }
    }

    /// The object, and whether its kind must have a status.
    pub(super) async fn get_item(&self, item: &Item) -> Result<(Option<Value>, bool), Error> {
        let (resource, capabilities) = self.context.cluster().discover(&item.kind).await?;
        let namespace = (capabilities.scope == Scope::Namespaced).then_some(&*item.namespace);
        let object = self.context.cluster().fetch(&View::of(resource), namespace, &item.name).await?;
        Ok((object, item.needs_status(&capabilities)))
    }

    async fn observed(&self, object: &Value, needs_status: bool) -> Observed {
        match Workload::new(object) {
            Some(workload) => {
                let pods = self.pods(&workload).await.map_err(|error| self.unreadable(&error));
                Observed::Workload(Box::new(workload), pods)
            }
            None if needs_status => Observed::Object(health::Object::new(object).needing_status()),
            None => Observed::Object(health::Object::new(object)),
        }
    }

    async fn pods(&self, workload: &Workload) -> Result<Pods, Error> {
        self.watch_pods(workload).await;
        let revisions = match workload.kind.needs_revisions() {
            true => self.revisions(workload).await?.into_iter().filter_map(Revision::new).collect(),
            false => Vec::new(),
        };
        let resource = ApiResource::erase::<core::Pod>(&());
        let pods = self
            .list(&resource, &workload.namespace, selected_by(workload), |pod: core::Pod| Pod::from(pod))
            .await?;
        let pods = Pods { revisions, pods };
        // A Pod that stays unready fails in time, and no watch shows that.
        if workload.active_pods(&pods).iter().any(|pod| !pod.is_ready) {
            self.note_unwatched();
        }
        Ok(pods)
    }

    /// The ReplicaSets or ControllerRevisions that the workload selects.
    pub(super) async fn revisions<K: DeserializeOwned>(&self, workload: &Workload) -> Result<Vec<K>, Error> {
        self.list(&workload.kind.revisions(), &workload.namespace, selected_by(workload), |revision| revision)
            .await
    }

    fn unreadable(&self, error: &Error) -> Health {
        match error.is_forbidden() {
            true => Health::new(State::Blocked, rights::explain_refusal(error, &self.task.account)),
            false => Health::new(State::Unknown, error.to_string()),
        }
    }
}

fn selected_by(workload: &Workload) -> ListParams {
    ListParams::default().labels_from(&workload.selector.clone().into())
}
