//! The state that a store's clones and readers share, and how its feed updates that state.

use std::{
    cell::OnceCell,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Weak},
};

use k8s_openapi::api::core::v1::ObjectReference;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

use super::{
    Cached, Index, LazyObject, Listener, Notification, View,
    feed::{Feed, StoreWriter},
    listener::Decoder,
    packed::Packed,
    raw::{self, Raw},
    table::{Body, IndexValues, Table},
    writes::{PendingWrites, Write},
};
use crate::{Cluster, Error, Event, Undecodable, key::Name};

pub(super) struct Shared<V: 'static> {
    pub(super) cluster: Cluster,
    pub(super) view: View<V>,
    pub(super) feed: Arc<Feed>,
    pub(super) contents: RwLock<Contents<V>>,
    /// Locked from a change until its listeners are notified, so that each gets every change once, in order.
    pub(super) listeners: Mutex<Vec<Weak<dyn Listener<V>>>>,
    pub(super) progress: Notify,
}

pub(super) struct Contents<V: 'static> {
    pub(super) table: Table<V>,
    /// How many of the table's bytes have been counted against the cluster's quota.
    counted_bytes: usize,
    pub(super) pending_writes: PendingWrites,
    /// The number of the last write that was answered before the running list began.
    writes_before_list: u64,
    /// Whether a list has ever finished.
    pub(super) listed: bool,
    /// Whether the watch has ever run, or its kind was found to be missing or out of service.
    pub(super) synced: bool,
    /// Whether a list is running.
    pub(super) listing: bool,
    /// A reader timed out, so listeners must be notified when the store becomes readable.
    pub(super) has_reader_timed_out: bool,
    /// Counts events and finished lists.
    pub(super) deliveries: u64,
    pub(super) state: State,
    /// What listeners were last told: the watch runs, or why it does not.
    pub(super) announced: Option<Result<(), Error>>,
}

pub(super) enum State {
    Connecting,
    Live,
    Failing(Error),
}

impl<V: Cached> Decoder<V> for Shared<V> {
    fn value(&self, name: &Name, body: &Body<V>) -> Result<V, Undecodable> {
        match body {
            Body::Projected(value) => Ok(V::clone(value)),
            Body::Broken(object) => Err(object.clone()),
            Body::Json(json) => self.view.decode(&json.json()).map_err(|cause| {
                let object = self.undecodable(name, &json.json(), cause);
                let mut contents = self.contents.write();
                // Mark the entry as broken, so that this version is reported only once.
                let cached = contents
                    .table
                    .get(name)
                    .filter(|e| matches!(&e.body, Body::Json(cached) if cached == json));
                if let Some(entry) = cached {
                    self.report_undecodable(&object, &entry.uid);
                    contents.table.reindex(name, Body::Broken(object.clone()), IndexValues::default());
                }
                object
            }),
        }
    }
}

impl<V: Cached> Shared<V> {
    pub(super) fn start(cluster: &Cluster, view: &View<V>, feed: Arc<Feed>) -> Arc<Self> {
        let contents = Contents {
            table: Table::default(),
            counted_bytes: 0,
            pending_writes: PendingWrites::default(),
            writes_before_list: 0,
            listed: false,
            synced: false,
            listing: false,
            has_reader_timed_out: false,
            deliveries: 0,
            state: State::Connecting,
            announced: None,
        };
        let shared = Arc::new(Self {
            cluster: cluster.clone(),
            view: view.clone(),
            feed,
            contents: RwLock::new(contents),
            listeners: Mutex::default(),
            progress: Notify::new(),
        });
        shared.feed.attach(Arc::downgrade(&shared) as Weak<dyn StoreWriter>);
        shared
    }

    /// Builds the body and index values to cache for an object. Whole objects are decoded only if an index needs
    /// them.
    fn prepare_entry(&self, raw: &Raw<'_>, table: &Table<V>) -> (Body<V>, IndexValues, Option<V>) {
        let json = raw.compact();
        let indexes = &table.indexes();
        let whole = || Body::Json(Packed::new(json, table.nearest(&raw.name)));
        if self.view.projection_eq.is_none() && indexes.is_empty() {
            return (whole(), IndexValues::default(), None);
        }
        match self.view.decode(json).and_then(|value| Ok((index_values_of(&value, indexes)?, value))) {
            Ok((index_values, value)) if self.view.projection_eq.is_some() => {
                (Body::Projected(Arc::new(value)), index_values, None)
            }
            Ok((index_values, value)) => (whole(), index_values, Some(value)),
            Err(cause) => {
                let object = self.undecodable(&raw.name, json, cause);
                self.report_undecodable(&object, &raw.uid);
                (Body::Broken(object), IndexValues::default(), None)
            }
        }
    }

