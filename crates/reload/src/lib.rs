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
mod consumer;
mod csi;
mod digest;
mod interests;
mod key_store;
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

use self::key_store::KeyStore;
pub use self::{
    config::ConfigKind,
    reloaders::Reloaders,
    scope::Scope,
    settings::{Settings, Strategy},
    workload::WorkloadKind,
};

/// The field manager of every write and the source of every Event.
const COMPONENT: &str = "fairlead-reload";

/// Adds the controllers that restart workloads. With `reloaders`, the workloads that Reloaders list are
/// restarted too, and each ReloaderReport is deleted once its workloads have restarted.
pub fn install(mut manager: Manager, settings: Settings, reloaders: Option<Reloaders>) -> Manager {
    annotations::rename(settings.renamed_annotations.clone());
    let key_store = KeyStore::default();
    let restarts = restart::controller(&settings, reloaders.is_some(), key_store.clone(), manager.registry());
    let manager = manager.controller(restarts);
    let Some(reloaders) = reloaders else { return manager };
    let consumer = consumer::controller(&settings, &reloaders, key_store.clone());
    reports::install(
        manager.controller(consumer),
        reloaders,
        settings.scope,
        Some(settings.namespace),
        key_store,
    )
}

/// Adds the controllers that write ReloaderReports for Sveltos to act on. They restart nothing.
pub fn install_reports(manager: Manager, reloaders: Reloaders) -> Manager {
    let scope = Scope { namespaces: reloaders.watched_namespaces().to_vec(), ..Scope::default() };
    reports::install(manager, reloaders, scope, None, KeyStore::default())
}
