//! The reasons to refuse a write that the API server would accept. No I/O.

use std::collections::BTreeSet;

use fairlead_api::fleet::{Hold, Reason, Targets};

use super::{
    desired::{Desired, fields},
    field::{Field, Object},
};
use crate::{
    step::{ClusterTask, MAX_VALUE_BYTES},
    tags,
};

/// The record stores each field's earlier content for each cluster, so the number of fields is limited.
const MAX_FIELDS: usize = 50;

/// Why the record could not hold these objects' fields.
pub(super) fn for_size(objects: &[Object]) -> Option<String> {
    let count = fields(objects).count();
    (count > MAX_FIELDS).then(|| {
        format!(
            "the targets come to {count} containers, and the limit is {MAX_FIELDS}; split the FleetRollout"
        )
    })
}

/// Why the spec does not allow what this field holds to be replaced.
pub(super) fn for_write(
    task: &ClusterTask,
    desired: &Desired<'_>,
    object: &Object,
    field: &Field,
) -> Option<Hold> {
    desired.change(field)?;
    let what = &object.description;
    let value = desired.value_of(field);
    if field.reference().unwrap_or(&field.content).len() > MAX_VALUE_BYTES {
        let message = format!(
            "{what} has over {MAX_VALUE_BYTES} bytes in the field, which is no tag and could not be put back; shorten it, or \
             correct the target"
        );
        return Some(Hold::new(Reason::Refused, message));
    }
    if !task.may_downgrade && !task.rejected.contains(&value) && tags::is_newer(&value, &task.value) {
        let message = format!(
            "{what} runs {value}, which is newer than {}, and a source takes no cluster backwards; publish a newer \
             tag, or name this one in spec.release.version",
            task.value
        );
        return Some(Hold::new(Reason::Downgrade, message));
    }
    for_managers(object, field, &task.taken_over)
}

/// The hold for a field that Flux, Argo CD or Helm would put back.
pub(super) fn for_managers(object: &Object, field: &Field, taken_over: &Targets) -> Option<Hold> {
    let by_manager =
        || field.managers.iter().find_map(|manager| Some((manager.clone(), remedy_for(manager, object)?)));
    let (manager, remedy) = object.kind().competing_manager(&object.json).or_else(by_manager)?;
    let message = format!(
        "{manager} manages the field of {}, and would put it back; {remedy}, then set the target's takeOver: true",
        object.description
    );
    (!taken_over.has(&field.target)).then(|| Hold::new(Reason::FieldManaged, message))
}

/// Why the digest that the release names or asks for cannot be written.
pub(super) fn for_digest(release: &str, pins_all: bool, objects: &[Object]) -> Option<String> {
    let is_named = tags::split_digest(release).1.is_some();
    let repositories: BTreeSet<&str> =
        fields(objects).filter_map(|field| field.image.as_ref()?.repository.as_deref()).collect();
    if (is_named || pins_all) && fields(objects).all(|field| field.image.is_none()) {
        Some(
            "no target has a field that can hold a digest; release a tag alone, without pinDigest".to_owned(),
        )
    } else if is_named && repositories.len() > 1 {
        let repositories = Vec::from_iter(repositories).join(" and ");
        Some(format!("one digest cannot be that of {repositories}; release a tag alone, with pinDigest"))
    } else {
        None
    }
}

/// Why the write would not take effect, by the `result` of a dry run.
pub(super) fn for_dry_run(desired: &Desired<'_>, result: &Object) -> Option<String> {
    let field = result.fields.iter().find(|field| desired.change(field).is_some())?;
    Some(match &*field.content {
        "" => format!("{} does not keep that field; correct the target's path", result.description),
        other => format!(
            "{} has an admission webhook that turns the new value into {other:?}; exempt it",
            result.description
        ),
    })
}

/// How to stop a tool that applies its own copy of the object from putting the field back. `None` for other managers.
fn remedy_for(manager: &str, object: &Object) -> Option<&'static str> {
    let is_workload = object.fields.iter().any(|field| field.target.container.is_some());
    match manager {
        "kustomize-controller" if is_workload => Some(
            "target a variable of the Kustomization instead, or list the field in its spec.ignore (Flux 2.9)",
        ),
        "kustomize-controller" => {
            Some("leave the field out of Git, or list it in the Kustomization's spec.ignore (Flux 2.9)")
        }
        "helm-controller" => Some(
            "target the HelmRelease instead, or keep its upgrades and drift correction from resetting it",
        ),
        "helm" => Some("keep Helm's upgrades from resetting it"),
        // That is a person's edit in Argo CD's web page.
        "argocd-server" => None,
        _ if manager.starts_with("argocd") => {
            Some("list the field in the Application's ignoreDifferences, with RespectIgnoreDifferences=true")
        }
        _ => None,
    }
}
