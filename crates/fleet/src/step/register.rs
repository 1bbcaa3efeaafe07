//! Gives each cluster one entry in the record, whatever its members are called.
//!
//! A cluster is known by its `kube-system`. Clones share that, so where several have the same one, their API servers
//! and addresses tell them apart.

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
    time::Duration,
};

use fairlead_api::fleet::{ClusterIdentity, ClusterRecord, MemberRef};
use fairlead_health::between;
use fairlead_runtime::names::fingerprint;

use super::{Inputs, Member, Reach};
use crate::record::{Clusters, stored_time};

/// How long the entry of a cluster without a member is kept.
pub(crate) const RETENTION: Duration = Duration::from_secs(30 * 24 * 3600);
/// How many of a cluster's other names are stored.
const MAX_ALIASES: usize = 5;
/// After an API server's restart, two members of its cluster report different instances until both are read again.
const IDENTITY_LAG: Duration = Duration::from_secs(120);

pub(super) fn update(clusters: &mut Clusters, inputs: &Inputs) {
    if !inputs.are_members_known {
        return;
    }
    // If several members lead to one cluster, the first in this order stands for it.
    let mut members: Vec<&Member> = inputs.members.values().collect();
    members.sort_by_cached_key(|member| {
        (!inputs.rules.selects(member), member.created_at, &member.object.name, &member.object.uid)
    });
    let primaries = primaries(&members);
    let mut aliases: HashMap<&str, Vec<&Member>> = HashMap::new();
    for member in &members {
        if let Some(primary) = primaries.get(&*member.object.uid) {
            aliases.entry(&primary.object.uid).or_default().push(member);
        }
    }
    members.retain(|member| !primaries.contains_key(&*member.object.uid));
    let mut matching = Matching::new(clusters, members);
    matching.run(&primaries, inputs);
    let Matching { members: unmatched, bound, .. } = matching;

    let by_name: HashMap<&str, &Member> =
        unmatched.iter().map(|member| (&*member.object.name, *member)).collect();
    let mut kept_aliases: HashSet<String> = HashSet::new();
    let mut bound = bound.into_iter();
    clusters.retain(|cluster| {
        let Some(member) = bound.next().flatten() else {
            return keep_without_member(cluster, &primaries, inputs);
        };
        let mut recorded = std::mem::take(&mut cluster.aliases);
        recorded.retain(|alias| {
            by_name.get(&**alias).is_some_and(|other| {
                !differs(cluster, other) && !are_different_clusters(member, other, inputs)
            })
        });
        cluster.aliases = recorded;
        kept_aliases.extend(cluster.aliases.iter().cloned());
        let others = aliases.get(&*member.object.uid).into_iter().flatten();
        cluster.aliases.extend(others.map(|other| other.object.name.clone()));
        cluster.aliases.sort();
        cluster.aliases.truncate(MAX_ALIASES);
        bind(cluster, member, inputs);
        true
    });

    let mut newcomers: Vec<&Member> = unmatched
        .into_iter()
        .filter(|member| inputs.can_plan() && inputs.rules.selects(member))
        .filter(|member| !kept_aliases.contains(&member.object.name))
        .collect();
    newcomers.sort_by_key(|member| (&member.object.name, &member.object.namespace));
    clusters.extend(newcomers.into_iter().map(|member| {
        let id = fingerprint(&[&member.object.uid, &inputs.now.to_string()]);
        let mut cluster = ClusterRecord { id, ..ClusterRecord::default() };
        bind(&mut cluster, member, inputs);
        cluster
    }));
}

/// Whether two members that led to one cluster have both been up for long enough to show that they no longer do.
fn are_different_clusters(first: &Member, second: &Member, inputs: &Inputs) -> bool {
    let Some((one, other)) = first.identity.as_ref().zip(second.identity.as_ref()) else { return false };
    let are_up = first.reach == Reach::Up && second.reach == Reach::Up;
    are_up && between(one.since.max(other.since), inputs.now) >= IDENTITY_LAG
}

