//! `fairlead connect`: the connector of a member that dials out.

use std::{os::unix::process::CommandExt, process::Command, time::Duration};

use anyhow::Context;
use fairlead_runtime::Error;
use fairlead_tunnel::{
    Fingerprint,
    connector::{Connector, HubAddress},
};
use kube::Client;
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    connection::KubeconfigFlags,
    logging::{self, Format, TimeFormat},
    time_flags::duration,
};

const MIN_KEY_LIFE: Duration = Duration::from_secs(1);

#[derive(clap::Parser)]
pub struct Options {
    /// Where the hub accepts connectors. HTTPS_PROXY and NO_PROXY apply
    #[arg(long, value_name = "URL")]
    hub_url: String,
    /// The fingerprint of the hub's certificate. The connector sends nothing to a server without that certificate
    #[arg(long, value_name = "sha256:HEX")]
    hub_fingerprint: Fingerprint,
    /// This cluster's name on the hub
    #[arg(long, value_name = "NAME")]
    member: String,
    /// The member's namespace on the hub
    #[arg(long, value_name = "NAME", default_value = "fairlead")]
    member_namespace: String,
    /// How long the connector uses a key before it replaces it
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = duration)]
    key_life: Duration,
    /// The form of log lines
    #[arg(long, value_enum, value_name = "FORMAT", default_value_t = Format::Text)]
    log_format: Format,
    #[command(flatten)]
    access: KubeconfigFlags,
}

/// Replaces this process with `fairlead-connect`. The kernel maps code in large pieces, so a connector running in
/// `fairlead` itself would keep over 10 MiB of the operator's code resident.
pub fn exec() -> anyhow::Result<()> {
    let program = std::env::current_exe()?.with_file_name("fairlead-connect");
    let error = Command::new(&program).args(std::env::args_os().skip(2)).exec();
    Err(error).with_context(|| format!("{} cannot be run; install it beside fairlead", program.display()))
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let _ = logging::init(options.log_format, tracing::Level::INFO, TimeFormat::Iso8601);
    fairlead_runtime::install_crypto_provider();
    let mut config = options.access.config().await?;
    // The hub decides which requests to retry.
    config.default_retry = false;
    config.default_namespace = "fairlead".into();
    let connector = Connector {
        hub: HubAddress::new(&options.hub_url, options.hub_fingerprint).context("--hub-url")?,
        namespace: options.member_namespace,
        name: options.member,
        api: Client::try_from(config).map_err(Error::from)?,
        key_life: options.key_life.max(MIN_KEY_LIFE),
    };
    // A container's first process ignores a signal that it does not handle.
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        never = connector.run() => match never {},
        _ = terminate.recv() => Ok(()),
    }
}
