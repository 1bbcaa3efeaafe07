//! Clears what would keep a rollback waiting once its value is written.
//!
//! A StatefulSet replaces no Pod that is not ready. Flux applies nothing new while it waits for the health of what it
//! applied last, which by default lasts almost a Kustomization's whole interval, or five minutes for a HelmRelease.

use fairlead_health::{Deployed, Item, Observed, Pods, Progress, Snapshot, Workload};
use fairlead_runtime::{Error, names::fingerprint};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api,
    api::{DeleteParams, Patch, PatchParams, Preconditions},
};
use serde_json::{Value, json};

use super::{
    Connection,
    field::Object,
    snapshot::{Read, kustomizations},
    unused::mentions,
};
use crate::{COMPONENT, kinds::text, tags::split_digest};

const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
/// Flux takes over the fields of every manager whose name begins with `kubectl`, so Fairlead keeps no field.
const UNDO_MANAGER: &str = "kubectl-fairlead-undo";
/// How many workloads' revisions are stored for a cluster. Flux's wait for any others is not ended.
const STORED_REVISIONS: usize = 16;

/// What the baseline keeps of the workloads that a deployer waits for.
pub(super) fn revisions(snapshot: &Snapshot) -> Vec<String> {
    let inventories = snapshot.inventories().iter().filter(|inventory| inventory.kustomization.checks_health);
    let revision = |(_, observed): &(_, Observed)| match observed {
        Observed::Workload(workload, Ok(pods)) => Some(revision_id(workload, workload.revision_name(pods)?)),
        _ => None,
    };
    let deployed = snapshot.deployers().iter().flat_map(|deployed| &deployed.objects);
    inventories
        .flat_map(|inventory| &inventory.objects)
        .chain(deployed)
        .filter_map(revision)
        .take(STORED_REVISIONS)
        .collect()
}

/// Short, since a run stores several for each cluster.
fn revision_id(workload: &Workload, revision: &str) -> String {
    fingerprint(&[&workload.uid, revision]).chars().take(8).collect()
}

