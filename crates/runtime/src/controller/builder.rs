//! The settings that every type of controller has.

use std::{any::Any, sync::Arc, time::Duration};

use futures::{Stream, StreamExt, stream::BoxStream};
use parking_lot::Mutex;

use super::{
    Context, Controller, Failure, Handle, QueueKey, ReplicaScope, Settings, Trigger,
    instance::{TypedController, Work},
    router::{AsObject, Router},
    wiring::{Location, Wire, Wiring},
    worker::OnReport,
};
use crate::{
    Backoff, Cached, Cluster, Clusters, Key, Right, View, backoff::LONGEST_DELAY, queue::Retries,
    rights::Needs,
};

/// A [`Controller`] that still needs its reconciler. `S` is the type of controller, such as
/// [`Objects`](crate::Objects), and `K` is the type of the keys in its queue.
#[must_use]
pub struct ControllerBuilder<S, K = Key> {
    pub(crate) variant: S,
    pub(crate) settings: Settings,
    pub(super) wires: Vec<(Location, Wire<K>)>,
    handle: Handle<K>,
    pub(super) streams: Vec<BoxStream<'static, K>>,
    on_report: Option<OnReport<K>>,
    /// Controllers that run and stop with this one. They are built last, from its final settings.
    pub(crate) helpers: Vec<Helper>,
    /// State that every pass can reach through its context.
    pub(crate) attachments: Vec<Arc<dyn Any + Send + Sync>>,
    pub(crate) needs: Needs,
    config_error: Option<String>,
}

type Helper = Box<dyn FnOnce(&Settings) -> Controller + Send>;

impl<S, K: QueueKey> ControllerBuilder<S, K> {
    pub(super) fn new(name: &str, variant: S, as_object: AsObject<K>) -> Self {
        let settings = Settings {
            name: name.to_owned(),
            component: name.to_owned(),
            clusters: Clusters::Local,
            is_on_every_replica: false,
            workers: 1,
            timeout: None,
            resync: Duration::from_secs(10 * 3600),
            retries: Retries::default(),
        };
        let handle = Handle { router: Arc::new(Router::new(as_object)), control: Arc::default() };
        Self {
            variant,
            settings,
            wires: Vec::new(),
            handle,
            streams: Vec::new(),
            on_report: None,
            helpers: Vec::new(),
            attachments: Vec::new(),
            needs: Needs::default(),
            config_error: None,
        }
    }

    /// Queues the keys that `map` returns when a related object in the same cluster changes. `map` is called for both
    /// the old and the new copy. For a deletion, it is called for the last copy seen.
    ///
    /// `map` runs on the watch's task, so it must be quick. It may [peek](crate::Store::peek) into any view
    /// that this controller reconciles, watches or [reads](Self::reads).
    pub fn watches<R, F, Keys>(self, related: impl Into<Trigger<R>>, map: F) -> Self
    where
        R: Cached,
        F: Fn(&R, &Cluster) -> Keys + Send + Sync + 'static,
        Keys: IntoIterator<Item = K>,
    {
        self.wire([Location::Own], related.into(), map)
    }

    /// As [`watches`](Self::watches), for related objects in other clusters. `map` is given the member concerned:
    ///
    /// - [`Clusters::Local`] lets a controller in the members watch the local cluster. `map` is called once
    ///   for each member.
    /// - [`Clusters::Members`] lets a local controller watch every member. `map` gets the one where the change
    ///   happened.
    pub fn watches_in<R, F, Keys>(self, clusters: Clusters, related: impl Into<Trigger<R>>, map: F) -> Self
    where
        R: Cached,
        F: Fn(&R, &Cluster) -> Keys + Send + Sync + 'static,
        Keys: IntoIterator<Item = K>,
    {
        let locations = match clusters {
            Clusters::Local => vec![Location::Local],
            Clusters::Members => vec![Location::Members],
            Clusters::All => vec![Location::Local, Location::Members],
        };
        self.wire(locations, related.into(), map)
    }

    fn wire<R, F, Keys>(
        mut self,
        locations: impl IntoIterator<Item = Location>,
        related: Trigger<R>,
        map: F,
    ) -> Self
    where
        R: Cached,
        F: Fn(&R, &Cluster) -> Keys + Send + Sync + 'static,
        Keys: IntoIterator<Item = K>,
    {
        let map = Arc::new(map);
        for location in locations {
            self.needs.watch(location.clusters(), &related.view);
            let related = related.clone();
            let map = map.clone();
            let wire = move |wiring: &mut Wiring<K>| {
                let cluster = wiring.cluster.clone();
                let map = map.clone();
                let watched = if location == Location::Local { wiring.fleet.local() } else { &cluster };
                let store = watched.store(&related.view);
                wiring.map(store, &related, move |object| map(object, &cluster).into_iter().collect());
            };
            self.wires.push((location, Box::new(wire)));
        }
        self
    }

