//! The cached form of a workload: its policies, the objects that it uses, and the marks of earlier restarts.

use std::{collections::BTreeMap, fmt, sync::Arc};

use fairlead_api::{stakater, sveltos};
use fairlead_runtime::{Index, View};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{self as core, ObjectReference, PodTemplateSpec};
use kube::core::{ApiResource, GroupVersionKind, ObjectMeta};
use serde::Deserialize;

use crate::{
    ConfigKind, annotations,
    config::ConfigRef,
    policy::Policy,
    references::{self, Reference},
};

/// A kind that can be restarted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "they are Kubernetes's kinds")]
pub enum WorkloadKind {
    CronJob,
    DaemonSet,
    Deployment,
    /// OpenShift's.
    DeploymentConfig,
    Job,
    /// That of Argo Rollouts.
    Rollout,
    StatefulSet,
}

impl WorkloadKind {
    pub(crate) const ALL: [Self; 7] = [
        Self::CronJob,
        Self::DaemonSet,
        Self::Deployment,
        Self::DeploymentConfig,
        Self::Job,
        Self::Rollout,
        Self::StatefulSet,
    ];

    pub(crate) fn is_batch(self) -> bool {
        matches!(self, Self::CronJob | Self::Job)
    }

    pub(crate) fn resource(self) -> ApiResource {
        let (group, version) = match self {
            Self::CronJob | Self::Job => ("batch", "v1"),
            Self::DaemonSet | Self::Deployment | Self::StatefulSet => ("apps", "v1"),
            Self::DeploymentConfig => ("apps.openshift.io", "v1"),
            Self::Rollout => ("argoproj.io", "v1alpha1"),
        };
        ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, &format!("{self:?}")))
    }

    /// Only built-in kinds are sure to accept a strategic merge patch.
    pub(crate) fn is_built_in(self) -> bool {
        !matches!(self, Self::DeploymentConfig | Self::Rollout)
    }
}

/// Names a workload, as `Kind/namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct WorkloadId {
    pub(crate) kind: WorkloadKind,
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl WorkloadId {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (kind, rest) = text.split_once('/')?;
        let (namespace, name) = rest.split_once('/')?;
        let kind = WorkloadKind::ALL.into_iter().find(|known| format!("{known:?}") == kind)?;
        Some(Self { kind, namespace: namespace.to_owned(), name: name.to_owned() })
    }

    pub(crate) fn reference(&self, uid: &str) -> ObjectReference {
        let ApiResource { api_version, kind, .. } = self.kind.resource();
        ObjectReference {
            api_version: Some(api_version),
            kind: Some(kind),
            namespace: Some(self.namespace.clone()),
            name: Some(self.name.clone()),
            uid: Some(uid.to_owned()),
            ..ObjectReference::default()
        }
    }
}

impl fmt::Display for WorkloadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}/{}/{}", self.kind, self.namespace, self.name)
    }
}

