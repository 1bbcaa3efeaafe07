//! Controllers: what wakes a reconciler, and how it is run.

mod builder;
mod context;
mod events;
pub(crate) mod finalizer;
mod follow;
mod handle;
mod instance;
mod keys;
mod objects;
mod outcome;
mod router;
mod trigger;
mod wiring;
mod worker;
mod write;

use std::{fmt::Debug, hash::Hash, sync::Arc, time::Duration};

use tokio_util::sync::DropGuard;

pub use self::{
    builder::ControllerBuilder,
    context::Context,
    events::{ObjectEvent, ObjectEvents},
    handle::Handle,
    keys::Keys,
    objects::Objects,
    outcome::{Failure, Next, Progress},
    trigger::Trigger,
};
use self::{handle::Control, instance::AnyController};
pub(crate) use self::{
    instance::Instance,
    objects::Flow,
    write::{NO_VERSION, to_json},
};
use crate::{Cached, Cluster, Clusters, Fleet, Key, queue::Retries, rights::Needs};

/// What a controller's queue can hold. Every type with these bounds qualifies. A key's `Debug` form is logged.
pub trait QueueKey: Clone + Debug + Eq + Hash + Send + Sync + 'static {}

impl<K: Clone + Debug + Eq + Hash + Send + Sync + 'static> QueueKey for K {}

/// Where a controller runs if several replicas share the fleet.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ReplicaScope {
    /// On the leader, including the controller's work in the members.
    Leader,
    /// On every replica in the local cluster. The controller's work in a member is done by that member's replica.
    EveryReplica,
    /// In each cluster on the replica that works there.
    Sharded,
}

#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) name: String,
    pub(crate) component: String,
    pub(crate) clusters: Clusters,
    is_on_every_replica: bool,
    workers: usize,
    timeout: Option<Duration>,
    pub(crate) resync: Duration,
    retries: Retries,
}

/// A reconciler with everything that wakes it, ready for a [`Manager`](crate::Manager).
///
/// There are three types of controller: for [objects](Self::of), for [keys](Self::of_keys) and for
/// [events](Self::of_events).
///
/// # Guarantees
///
/// - One key is never worked on twice at once. Changes that arrive together give one pass, and a change
///   during a pass gives one more.
/// - The reconciler gets a copy no older than this process's last write.
/// - Fresh changes and timers run before start-up and resync work, but that work gets at least one pass in ten.
/// - Each cluster has its own queue and workers, so a cluster that hangs delays no other.
/// - A panic fails that pass only.
/// - A kind that is not installed blocks nothing. Every object is reconciled again when the kind appears, and when a
///   watch recovers from a failure.
#[must_use = "a controller does nothing until a manager runs it"]
pub struct Controller {
    /// The controller itself, then its helper controllers.
    parts: Vec<Box<dyn AnyController>>,
    scope: ReplicaScope,
    pub(crate) needs: Needs,
    control: Arc<Control>,
    config_error: Option<String>,
    _stop_when_dropped: DropGuard,
}

impl Controller {
    /// Starts to describe a controller for the objects of a view. `name` labels its logs and metrics, and
    /// must be unique within a manager.
    pub fn of<V: Cached>(name: &str, objects: impl Into<Trigger<V>>) -> ControllerBuilder<Objects<V>> {
        let objects = objects.into();
        let mut builder = ControllerBuilder::new(name, Objects::new(objects.clone()), |key| Some(key));
        builder.needs.watch(None, &objects.view);
        builder
    }

    /// Starts to describe a controller for keys of your own, which need not be objects. See [`Keys`].
    pub fn of_keys<K: QueueKey>(name: &str) -> ControllerBuilder<Keys, K> {
        let mut builder = ControllerBuilder::new(name, Keys(()), |_| None);
        builder.settings.retries.is_rate_limited = true;
        builder
    }

    /// Starts to describe a controller whose handler gets every change. See [`ObjectEvents`].
    pub fn of_events<V: Cached>(
        name: &str,
        objects: impl Into<Trigger<V>>,
    ) -> ControllerBuilder<ObjectEvents<V>> {
        let objects = objects.into();
        let mut builder =
            ControllerBuilder::new(name, ObjectEvents::new(objects.clone()), |key: &Key| Some(key));
        builder.needs.watch(None, &objects.view);
        builder
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().map(|part| part.name())
    }

    /// The first configuration error that the builder found.
    pub(crate) fn config_error(&self) -> Option<&str> {
        self.config_error.as_deref()
    }

    pub(crate) fn control(&self) -> &Control {
        &self.control
    }

    pub(crate) fn scope(&self) -> ReplicaScope {
        self.scope
    }

    /// Whether the controller also works in or watches the members of other replicas.
    pub(crate) fn needs_all_members(&self) -> bool {
        self.parts.iter().any(|part| match self.scope {
            ReplicaScope::Leader => part.works_in_members() || part.watches_members(),
            ReplicaScope::EveryReplica => false,
            ReplicaScope::Sharded => part.watches_members(),
        })
    }

    /// Starts the controller's watches in `cluster`, and returns the instances to run there. Without `may_work`, they
    /// only watch.
    pub(crate) fn instances(&self, cluster: &Cluster, fleet: &Fleet, may_work: bool) -> Vec<Instance> {
        let instances: Vec<_> = self
            .parts
            .iter()
            .filter_map(|part| part.instance(cluster, fleet, &self.control, may_work))
            .collect();
        if cluster.name().is_empty() {
            self.control.started(instances.iter().flat_map(|instance| &instance.stores));
        }
        instances
    }

    pub(crate) fn publish_gauges(&self) {
        self.parts.iter().for_each(|part| part.publish_gauges());
    }
}