    /// Fills a view before the first pass and keeps it cached. The view's changes do not wake the controller.
    pub fn reads<R: Cached>(mut self, view: View<R>) -> Self {
        self.needs.watch(None, &view);
        let wire = move |wiring: &mut Wiring<K>| wiring.keep(wiring.cluster.store(&view));
        // Insert first, so that the store exists by the time a mapper looks for it.
        self.wires.insert(0, (Location::Own, Box::new(wire)));
        self
    }

    /// Declares a right for the [manifests](crate::Manager::manifests). The builder already declares the rights for
    /// its views, Events, finalizers, a lifecycle's status and remote children.
    pub fn needs(mut self, right: Right) -> Self {
        self.needs.add(right);
        self
    }

    /// [Queues](Handle::enqueue) each key that a channel, a timer or any other stream yields. The stream is read
    /// only while the controller runs.
    ///
    /// A tokio channel becomes a stream with `futures::stream::poll_fn(move |cx| receiver.poll_recv(cx))`.
    pub fn listens_to(mut self, keys: impl Stream<Item = K> + Send + 'static) -> Self {
        self.streams.push(keys.boxed());
        self
    }

    /// Runs in these clusters instead of only the local one.
    pub fn in_clusters(mut self, clusters: Clusters) -> Self {
        self.settings.clusters = clusters;
        self
    }

    /// With [sharding](crate::Manager::sharding), runs in the local cluster on every replica and not only on the
    /// leader. Each replica then watches only its own members.
    ///
    /// Several replicas reconcile the same key at once. So a pass that writes must first ask whether this replica
    /// [works in](crate::Replicas::works_in) the member that the key is about.
    pub fn on_every_replica(mut self) -> Self {
        self.settings.is_on_every_replica = true;
        self
    }

    /// How many passes may run at once in each cluster. The default and the minimum is 1.
    pub fn workers(mut self, workers: usize) -> Self {
        self.settings.workers = workers.max(1);
        self
    }

    /// Cancels and retries a pass that takes longer. There is no limit by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = Some(timeout);
        self
    }

    /// How a failed pass is retried. The default is 5 ms, doubling up to 1000 s.
    pub fn backoff(mut self, backoff: Backoff) -> Self {
        self.settings.retries.backoff = backoff;
        self
    }

    /// Reconciles everything at least this often, from the cache. The default is 10 hours, the minimum 1 s.
    /// A controller of events has nothing to resync.
    pub fn resync(mut self, period: Duration) -> Self {
        self.settings.resync = period.clamp(Duration::from_secs(1), LONGEST_DELAY);
        self
    }

    /// Sets the field manager of the [`Context`]'s writes, and the source of its Events. The default is the
    /// controller's name.
    pub fn component(mut self, component: &str) -> Self {
        self.settings.component = component.to_owned();
        self
    }

    /// Calls `report` when a pass ends in a [reportable](Failure::reportable) failure, for example to tell an error
    /// tracker. The runtime itself marks panics, failed reads of the object, and a lifecycle's failed status writes as
    /// reportable.
    pub fn on_report(mut self, report: impl Fn(&Failure, &Context<K>) + Send + Sync + 'static) -> Self {
        self.on_report = Some(Arc::new(report));
        self
    }

    /// A handle with which to queue keys from outside, wait for the caches, or stop the controller.
    pub fn handle(&self) -> Handle<K> {
        self.handle.clone()
    }

    /// Records a configuration error for the manager to report, so that the builder's methods need not return errors.
    pub(crate) fn set_config_error(&mut self, config_error: impl Into<String>) {
        self.config_error.get_or_insert(config_error.into());
    }

    /// Builds the controller. `start` is called for each cluster to create the work there, and may add to the wiring.
    pub(super) fn finish(
        self,
        start: impl Fn(&S, &mut Wiring<K>) -> Work<K> + Send + Sync + 'static,
    ) -> Controller
    where
        S: Send + Sync + 'static,
    {
        let Self {
            variant,
            settings,
            wires,
            handle,
            streams,
            on_report,
            helpers,
            attachments,
            needs,
            mut config_error,
        } = self;
        let mut needs = needs.running_in(settings.clusters);
        let mut parts = Vec::new();
        for helper in helpers.into_iter().map(|build| build(&settings)) {
            helper._stop_when_dropped.disarm();
            config_error = config_error.or(helper.config_error);
            parts.extend(helper.parts);
            needs.extend(helper.needs);
        }
        let scope = match settings.clusters {
            _ if settings.is_on_every_replica => ReplicaScope::EveryReplica,
            Clusters::Local => ReplicaScope::Leader,
            Clusters::Members | Clusters::All => ReplicaScope::Sharded,
        };
        let typed = TypedController {
            settings: Arc::new(settings),
            router: handle.router,
            start: Box::new(move |wiring| start(&variant, wiring)),
            wires,
            streams: Mutex::new(streams),
            on_report,
            attachments: attachments.into(),
        };
        Controller {
            parts: [Box::new(typed) as Box<_>].into_iter().chain(parts).collect(),
            scope,
            needs,
            _stop_when_dropped: handle.control.stop.clone().drop_guard(),
            control: handle.control,
            config_error,
        }
    }
}
