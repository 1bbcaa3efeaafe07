//! A connection to one cluster.

mod events;
mod fence;
mod fetch;
mod guarded;
mod health;
mod http2;
mod impersonation;
mod limits;
mod link;
mod pool;
mod reply;
mod sender;
mod transport;

use std::{
    collections::HashMap,
    fmt,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use http::Uri;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    Client, Config,
    core::{ApiResource, GroupVersionKind, discovery::ApiCapabilities},
};
use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::mpsc, task::AbortHandle};

pub use self::{events::Event, health::Health, limits::Limits};
use self::{
    events::{Occurrence, Recorder},
    health::{Monitor, OnHealthChange},
    limits::Budget,
    link::Links,
    transport::{Impersonation, Transport},
};
pub(crate) use self::{
    fence::LeaseKind,
    fetch::ReplyBody,
    limits::Quota,
    link::{Link, Trust},
    reply::Buffered,
};
use crate::{
    Cached, Error, Key, Store, View, cache::Cache, key::Name, metrics::Metrics, rate_limiter::RateLimiter,
};

/// The timeouts for a cluster. Start from [`Timeouts::default`]. Each is clamped to between 100 ms and a day.
///
/// A slow cluster gets more time: three times its [latency](Cluster::latency) is added for requests, probes and
/// catching up.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Timeouts {
    /// The timeout for a whole request, or for a stream's headers. 30 s by default.
    pub request: Duration,
    /// How long one watch request may last. A watch that is still open 5 s later counts as silent, and is replaced.
    /// 60 s by default.
    pub watch: Duration,
    /// The interval between probes of the API server. Two probes in a row that get no answer in half this time make the
    /// cluster [unhealthy](Health). 10 s by default.
    pub probe: Duration,
    /// How long [`Store::fresh`] waits for the cache. 10 s by default.
    pub catch_up: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        Self { request: seconds(30), watch: seconds(60), probe: seconds(10), catch_up: seconds(10) }
    }
}

impl Timeouts {
    fn clamped(self) -> Self {
        let clamp =
            |timeout: Duration| timeout.clamp(Duration::from_millis(100), Duration::from_secs(86_400));
        Self {
            request: clamp(self.request),
            watch: clamp(self.watch),
            probe: clamp(self.probe),
            catch_up: clamp(self.catch_up),
        }
    }
}

/// Which clusters a controller runs in, or a watch looks at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Clusters {
    /// The manager's own cluster.
    #[default]
    Local,
    /// Every present and future member of the manager's [`Fleet`](crate::Fleet).
    Members,
    /// The manager's own cluster and every member.
    All,
}

impl Clusters {
    pub(crate) fn includes(self, cluster: &str) -> bool {
        match self {
            Self::Local => cluster.is_empty(),
            Self::Members => !cluster.is_empty(),
            Self::All => true,
        }
    }
}

/// One cluster's client and cache. Clones share both.
#[derive(Clone)]
pub struct Cluster(Arc<Inner>);

struct Inner {
    id: u64,
    name: Arc<str>,
    links: Links,
    rate_limiter: Arc<Mutex<Option<RateLimiter>>>,
    transport: Transport,
    namespace: Arc<str>,
    /// A client's queue takes tens of kilobytes, so only the local cluster keeps one between uses.
    client: Option<Client>,
    runtime: Handle,
    timeouts: Timeouts,
    cache: Arc<Cache>,
    metrics: Metrics,
    monitor: Arc<Monitor>,
    quota: Arc<Quota>,
    /// The memory budget that the members of this cluster's fleet share.
    members_budget: Arc<Budget>,
    origin: Origin,
    /// The clusters that impersonate other users over this connection.
    impersonated: Mutex<HashMap<Impersonation, Weak<Inner>>>,
    recorder: Arc<Recorder>,
    /// Created at the first Event, since most members never get one.
    event_queue: Arc<OnceLock<mpsc::Sender<Box<Occurrence>>>>,
    /// Shared with the impersonating clusters, since discovery is the same for every user.
    discovered: Arc<Mutex<HashMap<GroupVersionKind, (ApiResource, ApiCapabilities)>>>,
}

enum Origin {
    /// The cluster has its own connection, which this task probes.
    Connection(AbortHandle),
    /// The cluster impersonates a user over the given cluster's connection.
    Impersonated(Cluster),
}

impl Drop for Inner {
    fn drop(&mut self) {
        if let Origin::Connection(probe) = &self.origin {
            probe.abort();
        }
    }
}

impl Cluster {
    /// The local cluster, found as kubectl finds it or else from inside a Pod.
    ///
    /// # Errors
    ///
    /// If there is no usable configuration. An unreachable server is not an error, since this does not wait for it.
    pub async fn infer() -> Result<Self, Error> {
        let config = Config::infer().await.map_err(|_| Error::no_configuration())?;
        Self::connect(config, Timeouts::default()).await
    }

