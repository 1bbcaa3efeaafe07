//! Whether anything uses a variable, value, parameter or image that a release sets. No deployer reports an unused one.

use fairlead_api::fleet::Target;
use fairlead_health::{Deployed, Item, Observed, Search, Snapshot};
use fairlead_runtime::names::fingerprint;
use k8s_openapi::api::batch::v1::CronJob;
use kube::core::ApiResource;
use serde_json::Value;

use super::{
    Connection,
    field::{self, Field, Object},
    snapshot::Read,
};
use crate::{kinds::items, tags::split_digest};

/// How many objects besides its workloads are read to find the value.
const OTHER_OBJECTS: usize = 50;

/// Fingerprints of what a target Kustomization last built, with its variables filled in.
#[derive(Default)]
pub(super) struct Build {
    pub(super) manifests: Option<String>,
    pub(super) source: Option<String>,
}

impl Build {
    /// Nothing, unless exactly one target is a Kustomization.
    pub(super) fn from_reads(reads: &[Read]) -> Self {
        let targets = reads.iter().filter_map(|read| match &read.snapshot {
            Snapshot::Kustomization(inventory) => Some(&inventory.kustomization),
            _ => None,
        });
        let [kustomization] = Vec::from_iter(targets)[..] else { return Self::default() };
        Self {
            manifests: kustomization.build_digest.as_ref().map(|digest| fingerprint(&[digest])),
            source: Some(fingerprint(&[&kustomization.attempted_revision])),
        }
    }
}

impl Connection<'_> {
    pub(super) async fn explain_unused_value(&self, objects: &[Object], reads: &[Read]) -> Option<String> {
        for (object, read) in objects.iter().zip(reads) {
            let is_passed_on = |field: &&Field| field.target.is_free_form() || field.target.image.is_some();
            let passed_on = Vec::from_iter(object.fields.iter().filter(is_passed_on));
            let is_one = passed_on.len() == 1;
            let is_used = match &read.snapshot {
                Snapshot::Workload(_) | Snapshot::Repository(..) | Snapshot::NoStatus => true,
                Snapshot::Kustomization(_) if is_one && self.has_changed_build(reads) => true,
                Snapshot::Deployer(deployed) if self.has_changed_workload(deployed) => true,
                _ => self.has_uses(read, passed_on.len()).await,
            };
            if !is_used {
                return Some(explain(object, &passed_on));
            }
        }
        None
    }

    /// Whether the same source has given other manifests, so that the variable made the difference.
    fn has_changed_build(&self, reads: &[Read]) -> bool {
        let task = self.task;
        let before = &task.baseline;
        let now = Build::from_reads(reads);
        before.source == now.source
            && before.build.as_ref().zip(now.manifests.as_ref()).is_some_and(|(before, now)| before != now)
            && task.previous.as_ref() != Some(&task.value)
    }

    /// Whether a custom object's workloads have changed. Its operator may turn a version into an image of another name.
    /// This does not apply to charts, since many change their Pods at any change of their values.
    fn has_changed_workload(&self, Deployed { deployer, objects }: &Deployed) -> bool {
        let is_new = |(_, observed): &(_, Observed)| match observed {
            Observed::Workload(workload, Ok(pods)) => {
                workload.revision_name(pods).is_some_and(|name| !self.was_before(workload, name))
            }
            _ => false,
        };
        matches!(deployer.search, Some(Search::Owner(_)))
            && (objects.is_empty() || objects.iter().any(is_new))
    }

    /// Whether the tag appears in at least `needed` places. Which field has put it there cannot be told.
    async fn has_uses(&self, read: &Read, needed: usize) -> bool {
        let (tag, _) = split_digest(&self.task.value);
        let mut found: usize = read.applied.iter().map(|(_, object)| uses(object, tag)).sum();
        for item in unread_items(read) {
            if found < needed
                && let Ok((Some(object), _)) = self.get_item(item).await
            {
                found += uses(&object, tag);
            }
        }
        for Deployed { deployer, .. } in read.snapshot.deployers() {
            if found < needed && deployer.items.is_empty() {
                let listed =
                    self.search(deployer, &ApiResource::erase::<CronJob>(&())).await.unwrap_or_default();
                found += listed.iter().map(|(_, object)| uses(object, tag)).sum::<usize>();
            }
        }
        found >= needed
    }
}

fn explain(object: &Object, fields: &[&Field]) -> String {
    let names =
        Vec::from_iter(fields.iter().map(|field| field::name(&field.target).replacen(", ", "the ", 1)));
    let remedy = match fields {
        [Field { target: Target { variable: Some(variable), .. }, .. }] => {
            format!("correct the target, or put ${{{variable}}} in the manifests")
        }
        _ => "correct the target".to_owned(),
    };
    format!("nothing uses {} of {}; {remedy}", names.join(" or else "), object.description)
}

/// How many of the object's containers have the tag, or 1 if something else in it has.
fn uses(object: &Value, tag: &str) -> usize {
    let spec = object.pointer("/spec/jobTemplate/spec").unwrap_or(&object["spec"]);
    let pod = &spec["template"]["spec"];
    let containers = items(&pod["containers"]).chain(items(&pod["initContainers"]));
    let is_mentioned = mentions(&object["spec"], tag) || mentions(&object["data"], tag);
    containers.filter(|container| mentions(container, tag)).count().max(is_mentioned.into())
}

/// The listed objects that may have the value, and whose health did not have to be read.
fn unread_items(read: &Read) -> Vec<&Item> {
    let inventories =
        read.snapshot.inventories().iter().flat_map(|inventory| &inventory.kustomization.inventory);
    let deployed = read.snapshot.deployers().iter().flat_map(|deployed| &deployed.deployer.items);
    let is_unread = |item: &&Item| {
        let may_have_value = item.has_health() || ["ConfigMap", "CronJob"].contains(&&*item.kind.kind);
        may_have_value && read.applied.iter().all(|(other, _)| other != *item)
    };
    inventories.flatten().chain(deployed).filter(is_unread).take(OTHER_OBJECTS).collect()
}

/// Whether some string in `fields` has `tag` as a word, perhaps with a `v` before it or a suffix such as `-alpine`.
pub(super) fn mentions(fields: &Value, tag: &str) -> bool {
    match fields {
        Value::String(text) => {
            let is_tag = |word: &str| {
                word.strip_prefix(tag).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
            };
            text.split(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c))
                .any(|word| is_tag(word) || is_tag(word.trim_start_matches('v')))
        }
        Value::Array(items) => items.iter().any(|item| mentions(item, tag)),
        Value::Object(fields) => fields.values().any(|field| mentions(field, tag)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tag_is_mentioned_only_as_a_whole_word() {
        let spec = json!({ "replicas": 2, "containers": [{ "image": "registry.example/web:1.2.0" }] });
        assert!(mentions(&json!("web:v1.2.0-alpine"), "1.2.0"));
        assert_eq!(["1.2.0", "1.2", "2", "0"].map(|tag| mentions(&spec, tag)), [true, false, false, false]);
    }
}
