//! Controllers whose handler gets each change, with the old and the new copy.

mod backlog;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use futures::FutureExt;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;

use self::backlog::{Changes, QueuedEvent};
use super::{
    Context, Controller, ControllerBuilder, Failure, Next, Trigger,
    instance::{Resyncs, Work},
    objects,
    router::{Backlog, ClusterQueue},
    wiring::priority,
};
use crate::{
    Cached, Key, Store,
    cache::{LazyObject, Listener, Notification, Snapshot},
    predicate::Change,
};

/// A change that the handler of an [`ObjectEvents`] controller receives.
#[derive(Clone, Debug, PartialEq)]
pub enum ObjectEvent<V> {
    /// The object is new, or was already there when the controller started.
    Created(V),
    /// The object was edited.
    Updated {
        /// The copy before.
        old: V,
        /// The copy after.
        new: V,
    },
    /// The object is gone, or has left the view. This is the last copy seen.
    Deleted(V),
    /// The object's key was queued by a [stream](ControllerBuilder::listens_to), a [handle](crate::Handle), a
    /// [watch](ControllerBuilder::watches) or a timer. This is the current copy. If the object does not exist, there is
    /// no event.
    Generic(V),
}

/// The type of controller that [`Controller::of_events`] builds: its handler gets each change with the copies from
/// before and after. This suits audit trails and notifications. To keep something in a desired state, reconcile
/// [objects](Controller::of) instead.
///
/// # Guarantees
///
/// - One object's events come in order, each after the one before has succeeded or failed for good. A failing
///   event holds up that object only.
/// - Events are not merged while the [backlog](ControllerBuilder::backlog) has room.
///
/// # Caveats
///
/// Events live in memory. Changes while the process is down are missed, and changes while a watch was broken may arrive
/// as one. A copy that does not decode is skipped.
pub struct ObjectEvents<V> {
    trigger: Trigger<V>,
    backlog: usize,
}

impl<V> ObjectEvents<V> {
    pub(super) fn new(trigger: Trigger<V>) -> Self {
        Self { trigger, backlog: 10_000 }
    }
}

impl<V: Cached> ControllerBuilder<ObjectEvents<V>> {
    /// How many changes in each cluster may wait behind an earlier change of the same object. The default is 10,000.
    ///
    /// Beyond that limit, a change is merged with its object's last waiting change. Two updates become one. An object
    /// that is deleted before its creation has been handled gets no further event. Merges are logged and counted.
    pub fn backlog(mut self, changes: usize) -> Self {
        self.variant.backlog = changes;
        self
    }

    /// Completes the controller with the function that is given each event.
    pub fn on_event<F, Fut>(self, handler: F) -> Controller
    where
        F: Fn(ObjectEvent<V>, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let handler = Arc::new(handler);
        let name = self.settings.name.clone();
        self.finish(move |events, wiring| {
            let store = wiring.cluster.store(&events.trigger.view);
            let changes = Arc::new(Mutex::new(Changes::new(events.backlog)));
            let _ = wiring.default_queue.backlog.set(changes.clone());
            let listener = BacklogListener {
                controller: name.clone(),
                trigger: events.trigger.clone(),
                changes: changes.clone(),
                queue: wiring.default_queue.clone(),
                last_readable: Mutex::default(),
                merged: wiring.cluster.metrics().merged_events(&name),
                has_warned: AtomicBool::new(false),
            };
            wiring.listen(store.clone(), Arc::new(listener));
            let handler = handler.clone();
            let trigger = events.trigger.clone();
            let pass = move |context: Context| {
                let handler = handler.clone();
                let store = store.clone();
                let trigger = trigger.clone();
                let queued = changes.lock().begin(context.key());
                async move {
                    if let Some(event) = decode_event(queued, &store, &trigger, context.key()).await? {
                        let is_last = matches!(event, ObjectEvent::Deleted(_));
                        handler(event, context.clone()).await?;
                        if is_last {
                            context.follow_nothing();
                        }
                    }
                    Ok(Next::on_change())
                }
                .boxed()
            };
            Work { pass: Box::new(pass), resync: Resyncs::Never }
        })
    }
}

async fn decode_event<V: Cached>(
    queued: QueuedEvent<Snapshot<V>>,
    store: &Store<V>,
    trigger: &Trigger<V>,
    key: &Key,
) -> Result<Option<ObjectEvent<V>>, Failure> {
    let QueuedEvent::Change { old, new } = queued else {
        let object = objects::read(store, key).await?;
        return Ok(object
            .filter(|object| trigger.accepts(&Change::Created(object)))
            .map(ObjectEvent::Generic));
    };
    Ok(match [old, new].map(|copy| store.decode(key, &copy?)) {
        [None, Some(new)] => Some(ObjectEvent::Created(new)),
        [Some(old), Some(new)] => Some(ObjectEvent::Updated { old, new }),
        [Some(old), None] => Some(ObjectEvent::Deleted(old)),
        [None, None] => None,
    })
}

/// Puts a store's changes in the backlog.
struct BacklogListener<V> {
    controller: String,
    trigger: Trigger<V>,
    changes: Arc<Mutex<Changes<Key, Snapshot<V>>>>,
    queue: Arc<ClusterQueue<Key>>,
    /// The last readable version of each object whose current version does not decode.
    last_readable: Mutex<HashMap<Key, Snapshot<V>>>,
    merged: Counter,
    has_warned: AtomicBool,
}

impl<V: Cached> Listener<V> for BacklogListener<V> {
    fn changed(&self, notification: &Notification<'_, V>) {
        let readable = |copy: &Option<LazyObject<'_, V>>| {
            copy.as_ref().filter(|c| c.value().is_some()).map(LazyObject::snapshot)
        };
        let last_readable = self.last_readable.lock().remove(&notification.key);
        let old = readable(&notification.old).or(last_readable);
        let new = readable(&notification.new);
        if new.is_none() && notification.new.is_some() {
            if let Some(old) = old {
                self.last_readable.lock().insert(notification.key.clone(), old);
            }
            return;
        }
        if (old.is_none() && new.is_none()) || !self.trigger.passes(notification) {
            return;
        }
        let pushed = self.changes.lock().push(&notification.key, old, new);
        if pushed.was_merged {
            self.merged.inc();
            if !self.has_warned.swap(true, Ordering::Relaxed) {
                tracing::warn!(
                    controller = self.controller,
                    "the backlog is full, so events are being merged"
                );
            }
        }
        if pushed.needs_pass {
            self.queue.add(notification.key.clone(), priority(notification));
        }
    }
}

impl<V: Cached> Backlog<Key> for Mutex<Changes<Key, Snapshot<V>>> {
    fn woken(&self, key: &Key) -> bool {
        self.lock().push_generic(key)
    }

    fn failed(&self, key: &Key) {
        self.lock().fail(key);
    }

    fn finished(&self, key: &Key) -> bool {
        self.lock().finish(key)
    }
}
