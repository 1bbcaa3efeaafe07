use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use kube::{
    Resource, ResourceExt,
    api::{Patch, PatchParams},
    core::Request,
};
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    follow::{Followed, Follows},
    router::Router,
    trigger::Resync,
};
use crate::{
    Cached, Cluster, Error, Event, Key, Reader, View,
    cache::{Subscription, raw},
    key::Name,
    merge_patch,
    queue::Priority,
};

/// What the passes of one controller in one cluster share.
pub(super) struct Surroundings {
    pub(super) cluster: Cluster,
    pub(super) component: String,
    pub(super) router: Arc<Router>,
    pub(super) resync: Arc<Resync>,
    pub(super) follows: Mutex<Follows>,
    /// Stores that a pass has read, kept so that the next pass does not list again.
    pub(super) read: Mutex<HashMap<usize, Subscription>>,
}

/// One pass of a reconciler over one object: where it runs, and its means to read and write.
#[derive(Clone)]
pub struct Context {
    key: Key,
    surroundings: Arc<Surroundings>,
    followed: Arc<Mutex<HashSet<Followed>>>,
}

impl Context {
    pub(super) fn new(key: Key, surroundings: Arc<Surroundings>) -> Self {
        Self { key, surroundings, followed: Arc::default() }
    }

    pub(super) fn drop_unused_follows(&self) {
        let kept = std::mem::take(&mut *self.followed.lock());
        self.surroundings.follows.lock().keep_only(&self.key, kept);
    }

    /// The object being reconciled.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// The cluster that it lives in.
    pub fn cluster(&self) -> &Cluster {
        &self.surroundings.cluster
    }

    /// Reads a view from the cache, which from then on keeps it for as long as the controller runs.
    /// Its changes wake nobody: for that, [watch](crate::ControllerBuilder::watches) or [follow](Self::follow).
    ///
    /// # Errors
    ///
    /// As for [`Store::fresh`](crate::Store::fresh).
    pub async fn read<V: Cached>(&self, view: &View<V>) -> Result<Reader<V>, Error> {
        let store = self.cluster().store(view);
        let keep = || store.listen(self.surroundings.resync.clone());
        self.surroundings.read.lock().entry(store.id()).or_insert_with(keep);
        store.fresh().await
    }

    /// Reads one object from the cache, and reconciles again when it changes, appears or goes.
    ///
    /// This lasts until a pass succeeds without asking for the object again. The view's watch runs only
    /// while something in it is followed, so it suits kinds that are known only at run time.
    ///
    /// # Errors
    ///
    /// As for [`Store::fresh`](crate::Store::fresh), or if the object does not decode. It is followed anyway.
    pub async fn follow<V: Cached>(
        &self,
        view: &View<V>,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<V>, Error> {
        let (store, name) = (self.cluster().store(view), Name::new(namespace, name));
        self.surroundings.follows.lock().add(&self.key, &store, &name, &self.surroundings.router);
        self.followed.lock().insert((store.id(), name.clone()));
        Ok(store.fresh().await?.get_named(&name)?)
    }

    /// A handle with which work that outlives this pass can have the object reconciled again.
    pub fn waker(&self) -> Waker {
        Waker { key: self.key.clone(), router: self.surroundings.router.clone() }
    }

    /// Makes the object's status equal to `status`, and returns the object as it is then.
    ///
    /// Nothing is sent if it is equal already. Fields that your type does not know are left as they are,
    /// except inside a list that has changed.
    ///
    /// # Errors
    ///
    /// A [conflict](Error::is_conflict) if `object` is outdated, so that a decision made on an old copy
    /// never overwrites a newer one. Passing it on with `?` retries on the new copy.
    pub async fn write_status<K>(&self, object: &K, status: &impl Serialize) -> Result<K, Error>
    where
        K: Resource<DynamicType = ()> + Clone + Serialize + DeserializeOwned,
    {
        let unfit = |_| Error::Invalid(format!("the status of {} cannot be written as JSON", K::kind(&())));
        let stored = serde_json::to_value(object).map_err(unfit)?;
        match merge_patch(&stored["status"], &serde_json::to_value(status).map_err(unfit)?) {
            Some(patch) => self.send(object, Some("status"), json!({ "status": patch })).await,
            None => Ok(object.clone()),
        }
    }

    /// Applies a JSON merge patch to the object, and returns it as it is then.
    ///
    /// # Errors
    ///
    /// A [conflict](Error::is_conflict) if `object` is outdated.
    pub async fn patch<K>(&self, object: &K, patch: Value) -> Result<K, Error>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        self.send(object, None, patch).await
    }

    /// Records a Kubernetes Event on the object. A repeat within ten minutes raises the count of the first.
    /// A failure is only logged.
    pub async fn record<K: Resource<DynamicType = ()>>(&self, object: &K, event: &Event) {
        self.cluster().record(&self.surroundings.component, object.object_ref(&()), event).await;
    }

    async fn send<K>(&self, object: &K, subresource: Option<&str>, mut patch: Value) -> Result<K, Error>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        let metadata =
            patch.as_object_mut().map(|patch| patch.entry("metadata").or_insert_with(|| json!({})));
        let (Some(Value::Object(metadata)), Some(version)) = (metadata, object.resource_version()) else {
            return Err(Error::Invalid("a patch must be a JSON object, for an object that was read".into()));
        };
        metadata.insert("resourceVersion".into(), version.into());

        let params =
            PatchParams { field_manager: Some(self.surroundings.component.clone()), ..Default::default() };
        let (name, patch) = (object.name_any(), Patch::Merge(patch));
        let request = Request::new(K::url_path(&(), object.meta().namespace.as_deref()));
        let request = match subresource {
            Some(subresource) => request.patch_subresource(subresource, &name, &params, &patch),
            None => request.patch(&name, &params, &patch),
        }?;
        let reply = self.cluster().open(request).await?.collect_bytes().await?;
        raw::decode(&reply)
            .map_err(|cause| Error::Invalid(format!("{} {name} cannot be read: {cause}", K::kind(&()))))
    }
}

/// Has one object reconciled again. See [`Context::waker`].
#[derive(Clone)]
pub struct Waker {
    key: Key,
    router: Arc<Router>,
}

impl Waker {
    /// Queues the object, unless its controller has stopped.
    pub fn wake(&self) {
        self.router.wake(self.key.clone(), Priority::Fresh);
    }
}
