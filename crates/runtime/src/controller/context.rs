use std::{
    any::Any,
    collections::{HashMap, HashSet},
    sync::{Arc, OnceLock},
    time::Duration,
};

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Resource;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{
    QueueKey, Settings,
    follow::{Followed, Followers, Follows, Interest, Source},
    router::ClusterQueue,
    wiring::Resync,
};
use crate::{
    Cached, Cluster, Error, Event, Fleet, Key, Member, Reader, Store, View, Waker, backoff::LONGEST_DELAY,
    cache::Subscription, fleet::MemberList, key::Name, queue::Priority,
};

/// What the passes of one controller in one cluster share.
pub(super) struct ControllerShared<K> {
    pub(super) settings: Arc<Settings>,
    /// The [incarnation](Cluster::incarnation) of the cluster that the passes run in.
    pub(super) cluster: u64,
    pub(super) fleet: Fleet,
    pub(super) queue: Arc<ClusterQueue<K>>,
    pub(super) resync: Arc<Resync>,
    pub(super) stop: CancellationToken,
    pub(super) attachments: Arc<[Arc<dyn Any + Send + Sync>]>,
    pub(super) follows: Mutex<Follows<K>>,
    /// Stores that a pass has read, kept so that the next pass does not list again.
    pub(super) read_stores: Mutex<HashMap<usize, (Cluster, Subscription)>>,
}

/// What a reconciler reads and writes through. A context belongs to one *pass*: one call of the reconciler for one key.
#[derive(Clone)]
pub struct Context<K = Key> {
    cluster: Cluster,
    pass: Arc<PassState<K>>,
}

struct PassState<K> {
    key: K,
    shared: Arc<ControllerShared<K>>,
    followed: Mutex<HashSet<Followed>>,
    /// When the requested wake-up is due, and the delay that was asked for.
    timer: Mutex<Option<(Instant, Duration)>>,
    member_list: OnceLock<Arc<MemberList>>,
    /// The remote children that must be gone before any of the user's finalizers runs.
    pending_children: OnceLock<String>,
}

impl<K: QueueKey> Context<K> {
    pub(super) fn new(key: K, cluster: Cluster, shared: Arc<ControllerShared<K>>) -> Self {
        Self {
            cluster,
            pass: Arc::new(PassState {
                key,
                shared,
                followed: Mutex::default(),
                timer: Mutex::default(),
                member_list: OnceLock::new(),
                pending_children: OnceLock::new(),
            }),
        }
    }

    /// The key that is being reconciled.
    pub fn key(&self) -> &K {
        &self.pass.key
    }

    /// The cluster that this context reads and writes.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// A context for the same pass that reads and writes in the named member. The empty name means the local cluster.
    /// The key is reconciled again when that member joins, leaves or changes in health.
    ///
    /// A member that stops answering holds up this pass, and so one worker, until it is found
    /// [unhealthy](crate::Health). To avoid that, run the controller [in the members](crate::Clusters::Members)
    /// or use [`remote`](crate::remote).
    ///
    /// # Errors
    ///
    /// As for [`Fleet::get`]. If the pass returns [`Error::UnknownCluster`], the key waits for the member to join.
    pub async fn in_cluster(&self, name: &str) -> Result<Self, Error> {
        if !name.is_empty() {
            self.follow_fleet(Some(name));
        }
        Ok(Self { cluster: self.fleet().get_or_wait(name).await?, pass: self.pass.clone() })
    }

    /// A context for the same pass that reads and writes in the manager's own cluster.
    #[must_use]
    pub fn local(&self) -> Self {
        Self { cluster: self.fleet().local().clone(), pass: self.pass.clone() }
    }

    /// A context for the same pass that reads and writes as another user. See [`Cluster::impersonating`].
    ///
    /// # Errors
    ///
    /// If `user` is not a valid user name.
    pub fn impersonating(&self, user: &str) -> Result<Self, Error> {
        Ok(Self { cluster: self.cluster.impersonating(user)?, pass: self.pass.clone() })
    }

