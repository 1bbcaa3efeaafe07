//! Which replica works in which member. No I/O.

use std::{collections::BTreeSet, sync::Arc};

use sha2::{Digest, Sha256};

/// One of the processes that [share a fleet](crate::Manager::sharding).
#[derive(Clone, Debug, PartialEq)]
pub struct Replica {
    identity: String,
    advertised: String,
    /// The identities of the replicas to which this one has handed over their members.
    known: BTreeSet<String>,
    seed: u64,
}

/// The replicas that share a fleet, as this one last saw them. Without sharding there are none, and this process works
/// in every cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Replicas(Option<Arc<Group>>);

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Group {
    /// This replica's identity.
    pub(crate) own: String,
    /// The replicas whose Leases have not expired.
    pub(crate) live: Vec<Replica>,
    pub(crate) leader: Option<String>,
    /// Whether this replica has won the election. `leader` may name this replica a moment earlier.
    pub(crate) leads: bool,
    /// Whether the leader is a process without sharding, which works in every member itself.
    pub(crate) has_unsharded_leader: bool,
}

fn hash(text: &str) -> u64 {
    Sha256::digest(text).iter().take(8).fold(0, |hash, byte| hash << 8 | u64::from(*byte))
}

impl Replica {
    pub(crate) fn new(identity: String, advertised: String, known: BTreeSet<String>) -> Self {
        Self { seed: hash(&identity), identity, advertised, known }
    }

    /// The replica's host name, with a random suffix that is new at each start.
    pub fn identity(&self) -> &str {
        &self.identity
    }

    /// The text that the replica has [advertised](crate::Fleet::advertise).
    pub fn advertised(&self) -> &str {
        &self.advertised
    }

    /// Rendezvous hashing: a member goes to the replica that ranks it highest. Replicas of different releases must agree
    /// on this, so it can never change. The constants are those of SplitMix64.
    fn rank(&self, member: u64) -> (u64, &str) {
        let mut mixed = self.seed ^ member;
        mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31), &self.identity)
    }
}

impl Group {
    fn owner(&self, member: u64, counts: impl Fn(&Replica) -> bool) -> Option<&Replica> {
        self.live.iter().filter(|replica| counts(replica)).max_by_key(|replica| replica.rank(member))
    }

    /// Whether `other` may still be at work in a member, because it has not heard of this replica.
    fn is_kept_by(&self, other: &Replica, member: u64) -> bool {
        let is_known = |replica: &Replica| replica == other || other.known.contains(&replica.identity);
        other.identity != self.own
            && !other.known.contains(&self.own)
            && self.owner(member, is_known) == Some(other)
    }
}

impl From<Group> for Replicas {
    fn from(group: Group) -> Self {
        Self(Some(Arc::new(group)))
    }
}

impl Replicas {
    /// Whether this process works in the cluster now. The local cluster, whose name is empty, is the leader's.
    pub fn works_in(&self, cluster: &str) -> bool {
        let Some(group) = &self.0 else { return true };
        if cluster.is_empty() {
            return group.leads;
        }
        let member = hash(cluster);
        !group.has_unsharded_leader
            && group.owner(member, |_| true).is_some_and(|owner| owner.identity == group.own)
            && !group.live.iter().any(|other| group.is_kept_by(other, member))
    }

    /// The other replica that the member is assigned to. `None` if it is assigned to this replica.
    pub fn other_owner(&self, member: &str) -> Option<&Replica> {
        let group = self.0.as_ref()?;
        group.owner(hash(member), |_| true).filter(|owner| owner.identity != group.own)
    }

    /// The leader, if that is another replica.
    pub fn other_leader(&self) -> Option<&Replica> {
        let group = self.0.as_ref().filter(|group| !group.leads)?;
        self.others().find(|replica| Some(&replica.identity) == group.leader.as_ref())
    }

    /// Every replica but this one.
    pub fn others(&self) -> impl Iterator<Item = &Replica> {
        self.0.iter().flat_map(|group| group.live.iter().filter(|replica| replica.identity != group.own))
    }

    /// Whether this replica has no share for now, because it has yet to list the other replicas, or because the leader
    /// runs without sharding.
    pub fn is_standby(&self) -> bool {
        !self.are_listed() || self.0.as_ref().is_some_and(|group| group.has_unsharded_leader)
    }

