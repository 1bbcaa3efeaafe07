//! An instance: one controller running in one cluster.

use std::{any::Any, panic::AssertUnwindSafe, sync::Arc};

use futures::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use parking_lot::Mutex;
use tokio::{task::JoinSet, time::sleep};

use super::{
    QueueKey, Settings,
    context::ControllerShared,
    follow::Follows,
    handle::Control,
    router::{ClusterQueue, OpenQueue, Router},
    wiring::{AnyStore, Location, Wire, Wiring},
    worker::{OnReport, Pass, Worker},
};
use crate::{Cluster, Clusters, Fleet, backoff::jittered};

/// What a type of controller does in one cluster.
pub(super) struct Work<K> {
    pub(super) pass: Pass<K>,
    pub(super) resync: Resyncs,
}

/// How a resync queues all the work again.
pub(super) enum Resyncs {
    By(Box<dyn Fn() + Send + Sync>),
    ByMappingEverything,
    Never,
}

/// A controller with its types erased.
pub(super) trait AnyController: Send + Sync {
    fn name(&self) -> &str;
    fn works_in_members(&self) -> bool;
    fn watches_members(&self) -> bool;
    fn instance(
        &self,
        cluster: &Cluster,
        fleet: &Fleet,
        control: &Control,
        may_work: bool,
    ) -> Option<Instance>;
    fn publish_gauges(&self);
}

pub(crate) struct Instance {
    pub(super) stores: Vec<Arc<dyn AnyStore>>,
    /// Works until the controller is stopped, then lets running passes finish. Dropping the future cancels the passes.
    pub(crate) run: BoxFuture<'static, ()>,
}

type Start<K> = Box<dyn Fn(&mut Wiring<K>) -> Work<K> + Send + Sync>;

pub(super) struct TypedController<K> {
    pub(super) settings: Arc<Settings>,
    pub(super) router: Arc<Router<K>>,
    pub(super) start: Start<K>,
    pub(super) wires: Vec<(Location, Wire<K>)>,
    pub(super) streams: Mutex<Vec<BoxStream<'static, K>>>,
    pub(super) on_report: Option<OnReport<K>>,
    pub(super) attachments: Arc<[Arc<dyn Any + Send + Sync>]>,
}

impl<K: QueueKey> AnyController for TypedController<K> {
    fn name(&self) -> &str {
        &self.settings.name
    }

    fn publish_gauges(&self) {
        self.router.publish_gauges();
    }

    fn works_in_members(&self) -> bool {
        self.settings.clusters != Clusters::Local
    }

    fn watches_members(&self) -> bool {
        self.wires.iter().any(|(location, _)| *location == Location::Members)
    }

