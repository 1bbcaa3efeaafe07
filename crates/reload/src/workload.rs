//! What is kept of a workload: what it asks for, what it uses, and the marks of earlier restarts.

use std::{collections::BTreeMap, fmt, sync::Arc};

use fairlead_api::{stakater, sveltos};
use fairlead_runtime::{Index, View};
use k8s_openapi::api::core::v1::{self as core, ObjectReference, PodSpec, PodTemplateSpec};
use kube::core::{ApiResource, GroupVersionKind, ObjectMeta};
use serde::Deserialize;

use crate::{ConfigKind, config::Source, policy::Policy};

/// A kind that can be restarted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "they are Kubernetes's kinds")]
pub enum WorkloadKind {
    CronJob,
    DaemonSet,
    Deployment,
    Job,
    StatefulSet,
}

impl WorkloadKind {
    pub(crate) const ALL: [Self; 5] =
        [Self::CronJob, Self::DaemonSet, Self::Deployment, Self::Job, Self::StatefulSet];

    pub(crate) fn is_batch(self) -> bool {
        matches!(self, Self::CronJob | Self::Job)
    }

    pub(crate) fn resource(self) -> ApiResource {
        let group = if self.is_batch() { "batch" } else { "apps" };
        ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", &format!("{self:?}")))
    }
}

/// Names a workload, as `Kind/namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id {
    pub(crate) kind: WorkloadKind,
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Id {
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

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}/{}/{}", self.kind, self.namespace, self.name)
    }
}

