//! The annotations of stakater's Reloader.

/// On a workload: restart it for every ConfigMap and Secret that it uses.
pub const AUTO: &str = "reloader.stakater.com/auto";

/// On a workload: restart it for the ConfigMaps and Secrets that it uses and that have [`MATCH`].
pub const SEARCH: &str = "reloader.stakater.com/search";

/// On a ConfigMap or Secret: it restarts the workloads that use it and have [`SEARCH`].
pub const MATCH: &str = "reloader.stakater.com/match";

/// On a ConfigMap or Secret: it restarts nothing.
pub const IGNORE: &str = "reloader.stakater.com/ignore";

/// On a Deployment: how long to collect changes after the first.
pub const PAUSE_PERIOD: &str = "deployment.reloader.stakater.com/pause-period";

/// On a Deployment: when its [`PAUSE_PERIOD`] began.
pub const PAUSED_AT: &str = "deployment.reloader.stakater.com/paused-at";

/// On an Argo Rollout: `restart` has its Pods replaced without a new revision.
pub const ROLLOUT_STRATEGY: &str = "reloader.stakater.com/rollout-strategy";

/// On a pod template: the change that last restarted it, as JSON.
pub const LAST_RELOADED_FROM: &str = "reloader.stakater.com/last-reloaded-from";

/// The prefix of the environment variables that hold the hash of a ConfigMap or Secret.
pub const VARIABLE_PREFIX: &str = "STAKATER_";

/// The workload annotations for one kind of configuration, such as ConfigMaps.
#[derive(Clone, Copy, Debug)]
pub struct KindKeys {
    /// Like [`AUTO`], for this kind only.
    pub auto: &'static str,
    /// Patterns of the names to restart for, whether or not the workload uses those objects.
    pub reload: &'static str,
    /// The names never to restart for.
    pub exclude: &'static str,
}

/// The keys for ConfigMaps.
pub const CONFIG_MAPS: KindKeys = KindKeys {
    auto: "configmap.reloader.stakater.com/auto",
    reload: "configmap.reloader.stakater.com/reload",
    exclude: "configmaps.exclude.reloader.stakater.com/reload",
};

/// The keys for Secrets.
pub const SECRETS: KindKeys = KindKeys {
    auto: "secret.reloader.stakater.com/auto",
    reload: "secret.reloader.stakater.com/reload",
    exclude: "secrets.exclude.reloader.stakater.com/reload",
};

/// The keys for the Secrets Store CSI driver's SecretProviderClasses.
pub const SECRET_PROVIDER_CLASSES: KindKeys = KindKeys {
    auto: "secretproviderclass.reloader.stakater.com/auto",
    reload: "secretproviderclass.reloader.stakater.com/reload",
    exclude: "secretproviderclasses.exclude.reloader.stakater.com/reload",
};
