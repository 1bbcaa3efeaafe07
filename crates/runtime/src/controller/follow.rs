//! Dependencies that a reconciler finds out about as it runs.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;

use super::router::Router;
use crate::{
    Cached, Key, Store,
    cache::{Listener, Notice, Subscription},
    key::Name,
    queue::Priority,
};

/// An object, with the identity of its store.
pub(super) type Followed = (usize, Name);

/// Who follows what, for one controller in one cluster.
#[derive(Default)]
pub(super) struct Follows {
    stores: HashMap<usize, (Arc<Followers>, Subscription)>,
    by_follower: HashMap<Key, HashSet<Followed>>,
}

struct Followers {
    router: Arc<Router>,
    of: Mutex<HashMap<Name, HashSet<Key>>>,
}

impl Follows {
    pub(super) fn add<V: Cached>(
        &mut self,
        follower: &Key,
        store: &Store<V>,
        name: &Name,
        router: &Arc<Router>,
    ) {
        let (followers, _) = self.stores.entry(store.id()).or_insert_with(|| {
            let followers = Arc::new(Followers { router: router.clone(), of: Mutex::default() });
            (followers.clone(), store.listen(followers))
        });
        followers.of.lock().entry(name.clone()).or_default().insert(follower.clone());
        self.by_follower.entry(follower.clone()).or_default().insert((store.id(), name.clone()));
    }

    /// Drops what `follower` no longer asks for, and lets go of stores that nobody follows.
    pub(super) fn keep_only(&mut self, follower: &Key, kept: HashSet<Followed>) {
        for (store, name) in self.by_follower.remove(follower).unwrap_or_default().difference(&kept) {
            let Some((followers, _)) = self.stores.get(store) else { continue };
            let mut of = followers.of.lock();
            if of.get_mut(name).is_some_and(|keys| keys.remove(follower) && keys.is_empty()) {
                of.remove(name);
            }
            let unused = of.is_empty();
            drop(of);
            if unused {
                self.stores.remove(store);
            }
        }
        if !kept.is_empty() {
            self.by_follower.insert(follower.clone(), kept);
        }
    }
}

impl<V> Listener<V> for Followers {
    fn changed(&self, notice: &Notice<'_, V>) {
        // A follower has waited for the first list.
        for key in self.of.lock().get(&notice.key.name).filter(|_| !notice.initial).into_iter().flatten() {
            self.router.wake(key.clone(), Priority::Fresh);
        }
    }

    fn recovered(&self) {
        for key in self.of.lock().values().flatten() {
            self.router.wake(key.clone(), Priority::Background);
        }
    }
}
