//! The metric families, under controller-runtime's names so that existing dashboards work.

mod process;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use http::{Method, StatusCode, Uri};
use parking_lot::Mutex;
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::queue::{Priority, Sample};

/// Each host takes about 60 series. Servers beyond this limit share the host label `other`.
const MAX_HOSTS: usize = 100;

type Labels = Vec<(&'static str, String)>;
type Counters = Family<Labels, Counter>;
type Gauges = Family<Labels, Gauge>;
type SecondsGauges = Family<Labels, Gauge<f64, std::sync::atomic::AtomicU64>>;

#[derive(Clone)]
struct Histograms(Family<Labels, Histogram>);

impl Default for Histograms {
    fn default() -> Self {
        // 1 ms to about 65 s.
        Self(Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 2.0, 17))))
    }
}

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.into_iter().map(|(name, value)| (name, value.to_owned())).collect()
}

/// Shared by a manager and all its clusters.
#[derive(Clone, Default)]
pub(crate) struct Metrics(Arc<Families>);

#[derive(Default)]
struct Families {
    reconciles: Counters,
    errors: Counters,
    terminal_errors: Counters,
    panics: Counters,
    timeouts: Counters,
    reconcile_time: Histograms,
    max_workers: Gauges,
    active_workers: Gauges,
    depth: Gauges,
    adds: Counters,
    retries: Counters,
    queue_time: Histograms,
    work_time: Histograms,
    unfinished: SecondsGauges,
    longest_running: SecondsGauges,
    requests: Counters,
    request_time: Histograms,
    leader: Gauges,
    slow_renewals: Counters,
    watch_failures: Counters,
    merged_events: Counters,
    members: Gauges,
    webhook_requests: Counters,
    webhook_time: Histograms,
    hosts: Mutex<HashMap<String, Host>>,
    /// How many watches of each kind have failed and still exist.
    failed_watches: Mutex<HashMap<String, usize>>,
}

/// One watch's share in its kind's failure counter. The series is removed when the last share is dropped.
pub(crate) struct WatchFailures {
    metrics: Metrics,
    kind: String,
}

impl WatchFailures {
    pub(crate) fn count(&self) {
        self.metrics.0.watch_failures.get_or_create(&labels([("kind", &self.kind)])).inc();
    }
}

impl Drop for WatchFailures {
    fn drop(&mut self) {
        let mut watches = self.metrics.0.failed_watches.lock();
        let others = watches.remove(&self.kind).unwrap_or(1) - 1;
        if others > 0 {
            watches.insert(self.kind.clone(), others);
        } else {
            self.metrics.0.watch_failures.remove(&labels([("kind", &self.kind)]));
        }
    }
}

/// The series of one API server. They are removed when its last client is dropped.
#[derive(Default)]
struct Host {
    clients: usize,
    series: HashSet<Labels>,
}

