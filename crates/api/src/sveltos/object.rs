use std::{borrow::Cow, fmt::Debug};

use kube::{CustomResourceExt, Resource, core::ObjectMeta};
use serde::{Deserialize, Serialize, Serializer, de::DeserializeOwned, ser::SerializeMap};

use super::Opaque;

/// The spec of a kind in this group.
pub trait Spec:
    Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static
{
    /// The type that kube derived, which provides the kind's names and its CRD.
    type Definition: Resource<DynamicType = ()> + CustomResourceExt;
}

/// An object of the kind whose spec is `S`. A missing spec reads as the default one.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Object<S: Default, T: Default = Opaque> {
    /// The standard metadata.
    pub metadata: ObjectMeta,
    /// The spec. In a report, it holds the findings.
    pub spec: S,
    /// The status, for kinds that have one.
    pub status: Option<T>,
}

impl<S: Spec, T: Default> Resource for Object<S, T> {
    type DynamicType = ();
    type Scope = <S::Definition as Resource>::Scope;

    fn kind(_: &()) -> Cow<'_, str> {
        S::Definition::kind(&())
    }

    fn group(_: &()) -> Cow<'_, str> {
        S::Definition::group(&())
    }

    fn version(_: &()) -> Cow<'_, str> {
        S::Definition::version(&())
    }

    fn plural(_: &()) -> Cow<'_, str> {
        S::Definition::plural(&())
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

impl<S: Spec, T: Default + Serialize> Serialize for Object<S, T> {
    fn serialize<W: Serializer>(&self, serializer: W) -> Result<W::Ok, W::Error> {
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("apiVersion", &Self::api_version(&()))?;
        object.serialize_entry("kind", &Self::kind(&()))?;
        object.serialize_entry("metadata", &self.metadata)?;
        object.serialize_entry("spec", &self.spec)?;
        if let Some(status) = &self.status {
            object.serialize_entry("status", status)?;
        }
        object.end()
    }
}
