//! The connections to one member. Where its server speaks HTTP/2, requests and watches share one.
//!
//! hyper's own pool never opens a second HTTP/2 connection. With that pool, a request would wait for ever once watches
//! have taken all the streams, or once a firewall has dropped the connection silently.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, future::BoxFuture};
use http::{Request, Uri, header::UPGRADE, request::Parts};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use hyper::rt::{Read, Write};
use hyper_rustls::{DefaultServerNameResolver, FixedServerNameResolver, HttpsConnector, ResolveServerName};
use hyper_util::{
    client::legacy::{self, connect},
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use kube::{
    Config,
    client::{Body, ConfigExt},
};
use parking_lot::Mutex;
use rustls::{ClientConfig, client::Resumption};
use tokio::{sync::OnceCell, time::Instant};
use tokio_util::sync::CancellationToken;
use tower::{BoxError, Service, ServiceExt};

use super::{
    http2::{Http2, MAX_STREAMS, SendError},
    reply::Reply,
};
use crate::Error;

/// A connection that has waited longer than this for a reply gets no more requests. This is less than a probe's
/// timeout.
const MAX_SILENCE: Duration = Duration::from_secs(3);

/// Opens the stream that TLS runs over.
pub(super) trait Connector:
    Service<
        Uri,
        Response: connect::Connection + Read + Write + Send + Unpin,
        Future: Send,
        Error: Into<BoxError>,
    > + Clone
    + Send
    + Sync
    + 'static
{
}

impl<C> Connector for C where
    C: Service<
            Uri,
            Response: connect::Connection + Read + Write + Send + Unpin,
            Future: Send,
            Error: Into<BoxError>,
        > + Clone
        + Send
        + Sync
        + 'static
{
}

#[derive(Clone)]
pub(super) struct Pool<C>(Arc<Shared<C>>);

struct Shared<C> {
    connector: C,
    tls: Arc<ClientConfig>,
    server_name: Arc<dyn ResolveServerName + Send + Sync>,
    /// Each request that is under way, or whose reply is being read, holds a clone of its connection.
    connections: Mutex<Vec<Arc<Connection<C>>>>,
}

/// One HTTP/2 connection, or any number of HTTP/1 connections.
struct Connection<C> {
    /// Negotiated by the first request. Other requests wait for that instead of opening their own connections.
    protocol: OnceCell<Protocol<C>>,
    /// Cancelled to end the connection's watches, which then reopen on another connection.
    is_silent: CancellationToken,
    activity: Mutex<Activity>,
}

enum Protocol<C> {
    Http1(Box<legacy::Client<HttpsConnector<C>, Body>>),
    Http2(Http2),
}

#[derive(Default)]
struct Activity {
    /// When the first request since the last reply was sent.
    waiting_since: Option<Instant>,
    /// How long the last reply took.
    latency: Duration,
    has_failed: bool,
}

impl<C> Connection<C> {
    /// Whether the connection can take a request. If it has gone silent, this also ends its watches.
    fn is_usable(&self, now: Instant) -> bool {
        let activity = self.activity.lock();
        let limit = MAX_SILENCE.max(activity.latency * 2);
        match self.protocol.get() {
            // Each request has a socket of its own, so its silence says nothing about the others.
            Some(Protocol::Http1(_)) => !activity.has_failed,
            Some(Protocol::Http2(http2)) if http2.is_closed() => false,
            _ if activity.waiting_since.is_some_and(|since| now - since > limit) => {
                self.is_silent.cancel();
                false
            }
            _ => !activity.has_failed,
        }
    }
}

impl<C: Connector> Pool<C> {
    pub(super) fn new(connector: C, config: &Config) -> Result<Self, Error> {
        let mut tls = config.rustls_client_config()?;
        // A TLS session cache would take more memory than the saved handshake is worth.
        tls.resumption = Resumption::disabled();
        // HTTP/2 forbids a user in the address.
        let has_user =
            config.cluster_url.authority().is_some_and(|authority| authority.as_str().contains('@'));
        if !has_user {
            tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        }
        let server_name: Arc<dyn ResolveServerName + Send + Sync> = match config.tls_server_name.clone() {
            None => Arc::new(DefaultServerNameResolver::default()),
            Some(name) => {
                let invalid =
                    |_| Error::Invalid("the tls-server-name is neither a host name nor an address".into());
                Arc::new(FixedServerNameResolver::new(name.try_into().map_err(invalid)?))
            }
        };
        Ok(Self(Arc::new(Shared {
            connector,
            tls: Arc::new(tls),
            server_name,
            connections: Mutex::default(),
        })))
    }
}

impl<C: Connector> Shared<C> {
    fn https(&self, tls: Arc<ClientConfig>) -> HttpsConnector<C> {
        HttpsConnector::new(self.connector.clone(), tls, false, self.server_name.clone())
    }

    fn http1(&self) -> Box<legacy::Client<HttpsConnector<C>, Body>> {
        let mut tls = ClientConfig::clone(&self.tls);
        tls.alpn_protocols.clear();
        let mut builder = legacy::Builder::new(TokioExecutor::new());
        Box::new(builder.pool_timer(TokioTimer::new()).build(self.https(Arc::new(tls))))
    }

    async fn negotiate(&self, server: &Uri) -> Result<Protocol<C>, BoxError> {
        if server.scheme_str() == Some("https") && !self.tls.alpn_protocols.is_empty() {
            let stream = self.https(self.tls.clone()).oneshot(server.clone()).await?;
            if connect::Connection::connected(&stream).is_negotiated_h2() {
                return Ok(Protocol::Http2(Http2::start(TokioIo::new(stream)).await?));
            }
        }
        Ok(Protocol::Http1(self.http1()))
    }

    fn choose_connection(&self) -> Arc<Connection<C>> {
        let now = Instant::now();
        let mut connections = self.connections.lock();
        connections.retain(|connection| connection.is_usable(now));
        if let Some(free) = connections.iter().find(|connection| Arc::strong_count(connection) <= MAX_STREAMS)
        {
            return free.clone();
        }
        let new = Arc::new(Connection {
            protocol: OnceCell::new(),
            is_silent: CancellationToken::new(),
            activity: Mutex::default(),
        });
        connections.push(new.clone());
        new
    }

    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Reply, BoxError> {
        // Only HTTP/1 can be upgraded, as for `exec`.
        if request.headers().contains_key(UPGRADE) {
            return Ok(self
                .http1()
                .request(request)
                .await?
                .map(|body| body.map_err(BoxError::from).boxed_unsync()));
        }
        let (head, body) = request.into_parts();
        let body = body.collect_bytes().await?;
        // A server may close an idle connection at any moment.
        let mut may_retry = true;
        loop {
            let connection = self.choose_connection();
            let began = Instant::now();
            connection.activity.lock().waiting_since.get_or_insert(began);
            let outcome = self.send_on(&connection, head.clone(), body.clone()).await;
            *connection.activity.lock() =
                Activity { waiting_since: None, latency: began.elapsed(), has_failed: outcome.is_err() };
            match outcome {
                Err(SendError::Unprocessed(_)) if may_retry => may_retry = false,
                Err(SendError::Unprocessed(error) | SendError::Lost(error)) => return Err(error),
                Ok(reply) => return Ok(reply),
            }
        }
    }

    async fn send_on(
        &self,
        connection: &Arc<Connection<C>>,
        head: Parts,
        body: Bytes,
    ) -> Result<Reply, SendError> {
        // Boxed, so that the handshake does not enlarge every request's future.
        let protocol = connection.protocol.get_or_try_init(|| Box::pin(self.negotiate(&head.uri))).await;
        let protocol = protocol.map_err(SendError::Lost)?;
        let is_watch = has_parameter(&head.uri, "watch=true");
        let held = connection.clone();
        // The body owns this closure, and so counts as one of the connection's streams until it is dropped.
        let hold_stream = move |error: BoxError| {
            let _connection = &held;
            error
        };
        let reply = match protocol {
            Protocol::Http1(client) => {
                let reply = client.request(Request::from_parts(head, body.into())).await;
                let reply = reply.map_err(|error| SendError::Lost(error.into()))?;
                return Ok(reply.map(|body| body.map_err(BoxError::from).boxed_unsync()));
            }
            Protocol::Http2(http2) => http2.send(head, body).await?,
        };
        Ok(reply.map(|body| {
            let body = body.map_err(BoxError::from).map_err(hold_stream);
            if !is_watch {
                return body.boxed_unsync();
            }
            let silence = connection.is_silent.clone().cancelled_owned();
            BodyExt::boxed_unsync(StreamBody::new(BodyStream::new(body).take_until(silence)))
        }))
    }
}

/// `pair` is a name with its value, such as `watch=true`.
pub(super) fn has_parameter(uri: &Uri, pair: &str) -> bool {
    uri.query().is_some_and(|query| query.split('&').any(|part| part == pair))
}

impl<C: Connector> Service<Request<Body>> for Pool<C> {
    type Response = Reply;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Reply, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        self.0.clone().send(request).boxed()
    }
}
