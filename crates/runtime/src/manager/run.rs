//! A manager's life from its start to its shutdown: alone, as one of several standbys, or as a replica with a share.

use std::{io, pin::pin, time::Duration};

use tokio_util::sync::CancellationToken;

use super::{
    Election, ManagerError,
    election::{LeaderElector, new_identity},
    membership::{IDENTITY_SUFFIX, Membership},
    supervisor::{Phase, Supervisor},
};
use crate::fleet::Group;

pub(super) async fn work_as_leader(
    supervisor: &Supervisor,
    election: Election,
    shutdown: impl Future<Output = ()>,
    grace: Duration,
) -> Result<(), ManagerError> {
    let mut shutdown = pin!(shutdown);
    let mut elector = LeaderElector::new(supervisor.fleet.local(), election, new_identity());
    *supervisor.phase.lock() = Phase::Standby;
    tokio::select! {
        () = elector.acquire() => {}
        () = &mut shutdown => return Ok(()),
    }
    let lease = elector.lease();
    tokio::select! {
        biased;
        cause = elector.keep_renewing() => return Err(ManagerError::LeadershipLost { lease, cause }),
        // After a timeout the Lease is left to run out, in case a cancelled write is still under way.
        outcome = work(supervisor, shutdown, grace) => outcome?,
    }
    elector.release().await;
    Ok(())
}

pub(super) async fn work_as_replica(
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
    fleet.set_replicas(alone.into());
    let mut membership = Membership::new(fleet, group, election.clone());
    tokio::select! {
        () = membership.join() => {}
        () = &mut shutdown => return Ok(()),
    }
    let mut elector = LeaderElector::new(fleet.local(), election, identity);
    let own_lease = membership.lease();
    let lease = elector.lease();
    let lead = async {
        if supervisor.is_stopping.run_until_cancelled(elector.acquire()).await.is_none() {
            std::future::pending::<()>().await;
        }
        group.send_modify(|group| group.leads = true);
        elector.keep_renewing().await
    };
    tokio::select! {
        biased;
        cause = membership.keep_renewing() => return Err(ManagerError::LeadershipLost { lease: own_lease, cause }),
        cause = lead => return Err(ManagerError::LeadershipLost { lease, cause }),
        outcome = work(supervisor, shutdown, grace) => outcome?,
    }
    tokio::join!(elector.release(), membership.release());
    Ok(())
}

pub(super) async fn work(
    supervisor: &Supervisor,
    shutdown: impl Future<Output = ()>,
    grace: Duration,
) -> Result<(), ManagerError> {
    let stop = CancellationToken::new();
    let overdue = async {
        shutdown.await;
        tracing::info!("shutting down");
        stop.cancel();
        tokio::time::sleep(grace).await;
    };
    tokio::select! {
        biased;
        () = supervisor.run(&stop) => Ok(()),
        () = overdue => Err(ManagerError::ShutdownTimedOut(grace)),
    }
}

/// Completes at SIGTERM or SIGINT, which end [`Manager::run`](super::Manager::run). Combine it with a shutdown signal
/// of your own for [`run_until`](super::Manager::run_until).
///
/// # Errors
///
/// If the signals cannot be listened for.
#[cfg(unix)]
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Completes at Ctrl-C.
#[cfg(not(unix))]
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
