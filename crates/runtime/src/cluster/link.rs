//! The client under a cluster, which can be exchanged for one with new credentials.

use std::sync::Arc;

use futures::future::BoxFuture;
use http::{Request, Uri, header::USER_AGENT};
use http_body_util::BodyExt;
use kube::{Client, Config, client::Body};
use parking_lot::RwLock;
use tower::{BoxError, ServiceExt, service_fn, util::BoxCloneSyncService};

use super::{guarded, term::Term, transport::Reply};
use crate::{
    Error,
    metrics::{Metrics, Requests},
    names::fingerprint,
};

/// Sends requests to one server. Unlike a `Client` it keeps no task and no queue.
#[derive(Clone)]
pub(super) struct Sender(pub(super) BoxCloneSyncService<Request<Body>, Reply, BoxError>);

impl Sender {
    pub(super) fn send(&self, request: Request<Body>) -> BoxFuture<'static, Result<Reply, BoxError>> {
        Box::pin(self.0.clone().oneshot(request))
    }
}

impl From<Client> for Sender {
    fn from(client: Client) -> Self {
        Self(BoxCloneSyncService::new(service_fn(move |request| {
            let client = client.clone();
            async move { Ok(client.send(request).await?.map(|body| body.map_err(BoxError::from).boxed_unsync())) }
        })))
    }
}

pub(crate) struct Link {
    pub(super) client: Sender,
    /// Without the kubeconfig's own `as` and `as-groups`, which would add to the rights of whom we impersonate.
    pub(super) unmasked: Sender,
    pub(super) requests: Requests,
    pub(super) term: Term,
    pub(super) server: Server,
    /// When the credentials that a plugin issued run out.
    pub(crate) expiry: Option<jiff::Timestamp>,
}

/// Who has written a configuration.
#[derive(Clone, Copy)]
pub(crate) enum Trust {
    /// Someone who may act as this process.
    Full,
    /// Someone who must not make it connect to a link-local address.
    Tenant,
}

/// What tells one cluster from another, as far as a configuration can.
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
        Self { unmasked: client.clone(), client, requests, term: Term::default(), server, expiry: None }
    }

    pub(crate) async fn build(
        mut config: Config,
        trust: Trust,
        metrics: &Metrics,
        term: Term,
    ) -> Result<Self, Error> {
        crate::install_crypto_provider();
        if !matches!(config.cluster_url.scheme_str(), Some("https" | "http")) {
            return Err(Error::Invalid("the server's address must start with https:// or http://".into()));
        }
        if let Some(token) = serde_json::json!(config.auth_info)["token"].as_str().map(str::trim) {
            // kube panics on a token that cannot stand in a header, such as one that was saved with its line break.
            http::HeaderValue::from_str(token).map_err(|_| {
                Error::Invalid("the token has a line break or another control character in it".into())
            })?;
            config.auth_info.token = Some(token.into());
        }
        // kube would retry for minutes, writes included, out of sight of the queue's backoff.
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
        let unmasked = config.auth_info.impersonate.is_some().then(|| {
            let mut config = config.clone();
            let user = &mut config.auth_info;
            (user.impersonate, user.impersonate_uid, user.impersonate_groups, user.impersonate_user_extra) =
                Default::default();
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
        let build = move || Ok::<_, Error>((client(config)?, unmasked.map(client).transpose()?));
        let ((expiry, client), unmasked) = tokio::task::spawn_blocking(build)
            .await
            .map_err(|_| Error::Invalid("the client cannot be built from these settings".into()))??;
        let unmasked = unmasked.map_or_else(|| client.clone(), |(_, unmasked)| unmasked);
        Ok(Self { client, unmasked, requests: metrics.requests(&server.url), term, server, expiry })
    }

    pub(super) fn through(url: Uri, client: Client, metrics: &Metrics, term: Term) -> Self {
        let namespace = client.default_namespace().to_owned();
        let requests = metrics.requests(&url);
        let server = Server { url, name: None, proxy: None, authorities: None, namespace };
        let client = Sender::from(client);
        Self { unmasked: client.clone(), client, requests, term, server, expiry: None }
    }

    pub(super) fn duplicate(&self, metrics: &Metrics) -> Self {
        Self {
            client: self.client.clone(),
            unmasked: self.unmasked.clone(),
            requests: metrics.requests(&self.server.url),
            term: self.term.clone(),
            server: self.server.clone(),
            expiry: None,
        }
    }
}

/// A cluster's present link, or why it has none any more.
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
