//! What a parent's passes and the members' workers tell each other. It is rebuilt after a restart.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use kube::core::{ApiResource, ObjectMeta};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{State, marks::name_of};
use crate::{Context, Handle, Key, key::Name};

pub(super) struct Book {
    pub(super) parent_kind: ApiResource,
    pub(super) parents: Handle,
    /// Its keys are parents' too.
    pub(super) members: Handle,
    pages: Mutex<HashMap<Key, Page>>,
}

/// One parent's entries, by cluster.
pub(super) type Page = BTreeMap<String, Entry>;

#[derive(Clone, Default)]
pub(super) struct Entry {
    pub(super) order: Option<Order>,
    /// The answer to the order. Without an order it says that the parent has children there.
    pub(super) report: Option<Report>,
    /// Since when its children have been stranded.
    pub(super) stranded: Option<Instant>,
    /// The version that each apply for this order gave. Applying again can change the version and nothing else,
    /// which would go on for ever.
    applied: HashMap<Name, Option<String>>,
}

/// All the children that a parent wants in one cluster.
#[derive(Clone, PartialEq)]
pub(super) struct Order {
    pub(super) parent_uid: String,
    /// An order does not outlast the connection that it was given for.
    pub(super) connection: u64,
    pub(super) children: Arc<[Arc<Wanted>]>,
}

#[derive(PartialEq)]
pub(super) struct Wanted {
    pub(super) name: Name,
    pub(super) digest: String,
    /// With its marks.
    pub(super) json: String,
}

#[derive(Clone)]
pub(super) struct Report {
    pub(super) parent_uid: String,
    pub(super) state: State,
    /// Of the parent's children, so that any change to one is news.
    pub(super) versions: Vec<String>,
}

impl Book {
    pub(super) fn new(parent_kind: ApiResource, parents: Handle, members: Handle) -> Self {
        Self { parent_kind, parents, members, pages: Mutex::default() }
    }

    pub(super) fn page(&self, parent: &Key) -> Page {
        self.pages.lock().get(parent).cloned().unwrap_or_default()
    }

    pub(super) fn knows(&self, parent: &ObjectMeta) -> bool {
        let key = Key::new("", parent.namespace.as_deref(), parent.name.as_deref().unwrap_or_default());
        self.pages.lock().contains_key(&key)
    }

    pub(super) fn order(&self, parent: &Key, cluster: &str) -> Option<Order> {
        self.pages.lock().get(parent)?.get(cluster)?.order.clone()
    }

    pub(super) fn give(&self, parent: &Key, cluster: &str, order: Order) {
        self.edit(parent, cluster, |entry| *entry = Entry { order: Some(order), ..Entry::default() });
        self.members.enqueue_in(cluster, parent.clone());
    }

    pub(super) fn note_applied(&self, context: &Context, child: &ObjectMeta) {
        let note = |entry: &mut Entry| entry.applied.insert(name_of(child), child.resource_version.clone());
        self.edit(context.key(), context.cluster().name(), note);
    }

    pub(super) fn is_as_applied(&self, context: &Context, child: &ObjectMeta) -> bool {
        let is_same = |entry: &mut Entry| entry.applied.get(&name_of(child)) == Some(&child.resource_version);
        self.edit(context.key(), context.cluster().name(), is_same)
    }

    /// Tells the parent, unless it knows already or has given another order since.
    pub(super) fn answer(&self, parent: &Key, cluster: &str, order: Option<&Order>, report: Option<Report>) {
        let gist =
            |report: &Option<Report>| report.as_ref().map(|r| (r.state.to_string(), r.versions.clone()));
        let is_news = self.edit(parent, cluster, |entry| {
            entry.order.as_ref() == order
                && gist(&std::mem::replace(&mut entry.report, report)) != gist(&entry.report)
        });
        if is_news {
            self.parents.enqueue(parent.clone());
        }
    }

    /// Drops the orders of an earlier parent of that name, and has their clusters look for orphans.
    pub(super) fn retire(&self, parent: &Key, present_uid: Option<&str>) {
        let is_outdated = |entry: &Entry| {
            let ordered = entry.order.as_ref().map(|order| &*order.parent_uid);
            let known = ordered.or(entry.report.as_ref().map(|report| &*report.parent_uid));
            present_uid.is_none() || known.is_some_and(|known| Some(known) != present_uid)
        };
        let outdated: Vec<_> = (self.pages.lock().get(parent).into_iter().flatten())
            .filter(|(_, entry)| is_outdated(entry))
            .map(|(cluster, _)| cluster.clone())
            .collect();
        for cluster in outdated {
            self.edit(parent, &cluster, |entry| *entry = Entry::default());
            self.members.enqueue_in(&cluster, parent.clone());
        }
    }

    /// Stops mending the children of a parent that is someone else's now.
    pub(super) fn withdraw(&self, parent: &Key) {
        self.pages.lock().remove(parent);
    }

    /// An entry that is left empty is dropped.
    pub(super) fn edit<R>(&self, parent: &Key, cluster: &str, edit: impl FnOnce(&mut Entry) -> R) -> R {
        let mut pages = self.pages.lock();
        let page = pages.entry(parent.clone()).or_default();
        let entry = page.entry(cluster.to_owned()).or_default();
        let outcome = edit(entry);
        if let Entry { order: None, report: None, stranded: None, .. } = entry {
            page.remove(cluster);
            if page.is_empty() {
                pages.remove(parent);
            }
        }
        outcome
    }
}
