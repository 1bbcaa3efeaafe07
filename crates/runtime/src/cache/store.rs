//! A handle to one view's cached objects, which waits until they can be read.

use std::{pin::pin, sync::Arc};

use super::{
    Cached, Listener, Reader, Snapshot, Subscription,
    listener::Decoder,
    shared::{Contents, Shared, State},
};
use crate::{Error, Key};

/// The cached objects of one [`View`](crate::View) in one cluster. The watch runs while any clone is alive.
///
/// # Guarantees
///
/// - [`fresh`](Self::fresh) never shows a copy older than a write that was made through the cluster's
///   [client](crate::Cluster::client) and answered before the call. The exceptions are writes whose reply is not
///   the object: bindings, evictions and the deletion of a collection.
/// - A store whose watch is known to be failing gives an error, not an empty or outdated answer. A watch that goes
///   silent is noticed within [`Timeouts::watch`](crate::Timeouts::watch) plus 5 s.
/// - An object that does not decode is reported on that object, and affects no other.
///
/// # Caveats
///
/// `metadata.managedFields` is not kept. Each kind has its own watch, so one store may show another process's write
/// sooner than a second store does.
#[derive(Clone)]
pub struct Store<V: 'static>(pub(super) Arc<Shared<V>>);

impl<V: Cached> Store<V> {
    /// `None` if the copy does not decode.
    pub(crate) fn decode(&self, key: &Key, copy: &Snapshot<V>) -> Option<V> {
        self.0.value(&key.name, &copy.0).ok()
    }

    /// Waits until the store is filled and has seen this process's writes so far.
    ///
    /// # Errors
    ///
    /// If the watch is failing, its error is returned at once. The error is [`Error::NotServed`] if the kind is not
    /// installed, and [`Error::Behind`] if the wait exceeds [`Timeouts::catch_up`](crate::Timeouts::catch_up).
    pub async fn fresh(&self) -> Result<Reader<V>, Error> {
        let (own_writes, deliveries) = {
            let contents = self.0.contents.read();
            (contents.pending_writes.last(), contents.deliveries)
        };
        let caught_up = self.wait_for(|contents| match &contents.state {
            State::Connecting => None,
            State::Live => contents.pending_writes.has_seen(own_writes).then_some(Ok(())),
            State::Failing(error) => Some(Err(error.clone())),
        });
        let cluster = &self.0.cluster;
        match tokio::time::timeout(cluster.monitor().add_latency(cluster.timeouts().catch_up), caught_up)
            .await
        {
            Ok(outcome) => outcome.map(|()| self.peek()),
            Err(_) => {
                // A watch that delivers nothing, not even our own write, has gone silent.
                let mut contents = self.0.contents.write();
                contents.has_reader_timed_out |= matches!(contents.state, State::Connecting);
                if matches!(contents.state, State::Live)
                    && !contents.listing
                    && contents.deliveries == deliveries
                {
                    self.0.feed.relist();
                }
                Err(Error::Behind(self.0.view.scope.to_string()))
            }
        }
    }

    /// Reads the store as it is now, even if it is not filled yet. This suits the mapping function of a
    /// [watch](crate::ControllerBuilder::watches), which must not wait. Use [`fresh`](Self::fresh) for decisions.
    pub fn peek(&self) -> Reader<V> {
        Reader(self.0.clone())
    }

    /// Waits for the first attempt to fill the store, however it ends.
    pub(crate) async fn wait_for_first_attempt(&self) {
        self.wait_for(|contents| contents.announced.as_ref().map(|_| ())).await;
    }

    /// Whether the store has been filled, or its kind found to be missing or out of service, at least once.
    pub(crate) fn has_synced(&self) -> bool {
        self.0.contents.read().synced
    }

    pub(crate) async fn synced(&self) {
        self.wait_for(|contents| contents.synced.then_some(())).await;
    }

    /// Whether the watch runs, or why not. `None` before the first attempt has ended.
    pub(crate) fn last_outcome(&self) -> Option<Result<(), Error>> {
        let contents = self.0.contents.read();
        match &contents.state {
            State::Failing(error) => Some(Err(error.clone())),
            State::Connecting | State::Live => contents.listed.then_some(Ok(())),
        }
    }

    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    async fn wait_for<T>(&self, check: impl Fn(&Contents<V>) -> Option<T>) -> T {
        loop {
            let progress = pin!(self.0.progress.notified());
            if let Some(outcome) = check(&self.0.contents.read()) {
                return outcome;
            }
            progress.await;
        }
    }

    /// Tells `listener` of later changes only.
    pub(crate) fn listen(&self, listener: Arc<dyn Listener<V>>) -> Subscription {
        self.0.listeners.lock().push(Arc::downgrade(&listener));
        Box::new((self.clone(), listener))
    }

    /// Tells `listener` of every cached object, then of every change, with no gap between the two.
    pub(crate) fn replay_and_listen(&self, listener: Arc<dyn Listener<V>>) -> Subscription {
        let mut listeners = self.0.listeners.lock();
        self.replay(&listener);
        listeners.push(Arc::downgrade(&listener));
        Box::new((self.clone(), listener))
    }

    /// Tells `listener` of every cached object.
    pub(crate) fn replay(&self, listener: &Arc<dyn Listener<V>>) {
        let mut listeners = vec![Arc::downgrade(listener)];
        for (name, body) in self.peek().bodies(None) {
            self.0.notify(&mut listeners, &name, None, Some(self.0.lazy(&name, body)), true);
        }
    }
}
