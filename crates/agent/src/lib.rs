//! The agent role: evaluates `lib.projectsveltos.io`'s Classifiers, HealthChecks and EventSources as the cluster
//! changes, and keeps their reports.
//!
//! This crate is a part of the operator, and has no stable API.

mod announcement;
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
use fairlead_sveltos::{Settings, SourceKind, site::Site};

pub use self::debugging::{Verbosity, controller as debugging_controller};
use self::{announcement::FirstRound, metrics::Metrics, node::Versions};

/// What the role's controllers share.
struct Agent {
    settings: Settings,
    sandbox: Sandbox,
    metrics: Metrics,
    versions: Versions,
    first_round: FirstRound,
}

/// Adds the role's controllers, providers and metrics to a manager.
pub fn install(mut manager: Manager, settings: Settings, sandbox: Sandbox) -> Manager {
    let (nodes, announcement) = (Controller::of_keys("node"), Controller::of_keys("agentversion"));
    let agent = Arc::new(Agent {
        metrics: Metrics::new(manager.registry()),
        versions: Versions::new(nodes.handle()),
        first_round: FirstRound::new(announcement.handle(), &settings),
        settings,
        sandbox,
    });
    let mut controllers =
        vec![node::controller(nodes, &agent), announcement::controller(announcement, &agent)];
    controllers.extend(agent.settings.messaging.then(|| messaging::controller(&agent)));
    for site in Site::all(&agent.settings) {
        controllers.extend(controllers_of::<ClassifierSpec>(site, &agent));
        controllers.extend(controllers_of::<HealthCheckSpec>(site, &agent));
        controllers.extend(controllers_of::<EventSourceSpec>(site, &agent));
    }
    let manager = clusters::provider(&agent.settings).into_iter().fold(manager, Manager::provider);
    controllers.into_iter().fold(manager, Manager::controller)
}

fn controllers_of<K: SourceKind>(site: Site, agent: &Arc<Agent>) -> Vec<Controller> {
    let sends = agent.settings.sends_reports && site != Site::Hub;
    let mut controllers = vec![source::controller::<K>(site, agent)];
    controllers.extend(K::REPORT_FINALIZER.map(|_| report::upkeep::controller::<K>(site, agent)));
    controllers.extend(sends.then(|| report::send::controller::<K>(site, agent)));
    controllers
}
