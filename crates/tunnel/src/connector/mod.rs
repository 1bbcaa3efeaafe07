//! The member's side: keeps a connection to the hub, and serves the hub's requests over it.

mod dial;
pub(crate) mod forward;
mod keys;

use std::{convert::Infallible, time::Duration};

use fairlead_runtime::Backoff;
use http::StatusCode;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::{Api, Client, api::ListParams};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

use self::keys::Keys;
pub use self::{
    dial::{HubAddress, parse_url},
    keys::{JOIN_TOKEN, SECRET},
};
use crate::{Fingerprint, Hello, KeyError, Purpose, Refusal, Stream};

/// The jitter is wide so that connectors that lost the hub together do not all reconnect together.
const RETRY: Backoff = Backoff::doubling(Duration::from_millis(500), Duration::from_secs(10)).jitter(0.5);
/// The delay after reaching a standby. It is short, because the next attempt may reach the leader.
const STANDBY_RETRY: Backoff = Backoff::fixed(Duration::from_secs(2)).jitter(0.9);
const REFUSED_RETRY: Backoff =
    Backoff::doubling(Duration::from_millis(500), Duration::from_secs(30)).jitter(0.5);
/// A connection that ends sooner counts as a failure.
const STABLE_AFTER: Duration = Duration::from_secs(10);
const API_TIMEOUT: Duration = Duration::from_secs(30);

/// Why a connector is not connected. No error quotes a key, a token or a proxy's password.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("the hub's URL must be like https://fairlead.example, without a password")]
    Url,
    #[error("the hub cannot be reached: {0}")]
    Unreachable(String),
    #[error("the proxy in HTTPS_PROXY or HTTP_PROXY cannot be used: {0}")]
    Proxy(String),
    #[error("the hub's URL answered 503, as a replica does that is not the leader")]
    NoLeader,
    #[error(
        "the hub's URL answered {0} in place of a WebSocket; check the URL, and that its ingress passes WebSockets on"
    )]
    NoWebSocket(StatusCode),
    #[error(
        "the server at the hub's URL does not have the certificate {0}, and was told nothing. If the hub has a new one, run `fairlead cluster add --dial-out` again"
    )]
    WrongHub(Fingerprint),
    #[error("the hub refuses this connector: {0}")]
    Refused(#[from] Refusal),
    #[error("the hub expects another of this connector's keys")]
    EarlierKey,
    #[error("in this cluster: {0}")]
    Cluster(#[from] fairlead_runtime::Error),
    #[error(
        "the keys in the Secret {SECRET} cannot be read; delete that Secret, and run `fairlead cluster add --dial-out` again"
    )]
    Keys,
    #[error(transparent)]
    Key(#[from] KeyError),
}

/// Connects one cluster to its hub.
pub struct Connector {
    /// The hub.
    pub hub: HubAddress,
    /// The member's namespace on the hub.
    pub namespace: String,
    /// The member's name.
    pub name: String,
    /// This cluster's API server. The connector's [`SECRET`] is in its default namespace.
    pub api: Client,
    /// How long a key is used.
    pub key_life: Duration,
}

impl Connector {
    /// Connects to the hub, and reconnects after any error. A repeated error is logged only once.
    pub async fn run(self) -> Infallible {
        let instance = uuid::Uuid::new_v4().to_string();
        let mut failures = 0u32;
        let mut reported = String::new();
        let mut expected = None;
        loop {
            let began = Instant::now();
            let backoff = match self.serve(&instance, &mut expected).await {
                Ok(()) => {
                    tracing::warn!("the connection to the hub has ended");
                    reported.clear();
                    if began.elapsed() >= STABLE_AFTER {
                        failures = 0;
                    }
                    RETRY
                }
                Err(error) => {
                    let cause = error.to_string();
                    if cause != reported {
                        tracing::warn!(%error, "not connected; retrying");
                        reported = cause;
                    }
                    backoff_after(&error)
                }
            };
            sleep(backoff.delay(failures)).await;
            failures = failures.saturating_add(1);
        }
    }

