//! The finalizers by which a parent waits for its children's clusters. No I/O.

use std::collections::{BTreeSet, HashMap};

use kube::core::ObjectMeta;
use serde_json::{Value, json};

use crate::{merge_patch, names::label_value};

/// The domain that the finalizers start with.
#[derive(Clone)]
pub(super) struct Finalizers(pub(super) String);

impl Finalizers {
    pub(super) fn label(&self) -> String {
        format!("{}/has-finalizer", self.0)
    }

    pub(super) fn annotation(&self) -> String {
        format!("{}/clusters", self.0)
    }

    /// The part of a finalizer that names a cluster, if the finalizer is one of ours.
    pub(super) fn suffix<'a>(&self, finalizer: &'a str) -> Option<&'a str> {
        finalizer.strip_prefix(&self.0)?.strip_prefix('/')
    }

    /// The clusters that the parent waits for. `known` resolves shortened names if the annotation has been lost.
    pub(super) fn clusters<'a>(
        &self,
        parent: &ObjectMeta,
        known: impl Iterator<Item = &'a str>,
    ) -> BTreeSet<String> {
        let suffixes: Vec<_> =
            parent.finalizers.iter().flatten().filter_map(|name| self.suffix(name)).collect();
        if suffixes.is_empty() {
            return BTreeSet::new();
        }
        let noted = parent.annotations.as_ref().and_then(|annotations| annotations.get(&self.annotation()));
        let noted: Vec<String> = noted.and_then(|list| serde_json::from_str(list).ok()).unwrap_or_default();
        let names: HashMap<_, _> =
            known.map(str::to_owned).chain(noted).map(|name| (label_value(&name), name)).collect();
        suffixes
            .into_iter()
            .map(|suffix| names.get(suffix).map_or(suffix, String::as_str).to_owned())
            .collect()
    }

    /// The merge patch after which the parent waits for just these clusters.
    pub(super) fn patch(&self, parent: &ObjectMeta, clusters: &[&str]) -> Option<Value> {
        let mut missing: BTreeSet<_> =
            clusters.iter().map(|name| format!("{}/{}", self.0, label_value(name))).collect();
        let before = parent.finalizers.clone().unwrap_or_default();
        let mut after = before.clone();
        after.retain(|name| self.suffix(name).is_none() || missing.remove(name));
        after.extend(missing);

        let shortened: Vec<_> = clusters.iter().filter(|name| label_value(name) != **name).collect();
        let note = (!shortened.is_empty()).then(|| json!(shortened).to_string());
        let label = self.label();
        let annotation = self.annotation();
        let metadata = |finalizers: &[String], flag: Option<&str>, note: Option<&String>| {
            json!({ "metadata": {
                "finalizers": finalizers,
                "labels": { &label: flag },
                "annotations": { &annotation: note },
            } })
        };
        let flag = parent.labels.as_ref().and_then(|labels| labels.get(&label)).map(String::as_str);
        merge_patch(
            &metadata(&before, flag, parent.annotations.as_ref().and_then(|notes| notes.get(&annotation))),
            &metadata(&after, (!clusters.is_empty()).then_some("true"), note.as_ref()),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finalizers() -> Finalizers {
        Finalizers("set.example.test".into())
    }

    fn parent(metadata: Value) -> ObjectMeta {
        serde_json::from_value(metadata).unwrap()
    }

    #[test]
    fn a_shortened_name_is_spelt_out_and_other_finalizers_keep_their_place() {
        let before = parent(
            json!({ "finalizers": ["set.example.test/old", "set.example.testing/x", "other.test/y"] }),
        );
        let after = parent(finalizers().patch(&before, &["edge", "shops/eu"]).unwrap()["metadata"].take());
        let shortened = format!("set.example.test/{}", label_value("shops/eu"));
        assert_eq!(
            after.finalizers.clone().unwrap(),
            ["set.example.testing/x", "other.test/y", "set.example.test/edge", &shortened]
        );
        assert_eq!(Vec::from_iter(finalizers().clusters(&after, [].into_iter())), ["edge", "shops/eu"]);
        assert_eq!(finalizers().patch(&after, &["edge", "shops/eu"]), None);

        let unnoted = ObjectMeta { annotations: None, ..after };
        assert!(finalizers().clusters(&unnoted, ["shops/eu"].into_iter()).contains("shops/eu"));
    }

    #[test]
    fn the_label_and_the_annotation_go_with_the_last_finalizer() {
        let held = parent(finalizers().patch(&ObjectMeta::default(), &["a/b"]).unwrap()["metadata"].take());
        let gone = json!({
            "finalizers": [],
            "labels": { "set.example.test/has-finalizer": null },
            "annotations": { "set.example.test/clusters": null },
        });
        assert_eq!(finalizers().patch(&held, &[]), Some(json!({ "metadata": gone })));
        assert_eq!(finalizers().patch(&ObjectMeta::default(), &[]), None);
    }
}