impl From<&sveltos::Workload> for Id {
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
    pub(crate) id: Id,
    pub(crate) uid: String,
    /// By [`ConfigKind`].
    policies: [Policy; 2],
    /// Each with the container that is to carry its variable. `None` for a volume that none mounts.
    pub(crate) references: BTreeMap<Source, Option<usize>>,
    pub(crate) containers: Vec<Container>,
    pub(crate) last_reloaded_from: Option<String>,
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

/// `None` for one that no setting could have restarted.
pub(crate) type Projected = Option<Arc<Workload>>;

/// Files a workload under each [`usage`], with the name `*` for a kind that it has patterns for.
pub(crate) static USERS: Index<Projected> = Index::new(|workload| {
    let Some(workload) = workload else { return Vec::new() };
    let by_pattern = ConfigKind::ALL.into_iter().filter(|kind| workload.policy(*kind).has_patterns());
    let used = workload.references.keys().map(|source| (source.kind, &*source.name));
    used.chain(by_pattern.map(|kind| (kind, "*")))
        .map(|(kind, name)| usage(kind, &workload.id.namespace, name))
        .collect()
});

pub(crate) fn usage(kind: ConfigKind, namespace: &str, name: &str) -> String {
    [kind.name(), namespace, name].join("/")
}

pub(crate) fn view(kind: WorkloadKind) -> View<Projected> {
    View::of(kind.resource()).project(reduce)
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
    template: PodTemplateSpec,
    job_template: Option<Box<JobTemplate>>,
    paused: bool,
    suspend: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct JobTemplate {
    spec: Spec,
}

fn reduce(Manifest { kind, metadata, spec }: Manifest) -> Projected {
    let template = spec.job_template.map_or(spec.template, |job| job.spec.template);
    let own = metadata.annotations.unwrap_or_default();
    let of_pods = template.metadata.and_then(|metadata| metadata.annotations).unwrap_or_default();
    let policies = ConfigKind::ALL.map(|kind| Policy::read(kind, &own, &of_pods));
    // A CronJob's past Jobs inherit its annotations, and must not all run again.
    let is_controlled =
        metadata.owner_references.iter().flatten().any(|owner| owner.controller == Some(true));
    let is_left_alone = kind.is_batch()
        && ((kind == WorkloadKind::Job && is_controlled) || !policies.iter().any(Policy::opts_in));
    if is_left_alone || metadata.deletion_timestamp.is_some() {
        return None;
    }
    let pod = template.spec?;
    let container = |container: &core::Container| {
        let ours = container.env.iter().flatten().filter(|v| v.name.starts_with(stakater::VARIABLE_PREFIX));
        let variables = ours.map(|v| (v.name.clone(), v.value.clone().unwrap_or_default())).collect();
        Container { name: container.name.clone(), variables }
    };
    Some(Arc::new(Workload {
        id: Id { kind, namespace: metadata.namespace?, name: metadata.name? },
        uid: metadata.uid?,
        policies,
        references: references(&pod),
        containers: pod.containers.iter().map(container).collect(),
        last_reloaded_from: of_pods.get(stakater::LAST_RELOADED_FROM).cloned(),
        is_suspended: spec.suspend,
        is_paused: spec.paused,
        paused_at: own.get(stakater::PAUSED_AT).filter(|_| kind == WorkloadKind::Deployment).cloned(),
        pause_period: own.get(stakater::PAUSE_PERIOD).cloned(),
    }))
}

/// A mount outranks the environment, and a regular container an init container, which the first stands in for.
fn references(pod: &PodSpec) -> BTreeMap<Source, Option<usize>> {
    let volumes = || pod.volumes.iter().flatten();
    let regular = pod.containers.iter().enumerate();
    let containers = regular.chain(pod.init_containers.iter().flatten().map(|container| (0, container)));
    let mut found = BTreeMap::new();
    for (position, container) in containers.clone() {
        let is_mounted =
            |volume: &&core::Volume| container.volume_mounts.iter().flatten().any(|m| m.name == volume.name);
        for source in volumes().filter(is_mounted).flat_map(|volume| plain(volume).chain(projected(volume))) {
            found.entry(source).or_insert(Some(position));
        }
    }
    for (position, container) in containers {
        environment(container).for_each(|source| _ = found.entry(source).or_insert(Some(position)));
    }
    volumes().flat_map(plain).for_each(|source| _ = found.entry(source).or_insert(None));
    found
}

fn sources<'a>(map: Option<&'a String>, secret: Option<&'a String>) -> impl Iterator<Item = Source> {
    ConfigKind::ALL
        .into_iter()
        .zip([map, secret])
        .filter_map(|(kind, name)| Some(Source { kind, name: name?.clone() }))
}

fn plain(volume: &core::Volume) -> impl Iterator<Item = Source> {
    sources(
        volume.config_map.as_ref().map(|m| &m.name),
        volume.secret.as_ref().and_then(|s| s.secret_name.as_ref()),
    )
}

fn projected(volume: &core::Volume) -> impl Iterator<Item = Source> {
    let parts = volume.projected.iter().flat_map(|projected| projected.sources.iter().flatten());
    parts.flat_map(|part| {
        sources(part.config_map.as_ref().map(|m| &m.name), part.secret.as_ref().map(|s| &s.name))
    })
}

fn environment(container: &core::Container) -> impl Iterator<Item = Source> {
    let keys = container.env.iter().flatten().flat_map(|variable| &variable.value_from).flat_map(|from| {
        sources(
            from.config_map_key_ref.as_ref().map(|m| &m.name),
            from.secret_key_ref.as_ref().map(|s| &s.name),
        )
    });
    keys.chain(container.env_from.iter().flatten().flat_map(|from| {
        sources(from.config_map_ref.as_ref().map(|m| &m.name), from.secret_ref.as_ref().map(|s| &s.name))
    }))
}

#[cfg(test)]
pub(crate) mod tests {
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
        reduce(serde_json::from_value(manifest.clone()).unwrap())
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
        assert_eq!(json!(read(&deployment).unwrap().references), expected);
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
        fairlead_fuzz::check(fairlead_fuzz::texts(&["Deployment/shop/web", "CronJob/a/b.c"]), |text| {
            Id::parse(text)
                .map(|id| assert_eq!(format!("{:?}/{}/{}", id.kind, id.namespace, id.name), *text))
                .is_some()
        });
    }
}
