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
    Bound, Metadata, Placement, RemoteChildren, book::Book, marks::DIGEST, settle::Release, wishes::Wishes,
};
use crate::{
    Cached, Cluster, Context, Controller, ControllerBuilder, Error, Health, Next, Objects, View,
    controller::{
        Flow,
        finalizer::{is_deleting, keep_trying},
    },
    names::is_qualified_name,
    predicate::Change,
};

/// How long after a cluster's connection a parent that has children there waits for the first sight of them.
const FIRST_SIGHT: Duration = Duration::from_secs(4);

impl<P: Cached + Resource> ControllerBuilder<Objects<P>> {
    /// Lets the controller's objects have children in other clusters. See [`remote`](crate::remote).
    ///
    /// The work in the members shows in logs and metrics as the controller `NAME-SET`, with four workers in each.
    pub fn owns_remote<C: Cached + Resource + Serialize>(mut self, set: &RemoteChildren<C>) -> Self {
        if set.home.is_empty()
            || set.name.contains('.')
            || [set.holds.label(), set.marks.key(DIGEST), format!("{}/x", set.name)]
                .iter()
                .any(|key| !is_qualified_name(key))
        {
            self.refuse(format!(
                "the children {:?} need a lower-case name, a home and a valid key prefix",
                set.name
            ));
        }
        let parents = self.sort.trigger.view.clone();
        let members = Controller::of_keys(&format!("{}-{}", self.settings.name, set.name));
        let book = Arc::new(Book::new(parents.scope().resource.clone(), self.handle(), members.handle()));
        let held = parents.scope().has_selectors().then(|| {
            let all = View::<Metadata>::of(parents.scope().resource.clone()).metadata_only();
            let held = all.with_labels(Expression::Exists(set.holds.label()));
            parents.scope().namespace.iter().fold(held, |held, namespace| held.in_namespace(namespace))
        });
        if let Some(held) = held.clone() {
            self = self.watches(held, |parent, cluster| {
                is_deleting(parent).then(|| cluster.key(parent.namespace().as_deref(), &parent.name_any()))
            });
        }
        let bound = Arc::new(Bound { set: set.clone(), book: book.clone(), held });
        self.sort.on_declined.push(Arc::new(move |parent| book.withdraw(parent)));
        self.sort.remote_prefixes.push(set.holds.0.clone());
        self.attachments.push(bound.clone());

        let holds = set.holds.clone();
        self.always_on_deletion(move |finalizer| holds.suffix(finalizer).is_some());
        let book = bound.book.clone();
        self.sort
            .trigger
            .always(move |change| matches!(change, Change::Deleted(parent) if book.knows(parent.meta())));
        let stage = bound.clone();
        self.sort
            .stages
            .push(Arc::new(move |parent, context| stage.clone().before_pass(parent, context).boxed()));
        self.helpers.push(Box::new(move |settings| bound.members_controller(members, parents, settings)));
        self
    }
}

impl<C: Cached + Resource + Serialize> RemoteChildren<C> {
    /// Says which children the parent is to have, each with the name of its cluster. Any others are deleted.
    /// A parent that is being deleted gets none, whether or not this is called.
    ///
    /// A child needs a name, and for a namespaced kind a namespace. Of the rest of its metadata only labels and
    /// annotations count, and its status does not. It is applied on the server side, so fields that it leaves
    /// out stay with their owners. `parent` gets its new metadata, so that its status can be written next.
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
        let bound =
            context.attachments::<Bound<C>>().find(|bound| bound.set.name == self.name).ok_or_else(|| {
                Error::Invalid(format!(
                    "the controller does not own the children {:?}; pass them to owns_remote",
                    self.name
                ))
            })?;
        let owner = bound.set.owner(parent.meta(), &bound.book.parent_kind)?;
        if owner.key() != *context.key() {
            return Err(Error::Invalid("children can be placed only for the object being reconciled".into()));
        }
        let children = children.into_iter().filter(|_| !is_deleting(parent));
        let wishes = bound.set.wishes(&owner, children.map(|(cluster, child)| (cluster.into(), child)))?;
        let release = if is_deleting(parent) { Release::NextPass } else { Release::Now };
        bound.settle(parent.meta_mut(), wishes, release, context).await
    }
}

impl<C: Cached + Resource + Serialize> Bound<C> {
    /// Runs ahead of the reconciler, so that clean-up does not depend on it.
    async fn before_pass<P: Cached + Resource>(
        self: Arc<Self>,
        parent: Option<P>,
        context: Context,
    ) -> Flow<P> {
        let Some(mut parent) = parent else {
            match self.unselected(&context).await? {
                Some(mut parent) if is_deleting(&parent) => {
                    self.clean_up(&mut parent.metadata, &context).await?;
                    return Ok(Break(Next::on_change()));
                }
                Some(_) => self.book.withdraw(context.key()),
                None => self.book.retire(context.key(), None),
            }
            return Ok(Continue(None));
        };
        self.book.retire(context.key(), parent.meta().uid.as_deref());
        let is_held = parent.finalizers().iter().any(|name| self.set.holds.suffix(name).is_some());
        if is_deleting(&parent) && (is_held || self.book.knows(parent.meta())) {
            self.clean_up(parent.meta_mut(), &context).await?;
            if is_held && parent.finalizers().is_empty() {
                return Ok(Break(Next::on_change()));
            }
        } else if is_held && self.awaits_first_sight(parent.meta(), &context).await {
            return Ok(Break(Next::after(FIRST_SIGHT / 20)));
        }
        Ok(Continue(Some(parent)))
    }

    async fn clean_up(&self, parent: &mut ObjectMeta, context: &Context) -> Result<(), Error> {
        match self.settle(parent, Wishes::new(), Release::Now, context).await {
            Err(error) if error.is_not_found() => parent.finalizers = None,
            outcome => {
                let placement = outcome.inspect_err(|_| keep_trying(context))?;
                if !placement.is_complete() {
                    context
                        .clean_up_waits_for()
                        .get_or_init(|| format!("{}{}", self.set.name, placement.unfinished_text()));
                }
            }
        }
        Ok(())
    }

    /// The parent of this key, if it has our finalizers. For one that the controller's view does not show.
    pub(super) async fn unselected(&self, context: &Context) -> Result<Option<Metadata>, Error> {
        let Some(held) = &self.held else { return Ok(None) };
        match context.fleet().local().store(held).fresh().await {
            Err(Error::NotServed(_)) => Ok(None),
            reader => Ok(reader?.get_named(&context.key().name)?),
        }
    }

    /// Without this, every restart would report all children as unknown for a moment.
    async fn awaits_first_sight(&self, parent: &ObjectMeta, context: &Context) -> bool {
        if self.book.page(context.key()).values().any(|entry| entry.order.is_some()) {
            return false;
        }
        let Ok(roster) = context.fleet().complete().await else { return false };
        let held = self.set.holds.clusters(parent, roster.members.keys().map(|name| &**name));
        held.iter().filter_map(|name| roster.members.get(&**name)).any(|member| {
            let is_unseen = |cluster: Cluster| cluster.store(&self.set.watched()).last_outcome().is_none();
            member.age() < FIRST_SIGHT
                && (matches!(member.health(), Health::Connecting) || member.cluster().is_ok_and(is_unseen))
        })
    }
}
