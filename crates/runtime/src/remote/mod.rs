//! Children in other clusters, which Kubernetes' own owner references and garbage collector cannot reach.
//!
//! ```
//! use std::sync::LazyLock;
//!
//! use fairlead_runtime::{Context, Controller, Failure, Next, View, remote::{Home, RemoteChildren}};
//! use k8s_openapi::api::core::v1::ConfigMap;
//!
//! static COPIES: LazyLock<RemoteChildren<ConfigMap>> =
//!     LazyLock::new(|| RemoteChildren::new("copies", Home("hub-eu"), View::all()));
//!
//! async fn mirror(mut original: ConfigMap, context: Context) -> Result<Next, Failure> {
//!     let members = context.members().await?;
//!     let copies: Vec<_> = members.iter().map(|member| (member.name(), original.clone())).collect();
//!     println!("{}", COPIES.place(&mut original, copies, &context).await?);
//!     Ok(Next::on_change())
//! }
//!
//! let controller = Controller::of("mirror", View::<ConfigMap>::all().in_namespace("shared"))
//!     .owns_remote(&COPIES)
//!     .reconcile(mirror);
//! ```
//!
//! # Flow
//!
//! The parent, which lives in the local cluster, says which children it wants where with
//! [`place`](RemoteChildren::place). That call puts one finalizer per cluster on the parent, hands the list to each
//! cluster's own queue and workers, and returns what is known so far. The parent is reconciled again when a child or a
//! cluster changes. When the parent is deleted, so are its children, even if the parent has left the controller's view
//! or `--cascade=orphan` was given.
//!
//! # Guarantees
//!
//! - The parent's pass never waits for a member, so a member that hangs delays no other.
//! - A cluster's finalizer is on the parent before anything is created there, and comes off only when the API
//!   server there says that no child is left, or by the [policy](WhenLost) for lost clusters.
//! - An object that is not this parent's is never changed or deleted. If such an object has a wanted child's name, the
//!   cluster's state is [`State::Taken`].
//! - A child whose parent is gone or was replaced is deleted, once the local API server has confirmed that.
//!   This holds after downtime too, and in a cluster that comes back.
//!
//! # Caveats
//!
//! - The list of wanted children lives in memory. After a restart, children are repaired once a pass has called
//!   `place`.
//! - The parent's own finalizer or subroutines clean up only after its children are gone or abandoned.
//! - A change to an immutable field is refused for ever. To replace a child such as a Job, end its name in a
//!   [fingerprint](crate::names::fingerprint) of the fields that may change.
//!
//! # Marks
//!
//! Marks are the labels and annotations that tie a child to its parent. A child has the annotations
//! `fairlead.dev/parent-cluster-name`, `-group`, `-kind`, `-namespace`, `-name`, `-uid` and `-set`. It also has
//! `-cluster-name` and `-uid` as labels. A child that was placed also has `-digest`, `-member` and `-child`. Those
//! three prevent a wrong deletion if someone copies the child, or if its cluster is in the fleet under two names.
//!
//! A parent has the finalizers `SET.children.fairlead.dev/CLUSTER`. Under the same prefix it has the label
//! `has-finalizer` and the annotation `clusters`, which spells out the names that a finalizer had to shorten.
//!
//! # Rights
//!
//! In the local cluster: get and patch on parents, and create on Events. In the members: get, list, watch,
//! create, patch and delete on the children's kind.

mod finalizers;
mod marks;
mod member;
mod parent;
mod placement;
mod plan;
mod reconcile;
mod tasks;
mod wanted;

use std::{sync::Arc, time::Duration};

use kube::{
    Resource, ResourceExt,
    api::{Api, ListParams, Patch, PatchParams},
    core::{ApiResource, DynamicObject, Expression, ObjectMeta, PartialObjectMeta},
};
use serde::Serialize;

use self::marks::Marks;
pub use self::{
    marks::RemoteOwner,
    placement::{Placement, State},
};
use crate::{Cached, Cluster, Clusters, Context, Error, Health, Index, Key, View, names::label_value};

