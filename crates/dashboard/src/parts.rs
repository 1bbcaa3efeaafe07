//! Splits a view into named pieces of JSON, so that a tab is sent only the pieces that it lacks. No I/O.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use fairlead_runtime::names::fingerprint;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

/// Long lists are split into parts of this size, so a change in one cluster resends only this many items.
const ITEMS_PER_PART: usize = 50;

#[derive(Serialize)]
pub(crate) struct Part {
    #[serde(skip)]
    key: String,
    hash: String,
    value: Box<RawValue>,
}

impl Part {
    pub(crate) fn new(key: impl Into<String>, value: &impl Serialize) -> Arc<Self> {
        // Every view has only text as the keys of its maps, so this cannot fail.
        let value = to_raw_value(value).unwrap_or_default();
        Arc::new(Self { key: key.into(), hash: fingerprint(&[value.get()]), value })
    }

    /// A long list, in parts whose keys sort in its order.
    pub(crate) fn chunks(prefix: &str, items: &[impl Serialize]) -> Vec<Arc<Self>> {
        let chunks = items.chunks(ITEMS_PER_PART).enumerate();
        chunks.map(|(number, chunk)| Self::new(format!("{prefix}/{number:04}"), &chunk)).collect()
    }
}

#[derive(Serialize)]
pub(crate) struct Changes<'a> {
    changed: BTreeMap<&'a str, &'a Part>,
    removed: Vec<String>,
}

/// `known` has the hash of each part that the tab has.
pub(crate) fn changes(parts: &[Arc<Part>], mut known: HashMap<String, String>) -> Changes<'_> {
    let is_new = |part: &&Arc<Part>| known.remove(&part.key).is_none_or(|hash| hash != part.hash);
    let changed = parts.iter().filter(is_new).map(|part| (&*part.key, &**part)).collect();
    Changes { changed, removed: known.into_keys().collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_of_one_item_in_a_thousand_sends_one_part() {
        let mut items = vec![0; 1001];
        let known =
            Part::chunks("list", &items).iter().map(|part| (part.key.clone(), part.hash.clone())).collect();
        items[120] = 1;
        items.pop();
        let parts = Part::chunks("list", &items);
        let Changes { changed, removed } = changes(&parts, known);
        assert_eq!(
            (Vec::from_iter(changed.into_keys()), removed),
            (vec!["list/0002"], vec!["list/0020".to_owned()])
        );
    }
}
