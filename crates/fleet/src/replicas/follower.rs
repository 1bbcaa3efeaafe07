//! A follower's end of its link to the leader.

use std::{
    collections::{HashMap, HashSet},
    io,
    sync::Arc,
    time::Duration,
};

use fairlead_runtime::{Context, Controller, Failure, Key, Next, Replica};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use super::{
    REDIAL,
    link::{self, LinkEnd, Report, TaskName, ToFollower, ToLeader},
};
use crate::{
    Role,
    members::{self, Id, KINDS, MemberState},
    peers::Purpose,
};

/// A change of a member's identity, labels or latency triggers no report, so reports are also periodic.
const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// Each report goes through every member, and thousands change at start-up.
const REPORT_SPACING: Duration = Duration::from_millis(250);
/// Latencies are rounded down to this, or each probe would change the report.
const LATENCY_STEP: Duration = Duration::from_millis(100);

/// By the member's name in the fleet.
type Reports = Arc<HashMap<String, Arc<Report>>>;

#[derive(Default)]
pub(crate) struct Following {
    /// Cancelled once this replica leads, and has no task left from another leader.
    has_ended: CancellationToken,
    /// When the tasks were last known to be the leader's latest. `None` while there is no link, and so no task.
    as_of: watch::Sender<Option<Timestamp>>,
    outbox: Mutex<Outbox>,
    send_signal: Notify,
}

#[derive(Default)]
struct Outbox {
    reports: Reports,
    /// When `reports` was last updated. It grows old while the controllers are stopping, since no further pass begins.
    reported_at: Timestamp,
    has_unconnected_members: bool,
    observed: HashSet<TaskName>,
}

struct FollowerEnd<'a> {
    role: &'a Role,
    /// What the leader has been told.
    sent: Mutex<Reports>,
}

impl Following {
    pub(crate) fn new(is_sharded: bool) -> Self {
        let following = Self::default();
        if !is_sharded {
            following.has_ended.cancel();
        }
        following
    }

    pub(crate) fn is_active(&self) -> bool {
        !self.has_ended.is_cancelled()
    }

    pub(crate) async fn wait_until_leader(&self) {
        self.has_ended.cancelled().await;
    }

    /// Waits while the link is so far behind that the leader may have paused or replaced the tasks.
    pub(crate) async fn wait_while_outdated(&self) {
        let _ = self.as_of.subscribe().wait_for(|as_of| as_of.is_none_or(link::is_recent)).await;
    }

    /// Queues the task's latest observation for the leader.
    pub(crate) fn send(&self, rollout: &Key, member: &str) {
        self.outbox.lock().observed.insert(TaskName::new(rollout, member));
        self.send_signal.notify_one();
    }
}

/// Follows whichever replica leads, until this one does.
pub(super) async fn follow(role: Arc<Role>) {
    let mut reported = None;
    loop {
        let replicas = role.fleet.replicas();
        if replicas.is_sharded() && replicas.works_in("") {
            return role.following.has_ended.cancel();
        }
        let Some(leader) = replicas.other_leader() else {
            role.fleet.replicas_after(&replicas).await;
            continue;
        };
        let ended = tokio::select! {
            error = follow_one(&role, leader) => Some(error.to_string()),
            () = wait_until_replaced(&role, leader) => None,
        };
        let members: HashSet<String> =
            role.tasks.lock().values().flat_map(|tasks| tasks.members()).map(str::to_owned).collect();
        members.iter().for_each(|member| clear_tasks(&role, member));
        if role.following.as_of.send_replace(None).is_some() {
            reported = None;
        }
        if let Some(error) = ended {
            if reported.as_ref() != Some(&error) {
                tracing::warn!(leader = leader.identity(), error, "there is no link to the leader; retrying");
                reported = Some(error);
            }
            sleep(REDIAL).await;
        }
    }
}

async fn follow_one(role: &Role, leader: &Replica) -> io::Error {
    let now = Timestamp::now();
    match role.peers.dial(leader, &Purpose::Follow(now)).await {
        Ok(stream) => {
            tracing::info!(leader = leader.identity(), "linked to the leader");
            role.following.as_of.send_replace(Some(now));
            link::run(stream, &FollowerEnd { role, sent: Mutex::default() }).await
        }
        Err(error) => error,
    }
}

async fn wait_until_replaced(role: &Role, leader: &Replica) {
    let mut replicas = role.fleet.replicas();
    while replicas.other_leader().map(Replica::identity) == Some(leader.identity()) {
        replicas = role.fleet.replicas_after(&replicas).await;
    }
}

