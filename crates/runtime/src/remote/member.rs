//! The member's side: carries out a parent's task in one cluster, and deletes orphans.

use std::{sync::Arc, time::Duration};

use http_body_util::BodyExt;
use kube::{
    Resource, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, Preconditions, PropagationPolicy},
    core::{ObjectList, ObjectMeta},
};
use serde::Serialize;
use serde_json::Value;

use super::{
    ChildReconciler, Metadata, RemoteOwner, State,
    marks::{DIGEST, MEMBER, UID, name_of},
    tasks::{Report, Task, WantedChild},
};
use crate::{
    Cached, Clusters, Context, Controller, ControllerBuilder, Error, Failure, Key, Keys, Next, Right, Verb,
    View,
    cache::raw,
    controller::{NO_VERSION, Settings, finalizer::is_deleting, to_json},
    key::Name,
    names::label_value,
    patch::is_subset,
};

const WORKERS: usize = 4;
/// The poll interval for a child that is being deleted but is not visible to the watch.
const UNSEEN_DELETION_POLL: Duration = Duration::from_secs(5);

impl<C: Cached + Resource + Serialize> ChildReconciler<C> {
    pub(super) fn members_controller<P: Cached>(
        self: Arc<Self>,
        builder: ControllerBuilder<Keys>,
        parents: View<P>,
        settings: &Settings,
    ) -> Controller {
        let mapper = self.clone();
        let mut builder = (builder.in_clusters(self.set.clusters).workers(WORKERS))
            .component(&settings.component)
            .resync(settings.resync)
            .needs(Right::to([Verb::Get, Verb::Patch], &parents).in_clusters(Clusters::Local))
            .watches(self.set.watched(), move |child, _| {
                mapper.owner_of(child.meta()).map(|owner| owner.key())
            });
        if self.set.deleter.is_none() {
            builder = builder
                .needs(Right::to([Verb::Get, Verb::Create, Verb::Patch, Verb::Delete], &self.set.watched()));
        }
        if settings.clusters != Clusters::Local {
            builder.set_config_error(
                "only objects in the local cluster can have remote children; drop in_clusters",
            );
        }
        builder.reconcile(move |parent, context| self.clone().pass(parents.clone(), parent, context))
    }

    fn owner_of(&self, child: &ObjectMeta) -> Option<RemoteOwner> {
        self.set.our_owner_of(child).filter(|owner| owner.may_be_of_kind(&self.tasks.parent_kind))
    }

    /// Whether another member placed the child. Two members can be one cluster, and neither may undo the other's work.
    fn is_another_members(&self, child: &ObjectMeta, context: &Context) -> bool {
        let member = child.annotations.as_ref().and_then(|marks| marks.get(&self.set.marks.key(MEMBER)));
        member.is_some_and(|member| member != context.cluster().name() && context.fleet().may_have(member))
    }

    async fn pass<P: Cached>(
        self: Arc<Self>,
        parents: View<P>,
        parent: Key,
        context: Context,
    ) -> Result<Next, Failure> {
        let cluster = context.cluster();
        let assigned = self.tasks.task(&parent, cluster.name());
        let uid = match context.fleet().local().store(&parents).fresh().await?.uid(&parent.name) {
            None => self
                .unselected_parent(&context)
                .await?
                .filter(is_deleting)
                .and_then(|parent| parent.metadata.uid),
            uid => uid,
        };
        let task = assigned.as_ref().filter(|task| {
            task.connection == cluster.incarnation() && Some(&task.parent_uid) == uid.as_ref()
        });

        let cached = match context.read(&self.set.watched()).await {
            Err(Error::NotServed(_)) if task.is_none_or(|task| task.children.is_empty()) => Ok(Vec::new()),
            reader => {
                reader.and_then(|reader| self.set.children_marked_for(&parent, &reader, uid.as_deref()))
            }
        };
        // Children that cannot be read can still be deleted.
        let cached = match cached {
            Err(Error::Undecodable(_)) if task.is_some_and(|task| task.children.is_empty()) => Ok(Vec::new()),
            cached => cached,
        };
        let mut versions = Vec::new();
        let work = async {
            let cached =
                cached?.into_iter().filter(|(owner, _)| owner.may_be_of_kind(&self.tasks.parent_kind));
            let (own, possible_orphans): (Vec<_>, _) =
                cached.partition(|(owner, _)| Some(&owner.uid) == uid.as_ref());
            let mut own: Vec<_> = own.into_iter().map(|(_, child)| child).collect();
            own.retain(|child| !self.is_another_members(child.meta(), &context));
            versions.extend(own.iter().filter_map(ResourceExt::resource_version));
            let orphans_deleted = self.delete_orphans(&parent, possible_orphans, &context).await;
            let state = match task {
                Some(task) if task.children.is_empty() => self.delete_all(task, &own, &context).await,
                Some(task) => self.converge(task, &own, &context).await,
                None => Ok(State::Placed),
            };
            orphans_deleted.and(state)
        };
        let outcome = work.await;

        let state = match &outcome {
            // The cache was behind, which says nothing about the children.
            Err(error) if error.is_conflict() => return Err(error.clone().into()),
            outcome => outcome.clone().unwrap_or_else(State::Failed),
        };
        if task.is_some() || assigned.is_none() {
            let has_children = task.is_some() || !versions.is_empty();
            let report =
                uid.filter(|_| has_children).map(|parent_uid| Report { parent_uid, state, versions });
            self.tasks.store_report(&parent, cluster.name(), task, report);
        }
        match outcome? {
            State::Taken(_) => Ok(Next::with_backoff()),
            _ => Ok(Next::on_change()),
        }
    }