/// What to do about unwanted children in a cluster that is unhealthy, has left the fleet or keeps refusing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenLost {
    /// Keep the finalizer until the cluster is back.
    Wait,
    /// Remove the finalizer after waiting this long, with a Warning Event that names the cluster. A restart of
    /// the process starts the wait again. The children are deleted if the cluster ever returns.
    AbandonAfter(Duration),
}

/// The name by which the members know the local cluster. **Two clusters that share a member need different names,**
/// or each would treat the other's children as orphans.
#[derive(Clone, Copy, Debug)]
pub struct Home<'a>(pub &'a str);

/// One set of children of kind `C`, for the parents of one controller. The value holds only settings.
#[derive(Clone)]
#[must_use]
pub struct RemoteChildren<C: 'static> {
    name: String,
    home: String,
    children: View<C>,
    marks: Marks,
    finalizers: finalizers::Finalizers,
    clusters: Clusters,
    when_lost: WhenLost,
    deleter: Option<Deleter>,
    by_parent: &'static Index<C>,
}

type Deleter = Arc<dyn Fn(&ObjectMeta) -> Option<String> + Send + Sync>;

impl<C: Cached + Resource + Serialize> RemoteChildren<C> {
    /// `name` distinguishes the set from the parents' other sets. It must be a DNS label, and must not change, because
    /// it is stored on objects. `children` gives the children's kind, and may narrow where they are looked for.
    pub fn new(name: &str, Home(home): Home<'_>, children: View<C>) -> Self {
        Self {
            name: name.to_owned(),
            home: home.to_owned(),
            children,
            marks: Marks("fairlead.dev".into()),
            finalizers: finalizers::Finalizers(format!("{name}.children.fairlead.dev")),
            clusters: Clusters::Members,
            when_lost: WhenLost::AbandonAfter(Duration::from_secs(300)),
            deleter: None,
            by_parent: const { &Index::new(marks::parents::<C>) },
        }
    }

    /// Where children may be placed. The default is the members.
    pub fn in_clusters(mut self, clusters: Clusters) -> Self {
        self.clusters = clusters;
        self
    }

    /// The policy for lost clusters. The default is to abandon their children after five minutes.
    pub fn when_lost(mut self, policy: WhenLost) -> Self {
        self.when_lost = policy;
        self
    }

    /// Deletes each child as the user that `user` names for it, if any. This suits children that you
    /// [mark](Self::mark) and create [as another user](Cluster::impersonating). The [manifests](crate::Manager::manifests)
    /// then have no right to write the children.
    pub fn deleted_as(
        mut self,
        user: impl Fn(&ObjectMeta) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.deleter = Some(Arc::new(user));
        self
    }

    /// Puts the marks on children and parents under this domain, to take over from a controller that used that domain.
    /// No other set of the same parents may use the domain, and all the parents' finalizers under it count as this
    /// set's.
    ///
    /// A child that has only `parent-uid`, `parent-namespace` and `parent-name`, as annotations or labels, is adopted
    /// by the parent with that UID. Such a child is never deleted as an orphan, since its parent's kind is unknown.
    pub fn domain(mut self, domain: &str) -> Self {
        self.marks.0 = domain.to_owned();
        self.finalizers.0 = domain.to_owned();
        self
    }

    /// Marks a child that you create yourself in place of [placing](Self::place) it. The child wakes its parent and is
    /// deleted after the parent, but no finalizer waits for that deletion.
    ///
    /// # Errors
    ///
    /// If the parent has no UID because it was not read from a cluster.
    pub fn mark<P: Resource<DynamicType = ()>>(&self, parent: &P, child: &mut C) -> Result<(), Error> {
        let owner = self.owner(parent.meta(), &ApiResource::erase::<P>(&()))?;
        self.marks.write(&owner, child.meta_mut());
        Ok(())
    }

