use std::{
    fmt::Debug,
    io,
    net::TcpListener,
    sync::{Arc, LazyLock},
    time::Duration,
};

use fairlead_runtime::{
    Backoff, Cluster, Context, Controller, Manager, Manifests, MetricsEndpoint, Next, Objects, Timeouts,
    Trigger, View, conditions, lifecycle::HasConditions, provider::KubeconfigSecrets,
};
pub use fairlead_testkit::Operator;
use fairlead_testkit::{ControlPlane, Proxy, eventually};
use k8s_openapi::{
    api::core::v1::{ConfigMap, Event},
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
};
use kube::{
    Api, CustomResource, CustomResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use tracing_subscriber::{filter::Targets, prelude::*};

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

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "example.test", version = "v1", kind = "Gadget", namespaced, status = "GadgetStatus")]
pub struct GadgetSpec {
    #[serde(default)]
    pub clusters: Vec<String>,
    #[serde(default)]
    pub text: String,
    pub pause_seconds: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GadgetStatus {
    pub conditions: Vec<Condition>,
    pub observed: Option<i64>,
    pub next: Option<Time>,
    pub note: String,
}

impl HasConditions for Gadget {
    fn conditions(&mut self) -> &mut Vec<Condition> {
        &mut self.status.get_or_insert_default().conditions
    }
}

impl Gadget {
    /// `STATUS REASON MESSAGE`, or nothing.
    pub fn condition(&self, type_: &str) -> String {
        let found = self.status.as_ref().and_then(|status| conditions::find(&status.conditions, type_));
        found
            .map(|c| format!("{} {} {}", c.status, c.reason, c.message).trim().to_owned())
            .unwrap_or_default()
    }
}

pub async fn plane() -> &'static ControlPlane {
    numbered_plane(0).await
}

/// Plane 0 is the local cluster of every test, and the others serve as members.
pub async fn numbered_plane(number: usize) -> &'static ControlPlane {
    static PLANES: [OnceCell<ControlPlane>; 3] = [const { OnceCell::const_new() }; 3];
    LazyLock::force(&LOGS);
    let start = async || ControlPlane::builder().crds([Widget::crd(), Gadget::crd()]).start().await.unwrap();
    PLANES[number].get_or_init(start).await
}

/// Everything that the runtime has logged in any test, at every level.
pub static LOGS: LazyLock<Log> = LazyLock::new(|| {
    let log = Log::default();
    let lines = log.clone();
    let layer = tracing_subscriber::fmt::layer().with_ansi(false).with_writer(move || lines.clone());
    let ours = Targets::new()
        .with_target("fairlead_runtime", tracing::Level::TRACE)
        .with_target("server", tracing::Level::TRACE);
    tracing_subscriber::registry().with(layer).with(ours).init();
    log
});

