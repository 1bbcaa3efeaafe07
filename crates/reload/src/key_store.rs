//! Keeps the key for Secrets' digests in a Secret of its own.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use fairlead_runtime::{Context, Error, QueueKey};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::Api;
use parking_lot::Mutex;
use ring::rand::{SystemRandom, generate};
use tokio::sync::OnceCell;

use crate::{
    ConfigKind,
    digest::{Digester, HashKey},
    ledger::create_with_namespace,
};

const SECRET_NAME: &str = "fairlead-reload-key";
const DATA_KEY: &str = "key";
const KEY_BYTES: usize = 32;
/// How long to wait after a 403 before trying again. The permission may have been granted meanwhile.
const FORBIDDEN_RETRY_DELAY: Duration = Duration::from_secs(60);

/// Reads the shared key when a Secret is first looked at, and makes it if there is none.
#[derive(Clone, Default)]
pub(crate) struct KeyStore {
    key: Arc<OnceCell<HashKey>>,
    /// When the key's Secret was last refused.
    refused_at: Arc<Mutex<Option<Instant>>>,
}

impl KeyStore {
    /// The key's Secret is in `namespace`.
    pub(crate) async fn digester(
        &self,
        kind: ConfigKind,
        namespace: &str,
        context: &Context<impl QueueKey>,
    ) -> Result<Digester<'_>, Error> {
        if kind == ConfigKind::ConfigMap {
            return Ok(Digester::Plain);
        }
        let refused_at = *self.refused_at.lock();
        if !self.key.initialized() && refused_at.is_some_and(|time| time.elapsed() < FORBIDDEN_RETRY_DELAY) {
            return Ok(Digester::ByUid);
        }
        match self.key.get_or_try_init(|| read_or_create(namespace, context)).await {
            Err(error) if error.is_forbidden() => {
                let is_first_refusal = self.refused_at.lock().replace(Instant::now()).is_none();
                if is_first_refusal {
                    tracing::warn!(%error, "each Secret's hash is keyed with its own UID, since no key can be kept");
                }
                Ok(Digester::ByUid)
            }
            key => key.map(Digester::Shared),
        }
    }
}

async fn read_or_create(namespace: &str, context: &Context<impl QueueKey>) -> Result<HashKey, Error> {
    let secrets = Api::<Secret>::namespaced(context.cluster().client(), namespace);
    let secret = match secrets.get_opt(SECRET_NAME).await? {
        Some(secret) => secret,
        None => match create_with_namespace(&secrets, namespace, &new_secret()?, context).await {
            Err(error) if error.is_already_exists() => secrets.get(SECRET_NAME).await?,
            created => created?,
        },
    };
    let key = secret.data.unwrap_or_default().remove(DATA_KEY).filter(|key| key.0.len() >= KEY_BYTES);
    key.map(|key| HashKey::shared(&key.0)).ok_or_else(|| {
        Error::Invalid(format!(
            "the Secret {namespace}/{SECRET_NAME} needs {KEY_BYTES} random bytes under {DATA_KEY:?}; delete it to have a new one made"
        ))
    })
}

fn new_secret() -> Result<Secret, Error> {
    let no_entropy = |_| Error::Invalid("the system gives no random numbers".into());
    let key: [u8; KEY_BYTES] = generate(&SystemRandom::new()).map_err(no_entropy)?.expose();
    let mut secret = Secret { immutable: Some(true), ..Secret::default() };
    secret.metadata.name = Some(SECRET_NAME.into());
    secret.data = Some([(DATA_KEY.into(), ByteString(key.into()))].into());
    Ok(secret)
}
