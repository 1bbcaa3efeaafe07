//! The set of clusters that a manager works in.

mod changes;
mod member;
mod observers;
pub mod provider;
mod replicas;
mod sharing;

use std::{
    collections::BTreeMap,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use kube::Config;
use parking_lot::Mutex;
use tokio::sync::watch;

use self::observers::Observers;
pub use self::{
    changes::{FleetChange, FleetChanges},
    member::Member,
    replicas::{Replica, Replicas},
};
pub(crate) use self::{
    observers::{Observer, ObserverGuard},
    replicas::Group,
};
use crate::{
    Cluster, Error,
    cluster::{Link, Trust},
    slots::{Slot, Slots},
};

/// The clusters that a [`Manager`](crate::Manager) works in besides its own. Clones share the set, which
/// may change before and while the manager runs.
///
/// Members come from [providers](crate::provider), or [join](Self::join) directly. Inside a reconciler, prefer
/// [`Context::members`](crate::Context::members) and [`Context::in_cluster`](crate::Context::in_cluster), which wake
/// the reconciler when their result changes.
///
/// # Guarantees
///
/// - New credentials take effect in place. Caches, queues and running passes stay, the watches reconnect, and every
///   object is reconciled again. A change of address, proxy, certificate authority or default namespace counts as
///   leaving and joining.
/// - Requests to a member that is [unreachable](crate::Health) fail at once.
/// - When a member leaves, its watches stop, its queued work and metric series are dropped, and its running
///   passes are cancelled. Its objects do not count as deleted.
#[derive(Clone)]
pub struct Fleet(Arc<Shared>);

struct Shared {
    local: Cluster,
    member_list: watch::Sender<Arc<MemberList>>,
    observers: Observers,
    next_claim_id: AtomicU64,
    /// Limit how many members connect at once. Members that are needed first have their own slots.
    joins: Slots,
    urgent_joins: Slots,
    replicas: watch::Sender<Replicas>,
    advertised: Mutex<String>,
    /// Whether a controller needs the members of other replicas too.
    needs_all: AtomicBool,
}

/// The fleet at one moment.
#[derive(Clone, Default)]
pub(crate) struct MemberList {
    pub(crate) members: BTreeMap<Arc<str>, Member>,
    /// Providers that have yet to list their clusters, each with its last failure.
    unlisted: BTreeMap<Arc<str>, Option<Error>>,
}

/// The right to connect one member. It ends when the member is claimed again or leaves, so that a slow
/// attempt can neither bring a member back nor displace its replacement.
struct Claim {
    name: Arc<str>,
    claim_id: u64,
}

const CONCURRENT_JOINS: usize = 64;
/// How long a pass waits for a member that is connecting. This is enough to build a client, and short enough that a
/// hung credential plugin does not matter.
const CONNECT_WAIT: Duration = Duration::from_secs(1);

impl Fleet {
    pub(crate) fn new(local: Cluster) -> Self {
        Self(Arc::new(Shared {
            local,
            member_list: watch::Sender::default(),
            observers: Observers::default(),
            next_claim_id: AtomicU64::new(0),
            joins: Slots::new(CONCURRENT_JOINS),
            urgent_joins: Slots::new(CONCURRENT_JOINS),
            replicas: watch::Sender::default(),
            advertised: Mutex::default(),
            needs_all: AtomicBool::new(false),
        }))
    }

    /// Adds a member, or gives one a new configuration. Controllers start in the member without waiting for its API
    /// server to answer.
    ///
    /// `config` is trusted: it may run programs and read files.
    ///
    /// # Errors
    ///
    /// If the name is empty or belongs to a provider, or the credentials cannot be loaded. The fleet is then unchanged.
    pub async fn join(&self, name: &str, config: Config) -> Result<Cluster, Error> {
        let link = self.0.local.link_to(config, Trust::Full).await?;
        self.set_link(&self.claim(name, None)?, link).ok_or_else(|| Error::UnknownCluster(name.to_owned()))
    }

    /// Removes a member that [joined](Self::join), and returns whether such a member existed.
    pub fn leave(&self, name: &str) -> bool {
        self.release(name, None)
    }

    /// The cluster of the named member. The empty name means the local cluster.
    ///
    /// # Errors
    ///
    /// [`Error::UnknownCluster`], or the reason that the member has no connection.
    pub fn get(&self, name: &str) -> Result<Cluster, Error> {
        if name.is_empty() {
            return Ok(self.0.local.clone());
        }
        self.member(name).ok_or_else(|| Error::UnknownCluster(name.to_owned()))?.cluster()
    }

    /// One member, whether or not it could be connected.
    pub fn member(&self, name: &str) -> Option<Member> {
        self.0.member_list.borrow().members.get(name).cloned()
    }

    /// The members known so far, sorted by name.
    pub fn members(&self) -> Vec<Member> {
        self.member_list().members.values().cloned().collect()
    }

    /// Reports every present member as having joined, and then every change.
    pub fn changes(&self) -> FleetChanges {
        FleetChanges::new(self)
    }

    /// Connects this member ahead of the others that are waiting. At start-up there may be thousands.
    pub fn connect_first(&self, name: &str) {
        if let Some(member) = self.member(name).filter(|member| !member.was_tried()) {
            member.signals.is_urgent.notify_one();
        }
    }

    /// The manager's own cluster.
    pub fn local(&self) -> &Cluster {
        &self.0.local
    }

    /// `None` follows every member.
    pub(crate) fn observe(&self, member: Option<&str>, observer: Arc<dyn Observer>) -> ObserverGuard {
        self.0.observers.add(member, observer)
    }

    /// Whether every provider has listed its clusters, so that a missing member really does not exist.
    pub(crate) fn is_complete(&self) -> bool {
        self.0.member_list.borrow().unlisted.is_empty()
    }

    /// Whether the cluster is in the fleet, or a provider may yet list it.
    pub(crate) fn may_have(&self, name: &str) -> bool {
        let member_list = self.0.member_list.borrow();
        name.is_empty() || member_list.members.contains_key(name) || !member_list.unlisted.is_empty()
    }

    /// Waits until the fleet is [complete](Self::is_complete), unless a provider is known to be failing.
    pub(crate) async fn wait_until_complete(&self) -> Result<Arc<MemberList>, Error> {
        let decided = |member_list: &MemberList| {
            member_list.unlisted.is_empty() || member_list.unlisted.values().any(Option::is_some)
        };
        let member_list = self.wait_for(self.0.local.timeouts().catch_up, decided).await;
        match member_list.unlisted.values().flatten().next() {
            Some(failure) => Err(failure.clone()),
            None if member_list.unlisted.is_empty() => Ok(member_list),
            None => Err(Error::Behind("the fleet's members".into())),
        }
    }

    /// As [`get`](Self::get), but waits for a member that is still being listed or connected.
    pub(crate) async fn get_or_wait(&self, name: &str) -> Result<Cluster, Error> {
        if let Err(Error::UnknownCluster(_)) = self.get(name) {
            self.wait_until_complete().await?;
        }
        if self.member(name).is_some_and(|member| !member.was_tried()) {
            self.keep_connected(name);
            self.connect_first(name);
            self.wait_for(CONNECT_WAIT, |member_list| {
                member_list.members.get(name).is_none_or(Member::was_tried)
            })
            .await;
        }
        self.get(name)
    }

    /// Waits for a slot to connect in. Thousands of handshakes at once would all time out.
    async fn wait_for_connect_slot(&self, claim: &Claim) -> Slot<'_> {
        let signals = self.member(&claim.name).map(|member| member.signals).unwrap_or_default();
        let urgent = async {
            signals.is_urgent.notified().await;
            self.0.urgent_joins.slot().await
        };
        tokio::select! {
            slot = self.0.joins.slot() => slot,
            slot = urgent => slot,
        }
    }

    async fn wait_for(
        &self,
        time_limit: Duration,
        condition: impl Fn(&MemberList) -> bool,
    ) -> Arc<MemberList> {
        let mut member_list = self.0.member_list.subscribe();
        let _ = tokio::time::timeout(time_limit, member_list.wait_for(|member_list| condition(member_list)))
            .await;
        self.member_list()
    }

    /// A snapshot of the members. While one is held, the next edit has to copy every member.
    fn member_list(&self) -> Arc<MemberList> {
        self.0.member_list.borrow().clone()
    }

    /// Applies `edit`, which returns whether it changed anything that others can see.
    fn edit(&self, member: Option<&str>, edit: impl FnOnce(&mut MemberList) -> bool) -> bool {
        let changed = self.0.member_list.send_if_modified(|member_list| edit(Arc::make_mut(member_list)));
        if changed {
            self.0.observers.notify(member);
        }
        changed
    }

    fn edit_claimed(&self, claim: &Claim, edit: impl FnOnce(&mut Member) -> bool) -> bool {
        self.edit(Some(&claim.name), |member_list| {
            let Some(member) = member_list.members.get_mut(&claim.name) else { return false };
            let changed = member.claim_id == claim.claim_id && member.is_wanted && edit(member);
            member.revision += u64::from(changed);
            changed
        })
    }

    fn claim(&self, name: &str, provider: Option<&Arc<str>>) -> Result<Claim, Error> {
        if name.is_empty() {
            return Err(Error::Invalid(
                "a member needs a name, since the empty one means the local cluster".into(),
            ));
        }
        let claim =
            Claim { name: name.into(), claim_id: self.0.next_claim_id.fetch_add(1, Ordering::Relaxed) };
        let mut holder = None;
        self.edit(Some(name), |member_list| {
            let new = !member_list.members.contains_key(name);
            let member = member_list.members.entry(claim.name.clone());
            let member = member.or_insert_with(|| Member::new(claim.name.clone(), provider.cloned()));
            let has_moved = self.update_is_wanted(member);
            if member.provider.as_ref() == provider {
                member.claim_id = claim.claim_id;
            } else {
                holder = Some(member.provider.as_deref().unwrap_or("Fleet::join").to_owned());
            }
            new || has_moved
        });
        match holder {
            Some(holder) => Err(Error::Invalid(format!(
                "the name {name:?} already belongs to a cluster from {holder}; rename one, or set a prefix"
            ))),
            None => Ok(claim),
        }
    }

    /// Connects the member through `link`. Returns `None` if the claim has ended.
    fn set_link(&self, claim: &Claim, link: Link) -> Option<Cluster> {
        let mut connected = None;
        let mut relinked = false;
        self.edit_claimed(claim, |member| {
            let cluster = match member.cluster.take() {
                Some(cluster) if cluster.is_served_by(&link) => {
                    tracing::info!(cluster = cluster.name(), "the cluster has new credentials");
                    cluster.relink(link);
                    relinked = true;
                    cluster
                }
                replaced => {
                    if let Some(replaced) = replaced {
                        replaced.close();
                    }
                    tracing::info!(cluster = &*claim.name, "the cluster joined");
                    self.0.local.new_member(&claim.name, link, self.on_health_change(&claim.name))
                }
            };
            member.cluster = Some(cluster.clone());
            member.problem = None;
            connected = Some(cluster);
            true
        });
        // Reconnect outside the member list's lock. A mapper may be waiting for that lock while it holds a store's
        // lock.
        if relinked && let Some(cluster) = &connected {
            cluster.reconnect();
        }
        connected
    }

    fn on_health_change(&self, name: &Arc<str>) -> Box<dyn Fn() + Send + Sync> {
        let fleet = Arc::downgrade(&self.0);
        let name = name.clone();
        Box::new(move || {
            if let Some(fleet) = fleet.upgrade().map(Self) {
                let revise = |member: &mut Member| member.revision += 1;
                fleet.edit(Some(&name), |member_list| {
                    member_list.members.get_mut(&name).map(revise).is_some()
                });
            }
        })
    }

    fn set_labels(&self, name: &str, provider: &Arc<str>, labels: BTreeMap<String, String>) {
        let differs =
            |member: &Member| member.provider.as_ref() == Some(provider) && *member.labels != labels;
        if self.member(name).as_ref().is_some_and(differs) {
            let relabel = |member: &mut Member| {
                member.labels = Arc::new(labels);
                member.revision += 1;
            };
            self.edit(Some(name), |member_list| member_list.members.get_mut(name).map(relabel).is_some());
        }
    }

    /// Records why the member's newest configuration is not in use. Returns whether the reason changed.
    fn set_problem(&self, claim: &Claim, problem: &Error) -> bool {
        self.edit_claimed(claim, |member| {
            member
                .problem
                .replace(problem.clone())
                .is_none_or(|known| known.to_string() != problem.to_string())
        })
    }

    fn release(&self, name: &str, provider: Option<&Arc<str>>) -> bool {
        self.edit(Some(name), |member_list| {
            let held =
                member_list.members.get(name).is_some_and(|member| member.provider.as_ref() == provider);
            if held && let Some(cluster) = member_list.members.remove(name).and_then(|member| member.cluster)
            {
                tracing::info!(cluster = name, "the cluster left");
                cluster.close();
            }
            held
        })
    }
}

impl fmt::Debug for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.member_list().members.keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Timeouts;

    #[tokio::test]
    async fn an_attempt_that_ends_late_neither_brings_a_member_back_nor_displaces_its_replacement() {
        let config = |port| Config::new(format!("http://127.0.0.1:{port}").parse().unwrap());
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let fleet = Fleet::new(Cluster::connect(config(port), Timeouts::default()).await.unwrap());
        let link = async || fleet.local().link_to(config(port), Trust::Full).await.unwrap();

        let [earlier, later] = [(); 2].map(|()| fleet.claim("edge", None).unwrap());
        assert!(fleet.set_link(&earlier, link().await).is_none());
        assert!(fleet.set_link(&later, link().await).is_some());
        fleet.leave("edge");
        assert!(fleet.set_link(&later, link().await).is_none() && fleet.members().is_empty());
    }
}