    pub(crate) fn are_listed(&self) -> bool {
        self.0.as_ref().is_none_or(|group| group.live.iter().any(|replica| replica.identity == group.own))
    }

    /// Whether the manager is running with sharding.
    pub fn is_sharded(&self) -> bool {
        self.0.is_some()
    }

    /// The identities of the other replicas.
    pub(crate) fn known(&self) -> BTreeSet<String> {
        self.others().map(|replica| replica.identity.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The replicas as `own` sees them. Each item of `live` is a replica's one-letter name, and the replicas that it
    /// knows.
    fn view(own: char, live: &[(char, &str)]) -> Replicas {
        let replica = |(name, known): &(char, &str)| {
            Replica::new(name.to_string(), String::new(), known.chars().map(String::from).collect())
        };
        Group { own: own.into(), live: live.iter().map(replica).collect(), ..Group::default() }.into()
    }

    fn share(replicas: &Replicas, members: usize) -> BTreeSet<usize> {
        (0..members).filter(|number| replicas.works_in(&format!("edge-{number}"))).collect()
    }

    #[test]
    fn the_shares_are_even_and_a_new_replica_moves_only_its_own() {
        let three = [('a', "bc"), ('b', "ac"), ('c', "ab")];
        let four = [('a', "bcd"), ('b', "acd"), ('c', "abd"), ('d', "abc")];
        let taken = share(&view('d', &four), 3000);
        let mut all = 0;
        for own in ['a', 'b', 'c'] {
            let before = share(&view(own, &three), 3000);
            assert!((920..1080).contains(&before.len()), "{own} has {}", before.len());
            assert_eq!(share(&view(own, &four), 3000), &before - &taken);
            all += before.len();
        }
        assert!(all == 3000 && (680..820).contains(&taken.len()));
    }

    #[test]
    fn a_new_replica_gets_a_member_once_the_replica_that_had_it_has_let_go() {
        let settled = share(&view('c', &[('a', "bc"), ('b', "ac"), ('c', "ab")]), 300);
        let from_a = &settled & &share(&view('a', &[('a', "b"), ('b', "a")]), 300);
        assert_eq!(share(&view('c', &[('a', "b"), ('b', "a"), ('c', "ab")]), 300), BTreeSet::new());
        assert_eq!(share(&view('c', &[('a', "bc"), ('b', "a"), ('c', "ab")]), 300), from_a);
        assert!(!from_a.is_empty() && from_a != settled);
    }

    #[test]
    fn the_ranking_is_that_of_earlier_releases() {
        let share = share(&view('a', &[('a', "b"), ('b', "a")]), 16);
        assert_eq!(Vec::from_iter(share), [0, 1, 3, 4, 5, 7, 14, 15]);
    }

    /// The state of one replica, which publishes, lists and applies at its own pace.
    #[derive(Clone, Default)]
    struct Process {
        /// What its Lease says it knows. `None` before it starts and after it has ended.
        published: Option<String>,
        has_ended: bool,
        listed: Option<Replicas>,
        applied: Option<Replicas>,
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        #[test]
        fn no_two_replicas_work_in_one_member_however_their_steps_interleave(
            steps in prop::collection::vec((0..4usize, 0..40u8), 0..60),
        ) {
            let names = ['a', 'b', 'c', 'd'];
            let mut all = vec![Process::default(); names.len()];
            for (index, step) in steps {
                let leases = names.iter().zip(all.clone()).filter_map(|(name, other)| Some((*name, other.published?)));
                let leases = Vec::from_iter(leases);
                let process = &mut all[index];
                match step {
                    _ if process.has_ended => {}
                    0 => *process = Process { has_ended: true, ..Process::default() },
                    1..14 => {
                        let known = process.applied.iter().flat_map(Replicas::known);
                        process.published = Some(known.collect());
                    }
                    14..27 if process.published.is_some() => {
                        let live = Vec::from_iter(leases.iter().map(|(name, known)| (*name, &**known)));
                        process.listed = Some(view(names[index], &live));
                    }
                    _ => process.applied = process.listed.clone(),
                }
                let shares = all.iter().filter_map(|process| process.applied.as_ref()).map(|view| share(view, 12));
                let worked_in = Vec::from_iter(shares.flatten());
                prop_assert_eq!(BTreeSet::from_iter(&worked_in).len(), worked_in.len());
            }
        }
    }
}
