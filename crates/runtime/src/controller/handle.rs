use std::sync::{Arc, Weak};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{QueueKey, router::Router, wiring::AnyStore};
use crate::{Error, Key};

/// Queues keys for a controller, waits for its caches or stops it, from outside the controller. See
/// [`ControllerBuilder::handle`](crate::ControllerBuilder::handle). Dropping a handle does not stop the controller.
#[derive(Clone)]
pub struct Handle<K = Key> {
    pub(super) router: Arc<Router<K>>,
    pub(super) control: Arc<Control>,
}

impl<K: QueueKey> Handle<K> {
    /// Queues a key, without waiting. A key queued before the controller starts is kept until then.
    ///
    /// An object's [`Key`] goes to its own cluster's queue, and a key of your own to the local cluster's.
    pub fn enqueue(&self, key: K) {
        self.enqueue_in("", key);
    }

    /// As [`enqueue`](Self::enqueue), but a key of your own goes to the named member's queue. The key is dropped if the
    /// fleet has no such member.
    pub fn enqueue_in(&self, cluster: &str, key: K) {
        if !self.control.stop.is_cancelled() {
            self.router.wake_or_park(cluster, key);
        }
    }

    /// Waits until the controller runs and, if it works in the local cluster, its caches there are filled.
    ///
    /// # Errors
    ///
    /// [`Error::NotServed`] if a kind is not installed, or a 503 if its API is down. The controller keeps waiting for
    /// that kind unless you [stop](Self::stop) it. [`Error::Invalid`] if the controller has stopped.
    pub async fn synced(&self) -> Result<(), Error> {
        let synced = async {
            let stores = self.control.stores.subscribe().wait_for(Option::is_some).await.ok()?.clone()?;
            let mut outcome = Ok(());
            for store in stores {
                let store = store.upgrade()?;
                store.synced().await;
                outcome = outcome.and(store.last_outcome().unwrap_or(Ok(())));
            }
            Some(outcome)
        };
        let outcome = self.control.stop.run_until_cancelled(synced).await.flatten();
        outcome.unwrap_or_else(|| Err(Error::Invalid("the controller has stopped".into())))
    }

    /// Stops the controller from starting passes in any cluster. Running passes may finish.
    pub fn stop(&self) {
        self.control.stop.cancel();
    }

    /// Waits until the controller has stopped, its passes have ended and its name is free again.
    pub async fn stopped(&self) {
        self.control.stop.cancelled().await;
        self.control.instances.closed().await;
    }
}

/// Tracks whether a controller has started, is ready or has stopped.
#[derive(Default)]
pub(crate) struct Control {
    pub(crate) stop: CancellationToken,
    /// Each running instance holds a receiver.
    pub(super) instances: watch::Sender<()>,
    /// The controller's stores in the local cluster, once it has started.
    stores: watch::Sender<Option<Vec<Weak<dyn AnyStore>>>>,
}

impl Control {
    pub(super) fn started<'a>(&self, stores: impl Iterator<Item = &'a Arc<dyn AnyStore>>) {
        self.stores.send_replace(Some(stores.map(Arc::downgrade).collect()));
    }

    pub(crate) fn has_started(&self) -> bool {
        self.stores.borrow().is_some()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.stop.is_cancelled() && self.instances.is_closed()
    }

    pub(crate) fn is_ready(&self) -> bool {
        let filled = |stores: &Vec<Weak<dyn AnyStore>>| {
            stores.iter().filter_map(Weak::upgrade).all(|store| store.has_synced())
        };
        self.stop.is_cancelled() || self.stores.borrow().as_ref().is_some_and(filled)
    }
}
