//! How the changes in a controller's stores become keys in its queues.

use std::{collections::HashSet, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use tokio::sync::Notify;

use super::{
    QueueKey, Trigger,
    router::{ClusterQueue, Router},
};
use crate::{
    Cached, Cluster, Clusters, Error, Fleet, Store,
    cache::{Listener, Notification, Subscription},
    queue::Priority,
};

/// Where a related view is watched.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Location {
    /// In each cluster that the controller runs in.
    Own,
    /// In the local cluster, once for each cluster that the controller runs in.
    Local,
    /// In each member.
    Members,
}

impl Location {
    /// `None` stands for the clusters that the controller runs in.
    pub(super) fn clusters(self) -> Option<Clusters> {
        match self {
            Self::Own => None,
            Self::Local => Some(Clusters::Local),
            Self::Members => Some(Clusters::Members),
        }
    }
}

/// Subscribes a controller to one view. It runs once for each cluster.
pub(super) type Wire<K> = Box<dyn Fn(&mut Wiring<K>) + Send + Sync>;

/// A store with its type erased, for waiting until it has synced.
pub(crate) trait AnyStore: Send + Sync {
    fn wait_for_first_attempt(&self) -> BoxFuture<'_, ()>;
    fn synced(&self) -> BoxFuture<'_, ()>;
    fn has_synced(&self) -> bool;
    fn last_outcome(&self) -> Option<Result<(), Error>>;
}

impl<V: Cached> AnyStore for Store<V> {
    fn wait_for_first_attempt(&self) -> BoxFuture<'_, ()> {
        Store::wait_for_first_attempt(self).boxed()
    }

    fn synced(&self) -> BoxFuture<'_, ()> {
        Store::synced(self).boxed()
    }

    fn has_synced(&self) -> bool {
        Store::has_synced(self)
    }

    fn last_outcome(&self) -> Option<Result<(), Error>> {
        Store::last_outcome(self)
    }
}

/// One controller's stores and subscriptions for one cluster.
pub(super) struct Wiring<K> {
    pub(super) cluster: Cluster,
    pub(super) fleet: Fleet,
    pub(super) router: Arc<Router<K>>,
    /// The queue for keys that name no cluster. This is the cluster's own queue, or the local cluster's if the
    /// controller only watches here.
    pub(super) default_queue: Arc<ClusterQueue<K>>,
    pub(super) resync: Arc<Resync>,
    pub(super) stores: Vec<Arc<dyn AnyStore>>,
    /// The stores that readiness does not wait for.
    pub(super) optional_stores: Vec<Arc<dyn AnyStore>>,
    pub(super) subscriptions: Vec<Subscription>,
    /// One function for each related view, which maps all of the view's objects again.
    pub(super) replays: Vec<Box<dyn Fn() + Send + Sync>>,
}

impl<K: QueueKey> Wiring<K> {
    /// Keeps a store running, and resyncs when its watch recovers.
    pub(super) fn keep<V: Cached>(&mut self, store: Store<V>) {
        self.subscriptions.push(store.listen(self.resync.clone()));
        self.stores.push(Arc::new(store));
    }

    pub(super) fn listen<V: Cached>(&mut self, store: Store<V>, listener: Arc<dyn Listener<V>>) {
        self.subscriptions.push(store.replay_and_listen(listener));
        self.keep(store);
    }

    pub(super) fn map<V: Cached>(
        &mut self,
        store: Store<V>,
        trigger: &Trigger<V>,
        map: impl Fn(&V) -> Vec<K> + Send + Sync + 'static,
    ) {
        let router = self.router.clone();
        let default_queue = self.default_queue.clone();
        let resync = self.resync.clone();
        let mapped: Arc<dyn Listener<V>> =
            Arc::new(MappingListener { trigger: trigger.clone(), map, router, default_queue, resync });
        self.listen(store.clone(), mapped.clone());
        if trigger.is_optional {
            self.optional_stores.extend(self.stores.pop());
        }
        self.replays.push(Box::new(move || store.replay(&mapped)));
    }
}

/// Requests a resync of one instance. Requests that arrive together count as one.
#[derive(Default)]
pub(super) struct Resync(pub(super) Notify);

impl<V> Listener<V> for Resync {
    fn changed(&self, _: &Notification<'_, V>) {}

    fn recovered(&self) {
        self.0.notify_one();
    }
}

pub(super) fn priority<V>(notification: &Notification<'_, V>) -> Priority {
    if notification.initial { Priority::Background } else { Priority::Fresh }
}

/// Queues the keys that a changed object maps to.
struct MappingListener<V, K, F> {
    trigger: Trigger<V>,
    map: F,
    router: Arc<Router<K>>,
    default_queue: Arc<ClusterQueue<K>>,
    resync: Arc<Resync>,
}

impl<V: Cached, K: QueueKey, F: Fn(&V) -> Vec<K> + Send + Sync> Listener<V> for MappingListener<V, K, F> {
    fn changed(&self, notification: &Notification<'_, V>) {
        if !self.trigger.passes(notification) {
            return;
        }
        // Both copies are mapped, so that whoever loses the object is woken as well as whoever gains it.
        let mut keys = Vec::new();
        for copy in notification.old.iter().chain(&notification.new) {
            match copy.value() {
                Some(value) => keys.extend((self.map)(value)),
                None if notification.initial => {}
                None => self.resync.0.notify_one(),
            }
        }
        let mut woken = HashSet::new();
        for key in keys.iter().filter(|key| woken.insert(*key)) {
            match (self.router.as_object)(key) {
                Some(_) => self.router.wake("", key.clone(), priority(notification)),
                None => self.default_queue.wake(key.clone(), priority(notification)),
            }
        }
    }
}
