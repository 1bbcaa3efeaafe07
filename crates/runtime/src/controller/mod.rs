//! Controllers: what wakes a reconciler, and how it is run.

mod context;
mod follow;
mod lane;
mod outcome;
mod router;
mod trigger;

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use kube::Resource;

pub use self::{
    context::{Context, Waker},
    outcome::{Failure, Next},
    trigger::Trigger,
};
pub(crate) use self::{
    lane::{Filling, Lane},
    router::Router,
};
use self::{
    lane::{Pass, WakeAll},
    trigger::{Enqueue, Mapper},
};
use crate::{Cached, Cluster, Error, Key, Store, View, key::Name, metrics::Metrics, queue::Priority};

/// Which clusters a controller runs in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Clusters {
    /// The manager's own cluster.
    #[default]
    Local,
    /// Every present and future member of the manager's [`Fleet`](crate::Fleet).
    Members,
    /// Both.
    All,
}

struct Settings {
    name: String,
    component: String,
    clusters: Clusters,
    workers: usize,
    timeout: Option<Duration>,
    resync: Duration,
}

type Start = Box<dyn Fn(&Arc<Settings>, &Arc<Router>, &Cluster) -> Lane + Send + Sync>;

/// A reconciler with everything that wakes it, ready for a [`Manager`](crate::Manager).
///
/// # Guarantees
///
/// - One object is never reconciled twice at once. Changes that arrive together give one pass, and a
///   change during a pass gives one more.
/// - The reconciler gets a copy no older than this process's last write.
/// - Fresh changes and timers run before start-up and resync work, which gets one pass in ten at least.
/// - Each cluster has its own queue and workers, so one that hangs delays no other.
/// - A panic fails that pass only.
/// - A kind that is not installed holds nothing up. Every object is reconciled again when it appears, and
///   when a watch recovers from a failure.
pub struct Controller {
    settings: Arc<Settings>,
    start: Start,
}

impl Controller {
    /// Starts to describe a controller for the objects of a view. `name` labels its logs and metrics, and
    /// must be unique within a manager.
    pub fn of<V: Cached>(name: &str, objects: impl Into<Trigger<V>>) -> ControllerBuilder<V> {
        let settings = Settings {
            name: name.to_owned(),
            component: name.to_owned(),
            clusters: Clusters::Local,
            workers: 1,
            timeout: None,
            resync: Duration::from_secs(10 * 3600),
        };
        ControllerBuilder { settings, objects: objects.into(), wiring: Vec::new(), on_deleted: None }
    }

    pub(crate) fn name(&self) -> &str {
        &self.settings.name
    }

    pub(crate) fn router(&self, metrics: &Metrics) -> Arc<Router> {
        Arc::new(Router::new(metrics.controller(self.name()), self.settings.workers))
    }

    /// Starts the watches in `cluster`, if the controller belongs there.
    pub(crate) fn lane(&self, router: &Arc<Router>, cluster: &Cluster) -> Option<Lane> {
        let elsewhere = if cluster.name().is_empty() { Clusters::Members } else { Clusters::Local };
        (self.settings.clusters != elsewhere).then(|| (self.start)(&self.settings, router, cluster))
    }
}

/// Adds one more store to a lane, given the store of the controller's own objects.
type Wire<V> = Box<dyn Fn(&mut Lane, &Store<V>) + Send + Sync>;
type OnDeleted = Arc<dyn Fn(Context) -> BoxFuture<'static, Result<(), Failure>> + Send + Sync>;

/// A [`Controller`] that still needs its [reconciler](Self::reconcile).
#[must_use]
pub struct ControllerBuilder<V: 'static> {
    settings: Settings,
    objects: Trigger<V>,
    wiring: Vec<Wire<V>>,
    on_deleted: Option<OnDeleted>,
}

impl<V: Cached> ControllerBuilder<V> {
    /// Reconciles an object when one of its children changes: an object whose controller owner reference
    /// names it. When a child changes hands, both owners are reconciled.
    pub fn owns<C: Cached + Resource>(mut self, children: impl Into<Trigger<C>>) -> Self {
        let children = children.into();
        let owner_kind = self.objects.view.scope().resource.clone();
        self.wiring.push(Box::new(move |lane, objects| {
            let (cluster, objects, owner_kind) = (lane.cluster().clone(), objects.peek(), owner_kind.clone());
            let owner_of = move |child: &C| {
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
            };
            lane.listen(&children, Some(Box::new(owner_of)));
        }));
        self
    }

    /// Reconciles the objects that `map` names when a related object changes. It is given both the old and
    /// the new copy.
    ///
    /// `map` runs on the watch's task, so it must be quick. It may [peek](Store::peek) into any view that
    /// this controller reconciles, watches or [reads](Self::reads).
    pub fn watches<R, F, Keys>(mut self, related: impl Into<Trigger<R>>, map: F) -> Self
    where
        R: Cached,
        F: Fn(&R, &Cluster) -> Keys + Send + Sync + 'static,
        Keys: IntoIterator<Item = Key>,
    {
        let (related, map) = (related.into(), Arc::new(map));
        self.wiring.push(Box::new(move |lane, _| {
            let (cluster, map) = (lane.cluster().clone(), map.clone());
            lane.listen(&related, Some(Box::new(move |object| map(object, &cluster).into_iter().collect())));
        }));
        self
    }