    /// Deletes orphans: children whose marks name this key, but whose parent the API server no longer has.
    async fn delete_orphans(
        &self,
        parent: &Key,
        mut possible_orphans: Vec<(RemoteOwner, C)>,
        context: &Context,
    ) -> Result<(), Error> {
        possible_orphans.retain(|(owner, child)| owner.kind.is_some() && !is_deleting(child));
        if possible_orphans.is_empty() {
            return Ok(());
        }
        // The cache may lag, or leave the parent out by its selectors.
        let parents = View::<Metadata>::of(self.tasks.parent_kind.clone());
        let present = context.fleet().local().fetch_existing(&parents, &parent.name).await?;
        for (_, orphan) in possible_orphans
            .iter()
            .filter(|(owner, _)| !present.as_ref().is_some_and(|parent| owner.is(parent)))
        {
            tracing::info!(child = %name_of(orphan.meta()), "deleting a child whose parent is gone");
            self.delete(orphan.meta(), context).await?;
        }
        Ok(())
    }

    /// Applies the wanted children and deletes the rest. A failure for one child does not stop the others.
    async fn converge(&self, task: &Task, own: &[C], context: &Context) -> Result<State, Error> {
        let mut outcome = Ok(State::Placed);
        let mut note = |next: Result<State, Error>| match (&outcome, &next) {
            (Err(_) | Ok(State::Taken(_)), _) | (_, Ok(State::Placed)) => {}
            _ => outcome = next,
        };
        for child in
            own.iter().filter(|child| task.children.iter().all(|wanted| wanted.name != name_of(child.meta())))
        {
            note(self.delete(child.meta(), context).await.map(|()| State::Placing));
        }
        for wanted in task.children.iter() {
            let cached = own.iter().find(|child| name_of(child.meta()) == wanted.name);
            note(self.create_or_update(task, wanted, cached, context).await);
        }
        outcome
    }

    async fn create_or_update(
        &self,
        task: &Task,
        wanted: &WantedChild,
        cached: Option<&C>,
        context: &Context,
    ) -> Result<State, Error> {
        let mut body: Value = raw::decode(wanted.json.as_bytes()).map_err(Error::Invalid)?;
        body["metadata"]["annotations"][self.set.marks.key(MEMBER)] = context.cluster().name().into();
        if let Some(child) = cached {
            let is_current = self.set.marks.get(child.meta(), DIGEST) == Some(&wanted.digest);
            return match is_current
                && !is_deleting(child)
                && (self.tasks.is_as_applied(context, child.meta()) || is_subset(&body, &to_json(child)?))
            {
                true => Ok(State::Placed),
                false => self.apply(body, &wanted.name, Some(child.meta()), context).await,
            };
        }
        let refusal = match self.apply(body.clone(), &wanted.name, None, context).await {
            Err(error) if error.is_conflict() => error,
            outcome => return outcome,
        };
        let children = View::<Metadata>::of(self.set.children.scope().resource.clone());
        let existing = context.cluster().fetch_existing(&children, &wanted.name).await?.ok_or(refusal)?;
        match self.owner_of(&existing.metadata) {
            Some(owner)
                if owner.uid == task.parent_uid && self.is_another_members(&existing.metadata, context) =>
            {
                let is_same = self.set.marks.get(&existing.metadata, DIGEST) == Some(&wanted.digest);
                Ok(if is_same { State::Placed } else { State::Taken(context.cluster().key_of(&wanted.name)) })
            }
            Some(owner) if owner.uid == task.parent_uid => {
                self.apply(body, &wanted.name, Some(&existing.metadata), context).await
            }
            // The child of an earlier parent, which is already being deleted.
            Some(owner) if owner.key() == *context.key() && is_deleting(&existing) => Ok(State::Placing),
            _ => Ok(State::Taken(context.cluster().key_of(&wanted.name))),
        }
    }

