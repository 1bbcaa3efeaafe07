//! Accepts connections from peers that are not yet authenticated.

use std::{collections::VecDeque, convert::Infallible, io, time::Duration};

use tokio::{
    net::{TcpListener, TcpStream},
    task::{AbortHandle, JoinSet},
    time::{sleep, timeout},
};

use crate::HANDSHAKE_TIMEOUT;

/// With this many handshakes under way the oldest is dropped, so that idle sockets cannot keep real peers out.
pub(crate) const MAX_HANDSHAKES: usize = if cfg!(test) { 16 } else { 1024 };

/// Runs `handshake` for each connection, with a timeout. `handshake` must spawn any work that lasts longer.
pub(crate) async fn run<F>(listener: &TcpListener, handshake: impl Fn(TcpStream) -> F) -> Infallible
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let mut handshakes = JoinSet::new();
    let mut by_age = VecDeque::<AbortHandle>::new();
    loop {
        let Ok((socket, peer)) = listener.accept().await else {
            // Most likely out of file descriptors, so pause instead of spinning.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        while handshakes.try_join_next().is_some() {}
        by_age.retain(|handshake| !handshake.is_finished());
        if by_age.len() >= MAX_HANDSHAKES {
            by_age.pop_front().inspect(AbortHandle::abort);
        }
        let handshake = timeout(HANDSHAKE_TIMEOUT, handshake(socket));
        by_age.push_back(handshakes.spawn(async move {
            if let Ok(Err(error)) = handshake.await {
                tracing::debug!(%peer, %error, "a handshake failed");
            }
        }));
    }
}
