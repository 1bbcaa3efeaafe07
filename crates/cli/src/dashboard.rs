//! `fairlead dashboard`: on loopback with the person's own rights, or hosted with a login.

use std::{
    net::{IpAddr, Ipv4Addr, TcpListener},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, ensure};
use fairlead_dashboard::{ClaimMapping, LinkSecret, Login, Oidc, OidcSettings};
use reqwest::Url;
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    connection::KubeconfigFlags,
    go_flags::listen,
    logging::{self, Format, TimeFormat},
    output,
};

const MAX_CONNECTIONS: usize = 900;

#[derive(clap::Args)]
pub struct Options {
    /// The port on 127.0.0.1; 0 picks a free one
    #[arg(short, long, default_value_t = 8484)]
    port: u16,
    /// Show only this namespace [default: all]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Show every namespace, which is the default
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    #[command(flatten)]
    access: KubeconfigFlags,
    #[command(flatten)]
    hosted: Hosted,
}

#[derive(clap::Args)]
#[command(next_help_heading = "With a login")]
struct Hosted {
    /// Where browsers reach the dashboard. The provider must allow URL/callback as a redirect
    #[arg(long, value_name = "URL", value_parser = web_address, requires_all = ["oidc_issuer", "oidc_client_id"])]
    url: Option<Url>,
    /// Serve plain HTTP here, behind an ingress [default: --port on 127.0.0.1]
    #[arg(long, value_name = "HOST:PORT", requires = "url", conflicts_with = "port")]
    addr: Option<String>,
    /// The OpenID Connect provider, exactly as its tokens name it
    #[arg(long, value_name = "URL", requires = "url")]
    oidc_issuer: Option<String>,
    /// The dashboard's client ID at the provider
    #[arg(long, value_name = "ID", requires = "url")]
    oidc_client_id: Option<String>,
    /// A file with the client's secret [default: it is a public client]
    #[arg(long, value_name = "FILE", requires = "url")]
    oidc_client_secret_file: Option<PathBuf>,
    /// A file with the CA certificate that signed the provider's certificate
    #[arg(long, value_name = "FILE", requires = "url")]
    oidc_ca_file: Option<PathBuf>,
    /// The scopes to request besides openid
    #[arg(
        long,
        value_name = "LIST",
        value_delimiter = ',',
        default_value = "email,profile",
        requires = "url"
    )]
    oidc_scopes: Vec<String>,
    /// The claim with the user's name
    #[arg(long, value_name = "CLAIM", default_value = "email", requires = "url")]
    oidc_username_claim: String,
    /// A prefix for the user's name
    #[arg(long, value_name = "TEXT", requires = "url")]
    oidc_username_prefix: Option<String>,
    /// The claim with the user's groups
    #[arg(long, value_name = "CLAIM", default_value = "groups", requires = "url")]
    oidc_groups_claim: String,
    /// A prefix for each group
    #[arg(long, value_name = "TEXT", requires = "url")]
    oidc_groups_prefix: Option<String>,
    /// Ignore a user's groups other than this one, written with its prefix; repeat the flag for more [default: all]
    #[arg(long, value_name = "NAME", requires = "url")]
    oidc_group: Vec<String>,
    /// The form of log lines
    #[arg(long, value_enum, value_name = "FORMAT", default_value_t = Format::Text, requires = "url")]
    log_format: Format,
}

/// Parses an HTTP or HTTPS URL that has no user name or query.
pub fn web_address(text: &str) -> Result<Url, &'static str> {
    let is_plain = |url: &Url| {
        ["http", "https"].contains(&url.scheme()) && url.username().is_empty() && url.query().is_none()
    };
    Url::parse(text).ok().filter(is_plain).ok_or("write an address such as https://fairlead.example")
}

/// Cookies and tokens must not cross a network as plain text.
fn is_secure(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    url.scheme() == "https"
        || host == "localhost"
        || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn read(flag: &str, file: &Path) -> anyhow::Result<String> {
    let bytes = std::fs::read(file).with_context(|| format!("{flag} {}", file.display()))?;
    let text = fairlead_runtime::text::decode(&bytes).filter(|text| !text.trim().is_empty());
    Ok(text.with_context(|| format!("{flag} {} is empty, or is not text", file.display()))?.trim().to_owned())
}

impl Hosted {
    fn settings(&self, url: &Url) -> anyhow::Result<OidcSettings> {
        let issuer = self.oidc_issuer.clone().unwrap_or_default();
        ensure!(is_secure(url), "--url must begin with https://, unless it is on loopback");
        ensure!(url.path() == "/", "--url must have no path; give the dashboard a host name of its own");
        ensure!(
            web_address(&issuer).is_ok_and(|issuer| is_secure(&issuer)),
            "--oidc-issuer must begin with https://, unless it is on loopback"
        );
        let secret =
            self.oidc_client_secret_file.as_deref().map(|file| read("--oidc-client-secret-file", file));
        let authority = self.oidc_ca_file.as_deref().map(|file| read("--oidc-ca-file", file));
        Ok(OidcSettings {
            url: url.clone(),
            issuer,
            client_id: self.oidc_client_id.clone().unwrap_or_default(),
            client_secret: secret.transpose()?,
            authority: authority.transpose()?.map(String::into_bytes),
            scopes: self.oidc_scopes.clone(),
            claims: ClaimMapping {
                username_claim: self.oidc_username_claim.clone(),
                username_prefix: self.oidc_username_prefix.clone().unwrap_or_default(),
                groups_claim: self.oidc_groups_claim.clone(),
                groups_prefix: self.oidc_groups_prefix.clone().unwrap_or_default(),
                groups: self.oidc_group.clone(),
            },
        })
    }
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let hosted = &options.hosted;
    let settings = hosted.url.as_ref().map(|url| hosted.settings(url)).transpose()?;
    let listener = match listen("--addr", hosted.addr.as_deref().unwrap_or_default())? {
        Some(listener) => listener,
        None => TcpListener::bind((Ipv4Addr::LOCALHOST, options.port))
            .with_context(|| format!("port {} cannot be used; choose another with --port", options.port))?,
    };
    let address = listener.local_addr()?;
    let hub = options.access.open().await?;
    let mut invocation = options.access.invocation();
    let (login, link) = match settings {
        Some(settings) => {
            let _ = logging::init(hosted.log_format, tracing::Level::INFO, TimeFormat::Iso8601);
            // The commands on the page are run with each user's own kubeconfig.
            invocation.flags.clear();
            (Login::Oidc(Arc::new(Oidc::new(settings, &hub)?)), None)
        }
        None => {
            let secret = LinkSecret::random();
            let link = format!("http://{address}/?{}", secret.query());
            (Login::Link(secret), Some(link))
        }
    };
    let router = fairlead_dashboard::router(&hub, options.namespace.as_deref(), invocation, login).await?;
    let server = fairlead_runtime::serve(listener, router, MAX_CONNECTIONS)?;
    match link {
        Some(link) => output::print(&format!(
            "The dashboard is at {link} until Ctrl-C.\nWhoever has that link can act with your rights.\n"
        ))?,
        None => tracing::info!(%address, "serving the dashboard"),
    }
    // A container's first process ignores a signal that it does not handle.
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        served = server => Ok(served?),
        _ = terminate.recv() => Ok(()),
    }
}
