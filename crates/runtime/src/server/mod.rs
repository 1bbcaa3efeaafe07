//! Serves a router, with limits that keep idle sockets from using up the process.

mod tls;

use std::{future::pending, io, net::SocketAddr, sync::Arc, time::Duration};

use axum::{Extension, Router, middleware::AddExtension};
use axum_server::{Handle, accept::Accept};
use futures::{FutureExt, future::BoxFuture};
use tokio::{
    net::TcpStream,
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;
use tower::Layer;

pub use self::tls::Certificate;
pub(crate) use self::tls::Tls;

/// The timeout for a TLS handshake or a request's headers.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const STREAMS_PER_CONNECTION: u32 = 16;

#[derive(Clone)]
struct Acceptor {
    connections: Arc<Semaphore>,
    tls: Option<Arc<Tls>>,
}

impl<S: Send + 'static> Accept<TcpStream, S> for Acceptor {
    type Stream = Either<TcpStream, TlsStream<TcpStream>>;
    /// A connection's service holds its permit.
    type Service = AddExtension<S, Arc<OwnedSemaphorePermit>>;
    type Future = BoxFuture<'static, io::Result<(Self::Stream, Self::Service)>>;

    fn accept(&self, stream: TcpStream, service: S) -> Self::Future {
        let Self { connections, tls } = self.clone();
        let accept = async move {
            let permit = connections.try_acquire_owned().map_err(io::Error::other)?;
            let stream = match tls {
                Some(tls) => {
                    let acceptor = tls.acceptor().await.ok_or(io::ErrorKind::ConnectionRefused)?;
                    Either::Right(timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await??)
                }
                None => Either::Left(stream),
            };
            Ok((stream, Extension(Arc::new(permit)).layer(service)))
        };
        accept.boxed()
    }
}

/// Closes the connections when dropped. Each is a task of its own, so dropping the server's future would not end them.
struct ShutdownOnDrop(Handle<SocketAddr>);

impl Drop for ShutdownOnDrop {
    fn drop(&mut self) {
        self.0.shutdown();
    }
}

/// Returns a plain HTTP server, which runs until it is dropped. The server closes any connection beyond
/// `max_connections`.
///
/// # Errors
///
/// If the listener cannot be used.
pub fn serve(
    listener: std::net::TcpListener,
    router: Router,
    max_connections: usize,
) -> io::Result<impl Future<Output = io::Result<()>>> {
    HttpServer::new(max_connections, None).serve_until(listener, router, pending())
}

pub(crate) struct HttpServer {
    pub(crate) max_connections: usize,
    /// How long an HTTP/1 connection may wait for a request's headers.
    pub(crate) idle_timeout: Duration,
    pub(crate) tls: Option<Arc<Tls>>,
}

impl HttpServer {
    pub(crate) fn new(max_connections: usize, tls: Option<Tls>) -> Self {
        Self { max_connections, idle_timeout: HANDSHAKE_TIMEOUT, tls: tls.map(Arc::new) }
    }

    /// After `stop` the server takes no further request, and ends with the last reply. Dropping the future ends the
    /// server at once.
    pub(crate) fn serve_until(
        self,
        listener: std::net::TcpListener,
        router: Router,
        stop: impl Future<Output = ()>,
    ) -> io::Result<impl Future<Output = io::Result<()>>> {
        let Self { max_connections, idle_timeout, tls } = self;
        let offers_http2 = tls.as_deref().is_some_and(Tls::offers_http2);
        let acceptor = Acceptor { connections: Arc::new(Semaphore::new(max_connections)), tls };
        let shutdown = ShutdownOnDrop(Handle::new());
        let mut server = axum_server::from_tcp(listener)?
            .acceptor(acceptor)
            .handle(shutdown.0.clone())
            .first_request_timeout(idle_timeout);
        server.http_builder().http1().header_read_timeout(idle_timeout);
        server
            .http_builder()
            .http2()
            .keep_alive_interval(HANDSHAKE_TIMEOUT)
            .max_concurrent_streams(STREAMS_PER_CONNECTION);
        let server = if offers_http2 { server } else { server.http1_only() };
        Ok(async move {
            let finish = async {
                stop.await;
                shutdown.0.graceful_shutdown(None);
                pending().await
            };
            tokio::select! {
                outcome = server.serve(router.into_make_service()) => outcome,
                never = finish => never,
            }
        })
    }
}
