//! One watch, kept running and fanned out to the stores that share it.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use futures::FutureExt;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::PartialObjectMeta;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    task::AbortHandle,
    time::{Instant, sleep},
};
use tracing::Span;

use super::{
    Scope, View,
    list_watch::{self, EventType, Watch},
    raw::Raw,
    writes::Write,
};
use crate::{Backoff, Cluster, Error, backoff::jittered, key::Name};

const FIRST_RETRY: Duration = Duration::from_millis(200);
const BACKOFF: Backoff = Backoff::doubling(FIRST_RETRY, Duration::from_secs(30));
const STABLE_AFTER: Duration = Duration::from_secs(5);

/// The operations by which a feed updates a store.
pub(super) trait StoreWriter: Send + Sync {
    /// Adds or replaces an object.
    fn put(&self, raw: &Raw<'_>);
    /// Saves the cached copy from being pruned when the running list ends. Returns whether that copy is the same
    /// version as `raw`.
    fn keep(&self, raw: &Raw<'_>) -> bool;
    fn remove(&self, name: &Name);
    /// Everything up to this resource version has been delivered.
    fn advance(&self, version: &str);
    fn begin_list(&self);
    fn finish_list(&self, version: &str);
    fn connected(&self);
    /// The watch broke, and no attempt to reconnect has ended yet.
    fn interrupted(&self);
    /// As `interrupted`, but listeners are notified when the watch is back.
    fn reconnecting(&self);
    fn failed(&self, error: &Error);
    /// Makes readers wait until the store shows this write.
    fn expect_write(&self, write: &Write);
}

type StoreWriters = Vec<Weak<dyn StoreWriter>>;

fn for_each_store(stores: &StoreWriters, call: impl Fn(&dyn StoreWriter)) {
    stores.iter().filter_map(Weak::upgrade).for_each(|store| call(&*store));
}

/// Keeps each store's cached copy of the object. Returns whether every one of those copies is up to date.
fn keep_in_all(stores: &StoreWriters, raw: &Raw<'_>) -> bool {
    let mut is_up_to_date = true;
    for store in stores.iter().filter_map(Weak::upgrade) {
        is_up_to_date &= store.keep(raw);
    }
    is_up_to_date
}

#[derive(Default)]
struct Attached {
    stores: StoreWriters,
    /// Why the watch is down, for stores that attach before the next attempt.
    failure: Option<Error>,
}

/// A handle to one running watch. The stores own the feed, so the watch stops when the last store is dropped.
pub(super) struct Feed {
    attached: Arc<Mutex<Attached>>,
    relist: Arc<Notify>,
    task: AbortHandle,
}

impl Feed {
    pub(super) fn start(cluster: &Cluster, scope: Arc<Scope>) -> Self {
        let attached = Arc::<Mutex<Attached>>::default();
        let relist = Arc::new(Notify::new());
        let reflector = Reflector {
            cluster: cluster.clone(),
            scope,
            attached: attached.clone(),
            relist_requests: relist.clone(),
            stores: Vec::new(),
            version: None,
            failures: 0,
            failure_count: None,
            served: false,
            reported: None,
        };
        Self { attached, relist, task: tokio::spawn(reflector.run()).abort_handle() }
    }

    /// Adds a store and fills it with a new list. For the other stores, that list changes nothing.
    pub(super) fn attach(&self, store: Weak<dyn StoreWriter>) {
        let mut attached = self.attached.lock();
        attached.stores.retain(|store| store.strong_count() > 0);
        if let Some((store, failure)) = store.upgrade().zip(attached.failure.as_ref()) {
            store.failed(failure);
        }
        attached.stores.push(store);
        self.relist();
    }

    pub(super) fn relist(&self) {
        self.relist.notify_one();
    }

    pub(super) fn reconnect(&self) {
        let attached = self.attached.lock().stores.clone();
        for_each_store(&attached, |store| store.reconnecting());
        self.relist();
    }

    pub(super) fn expect_write(&self, write: &Write) {
        let attached = self.attached.lock().stores.clone();
        for_each_store(&attached, |store| store.expect_write(write));
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// The task behind a feed: it lists, watches and retries, as client-go's reflector does.
struct Reflector {
    cluster: Cluster,
    scope: Arc<Scope>,
    attached: Arc<Mutex<Attached>>,
    relist_requests: Arc<Notify>,
    /// The stores that were attached when the last list began.
    stores: StoreWriters,
    /// The resource version to resume from. `None` means that a list is needed.
    version: Option<String>,
    /// Failures since the watch last proved to work. A successful list alone does not count.
    failures: u32,
    failure_count: Option<crate::metrics::WatchFailures>,
    /// Whether the last list found the kind.
    served: bool,
    /// The last logged failure, so that a persistent failure is logged only once.
    reported: Option<String>,
}

enum WatchError {
    /// An attempt to list or to open the watch failed.
    Connect(Error),
    /// An open watch broke.
    Stream(Error),
}

impl Reflector {
    async fn run(mut self) {
        // Lets the controllers that start together attach before the first list.
        sleep(Duration::from_millis(2)).await;
        let cluster = self.cluster.clone();
        loop {
            let outcome = tokio::select! {
                biased;
                error = cluster.monitor().wait_until_unreachable() => Err(WatchError::Connect(error)),
                outcome = self.list_and_watch() => outcome,
            };
            // Rare steps are boxed, so that the future of an idle watch stays small.
            if let Err(watch_error) = outcome {
                Box::pin(self.recover(watch_error)).await;
            }
        }
    }

    async fn list_and_watch(&mut self) -> Result<(), WatchError> {
        if self.take_relist_request() {
            self.version = None;
        }
        let from = match self.version.clone() {
            Some(version) => version,
            None => Box::pin(self.list()).await.map_err(WatchError::Connect)?,
        };
        let version = self.version.insert(from);
        let opening = Box::pin(Watch::open(&self.cluster, &self.scope, version));
        let mut watch = opening.await.map_err(WatchError::Connect)?;
        self.attached.lock().failure = None;
        for_each_store(&self.stores, |store| store.connected());
        if self.reported.take().is_some() {
            span(&self.cluster, &self.scope).in_scope(|| tracing::info!("the watch is running"));
        }

        let opened = Instant::now();
        loop {
            let deliver = |event, raw: &Raw<'_>| {
                let quota = self.cluster.quota();
                if matches!(event, EventType::Added | EventType::Modified) && quota.is_cache_full() {
                    return Err(quota.cache_full_error());
                }
                for_each_store(&self.stores, |store| {
                    match event {
                        EventType::Added | EventType::Modified => store.put(raw),
                        EventType::Deleted => store.remove(&raw.name),
                        EventType::Bookmark | EventType::Error => {}
                    }
                    store.advance(&raw.version);
                });
                raw.version.as_ref().clone_into(version);
                self.failures = 0;
                Ok(())
            };
            let open = tokio::select! {
                open = watch.next(deliver) => open,
                () = self.relist_requests.notified() => {
                    self.version = None;
                    return Ok(());
                }
            };
            let has_lasted = opened.elapsed() >= Duration::from_millis(750);
            match open {
                Ok(true) => {}
                Ok(false) if has_lasted => {
                    self.failures = 0;
                    return Ok(());
                }
                Ok(false) => {
                    return Err(WatchError::Stream(Error::Unreachable("the watch closed at once".into())));
                }
                Err(error) => {
                    // A proxy that cuts idle connections must not make the backoff grow.
                    if opened.elapsed() >= STABLE_AFTER {
                        self.failures = 0;
                    }
                    return Err(WatchError::Stream(error));
                }
            }
        }
    }

    /// Brings the stores up to date in place, and returns the version to watch from.
    async fn list(&mut self) -> Result<String, Error> {
        self.take_relist_request();
        self.stores = self.attached.lock().stores.clone();
        for_each_store(&self.stores, |store| store.begin_list());
        let quota = self.cluster.quota();
        let mut next = String::new();
        let mut pages = 0;
        let mut refused_bytes = 0;
        loop {
            // A full cache accepts no more objects. The list still continues for a while, because only a finished
            // list frees the deleted objects.
            let put = |raw: &Raw<'_>| {
                if !quota.is_cache_full() {
                    for_each_store(&self.stores, |store| store.put(raw));
                } else if !keep_in_all(&self.stores, raw) {
                    refused_bytes += raw.size();
                }
                if refused_bytes > quota.cache_limit() { Err(quota.cache_full_error()) } else { Ok(()) }
            };
            list_watch::count_page(&mut pages, &self.scope)?;
            let page = list_watch::list_page(&self.cluster, &self.scope, &next, put).await?;
            if page.next.is_empty() {
                for_each_store(&self.stores, |store| store.finish_list(&page.resource_version));
                self.served = true;
                return if refused_bytes > 0 {
                    Err(quota.cache_full_error())
                } else {
                    Ok(page.resource_version)
                };
            }
            next = page.next;
        }
    }

    /// Tells the stores of a failure, and waits until the next attempt is due.
    async fn recover(&mut self, watch_error: WatchError) {
        let (WatchError::Connect(error) | WatchError::Stream(error)) = &watch_error;
        // A brief 404 from a gateway must not count as the deletion of every object.
        let error = match error {
            Error::NotServed(_) if self.served && self.failures < 2 => &Error::Behind(self.scope.to_string()),
            error => error,
        };
        if !self.cluster.is_closed() {
            self.failure_count
                .get_or_insert_with(|| self.cluster.metrics().watch_failures(&self.scope.resource.kind))
                .count();
        }
        let expired = error.code() == Some(410);
        // A list would only add to the load of a server that is asking for less.
        let throttled = error.code() == Some(429) && self.failures < 5;
        if expired || (self.failures > 0 && !throttled) {
            self.version = None;
        }
        let delay = BACKOFF.delay(self.failures) + error.retry_after();
        self.failures = self.failures.saturating_add(1);

        let is_kind_missing = matches!(error, Error::NotServed(_));
        let is_transient = matches!(error, Error::Behind(_))
            || (self.failures == 1 && (expired || matches!(watch_error, WatchError::Stream(_))));
        let stores = {
            let mut attached = self.attached.lock();
            attached.failure = (!is_transient && !is_kind_missing).then(|| error.clone());
            attached.stores.clone()
        };
        if is_kind_missing {
            self.cluster.forget_kind(&self.scope.resource);
            self.version = None;
            self.served = false;
            for_each_store(&stores, |store| {
                store.begin_list();
                store.finish_list("");
            });
        }
        if is_transient {
            span(&self.cluster, &self.scope)
                .in_scope(|| tracing::debug!(%error, "the watch was interrupted"));
            for_each_store(&stores, |store| store.interrupted());
        } else {
            self.report(error);
            for_each_store(&stores, |store| store.failed(error));
        }

        let monitor = self.cluster.monitor();
        if monitor.is_unreachable() {
            self.version = None;
            monitor.wait_until_reachable().await;
            sleep(jittered(FIRST_RETRY)).await;
        } else if is_kind_missing {
            tokio::select! {
                () = wait_for_kind(&self.cluster, &self.scope) => self.failures = 0,
                _ = monitor.wait_until_unreachable() => {}
                // A newly attached store must also learn that the kind is missing.
                () = self.relist_requests.notified() => {}
            }
        } else {
            tokio::select! {
                () = sleep(delay) => {}
                () = self.relist_requests.notified(), if error.retry_after().is_zero() => self.version = None,
            }
        }
    }

    /// Whether a relist was asked for since the last one began.
    fn take_relist_request(&self) -> bool {
        self.relist_requests.notified().now_or_never().is_some()
    }

    fn report(&mut self, error: &Error) {
        let text = error.to_string();
        if self.reported.as_ref() != Some(&text) {
            match error {
                Error::NotServed(_) => span(&self.cluster, &self.scope)
                    .in_scope(|| tracing::info!("the kind is not installed; waiting for it")),
                Error::UnknownCluster(_) => {}
                _ => span(&self.cluster, &self.scope)
                    .in_scope(|| tracing::warn!(%error, "the watch is failing; retrying")),
            }
            self.reported = Some(text);
        }
    }
}

/// The span is made anew for each log line, because a stored span would take memory in every watch of every member.
fn span(cluster: &Cluster, scope: &Scope) -> Span {
    tracing::info_span!(parent: None, "watch", cluster = cluster.name(), kind = %scope)
}

/// Returns once the kind is served, or something other than its absence is wrong.
///
/// This watches the kind's CustomResourceDefinition. If the kind has none, or RBAC forbids that watch, the kind is
/// polled once or twice per watch timeout.
async fn wait_for_kind(cluster: &Cluster, scope: &Scope) {
    let definition = View::<PartialObjectMeta<CustomResourceDefinition>>::all()
        .named(&format!("{}.{}", scope.resource.plural, scope.resource.group));
    let served = async || {
        !matches!(list_watch::list_page(cluster, scope, "", |_| Ok(())).await, Err(Error::NotServed(_)))
    };
    let watch_definition = async || {
        let mut changed = false;
        let note_listed = |_: &Raw<'_>| {
            changed = true;
            Ok(())
        };
        let listed = list_watch::list_page(cluster, definition.scope(), "", note_listed).await?;
        let mut watch = Watch::open(cluster, definition.scope(), &listed.resource_version).await?;
        loop {
            // The server starts to serve a kind a moment after it marks the definition established.
            for pause in [50, 250, 1000].into_iter().filter(|_| changed) {
                sleep(Duration::from_millis(pause)).await;
                if served().await {
                    return Ok::<_, Error>(true);
                }
            }
            changed = false;
            let note_event = |event, _: &Raw<'_>| {
                changed |= event != EventType::Bookmark;
                Ok(())
            };
            if !watch.next(note_event).await? {
                return Ok(false);
            }
        }
    };
    loop {
        let earliest_retry = Instant::now() + cluster.timeouts().watch / 2;
        if let Ok(true) = watch_definition().await {
            return;
        }
        tokio::time::sleep_until(earliest_retry).await;
        if served().await {
            return;
        }
    }
}
