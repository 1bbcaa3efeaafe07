//! The shared cache. Each cluster has one feed (a watch) per scope, and one store per type or projection of that
//! scope.

mod feed;
mod list_watch;
mod listener;
mod packed;
pub(crate) mod raw;
mod reader;
mod shared;
mod split;
mod store;
mod table;
mod tap;
mod view;
mod writes;

use std::{
    any::{Any, TypeId},
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use self::{feed::Feed, shared::Shared};
pub(crate) use self::{
    listener::{LazyObject, Listener, Notification, Snapshot, Subscription},
    view::{Scope, name_selector},
    writes::{Target, Write},
};
pub use self::{
    reader::{Listing, Reader},
    store::Store,
    tap::{Scan, Tap, Tapped},
    view::{Cached, Index, View},
};
use crate::Cluster;

/// Finds a cluster's running feeds and stores. It keeps none of them alive.
#[derive(Default)]
pub(crate) struct Cache(Mutex<HashMap<Arc<Scope>, Running>>);

/// One scope's feed, and its stores by the form in which they hold objects.
#[derive(Default)]
struct Running {
    feed: Weak<Feed>,
    stores: HashMap<Arc<[TypeId]>, Weak<dyn Any + Send + Sync>>,
}

impl Cache {
    pub(crate) fn store<V: Cached>(&self, cluster: &Cluster, view: &View<V>) -> Store<V> {
        let mut scopes = self.0.lock();
        let existing = scopes.get(&view.scope).and_then(|running| running.stores.get(&view.form)?.upgrade());
        if let Some(shared) = existing.and_then(|store| store.downcast().ok()) {
            return Store(shared);
        }

        scopes.retain(|_, running| {
            running.stores.retain(|_, store| store.strong_count() > 0);
            !running.stores.is_empty()
        });
        let running = scopes.entry(view.scope.clone()).or_default();
        let feed =
            running.feed.upgrade().unwrap_or_else(|| Arc::new(Feed::start(cluster, view.scope.clone())));
        running.feed = Arc::downgrade(&feed);
        let store = Store(Shared::start(cluster, view, feed));
        running.stores.insert(view.form.clone(), Arc::downgrade(&store.0) as Weak<dyn Any + Send + Sync>);
        store
    }

    /// Makes every watch relist and reconnect.
    pub(crate) fn reconnect(&self) {
        let feeds: Vec<_> = self.0.lock().values().filter_map(|running| running.feed.upgrade()).collect();
        feeds.iter().for_each(|feed| feed.reconnect());
    }

    /// Makes the stores of the written resource wait for the write that `reply` describes.
    pub(crate) fn expect_write(&self, target: &Target<'_>, is_delete: bool, reply: &[u8]) {
        let feeds: Vec<_> = (self.0.lock().iter())
            .filter(|(scope, _)| {
                scope.resource.group == target.group && scope.resource.plural == target.plural
            })
            .filter_map(|(_, running)| running.feed.upgrade())
            .collect();
        if !feeds.is_empty()
            && let Some(write) = Write::from_reply(target, is_delete, reply)
        {
            feeds.iter().for_each(|feed| feed.expect_write(&write));
        }
    }
}
