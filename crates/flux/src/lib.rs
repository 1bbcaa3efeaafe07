//! The parts of Flux's kinds that Fairlead reads.
//!
//! This crate is a part of the operator, and has no stable API.

use std::{collections::BTreeMap, sync::LazyLock};

use fairlead_api::kuberik::LocalReference;
use fairlead_runtime::{Cached, Context, View};
use kube::core::{ApiResource, GroupVersionKind, ObjectMeta};
use serde::{Deserialize, de::DeserializeOwned};

/// One of Flux's kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Picks the latest tag of an ImageRepository.
    ImagePolicy,
    /// Scans a repository of images.
    ImageRepository,
    /// Fetches an OCI artifact.
    OciRepository,
    /// Applies manifests.
    Kustomization,
}

impl Kind {
    /// The kind's group, version and names.
    pub fn resource(self) -> ApiResource {
        let (group, kind, plural) = match self {
            Self::ImagePolicy => ("image", "ImagePolicy", "imagepolicies"),
            Self::ImageRepository => ("image", "ImageRepository", "imagerepositories"),
            Self::OciRepository => ("source", "OCIRepository", "ocirepositories"),
            Self::Kustomization => ("kustomize", "Kustomization", "kustomizations"),
        };
        let kind = GroupVersionKind::gvk(&format!("{group}.toolkit.fluxcd.io"), "v1", kind);
        ApiResource::from_gvk_with_plural(&kind, plural)
    }

    /// All objects of the kind, decoded as `V`.
    pub fn view<V: Cached + DeserializeOwned>(self) -> View<V> {
        View::of(self.resource())
    }
}

/// An object of which only the given parts are decoded.
#[derive(Clone, Deserialize)]
#[serde(bound = "Spec: Default + DeserializeOwned, Status: Default + DeserializeOwned")]
pub struct Object<Spec, Status = Nothing> {
    /// The object's metadata.
    pub metadata: ObjectMeta,
    /// The spec, or the default if the object has none.
    #[serde(default)]
    pub spec: Spec,
    /// The status, or the default if the object has none.
    #[serde(default)]
    pub status: Status,
}

/// A placeholder for a spec or status that is not decoded.
#[derive(Clone, Default, Deserialize)]
pub struct Nothing {}

/// A reference from one Flux object to another.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Reference {
    /// The other object's kind.
    pub kind: String,
    /// The other object's name.
    pub name: String,
    namespace: String,
}

impl Reference {
    /// The referenced namespace, or `default` (the referring object's namespace) if none is set.
    pub fn namespace<'a>(&'a self, default: &'a str) -> &'a str {
        if self.namespace.is_empty() { default } else { &self.namespace }
    }
}

/// An ImagePolicy's repository and result.
#[derive(Clone, Debug, PartialEq)]
pub struct ImagePolicy {
    /// The ImageRepository that the policy picks from.
    pub repository: Reference,
    /// The image that the policy picked, once it has a tag.
    pub latest: Option<Latest>,
}

/// The image that an ImagePolicy picked.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Latest {
    /// The image's name, without the tag.
    #[serde(rename = "name")]
    pub image: String,
    /// The image's tag.
    pub tag: String,
    /// The image's digest, if the policy reflects digests.
    pub digest: Option<String>,
}

/// All ImagePolicies.
pub static IMAGE_POLICIES: LazyLock<View<ImagePolicy>> = LazyLock::new(|| {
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

/// The latest tag of an ImagePolicy in the namespace of the object being reconciled. A change of the policy
/// requeues that object.
///
/// # Errors
///
/// A message for the user, if the policy cannot be read, does not exist or has no tag yet.
pub async fn latest_tag(policy: &str, context: &Context) -> Result<String, String> {
    let found = context.follow(&IMAGE_POLICIES, context.key().namespace(), policy).await;
    let found = found.map_err(|error| format!("the ImagePolicy {policy} cannot be read: {error}"))?;
    let latest = found.ok_or_else(|| format!("the ImagePolicy {policy} does not exist"))?.latest;
    latest.map(|latest| latest.tag).ok_or_else(|| format!("the ImagePolicy {policy} has no tag yet"))
}

/// An ImageRepository's spec: where the images are and how to authenticate.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ImageRepository {
    /// The namespace of the object and of its Secrets.
    #[serde(skip)]
    pub namespace: String,
    /// The repository's name, with its registry.
    pub image: String,
    /// Whether the registry may be reached over plain HTTP.
    pub insecure: bool,
    /// The Secret with the login.
    pub secret_ref: Option<LocalReference>,
    /// The Secret with the certificates.
    pub cert_secret_ref: Option<LocalReference>,
    /// The service account whose pull Secrets are tried, or empty.
    pub service_account_name: String,
}

/// All ImageRepositories.
pub static IMAGE_REPOSITORIES: LazyLock<View<ImageRepository>> = LazyLock::new(|| {
    Kind::ImageRepository.view().project(|object: Object<ImageRepository>| ImageRepository {
        namespace: object.metadata.namespace.unwrap_or_default(),
        ..object.spec
    })
});

/// An OCIRepository's spec.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct OciRepositorySpec {
    /// The artifact to fetch.
    pub r#ref: OciReference,
}

/// The ways in which an OCIRepository names its artifact.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct OciReference {
    /// A tag.
    pub tag: Option<String>,
    /// A digest, or empty. Flux prefers it to the others.
    pub digest: String,
    /// A range of versions, or empty. Flux prefers it to the tag.
    pub semver: String,
}

/// A Kustomization's spec.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KustomizationSpec {
    /// The changes that Flux makes to the manifests after building them.
    pub post_build: PostBuild,
}

/// A Kustomization's `postBuild`.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct PostBuild {
    /// The values of variables, by name.
    pub substitute: BTreeMap<String, String>,
}
