//! Adds and removes finalizers, without ever dropping or restoring another controller's.

use std::{
    ops::ControlFlow::{Break, Continue},
    sync::Arc,
    time::Duration,
};

use futures::FutureExt;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::{Context, ControllerBuilder, Failure, Flow, Next, Objects, Progress};
use crate::{Cached, Error, Right, Verb, View, names::is_qualified_name, predicate::Change};

/// A failed clean-up is always retried, because an object that is being deleted may never change again.
const SLOW_RETRY: Duration = Duration::from_secs(300);

/// When an object has its controller's finalizer.
#[derive(Clone, Copy, PartialEq)]
enum FinalizerPolicy {
    Always,
    WhenSet,
}

/// What the passes of a controller with a finalizer share.
struct Finalizer<V, F> {
    view: View<V>,
    names: [String; 1],
    finalize: F,
}

impl Context {
    /// Adds or removes an [optional finalizer](ControllerBuilder::optional_finalizer), and returns the updated object.
    /// Add the finalizer before you create what it cleans up. Nothing is sent if the object needs no change.
    ///
    /// # Errors
    ///
    /// A [conflict](Error::is_conflict) if `object` is outdated.
    pub async fn set_finalizer<T>(&self, object: &T, name: &str, is_wanted: bool) -> Result<T, Error>
    where
        T: Cached + Resource<DynamicType = ()> + serde::de::DeserializeOwned,
    {
        if is_wanted {
            return add(self, &View::all(), object, &[name.to_owned()]).await;
        }
        match finalizers_patch(
            object,
            object.finalizers().iter().filter(|other| *other != name).cloned().collect(),
        ) {
            Some(patch) => self.patch(object, patch).await,
            None => Ok(object.clone()),
        }
    }
}

