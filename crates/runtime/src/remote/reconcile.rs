//! Reconciles a parent's clusters: observes them, writes the finalizers, and only then assigns tasks.

use std::{collections::BTreeSet, marker::PhantomData, time::Duration};

use kube::{
    Resource,
    core::{DynamicObject, ObjectMeta},
};
use serde::Serialize;
use tokio::time::Instant;

use super::{
    ChildReconciler, Metadata, Placement, State,
    marks::{DIGEST, UID, name_of},
    plan::{Connectivity, Observed, Step, decide},
    tasks::{Entry, Task},
    wanted::WantedChildren,
};
use crate::{
    Cached, Cluster, Context, Error, Event, Health, Key, View, controller::finalizer::is_deleting,
    fleet::MemberList,
};

/// When finalizers may be removed. Removing the last one would delete the parent while its reconciler is still
/// running.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Release {
    Now,
    NextPass,
}

struct ClusterPlan {
    cluster: String,
    step: Step,
    has_finalizer: bool,
    /// The task that the parent would assign now. `None` if the cluster has no connection.
    task: Option<Task>,
    is_assigned: bool,
}

impl<C: Cached + Resource + Serialize> ChildReconciler<C> {
    pub(super) async fn reconcile_clusters(
        &self,
        parent: &mut ObjectMeta,
        wanted_children: WantedChildren,
        release: Release,
        context: &Context,
    ) -> Result<Placement, Error> {
        let mut plans = self.observe(parent, wanted_children, &*context.member_list().await?, context);
        for ClusterPlan { step, has_finalizer, .. } in &mut plans {
            if release == Release::NextPass
                && *has_finalizer
                && matches!(step, Step::Release | Step::Abandon(_))
            {
                *step = Step::Wait { state: State::Removing, at_most: Some(Duration::ZERO) };
            }
        }
        let holding = plans.iter().filter(|plan| match plan.step {
            Step::Assign { needs_finalizer, .. } => needs_finalizer,
            Step::Wait { .. } => plan.has_finalizer,
            Step::Release | Step::Abandon(_) => false,
        });
        self.write_finalizers(parent, &holding.map(|plan| &*plan.cluster).collect::<Vec<_>>(), context)
            .await?;

        let mut placement = Placement::default();
        let mut warnings = Vec::new();
        for plan in plans {
            let cluster = plan.cluster.clone();
            let (state, warning) = self.commit(plan, parent, context);
            warnings.extend(warning);
            placement.0.extend(state.map(|state| (cluster, state)));
        }
        let parent = DynamicObject { metadata: parent.clone(), types: None, data: Default::default() };
        for warning in warnings {
            tracing::warn!(
                reason = warning.reason(),
                detail = warning.message(),
                "children cannot be cleaned up"
            );
            context
                .fleet()
                .local()
                .record(context.component(), parent.object_ref(&self.tasks.parent_kind), &warning)
                .await;
        }
        Ok(placement)
    }

    fn observe(
        &self,
        parent: &ObjectMeta,
        mut wanted_children: WantedChildren,
        member_list: &MemberList,
        context: &Context,
    ) -> Vec<ClusterPlan> {
        let entries = self.tasks.entries(context.key());
        let with_finalizer =
            self.set.finalizers.clusters(parent, member_list.members.keys().map(|name| &**name).chain([""]));
        let clusters: BTreeSet<_> =
            wanted_children.keys().chain(&with_finalizer).chain(entries.keys()).cloned().collect();
        let plan_for = |name: String| {
            let entry = entries.get(&name);
            let children = wanted_children.remove(&name).unwrap_or_default();
            let is_wanted = !children.is_empty();
            let has_finalizer = with_finalizer.contains(&name);
            let (cluster, connectivity) = self.connectivity(&name, member_list, context);
            let task = cluster.as_ref().map(|cluster| Task {
                parent_uid: parent.uid.clone().unwrap_or_default(),
                connection: cluster.incarnation(),
                children: children.into(),
            });
            let is_assigned = task.is_some() && entry.is_some_and(|entry| entry.task == task);
            let mut reported =
                entry.filter(|_| is_assigned).and_then(|entry| Some(entry.report.as_ref()?.state.clone()));
            if is_wanted
                && matches!(connectivity, Connectivity::Healthy)
                && let (Some(cluster), Some(task)) = (&cluster, &task)
            {
                reported = self.state_from_cache(context.key(), cluster, task, reported);
            }
            let stranded_for =
                entry.and_then(|entry| entry.stranded).map_or(Duration::ZERO, |since| since.elapsed());
            let step = decide(
                Observed { is_wanted, has_finalizer, connectivity, reported, stranded_for },
                self.set.when_lost,
            );
            ClusterPlan { cluster: name, step, has_finalizer, task, is_assigned }
        };
        clusters.into_iter().map(plan_for).collect()
    }