    pub(super) fn build_index(&self, index: &'static Index<V>) {
        let table = &mut self.contents.write().table;
        if table.indexed_names(index, "").is_some() {
            return;
        }
        table.add_index(index);
        let indexes = table.indexes();
        let cached: Vec<_> =
            table.range(None).map(|(name, e)| (name.clone(), e.uid.clone(), e.body.clone())).collect();
        for (name, uid, body) in cached {
            let json = if let Body::Json(packed) = &body { packed.json() } else { Default::default() };
            let index_values = match &body {
                Body::Json(_) => self.view.decode(&json).and_then(|value| index_values_of(&value, &indexes)),
                Body::Projected(value) => index_values_of(&**value, &indexes),
                Body::Broken(_) => continue,
            };
            match index_values {
                Ok(index_values) => table.reindex(&name, body, index_values),
                Err(cause) => {
                    let object = self.undecodable(&name, &json, cause);
                    self.report_undecodable(&object, &uid);
                    table.reindex(&name, Body::Broken(object), IndexValues::default());
                }
            }
        }
    }

    fn count_bytes(&self, contents: &mut Contents<V>) {
        let before = std::mem::replace(&mut contents.counted_bytes, contents.table.bytes());
        self.cluster.quota().note_cached(before, contents.counted_bytes);
    }

    fn undecodable(&self, name: &Name, json: &[u8], cause: String) -> Undecodable {
        Undecodable::new(&self.view.scope.resource.kind, self.cluster.key_of(name), raw::labels(json), cause)
    }

    fn report_undecodable(&self, object: &Undecodable, uid: &str) {
        tracing::warn!(cluster = self.cluster.name(), error = %object, "an object does not decode");
        let resource = &self.view.scope.resource;
        let reference = ObjectReference {
            api_version: Some(resource.api_version.clone()),
            kind: Some(resource.kind.clone()),
            namespace: object.key().namespace().map(str::to_owned),
            name: Some(object.key().name().to_owned()),
            uid: Some(uid.to_owned()),
            ..ObjectReference::default()
        };
        self.cluster.try_queue_event(reference, Event::warning("Undecodable", object.to_string()));
    }

    pub(super) fn lazy<'a>(&'a self, name: &'a Name, body: Body<V>) -> LazyObject<'a, V> {
        LazyObject { decoder: self, name, body, raw: None, value: OnceCell::new() }
    }

    pub(super) fn notify(
        &self,
        listeners: &mut Vec<Weak<dyn Listener<V>>>,
        name: &Name,
        old: Option<LazyObject<'_, V>>,
        new: Option<LazyObject<'_, V>>,
        initial: bool,
    ) {
        let notification = Notification { key: self.cluster.key_of(name), old, new, initial };
        listeners.retain(|listener| {
            let Some(listener) = listener.upgrade() else { return false };
            if catch_unwind(AssertUnwindSafe(|| listener.changed(&notification))).is_err() {
                tracing::error!(kind = %self.view.scope, key = %notification.key, "a predicate or mapper panicked");
            }
            true
        });
    }

    fn set_state(&self, state: State) {
        let listeners = self.listeners.lock();
        let mut contents = self.contents.write();
        let outcome = match &state {
            State::Connecting => None,
            State::Live => Some(Ok(())),
            State::Failing(error) => Some(Err(error.clone())),
        };
        contents.state = state;
        let Some(outcome) = outcome else { return };
        let usable = |outcome: &Result<(), Error>| matches!(outcome, Ok(()) | Err(Error::NotServed(_)));
        // An aggregated API that is down is no more our fault than a kind that is missing.
        let is_down = |error: &Error| error.code() == Some(503) && self.cluster.health().is_healthy();
        contents.synced |= usable(&outcome) || outcome.as_ref().is_err_and(is_down);
        contents.listing = false;
        let before = contents.announced.replace(outcome.clone());
        let failed = !usable(&outcome) && before.as_ref().is_some_and(usable);
        let has_reader_timed_out = usable(&outcome) && std::mem::take(&mut contents.has_reader_timed_out);
        let has_changed = before.is_some_and(|before| !usable(&before) || before.is_ok() != outcome.is_ok());
        let recovered = usable(&outcome) && (has_reader_timed_out || has_changed);
        drop(contents);
        self.progress.notify_waiters();
        if recovered {
            listeners.iter().filter_map(Weak::upgrade).for_each(|listener| listener.recovered());
        } else if failed {
            listeners.iter().filter_map(Weak::upgrade).for_each(|listener| listener.failed());
        }
    }
}

