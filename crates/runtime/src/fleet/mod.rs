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
    observers::{Observer, Observing},
    replicas::Group,
};
use crate::{
    Cluster, Error,
    admission::{Admission, Slot},
    cluster::{Link, Trust},
};

/// The clusters that a [`Manager`](crate::Manager) works in besides its own. Clones share the set, which
/// may change before and while the manager runs.
///
/// Members come from [providers](crate::provider), or [join](Self::join) directly. Inside a reconciler, prefer
/// [`Context::members`](crate::Context::members) and [`Context::in_cluster`](crate::Context::in_cluster),
/// which wake it when the answer changes.
///
/// # Guarantees
///
/// - New credentials take effect in place. Caches, queues and running passes stay, the watches reconnect, and
///   every object is reconciled again. Another address, proxy, certificate authority or default namespace
///   counts as leaving and joining.
/// - Requests to a member that is [unreachable](crate::Health) fail at once.
/// - When a member leaves, its watches stop, its queued work and metric series are dropped, and its running
///   passes are cancelled. Its objects do not count as deleted.
#[derive(Clone)]
pub struct Fleet(Arc<Shared>);

struct Shared {
    local: Cluster,
    roster: watch::Sender<Arc<Roster>>,
    observers: Observers,
    tickets: AtomicU64,
    /// For connecting the members that providers find, and those among them that are needed first.
    joins: Admission,
    urgent_joins: Admission,
    replicas: watch::Sender<Replicas>,
    advertised: Mutex<String>,
    /// Whether a controller needs the members of other replicas too.
    needs_all: AtomicBool,
}

/// The fleet at one moment.
#[derive(Clone, Default)]
pub(crate) struct Roster {
    pub(crate) members: BTreeMap<Arc<str>, Member>,
    /// Providers that have yet to list their clusters, each with its last failure.
    unlisted: BTreeMap<Arc<str>, Option<Error>>,
}

/// The right to connect one member. It ends when the member is claimed again or leaves, so that a slow
/// attempt can neither bring a member back nor displace its replacement.
struct Claim {
    name: Arc<str>,
    ticket: u64,
}

const CONCURRENT_JOINS: usize = 64;
/// Long enough to build a client, and too short for a hung credential plugin to matter.
const CONNECTING: Duration = Duration::from_secs(1);

impl Fleet {
    pub(crate) fn new(local: Cluster) -> Self {
        Self(Arc::new(Shared {
            local,
            roster: watch::Sender::default(),
            observers: Observers::default(),
            tickets: AtomicU64::new(0),
            joins: Admission::new(CONCURRENT_JOINS),
            urgent_joins: Admission::new(CONCURRENT_JOINS),
            replicas: watch::Sender::default(),
            advertised: Mutex::default(),
            needs_all: AtomicBool::new(false),
        }))
    }

    /// Adds a member, or gives one a new configuration. Controllers start in it without waiting for an answer.
    ///
    /// `config` is trusted: it may run programs and read files.
    ///
    /// # Errors
    ///
    /// If the name is empty or belongs to a provider, or the credentials cannot be loaded. The set is then
    /// unchanged.
    pub async fn join(&self, name: &str, config: Config) -> Result<Cluster, Error> {
        let link = self.0.local.link_to(config, Trust::Full).await?;
        self.admit(&self.claim(name, None)?, link).ok_or_else(|| Error::UnknownCluster(name.to_owned()))
    }

    /// Removes a member that [joined](Self::join), and returns whether there was one.
    pub fn leave(&self, name: &str) -> bool {
        self.release(name, None)
    }

