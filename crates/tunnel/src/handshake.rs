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
    /// The UID of the namespace `kube-system` in the connector's cluster.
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

#[cfg(test)]
mod tests {
    use fairlead_strategies::{edited_text, fuzz_parser};
    use futures::FutureExt;
    use jiff::Timestamp;
    use serde_json::json;

    use super::*;
    use crate::Registration;

    fn received<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
        receive(&mut io::Cursor::new(bytes.to_vec())).now_or_never().unwrap()
    }

    #[test]
    fn no_bytes_from_an_unknown_key_are_admitted_without_the_token_or_quoted_in_an_error() {
        let token = "marker";
        let registration = Registration {
            key: Some(Fingerprint::of("own")),
            join_token: Some(Fingerprint::of(token)),
            join_by: Some(Timestamp::MAX),
            ..Registration::default()
        };
        let hello = json!({
            "namespace": "fairlead", "name": "oslo", "cluster": "uid", "instance": "a", "joinToken": token,
            "newestKey": Fingerprint::of("own"), "purpose": "Serve",
        });
        let refusal = json!({ "Err": { "UnknownKey": { "expected": Fingerprint::of("own") } } });
        fuzz_parser(edited_text(&[&hello.to_string(), &refusal.to_string()]), |text| {
            let length = u16::try_from(text.len()).unwrap_or(u16::MAX);
            let framed = [&length.to_be_bytes(), text.as_bytes()].concat();
            assert!(received::<Hello>(&framed[..framed.len() - 1]).is_err(), "a message that is cut short");
            for bytes in [text.as_bytes(), &framed] {
                let errors = [received::<Hello>(bytes).err(), received::<Answer>(bytes).err()];
                assert!(!errors.iter().flatten().any(|error| error.to_string().contains(token)));
            }
            let Ok(hello) = received::<Hello>(&framed) else { return false };
            let admitted = registration.admit(&hello, Fingerprint::of("stranger"), Timestamp::UNIX_EPOCH);
            assert_eq!(admitted.is_ok(), hello.join_token.is_some_and(|offered| offered.0 == token));
            true
        });
    }
}
