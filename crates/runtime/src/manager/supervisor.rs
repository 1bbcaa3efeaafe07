//! Starts and stops the controllers in each cluster as the fleet and its replicas change.

use std::{
    any::Any,
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use parking_lot::Mutex;
use tokio::{sync::watch, task::JoinSet};
use tokio_util::sync::CancellationToken;

use super::Launcher;
use crate::{Cluster, Controller, Fleet, FleetChange, controller::ReplicaScope, fleet::Group};

/// The phase that `/readyz` reports on, until the shutdown.
#[derive(Clone, Copy)]
pub(super) enum Phase {
    Starting,
    /// Another replica leads. A standby reports ready, so that a rolling update can go on to replace the leader.
    Standby,
    Running,
}

/// A manager's state, shared with its endpoints.
pub(super) struct Supervisor {
    pub(super) launcher: Launcher,
    pub(super) fleet: Fleet,
    pub(super) phase: Mutex<Phase>,
    /// The replicas as their Leases show them. The fleet is told once the work that has moved away has stopped.
    pub(super) group: watch::Sender<Group>,
    /// The stores that a warm standby keeps alive until its controllers start.
    pub(super) warm_caches: Mutex<Vec<Box<dyn Any + Send + Sync>>>,
    pub(super) are_webhooks_ready: Arc<AtomicBool>,
    /// The caches of a converted kind can fill only once a ready replica converts it.
    pub(super) has_conversions: bool,
    pub(super) is_stopping: CancellationToken,
}

/// What runs in one cluster.
struct ClusterInstances {
    cluster: Cluster,
    /// Whether this replica works there.
    is_own: bool,
    /// The instances that depend on `is_own`.
    sharded: JoinSet<()>,
    unsharded: JoinSet<()>,
}

/// Whether a controller runs in the cluster whichever replica works there.
fn is_unsharded(controller: &Controller, cluster: &Cluster) -> bool {
    match controller.scope() {
        ReplicaScope::Leader => true,
        ReplicaScope::EveryReplica => cluster.name().is_empty(),
        ReplicaScope::Sharded => false,
    }
}

impl Supervisor {
    /// Runs until `stop`, then waits for running passes. Dropping the future cancels the passes.
    pub(super) async fn run(&self, stop: &CancellationToken) {
        // The local cluster sorts first, so its queues are open before any member's watch can feed them.
        let mut clusters = BTreeMap::from([(String::new(), self.instances_in(self.fleet.local().clone()))]);
        let mut changes = self.fleet.changes();
        let mut launches = self.launcher.launches();
        let mut group = self.group.subscribe();
        launches.mark_changed();
        if self.fleet.replicas().is_sharded() {
            group.mark_changed();
        }
        *self.phase.lock() = Phase::Running;
        tracing::info!(controllers = self.launcher.controllers().len(), "started");
        loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => break,
                Ok(()) = launches.changed() => {
                    let new = self.controllers(false);
                    if new.iter().any(|controller| controller.needs_all_members()) {
                        self.fleet.keep_all_connected();
                    }
                    for instances in clusters.values_mut() {
                        self.start(&new, instances).await;
                    }
                    if self.fleet.replicas().works_in("") {
                        self.warm_caches.lock().clear();
                    }
                }
                Ok(()) = group.changed() => {
                    let latest = group.borrow_and_update().clone();
                    self.rebalance(latest, &mut clusters).await;
                    // A new leader has further controllers to start.
                    launches.mark_changed();
                }
                Some(change) = changes.next() => match change {
                    FleetChange::Joined(cluster) => {
                        let mut instances = self.instances_in(cluster);
                        self.start(&self.controllers(true), &mut instances).await;
                        clusters.insert(instances.cluster.name().to_owned(), instances);
                    }
                    FleetChange::Left(name) => {
                        if let Some(mut instances) = clusters.remove(&name) {
                            instances.sharded.abort_all();
                            instances.unsharded.shutdown().await;
                            instances.sharded.shutdown().await;
                        }
                    }
                    FleetChange::Updated(_) => {}
                },
            }
        }

        self.launcher.controllers().iter().for_each(|controller| controller.control().stop.cancel());
        for instances in clusters.values_mut() {
            while instances.unsharded.join_next().await.is_some() {}
            while instances.sharded.join_next().await.is_some() {}
        }
    }

    fn instances_in(&self, cluster: Cluster) -> ClusterInstances {
        let is_own = self.fleet.replicas().works_in(cluster.name());
        ClusterInstances { cluster, is_own, sharded: JoinSet::new(), unsharded: JoinSet::new() }
    }

    fn may_run(&self, controller: &Controller) -> bool {
        controller.scope() != ReplicaScope::Leader || self.fleet.replicas().works_in("")
    }

    fn controllers(&self, started: bool) -> Vec<Arc<Controller>> {
        let mut controllers = self.launcher.controllers();
        controllers.retain(|controller| {
            let control = controller.control();
            !control.stop.is_cancelled() && control.has_started() == started && self.may_run(controller)
        });
        controllers
    }

    async fn start(&self, controllers: &[Arc<Controller>], instances: &mut ClusterInstances) {
        if controllers.is_empty() {
            return;
        }
        for controller in controllers {
            let is_unsharded = is_unsharded(controller, &instances.cluster);
            let may_work = is_unsharded || instances.is_own;
            if may_work || controller.scope() == ReplicaScope::Sharded {
                let running = if is_unsharded { &mut instances.unsharded } else { &mut instances.sharded };
                while running.try_join_next().is_some() {}
                let new = controller.instances(&instances.cluster, &self.fleet, may_work);
                running.extend(new.into_iter().map(|instance| instance.run));
            }
        }
        // Yield, because the Lease is renewed on this same task.
        tokio::task::yield_now().await;
    }

    /// Stops the work that has moved to other replicas, and starts the work that has moved here.
    async fn rebalance(&self, group: Group, clusters: &mut BTreeMap<String, ClusterInstances>) {
        let replicas = crate::Replicas::from(group);
        let mut moved: Vec<&mut ClusterInstances> = clusters
            .values_mut()
            .filter(|instances| instances.is_own != replicas.works_in(instances.cluster.name()))
            .collect();
        // Never stop the local cluster's instances. Leadership is only ever gained, and an instance that started
        // earlier may be reading a stream of keys.
        let is_member = |instances: &&mut &mut ClusterInstances| !instances.cluster.name().is_empty();
        moved.iter_mut().filter(is_member).for_each(|instances| instances.sharded.abort_all());
        for instances in moved.iter_mut().filter(is_member) {
            instances.sharded.shutdown().await;
        }
        self.fleet.set_replicas(replicas);
        for instances in moved {
            instances.is_own = !instances.is_own;
            let mut controllers = self.controllers(true);
            controllers.retain(|controller| {
                !is_unsharded(controller, &instances.cluster) && !instances.cluster.is_closed()
            });
            self.start(&controllers, instances).await;
        }
    }

    /// Only the local cluster counts: a dead member must not take the operator out of service.
    pub(super) fn readiness(&self) -> Result<(), &'static str> {
        let phase = *self.phase.lock();
        let is_unfilled =
            |controller: &Arc<Controller>| self.may_run(controller) && !controller.control().is_ready();
        match phase {
            _ if self.is_stopping.is_cancelled() => Err("shutting down"),
            Phase::Starting => Err("starting"),
            _ if !self.are_webhooks_ready.load(Ordering::Relaxed) => {
                Err("the webhooks have no certificate that the API server trusts; the log says why")
            }
            _ if self.has_conversions => Ok(()),
            Phase::Running if self.launcher.controllers().iter().any(is_unfilled) => {
                Err("the caches are not filled; the log says why")
            }
            Phase::Running if !self.fleet.is_complete() => {
                Err("the clusters are not listed; the log says why")
            }
            Phase::Running if !self.fleet.replicas().are_listed() => {
                Err("the replicas are not listed; the log says why")
            }
            Phase::Standby | Phase::Running => Ok(()),
        }
    }

    /// Gauges are set only when someone scrapes.
    pub(super) fn publish_gauges(&self) {
        self.launcher.controllers().iter().for_each(|controller| controller.publish_gauges());
        let replicas = self.fleet.replicas();
        let members = self.fleet.members();
        let own = members.iter().filter(|member| replicas.works_in(member.name()));
        let health = own.map(|member| (member.name(), member.health().is_healthy()));
        self.fleet.local().metrics().publish_members(health);
    }
}
