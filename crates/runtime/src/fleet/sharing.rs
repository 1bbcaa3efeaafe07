//! Keeps a fleet's connections to the members that this replica needs.

use std::sync::atomic::Ordering;

use super::{Fleet, Member, Replicas};

impl Fleet {
    /// The replicas that [share the members](crate::Manager::sharding).
    pub fn replicas(&self) -> Replicas {
        self.0.replicas.borrow().clone()
    }

    /// Waits until [`replicas`](Self::replicas) gives something other than `seen`, and returns that. Safe to cancel.
    pub async fn replicas_after(&self, seen: &Replicas) -> Replicas {
        let _ = self.0.replicas.subscribe().wait_for(|replicas| replicas != seen).await;
        self.replicas()
    }

    /// Puts a short text, such as an address, into this replica's Lease for the other replicas to
    /// [read](crate::Replica::advertised).
    pub fn advertise(&self, text: &str) {
        text.clone_into(&mut self.0.advertised.lock());
    }

    pub(crate) fn advertised(&self) -> String {
        self.0.advertised.lock().clone()
    }

    /// Connects and disconnects members to match `replicas`. The controllers must already have stopped in the members
    /// that move away.
    pub(crate) fn set_replicas(&self, replicas: Replicas) {
        let before = self.0.replicas.send_replace(replicas.clone());
        let mut has_moved = before.known() != replicas.known();
        self.edit(None, |member_list| {
            for member in member_list.members.values_mut() {
                has_moved |= before.works_in(member.name()) != replicas.works_in(member.name());
                self.update_is_wanted(member);
            }
            has_moved
        });
    }

    /// Keeps a member connected from now on, although another replica works in it.
    pub(crate) fn keep_connected(&self, name: &str) {
        if self.member(name).is_some_and(|member| !member.is_wanted) {
            self.edit(Some(name), |member_list| {
                let Some(member) = member_list.members.get_mut(name) else { return false };
                member.was_asked_for = true;
                self.update_is_wanted(member)
            });
        }
    }

    /// As `keep_connected`, for every present and future member.
    pub(crate) fn keep_all_connected(&self) {
        if !self.0.needs_all.swap(true, Ordering::Relaxed) {
            self.edit(None, |member_list| {
                let changes = member_list.members.values_mut().map(|member| self.update_is_wanted(member));
                changes.filter(|has_changed| *has_changed).count() > 0
            });
        }
    }

    /// Decides whether this replica needs the member, and connects or disconnects it. Returns whether that changed.
    pub(super) fn update_is_wanted(&self, member: &mut Member) -> bool {
        // A member that joined directly stays connected, because only a provider could reconnect it.
        let is_wanted = member.provider.is_none()
            || member.was_asked_for
            || self.0.needs_all.load(Ordering::Relaxed)
            || self.replicas().works_in(member.name());
        if is_wanted == member.is_wanted {
            return false;
        }
        member.is_wanted = is_wanted;
        member.revision += 1;
        member.problem = None;
        if let Some(cluster) = member.cluster.take() {
            tracing::info!(cluster = member.name(), "the cluster has moved to another replica");
            cluster.close();
        }
        member.signals.is_wanted_changed.notify_one();
        true
    }
}
