//! Deployments, StatefulSets and DaemonSets, and which Pods have their present template.

use std::{collections::HashSet, time::Duration};

use fairlead_evaluate::{kstatus, labels::Selector};
use jiff::Timestamp;
use k8s_openapi::{
    api::apps::v1::{ControllerRevision, ReplicaSet},
    apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta},
};
use kube::core::{ApiResource, GroupVersionKind};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Health, between,
    object::{Condition, object_id},
    pod::{Pod, REVISION_HASH},
};

/// The label on the Pods and ReplicaSets of Deployments.
pub const TEMPLATE_HASH: &str = "pod-template-hash";
const ON_DELETE: &str = "OnDelete";
const DEPLOYMENT_REVISION: &str = "deployment.kubernetes.io/revision";

/// The kinds whose Pods are judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[expect(missing_docs, reason = "they are Kubernetes' own names")]
pub enum WorkloadKind {
    Deployment,
    StatefulSet,
    DaemonSet,
}

impl WorkloadKind {
    /// The workload kind with this API group and name, or `None` for any other kind.
    pub fn from_group_kind(group: &str, kind: &str) -> Option<Self> {
        match (group, kind) {
            ("apps", "Deployment") => Some(Self::Deployment),
            ("apps", "StatefulSet") => Some(Self::StatefulSet),
            ("apps", "DaemonSet") => Some(Self::DaemonSet),
            _ => None,
        }
    }

    /// The kind's API resource.
    pub fn resource(self) -> ApiResource {
        ApiResource::from_gvk(&GroupVersionKind::gvk("apps", "v1", &format!("{self:?}")))
    }

    /// The kind that holds this kind's earlier templates.
    pub fn revisions(self) -> ApiResource {
        match self {
            Self::Deployment => ApiResource::erase::<ReplicaSet>(&()),
            Self::StatefulSet | Self::DaemonSet => ApiResource::erase::<ControllerRevision>(&()),
        }
    }

    /// Whether the revisions must be listed to find the current Pods. A StatefulSet's status names its revision.
    pub fn needs_revisions(self) -> bool {
        self != Self::StatefulSet
    }
}

/// One observation of a workload, without its Pods.
#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    /// The workload's kind.
    pub kind: WorkloadKind,
    /// The workload's namespace.
    pub namespace: String,
    /// The workload's name.
    pub name: String,
    /// Selects the workload's Pods and revisions.
    pub selector: Selector,
    /// The desired number of Pods.
    pub desired: usize,
    /// The workload's UID.
    pub uid: String,
    /// Whether the controller has observed the present spec, and the workload is not being deleted.
    pub(crate) is_observed: bool,
    /// The kstatus verdict on the workload's own status.
    pub(crate) status: kstatus::Verdict,
    /// Why the controller cannot create Pods.
    pub(crate) replica_failure: Option<String>,
    /// Why the controller leaves Pods of an earlier template running.
    pub(crate) paused_reason: Option<&'static str>,
    /// How many Pods the controller updates by itself.
    pub(crate) updatable: usize,
    pub(crate) min_ready: Duration,
    /// Whether a Deployment counts Pods of an earlier template. A list of its ReplicaSets may lag behind that.
    pub(crate) counts_old_pods: bool,
    updated_replicas: usize,
    update_revision: String,
}

#[derive(Deserialize)]
struct Manifest {
    kind: WorkloadKind,
    metadata: ObjectMeta,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Option<usize>,
    selector: LabelSelector,
    paused: bool,
    min_ready_seconds: u64,
    update_strategy: UpdateStrategy,
}

