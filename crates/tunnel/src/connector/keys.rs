//! The connector's Secret in its own cluster: the join token, and the keys that the connector has made.

use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Error;
use crate::{Fingerprint, JoinToken, Key};

/// The Secret's name.
pub const SECRET: &str = "connector";
/// The key under which `cluster add` puts the join token.
pub const JOIN_TOKEN: &str = "joinToken";
const KEYS: &str = "keys";
/// How many keys are kept, because a hub that is restored from a backup expects an earlier one.
/// This covers a month of daily rotations.
const KEPT_KEYS: usize = 32;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StoredKey {
    pub(super) key: Key,
    pub(super) created: Timestamp,
    /// The fingerprint of the Secret's join token when the key was created.
    join_token: Option<Fingerprint>,
}

pub(super) struct Keys {
    pub(super) join_token: Option<JoinToken>,
    pub(super) newest: StoredKey,
    /// The earlier keys, the newest first.
    earlier: Vec<StoredKey>,
}

impl Keys {
    /// Reads the keys. A new join token first gets a new key, so that adding a member again revokes any leaked key.
    pub(super) async fn load(secrets: &Api<Secret>) -> Result<Self, Error> {
        Self::load_with(secrets, |newest, token| newest.join_token != token).await
    }

    /// Stores a new key before the hub is told of it, so that no crash loses a key that the hub expects.
    pub(super) async fn add(secrets: &Api<Secret>) -> Result<Self, Error> {
        Self::load_with(secrets, |_, _| true).await
    }

    async fn load_with(
        secrets: &Api<Secret>,
        is_outdated: fn(&StoredKey, Option<Fingerprint>) -> bool,
    ) -> Result<Self, Error> {
        let secret = secrets.get(SECRET).await.map_err(fairlead_runtime::Error::from)?;
        let value = |key: &str| secret.data.as_ref().and_then(|data| data.get(key)).map(|value| &value.0[..]);
        let join_token =
            value(JOIN_TOKEN).map(|token| JoinToken(String::from_utf8_lossy(token).trim().to_owned()));
        let mut keys: Vec<StoredKey> =
            serde_json::from_slice(value(KEYS).unwrap_or(b"[]")).map_err(|_| Error::Keys)?;
        let token = join_token.as_ref().map(|token| Fingerprint::of(&token.0));
        if keys.first().is_none_or(|newest| is_outdated(newest, token)) {
            keys.insert(0, StoredKey { key: Key::generate()?, created: Timestamp::now(), join_token: token });
            keys.truncate(KEPT_KEYS);
            let data = json!({ KEYS: ByteString(json!(keys).to_string().into_bytes()) });
            let patch = json!({ "metadata": { "resourceVersion": secret.resource_version() }, "data": data });
            let params =
                PatchParams { field_manager: Some("fairlead-connector".into()), ..PatchParams::default() };
            secrets
                .patch(SECRET, &params, &Patch::Merge(patch))
                .await
                .map_err(fairlead_runtime::Error::from)?;
        }
        let mut keys = keys.into_iter();
        Ok(Self { join_token, newest: keys.next().ok_or(Error::Keys)?, earlier: keys.collect() })
    }

    pub(super) fn find(&self, fingerprint: Fingerprint) -> Option<&Key> {
        let all = [&self.newest].into_iter().chain(&self.earlier);
        all.map(|stored| &stored.key).find(|key| key.fingerprint() == fingerprint)
    }
}
