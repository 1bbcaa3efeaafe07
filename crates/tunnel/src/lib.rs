//! Carries the hub's requests to a member over a connection that the member opens.
//!
//! | Layer | Job |
//! |---|---|
//! | A WebSocket over HTTPS | Gets through NAT, proxies and ingresses. Nothing trusts it. |
//! | TLS 1.3 inside it | The hub and the connector each authenticate with their [`Key`] |
//! | A [`Hello`] and its answer | The hub admits or refuses the connector by the member's [`Registration`] |
//! | HTTP/2, with the hub as the client | A stream for each request, with flow control |
//!
//! The operator's [replicas](replica) reach each other over the same TLS, without the WebSocket.
//!
//! This crate is a part of the operator, and has no stable API.

mod accept;
pub mod connector;
mod executor;
mod handshake;
pub mod hub;
mod key;
mod registration;
pub mod replica;
#[cfg(test)]
mod tests;
mod tls;
mod websocket;

use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};

pub use self::{
    handshake::{Hello, Purpose, Refusal},
    key::{Fingerprint, JoinToken, Key, KeyError},
    registration::Registration,
};

/// Long enough for every round trip before the first request, on a link with 10 s of latency.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(90);
/// Below the idle timeout of common ingresses and NATs.
const PING_INTERVAL: Duration = Duration::from_secs(20);
const PING_TIMEOUT: Duration = Duration::from_secs(30);

/// A connection, whatever layers it has.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}
