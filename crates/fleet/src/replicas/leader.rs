//! The leader's end of the links.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use fairlead_runtime::{Key, Replicas};
use fairlead_tunnel::Stream;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::link::{self, LinkEnd, Report, TaskName, ToFollower, ToLeader};
use crate::{Role, members::MemberState, step::Reach};

/// A dead follower loses its members well within this time. A live follower without a link keeps them, so after this
/// time they count as unreachable and hold up no rollback.
const LINK_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Followers {
    links: Mutex<Vec<Arc<Link>>>,
    /// When each other replica last had a link, or else was first seen by this leader. By its identity.
    last_linked: Mutex<HashMap<String, Instant>>,
}

#[derive(Default)]
struct Link {
    replica: String,
    state: Mutex<LinkState>,
    send_signal: Notify,
    is_closed: CancellationToken,
}

#[derive(Default)]
struct LinkState {
    /// By the member's name in the fleet.
    members: HashMap<String, Arc<Report>>,
    is_backlogged: bool,
    as_of: Timestamp,
    /// The members whose tasks are all to be sent anew.
    restarted: HashSet<String>,
    changed: HashSet<TaskName>,
}

struct LeaderEnd<'a> {
    role: &'a Role,
    link: &'a Link,
}

impl Followers {
    /// The state of another replica's member, and whether that replica may be the cause of the member's silence.
    pub(crate) fn state_of(&self, member: &str, uid: &str, replicas: &Replicas) -> (MemberState, bool) {
        let links = self.links.lock();
        for link in links.iter() {
            let state = link.state.lock();
            if let Some(report) = state.members.get(member).filter(|report| report.uid == uid) {
                return (report.state.clone(), state.is_backlogged || !link::is_recent(state.as_of));
            }
        }
        let is_cut_off = |owner: &&str| {
            links.iter().all(|link| link.replica != *owner)
                && self.last_linked.lock().get(*owner).is_some_and(|last| last.elapsed() > LINK_TIMEOUT)
        };
        match replicas.other_owner(member).map(|owner| owner.identity()).filter(is_cut_off) {
            Some(owner) => {
                let host = owner.split('_').next().unwrap_or_default();
                let why = format!("its replica {host} has no link to the leader; see that replica's log");
                (MemberState::from_reach(Reach::Down(why)), false)
            }
            None => (MemberState::from_reach(Reach::Connecting), true),
        }
    }

    /// Queues the rollout's tasks in these members for the followers that own them.
    pub(crate) fn send<'a>(&self, rollout: &Key, members: impl Iterator<Item = &'a str> + Clone) {
        for link in self.links.lock().iter() {
            let mut state = link.state.lock();
            let LinkState { members: own, changed, .. } = &mut *state;
            let concerned = members.clone().filter(|member| own.contains_key(*member));
            changed.extend(concerned.map(|member| TaskName::new(rollout, member)));
            if !changed.is_empty() {
                link.send_signal.notify_one();
            }
        }
    }

    fn serves(&self, member: &str) -> bool {
        self.links.lock().iter().any(|link| link.state.lock().members.contains_key(member))
    }
}

/// Forgets what was observed in a member that has moved, and makes its new owner read it again. An observation can stay
/// valid for minutes, but only while its replica watches the member.
fn restart_tasks(role: &Role, member: &str) {
    let mut rollouts = Vec::new();
    for (rollout, tasks) in role.tasks.lock().iter_mut() {
        if tasks.restart(member) {
            rollouts.push(rollout.clone());
        }
    }
    for link in role.followers.links.lock().iter() {
        let mut state = link.state.lock();
        if state.members.contains_key(member) {
            state.restarted.insert(member.to_owned());
            link.send_signal.notify_one();
        }
    }
    for rollout in rollouts {
        role.run_task(&rollout, member);
        role.rollouts.enqueue(rollout);
    }
}

