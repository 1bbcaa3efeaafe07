//! Saves memory by letting equal values share one allocation.

/// Makes `own` a clone of `other` if the two are equal, and returns whether they are. `T` is an `Arc` or wraps one, so
/// the clone frees the allocation that `own` had.
pub(crate) fn share_if_equal<T: Clone + PartialEq>(own: &mut T, other: &T) -> bool {
    let is_equal = own == other;
    if is_equal {
        own.clone_from(other);
    }
    is_equal
}
