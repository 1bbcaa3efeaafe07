//! The flags of the reload role. Flags that stakater's Reloader also has keep its spelling.

use std::time::Duration;

use fairlead_api::stakater;
use fairlead_evaluate::labels::Selector;
use fairlead_reload::{ConfigKind, Settings, Strategy, WorkloadKind};
use fairlead_runtime::names::is_qualified_name;

use crate::go_flags::{booleans_take_values, duration};

#[derive(clap::Args)]
#[command(next_help_heading = "Reloading", mut_args = booleans_take_values)]
pub struct ReloadRole {
    /// Treat every workload without an `auto` annotation as having one, except Jobs and CronJobs
    #[arg(long, default_value = "false")]
    auto_reload_all: bool,
    /// Also restart a workload when its ConfigMap or Secret is created
    #[arg(long, default_value = "false")]
    reload_on_create: bool,
    /// Also restart a workload when its ConfigMap or Secret is deleted
    #[arg(long, default_value = "false")]
    reload_on_delete: bool,
    /// What is changed in a Pod template to restart the workload
    #[arg(long, value_enum, value_name = "STRATEGY", default_value_t = ReloadStrategy::EnvVars)]
    reload_strategy: ReloadStrategy,
    /// How long a restart waits for another change
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = delay)]
    reload_delay: Duration,
    /// How many workloads may be restarted in a second; 0.1 is one every 10 s
    #[arg(long, value_name = "RATE", default_value = "10", value_parser = spacing)]
    reload_rate: Duration,
    /// Reload only in these namespaces, and watch no others
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = namespace)]
    namespaces: Vec<String>,
    /// Do not reload in these namespaces
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = namespace)]
    namespaces_to_ignore: Vec<String>,
    /// Reload only in namespaces with these labels
    #[arg(long, value_name = "SELECTOR")]
    namespace_selector: Vec<Selector>,
    /// Reload only for ConfigMaps and Secrets with these labels
    #[arg(long, value_name = "SELECTOR")]
    resource_label_selector: Vec<Selector>,
    /// Do not watch this kind
    #[arg(long, value_enum, value_name = "KIND", value_delimiter = ',', ignore_case = true)]
    resources_to_ignore: Vec<Configs>,
    /// Do not watch or run these kinds
    #[arg(long, value_enum, value_name = "KINDS", value_delimiter = ',', ignore_case = true)]
    ignored_workload_types: Vec<Workloads>,
    /// The annotation that restarts a workload for every ConfigMap and Secret that it uses
    #[arg(long, value_name = "KEY", default_value = stakater::AUTO, value_parser = annotation)]
    auto_annotation: String,
    /// The annotation that restarts a workload for the ConfigMaps that it uses
    #[arg(long, value_name = "KEY", default_value = stakater::CONFIG_MAPS.auto, value_parser = annotation)]
    configmap_auto_annotation: String,
    /// The annotation that restarts a workload for the Secrets that it uses
    #[arg(long, value_name = "KEY", default_value = stakater::SECRETS.auto, value_parser = annotation)]
    secret_auto_annotation: String,
    /// The annotation that names a workload's ConfigMaps
    #[arg(long, value_name = "KEY", default_value = stakater::CONFIG_MAPS.reload, value_parser = annotation)]
    configmap_annotation: String,
    /// The annotation that names a workload's Secrets
    #[arg(long, value_name = "KEY", default_value = stakater::SECRETS.reload, value_parser = annotation)]
    secret_annotation: String,
    /// The annotation that has a workload search for marked objects
    #[arg(long, value_name = "KEY", default_value = stakater::SEARCH, value_parser = annotation)]
    auto_search_annotation: String,
    /// The annotation that marks an object for that search
    #[arg(long, value_name = "KEY", default_value = stakater::MATCH, value_parser = annotation)]
    search_match_annotation: String,
    /// The annotation that keeps an object from restarting anything
    #[arg(long, value_name = "KEY", default_value = stakater::IGNORE, value_parser = annotation)]
    ignore_annotation: String,
    /// The annotation that has a Deployment's pause period
    #[arg(long, value_name = "KEY", default_value = stakater::PAUSE_PERIOD, value_parser = annotation)]
    pause_deployment_annotation: String,
    /// The annotation that says when a Deployment's pause began
    #[arg(long, value_name = "KEY", default_value = stakater::PAUSED_AT, value_parser = annotation)]
    pause_deployment_time_annotation: String,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ReloadStrategy {
    EnvVars,
    Annotations,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Configs {
    Configmaps,
    Secrets,
    Secretproviderclasses,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Workloads {
    Jobs,
    Cronjobs,
    Rollouts,
    Deploymentconfigs,
}

fn delay(text: &str) -> Result<Duration, &'static str> {
    if ["0", "0s"].contains(&text) { Ok(Duration::ZERO) } else { duration(text) }
}

fn spacing(rate: &str) -> Result<Duration, &'static str> {
    let rate = rate.parse().ok().filter(|rate| (0.0001..=10_000.0).contains(rate));
    rate.map(|rate: f64| Duration::from_secs_f64(1.0 / rate)).ok_or("write a number from 0.0001 to 10000")
}

