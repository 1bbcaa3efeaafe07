//! Connections between the operator's replicas. Each knows the others' keys from their Leases.

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use kube::Client;
use rustls::pki_types::ServerName;
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    io::{copy, split},
    net::{TcpListener, TcpStream},
    sync::Notify,
    time::timeout,
};

use crate::{Fingerprint, Key, Stream, accept, connector::forward, handshake, tls};

/// Replicas must run the same version, since their protocol may change with each release.
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// This also bounds how long a connector waits when the replica that owns its member is on a dead node.
const DIAL_TIMEOUT: Duration = Duration::from_secs(3);

/// The reply to a replica that dials. An error holds the reason for the refusal.
type Answer = Result<(), String>;

/// The operator's callbacks for the replica listener.
pub trait Listener: Send + Sync + 'static {
    /// What another replica may want a connection for.
    type Purpose: DeserializeOwned + Send;

    /// The identity of the replica that has this key.
    fn identify(&self, key: Fingerprint) -> Option<String>;

    /// Why this replica refuses a connection for `purpose` now, or `None` to accept it.
    fn refusal_reason(&self, purpose: &Self::Purpose) -> Option<String>;

    /// Serves the connection to its end.
    fn serve(
        self: Arc<Self>,
        replica: String,
        purpose: Self::Purpose,
        stream: Box<dyn Stream>,
    ) -> impl Future<Output = ()> + Send;
}

/// Connects to the replica that has the key `peer`.
///
/// # Errors
///
/// If it cannot be reached, has another key, or refuses.
pub async fn dial(
    address: &str,
    peer: Fingerprint,
    own: &Key,
    purpose: &(impl Serialize + Sync),
) -> io::Result<Box<dyn Stream>> {
    let connect = async {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let name = ServerName::from(socket.peer_addr()?.ip());
        let mut stream =
            tls::inner_client(own, peer).map_err(io::Error::other)?.connect(name, socket).await?;
        handshake::send(&mut stream, &(VERSION, purpose)).await?;
        handshake::receive::<Answer>(&mut stream).await?.map_err(io::Error::other)?;
        Ok(Box::new(stream) as Box<dyn Stream>)
    };
    timeout(DIAL_TIMEOUT, connect).await?
}

/// Accepts replicas until it is dropped.
///
/// # Errors
///
/// If the key cannot be used.
pub async fn serve<L: Listener>(
    listener: &TcpListener,
    own: &Key,
    operator: Arc<L>,
) -> io::Result<Infallible> {
    let acceptor = tls::inner_server(own).map_err(io::Error::other)?;
    let authenticate = |socket: TcpStream| {
        let acceptor = acceptor.clone();
        let operator = operator.clone();
        async move {
            socket.set_nodelay(true)?;
            let mut stream = acceptor.accept(socket).await?;
            let key = tls::client_fingerprint(&stream)?;
            let (version, purpose): (String, serde_json::Value) = handshake::receive(&mut stream).await?;
            let admitted = admit(&*operator, key, &version, purpose);
            let answer: Answer = admitted.as_ref().map(drop).map_err(String::clone);
            handshake::send(&mut stream, &answer).await?;
            if let Ok((replica, purpose)) = admitted {
                tokio::spawn(operator.serve(replica, purpose, Box::new(stream)));
            }
            Ok(())
        }
    };
    Ok(accept::run(listener, authenticate).await)
}

fn admit<L: Listener>(
    operator: &L,
    key: Fingerprint,
    version: &str,
    purpose: serde_json::Value,
) -> Result<(String, L::Purpose), String> {
    let replica = operator.identify(key).ok_or("it has not seen a Lease with this replica's key")?;
    let other_release = || format!("it runs Fairlead {VERSION}; complete the upgrade");
    let purpose =
        serde_json::from_value(purpose).ok().filter(|_| version == VERSION).ok_or_else(other_release)?;
    operator.refusal_reason(&purpose).map_or(Ok((replica, purpose)), Err)
}

/// Passes bytes both ways until either side ends.
pub async fn relay(one: Box<dyn Stream>, other: Box<dyn Stream>) {
    let (mut from_one, mut to_one) = split(one);
    let (mut from_other, mut to_other) = split(other);
    tokio::select! {
        _ = copy(&mut from_one, &mut to_other) => {}
        _ = copy(&mut from_other, &mut to_one) => {}
    }
}

/// Serves the other end of a [`Session`](crate::hub::Session), by passing its requests to `member`.
pub async fn serve_member(stream: Box<dyn Stream>, member: &Client) {
    forward::serve(stream, member, &Notify::new()).await;
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    struct Greeter(Fingerprint);

    impl Listener for Greeter {
        type Purpose = String;

        fn identify(&self, key: Fingerprint) -> Option<String> {
            (key == self.0).then(|| "second".to_owned())
        }

        fn refusal_reason(&self, _: &String) -> Option<String> {
            None
        }

        async fn serve(self: Arc<Self>, replica: String, purpose: String, mut stream: Box<dyn Stream>) {
            stream.write_all(format!("{purpose}, {replica}").as_bytes()).await.unwrap();
            stream.shutdown().await.unwrap();
        }
    }

    #[tokio::test]
    async fn only_replicas_that_know_each_others_keys_and_run_one_release_are_connected() {
        let [first, second, stranger] = [(); 3].map(|()| Key::generate().unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let greeter = Arc::new(Greeter(second.fingerprint()));
        let other_release = admit(&*greeter, second.fingerprint(), "0.0.0", "hello".into());
        assert!(other_release.unwrap_err().contains("complete the upgrade"));

        let expected = first.fingerprint();
        let _server = tokio::spawn(async move { serve(&listener, &first, greeter).await });
        let mut reply = String::new();
        dial(&address, expected, &second, &"hello").await.unwrap().read_to_string(&mut reply).await.unwrap();
        assert_eq!(reply, "hello, second");
        let refusal = dial(&address, expected, &stranger, &"hello").await.err().unwrap();
        assert!(refusal.to_string().contains("has not seen a Lease"));
        let impostor = dial(&address, stranger.fingerprint(), &second, &"hello").await.err().unwrap();
        assert!(tls::is_wrong_peer(&impostor));
    }
}
