//! Which of a view's changes wake a controller.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use crate::{
    Cached, Key, Reader, View,
    cache::{LazyObject, Notification},
    predicate::Change,
};

type Predicate<V> = Arc<dyn Fn(&Change<'_, V>) -> bool + Send + Sync>;

/// A [`View`] and which of its changes wake a controller. A plain view converts into a trigger that passes every
/// change.
#[derive(Clone)]
pub struct Trigger<V> {
    pub(crate) view: View<V>,
    predicates: Vec<Predicate<V>>,
    /// Changes that the runtime must see whatever the predicates say.
    overrides: Vec<Predicate<V>>,
    pub(super) is_optional: bool,
}

impl<V> From<View<V>> for Trigger<V> {
    fn from(view: View<V>) -> Self {
        Self { view, predicates: Vec::new(), overrides: Vec::new(), is_optional: false }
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

    /// Marks a [related](crate::ControllerBuilder::watches) view as one that the controller can do without. The process
    /// is then ready even while the view cannot be listed, for example because RBAC forbids it.
    #[must_use]
    pub fn optional(mut self) -> Self {
        self.is_optional = true;
        self
    }

    pub(crate) fn always_wake_on(&mut self, passes: impl Fn(&Change<'_, V>) -> bool + Send + Sync + 'static) {
        self.overrides.push(Arc::new(passes));
    }

    pub(super) fn accepts(&self, change: &Change<'_, V>) -> bool {
        self.overrides.iter().any(|passes| passes(change))
            || self.predicates.iter().all(|passes| passes(change))
    }

    /// Whether the object would be queued if the controller started now.
    pub(super) fn accepts_existing(&self, reader: &Reader<V>, key: &Key) -> bool {
        let passes = |object: V| self.accepts(&Change::Created(&object));
        self.predicates.is_empty()
            || reader
                .get_named(&key.name)
                .ok()
                .flatten()
                .is_some_and(|object| catch_unwind(AssertUnwindSafe(|| passes(object))).unwrap_or(false))
    }

    /// Whether the notification wakes the controller. Predicates cannot run on an object that does not decode, so its
    /// changes always pass.
    pub(super) fn passes(&self, notification: &Notification<'_, V>) -> bool {
        if self.predicates.is_empty() {
            return true;
        }
        let change = match (
            notification.old.as_ref().map(LazyObject::value),
            notification.new.as_ref().map(LazyObject::value),
        ) {
            (None, Some(Some(new))) => Change::Created(new),
            (Some(Some(old)), Some(Some(new))) => Change::Updated { old, new },
            (Some(Some(old)), None) => Change::Deleted(old),
            _ => return true,
        };
        self.accepts(&change)
    }
}
