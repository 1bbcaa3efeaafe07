//! An object's JSON, held as its difference from a neighbour's where that is much smaller. No I/O.
//!
//! Objects whose names are next to each other, such as a ReplicaSet's Pods, mostly differ in a few values. An object
//! that resembles no neighbour is held uncompressed, so reading it costs nothing extra.

use std::{borrow::Cow, sync::Arc};

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};

/// Smaller objects are not compressed, because the saving would be less than the entry's other costs.
const WORTHWHILE_BYTES: usize = 512;

#[derive(Clone, PartialEq)]
pub(crate) struct Packed {
    /// The JSON of a whole object. It stays in memory while any entry refers to it, even after its own entry is
    /// removed.
    base: Arc<[u8]>,
    /// `None` if this is the base itself.
    difference: Option<Arc<[u8]>>,
}

impl Packed {
    pub(super) fn new(json: &Arc<[u8]>, neighbour: Option<&Self>) -> Self {
        let against = |neighbour: &Self| {
            let difference = compress_prepend_size_with_dict(json, &neighbour.base);
            // A base may end up kept for this object alone, so it must not be far larger.
            let is_worthwhile =
                difference.len() * 4 <= json.len() && neighbour.base.len() * 4 <= json.len() * 5;
            is_worthwhile.then(|| Self { base: neighbour.base.clone(), difference: Some(difference.into()) })
        };
        let packed = neighbour.filter(|_| json.len() >= WORTHWHILE_BYTES).and_then(against);
        packed.unwrap_or_else(|| Self { base: json.clone(), difference: None })
    }

    pub(super) fn size(&self) -> usize {
        self.difference.as_ref().unwrap_or(&self.base).len()
    }

    pub(super) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.base) > 1
    }

    pub(super) fn json(&self) -> Cow<'_, [u8]> {
        match &self.difference {
            None => Cow::Borrowed(&self.base),
            // We compressed these bytes, so this cannot fail. If it did, the empty result would fail to decode.
            Some(difference) => {
                decompress_size_prepended_with_dict(difference, &self.base).unwrap_or_default().into()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn noise(seed: u64, length: usize) -> Vec<u8> {
        let mut random = fastrand::Rng::with_seed(seed);
        std::iter::repeat_with(|| random.u8(..)).take(length).collect()
    }

    #[test]
    fn a_similar_object_costs_its_differences_and_an_unrelated_one_is_not_compressed() {
        let first = Packed::new(&noise(1, 4000).into(), None);
        let sibling = Packed::new(&[noise(1, 3900), noise(2, 100)].concat().into(), Some(&first));
        let unrelated = Packed::new(&noise(3, 4000).into(), Some(&sibling));
        assert!(
            sibling.difference.is_some_and(|difference| difference.len() < 200)
                && unrelated.difference.is_none()
        );
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        #[test]
        fn every_object_of_a_chain_reads_back_whole(edits in prop::collection::vec((0..70_000usize, 0..900usize), 1..4), length in 0..70_000usize) {
            let mut json = noise(1, length);
            let mut last = Packed::new(&json.clone().into(), None);
            for (at, added) in edits {
                let at = at.min(json.len());
                json.splice(at..at, noise(at as u64, added));
                last = Packed::new(&json.clone().into(), Some(&last));
                prop_assert!(last.json() == json);
            }
        }
    }
}
