//! What an Application reports.
//!
//! An Application has no `observedGeneration`, and each write of its status advances its generation. So only the
//! sources that Argo CD last compared and synced show whether the status is about the present spec.

use fairlead_health::{Deployer, Item, Progress, is_transient};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::GroupVersionKind;
use serde::Deserialize;
use serde_json::{Value, json};

/// An annotation with the start of the last sync before Fairlead's write. How that sync ended says nothing about the
/// write.
pub(super) const SYNC_BEFORE: &str = "fairlead.dev/sync-before";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Report {
    metadata: ObjectMeta,
    spec: Spec,
    /// A sync that is asked for or running.
    operation: Option<Value>,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    #[serde(flatten)]
    sources: Sources,
    destination: Value,
    sync_policy: SyncPolicy,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sources {
    source: Value,
    sources: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SyncPolicy {
    automated: Option<Value>,
    sync_options: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    sync: Comparison,
    health: Health,
    conditions: Vec<Condition>,
    operation_state: Option<Operation>,
    reconciled_at: Option<Timestamp>,
    resources: Vec<Resource>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Comparison {
    status: String,
    compared_to: Spec,
    revision: Option<String>,
    revisions: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Health {
    status: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Operation {
    phase: String,
    message: String,
    retry_count: u32,
    started_at: String,
    finished_at: Option<Timestamp>,
    sync_result: Option<Sources>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resource {
    group: String,
    version: String,
    kind: String,
    namespace: String,
    name: String,
    status: String,
    hook: bool,
    requires_pruning: bool,
}

impl Sources {
    fn normalized(&self) -> Value {
        without_empty(&if self.sources.is_empty() { json!([self.source]) } else { json!(self.sources) })
    }
}

/// Argo CD leaves empty and false fields out of the copies of the spec in its status.
fn without_empty(value: &Value) -> Value {
    let is_empty =
        |value: &Value| [json!(null), json!(false), json!(""), json!([]), json!({})].contains(value);
    match value {
        Value::Array(items) => items.iter().map(without_empty).collect(),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(name, field)| (name.clone(), without_empty(field)));
            fields.filter(|(_, field)| !is_empty(field)).collect()
        }
        other => other.clone(),
    }
}

impl Report {
    /// An Application that cannot be decoded counts as not compared.
    pub(super) fn new(object: &Value) -> Self {
        Self::deserialize(object).unwrap_or_default()
    }

    fn is_compared(&self) -> bool {
        let compared = &self.status.sync.compared_to;
        !self.status.sync.status.is_empty()
            && compared.sources.normalized() == self.spec.sources.normalized()
            && without_empty(&compared.destination) == without_empty(&self.spec.destination)
    }

    fn is_automated(&self) -> bool {
        self.spec.sync_policy.automated.as_ref().is_some_and(|automated| automated["enabled"] != false)
    }

    fn is_out_of_sync(&self) -> bool {
        self.is_compared() && self.sync_status() == "OutOfSync"
    }

    /// A resource that only waits to be pruned is no part of the present sources, and no sync of Fairlead's removes it.
    fn sync_status(&self) -> &str {
        let differing =
            Vec::from_iter(self.status.resources.iter().filter(|resource| resource.status == "OutOfSync"));
        let needs_only_pruning =
            !differing.is_empty() && differing.iter().all(|resource| resource.requires_pruning);
        if needs_only_pruning && self.status.sync.status == "OutOfSync" {
            "Synced"
        } else {
            &self.status.sync.status
        }
    }

    fn is_syncing(&self) -> bool {
        let mut phases = self.status.operation_state.iter().map(|sync| &*sync.phase);
        self.operation.is_some() || phases.any(|phase| ["Running", "Terminating"].contains(&phase))
    }

    /// The latest sync, if it used the present sources. A sync that failed before it recorded any sources counts too.
    fn matching_sync(&self) -> Option<&Operation> {
        let matches = |result: &Sources| result.normalized() == self.spec.sources.normalized();
        self.status.operation_state.as_ref().filter(|sync| sync.sync_result.as_ref().is_none_or(matches))
    }

    /// The [`matching_sync`](Self::matching_sync), if it began after Fairlead's write.
    fn own_sync(&self) -> Option<&Operation> {
        let before = self.metadata.annotations.as_ref().and_then(|all| all.get(SYNC_BEFORE));
        self.matching_sync().filter(|sync| Some(&sync.started_at) != before)
    }

    pub(super) fn has_unsynced_manual_changes(&self) -> bool {
        self.is_out_of_sync() && !self.is_automated()
    }

    pub(super) fn deployer(&self, object: &Value) -> Deployer {
        let item = |resource: &Resource| Item {
            kind: GroupVersionKind::gvk(&resource.group, &resource.version, &resource.kind),
            namespace: resource.namespace.clone(),
            name: resource.name.clone(),
        };
        let resources =
            self.status.resources.iter().filter(|resource| !resource.hook && !resource.requires_pruning);
        Deployer {
            attempt: self.spec.sources.normalized().to_string(),
            progress: self.progress(),
            items: resources.map(item).collect(),
            ..Deployer::new(object)
        }
    }

    fn progress(&self) -> Progress {
        let error = |name: &str| self.status.conditions.iter().find(|condition| condition.r#type == name);
        let error = error("InvalidSpecError").or(error("ComparisonError").filter(|_| self.is_compared()));
        if let Some(Condition { r#type, message }) = error {
            let why = format!("{type}: {message}");
            return if is_transient(message) { Progress::AwaitingRetry(why) } else { Progress::Failing(why) };
        }
        if !self.is_compared() {
            return Progress::Pending("Argo CD has not compared its present spec".into());
        }
        match (self.own_sync(), self.sync_status()) {
            (Some(sync), _) if self.is_syncing() => sync.progress(),
            (None, _) if self.is_syncing() => Progress::Pending("it waits for a sync".into()),
            (Some(sync), _) if sync.phase != "Succeeded" => {
                Progress::Stalled(format!("its sync has failed: {}", sync.message))
            }
            (Some(sync), _) if self.status.reconciled_at < sync.finished_at => {
                Progress::CheckingHealth("Argo CD has not looked at it since its sync".into())
            }
            (_, "Synced") => self.health(),
            (Some(_), state) => Progress::CheckingHealth(format!("it is still {state} after its sync")),
            (None, state) => Progress::Pending(format!("it is {state}")),
        }
    }

    fn health(&self) -> Progress {
        let why = format!("Argo CD finds it {}", self.status.health.status);
        match &*self.status.health.status {
            "Healthy" => Progress::Done,
            "Degraded" => Progress::Failing(why),
            "Progressing" | "Missing" => Progress::CheckingHealth(why),
            _ => Progress::AwaitingRetry(why),
        }
    }

    /// Ends a sync of the release that a revert would wait for, or asks for a sync that Argo CD would not begin.
    pub(super) fn sync_patch(&self, is_revert: bool) -> Option<Value> {
        if self.is_syncing() {
            let is_running = self.status.operation_state.as_ref().is_some_and(|sync| sync.phase == "Running");
            let terminate = json!({ "status": { "operationState": { "phase": "Terminating" } } });
            return (is_revert && is_running && self.matching_sync().is_none()).then_some(terminate);
        }
        // An automated sync is never repeated for the same sources.
        let follows_by_itself = self.is_automated() && self.matching_sync().is_none();
        let Comparison { revision, revisions, .. } = &self.status.sync;
        let options = &self.spec.sync_policy.sync_options;
        // Without its sources, a sync that begins late would be reported as one of a later spec.
        let Sources { source, sources } = &self.spec.sources;
        let source = Some(source).filter(|_| sources.is_empty());
        let sync = json!({
            "revision": revision, "revisions": revisions, "source": source, "sources": sources, "syncOptions": options,
        });
        (self.is_out_of_sync() && self.own_sync().is_none() && !follows_by_itself).then(|| {
            json!({
                "operation": { "initiatedBy": { "username": "fairlead" }, "sync": sync },
                "status": { "operationState": null },
            })
        })
    }
}

impl Operation {
    /// The progress of a sync that is under way.
    fn progress(&self) -> Progress {
        let why = format!("it is being synced: {}", self.message);
        if self.message.contains("blocked by sync window") {
            Progress::AwaitingRetry(why)
        } else if self.retry_count > 0 && !is_transient(&self.message) {
            Progress::Failing(why)
        } else {
            Progress::CheckingHealth(why)
        }
    }
}