    /// The parent that a child's marks name.
    pub fn owner_of(&self, child: &C) -> Option<RemoteOwner> {
        self.marks.read(child.meta())
    }

    /// The parent's children in one cluster, with their status, as the cache has them now. This never waits. The parent
    /// is reconciled again when the children change.
    ///
    /// # Errors
    ///
    /// If the cluster is unknown or unhealthy, its cache is not filled or is failing, or a child does not decode.
    pub fn children_of(
        &self,
        parent: &impl Resource,
        cluster: &str,
        context: &Context,
    ) -> Result<Vec<C>, Error> {
        context.follow_fleet(Some(cluster));
        let parent = parent.meta();
        let cluster = context.fleet().get(cluster)?;
        if let Health::Unhealthy(cause) = cluster.health() {
            return Err(cause);
        }
        let store = cluster.store(&self.watched());
        store.last_outcome().unwrap_or_else(|| Err(Error::Behind(self.children.scope().to_string())))?;
        let key = Key::new("", parent.namespace.as_deref(), parent.name.as_deref().unwrap_or_default());
        let held = self.children_marked_for(&key, &store.peek(), parent.uid.as_deref())?;
        Ok(held
            .into_iter()
            .filter(|(owner, _)| Some(&owner.uid) == parent.uid.as_ref())
            .map(|held| held.1)
            .collect())
    }

    /// Takes this set's finalizers off every parent of kind `P`, and returns how many had one. The children stay. Call
    /// this when uninstalling, after the controller has stopped.
    ///
    /// # Errors
    ///
    /// If a request fails. Calling it again continues with the remaining parents.
    pub async fn release_all<P: Resource<DynamicType = ()>>(&self, local: &Cluster) -> Result<usize, Error> {
        let resource = ApiResource::erase::<P>(&());
        let held = ListParams::default().labels(&self.finalizers.label());
        let mut released = 0;
        let parents = View::<Metadata>::of(resource.clone());
        for listed in Api::<DynamicObject>::all_with(local.client(), &resource).list_metadata(&held).await? {
            let namespace = listed.metadata.namespace.as_deref();
            let name = listed.name_any();
            for tries_left in (0..5).rev() {
                let Some(parent) = local.fetch(&parents, namespace, &name).await? else { break };
                let Some(mut patch) = self.finalizers.patch(&parent.metadata, &[]) else { break };
                patch["metadata"]["resourceVersion"] = parent.resource_version().into();
                let request = parents.scope().request(namespace).patch(
                    &name,
                    &PatchParams::default(),
                    &Patch::Merge(patch),
                );
                match local.open(request?).await {
                    Err(error) if error.is_conflict() && tries_left > 0 => {}
                    outcome => {
                        outcome?;
                        released += 1;
                        break;
                    }
                }
            }
        }
        Ok(released)
    }

    /// The children that are marked with our home.
    fn watched(&self) -> View<C> {
        let ours = Expression::Equal(self.marks.key(marks::CLUSTER), label_value(&self.home));
        self.children.clone().with_labels(ours)
    }
}

type Metadata = PartialObjectMeta<DynamicObject>;

/// One controller's use of a set.
struct ChildReconciler<C: 'static> {
    set: RemoteChildren<C>,
    tasks: Arc<tasks::TaskStore>,
    /// The parents that have our finalizers, if the controller's view has selectors and so may miss some of them.
    parents_with_finalizer: Option<View<Metadata>>,
}

impl<C: Cached> ChildReconciler<C> {
    /// Looks up a parent that has our finalizers but is outside the controller's view.
    async fn unselected_parent(&self, context: &Context) -> Result<Option<Metadata>, Error> {
        let Some(held) = &self.parents_with_finalizer else { return Ok(None) };
        match context.fleet().local().store(held).fresh().await {
            Err(Error::NotServed(_)) => Ok(None),
            reader => Ok(reader?.get_named(&context.key().name)?),
        }
    }
}