    /// A member, or for the empty name the local cluster.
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
        self.0.roster.borrow().members.get(name).cloned()
    }

    /// The members known so far, sorted by name.
    pub fn members(&self) -> Vec<Member> {
        self.roster().members.values().cloned().collect()
    }

    /// Reports every present member as having joined, and then every change.
    pub fn changes(&self) -> FleetChanges {
        FleetChanges::new(self)
    }

    /// Has a member connected ahead of the others that wait for their turn, as thousands do at start-up.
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
    pub(crate) fn observe(&self, member: Option<&str>, observer: Arc<dyn Observer>) -> Observing {
        self.0.observers.add(member, observer)
    }

    /// Whether every provider has listed its clusters, so that an absence means something.
    pub(crate) fn is_complete(&self) -> bool {
        self.0.roster.borrow().unlisted.is_empty()
    }

    pub(crate) fn may_have(&self, name: &str) -> bool {
        let roster = self.0.roster.borrow();
        name.is_empty() || roster.members.contains_key(name) || !roster.unlisted.is_empty()
    }

    /// Waits until the fleet is [complete](Self::is_complete), unless a provider is known to be failing.
    pub(crate) async fn complete(&self) -> Result<Arc<Roster>, Error> {
        let decided =
            |roster: &Roster| roster.unlisted.is_empty() || roster.unlisted.values().any(Option::is_some);
        let roster = self.wait_for(self.0.local.timeouts().catch_up, decided).await;
        match roster.unlisted.values().flatten().next() {
            Some(failure) => Err(failure.clone()),
            None if roster.unlisted.is_empty() => Ok(roster),
            None => Err(Error::Behind("the fleet's members".into())),
        }
    }

    /// As [`get`](Self::get), but it does not take a member that is still being found for a missing one.
    pub(crate) async fn find(&self, name: &str) -> Result<Cluster, Error> {
        if let Err(Error::UnknownCluster(_)) = self.get(name) {
            self.complete().await?;
        }
        if self.member(name).is_some_and(|member| !member.was_tried()) {
            self.need(name);
            self.connect_first(name);
            self.wait_for(CONNECTING, |roster| roster.members.get(name).is_none_or(Member::was_tried)).await;
        }
        self.get(name)
    }

    /// Thousands of handshakes at once would all time out.
    async fn turn_to_connect(&self, claim: &Claim) -> Slot<'_> {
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

    async fn wait_for(&self, patience: Duration, holds: impl Fn(&Roster) -> bool) -> Arc<Roster> {
        let mut roster = self.0.roster.subscribe();
        let _ = tokio::time::timeout(patience, roster.wait_for(|roster| holds(roster))).await;
        self.roster()
    }

    /// While someone holds this, the next edit copies every member.
    fn roster(&self) -> Arc<Roster> {
        self.0.roster.borrow().clone()
    }

    /// Applies `edit`, which returns whether it changed anything that others can see.
    fn edit(&self, member: Option<&str>, edit: impl FnOnce(&mut Roster) -> bool) -> bool {
        let changed = self.0.roster.send_if_modified(|roster| edit(Arc::make_mut(roster)));
        if changed {
            self.0.observers.tell(member);
        }
        changed
    }

    fn edit_claimed(&self, claim: &Claim, edit: impl FnOnce(&mut Member) -> bool) -> bool {
        self.edit(Some(&claim.name), |roster| {
            let Some(member) = roster.members.get_mut(&claim.name) else { return false };
            let changed = member.ticket == claim.ticket && member.is_wanted && edit(member);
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
        let claim = Claim { name: name.into(), ticket: self.0.tickets.fetch_add(1, Ordering::Relaxed) };
        let mut holder = None;
        self.edit(Some(name), |roster| {
            let new = !roster.members.contains_key(name);
            let member = roster.members.entry(claim.name.clone());
            let member = member.or_insert_with(|| Member::new(claim.name.clone(), provider.cloned()));
            let has_moved = self.review(member);
            if member.provider.as_ref() == provider {
                member.ticket = claim.ticket;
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

    /// `None` if the claim has ended.
    fn admit(&self, claim: &Claim, link: Link) -> Option<Cluster> {
        let (mut admitted, mut relinked) = (None, false);
        self.edit_claimed(claim, |member| {
            let cluster = match member.cluster.take() {
                Some(cluster) if cluster.is_served_by(&link) => {
                    tracing::info!(cluster = cluster.name(), "the cluster has new credentials");
                    cluster.relink(link);
                    relinked = true;
                    cluster
                }
                replaced => {
                    replaced.inspect(Cluster::close);
                    tracing::info!(cluster = &*claim.name, "the cluster joined");
                    self.0.local.sibling(&claim.name, link, self.on_health_change(&claim.name))
                }
            };
            (member.cluster, member.problem, admitted) = (Some(cluster.clone()), None, Some(cluster));
            true
        });
        // Outside the roster's lock, which a mapper that holds a store's may be waiting for.
        admitted.iter().filter(|_| relinked).for_each(Cluster::reconnect);
        admitted
    }

    fn on_health_change(&self, name: &Arc<str>) -> Box<dyn Fn() + Send + Sync> {
        let (fleet, name) = (Arc::downgrade(&self.0), name.clone());
        Box::new(move || {
            if let Some(fleet) = fleet.upgrade().map(Self) {
                let revise = |member: &mut Member| member.revision += 1;
                fleet.edit(Some(&name), |roster| roster.members.get_mut(&name).map(revise).is_some());
            }
        })
    }

    fn label(&self, name: &str, provider: &Arc<str>, labels: BTreeMap<String, String>) {
        let differs =
            |member: &Member| member.provider.as_ref() == Some(provider) && *member.labels != labels;
        if self.member(name).as_ref().is_some_and(differs) {
            let relabel = |member: &mut Member| {
                member.labels = Arc::new(labels);
                member.revision += 1;
            };
            self.edit(Some(name), |roster| roster.members.get_mut(name).map(relabel).is_some());
        }
    }

    /// Notes why the member's newest configuration is not in use. Returns whether that is news.
    fn refuse(&self, claim: &Claim, problem: &Error) -> bool {
        self.edit_claimed(claim, |member| {
            member
                .problem
                .replace(problem.clone())
                .is_none_or(|known| known.to_string() != problem.to_string())
        })
    }

    fn release(&self, name: &str, provider: Option<&Arc<str>>) -> bool {
        self.edit(Some(name), |roster| {
            let held = roster.members.get(name).is_some_and(|member| member.provider.as_ref() == provider);
            if held && let Some(cluster) = roster.members.remove(name).and_then(|member| member.cluster) {
                tracing::info!(cluster = name, "the cluster left");
                cluster.close();
            }
            held
        })
    }
}

impl fmt::Debug for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.roster().members.keys()).finish()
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
        assert!(fleet.admit(&earlier, link().await).is_none());
        assert!(fleet.admit(&later, link().await).is_some());
        fleet.leave("edge");
        assert!(fleet.admit(&later, link().await).is_none() && fleet.members().is_empty());
    }
}