    /// Fills a view before the first pass and keeps it, without being woken by its changes.
    pub fn reads<R: Cached>(mut self, view: View<R>) -> Self {
        // First, so that the store exists by the time a mapper looks for it.
        self.wiring.insert(
            0,
            Box::new(move |lane, _| {
                let store = lane.cluster().store(&view);
                lane.subscriptions.push(store.listen(lane.resync()));
                lane.stores.push(Arc::new(store));
            }),
        );
        self
    }

    /// Runs in these clusters instead of only the local one.
    pub fn in_clusters(mut self, clusters: Clusters) -> Self {
        self.settings.clusters = clusters;
        self
    }

    /// How many objects may be reconciled at once in each cluster. The default and the minimum is 1.
    pub fn workers(mut self, workers: usize) -> Self {
        self.settings.workers = workers.max(1);
        self
    }

    /// Cancels and retries a pass that takes longer. There is no limit by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = Some(timeout);
        self
    }

    /// Reconciles every object at least this often, from the cache. The default is 10 hours, the minimum 1 s.
    pub fn resync(mut self, period: Duration) -> Self {
        self.settings.resync = period.clamp(Duration::from_secs(1), Duration::from_secs(u32::MAX.into()));
        self
    }

    /// The field manager of its [`Context`]'s writes and the source of its events. The default is its name.
    pub fn component(mut self, component: &str) -> Self {
        self.settings.component = component.to_owned();
        self
    }

    /// Runs in place of the reconciler when a queued object is no longer there.
    ///
    /// It misses deletions while the process is down, so it suits state in memory. Anything else needs a
    /// finalizer or an owner reference.
    pub fn on_deleted<F, Fut>(mut self, on_deleted: F) -> Self
    where
        F: Fn(Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.on_deleted = Some(Arc::new(move |context| on_deleted(context).boxed()));
        self
    }

    /// Completes the controller with the function that brings one object to its desired state.
    pub fn reconcile<F, Fut>(self, reconcile: F) -> Controller
    where
        F: Fn(V, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Next, Failure>> + Send + 'static,
    {
        let Self { settings, objects, wiring, on_deleted } = self;
        let reconcile = Arc::new(reconcile);
        let start = move |settings: &Arc<Settings>, router: &Arc<Router>, cluster: &Cluster| {
            let store = cluster.store(&objects.view);
            let pass = pass(store.clone(), reconcile.clone(), on_deleted.clone());
            let mut lane = Lane::new(settings, router, cluster, wake_all(&store, &objects, router), pass);
            lane.listen(&objects, None);
            wiring.iter().for_each(|wire| wire(&mut lane, &store));
            lane
        };
        Controller { settings: Arc::new(settings), start: Box::new(start) }
    }
}

impl Lane {
    fn listen<V: Cached>(&mut self, trigger: &Trigger<V>, map: Option<Mapper<V>>) {
        let store = self.cluster().store(&trigger.view);
        let enqueue =
            Enqueue { trigger: trigger.clone(), map, router: self.router().clone(), resync: self.resync() };
        self.subscriptions.push(store.replay_and_listen(Arc::new(enqueue)));
        self.stores.push(Arc::new(store));
    }
}

fn wake_all<V: Cached>(store: &Store<V>, objects: &Trigger<V>, router: &Arc<Router>) -> WakeAll {
    let (reader, objects, router) = (store.peek(), objects.clone(), router.clone());
    Box::new(move || {
        for key in reader.keys(None).into_iter().filter(|key| objects.admits(&reader, key)) {
            router.wake(key, Priority::Background);
        }
    })
}

fn pass<V, F, Fut>(store: Store<V>, reconcile: Arc<F>, on_deleted: Option<OnDeleted>) -> Pass
where
    V: Cached,
    F: Fn(V, Context) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<Next, Failure>> + Send + 'static,
{
    Arc::new(move |context: Context| {
        let (store, reconcile, on_deleted) = (store.clone(), reconcile.clone(), on_deleted.clone());
        async move {
            let object = match store.fresh().await {
                Ok(reader) => reader.get_named(&context.key().name).map_err(Failure::terminal)?,
                Err(Error::NotServed(_)) => None,
                Err(error) => return Err(error.into()),
            };
            match (object, on_deleted) {
                (Some(object), _) => reconcile(object, context).await,
                (None, Some(on_deleted)) => on_deleted(context).await.map(|()| Next::on_change()),
                (None, None) => Ok(Next::on_change()),
            }
        }
        .boxed()
    })
}
