//! One controller at work in one cluster.

use std::{any::Any, panic::AssertUnwindSafe, sync::Arc};

use futures::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use parking_lot::Mutex;
use tokio::{task::JoinSet, time::sleep};

use super::{
    Clusters, Context, Failure, Next, QueueKey, Settings,
    builder::OnReport,
    context::Surroundings,
    follow::Follows,
    handle::Control,
    router::{Inbox, OpenQueue, Router},
    wiring::{Filling, Place, Wire, Wiring},
    worker::Worker,
};
use crate::{Cluster, Fleet, backoff::jittered};

pub(super) type Pass<K> = Box<dyn Fn(Context<K>) -> BoxFuture<'static, Result<Next, Failure>> + Send + Sync>;

/// What a sort of controller does in one cluster.
pub(super) struct Work<K> {
    pub(super) pass: Pass<K>,
    pub(super) resync: Resyncs,
}

/// How all the work is queued again.
pub(super) enum Resyncs {
    By(Box<dyn Fn() + Send + Sync>),
    ByMappingEverything,
    Never,
}

/// A controller with its types erased.
pub(super) trait Blueprint: Send + Sync {
    fn name(&self) -> &str;
    fn works_in_members(&self) -> bool;
    fn watches_members(&self) -> bool;
    fn lane(&self, cluster: &Cluster, fleet: &Fleet, control: &Control, may_work: bool) -> Option<Lane>;
    fn publish_gauges(&self);
}

pub(crate) struct Lane {
    pub(super) stores: Vec<Arc<dyn Filling>>,
    /// Works until the controller is stopped, then lets running passes finish. Dropping it cancels them.
    pub(crate) run: BoxFuture<'static, ()>,
}

type Start<K> = Box<dyn Fn(&mut Wiring<K>) -> Work<K> + Send + Sync>;

pub(super) struct Plan<K> {
    pub(super) settings: Arc<Settings>,
    pub(super) router: Arc<Router<K>>,
    pub(super) start: Start<K>,
    pub(super) wires: Vec<(Place, Wire<K>)>,
    pub(super) streams: Mutex<Vec<BoxStream<'static, K>>>,
    pub(super) on_report: Option<OnReport<K>>,
    pub(super) attachments: Arc<[Arc<dyn Any + Send + Sync>]>,
}

impl<K: QueueKey> Blueprint for Plan<K> {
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
        self.wires.iter().any(|(place, _)| *place == Place::Members)
    }

    fn lane(&self, cluster: &Cluster, fleet: &Fleet, control: &Control, may_work: bool) -> Option<Lane> {
        let metrics = self.router.start(&self.settings, fleet);
        let has_queue_here = self.settings.clusters.includes(cluster.name());
        let works_here = has_queue_here && may_work;
        let is_member = !cluster.name().is_empty();
        let applies = |place: Place| if place == Place::Members { is_member } else { works_here };
        let streams = std::mem::take(&mut *self.streams.lock());
        if !works_here && streams.is_empty() && !self.wires.iter().any(|(place, _)| applies(*place)) {
            return None;
        }

        let local = if has_queue_here { None } else { self.router.inbox("") };
        let mut wiring = Wiring {
            cluster: cluster.clone(),
            fleet: fleet.clone(),
            router: self.router.clone(),
            home: local.unwrap_or_else(|| Inbox::new(&self.settings, &metrics)),
            resync: Arc::default(),
            stores: Vec::new(),
            optional_stores: Vec::new(),
            subscriptions: Vec::new(),
            replays: Vec::new(),
        };
        let work = works_here.then(|| (self.start)(&mut wiring));
        let open = works_here.then(|| self.router.open(cluster.name(), wiring.home.clone()));
        self.wires.iter().filter(|(place, _)| applies(*place)).for_each(|(_, wire)| wire(&mut wiring));

        let (pass, resync) = work.map(|work| (work.pass, work.resync)).unzip();
        let worker = pass.map(|pass| {
            let surroundings = Arc::new(Surroundings {
                settings: self.settings.clone(),
                cluster: cluster.incarnation(),
                fleet: fleet.clone(),
                inbox: wiring.home.clone(),
                resync: wiring.resync.clone(),
                stop: control.stop.clone(),
                attachments: self.attachments.clone(),
                follows: Mutex::new(Follows::new(wiring.home.clone())),
                read: Mutex::default(),
            });
            let (cluster, on_report) = (cluster.clone(), self.on_report.clone());
            Arc::new(Worker { cluster, surroundings, metrics, on_report, pass })
        });
        let stores = wiring.stores.clone();
        // Where it only watches, a watch that comes back maps its objects again. Events are never made up.
        let is_of_events = wiring.home.backlog.get().is_some();
        let resync =
            resync.unwrap_or(if is_of_events { Resyncs::Never } else { Resyncs::ByMappingEverything });
        let running = Running { settings: self.settings.clone(), wiring, worker, resync, _open: open };
        let (stop, alive) = (control.stop.clone(), control.lanes.subscribe());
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
        Some(Lane { stores, run: run.boxed() })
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
            store.tried().await;
        }
        // A mapper may have peeked into a store that was not filled yet.
        if worker.is_some() && matches!(self.resync, Resyncs::ByMappingEverything) && stores().count() > 1 {
            self.queue_everything();
        }
        let mut outside =
            stream::select_all(streams.into_iter().map(|keys| AssertUnwindSafe(keys).catch_unwind()));
        let mut resync = Box::pin(sleep(jittered(settings.resync)));
        loop {
            tokio::select! {
                job = wiring.home.queue.take(), if worker.is_some() && passes.len() < settings.workers => {
                    passes.extend(worker.clone().map(|worker| worker.work(job)));
                }
                Some(_) = passes.join_next() => {}
                Some(key) = outside.next() => {
                    match key {
                        Ok(key) => wiring.router.wake_or_park("", key),
                        Err(_) => tracing::error!(controller = settings.name, "a stream of keys panicked, and has ended"),
                    }
                    // A stream that is always ready must not keep the thread.
                    tokio::task::coop::consume_budget().await;
                }
                () = wiring.resync.0.notified() => {
                    if worker.is_some() {
                        wiring.home.queue.retry_now();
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