    /// The fleet's members, sorted by name. The list stays the same throughout the pass. The key is reconciled again
    /// when any of them joins, leaves or changes in health. With [sharding](crate::Manager::sharding), calling this
    /// makes the replica connect to every member.
    ///
    /// # Errors
    ///
    /// If a [provider](crate::provider) has never managed to list its clusters, so that members could be missing.
    pub async fn members(&self) -> Result<Vec<Member>, Error> {
        self.fleet().keep_all_connected();
        Ok(self.member_list().await?.members.values().cloned().collect())
    }

    /// As [`members`](Self::members), but only the members that this replica [works in](crate::Replicas::works_in).
    ///
    /// # Errors
    ///
    /// As for [`members`](Self::members).
    pub async fn own_members(&self) -> Result<Vec<Member>, Error> {
        let member_list = self.member_list().await?;
        let replicas = self.fleet().replicas();
        Ok(member_list.members.values().filter(|member| replicas.works_in(member.name())).cloned().collect())
    }

    /// Reads a view from the cache. The view then stays cached for as long as the controller runs. Its changes wake no
    /// controller: for that, [watch](crate::ControllerBuilder::watches) or [follow](Self::follow) it.
    ///
    /// # Errors
    ///
    /// As for [`Store::fresh`].
    pub async fn read<V: Cached>(&self, view: &View<V>) -> Result<Reader<V>, Error> {
        let store = self.cluster.store(view);
        let shared = &self.pass.shared;
        // Resync only when a watch of the controller's own cluster recovers. With many members, some watch is always
        // recovering.
        let resync =
            if self.cluster.incarnation() == shared.cluster { shared.resync.clone() } else { Arc::default() };
        let keep = || (self.cluster.clone(), store.listen(resync));
        shared.read_stores.lock().entry(store.id()).or_insert_with(keep);
        store.fresh().await
    }

