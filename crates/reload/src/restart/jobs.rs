//! Restarts batch workloads. A Job is replaced, because its template is immutable. A CronJob is run once.

use fairlead_runtime::{Context, Error, View, names::fingerprint};
use kube::{
    Api,
    api::{DeleteParams, PostParams, Preconditions},
    core::DynamicObject,
};
use serde_json::{Value, json};

use super::{marks, record::Intent};
use crate::{COMPONENT, WorkloadKind, workload::WorkloadId};

/// The labels that the API server derives from a Job's identity.
const GENERATED_LABELS: [&str; 4] =
    ["controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name"];
/// How much of a CronJob's name its extra Job keeps. With a dash and a fingerprint, the name must fit in a label.
const MAX_STEM_BYTES: usize = 46;

async fn fetch(
    kind: WorkloadKind,
    namespace: &str,
    name: &str,
    context: &Context<WorkloadId>,
) -> Result<Option<Value>, Error> {
    context.cluster().fetch(&View::<Value>::of(kind.resource()), Some(namespace), name).await
}

/// The workload as it is stored, if it is still the one that the decision was about.
async fn manifest(id: &WorkloadId, uid: &str, context: &Context<WorkloadId>) -> Result<Value, Error> {
    let stored = fetch(id.kind, &id.namespace, &id.name, context).await?;
    let is_same = |stored: &Value| stored["metadata"]["uid"] == uid && stored["spec"]["suspend"] != true;
    stored.filter(is_same).ok_or_else(|| Error::Behind(id.to_string()))
}

fn jobs(id: &WorkloadId, context: &Context<WorkloadId>) -> Api<DynamicObject> {
    Api::namespaced_with(context.cluster().client(), &id.namespace, &WorkloadKind::Job.resource())
}

async fn create(
    job: &Value,
    id: &WorkloadId,
    dry_run: bool,
    context: &Context<WorkloadId>,
) -> Result<String, Error> {
    let job = serde_json::from_value(job.clone())
        .map_err(|_| Error::Invalid("the Job to create is damaged".into()))?;
    let created = jobs(id, context)
        .create(&PostParams { field_manager: Some(COMPONENT.into()), dry_run }, &job)
        .await?;
    Ok(created.metadata.uid.unwrap_or_default())
}

/// The name of a CronJob's extra Job. It is the same for every attempt at one restart.
fn run_name(id: &WorkloadId, uid: &str, intent: &Intent) -> String {
    let stem = id.name[..id.name.floor_char_boundary(MAX_STEM_BYTES)].trim_end_matches('.');
    format!("{stem}-{}", fingerprint(&[uid, &intent.at.to_string()]))
}

pub(super) async fn has_run(
    id: &WorkloadId,
    uid: &str,
    intent: &Intent,
    context: &Context<WorkloadId>,
) -> Result<bool, Error> {
    Ok(fetch(WorkloadKind::Job, &id.namespace, &run_name(id, uid, intent), context).await?.is_some())
}

/// Creates a Job from a CronJob, as `kubectl create job --from` does.
pub(super) async fn run(
    id: &WorkloadId,
    uid: &str,
    intent: &Intent,
    context: &Context<WorkloadId>,
) -> Result<(), Error> {
    let mut job = manifest(id, uid, context).await?["spec"]["jobTemplate"].take();
    let owner = json!({ "apiVersion": "batch/v1", "kind": "CronJob", "name": id.name, "uid": uid, "controller": true });
    let mut metadata = json!({
        "name": run_name(id, uid, intent), "ownerReferences": [owner],
        "labels": job["metadata"]["labels"], "annotations": job["metadata"]["annotations"],
    });
    metadata["annotations"]["cronjob.kubernetes.io/instantiate"] = "manual".into();
    marks::apply(&intent.marks, &mut job["spec"]["template"]);
    let job = json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": job["spec"] });
    match create(&job, id, false, context).await {
        Err(error) if !error.is_already_exists() => Err(error),
        _ => Ok(()),
    }
}

/// Builds the replacement Job and checks it with a dry run, so that a Job is not deleted for one that would be refused.
pub(super) async fn build_replacement(
    id: &WorkloadId,
    uid: &str,
    intent: &Intent,
    context: &Context<WorkloadId>,
) -> Result<Value, Error> {
    let mut old = manifest(id, uid, context).await?;
    let kept = ["name", "labels", "annotations", "ownerReferences"]
        .map(|field| (field.to_owned(), old["metadata"][field].take()));
    let mut job = json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": Value::from_iter(kept), "spec": old["spec"] });
    if job["spec"]["manualSelector"] != true {
        job["spec"]["selector"] = Value::Null;
        for place in ["/metadata/labels", "/spec/template/metadata/labels"] {
            if let Some(labels) = job.pointer_mut(place).and_then(Value::as_object_mut) {
                labels.retain(|key, _| !GENERATED_LABELS.contains(&key.as_str()));
            }
        }
    }
    marks::apply(&intent.marks, &mut job["spec"]["template"]);
    match create(&job, id, true, context).await {
        // The old Job holds the name and its share of a quota.
        Err(error) if !error.is_already_exists() && !error.to_string().contains("exceeded quota") => {
            Err(error)
        }
        _ => Ok(job),
    }
}

pub(super) async fn delete(id: &WorkloadId, uid: &str, context: &Context<WorkloadId>) -> Result<(), Error> {
    let params = DeleteParams::background()
        .preconditions(Preconditions { uid: Some(uid.to_owned()), resource_version: None });
    Ok(jobs(id, context).delete(&id.name, &params).await.map(drop)?)
}

/// Creates a deleted Job's replacement if it is missing, and returns the replacement's UID. `None` if the Job was
/// not deleted.
pub(super) async fn ensure_replacement(
    id: &WorkloadId,
    uid: &str,
    replacement: &Value,
    context: &Context<WorkloadId>,
) -> Result<Option<String>, Error> {
    let Some(stored) = fetch(WorkloadKind::Job, &id.namespace, &id.name, context).await? else {
        return match create(replacement, id, false, context).await {
            // The namespace was deleted too.
            Err(error) if error.is_not_found() => Ok(Some(String::new())),
            created => created.map(Some),
        };
    };
    match stored["metadata"]["uid"].as_str() {
        Some(other) if other != uid => Ok(Some(other.to_owned())),
        _ if stored["metadata"]["deletionTimestamp"].is_null() => Ok(None),
        _ => Err(Error::Behind(id.to_string())),
    }
}