impl io::Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push(String::from_utf8_lossy(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub trait Namespaced:
    kube::Resource<DynamicType = (), Scope = kube::core::NamespaceResourceScope>
    + Clone
    + Debug
    + DeserializeOwned
{
}

impl<K> Namespaced for K where
    K: kube::Resource<DynamicType = (), Scope = kube::core::NamespaceResourceScope>
        + Clone
        + Debug
        + DeserializeOwned
{
}

/// A namespace of the shared control plane, and a connection to it through a proxy.
pub struct Fixture {
    pub plane: &'static ControlPlane,
    pub namespace: String,
    pub proxy: Proxy,
    pub cluster: Cluster,
}

impl Fixture {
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

    /// The same namespace in another control plane, registered as a member through a proxy of its own.
    pub async fn member(&self, name: &str, plane: usize) -> Self {
        let member = self.unregistered_member(plane).await;
        self.register(name, &member).await;
        member
    }

    /// The same namespace in another control plane, which is not registered as a member.
    pub async fn unregistered_member(&self, plane: usize) -> Self {
        let plane = numbered_plane(plane).await;
        let namespace = self.namespace.clone();
        let manifest = json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": namespace } });
        plane.apply("", &manifest.to_string()).await.unwrap();
        Self {
            plane,
            namespace,
            proxy: Proxy::start(plane).await.unwrap(),
            cluster: plane.cluster().await.unwrap(),
        }
    }

    pub async fn register(&self, name: &str, member: &Self) {
        self.plane.register(&self.namespace, name, member.proxy.kubeconfig()).await.unwrap();
    }

    /// A manager whose members are those registered in this namespace.
    pub fn manager(&self) -> Manager {
        Manager::new(self.cluster.clone()).provider(KubeconfigSecrets::in_namespace(&self.namespace))
    }

    pub async fn apply(&self, manifest: Value) {
        self.plane.apply(&self.namespace, &manifest.to_string()).await.unwrap();
    }

    pub async fn patch<K: Namespaced>(&self, name: &str, patch: Value) -> K {
        self.api().patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.unwrap()
    }

    pub async fn delete<K: Namespaced>(&self, name: &str) {
        self.api::<K>().delete(name, &DeleteParams::default()).await.unwrap();
    }

    pub async fn until<K: Namespaced>(&self, name: &str, condition: impl Fn(&K) -> bool) -> K {
        let read = async || self.api::<K>().get_opt(name).await.unwrap();
        until(name, read, |object| object.as_ref().is_some_and(&condition)).await.unwrap()
    }

    pub async fn until_gone<K: Namespaced>(&self, name: &str) {
        until(
            &format!("{name} to go"),
            async || self.api::<K>().get_opt(name).await.unwrap(),
            Option::is_none,
        )
        .await;
    }

    /// Waits for an Event with this reason whose message has `text`.
    pub async fn event(&self, reason: &str, text: &str) -> Event {
        let fits =
            |e: &Event| e.reason.as_deref() == Some(reason) && e.message.as_ref().unwrap().contains(text);
        let events = until(text, async || self.events().await, |events| events.iter().any(fits)).await;
        events.into_iter().find(fits).unwrap()
    }

    /// The path of each write through the proxy, from after the namespace.
    pub fn writes(&self) -> Vec<String> {
        let writes = self.proxy.requests().into_iter().filter(|request| request.is_write());
        writes.map(|write| write.path.rsplit(&self.namespace).next().unwrap().to_owned()).collect()
    }

    pub fn gadgets(&self) -> View<Gadget> {
        View::all().in_namespace(&self.namespace)
    }

    pub async fn put_gadget(&self, metadata: Value, spec: Value) {
        self.apply(
            json!({ "apiVersion": "example.test/v1", "kind": "Gadget", "metadata": metadata, "spec": spec }),
        )
        .await;
    }

    /// Waits until the Gadget's condition starts with `start`.
    pub async fn until_condition(&self, name: &str, type_: &str, start: &str) -> Gadget {
        self.until(name, |gadget: &Gadget| gadget.condition(type_).starts_with(start)).await
    }

    pub fn widgets(&self) -> View<Widget> {
        View::all().in_namespace(&self.namespace)
    }

    pub fn maps(&self) -> View<ConfigMap> {
        View::all().in_namespace(&self.namespace)
    }

    /// Goes straight to the server, as another process would.
    pub fn api<K: Namespaced>(&self) -> Api<K> {
        Api::namespaced(self.plane.client().unwrap(), &self.namespace)
    }

    pub async fn put_widget(&self, name: &str, size: i64) {
        self.put_widget_with(json!({ "name": name }), size).await;
    }

    pub async fn put_widget_with(&self, metadata: Value, size: i64) {
        let widget = json!({ "apiVersion": "example.test/v1", "kind": "Widget", "metadata": metadata, "spec": { "size": size } });
        self.plane.apply(&self.namespace, &widget.to_string()).await.unwrap();
    }

    pub async fn put_map(&self, metadata: Value, data: Value) {
        let map = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data });
        self.plane.apply(&self.namespace, &map.to_string()).await.unwrap();
    }

    pub async fn delete_widget(&self, name: &str) {
        self.delete::<Widget>(name).await;
    }

    pub async fn events(&self) -> Vec<Event> {
        self.api().list(&ListParams::default()).await.unwrap().items
    }

    /// Counts the reads, other than watches, whose path ends with `plural`.
    pub fn read_count(&self, plural: &str) -> usize {
        let requests = self.proxy.requests();
        requests.iter().filter(|r| r.path.ends_with(plural) && !r.is_watch() && !r.is_write()).count()
    }

    pub fn run(&self, controller: Controller) -> Operator {
        Operator::start(Manager::new(self.cluster.clone()).controller(controller))
    }

    pub fn run_with_metrics(&self, controller: Controller) -> (Operator, Metrics) {
        start_with_metrics(Manager::new(self.cluster.clone()).controller(controller))
    }

    /// A context, taken from a pass.
    pub async fn context(&self) -> Context<()> {
        let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
        let builder = Controller::of_keys("lender");
        builder.handle().enqueue(());
        let _operator = self.run(builder.reconcile(move |(), context| {
            sender.send(context).ok();
            async { Ok(Next::on_change()) }
        }));
        receiver.recv().await.unwrap()
    }

    /// Runs a controller that logs `NAME=SIZE` for each pass and `NAME gone` for each deletion.
    pub fn run_logger(&self, widgets: impl Into<Trigger<Widget>>) -> (Operator, Log) {
        let log = Log::default();
        (self.run(log.controller(Controller::of("logger", widgets))), log)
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

    pub fn mentioning(&self, text: &str) -> Vec<String> {
        self.0.lock().iter().filter(|line| line.contains(text)).cloned().collect()
    }

    pub fn count(&self, line: &str) -> usize {
        self.0.lock().iter().filter(|logged| *logged == line).count()
    }

    pub async fn wait_for(&self, line: &str) {
        self.wait_for_count(line, 1).await;
    }

    pub async fn wait_for_count(&self, line: &str, times: usize) {
        until(&format!("{line:?} {times} times"), async || self.lines(), |_| self.count(line) >= times).await;
    }

    /// Completes a controller that logs `NAME=SIZE` for each pass and `NAME gone` for each deletion.
    pub fn controller(&self, builder: fairlead_runtime::ControllerBuilder<Objects<Widget>>) -> Controller {
        let passes = self.clone();
        let deletions = self.clone();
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

/// Applies the manifests, and connects as their account.
pub async fn connect_as_account(plane: &ControlPlane, manifests: &Manifests) -> Cluster {
    plane.apply("", &manifests.to_string()).await.unwrap();
    let account = &manifests.objects()[0]["metadata"];
    let [namespace, name] = ["namespace", "name"].map(|field| account[field].as_str().unwrap());
    let mut config = plane.config().unwrap();
    config.auth_info.impersonate = Some(format!("system:serviceaccount:{namespace}:{name}"));
    Cluster::connect(config, Timeouts::default()).await.unwrap()
}

/// Polls `read` until its value satisfies `condition`, and returns that value.
pub async fn until<T: Debug>(
    what: &str,
    mut read: impl AsyncFnMut() -> T,
    condition: impl Fn(&T) -> bool,
) -> T {
    eventually(what, async || {
        let value = read().await;
        if condition(&value) { Ok(value) } else { Err(value) }
    })
    .await
}

/// A backoff that no test outlasts.
pub const LONG_BACKOFF: Backoff = Backoff::fixed(Duration::from_secs(3600));

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub fn listen(scheme: &str) -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("{scheme}://{}", listener.local_addr().unwrap());
    (listener, url)
}

pub async fn get(url: &str, path: &str) -> (u16, String) {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let response = client.get(format!("{url}{path}")).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

pub struct Metrics(String);

impl Metrics {
    /// Waits for a scrape that has `text`, and returns it.
    pub async fn wait_for(&self, text: &str) -> String {
        until(text, async || get(&self.0, "/metrics").await.1, |scrape| scrape.contains(text)).await
    }
}

pub fn start_with_metrics(manager: Manager) -> (Operator, Metrics) {
    let (listener, url) = listen("http");
    (Operator::start(manager.metrics(MetricsEndpoint::plain(listener))), Metrics(url))
}
