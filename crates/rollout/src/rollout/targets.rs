//! The fields of Flux objects that Rollouts set.

use std::sync::LazyLock;

use fairlead_api::kuberik::keys;
use fairlead_flux::{Kind, KustomizationSpec, Object, OciRepositorySpec};
use fairlead_runtime::{Cluster, Error, Index, View};
use kube::{
    Api,
    api::{DynamicObject, Patch, PatchParams},
    core::ObjectMeta,
};
use serde_json::{Value, json};

use crate::{COMPONENT, names::qualified};

/// An OCIRepository's tag, or one variable of a Kustomization.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Target {
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) uid: String,
    /// `None` for an OCIRepository.
    pub(super) variable: Option<String>,
    pub(super) rollout: String,
    pub(super) value: Option<String>,
    /// The field that Flux prefers to the tag, if one is set.
    pub(super) outranked_by: Option<&'static str>,
}

impl Target {
    fn new(metadata: &ObjectMeta, rollout: &str, variable: Option<&str>, value: Option<&String>) -> Self {
        let text = |field: &Option<String>| field.clone().unwrap_or_default();
        Self {
            namespace: text(&metadata.namespace),
            name: text(&metadata.name),
            uid: text(&metadata.uid),
            variable: variable.map(str::to_owned),
            rollout: rollout.to_owned(),
            value: value.cloned(),
            outranked_by: None,
        }
    }

    fn kind(&self) -> Kind {
        if self.variable.is_some() { Kind::Kustomization } else { Kind::OciRepository }
    }

    fn path(&self) -> Vec<&str> {
        self.variable
            .as_ref()
            .map_or(vec!["spec", "ref", "tag"], |name| vec!["spec", "postBuild", "substitute", name])
    }

    /// The field manager that last set the field.
    pub(super) async fn manager(&self, cluster: &Cluster) -> Option<String> {
        let object: Value =
            cluster.fetch(&self.kind().view(), Some(&self.namespace), &self.name).await.ok()??;
        let owns_field = |entry: &&Value| {
            let fields = self
                .path()
                .into_iter()
                .try_fold(&entry["fieldsV1"], |fields, part| fields.get(format!("f:{part}")));
            fields.is_some() && entry["manager"] != COMPONENT
        };
        let entry = object["metadata"]["managedFields"].as_array()?.iter().find(owns_field)?;
        Some(entry["manager"].as_str()?.to_owned())
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of {} {}", self.path().join("."), self.kind().resource().kind, self.name)
    }
}

/// The targets in each Flux object, OCIRepositories first. The views leave out status, so Flux's status updates
/// wake no Rollout.
pub(super) static TARGETS: LazyLock<[View<Vec<Target>>; 2]> = LazyLock::new(|| {
    let tag = |Object { metadata, spec, .. }: Object<OciRepositorySpec>| {
        let outranking = [("spec.ref.digest", &spec.r#ref.digest), ("spec.ref.semver", &spec.r#ref.semver)];
        let outranked_by =
            outranking.into_iter().find(|(_, value)| !value.is_empty()).map(|(field, _)| field);
        let rollout = metadata.annotations.as_ref().and_then(|annotations| annotations.get(keys::ROLLOUT));
        let target = rollout.map(|rollout| Target::new(&metadata, rollout, None, spec.r#ref.tag.as_ref()));
        target.map(|target| Target { outranked_by, ..target }).into_iter().collect()
    };
    let variables = |Object { metadata, spec, .. }: Object<KustomizationSpec>| {
        let target = |(key, rollout): (&String, &String)| {
            let variable = keys::substituted_variable(key)?;
            Some(Target::new(&metadata, rollout, Some(variable), spec.post_build.substitute.get(variable)))
        };
        metadata.annotations.iter().flatten().filter_map(target).collect()
    };
    [Kind::OciRepository.view().project(tag), Kind::Kustomization.view().project(variables)]
});

pub(super) static TARGETS_BY_ROLLOUT: Index<Vec<Target>> = Index::new(|targets| {
    targets.iter().map(|target| qualified(Some(&target.namespace), &target.rollout)).collect()
});

/// A tag, and the targets that lack it.
#[derive(Debug, PartialEq)]
pub(super) struct Writes {
    pub(super) tag: String,
    pub(super) targets: Vec<Target>,
}

impl Writes {
    /// Sends one merge patch per object, in order, and stops at the first failure.
    ///
    /// A merge patch touches only the keys it names. Server-side apply would drop the
    /// variables of other Rollouts, since all share one field manager.
    pub(super) async fn perform(&self, cluster: &Cluster) -> Result<(), String> {
        for fields in self.targets.chunk_by(|a, b| a.uid == b.uid) {
            let object = &fields[0];
            let mut patch = json!({ "metadata": { "uid": object.uid } });
            for field in fields {
                let leaf = field.path().into_iter().fold(&mut patch, |value, part| &mut value[part]);
                *leaf = self.tag.as_str().into();
            }
            let api = Api::<DynamicObject>::namespaced_with(
                cluster.client(),
                &object.namespace,
                &object.kind().resource(),
            );
            let params = PatchParams { field_manager: Some(COMPONENT.to_owned()), ..PatchParams::default() };
            match api.patch(&object.name, &params, &Patch::Merge(patch)).await.map_err(Error::from) {
                Err(error) if !error.is_not_found() => {
                    return Err(format!("Cannot set {object} to {}: {error}", self.tag));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
