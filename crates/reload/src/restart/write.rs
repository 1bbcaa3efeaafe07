//! The writes of a restart, and finding out how far an interrupted one got.

use fairlead_api::stakater;
use fairlead_runtime::{Context, Error, Event, View};
use kube::{
    Api,
    api::{Patch, PatchParams},
    core::DynamicObject,
};
use serde_json::{Value, json};

use super::{
    Reconciler, Record,
    decide::{Pause, Write},
    jobs,
    marks::{self, Mark},
};
use crate::{
    COMPONENT, WorkloadKind, annotations,
    ledger::Entry,
    workload::{self, Workload, WorkloadId},
};

impl Reconciler {
    /// `resource_version` is that of the copy of the workload that the decision was based on.
    pub(super) async fn perform(
        &self,
        write: Write,
        workload: &Workload,
        resource_version: Option<String>,
        entry: &mut Entry<Record>,
        mut record: Record,
        context: &Context<WorkloadId>,
    ) -> Result<(), Error> {
        let id = &workload.id;
        let uid = &workload.uid;
        let patch = patch(&write, workload, resource_version);
        let Some(mut intent) = write.restart else {
            send_patch(id, patch, context).await?;
            return self.ledger.write(entry, &record, context).await;
        };
        if id.kind == WorkloadKind::Job {
            intent.job = Some(jobs::build_replacement(id, uid, &intent, context).await?);
        }
        record.intent = Some(intent.clone());
        self.ledger.write(entry, &record, context).await?;
        match id.kind {
            WorkloadKind::CronJob => jobs::run(id, uid, &intent, context).await?,
            // Once the Job is deleted, `recover` creates its replacement, as it would after a crash.
            WorkloadKind::Job => {
                if let Err(error) = jobs::delete(id, uid, context).await {
                    // The Job was not deleted. Drop the intent, or the Job would be recreated when someone else deletes
                    // it.
                    if !error.is_transient() {
                        self.ledger.write(entry, &Record { intent: None, ..record }, context).await?;
                    }
                    return Err(error);
                }
                return self.recover(id, entry, context).await.map(drop);
            }
            kind if kind.is_built_in() => send_patch(id, patch, context).await?,
            _ => send_patch(id, custom_kind_patch(workload, &intent.marks, context).await?, context).await?,
        }
        self.finish(id, entry, record, context).await
    }

    /// Returns whether the entry's intended restart was already made. Asks the API server, because a cache may be
    /// behind.
    pub(super) async fn recover(
        &self,
        id: &WorkloadId,
        entry: &mut Entry<Record>,
        context: &Context<WorkloadId>,
    ) -> Result<bool, Error> {
        let Some(intent) = &entry.record.intent else {
            return Ok(false);
        };
        let mut record = entry.record.clone();
        let is_made = match (&intent.job, id.kind) {
            (Some(job), _) => match jobs::ensure_replacement(id, &record.uid, job, context).await? {
                Some(replacement_uid) => {
                    record.uid = replacement_uid;
                    true
                }
                None => false,
            },
            (None, WorkloadKind::CronJob) => jobs::has_run(id, &record.uid, intent, context).await?,
            (None, kind) => {
                let stored =
                    context.cluster().fetch(&workload::view(kind), Some(&id.namespace), &id.name).await?;
                stored.flatten().is_some_and(|stored| {
                    stored.uid == record.uid && intent.marks.iter().all(|mark| mark.is_on(&stored))
                })
            }
        };
        if is_made {
            self.finish(id, entry, record, context).await?;
        }
        Ok(is_made)
    }

    async fn finish(
        &self,
        id: &WorkloadId,
        entry: &mut Entry<Record>,
        mut record: Record,
        context: &Context<WorkloadId>,
    ) -> Result<(), Error> {
        let changed = record.intent.iter().flat_map(|intent| intent.changes.keys());
        let changed = Vec::from_iter(changed.map(ToString::to_string)).join(", ");
        record.complete_intent();
        self.ledger.write(entry, &record, context).await?;
        self.restarts.inc();
        tracing::info!(workload = %id, changed, "reloaded");
        let event = Event::normal("Reloaded", format!("Reloaded for a change of {changed}"));
        context.record_on(id.reference(&record.uid), &event).await;
        Ok(())
    }
}

/// The patch names only our own fields, so other writers cause no conflict. The UID makes it fail on a recreated
/// workload.
pub(super) fn patch(write: &Write, workload: &Workload, resource_version: Option<String>) -> Value {
    let mut patch = json!({ "metadata": { "uid": workload.uid } });
    if let Some(intent) = &write.restart {
        patch["spec"]["template"] = marks::patch(&intent.marks, workload);
    }
    if let Some(pause) = write.pause {
        let since = if let Pause::Begin(since) = pause { Some(format!("{since:.0}")) } else { None };
        patch["spec"]["paused"] = json!(since.is_some().then_some(true));
        patch["metadata"]["annotations"][annotations::name(stakater::PAUSED_AT)] = json!(since);
        // Someone else's pause must not be taken for ours.
        patch["metadata"]["resourceVersion"] = json!(resource_version);
    }
    patch
}

/// The patch for a kind that is not built in. A merge patch replaces the whole list of containers, so it is made from
/// the stored copy, and carries its resourceVersion.
async fn custom_kind_patch(
    workload: &Workload,
    marks: &[Mark],
    context: &Context<WorkloadId>,
) -> Result<Value, Error> {
    let Workload { id, uid, .. } = workload;
    if let [Mark::RestartAt(time)] = marks {
        return Ok(json!({ "metadata": { "uid": uid }, "spec": { "restartAt": time } }));
    }
    let whole = View::<Value>::of(id.kind.resource());
    let stored = context.cluster().fetch(&whole, Some(&id.namespace), &id.name).await?;
    let stored = stored.filter(|stored| stored["spec"]["template"]["spec"].is_object());
    let stored = stored.ok_or_else(|| Error::Behind(id.to_string()))?;
    let mut template = stored["spec"]["template"].clone();
    marks::apply(marks, &mut template);
    let metadata = json!({ "uid": uid, "resourceVersion": stored["metadata"]["resourceVersion"] });
    Ok(json!({ "metadata": metadata, "spec": { "template": template } }))
}

async fn send_patch(id: &WorkloadId, patch: Value, context: &Context<WorkloadId>) -> Result<(), Error> {
    let workloads =
        Api::<DynamicObject>::namespaced_with(context.cluster().client(), &id.namespace, &id.kind.resource());
    let params = PatchParams { field_manager: Some(COMPONENT.into()), ..PatchParams::default() };
    let patch = if id.kind.is_built_in() { Patch::Strategic(patch) } else { Patch::Merge(patch) };
    Ok(workloads.patch(&id.name, &params, &patch).await.map(drop)?)
}
