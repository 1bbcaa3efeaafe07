//! The two messages between the inner TLS handshake and HTTP/2. Each is JSON, after its length in two bytes.

use std::io;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{Fingerprint, JoinToken, Stream};

/// How a connector identifies itself, once it has verified the hub. Fields that the hub does not know are ignored.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hello {
    /// The member's namespace on the hub.
    pub namespace: String,
    /// The member's name.
    pub name: String,
    /// The UID of its cluster's `kube-system`.
    pub cluster: String,
    /// A random ID that distinguishes this process from another with the same keys.
    pub instance: String,
    /// The join token. It matters only if the hub does not know the key.
    pub join_token: Option<JoinToken>,
    /// The key that the hub is to expect from now on.
    pub newest_key: Fingerprint,
    /// What the connection is for.
    pub purpose: Purpose,
}

/// What a connection is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    /// To carry the hub's requests.
    Serve,
    /// To register a new key, while another connection goes on serving.
    RotateKey,
}

pub(crate) type Answer = Result<(), Refusal>;

/// Why the hub does not admit a connector.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    /// The name is unknown, or its member does not dial out.
    #[error(
        "the hub has no such member that dials out; run `fairlead cluster add --dial-out`, or delete this connector"
    )]
    NotAMember,
    /// Neither the key nor the join token is the member's.
    #[error(
        "its key is unknown, and its join token is wrong, used or expired; run `fairlead cluster add --dial-out` again"
    )]
    UnknownKey {
        /// The member's key, which may be an earlier one of this connector.
        expected: Option<Fingerprint>,
    },
    /// The join token was not used in time.
    #[error("its join token has expired; run `fairlead cluster add --dial-out` again")]
    TokenExpired,
    /// The credentials have been copied to another cluster.
    #[error(
        "the member is another cluster; if this one is to take its place, run `fairlead cluster add --dial-out --replace`"
    )]
    OtherCluster,
    /// The keys have been copied, as with a disk image.
    #[error("another connector with the same key is connected; add each cluster under a name of its own")]
    AlreadyConnected,
    /// The hub cannot read or write the registration just now.
    #[error("the hub cannot decide just now")]
    TryAgain,
}

pub(crate) async fn send(stream: &mut impl Stream, message: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_vec(message)?;
    let length = u16::try_from(json.len()).map_err(io::Error::other)?;
    stream.write_all(&[&length.to_be_bytes(), &json[..]].concat()).await?;
    stream.flush().await
}

pub(crate) async fn receive<T: DeserializeOwned>(stream: &mut impl Stream) -> io::Result<T> {
    let mut json = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut json).await?;
    // The parser's message may quote a token.
    serde_json::from_slice(&json).map_err(|_| io::Error::other("the peer's message is not understood"))
}
