//! The process around the controllers.

#[cfg(feature = "endpoints")]
mod access;
mod election;
#[cfg(feature = "endpoints")]
mod endpoints;
mod launcher;
mod membership;
mod run;
mod supervisor;

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::coordination::v1::Lease;
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

#[cfg(feature = "endpoints")]
pub use self::endpoints::MetricsEndpoint;
use self::supervisor::{Phase, Supervisor};
pub use self::{election::Election, launcher::Launcher, run::termination};
#[cfg(feature = "webhooks")]
use crate::webhook::{Server, Webhooks};
use crate::{
    Cluster, Clusters, Controller, Fleet, ManagerError, Manifests, Right, Verb, View, cluster::LeaseKind,
    provider::Source, rights::Needs,
};

/// Runs controllers, with probes, metrics, leader election and a graceful shutdown. The graceful shutdown is always on,
/// and the rest are off until you ask for them.
///
/// The manager logs through [`tracing`], and leaves the choice of a subscriber to you.
#[must_use]
pub struct Manager {
    fleet: Fleet,
    controllers: Vec<Controller>,
    providers: usize,
    launcher: CloseOnDrop,
    registry: Registry,
    #[cfg(feature = "endpoints")]
    endpoints: endpoints::Endpoints,
    #[cfg(feature = "webhooks")]
    webhooks: Option<Webhooks>,
    replication: Replication,
    is_warm_standby: bool,
    grace: Duration,
}

/// What a manager does about other processes of the same program.
enum Replication {
    None,
    Standby(Election),
    Sharding(Election),
}

/// Stops the controllers however the manager ends, even if someone keeps a launcher.
struct CloseOnDrop(Launcher);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Manager {
    /// A manager whose local cluster is `cluster`.
    pub fn new(cluster: Cluster) -> Self {
        let mut registry = Registry::default();
        cluster.metrics().register(&mut registry);
        Self {
            fleet: Fleet::new(cluster),
            controllers: Vec::new(),
            providers: 0,
            launcher: CloseOnDrop(Launcher::new()),
            registry,
            #[cfg(feature = "endpoints")]
            endpoints: Default::default(),
            #[cfg(feature = "webhooks")]
            webhooks: None,
            replication: Replication::None,
            is_warm_standby: false,
            grace: Duration::from_secs(30),
        }
    }

    /// Adds a controller.
    pub fn controller(mut self, controller: Controller) -> Self {
        self.controllers.push(controller);
        self
    }

    /// Keeps the fleet in step with the clusters that a [provider](crate::provider) finds. A manager may have several
    /// providers.
    pub fn provider(mut self, provider: impl Into<Source>) -> Self {
        self.providers += 1;
        let controller = provider.into().into_controller(self.providers, &self.fleet);
        self.controller(controller)
    }

    /// Serves `/healthz` and `/readyz`. The process is ready once the local cluster's caches are filled and
    /// the providers have listed their clusters, or while it waits to become the leader.
    #[cfg(feature = "endpoints")]
    pub fn probes(mut self, listener: std::net::TcpListener) -> Self {
        self.endpoints.probes = Some(listener);
        self
    }

    /// Serves `/metrics`.
    #[cfg(feature = "endpoints")]
    pub fn metrics(mut self, endpoint: MetricsEndpoint) -> Self {
        self.endpoints.metrics = Some(endpoint);
        self
    }

    /// Serves [webhooks](crate::webhook), whether or not this replica leads. A second call replaces the first.
    #[cfg(feature = "webhooks")]
    pub fn webhooks(mut self, webhooks: Webhooks) -> Self {
        self.webhooks = Some(webhooks);
        self
    }

    /// Runs the controllers only while this process holds a Lease.
    pub fn leader_election(mut self, election: Election) -> Self {
        self.replication = Replication::Standby(election);
        self
    }

    /// Shares the members among all replicas, in place of [`leader_election`](Self::leader_election). Each replica holds a
    /// Lease of its own, and needs the rights to get, list, create, update, patch and delete Leases in that namespace.
    ///
    /// | A controller that runs in | Runs on |
    /// |---|---|
    /// | [A member](crate::Clusters::Members) | The one replica that the member falls to |
    /// | The local cluster | The leader, unless it is to run [on every replica](crate::ControllerBuilder::on_every_replica) |
    ///
    /// # Guarantees
    ///
    /// - A replica that comes or goes moves only its own share of the members.
    /// - A member moves only after its passes on the old replica have been cancelled, or that replica's Lease has run out.
    /// - A replica that is frozen or cut off begins no write once it has missed its renewal deadline, and
    ///   [`run`](Self::run) returns an error.
    ///
    /// # Caveats
    ///
    /// A replica also connects to another replica's member once a pass
    /// [asks for that member](crate::Context::in_cluster). It connects to every member if a controller calls
    /// [`members`](crate::Context::members), [watches](crate::ControllerBuilder::watches_in) the members, or has
    /// [`remote`](crate::remote) children. Such a controller still works, but sharding then saves that replica no
    /// memory.
    ///
    /// If the leader runs without sharding, the other replicas leave all members to it. They need one renewal period to
    /// notice such a leader. To turn sharding off with no overlap, stop all replicas first.
    pub fn sharding(mut self, election: Election) -> Self {
        self.replication = Replication::Sharding(election);
        self
    }

    /// Fills the local cluster's caches while this replica waits to become the leader, so that it can begin at once.
    /// That covers the views that each controller's builder was given, and takes as much memory as on the leader.
    ///
    /// A warm cache may lag behind the last leader's final writes, as any cache does behind another process.
    pub fn warm_standby(mut self) -> Self {
        self.is_warm_standby = true;
        self
    }