fn clear_tasks(role: &Role, member: &str) {
    let rollouts = role
        .tasks
        .lock()
        .iter()
        .filter(|(_, tasks)| tasks.has(member))
        .map(|(key, _)| key.clone())
        .collect::<Vec<_>>();
    rollouts.iter().for_each(|rollout| role.set_task(rollout, member, None));
}

impl LinkEnd for FollowerEnd<'_> {
    type Sends = ToLeader;
    type Receives = ToFollower;

    fn send_signal(&self) -> &Notify {
        &self.role.following.send_signal
    }

    fn next_batch(&self) -> Vec<ToLeader> {
        let mut outbox = self.role.following.outbox.lock();
        let reports = outbox.reports.clone();
        let observed = std::mem::take(&mut outbox.observed);
        let is_backlogged = !link::is_recent(outbox.reported_at)
            || outbox.has_unconnected_members
            || self.role.task_queue.is_full();
        drop(outbox);

        let mut batch = vec![ToLeader::IsBacklogged(is_backlogged)];
        let sent = std::mem::replace(&mut *self.sent.lock(), reports.clone());
        if !Arc::ptr_eq(&sent, &reports) {
            for member in sent.keys().filter(|member| !reports.contains_key(*member)) {
                clear_tasks(self.role, member);
                batch.push(ToLeader::Member(member.clone(), None));
            }
            let changed = reports.iter().filter(|(member, report)| sent.get(*member) != Some(report));
            batch.extend(
                changed.map(|(member, report)| ToLeader::Member(member.clone(), Some(report.clone()))),
            );
        }
        let all = self.role.tasks.lock();
        batch.extend(observed.into_iter().filter_map(|name| {
            let observation = all.get(&name.rollout())?.observation(&name.member)?;
            Some(ToLeader::Observed(name, observation))
        }));
        batch
    }

    fn receive(&self, message: ToFollower) {
        match message {
            ToFollower::Clear(member) => clear_tasks(self.role, &member),
            ToFollower::Task(name, task) => {
                let is_own = self.sent.lock().contains_key(&name.member);
                self.role.set_task(
                    &name.rollout(),
                    &name.member,
                    task.filter(|_| is_own).map(Arc::unwrap_or_clone),
                );
            }
        }
    }

    fn note_as_of(&self, time: Timestamp) {
        self.role.following.as_of.send_replace(Some(time));
    }
}

pub(super) fn controller(role: &Arc<Role>) -> Controller {
    let role = role.clone();
    let builder = Controller::of_keys("fleet-follower").on_every_replica();
    builder.handle().enqueue(());
    builder.reconcile(move |(), context| report(role.clone(), context))
}

/// Updates the reports on this replica's members, which the link sends to the leader.
async fn report(role: Arc<Role>, context: Context<()>) -> Result<Next, Failure> {
    let following = &role.following;
    if !following.is_active() {
        *following.outbox.lock() = Outbox::default();
        return Ok(Next::on_change());
    }
    context.wake_after(REPORT_INTERVAL);
    // A member that has moved must be given up, even while the members cannot be listed.
    let replicas = role.fleet.replicas();
    let mut reports = HashMap::clone(&following.outbox.lock().reports);
    reports.retain(|member, _| replicas.works_in(member));
    let mut has_unconnected_members = false;
    for kind in KINDS {
        let Ok(reader) = members::follow_all(kind, members::info_view, &context).await else { continue };
        reports.retain(|member, _| Id::parse(member).is_none_or(|id| id.kind != kind));
        for info in reader.into_iter().flat_map(|reader| reader.list(None).items).flatten() {
            if !replicas.works_in(&info.fleet_name) {
                continue;
            }
            let member = role.fleet.member(&info.fleet_name);
            has_unconnected_members |= member.as_ref().is_some_and(|member| !member.was_tried());
            let mut state = MemberState::observe(&info, member.as_ref(), &role);
            state.latency = LATENCY_STEP * (state.latency.div_duration_f32(LATENCY_STEP) as u32);
            reports.insert(info.fleet_name.clone(), Arc::new(Report { uid: info.object.uid.clone(), state }));
        }
    }
    {
        let mut outbox = following.outbox.lock();
        outbox.reports = Arc::new(reports);
        outbox.reported_at = Timestamp::now();
        outbox.has_unconnected_members = has_unconnected_members;
    }
    following.send_signal.notify_one();
    sleep(REPORT_SPACING).await;
    Ok(Next::on_change())
}
