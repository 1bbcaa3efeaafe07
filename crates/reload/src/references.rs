//! Which objects a Pod uses, and which of their keys it reads. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{Container, KeyToPath, PodSpec, Volume, VolumeMount};

use crate::{ConfigKind, config::ConfigRef};

const CSI_DRIVER: &str = "secrets-store.csi.k8s.io";

/// How a Pod uses one object.
#[derive(Debug, PartialEq)]
pub(crate) struct Reference {
    /// The index of the container that gets the object's variable at a restart. `None` for an unmounted volume.
    pub(crate) container: Option<usize>,
    /// The keys that the Pod reads. `None` means all.
    pub(crate) keys: Keys,
}

type Keys = Option<BTreeSet<String>>;

/// The objects that a Pod uses. In choosing the container, a mount wins over the environment, and a regular container
/// over an init container. The first regular container stands in for init containers.
pub(crate) fn used_by(pod: &PodSpec) -> BTreeMap<ConfigRef, Reference> {
    let volumes = || pod.volumes.iter().flatten();
    let regular = pod.containers.iter().enumerate();
    let containers = regular.chain(pod.init_containers.iter().flatten().map(|container| (0, container)));
    let mut found = BTreeMap::new();
    let mut add = |position: usize, (config_ref, keys): (ConfigRef, Keys)| {
        let known =
            found.entry(config_ref).or_insert(Reference { container: Some(position), keys: Some([].into()) });
        known.keys = known.keys.take().zip(keys).map(|(known, keys)| &known | &keys);
    };
    for (position, container) in containers.clone() {
        for mount in container.volume_mounts.iter().flatten() {
            let mounted = volumes().filter(|volume| volume.name == mount.name);
            for (config_ref, items) in
                mounted.flat_map(|volume| direct_sources(volume).chain(projected_sources(volume)))
            {
                add(position, (config_ref, items.or_else(|| single_file(mount))));
            }
        }
    }
    for (position, container) in containers {
        environment(container).for_each(|used| add(position, used));
    }
    for (config_ref, _) in volumes().flat_map(direct_sources) {
        found.entry(config_ref).or_insert(Reference { container: None, keys: None });
    }
    found
}

/// The key that a `subPath` mounts. The kubelet's own entries, such as `..data`, hold every key.
fn single_file(mount: &VolumeMount) -> Keys {
    let is_key =
        |path: &String| !path.is_empty() && path != "." && !path.starts_with("..") && !path.contains('/');
    Some([mount.sub_path.clone().filter(is_key)?].into())
}

fn used(kind: ConfigKind, name: &str, keys: Keys) -> (ConfigRef, Keys) {
    (ConfigRef { kind, name: name.to_owned() }, keys)
}

fn item_keys(items: &Option<Vec<KeyToPath>>) -> Keys {
    let items = items.as_ref().filter(|items| !items.is_empty())?;
    Some(items.iter().map(|item| item.key.clone()).collect())
}

fn direct_sources(volume: &Volume) -> impl Iterator<Item = (ConfigRef, Keys)> {
    let map =
        volume.config_map.as_ref().map(|map| used(ConfigKind::ConfigMap, &map.name, item_keys(&map.items)));
    let secret = volume.secret.as_ref().and_then(|secret| {
        Some(used(ConfigKind::Secret, secret.secret_name.as_ref()?, item_keys(&secret.items)))
    });
    let class = volume.csi.as_ref().filter(|csi| csi.driver == CSI_DRIVER).and_then(|csi| {
        Some(used(
            ConfigKind::SecretProviderClass,
            csi.volume_attributes.as_ref()?.get("secretProviderClass")?,
            None,
        ))
    });
    [map, secret, class].into_iter().flatten()
}

fn projected_sources(volume: &Volume) -> impl Iterator<Item = (ConfigRef, Keys)> {
    let parts = volume.projected.iter().flat_map(|projected| projected.sources.iter().flatten());
    parts.flat_map(|part| {
        let map =
            part.config_map.as_ref().map(|map| used(ConfigKind::ConfigMap, &map.name, item_keys(&map.items)));
        let secret = part
            .secret
            .as_ref()
            .map(|secret| used(ConfigKind::Secret, &secret.name, item_keys(&secret.items)));
        map.into_iter().chain(secret)
    })
}

fn environment(container: &Container) -> impl Iterator<Item = (ConfigRef, Keys)> {
    let single_key = |kind, name: &str, key: &str| used(kind, name, Some([key.to_owned()].into()));
    let keys =
        container.env.iter().flatten().flat_map(|variable| &variable.value_from).flat_map(move |from| {
            let map = from
                .config_map_key_ref
                .as_ref()
                .map(|map| single_key(ConfigKind::ConfigMap, &map.name, &map.key));
            let secret = from
                .secret_key_ref
                .as_ref()
                .map(|secret| single_key(ConfigKind::Secret, &secret.name, &secret.key));
            map.into_iter().chain(secret)
        });
    keys.chain(container.env_from.iter().flatten().flat_map(|from| {
        let map = from.config_map_ref.as_ref().map(|map| used(ConfigKind::ConfigMap, &map.name, None));
        let secret = from.secret_ref.as_ref().map(|secret| used(ConfigKind::Secret, &secret.name, None));
        map.into_iter().chain(secret)
    }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_is_read_in_part_only_if_every_use_names_its_keys() {
        let key = |name: &str, key: &str| json!({ "name": key, "valueFrom": { "secretKeyRef": { "name": name, "key": key } } });
        let mount = |name: &str, path: &str| json!({ "name": name, "mountPath": "/", "subPath": path });
        let volume = |name: &str| json!({ "name": name, "secret": { "secretName": name } });
        let pod = json!({
            "initContainers": [{ "name": "init", "env": [key("keys", "a")], "envFrom": [{ "secretRef": { "name": "both" } }] }],
            "containers": [{
                "name": "app",
                "env": [key("keys", "b"), key("both", "a")],
                "volumeMounts": [mount("file", ".env"), mount("data", "..data"), mount("items", "renamed"), mount("all", "")],
            }],
            "volumes": [
                volume("file"), volume("data"), volume("all"),
                { "name": "items", "secret": { "secretName": "items", "items": [{ "key": "c", "path": "renamed" }] } },
            ],
        });
        let found = used_by(&serde_json::from_value(pod).unwrap());
        let keys = BTreeMap::from_iter(
            found.into_iter().map(|(config_ref, reference)| (config_ref.name, reference.keys)),
        );
        let expected = json!({ "keys": ["a", "b"], "both": null, "file": [".env"], "data": null, "items": ["c"], "all": null });
        assert_eq!(json!(keys), expected);
    }
}
