//! Webhooks, called by a real API server.

use std::{
    collections::HashSet,
    net::{SocketAddr, TcpListener},
    sync::Arc,
    time::Duration,
};

use axum::{Router, routing::get as on_get};
use fairlead_runtime::{
    Cluster, Controller, Election, Error, Manager, ManagerError, Next, View,
    webhook::{Address, Admission, Conversion, Denial, FailurePolicy, Operation, Serving, Webhook, Webhooks},
};
use fairlead_testkit::{Scratch, eventually};
use k8s_openapi::api::{
    admissionregistration::v1::ValidatingWebhookConfiguration,
    core::v1::{ConfigMap, Secret},
};
use kube::{
    Api, CustomResource, ResourceExt,
    api::{Patch, PostParams},
    core::Expression,
};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::net::TcpStream;

use crate::support::*;

/// Gives each connection to the next ready replica, as a Service does.
struct Service {
    url: String,
    endpoints: Arc<Mutex<Vec<SocketAddr>>>,
}

struct Replica {
    operator: Operator,
    address: SocketAddr,
    probes: String,
}

impl Service {
    async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let service =
            Self { url: format!("https://{}", listener.local_addr().unwrap()), endpoints: Arc::default() };
        let endpoints = service.endpoints.clone();
        tokio::spawn(async move {
            for turn in 0.. {
                let (mut client, _) = listener.accept().await.unwrap();
                let ready = endpoints.lock().clone();
                let Some(&endpoint) = ready.get(turn % ready.len().max(1)) else { continue };
                tokio::spawn(async move {
                    tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(endpoint).await?).await
                });
            }
        });
        service
    }

    /// Applies a manager's manifests, and runs it with only those rights. Of several, one leads.
    async fn add(
        &self,
        fixture: &Fixture,
        serving: &Serving,
        build: impl Fn(Webhooks) -> Webhooks,
    ) -> Replica {
        let namespace = &fixture.namespace;
        let manager = |cluster, listener| {
            let webhooks = Webhooks::new(namespace, listener, Address::url(&self.url), serving.clone());
            let manager = Manager::new(cluster).leader_election(Election::new(namespace, "leader"));
            manager.webhooks(build(webhooks.drain_delay(Duration::from_secs(2))))
        };
        let manifests = manager(Cluster::offline().await, listen("").0).manifests(namespace, "hooks");
        let cluster = connect_as_account(fixture.plane, &manifests).await;
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (probe_listener, probes) = listen("http");
        let operator = Operator::start(manager(cluster, listener).probes(probe_listener));
        until("readiness", async || get(&probes, "/readyz").await, |(code, _)| *code == 200).await;
        self.endpoints.lock().push(address);
        Replica { operator, address, probes }
    }

    async fn remove(&self, mut replica: Replica) {
        replica.operator.stop();
        until("unreadiness", async || get(&replica.probes, "/readyz").await, |(code, _)| *code == 503).await;
        self.endpoints.lock().retain(|endpoint| *endpoint != replica.address);
        replica.operator.ended().await.unwrap();
    }
}

fn only_in(fixture: &Fixture, webhook: Webhook) -> Webhook {
    webhook.in_namespaces(Expression::Equal("kubernetes.io/metadata.name".into(), fixture.namespace.clone()))
}

async fn create(fixture: &Fixture, name: &str, size: i64, dry_run: bool) -> Result<Widget, String> {
    let widget = json!({ "apiVersion": "example.test/v1", "kind": "Widget", "metadata": { "name": name }, "spec": { "size": size } });
    let request = kube::core::Request::new(fixture.api::<Widget>().resource_url());
    let request =
        request.create(&PostParams { dry_run, ..Default::default() }, widget.to_string().into()).unwrap();
    let reply = fixture.cluster.request(request).await.map_err(|error| error.to_string())?;
    serde_json::from_slice(&reply).map_err(|error| error.to_string())
}

/// Waits until the API server has noticed the configuration, and gives this refusal.
async fn until_refused(fixture: &Fixture, size: i64, why: &str) {
    let is_refused = |outcome: &Result<_, String>| outcome.as_ref().is_err_and(|error| error.contains(why));
    until(why, async || create(fixture, "probe", size, true).await, is_refused).await.unwrap_err();
}