impl Metrics {
    #[rustfmt::skip]
    pub(crate) fn register(&self, registry: &mut Registry) {
        let all = &self.0;
        let controller = registry.sub_registry_with_prefix("controller_runtime");
        controller.register("reconcile", "Reconciles by result", all.reconciles.clone());
        controller.register("reconcile_errors", "Reconciles that failed", all.errors.clone());
        controller.register("terminal_reconcile_errors", "Failures not retried", all.terminal_errors.clone());
        controller.register("reconcile_panics", "Reconciles that panicked", all.panics.clone());
        controller.register("reconcile_timeouts", "Reconciles that ran out of time", all.timeouts.clone());
        controller.register("reconcile_time_seconds", "Length of a reconcile", all.reconcile_time.0.clone());
        controller.register("max_concurrent_reconciles", "Workers over all clusters", all.max_workers.clone());
        controller.register("active_workers", "Reconciles under way", all.active_workers.clone());
        controller.register("webhook_requests", "Calls of a webhook by status", all.webhook_requests.clone());
        controller.register("webhook_latency_seconds", "Length of a webhook's call", all.webhook_time.0.clone());

        let queue = registry.sub_registry_with_prefix("workqueue");
        queue.register("depth", "Keys ready to run", all.depth.clone());
        queue.register("adds", "Keys queued", all.adds.clone());
        queue.register("retries", "Keys queued again after a failure", all.retries.clone());
        queue.register("queue_duration_seconds", "Wait of a ready key for a worker", all.queue_time.0.clone());
        queue.register("work_duration_seconds", "Time a key is held by a worker", all.work_time.0.clone());
        queue.register("unfinished_work_seconds", "Summed age of running work", all.unfinished.clone());
        queue.register("longest_running_processor_seconds", "Age of the oldest work", all.longest_running.clone());

        registry.register_collector(Box::new(process::Process));
        registry.register("rest_client_requests", "Requests to API servers", all.requests.clone());
        registry.register("rest_client_request_duration_seconds", "Wait for a reply", all.request_time.0.clone());
        registry.register("leader_election_master_status", "1 while this process leads", all.leader.clone());
        registry.register("leader_election_slowpath", "Renewals that had to read first", all.slow_renewals.clone());
        registry.register("fairlead_watch_failures", "Lists and watches that failed", all.watch_failures.clone());
        registry.register("fairlead_merged_events", "Events merged by a full backlog", all.merged_events.clone());
        registry.register("fairlead_cluster_healthy", "1 while a member answers", all.members.clone());
    }

    pub(crate) fn requests(&self, server: &Uri) -> Requests {
        let host = server.host().unwrap_or_default();
        let host = server.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"));
        let mut hosts = self.0.hosts.lock();
        let has_room = hosts.len() < MAX_HOSTS || hosts.contains_key(&host);
        let host = if has_room { host } else { "other".to_owned() };
        hosts.entry(host.clone()).or_default().clients += 1;
        Requests { metrics: self.clone(), host }
    }

    pub(crate) fn watch_failures(&self, kind: &str) -> WatchFailures {
        *self.0.failed_watches.lock().entry(kind.to_owned()).or_default() += 1;
        WatchFailures { metrics: self.clone(), kind: kind.to_owned() }
    }

    pub(crate) fn merged_events(&self, controller: &str) -> Counter {
        self.0.merged_events.get_or_create_owned(&labels([("controller", controller)]))
    }

    /// Sets the members' series, and drops those of clusters that have left.
    pub(crate) fn publish_members<'a>(&self, health: impl Iterator<Item = (&'a str, bool)>) {
        self.0.members.clear();
        for (member, is_healthy) in health {
            self.0.members.get_or_create(&labels([("cluster", member)])).set(is_healthy.into());
        }
    }

    #[cfg(feature = "webhooks")]
    pub(crate) fn webhook_called(&self, path: &str, status: StatusCode, took: Duration) {
        self.0.webhook_requests.get_or_create(&labels([("webhook", path), ("code", status.as_str())])).inc();
        self.0.webhook_time.0.get_or_create(&labels([("webhook", path)])).observe(took.as_secs_f64());
    }

    pub(crate) fn election(&self, lease: &str) -> (Gauge, Counter) {
        let name = labels([("name", lease)]);
        (self.0.leader.get_or_create_owned(&name), self.0.slow_renewals.get_or_create_owned(&name))
    }

    pub(crate) fn controller(&self, name: &str) -> ControllerMetrics {
        let all = &self.0;
        let controller = labels([("controller", name)]);
        let queue = labels([("name", name), ("controller", name)]);
        let result =
            |result| all.reconciles.get_or_create_owned(&labels([("controller", name), ("result", result)]));
        let depth = |priority| {
            all.depth.get_or_create_owned(&labels([
                ("name", name),
                ("controller", name),
                ("priority", priority),
            ]))
        };
        ControllerMetrics {
            succeeded: result("success"),
            requeued: result("requeue"),
            requeued_after: result("requeue_after"),
            failed: result("error"),
            errors: all.errors.get_or_create_owned(&controller),
            terminal_errors: all.terminal_errors.get_or_create_owned(&controller),
            panics: all.panics.get_or_create_owned(&controller),
            timeouts: all.timeouts.get_or_create_owned(&controller),
            reconcile_time: all.reconcile_time.0.get_or_create_owned(&controller),
            max_workers: all.max_workers.get_or_create_owned(&controller),
            active_workers: all.active_workers.get_or_create_owned(&controller),
            background_depth: depth("-100"),
            fresh_depth: depth("0"),
            adds: all.adds.get_or_create_owned(&queue),
            retries: all.retries.get_or_create_owned(&queue),
            queue_time: all.queue_time.0.get_or_create_owned(&queue),
            work_time: all.work_time.0.get_or_create_owned(&queue),
            unfinished: all.unfinished.get_or_create_owned(&queue),
            longest_running: all.longest_running.get_or_create_owned(&queue),
        }
    }
}

