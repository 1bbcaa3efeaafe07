//! Filters for [`View::when`](crate::View::when).
//!
//! A predicate is any `Fn(&Change<V>) -> bool`, so `&&`, `||` and `!` in a closure combine them. The predicates in this
//! module pass every creation and deletion, and judge only updates.

use kube::{Resource, core::ObjectMeta};

/// What happened to an object. An object that is deleted and created again gives both changes, in that order.
#[derive(Debug)]
pub enum Change<'a, V> {
    /// The object is new, or was already there when the controller started.
    Created(&'a V),
    /// The object was edited.
    Updated {
        /// The last copy seen before this one.
        old: &'a V,
        /// The present copy.
        new: &'a V,
    },
    /// The object is gone, or has left the view. This is the last copy seen.
    Deleted(&'a V),
}

/// Passes changes of `metadata.generation`, which most kinds raise when their spec is edited.
pub fn generation_changed<K: Resource>(change: &Change<'_, K>) -> bool {
    differs(change, |meta| &meta.generation)
}

/// Passes changes of labels.
pub fn labels_changed<K: Resource>(change: &Change<'_, K>) -> bool {
    differs(change, |meta| &meta.labels)
}

/// Passes changes of annotations.
pub fn annotations_changed<K: Resource>(change: &Change<'_, K>) -> bool {
    differs(change, |meta| &meta.annotations)
}

/// Passes changes of generation, labels, annotations, finalizers and the deletion timestamp: everything
/// but status, for a kind with a status subresource.
pub fn spec_or_metadata_changed<K: Resource>(change: &Change<'_, K>) -> bool {
    generation_changed(change)
        || labels_changed(change)
        || annotations_changed(change)
        || differs(change, |meta| &meta.finalizers)
        || differs(change, |meta| &meta.deletion_timestamp)
}

fn differs<K: Resource, T: PartialEq>(change: &Change<'_, K>, field: fn(&ObjectMeta) -> &T) -> bool {
    match change {
        Change::Updated { old, new } => field(old.meta()) != field(new.meta()),
        Change::Created(_) | Change::Deleted(_) => true,
    }
}
