//! Reads whole objects without caching them: a tap gives each once per change, and a scan gives one list.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use serde::Deserialize;

use super::{Listener, Notification, Scope, Store, Subscription, View, list_watch};
use crate::{Cached, Cluster, Error, Key, Waker, key::Name};

/// Pages are small, because a whole page stays in memory until it has been read.
const PAGE_SIZE: u32 = 100;
const SMALL_PAGE_SIZE: u32 = 10;

/// An object as the API server sent it, `managedFields` included.
#[derive(Clone)]
#[non_exhaustive]
pub struct Tapped {
    /// The object's key.
    pub key: Key,
    /// The object's JSON, or `None` if the object has been deleted or has left the view.
    pub json: Option<Arc<[u8]>>,
    change: u64,
}

/// Hands out each object of a view once per change, for work that is too slow for a
/// [projection](View::project) and whose result is smaller than the object. See [`Cluster::tap`].
///
/// ```no_run
/// # async fn read(tap: &mut fairlead_runtime::Tap) -> Result<(), fairlead_runtime::Error> {
/// tap.begin().await?;
/// while let Some(batch) = tap.next(64).await? {
///     for object in &batch {
///         println!("{} has {} bytes", object.key, object.json.as_ref().map_or(0, |json| json.len()));
///         tap.done(object);
///     }
/// }
/// # Ok(()) }
/// ```
///
/// # Guarantees
///
/// - Taps on one view share a watch, and a slow tap delays no other. If an object changes again before it is read, only
///   the newest copy is handed out.
/// - A tap holds at most its budget plus one page of objects. Objects that did not fit, or that existed before the tap,
///   are read with one paged list.
/// - An object is handed out again until it is [done](Self::done), so a reader may fail or be cancelled.
pub struct Tap {
    versions: Store<String>,
    unread: Arc<Unread>,
    /// The list in progress, and the sequence number of the last change before it began.
    scan: Option<(Scan, u64)>,
    /// The sequence number of the last change that the current round covers.
    round: u64,
    _subscription: Subscription,
}

/// The changes that a tap has yet to hand out.
struct Unread {
    budget: usize,
    waker: Waker,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    entries: BTreeMap<Name, Entry>,
    bytes: usize,
    changes: u64,
}

struct Entry {
    body: Body,
    /// The sequence numbers of the object's first and last unread changes.
    since: u64,
    change: u64,
}

enum Body {
    Held(Arc<[u8]>),
    ToBeListed,
    Gone,
}

impl Body {
    fn bytes(&self) -> usize {
        if let Self::Held(json) = self { json.len() } else { 0 }
    }
}

impl State {
    fn put(&mut self, name: &Name, body: Body) {
        self.changes += 1;
        let since = self.take(name).map_or(self.changes, |earlier| earlier.since);
        self.bytes += body.bytes();
        self.entries.insert(name.clone(), Entry { body, since, change: self.changes });
    }

    fn take(&mut self, name: &Name) -> Option<Entry> {
        self.entries.remove(name).inspect(|entry| self.bytes -= entry.body.bytes())
    }
}

impl Listener<String> for Unread {
    fn changed(&self, notification: &Notification<'_, String>) {
        let mut state = self.state.lock();
        let held = state.entries.get(&notification.key.name).map_or(0, |entry| entry.body.bytes());
        let body = notification.new.as_ref().map_or(Body::Gone, |new| {
            let raw = new.raw.filter(|_| state.bytes - held < self.budget);
            raw.map_or(Body::ToBeListed, |raw| Body::Held(raw.complete().clone()))
        });
        state.put(&notification.key.name, body);
        drop(state);
        self.waker.wake();
    }

    fn failed(&self) {
        self.waker.wake();
    }

    fn recovered(&self) {
        self.waker.wake();
    }
}

#[derive(Clone, Deserialize)]
struct Versioned {
    metadata: Version,
}

#[derive(Clone, Deserialize)]
struct Version {
    #[serde(default, rename = "resourceVersion")]
    version: String,
}

impl Cluster {
    /// Starts to collect the view's objects, and calls `waker` whenever there is something to read or the watch
    /// fails. The view's type and projection are ignored. `budget` is how many bytes of unread objects to hold.
    pub fn tap<V: Cached>(&self, view: &View<V>, budget: usize, waker: Waker) -> Tap {
        let versions = self.store(&view.read_as::<Versioned>().project(|object| object.metadata.version));
        let unread = Arc::new(Unread { budget, waker, state: Mutex::default() });
        Tap {
            _subscription: versions.replay_and_listen(unread.clone()),
            versions,
            unread,
            scan: None,
            round: 0,
        }
    }

    /// Reads the view's objects from the API server a page at a time, without caching or watching anything.
    pub fn scan<V: Cached>(&self, view: &View<V>) -> Scan {
        Scan {
            cluster: self.clone(),
            scope: view.scope.clone(),
            next: Some(String::new()),
            pages: 0,
            page_size: PAGE_SIZE,
        }
    }
}

