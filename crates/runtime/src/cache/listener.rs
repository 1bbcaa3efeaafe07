//! How a store notifies listeners of changes.

use std::cell::OnceCell;

use super::{Cached, raw::Raw, table::Body};
use crate::{Key, Undecodable, key::Name};

/// Receives a store's changes. A listener runs on the watch's task, so it may only queue work.
pub(crate) trait Listener<V>: Send + Sync {
    fn changed(&self, notification: &Notification<'_, V>);
    /// The store can be read again, or its kind has turned out not to be served.
    fn recovered(&self) {}
    /// The store can no longer be read.
    fn failed(&self) {}
}

/// Keeps a listener subscribed and its store running.
pub(crate) type Subscription = Box<dyn Send + Sync>;

pub(crate) struct Notification<'a, V: 'static> {
    pub(crate) key: Key,
    pub(crate) old: Option<LazyObject<'a, V>>,
    pub(crate) new: Option<LazyObject<'a, V>>,
    /// Whether the object comes from the store's first list or from a replay, and so is not a new change.
    pub(crate) initial: bool,
}

/// Decodes an object from the form in which a store holds it.
pub(super) trait Decoder<V>: Sync {
    fn value(&self, name: &Name, body: &Body<V>) -> Result<V, Undecodable>;
}

/// An object that is decoded only if a listener asks, and then once for all listeners.
pub(crate) struct LazyObject<'a, V: 'static> {
    pub(super) decoder: &'a dyn Decoder<V>,
    pub(super) name: &'a Name,
    pub(super) body: Body<V>,
    /// The JSON from the server, if this object has just arrived.
    pub(super) raw: Option<&'a Raw<'a>>,
    pub(super) value: OnceCell<Option<V>>,
}

impl<V: Cached> LazyObject<'_, V> {
    /// `None` if the object does not decode.
    pub(crate) fn value(&self) -> Option<&V> {
        self.value.get_or_init(|| self.decoder.value(self.name, &self.body).ok()).as_ref()
    }

    pub(crate) fn snapshot(&self) -> Snapshot<V> {
        Snapshot(self.body.clone())
    }
}

/// A copy in the store's own compact form, to be decoded later.
#[derive(Clone)]
pub(crate) struct Snapshot<V>(pub(super) Body<V>);
