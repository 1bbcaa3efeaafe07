//! `fairlead agent`: the agent role under sveltos-agent's flags.

use std::time::Duration;

use anyhow::ensure;
use fairlead_agent::Verbosity;
use fairlead_reload::Reloaders;
use fairlead_runtime::{Certificate, Manager, MetricsEndpoint};
use fairlead_sveltos::{ClusterType, Identity, Layout, Mode, Settings};
use tracing::Level;

use crate::{
    connection::OperatorFlags,
    go_flags::{booleans_take_values, duration, listen},
    logging::{self, Format, TimeFormat},
    scripts::Scripts,
};

/// The settings of the agent role that both `run` and `agent` take.
#[derive(clap::Args)]
#[command(next_help_heading = "Agent")]
pub struct AgentRole {
    /// How often scripts that read the clock are run again
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration)]
    sync_period: Duration,
    /// How long a deleted report waits for a collector to mark it Processed
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = duration)]
    report_grace: Duration,
    #[command(flatten)]
    pub scripts: Scripts,
}

impl AgentRole {
    pub fn settings(&self) -> Settings {
        let sync_period = self.sync_period.max(Duration::from_secs(1));
        Settings { sync_period, report_grace: self.report_grace, ..self.scripts.settings() }
    }
}

#[derive(clap::Args)]
#[command(args_override_self = true, mut_args = booleans_take_values)]
#[command(
    after_help = "Flags may be written with one dash or two, and with _ for -. klog's other flags are accepted. The variable NAMESPACE is the default for --sveltos-namespace."
)]
pub struct Options {
    /// Where reports go. Any value but the default also copies each report to the management cluster
    #[arg(long, value_name = "MODE", default_value = LOCAL_REPORTS)]
    run_mode: String,
    /// Where this process runs. With any value but the default, it observes the cluster that the --cluster flags name
    #[arg(long, value_name = "CLUSTER", default_value = MANAGED_CLUSTER)]
    current_cluster: String,
    /// Which cluster has the sources and reports when this runs in the management cluster
    #[arg(long, value_enum, value_name = "CLUSTER", default_value_t = Sources::Auto)]
    agentless_sources: Sources,
    /// The namespace of the observed cluster's object in the management cluster
    #[arg(long, value_name = "NAME", default_value = "")]
    cluster_namespace: String,
    /// The name of the observed cluster's object
    #[arg(long, value_name = "NAME", default_value = "")]
    cluster_name: String,
    /// The type of the observed cluster's object: Capi or Sveltos
    #[arg(long, value_name = "TYPE", default_value = "")]
    cluster_type: String,
    /// What to write into the version ConfigMap
    #[arg(long, value_name = "VERSION", default_value = "")]
    version: String,
    /// Let kubeconfigs from Secrets run programs and read files
    #[arg(long, default_value = "false")]
    trust_kubeconfigs: bool,
    /// Listen for CloudEvents if the Secret sveltos-nats exists
    #[arg(long, default_value = "true")]
    enable_nats_watcher: bool,
    /// Where /healthz and /readyz are served; 0 turns serving off
    #[arg(long, value_name = "ADDRESS", default_value = ":9440")]
    health_addr: String,
    /// Where /metrics is served over HTTPS, to callers that the API server authorizes; 0 turns serving off
    #[arg(long, value_name = "ADDRESS", default_value = ":8443")]
    diagnostics_address: String,
    /// Serve metrics over plain HTTP, to anyone
    #[arg(long, default_value = "false")]
    insecure_diagnostics: bool,
    /// Requests a second to each API server; 0 or less is no limit
    #[arg(long, value_name = "RATE", default_value_t = 40.0, allow_negative_numbers = true)]
    kube_api_qps: f64,
    /// Requests that may be sent at once before --kube-api-qps applies
    #[arg(long, value_name = "COUNT", default_value_t = 60)]
    kube_api_burst: u32,
    /// 0 is info, 5 debug and 10 verbose
    #[arg(long = "v", short = 'v', value_name = "LEVEL", default_value_t = 0)]
    verbosity: u32,
    /// The form of log lines
    #[arg(long, value_enum, value_name = "FORMAT", default_value_t = Format::Text)]
    log_format: Format,
    /// Accepted and unused
    #[arg(long, default_value = "true")]
    discard_managed_fields: bool,
    /// Read objects only in these namespaces, with commas between them [default: all]
    #[arg(long, value_name = "NAMES", default_value = "", hide_default_value = true)]
    watch_namespaces: String,
    /// Accepted and unused: no webhook is served
    #[arg(long, value_name = "PORT")]
    webhook_port: Option<u16>,
    #[arg(long, hide = true, aliases = KLOG_SWITCHES, default_value = "true")]
    logtostderr: bool,
    #[arg(long, hide = true, aliases = KLOG_SETTINGS)]
    vmodule: Option<String>,
    #[command(flatten)]
    role: AgentRole,
    #[command(flatten)]
    connection: OperatorFlags,
}