impl Spec {
    fn paused_reason(&self) -> Option<&'static str> {
        if self.paused {
            Some("is paused; resume it")
        } else if self.update_strategy.r#type == ON_DELETE {
            Some("updates no Pod by itself; give it a rolling update")
        } else if self.update_strategy.rolling_update.partition > 0 {
            Some("has a partition, which keeps Pods on the old release; set it to 0")
        } else {
            None
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UpdateStrategy {
    r#type: String,
    rolling_update: RollingUpdate,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RollingUpdate {
    partition: usize,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: Option<i64>,
    replicas: usize,
    updated_replicas: usize,
    desired_number_scheduled: usize,
    update_revision: String,
    conditions: Vec<Condition>,
}

impl Workload {
    /// Decodes a workload. `None` if the object is not a Deployment, StatefulSet or DaemonSet.
    pub fn new(object: &Value) -> Option<Self> {
        let manifest = Manifest::deserialize(object).ok().filter(|_| object["apiVersion"] == "apps/v1");
        let Manifest { kind, metadata, spec, status } = manifest?;
        let desired = match kind {
            WorkloadKind::DaemonSet => status.desired_number_scheduled,
            _ => spec.replicas.unwrap_or(1),
        };
        let paused_reason = spec.paused_reason();
        let updatable = match spec.paused || spec.update_strategy.r#type == ON_DELETE {
            true => 0,
            false => desired.saturating_sub(spec.update_strategy.rolling_update.partition),
        };
        let failure =
            status.conditions.into_iter().find(|c| c.r#type == "ReplicaFailure" && c.status == "True");
        Some(Self {
            selector: Selector::new(&spec.selector).ok()?,
            is_observed: status.observed_generation == metadata.generation
                && metadata.deletion_timestamp.is_none(),
            status: kstatus::judge(object).ok()?,
            replica_failure: failure.map(|condition| condition.message),
            min_ready: Duration::from_secs(spec.min_ready_seconds),
            counts_old_pods: kind == WorkloadKind::Deployment && status.replicas > status.updated_replicas,
            updated_replicas: status.updated_replicas,
            update_revision: status.update_revision,
            namespace: metadata.namespace.unwrap_or_default(),
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid.unwrap_or_default(),
            kind,
            desired,
            paused_reason,
            updatable,
        })
    }

    /// Why a new template would not reach all of a workload's Pods, with the remedy. It reads only the spec.
    pub fn paused_reason_of(object: &Value) -> Option<&'static str> {
        Spec::deserialize(&object["spec"]).ok()?.paused_reason()
    }

    /// Its Pods that have neither ended nor are being deleted, of any template.
    pub fn active_pods<'a>(&'a self, listed: &'a Pods) -> Vec<&'a Pod> {
        let GroupedPods { current, old, .. } = self.group_pods(listed);
        [current, old].concat()
    }

    /// The `pod-template-hash` of a Deployment whose active Pods all have its latest template.
    pub fn sole_template_hash<'a>(&'a self, listed: &'a Pods) -> Option<&'a str> {
        let latest = self.owned_revisions(&listed.revisions).max_by_key(|revision| revision.number)?;
        let pods = self.active_pods(listed);
        (!pods.is_empty() && pods.iter().all(|pod| pod.owner == latest.uid)).then_some(&*latest.hash)
    }

    pub(crate) fn id(&self) -> String {
        object_id(&format!("{:?}", self.kind), &self.namespace, &self.name)
    }

    /// Whether its own status says that it has rolled out, and that every Pod is ready.
    pub(crate) fn is_complete(&self) -> bool {
        self.status.state(Timestamp::MIN) == kstatus::State::Current
    }

    /// Whether its controller has observed its present spec, and the rollout is not complete.
    pub fn is_rolling_out(&self) -> bool {
        self.is_observed && !self.is_complete()
    }

    /// The name of the ReplicaSet or ControllerRevision that has its present template.
    pub fn revision_name<'a>(&'a self, listed: &'a Pods) -> Option<&'a str> {
        let name = match self.kind {
            WorkloadKind::StatefulSet => &self.update_revision,
            _ => &self.owned_revisions(&listed.revisions).max_by_key(|revision| revision.number)?.name,
        };
        self.is_observed.then_some(name)
    }

    /// The failing Pods of an earlier revision. A StatefulSet waits for them to be ready before it replaces them.
    pub fn stuck_pods<'a>(&'a self, listed: &'a Pods, grace: Duration, now: Timestamp) -> Vec<&'a Pod> {
        self.stuck_among(&self.group_pods(listed).old, grace, now)
    }

    pub(crate) fn stuck_among<'a>(&self, old: &[&'a Pod], grace: Duration, now: Timestamp) -> Vec<&'a Pod> {
        if self.kind != WorkloadKind::StatefulSet || !self.is_observed || self.paused_reason.is_some() {
            return Vec::new();
        }
        let is_stuck = |pod: &&Pod| {
            let is_failing =
                pod.containers.iter().any(|container| container.is_down() || container.has_waiting_error());
            let is_overdue = pod.readiness_changed_at.is_some_and(|since| between(since, now) >= grace);
            !pod.is_ready && (is_failing || is_overdue || pod.unschedulable.is_some())
        };
        old.iter().copied().filter(is_stuck).collect()
    }

    fn owned_revisions<'a>(&self, revisions: &'a [Revision]) -> impl Iterator<Item = &'a Revision> {
        revisions.iter().filter(|revision| revision.owner == self.uid)
    }

    /// Groups its Pods by their template. Pods of other workloads with the same labels are left out.
    pub(crate) fn group_pods<'a>(&'a self, listed: &'a Pods) -> GroupedPods<'a> {
        let latest = self.owned_revisions(&listed.revisions).max_by_key(|revision| revision.number);
        let revision = match self.kind {
            _ if !self.is_observed => None,
            // With the Recreate strategy, the new ReplicaSet does not exist until the old Pods are gone.
            WorkloadKind::Deployment => latest.filter(|_| self.updated_replicas > 0).map(|set| &*set.uid),
            WorkloadKind::StatefulSet => Some(&*self.update_revision),
            WorkloadKind::DaemonSet => latest.map(|revision| &*revision.hash),
        };
        let replica_sets: HashSet<&str> =
            self.owned_revisions(&listed.revisions).map(|set| &*set.uid).collect();
        let mut grouped = GroupedPods {
            revision,
            current: Vec::new(),
            old: Vec::new(),
            evicted: Vec::new(),
            terminating: Vec::new(),
        };
        for pod in &listed.pods {
            let own_revision = match self.kind {
                WorkloadKind::Deployment if replica_sets.contains(&*pod.owner) => &pod.owner,
                _ if pod.owner == self.uid => &pod.revision_hash,
                _ => continue,
            };
            match (revision == Some(own_revision), pod.is_active) {
                (true, _) if pod.eviction.is_some() => grouped.evicted.push(pod),
                (true, true) => grouped.current.push(pod),
                (false, true) => grouped.old.push(pod),
                (_, false) => grouped.terminating.extend(pod.deletion_deadline.map(|_| pod)),
            }
        }
        grouped
    }
}

