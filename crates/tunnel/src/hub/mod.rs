//! The hub's side: accepts connectors, and sends requests through them.

mod session;

use std::{convert::Infallible, io, sync::Arc};

use http::{Request, Response, StatusCode};
use hyper::{body::Incoming, server::conn::http1, service::service_fn, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::mpsc,
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{handshake::server::create_response_with_body, protocol::Role},
};

pub use self::session::Session;
use crate::{Fingerprint, Hello, Key, Purpose, Refusal, Stream, handshake, tls, websocket};

const MAX_HEADER_BYTES: usize = 16 << 10;

/// The operator's callbacks for the connector listener.
pub trait Hub: Send + Sync + 'static {
    /// A connector that has been admitted.
    type Admitted: Send;

    /// The hub's key, or `None` while this replica is a standby.
    fn key(&self) -> Option<Key>;

    /// Forwards the connection if another replica owns its member. Otherwise returns the stream.
    fn forward_to_owner(
        &self,
        hello: &Hello,
        key: Fingerprint,
        stream: Box<dyn Stream>,
    ) -> Option<Box<dyn Stream>>;

    /// Admits or refuses a connector that has authenticated with `key`, and stores the updated registration.
    fn admit(
        &self,
        hello: &Hello,
        key: Fingerprint,
    ) -> impl Future<Output = Result<Self::Admitted, Refusal>> + Send;

    /// Takes the session of an admitted connector whose purpose is [`Purpose::Serve`].
    fn attach(&self, admitted: Self::Admitted, session: Session);
}

/// The listener's outer protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// For an ingress that terminates the connectors' TLS.
    Http,
    /// For a load balancer that passes TLS through. The certificate is self-signed.
    Https,
}

/// Accepts connectors until it is dropped. Any other request gets 200, or 503 from a standby.
///
/// # Errors
///
/// If no key can be generated for HTTPS.
pub async fn serve(listener: &TcpListener, scheme: Scheme, hub: Arc<impl Hub>) -> io::Result<Infallible> {
    let outer = tls::outer_server(&Key::generate().map_err(io::Error::other)?).map_err(io::Error::other)?;
    let outer = (scheme == Scheme::Https).then_some(outer);
    Ok(crate::accept::run(listener, |socket| accept(socket, outer.clone(), hub.clone())).await)
}

async fn accept(
    socket: TcpStream,
    outer: Option<tokio_rustls::TlsAcceptor>,
    hub: Arc<impl Hub>,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let socket: Box<dyn Stream> = match outer {
        Some(outer) => Box::new(outer.accept(socket).await?),
        None => Box::new(socket),
    };
    let Some((upgrade, key)) = answer_request(socket, &*hub).await? else { return Ok(()) };
    let socket = TokioIo::new(upgrade.await.map_err(io::Error::other)?);
    let socket = WebSocketStream::from_raw_socket(socket, Role::Server, websocket::config()).await;

    let mut stream = tls::inner_server(&key)
        .map_err(io::Error::other)?
        .accept(websocket::into_byte_stream(socket))
        .await?;
    let client_key = tls::client_fingerprint(&stream)?;
    let hello: Hello = handshake::receive(&mut stream).await?;
    match hub.forward_to_owner(&hello, client_key, Box::new(stream)) {
        Some(stream) => admit(stream, hello, client_key, &*hub).await,
        None => Ok(()),
    }
}

/// Answers the `Hello` of a connector that has authenticated with `key`, either to this replica or to the one that
/// forwarded the connection.
///
/// # Errors
///
/// If the connection breaks.
pub async fn admit(
    mut stream: Box<dyn Stream>,
    hello: Hello,
    key: Fingerprint,
    hub: &impl Hub,
) -> io::Result<()> {
    let admitted = hub.admit(&hello, key).await;
    let answer: handshake::Answer = admitted.as_ref().map(drop).map_err(Refusal::clone);
    handshake::send(&mut stream, &answer).await?;
    if let (Ok(admitted), Purpose::Serve) = (admitted, hello.purpose) {
        hub.attach(admitted, Session::start(stream, hello.instance).await?);
    }
    Ok(())
}

/// Tells a connector whose connection could not be forwarded to dial again soon.
pub async fn ask_to_retry(mut stream: Box<dyn Stream>) {
    let _ = handshake::send(&mut stream, &handshake::Answer::Err(Refusal::TryAgain)).await;
}

/// Serves one HTTP request.
/// If it asks for a WebSocket and this replica is not a standby, returns the upgrade and the hub's key.
async fn answer_request(socket: Box<dyn Stream>, hub: &impl Hub) -> io::Result<Option<(OnUpgrade, Key)>> {
    let (upgrades, mut upgraded) = mpsc::channel(1);
    let answer = |mut request: Request<Incoming>| {
        let mut response = Response::new(String::new());
        match (hub.key(), create_response_with_body(&request, String::new)) {
            (None, _) => *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE,
            (Some(_), Err(_)) => *response.body_mut() = "Fairlead accepts connectors here.\n".into(),
            (Some(key), Ok(switching)) => {
                response = switching;
                let _ = upgrades.try_send((hyper::upgrade::on(&mut request), key));
            }
        }
        // Close the connection. An ingress that kept it open to a standby would send every connector there.
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            response.headers_mut().insert(http::header::CONNECTION, http::HeaderValue::from_static("close"));
        }
        std::future::ready(Ok::<_, Infallible>(response))
    };
    let mut server = http1::Builder::new();
    server.max_buf_size(MAX_HEADER_BYTES);
    server
        .serve_connection(TokioIo::new(socket), service_fn(answer))
        .with_upgrades()
        .await
        .map_err(io::Error::other)?;
    Ok(upgraded.try_recv().ok())
}
