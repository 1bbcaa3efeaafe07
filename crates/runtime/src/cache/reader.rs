use std::sync::Arc;

use super::{Cached, Index, listener::Decoder, shared::Shared, table::Body};
use crate::{Key, Undecodable, key::Name};

/// Reads a [`Store`](crate::Store) without waiting. Results come in order of namespace and name.
///
/// A reader is not a snapshot: a later call may show later changes.
#[derive(Clone)]
pub struct Reader<V: 'static>(pub(super) Arc<Shared<V>>);

/// The result of [`Reader::list`] or [`Reader::lookup`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listing<V> {
    /// The objects that were asked for.
    pub items: Vec<V>,
    /// Objects that do not decode, and that may belong in `items`. Check them before you conclude that an object is
    /// absent.
    pub undecodable: Vec<Undecodable>,
}

impl<V> Default for Listing<V> {
    fn default() -> Self {
        Self { items: Vec::new(), undecodable: Vec::new() }
    }
}

impl<V: Cached> Reader<V> {
    /// One object. `namespace` is `None` for a cluster-scoped kind.
    ///
    /// # Errors
    ///
    /// If the object exists but does not decode.
    pub fn get(&self, namespace: Option<&str>, name: &str) -> Result<Option<V>, Undecodable> {
        self.get_named(&Name::new(namespace, name))
    }

    /// The `resourceVersion` of one object, without decoding it.
    pub fn resource_version(&self, namespace: Option<&str>, name: &str) -> Option<String> {
        self.0.contents.read().table.get(&Name::new(namespace, name)).map(|entry| entry.version.to_string())
    }

    /// The objects of one namespace, or with `None` all of them.
    pub fn list(&self, namespace: Option<&str>) -> Listing<V> {
        self.decode(self.bodies(namespace))
    }

    /// The objects that `index` maps to `value`. An object that does not decode cannot be indexed, so every such object
    /// is in [`Listing::undecodable`].
    pub fn lookup(&self, index: &'static Index<V>, value: &str) -> Listing<V> {
        let names = self.indexed_names(index, value);
        let contents = self.0.contents.read();
        let names = names.iter().chain(contents.table.broken());
        let bodies =
            names.filter_map(|name| Some((name.clone(), contents.table.get(name)?.body.clone()))).collect();
        drop(contents);
        self.decode(bodies)
    }

    /// The keys of the objects that [`list`](Self::list) would return, without decoding anything.
    pub fn keys(&self, namespace: Option<&str>) -> Vec<Key> {
        let store = &self.0;
        store.contents.read().table.range(namespace).map(|(name, _)| store.cluster.key_of(name)).collect()
    }

    /// The keys of the objects that `index` maps to `value`, without decoding anything.
    pub fn lookup_keys(&self, index: &'static Index<V>, value: &str) -> Vec<Key> {
        self.indexed_names(index, value).iter().map(|name| self.0.cluster.key_of(name)).collect()
    }

    pub(crate) fn get_named(&self, name: &Name) -> Result<Option<V>, Undecodable> {
        let store = &self.0;
        let body = store.contents.read().table.get(name).map(|entry| entry.body.clone());
        body.map(|body| store.value(name, &body)).transpose()
    }

    pub(crate) fn contains(&self, name: &Name) -> bool {
        self.0.contents.read().table.get(name).is_some()
    }

    pub(crate) fn uid(&self, name: &Name) -> Option<String> {
        self.0.contents.read().table.get(name).map(|entry| entry.uid.to_string())
    }

    pub(super) fn bodies(&self, namespace: Option<&str>) -> Vec<(Name, Body<V>)> {
        let contents = self.0.contents.read();
        contents.table.range(namespace).map(|(name, entry)| (name.clone(), entry.body.clone())).collect()
    }

    fn indexed_names(&self, index: &'static Index<V>, value: &str) -> Vec<Name> {
        let store = &self.0;
        let read =
            || store.contents.read().table.indexed_names(index, value).map(|names| names.cloned().collect());
        read().unwrap_or_else(|| {
            store.build_index(index);
            read().unwrap_or_default()
        })
    }

    /// Runs outside the lock, so that a large read does not hold up the watch.
    fn decode(&self, bodies: Vec<(Name, Body<V>)>) -> Listing<V> {
        let mut listing = Listing::default();
        for (name, body) in bodies {
            match self.0.value(&name, &body) {
                Ok(value) => listing.items.push(value),
                Err(object) => listing.undecodable.push(object),
            }
        }
        listing
    }
}
