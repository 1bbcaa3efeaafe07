//! The parent's side: how a controller takes on a set, and what runs ahead of its reconciler.

use std::{
    ops::ControlFlow::{Break, Continue},
    sync::Arc,
    time::Duration,
};

use futures::FutureExt;
use kube::{
    Resource, ResourceExt,
    core::{Expression, ObjectMeta},
};
use serde::Serialize;

use super::{
    ChildReconciler, Metadata, Placement, RemoteChildren, marks::DIGEST, reconcile::Release,
    tasks::TaskStore, wanted::WantedChildren,
};
use crate::{
    Cached, Cluster, Context, Controller, ControllerBuilder, Error, Health, Next, Objects, View,
    controller::{
        Flow,
        finalizer::{is_deleting, schedule_clean_up_retry},
    },
    names::is_qualified_name,
    predicate::Change,
};

/// How long a parent waits for a member's first list of children, counted from when the member was found.
const FIRST_LIST_WAIT: Duration = Duration::from_secs(4);

impl<P: Cached + Resource> ControllerBuilder<Objects<P>> {
    /// Lets the controller's objects have children in other clusters. See [`remote`](crate::remote).
    ///
    /// The work in the members shows in logs and metrics as the controller `NAME-SET`, with four workers in each.
    pub fn owns_remote<C: Cached + Resource + Serialize>(mut self, set: &RemoteChildren<C>) -> Self {
        if set.home.is_empty()
            || set.name.contains('.')
            || [set.finalizers.label(), set.marks.key(DIGEST), format!("{}/x", set.name)]
                .iter()
                .any(|key| !is_qualified_name(key))
        {
            self.set_config_error(format!(
                "the children {:?} need a lower-case name, a home and a valid key prefix",
                set.name
            ));
        }
        let parents = self.variant.trigger.view.clone();
        let members = Controller::of_keys(&format!("{}-{}", self.settings.name, set.name));
        let tasks =
            Arc::new(TaskStore::new(parents.scope().resource.clone(), self.handle(), members.handle()));
        let held = parents.scope().has_selectors().then(|| {
            let all = View::<Metadata>::of(parents.scope().resource.clone()).metadata_only();
            let held = all.with_labels(Expression::Exists(set.finalizers.label()));
            match &parents.scope().namespace {
                Some(namespace) => held.in_namespace(namespace),
                None => held,
            }
        });
        if let Some(held) = held.clone() {
            self = self.watches(held, |parent, cluster| {
                is_deleting(parent).then(|| cluster.key(parent.namespace().as_deref(), &parent.name_any()))
            });
        }
        let reconciler = Arc::new(ChildReconciler {
            set: set.clone(),
            tasks: tasks.clone(),
            parents_with_finalizer: held,
        });
        self.variant.on_filtered_out.push(Arc::new(move |parent| tasks.forget(parent)));
        self.variant.remote_prefixes.push(set.finalizers.0.clone());
        self.attachments.push(reconciler.clone());

        let finalizers = set.finalizers.clone();
        self.always_wake_on_deletion(move |finalizer| finalizers.suffix(finalizer).is_some());
        let tasks = reconciler.tasks.clone();
        self.variant.trigger.always_wake_on(
            move |change| matches!(change, Change::Deleted(parent) if tasks.has_entries(parent.meta())),
        );
        let stage = reconciler.clone();
        self.variant
            .stages
            .push(Arc::new(move |parent, context| stage.clone().before_pass(parent, context).boxed()));
        self.helpers
            .push(Box::new(move |settings| reconciler.members_controller(members, parents, settings)));
        self
    }
}

