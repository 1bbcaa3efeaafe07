//! Writes that carry a resourceVersion, so that a write based on a stale read fails.

use std::time::Duration;

use http_body_util::BodyExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
    core::ObjectMeta,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Context, QueueKey};
use crate::{Backoff, Cached, Error, View, key::Name, merge_patch, names::fingerprint, patch::is_subset};

/// Conflicts are retried quickly, since each try reads from the API server and not from the cache.
const CONFLICT_BACKOFF: Backoff =
    Backoff::doubling(Duration::from_millis(10), Duration::from_secs(1)).attempts(5);

/// No object has this version, so an apply with this version can only create.
pub(crate) const NO_VERSION: &str = "1";

pub(crate) fn to_json(value: &impl Serialize) -> Result<Value, Error> {
    serde_json::to_value(value).map_err(|_| Error::Invalid("an object cannot be written as JSON".into()))
}

impl<K: QueueKey> Context<K> {
    /// Makes the object's status equal to `status`, and returns the updated object.
    ///
    /// Nothing is sent if the status is already equal. Fields that your type does not know are left as they are, except
    /// inside a list that has changed.
    ///
    /// # Errors
    ///
    /// A [conflict](Error::is_conflict) if `object` is outdated, so that a decision made on an old copy never
    /// overwrites a newer one. Return the error with `?`, and the pass is retried on the new copy.
    pub async fn write_status<T>(&self, object: &T, status: &impl Serialize) -> Result<T, Error>
    where
        T: Cached + Resource<DynamicType = ()> + Serialize + DeserializeOwned,
    {
        match merge_patch(&to_json(object)?["status"], &to_json(status)?) {
            Some(patch) => {
                self.send_patch(&View::all(), object, Some("status"), json!({ "status": patch })).await
            }
            None => Ok(object.clone()),
        }
    }

    /// Applies a JSON merge patch to the object, and returns the updated object.
    ///
    /// # Errors
    ///
    /// A [conflict](Error::is_conflict) if `object` is outdated.
    pub async fn patch<T>(&self, object: &T, patch: Value) -> Result<T, Error>
    where
        T: Cached + Resource<DynamicType = ()> + DeserializeOwned,
    {
        self.send_patch(&View::all(), object, None, patch).await
    }

    /// Writes what `edit` changes outside the status, if anything, and returns the updated object.
    ///
    /// After a conflict, the object is read from the API server and edited again, up to five tries in all. So `edit`
    /// must decide from the copy that it is given.
    ///
    /// # Errors
    ///
    /// The last conflict, or [not found](Error::is_not_found) if the object has been deleted or replaced.
    pub async fn update<T>(&self, object: &T, edit: impl Fn(&mut T)) -> Result<T, Error>
    where
        T: Cached + Resource<DynamicType = ()> + Serialize + DeserializeOwned,
    {
        let patch = |object: &T| {
            let mut patch = patch_from_edit(object, &edit)?;
            patch.remove("status");
            Ok((!patch.is_empty()).then_some(patch.into()))
        };
        self.patch_with_retry(&View::all(), object, None, patch).await
    }

    /// As [`update`](Self::update), for what `edit` changes in the status.
    ///
    /// # Errors
    ///
    /// As for [`update`](Self::update).
    pub async fn update_status<T>(&self, object: &T, edit: impl Fn(&mut T)) -> Result<T, Error>
    where
        T: Cached + Resource<DynamicType = ()> + Serialize + DeserializeOwned,
    {
        let patch = |object: &T| {
            Ok(patch_from_edit(object, &edit)?.remove("status").map(|status| json!({ "status": status })))
        };
        self.patch_with_retry(&View::all(), object, Some("status"), patch).await
    }