/// Maps the UID of each member that leads to the same cluster as an earlier member to that earlier member.
fn primaries<'a>(members: &[&'a Member]) -> HashMap<&'a str, &'a Member> {
    let mut by_instance: HashMap<&str, &Member> = HashMap::new();
    let mut by_address: HashMap<(&str, &str), &Member> = HashMap::new();
    let mut primaries = HashMap::new();
    for member in members {
        let Some(identity) = &member.identity else { continue };
        let instance = identity.instance.as_deref();
        let address = identity.stored.system.as_deref().map(|system| (system, &*identity.stored.address));
        // One proxy may lead to several clones, so an address counts only where the API servers are unknown.
        let has_unknown_instance = |other: &&&Member| {
            instance.is_none() || other.identity.as_ref().is_some_and(|other| other.instance.is_none())
        };
        let earlier = instance
            .and_then(|instance| by_instance.get(instance))
            .or_else(|| by_address.get(&address?).filter(has_unknown_instance))
            .copied();
        primaries.extend(earlier.map(|earlier| (&*member.object.uid, earlier)));
        let primary = earlier.unwrap_or(member);
        if let Some(instance) = instance {
            by_instance.entry(instance).or_insert(primary);
        }
        if let Some(address) = address {
            by_address.entry(address).or_insert(primary);
        }
    }
    primaries
}

/// Pairs entries with members, by the best evidence first.
struct Matching<'a, 'b> {
    clusters: Vec<&'b ClusterRecord>,
    /// The member of each entry, in the same order.
    bound: Vec<Option<&'a Member>>,
    /// The members that have no entry yet.
    members: Vec<&'a Member>,
}

impl<'a, 'b> Matching<'a, 'b> {
    fn new(clusters: &'b Clusters, members: Vec<&'a Member>) -> Self {
        let clusters: Vec<_> = clusters.iter().collect();
        Self { bound: vec![None; clusters.len()], clusters, members }
    }

    fn run(&mut self, primaries: &HashMap<&str, &Member>, inputs: &'a Inputs) {
        let uid = |object: &MemberRef, _: Option<&ClusterIdentity>| Some(object.uid.clone());
        let name = |object: &MemberRef, _: Option<&ClusterIdentity>| {
            Some((object.kind, object.namespace.clone(), object.name.clone()))
        };
        let address = |_: &MemberRef, identity: Option<&ClusterIdentity>| {
            identity.map(|identity| (identity.system.clone(), identity.address.clone()))
        };
        let system = |_: &MemberRef, identity: Option<&ClusterIdentity>| identity?.system.clone();
        // An entry that was made for a member before it answered must not hide the cluster's real entry.
        let is_known = |cluster: &ClusterRecord| !is_blank(cluster);
        self.pair(uid, is_known);
        self.follow_aliases(primaries, inputs);
        self.pair_if_unique(address);
        self.pair(name, is_known);
        // Only `kube-system` is left to go by, so a clone that the rollout does not select must not get the entry.
        let is_selected = |member: &mut &Member| inputs.can_plan() && inputs.rules.selects(member);
        let others: Vec<&Member> = self.members.extract_if(.., |member| !is_selected(member)).collect();
        self.pair_if_unique(system);
        self.members.extend(others);
        self.pair(name, |_| true);
    }

    /// As [`pair`](Self::pair), for a key that clones may share. The key counts only if exactly one entry has it.
    fn pair_if_unique<K: Eq + Hash>(
        &mut self,
        key: impl Fn(&MemberRef, Option<&ClusterIdentity>) -> Option<K>,
    ) {
        let mut entries: HashMap<K, usize> = HashMap::new();
        for key in self.clusters.iter().filter_map(|cluster| key(&cluster.member, cluster.identity.as_ref()))
        {
            *entries.entry(key).or_default() += 1;
        }
        self.pair(
            |object, identity| key(object, identity).filter(|key| entries.get(key) == Some(&1)),
            |_| true,
        );
    }

