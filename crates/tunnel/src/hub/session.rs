//! One connector's connection, as the hub uses it.

use std::io;

use http::{Method, Request, Response, Uri};
use hyper::{
    body::Incoming,
    client::conn::http2::{Builder, SendRequest},
};
use hyper_util::rt::{TokioIo, TokioTimer};
use kube::client::Body;
use tokio_util::sync::CancellationToken;
use tower::BoxError;

use crate::{PING_INTERVAL, PING_TIMEOUT, Stream, executor::Executor};

/// How many bytes of one reply may be in flight or unread. With 10 s of latency that allows 100 KiB a second.
const STREAM_WINDOW: u32 = 1 << 20;
/// The window for all of a member's replies together. Eight unread replies fill it, and block the others.
const CONNECTION_WINDOW: u32 = 8 << 20;
const MAX_HEADER_BYTES: u32 = 64 << 10;

/// An open connection from a connector. Clones share it.
#[derive(Clone)]
pub struct Session {
    sender: SendRequest<Body>,
    instance: String,
    closed: CancellationToken,
}

impl Session {
    /// Begins HTTP/2 on a connection whose other end passes requests to a member.
    ///
    /// # Errors
    ///
    /// If the connection breaks.
    pub async fn start(stream: impl Stream + 'static, instance: String) -> io::Result<Self> {
        let closed = CancellationToken::new();
        let guard = closed.clone().drop_guard();
        let (sender, connection) = Builder::new(Executor(closed.clone()))
            .timer(TokioTimer::new())
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_header_list_size(MAX_HEADER_BYTES)
            .keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .keep_alive_while_idle(true)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(io::Error::other)?;
        tokio::spawn(closed.clone().run_until_cancelled_owned(async move {
            let _ = connection.await;
            drop(guard);
        }));
        Ok(Self { sender, instance, closed })
    }

    /// Sends a request to the member's API server. Only the path and the query of its URI are used.
    ///
    /// # Errors
    ///
    /// If the connection breaks before the reply's headers have come.
    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        *request.uri_mut() =
            Uri::builder().scheme("https").authority("member").path_and_query(path).build()?;
        let reply = self.closed.run_until_cancelled(self.sender.clone().send_request(request)).await;
        Ok(reply.and_then(Result::ok).ok_or("the connection to its connector broke")?)
    }

    /// Probes whether the connector is alive. If the link is silent, this returns only once the session is closed.
    pub async fn is_alive(&self) -> bool {
        let mut request = Request::new(Body::empty());
        *request.method_mut() = Method::OPTIONS;
        self.send(request).await.is_ok()
    }

    /// The ID of the connector's process, from its `Hello`.
    pub fn instance(&self) -> &str {
        &self.instance
    }

    /// Ends the session at once, with every request and watch.
    pub fn close(&self) {
        self.closed.cancel();
    }

    /// Whether the session has ended.
    pub fn is_closed(&self) -> bool {
        self.closed.is_cancelled()
    }
}
