//! Runs one pass, and decides what follows from its outcome.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use futures::FutureExt;
use tokio::time::Instant;
use tracing::{Instrument, Span};

use super::{Context, Failure, Next, QueueKey, builder::OnReport, context::Surroundings, lane::Pass};
use crate::{
    Cluster, Error, Key,
    metrics::ControllerMetrics,
    queue::{Job, Priority, Then},
};

pub(super) struct Worker<K> {
    pub(super) cluster: Cluster,
    pub(super) surroundings: Arc<Surroundings<K>>,
    pub(super) metrics: Arc<ControllerMetrics>,
    pub(super) on_report: Option<OnReport<K>>,
    pub(super) pass: Pass<K>,
}

impl<K: QueueKey> Worker<K> {
    pub(super) async fn work(self: Arc<Self>, Job { key, waited, is_last_attempt }: Job<K>) {
        let span = self.span(&key);
        self.metrics.queue_time.observe(waited.as_secs_f64());
        let started = Instant::now();
        let context = Context::new(key.clone(), self.cluster.clone(), self.surroundings.clone());
        let outcome = self.guarded(context.clone()).instrument(span.clone()).await;
        let took = started.elapsed().as_secs_f64();
        self.metrics.reconcile_time.observe(took);
        self.metrics.work_time.observe(took);

        let then = span.in_scope(|| match outcome {
            Ok(next) => self.after_success(next, &context),
            Err(failure) => self.after_failure(&failure, &context, is_last_attempt),
        });
        let inbox = &self.surroundings.inbox;
        if let Some(due) = context.due() {
            inbox.queue.add_at(key.clone(), due);
        }
        match (inbox.backlog.get(), then) {
            (Some(backlog), Then::Retry(_)) => backlog.failed(&key),
            (Some(backlog), _) if backlog.settled(&key) => inbox.add(key.clone(), Priority::Fresh),
            _ => {}
        }
        inbox.queue.finish(key, then);
    }

    fn span(&self, key: &K) -> Span {
        let object = (key as &dyn Any).downcast_ref::<Key>();
        tracing::info_span!(
            parent: None,
            "reconcile",
            controller = self.surroundings.settings.name,
            cluster = Some(self.cluster.name()).filter(|cluster| !cluster.is_empty()),
            namespace = object.and_then(Key::namespace),
            name = object.map(Key::name),
            key = object.is_none().then(|| tracing::field::debug(key)),
            reconcile_id = %uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid(),
        )
    }

    /// Runs the pass, turning a panic or an overrun into a failure.
    async fn guarded(&self, context: Context<K>) -> Result<Next, Failure> {
        let pass = AssertUnwindSafe(async { (self.pass)(context).await }).catch_unwind();
        let limit = self.surroundings.settings.timeout.unwrap_or(Duration::MAX);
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

    fn after_success(&self, next: Next, context: &Context<K>) -> Then {
        // A pass that failed may not have got as far as everything it depends on.
        context.drop_unused_follows();
        let metrics = &self.metrics;
        tracing::debug!(again_in = next.delay.map(tracing::field::debug), "reconciled");
        if next.backs_off {
            metrics.requeued.inc();
            metrics.retries.inc();
            next.delay.inspect(|delay| context.wake_after(*delay));
            return Then::Retry(Duration::ZERO);
        }
        if next.delay.is_some() || context.timer().is_some() {
            metrics.requeued_after.inc();
        } else {
            metrics.succeeded.inc();
        }
        next.delay.map_or(Then::Rest, Then::After)
    }

    fn after_failure(&self, failure: &Failure, context: &Context<K>, is_last_attempt: bool) -> Then {
        let (metrics, cause) = (&self.metrics, failure.cluster_error());
        // An event would be lost, and a deletion would stall unnoticed.
        let may_rest = self.surroundings.inbox.backlog.get().is_none() && context.timer().is_none();
        if may_rest && let Some(Error::UnknownCluster(name)) = &cause {
            tracing::debug!(error = %failure, "waiting for the cluster to join");
            metrics.succeeded.inc();
            context.follow_fleet(Some(name));
            context.drop_unused_follows();
            // It may have joined since the pass looked.
            return if context.fleet().get(name).is_ok() { Then::Retry(Duration::ZERO) } else { Then::Rest };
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
            return Then::Rest;
        }
        metrics.retries.inc();
        // An outage is logged once by the probe, not once per object.
        if cause.as_ref().is_some_and(Error::is_conflict) || self.cluster.monitor().is_lost() {
            tracing::debug!(error = %failure, "reconcile failed; retrying");
        } else {
            tracing::warn!(error = %failure, "reconcile failed; retrying");
        }
        Then::Retry(cause.map_or(Duration::ZERO, |cause| cause.retry_after()))
    }
}
