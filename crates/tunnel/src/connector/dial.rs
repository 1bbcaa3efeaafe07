//! Opens a connection to the hub, up to the hub's answer.

use fairlead_runtime::root_cause;
use http::{StatusCode, Uri};
use hyper_util::client::{
    legacy::connect::{HttpConnector, proxy::Tunnel},
    proxy::matcher::Matcher,
};
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_tungstenite::{client_async_with_config, tungstenite};
use tower::ServiceExt;

use super::Error;
use crate::{Fingerprint, HANDSHAKE_TIMEOUT, Hello, Key, Stream, handshake, tls, websocket};

/// The hub's URL, the fingerprint of its certificate, and any proxy on the way.
pub struct HubAddress {
    url: Uri,
    fingerprint: Fingerprint,
    proxies: Matcher,
}

impl HubAddress {
    /// A hub that is reached through the proxy from `HTTPS_PROXY` (`HTTP_PROXY` for an `http` URL), unless
    /// `NO_PROXY` excludes it.
    ///
    /// # Errors
    ///
    /// If [`parse_url`] refuses the URL.
    pub fn new(url: &str, fingerprint: Fingerprint) -> Result<Self, Error> {
        Ok(Self { url: parse_url(url)?, fingerprint, proxies: Matcher::from_env() })
    }

    /// Ignores the proxy variables, and connects directly.
    #[must_use]
    pub fn without_proxy(self) -> Self {
        Self { proxies: Matcher::builder().build(), ..self }
    }

    fn is_https(&self) -> bool {
        self.url.scheme_str() == Some("https")
    }

    pub(crate) async fn dial(&self, key: &Key, hello: &Hello) -> Result<Box<dyn Stream>, Error> {
        let dialled =
            tokio::time::timeout(HANDSHAKE_TIMEOUT, self.connect_and_authenticate(key, hello)).await;
        dialled.map_err(|_| Error::Unreachable(format!("no answer within {HANDSHAKE_TIMEOUT:?}")))?
    }

    async fn connect_and_authenticate(&self, key: &Key, hello: &Hello) -> Result<Box<dyn Stream>, Error> {
        let socket = self.open_websocket().await?;
        let inner = tls::inner_client(key, self.fingerprint).map_err(unreachable)?;
        let mut stream =
            match inner.connect(ServerName::try_from("fairlead").map_err(unreachable)?, socket).await {
                Err(error) if tls::is_wrong_peer(&error) => return Err(Error::WrongHub(self.fingerprint)),
                stream => stream.map_err(unreachable)?,
            };
        handshake::send(&mut stream, hello).await.map_err(unreachable)?;
        let answer: handshake::Answer = handshake::receive(&mut stream).await.map_err(unreachable)?;
        answer?;
        Ok(Box::new(stream))
    }

    async fn open_websocket(&self) -> Result<Box<dyn Stream>, Error> {
        let mut socket: Box<dyn Stream> = Box::new(self.open_socket().await?);
        if self.is_https() {
            let host = self.url.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
            let name = ServerName::try_from(host).map_err(unreachable)?;
            let outer = tls::outer_client().map_err(unreachable)?;
            socket = Box::new(outer.connect(name, socket).await.map_err(unreachable)?);
        }
        let mut url = self.url.clone().into_parts();
        url.scheme = if self.is_https() { "wss" } else { "ws" }.parse().ok();
        let url = Uri::from_parts(url).map_err(unreachable)?;
        match client_async_with_config(url, socket, websocket::config()).await {
            Ok((socket, _)) => Ok(websocket::into_byte_stream(socket)),
            Err(tungstenite::Error::Http(reply)) if reply.status() == StatusCode::SERVICE_UNAVAILABLE => {
                Err(Error::NoLeader)
            }
            Err(tungstenite::Error::Http(reply)) => Err(Error::NoWebSocket(reply.status())),
            Err(error) => Err(unreachable(error)),
        }
    }

    async fn open_socket(&self) -> Result<TcpStream, Error> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(HANDSHAKE_TIMEOUT / 3));
        let Some(proxy) = self.proxies.intercept(&self.url) else {
            return Ok(tcp.oneshot(self.url.clone()).await.map_err(unreachable)?.into_inner());
        };
        if proxy.uri().scheme_str() != Some("http") {
            return Err(Error::Proxy("its address must begin with http://".into()));
        }
        let mut tunnel = Tunnel::new(proxy.uri().clone(), tcp);
        if let Some(login) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(login.clone());
        }
        Ok(tunnel
            .oneshot(self.url.clone())
            .await
            .map_err(|error| Error::Proxy(root_cause(&error)))?
            .into_inner())
    }
}

/// Parses and validates a hub's URL.
///
/// # Errors
///
/// If it is not an `https` or `http` URL, or has a password.
pub fn parse_url(url: &str) -> Result<Uri, Error> {
    let is_plain = |url: &Uri| {
        let has_host = url.host().is_some_and(|host| !host.is_empty());
        let has_login = url.authority().is_some_and(|authority| authority.as_str().contains('@'));
        matches!(url.scheme_str(), Some("https" | "http")) && has_host && !has_login
    };
    url.parse().ok().filter(is_plain).ok_or(Error::Url)
}

fn unreachable(error: impl std::error::Error + 'static) -> Error {
    Error::Unreachable(root_cause(&error))
}
