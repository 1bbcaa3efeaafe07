//! The agent role: evaluates `lib.projectsveltos.io`'s Classifiers, HealthChecks and EventSources as the cluster
//! changes, and keeps their reports.
//!
//! This crate is a part of the operator, and has no stable API.

mod agent_version;
mod cloud_event;
mod clusters;
mod debugging;
mod flapping;
mod messaging;
mod metrics;
mod node;
mod report;
mod source;

use std::sync::Arc;

use fairlead_api::sveltos::{ClassifierSpec, EventSourceSpec, HealthCheckSpec};
use fairlead_evaluate::sandbox::Sandbox;
use fairlead_runtime::{Controller, Manager};
use fairlead_sveltos::{Settings, SourceKind, location::Location};

pub use self::debugging::{Verbosity, controller as debugging_controller};
use self::{agent_version::InitialSync, metrics::Metrics, node::VersionCache};

/// What the role's controllers share.
struct Agent {
    settings: Settings,
    sandbox: Sandbox,
    metrics: Metrics,
    version_cache: VersionCache,
    initial_sync: InitialSync,
}

/// Adds the role's controllers, providers and metrics to a manager.
pub fn install(mut manager: Manager, settings: Settings, sandbox: Sandbox) -> Manager {
    let nodes = Controller::of_keys("node");
    let agent_version = Controller::of_keys("agentversion");
    let agent = Arc::new(Agent {
        metrics: Metrics::new(manager.registry()),
        version_cache: VersionCache::new(nodes.handle()),
        initial_sync: InitialSync::new(agent_version.handle(), &settings),
        settings,
        sandbox,
    });
    let mut controllers =
        vec![node::controller(nodes, &agent), agent_version::controller(agent_version, &agent)];
    controllers.extend(agent.settings.messaging.then(|| messaging::controller(&agent)));
    for location in Location::all(&agent.settings) {
        controllers.extend(controllers_for::<ClassifierSpec>(location, &agent));
        controllers.extend(controllers_for::<HealthCheckSpec>(location, &agent));
        controllers.extend(controllers_for::<EventSourceSpec>(location, &agent));
    }
    let manager = clusters::provider(&agent.settings).into_iter().fold(manager, Manager::provider);
    controllers.into_iter().fold(manager, Manager::controller)
}

fn controllers_for<K: SourceKind>(location: Location, agent: &Arc<Agent>) -> Vec<Controller> {
    let sends = agent.settings.sends_reports && location != Location::Management;
    let mut controllers = vec![source::controller::<K>(location, agent)];
    controllers.extend(K::REPORT_FINALIZER.map(|_| report::cleanup::controller::<K>(location, agent)));
    controllers.extend(sends.then(|| report::send::controller::<K>(location, agent)));
    controllers
}