impl Tap {
    /// Begins a round, which covers every change so far. Later changes wait for the next round, so that each round
    /// ends.
    ///
    /// # Errors
    ///
    /// As for [`Store::fresh`], except that a kind which is not installed just has no objects.
    pub async fn begin(&mut self) -> Result<(), Error> {
        match self.versions.fresh().await {
            Ok(_) | Err(Error::NotServed(_)) => self.round = self.unread.state.lock().changes,
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Up to `limit` of the round's objects that are not done, or `None` once all are.
    ///
    /// # Errors
    ///
    /// If a list is needed and fails.
    pub async fn next(&mut self, limit: usize) -> Result<Option<Vec<Tapped>>, Error> {
        loop {
            let (batch, is_over) = {
                let state = self.unread.state.lock();
                let due = || state.entries.iter().filter(|(_, entry)| entry.since <= self.round);
                let ready = due().filter_map(|(name, entry)| {
                    let json = match &entry.body {
                        Body::Held(json) => Some(json.clone()),
                        Body::Gone => None,
                        Body::ToBeListed => return None,
                    };
                    Some(Tapped { key: self.versions.0.cluster.key_of(name), json, change: entry.change })
                });
                (ready.take(limit.max(1)).collect::<Vec<_>>(), due().next().is_none())
            };
            if is_over {
                self.scan = None;
                return Ok(None);
            }
            if !batch.is_empty() {
                return Ok(Some(batch));
            }
            self.fill_from_next_page().await?;
        }
    }

    /// Marks an object as processed. If a newer copy has arrived meanwhile, that copy stays unread.
    pub fn done(&mut self, object: &Tapped) {
        let mut state = self.unread.state.lock();
        match state.entries.get_mut(&object.key.name) {
            Some(entry) if entry.change != object.change => entry.since = entry.change,
            _ => drop(state.take(&object.key.name)),
        }
    }

    /// Hands an object out again in the next round, although it has not changed. This costs a list request.
    pub fn repeat(&mut self, object: &Key) {
        let mut state = self.unread.state.lock();
        if !state.entries.contains_key(&object.name) {
            state.put(&object.name, Body::ToBeListed);
        }
    }

    /// Fills in unread objects from one page of a list. A list covers only the changes that were seen before it
    /// began.
    async fn fill_from_next_page(&mut self) -> Result<(), Error> {
        let versions = &self.versions.0;
        let (mut scan, began) = (self.scan.take())
            .unwrap_or_else(|| (versions.cluster.scan(&versions.view), self.unread.state.lock().changes));
        let page = match scan.next().await {
            Err(error) if error.code() == Some(410) => return Ok(()),
            Err(Error::NotServed(_)) => None,
            page => page?,
        };
        let State { entries, bytes, .. } = &mut *self.unread.state.lock();
        let is_answered =
            |entry: &&mut Entry| matches!(entry.body, Body::ToBeListed) && entry.change <= began;
        let Some(page) = page else {
            entries.values_mut().filter(is_answered).for_each(|entry| entry.body = Body::Gone);
            return Ok(());
        };
        for Tapped { key, json, .. } in page {
            if let Some((entry, json)) = entries.get_mut(&key.name).filter(is_answered).zip(json) {
                *bytes += json.len();
                entry.body = Body::Held(json);
            }
        }
        self.scan = Some((scan, began));
        Ok(())
    }
}

/// A list in progress. See [`Cluster::scan`].
pub struct Scan {
    cluster: Cluster,
    scope: Arc<Scope>,
    next: Option<String>,
    pages: u32,
    page_size: u32,
}

impl Scan {
    /// The next page, or `None` after the last.
    ///
    /// # Errors
    ///
    /// [`Error::NotServed`], a 410 if the list began so long ago that its continue token has expired, or whatever
    /// stopped the request.
    pub async fn next(&mut self) -> Result<Option<Vec<Tapped>>, Error> {
        let Some(next) = &self.next else { return Ok(None) };
        list_watch::count_page(&mut self.pages, &self.scope)?;
        loop {
            let mut page = Vec::new();
            let end = list_watch::list_kept_page(self.page_size, &self.cluster, &self.scope, next, |raw| {
                let key = self.cluster.key_of(&raw.name);
                page.push(Tapped { key, json: Some(raw.complete().clone()), change: 0 });
                Ok(())
            });
            match end.await {
                // A page of very large objects may be over the cluster's limit.
                Err(Error::Invalid(_)) if self.page_size > SMALL_PAGE_SIZE => {
                    self.page_size = SMALL_PAGE_SIZE
                }
                end => {
                    self.next = Some(end?.next).filter(|next| !next.is_empty());
                    return Ok(Some(page));
                }
            }
        }
    }
}
