//! The events that wait for a handler: in order per object, and bounded. No I/O and no locks.

use std::{
    collections::{HashMap, VecDeque},
    hash::Hash,
};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Turn<T> {
    /// A creation has no `old` and a deletion no `new`.
    Change {
        old: Option<T>,
        new: Option<T>,
    },
    Generic,
}

pub(super) struct Changes<K, T> {
    lines: HashMap<K, Line<T>>,
    /// The changes that are not first in their line.
    crowd: usize,
    limit: usize,
}

struct Line<T> {
    /// What the handler has been given and has not finished with. It is never merged.
    begun: Option<Turn<T>>,
    /// Whether that is waiting to be retried.
    has_failed: bool,
    changes: VecDeque<(Option<T>, Option<T>)>,
    /// These show the present copy, so they come after every change.
    generics: u32,
}

impl<T> Line<T> {
    fn new() -> Self {
        Self { begun: None, has_failed: false, changes: VecDeque::new(), generics: 0 }
    }

    fn crowd(&self) -> usize {
        self.changes.len().saturating_sub(usize::from(self.begun.is_none()))
    }
}

pub(super) struct Pushed {
    /// Otherwise a pass is due already, and another would cut its backoff short.
    pub(super) needs_pass: bool,
    pub(super) was_merged: bool,
}

impl<K: Clone + Eq + Hash, T: Clone> Changes<K, T> {
    pub(super) fn new(limit: usize) -> Self {
        Self { lines: HashMap::new(), crowd: 0, limit }
    }

    pub(super) fn push(&mut self, key: &K, old: Option<T>, new: Option<T>) -> Pushed {
        let (needs_pass, is_full) = (!self.lines.contains_key(key), self.crowd >= self.limit);
        let was_merged = self.edit(key, |line| {
            // A deletion and a creation are two objects, and stay apart.
            let earlier =
                line.changes.pop_back_if(|(_, earlier)| is_full && earlier.is_some() && old.is_some());
            let was_merged = earlier.is_some();
            let old = earlier.map_or(old, |(oldest, _)| oldest);
            if old.is_some() || new.is_some() {
                line.changes.push_back((old, new));
            }
            was_merged
        });
        // Otherwise a handler that is down would collect every object that comes and goes.
        let came_and_went = is_full
            && self.edit(key, |line| {
                let is_uncreated =
                    line.has_failed && matches!(line.begun, Some(Turn::Change { old: None, .. }));
                let is_void = is_uncreated && line.changes.len() == 1 && line.changes[0].1.is_none();
                if is_void {
                    *line = Line::new();
                }
                is_void
            });
        Pushed { needs_pass, was_merged: was_merged || came_and_went }
    }

    /// Returns whether the key needs a pass.
    pub(super) fn push_generic(&mut self, key: &K) -> bool {
        let needs_pass = !self.lines.contains_key(key);
        self.edit(key, |line| line.generics = line.generics.saturating_add(1));
        needs_pass
    }

    /// The key's next event, which stays its next until it is finished. A timer's pass finds none waiting.
    pub(super) fn begin(&mut self, key: &K) -> Turn<T> {
        self.edit(key, |line| {
            let next = || match line.changes.pop_front() {
                Some((old, new)) => Turn::Change { old, new },
                None => {
                    line.generics = line.generics.saturating_sub(1);
                    Turn::Generic
                }
            };
            line.has_failed = false;
            line.begun.get_or_insert_with(next).clone()
        })
    }

    pub(super) fn fail(&mut self, key: &K) {
        self.edit(key, |line| line.has_failed = true);
    }

    /// Returns whether the key has more events.
    pub(super) fn finish(&mut self, key: &K) -> bool {
        let more = self.edit(key, |line| {
            line.begun = None;
            !line.changes.is_empty() || line.generics > 0
        });
        if !more {
            self.lines.remove(key);
        }
        more
    }

    fn edit<R>(&mut self, key: &K, edit: impl FnOnce(&mut Line<T>) -> R) -> R {
        let line = self.lines.entry(key.clone()).or_insert_with(Line::new);
        self.crowd -= line.crowd();
        let outcome = edit(line);
        self.crowd += line.crowd();
        outcome
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn change(old: impl Into<Option<u32>>, new: impl Into<Option<u32>>) -> Turn<u32> {
        Turn::Change { old: old.into(), new: new.into() }
    }

    fn drain(changes: &mut Changes<u8, u32>, key: u8) -> Vec<Turn<u32>> {
        let mut turns = vec![changes.begin(&key)];
        while changes.finish(&key) {
            turns.push(changes.begin(&key));
        }
        turns
    }

    #[test]
    fn an_unfinished_event_is_given_again_and_generic_ones_come_last() {
        let mut changes = Changes::new(10);
        assert!(changes.push_generic(&0));
        assert!(!changes.push(&0, None, Some(1)).needs_pass);
        assert_eq!(changes.begin(&0), change(None, 1));
        changes.push(&0, Some(1), Some(2));
        changes.push_generic(&0);
        assert_eq!(drain(&mut changes, 0), [change(None, 1), change(1, 2), Turn::Generic, Turn::Generic]);
    }

    #[test]
    fn a_full_backlog_merges_what_waits_but_not_what_has_begun() {
        let mut changes = Changes::new(0);
        changes.push(&0, None, Some(1));
        changes.begin(&0);
        for (old, new) in [(1, 2), (2, 3), (3, 0), (0, 4), (4, 0), (0, 5), (5, 6)] {
            let [old, new] = [old, new].map(|copy| Some(copy).filter(|copy| *copy > 0));
            changes.push(&0, old, new);
        }
        assert_eq!(drain(&mut changes, 0), [change(None, 1), change(1, None), change(None, 6)]);
    }

    #[test]
    fn objects_that_come_and_go_while_the_handler_fails_do_not_pile_up() {
        let mut changes = Changes::new(2);
        for key in 0..100 {
            changes.push(&key, None, Some(1));
            changes.begin(&key);
            changes.fail(&key);
            changes.push(&key, Some(1), None);
        }
        assert_eq!((changes.crowd, drain(&mut changes, 99)), (2, vec![Turn::Generic]));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_handler_sees_an_unbroken_history_from_a_bounded_backlog(
            limit in 0..6usize,
            steps in prop::collection::vec((0..3u8, 0..8u8), 0..200),
        ) {
            let mut changes = Changes::new(limit);
            let (mut stored, mut told) = ([None; 3], [None; 3]);
            let mut tell = |key: u8, turn| {
                if let Turn::Change { old, new } = turn {
                    assert_eq!(std::mem::replace(&mut told[key as usize], new), old);
                }
            };
            for (version, (key, step)) in (1..).zip(steps) {
                match (step, stored[key as usize]) {
                    (0, _) => _ = changes.begin(&key),
                    (1, _) => {
                        tell(key, changes.begin(&key));
                        changes.finish(&key);
                    }
                    (step, old) => {
                        stored[key as usize] = Some(version).filter(|_| step > 3 || old.is_none());
                        changes.push(&key, old, stored[key as usize]);
                    }
                }
                prop_assert!(changes.crowd <= limit + 2 * stored.len());
            }
            (0..3).for_each(|key| drain(&mut changes, key).into_iter().for_each(|turn| tell(key, turn)));
            prop_assert_eq!(told, stored);
            prop_assert_eq!((changes.crowd, changes.lines.len()), (0, 0));
        }
    }
}
