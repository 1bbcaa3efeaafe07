//! One store's contents: entries, indexes and the difference that a relist makes. No I/O and no locks.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::{Index, packed::Packed, raw::Raw};
use crate::{Undecodable, key::Name};

#[derive(Clone)]
pub(crate) enum Body<V> {
    Json(Packed),
    Projected(Arc<V>),
    Broken(Undecodable),
}

/// An object's index values, each with the position of its index.
pub(super) type IndexValues = Box<[(usize, Arc<str>)]>;

pub(super) struct Entry<V> {
    pub(super) uid: Box<str>,
    pub(super) version: Box<str>,
    pub(super) body: Body<V>,
    index_values: IndexValues,
    /// The number of the last list that included the object, or that was running when a watch delivered the object.
    list: u32,
}

/// The assumed size of an entry without its names and JSON. Also the assumed size of a projection.
const OVERHEAD_BYTES: usize = 256;

impl<V> Entry<V> {
    fn size(&self, name: &Name) -> usize {
        let names =
            name.name().len() + name.namespace().map_or(0, str::len) + self.uid.len() + self.version.len();
        let body = match &self.body {
            Body::Json(packed) => packed.size(),
            Body::Projected(_) => OVERHEAD_BYTES,
            Body::Broken(object) => object.size(),
        };
        OVERHEAD_BYTES + names + body
    }
}

struct BuiltIndex<V: 'static> {
    index: &'static Index<V>,
    names: HashMap<Arc<str>, BTreeSet<Name>>,
}

pub(super) struct Table<V: 'static> {
    /// Entries are boxed because a B-tree node reserves room for eleven, and most stores in a member hold only one.
    entries: BTreeMap<Name, Box<Entry<V>>>,
    indexes: Vec<BuiltIndex<V>>,
    broken: BTreeSet<Name>,
    list: u32,
    bytes: usize,
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), indexes: Vec::new(), broken: BTreeSet::new(), list: 0, bytes: 0 }
    }
}