impl Connection<'_> {
    /// Flux would look again by itself at its next retry, so a refusal only costs time.
    pub(super) async fn annotate_kustomizations(&self, snapshot: &Snapshot) {
        for inventory in snapshot.inventories() {
            let Some(failed_at) = inventory.outdated_failure() else { continue };
            // Flux acts on a change of the value, so each failure gets one request.
            let patch = Patch::Merge(json!({ "metadata": { "annotations": { REQUESTED_AT: failed_at } } }));
            let params = PatchParams { field_manager: Some(COMPONENT.into()), ..PatchParams::default() };
            let name = &inventory.kustomization.name;
            let api = self.api(&kustomizations(), &inventory.kustomization.namespace);
            if let Err(error) = api.patch(name, &params, &patch).await {
                tracing::debug!(name, %error, "could not ask Flux to reconcile");
            }
        }
    }

    pub(super) async fn clear_obstacles(&self, object: &Object, read: &Read) -> Result<(), Error> {
        if let Snapshot::Workload(Observed::Workload(workload, Ok(pods))) = &read.snapshot {
            self.delete_stuck_pods(workload, pods).await?;
        }
        let source = object.fields.first().filter(|_| matches!(read.snapshot, Snapshot::Repository(..)));
        let source_tag = source.map(|field| &*field.content);
        for inventory in read.snapshot.inventories() {
            let is_applied = inventory.kustomization.has_applied(source_tag);
            let is_waiting = inventory.kustomization.awaits_earlier_release(source_tag);
            self.clear_workloads(object, read, &inventory.objects, |_| is_applied, is_waiting).await?;
        }
        for Deployed { deployer, objects } in read.snapshot.deployers() {
            let is_applied = |workload: &Value| match deployer.progress {
                Progress::Done => true,
                Progress::CheckingHealth(_) | Progress::Failing(_) => !self.has_release(workload),
                _ => false,
            };
            self.clear_workloads(object, read, objects, is_applied, deployer.awaits_earlier_release).await?;
        }
        Ok(())
    }

    /// `is_waiting` says whether the deployer still waits for the release that is being reverted.
    async fn clear_workloads(
        &self,
        object: &Object,
        read: &Read,
        objects: &[(Item, Observed)],
        is_applied: impl Fn(&Value) -> bool,
        is_waiting: bool,
    ) -> Result<(), Error> {
        // A template without the field's value was changed by a commit, which the rollback does not undo.
        let changes_everything = object.fields.iter().any(|field| !field.target.is_free_form());
        for (item, observed) in objects {
            let Observed::Workload(workload, Ok(pods)) = observed else { continue };
            let Some((_, json)) = read.applied.iter().find(|(other, _)| other == item) else { continue };
            let is_restored =
                workload.revision_name(pods).is_some_and(|name| self.was_before(workload, name));
            // Until the template is restored, the Pods of another revision are the good ones.
            if is_applied(json) || is_restored {
                self.delete_stuck_pods(workload, pods).await?;
            } else if is_waiting
                && workload.is_rolling_out()
                && (changes_everything || self.has_release(json))
            {
                self.restore_template(workload, json).await?;
            }
        }
        Ok(())
    }

    fn has_release(&self, workload: &Value) -> bool {
        mentions(&workload["spec"]["template"], split_digest(&self.task.release).0)
    }

    async fn delete_stuck_pods(&self, workload: &Workload, listed: &Pods) -> Result<(), Error> {
        let pods = Api::<Pod>::namespaced(self.context.cluster().client(), &workload.namespace);
        for pod in workload.stuck_pods(listed, self.task.policy.grace, Timestamp::now()) {
            // Its replacement has the same name.
            let preconditions = Some(Preconditions { uid: Some(pod.uid.clone()), resource_version: None });
            pods.delete(&pod.name, &DeleteParams { preconditions, ..DeleteParams::default() }).await?;
            tracing::info!(
                namespace = workload.namespace,
                pod = pod.name,
                "deleted a Pod that held up a rollback"
            );
        }
        Ok(())
    }

    pub(super) fn was_before(&self, workload: &Workload, revision: &str) -> bool {
        self.task.baseline.revisions.contains(&revision_id(workload, revision))
    }

    /// Gives a workload the very template that it had before the release.
    async fn restore_template(&self, workload: &Workload, object: &Value) -> Result<(), Error> {
        let listed: Vec<Value> = self.revisions(workload).await?;
        let earlier =
            listed.iter().find(|revision| self.was_before(workload, text(&revision["metadata"]["name"])));
        let Some(template) = earlier.and_then(template_of) else { return Ok(()) };
        let patch = json!({
            "metadata": { "resourceVersion": object["metadata"]["resourceVersion"] },
            "spec": { "template": template },
        });
        let params = PatchParams { field_manager: Some(UNDO_MANAGER.into()), ..PatchParams::default() };
        let workloads = self.api(&workload.kind.resource(), &workload.namespace);
        workloads.patch(&workload.name, &params, &Patch::Strategic(patch)).await?;
        tracing::info!(
            namespace = workload.namespace,
            name = workload.name,
            "restored a template that Flux waited for"
        );
        Ok(())
    }
}

/// The Pod template of a ReplicaSet or a ControllerRevision, as a strategic merge patch that replaces another.
fn template_of(revision: &Value) -> Option<Value> {
    let found = revision.pointer("/spec/template").or_else(|| revision.pointer("/data/spec/template"));
    let mut template = found?.clone();
    template.as_object_mut()?.insert("$patch".into(), "replace".into());
    if let Some(labels) = template.pointer_mut("/metadata/labels").and_then(Value::as_object_mut) {
        labels.remove("pod-template-hash");
    }
    Some(template)
}
