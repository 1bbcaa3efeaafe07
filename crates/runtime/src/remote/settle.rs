//! One round of a parent's dealings with its clusters: observe, hold the finalizers, and only then give orders.

use std::{collections::BTreeSet, marker::PhantomData, time::Duration};

use kube::{
    Resource,
    core::{DynamicObject, ObjectMeta},
};
use serde::Serialize;
use tokio::time::Instant;

use super::{
    Bound, Metadata, Placement, State,
    book::{Entry, Order},
    marks::{DIGEST, UID, name_of},
    plan::{Observed, Reach, Step, decide},
    wishes::Wishes,
};
use crate::{
    Cached, Cluster, Context, Error, Event, Health, Key, View, controller::finalizer::is_deleting,
    fleet::Roster,
};

/// Whether finalizers may come off. The last would make a parent vanish under its reconciler.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Release {
    Now,
    NextPass,
}

struct Dealing {
    cluster: String,
    step: Step,
    has_finalizer: bool,
    /// What the parent would order now, unless there is no connection to order it on.
    order: Option<Order>,
    is_given: bool,
}

impl<C: Cached + Resource + Serialize> Bound<C> {
    pub(super) async fn settle(
        &self,
        parent: &mut ObjectMeta,
        wishes: Wishes,
        release: Release,
        context: &Context,
    ) -> Result<Placement, Error> {
        let mut dealings = self.observe(parent, wishes, &*context.roster().await?, context);
        for Dealing { step, has_finalizer, .. } in &mut dealings {
            if release == Release::NextPass
                && *has_finalizer
                && matches!(step, Step::Release | Step::Abandon(_))
            {
                *step = Step::Wait { state: State::Removing, at_most: Some(Duration::ZERO) };
            }
        }
        let holding = dealings.iter().filter(|dealing| match dealing.step {
            Step::Order { holds, .. } => holds,
            Step::Wait { .. } => dealing.has_finalizer,
            Step::Release | Step::Abandon(_) => false,
        });
        self.hold(parent, &holding.map(|dealing| &*dealing.cluster).collect::<Vec<_>>(), context).await?;

        let (mut placement, mut warnings) = (Placement::default(), Vec::new());
        for dealing in dealings {
            let cluster = dealing.cluster.clone();
            let (state, warning) = self.commit(dealing, parent, context);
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
                .record(context.component(), parent.object_ref(&self.book.parent_kind), &warning)
                .await;
        }
        Ok(placement)
    }

    fn observe(
        &self,
        parent: &ObjectMeta,
        mut wishes: Wishes,
        roster: &Roster,
        context: &Context,
    ) -> Vec<Dealing> {
        let page = self.book.page(context.key());
        let held = self.set.holds.clusters(parent, roster.members.keys().map(|name| &**name).chain([""]));
        let clusters: BTreeSet<_> = wishes.keys().chain(&held).chain(page.keys()).cloned().collect();
        let deal = |name: String| {
            let (entry, children) = (page.get(&name), wishes.remove(&name).unwrap_or_default());
            let (is_wanted, has_finalizer) = (!children.is_empty(), held.contains(&name));
            let (cluster, reach) = self.reach(&name, roster, context);
            let order = cluster.as_ref().map(|cluster| Order {
                parent_uid: parent.uid.clone().unwrap_or_default(),
                connection: cluster.incarnation(),
                children: children.into(),
            });
            let is_given = order.is_some() && entry.is_some_and(|entry| entry.order == order);
            let mut answer =
                entry.filter(|_| is_given).and_then(|entry| Some(entry.report.as_ref()?.state.clone()));
            if let (Some(cluster), Some(order), true, Reach::Healthy) = (&cluster, &order, is_wanted, &reach)
            {
                answer = self.by_the_cache(context.key(), cluster, order, answer);
            }
            let stranded_for =
                entry.and_then(|entry| entry.stranded).map_or(Duration::ZERO, |since| since.elapsed());
            let step = decide(
                Observed { is_wanted, has_finalizer, reach, answer, stranded_for },
                self.set.when_lost,
            );
            Dealing { cluster: name, step, has_finalizer, order, is_given }
        };
        clusters.into_iter().map(deal).collect()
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

    /// Adds what the member's cache says to what its worker has said.
    fn by_the_cache(
        &self,
        parent: &Key,
        cluster: &Cluster,
        order: &Order,
        answer: Option<State>,
    ) -> Option<State> {
        let store = cluster.store(&self.set.watched());
        match store.last_outcome() {
            Some(Err(error)) => return Some(State::Failed(error)),
            Some(Ok(())) if answer.is_none() => {}
            _ => return answer,
        }
        let held = self.set.marked_for(parent, &store.peek(), Some(&order.parent_uid)).ok()?;
        let is_wanted = |child: &C| {
            let (name, digest) = (name_of(child.meta()), self.set.marks.get(child.meta(), DIGEST));
            !is_deleting(child) && order.children.iter().any(|w| w.name == name && Some(&*w.digest) == digest)
        };
        (held.len() == order.children.len() && held.iter().all(|(_, child)| is_wanted(child)))
            .then_some(State::Placed)
    }

    async fn hold(&self, parent: &mut ObjectMeta, clusters: &[&str], context: &Context) -> Result<(), Error> {
        let Some(patch) = self.set.holds.patch(parent, clusters) else { return Ok(()) };
        let view = View::<Metadata>::of(self.book.parent_kind.clone());
        let stored = Metadata { metadata: parent.clone(), types: None, _phantom: PhantomData };
        *parent = context.local().send(&view, &stored, None, patch).await?.metadata;
        Ok(())
    }

    /// Enters the step in the book. Returns the cluster's state, and what a person should be told.
    fn commit(
        &self,
        dealing: Dealing,
        parent: &ObjectMeta,
        context: &Context,
    ) -> (Option<State>, Option<Event>) {
        let (Dealing { cluster, step, order, is_given, .. }, key) = (dealing, context.key());
        let children = || {
            let (kind, label) = (&self.set.children.scope().resource.kind, self.set.marks.key(UID));
            format!("The {kind} objects labelled {label}={}", parent.uid.as_deref().unwrap_or_default())
        };
        match step {
            Step::Order { state, .. } => {
                match order.filter(|_| !is_given) {
                    Some(order) => self.book.give(key, &cluster, order),
                    None => self.book.edit(key, &cluster, |entry| entry.stranded = None),
                }
                (Some(state), None)
            }
            Step::Wait { state, at_most } => {
                let is_news = self.book.edit(key, &cluster, |entry| {
                    // An order that is no longer meant must not be carried out when the cluster returns.
                    entry.order.take_if(|_| !is_given);
                    entry.stranded.take_if(|_| matches!(state, State::Unavailable(_) | State::Placing));
                    let is_news = matches!(state, State::Stranded(_)) && entry.stranded.is_none();
                    entry.stranded = entry.stranded.or(is_news.then(Instant::now));
                    is_news
                });
                at_most.inspect(|delay| context.wake_after(*delay));
                let warning = is_news.then(|| format!("{} in cluster {cluster} {state}", children()));
                (Some(state), warning.map(|message| Event::warning("ChildrenStranded", message)))
            }
            Step::Release => {
                self.book.edit(key, &cluster, |entry| *entry = Entry::default());
                (None, None)
            }
            Step::Abandon(cause) => {
                self.book.edit(key, &cluster, |entry| *entry = Entry::default());
                let message = format!(
                    "{} were left in cluster {cluster}: {cause}. They are deleted if it recovers.",
                    children()
                );
                (None, Some(Event::warning("ChildrenAbandoned", message)))
            }
        }
    }
}
