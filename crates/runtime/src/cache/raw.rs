//! Objects as the server sent them, with only their name, UID and version parsed.

use std::{borrow::Cow, cell::OnceCell, collections::BTreeMap, ops::Range, sync::Arc};

use kube::core::ApiResource;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::value::RawValue;

use crate::{Error, key::Name};

pub(crate) struct Raw<'a> {
    pub(super) name: Name,
    pub(super) uid: Cow<'a, str>,
    pub(super) version: Cow<'a, str>,
    json: &'a [u8],
    managed_fields: Option<Range<usize>>,
    /// The type to fill in, since the items of built-in lists come without `apiVersion` and `kind`.
    missing_type: Option<&'a ApiResource>,
    compact: OnceCell<Arc<[u8]>>,
    complete: OnceCell<Arc<[u8]>>,
}

#[derive(Deserialize)]
struct Head<'a> {
    kind: Option<IgnoredAny>,
    #[serde(borrow)]
    metadata: Identity<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    namespace: Cow<'a, str>,
    #[serde(borrow)]
    uid: Cow<'a, str>,
    #[serde(borrow)]
    resource_version: Cow<'a, str>,
    #[serde(borrow)]
    managed_fields: Option<&'a RawValue>,
}

impl<'a> Raw<'a> {
    pub(super) fn parse(json: &'a [u8], resource: &'a ApiResource) -> Result<Self, Error> {
        let Head { kind, metadata } = serde_json::from_slice(json).map_err(|_| {
            Error::Invalid(format!("the API server sent a {} without metadata", resource.kind))
        })?;
        let managed_fields = metadata.managed_fields.map(|fields| {
            let start = fields.get().as_ptr().addr() - json.as_ptr().addr();
            start..start + fields.get().len()
        });
        Ok(Self {
            name: Name::new(Some(&metadata.namespace), &metadata.name),
            uid: metadata.uid,
            version: metadata.resource_version,
            json,
            managed_fields,
            missing_type: kind.is_none().then_some(resource),
            compact: OnceCell::new(),
            complete: OnceCell::new(),
        })
    }

    pub(super) fn size(&self) -> usize {
        self.json.len()
    }

    /// The object with its type and without `managedFields`. Stores on one watch share the allocation.
    pub(super) fn compact(&self) -> &Arc<[u8]> {
        self.compact.get_or_init(|| self.with_type_meta(self.managed_fields.as_ref()))
    }

    /// The whole object, with its type.
    pub(super) fn complete(&self) -> &Arc<[u8]> {
        self.complete.get_or_init(|| self.with_type_meta(None))
    }

    /// The JSON with `apiVersion` and `kind` filled in, and with `null` in place of the bytes in `cut`.
    fn with_type_meta(&self, cut: Option<&Range<usize>>) -> Arc<[u8]> {
        let type_meta = self.missing_type.map_or_else(String::new, |resource| {
            let api_version = resource.api_version.as_str();
            let kind = resource.kind.as_str();
            let quote = serde_json::Value::from;
            // Use the field order of a watch event, so that an object has the same bytes from a list as from a watch.
            format!(r#""kind":{},"apiVersion":{},"#, quote(kind), quote(api_version))
        });
        let body = self.json.iter().position(|&byte| byte == b'{').map_or(0, |brace| brace + 1);
        let (before, replacement, after): (_, &[u8], &[u8]) = match cut {
            Some(cut) => (&self.json[body..cut.start], b"null", &self.json[cut.end..]),
            None => (&self.json[body..], b"", b""),
        };
        [b"{", type_meta.as_bytes(), before, replacement, after].concat().into()
    }
}

/// Reads only an object's labels, so this works even if the rest of the object does not decode.
pub(crate) fn labels(json: &[u8]) -> BTreeMap<String, String> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        labels: BTreeMap<String, String>,
    }
    serde_json::from_slice(json).map(|object: Object| object.metadata.labels).unwrap_or_default()
}

/// Decodes an object. The error gives the field and what was expected, never the value, which may be secret.
pub(crate) fn decode<V: DeserializeOwned>(json: &[u8]) -> Result<V, String> {
    serde_json::from_slice(json).map_err(|error| {
        // Tracking the path costs time, so it is done only once decoding has failed.
        let tracked =
            serde_path_to_error::deserialize::<_, V>(&mut serde_json::Deserializer::from_slice(json));
        let path = tracked.err().map_or_else(|| ".".to_owned(), |error| error.path().to_string());
        let message = error.to_string();
        let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
        if message.starts_with("missing field") {
            return format!("{path}: {message}");
        }
        let from_serde = ["invalid type", "invalid value", "invalid length", "unknown variant"];
        match message.rsplit_once(", expected ") {
            Some((start, expected)) if from_serde.iter().any(|prefix| start.starts_with(prefix)) => {
                format!("{path}: expected {expected}")
            }
            _ => format!("{path}: the value is not valid"),
        }
    })
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::{Pod, Secret};
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn compacting_drops_managed_fields_and_restores_the_type() {
        let resource = ApiResource::erase::<Pod>(&());
        let json =
            br#"{"metadata":{"name":"a","managedFields":[{"manager":"x"}],"uid":"u"},"managedFields":1}"#;
        let raw = Raw::parse(json, &resource).unwrap();
        let compact: Value = serde_json::from_slice(raw.compact()).unwrap();
        let metadata = json!({ "name": "a", "managedFields": null, "uid": "u" });
        assert_eq!(
            compact,
            json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "managedFields": 1 })
        );
    }

    #[test]
    fn a_decode_error_names_the_field_but_not_the_value() {
        let cause = |json: Value| decode::<Secret>(json.to_string().as_bytes()).unwrap_err();
        assert_eq!(cause(json!({ "immutable": "canary, expected canary" })), "immutable: expected a boolean");
        assert_eq!(cause(json!({ "data": { "key": "canary!" } })), "data.key: the value is not valid");
    }
}
