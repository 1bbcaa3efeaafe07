//! Writes that never overwrite what they have not seen.

use std::time::Duration;

use kube::{
    Resource, ResourceExt,
    api::{Patch, PatchParams},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Context, QueueKey};
use crate::{Backoff, Cached, Error, View, merge_patch};

/// Each try reads from the API server, so there is no cache to wait for.
const CONFLICTS: Backoff = Backoff::doubling(Duration::from_millis(10), Duration::from_secs(1)).attempts(5);

pub(crate) fn to_json(value: &impl Serialize) -> Result<Value, Error> {
    serde_json::to_value(value).map_err(|_| Error::Invalid("an object cannot be written as JSON".into()))
}

impl<K: QueueKey> Context<K> {
    /// Makes the object's status equal to `status`, and returns the object as it is then.
    ///
    /// Nothing is sent if it is equal already. Fields that your type does not know are left as they are,
    /// except inside a list that has changed.
    ///
    /// # Errors
    ///
    /// A [conflict](Error::is_conflict) if `object` is outdated, so that a decision made on an old copy
    /// never overwrites a newer one. Passing it on with `?` retries on the new copy.
    pub async fn write_status<T>(&self, object: &T, status: &impl Serialize) -> Result<T, Error>
    where
        T: Cached + Resource<DynamicType = ()> + Serialize + DeserializeOwned,
    {
        match merge_patch(&to_json(object)?["status"], &to_json(status)?) {
            Some(patch) => self.send(&View::all(), object, Some("status"), json!({ "status": patch })).await,
            None => Ok(object.clone()),
        }
    }

    /// Applies a JSON merge patch to the object, and returns it as it is then.
    ///
    /// # Errors
    ///
    /// A [conflict](Error::is_conflict) if `object` is outdated.
    pub async fn patch<T>(&self, object: &T, patch: Value) -> Result<T, Error>
    where
        T: Cached + Resource<DynamicType = ()> + DeserializeOwned,
    {
        self.send(&View::all(), object, None, patch).await
    }

    /// Writes what `edit` changes outside the status, if anything, and returns the object as it is then.
    ///
    /// On a conflict it reads the object from the API server and edits that, up to five tries in all. So `edit`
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
            let mut patch = difference(object, &edit)?;
            patch.remove("status");
            Ok((!patch.is_empty()).then_some(patch.into()))
        };
        self.rewrite(&View::all(), object, None, patch).await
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
            Ok(difference(object, &edit)?.remove("status").map(|status| json!({ "status": status })))
        };
        self.rewrite(&View::all(), object, Some("status"), patch).await
    }

    /// Sends the patch that `patch_for` makes, and after a conflict the one it makes for the newer copy.
    pub(crate) async fn rewrite<V: Cached + Resource>(
        &self,
        view: &View<V>,
        object: &V,
        subresource: Option<&str>,
        patch_for: impl Fn(&V) -> Result<Option<Value>, Error>,
    ) -> Result<V, Error> {
        let (mut current, mut conflicts) = (object.clone(), 0);
        loop {
            let Some(patch) = patch_for(&current)? else { return Ok(current) };
            match self.send(view, &current, subresource, patch).await {
                Err(error) if error.is_conflict() && !CONFLICTS.gives_up(conflicts) => {}
                outcome => return outcome,
            }
            tokio::time::sleep(CONFLICTS.delay(conflicts)).await;
            conflicts += 1;
            let name = object.name_any();
            let stored = self.cluster().fetch(view, object.meta().namespace.as_deref(), &name).await?;
            current = stored.filter(|stored| stored.meta().uid == object.meta().uid).ok_or_else(|| {
                Error::as_if_refused(
                    404,
                    "NotFound",
                    &format!("{} {name} is gone", view.scope().resource.kind),
                )
            })?;
        }
    }

    /// Sends a merge patch that holds only for this very copy of the object.
    pub(crate) async fn send<V: Cached + Resource>(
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
        let (name, patch) = (object.name_any(), Patch::Merge(patch));
        let request = view.scope().request(object.meta().namespace.as_deref());
        let request = match subresource {
            Some(subresource) => request.patch_subresource(subresource, &name, &params, &patch),
            None => request.patch(&name, &params, &patch),
        }?;
        let reply = self.cluster().open(request).await?.collect_bytes().await?;
        let kind = &view.scope().resource.kind;
        view.decode(&reply).map_err(|cause| Error::Invalid(format!("{kind} {name} cannot be read: {cause}")))
    }
}

fn difference<T: Clone + Serialize>(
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
