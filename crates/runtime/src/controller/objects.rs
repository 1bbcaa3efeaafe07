//! Controllers that reconcile the objects of a view.

use std::{collections::HashSet, ops::ControlFlow, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use kube::Resource;

use super::{
    Context, Controller, ControllerBuilder, Failure, Next, Trigger,
    instance::{Resyncs, Work},
    router::ClusterQueue,
    wiring::{Location, Wiring, priority},
};
use crate::{
    Cached, Error, Key, Store,
    cache::{Listener, Notification},
    key::Name,
    queue::Priority,
};

/// A stage's result: continue with the current object (`None` if it is gone), or end the pass.
pub(crate) type Flow<V> = Result<ControlFlow<Next, Option<V>>, Failure>;
type Stage<V> = Arc<dyn Fn(Option<V>, Context) -> BoxFuture<'static, Flow<V>> + Send + Sync>;
type Accepts<V> = Arc<dyn Fn(&V) -> bool + Send + Sync>;
type OnFilteredOut = Arc<dyn Fn(&Key) + Send + Sync>;
type OnDeleted = Arc<dyn Fn(Context) -> BoxFuture<'static, Result<(), Failure>> + Send + Sync>;

/// The type of controller that [`Controller::of`] builds: it brings each object of a view to its desired state.
pub struct Objects<V> {
    pub(crate) trigger: Trigger<V>,
    /// What the runtime does with an object, in order, before the finalizer and the reconciler get it.
    pub(crate) stages: Vec<Stage<V>>,
    pub(crate) finalizer: Option<Stage<V>>,
    /// A filter. The controller ignores the objects that fail it.
    pub(crate) accepts: Option<Accepts<V>>,
    /// Called for each object that `accepts` rejects.
    pub(crate) on_filtered_out: Vec<OnFilteredOut>,
    /// The finalizers of the `finalize` function or of a lifecycle's subroutines.
    pub(crate) finalizers: Vec<String>,
    /// The finalizer prefix of each set of remote children.
    pub(crate) remote_prefixes: Vec<String>,
    on_deleted: Option<OnDeleted>,
}

impl<V> Objects<V> {
    pub(super) fn new(trigger: Trigger<V>) -> Self {
        Self {
            trigger,
            stages: Vec::new(),
            finalizer: None,
            accepts: None,
            on_filtered_out: Vec::new(),
            finalizers: Vec::new(),
            remote_prefixes: Vec::new(),
            on_deleted: None,
        }
    }
}

impl<V: Cached> ControllerBuilder<Objects<V>> {
    /// Reconciles an object when one of its children changes: an object whose controller owner reference names its
    /// group, kind and name. When a child's owner changes, both owners are reconciled.
    ///
    /// The child may belong to an earlier owner of that name, so compare the UID before acting on it.
    pub fn owns<C: Cached + Resource>(mut self, children: impl Into<Trigger<C>>) -> Self {
        let children = children.into();
        let owners = self.variant.trigger.view.clone();
        self.needs.watch(None, &children.view);
        let wire = move |wiring: &mut Wiring<Key>| {
            let cluster = wiring.cluster.clone();
            let objects = cluster.store(&owners).peek();
            let owner_kind = owners.scope().resource.clone();
            wiring.map(cluster.store(&children.view), &children, move |child: &C| {
                let owners = child.meta().owner_references.iter().flatten().filter(|owner| {
                    let group = owner.api_version.split_once('/').map_or("", |(group, _)| group);
                    owner.controller == Some(true)
                        && owner.kind == owner_kind.kind
                        && group == owner_kind.group
                });
                // A reference does not say whether its owner is namespaced, but only one of the two can exist.
                let places = [child.meta().namespace.as_deref(), None];
                let names =
                    owners.flat_map(|owner| places.map(|namespace| Name::new(namespace, &owner.name)));
                names.filter(|name| objects.contains(name)).map(|name| cluster.key_of(&name)).collect()
            });
        };
        self.wires.push((Location::Own, Box::new(wire)));
        self
    }

    /// Runs in place of the reconciler when a queued object is no longer there.
    ///
    /// The hook misses deletions while the process is down, and objects that are recreated at once. So use it only
    /// for state in memory. Anything else needs a [finalizer](Self::finalizer) or an owner reference.
    pub fn on_deleted<F, Fut>(mut self, on_deleted: F) -> Self
    where
        F: Fn(Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.variant.on_deleted = Some(Arc::new(move |context| on_deleted(context).boxed()));
        self
    }

    /// Completes the controller with the function that brings one object to its desired state.
    ///
    /// Without a [finalizer](Self::finalizer) it also gets objects that are being deleted.
    pub fn reconcile<F, Fut>(mut self, reconcile: F) -> Controller
    where
        F: Fn(V, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Next, Failure>> + Send + 'static,
    {
        let mut taken_prefixes = self
            .variant
            .finalizers
            .iter()
            .filter_map(|name| Some(name.split_once('/')?.0))
            .collect::<HashSet<_>>();
        if let Some(prefix) =
            self.variant.remote_prefixes.iter().find(|prefix| !taken_prefixes.insert(prefix)).cloned()
        {
            self.set_config_error(format!(
                "the finalizers under {prefix}/ belong to one set of children; move the others"
            ));
        }
        let Objects { stages, finalizer, accepts, on_filtered_out, on_deleted, .. } = &self.variant;
        let steps = Arc::new(Steps {
            accepts: accepts.clone(),
            on_filtered_out: on_filtered_out.clone(),
            stages: stages.iter().chain(finalizer).cloned().collect(),
            reconcile,
            on_deleted: on_deleted.clone(),
        });
        self.finish(move |objects, wiring| {
            let store = wiring.cluster.store(&objects.trigger.view);
            let listener = Arc::new(ObjectListener {
                trigger: objects.trigger.clone(),
                queue: wiring.default_queue.clone(),
            });
            wiring.listen(store.clone(), listener.clone());
            let reader = store.peek();
            let steps = steps.clone();
            let queue_all = move || {
                for key in reader
                    .keys(None)
                    .into_iter()
                    .filter(|key| listener.trigger.accepts_existing(&reader, key))
                {
                    listener.queue.wake(key, Priority::Background);
                }
            };
            let pass = move |context| steps.clone().run(store.clone(), context).boxed();
            Work { pass: Box::new(pass), resync: Resyncs::By(Box::new(queue_all)) }
        })
    }
}

/// Queues the changed object itself.
struct ObjectListener<V> {
    trigger: Trigger<V>,
    queue: Arc<ClusterQueue<Key>>,
}

impl<V: Cached> Listener<V> for ObjectListener<V> {
    fn changed(&self, notification: &Notification<'_, V>) {
        if self.trigger.passes(notification) {
            self.queue.wake(notification.key.clone(), priority(notification));
        }
    }
}

struct Steps<V, F> {
    accepts: Option<Accepts<V>>,
    on_filtered_out: Vec<OnFilteredOut>,
    stages: Vec<Stage<V>>,
    reconcile: F,
    on_deleted: Option<OnDeleted>,
}

impl<V, F, Fut> Steps<V, F>
where
    V: Cached,
    F: Fn(V, Context) -> Fut + Send + Sync,
    Fut: Future<Output = Result<Next, Failure>> + Send,
{
    async fn run(self: Arc<Self>, store: Store<V>, context: Context) -> Result<Next, Failure> {
        let mut object = read(&store, context.key()).await?;
        if object.as_ref().zip(self.accepts.as_ref()).is_some_and(|(object, accepts)| !accepts(object)) {
            self.on_filtered_out.iter().for_each(|callback| callback(context.key()));
            return Ok(Next::on_change());
        }
        for stage in &self.stages {
            match stage(object, context.clone()).await? {
                ControlFlow::Continue(next) => object = next,
                ControlFlow::Break(next) => return Ok(next),
            }
        }
        match (object, &self.on_deleted) {
            (Some(object), _) => (self.reconcile)(object, context).await,
            (None, Some(on_deleted)) => {
                on_deleted(context.clone()).await?;
                context.follow_nothing();
                Ok(Next::on_change())
            }
            (None, None) => Ok(Next::on_change()),
        }
    }
}

pub(super) async fn read<V: Cached>(store: &Store<V>, key: &Key) -> Result<Option<V>, Failure> {
    match store.fresh().await {
        Ok(reader) => reader.get_named(&key.name).map_err(|object| Failure::terminal(object).reportable()),
        Err(Error::NotServed(_)) => Ok(None),
        Err(error) => Err(Failure::from(error).reportable()),
    }
}
