//! The tasks that a parent's passes assign to the members' workers, and the workers' reports. These are kept in
//! memory, and rebuilt after a restart.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use kube::core::{ApiResource, ObjectMeta};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{State, marks::name_of};
use crate::{Context, Handle, Key, key::Name};

pub(super) struct TaskStore {
    pub(super) parent_kind: ApiResource,
    pub(super) parents: Handle,
    /// The controller in the members. Its keys are also parent keys.
    pub(super) members: Handle,
    by_parent: Mutex<HashMap<Key, ParentEntries>>,
}

/// One parent's entries, by cluster.
pub(super) type ParentEntries = BTreeMap<String, Entry>;

#[derive(Clone, Default)]
pub(super) struct Entry {
    pub(super) task: Option<Task>,
    /// The worker's report on the task. Without a task, a report means that the parent has children in the cluster.
    pub(super) report: Option<Report>,
    /// Since when the children in this cluster have been stranded.
    pub(super) stranded: Option<Instant>,
    /// The resourceVersion that each apply for this task returned. An apply can change only the version, so without
    /// this record the applies could loop for ever.
    applied: HashMap<Name, Option<String>>,
}

/// All the children that a parent wants in one cluster.
#[derive(Clone, PartialEq)]
pub(super) struct Task {
    pub(super) parent_uid: String,
    /// The cluster's incarnation. A task is valid only for the connection that it was assigned on.
    pub(super) connection: u64,
    pub(super) children: Arc<[Arc<WantedChild>]>,
}

#[derive(PartialEq)]
pub(super) struct WantedChild {
    pub(super) name: Name,
    pub(super) digest: String,
    /// The child's JSON, including its marks.
    pub(super) json: String,
}

#[derive(Clone)]
pub(super) struct Report {
    pub(super) parent_uid: String,
    pub(super) state: State,
    /// The resource versions of the parent's children, so that any change to a child wakes the parent.
    pub(super) versions: Vec<String>,
}

impl TaskStore {
    pub(super) fn new(parent_kind: ApiResource, parents: Handle, members: Handle) -> Self {
        Self { parent_kind, parents, members, by_parent: Mutex::default() }
    }

    pub(super) fn entries(&self, parent: &Key) -> ParentEntries {
        self.by_parent.lock().get(parent).cloned().unwrap_or_default()
    }

    pub(super) fn has_entries(&self, parent: &ObjectMeta) -> bool {
        let key = Key::new("", parent.namespace.as_deref(), parent.name.as_deref().unwrap_or_default());
        self.by_parent.lock().contains_key(&key)
    }

    pub(super) fn task(&self, parent: &Key, cluster: &str) -> Option<Task> {
        self.by_parent.lock().get(parent)?.get(cluster)?.task.clone()
    }

    pub(super) fn assign(&self, parent: &Key, cluster: &str, task: Task) {
        self.edit(parent, cluster, |entry| *entry = Entry { task: Some(task), ..Entry::default() });
        self.members.enqueue_in(cluster, parent.clone());
    }

    pub(super) fn note_applied(&self, context: &Context, child: &ObjectMeta) {
        let note = |entry: &mut Entry| entry.applied.insert(name_of(child), child.resource_version.clone());
        self.edit(context.key(), context.cluster().name(), note);
    }

    pub(super) fn is_as_applied(&self, context: &Context, child: &ObjectMeta) -> bool {
        let is_same = |entry: &mut Entry| entry.applied.get(&name_of(child)) == Some(&child.resource_version);
        self.edit(context.key(), context.cluster().name(), is_same)
    }

    /// Stores a report and wakes the parent, unless the report is unchanged or the parent has assigned another task
    /// since.
    pub(super) fn store_report(
        &self,
        parent: &Key,
        cluster: &str,
        task: Option<&Task>,
        report: Option<Report>,
    ) {
        let summary =
            |report: &Option<Report>| report.as_ref().map(|r| (r.state.to_string(), r.versions.clone()));
        let has_changed = self.edit(parent, cluster, |entry| {
            if entry.task.as_ref() != task {
                return false;
            }
            let has_changed = summary(&entry.report) != summary(&report);
            entry.report = report;
            has_changed
        });
        if has_changed {
            self.parents.enqueue(parent.clone());
        }
    }

    /// Drops the tasks of an earlier parent of that name, and makes their clusters look for orphans.
    pub(super) fn drop_outdated(&self, parent: &Key, present_uid: Option<&str>) {
        let is_outdated = |entry: &Entry| {
            let assigned = entry.task.as_ref().map(|task| &*task.parent_uid);
            let known = assigned.or(entry.report.as_ref().map(|report| &*report.parent_uid));
            present_uid.is_none() || known.is_some_and(|known| Some(known) != present_uid)
        };
        let outdated: Vec<_> = (self.by_parent.lock().get(parent).into_iter().flatten())
            .filter(|(_, entry)| is_outdated(entry))
            .map(|(cluster, _)| cluster.clone())
            .collect();
        for cluster in outdated {
            self.edit(parent, &cluster, |entry| *entry = Entry::default());
            self.members.enqueue_in(&cluster, parent.clone());
        }
    }

    /// Stops repairing the children of a parent that this controller no longer handles.
    pub(super) fn forget(&self, parent: &Key) {
        self.by_parent.lock().remove(parent);
    }

    /// Edits one cluster's entry, and drops the entry if it is left empty.
    pub(super) fn edit<R>(&self, parent: &Key, cluster: &str, edit: impl FnOnce(&mut Entry) -> R) -> R {
        let mut by_parent = self.by_parent.lock();
        let entries = by_parent.entry(parent.clone()).or_default();
        let entry = entries.entry(cluster.to_owned()).or_default();
        let outcome = edit(entry);
        if let Entry { task: None, report: None, stranded: None, .. } = entry {
            entries.remove(cluster);
            if entries.is_empty() {
                by_parent.remove(parent);
            }
        }
        outcome
    }
}
