//! The HTTP endpoints: probes and metrics.

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use http::{Request, Response, StatusCode, header::CONTENT_TYPE};
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use prometheus_client::{encoding::prometheus_text, registry::Registry};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::timeout,
};

use super::{
    access,
    supervisor::Supervisor,
    tls::{Certificate, Tls},
};

const MAX_CONNECTIONS: usize = 256;
/// For a handshake or a request's headers, so that idle sockets cannot use up the connections.
const PATIENCE: Duration = Duration::from_secs(10);

/// How `/metrics` is served.
#[derive(Debug)]
pub struct MetricsEndpoint {
    pub(super) listener: std::net::TcpListener,
    pub(super) certificate: Option<Certificate>,
    pub(super) http2: bool,
}

impl MetricsEndpoint {
    /// Plain HTTP, open to anyone who can connect.
    pub fn plain(listener: std::net::TcpListener) -> Self {
        Self { listener, certificate: None, http2: false }
    }

    /// HTTPS, for callers whose bearer token may `get` the non-resource URL `/metrics`.
    ///
    /// The process needs the right to create TokenReviews and SubjectAccessReviews.
    pub fn secure(listener: std::net::TcpListener, certificate: Certificate) -> Self {
        Self { listener, certificate: Some(certificate), http2: false }
    }

    /// Also offers HTTP/2 over TLS.
    #[must_use]
    pub fn with_http2(mut self) -> Self {
        self.http2 = true;
        self
    }
}

/// What `/readyz` goes by.
#[derive(Clone, Copy)]
pub(super) enum Phase {
    Starting,
    /// Another replica leads. Being ready lets a rolling update replace it.
    Standby,
    Running,
    Stopping,
}

pub(super) enum Site {
    Probes(Arc<Supervisor>),
    Metrics { registry: Registry, supervisor: Arc<Supervisor>, guarded: bool },
}

impl Site {
    async fn answer(&self, request: &Request<Incoming>) -> Result<String, (StatusCode, &'static str)> {
        match (self, request.uri().path()) {
            (Self::Probes(_), "/healthz") => Ok("ok".to_owned()),
            (Self::Probes(supervisor), "/readyz") => match supervisor.readiness() {
                Ok(()) => Ok("ok".to_owned()),
                Err(why) => Err((StatusCode::SERVICE_UNAVAILABLE, why)),
            },
            (Self::Metrics { registry, supervisor, guarded }, path @ "/metrics") => {
                if *guarded {
                    let refusal = |code: StatusCode| (code, code.canonical_reason().unwrap_or_default());
                    access::may_get(supervisor.fleet.local(), request.headers(), path)
                        .await
                        .map_err(refusal)?;
                }
                supervisor.publish_gauges();
                let mut text = String::new();
                prometheus_text::encode(&mut text, registry)
                    .map_err(|_| (StatusCode::INTERNAL_SERVER_ERROR, "a metric could not be encoded"))?;
                Ok(text)
            }
            _ => Err((StatusCode::NOT_FOUND, "not found")),
        }
    }

    async fn respond(&self, request: Request<Incoming>) -> Result<Response<String>, Infallible> {
        let answer = self.answer(&request).await;
        let (status, body) =
            answer.map_or_else(|(code, why)| (code, why.to_owned()), |body| (StatusCode::OK, body));
        let mut response = Response::new(body);
        *response.status_mut() = status;
        let text = http::HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
        response.headers_mut().insert(CONTENT_TYPE, text);
        Ok(response)
    }

    /// Returns the server, which runs until it is dropped.
    pub(super) fn serve(
        self,
        listener: std::net::TcpListener,
        tls: Option<Tls>,
    ) -> io::Result<impl Future<Output = ()> + use<>> {
        listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(listener)?;
        let what = if matches!(self, Self::Probes(_)) { "probes" } else { "metrics" };
        tracing::info!(address = %listener.local_addr()?, tls = tls.is_some(), "serving {what}");
        let server = Arc::new((self, tls));
        Ok(async move {
            let mut connections = JoinSet::new();
            loop {
                tokio::select! {
                    accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                        Ok((stream, _)) => drop(connections.spawn(converse(server.clone(), stream))),
                        // Most likely out of file descriptors, which spinning would not mend.
                        Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                    },
                    Some(_) = connections.join_next() => {}
                }
            }
        })
    }
}

/// A connection that fails concerns only its caller, so errors end it silently.
async fn converse(server: Arc<(Site, Option<Tls>)>, stream: TcpStream) {
    let service = service_fn(|request| {
        let server = server.clone();
        async move { server.0.respond(request).await }
    });
    let mut http1 = http1::Builder::new();
    http1.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
    let Some(tls) = &server.1 else {
        return drop(http1.serve_connection(TokioIo::new(stream), service).await);
    };
    let Ok(Ok(stream)) = timeout(PATIENCE, tls.acceptor().await.accept(stream)).await else { return };
    if stream.get_ref().1.alpn_protocol() == Some(b"h2") {
        let mut http2 = http2::Builder::new(TokioExecutor::new());
        http2.timer(TokioTimer::new()).keep_alive_interval(PATIENCE).max_concurrent_streams(16);
        drop(http2.serve_connection(TokioIo::new(stream), service).await);
    } else {
        drop(http1.serve_connection(TokioIo::new(stream), service).await);
    }
}
