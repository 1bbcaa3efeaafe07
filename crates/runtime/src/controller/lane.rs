//! One controller at work in one cluster.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    Context, Failure, Next, Settings,
    context::Surroundings,
    router::{OpenQueue, Router},
    trigger::Resync,
};
use crate::{
    Cached, Cluster, Error, Key, Store,
    backoff::jittered,
    cache::Subscription,
    queue::{Job, Queue, Then},
};

pub(super) type Pass = Arc<dyn Fn(Context) -> BoxFuture<'static, Result<Next, Failure>> + Send + Sync>;

/// Queues every one of the controller's own objects in the cluster.
pub(super) type WakeAll = Box<dyn Fn() + Send + Sync>;

/// A store of any type, as far as starting up cares.
pub(crate) trait Filling: Send + Sync {
    fn tried(&self) -> BoxFuture<'_, ()>;
    fn has_synced(&self) -> bool;
}

impl<V: Cached> Filling for Store<V> {
    fn tried(&self) -> BoxFuture<'_, ()> {
        Store::tried(self).boxed()
    }

    fn has_synced(&self) -> bool {
        Store::has_synced(self)
    }
}

pub(crate) struct Lane {
    pub(crate) stores: Vec<Arc<dyn Filling>>,
    pub(super) subscriptions: Vec<Subscription>,
    wake_all: WakeAll,
    worker: Arc<Worker>,
    _open: OpenQueue,
}

struct Worker {
    settings: Arc<Settings>,
    surroundings: Arc<Surroundings>,
    queue: Arc<Queue<Key>>,
    pass: Pass,
}

impl Lane {
    pub(super) fn new(
        settings: &Arc<Settings>,
        router: &Arc<Router>,
        cluster: &Cluster,
        wake_all: WakeAll,
        pass: Pass,
    ) -> Self {
        let open = router.open(cluster.name());
        let surroundings = Arc::new(Surroundings {
            cluster: cluster.clone(),
            component: settings.component.clone(),
            router: router.clone(),
            resync: Arc::default(),
            follows: Default::default(),
            read: Default::default(),
        });
        let worker =
            Arc::new(Worker { settings: settings.clone(), surroundings, queue: open.queue.clone(), pass });
        Self { stores: Vec::new(), subscriptions: Vec::new(), wake_all, worker, _open: open }
    }

    pub(super) fn cluster(&self) -> &Cluster {
        &self.worker.surroundings.cluster
    }

    pub(super) fn router(&self) -> &Arc<Router> {
        &self.worker.surroundings.router
    }

    pub(super) fn resync(&self) -> Arc<Resync> {
        self.worker.surroundings.resync.clone()
    }

    /// Works until `stop`, then lets running passes finish. Dropping the future cancels them.
    pub(crate) async fn run(self, stop: CancellationToken) {
        let mut passes = JoinSet::new();
        stop.run_until_cancelled(self.dispatch(&mut passes)).await;
        while passes.join_next().await.is_some() {}
    }

    async fn dispatch(&self, passes: &mut JoinSet<()>) {
        for store in &self.stores {
            store.tried().await;
        }
        let settings = &self.worker.settings;
        let (mut resync, requested) = (Box::pin(sleep(jittered(settings.resync))), self.resync());
        loop {
            tokio::select! {
                job = self.worker.queue.take(), if passes.len() < settings.workers => {
                    passes.spawn(self.worker.clone().work(job));
                }
                Some(_) = passes.join_next() => {}
                () = requested.0.notified() => (self.wake_all)(),
                () = &mut resync => {
                    (self.wake_all)();
                    resync.set(sleep(jittered(settings.resync)));
                }
            }
        }
    }
}

impl Worker {
    async fn work(self: Arc<Self>, Job { key, waited }: Job<Key>) {
        let span = tracing::info_span!(
            parent: None,
            "reconcile",
            controller = self.settings.name,
            cluster = Some(key.cluster()).filter(|cluster| !cluster.is_empty()),
            namespace = key.namespace(),
            name = key.name(),
            reconcile_id = %uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid(),
        );
        let metrics = &self.surroundings.router.metrics;
        metrics.queue_time.observe(waited.as_secs_f64());
        let started = Instant::now();
        let context = Context::new(key.clone(), self.surroundings.clone());
        let outcome = self.guarded(context.clone()).instrument(span.clone()).await;
        let took = started.elapsed().as_secs_f64();
        metrics.reconcile_time.observe(took);
        metrics.work_time.observe(took);

        // A pass that failed may not have got as far as everything it depends on.
        if outcome.is_ok() {
            context.drop_unused_follows();
        }
        self.queue.finish(key, span.in_scope(|| self.judge(outcome)));
    }

    /// Runs the pass, turning a panic or an overrun into a failure.
    async fn guarded(&self, context: Context) -> Result<Next, Failure> {
        let metrics = &self.surroundings.router.metrics;
        let pass = AssertUnwindSafe(async { (self.pass)(context).await }).catch_unwind();
        let limit = self.settings.timeout.unwrap_or(Duration::MAX);
        match tokio::time::timeout(limit, pass).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_)) => {
                metrics.panics.inc();
                Err("the reconciler panicked".into())
            }
            Err(_) => {
                metrics.timeouts.inc();
                Err(format!("the reconciler took more than {limit:?}").into())
            }
        }
    }

    fn judge(&self, outcome: Result<Next, Failure>) -> Then {
        let metrics = &self.surroundings.router.metrics;
        let failure = match outcome {
            Ok(Next(delay)) => {
                if delay.is_some() { &metrics.requeued } else { &metrics.succeeded }.inc();
                tracing::debug!(again_in = delay.map(tracing::field::debug), "reconciled");
                return delay.map_or(Then::Rest, Then::After);
            }
            Err(failure) => failure,
        };
        metrics.failed.inc();
        metrics.errors.inc();
        if failure.terminal {
            metrics.terminal_errors.inc();
            tracing::error!(error = %failure, "reconcile failed; waiting for a change");
            return Then::Rest;
        }
        metrics.retries.inc();
        let cause = failure.cluster_error();
        // An outage is logged once by the probe, not once per object.
        if cause.as_ref().is_some_and(Error::is_conflict)
            || self.surroundings.cluster.reachability().is_lost()
        {
            tracing::debug!(error = %failure, "reconcile failed; retrying");
        } else {
            tracing::warn!(error = %failure, "reconcile failed; retrying");
        }
        Then::Retry(cause.map_or(Duration::ZERO, |cause| cause.retry_after()))
    }
}
