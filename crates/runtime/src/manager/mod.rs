//! The process around the controllers.

mod access;
mod election;
mod endpoints;
mod launcher;
mod membership;
mod server;
mod supervisor;
mod tls;

use std::{io, net::TcpListener, pin::pin, sync::Arc, time::Duration};

use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use tokio::{sync::watch, task::JoinSet};
use tokio_util::sync::CancellationToken;

pub use self::{
    election::Election, endpoints::MetricsEndpoint, launcher::Launcher, server::serve, tls::Certificate,
};
use self::{
    election::{Candidate, new_identity},
    endpoints::{Phase, serve_metrics, serve_probes},
    membership::{IDENTITY_SUFFIX, Membership},
    supervisor::Supervisor,
    tls::Tls,
};
use crate::{Cluster, Controller, Fleet, cluster::Held, fleet::Group, provider::Source};

/// Why a [`Manager`] did not start, or did not stop cleanly.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ManagerError {
    /// Two controllers have the same name.
    #[error("two controllers are named {0:?}, so their logs and metrics would mix; rename one")]
    DuplicateController(String),
    /// A controller was built with settings that cannot work.
    #[error("the controller {name:?} cannot run: {cause}")]
    #[non_exhaustive]
    InvalidController {
        /// Its name.
        name: String,
        /// What is wrong, and what to do.
        cause: String,
    },
    /// The manager was given a member of some fleet as its local cluster.
    #[error("the cluster {0:?} is a member of a fleet; make a manager's own with Cluster::connect")]
    NotLocal(String),
    /// A controller was launched after the manager had stopped.
    #[error("the manager has stopped")]
    Stopped,
    /// The metrics endpoint's certificate cannot be used.
    #[error("the metrics certificate cannot be loaded: {0}")]
    Certificate(String),
    /// A listener or a signal handler could not be set up.
    #[error("the process cannot listen")]
    Listen(#[from] io::Error),
    /// The leader's Lease, or a replica's own, was not renewed in time. Running passes were cancelled; the process should exit.
    #[error("lost the Lease {lease}: {cause}")]
    #[non_exhaustive]
    LeadershipLost {
        /// Its namespace and name.
        lease: String,
        /// What went wrong last.
        cause: String,
    },
    /// Passes were still running at the end of the shutdown grace period, and were cancelled.
    #[error("reconciles were still running {0:?} after shutdown began, and were cancelled")]
    ShutdownTimedOut(Duration),
}

/// Runs controllers, with probes, metrics, leader election and a graceful shutdown. Each of these is off
/// until you ask for it, except the last.
///
/// It logs through [`tracing`], and leaves the choice of a subscriber to you.
#[must_use]
pub struct Manager {
    fleet: Fleet,
    controllers: Vec<Controller>,
    providers: usize,
    launcher: Closing,
    registry: Registry,
    probes: Option<TcpListener>,
    metrics: Option<MetricsEndpoint>,
    replication: Replication,
    grace: Duration,
}

/// What a manager does about other processes of the same program.
enum Replication {
    None,
    Standby(Election),
    Sharding(Election),
}

/// Stops the controllers however the manager ends, even if someone keeps a launcher.
struct Closing(Launcher);