    /// The objects to apply to the local cluster so that this manager can run as a ServiceAccount: the account, its
    /// roles and bindings, the webhook configurations, and the definition of each kind that has a conversion.
    ///
    /// The roles have the rights for each controller's views and [declared requests](crate::ControllerBuilder::needs),
    /// the providers, the election and the servers. To print the manifests without a cluster, use [`Cluster::offline`].
    pub fn manifests(&self, namespace: &str, account: &str) -> Manifests {
        let objects = self.needs().manifests(Clusters::Local, namespace, account).into_iter();
        #[cfg(feature = "webhooks")]
        let objects = objects.chain(self.webhooks.iter().flat_map(Webhooks::manifests));
        Manifests(objects.collect())
    }

    /// The account, roles and bindings to apply to each member.
    pub fn member_manifests(&self, namespace: &str, account: &str) -> Manifests {
        Manifests(self.needs().manifests(Clusters::Members, namespace, account))
    }

    fn needs(&self) -> Needs {
        let mut needs = Needs::default();
        let launched = self.launcher.0.controllers();
        for controller in self.controllers.iter().chain(launched.iter().map(Arc::as_ref)) {
            needs.extend(controller.needs.clone());
        }
        if let Replication::Standby(election) | Replication::Sharding(election) = &self.replication {
            let leases = View::<Lease>::all().in_namespace(&election.namespace);
            needs.add(Right::to([Verb::Create], &leases));
            needs.add(Right::to([Verb::Get, Verb::Update], &leases).named(&election.name));
            if matches!(self.replication, Replication::Sharding(_)) {
                needs.add(Right::to([Verb::List, Verb::Patch, Verb::Delete], &leases));
            }
        }
        #[cfg(feature = "endpoints")]
        needs.extend(self.endpoints.needs());
        #[cfg(feature = "webhooks")]
        needs.extend(self.webhooks.as_ref().map(Webhooks::all_needs).unwrap_or_default());
        needs
    }

    /// How long running passes may take to finish at shutdown. The default is 30 s.
    pub fn shutdown_grace(mut self, grace: Duration) -> Self {
        self.grace = grace;
        self
    }

    /// The handle through which other clusters join and leave.
    pub fn fleet(&self) -> Fleet {
        self.fleet.clone()
    }

    /// The handle through which controllers can be added later.
    pub fn launcher(&self) -> Launcher {
        self.launcher.0.clone()
    }

    /// Where to register metrics of your own.
    pub fn registry(&mut self) -> &mut Registry {
        &mut self.registry
    }

    /// Runs until SIGTERM or SIGINT.
    ///
    /// # Errors
    ///
    /// See [`ManagerError`]. A cluster that cannot be reached is not an error: the failure is logged and retried.
    pub async fn run(self) -> Result<(), ManagerError> {
        self.run_until(run::termination()?).await
    }

    /// Runs until `shutdown` completes. The manager then starts no more passes, waits for the running ones, and
    /// releases the Lease.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    pub async fn run_until(self, shutdown: impl Future<Output = ()>) -> Result<(), ManagerError> {
        let local = self.fleet.local().clone();
        if !local.name().is_empty() {
            return Err(ManagerError::NotLocal(local.name().to_owned()));
        }
        let warm_caches =
            if self.is_warm_standby { self.needs().fill_local_caches(&local) } else { Vec::new() };
        #[cfg(feature = "webhooks")]
        let has_conversions = self.webhooks.as_ref().is_some_and(Webhooks::has_conversions);
        #[cfg(not(feature = "webhooks"))]
        let has_conversions = false;
        let launcher = self.launcher;
        self.controllers.into_iter().try_for_each(|controller| launcher.0.launch(controller))?;
        let supervisor = Arc::new(Supervisor {
            launcher: launcher.0.clone(),
            fleet: self.fleet,
            phase: Mutex::new(Phase::Starting),
            group: watch::Sender::default(),
            warm_caches: Mutex::new(warm_caches),
            are_webhooks_ready: Arc::new(true.into()),
            has_conversions,
            is_stopping: CancellationToken::new(),
        });
        local.allow_writes_until(LeaseKind::Leadership, None);
        local.allow_writes_until(LeaseKind::Membership, None);

        #[cfg(feature = "endpoints")]
        let _servers = self.endpoints.start(self.registry, &supervisor).await?;
        #[cfg(feature = "webhooks")]
        let webhooks = match self.webhooks {
            Some(webhooks) => {
                let is_ready = supervisor.are_webhooks_ready.clone();
                Some(
                    Server::start(webhooks, &supervisor.fleet, is_ready, supervisor.is_stopping.clone())
                        .await?,
                )
            }
            None => None,
        };

        let shutdown = async {
            shutdown.await;
            supervisor.is_stopping.cancel();
        };
        let outcome = match self.replication {
            Replication::None => run::work(&supervisor, shutdown, self.grace).await,
            Replication::Standby(election) => {
                run::work_as_leader(&supervisor, election, shutdown, self.grace).await
            }
            Replication::Sharding(election) => {
                run::work_as_replica(&supervisor, election, shutdown, self.grace).await
            }
        };
        supervisor.is_stopping.cancel();
        // The controllers' last writes may have had to pass the webhooks.
        #[cfg(feature = "webhooks")]
        if let Some(webhooks) = webhooks {
            webhooks.drain().await;
        }
        outcome
    }
}
