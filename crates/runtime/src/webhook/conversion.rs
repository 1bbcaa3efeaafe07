//! Conversion between the versions of a custom kind.

use std::{collections::BTreeMap, marker::PhantomData, sync::Arc};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    CustomResourceExt,
    core::{
        Status,
        conversion::{ConversionRequest, ConversionResponse},
        crd::{MergeError, merge_crds},
    },
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::Address;
use crate::{Failure, cache::raw::decode};

type Convert = Arc<dyn Fn(&Value) -> Result<Value, Failure> + Send + Sync>;

/// Converts each version of a kind to and from `K`, the version that is stored. A conversion between two other versions
/// goes through `K`.
///
/// A converted object keeps its metadata. A function that copies `metadata` may also change the labels and annotations,
/// and one that does not may add some.
#[must_use]
pub struct Conversion<K> {
    pub(super) erased: AnyConversion,
    stored: PhantomData<fn(K)>,
}

#[derive(Clone)]
pub(super) struct AnyConversion {
    /// The name of the kind's CustomResourceDefinition.
    pub(super) name: String,
    stored: kube::core::ApiResource,
    definitions: Vec<CustomResourceDefinition>,
    /// By `apiVersion`.
    versions: BTreeMap<String, Version>,
}

#[derive(Clone)]
struct Version {
    to_stored: Convert,
    from_stored: Convert,
}

impl<K: CustomResourceExt + DeserializeOwned + Serialize> Conversion<K> {
    /// A conversion with only the stored version so far.
    pub fn stored() -> Self {
        let erased = AnyConversion {
            name: K::crd_name().to_owned(),
            stored: K::api_resource(),
            definitions: vec![K::crd()],
            versions: BTreeMap::new(),
        };
        Self { erased, stored: PhantomData }
    }

    /// Adds a version. A failure fails every request that involves the object, even a list, so fail only on what
    /// validation has ruled out.
    pub fn version<V: CustomResourceExt + DeserializeOwned + Serialize>(
        mut self,
        to_stored: impl Fn(V) -> Result<K, Failure> + Send + Sync + 'static,
        from_stored: impl Fn(K) -> Result<V, Failure> + Send + Sync + 'static,
    ) -> Self {
        self.erased.definitions.push(V::crd());
        let version = Version { to_stored: typed(to_stored), from_stored: typed(from_stored) };
        self.erased.versions.insert(V::api_resource().api_version, version);
        self
    }
}

fn typed<From: DeserializeOwned, To: Serialize>(
    convert: impl Fn(From) -> Result<To, Failure> + Send + Sync + 'static,
) -> Convert {
    Arc::new(move |object| {
        let mut converted = serde_json::to_value(convert(decode(&serde_json::to_vec(object)?)?)?)?;
        converted["metadata"] = metadata(&object["metadata"], &converted["metadata"]);
        Ok(converted)
    })
}

/// The converted object's metadata. The API server refuses a change of anything but the labels and annotations.
fn metadata(original: &Value, converted: &Value) -> Value {
    // An object that is being created may not have a UID yet.
    let was_copied = original["uid"].is_string() && converted["uid"] == original["uid"];
    let mut metadata = original.clone();
    for field in ["labels", "annotations"] {
        let kept = original[field].as_object().filter(|_| !was_copied);
        let entries = kept.into_iter().chain(converted[field].as_object()).flatten();
        metadata[field] = Value::Object(entries.map(|(key, value)| (key.clone(), value.clone())).collect());
    }
    metadata
}

impl AnyConversion {
    pub(super) fn path(&self) -> String {
        format!("/convert/{}", self.name)
    }

    fn definition(&self) -> Result<CustomResourceDefinition, MergeError> {
        merge_crds(self.definitions.clone(), &self.stored.version)
    }

    pub(super) fn config_error(&self) -> Option<String> {
        let name = &self.name;
        if self.definitions.len() != self.versions.len() + 1
            || self.versions.contains_key(&self.stored.api_version)
        {
            return Some(format!("the conversion of {name} has a version twice; remove one"));
        }
        self.definition().err().map(|error| format!("the versions of {name} are not of one kind: {error}"))
    }

    pub(super) fn manifest(&self, address: &Address) -> Option<Value> {
        let mut definition = json!(self.definition().ok()?);
        let webhook = json!({ "clientConfig": address.client_config(&self.path()), "conversionReviewVersions": ["v1"] });
        definition["spec"]["conversion"] = json!({ "strategy": "Webhook", "webhook": webhook });
        Some(definition)
    }

    pub(super) fn answer(&self, mut request: ConversionRequest) -> ConversionResponse {
        let convert = |object: Value| {
            self.convert(&object, &request.desired_api_version).map_err(|failure| {
                let name = object["metadata"]["name"].as_str().unwrap_or_default();
                format!("{} {name} cannot be converted: {failure}", self.stored.kind)
            })
        };
        let converted: Result<Vec<Value>, String> =
            std::mem::take(&mut request.objects).into_iter().map(convert).collect();
        let response = ConversionResponse::for_request(request);
        match converted {
            Ok(objects) => response.success(objects),
            Err(message) => {
                tracing::warn!(cause = message, "a conversion has failed");
                response.failure(Status::failure(&message, "ConversionFailed"))
            }
        }
    }

    fn convert(&self, object: &Value, desired: &str) -> Result<Value, Failure> {
        let version = |name: &str| match self.versions.get(name) {
            None if name != self.stored.api_version => Err(format!("this program does not know {name}")),
            version => Ok(version),
        };
        let present = object["apiVersion"].as_str().filter(|_| object["metadata"].is_object());
        let present = present.ok_or("it lacks an apiVersion or metadata")?;
        if present == desired {
            return Ok(object.clone());
        }
        let stored = version(present)?.map(|version| (version.to_stored)(object)).transpose()?;
        let stored = stored.unwrap_or_else(|| object.clone());
        version(desired)?.map_or_else(|| Ok(stored.clone()), |version| (version.from_stored)(&stored))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_are_lost_only_if_the_function_copied_the_metadata_and_removed_them() {
        let original =
            json!({ "name": "a", "uid": "1", "labels": { "team": "shop" }, "annotations": { "a": "1" } });
        let fresh = metadata(&original, &json!({ "name": "b", "annotations": { "b": "2" } }));
        let annotations = json!({ "a": "1", "b": "2" });
        assert_eq!(
            fresh,
            json!({ "name": "a", "uid": "1", "labels": { "team": "shop" }, "annotations": annotations })
        );
        let copied = metadata(&original, &json!({ "uid": "1", "labels": { "team": "shop" } }));
        assert_eq!(
            copied,
            json!({ "name": "a", "uid": "1", "labels": { "team": "shop" }, "annotations": {} })
        );
    }
}
