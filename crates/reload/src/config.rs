//! The cached form of a ConfigMap, a Secret or a SecretProviderClass.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use fairlead_api::stakater;
use fairlead_runtime::{View, names::fingerprint};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::core::{ApiResource, GroupVersionKind};
use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use serde::{Deserialize, Serialize};

use crate::annotations;

/// A kind whose changes restart workloads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "they are Kubernetes's kinds")]
pub enum ConfigKind {
    ConfigMap,
    Secret,
    SecretProviderClass,
}

impl ConfigKind {
    pub(crate) const ALL: [Self; 3] = [Self::ConfigMap, Self::Secret, Self::SecretProviderClass];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::ConfigMap => "ConfigMap",
            Self::Secret => "Secret",
            Self::SecretProviderClass => "SecretProviderClass",
        }
    }

    /// The kind of this name, in any case.
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name))
    }
}

/// Names an object of a [`ConfigKind`] within a namespace, as `Kind/name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct ConfigRef {
    pub(crate) kind: ConfigKind,
    pub(crate) name: String,
}

impl fmt::Display for ConfigRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.name(), self.name)
    }
}

impl From<ConfigRef> for String {
    fn from(config_ref: ConfigRef) -> Self {
        config_ref.to_string()
    }
}

impl TryFrom<String> for ConfigRef {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parse = |(kind, name): (_, &str)| {
            Some(Self { kind: ConfigKind::from_name(kind)?, name: name.to_owned() })
        };
        text.split_once('/').and_then(parse).ok_or("not a ConfigMap's or a Secret's name")
    }
}

/// An object's identity and flags, with hashes in place of its contents.
#[derive(Clone, PartialEq)]
pub(crate) struct Config {
    pub(crate) namespace: Box<str>,
    pub(crate) name: Box<str>,
    /// A hash of its UID.
    pub(crate) uid: [u8; 16],
    hash: [u8; 20],
    /// For each key, a hash of its name and one of its value.
    entries: Box<[[[u8; 8]; 2]]>,
    /// For a SecretProviderClass, the resourceVersion of the rotation that `hash` was made from.
    pub(crate) rotation: Option<std::num::NonZeroU64>,
    pub(crate) is_ignored: bool,
    /// Whether the object has the `match` annotation that a workload's `search` looks for.
    pub(crate) is_match: bool,
    /// Whether this is a ledger entry. Ledger entries are ignored, or recording a change would itself be a change.
    pub(crate) is_ledger: bool,
}

impl Config {
    /// The hash that stakater's Reloader puts on a workload.
    pub(crate) fn hash(&self) -> String {
        hex::encode(self.hash)
    }

    /// An unkeyed digest of the whole object, or of only these keys. It includes the name, so equal contents give
    /// different digests.
    pub(crate) fn plain_digest(&self, keys: Option<&BTreeSet<String>>) -> String {
        let value = |key: &String| {
            let name = short_hash(key.as_bytes());
            let found = self.entries.iter().find(|[known, _]| *known == name);
            format!("{key}={}", found.map(|[_, value]| hex::encode(value)).unwrap_or_default())
        };
        let contents =
            keys.map_or_else(|| self.hash(), |keys| Vec::from_iter(keys.iter().map(value)).join(";"));
        fingerprint(&[&self.namespace, &self.name, &contents])
    }

    /// A SecretProviderClass, with the versions of this rotation as its contents.
    pub(crate) fn rotated(self, hash: [u8; 20], resource_version: u64) -> Self {
        Self { hash, rotation: resource_version.try_into().ok(), ..self }
    }
}

fn short_hash<const BYTES: usize>(bytes: &[u8]) -> [u8; BYTES] {
    digest(&SHA256, bytes).as_ref().first_chunk().copied().unwrap_or([0; BYTES])
}

/// The SHA-1 of the pairs joined by semicolons, as stakater's Reloader computes it.
pub(crate) fn sha1<'a>(pairs: impl Iterator<Item = [&'a [u8]; 2]>) -> [u8; 20] {
    let mut sha1 = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
    for (position, [key, value]) in pairs.enumerate() {
        sha1.update(if position == 0 { b"" } else { b";" });
        sha1.update(key);
        sha1.update(value);
    }
    sha1.finish().as_ref().try_into().unwrap_or_default()
}

