//! The parent's side: its finalizers, and its orders to the members.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow::{Break, Continue},
    sync::Arc,
    time::Duration,
};

use futures::FutureExt;
use kube::{
    Resource, ResourceExt,
    core::{DynamicObject, ObjectMeta, PartialObjectMeta},
};
use serde::Serialize;
use tokio::time::Instant;

use super::{
    Bound, Placement, RemoteChildren, RemoteOwner, State,
    book::{Book, Entry, Order, Wanted},
    marks::DIGEST,
    plan::{Observed, Reach, Step, decide},
};
use crate::{
    Cached, Cluster, Context, Controller, ControllerBuilder, Error, Event, Health, Next, Objects, View,
    controller::{Flow, finalizer::is_deleting, to_json},
    fleet::Roster,
    key::Name,
    names::{fingerprint, is_qualified_name},
    predicate::Change,
};

/// How long after a cluster's connection a parent that has children there waits for the first sight of them.
const FIRST_SIGHT: Duration = Duration::from_secs(2);

type Wishes = BTreeMap<String, Vec<Wanted>>;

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
        let bound = Arc::new(Bound { set: set.clone(), book });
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
    /// [`owns_remote`](ControllerBuilder::owns_remote). What happens in a member is never an error: see [`State`].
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
        let mut wishes = Wishes::new();
        for (cluster, child) in children.into_iter().filter(|_| !is_deleting(parent)) {
            let (cluster, wanted) = (cluster.into(), bound.wanted(&owner, child)?);
            let refuse =
                |problem| Err(Error::Invalid(format!("the child {} {problem} {cluster:?}", wanted.name)));
            if !bound.set.clusters.includes(&cluster) {
                return refuse("needs RemoteChildren::in_clusters to go into the cluster");
            }
            if wishes
                .get(&cluster)
                .is_some_and(|earlier| earlier.iter().any(|other| other.name == wanted.name))
            {
                return refuse("is given twice for the cluster");
            }
            wishes.entry(cluster).or_default().push(wanted);
        }
        // Otherwise the parent could vanish under its reconciler.
        let may_release = !is_deleting(parent);
        bound.settle(parent.meta_mut(), wishes, may_release, context).await
    }
}

impl<C: Cached + Resource + Serialize> Bound<C> {
    fn wanted(&self, owner: &RemoteOwner, mut child: C) -> Result<Wanted, Error> {
        let (set, scope) = (&self.set, self.set.children.scope());
        // A copy of a stored object must not bring along what belongs to that object.
        let ObjectMeta { name, namespace, mut labels, mut annotations, .. } =
            std::mem::take(child.meta_mut());
        for map in [&mut labels, &mut annotations].into_iter().flatten() {
            map.retain(|key, _| set.holds.suffix(key).is_none());
        }
        let metadata = child.meta_mut();
        *metadata = ObjectMeta { name, namespace, labels, annotations, ..ObjectMeta::default() };
        let name = Name::new(metadata.namespace.as_deref(), metadata.name.as_deref().unwrap_or_default());
        let is_segment =
            |part: &str| !matches!(part, "" | "." | "..") && !part.contains(['/', '?', '#', '%', ' ']);
        let parts = [metadata.name.as_deref().or(Some("")), metadata.namespace.as_deref()];
        if !parts.into_iter().flatten().all(is_segment) || !scope.admits(metadata) {
            return Err(Error::Invalid(format!(
                "the child {name:?} needs a valid name, and the namespace and labels of its set's view",
                name = name.to_string()
            )));
        }
        metadata.annotations.get_or_insert_default().remove(&set.marks.key(DIGEST));
        set.marks.write(owner, metadata);
        let mut json = to_json(&child)?;
        let fields =
            json.as_object_mut().ok_or_else(|| Error::Invalid("a child must be a JSON object".into()))?;
        fields.remove("status");
        fields.insert("apiVersion".into(), scope.resource.api_version.clone().into());
        fields.insert("kind".into(), scope.resource.kind.clone().into());
        json.sort_all_objects();
        let digest = fingerprint(&[&json.to_string()]);
        json["metadata"]["annotations"][set.marks.key(DIGEST)] = digest.clone().into();
        Ok(Wanted { name, digest, json: json.to_string() })
    }

