use std::{collections::HashMap, sync::Arc};

use parking_lot::RwLock;

use crate::{
    Key,
    metrics::ControllerMetrics,
    queue::{Priority, Queue},
};

/// One controller's queues. Each cluster has its own, with its own workers, so none can crowd out another.
pub(crate) struct Router {
    pub(super) metrics: ControllerMetrics,
    workers: usize,
    queues: RwLock<HashMap<String, Arc<Queue<Key>>>>,
}

impl Router {
    pub(super) fn new(metrics: ControllerMetrics, workers: usize) -> Self {
        Self { metrics, workers, queues: RwLock::default() }
    }

    /// A key is dropped if the controller does not run in its cluster.
    pub(super) fn wake(&self, key: Key, priority: Priority) {
        if self.queues.read().get(key.cluster()).is_some_and(|queue| queue.add(key.clone(), priority)) {
            self.metrics.adds.inc();
        }
    }

    pub(super) fn open(self: &Arc<Self>, cluster: &str) -> OpenQueue {
        let queue = Arc::new(Queue::new());
        self.queues.write().insert(cluster.to_owned(), queue.clone());
        OpenQueue { router: self.clone(), cluster: cluster.to_owned(), queue }
    }

    pub(crate) fn publish_gauges(&self) {
        let samples: Vec<_> = self.queues.read().values().map(|queue| queue.sample()).collect();
        self.metrics.publish(&samples, self.workers);
    }
}

/// A cluster's queue, which receives keys until this is dropped.
pub(super) struct OpenQueue {
    router: Arc<Router>,
    cluster: String,
    pub(super) queue: Arc<Queue<Key>>,
}

impl Drop for OpenQueue {
    fn drop(&mut self) {
        let mut queues = self.router.queues.write();
        if queues.get(&self.cluster).is_some_and(|queue| Arc::ptr_eq(queue, &self.queue)) {
            queues.remove(&self.cluster);
        }
    }
}