    /// Connects once, and serves the hub's requests until the connection ends.
    async fn serve(&self, instance: &str, expected: &mut Option<Fingerprint>) -> Result<(), Error> {
        let keys = with_timeout(Keys::load(&self.secrets())).await?;
        let hello = Hello {
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            cluster: with_timeout(cluster_uid(&self.api)).await?,
            instance: instance.to_owned(),
            join_token: keys.join_token.clone(),
            newest_key: keys.newest.key.fingerprint(),
            purpose: Purpose::Serve,
        };
        let stream = self.dial(&keys, &hello, expected).await?;
        tracing::info!(namespace = self.namespace, name = self.name, "connected to the hub");
        let duplicate_seen = Notify::new();
        tokio::select! {
            () = forward::serve(stream, &self.api, &duplicate_seen) => Ok(()),
            never = self.rotate_keys(keys, hello, &duplicate_seen) => match never {},
        }
    }

    fn secrets(&self) -> Api<Secret> {
        Api::default_namespaced(self.api.clone())
    }

    /// Connects with the key that the hub is known to expect, or else the newest. `expected` is kept across
    /// failures, since a load balancer may send every second connection to a standby.
    async fn dial(
        &self,
        keys: &Keys,
        hello: &Hello,
        expected: &mut Option<Fingerprint>,
    ) -> Result<Box<dyn Stream>, Error> {
        let key = expected.and_then(|expected| keys.find(expected)).unwrap_or(&keys.newest.key);
        let outcome = self.hub.dial(key, hello).await;
        match &outcome {
            Ok(_) => *expected = None,
            Err(Error::Refused(Refusal::UnknownKey { expected: named })) => {
                *expected = named.filter(|named| keys.find(*named).is_some());
                if expected.is_some() {
                    return Err(Error::EarlierKey);
                }
            }
            Err(_) => {}
        }
        outcome
    }

    /// Rotates keys for ever. A key is added only once the hub has the previous one, so that an outage never pushes
    /// the hub's key out of the list.
    async fn rotate_keys(&self, mut keys: Keys, mut hello: Hello, duplicate_seen: &Notify) -> Infallible {
        hello.purpose = Purpose::RotateKey;
        let secrets = self.secrets();
        let mut rotated_for_duplicate = false;
        loop {
            let age = Timestamp::now().duration_since(keys.newest.created).unsigned_abs();
            tokio::select! {
                () = sleep(self.key_life.saturating_sub(age)) => rotated_for_duplicate = false,
                // Rotate early, so that a clone of this cluster cannot take over when the link drops. Do so only
                // once, because a second replica of the connector would keep triggering it.
                () = duplicate_seen.notified(), if !rotated_for_duplicate => rotated_for_duplicate = true,
            }
            let mut expected = Some(keys.newest.key.fingerprint());
            let mut failures = 0;
            keys = loop {
                match with_timeout(Keys::add(&secrets)).await {
                    Ok(keys) => break keys,
                    Err(error) => back_off_rotation(&error, &mut failures).await,
                }
            };
            hello.newest_key = keys.newest.key.fingerprint();
            while let Err(error) = self.dial(&keys, &hello, &mut expected).await {
                back_off_rotation(&error, &mut failures).await;
            }
            tracing::info!("the hub has the new key");
        }
    }
}

fn backoff_after(error: &Error) -> Backoff {
    match error {
        Error::NoLeader | Error::EarlierKey | Error::Refused(Refusal::TryAgain) => STANDBY_RETRY,
        Error::Refused(_) | Error::WrongHub(_) => REFUSED_RETRY,
        _ => RETRY,
    }
}

async fn back_off_rotation(error: &Error, failures: &mut u32) {
    // The first failures are not logged, because those attempts may just have reached a standby.
    if *failures == 10 {
        tracing::warn!(%error, "the key cannot be rotated; retrying");
    }
    sleep(backoff_after(error).delay(*failures)).await;
    *failures = failures.saturating_add(1);
}

async fn with_timeout<T>(request: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let timed_out = |_| fairlead_runtime::Error::Unreachable(format!("no answer within {API_TIMEOUT:?}"));
    timeout(API_TIMEOUT, request).await.map_err(timed_out)?
}

/// The UID of the cluster's `kube-system`. Reading it needs permission to list namespaces.
///
/// # Errors
///
/// If that cannot be read.
pub async fn cluster_uid(api: &Client) -> Result<String, Error> {
    let named = ListParams::default().fields("metadata.name=kube-system");
    let found = Api::<Namespace>::all(api.clone())
        .list_metadata(&named)
        .await
        .map_err(fairlead_runtime::Error::from)?;
    let uid = found.into_iter().find_map(|namespace| namespace.metadata.uid);
    Ok(uid.ok_or_else(|| fairlead_runtime::Error::Invalid("there is no namespace kube-system".into()))?)
}