impl<V: Cached + Resource> ControllerBuilder<Objects<V>> {
    /// Holds a finalizer on every object, and runs `finalize` in place of the reconciler once the object is being
    /// deleted. For several finalizers in order, use a [`lifecycle`](crate::lifecycle).
    ///
    /// # Guarantees
    ///
    /// - The reconciler never sees an object that lacks the finalizer or is being deleted.
    /// - The finalizer is removed only after `finalize` says it is [done](Progress::done). After a crash `finalize` may
    ///   run again.
    /// - No predicate can hide the deletion, and even a terminal failure is tried again every five minutes.
    ///
    /// # Caveats
    ///
    /// An object keeps the finalizer when it stops matching the view's selectors or its cluster leaves the fleet.
    pub fn finalizer<F, Fut>(self, name: &str, finalize: F) -> Self
    where
        F: Fn(V, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Progress, Failure>> + Send + 'static,
    {
        self.with_finalizer(name, FinalizerPolicy::Always, finalize)
    }

    /// As [`finalizer`](Self::finalizer), for objects that have something to clean up only at times. The reconciler
    /// adds and removes the finalizer with [`Context::set_finalizer`], and sees every object that lacks the finalizer,
    /// even one that is being deleted. So an object with nothing to clean up can be deleted while the controller is not
    /// running.
    pub fn optional_finalizer<F, Fut>(self, name: &str, finalize: F) -> Self
    where
        F: Fn(V, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Progress, Failure>> + Send + 'static,
    {
        self.with_finalizer(name, FinalizerPolicy::WhenSet, finalize)
    }

    fn with_finalizer<F, Fut>(mut self, name: &str, policy: FinalizerPolicy, finalize: F) -> Self
    where
        F: Fn(V, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Progress, Failure>> + Send + 'static,
    {
        if self.variant.finalizer.is_some() {
            self.set_config_error("it has two finalizers; give each to a subroutine of a lifecycle");
        }
        let names = [name.to_owned()];
        self.register_finalizers(names.to_vec());
        let finalizer = Arc::new(Finalizer { view: self.variant.trigger.view.clone(), names, finalize });
        self.variant.finalizer = Some(Arc::new(move |object, context| {
            let finalizer = finalizer.clone();
            let needs_clean_up = |object: &V| {
                is_deleting(object) && finalizer.names.iter().any(|name| object.finalizers().contains(name))
            };
            if policy == FinalizerPolicy::WhenSet && !object.as_ref().is_some_and(needs_clean_up) {
                return async { Ok(Continue(object)) }.boxed();
            }
            async move {
                let Finalizer { view, names, finalize } = &*finalizer;
                handle_finalizers(view, names, finalize, object, context).await
            }
            .boxed()
        }));
        self
    }

    /// Checks the names, and makes sure that the deletion of an object with one of them is seen.
    pub(crate) fn register_finalizers(&mut self, names: Vec<String>) {
        if let Some(name) = names.iter().find(|name| !name.contains('/') || !is_qualified_name(name)) {
            self.set_config_error(format!(
                "{name:?} is not a valid finalizer; write it like example.com/clean-up"
            ));
        }
        if !names.is_empty() {
            self.needs.add(Right::to([Verb::Get, Verb::Patch], &self.variant.trigger.view));
        }
        self.variant.finalizers.extend(names.clone());
        self.always_wake_on_deletion(move |finalizer| names.iter().any(|name| name == finalizer));
    }

    /// Lets the deletion of an object with one of our finalizers bypass the predicates.
    pub(crate) fn always_wake_on_deletion(&mut self, is_ours: impl Fn(&str) -> bool + Send + Sync + 'static) {
        self.variant.trigger.always_wake_on(move |change| {
            let held =
                |object: &V| is_deleting(object) && object.finalizers().iter().any(|name| is_ours(name));
            match change {
                Change::Created(object) => held(object),
                Change::Updated { old, new } => held(new) && !is_deleting(*old),
                Change::Deleted(_) => false,
            }
        });
    }
}

/// Adds the finalizers to a live object. For an object that is being deleted, runs `finalize` and then removes them.
async fn handle_finalizers<V, F, Fut>(
    view: &View<V>,
    names: &[String],
    finalize: &F,
    object: Option<V>,
    context: Context,
) -> Flow<V>
where
    V: Cached + Resource,
    F: Fn(V, Context) -> Fut,
    Fut: Future<Output = Result<Progress, Failure>>,
{
    let Some(object) = object else { return Ok(Continue(None)) };
    if !is_deleting(&object) {
        return Ok(match add(&context, view, &object, names).await {
            Err(error) if error.is_not_found() => Break(Next::with_backoff()),
            held => Continue(Some(held?)),
        });
    }
    if context.pending_children().get().is_none()
        && names.iter().any(|name| object.finalizers().contains(name))
    {
        let outcome = finalize(object.clone(), context.clone()).await;
        let progress = outcome.inspect_err(|_| schedule_clean_up_retry(&context))?;
        if !progress.is_done() {
            return Ok(Break(progress.next));
        }
        remove(&context, view, &object, names).await.inspect_err(|_| schedule_clean_up_retry(&context))?;
    }
    Ok(Break(Next::on_change()))
}

pub(crate) fn is_deleting(object: &impl Resource) -> bool {
    object.meta().deletion_timestamp.is_some()
}

pub(crate) fn schedule_clean_up_retry(context: &Context) {
    context.wake_after(SLOW_RETRY);
}

/// Adds the missing finalizers in one write. A conflict is returned, not retried, since the newer object may need
/// none.
pub(crate) async fn add<V: Cached + Resource>(
    context: &Context,
    view: &View<V>,
    object: &V,
    names: &[String],
) -> Result<V, Error> {
    let mut finalizers = object.finalizers().to_vec();
    for name in names {
        if !finalizers.contains(name) {
            finalizers.push(name.clone());
        }
    }
    match finalizers_patch(object, finalizers) {
        Some(patch) => context.send_patch(view, object, None, patch).await,
        None => Ok(object.clone()),
    }
}

/// Returns the object as it is afterwards, or `None` if it was gone already.
pub(crate) async fn remove<V: Cached + Resource>(
    context: &Context,
    view: &View<V>,
    object: &V,
    names: &[String],
) -> Result<Option<V>, Error> {
    let without = |object: &V| {
        Ok(finalizers_patch(
            object,
            object.finalizers().iter().filter(|name| !names.contains(name)).cloned().collect(),
        ))
    };
    match context.patch_with_retry(view, object, None, without).await {
        Err(error) if error.is_not_found() => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn finalizers_patch(object: &impl Resource, finalizers: Vec<String>) -> Option<Value> {
    (object.finalizers() != finalizers).then(|| json!({ "metadata": { "finalizers": finalizers } }))
}
