//! The flags of the fleet role.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, anyhow, ensure};
use fairlead_fleet::{CredentialSource, Inventory, Listen, Settings, Sharding};
use fairlead_runtime::{Cluster, Error, provider::CredentialPlugins};
use fairlead_tunnel::{connector::parse_url, hub::Scheme};
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use tokio::net::TcpListener;

use crate::go_flags::listen;

#[derive(clap::Args)]
#[command(next_help_heading = "Fleet", group = clap::ArgGroup::new("listener").multiple(true))]
pub struct FleetRole {
    /// A Prometheus server that checks may query; repeat it for more
    #[arg(long, value_name = "NAME=URL")]
    prometheus: Vec<String>,
    /// A directory with a Prometheus server's token, username, password, ca.crt or header.NAME files
    #[arg(long, value_name = "NAME=DIRECTORY")]
    prometheus_credentials: Vec<String>,
    /// A Secret in the operator's namespace, whose keys are named like the files of --prometheus-credentials
    #[arg(long, value_name = "NAME=SECRET")]
    prometheus_secret: Vec<String>,
    /// Act in members with their kubeconfigs' rights, and not as each FleetRollout's service account
    #[arg(long)]
    no_impersonation: bool,
    /// Let members' kubeconfigs run programs and read files
    #[arg(long)]
    trust_kubeconfigs: bool,
    /// Make members of the cluster Secrets in Argo CD's namespace; repeat it for more
    #[arg(long, value_name = "NAME")]
    argocd_namespace: Vec<String>,
    /// Also take the clusters that are scoped to this Argo CD project; repeat it for more
    #[arg(long, value_name = "NAME", requires = "argocd_namespace")]
    argocd_project: Vec<String>,
    /// Make members of this namespace's ClusterProfiles; repeat it for more
    #[arg(long, value_name = "NAME", requires = "credential_plugins")]
    clusterprofile_namespace: Vec<String>,
    /// The credential plugins that members may choose among
    #[arg(long, alias = "clusterprofile-provider-file", value_name = "FILE")]
    credential_plugins: Option<PathBuf>,
    /// Accept members that dial out. Their connectors dial this URL, which must lead to --connect-addr or --connect-tls-addr
    #[arg(long, value_name = "URL", requires = "listener")]
    connect_url: Option<String>,
    /// Accept connectors at this address over HTTP, behind an ingress
    #[arg(long, value_name = "HOST:PORT", group = "listener", requires = "connect_url")]
    connect_addr: Option<String>,
    /// Accept connectors at this address over HTTPS, behind a load balancer
    #[arg(long, value_name = "HOST:PORT", group = "listener", requires = "connect_url")]
    connect_tls_addr: Option<String>,
    /// The image that `cluster add --dial-out` gives a connector
    #[arg(long, value_name = "IMAGE", requires = "connect_url")]
    connect_image: Option<String>,
    /// Share the members with the other replicas, which reach this one here. It implies --leader-elect
    #[arg(long, value_name = "IP:PORT")]
    pub shard_addr: Option<String>,
}

impl FleetRole {
    /// `namespace` is the operator's own.
    pub async fn settings(
        &self,
        namespace: String,
        agent: fairlead_sveltos::Settings,
        hub: &Cluster,
    ) -> anyhow::Result<Settings> {
        let mut settings = Settings::new(namespace, hub_id(hub).await?);
        settings.impersonates = !self.no_impersonation;
        settings.trusts_kubeconfigs = self.trust_kubeconfigs;
        settings.agent = agent;
        settings.inventories = self.inventories();
        settings.listen = self.connect_url.as_deref().map(|url| self.listen(url)).transpose()?;
        settings.sharding = self.sharding()?;
        if let Some(file) = &self.credential_plugins {
            settings.plugins =
                plugins(file).with_context(|| format!("--credential-plugins {}", file.display()))?;
        }
        // Parsed here, because clap would print a URL that it refuses, password and all.
        for server in &self.prometheus {
            let (name, url) = server
                .split_once('=')
                .filter(|(name, _)| !name.is_empty() && !name.contains(':'))
                .context("--prometheus takes NAME=URL")?;
            settings
                .prometheus
                .insert(name.to_owned(), url.parse().map_err(|why| anyhow!("--prometheus {name}: {why}"))?);
        }
        for given in &self.prometheus_credentials {
            add_credentials(&mut settings, "--prometheus-credentials", given, |path| {
                CredentialSource::Directory(path.into())
            })?;
        }
        let namespace = settings.namespace.clone();
        for given in &self.prometheus_secret {
            add_credentials(&mut settings, "--prometheus-secret", given, |name| CredentialSource::Secret {
                namespace: namespace.clone(),
                name: name.to_owned(),
            })?;
        }
        Ok(settings)
    }

