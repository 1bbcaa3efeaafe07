//! A cluster's underlying client, which is replaced when the credentials change.

use std::sync::Arc;

use http::{Uri, header::USER_AGENT};
use kube::{Client, Config};
use parking_lot::RwLock;
use tower::{service_fn, util::BoxCloneSyncService};

use super::{fence::WriteFence, guarded, sender::Sender};
use crate::{
    Error,
    metrics::{Metrics, Requests},
    names::fingerprint,
};

/// The clients for one server and one set of credentials.
pub(crate) struct Link {
    pub(super) client: Sender,
    /// The client for impersonated requests. It omits the kubeconfig's own `as` and `as-groups`, which would add to
    /// the impersonated user's rights.
    pub(super) base_client: Sender,
    pub(super) requests: Requests,
    pub(super) fence: WriteFence,
    pub(super) server: Server,
    /// When the credentials that a plugin issued run out.
    pub(crate) expiry: Option<jiff::Timestamp>,
}

/// How far the author of a client configuration is trusted.
#[derive(Clone, Copy)]
pub(crate) enum Trust {
    /// The author may act as this process.
    Full,
    /// The author must not be able to make this process connect to a link-local address.
    Tenant,
}

/// The parts of a configuration that identify a cluster.
#[derive(Clone, PartialEq)]
pub(super) struct Server {
    url: Uri,
    name: Option<String>,
    proxy: Option<Uri>,
    authorities: Option<Vec<Vec<u8>>>,
    pub(super) namespace: String,
}

impl Server {
    pub(super) fn address_fingerprint(&self) -> String {
        let proxy = self.proxy.as_ref().map(Uri::to_string).unwrap_or_default();
        fingerprint(&[&self.url.to_string(), self.name.as_deref().unwrap_or_default(), &proxy])
    }
}

impl Link {
    pub(super) fn offline(metrics: &Metrics) -> Self {
        let refuse = async |_| Err(Error::Unreachable("this cluster is offline".into()).into());
        let client = Sender(BoxCloneSyncService::new(service_fn(refuse)));
        let server = Server {
            url: Uri::default(),
            name: None,
            proxy: None,
            authorities: None,
            namespace: "default".into(),
        };
        let requests = metrics.requests(&server.url);
        Self {
            base_client: client.clone(),
            client,
            requests,
            fence: WriteFence::default(),
            server,
            expiry: None,
        }
    }

    pub(crate) async fn build(
        mut config: Config,
        trust: Trust,
        metrics: &Metrics,
        fence: WriteFence,
    ) -> Result<Self, Error> {
        crate::install_crypto_provider();
        if !matches!(config.cluster_url.scheme_str(), Some("https" | "http")) {
            return Err(Error::Invalid("the server's address must start with https:// or http://".into()));
        }
        if let Some(token) = serde_json::json!(config.auth_info)["token"].as_str().map(str::trim) {
            // kube panics on a token that is not valid in a header, such as one that was saved with its line break.
            http::HeaderValue::from_str(token).map_err(|_| {
                Error::Invalid("the token has a line break or another control character in it".into())
            })?;
            config.auth_info.token = Some(token.into());
        }
        // kube would retry even writes for minutes, bypassing the queue's backoff.
        config.default_retry = false;
        if !config.headers.iter().any(|(header, _)| header == USER_AGENT) {
            let agent = concat!("fairlead/", env!("CARGO_PKG_VERSION"));
            config.headers.push((USER_AGENT, http::HeaderValue::from_static(agent)));
        }
        let server = Server {
            url: config.cluster_url.clone(),
            name: config.tls_server_name.clone(),
            proxy: config.proxy_url.clone(),
            authorities: config.root_cert.clone(),
            namespace: config.default_namespace.clone(),
        };
        let base_client = config.auth_info.impersonate.is_some().then(|| {
            let mut config = config.clone();
            let user = &mut config.auth_info;
            user.impersonate = None;
            user.impersonate_uid = None;
            user.impersonate_groups = None;
            user.impersonate_user_extra = None;
            config
        });
        // Building reads certificates and may run a credential plugin.
        let client = move |config| match trust {
            Trust::Full => {
                let client = Client::try_from(config)?;
                Ok((*client.valid_until(), Sender::from(client)))
            }
            Trust::Tenant => guarded::client(&config).map(|client| (None, client)),
        };
        let build = move || Ok::<_, Error>((client(config)?, base_client.map(client).transpose()?));
        let ((expiry, client), base_client) = tokio::task::spawn_blocking(build)
            .await
            .map_err(|_| Error::Invalid("the client cannot be built from these settings".into()))??;
        let base_client = base_client.map_or_else(|| client.clone(), |(_, base_client)| base_client);
        Ok(Self { client, base_client, requests: metrics.requests(&server.url), fence, server, expiry })
    }

    pub(super) fn from_client(url: Uri, client: Client, metrics: &Metrics, fence: WriteFence) -> Self {
        let namespace = client.default_namespace().to_owned();
        let requests = metrics.requests(&url);
        let server = Server { url, name: None, proxy: None, authorities: None, namespace };
        let client = Sender::from(client);
        Self { base_client: client.clone(), client, requests, fence, server, expiry: None }
    }

    pub(super) fn duplicate(&self, metrics: &Metrics) -> Self {
        Self {
            client: self.client.clone(),
            base_client: self.base_client.clone(),
            requests: metrics.requests(&self.server.url),
            fence: self.fence.clone(),
            server: self.server.clone(),
            expiry: None,
        }
    }
}

/// A cluster's current link, or the reason that it no longer has one.
#[derive(Clone)]
pub(super) struct Links(Arc<RwLock<Result<Arc<Link>, Error>>>);

impl Links {
    pub(super) fn new(first: Link) -> Self {
        Self(Arc::new(RwLock::new(Ok(Arc::new(first)))))
    }

    pub(super) fn current(&self) -> Result<Arc<Link>, Error> {
        self.0.read().clone()
    }

    pub(super) fn replace(&self, next: Result<Link, Error>) {
        *self.0.write() = next.map(Arc::new);
    }
}
