//! Dependencies that a reconciler finds out about as it runs.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{QueueKey, router::ClusterQueue};
use crate::{
    cache::{Listener, Notification, Subscription},
    fleet::Observer,
    key::Name,
    queue::Priority,
};

/// A source that a key follows, and which of the source's changes wake the key.
pub(super) type Followed = (Source, Interest);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Source {
    /// A store, by its ID.
    Store(usize),
    /// One member, or with `None` all of them.
    Fleet(Option<Box<str>>),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Interest {
    Everything,
    Object(Name),
    /// The store's watch failing.
    Failure,
}

/// Who follows what, for one controller in one cluster.
pub(super) struct Follows<K> {
    queue: Arc<ClusterQueue<K>>,
    sources: HashMap<Source, (Arc<Followers<K>>, Subscription)>,
    by_follower: HashMap<K, HashSet<Followed>>,
}

/// The keys that follow one source.
pub(super) struct Followers<K> {
    queue: Arc<ClusterQueue<K>>,
    by_interest: Mutex<HashMap<Interest, HashSet<K>>>,
}

impl<K: QueueKey> Follows<K> {
    pub(super) fn new(queue: Arc<ClusterQueue<K>>) -> Self {
        Self { queue, sources: HashMap::new(), by_follower: HashMap::new() }
    }

    /// `subscribe` is called if nobody follows anything in that source yet.
    pub(super) fn add(
        &mut self,
        follower: &K,
        followed: Followed,
        subscribe: impl FnOnce(Arc<Followers<K>>) -> Subscription,
    ) {
        let (followers, _) = self.sources.entry(followed.0.clone()).or_insert_with(|| {
            let followers = Arc::new(Followers { queue: self.queue.clone(), by_interest: Mutex::default() });
            (followers.clone(), subscribe(followers))
        });
        followers.by_interest.lock().entry(followed.1.clone()).or_default().insert(follower.clone());
        self.by_follower.entry(follower.clone()).or_default().insert(followed);
    }

    /// Drops what `follower` no longer asks for, and unsubscribes from sources that no key follows.
    pub(super) fn keep_only(&mut self, follower: &K, kept: HashSet<Followed>) {
        for (source, interest) in self.by_follower.remove(follower).unwrap_or_default().difference(&kept) {
            let Some((followers, _)) = self.sources.get(source) else { continue };
            let mut by_interest = followers.by_interest.lock();
            if by_interest.get_mut(interest).is_some_and(|keys| keys.remove(follower) && keys.is_empty()) {
                by_interest.remove(interest);
            }
            let unused = by_interest.is_empty();
            drop(by_interest);
            if unused {
                self.sources.remove(source);
            }
        }
        if !kept.is_empty() {
            self.by_follower.insert(follower.clone(), kept);
        }
    }
}

impl<K: QueueKey> Followers<K> {
    fn wake(&self, interests: &[Interest]) {
        let by_interest = self.by_interest.lock();
        for key in interests.iter().filter_map(|interest| by_interest.get(interest)).flatten() {
            self.queue.wake(key.clone(), Priority::Fresh);
        }
    }

    fn wake_all(&self) {
        for key in self.by_interest.lock().values().flatten() {
            self.queue.wake(key.clone(), Priority::Background);
        }
    }
}

impl<V, K: QueueKey> Listener<V> for Followers<K> {
    fn changed(&self, notification: &Notification<'_, V>) {
        // Skip the initial list, which a follower has already waited for.
        if !notification.initial {
            self.wake(&[Interest::Object(notification.key.name.clone()), Interest::Everything]);
        }
    }

    fn recovered(&self) {
        self.wake_all();
    }

    fn failed(&self) {
        self.wake(&[Interest::Failure]);
    }
}

impl<K: QueueKey> Observer for Followers<K> {
    fn changed(&self, _: Option<&str>) {
        self.wake_all();
    }
}
