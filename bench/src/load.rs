//! A control plane, and the objects that fill it.

use std::{
    collections::HashSet,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use anyhow::Context;
use fairlead_testkit::ControlPlane;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use kube::{
    Api, Client,
    api::{ListParams, Patch, PatchParams, WatchEvent, WatchParams},
    core::{ApiResource, DynamicObject, GroupVersionKind},
};
use serde_json::{Value, json};

use crate::process::TIMEOUT;

pub const LOAD_NAMESPACE: &str = "load";
/// The Pods of one application are alike, as a ReplicaSet's are, and share no random text with another's.
const REPLICAS: usize = 10;

pub struct TestCluster {
    pub plane: ControlPlane,
    client: Client,
    pods: AtomicUsize,
    secrets: AtomicUsize,
}

/// A kind that is not listed here is written as `GROUP/VERSION/KIND`.
fn resource(kind: &str) -> ApiResource {
    if let [group, version, kind] = Vec::from_iter(kind.split('/'))[..] {
        return ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    }
    let (group, version) = match kind {
        "Deployment" | "ReplicaSet" => ("apps", "v1"),
        "ClusterRoleBinding" => ("rbac.authorization.k8s.io", "v1"),
        "Rollout" => ("kuberik.com", "v1alpha1"),
        "FleetRollout" | "FleetRun" | "FleetRecord" | "FleetRecordPage" => ("fairlead.dev", "v1alpha1"),
        "ImagePolicy" => ("image.toolkit.fluxcd.io", "v1"),
        "OCIRepository" => ("source.toolkit.fluxcd.io", "v1"),
        "EventSource" | "EventReport" | "SveltosCluster" => ("lib.projectsveltos.io", "v1beta1"),
        _ => ("", "v1"),
    };
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

/// Runs `work` for each number, eight at a time.
pub async fn for_each_concurrent(
    numbers: impl Iterator<Item = usize>,
    work: impl AsyncFn(usize) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    stream::iter(numbers).map(|number| work(number)).buffer_unordered(8).try_collect().await
}

impl TestCluster {
    pub async fn start() -> anyhow::Result<Self> {
        let builder = ControlPlane::builder().crds(fairlead_api::crds()).flux_crds();
        Self::with_namespaces(builder.start().await?).await
    }

    /// Like [`start`](Self::start), with an audit log for counting requests.
    pub async fn start_with_audit() -> anyhow::Result<Self> {
        let builder = ControlPlane::builder().crds(fairlead_api::crds()).flux_crds().audit();
        Self::with_namespaces(builder.start().await?).await
    }

    async fn with_namespaces(plane: ControlPlane) -> anyhow::Result<Self> {
        let cluster = Self::new(plane)?;
        for namespace in [LOAD_NAMESPACE, "fairlead", "projectsveltos"] {
            cluster.create("Namespace", "", namespace, json!({})).await?;
        }
        Ok(cluster)
    }

    pub fn new(plane: ControlPlane) -> anyhow::Result<Self> {
        Ok(Self { client: plane.client()?, plane, pods: 0.into(), secrets: 0.into() })
    }

    /// An empty `namespace` means all namespaces, or a cluster-scoped kind.
    pub fn api(&self, kind: &str, namespace: &str) -> Api<DynamicObject> {
        match namespace {
            "" => Api::all_with(self.client.clone(), &resource(kind)),
            _ => Api::namespaced_with(self.client.clone(), namespace, &resource(kind)),
        }
    }

    pub async fn create(
        &self,
        kind: &str,
        namespace: &str,
        name: &str,
        mut body: Value,
    ) -> anyhow::Result<()> {
        body["apiVersion"] = resource(kind).api_version.into();
        body["kind"] = resource(kind).kind.into();
        body["metadata"]["name"] = name.into();
        let created =
            self.api(kind, namespace).create(&Default::default(), &serde_json::from_value(body)?).await;
        created.map(drop).with_context(|| format!("creating {kind} {name}"))
    }

    pub async fn patch(&self, kind: &str, namespace: &str, name: &str, patch: Value) -> anyhow::Result<()> {
        let api = self.api(kind, namespace);
        let params = PatchParams::default();
        match patch["status"].is_null() {
            true => api.patch(name, &params, &Patch::Merge(patch)).await?,
            false => api.patch_status(name, &params, &Patch::Merge(patch)).await?,
        };
        Ok(())
    }

    /// Streams the existing objects and then every change. The watch ends within five minutes.
    pub async fn watch(
        &self,
        kind: &str,
        namespace: &str,
        fields: &str,
    ) -> anyhow::Result<impl Stream<Item = Value> + Unpin + use<>> {
        // List first, because on etcd 3.4 the API server refuses a watch that starts with the existing objects.
        let api = self.api(kind, namespace);
        let listed = api.list(&ListParams::default().fields(fields)).await?;
        let events = api
            .watch(
                &WatchParams::default().fields(fields),
                &listed.metadata.resource_version.unwrap_or_default(),
            )
            .await?;
        let changed = events.filter_map(async |event| match event {
            Ok(WatchEvent::Added(object) | WatchEvent::Modified(object)) => Some(object),
            _ => None,
        });
        Ok(stream::iter(listed.items).chain(changed).map(|object| json!(object)).boxed())
    }

    /// Waits until `predicate` has been true of `count` objects of the kind.
    pub async fn until_count(
        &self,
        count: usize,
        kind: &str,
        timeout: Duration,
        predicate: impl Fn(&Value) -> bool,
    ) -> anyhow::Result<()> {
        let mut found = HashSet::new();
        let mut last_status = Value::Null;
        let wait = async {
            while found.len() < count {
                let mut objects = self.watch(kind, "", "").await?;
                while found.len() < count
                    && let Some(mut object) = objects.next().await
                {
                    found.extend(predicate(&object).then(|| object["metadata"]["uid"].to_string()));
                    last_status = object["status"].take();
                }
            }
            Ok(())
        };
        let outcome = tokio::time::timeout(timeout, wait).await;
        outcome.with_context(|| {
            format!(
                "only {} of {count} {kind}s are as expected; the last status is {last_status}",
                found.len()
            )
        })?
    }

    pub async fn grow_pods(&self, count: usize) -> anyhow::Result<()> {
        for_each_concurrent(self.pods.swap(count, Ordering::Relaxed)..count, async |number| {
            self.create("Pod", LOAD_NAMESPACE, &pod_name(number), pod(number)).await
        })
        .await
    }

    pub async fn grow_secrets(&self, count: usize) -> anyhow::Result<()> {
        let create = async |number| {
            let data = json!({ "stringData": { "key": random_text(&mut fastrand::Rng::with_seed(number as u64), 10 << 10) } });
            self.create("Secret", LOAD_NAMESPACE, &format!("secret-{number:05}"), data).await
        };
        for_each_concurrent(self.secrets.swap(count, Ordering::Relaxed)..count, create).await
    }
}

/// Waits for an object in the stream that satisfies `predicate`.
pub async fn until(
    objects: &mut (impl Stream<Item = Value> + Unpin),
    mut predicate: impl FnMut(&Value) -> bool,
) -> anyhow::Result<()> {
    let found = objects.any(|object| std::future::ready(predicate(&object)));
    anyhow::ensure!(
        tokio::time::timeout(TIMEOUT, found).await == Ok(true),
        "what was waited for did not happen"
    );
    Ok(())
}

fn random_text(rng: &mut fastrand::Rng, length: usize) -> String {
    std::iter::repeat_with(|| rng.alphanumeric()).take(length).collect()
}

pub fn pod_name(number: usize) -> String {
    format!("app-{:04}-{}", number / REPLICAS, number % REPLICAS)
}

/// About 5 kB as the server sends it, with its `managedFields`.
fn pod(number: usize) -> Value {
    let app = format!("app-{:04}", number / REPLICAS);
    let mut rng = fastrand::Rng::with_seed((number / REPLICAS) as u64);
    let mut container = |name: &str| {
        let variables = Vec::from_iter((0..8).map(
            |_| json!({ "name": format!("V_{}", random_text(&mut rng, 10)), "value": random_text(&mut rng, 30) }),
        ));
        json!({
            "name": name, "image": format!("registry.example/{app}/{name}:{}", random_text(&mut rng, 12)), "env": variables,
            "ports": [{ "name": name, "containerPort": rng.u16(1024..) }],
            "resources": { "requests": { "cpu": "100m", "memory": "128Mi" }, "limits": { "memory": "256Mi" } },
            "readinessProbe": { "httpGet": { "path": "/ready", "port": name } },
        })
    };
    let containers = [container("main"), container("proxy")];
    let own = random_text(&mut fastrand::Rng::with_seed(!(number as u64)), 128);
    let metadata = json!({ "labels": { "app": app, "pod-template-hash": random_text(&mut rng, 10) }, "annotations": { "example.test/own": own } });
    json!({ "metadata": metadata, "spec": { "containers": containers } })
}

/// A Deployment whose container takes its environment from `from`.
pub fn deployment(replicas: u8, from: Value) -> Value {
    let labels = json!({ "app": "web" });
    let container = json!({ "name": "web", "image": "web:0", "envFrom": from });
    let template = json!({ "metadata": { "labels": labels }, "spec": { "containers": [container] } });
    json!({ "spec": { "replicas": replicas, "selector": { "matchLabels": labels }, "template": template } })
}