    /// Pairs the free entries and members that have the same key, unless their clusters are known to differ.
    fn pair<K: Eq + Hash>(
        &mut self,
        key: impl Fn(&MemberRef, Option<&ClusterIdentity>) -> Option<K>,
        is_eligible: impl Fn(&ClusterRecord) -> bool,
    ) {
        let mut free: HashMap<K, Vec<usize>> = HashMap::new();
        for (index, cluster) in self.clusters.iter().enumerate() {
            if self.bound[index].is_none()
                && is_eligible(cluster)
                && let Some(key) = key(&cluster.member, cluster.identity.as_ref())
            {
                free.entry(key).or_default().push(index);
            }
        }
        if free.is_empty() {
            return;
        }
        self.members.retain(|member| {
            let identity = member.identity.as_ref().map(|identity| &identity.stored);
            let Some(indexes) = key(&member.object, identity).and_then(|key| free.get_mut(&key)) else {
                return true;
            };
            // Of the entries that one member has had, the one that it has now comes first.
            indexes.sort_by_key(|index| self.clusters[*index].has_left());
            let found = indexes.iter().position(|index| !differs(self.clusters[*index], member));
            let Some(position) = found else { return true };
            self.bound[indexes.remove(position)] = Some(member);
            false
        });
    }

    /// Gives the primary member an entry whose own member has turned out to be an alias. If the primary has an entry
    /// too, the alias keeps its own until no write is pending in it.
    fn follow_aliases(&mut self, primaries: &HashMap<&str, &Member>, inputs: &'a Inputs) {
        for (index, cluster) in self.clusters.iter().enumerate() {
            let Some(primary) = primaries.get(&*cluster.member.uid) else { continue };
            if self.bound[index].is_some() || is_blank(cluster) || differs(cluster, primary) {
                continue;
            }
            match self.members.iter().position(|member| member.object.uid == primary.object.uid) {
                Some(position) => self.bound[index] = Some(self.members.remove(position)),
                None if has_pending(cluster) => self.bound[index] = inputs.members.get(&cluster.member.uid),
                None => {}
            }
        }
    }
}

fn is_blank(cluster: &ClusterRecord) -> bool {
    cluster.identity.is_none() && cluster.fields.is_empty()
}

fn has_pending(cluster: &ClusterRecord) -> bool {
    cluster.fields.iter().any(|field| field.pending.is_some())
}

/// Whether the member is known to lead to another cluster than the entry's.
fn differs(cluster: &ClusterRecord, member: &Member) -> bool {
    let recorded = cluster.identity.as_ref().and_then(|identity| identity.system.as_ref());
    let present = member.identity.as_ref().and_then(|identity| identity.stored.system.as_ref());
    recorded.zip(present).is_some_and(|(recorded, present)| recorded != present)
}

fn bind(cluster: &mut ClusterRecord, member: &Member, inputs: &Inputs) {
    cluster.left_at = None;
    cluster.member.clone_from(&member.object);
    if let Some(identity) = &member.identity {
        let recorded = cluster.identity.take().and_then(|recorded| recorded.system);
        let system = identity.stored.system.clone().or(recorded);
        cluster.identity = Some(ClusterIdentity { system, address: identity.stored.address.clone() });
    }
    if inputs.can_plan() {
        cluster.deselected = !inputs.rules.selects(member);
    }
}

/// Returns whether the entry is still of use.
fn keep_without_member(
    cluster: &mut ClusterRecord,
    primaries: &HashMap<&str, &Member>,
    inputs: &Inputs,
) -> bool {
    let is_duplicate = primaries.get(&*cluster.member.uid).is_some_and(|primary| !differs(cluster, primary));
    let is_blank = is_blank(cluster);
    let left_at = cluster.left_at.get_or_insert(stored_time(inputs.now));
    !is_duplicate && !is_blank && between(left_at.0, inputs.now) < RETENTION
}