    /// The local cluster, from a configuration of your own.
    ///
    /// # Errors
    ///
    /// If the certificates or credentials cannot be loaded. An unreachable server is not an error, since this does not
    /// wait for it.
    pub async fn connect(config: Config, timeouts: Timeouts) -> Result<Self, Error> {
        let metrics = Metrics::default();
        let link = Link::build(config, Trust::Full, &metrics, Default::default()).await?;
        let members_budget = Budget::new(Limits::default());
        Ok(Self::start("", link, timeouts.clamped(), metrics, members_budget, Box::new(|| {})))
    }

    /// A cluster that answers no request, for a manager that only prints its [manifests](crate::Manager::manifests).
    pub async fn offline() -> Self {
        let metrics = Metrics::default();
        let link = Link::offline(&metrics);
        Self::start("", link, Timeouts::default(), metrics, Budget::new(Limits::default()), Box::new(|| {}))
    }

    /// Another cluster, with this one's timeouts and metrics.
    pub(crate) fn new_member(&self, name: &str, link: Link, changed: OnHealthChange) -> Self {
        let Inner { timeouts, metrics, members_budget, .. } = &*self.0;
        let member = Self::start(name, link, *timeouts, metrics.clone(), members_budget.clone(), changed);
        *member.0.rate_limiter.lock() =
            self.0.rate_limiter.lock().as_ref().map(RateLimiter::with_same_limits);
        member
    }

    fn start(
        name: &str,
        link: Link,
        timeouts: Timeouts,
        metrics: Metrics,
        members_budget: Arc<Budget>,
        changed: OnHealthChange,
    ) -> Self {
        static STARTED: AtomicU64 = AtomicU64::new(0);
        let namespace = Arc::<str>::from(&*link.server.namespace);
        let links = Links::new(link);
        let cache = Arc::<Cache>::default();
        let monitor = Arc::new(Monitor::new());
        let rate_limiter = Arc::<Mutex<_>>::default();
        let is_member = !name.is_empty();
        let quota = if is_member { members_budget.quota() } else { Budget::new(Limits::LOCAL).quota() };
        let transport = Transport {
            rate_limiter: rate_limiter.clone(),
            links: links.clone(),
            timeout: timeouts.request,
            cache: cache.clone(),
            monitor: monitor.clone(),
            quota: quota.clone(),
            is_member,
            user: None,
        };
        let client = (!is_member).then(|| Client::new(transport.clone(), &*namespace));
        let recorder = Arc::new(Recorder::new(transport.clone()));
        let name = Arc::<str>::from(name);
        let probe = monitor.clone().probe_forever(name.clone(), links.clone(), timeouts, changed);
        Self(Arc::new(Inner {
            id: STARTED.fetch_add(1, Ordering::Relaxed),
            name,
            links,
            rate_limiter,
            transport,
            namespace,
            client,
            runtime: Handle::current(),
            timeouts,
            cache,
            metrics,
            monitor,
            quota,
            members_budget,
            origin: Origin::Connection(tokio::spawn(probe).abort_handle()),
            impersonated: Mutex::default(),
            event_queue: Arc::default(),
            recorder,
            discovered: Arc::default(),
        }))
    }

    pub(crate) fn is_served_by(&self, link: &Link) -> bool {
        self.0.links.current().is_ok_and(|current| current.server == link.server)
    }

    /// Moves requests to new credentials.
    pub(crate) fn relink(&self, link: Link) {
        self.0.links.replace(Ok(link));
        self.0.monitor.probe_now();
    }

    /// Moves the watches to the present credentials.
    pub(crate) fn reconnect(&self) {
        // Otherwise the watches reconnect when a probe succeeds.
        if !self.0.monitor.is_unreachable() {
            self.0.cache.reconnect();
            let impersonated: Vec<_> =
                self.0.impersonated.lock().values().filter_map(Weak::upgrade).collect();
            impersonated.iter().for_each(|inner| inner.cache.reconnect());
        }
    }

    /// Permanently ends the cluster's requests and watches, even if clones of it remain.
    pub(crate) fn close(&self) {
        let gone = Error::UnknownCluster(self.name().to_owned());
        if let Origin::Connection(probe) = &self.0.origin {
            probe.abort();
        }
        self.0.links.replace(Err(gone.clone()));
        self.0.monitor.set(Health::Unhealthy(gone));
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.0.links.current().is_err()
    }

    /// Whether the API server answers and accepts the credentials.
    pub fn health(&self) -> Health {
        self.0.monitor.health()
    }

    /// How long the API server has recently taken to answer a probe, up to half of [`Timeouts::request`].
    pub fn latency(&self) -> Duration {
        self.0.monitor.latency()
    }

    /// Probes the API server without waiting for the interval. Call this when a tunnel to the cluster has come up, for
    /// example.
    pub fn probe_now(&self) {
        self.0.monitor.probe_now();
    }

