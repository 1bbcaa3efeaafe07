use std::{fmt::Debug, sync::Arc, time::Duration};

use fairlead_runtime::{Cluster, Controller, Manager, ManagerError, Next, Timeouts, Trigger, View};
use fairlead_testkit::{ControlPlane, Proxy, eventually};
use k8s_openapi::api::core::v1::{ConfigMap, Event};
use kube::{
    Api, CustomResource, CustomResourceExt,
    api::{DeleteParams, ListParams},
};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{
    sync::{OnceCell, oneshot},
    task::JoinHandle,
};

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "example.test", version = "v1", kind = "Widget", namespaced, status = "WidgetStatus")]
pub struct WidgetSpec {
    /// The schema is looser than the type, on purpose.
    #[schemars(with = "i64")]
    pub size: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WidgetStatus {
    pub steps: u32,
}

pub async fn plane() -> &'static ControlPlane {
    static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();
    PLANE.get_or_init(async || ControlPlane::builder().crds([Widget::crd()]).start().await.unwrap()).await
}

/// A namespace of the shared control plane, and a connection to it through a proxy.
pub struct Bench {
    pub plane: &'static ControlPlane,
    pub namespace: String,
    pub proxy: Proxy,
    pub cluster: Cluster,
}

impl Bench {
    pub async fn new() -> Self {
        Self::with(|_| {}).await
    }

    pub async fn with(adjust: impl FnOnce(&mut Timeouts)) -> Self {
        let plane = plane().await;
        let proxy = Proxy::start(plane).await.unwrap();
        let mut timeouts = Timeouts::default();
        adjust(&mut timeouts);
        let cluster = Cluster::connect(proxy.config().unwrap(), timeouts).await.unwrap();
        Self { plane, namespace: plane.namespace("runtime").await.unwrap(), proxy, cluster }
    }

    pub fn widgets(&self) -> View<Widget> {
        View::all().in_namespace(&self.namespace)
    }

    pub fn maps(&self) -> View<ConfigMap> {
        View::all().in_namespace(&self.namespace)
    }

    /// Goes straight to the server, as another process would.
    pub fn api<K>(&self) -> Api<K>
    where
        K: kube::Resource<DynamicType = (), Scope = kube::core::NamespaceResourceScope>,
    {
        Api::namespaced(self.plane.client().unwrap(), &self.namespace)
    }

    pub async fn put(&self, name: &str, size: i64) {
        self.put_with(json!({ "name": name }), size).await;
    }

    pub async fn put_with(&self, metadata: Value, size: i64) {
        let widget = json!({ "apiVersion": "example.test/v1", "kind": "Widget", "metadata": metadata, "spec": { "size": size } });
        self.plane.apply(&self.namespace, &widget.to_string()).await.unwrap();
    }

    pub async fn put_map(&self, metadata: Value, data: Value) {
        let map = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data });
        self.plane.apply(&self.namespace, &map.to_string()).await.unwrap();
    }

    pub async fn delete(&self, name: &str) {
        self.api::<Widget>().delete(name, &DeleteParams::default()).await.unwrap();
    }

    pub async fn events(&self) -> Vec<Event> {
        self.api().list(&ListParams::default()).await.unwrap().items
    }

    pub fn lists(&self, plural: &str) -> usize {
        let requests = self.proxy.requests();
        requests.iter().filter(|r| r.path.ends_with(plural) && !r.is_watch() && !r.is_write()).count()
    }

    pub fn run(&self, controller: Controller) -> Running {
        Running::start(Manager::new(self.cluster.clone()).controller(controller))
    }

    /// Runs a controller that logs `NAME=SIZE` for each pass and `NAME gone` for each deletion.
    pub fn run_logger(&self, widgets: impl Into<Trigger<Widget>>) -> (Running, Log) {
        let log = Log::default();
        (self.run(log.controller(Controller::of("logger", widgets))), log)
    }
}

pub struct Running {
    pub stop: oneshot::Sender<()>,
    pub outcome: JoinHandle<Result<(), ManagerError>>,
}

impl Running {
    /// The manager shuts down when this is dropped.
    pub fn start(manager: Manager) -> Self {
        let (stop, stopped) = oneshot::channel();
        Self { stop, outcome: tokio::spawn(manager.run_until(async { drop(stopped.await) })) }
    }

    pub async fn shut_down(self) -> Result<(), ManagerError> {
        drop(self.stop);
        self.outcome.await.unwrap()
    }
}

#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn push(&self, line: impl Into<String>) {
        self.0.lock().push(line.into());
    }

    pub fn lines(&self) -> Vec<String> {
        self.0.lock().clone()
    }

    pub fn count(&self, line: &str) -> usize {
        self.0.lock().iter().filter(|logged| *logged == line).count()
    }

    pub async fn sees(&self, line: &str) {
        self.sees_times(line, 1).await;
    }

    pub async fn sees_times(&self, line: &str, times: usize) {
        until(&format!("{line:?} {times} times"), async || self.lines(), |_| self.count(line) >= times).await;
    }

    pub fn controller(&self, builder: fairlead_runtime::ControllerBuilder<Widget>) -> Controller {
        let (passes, deletions) = (self.clone(), self.clone());
        let builder = builder.on_deleted(move |context| {
            deletions.push(format!("{} gone", context.key().name()));
            async { Ok(()) }
        });
        builder.reconcile(move |widget, context| {
            passes.push(format!("{}={}", context.key().name(), widget.spec.size));
            async { Ok(Next::on_change()) }
        })
    }
}

pub async fn until<T: Debug>(what: &str, mut read: impl AsyncFnMut() -> T, holds: impl Fn(&T) -> bool) -> T {
    eventually(what, async || {
        let value = read().await;
        if holds(&value) { Ok(value) } else { Err(value) }
    })
    .await
}

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}