impl Drop for Closing {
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
            launcher: Closing(Launcher::new()),
            registry,
            probes: None,
            metrics: None,
            replication: Replication::None,
            grace: Duration::from_secs(30),
        }
    }

    /// Adds a controller.
    pub fn controller(mut self, controller: Controller) -> Self {
        self.controllers.push(controller);
        self
    }

    /// Keeps the fleet in step with the clusters that a [provider](crate::provider) finds. There may be several.
    pub fn provider(mut self, provider: impl Into<Source>) -> Self {
        self.providers += 1;
        let controller = provider.into().into_controller(self.providers, &self.fleet);
        self.controller(controller)
    }

    /// Serves `/healthz` and `/readyz`. The process is ready once the local cluster's caches are filled and
    /// the providers have listed their clusters, or while it waits to become the leader.
    pub fn probes(mut self, listener: TcpListener) -> Self {
        self.probes = Some(listener);
        self
    }

    /// Serves `/metrics`.
    pub fn metrics(mut self, endpoint: MetricsEndpoint) -> Self {
        self.metrics = Some(endpoint);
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
    /// - A replica that is frozen or cut off begins no write once its time is up, and [`run`](Self::run) returns an error.
    ///
    /// # Caveats
    ///
    /// A replica connects to another's member too once a pass [asks for it](crate::Context::in_cluster). It connects to all
    /// for [`members`](crate::Context::members), [`watches_in`](crate::ControllerBuilder::watches_in) the members, or
    /// [`remote`](crate::remote) children. Such a controller works as before, but saves that replica no memory.
    ///
    /// Replicas leave all members to a leader without sharding, but take a renewal's time to notice a new one. To turn
    /// sharding off with no overlap, stop all replicas first.
    pub fn sharding(mut self, election: Election) -> Self {
        self.replication = Replication::Sharding(election);
        self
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
    /// See [`ManagerError`]. A cluster that cannot be reached is no error: it is logged and retried.
    pub async fn run(self) -> Result<(), ManagerError> {
        self.run_until(termination()?).await
    }

    /// Runs until `shutdown` completes. Then it starts no more passes, waits for those that are running, and
    /// releases the Lease.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    pub async fn run_until(self, shutdown: impl Future<Output = ()>) -> Result<(), ManagerError> {
        let Self { fleet, controllers, launcher, registry, probes, metrics, replication, grace, .. } = self;
        controllers.into_iter().try_for_each(|controller| launcher.0.launch(controller))?;
        let local = fleet.local().clone();
        if !local.name().is_empty() {
            return Err(ManagerError::NotLocal(local.name().to_owned()));
        }
        let supervisor = Arc::new(Supervisor {
            launcher: launcher.0.clone(),
            fleet,
            phase: Mutex::new(Phase::Starting),
            group: watch::Sender::default(),
        });

        let mut servers = JoinSet::new();
        if let Some(listener) = probes {
            servers.spawn(serve_probes(listener, supervisor.clone())?);
        }
        if let Some(MetricsEndpoint { listener, certificate, http2 }) = metrics {
            let tls = match certificate {
                Some(certificate) => {
                    Some(Tls::load(certificate, http2).await.map_err(ManagerError::Certificate)?)
                }
                None => None,
            };
            servers.spawn(serve_metrics(listener, registry, supervisor.clone(), tls)?);
        }

        local.end_term_at(Held::Leadership, None);
        local.end_term_at(Held::Membership, None);
        match replication {
            Replication::None => work(&supervisor, shutdown, grace).await,
            Replication::Standby(election) => work_as_leader(&supervisor, election, shutdown, grace).await,
            Replication::Sharding(election) => work_as_replica(&supervisor, election, shutdown, grace).await,
        }
    }
}

async fn work_as_leader(
    supervisor: &Supervisor,
    election: Election,
    shutdown: impl Future<Output = ()>,
    grace: Duration,
) -> Result<(), ManagerError> {
    let mut shutdown = pin!(shutdown);
    let mut candidate = Candidate::new(supervisor.fleet.local(), election, new_identity());
    *supervisor.phase.lock() = Phase::Standby;
    tokio::select! {
        () = candidate.acquire() => {}
        () = &mut shutdown => return Ok(()),
    }
    let lease = candidate.lease();
    tokio::select! {
        biased;
        cause = candidate.hold() => return Err(ManagerError::LeadershipLost { lease, cause }),
        // After a timeout the Lease is left to run out, in case a cancelled write is still under way.
        outcome = work(supervisor, shutdown, grace) => outcome?,
    }
    candidate.release().await;
    Ok(())
}

async fn work_as_replica(
    supervisor: &Supervisor,
    election: Election,
    shutdown: impl Future<Output = ()>,
    grace: Duration,
) -> Result<(), ManagerError> {
    let Supervisor { fleet, group, .. } = supervisor;
    let mut shutdown = pin!(shutdown);
    let identity = new_identity() + IDENTITY_SUFFIX;
    let alone = Group { own: identity.clone(), ..Group::default() };
    group.send_replace(alone.clone());
    fleet.share_with(alone.into());
    let mut membership = Membership::new(fleet, group, election.clone());
    tokio::select! {
        () = membership.join() => {}
        () = &mut shutdown => return Ok(()),
    }
    let mut candidate = Candidate::new(fleet.local(), election, identity);
    let own_lease = membership.lease();
    let lease = candidate.lease();
    let is_stopping = CancellationToken::new();
    let shutdown = async {
        shutdown.await;
        is_stopping.cancel();
    };
    let lead = async {
        if is_stopping.run_until_cancelled(candidate.acquire()).await.is_none() {
            std::future::pending::<()>().await;
        }
        group.send_modify(|group| group.leads = true);
        candidate.hold().await
    };
    tokio::select! {
        biased;
        cause = membership.hold() => return Err(ManagerError::LeadershipLost { lease: own_lease, cause }),
        cause = lead => return Err(ManagerError::LeadershipLost { lease, cause }),
        outcome = work(supervisor, shutdown, grace) => outcome?,
    }
    tokio::join!(candidate.release(), membership.release());
    Ok(())
}

async fn work(
    supervisor: &Supervisor,
    shutdown: impl Future<Output = ()>,
    grace: Duration,
) -> Result<(), ManagerError> {
    let stop = CancellationToken::new();
    let overdue = async {
        shutdown.await;
        tracing::info!("shutting down");
        *supervisor.phase.lock() = Phase::Stopping;
        stop.cancel();
        tokio::time::sleep(grace).await;
    };
    tokio::select! {
        biased;
        () = supervisor.run(&stop) => Ok(()),
        () = overdue => Err(ManagerError::ShutdownTimedOut(grace)),
    }
}

#[cfg(unix)]
fn termination() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn termination() -> io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
