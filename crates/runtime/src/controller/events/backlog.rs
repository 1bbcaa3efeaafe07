//! The events that wait for a handler: in order per object, and bounded. No I/O and no locks.

use std::{
    collections::{HashMap, VecDeque},
    hash::Hash,
};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum QueuedEvent<T> {
    /// A creation has no `old` and a deletion no `new`.
    Change {
        old: Option<T>,
        new: Option<T>,
    },
    Generic,
}

pub(super) struct Changes<K, T> {
    by_key: HashMap<K, ObjectQueue<T>>,
    /// How many changes wait behind another event of the same object.
    queued_behind: usize,
    limit: usize,
}

struct ObjectQueue<T> {
    /// The event that the handler is working on. It is never merged.
    begun: Option<QueuedEvent<T>>,
    /// Whether `begun` is waiting to be retried.
    has_failed: bool,
    changes: VecDeque<(Option<T>, Option<T>)>,
    /// How many generic events wait. They show the current object, so they come after every change.
    generics: u32,
}

impl<T> ObjectQueue<T> {
    fn new() -> Self {
        Self { begun: None, has_failed: false, changes: VecDeque::new(), generics: 0 }
    }

    fn queued_behind(&self) -> usize {
        self.changes.len().saturating_sub(usize::from(self.begun.is_none()))
    }
}

pub(super) struct Pushed {
    /// False if a pass is already queued, since queueing another would cut the key's backoff short.
    pub(super) needs_pass: bool,
    pub(super) was_merged: bool,
}

impl<K: Clone + Eq + Hash, T: Clone> Changes<K, T> {
    pub(super) fn new(limit: usize) -> Self {
        Self { by_key: HashMap::new(), queued_behind: 0, limit }
    }

    pub(super) fn push(&mut self, key: &K, old: Option<T>, new: Option<T>) -> Pushed {
        let needs_pass = !self.by_key.contains_key(key);
        let is_full = self.queued_behind >= self.limit;
        let was_merged = self.edit(key, |object_queue| {
            // A deletion followed by a creation concerns two objects, so those are never merged.
            let earlier = object_queue
                .changes
                .pop_back_if(|(_, earlier)| is_full && earlier.is_some() && old.is_some());
            let was_merged = earlier.is_some();
            let old = earlier.map_or(old, |(oldest, _)| oldest);
            if old.is_some() || new.is_some() {
                object_queue.changes.push_back((old, new));
            }
            was_merged
        });
        // Drop an object that was deleted before its creation was handled. Otherwise such objects would pile up while
        // the handler fails.
        let came_and_went = is_full
            && self.edit(key, |object_queue| {
                let has_creation_failed = object_queue.has_failed
                    && matches!(object_queue.begun, Some(QueuedEvent::Change { old: None, .. }));
                let is_obsolete = has_creation_failed
                    && object_queue.changes.len() == 1
                    && object_queue.changes[0].1.is_none();
                if is_obsolete {
                    *object_queue = ObjectQueue::new();
                }
                is_obsolete
            });
        Pushed { needs_pass, was_merged: was_merged || came_and_went }
    }

    /// Returns whether the key needs a pass.
    pub(super) fn push_generic(&mut self, key: &K) -> bool {
        let needs_pass = !self.by_key.contains_key(key);
        self.edit(key, |object_queue| object_queue.generics = object_queue.generics.saturating_add(1));
        needs_pass
    }

    /// The key's next event, which is returned again until `finish` is called. A pass that a timer started gets a
    /// generic event.
    pub(super) fn begin(&mut self, key: &K) -> QueuedEvent<T> {
        self.edit(key, |object_queue| {
            let next = || match object_queue.changes.pop_front() {
                Some((old, new)) => QueuedEvent::Change { old, new },
                None => {
                    object_queue.generics = object_queue.generics.saturating_sub(1);
                    QueuedEvent::Generic
                }
            };
            object_queue.has_failed = false;
            object_queue.begun.get_or_insert_with(next).clone()
        })
    }

    pub(super) fn fail(&mut self, key: &K) {
        self.edit(key, |object_queue| object_queue.has_failed = true);
    }

    /// Returns whether the key has more events.
    pub(super) fn finish(&mut self, key: &K) -> bool {
        let more = self.edit(key, |object_queue| {
            object_queue.begun = None;
            !object_queue.changes.is_empty() || object_queue.generics > 0
        });
        if !more {
            self.by_key.remove(key);
        }
        more
    }

    fn edit<R>(&mut self, key: &K, edit: impl FnOnce(&mut ObjectQueue<T>) -> R) -> R {
        let object_queue = self.by_key.entry(key.clone()).or_insert_with(ObjectQueue::new);
        self.queued_behind -= object_queue.queued_behind();
        let outcome = edit(object_queue);
        self.queued_behind += object_queue.queued_behind();
        outcome
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn change(old: impl Into<Option<u32>>, new: impl Into<Option<u32>>) -> QueuedEvent<u32> {
        QueuedEvent::Change { old: old.into(), new: new.into() }
    }

    fn drain(changes: &mut Changes<u8, u32>, key: u8) -> Vec<QueuedEvent<u32>> {
        let mut events = vec![changes.begin(&key)];
        while changes.finish(&key) {
            events.push(changes.begin(&key));
        }
        events
    }

    #[test]
    fn an_unfinished_event_is_given_again_and_generic_ones_come_last() {
        let mut changes = Changes::new(10);
        assert!(changes.push_generic(&0));
        assert!(!changes.push(&0, None, Some(1)).needs_pass);
        assert_eq!(changes.begin(&0), change(None, 1));
        changes.push(&0, Some(1), Some(2));
        changes.push_generic(&0);
        assert_eq!(
            drain(&mut changes, 0),
            [change(None, 1), change(1, 2), QueuedEvent::Generic, QueuedEvent::Generic]
        );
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
        assert_eq!((changes.queued_behind, drain(&mut changes, 99)), (2, vec![QueuedEvent::Generic]));
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        #[test]
        fn a_handler_sees_an_unbroken_history_from_a_bounded_backlog(
            limit in 0..6usize,
            steps in prop::collection::vec((0..3u8, 0..8u8), 0..200),
        ) {
            let mut changes = Changes::new(limit);
            let mut stored = [None; 3];
            let mut handled = [None; 3];
            let mut handle = |key: u8, queued| {
                if let QueuedEvent::Change { old, new } = queued {
                    assert_eq!(std::mem::replace(&mut handled[key as usize], new), old);
                }
            };
            for (version, (key, step)) in (1..).zip(steps) {
                match (step, stored[key as usize]) {
                    (0, _) => _ = changes.begin(&key),
                    (1, _) => {
                        handle(key, changes.begin(&key));
                        changes.finish(&key);
                    }
                    (step, old) => {
                        stored[key as usize] = Some(version).filter(|_| step > 3 || old.is_none());
                        changes.push(&key, old, stored[key as usize]);
                    }
                }
                prop_assert!(changes.queued_behind <= limit + 2 * stored.len());
            }
            (0..3).for_each(|key| drain(&mut changes, key).into_iter().for_each(|queued| handle(key, queued)));
            prop_assert_eq!(handled, stored);
            prop_assert_eq!((changes.queued_behind, changes.by_key.len()), (0, 0));
        }
    }
}
