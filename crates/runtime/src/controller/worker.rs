//! Runs one pass, and decides what follows from its outcome.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use tokio::time::Instant;
use tracing::{Instrument, Span};

use super::{Context, Failure, Next, QueueKey, context::ControllerShared};
use crate::{
    Cluster, Error, Key,
    metrics::ControllerMetrics,
    queue::{Job, Priority, Requeue},
};

pub(super) type Pass<K> = Box<dyn Fn(Context<K>) -> BoxFuture<'static, Result<Next, Failure>> + Send + Sync>;
pub(super) type OnReport<K> = Arc<dyn Fn(&Failure, &Context<K>) + Send + Sync>;

pub(super) struct Worker<K> {
    pub(super) cluster: Cluster,
    pub(super) shared: Arc<ControllerShared<K>>,
    pub(super) metrics: Arc<ControllerMetrics>,
    pub(super) on_report: Option<OnReport<K>>,
    pub(super) pass: Pass<K>,
}

impl<K: QueueKey> Worker<K> {
    pub(super) async fn work(self: Arc<Self>, Job { key, waited, is_last_attempt }: Job<K>) {
        let span = self.span(&key);
        self.metrics.queue_time.observe(waited.as_secs_f64());
        let started = Instant::now();
        let context = Context::new(key.clone(), self.cluster.clone(), self.shared.clone());
        let outcome = self.run_pass(context.clone()).instrument(span.clone()).await;
        let took = started.elapsed().as_secs_f64();
        self.metrics.reconcile_time.observe(took);
        self.metrics.work_time.observe(took);

        let requeue = span.in_scope(|| match outcome {
            Ok(next) => self.after_success(next, &context),
            Err(failure) => self.after_failure(&failure, &context, is_last_attempt),
        });
        let queue = &self.shared.queue;
        if let Some(due) = context.due() {
            queue.keys.add_at(key.clone(), due);
        }
        match (queue.backlog.get(), requeue) {
            (Some(backlog), Requeue::Retry(_)) => backlog.failed(&key),
            (Some(backlog), _) if backlog.finished(&key) => queue.add(key.clone(), Priority::Fresh),
            _ => {}
        }
        queue.keys.finish(key, requeue);
    }

    fn span(&self, key: &K) -> Span {
        let object = (key as &dyn Any).downcast_ref::<Key>();
        tracing::info_span!(
            parent: None,
            "reconcile",
            controller = self.shared.settings.name,
            cluster = Some(self.cluster.name()).filter(|cluster| !cluster.is_empty()),
            namespace = object.and_then(Key::namespace),
            name = object.map(Key::name),
            key = object.is_none().then(|| tracing::field::debug(key)),
            reconcile_id = %uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid(),
        )
    }

    /// Runs the pass, turning a panic or an overrun into a failure.
    async fn run_pass(&self, context: Context<K>) -> Result<Next, Failure> {
        let pass = AssertUnwindSafe(async { (self.pass)(context).await }).catch_unwind();
        let limit = self.shared.settings.timeout.unwrap_or(Duration::MAX);
        match tokio::time::timeout(limit, pass).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_)) => {
                self.metrics.panics.inc();
                Err(Failure::from("the reconciler panicked").reportable())
            }
            Err(_) => {
                self.metrics.timeouts.inc();
                Err(format!("the reconciler took more than {limit:?}").into())
            }
        }
    }

    fn after_success(&self, next: Next, context: &Context<K>) -> Requeue {
        // Only after a success, because a failed pass may not have reached everything that it depends on.
        context.drop_unused_follows();
        let metrics = &self.metrics;
        tracing::debug!(again_in = next.delay.map(tracing::field::debug), "reconciled");
        if next.backs_off {
            metrics.requeued.inc();
            metrics.retries.inc();
            if let Some(delay) = next.delay {
                context.wake_after(delay);
            }
            return Requeue::Retry(Duration::ZERO);
        }
        if next.delay.is_some() || context.timer().is_some() {
            metrics.requeued_after.inc();
        } else {
            metrics.succeeded.inc();
        }
        next.delay.map_or(Requeue::Never, Requeue::After)
    }

    fn after_failure(&self, failure: &Failure, context: &Context<K>, is_last_attempt: bool) -> Requeue {
        let metrics = &self.metrics;
        let cause = failure.cluster_error();
        // Do not wait for the cluster if the key has a backlog or a timer: an event would be lost, or a deletion
        // would stall unnoticed.
        let may_wait_for_cluster = self.shared.queue.backlog.get().is_none() && context.timer().is_none();
        if may_wait_for_cluster && let Some(Error::UnknownCluster(name)) = &cause {
            tracing::debug!(error = %failure, "waiting for the cluster to join");
            metrics.succeeded.inc();
            context.follow_fleet(Some(name));
            context.drop_unused_follows();
            // The cluster may have joined since the pass looked for it.
            return if context.fleet().get(name).is_ok() {
                Requeue::Retry(Duration::ZERO)
            } else {
                Requeue::Never
            };
        }
        metrics.failed.inc();
        metrics.errors.inc();
        if let Some(report) = self.on_report.as_ref().filter(|_| failure.reported)
            && catch_unwind(AssertUnwindSafe(|| report(failure, context))).is_err()
        {
            tracing::error!("the hook that reports failures panicked");
        }
        if failure.is_terminal() || is_last_attempt {
            metrics.terminal_errors.inc();
            let again_in = context.timer().map(tracing::field::debug);
            tracing::error!(error = %failure, again_in, "reconcile failed; giving up for now");
            return Requeue::Never;
        }
        metrics.retries.inc();
        // An outage is logged once by the probe, not once per object.
        if cause.as_ref().is_some_and(Error::is_conflict) || self.cluster.monitor().is_unreachable() {
            tracing::debug!(error = %failure, "reconcile failed; retrying");
        } else {
            tracing::warn!(error = %failure, "reconcile failed; retrying");
        }
        Requeue::Retry(cause.map_or(Duration::ZERO, |cause| cause.retry_after()))
    }
}
