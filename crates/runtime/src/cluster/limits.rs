//! How much memory a cluster's replies and cached objects may take.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::Error;

/// Smaller replies are not counted, so no member can make another's ordinary requests fail.
const UNCOUNTED_BYTES: usize = 256 << 10;
/// Any member may cache this much, whatever the others have.
const GUARANTEED_CACHE_BYTES: usize = 1 << 20;

/// How many bytes of memory the members of a fleet may take. Start from [`Limits::default`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The limit for all replies that are being read from one member. For a list or a watch that fills the cache, only
    /// the object that is arriving counts. 64 MiB by default.
    pub replies: usize,
    /// The limit for the replies of all members together. 256 MiB by default.
    pub all_replies: usize,
    /// The limit for the cache of one member. A projection counts as 256 bytes. 128 MiB by default.
    pub cache: usize,
    /// The limit for the caches of all members together. Once it is reached, no member's cache grows past 1 MiB. 2 GiB
    /// by default.
    pub all_caches: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { replies: 64 << 20, all_replies: 256 << 20, cache: 128 << 20, all_caches: 2 << 30 }
    }
}

impl Limits {
    /// The manager's own cluster is trusted, and may be far larger than any member.
    pub(super) const LOCAL: Self =
        Self { replies: 1 << 30, all_replies: usize::MAX, cache: usize::MAX, all_caches: usize::MAX };
}

/// The large replies that are being read, from all the clusters that share these limits.
pub(super) struct Budget {
    limits: Mutex<Limits>,
    replies: Mutex<HashMap<u64, Counted>>,
    next_id: AtomicU64,
    cached: AtomicUsize,
}

struct Counted {
    cluster: u64,
    bytes: usize,
    revoked: CancellationToken,
}

impl Budget {
    pub(super) fn new(limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            limits: Mutex::new(limits),
            replies: Mutex::default(),
            next_id: AtomicU64::new(0),
            cached: AtomicUsize::new(0),
        })
    }

    pub(super) fn set(&self, limits: Limits) {
        *self.limits.lock() = limits;
    }

    pub(super) fn quota(self: &Arc<Self>) -> Arc<Quota> {
        Arc::new(Quota { budget: self.clone(), cluster: self.new_id(), cached: AtomicUsize::new(0) })
    }

    fn new_id(&self) -> u64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }
}

/// One cluster's share of a [`Budget`].
pub(crate) struct Quota {
    budget: Arc<Budget>,
    cluster: u64,
    cached: AtomicUsize,
}

impl Quota {
    pub(super) fn reserve(self: &Arc<Self>) -> Reservation {
        Reservation { quota: self.clone(), counted: None }
    }

    /// Notes that a store has gone from `before` bytes to `after`.
    pub(crate) fn note_cached(&self, before: usize, after: usize) {
        for total in [&self.cached, &self.budget.cached] {
            total.fetch_add(after.wrapping_sub(before), Ordering::Relaxed);
        }
    }

    pub(crate) fn cache_limit(&self) -> usize {
        let limits = *self.budget.limits.lock();
        let is_over_budget = self.budget.cached.load(Ordering::Relaxed) >= limits.all_caches;
        if is_over_budget { limits.cache.min(GUARANTEED_CACHE_BYTES) } else { limits.cache }
    }

    pub(crate) fn is_cache_full(&self) -> bool {
        self.cached.load(Ordering::Relaxed) >= self.cache_limit()
    }

    pub(crate) fn cache_full_error(&self) -> Error {
        let limit = self.cache_limit() >> 20;
        Error::Invalid(format!(
            "its watched objects take more than the {limit} MiB that a member may; watch fewer"
        ))
    }
}

/// The memory of one reply.
pub(super) struct Reservation {
    quota: Arc<Quota>,
    /// The reply's ID in the budget, while the reply is large enough to be counted.
    counted: Option<(u64, CancellationToken)>,
}

impl Reservation {
    /// A token that is cancelled if this reply must make room for another.
    pub(super) fn revoked(&self) -> Option<&CancellationToken> {
        self.counted.as_ref().map(|(_, revoked)| revoked)
    }