/// Counts one client's requests.
pub(crate) struct Requests {
    metrics: Metrics,
    host: String,
}

impl Requests {
    pub(crate) fn observe(&self, method: &Method, status: Option<StatusCode>, took: Duration) {
        let all = &self.metrics.0;
        let code = status.as_ref().map_or("<error>", StatusCode::as_str);
        let counted = labels([("code", code), ("method", method.as_str()), ("host", &self.host)]);
        let timed = labels([("verb", method.as_str()), ("host", &self.host)]);
        all.request_time.0.get_or_create(&timed).observe(took.as_secs_f64());
        let earlier = all.requests.get_or_create(&counted).inc();
        if earlier == 0
            && let Some(host) = all.hosts.lock().get_mut(&self.host)
        {
            host.series.extend([counted, timed]);
        }
    }
}

impl Drop for Requests {
    fn drop(&mut self) {
        let all = &self.metrics.0;
        let mut hosts = all.hosts.lock();
        let Some(host) = hosts.get_mut(&self.host) else { return };
        host.clients -= 1;
        if host.clients == 0 {
            for series in hosts.remove(&self.host).into_iter().flat_map(|host| host.series) {
                all.requests.remove(&series);
                all.request_time.0.remove(&series);
            }
        }
    }
}

/// One controller's series, summed over its clusters.
pub(crate) struct ControllerMetrics {
    pub(crate) succeeded: Counter,
    pub(crate) requeued: Counter,
    pub(crate) requeued_after: Counter,
    pub(crate) failed: Counter,
    pub(crate) errors: Counter,
    pub(crate) terminal_errors: Counter,
    pub(crate) panics: Counter,
    pub(crate) timeouts: Counter,
    pub(crate) reconcile_time: Histogram,
    pub(crate) adds: Counter,
    pub(crate) retries: Counter,
    pub(crate) queue_time: Histogram,
    pub(crate) work_time: Histogram,
    max_workers: Gauge,
    active_workers: Gauge,
    background_depth: Gauge,
    fresh_depth: Gauge,
    unfinished: Gauge<f64, std::sync::atomic::AtomicU64>,
    longest_running: Gauge<f64, std::sync::atomic::AtomicU64>,
}

impl ControllerMetrics {
    /// Sets the gauges from samples of the queues. This runs only when someone scrapes.
    pub(crate) fn publish(&self, queues: &[Sample], workers_per_queue: usize) {
        let set = |gauge: &Gauge, count: usize| gauge.set(i64::try_from(count).unwrap_or(i64::MAX));
        let depth = |priority: Priority| queues.iter().map(|queue| queue.ready[priority as usize]).sum();
        let running = || queues.iter().flat_map(|queue| &queue.running).map(Duration::as_secs_f64);
        set(&self.background_depth, depth(Priority::Background));
        set(&self.fresh_depth, depth(Priority::Fresh));
        set(&self.max_workers, queues.len() * workers_per_queue);
        set(&self.active_workers, running().count());
        self.unfinished.set(running().fold(0.0, |sum, age| sum + age));
        self.longest_running.set(running().fold(0.0, f64::max));
    }
}