async fn limit_size(widget: Widget, admission: Admission<Widget>) -> Result<(), Denial> {
    let earlier = admission.old_object.as_ref().map_or(0, |old| old.spec.size);
    match widget.spec.size {
        1 if admission.operation == Operation::Delete => Err(Denial::new("the last one stays")),
        size if size < earlier => Err(Denial::new(format!("it cannot shrink from {earlier}"))),
        13 => panic!("unlucky"),
        14 => Err(Error::Unreachable("the catalogue is down".into()).into()),
        100.. => Err(Denial::new("it is too large")),
        size => {
            admission.warn(format!("size {size} is deprecated"));
            Ok(())
        }
    }
}

fn size_webhook(fixture: &Fixture) -> Webhook {
    let operations = [Operation::Create, Operation::Update, Operation::Delete];
    only_in(fixture, Webhook::validating("size.example.test", limit_size).operations(operations))
}

#[tokio::test]
async fn a_request_is_admitted_changed_warned_of_or_refused_as_the_functions_say() {
    let fixture = Fixture::new().await;
    let service = Service::start().await;
    let label = async |mut widget: Widget, admission: Admission<Widget>| {
        widget
            .labels_mut()
            .insert("by".into(), admission.user.username.unwrap_or_default().replace(':', "-"));
        Ok(widget)
    };
    let broken = async |_: Widget, _| Err(Error::Unreachable("it is down".into()).into());
    let build = |webhooks: Webhooks| {
        webhooks
            .admit(size_webhook(&fixture))
            .admit(only_in(&fixture, Webhook::mutating("label.example.test", label)))
            .admit(only_in(
                &fixture,
                Webhook::validating("broken.example.test", broken).failure_policy(FailurePolicy::Ignore),
            ))
    };
    let _replica = service.add(&fixture, &Serving::issued(&fixture.namespace, "tls"), build).await;
    until_refused(&fixture, 100, "denied the request: it is too large").await;
    until_refused(&fixture, -1, "it is not a valid Widget: spec.size: expected u32").await;
    until_refused(&fixture, 13, "it panicked").await;
    until_refused(&fixture, 14, "the catalogue is down").await;

    assert!(!create(&fixture, "a", 5, false).await.unwrap().labels()["by"].is_empty());
    let kubectl = async |arguments: &str| {
        let mut command = tokio::process::Command::from(fixture.plane.kubectl().await.unwrap());
        let output =
            command.args(["-n", &fixture.namespace]).args(arguments.split(' ')).output().await.unwrap();
        String::from_utf8(output.stderr).unwrap()
    };
    let shrunk = kubectl(r#"patch widget a --type=merge -p {"spec":{"size":4}}"#).await;
    assert!(shrunk.contains("Forbidden") && shrunk.contains("it cannot shrink from 5"), "{shrunk}");
    let grown = kubectl(r#"patch widget a --type=merge -p {"spec":{"size":6}}"#).await;
    assert_eq!(grown.trim(), "Warning: size 6 is deprecated");
    create(&fixture, "last", 1, false).await.unwrap();
    assert!(kubectl("delete widget last").await.contains("the last one stays"));

    let configurations = Api::<ValidatingWebhookConfiguration>::all(fixture.cluster.client());
    let wiped =
        json!({ "webhooks": [{ "name": "size.example.test", "clientConfig": { "caBundle": null } }] });
    configurations.patch(&fixture.namespace, &Default::default(), &Patch::Strategic(wiped)).await.unwrap();
    let bundle = async || {
        configurations.get(&fixture.namespace).await.unwrap().webhooks?.remove(0).client_config.ca_bundle
    };
    until("the bundle", bundle, Option::is_some).await;
}

#[tokio::test]
async fn no_request_is_refused_through_rotations_a_deleted_secret_and_a_rolling_update() {
    let fixture = Fixture::new().await;
    let service = Service::start().await;
    let serving = Serving::issued_every(&fixture.namespace, "tls", Duration::from_secs(3));
    let add =
        async || service.add(&fixture, &serving, |webhooks| webhooks.admit(size_webhook(&fixture))).await;
    let old = [add().await, add().await];
    until_refused(&fixture, 100, "it is too large").await;

    let calls = Mutex::new(0);
    let load = async || {
        loop {
            let refusal = create(&fixture, "probe", 100, true).await.unwrap_err();
            assert!(refusal.contains("it is too large"), "{refusal}");
            *calls.lock() += 1;
        }
    };
    let rotate_twice = async || {
        let mut seen = HashSet::new();
        while seen.len() < 3 {
            let data = |secret: &Secret| format!("{:?}", secret.data);
            seen.insert(data(&fixture.until("tls", |secret: &Secret| !seen.contains(&data(secret))).await));
        }
    };
    // A certificate is checked only on a new connection. The API server makes those whenever the bundle changes.
    let disruptions = async {
        rotate_twice().await;
        fixture.delete::<Secret>("tls").await;
        rotate_twice().await;
        let mut new = Vec::new();
        for replica in old {
            new.push(add().await);
            service.remove(replica).await;
        }
        rotate_twice().await;
        new
    };
    tokio::select! {
        _ = futures::future::join_all((0..4).map(|_| load())) => {}
        _new = disruptions => assert!(*calls.lock() > 100, "{calls:?}"),
    }
}

mod v1 {
    use super::*;

    #[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
    #[kube(group = "conversion.test", version = "v1", kind = "Timer", namespaced)]
    pub struct TimerSpec {
        pub minutes: u32,
    }
}

mod v2 {
    use super::*;

    #[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
    #[kube(group = "conversion.test", version = "v2", kind = "Timer", namespaced)]
    pub struct TimerSpec {
        pub seconds: u32,
    }
}

#[tokio::test]
async fn an_object_is_read_in_either_version_and_keeps_its_labels() {
    let fixture = Fixture::new().await;
    let service = Service::start().await;
    let conversion = || {
        Conversion::<v2::Timer>::stored().version(
            |old: v1::Timer| Ok(v2::Timer::new("", v2::TimerSpec { seconds: old.spec.minutes * 60 })),
            |new: v2::Timer| match new.spec.seconds % 60 {
                0 => Ok(v1::Timer::new("", v1::TimerSpec { minutes: new.spec.seconds / 60 })),
                _ => Err("v1 has only whole minutes".into()),
            },
        )
    };
    let serving = Serving::issued(&fixture.namespace, "tls");
    let replica = service.add(&fixture, &serving, |webhooks| webhooks.convert(conversion())).await;
    let mut tea = v1::Timer::new("tea", v1::TimerSpec { minutes: 3 });
    tea.labels_mut().insert("room".into(), "kitchen".into());
    eventually("its creation", async || fixture.api().create(&Default::default(), &tea).await).await;
    let stored = fixture.api::<v2::Timer>().get("tea").await.unwrap();
    assert_eq!((stored.spec.seconds, &*stored.labels()["room"]), (180, "kitchen"));
    fixture.patch::<v2::Timer>("tea", json!({ "spec": { "seconds": 240 } })).await;
    assert_eq!(fixture.api::<v1::Timer>().list(&Default::default()).await.unwrap().items[0].spec.minutes, 4);

    // With no ready replica, a controller of the old version cannot list.
    service.remove(replica).await;
    let (listener, _) = listen("https");
    let address = listener.local_addr().unwrap();
    let (probe_listener, probes) = listen("http");
    let webhooks = Webhooks::new(&fixture.namespace, listener, Address::url(&service.url), serving)
        .convert(conversion());
    let timers =
        Controller::of("timers", View::<v1::Timer>::all()).reconcile(async |_, _| Ok(Next::on_change()));
    let manager = Manager::new(fixture.cluster.clone()).probes(probe_listener).controller(timers);
    let _alone = Operator::start(manager.webhooks(webhooks));
    until("readiness", async || get(&probes, "/readyz").await, |(code, _)| *code == 200).await;
    service.endpoints.lock().push(address);

    fixture.patch::<v2::Timer>("tea", json!({ "spec": { "seconds": 1 } })).await;
    let failure = fixture.api::<v1::Timer>().get("tea").await.unwrap_err().to_string();
    assert!(failure.contains("Timer tea cannot be converted: v1 has only whole minutes"), "{failure}");
    fixture.delete::<v2::Timer>("tea").await;
}

#[tokio::test]
async fn a_mounted_service_is_served_with_the_certificate_that_the_files_hold_now() {
    let fixture = Fixture::new().await;
    let scratch = Scratch::new().unwrap();
    let (listener, url) = listen("https");
    let issue = || {
        let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        scratch.write("key", issued.signing_key.serialize_pem()).unwrap();
        scratch.write("certificate", issued.cert.pem()).unwrap();
        let trusted = reqwest::Certificate::from_der(issued.cert.der()).unwrap();
        reqwest::Client::builder().no_proxy().tls_certs_only([trusted]).build().unwrap()
    };
    let first = issue();
    let serving = Serving::files(scratch.path("certificate"), scratch.path("key"));
    let webhooks = Webhooks::new("files", listener, Address::url(&url), serving)
        .mount("/extra", Router::new().route("/hello", on_get("hello")));
    let _operator = Operator::start(Manager::new(fixture.cluster.clone()).webhooks(webhooks));
    let hello =
        async |client: reqwest::Client| client.get(format!("{url}/extra/hello")).send().await?.text().await;
    assert_eq!(hello(first).await.unwrap(), "hello");
    assert_eq!(hello(issue()).await.unwrap(), "hello");
}

#[tokio::test]
async fn someone_elses_secret_is_left_alone_and_keeps_the_replica_unready() {
    let fixture = Fixture::new().await;
    let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "tls" }, "stringData": { "a": "1" } });
    fixture.apply(secret).await;
    let (listener, url) = listen("https");
    let (probe_listener, probes) = listen("http");
    let webhooks =
        Webhooks::new("taken", listener, Address::url(&url), Serving::issued(&fixture.namespace, "tls"));
    let _operator =
        Operator::start(Manager::new(fixture.cluster.clone()).probes(probe_listener).webhooks(webhooks));
    let cause = format!("the Secret {}/tls holds something else", fixture.namespace);
    until(&cause, async || LOGS.mentioning(&cause), |lines| !lines.is_empty()).await;
    assert!(get(&probes, "/readyz").await.1.contains("the webhooks have no certificate"));
    assert!(fixture.writes().is_empty());
}

