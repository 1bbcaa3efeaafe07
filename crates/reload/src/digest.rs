//! The digests that represent an object's contents in the ledger and in a pod template. No I/O.
//!
//! A Secret's digest is keyed, since a plain hash would let its reader test guesses at a password.

use std::collections::BTreeSet;

use ring::hmac;

use crate::config::Config;

/// Separates the key's ID from the HMAC in a keyed digest. A plain digest has no separator.
const SEPARATOR: char = '-';
const DIGEST_BYTES: usize = 8;
/// As long as the SHA-1 that stakater's Reloader writes.
const MARK_BYTES: usize = 20;

/// The HMAC key of keyed digests. It has no `Debug`, so that it cannot be logged.
#[derive(Clone)]
pub(crate) struct HashKey {
    key: hmac::Key,
    /// Identifies the key without revealing it.
    id: String,
}

impl HashKey {
    /// The ID prefix of a key that was made [from a UID](Self::from_uid).
    const UID_PREFIX: &str = "u";

    pub(crate) fn shared(bytes: &[u8]) -> Self {
        Self::new("k", bytes)
    }

    /// The fallback for an operator that may not store a key. A workload does not reveal a Secret's UID, though an
    /// Event may.
    fn from_uid(uid: &[u8]) -> Self {
        Self::new(Self::UID_PREFIX, uid)
    }

    fn new(prefix: &str, bytes: &[u8]) -> Self {
        let key = hmac::Key::new(hmac::HMAC_SHA256, bytes);
        let id = format!("{prefix}{}", hex::encode(&hmac::sign(&key, b"id").as_ref()[..4]));
        Self { key, id }
    }

    /// The first `bytes` of the text's HMAC, in hex.
    fn sign(&self, text: &str, bytes: usize) -> String {
        hex::encode(Vec::from_iter(
            hmac::sign(&self.key, text.as_bytes()).as_ref().iter().copied().take(bytes),
        ))
    }
}

/// Digests the objects of one kind. A ConfigMap's digests are plain, and the others' are keyed.
#[derive(Clone, Copy)]
pub(crate) enum Digester<'a> {
    Plain,
    Shared(&'a HashKey),
    /// Each object's UID is its key.
    ByUid,
}

impl Digester<'_> {
    fn key_for(self, config: &Config) -> Option<HashKey> {
        match self {
            Self::Plain => None,
            Self::Shared(key) => Some(key.clone()),
            Self::ByUid => Some(HashKey::from_uid(&config.uid)),
        }
    }

    /// The digest of the whole object, or of only these keys.
    pub(crate) fn digest(self, config: &Config, keys: Option<&BTreeSet<String>>) -> String {
        let plain = config.plain_digest(keys);
        self.key_for(config).map_or_else(|| plain.clone(), |key| keyed(&key, &plain))
    }

    /// Whether a stored digest matches the object. `None` if the digest was made with a key that has been lost.
    pub(crate) fn matches(
        self,
        stored: &str,
        config: &Config,
        keys: Option<&BTreeSet<String>>,
    ) -> Option<bool> {
        let plain = config.plain_digest(keys);
        let Some((id, _)) = stored.split_once(SEPARATOR) else { return Some(stored == plain) };
        // A Secret that was created again has another UID, and then counts as changed.
        let key = match id.starts_with(HashKey::UID_PREFIX) {
            true => HashKey::from_uid(&config.uid),
            false => self.key_for(config).filter(|key| key.id == id)?,
        };
        Some(stored == keyed(&key, &plain))
    }

    /// Converts the plain digest that an earlier release stored for a deleted object into a keyed one.
    pub(crate) fn upgrade(self, stored: String) -> String {
        match self {
            Self::Shared(key) if !is_keyed(&stored) => keyed(key, &stored),
            Self::ByUid if !is_keyed(&stored) => format!("{}{SEPARATOR}", HashKey::UID_PREFIX),
            _ => stored,
        }
    }

    /// The hash that a restart writes into the pod template.
    pub(crate) fn mark(self, config: &Config) -> String {
        let sign = |key: HashKey| key.sign(&format!("mark {}", config.plain_digest(None)), MARK_BYTES);
        self.key_for(config).map_or_else(|| config.hash(), sign)
    }
}

pub(crate) fn is_keyed(digest: &str) -> bool {
    digest.contains(SEPARATOR)
}

fn keyed(key: &HashKey, plain: &str) -> String {
    format!("{}{SEPARATOR}{}", key.id, key.sign(plain, DIGEST_BYTES))
}
