//! `fairlead rollout-controller`: the rollout role under kuberik's flags and Lease.

use std::path::Path;

use fairlead_runtime::{Certificate, Election, Manager, MetricsEndpoint};
use tracing::Level;

use crate::{
    connection::OperatorFlags,
    go_flags::{booleans_take_values, listen},
    logging::{self, Format, TimeFormat},
};

/// Shared with kuberik's controller, so that the two never act at once during a change-over.
const LEASE: &str = "8108ddc4.kuberik.com";

#[derive(clap::Args)]
#[command(args_override_self = true, after_help = "Flags may be written with one dash or two.")]
#[command(mut_args = booleans_take_values)]
pub struct Options {
    /// Where /metrics is served; 0 turns serving off
    #[arg(long, value_name = "ADDRESS", default_value = "0")]
    metrics_bind_address: String,
    /// Serve metrics over HTTPS, to callers that the API server authorizes
    #[arg(long, default_value = "true")]
    metrics_secure: bool,
    /// The directory of the metrics certificate, which is reloaded when it changes [default: self-signed]
    #[arg(long, value_name = "DIRECTORY")]
    metrics_cert_path: Option<String>,
    /// The certificate's file name
    #[arg(long, value_name = "FILE", default_value = "tls.crt")]
    metrics_cert_name: String,
    /// The key's file name
    #[arg(long, value_name = "FILE", default_value = "tls.key")]
    metrics_cert_key: String,
    /// Offer HTTP/2 for metrics
    #[arg(long, default_value = "false")]
    enable_http2: bool,
    /// Where /healthz and /readyz are served; 0 turns serving off
    #[arg(long, value_name = "ADDRESS", default_value = ":8081")]
    health_probe_bind_address: String,
    /// Act only while holding the Lease 8108ddc4.kuberik.com
    #[arg(long, default_value = "false")]
    leader_elect: bool,
    /// Default to text logs at debug level, in place of JSON at info level
    #[arg(long, default_value = "true")]
    zap_devel: bool,
    /// The form of log lines; console is text
    #[arg(long, value_enum, value_name = "FORMAT", ignore_case = true)]
    zap_encoder: Option<Format>,
    /// debug, info, error, panic, or a verbosity above 0
    #[arg(long, value_name = "LEVEL", value_parser = zap_level)]
    zap_log_level: Option<Level>,
    /// The form of timestamps
    #[arg(long, value_enum, value_name = "FORMAT", ignore_case = true, default_value_t = TimeFormat::Rfc3339)]
    zap_time_encoding: TimeFormat,
    /// Accepted and unused: logs carry no stack traces
    #[arg(long, value_name = "LEVEL")]
    zap_stacktrace_level: Option<String>,
    /// Accepted and unused: no webhook is served
    #[arg(long, value_name = "DIRECTORY")]
    webhook_cert_path: Option<String>,
    /// Accepted and unused
    #[arg(long, value_name = "FILE")]
    webhook_cert_name: Option<String>,
    /// Accepted and unused
    #[arg(long, value_name = "FILE")]
    webhook_cert_key: Option<String>,
    #[command(flatten)]
    connection: OperatorFlags,
}

fn zap_level(text: &str) -> Result<Level, &'static str> {
    match (text.to_ascii_lowercase().as_str(), text.parse::<u32>()) {
        ("debug", _) | (_, Ok(1)) => Ok(Level::DEBUG),
        ("info", _) => Ok(Level::INFO),
        // What we log as a warning, controller-runtime logs as an error.
        ("error", _) => Ok(Level::WARN),
        ("panic", _) => Ok(Level::ERROR),
        (_, Ok(2..)) => Ok(Level::TRACE),
        _ => Err("write debug, info, error, panic or a number above 0"),
    }
}

impl Options {
    fn metrics(&self) -> anyhow::Result<Option<MetricsEndpoint>> {
        let certificate =
            match self.metrics_cert_path.as_deref().filter(|path| !path.is_empty()).map(Path::new) {
                Some(directory) => Certificate::Files {
                    certificate: directory.join(&self.metrics_cert_name),
                    key: directory.join(&self.metrics_cert_key),
                },
                None => Certificate::SelfSigned,
            };
        Ok(listen("--metrics-bind-address", &self.metrics_bind_address)?.map(|listener| {
            match self.metrics_secure {
                true if self.enable_http2 => MetricsEndpoint::secure(listener, certificate).with_http2(),
                true => MetricsEndpoint::secure(listener, certificate),
                false => MetricsEndpoint::plain(listener),
            }
        }))
    }
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let (format, level) =
        if options.zap_devel { (Format::Text, Level::DEBUG) } else { (Format::Json, Level::INFO) };
    let _ = logging::init(
        options.zap_encoder.unwrap_or(format),
        options.zap_log_level.unwrap_or(level),
        options.zap_time_encoding,
    );
    let probes = listen("--health-probe-bind-address", &options.health_probe_bind_address)?;
    let metrics = options.metrics()?;
    let cluster = options.connection.open().await?;
    let election = options.leader_elect.then(|| Election::new(&options.connection.own_namespace(), LEASE));
    let manager =
        fairlead_rollout::controllers().into_iter().fold(Manager::new(cluster), Manager::controller);
    Ok(crate::manager::configure(manager, probes, metrics, election).run().await?)
}