    fn sharding(&self) -> anyhow::Result<Option<Sharding>> {
        let Some(address) = &self.shard_addr else { return Ok(None) };
        let listener = listen("--shard-addr", address)?
            .filter(|listener| listener.local_addr().is_ok_and(|own| !own.ip().is_unspecified()))
            .context("--shard-addr must be an address that the other replicas can dial, such as the Pod's IP with a port")?;
        listener.set_nonblocking(true)?;
        Ok(Some(Sharding::new(TcpListener::from_std(listener)?)?))
    }

    fn inventories(&self) -> Vec<Inventory> {
        let argo_cd = |namespace: &String| Inventory::ArgoCd {
            namespace: namespace.clone(),
            projects: self.argocd_project.clone(),
        };
        let profiles = |namespace: &String| Inventory::ClusterProfiles { namespace: namespace.clone() };
        self.argocd_namespace
            .iter()
            .map(argo_cd)
            .chain(self.clusterprofile_namespace.iter().map(profiles))
            .collect()
    }

    fn listen(&self, url: &str) -> anyhow::Result<Listen> {
        parse_url(url).context("--connect-url")?;
        let mut listeners = Vec::new();
        for (flag, address, scheme) in [
            ("--connect-addr", &self.connect_addr, Scheme::Http),
            ("--connect-tls-addr", &self.connect_tls_addr, Scheme::Https),
        ] {
            if let Some(listener) = listen(flag, address.as_deref().unwrap_or_default())? {
                listener.set_nonblocking(true)?;
                listeners.push((Arc::new(TcpListener::from_std(listener)?), scheme));
            }
        }
        Ok(Listen { listeners, url: url.to_owned(), image: self.connect_image.clone() })
    }
}

/// Reads YAML or JSON. A plugin's variables may be secret, so the error quotes nothing from the file.
fn plugins(file: &Path) -> anyhow::Result<CredentialPlugins> {
    let text = fairlead_runtime::text::decode(&std::fs::read(file)?).context("it is not text")?;
    serde_saphyr::from_str(&text).map_err(|error| anyhow!("{}", error.without_snippet()))
}

/// `given` is the flag's value, such as `main=/etc/prometheus`.
fn add_credentials(
    settings: &mut Settings,
    flag: &str,
    given: &str,
    source: impl Fn(&str) -> CredentialSource,
) -> anyhow::Result<()> {
    let (name, place) = given.split_once('=').with_context(|| format!("{flag} must begin with NAME="))?;
    let server = settings.prometheus.get_mut(name);
    let server = server.with_context(|| format!("{flag} names {name}; add --prometheus {name}=URL"))?;
    ensure!(
        server.credentials.replace(source(place)).is_none(),
        "the Prometheus {name} is given credentials twice"
    );
    Ok(())
}

/// The UID of `kube-system` is the nearest thing that a cluster has to an identity.
pub async fn hub_id(hub: &Cluster) -> anyhow::Result<String> {
    let system = Api::<Namespace>::all(hub.client()).get_metadata("kube-system").await.map_err(Error::from);
    let system = system.context("the role fleet cannot identify this cluster; let it get namespaces, or leave the role out with --roles")?;
    Ok(system.metadata.uid.unwrap_or_default())
}
