//! The HTTP endpoints: probes and metrics.

use std::{future::pending, io, net::TcpListener, sync::Arc};

use axum::{Router, extract::State, response::IntoResponse, routing::get};
use http::{HeaderMap, StatusCode, header::CONTENT_TYPE};
use k8s_openapi::api::{authentication::v1::TokenReview, authorization::v1::SubjectAccessReview};
use prometheus_client::{encoding::prometheus_text, registry::Registry};
use tokio::task::JoinSet;

use super::{access, supervisor::Supervisor};
use crate::{
    ManagerError, Right, Verb, View,
    rights::Needs,
    server::{Certificate, HttpServer, Tls},
};

const MAX_CONNECTIONS: usize = 256;
const METRICS_PATH: &str = "/metrics";

/// How `/metrics` is served.
#[derive(Debug)]
pub struct MetricsEndpoint {
    pub(super) listener: TcpListener,
    pub(super) certificate: Option<Certificate>,
    pub(super) http2: bool,
}

impl MetricsEndpoint {
    /// Plain HTTP, open to anyone who can connect.
    pub fn plain(listener: TcpListener) -> Self {
        Self { listener, certificate: None, http2: false }
    }

    /// HTTPS, for callers whose bearer token may `get` the non-resource URL `/metrics`.
    ///
    /// The process needs the right to create TokenReviews and SubjectAccessReviews.
    pub fn secure(listener: TcpListener, certificate: Certificate) -> Self {
        Self { listener, certificate: Some(certificate), http2: false }
    }

    /// Also offers HTTP/2 over TLS.
    #[must_use]
    pub fn with_http2(mut self) -> Self {
        self.http2 = true;
        self
    }
}

/// The servers that a manager has been asked for.
#[derive(Default)]
pub(super) struct Endpoints {
    pub(super) probes: Option<TcpListener>,
    pub(super) metrics: Option<MetricsEndpoint>,
}

impl Endpoints {
    pub(super) fn needs(&self) -> Needs {
        let mut needs = Needs::default();
        if self.metrics.as_ref().is_some_and(|metrics| metrics.certificate.is_some()) {
            needs.add(Right::to([Verb::Create], &View::<TokenReview>::all()));
            needs.add(Right::to([Verb::Create], &View::<SubjectAccessReview>::all()));
        }
        needs
    }

    /// Starts the servers, which run until the result is dropped.
    pub(super) async fn start(
        self,
        registry: Registry,
        supervisor: &Arc<Supervisor>,
    ) -> Result<JoinSet<io::Result<()>>, ManagerError> {
        let mut servers = JoinSet::new();
        if let Some(listener) = self.probes {
            servers.spawn(serve_probes(listener, supervisor.clone())?);
        }
        if let Some(MetricsEndpoint { listener, certificate, http2 }) = self.metrics {
            let tls = match certificate {
                Some(certificate) => {
                    Some(Tls::load(certificate, http2).await.map_err(ManagerError::Certificate)?)
                }
                None => None,
            };
            servers.spawn(serve_metrics(listener, registry, supervisor.clone(), tls)?);
        }
        Ok(servers)
    }
}

/// A status code with its explanation.
type Refusal = (StatusCode, &'static str);

struct Metrics {
    registry: Registry,
    supervisor: Arc<Supervisor>,
    /// Whether callers must have the right to get the path.
    is_guarded: bool,
}

/// Returns the server, which runs until it is dropped.
fn serve_probes(
    listener: TcpListener,
    supervisor: Arc<Supervisor>,
) -> io::Result<impl Future<Output = io::Result<()>>> {
    tracing::info!(address = %listener.local_addr()?, tls = false, "serving probes");
    let router =
        Router::new().route("/healthz", get("ok")).route("/readyz", get(ready)).with_state(supervisor);
    HttpServer::new(MAX_CONNECTIONS, None).serve_until(listener, router, pending())
}

/// Returns the server, which runs until it is dropped.
fn serve_metrics(
    listener: TcpListener,
    registry: Registry,
    supervisor: Arc<Supervisor>,
    tls: Option<Tls>,
) -> io::Result<impl Future<Output = io::Result<()>>> {
    tracing::info!(address = %listener.local_addr()?, tls = tls.is_some(), "serving metrics");
    let state = Arc::new(Metrics { registry, supervisor, is_guarded: tls.is_some() });
    let router = Router::new().route(METRICS_PATH, get(metrics)).with_state(state);
    HttpServer::new(MAX_CONNECTIONS, tls).serve_until(listener, router, pending())
}

async fn ready(State(supervisor): State<Arc<Supervisor>>) -> Result<&'static str, Refusal> {
    supervisor.readiness().map(|()| "ok").map_err(|why| (StatusCode::SERVICE_UNAVAILABLE, why))
}

async fn metrics(
    State(state): State<Arc<Metrics>>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Refusal> {
    if state.is_guarded {
        let refusal = |code: StatusCode| (code, code.canonical_reason().unwrap_or_default());
        access::may_get(state.supervisor.fleet.local(), &headers, METRICS_PATH).await.map_err(refusal)?;
    }
    state.supervisor.publish_gauges();
    let mut text = String::new();
    prometheus_text::encode(&mut text, &state.registry)
        .map_err(|_| (StatusCode::INTERNAL_SERVER_ERROR, "a metric could not be encoded"))?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}
