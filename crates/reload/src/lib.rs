//! The reload role: restarts a workload once when a ConfigMap or Secret that it uses changes.
//!
//! Of those objects only a hash is cached. The hashes that were last acted on are in a ledger of ConfigMaps, so a
//! change is found by comparing, whether or not this process saw it happen. A workload opts in with stakater's
//! annotations, or by being listed in one of Sveltos's Reloaders.
//!
//! This crate is a part of the operator, and has no stable API.

mod annotations;
mod baseline;
mod config;
mod csi;
mod digest;
mod hash_key;
mod interests;
mod ledger;
mod policy;
mod references;
mod reloaders;
mod reports;
mod restart;
mod scope;
mod settings;
mod workload;

use fairlead_runtime::Manager;

use self::hash_key::KeyStore;
pub use self::{
    config::ConfigKind,
    reloaders::Reloaders,
    scope::Scope,
    settings::{Settings, Strategy},
    workload::WorkloadKind,
};

/// The field manager of every write and the source of every Event.
const COMPONENT: &str = "fairlead-reload";

/// Adds the controllers that restart workloads. With `reloaders` that includes the listed ones, whose
/// ReloaderReports last until they have restarted.
pub fn install(mut manager: Manager, settings: Settings, reloaders: Option<Reloaders>) -> Manager {
    annotations::rename(settings.renamed_annotations.clone());
    let keys = KeyStore::default();
    let restarts = restart::controller(&settings, reloaders.is_some(), keys.clone(), manager.registry());
    let manager = manager.controller(restarts);
    let Some(reloaders) = reloaders else { return manager };
    let consumer = reports::consumer(&settings, &reloaders, keys.clone());
    reports::install(manager.controller(consumer), reloaders, settings.scope, Some(settings.namespace), keys)
}

/// Adds the controllers that write ReloaderReports for Sveltos to act on. They restart nothing.
pub fn install_reports(manager: Manager, reloaders: Reloaders) -> Manager {
    let scope = Scope { namespaces: reloaders.watched_namespaces().to_vec(), ..Scope::default() };
    reports::install(manager, reloaders, scope, None, KeyStore::default())
}