    /// Updates the child at the resourceVersion of `seen`. Without `seen`, creates the child.
    async fn apply(
        &self,
        mut body: Value,
        name: &Name,
        seen: Option<&ObjectMeta>,
        context: &Context,
    ) -> Result<State, Error> {
        if seen.is_some_and(|seen| seen.deletion_timestamp.is_some()) {
            return Ok(State::Placing);
        }
        body["metadata"]["resourceVersion"] =
            seen.and_then(|seen| seen.resource_version.as_deref()).unwrap_or(NO_VERSION).into();
        let request = self.set.children.scope().request(name.namespace());
        let params = PatchParams::apply(context.component()).force();
        let reply = context.cluster().open(request.patch(name.name(), &params, &Patch::Apply(body))?).await?;
        let applied: Metadata = raw::decode(&reply.collect().await?.to_bytes()).map_err(Error::Invalid)?;
        self.tasks.note_applied(context, &applied.metadata);
        Ok(State::Placed)
    }

    /// Deletes all children. Returns `Placed` only once the API server confirms that none is left.
    async fn delete_all(&self, task: &Task, own: &[C], context: &Context) -> Result<State, Error> {
        let mut left: Vec<_> = own.iter().map(|child| child.meta().clone()).collect();
        if left.is_empty() {
            left = self.list_children(&task.parent_uid, context).await?;
            if !left.is_empty() {
                context.wake_after(UNSEEN_DELETION_POLL);
            }
        }
        for child in &left {
            self.delete(child, context).await?;
        }
        Ok(if left.is_empty() { State::Placed } else { State::Removing })
    }

    async fn list_children(&self, parent_uid: &str, context: &Context) -> Result<Vec<ObjectMeta>, Error> {
        let scope = self.set.children.scope();
        let marked =
            ListParams::default().labels(&format!("{}={}", self.set.marks.key(UID), label_value(parent_uid)));
        let reply = match context
            .cluster()
            .open(scope.request(scope.namespace.as_deref()).list_metadata(&marked)?)
            .await
        {
            Err(error)
                if error.is_not_found()
                    && matches!(context.read(&self.set.watched()).await, Err(Error::NotServed(_))) =>
            {
                return Ok(Vec::new());
            }
            reply => reply?.collect().await?.to_bytes(),
        };
        let listed: ObjectList<Metadata> = raw::decode(&reply).map_err(Error::Invalid)?;
        let children = listed
            .items
            .into_iter()
            .map(|child| child.metadata)
            .filter(|child| !self.is_another_members(child, context));
        Ok(children
            .filter(|child| self.owner_of(child).is_some_and(|owner| owner.uid == parent_uid))
            .collect())
    }

    /// Deletes the child if its UID and resourceVersion are unchanged, together with whatever it owns in its own
    /// cluster.
    async fn delete(&self, child: &ObjectMeta, context: &Context) -> Result<(), Error> {
        if child.deletion_timestamp.is_some() {
            return Ok(());
        }
        let params = DeleteParams {
            preconditions: Some(Preconditions {
                uid: child.uid.clone(),
                resource_version: child.resource_version.clone(),
            }),
            propagation_policy: Some(PropagationPolicy::Background),
            ..DeleteParams::default()
        };
        let name = name_of(child);
        let request = self.set.children.scope().request(name.namespace()).delete(name.name(), &params)?;
        let deleter = self
            .set
            .deleter
            .as_ref()
            .and_then(|user| user(child))
            .map(|user| context.cluster().impersonating(&user))
            .transpose()?;
        match deleter.as_ref().unwrap_or(context.cluster()).open(request).await {
            Err(error) if error.is_not_found() => Ok(()),
            reply => reply.map(drop),
        }
    }
}