pub(super) fn note_replicas(role: &Role, replicas: &Replicas) {
    let followers = &role.followers;
    let mut last_linked = followers.last_linked.lock().clone();
    last_linked.retain(|known, _| replicas.others().any(|other| other.identity() == known));
    for other in replicas.others() {
        last_linked.entry(other.identity().to_owned()).or_insert_with(Instant::now);
    }
    for link in followers.links.lock().iter().filter(|link| !last_linked.contains_key(&link.replica)) {
        link.is_closed.cancel();
    }
    *followers.last_linked.lock() = last_linked;

    let observed: HashSet<String> =
        role.tasks.lock().values().flat_map(|tasks| tasks.observed_members()).map(str::to_owned).collect();
    for member in observed.iter().filter(|member| !replicas.works_in(member) && !followers.serves(member)) {
        restart_tasks(role, member);
    }
}

pub(super) async fn serve(role: &Role, replica: String, stream: Box<dyn Stream>) {
    let followers = &role.followers;
    let link = Arc::new(Link { replica: replica.clone(), ..Link::default() });
    {
        let mut links = followers.links.lock();
        links
            .iter()
            .filter(|earlier| earlier.replica == replica)
            .for_each(|earlier| earlier.is_closed.cancel());
        links.push(link.clone());
    }
    tracing::info!(replica, "a replica has linked to this leader");
    let end = LeaderEnd { role, link: &link };
    let error = link.is_closed.run_until_cancelled(link::run(stream, &end)).await;
    tracing::info!(replica, error = error.map(tracing::field::display), "a replica's link has ended");

    followers.last_linked.lock().entry(replica).and_modify(|last| *last = Instant::now());
    followers.links.lock().retain(|other| !Arc::ptr_eq(other, &link));
    let members = std::mem::take(&mut link.state.lock().members);
    members.keys().for_each(|member| restart_tasks(role, member));
    role.wake_for_members();
}

impl LinkEnd for LeaderEnd<'_> {
    type Sends = ToFollower;
    type Receives = ToLeader;

    fn send_signal(&self) -> &Notify {
        &self.link.send_signal
    }

    fn next_batch(&self) -> Vec<ToFollower> {
        let mut state = self.link.state.lock();
        let restarted = std::mem::take(&mut state.restarted);
        let mut changed = std::mem::take(&mut state.changed);
        drop(state);
        let all = self.role.tasks.lock();
        for member in &restarted {
            let rollouts = all.iter().filter(|(_, tasks)| tasks.has(member));
            changed.extend(rollouts.map(|(rollout, _)| TaskName::new(rollout, member)));
        }
        let with_task = |name: TaskName| {
            let task = all.get(&name.rollout()).and_then(|tasks| tasks.task(&name.member));
            ToFollower::Task(name, task.map(|(task, _)| task))
        };
        restarted.into_iter().map(ToFollower::Clear).chain(changed.into_iter().map(with_task)).collect()
    }

    fn receive(&self, message: ToLeader) {
        match message {
            ToLeader::Member(member, report) => {
                let is_present = report.is_some();
                let earlier = match report {
                    Some(report) => self.link.state.lock().members.insert(member.clone(), report),
                    None => self.link.state.lock().members.remove(&member),
                };
                if earlier.is_some() != is_present {
                    restart_tasks(self.role, &member);
                }
                self.role.wake_for_members();
            }
            ToLeader::Observed(name, observation) => {
                let is_its_member = self.link.state.lock().members.contains_key(&name.member);
                if is_its_member {
                    self.role.report_observation(
                        name.rollout(),
                        &name.member,
                        Arc::unwrap_or_clone(observation),
                    );
                }
            }
            ToLeader::IsBacklogged(is_backlogged) => self.link.state.lock().is_backlogged = is_backlogged,
        }
    }

    fn note_as_of(&self, time: Timestamp) {
        self.link.state.lock().as_of = time;
    }
}