    pub(super) fn resize(&mut self, bytes: usize) -> Result<(), Error> {
        let Quota { budget, cluster, .. } = &*self.quota;
        if bytes <= UNCOUNTED_BYTES {
            self.release();
            return Ok(());
        }
        let limits = *budget.limits.lock();
        let mut replies = budget.replies.lock();
        let (id, revoked) = self.counted.get_or_insert_with(|| (budget.new_id(), CancellationToken::new()));
        if revoked.is_cancelled() {
            return Err(reply_dropped());
        }
        replies.insert(*id, Counted { cluster: *cluster, bytes, revoked: revoked.clone() });
        let outcome = make_room(&mut replies, *cluster, limits);
        if outcome.is_err() {
            replies.remove(id);
        }
        outcome
    }

    pub(super) fn release(&mut self) {
        if let Some((id, _)) = self.counted.take() {
            self.quota.budget.replies.lock().remove(&id);
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.release();
    }
}

/// Drops the largest reply of a cluster that holds far more than its share. If there is no such cluster, the growing
/// reply fails instead, since the largest reply is the closest to finishing.
fn make_room(replies: &mut HashMap<u64, Counted>, growing: u64, limits: Limits) -> Result<(), Error> {
    let own: usize = replies.values().filter(|reply| reply.cluster == growing).map(|reply| reply.bytes).sum();
    if own > limits.replies {
        let limit = limits.replies >> 20;
        return Err(Error::Invalid(format!(
            "the API server's replies are larger than the limit of {limit} MiB"
        )));
    }
    while replies.values().map(|reply| reply.bytes).sum::<usize>() > limits.all_replies {
        let mut held = HashMap::<u64, usize>::new();
        replies.values().for_each(|reply| *held.entry(reply.cluster).or_default() += reply.bytes);
        let largest_user = held.into_iter().max_by_key(|(_, bytes)| *bytes);
        let largest_user =
            largest_user.filter(|(cluster, bytes)| *cluster != growing && *bytes > limits.replies / 8);
        let (cluster, _) = largest_user.ok_or_else(reply_dropped)?;
        let theirs = replies.iter().filter(|(_, reply)| reply.cluster == cluster);
        let largest = theirs.max_by_key(|(_, reply)| reply.bytes).map(|(id, _)| *id);
        largest.and_then(|id| replies.remove(&id)).ok_or_else(reply_dropped)?.revoked.cancel();
    }
    Ok(())
}

pub(super) fn reply_dropped() -> Error {
    Error::Unreachable("its reply was dropped, because too many large ones were arriving at once".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn holding(quota: &Arc<Quota>, bytes: usize) -> Result<Reservation, Error> {
        let mut reservation = quota.reserve();
        reservation.resize(bytes).map(|()| reservation)
    }

    #[test]
    fn full_caches_leave_every_other_member_a_little() {
        let budget = Budget::new(Limits::default());
        let greedy = [(); 17].map(|()| budget.quota());
        greedy.iter().for_each(|quota| quota.note_cached(0, 127 * MIB));
        assert!(greedy[0].is_cache_full() && !budget.quota().is_cache_full());
        greedy[1].note_cached(127 * MIB, 0);
        assert!(!greedy[0].is_cache_full());
    }

    #[test]
    fn one_members_replies_count_together_until_they_are_dropped() {
        let quota = Budget::new(Limits::default()).quota();
        let first = holding(&quota, 40 * MIB).unwrap();
        assert!(matches!(holding(&quota, 40 * MIB), Err(Error::Invalid(_))));
        drop(first);
        assert!(holding(&quota, 64 * MIB).is_ok());
    }

    #[test]
    fn members_that_fill_the_budget_lose_their_replies_to_a_modest_one() {
        let budget = Budget::new(Limits::default());
        let greedy = [(); 4].map(|()| holding(&budget.quota(), 64 * MIB).unwrap());
        assert!(holding(&budget.quota(), MIB).is_ok());
        assert_eq!(greedy.iter().filter(|reply| reply.revoked().unwrap().is_cancelled()).count(), 1);
    }

    #[test]
    fn among_equals_the_replies_that_have_begun_finish_and_small_ones_always_pass() {
        let budget = Budget::new(Limits::default());
        let begun = [(); 128].map(|()| holding(&budget.quota(), 2 * MIB).unwrap());
        assert!(holding(&budget.quota(), MIB).is_err_and(|error| error.is_transient()));
        assert!(holding(&budget.quota(), UNCOUNTED_BYTES).is_ok());
        assert!(begun.iter().all(|reply| !reply.revoked().unwrap().is_cancelled()));
    }
}
