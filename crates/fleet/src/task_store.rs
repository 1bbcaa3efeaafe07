//! Where the hub's controller leaves tasks, and the members' queues leave observations. It is all in memory.

use std::{collections::HashMap, sync::Arc};

use fairlead_api::fleet::{Target, Targets};
use jiff::Timestamp;

use crate::{
    members::Id,
    sharing::share_if_equal,
    step::{ClusterTask, Goal, Observation, Outcome, TargetState},
    target::SharedState,
};

/// The tasks of one rollout.
#[derive(Default)]
pub(crate) struct TaskStore {
    /// By the member's name in the fleet.
    entries: HashMap<String, TaskEntry>,
    /// Most members have the same fields, so their observations and records share one copy.
    latest_fields: Targets,
    latest_found: Vec<Arc<Target>>,
}

struct TaskEntry {
    task: Arc<ClusterTask>,
    observation: Option<Arc<Observation>>,
    state: OwnedState,
}

/// A task's state. Dropping it ends the pass's wait for its turn and its checks, so a check does not outlive the task
/// that asked for it. The pass's other reads and writes go on.
#[derive(Default)]
struct OwnedState(Arc<SharedState>);

impl Drop for OwnedState {
    fn drop(&mut self) {
        self.0.is_replaced.cancel();
    }
}

/// Whether the observation and the state of the earlier task still apply to the later one.
fn continues(earlier: &ClusterTask, later: &ClusterTask) -> bool {
    earlier.intent() == later.intent()
        && earlier.cluster == later.cluster
        && earlier.member.uid == later.member.uid
        && earlier.account == later.account
}

/// How a member's task has changed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Change {
    /// The task is new, changed or gone.
    NeedsPass,
    /// The task has only lost `may_write`, because the record now shows its write. The cluster has nothing new to do.
    NeedsNoPass,
}

impl TaskEntry {
    fn updated(known: Option<Self>, task: ClusterTask, now: Timestamp) -> (Self, Option<Change>) {
        match known.filter(|entry| continues(&entry.task, &task)) {
            Some(entry) if *entry.task == task => (entry, None),
            Some(entry) if entry.task.has_only_lost_its_write(&task) => {
                (Self { task: Arc::new(task), ..entry }, Some(Change::NeedsNoPass))
            }
            known => {
                let (observation, state) =
                    known.map(|entry| (entry.observation, entry.state)).unwrap_or_default();
                let observation = observation.map(|seen| if task.may_rest { seen } else { seen.woken(now) });
                (Self { task: Arc::new(task), observation, state }, Some(Change::NeedsPass))
            }
        }
    }
}

impl TaskStore {
    /// Replaces the tasks. Returns the members whose task has changed.
    pub(crate) fn replace(&mut self, tasks: Vec<ClusterTask>, now: Timestamp) -> Vec<(String, Change)> {
        let mut earlier = std::mem::take(&mut self.entries);
        self.entries.reserve(tasks.len());
        let mut changes = Vec::new();
        for task in tasks {
            let member = Id::from(&task.member).fleet_name();
            let (entry, change) = TaskEntry::updated(earlier.remove(&member), task, now);
            changes.extend(change.map(|change| (member.clone(), change)));
            self.entries.insert(member, entry);
        }
        changes.extend(earlier.into_keys().map(|member| (member, Change::NeedsPass)));
        changes
    }

    /// Replaces one member's task with one that has come from the leader.
    pub(crate) fn set(&mut self, member: &str, task: Option<ClusterTask>, now: Timestamp) -> Option<Change> {
        let known = self.entries.remove(member);
        let Some(mut task) = task else {
            return known.map(|_| Change::NeedsPass);
        };
        if let Some(neighbour) = known.as_ref().or(self.entries.values().next()) {
            task.share_parts_of(&neighbour.task);
        }
        let (entry, change) = TaskEntry::updated(known, task, now);
        self.entries.insert(member.to_owned(), entry);
        change
    }

    /// Forgets what was observed and remembered in a member. Returns whether it has a task.
    pub(crate) fn restart(&mut self, member: &str) -> bool {
        let Some(entry) = self.entries.get_mut(member) else { return false };
        entry.observation = None;
        entry.state = OwnedState::default();
        true
    }

    pub(crate) fn members(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    pub(crate) fn observed_members(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().filter(|(_, entry)| entry.observation.is_some()).map(|(member, _)| &**member)
    }

    pub(crate) fn observation(&self, member: &str) -> Option<Arc<Observation>> {
        self.entries.get(member)?.observation.clone()
    }

    /// By the ID of the cluster's entry.
    pub(crate) fn observations(&self) -> HashMap<String, Arc<Observation>> {
        let observed = |entry: &TaskEntry| Some((entry.task.cluster.clone(), entry.observation.clone()?));
        self.entries.values().filter_map(observed).collect()
    }

    /// The fields that the rollout's targets were last found to stand for in this member.
    pub(crate) fn fields(&self, member: &str) -> Option<&Targets> {
        match &self.entries.get(member)?.observation.as_ref()?.outcome {
            Outcome::Seen(target) => Some(&target.fields),
            _ => None,
        }
    }

    pub(crate) fn task(&self, member: &str) -> Option<(Arc<ClusterTask>, Arc<SharedState>)> {
        self.entries.get(member).map(|entry| (entry.task.clone(), entry.state.0.clone()))
    }

    pub(crate) fn has(&self, member: &str) -> bool {
        self.entries.contains_key(member)
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether the task is a revert, or a release that was not being polled. A watch has then fired, which may mean a
    /// failure.
    pub(crate) fn is_urgent(&self, member: &str) -> bool {
        self.entries.get(member).is_some_and(|entry| {
            entry.task.goal == Goal::Revert
                || entry
                    .observation
                    .as_ref()
                    .is_some_and(|seen| seen.is_resting && seen.task.goal == Goal::Release)
        })
    }

    /// Returns whether the hub's controller must take a step for this observation.
    pub(crate) fn set_observation(&mut self, member: &str, mut observation: Observation) -> bool {
        if let Outcome::Seen(target) = &mut observation.outcome {
            self.share_fields(target);
        }
        let Some(entry) =
            self.entries.get_mut(member).filter(|entry| continues(&observation.task, &entry.task))
        else {
            return false;
        };
        let is_known = |old: &Arc<Observation>| {
            old.outcome == observation.outcome
                && old.removal == observation.removal
                && observation.at <= old.valid_until
                // A decision may be waiting for this read.
                && (observation.task.may_rest || !old.task.may_rest)
        };
        let has_changed = !entry.observation.as_ref().is_some_and(is_known);
        // An observation from another replica has its own copy of the task.
        if !Arc::ptr_eq(&observation.task, &entry.task) {
            share_if_equal(&mut observation.task, &entry.task);
        }
        entry.observation = Some(Arc::new(observation));
        has_changed
    }

    fn share_fields(&mut self, target: &mut TargetState) {
        if !share_if_equal(&mut target.fields, &self.latest_fields) {
            self.latest_fields.clone_from(&target.fields);
            self.latest_found = target.fields.iter().cloned().map(Arc::new).collect();
        }
        for found in &mut target.found {
            for known in &self.latest_found {
                if share_if_equal(&mut found.present.field, known) {
                    break;
                }
            }
        }
    }
}
