//! The fleet role: moves a release through waves of clusters, verifies it in each, and rolls it back when it fails.
//!
//! The hub's controller takes a pure step on a rollout's [record], stores the result, and only then dispatches the
//! tasks that follow from it. Each member has its own queue, which carries out those tasks and reports what it
//! observes. So the hub never waits for a member, and nothing is written that the record does not know of.
//!
//! This crate is a part of the operator, and has no stable API.

mod checks;
mod dispatch;
mod hub;
mod kinds;
mod lists;
mod members;
mod peers;
mod preview;
mod prometheus;
pub mod record;
mod replicas;
mod sharing;
mod step;
mod tags;
mod target;
mod task_store;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use fairlead_evaluate::sandbox::Sandbox;
use fairlead_runtime::{Controller, Handle, Key, Manager, provider::CredentialPlugins};
use parking_lot::Mutex;

use self::{
    members::{Connectors, Identities, Inventories, Probes, Tokens},
    peers::Peers,
    prometheus::Prometheus,
    replicas::{Followers, Following},
    task_store::TaskStore,
};
pub use self::{
    members::{
        connectors::listener::{Listen, Published},
        inventories::Inventory,
        provider::{Access, kubeconfig_in},
        tokens::{RENEWED_TOKEN, plan::SHORTEST_TOKEN, request_token},
    },
    peers::Sharding,
    preview::{gate_holds, preview},
    prometheus::{CredentialSource, PrometheusServer},
    target::{Inspection, inspect},
};

/// The field manager of every write and the source of every Event.
const COMPONENT: &str = "fairlead-fleet";

/// How the role runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The namespace whose members every FleetRollout may use.
    pub namespace: String,
    /// Tells this hub's check Jobs from those of another hub that shares a member.
    pub hub_id: String,
    /// The servers that checks may ask, by name.
    pub prometheus: BTreeMap<String, PrometheusServer>,
    /// Whether a FleetRollout acts as its service account. Otherwise it has all of the operator's rights.
    pub impersonates: bool,
    /// Whether a member's kubeconfig may run programs and read files.
    pub trusts_kubeconfigs: bool,
    /// The credential plugins that members may choose among.
    pub plugins: CredentialPlugins,
    /// The other tools' lists whose clusters are members.
    pub inventories: Vec<Inventory>,
    /// `None` if no member may dial out.
    pub listen: Option<Listen>,
    /// `None` unless the manager shares the members among replicas.
    pub sharding: Option<Sharding>,
    /// How Classifiers and HealthChecks are evaluated.
    pub agent: fairlead_sveltos::Settings,
}

impl Settings {
    /// The defaults, for an operator in `namespace`.
    pub fn new(namespace: String, hub_id: String) -> Self {
        Self {
            namespace,
            hub_id,
            prometheus: BTreeMap::new(),
            impersonates: true,
            trusts_kubeconfigs: false,
            plugins: CredentialPlugins::default(),
            inventories: Vec::new(),
            listen: None,
            sharding: None,
            agent: fairlead_sveltos::Settings::default(),
        }
    }
}

/// What the role's controllers share.
struct Role {
    settings: Settings,
    sandbox: Sandbox,
    fleet: fairlead_runtime::Fleet,
    /// The queue of the hub's controller.
    rollouts: Handle,
    /// The members' queues, which run the tasks.
    targets: Handle,
    /// By the FleetRollout's key.
    tasks: Mutex<HashMap<Key, TaskStore>>,
    /// The FleetRollouts whose clusters this process has read, so that their status is not left over from before a
    /// restart.
    observed_rollouts: Mutex<HashSet<Key>>,
    peers: Peers,
    followers: Followers,
    following: Following,
    task_queue: target::TaskQueue,
    watch_rights: target::WatchRights,
    pacing: hub::Pacing,
    identities: Identities,
    probes: Probes,
    connectors: Connectors,
    inventories: Inventories,
    tokens: Tokens,
    prometheus: Prometheus,
    control_replies: target::ControlReplies,
    digests: fairlead_oci::DigestResolver,
    metrics: hub::Metrics,
}

/// Adds the role's controllers and its provider to a manager.
pub fn install(mut manager: Manager, settings: Settings, sandbox: Sandbox) -> Manager {
    let rollouts = hub::builder();
    let targets = Controller::of_keys("fleet-visit");
    let probes = Controller::of_keys("fleet-survey");
    let members = Controller::of_keys("fleet-member");
    let inventories = Controller::of_keys("fleet-inventory");
    let peers = Peers::new(manager.fleet(), settings.sharding.as_ref());
    let role = Arc::new(Role {
        rollouts: rollouts.handle(),
        targets: targets.handle(),
        tasks: Mutex::default(),
        observed_rollouts: Mutex::default(),
        peers: peers.clone(),
        followers: Followers::default(),
        following: Following::new(settings.sharding.is_some()),
        task_queue: Default::default(),
        watch_rights: Default::default(),
        pacing: Default::default(),
        identities: Identities::default(),
        probes: Probes::new(probes.handle(), members.handle()),
        connectors: Connectors::new(settings.listen.is_some(), peers),
        inventories: Inventories::new(inventories.handle()),
        tokens: Tokens::default(),
        prometheus: Prometheus::new(settings.prometheus.clone()),
        control_replies: Default::default(),
        digests: Default::default(),
        fleet: manager.fleet(),
        metrics: hub::Metrics::new(manager.registry()),
        settings,
        sandbox,
    });
    let controllers = [
        target::controller(targets, &role),
        target::jobs::sweeper(&role.settings),
        members::probe::controller(probes, &role),
        members::reconciler::controller(members, &role),
        members::inventories::controller(inventories, &role),
        members::tokens::controller(&role),
    ];
    let listener =
        role.settings.listen.as_ref().map(|listen| members::connectors::listener::start(listen, &role));
    let follower = role.settings.sharding.as_ref().map(|sharding| replicas::start(sharding, &role));
    let controllers =
        controllers.into_iter().chain(listener).chain(follower).chain(hub::controllers(rollouts, &role));
    controllers.fold(manager.provider(members::provider::source(&role)), Manager::controller)
}