    /// Reads one object from the cache, and reconciles again when the object is created, changed or deleted.
    ///
    /// The object is followed until a pass succeeds without asking for it again. The view's watch runs only while
    /// something in the view is followed, so this suits kinds that are known only at run time.
    ///
    /// # Errors
    ///
    /// As for [`Store::fresh`], or if the object does not decode. The object is followed even then.
    pub async fn follow<V: Cached>(
        &self,
        view: &View<V>,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<V>, Error> {
        let name = Name::new(namespace, name);
        Ok(self.follow_store(view, Interest::Object(name.clone())).fresh().await?.get_named(&name)?)
    }

    /// As [`follow`](Self::follow), for every object of the view.
    ///
    /// # Errors
    ///
    /// As for [`Store::fresh`]. The view is followed even then.
    pub async fn follow_all<V: Cached>(&self, view: &View<V>) -> Result<Reader<V>, Error> {
        self.follow_store(view, Interest::Everything).fresh().await
    }

    /// As [`follow`](Self::follow), without reading the object or waiting for the cache.
    pub fn wake_on<V: Cached>(&self, view: &View<V>, namespace: Option<&str>, name: &str) {
        self.follow_store(view, Interest::Object(Name::new(namespace, name)));
    }

    /// As [`wake_on`](Self::wake_on), for every object of the view.
    pub fn wake_on_all<V: Cached>(&self, view: &View<V>) {
        self.follow_store(view, Interest::Everything);
    }

    /// Reconciles again if the view's watch begins to fail. Call this if the reconciler takes a lack of changes to mean
    /// that all is well.
    pub fn wake_on_failure<V: Cached>(&self, view: &View<V>) {
        self.follow_store(view, Interest::Failure);
    }

    /// Reconciles again when this member joins, leaves, changes in health or moves between replicas. Unlike
    /// [`in_cluster`](Self::in_cluster), this does not wait for the member to be connected.
    pub fn wake_on_member(&self, name: &str) {
        self.follow_fleet(Some(name));
    }

    /// Stops following everything that this pass has followed so far. Call this in the last pass for a key of your
    /// own, since no later pass will clean up.
    pub fn follow_nothing(&self) {
        self.pass.followed.lock().clear();
    }

    /// Reconciles again after this long at the latest, however the pass ends. Use this for a deadline that backoff or a
    /// terminal failure would otherwise miss. The next pass cancels the timer.
    pub fn wake_after(&self, delay: Duration) {
        let due = (Instant::now() + delay.min(LONGEST_DELAY), delay);
        let mut timer = self.pass.timer.lock();
        *timer = Some(timer.map_or(due, |earlier| earlier.min(due)));
    }

    /// A handle with which work that outlives this pass can have the key reconciled again.
    pub fn waker(&self) -> Waker {
        let queue = Arc::downgrade(&self.pass.shared.queue);
        let key = self.key().clone();
        Waker::new(move || {
            if let Some(queue) = queue.upgrade() {
                queue.wake(key.clone(), Priority::Fresh);
            }
        })
    }

    /// Completes when the controller or its manager is asked to stop, so that a long pass can end early.
    pub async fn stopping(&self) {
        self.pass.shared.stop.cancelled().await;
    }

    /// Records a Kubernetes Event on the object. A repeat within ten minutes raises the count of the first.
    /// A failure is only logged. A warning about an object in a namespace that is being deleted goes to `default`.
    pub async fn record<T: Resource<DynamicType = ()>>(&self, object: &T, event: &Event) {
        self.record_on(object.object_ref(&()), event).await;
    }

    /// As [`record`](Self::record), for a caller that has only a reference to the object.
    pub async fn record_on(&self, object: ObjectReference, event: &Event) {
        self.cluster.record(self.component(), object, event).await;
    }

    /// As [`record`](Self::record), but the Event is queued and the pass does not wait for it. When many objects change
    /// at once, the writes to those objects then get most of the API server's time. Queued Events are written in order.
    ///
    /// This waits only while 4,096 Events are queued for the cluster. Queued Events are lost if the process ends. They
    /// are written as the process itself, even in a pass that is [impersonating](Self::impersonating).
    pub async fn record_later<T: Resource<DynamicType = ()>>(&self, object: &T, event: Event) {
        self.cluster.queue_event(self.component(), object.object_ref(&()), event).await;
    }

    pub(crate) fn component(&self) -> &str {
        &self.pass.shared.settings.component
    }

    pub(crate) fn pending_children(&self) -> &OnceLock<String> {
        &self.pass.pending_children
    }

    pub(crate) fn fleet(&self) -> &Fleet {
        &self.pass.shared.fleet
    }

    pub(crate) fn attachments<T: Any>(&self) -> impl Iterator<Item = &T> {
        self.pass.shared.attachments.iter().filter_map(|attachment| attachment.downcast_ref())
    }

    pub(crate) async fn member_list(&self) -> Result<Arc<MemberList>, Error> {
        if let Some(member_list) = self.pass.member_list.get() {
            return Ok(member_list.clone());
        }
        self.follow_fleet(None);
        let member_list = self.fleet().wait_until_complete().await?;
        Ok(self.pass.member_list.get_or_init(|| member_list).clone())
    }

    /// `None` follows every member.
    pub(crate) fn follow_fleet(&self, member: Option<&str>) {
        let followed = (Source::Fleet(member.map(Box::from)), Interest::Everything);
        self.add_follow(followed, |followers| Box::new(self.fleet().observe(member, followers)));
    }

    fn follow_store<V: Cached>(&self, view: &View<V>, interest: Interest) -> Store<V> {
        let store = self.cluster.store(view);
        self.add_follow((Source::Store(store.id()), interest), |followers| store.listen(followers));
        store
    }

    fn add_follow(&self, followed: Followed, subscribe: impl FnOnce(Arc<Followers<K>>) -> Subscription) {
        self.pass.shared.follows.lock().add(self.key(), followed.clone(), subscribe);
        self.pass.followed.lock().insert(followed);
    }

    /// Stops following whatever earlier passes followed and this pass did not.
    pub(super) fn drop_unused_follows(&self) {
        let kept = std::mem::take(&mut *self.pass.followed.lock());
        let shared = &self.pass.shared;
        shared.follows.lock().keep_only(self.key(), kept);
        shared.read_stores.lock().retain(|_, (cluster, _)| !cluster.is_closed());
    }

    pub(super) fn due(&self) -> Option<Instant> {
        self.pass.timer.lock().map(|(due, _)| due)
    }

    pub(super) fn timer(&self) -> Option<Duration> {
        self.pass.timer.lock().map(|(_, delay)| delay)
    }
}
