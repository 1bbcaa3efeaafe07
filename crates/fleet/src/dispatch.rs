//! Takes each task to the queue that carries it out, on this replica or another, and each observation back.

use fairlead_runtime::Key;
use jiff::Timestamp;

use crate::{
    Role,
    members::Id,
    step::{ClusterTask, Goal, Observation},
    task_store::Change,
};

impl Role {
    /// Replaces a rollout's tasks, and queues each that has changed.
    pub(crate) fn dispatch_tasks(&self, rollout: &Key, tasks: Vec<ClusterTask>) {
        tasks.iter().for_each(|task| self.connect_if_urgent(task));
        let changes = self.tasks.lock().entry(rollout.clone()).or_default().replace(tasks, Timestamp::now());
        for (member, _) in changes.iter().filter(|(_, change)| *change == Change::NeedsPass) {
            self.run_task(rollout, member);
        }
        self.followers.send(rollout, changes.iter().map(|(member, _)| &**member));
    }

    /// Replaces one member's task on a follower.
    pub(crate) fn set_task(&self, rollout: &Key, member: &str, task: Option<ClusterTask>) {
        if let Some(task) = &task {
            self.connect_if_urgent(task);
        }
        let mut all = self.tasks.lock();
        let tasks = all.entry(rollout.clone()).or_default();
        let change = tasks.set(member, task, Timestamp::now());
        if tasks.len() == 0 {
            all.remove(rollout);
        }
        drop(all);
        if change == Some(Change::NeedsPass) {
            self.run_task(rollout, member);
        }
    }

    fn connect_if_urgent(&self, task: &ClusterTask) {
        if task.goal == Goal::Revert {
            self.fleet.connect_first(&Id::from(&task.member).fleet_name());
        }
    }

    /// Queues a pass in the member. A task that is gone needs one too, because that pass ends its watches.
    pub(crate) fn run_task(&self, rollout: &Key, member: &str) {
        if self.fleet.replicas().works_in(member) {
            self.targets.enqueue_in(member, Key::new(member, rollout.namespace(), rollout.name()));
        }
    }

    pub(crate) fn report_observation(&self, rollout: Key, member: &str, observation: Observation) {
        let is_failure = observation.is_failure();
        let has_changed = self
            .tasks
            .lock()
            .get_mut(&rollout)
            .is_some_and(|tasks| tasks.set_observation(member, observation));
        if self.following.is_active() {
            // The leader must hear even of an unchanged observation, or the earlier one would expire.
            return self.following.send(&rollout, member);
        }
        if has_changed {
            if is_failure {
                self.pacing.skip_wait(&rollout);
            }
            self.rollouts.enqueue(rollout);
        }
    }

    /// Wakes the rollouts after a member's state has changed.
    pub(crate) fn wake_for_members(&self) {
        self.probes.take_waiting().into_iter().for_each(|rollout| self.rollouts.enqueue(rollout));
    }
}
