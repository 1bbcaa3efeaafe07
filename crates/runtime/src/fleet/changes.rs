use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::{Fleet, Member, MemberList, Observer, ObserverGuard};
use crate::Cluster;

/// With more unread names than this, the reader compares every member instead.
const MAX_UNREAD: usize = 50_000;

/// Something that happened to a [`Fleet`](crate::Fleet).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum FleetChange {
    /// A member got a client and a cache.
    Joined(Cluster),
    /// The member of this name has left, or is about to join again as a different cluster.
    Left(String),
    /// A member is new, or its credentials, labels, [health](Member::health) or [problem](Member::problem) changed.
    Updated(Member),
}

/// Follows a fleet. See [`Fleet::changes`](crate::Fleet::changes).
///
/// A slow reader blocks nothing: it gets only the net effect of the changes that it missed.
pub struct FleetChanges {
    member_list: watch::Receiver<Arc<MemberList>>,
    unread: Arc<Unread>,
    _observer: ObserverGuard,
    seen: HashMap<String, Seen>,
    pending: VecDeque<FleetChange>,
}

#[derive(Default)]
struct Unread {
    /// The members that have changed. `None` stands for all.
    names: Mutex<Option<BTreeSet<String>>>,
    has_grown: Notify,
}

impl Observer for Unread {
    fn changed(&self, member: Option<&str>) {
        match (&mut *self.names.lock(), member) {
            (Some(names), Some(member)) if names.len() < MAX_UNREAD => _ = names.insert(member.to_owned()),
            (names, _) => *names = None,
        }
        self.has_grown.notify_one();
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Seen {
    connection: Option<u64>,
    version: (u64, u64),
}

impl FleetChanges {
    pub(super) fn new(fleet: &Fleet) -> Self {
        let unread = Arc::<Unread>::default();
        unread.changed(None);
        Self {
            member_list: fleet.0.member_list.subscribe(),
            _observer: fleet.observe(None, unread.clone()),
            unread,
            seen: HashMap::new(),
            pending: VecDeque::new(),
        }
    }

    /// Waits for the next change, or returns `None` once the fleet has been dropped. Safe to cancel.
    pub async fn next(&mut self) -> Option<FleetChange> {
        while self.pending.is_empty() {
            tokio::select! {
                biased;
                () = self.unread.has_grown.notified() => {}
                _ = self.member_list.wait_for(|_| false) => return None,
            }
            self.catch_up();
        }
        self.pending.pop_front()
    }

    fn catch_up(&mut self) {
        let names = self.unread.names.lock().replace(BTreeSet::new());
        let member_list = self.member_list.borrow();
        let names = names.unwrap_or_else(|| {
            self.seen.keys().cloned().chain(member_list.members.keys().map(|name| name.to_string())).collect()
        });
        for name in names {
            let member = member_list.members.get(&*name);
            let now = member.map(|member| Seen {
                connection: member.cluster.as_ref().map(Cluster::incarnation),
                version: (member.claim_id, member.revision),
            });
            let before = match now {
                Some(now) => self.seen.insert(name.clone(), now),
                None => self.seen.remove(&name),
            };
            let old = before.and_then(|seen| seen.connection);
            let new = now.and_then(|seen| seen.connection);
            if old != new {
                self.pending.extend(old.map(|_| FleetChange::Left(name)));
                self.pending
                    .extend(member.and_then(|member| member.cluster.clone()).map(FleetChange::Joined));
            }
            if before != now {
                self.pending.extend(member.cloned().map(FleetChange::Updated));
            }
        }
    }
}