impl From<&sveltos::Workload> for WorkloadId {
    fn from(listed: &sveltos::Workload) -> Self {
        let kind = match listed.kind {
            sveltos::WorkloadKind::DaemonSet => WorkloadKind::DaemonSet,
            sveltos::WorkloadKind::Deployment => WorkloadKind::Deployment,
            sveltos::WorkloadKind::StatefulSet => WorkloadKind::StatefulSet,
        };
        Self { kind, namespace: listed.namespace.clone(), name: listed.name.clone() }
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Workload {
    pub(crate) id: WorkloadId,
    pub(crate) uid: String,
    /// By [`ConfigKind`].
    policies: [Policy; 3],
    pub(crate) references: BTreeMap<ConfigRef, Reference>,
    pub(crate) containers: Vec<Container>,
    pub(crate) last_reloaded_from: Option<String>,
    /// Whether this is an Argo Rollout whose Pods are replaced without a new revision. Always true for one without its
    /// own template.
    pub(crate) restarts_in_place: bool,
    /// An Argo Rollout's Pods from before this time are replaced.
    pub(crate) restart_at: Option<Timestamp>,
    pub(crate) is_suspended: bool,
    pub(crate) is_paused: bool,
    pub(crate) paused_at: Option<String>,
    pub(crate) pause_period: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Container {
    pub(crate) name: String,
    /// Only the variables that restarts set, since the others may be confidential.
    pub(crate) variables: BTreeMap<String, String>,
}

impl Workload {
    pub(crate) fn policy(&self, kind: ConfigKind) -> &Policy {
        &self.policies[kind as usize]
    }
}

/// `None` for a workload that is never restarted, whatever the settings.
pub(crate) type Projected = Option<Arc<Workload>>;

/// Indexes a workload by the [`usage_key`] of each object that it uses. For a kind with patterns, the name is `*`.
pub(crate) static USERS: Index<Projected> = Index::new(|workload| {
    let Some(workload) = workload else { return Vec::new() };
    let by_pattern = ConfigKind::ALL.into_iter().filter(|kind| workload.policy(*kind).has_patterns());
    let used = workload.references.keys().map(|config_ref| (config_ref.kind, &*config_ref.name));
    used.chain(by_pattern.map(|kind| (kind, "*")))
        .map(|(kind, name)| usage_key(kind, &workload.id.namespace, name))
        .collect()
});

pub(crate) fn usage_key(kind: ConfigKind, namespace: &str, name: &str) -> String {
    [kind.name(), namespace, name].join("/")
}

pub(crate) fn view(kind: WorkloadKind) -> View<Projected> {
    View::of(kind.resource()).project(project)
}

#[derive(Clone, Deserialize)]
struct Manifest {
    kind: WorkloadKind,
    metadata: ObjectMeta,
    spec: Spec,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    template: Option<PodTemplateSpec>,
    restart_at: Option<Timestamp>,
    job_template: Option<Box<JobTemplate>>,
    paused: bool,
    suspend: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct JobTemplate {
    spec: Spec,
}

fn project(Manifest { kind, metadata, spec }: Manifest) -> Projected {
    let template = spec.job_template.map_or(spec.template, |job| job.spec.template).unwrap_or_default();
    let own = metadata.annotations.unwrap_or_default();
    let template_annotations =
        template.metadata.and_then(|metadata| metadata.annotations).unwrap_or_default();
    let policies = ConfigKind::ALL.map(|kind| Policy::read(kind, &own, &template_annotations));
    // A CronJob's past Jobs inherit its annotations, and must not all run again.
    let is_controlled =
        metadata.owner_references.iter().flatten().any(|owner| owner.controller == Some(true));
    let is_never_restarted = kind.is_batch()
        && ((kind == WorkloadKind::Job && is_controlled) || !policies.iter().any(Policy::opts_in));
    if is_never_restarted || metadata.deletion_timestamp.is_some() {
        return None;
    }
    // An Argo Rollout may take its template from a Deployment.
    let pod = template.spec.unwrap_or_default();
    let container = |container: &core::Container| {
        let ours = container.env.iter().flatten().filter(|v| v.name.starts_with(stakater::VARIABLE_PREFIX));
        let variables = ours.map(|v| (v.name.clone(), v.value.clone().unwrap_or_default())).collect();
        Container { name: container.name.clone(), variables }
    };
    Some(Arc::new(Workload {
        id: WorkloadId { kind, namespace: metadata.namespace?, name: metadata.name? },
        uid: metadata.uid?,
        policies,
        references: references::used_by(&pod),
        containers: pod.containers.iter().map(container).collect(),
        last_reloaded_from: template_annotations.get(stakater::LAST_RELOADED_FROM).cloned(),
        restarts_in_place: kind == WorkloadKind::Rollout
            && (pod.containers.is_empty()
                || own.get(stakater::ROLLOUT_STRATEGY).is_some_and(|strategy| strategy == "restart")),
        restart_at: spec.restart_at,
        is_suspended: spec.suspend,
        is_paused: spec.paused,
        paused_at: own
            .get(annotations::name(stakater::PAUSED_AT))
            .filter(|_| kind == WorkloadKind::Deployment)
            .cloned(),
        pause_period: own.get(annotations::name(stakater::PAUSE_PERIOD)).cloned(),
    }))
}

#[cfg(test)]
pub(crate) mod tests {
    use fairlead_strategies::{check_parser, edited_text};
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    /// The workload `shop/web`, whose one container takes its environment from the ConfigMaps `a` and `b`.
    pub(crate) fn manifest(kind: &str, annotations: Value) -> Value {
        let from = ["a", "b"].map(|name| json!({ "configMapRef": { "name": name } }));
        let template = json!({ "spec": { "containers": [{ "name": "app", "envFrom": from }] } });
        let metadata = json!({ "namespace": "shop", "name": "web", "uid": "u", "annotations": annotations });
        json!({ "kind": kind, "metadata": metadata, "spec": { "template": template } })
    }

    pub(crate) fn read(manifest: &Value) -> Projected {
        project(serde_json::from_value(manifest.clone()).unwrap())
    }

    #[test]
    fn each_reference_has_the_container_that_uses_it_most_directly() {
        let mounts = |names: &[&str]| {
            Vec::from_iter(names.iter().map(|name| json!({ "name": name, "mountPath": "/" })))
        };
        let map = |volume: &str, name: &str| json!({ "name": volume, "configMap": { "name": name } });
        let mut deployment = manifest("Deployment", json!({}));
        deployment["spec"]["template"]["spec"] = json!({
            "imagePullSecrets": [{ "name": "pull" }],
            "initContainers": [{ "name": "init", "volumeMounts": mounts(&["early"]), "envFrom": [{ "secretRef": { "name": "setup" } }] }],
            "containers": [
                { "name": "first", "envFrom": [{ "configMapRef": { "name": "twice" } }] },
                { "name": "second", "volumeMounts": mounts(&["again", "bundle"]),
                  "env": [{ "name": "K", "valueFrom": { "secretKeyRef": { "name": "key", "key": "k" } } }] },
            ],
            "volumes": [
                map("unused", "twice"), map("again", "twice"), map("early", "early"), map("idle", "idle"),
                { "name": "bundle", "projected": { "sources": [{ "secret": { "name": "part" } }] } },
                { "name": "spare", "projected": { "sources": [{ "secret": { "name": "spare" } }] } },
            ],
        });
        let expected = json!({
            "ConfigMap/twice": 1, "ConfigMap/early": 0, "ConfigMap/idle": null,
            "Secret/key": 1, "Secret/part": 1, "Secret/setup": 0,
        });
        let workload = read(&deployment).unwrap();
        let containers =
            workload.references.iter().map(|(config_ref, reference)| (config_ref, reference.container));
        assert_eq!(json!(BTreeMap::from_iter(containers)), expected);
    }

    #[test]
    fn a_job_counts_only_if_it_asks_and_no_controller_made_it() {
        let mut job = manifest("Job", json!({ stakater::AUTO: "true" }));
        assert!(read(&job).is_some() && read(&manifest("Job", json!({}))).is_none());
        let owner = json!({ "apiVersion": "batch/v1", "kind": "CronJob", "name": "c", "uid": "c", "controller": true });
        job["metadata"]["ownerReferences"] = json!([owner]);
        assert!(read(&job).is_none());
    }

    #[test]
    fn a_subject_that_is_accepted_is_written_back_the_same() {
        check_parser(edited_text(&["Deployment/shop/web", "CronJob/a/b.c"]), |text| {
            WorkloadId::parse(text).map(|id| assert_eq!(id.to_string(), *text)).is_some()
        });
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        #[test]
        fn an_id_of_any_kind_is_read_back_from_its_text(
            kind in prop::sample::select(WorkloadKind::ALL.to_vec()),
            namespace in "[a-z][a-z0-9-]{0,8}",
            name in "[a-z][a-z0-9.-]{0,8}",
        ) {
            let id = WorkloadId { kind, namespace, name };
            let parsed = WorkloadId::parse(&id.to_string());
            prop_assert_eq!(parsed, Some(id));
        }
    }
}
