use futures::{FutureExt, future::BoxFuture};
use kube::{Resource, core::ObjectMeta};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Cached, Context, Error, Failure, Progress, cache::raw, controller::to_json};

/// One step of a [`Lifecycle`](super::Lifecycle). `process` and `finalize` must be idempotent, since either may run
/// again after it was done.
pub trait Subroutine<K, S = ()>: Send + Sync + 'static {
    /// The subroutine's name in logs and conditions, in CamelCase.
    fn name(&self) -> &str;

    /// The finalizers that keep an object until [`finalize`](Self::finalize) is done. Subroutines may share one.
    /// Without any finalizer, `finalize` never runs.
    fn finalizers(&self) -> Vec<String> {
        Vec::new()
    }

    /// Reconciles this subroutine's part of a live object.
    fn process(&self, pass: &mut Pass<K, S>) -> impl Future<Output = Result<Progress, Failure>> + Send;

    /// Cleans up this subroutine's part of an object that is being deleted.
    fn finalize(&self, pass: &mut Pass<K, S>) -> impl Future<Output = Result<Progress, Failure>> + Send {
        let _ = pass;
        async { Ok(Progress::done()) }
    }
}

/// What the subroutines of one pass share.
#[non_exhaustive]
pub struct Pass<K, S = ()> {
    /// The object, with the edits of the earlier subroutines. Its status is stored at the end of the pass.
    pub object: K,
    /// The pass's context, for reading and writing.
    pub context: Context,
    /// What [`Lifecycle::prepared`](super::Lifecycle::prepared) made for this pass.
    pub prepared: S,
    /// The stored status when the pass began.
    pub(super) seen_status: Value,
}

impl<K: Cached + Resource + Serialize, S> Pass<K, S> {
    /// Stores an edit of the object's spec or metadata now, as [`Context::update`] does. [`object`](Self::object) shows
    /// the edit afterwards, and keeps the status that the subroutines have set.
    ///
    /// # Errors
    ///
    /// As for [`Context::update`].
    pub async fn update(&mut self, edit: impl Fn(&mut K)) -> Result<(), Error>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        let updated = self.context.update(&self.object, edit).await?;
        if updated.meta().resource_version == self.object.meta().resource_version {
            return Ok(());
        }
        let mut merged = to_json(&updated)?;
        merged["metadata"] = to_json(&self.metadata_after(&updated)?)?;
        merged["status"] = status(&self.object)?;
        self.object = raw::decode(merged.to_string().as_bytes()).map_err(Error::Invalid)?;
        Ok(())
    }

    /// The metadata after a write. If someone else has changed the status meanwhile, this keeps the old
    /// resourceVersion, so that our status write cannot overwrite theirs.
    pub(super) fn metadata_after(&self, written: &K) -> Result<ObjectMeta, Error> {
        let seen = if status(written)? == self.seen_status { written } else { &self.object };
        Ok(ObjectMeta { resource_version: seen.meta().resource_version.clone(), ..written.meta().clone() })
    }
}

pub(super) fn status(object: &impl Serialize) -> Result<Value, Error> {
    Ok(to_json(object)?.get_mut("status").map(Value::take).unwrap_or_default())
}

pub(super) struct Step<K, S> {
    pub(super) name: String,
    pub(super) finalizers: Vec<String>,
    pub(super) subroutine: Box<dyn AnySubroutine<K, S>>,
}

impl<K, S> Step<K, S> {
    pub(super) fn new(subroutine: impl Subroutine<K, S>) -> Self {
        Self {
            name: subroutine.name().to_owned(),
            finalizers: subroutine.finalizers(),
            subroutine: Box::new(subroutine),
        }
    }
}

pub(super) trait AnySubroutine<K, S>: Send + Sync {
    fn run<'a>(
        &'a self,
        pass: &'a mut Pass<K, S>,
        deleting: bool,
    ) -> BoxFuture<'a, Result<Progress, Failure>>;
}

impl<K, S, T: Subroutine<K, S>> AnySubroutine<K, S> for T {
    fn run<'a>(
        &'a self,
        pass: &'a mut Pass<K, S>,
        deleting: bool,
    ) -> BoxFuture<'a, Result<Progress, Failure>> {
        if deleting { self.finalize(pass).boxed() } else { self.process(pass).boxed() }
    }
}