    fn connectivity(
        &self,
        name: &str,
        member_list: &MemberList,
        context: &Context,
    ) -> (Option<Cluster>, Connectivity) {
        let (cluster, health) =
            match member_list.members.get(name).filter(|_| self.set.clusters.includes(name)) {
                Some(member) => (member.cluster().ok(), member.health()),
                None if name.is_empty() && self.set.clusters.includes(name) => {
                    (Some(context.fleet().local().clone()), Health::Healthy)
                }
                None => (None, Health::Unhealthy(Error::UnknownCluster(name.to_owned()))),
            };
        let connectivity = match health {
            Health::Healthy => Connectivity::Healthy,
            Health::Connecting => Connectivity::Connecting,
            Health::Unhealthy(cause) => Connectivity::Lost(cause),
        };
        (cluster, connectivity)
    }

    /// Combines the worker's report with what the member's cache shows.
    fn state_from_cache(
        &self,
        parent: &Key,
        cluster: &Cluster,
        task: &Task,
        reported: Option<State>,
    ) -> Option<State> {
        let store = cluster.store(&self.set.watched());
        match store.last_outcome() {
            Some(Err(error)) => return Some(State::Failed(error)),
            Some(Ok(())) if reported.is_none() => {}
            _ => return reported,
        }
        let existing = self.set.children_marked_for(parent, &store.peek(), Some(&task.parent_uid)).ok()?;
        let is_wanted = |child: &C| {
            let name = name_of(child.meta());
            let digest = self.set.marks.get(child.meta(), DIGEST);
            !is_deleting(child) && task.children.iter().any(|w| w.name == name && Some(&*w.digest) == digest)
        };
        (existing.len() == task.children.len() && existing.iter().all(|(_, child)| is_wanted(child)))
            .then_some(State::Placed)
    }

    async fn write_finalizers(
        &self,
        parent: &mut ObjectMeta,
        clusters: &[&str],
        context: &Context,
    ) -> Result<(), Error> {
        let Some(patch) = self.set.finalizers.patch(parent, clusters) else { return Ok(()) };
        let view = View::<Metadata>::of(self.tasks.parent_kind.clone());
        let stored = Metadata { metadata: parent.clone(), types: None, _phantom: PhantomData };
        *parent = context.local().send_patch(&view, &stored, None, patch).await?.metadata;
        Ok(())
    }

    /// Records the step in the task store. Returns the cluster's state, and a warning Event if one is due.
    fn commit(
        &self,
        plan: ClusterPlan,
        parent: &ObjectMeta,
        context: &Context,
    ) -> (Option<State>, Option<Event>) {
        let ClusterPlan { cluster, step, task, is_assigned, .. } = plan;
        let key = context.key();
        let children = || {
            let kind = &self.set.children.scope().resource.kind;
            let label = self.set.marks.key(UID);
            format!("The {kind} objects labelled {label}={}", parent.uid.as_deref().unwrap_or_default())
        };
        match step {
            Step::Assign { state, .. } => {
                match task.filter(|_| !is_assigned) {
                    Some(task) => self.tasks.assign(key, &cluster, task),
                    None => self.tasks.edit(key, &cluster, |entry| entry.stranded = None),
                }
                (Some(state), None)
            }
            Step::Wait { state, at_most } => {
                let is_newly_stranded = self.tasks.edit(key, &cluster, |entry| {
                    // An outdated task must not be carried out when the cluster returns.
                    if !is_assigned {
                        entry.task = None;
                    }
                    if matches!(state, State::Unavailable(_) | State::Placing) {
                        entry.stranded = None;
                    }
                    let is_newly_stranded = matches!(state, State::Stranded(_)) && entry.stranded.is_none();
                    if is_newly_stranded {
                        entry.stranded = Some(Instant::now());
                    }
                    is_newly_stranded
                });
                if let Some(delay) = at_most {
                    context.wake_after(delay);
                }
                let warning =
                    is_newly_stranded.then(|| format!("{} in cluster {cluster} {state}", children()));
                (Some(state), warning.map(|message| Event::warning("ChildrenStranded", message)))
            }
            Step::Release => {
                self.tasks.edit(key, &cluster, |entry| *entry = Entry::default());
                (None, None)
            }
            Step::Abandon(cause) => {
                self.tasks.edit(key, &cluster, |entry| *entry = Entry::default());
                let message = format!(
                    "{} were left in cluster {cluster}: {cause}. They are deleted if it recovers.",
                    children()
                );
                (None, Some(Event::warning("ChildrenAbandoned", message)))
            }
        }
    }
}