impl<C: Cached + Resource + Serialize> RemoteChildren<C> {
    /// Declares which children the parent should have, each with the name of its cluster. Any other children are
    /// deleted. A parent that is being deleted gets no children, whether or not this is called.
    ///
    /// A child needs a name, and for a namespaced kind a namespace. Its labels and annotations are kept, but its other
    /// metadata and its status are ignored. The child is written by server-side apply, so fields that it leaves out
    /// stay with their owners. `parent` is updated with its new metadata, so that its status can be written next.
    ///
    /// # Errors
    ///
    /// If a child is nameless, given twice or outside the set's view and clusters; if the finalizers cannot be
    /// written; as for [`Context::members`]; or if the controller lacks
    /// [`owns_remote`](ControllerBuilder::owns_remote). What happens in a member is never an error: see
    /// [`State`](super::State).
    pub async fn place<P: Resource>(
        &self,
        parent: &mut P,
        children: impl IntoIterator<Item = (impl Into<String>, C)>,
        context: &Context,
    ) -> Result<Placement, Error> {
        let reconciler = context
            .attachments::<ChildReconciler<C>>()
            .find(|reconciler| reconciler.set.name == self.name)
            .ok_or_else(|| {
                Error::Invalid(format!(
                    "the controller does not own the children {:?}; pass them to owns_remote",
                    self.name
                ))
            })?;
        let owner = reconciler.set.owner(parent.meta(), &reconciler.tasks.parent_kind)?;
        if owner.key() != *context.key() {
            return Err(Error::Invalid("children can be placed only for the object being reconciled".into()));
        }
        let children = children.into_iter().filter(|_| !is_deleting(parent));
        let wanted_children = reconciler
            .set
            .wanted_children(&owner, children.map(|(cluster, child)| (cluster.into(), child)))?;
        let release = if is_deleting(parent) { Release::NextPass } else { Release::Now };
        reconciler.reconcile_clusters(parent.meta_mut(), wanted_children, release, context).await
    }
}

impl<C: Cached + Resource + Serialize> ChildReconciler<C> {
    /// Runs ahead of the reconciler, so that clean-up does not depend on it.
    async fn before_pass<P: Cached + Resource>(
        self: Arc<Self>,
        parent: Option<P>,
        context: Context,
    ) -> Flow<P> {
        let Some(mut parent) = parent else {
            match self.unselected_parent(&context).await? {
                Some(mut parent) if is_deleting(&parent) => {
                    self.clean_up(&mut parent.metadata, &context).await?;
                    return Ok(Break(Next::on_change()));
                }
                Some(_) => self.tasks.forget(context.key()),
                None => self.tasks.drop_outdated(context.key(), None),
            }
            return Ok(Continue(None));
        };
        self.tasks.drop_outdated(context.key(), parent.meta().uid.as_deref());
        let has_finalizer = parent.finalizers().iter().any(|name| self.set.finalizers.suffix(name).is_some());
        if is_deleting(&parent) && (has_finalizer || self.tasks.has_entries(parent.meta())) {
            self.clean_up(parent.meta_mut(), &context).await?;
            if has_finalizer && parent.finalizers().is_empty() {
                return Ok(Break(Next::on_change()));
            }
        } else if has_finalizer && self.awaits_first_list(parent.meta(), &context).await {
            return Ok(Break(Next::after(FIRST_LIST_WAIT / 20)));
        }
        Ok(Continue(Some(parent)))
    }

    async fn clean_up(&self, parent: &mut ObjectMeta, context: &Context) -> Result<(), Error> {
        match self.reconcile_clusters(parent, WantedChildren::new(), Release::Now, context).await {
            Err(error) if error.is_not_found() => parent.finalizers = None,
            outcome => {
                let placement = outcome.inspect_err(|_| schedule_clean_up_retry(context))?;
                if !placement.is_complete() {
                    context
                        .pending_children()
                        .get_or_init(|| format!("{}{}", self.set.name, placement.unfinished_text()));
                }
            }
        }
        Ok(())
    }

    /// Whether a member has yet to list the parent's children. Without this wait, every restart would briefly report
    /// all children as unknown.
    async fn awaits_first_list(&self, parent: &ObjectMeta, context: &Context) -> bool {
        if self.tasks.entries(context.key()).values().any(|entry| entry.task.is_some()) {
            return false;
        }
        let Ok(member_list) = context.fleet().wait_until_complete().await else { return false };
        let held = self.set.finalizers.clusters(parent, member_list.members.keys().map(|name| &**name));
        held.iter().filter_map(|name| member_list.members.get(&**name)).any(|member| {
            let is_unseen = |cluster: Cluster| cluster.store(&self.set.watched()).last_outcome().is_none();
            member.age() < FIRST_LIST_WAIT
                && (matches!(member.health(), Health::Connecting) || member.cluster().is_ok_and(is_unseen))
        })
    }
}