    /// Runs ahead of the reconciler, so that clean-up does not depend on it.
    async fn before_pass<P: Cached + Resource>(
        self: Arc<Self>,
        parent: Option<P>,
        context: Context,
    ) -> Flow<P> {
        self.book.retire(context.key(), parent.as_ref().and_then(|parent| parent.meta().uid.as_deref()));
        let Some(mut parent) = parent else { return Ok(Continue(None)) };
        let is_held = parent.finalizers().iter().any(|name| self.set.holds.suffix(name).is_some());
        if is_deleting(&parent) && (is_held || self.book.knows(parent.meta())) {
            match self.settle(parent.meta_mut(), Wishes::new(), true, &context).await {
                Err(error) if error.is_not_found() => return Ok(Break(Next::with_backoff())),
                outcome => drop(outcome?),
            }
            if is_held && parent.finalizers().is_empty() {
                return Ok(Break(Next::on_change()));
            }
        } else if is_held
            && self.book.page(context.key()).values().all(|entry| entry.order.is_none())
            && self.awaits_first_sight(parent.meta(), &context).await
        {
            return Ok(Break(Next::after(FIRST_SIGHT / 10)));
        }
        Ok(Continue(Some(parent)))
    }

    /// Without this, every restart would report all children as unknown for a moment.
    async fn awaits_first_sight(&self, parent: &ObjectMeta, context: &Context) -> bool {
        let Ok(roster) = context.fleet().complete().await else { return false };
        let held = self.set.holds.clusters(parent, roster.members.keys().map(|name| &**name));
        held.iter().filter_map(|name| roster.members.get(&**name)).any(|member| {
            let is_unseen = |cluster: Cluster| cluster.store(&self.set.watched()).last_outcome().is_none();
            member.age() < FIRST_SIGHT
                && (matches!(member.health(), Health::Connecting) || member.cluster().is_ok_and(is_unseen))
        })
    }

    async fn settle(
        &self,
        parent: &mut ObjectMeta,
        mut wishes: Wishes,
        may_release: bool,
        context: &Context,
    ) -> Result<Placement, Error> {
        let (key, roster, now) = (context.key(), context.roster().await?, Instant::now());
        let page = self.book.page(key);
        let held = self.set.holds.clusters(parent, roster.members.keys().map(|name| &**name).chain([""]));
        let clusters: BTreeSet<_> = wishes.keys().chain(&held).chain(page.keys()).cloned().collect();

        let mut steps = Vec::new();
        for name in clusters {
            let (entry, children) = (page.get(&name), wishes.remove(&name).unwrap_or_default());
            let (is_wanted, has_finalizer) = (!children.is_empty(), held.contains(&name));
            let (cluster, reach) = self.reach(&name, &roster, context);
            let order = cluster.as_ref().map(|cluster| Order {
                parent_uid: parent.uid.clone().unwrap_or_default(),
                connection: cluster.id(),
                children: children.into(),
            });
            let is_given = order.is_some() && entry.is_some_and(|entry| entry.order == order);
            let answer =
                entry.filter(|_| is_given).and_then(|entry| Some(entry.report.as_ref()?.state.clone()));
            let cached = cluster.zip(order.as_ref()).filter(|_| is_wanted && matches!(reach, Reach::Healthy));
            let answer =
                cached.and_then(|(cluster, order)| self.by_the_cache(&cluster, order, &answer)).or(answer);
            let stranded_for =
                entry.and_then(|entry| entry.stranded).map_or(Duration::ZERO, |since| now - since);
            let observed = Observed { is_wanted, has_finalizer, reach, answer, stranded_for };
            steps.push((name, decide(observed, self.set.when_lost), order.filter(|_| !is_given)));
        }

        let holding = steps.iter().filter(|(name, step, _)| match step {
            Step::Order { holds, .. } => *holds,
            Step::Wait { .. } => held.contains(name),
            Step::Release | Step::Abandon(_) => !may_release && held.contains(name),
        });
        self.hold(parent, &holding.map(|(name, ..)| name.as_str()).collect::<Vec<_>>(), context).await?;

        let (mut placement, mut abandoned) = (Placement::default(), Vec::new());
        for (name, step, new_order) in steps {
            match step {
                Step::Order { state, .. } => {
                    match new_order {
                        Some(order) => self.book.give(key, &name, order),
                        None => self.book.edit(key, &name, |entry| entry.stranded = None),
                    }
                    placement.0.insert(name, state);
                }
                Step::Wait { state, at_most } => {
                    let stranded = matches!(state, State::Stranded(_));
                    self.book.edit(key, &name, |entry| {
                        // An order that is no longer meant must not be carried out when the cluster returns.
                        entry.order.take_if(|_| new_order.is_some() || stranded);
                        entry.stranded = entry.stranded.or(Some(now)).filter(|_| stranded);
                    });
                    at_most.inspect(|delay| context.wake_after(*delay));
                    placement.0.insert(name, state);
                }
                _ if !may_release && held.contains(&name) => context.wake_after(Duration::ZERO),
                step => {
                    self.book.edit(key, &name, |entry| *entry = Entry::default());
                    if let Step::Abandon(cause) = step {
                        abandoned.push((name, cause));
                    }
                }
            }
        }
        self.tell_of(&abandoned, parent, context).await;
        Ok(placement)
    }