    /// The cluster's name in the [`Fleet`](crate::Fleet). The name is empty for the local cluster.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// A [fingerprint](crate::names::fingerprint) of the API server's URL, TLS name and proxy. The URL itself is not
    /// exposed, because it may hold a password.
    ///
    /// # Errors
    ///
    /// If the cluster has left the fleet.
    pub fn address_fingerprint(&self) -> Result<String, Error> {
        Ok(self.0.links.current()?.server.address_fingerprint())
    }

    /// A client for kube's `Api`. Requests have a deadline and [limits](Limits). After a write, reads of this
    /// cluster's stores wait until the stores show that write. A request is retried only if a member throttles it.
    pub fn client(&self) -> Client {
        self.0.client.clone().unwrap_or_else(|| {
            let _runtime = self.0.runtime.enter();
            Client::new(self.0.transport.clone(), &*self.0.namespace)
        })
    }

    /// Limits the cluster's requests, other than watches, to this rate after a burst. Members that join its fleet
    /// later each get the same limit. There is no limit by default, or if the rate is not above zero.
    pub fn limit_rate(&self, per_second: f64, burst: u32) {
        let spacing = Duration::try_from_secs_f64(1.0 / per_second).ok();
        *self.0.rate_limiter.lock() =
            spacing.map(|spacing| RateLimiter::new(spacing.min(Duration::from_secs(3600)), burst.max(1)));
    }

    /// Sets how much memory the members of this cluster's fleet may take.
    pub fn limit_members(&self, limits: Limits) {
        self.0.members_budget.set(limits);
    }

    /// How many bytes of this cluster's objects may be cached. Use the same bound for any copies that your program
    /// keeps.
    pub fn cache_limit(&self) -> usize {
        self.0.quota.cache_limit()
    }

    /// The key of an object in this cluster. `namespace` is `None` for a cluster-scoped kind.
    pub fn key(&self, namespace: Option<&str>, name: &str) -> Key {
        self.key_of(&Name::new(namespace, name))
    }

    /// The store for `view`. This starts a watch unless one is already running.
    pub fn store<V: Cached>(&self, view: &View<V>) -> Store<V> {
        self.0.cache.store(self, view)
    }

    pub(crate) async fn record(&self, component: &str, object: ObjectReference, event: &Event) {
        self.0.recorder.record(Occurrence::now(component, object, event.clone())).await;
    }

    pub(crate) async fn queue_event(&self, component: &str, object: ObjectReference, event: Event) {
        let _ = self.event_queue().send(Box::new(Occurrence::now(component, object, event))).await;
    }

    /// Queues an Event without waiting. The event is dropped if too many are queued.
    pub(crate) fn try_queue_event(&self, object: ObjectReference, event: Event) {
        let _ = self.event_queue().try_send(Box::new(Occurrence::now("fairlead", object, event)));
    }

    fn event_queue(&self) -> &mpsc::Sender<Box<Occurrence>> {
        self.0.event_queue.get_or_init(|| self.0.recorder.clone().in_background(&self.0.runtime))
    }

    pub(crate) fn key_of(&self, name: &Name) -> Key {
        Key { cluster: self.0.name.clone(), name: name.clone() }
    }

    /// An ID that distinguishes this cluster from an earlier or later member of the same name. New credentials do not
    /// change the ID.
    pub fn incarnation(&self) -> u64 {
        self.0.id
    }

    pub(crate) fn timeouts(&self) -> &Timeouts {
        &self.0.timeouts
    }

    /// Builds a member's link, which shares this cluster's metrics and write fence.
    pub(crate) async fn link_to(&self, config: Config, trust: Trust) -> Result<Link, Error> {
        Link::build(config, trust, &self.0.metrics, self.0.links.current()?.fence.clone()).await
    }

    pub(crate) fn link_from_client(&self, address: Uri, client: Client) -> Result<Link, Error> {
        Ok(Link::from_client(address, client, &self.0.metrics, self.0.links.current()?.fence.clone()))
    }

    pub(crate) fn link_to_itself(&self) -> Result<Link, Error> {
        Ok(self.0.links.current()?.duplicate(&self.0.metrics))
    }

    pub(crate) fn quota(&self) -> &Quota {
        &self.0.quota
    }

    /// Sets how long `lease` allows writes to this cluster and its members. `None` means no limit.
    pub(crate) fn allow_writes_until(&self, lease: LeaseKind, end: Option<tokio::time::Instant>) {
        if let Ok(link) = self.0.links.current() {
            link.fence.allow_until(lease, end);
        }
    }

    pub(crate) fn metrics(&self) -> &Metrics {
        &self.0.metrics
    }

    pub(crate) fn monitor(&self) -> &Monitor {
        &self.0.monitor
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cluster").field(&self.0.name).finish()
    }
}
