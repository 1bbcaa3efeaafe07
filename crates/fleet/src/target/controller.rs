//! Runs each task in its member's queue, when the process has room for it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use fairlead_api::fleet::{ClusterKind, FleetRollout};
use fairlead_runtime::{
    Backoff, Clusters, Context, Controller, ControllerBuilder, Error, Failure, Key, Keys, Next, View,
};
use kube::ResourceExt;
use tokio_util::sync::CancellationToken;

use super::{
    Connection,
    queue::Priority,
    reconcile::{self, TaskState},
};
use crate::{
    COMPONENT, Role,
    members::{self, Id, MemberInfo},
    step::{ClusterTask, Goal},
};

/// How soon to try again in a member whose identity has not been read yet.
const IDENTITY_RETRY: Duration = Duration::from_millis(500);

/// What the passes of one intent share.
#[derive(Default)]
pub(crate) struct SharedState {
    pub(crate) state: tokio::sync::Mutex<TaskState>,
    /// Cancelled once the task is gone, or replaced by one of another intent, which must not wait for a slow check.
    pub(crate) is_replaced: CancellationToken,
}

pub(crate) fn controller(builder: ControllerBuilder<Keys>, role: &Arc<Role>) -> Controller {
    let role = role.clone();
    // A member that is connected anew has an empty queue.
    let rollouts = View::<FleetRollout>::all().project(|rollout| (rollout.namespace(), rollout.name_any()));
    builder
        .in_clusters(Clusters::All)
        .watches_in(Clusters::Local, rollouts, |(namespace, name), cluster| {
            [cluster.key(namespace.as_deref(), name)]
        })
        .component(COMPONENT)
        // The workers wait in the `TaskQueue`, which limits how many run at once. An urgent task must always find a
        // free worker.
        .workers(usize::from(u16::MAX))
        .backoff(Backoff::doubling(Duration::from_millis(10), Duration::from_secs(2)))
        .reconcile(move |_, context| wait_and_run(role.clone(), context))
}

fn rollout_of(context: &Context) -> Key {
    Key::new("", context.key().namespace(), context.key().name())
}

fn task_of(role: &Role, context: &Context) -> Option<(Arc<ClusterTask>, Arc<SharedState>)> {
    role.tasks.lock().get(&rollout_of(context))?.task(context.key().cluster())
}

async fn wait_and_run(role: Arc<Role>, context: Context) -> Result<Next, Failure> {
    let Some((task, shared)) = task_of(&role, &context) else { return Ok(Next::on_change()) };
    let member = context.key().cluster();
    let is_urgent = role.tasks.lock().get(&rollout_of(&context)).is_some_and(|tasks| tasks.is_urgent(member));
    let priority = match task.goal {
        _ if is_urgent => Priority::Urgent,
        Goal::Release => Priority::Release,
        _ => Priority::Other,
    };
    let queued_at = Instant::now();
    let turn = role.task_queue.wait_for_turn(member, priority);
    // The task that replaces this one may be urgent.
    let Some((_permit, slot)) = shared.is_replaced.run_until_cancelled(turn).await else {
        return Ok(Next::after(Duration::ZERO));
    };
    // Boxed, so that a pass takes no memory while it waits.
    slot.run(Box::pin(run(&role, &context, queued_at.elapsed()))).await
}

async fn run(role: &Role, context: &Context, waited: Duration) -> Result<Next, Failure> {
    role.following.wait_while_outdated().await;
    // The task may have been held or changed during the wait.
    let Some((task, shared)) = task_of(role, context) else { return Ok(Next::on_change()) };
    if let Some(next) = wrong_cluster(&task, role, context).await? {
        return Ok(next);
    }
    let mut state = shared.state.lock().await;
    let connection = Connection::new(role, &task, context, &shared.is_replaced)?;
    let (observation, interval) = reconcile::observe(&connection, &task, &mut state, waited).await?;
    role.report_observation(rollout_of(context), context.key().cluster(), observation);
    Ok(Next::after(interval))
}

/// When to look again, if the connection may not be to the cluster that the task is for.
async fn wrong_cluster(task: &ClusterTask, role: &Role, context: &Context) -> Result<Option<Next>, Error> {
    if task.member.kind == ClusterKind::Hub {
        return Ok(None);
    }
    let is_usable =
        |info: &MemberInfo| info.object.uid == task.member.uid && info.is_ready && info.pause.is_none();
    if !members::matches_or_follow(&Id::from(&task.member), is_usable, &context.local()).await? {
        return Ok(Some(Next::on_change()));
    }
    let cluster = context.cluster();
    let Some(identity) = role.identities.get(cluster.name(), cluster.incarnation()) else {
        context.wake_on_member(cluster.name());
        if !cluster.health().is_healthy() {
            return Ok(Some(Next::on_change()));
        }
        // After a restart, the members' controller may have thousands of others to see to first.
        role.probes.get_or_start(cluster.name(), cluster.incarnation());
        return Ok(Some(Next::after(IDENTITY_RETRY)));
    };
    let is_same = identity.stored.system.as_ref().is_none_or(|system| Some(system) == task.system.as_ref());
    Ok((!is_same).then(|| Next::after(IDENTITY_RETRY)))
}