#[tokio::test]
async fn webhooks_that_cannot_work_are_refused_and_built_in_kinds_exempt_their_own_namespace() {
    let admit = async |_: ConfigMap, _| Ok(());
    let webhooks = || {
        Webhooks::new(
            "a",
            listen("").0,
            Address::service("hooks", "hooks", 443),
            Serving::issued("hooks", "tls"),
        )
    };
    let valid = || Webhook::validating("a.example.test", admit);
    for (webhooks, cause) in [
        (webhooks().admit(Webhook::validating("Size", admit)), "is not a valid name for a webhook"),
        (webhooks().admit(valid()).admit(valid()), "two webhooks are named"),
        (webhooks().mount("/validate/x", Router::new()), "is taken"),
        (webhooks().mount("/{x}", Router::new()), "use a plain path"),
    ] {
        let outcome = Manager::new(Cluster::offline().await).webhooks(webhooks).run_until(async {}).await;
        assert!(
            matches!(&outcome, Err(ManagerError::InvalidWebhooks(message)) if message.contains(cause)),
            "{outcome:?}"
        );
    }
    let both = webhooks().admit(valid()).admit(Webhook::validating("b.example.test", limit_size));
    let manifests = Manager::new(Cluster::offline().await).webhooks(both).manifests("hooks", "hooks");
    let printed = &manifests.objects().last().unwrap()["webhooks"];
    let exempt = json!([{ "key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["hooks"] }]);
    assert_eq!(printed[0]["namespaceSelector"]["matchExpressions"], exempt);
    assert!(!printed[1].to_string().contains("NotIn"));
}
