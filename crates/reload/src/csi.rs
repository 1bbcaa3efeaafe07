//! Finds out from the Secrets Store CSI driver's reports that it has rotated a SecretProviderClass's secrets.
//!
//! The driver keeps a SecretProviderClassPodStatus for each Pod, with the versions that it has mounted there. Only an
//! update of that status counts as a rotation. A new Pod's versions do not, since a provider may issue each
//! Pod credentials of its own.

use fairlead_runtime::{Context, Error, Index, QueueKey, View};
use kube::core::ObjectMeta;
use serde::Deserialize;

use crate::config::{Config, csi_resource, sha1};

/// The versions in one Pod after a rotation.
#[derive(Clone, PartialEq)]
pub(crate) struct Rotation {
    pub(crate) namespace: String,
    pub(crate) class: String,
    /// Orders the rotations.
    pub(crate) resource_version: u64,
    pub(crate) hash: [u8; 20],
}

/// By `NAMESPACE/CLASS`.
static BY_CLASS: Index<Option<Rotation>> = Index::new(|rotation| {
    rotation.iter().map(|found| format!("{}/{}", found.namespace, found.class)).collect()
});

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct PodStatus {
    metadata: ObjectMeta,
    status: Mounted,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Mounted {
    secret_provider_class_name: String,
    objects: Vec<Object>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Object {
    id: String,
    version: String,
}

/// `None` for a Pod whose secrets are as they were mounted.
pub(crate) fn view() -> View<Option<Rotation>> {
    View::of(csi_resource("SecretProviderClassPodStatus", "secretproviderclasspodstatuses")).project(rotation)
}

/// The class with the versions of its latest rotation. `None` if no running Pod has had one.
pub(crate) async fn last_rotation(
    class: Config,
    view: &View<Option<Rotation>>,
    context: &Context<impl QueueKey>,
) -> Result<Option<Config>, Error> {
    let all = context.read(view).await?;
    let rotations = all.lookup(&BY_CLASS, &format!("{}/{}", class.namespace, class.name)).items;
    let last = rotations.into_iter().flatten().max_by_key(|rotation| rotation.resource_version);
    Ok(last.map(|rotation| class.rotated(rotation.hash, rotation.resource_version)))
}

fn rotation(PodStatus { metadata, status }: PodStatus) -> Option<Rotation> {
    // The kind has no status subresource, so each change of the status raises the generation.
    if metadata.generation? < 2 || status.objects.is_empty() {
        return None;
    }
    let class = status.secret_provider_class_name;
    let mut pairs =
        Vec::from_iter(status.objects.iter().map(|object| format!("{}={}", object.id, object.version)));
    pairs.push(format!("SecretProviderClassName={class}"));
    pairs.sort();
    Some(Rotation {
        namespace: metadata.namespace?,
        class,
        resource_version: metadata.resource_version?.parse().ok()?,
        hash: sha1(pairs.iter().map(|pair| [pair.as_bytes(), b""])),
    })
}