    fn reach(&self, name: &str, roster: &Roster, context: &Context) -> (Option<Cluster>, Reach) {
        let (cluster, health) = match roster.members.get(name).filter(|_| self.set.clusters.includes(name)) {
            Some(member) => (member.cluster().ok(), member.health()),
            None if name.is_empty() && self.set.clusters.includes(name) => {
                (Some(context.fleet().local().clone()), Health::Healthy)
            }
            None => (None, Health::Unhealthy(Error::UnknownCluster(name.to_owned()))),
        };
        let reach = match health {
            Health::Healthy => Reach::Healthy,
            Health::Connecting => Reach::Connecting,
            Health::Unhealthy(cause) => Reach::Lost(cause),
        };
        (cluster, reach)
    }

    /// What the member's cache says, where that is more than the member's worker has said.
    fn by_the_cache(&self, cluster: &Cluster, order: &Order, answer: &Option<State>) -> Option<State> {
        let store = cluster.store(&self.set.watched());
        if let Err(error) = store.last_outcome()? {
            return Some(State::Failed(error));
        }
        let is_there = |wanted: &Wanted| {
            let child = store.peek().get_named(&wanted.name).ok().flatten();
            child.is_some_and(|c| {
                !is_deleting(&c) && self.set.marks.get(c.meta(), DIGEST) == Some(&wanted.digest)
            })
        };
        (answer.is_none() && order.children.iter().all(is_there)).then_some(State::Placed)
    }

    async fn hold(&self, parent: &mut ObjectMeta, clusters: &[&str], context: &Context) -> Result<(), Error> {
        let Some(patch) = self.set.holds.patch(parent, clusters) else { return Ok(()) };
        let view = View::<PartialObjectMeta<DynamicObject>>::of(self.book.parent_kind.clone());
        let stored =
            PartialObjectMeta { metadata: parent.clone(), types: None, _phantom: std::marker::PhantomData };
        *parent = context.in_cluster("").await?.send(&view, &stored, None, patch).await?.metadata;
        Ok(())
    }

    async fn tell_of(&self, abandoned: &[(String, Error)], parent: &ObjectMeta, context: &Context) {
        let kind = &self.set.children.scope().resource.kind;
        let parent = DynamicObject { metadata: parent.clone(), types: None, data: Default::default() };
        for (cluster, cause) in abandoned {
            tracing::warn!(member = cluster, error = %cause, children = self.set.name, "children were left behind");
            let (label, uid) = (self.set.marks.key(super::marks::UID), parent.uid().unwrap_or_default());
            let message = format!(
                "The {kind} objects labelled {label}={uid} were left in cluster {cluster}: {cause}. \
                 They are deleted if it comes back."
            );
            let (reference, event) =
                (parent.object_ref(&self.book.parent_kind), Event::warning("ChildrenAbandoned", message));
            context.fleet().local().record(context.component(), reference, &event).await;
        }
    }
}
