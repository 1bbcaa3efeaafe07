//! The parts of Flux's kinds that Fairlead reads.

use std::{collections::BTreeMap, sync::LazyLock};

use fairlead_api::kuberik::LocalReference;
use fairlead_runtime::View;
use kube::core::{ApiResource, GroupVersionKind, ObjectMeta};
use serde::{Deserialize, de::DeserializeOwned};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    ImagePolicy,
    ImageRepository,
    OciRepository,
    Kustomization,
}

impl Kind {
    pub(crate) fn resource(self) -> ApiResource {
        let (group, kind, plural) = match self {
            Self::ImagePolicy => ("image", "ImagePolicy", "imagepolicies"),
            Self::ImageRepository => ("image", "ImageRepository", "imagerepositories"),
            Self::OciRepository => ("source", "OCIRepository", "ocirepositories"),
            Self::Kustomization => ("kustomize", "Kustomization", "kustomizations"),
        };
        let kind = GroupVersionKind::gvk(&format!("{group}.toolkit.fluxcd.io"), "v1", kind);
        ApiResource::from_gvk_with_plural(&kind, plural)
    }

    pub(crate) fn view<V: fairlead_runtime::Cached + DeserializeOwned>(self) -> View<V> {
        View::of(self.resource())
    }
}

#[derive(Clone, Deserialize)]
#[serde(bound = "Spec: Default + DeserializeOwned, Status: Default + DeserializeOwned")]
pub(crate) struct Object<Spec, Status = Nothing> {
    pub(crate) metadata: ObjectMeta,
    #[serde(default)]
    pub(crate) spec: Spec,
    #[serde(default)]
    pub(crate) status: Status,
}

#[derive(Clone, Default, Deserialize)]
pub(crate) struct Nothing {}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Reference {
    pub(crate) kind: String,
    pub(crate) name: String,
    namespace: String,
}

impl Reference {
    /// Its namespace, which defaults to that of the object it stands in.
    pub(crate) fn namespace<'a>(&'a self, default: &'a str) -> &'a str {
        if self.namespace.is_empty() { default } else { &self.namespace }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ImagePolicy {
    pub(crate) repository: Reference,
    pub(crate) latest: Option<Latest>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Latest {
    #[serde(rename = "name")]
    pub(crate) image: String,
    pub(crate) tag: String,
    pub(crate) digest: Option<String>,
}

pub(crate) static IMAGE_POLICIES: LazyLock<View<ImagePolicy>> = LazyLock::new(|| {
    #[derive(Clone, Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Spec {
        image_repository_ref: Reference,
    }
    #[derive(Clone, Default, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Status {
        latest_ref: Option<Latest>,
    }
    Kind::ImagePolicy.view().project(|policy: Object<Spec, Status>| ImagePolicy {
        repository: policy.spec.image_repository_ref,
        latest: policy.status.latest_ref.filter(|latest| !latest.tag.is_empty()),
    })
});

/// An ImageRepository's spec: where the images are and how to get in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ImageRepository {
    #[serde(skip)]
    pub(crate) namespace: String,
    pub(crate) image: String,
    pub(crate) insecure: bool,
    pub(crate) secret_ref: Option<LocalReference>,
    pub(crate) cert_secret_ref: Option<LocalReference>,
    pub(crate) service_account_name: String,
}

pub(crate) static IMAGE_REPOSITORIES: LazyLock<View<ImageRepository>> = LazyLock::new(|| {
    Kind::ImageRepository.view().project(|object: Object<ImageRepository>| ImageRepository {
        namespace: object.metadata.namespace.unwrap_or_default(),
        ..object.spec
    })
});

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct OciRepositorySpec {
    pub(crate) r#ref: OciReference,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct OciReference {
    pub(crate) tag: Option<String>,
    pub(crate) digest: String,
    pub(crate) semver: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct KustomizationSpec {
    pub(crate) post_build: PostBuild,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct PostBuild {
    pub(crate) substitute: BTreeMap<String, String>,
}