/// Has no `Debug`, because it holds a Secret's values until they are hashed.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Contents {
    metadata: Metadata,
    data: BTreeMap<String, Option<String>>,
    binary_data: BTreeMap<String, Option<String>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Metadata {
    namespace: Box<str>,
    name: Box<str>,
    uid: String,
    annotations: BTreeMap<String, String>,
    labels: BTreeMap<String, String>,
}

pub(crate) fn view(kind: ConfigKind) -> View<Config> {
    match kind {
        ConfigKind::ConfigMap => View::of(ApiResource::erase::<ConfigMap>(&())).project(from_config_map),
        ConfigKind::Secret => View::of(ApiResource::erase::<Secret>(&())).project(from_secret),
        ConfigKind::SecretProviderClass => {
            View::of(csi_resource(kind.name(), "secretproviderclasses")).project(from_config_map)
        }
    }
}

pub(crate) fn csi_resource(kind: &str, plural: &str) -> ApiResource {
    ApiResource::from_gvk_with_plural(
        &GroupVersionKind::gvk("secrets-store.csi.x-k8s.io", "v1", kind),
        plural,
    )
}

fn from_config_map(map: Contents) -> Config {
    project(map, String::into_bytes)
}

fn from_secret(secret: Contents) -> Config {
    project(secret, |value| BASE64_STANDARD.decode(&value).unwrap_or_else(|_| value.into_bytes()))
}

fn project(Contents { metadata, data, binary_data }: Contents, bytes: fn(String) -> Vec<u8>) -> Config {
    // No key holds a `=`, so this is the order of the whole `key=value` strings.
    let pair = |(key, value): (String, Option<String>)| (key + "=", bytes(value.unwrap_or_default()));
    let pairs: BTreeMap<_, _> = data.into_iter().chain(binary_data).map(pair).collect();
    let entry =
        |(key, value): (&String, &Vec<u8>)| [key.trim_end_matches('=').as_bytes(), value].map(short_hash);
    let is_annotated =
        |key| metadata.annotations.get(annotations::name(key)).is_some_and(|value| value == "true");
    Config {
        uid: short_hash(metadata.uid.as_bytes()),
        hash: sha1(pairs.iter().map(|(key, value)| [key.as_bytes(), value])),
        entries: pairs.iter().map(entry).collect(),
        rotation: None,
        is_ignored: is_annotated(stakater::IGNORE),
        is_match: is_annotated(stakater::MATCH),
        is_ledger: metadata.labels.contains_key(crate::ledger::LABEL),
        namespace: metadata.namespace,
        name: metadata.name,
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::{Value, json};

    use super::*;

    pub(crate) fn config_map(object: Value) -> Config {
        from_config_map(serde_json::from_value(object).unwrap())
    }

    #[test]
    fn the_hash_is_sha1_of_the_sorted_pairs() {
        // printf 'a-b=2;a=1;z=AAE=' | sha1sum
        let mixed = json!({ "data": { "a": "1", "a-b": "2" }, "binaryData": { "z": "AAE=" } });
        assert_eq!(config_map(mixed).hash(), "8fe1ec0db29ec4952e3a6e05482a74e5e16599f6");
        // printf 'empty=;key=hi' | sha1sum
        let secret = serde_json::from_value(json!({ "data": { "key": "aGk=", "empty": null } })).unwrap();
        assert_eq!(from_secret(secret).hash(), "4c9192ad70f216a4877bf40f9d8ab31dcdf693c4");
    }

    #[test]
    fn of_the_metadata_only_two_annotations_make_a_difference() {
        let annotated =
            |key: &str, value: &str| config_map(json!({ "metadata": { "annotations": { key: value } } }));
        assert!(
            annotated("other", "true") == config_map(json!({}))
                && annotated(stakater::IGNORE, "True") == config_map(json!({}))
        );
        assert!(
            annotated(stakater::IGNORE, "true").is_ignored && annotated(stakater::MATCH, "true").is_match
        );
    }
}
