//! A cluster that a provider found, and how a client is made for it.

use std::{collections::BTreeMap, fmt, sync::Arc};

use http::Uri;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::{Client, Config};
use tokio::task::spawn_blocking;

use super::{CredentialPlugins, plugins::Plugin};
use crate::{
    Cluster, Error,
    cluster::{Link, Trust},
    kubeconfig,
};

/// A cluster that a [`Provider`](super::Provider) found.
#[derive(Clone, PartialEq)]
#[must_use]
pub struct Candidate {
    pub(super) name: String,
    pub(super) access: Result<Access, String>,
    trusted: bool,
    plugin: Option<Arc<Plugin>>,
    pub(super) subject: Option<Box<ObjectReference>>,
    pub(super) labels: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Access {
    Kubeconfig(Arc<[u8]>),
    Client(OwnClient),
    /// The manager's own cluster, with the manager's own credentials.
    Local,
}

#[derive(Clone)]
pub(super) struct OwnClient {
    address: Uri,
    client: Client,
}

impl PartialEq for OwnClient {
    fn eq(&self, other: &Self) -> bool {
        self.address == other.address
    }
}

impl Candidate {
    /// A cluster and the text of its kubeconfig, whose current or only context is used.
    pub fn new(name: impl Into<String>, kubeconfig: impl Into<Arc<[u8]>>) -> Self {
        Self::with_access(name.into(), Ok(Access::Kubeconfig(kubeconfig.into())))
    }

    /// A cluster that exists but whose kubeconfig is not available. `problem` says why, and what to do.
    pub fn broken(name: impl Into<String>, problem: impl Into<String>) -> Self {
        Self::with_access(name.into(), Err(problem.into()))
    }

    /// A cluster that is reached through a client of your own, such as one over a tunnel. The member keeps its client
    /// for as long as `address` is the same. Nothing connects to that address.
    pub fn with_client(name: impl Into<String>, address: Uri, client: Client) -> Self {
        Self::with_access(name.into(), Ok(Access::Client(OwnClient { address, client })))
    }

    pub(super) fn with_access(name: String, access: Result<Access, String>) -> Self {
        Self { name, access, trusted: false, plugin: None, subject: None, labels: BTreeMap::new() }
    }

    /// Lets the kubeconfig run programs, read files and name a link-local address. Whoever can edit the kubeconfig can
    /// then act as this process.
    pub fn trusted(mut self, trusted: bool) -> Self {
        self.trusted = trusted;
        self
    }

    /// Takes the credentials from the plugin of this name, in place of the kubeconfig's user. The cluster is
    /// [broken](Self::broken) if there is no such plugin.
    pub fn with_plugin(mut self, plugins: &CredentialPlugins, name: &str) -> Self {
        self.plugin = plugins.get(name);
        if self.plugin.is_none() {
            self.access = Err(format!("it needs the credential plugin {name:?}, and {}", plugins.describe()));
        }
        self
    }

    /// The object in the local cluster that gets an Event if the kubeconfig cannot be used.
    pub fn events_on(mut self, object: ObjectReference) -> Self {
        // An edit of the object is no reason to reconnect.
        self.subject = Some(Box::new(ObjectReference { resource_version: None, ..object }));
        self
    }

    /// Sets the member's [labels](crate::Member::labels). A change of labels does not reconnect the member.
    pub fn with_labels(mut self, labels: BTreeMap<String, String>) -> Self {
        self.labels = labels;
        self
    }

    /// Renames the cluster. This suits a provider that wraps another provider.
    pub fn renamed(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// The name that the cluster will have in the fleet, before any prefix.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The labels that the member will have.
    pub fn labels(&self) -> &BTreeMap<String, String> {
        &self.labels
    }

    /// Connects to the cluster once, outside any fleet, with the timeouts and limits of `local`'s members. The
    /// credentials are not renewed.
    ///
    /// # Errors
    ///
    /// If the candidate is [broken](Self::broken), or its credentials cannot be loaded. An unreachable server is not an
    /// error, since this does not wait for it.
    pub async fn connect(&self, local: &Cluster) -> Result<Cluster, Error> {
        Ok(local.new_member(&self.name, self.link(local).await?, Box::new(|| {})))
    }

    pub(super) async fn link(&self, local: &Cluster) -> Result<Link, Error> {
        let text = match self.access.clone().map_err(Error::Invalid)? {
            Access::Kubeconfig(text) => text,
            Access::Client(OwnClient { address, client }) => return local.link_from_client(address, client),
            Access::Local => return local.link_to_itself(),
        };
        let mut kubeconfig = blocking(move || kubeconfig::narrow(&kubeconfig::parse(&text)?, None)).await?;
        let mut expiry = None;
        if let Some(plugin) = &self.plugin {
            let cluster = kubeconfig.clusters.first().and_then(|named| named.cluster.clone());
            let (user, expires) = plugin.user(&cluster.unwrap_or_default()).await?;
            kubeconfig::set_user(&mut kubeconfig, user);
            expiry = Some(expires);
        }
        let (trust, kubeconfig) = match self.trusted {
            true => (Trust::Full, kubeconfig),
            false => (Trust::Tenant, kubeconfig::reject_local_access(kubeconfig)?),
        };
        let config = blocking(|| Ok(Config::try_from(kubeconfig)?)).await?;
        let mut link = local.link_to(config, trust).await?;
        link.expiry = link.expiry.or(expiry);
        Ok(link)
    }
}

/// Runs work that reads files, or on which kube may panic, on a blocking thread.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    spawn_blocking(work).await.map_err(|_| Error::Invalid("the kubeconfig is not valid".into()))?
}

impl fmt::Debug for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Candidate").field("name", &self.name).finish_non_exhaustive()
    }
}