fn annotation(key: &str) -> Result<String, &'static str> {
    is_qualified_name(key)
        .then(|| key.to_owned())
        .ok_or("write an annotation's key, such as example.com/reload")
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let name = text.trim();
    let is_valid =
        !name.is_empty() && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    is_valid.then(|| name.to_owned()).ok_or("write the names of namespaces, between commas")
}

impl ReloadRole {
    /// `namespace` is the operator's own.
    pub fn settings(&self, namespace: String) -> Settings {
        let mut settings = Settings::default();
        settings.namespace = namespace;
        settings.delay = self.reload_delay;
        settings.spacing = self.reload_rate;
        settings.reloads_all = self.auto_reload_all;
        settings.on_create = self.reload_on_create;
        settings.on_delete = self.reload_on_delete;
        settings.renamed_annotations = [
            (stakater::AUTO, self.auto_annotation.clone()),
            (stakater::CONFIG_MAPS.auto, self.configmap_auto_annotation.clone()),
            (stakater::SECRETS.auto, self.secret_auto_annotation.clone()),
            (stakater::CONFIG_MAPS.reload, self.configmap_annotation.clone()),
            (stakater::SECRETS.reload, self.secret_annotation.clone()),
            (stakater::SEARCH, self.auto_search_annotation.clone()),
            (stakater::MATCH, self.search_match_annotation.clone()),
            (stakater::IGNORE, self.ignore_annotation.clone()),
            (stakater::PAUSE_PERIOD, self.pause_deployment_annotation.clone()),
            (stakater::PAUSED_AT, self.pause_deployment_time_annotation.clone()),
        ]
        .into();
        settings.strategy = match self.reload_strategy {
            ReloadStrategy::EnvVars => Strategy::EnvVars,
            ReloadStrategy::Annotations => Strategy::Annotations,
        };
        let all_of =
            |selectors: &[Selector]| selectors.iter().cloned().flat_map(kube::core::Selector::from).collect();
        let scope = &mut settings.scope;
        scope.namespaces.clone_from(&self.namespaces);
        scope.ignored_namespaces.clone_from(&self.namespaces_to_ignore);
        scope.namespace_labels = all_of(&self.namespace_selector);
        scope.config_labels = all_of(&self.resource_label_selector);
        scope.ignored_configs.extend(self.resources_to_ignore.iter().map(|kind| match kind {
            Configs::Configmaps => ConfigKind::ConfigMap,
            Configs::Secrets => ConfigKind::Secret,
            Configs::Secretproviderclasses => ConfigKind::SecretProviderClass,
        }));
        scope.ignored_workloads.extend(self.ignored_workload_types.iter().map(|kind| match kind {
            Workloads::Jobs => WorkloadKind::Job,
            Workloads::Cronjobs => WorkloadKind::CronJob,
            Workloads::Rollouts => WorkloadKind::Rollout,
            Workloads::Deploymentconfigs => WorkloadKind::DeploymentConfig,
        }));
        settings
    }
}
