//! How a store's changes become keys in a queue.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use tokio::sync::Notify;

use super::router::Router;
use crate::{
    Cached, Key, Reader, View,
    cache::{Lazy, Listener, Notice},
    predicate::Change,
    queue::Priority,
};

type Predicate<V> = Arc<dyn Fn(&Change<'_, V>) -> bool + Send + Sync>;

/// A [`View`] and which of its changes wake a controller. A bare view converts into one that passes all.
#[derive(Clone)]
pub struct Trigger<V> {
    pub(super) view: View<V>,
    predicates: Vec<Predicate<V>>,
}

impl<V> From<View<V>> for Trigger<V> {
    fn from(view: View<V>) -> Self {
        Self { view, predicates: Vec::new() }
    }
}

impl<V: Cached> View<V> {
    /// Wakes a controller only for the changes that pass. See [`predicate`](crate::predicate).
    pub fn when(self, predicate: impl Fn(&Change<'_, V>) -> bool + Send + Sync + 'static) -> Trigger<V> {
        Trigger::from(self).when(predicate)
    }
}

impl<V: Cached> Trigger<V> {
    /// Adds a predicate that must pass too.
    #[must_use]
    pub fn when(mut self, predicate: impl Fn(&Change<'_, V>) -> bool + Send + Sync + 'static) -> Self {
        self.predicates.push(Arc::new(predicate));
        self
    }

    /// Whether the object would be queued if the controller started now.
    pub(super) fn admits(&self, reader: &Reader<V>, key: &Key) -> bool {
        let passes = |object: V| self.predicates.iter().all(|passes| passes(&Change::Created(&object)));
        self.predicates.is_empty()
            || reader
                .get_named(&key.name)
                .ok()
                .flatten()
                .is_some_and(|object| catch_unwind(AssertUnwindSafe(|| passes(object))).unwrap_or(false))
    }

    /// A copy that does not decode cannot be judged, so its change passes.
    fn passes(&self, notice: &Notice<'_, V>) -> bool {
        if self.predicates.is_empty() {
            return true;
        }
        let change = match (notice.old.as_ref().map(Lazy::value), notice.new.as_ref().map(Lazy::value)) {
            (None, Some(Some(new))) => Change::Created(new),
            (Some(Some(old)), Some(Some(new))) => Change::Updated { old, new },
            (Some(Some(old)), None) => Change::Deleted(old),
            _ => return true,
        };
        self.predicates.iter().all(|passes| passes(&change))
    }
}

pub(super) type Mapper<V> = Box<dyn Fn(&V) -> Vec<Key> + Send + Sync>;

/// Asks for every one of a lane's objects to be queued. Requests that come together count as one.
#[derive(Default)]
pub(super) struct Resync(pub(super) Notify);

impl<V> Listener<V> for Resync {
    fn changed(&self, _: &Notice<'_, V>) {}

    fn recovered(&self) {
        self.0.notify_one();
    }
}

pub(super) struct Enqueue<V> {
    pub(super) trigger: Trigger<V>,
    /// `None` queues the changed object itself.
    pub(super) map: Option<Mapper<V>>,
    pub(super) router: Arc<Router>,
    pub(super) resync: Arc<Resync>,
}

impl<V: Cached> Listener<V> for Enqueue<V> {
    fn changed(&self, notice: &Notice<'_, V>) {
        if !self.trigger.passes(notice) {
            return;
        }
        let priority = if notice.initial { Priority::Background } else { Priority::Fresh };
        let Some(map) = &self.map else { return self.router.wake(notice.key.clone(), priority) };
        // Both copies are mapped, so that whoever loses the object is woken as well as whoever gains it.
        let mut keys = Vec::new();
        for copy in notice.old.iter().chain(&notice.new) {
            match copy.value() {
                Some(value) => keys.extend(map(value)),
                None => self.resync.0.notify_one(),
            }
        }
        keys.sort_unstable();
        keys.dedup();
        keys.into_iter().for_each(|key| self.router.wake(key, priority));
    }

    fn recovered(&self) {
        self.resync.0.notify_one();
    }
}