const LOCAL_REPORTS: &str = "do-not-send-reports";
const MANAGED_CLUSTER: &str = "managed-cluster";
const KLOG_SWITCHES: [&str; 5] =
    ["add-dir-header", "alsologtostderr", "one-output", "skip-headers", "skip-log-headers"];
const KLOG_SETTINGS: [&str; 6] = [
    "log-backtrace-at",
    "log-dir",
    "log-file",
    "log-file-max-size",
    "log-flush-frequency",
    "stderrthreshold",
];

#[derive(Clone, Copy, clap::ValueEnum)]
enum Sources {
    /// The management cluster, if it lists the sources or the observed one has no Classifier kind
    Auto,
    Managed,
    Management,
}

impl Options {
    fn settings(&self) -> anyhow::Result<Settings> {
        let type_ = match self.cluster_type.to_lowercase().as_str() {
            "" => None,
            "capi" => Some(ClusterType::Capi),
            "sveltos" => Some(ClusterType::Sveltos),
            _ => anyhow::bail!("--cluster-type must be Capi or Sveltos"),
        };
        let mode = match self.agentless_sources {
            _ if self.current_cluster == MANAGED_CLUSTER => Mode::Managed,
            Sources::Auto => Mode::Agentless(None),
            Sources::Managed => Mode::Agentless(Some(Layout::Managed)),
            Sources::Management => Mode::Agentless(Some(Layout::Management)),
        };
        let sends_reports = self.run_mode != LOCAL_REPORTS;
        let is_named = type_.is_some() && !self.cluster_namespace.is_empty() && !self.cluster_name.is_empty();
        ensure!(
            is_named || (mode == Mode::Managed && !sends_reports),
            "this --run-mode or --current-cluster needs --cluster-namespace, --cluster-name and --cluster-type"
        );
        let watched_namespaces =
            self.watch_namespaces.split(',').map(str::trim).filter(|name| !name.is_empty());
        let role = self.role.settings();
        // Sveltos passes its own namespace in this variable.
        let own_namespace = std::env::var("NAMESPACE").ok().filter(|name| !name.is_empty());
        Ok(Settings {
            namespace: self
                .role
                .scripts
                .sveltos_namespace
                .clone()
                .or(own_namespace)
                .unwrap_or(role.namespace),
            mode,
            watched_namespaces: watched_namespaces.map(str::to_owned).collect(),
            identity: Identity {
                namespace: self.cluster_namespace.clone(),
                name: self.cluster_name.clone(),
                type_,
            },
            sends_reports,
            version: Some(self.version.clone()),
            messaging: self.enable_nats_watcher,
            trusts_kubeconfigs: self.trust_kubeconfigs,
            ..role
        })
    }
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let settings = options.settings()?;
    let level = match options.verbosity {
        ..5 => Level::INFO,
        5..10 => Level::DEBUG,
        10.. => Level::TRACE,
    };
    let set_level = logging::init(options.log_format, level, TimeFormat::Iso8601);
    let probes = listen("--health-addr", &options.health_addr)?;
    let metrics =
        listen("--diagnostics-address", &options.diagnostics_address)?.map(|listener| {
            match options.insecure_diagnostics {
                true => MetricsEndpoint::plain(listener),
                false => MetricsEndpoint::secure(listener, Certificate::SelfSigned),
            }
        });
    let cluster = options.connection.open().await?;
    cluster.limit_rate(options.kube_api_qps, options.kube_api_burst);

    let debugging = fairlead_agent::debugging_controller(move |verbosity| {
        set_level(match verbosity {
            None => level,
            Some(Verbosity::Info) => Level::INFO,
            Some(Verbosity::Debug) => Level::DEBUG,
            Some(Verbosity::Verbose) => Level::TRACE,
        });
    });
    let manager = Manager::new(cluster).controller(debugging);
    let manager = fairlead_reload::install_reports(manager, Reloaders::new(&settings));
    let manager = fairlead_agent::install(manager, settings, options.role.scripts.sandbox()?);
    Ok(crate::manager::configure(manager, probes, metrics, None).run().await?)
}
