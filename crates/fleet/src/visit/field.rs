//! Reads and writes the one field of a target. No I/O.

use fairlead_api::fleet::{Target, TargetKind};
use kube::{
    api::Patch,
    core::{ApiResource, GroupVersionKind},
};
use serde_json::{Value, json};

pub(super) fn resource(kind: TargetKind) -> ApiResource {
    let group = match kind {
        TargetKind::OCIRepository => "source.toolkit.fluxcd.io",
        TargetKind::Kustomization => "kustomize.toolkit.fluxcd.io",
        _ => "apps",
    };
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", &kind.to_string()))
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items(value: &Value) -> impl Iterator<Item = &Value> + Clone {
    value.as_array().into_iter().flatten()
}

/// An image's name and its tag, which may be empty.
pub(super) fn split(image: &str) -> (&str, &str) {
    let image = image.split_once('@').map_or(image, |(image, _digest)| image);
    image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((image, ""))
}

/// The container, and the name of the list that it is in.
fn container<'a>(target: &Target, object: &'a Value) -> Result<(&'static str, &'a Value), String> {
    let pod = &object["spec"]["template"]["spec"];
    let mut all = ["containers", "initContainers"]
        .into_iter()
        .flat_map(|list| items(&pod[list]).map(move |container| (list, container)));
    let names = Vec::from_iter(all.clone().map(|(_, container)| text(&container["name"]))).join(", ");
    let found = match &target.container {
        Some(name) => all.find(|(_, container)| container["name"] == *name),
        None => all.next().filter(|_| items(&pod["containers"]).count() == 1),
    };
    found.ok_or_else(|| format!("has the containers {names}; name one in spec.target.container"))
}

/// What the field holds, or why it is not to be written.
pub(super) fn read(target: &Target, object: &Value) -> Result<String, String> {
    let spec = &object["spec"];
    let value = match target.kind {
        TargetKind::Kustomization => {
            text(&spec["postBuild"]["substitute"][target.variable.as_deref().unwrap_or_default()])
        }
        TargetKind::OCIRepository => match ["digest", "semver"]
            .into_iter()
            .find(|field| !text(&spec["ref"][field]).is_empty())
        {
            Some(field) => return Err(format!("has spec.ref.{field}, which outranks the tag; remove it")),
            None => text(&spec["ref"]["tag"]),
        },
        _ => match text(&container(target, object)?.1["image"]) {
            image if image.contains('@') => {
                return Err("has an image with a digest, which outranks the tag; remove it".into());
            }
            image => split(image).1,
        },
    };
    Ok(value.to_owned())
}

/// Why a new value would not take effect, or its health say nothing.
pub(super) fn standstill(object: &Value) -> Option<&'static str> {
    let spec = &object["spec"];
    let strategy = &spec["updateStrategy"];
    if spec["paused"] == true || spec["suspend"] == true {
        Some("is paused or suspended; resume it")
    } else if strategy["type"] == "OnDelete"
        || strategy["rollingUpdate"]["partition"]
            .as_i64()
            .zip(spec["replicas"].as_i64())
            .is_some_and(|(kept, all)| kept > 0 && kept >= all)
    {
        Some("updates no Pod by itself; give it a rolling update that reaches one")
    } else {
        None
    }
}

/// It holds only for this very copy. An empty value removes the tag or variable.
pub(super) fn patch(target: &Target, object: &Value, value: &str) -> Patch<Value> {
    let with = |spec: Value| json!({ "metadata": { "resourceVersion": object["metadata"]["resourceVersion"] }, "spec": spec });
    let set = Some(value).filter(|value| !value.is_empty());
    match (target.kind, container(target, object)) {
        (TargetKind::Kustomization, _) => Patch::Merge(with(
            json!({ "postBuild": { "substitute": { target.variable.as_deref().unwrap_or_default(): set } } }),
        )),
        (TargetKind::OCIRepository, _) => Patch::Merge(with(json!({ "ref": { "tag": set } }))),
        (_, Ok((list, container))) => {
            let image = Vec::from_iter([split(text(&container["image"])).0].into_iter().chain(set)).join(":");
            Patch::Strategic(with(
                json!({ "template": { "spec": { list: [{ "name": container["name"], "image": image }] } } }),
            ))
        }
        (_, Err(_)) => Patch::Merge(with(json!({}))),
    }
}

/// Who set the field, by `managedFields`.
pub(super) fn manager(target: &Target, object: &Value) -> String {
    let path: Vec<String> = match (target.kind, container(target, object)) {
        (TargetKind::Kustomization, _) => vec![
            "f:postBuild".into(),
            "f:substitute".into(),
            format!("f:{}", target.variable.as_deref().unwrap_or_default()),
        ],
        (_, Ok((list, container))) => vec![
            "f:template".into(),
            "f:spec".into(),
            format!("f:{list}"),
            format!("k:{}", json!({ "name": container["name"] })),
            "f:image".into(),
        ],
        _ => vec!["f:ref".into(), "f:tag".into()],
    };
    let owns = |entry: &&Value| {
        !path.iter().fold(&entry["fieldsV1"]["f:spec"], |fields, step| &fields[step]).is_null()
    };
    let owner =
        items(&object["metadata"]["managedFields"]).filter(owns).max_by_key(|entry| text(&entry["time"]));
    owner.map_or("another manager", |entry| text(&entry["manager"])).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_tag_of_an_image_is_read_and_replaced() {
        let workload = |images: &[&str]| {
            let containers = Vec::from_iter(
                images
                    .iter()
                    .enumerate()
                    .map(|(at, image)| json!({ "name": format!("c{at}"), "image": image })),
            );
            json!({ "spec": { "template": { "spec": { "containers": containers } } } })
        };
        let target = Target::default();
        for (image, tag, with_new, with_none) in [
            ("r.example:5000/a:1", "1", "r.example:5000/a:2", "r.example:5000/a"),
            ("r:5000/a", "", "r:5000/a:2", "r:5000/a"),
        ] {
            let written = |value| match patch(&target, &workload(&[image]), value) {
                Patch::Strategic(patch) => {
                    patch["spec"]["template"]["spec"]["containers"][0]["image"].clone()
                }
                _ => Value::Null,
            };
            assert_eq!(
                (read(&target, &workload(&[image])), written("2"), written("")),
                (Ok(tag.into()), with_new.into(), with_none.into())
            );
        }
        assert!(read(&target, &workload(&["a:1@sha256:00"])).unwrap_err().contains("digest"));
        assert!(read(&target, &workload(&["a", "b"])).unwrap_err().contains("c0, c1"));
    }
}