    fn instance(
        &self,
        cluster: &Cluster,
        fleet: &Fleet,
        control: &Control,
        may_work: bool,
    ) -> Option<Instance> {
        let metrics = self.router.start(&self.settings, fleet);
        let has_queue_here = self.settings.clusters.includes(cluster.name());
        let works_here = has_queue_here && may_work;
        let is_member = !cluster.name().is_empty();
        let applies = |location: Location| if location == Location::Members { is_member } else { works_here };
        let streams = std::mem::take(&mut *self.streams.lock());
        if !works_here && streams.is_empty() && !self.wires.iter().any(|(location, _)| applies(*location)) {
            return None;
        }

        let local = if has_queue_here { None } else { self.router.queue("") };
        let mut wiring = Wiring {
            cluster: cluster.clone(),
            fleet: fleet.clone(),
            router: self.router.clone(),
            default_queue: local.unwrap_or_else(|| ClusterQueue::new(&self.settings, &metrics)),
            resync: Arc::default(),
            stores: Vec::new(),
            optional_stores: Vec::new(),
            subscriptions: Vec::new(),
            replays: Vec::new(),
        };
        let work = works_here.then(|| (self.start)(&mut wiring));
        let open = works_here.then(|| self.router.open(cluster.name(), wiring.default_queue.clone()));
        self.wires.iter().filter(|(location, _)| applies(*location)).for_each(|(_, wire)| wire(&mut wiring));

        let (pass, resync) = work.map(|work| (work.pass, work.resync)).unzip();
        let worker = pass.map(|pass| {
            let shared = Arc::new(ControllerShared {
                settings: self.settings.clone(),
                cluster: cluster.incarnation(),
                fleet: fleet.clone(),
                queue: wiring.default_queue.clone(),
                resync: wiring.resync.clone(),
                stop: control.stop.clone(),
                attachments: self.attachments.clone(),
                follows: Mutex::new(Follows::new(wiring.default_queue.clone())),
                read_stores: Mutex::default(),
            });
            let cluster = cluster.clone();
            let on_report = self.on_report.clone();
            Arc::new(Worker { cluster, shared, metrics, on_report, pass })
        });
        let stores = wiring.stores.clone();
        // In a cluster where the controller only watches, a recovered watch maps its objects again. A controller of
        // events never resyncs, since that would invent events.
        let is_event_controller = wiring.default_queue.backlog.get().is_some();
        let resync =
            resync.unwrap_or(if is_event_controller { Resyncs::Never } else { Resyncs::ByMappingEverything });
        let running = Running { settings: self.settings.clone(), wiring, worker, resync, _open: open };
        let stop = control.stop.clone();
        let alive = control.instances.subscribe();
        let run = async move {
            let mut passes = JoinSet::new();
            tokio::select! {
                biased;
                () = stop.cancelled() => {}
                () = running.dispatch(streams, &mut passes) => {}
            }
            while passes.join_next().await.is_some() {}
            drop((running, alive));
        };
        Some(Instance { stores, run: run.boxed() })
    }
}

struct Running<K> {
    settings: Arc<Settings>,
    wiring: Wiring<K>,
    /// `None` where the controller only watches.
    worker: Option<Arc<Worker<K>>>,
    resync: Resyncs,
    _open: Option<OpenQueue<K>>,
}

impl<K: QueueKey> Running<K> {
    async fn dispatch(&self, streams: Vec<BoxStream<'static, K>>, passes: &mut JoinSet<()>) {
        let Self { settings, wiring, worker, .. } = self;
        let stores = || wiring.stores.iter().chain(&wiring.optional_stores);
        for store in stores() {
            store.wait_for_first_attempt().await;
        }
        // A mapper may have peeked into a store that was not filled yet.
        if worker.is_some() && matches!(self.resync, Resyncs::ByMappingEverything) && stores().count() > 1 {
            self.queue_everything();
        }
        let mut stream_keys =
            stream::select_all(streams.into_iter().map(|keys| AssertUnwindSafe(keys).catch_unwind()));
        let mut resync = Box::pin(sleep(jittered(settings.resync)));
        loop {
            tokio::select! {
                job = wiring.default_queue.keys.take(), if worker.is_some() && passes.len() < settings.workers => {
                    passes.extend(worker.clone().map(|worker| worker.work(job)));
                }
                Some(_) = passes.join_next() => {}
                Some(key) = stream_keys.next() => {
                    match key {
                        Ok(key) => wiring.router.wake_or_park("", key),
                        Err(_) => tracing::error!(controller = settings.name, "a stream of keys panicked, and has ended"),
                    }
                    // A stream that is always ready must not block the thread.
                    tokio::task::coop::consume_budget().await;
                }
                () = wiring.resync.0.notified() => {
                    if worker.is_some() {
                        wiring.default_queue.keys.retry_now();
                    }
                    self.queue_everything();
                }
                () = &mut resync => {
                    self.queue_everything();
                    resync.set(sleep(jittered(settings.resync)));
                }
            }
        }
    }

    fn queue_everything(&self) {
        match &self.resync {
            Resyncs::By(queue_all) => queue_all(),
            Resyncs::ByMappingEverything => self.wiring.replays.iter().for_each(|replay| replay()),
            Resyncs::Never => {}
        }
    }
}