    /// Deletes the object. An object that is already gone is not an error.
    ///
    /// # Errors
    ///
    /// A [conflict](Error::is_conflict) if `object` is outdated.
    pub async fn delete<T>(&self, object: &T) -> Result<(), Error>
    where
        T: Cached + Resource<DynamicType = ()> + DeserializeOwned,
    {
        let params = DeleteParams::default()
            .preconditions(Preconditions { uid: object.uid(), resource_version: object.resource_version() });
        let request = View::<T>::all().scope().request(object.meta().namespace.as_deref());
        match self.cluster().open(request.delete(&object.name_any(), &params)?).await {
            Err(error) if error.is_not_found() => Ok(()),
            reply => Ok(reply?.collect().await.map(drop)?),
        }
    }

    /// Creates a namespace, unless it exists.
    ///
    /// # Errors
    ///
    /// If the request fails. The right to create namespaces is needed even if the namespace exists.
    pub async fn ensure_namespace(&self, name: &str) -> Result<(), Error> {
        let metadata = ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() };
        let params = PostParams { field_manager: Some(self.component().to_owned()), dry_run: false };
        let namespace = Namespace { metadata, ..Namespace::default() };
        match Api::all(self.cluster().client()).create(&params, &namespace).await.map_err(Error::from) {
            Err(error) if !error.is_already_exists() => Err(error),
            _ => Ok(()),
        }
    }

    /// Creates or updates a child in the owner's own cluster, with a controller owner reference, and returns the stored
    /// child. A namespaced child without a namespace gets the owner's. See also
    /// [`owns`](crate::ControllerBuilder::owns).
    ///
    /// The child is first read from the API server. If the stored child differs, `child` is written by a forced
    /// server-side apply, which takes ownership of the fields that `child` sets. The annotation `fairlead.dev/applied`
    /// is a fingerprint of what was applied.
    ///
    /// # Errors
    ///
    /// If the child has no name, or an object of that name exists that this owner does not control.
    pub async fn apply_child<C>(
        &self,
        owner: &impl Resource<DynamicType = ()>,
        mut child: C,
    ) -> Result<C, Error>
    where
        C: Cached + Resource<DynamicType = ()> + Serialize + DeserializeOwned,
    {
        let view = View::<C>::all();
        let metadata = child.meta_mut();
        metadata.namespace = metadata.namespace.take().or(owner.namespace());
        let (Some(name), Some(reference)) = (metadata.name.clone(), owner.controller_owner_ref(&())) else {
            return Err(Error::Invalid(
                "a child needs a name, and an owner that was read from the cluster".into(),
            ));
        };
        let stored = self.cluster().fetch(&view, metadata.namespace.as_deref(), &name).await?;
        let is_ours = |stored: &C| {
            stored.owner_references().iter().any(|o| o.controller == Some(true) && o.uid == reference.uid)
        };
        if stored.as_ref().is_some_and(|stored| !is_ours(stored)) {
            return Err(Error::Invalid(format!(
                "{} {name} belongs to someone else; remove or rename it",
                C::kind(&())
            )));
        }
        metadata.owner_references = Some(vec![reference]);
        let request = view.scope().request(metadata.namespace.as_deref());
        let mut wanted = to_json(&child)?;
        wanted.sort_all_objects();
        wanted["metadata"]["annotations"]["fairlead.dev/applied"] =
            fingerprint(&[&wanted.to_string()]).into();
        // An apply that changes nothing may still give a new version, and so wake the owner again.
        if let Some(stored) = &stored
            && is_subset(&wanted, &to_json(stored)?)
        {
            return Ok(stored.clone());
        }
        wanted["metadata"]["resourceVersion"] =
            stored.and_then(|stored| stored.resource_version()).unwrap_or(NO_VERSION.into()).into();
        let params = PatchParams::apply(self.component()).force();
        let reply = self.cluster().open(request.patch(&name, &params, &Patch::Apply(wanted))?).await?;
        view.decode(&reply.collect().await?.to_bytes()).map_err(Error::Invalid)
    }

    /// Sends the patch that `patch_for` returns. After a conflict, reads the object again and repeats.
    pub(crate) async fn patch_with_retry<V: Cached + Resource>(
        &self,
        view: &View<V>,
        object: &V,
        subresource: Option<&str>,
        patch_for: impl Fn(&V) -> Result<Option<Value>, Error>,
    ) -> Result<V, Error> {
        let mut current = object.clone();
        let mut conflicts = 0;
        loop {
            let Some(patch) = patch_for(&current)? else { return Ok(current) };
            match self.send_patch(view, &current, subresource, patch).await {
                Err(error) if error.is_conflict() && !CONFLICT_BACKOFF.gives_up(conflicts) => {}
                outcome => return outcome,
            }
            tokio::time::sleep(CONFLICT_BACKOFF.delay(conflicts)).await;
            conflicts += 1;
            let name = object.name_any();
            let stored = self.cluster().fetch(view, object.meta().namespace.as_deref(), &name).await?;
            current = stored.filter(|stored| stored.meta().uid == object.meta().uid).ok_or_else(|| {
                Error::local_refusal(
                    404,
                    "NotFound",
                    &format!("{} {name} is gone", view.scope().resource.kind),
                )
            })?;
        }
    }

    /// Sends a merge patch with the object's resourceVersion, so that it fails if the object is stale.
    pub(crate) async fn send_patch<V: Cached + Resource>(
        &self,
        view: &View<V>,
        object: &V,
        subresource: Option<&str>,
        mut patch: Value,
    ) -> Result<V, Error> {
        let metadata =
            patch.as_object_mut().map(|patch| patch.entry("metadata").or_insert_with(|| json!({})));
        let (Some(Value::Object(metadata)), Some(version)) = (metadata, object.resource_version()) else {
            return Err(Error::Invalid("a patch must be a JSON object, for an object that was read".into()));
        };
        metadata.insert("resourceVersion".into(), version.into());

        let params = PatchParams { field_manager: Some(self.component().to_owned()), ..Default::default() };
        let name = object.name_any();
        let patch = Patch::Merge(patch);
        let request = view.scope().request(object.meta().namespace.as_deref());
        let request = match subresource {
            Some(subresource) => request.patch_subresource(subresource, &name, &params, &patch),
            None => request.patch(&name, &params, &patch),
        }?;
        let reply = match self.cluster().open(request).await {
            Err(error) if error.is_not_found() => {
                return Err(self.explain_not_found(view, object).await.unwrap_or(error));
            }
            reply => reply?.collect().await?.to_bytes(),
        };
        let kind = &view.scope().resource.kind;
        view.decode(&reply).map_err(|cause| Error::Invalid(format!("{kind} {name} cannot be read: {cause}")))
    }

    /// Returns a better error if a write's 404 does not mean that the object is gone, as callers would assume.
    async fn explain_not_found<V: Cached + Resource>(&self, view: &View<V>, object: &V) -> Option<Error> {
        let name = Name::new(object.meta().namespace.as_deref(), &object.name_any());
        match self.cluster().fetch_existing(view, &name).await {
            Ok(Some(stored)) if stored.meta().uid == object.meta().uid => Some(Error::Invalid(format!(
                "{} {name} exists but the write got a 404; its definition must enable the status subresource",
                view.scope().resource.kind
            ))),
            Err(error) if error.is_not_found() => Some(Error::NotServed(view.scope().to_string())),
            _ => None,
        }
    }
}

fn patch_from_edit<T: Clone + Serialize>(
    object: &T,
    edit: impl Fn(&mut T),
) -> Result<serde_json::Map<String, Value>, Error> {
    let mut edited = object.clone();
    edit(&mut edited);
    match merge_patch(&to_json(object)?, &to_json(&edited)?) {
        Some(Value::Object(fields)) => Ok(fields),
        _ => Ok(serde_json::Map::new()),
    }
}
