//! The set-up that all commands with a controller manager share.

use fairlead_runtime::{Election, Manager, MetricsEndpoint};

/// Turns on the probes, the metrics and the leader election that the flags ask for.
pub fn configure(
    manager: Manager,
    probes: Option<std::net::TcpListener>,
    metrics: Option<MetricsEndpoint>,
    election: Option<Election>,
) -> Manager {
    let manager = probes.into_iter().fold(manager, Manager::probes);
    let manager = metrics.into_iter().fold(manager, Manager::metrics);
    election.into_iter().fold(manager, Manager::leader_election)
}