/// A ReplicaSet or a ControllerRevision.
#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    /// The revision's name.
    pub name: String,
    /// The revision's UID.
    pub uid: String,
    /// The UID of the revision's workload.
    pub owner: String,
    number: i64,
    hash: String,
}

/// What is read of a ReplicaSet or a ControllerRevision. Most of either is a Pod template, which is skipped.
#[derive(Clone, Debug, Deserialize)]
pub struct RevisionManifest {
    metadata: ObjectMeta,
    revision: Option<i64>,
}

impl Revision {
    /// `None` if the object has no controller or no number.
    pub fn new(RevisionManifest { metadata, revision }: RevisionManifest) -> Option<Self> {
        let annotated = || metadata.annotations.as_ref()?.get(DEPLOYMENT_REVISION)?.parse().ok();
        Some(Self {
            number: revision.or_else(annotated)?,
            owner: metadata.owner_references?.into_iter().find(|owner| owner.controller == Some(true))?.uid,
            hash: (metadata.labels)
                .and_then(|mut labels| labels.remove(REVISION_HASH).or(labels.remove(TEMPLATE_HASH)))
                .unwrap_or_default(),
            name: metadata.name?,
            uid: metadata.uid?,
        })
    }
}

/// The Pods and revisions that a workload's selector selects.
#[derive(Clone, Debug, Default)]
pub struct Pods {
    /// The revisions, if the workload's kind [needs them](WorkloadKind::needs_revisions).
    pub revisions: Vec<Revision>,
    /// The Pods, listed after the revisions.
    pub pods: Vec<Pod>,
}

/// The Pods, or the health to report because they cannot be listed.
pub(crate) type ListedPods = Result<Pods, Health>;

pub(crate) struct GroupedPods<'a> {
    /// Identifies the present template, once that is known.
    pub(crate) revision: Option<&'a str>,
    pub(crate) current: Vec<&'a Pod>,
    pub(crate) old: Vec<&'a Pod>,
    /// Pods of the present template that exceeded their own limits.
    pub(crate) evicted: Vec<&'a Pod>,
    pub(crate) terminating: Vec<&'a Pod>,
}
