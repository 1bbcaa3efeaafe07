//! Routes a key to the queue of the right cluster.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use parking_lot::RwLock;
use prometheus_client::metrics::counter::Counter;

use super::{QueueKey, Settings};
use crate::{
    Fleet, Key,
    metrics::ControllerMetrics,
    queue::{Priority, Queue},
};

/// Gives the object that a key stands for, if the controller's keys are objects.
pub(super) type AsObject<K> = fn(&K) -> Option<&Key>;

/// One controller's queues. Each cluster has its own, with its own workers, so no cluster can starve another.
pub(super) struct Router<K> {
    pub(super) as_object: AsObject<K>,
    running: OnceLock<Running>,
    queues: RwLock<Queues<K>>,
}

struct Running {
    metrics: Arc<ControllerMetrics>,
    settings: Arc<Settings>,
    fleet: Fleet,
}

struct Queues<K> {
    open: HashMap<String, Arc<ClusterQueue<K>>>,
    /// Keys from handles and streams whose queues are not open yet, each with its order of arrival.
    parked: HashMap<String, HashMap<K, usize>>,
}

/// One cluster's queue.
pub(super) struct ClusterQueue<K> {
    pub(super) keys: Queue<K>,
    pub(super) backlog: OnceLock<Arc<dyn Backlog<K>>>,
    adds: Counter,
}

/// Work items that wait under one key. Each item takes one pass.
pub(super) trait Backlog<K>: Send + Sync {
    /// Something woke the key. Returns whether it must be queued.
    fn woken(&self, key: &K) -> bool;
    /// A pass ended that will be retried.
    fn failed(&self, key: &K);
    /// A pass ended that will not be retried. Returns whether more is waiting.
    fn finished(&self, key: &K) -> bool;
}

impl<K: QueueKey> ClusterQueue<K> {
    pub(super) fn new(settings: &Settings, metrics: &ControllerMetrics) -> Arc<Self> {
        Arc::new(Self {
            keys: Queue::new(settings.retries),
            backlog: OnceLock::new(),
            adds: metrics.adds.clone(),
        })
    }

    pub(super) fn wake(&self, key: K, priority: Priority) {
        if self.backlog.get().is_none_or(|backlog| backlog.woken(&key)) {
            self.add(key, priority);
        }
    }

    pub(super) fn add(&self, key: K, priority: Priority) {
        if self.keys.add(key, priority) {
            self.adds.inc();
        }
    }
}

impl<K: QueueKey> Router<K> {
    pub(super) fn new(as_object: AsObject<K>) -> Self {
        let queues = Queues { open: HashMap::new(), parked: HashMap::new() };
        Self { as_object, running: OnceLock::new(), queues: RwLock::new(queues) }
    }

    pub(super) fn start(&self, settings: &Arc<Settings>, fleet: &Fleet) -> Arc<ControllerMetrics> {
        let running = self.running.get_or_init(|| Running {
            metrics: Arc::new(fleet.local().metrics().controller(&settings.name)),
            settings: settings.clone(),
            fleet: fleet.clone(),
        });
        running.metrics.clone()
    }

    /// `cluster` is used only if the key names no cluster. The key is dropped if the controller does not run there.
    pub(super) fn wake(&self, cluster: &str, key: K, priority: Priority) {
        if let Some(queue) = self.queue((self.as_object)(&key).map_or(cluster, Key::cluster)) {
            queue.wake(key, priority);
        }
    }

    /// As `wake`, but keeps the key until the cluster's queue opens, if that can still happen.
    pub(super) fn wake_or_park(&self, cluster: &str, key: K) {
        let cluster = (self.as_object)(&key).map_or(cluster, Key::cluster).to_owned();
        let may_open = |cluster: &str| {
            self.running
                .get()
                .is_none_or(|run| run.settings.clusters.includes(cluster) && run.fleet.may_have(cluster))
        };
        let mut queues = self.queues.write();
        if let Some(queue) = queues.open.get(&cluster) {
            return queue.wake(key, Priority::Fresh);
        }
        if !may_open(&cluster) {
            queues.parked.remove(&cluster);
            return;
        }
        // Prune only when the map is about to grow, so that the cost per key does not depend on the number of
        // clusters.
        if queues.parked.len() == queues.parked.capacity() {
            queues.parked.retain(|cluster, _| may_open(cluster));
        }
        let parked = queues.parked.entry(cluster).or_default();
        let place = parked.len();
        parked.entry(key).or_insert(place);
    }

    pub(super) fn queue(&self, cluster: &str) -> Option<Arc<ClusterQueue<K>>> {
        self.queues.read().open.get(cluster).cloned()
    }

    pub(super) fn open(self: &Arc<Self>, cluster: &str, queue: Arc<ClusterQueue<K>>) -> OpenQueue<K> {
        let mut queues = self.queues.write();
        let mut parked = Vec::from_iter(queues.parked.remove(cluster).unwrap_or_default());
        parked.sort_by_key(|(_, place)| *place);
        parked.into_iter().for_each(|(key, _)| queue.wake(key, Priority::Fresh));
        queues.open.insert(cluster.to_owned(), queue.clone());
        OpenQueue { router: self.clone(), cluster: cluster.to_owned(), queue }
    }

    pub(super) fn publish_gauges(&self) {
        if let Some(running) = self.running.get() {
            let samples: Vec<_> = self.queues.read().open.values().map(|queue| queue.keys.sample()).collect();
            running.metrics.publish(&samples, running.settings.workers);
        }
    }
}

/// Keeps a cluster's queue in the router until dropped.
pub(super) struct OpenQueue<K> {
    router: Arc<Router<K>>,
    cluster: String,
    queue: Arc<ClusterQueue<K>>,
}

impl<K> Drop for OpenQueue<K> {
    fn drop(&mut self) {
        let open = &mut self.router.queues.write().open;
        if open.get(&self.cluster).is_some_and(|queue| Arc::ptr_eq(queue, &self.queue)) {
            open.remove(&self.cluster);
        }
    }
}