impl<V> Table<V> {
    /// An estimate of the table's memory use.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn get(&self, name: &Name) -> Option<&Entry<V>> {
        self.entries.get(name).map(Box::as_ref)
    }

    /// The base to compress against: this object's earlier version if that shares a base, or else the preceding
    /// object.
    pub(super) fn nearest(&self, name: &Name) -> Option<&Packed> {
        self.entries.range::<Name, _>(..=name).rev().take(2).find_map(|(found, entry)| match &entry.body {
            Body::Json(packed) => (found != name || packed.is_shared()).then_some(packed),
            Body::Projected(_) | Body::Broken(_) => None,
        })
    }

    /// The entries of one namespace, or all of them, in order of name.
    pub(super) fn range<'a>(
        &'a self,
        namespace: Option<&'a str>,
    ) -> impl Iterator<Item = (&'a Name, &'a Entry<V>)> {
        let entries = match namespace {
            Some(_) => self.entries.range(Name::new(namespace, "")..),
            None => self.entries.range::<Name, _>(..),
        };
        entries
            .take_while(move |(name, _)| namespace.is_none() || name.namespace() == namespace)
            .map(|(name, entry)| (name, &**entry))
    }

    /// Whether this version of the object is already cached. If so, the entry survives the running list.
    pub(super) fn confirm(&mut self, raw: &Raw<'_>) -> bool {
        let Some(entry) = self.entries.get_mut(&raw.name) else { return false };
        let is_same = !raw.version.is_empty() && *entry.version == *raw.version && *entry.uid == *raw.uid;
        if is_same {
            entry.list = self.list;
        }
        is_same
    }

    /// Makes the cached entry survive the running list, whatever its version.
    pub(super) fn keep(&mut self, name: &Name) {
        if let Some(entry) = self.entries.get_mut(name) {
            entry.list = self.list;
        }
    }

    pub(super) fn insert(
        &mut self,
        raw: &Raw<'_>,
        body: Body<V>,
        index_values: IndexValues,
    ) -> Option<Entry<V>> {
        let old = self.remove(&raw.name);
        let uid = Box::from(&*raw.uid);
        let version = Box::from(&*raw.version);
        self.attach(raw.name.clone(), Entry { uid, version, body, index_values, list: self.list });
        old
    }

    fn attach(&mut self, name: Name, entry: Entry<V>) {
        for (position, value) in &entry.index_values {
            self.indexes[*position].names.entry(value.clone()).or_default().insert(name.clone());
        }
        if matches!(entry.body, Body::Broken(_)) {
            self.broken.insert(name.clone());
        }
        self.bytes += entry.size(&name);
        self.entries.insert(name, Box::new(entry));
    }

    pub(super) fn remove(&mut self, name: &Name) -> Option<Entry<V>> {
        let entry = self.entries.remove(name)?;
        self.bytes -= entry.size(name);
        self.broken.remove(name);
        for (position, value) in &entry.index_values {
            let names = &mut self.indexes[*position].names;
            if names.get_mut(value).is_some_and(|set| set.remove(name) && set.is_empty()) {
                names.remove(value);
            }
        }
        Some(*entry)
    }

    /// Replaces an entry's body and index values, and keeps its UID and version.
    pub(super) fn reindex(&mut self, name: &Name, body: Body<V>, index_values: IndexValues) {
        if let Some(entry) = self.remove(name) {
            self.attach(name.clone(), Entry { body, index_values, ..entry });
        }
    }

    pub(super) fn begin_list(&mut self) {
        self.list = self.list.wrapping_add(1);
    }

    /// The objects that the list did not mention.
    pub(super) fn unlisted(&self) -> Vec<Name> {
        self.entries
            .iter()
            .filter(|(_, entry)| entry.list != self.list)
            .map(|(name, _)| name.clone())
            .collect()
    }

    pub(super) fn indexes(&self) -> Vec<&'static Index<V>> {
        self.indexes.iter().map(|built| built.index).collect()
    }

    /// Adds an empty index. The caller must then reindex every entry.
    pub(super) fn add_index(&mut self, index: &'static Index<V>) {
        self.indexes.push(BuiltIndex { index, names: HashMap::new() });
    }

    /// The names that `index` maps to `value`, or `None` if that index has not been added.
    pub(super) fn indexed_names(
        &self,
        index: &'static Index<V>,
        value: &str,
    ) -> Option<impl Iterator<Item = &Name>> {
        let built = self.indexes.iter().find(|built| std::ptr::eq(built.index, index))?;
        Some(built.names.get(value).into_iter().flatten())
    }

    pub(super) fn broken(&self) -> impl Iterator<Item = &Name> {
        self.broken.iter()
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use kube::core::ApiResource;
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    static BY_VALUE: Index<u8> = Index::new(|value| vec![value.to_string()]);

    /// Lists `objects`, each of whose value is also its version, and counts those that had to be stored.
    fn relist(table: &mut Table<u8>, objects: &BTreeMap<(String, String), u8>) -> usize {
        let resource = ApiResource::erase::<Pod>(&());
        let mut stored = 0;
        table.begin_list();
        for ((namespace, name), value) in objects {
            let metadata =
                json!({ "namespace": namespace, "name": name, "resourceVersion": value.to_string() });
            let json = json!({ "metadata": metadata }).to_string();
            let raw = Raw::parse(json.as_bytes(), &resource).unwrap();
            if !table.confirm(&raw) {
                table.insert(
                    &raw,
                    Body::Projected(Arc::new(*value)),
                    Box::new([(0, value.to_string().into())]),
                );
                stored += 1;
            }
        }
        for name in table.unlisted() {
            table.remove(&name);
        }
        stored
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        #[test]
        fn a_relist_touches_only_what_changed_and_leaves_exactly_what_was_listed(
            lists in prop::collection::vec(prop::collection::btree_map(("a|a-b|ab", "[xyz]"), 0..3u8, 0..8), 1..5),
        ) {
            let mut table = Table::default();
            table.add_index(&BY_VALUE);
            let mut before = &BTreeMap::new();
            for list in &lists {
                let changed = list.iter().filter(|(key, value)| before.get(*key) != Some(*value)).count();
                prop_assert_eq!(relist(&mut table, list), changed);

                let listed = |keep: &dyn Fn(&str, u8) -> bool| -> BTreeSet<Name> {
                    let kept = list.iter().filter(|((namespace, _), value)| keep(namespace, **value));
                    kept.map(|((namespace, name), _)| Name::new(Some(namespace), name)).collect()
                };
                let held = |namespace| table.range(namespace).map(|(name, _)| name.clone()).collect::<BTreeSet<_>>();
                prop_assert_eq!(held(None), listed(&|_, _| true));
                prop_assert_eq!(held(Some("a")), listed(&|namespace, _| namespace == "a"));
                let ones: BTreeSet<_> = table.indexed_names(&BY_VALUE, "1").unwrap().cloned().collect();
                prop_assert_eq!(ones, listed(&|_, value| value == 1));
                prop_assert!(table.indexes[0].names.values().all(|names| !names.is_empty()));
                before = list;
            }
        }
    }
}