impl<V> Drop for Shared<V> {
    fn drop(&mut self) {
        self.cluster.quota().note_cached(self.contents.get_mut().counted_bytes, 0);
    }
}

fn index_values_of<V>(value: &V, indexes: &[&Index<V>]) -> Result<IndexValues, String> {
    let mut index_values = Vec::new();
    for (position, index) in indexes.iter().enumerate() {
        index_values.extend(index.values(value)?.into_iter().map(|value| (position, Arc::from(value))));
    }
    Ok(index_values.into())
}

impl<V: Cached> StoreWriter for Shared<V> {
    fn put(&self, raw: &Raw<'_>) {
        let mut listeners = self.listeners.lock();
        let mut contents = self.contents.write();
        if contents.table.confirm(raw)
            || (contents.table.get(&raw.name).is_none() && contents.pending_writes.is_outdated(raw))
        {
            return;
        }
        let (body, index_values, value) = self.prepare_entry(raw, &contents.table);
        let old = contents.table.insert(raw, body.clone(), index_values);
        self.count_bytes(&mut contents);
        let initial = !contents.listed;
        drop(contents);

        let name = &raw.name;
        let new = LazyObject {
            raw: Some(raw),
            value: value.map_or_else(OnceCell::new, |v| Some(v).into()),
            ..self.lazy(name, body)
        };
        match old {
            Some(old) if *old.uid != *raw.uid => {
                self.notify(&mut listeners, name, Some(self.lazy(name, old.body)), None, initial);
                self.notify(&mut listeners, name, None, Some(new), initial);
            }
            Some(old) => {
                let unchanged = match (&old.body, &new.body, self.view.projection_eq) {
                    (Body::Projected(old), Body::Projected(new), Some(projection_eq)) => {
                        projection_eq(old, new)
                    }
                    _ => false,
                };
                if !unchanged {
                    self.notify(&mut listeners, name, Some(self.lazy(name, old.body)), Some(new), initial);
                }
            }
            None => self.notify(&mut listeners, name, None, Some(new), initial),
        }
    }

    fn keep(&self, raw: &Raw<'_>) -> bool {
        let table = &mut self.contents.write().table;
        table.keep(&raw.name);
        table.confirm(raw)
    }

    fn remove(&self, name: &Name) {
        let mut listeners = self.listeners.lock();
        let mut contents = self.contents.write();
        let removed = contents.table.remove(name);
        self.count_bytes(&mut contents);
        drop(contents);
        if let Some(old) = removed {
            self.notify(&mut listeners, name, Some(self.lazy(name, old.body)), None, false);
        }
    }

    fn advance(&self, version: &str) {
        {
            let Contents { pending_writes, table, deliveries, .. } = &mut *self.contents.write();
            pending_writes.advance(version, table);
            *deliveries += 1;
        }
        self.progress.notify_waiters();
    }

    fn begin_list(&self) {
        let mut contents = self.contents.write();
        contents.writes_before_list = contents.pending_writes.last();
        contents.listing = true;
        contents.table.begin_list();
    }

    fn finish_list(&self, version: &str) {
        let unlisted = self.contents.read().table.unlisted();
        unlisted.iter().for_each(|name| self.remove(name));
        {
            let Contents { pending_writes, writes_before_list, listed, .. } = &mut *self.contents.write();
            pending_writes.forget_up_to(*writes_before_list);
            *listed = true;
        }
        self.advance(version);
    }

    fn connected(&self) {
        self.set_state(State::Live);
    }

    fn interrupted(&self) {
        self.set_state(State::Connecting);
    }

    fn reconnecting(&self) {
        if let Some(announced) = &mut self.contents.write().announced {
            *announced = Err(Error::Behind(self.view.scope.to_string()));
        }
        self.interrupted();
    }

    fn failed(&self, error: &Error) {
        self.set_state(State::Failing(error.clone()));
    }

    fn expect_write(&self, write: &Write) {
        let Contents { pending_writes, table, .. } = &mut *self.contents.write();
        pending_writes.expect_write(write, &self.view.scope, table);
    }
}
