use std::{fs, path::Path};

use fairlead_runtime::{
    Backoff, Context, Failure, Fleet, Health, Manager,
    conditions::Stamp,
    provider::{Candidate, ClusterApi, KubeconfigFiles, KubeconfigSecrets, Provider, Source},
};
use fairlead_testkit::{Fault, Scratch};
use k8s_openapi::api::{
    core::v1::{Secret, ServiceAccount},
    rbac::v1::RoleBinding,
};
use kube::{ResourceExt, core::Selector};
use serde_json::{Value, json};

use crate::{
    fleet::{frequent_probes, member_logger, until_health},
    support::*,
};

fn kubeconfig(member: &Fixture) -> Value {
    serde_json::from_slice(&fs::read(member.proxy.kubeconfig()).unwrap()).unwrap()
}

fn with_user(member: &Fixture, user: Value) -> Value {
    let mut kubeconfig = kubeconfig(member);
    kubeconfig["users"][0]["user"] = user;
    kubeconfig
}

async fn register(hub: &Fixture, name: &str, text: impl ToString) {
    let scratch = Scratch::new().unwrap();
    hub.plane
        .register(&hub.namespace, name, &scratch.write("kubeconfig", text.to_string()).unwrap())
        .await
        .unwrap();
}

fn run(hub: &Fixture, sources: impl IntoIterator<Item = Source>) -> (Operator, Fleet, Log) {
    let log = Log::default();
    let manager = Manager::new(hub.cluster.clone()).controller(member_logger(hub, "all", &log));
    let manager = sources.into_iter().fold(manager, Manager::provider);
    let fleet = manager.fleet();
    (Operator::start(manager), fleet, log)
}

fn secrets(hub: &Fixture) -> KubeconfigSecrets {
    KubeconfigSecrets::in_namespace(&hub.namespace)
}

async fn until_members(fleet: &Fleet, names: &[&str]) {
    let members = async || Vec::from_iter(fleet.members().iter().map(|member| member.name().to_owned()));
    until("the members", members, |members| members == names).await;
}

/// Waits until the member's condition, as `STATUS REASON MESSAGE`, has `text`.
async fn until_connected_condition(fleet: &Fleet, name: &str, text: &str) {
    let condition = async || {
        let mut list = Vec::new();
        for member in fleet.members().iter().filter(|member| member.name() == name) {
            member.set_condition(&mut list, "Connected", Stamp::new(None, jiff::Timestamp::now()));
        }
        list.pop().map(|c| format!("{} {} {}", c.status, c.reason, c.message)).unwrap_or_default()
    };
    until(text, condition, |condition| condition.contains(text)).await;
}

/// The token of a new service account, whose rights come from a RoleBinding of the same name.
async fn account(member: &Fixture, name: &str) -> Value {
    let rbac = "rbac.authorization.k8s.io";
    member.apply(json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": { "name": name } })).await;
    let binding = json!({
        "apiVersion": format!("{rbac}/v1"), "kind": "RoleBinding", "metadata": { "name": name },
        "roleRef": { "apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin" },
        "subjects": [{ "kind": "ServiceAccount", "name": name }],
    });
    member.apply(binding).await;
    let accounts = member.api::<ServiceAccount>();
    let request = json!({ "spec": { "audiences": [] } });
    let reply: Value =
        accounts.create_subresource("token", name, &Default::default(), &request).await.unwrap();
    json!({ "token": reply["status"]["token"] })
}

#[tokio::test]
async fn new_credentials_take_over_with_no_lost_change_and_a_label_edit_reconnects_nothing() {
    let hub = Fixture::new().await;
    let edge = hub.unregistered_member(1).await;
    for name in ["edited", "removed"] {
        edge.put_widget(name, 1).await;
    }
    register(&hub, "edge", with_user(&edge, account(&edge, "old").await)).await;
    let (_operator, fleet, log) = run(&hub, [secrets(&hub).into()]);
    log.wait_for("edge removed=1").await;
    let client = fleet.get("edge").unwrap().client();

    let lists = edge.read_count("widgets");
    hub.patch::<Secret>(
        "edge",
        json!({ "metadata": { "labels": { "a": "b" } }, "stringData": { "other": "key" } }),
    )
    .await;
    let _later = hub.member("later", 2).await;
    until_health(&fleet, "later", Health::is_healthy).await;
    assert_eq!(edge.read_count("widgets"), lists);

    // The old watch shows none of this.
    edge.proxy.stall_watches();
    edge.put_widget("edited", 2).await;
    edge.delete_widget("removed").await;
    edge.delete::<RoleBinding>("old").await;
    register(&hub, "edge", with_user(&edge, account(&edge, "new").await)).await;
    log.wait_for("edge edited=2").await;
    log.wait_for("edge removed gone").await;
    kube::Api::<Widget>::namespaced(client, &edge.namespace).get("edited").await.unwrap();
}

#[tokio::test]
async fn a_bad_kubeconfig_is_reported_on_its_member_alone_and_never_quoted() {
    let hub = Fixture::with(frequent_probes).await;
    let edge = hub.member("edge", 1).await;
    register(&hub, "garbled", "users: canary-7f3a").await;
    register(&hub, "rejected", with_user(&edge, json!({ "token": "canary-7f3a" }))).await;
    let mut proxied = kubeconfig(&edge);
    proxied["clusters"][0]["cluster"]["proxy-url"] = "ftp://user:canary-7f3a@127.0.0.1:1".into();
    register(&hub, "proxied", proxied).await;
    register(&hub, "uncertified", with_user(&edge, json!({ "client-key-data": "canary-7f3a" }))).await;
    let labels = json!({ "sigs.k8s.io/multicluster-runtime-kubeconfig": "true" });
    hub.apply(
        json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "keyless", "labels": labels } }),
    )
    .await;
    let (_operator, fleet, log) = run(&hub, [secrets(&hub).into()]);
    until_connected_condition(&fleet, "edge", "True Connected").await;
    until_connected_condition(
        &fleet,
        "garbled",
        "False KubeconfigRefused the kubeconfig is not valid at line 1",
    )
    .await;
    until_connected_condition(&fleet, "keyless", r#"needs a kubeconfig under the key "kubeconfig""#).await;
    until_connected_condition(&fleet, "rejected", "False Unauthorized").await;
    until_connected_condition(&fleet, "proxied", "must be an http:// or https:// one").await;
    until_connected_condition(
        &fleet,
        "uncertified",
        "needs both client-certificate-data and client-key-data",
    )
    .await;

    register(&hub, "edge", "{ canary-7f3a").await;
    assert_eq!(hub.event("KubeconfigRefused", "Cluster edge:").await.involved_object.name.unwrap(), "edge");
    edge.put_widget("a", 1).await;
    log.wait_for("edge a=1").await;
    for name in ["edge", "garbled", "rejected"] {
        hub.register(name, &edge).await;
        until_connected_condition(&fleet, name, "True Connected").await;
        log.wait_for(&format!("{name} a=1")).await;
    }
    assert!(!format!("{:?} {:?}", hub.events().await, fleet.members()).contains("canary"));
    assert_eq!(LOGS.mentioning("canary-7f3a"), [""; 0]);
}

/// A user whose plugin runs `first` and then prints the administrator's token.
fn plugin(member: &Fixture, first: &str) -> Value {
    let version = "client.authentication.k8s.io/v1";
    let credential = json!({ "apiVersion": version, "kind": "ExecCredential", "status": kubeconfig(member)["users"][0]["user"] });
    let script = format!("{first} && echo '{credential}'");
    with_user(
        member,
        json!({ "exec": { "apiVersion": version, "command": "sh", "args": ["-c", script], "interactiveMode": "Never" } }),
    )
}

#[tokio::test]
async fn a_secret_may_run_a_program_or_read_a_file_only_if_the_operator_trusts_it() {
    let hub = Fixture::new().await;
    let scratch = Scratch::new().unwrap();
    let edge = hub.unregistered_member(1).await;
    let marker = scratch.path("marker");
    edge.put_widget("a", 1).await;
    let token =
        scratch.write("token", kubeconfig(&edge)["users"][0]["user"]["token"].as_str().unwrap()).unwrap();
    register(&hub, "program", plugin(&edge, &format!("touch {}", marker.display()))).await;
    register(&hub, "file", with_user(&edge, json!({ "tokenFile": token }))).await;

    let (untrusting, fleet, _) = run(&hub, [secrets(&hub).into()]);
    until_connected_condition(&fleet, "program", "its field exec would run a program").await;
    until_connected_condition(&fleet, "file", "its field tokenFile would read a local file").await;
    hub.event("KubeconfigRefused", "its field exec").await;
    untrusting.shut_down().await.unwrap();
    assert!(!marker.exists() && edge.proxy.requests().is_empty() && fleet.members().is_empty());

    let (_trusting, _, log) = run(&hub, [secrets(&hub).trusted(true).into()]);
    log.wait_for("program a=1").await;
    log.wait_for("file a=1").await;
    assert!(marker.exists());
}

#[tokio::test]
async fn a_failed_start_is_retried_and_a_member_can_be_removed_while_it_starts() {
    let hub = Fixture::new().await;
    let scratch = Scratch::new().unwrap();
    let edge = hub.unregistered_member(1).await;
    edge.put_widget("a", 1).await;
    let [begun, go] = ["begun", "go"].map(|name| scratch.path(name).display().to_string());
    register(&hub, "failing", plugin(&edge, &format!("test -e {go}"))).await;
    let wait = format!("touch {begun}; for _ in $(seq 600); do test -e {go} && break; sleep 0.1; done");
    register(&hub, "slow", plugin(&edge, &wait)).await;
    let source = Source::from(secrets(&hub).trusted(true)).backoff(Backoff::fixed(millis(500)));
    let (_operator, fleet, log) = run(&hub, [source]);
    until_connected_condition(&fleet, "failing", "the credential plugin failed").await;
    until("the slow plugin", async || Path::new(&begun).exists(), |begun| *begun).await;

    hub.delete::<Secret>("slow").await;
    until_members(&fleet, &["failing"]).await;
    fs::write(go, "").unwrap();
    log.wait_for("failing a=1").await;
    assert_eq!((fleet.members().len(), log.count("slow a=1")), (1, 0));
}

#[tokio::test]
async fn secrets_of_one_name_in_two_namespaces_are_two_members_and_can_be_chosen_by_type() {
    let hub = Fixture::new().await;
    let other = Fixture::new().await;
    let edge = hub.unregistered_member(1).await;
    for (home, name, type_) in
        [(&hub, "edge", "solo.io/kubeconfig"), (&other, "edge", "solo.io/kubeconfig"), (&hub, "x", "Opaque")]
    {
        let data = json!({ "config": kubeconfig(&edge).to_string() });
        home.apply(json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": name }, "type": type_, "stringData": data })).await;
    }
    let typed = |secrets: KubeconfigSecrets| {
        secrets.with_labels(Selector::default()).of_type("solo.io/kubeconfig").key("config")
    };
    let listed = typed(KubeconfigSecrets::in_namespaces([&hub.namespace, &other.namespace]));
    let (_listed, fleet, _) = run(&hub, [listed.into()]);
    let (_unlisted, from_all, _) = run(&hub, [typed(KubeconfigSecrets::in_namespaces([""; 0])).into()]);
    let [ours, theirs] = [&hub, &other].map(|home| format!("{}/edge", home.namespace));
    let mut both = [&*ours, &*theirs];
    both.sort();
    until_members(&fleet, &both).await;
    until_members(&from_all, &both).await;

    other.delete::<Secret>("edge").await;
    until_members(&fleet, &[&ours]).await;
    until_health(&fleet, &ours, Health::is_healthy).await;
}

#[tokio::test]
async fn cluster_api_members_follow_their_objects_and_their_secrets() {
    let hub = Fixture::new().await;
    let one = hub.unregistered_member(1).await;
    let two = hub.unregistered_member(2).await;
    one.put_widget("a", 1).await;
    two.put_widget("a", 2).await;
    let log = Log::default();
    let (listener, url) = listen("http");
    let manager = Manager::new(hub.cluster.clone()).provider(ClusterApi::in_namespace(&hub.namespace));
    let fleet = manager.fleet();
    let _operator = Operator::start(manager.controller(member_logger(&hub, "all", &log)).probes(listener));
    until("readiness without Cluster API", async || get(&url, "/readyz").await.0, |code| *code == 200).await;

    let schema =
        json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } });
    let definition = json!({
        "metadata": { "name": "clusters.cluster.x-k8s.io" },
        "spec": {
            "group": "cluster.x-k8s.io", "scope": "Namespaced", "names": { "kind": "Cluster", "plural": "clusters" },
            "versions": [{ "name": "v1beta2", "served": true, "storage": true, "schema": schema }],
        },
    });
    hub.plane.install(&[serde_json::from_value(definition).unwrap()]).await.unwrap();
    let cluster = async |name: &str, initialized: bool| {
        let status = json!({ "initialization": { "controlPlaneInitialized": initialized } });
        hub.apply(json!({ "apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "metadata": { "name": name }, "status": status })).await;
    };
    let secret = async |member: &Fixture| {
        let data = json!({ "value": kubeconfig(member).to_string() });
        hub.apply(json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "edge-kubeconfig" }, "stringData": data })).await;
    };
    cluster("building", false).await;
    cluster("edge", true).await;
    let name = format!("{}/edge", hub.namespace);
    assert_eq!(
        hub.event("KubeconfigRefused", "edge-kubeconfig must exist").await.involved_object.kind.unwrap(),
        "Cluster"
    );
    until_members(&fleet, &[&name]).await;

    secret(&one).await;
    log.wait_for(&format!("{name} a=1")).await;
    secret(&two).await;
    log.wait_for(&format!("{name} a=2")).await;
    cluster("edge", false).await;
    until_members(&fleet, &[]).await;
}

#[tokio::test]
async fn each_context_of_a_file_is_a_member_that_outlasts_a_bad_edit() {
    let hub = Fixture::new().await;
    let scratch = Scratch::new().unwrap();
    let one = hub.unregistered_member(1).await;
    let two = hub.unregistered_member(2).await;
    one.put_widget("a", 1).await;
    two.put_widget("a", 2).await;
    let file = |members: &[(&str, &Fixture)]| {
        let part = |name: &str, member| {
            kubeconfig(member)
                .to_string()
                .replace("\"test\"", &format!("{name:?}"))
                .replace("\"admin\"", &format!("{name:?}"))
        };
        members.iter().map(|(name, member)| part(name, member)).collect::<Vec<_>>().join("\n---\n")
    };
    let path = scratch.write("shops.kubeconfig.yaml", file(&[("one", &one)])).unwrap();
    scratch.write("notes.yaml", file(&[("ignored", &one)])).unwrap();
    let [first, second] = ["one", "two"].map(|context| format!("{}+{context}", path.display()));
    let files = KubeconfigFiles::new([path.parent().unwrap(), &scratch.path("absent")]).interval(millis(50));
    let (_operator, fleet, log) = run(&hub, [files.into()]);
    log.wait_for(&format!("{first} a=1")).await;

    fs::write(&path, file(&[("one", &one), ("two", &two)])).unwrap();
    log.wait_for(&format!("{second} a=2")).await;
    until_members(&fleet, &[&first, &second]).await;
    for (text, problem) in [("", "is empty"), ("{ broken", "is not valid")] {
        fs::write(&path, text).unwrap();
        until_connected_condition(&fleet, &first, problem).await;
    }
    one.put_widget("a", 3).await;
    log.wait_for(&format!("{first} a=3")).await;
    fs::remove_file(path).unwrap();
    until_members(&fleet, &[]).await;
}

/// Follows ConfigMaps whose names are clusters, all with the same kubeconfig.
struct ConfigMapProvider(fairlead_runtime::View<k8s_openapi::api::core::v1::ConfigMap>, String);

impl Provider for ConfigMapProvider {
    async fn list(&mut self, found: &mut Vec<Candidate>, context: &Context<()>) -> Result<(), Failure> {
        for map in context.follow_all(&self.0).await?.list(None).items {
            if map.name_any() == "fail" {
                return Err("the inventory is down".into());
            }
            found.push(
                Candidate::new(map.name_any(), self.1.as_bytes())
                    .events_on(kube::Resource::object_ref(&map, &())),
            );
        }
        Ok(())
    }
}

#[tokio::test]
async fn providers_share_a_fleet_by_prefix_or_by_turns_and_a_failing_one_loses_no_member() {
    let hub = Fixture::new().await;
    let one = hub.member("same", 1).await;
    let two = hub.unregistered_member(2).await;
    one.put_widget("a", 1).await;
    two.put_widget("a", 2).await;
    let listed = || Source::from(ConfigMapProvider(hub.maps(), kubeconfig(&two).to_string()));
    let (_operator, fleet, log) = run(&hub, [secrets(&hub).into(), listed(), listed().prefix("own")]);
    log.wait_for("same a=1").await;
    assert!(fleet.join("same", two.proxy.config().unwrap()).await.is_err() && !fleet.leave("same"));

    hub.put_map(json!({ "name": "same" }), json!({})).await;
    log.wait_for("own#same a=2").await;
    hub.event("KubeconfigRefused", "already belongs to a cluster from KubeconfigSecrets-1").await;
    hub.delete::<Secret>("same").await;
    log.wait_for("same a=2").await;

    hub.put_map(json!({ "name": "fail" }), json!({})).await;
    hub.put_map(json!({ "name": "early" }), json!({})).await;
    until_members(&fleet, &["early", "own#early", "own#same", "same"]).await;
}

#[tokio::test]
async fn the_fleet_is_never_taken_for_empty_because_its_provider_cannot_list() {
    let hub = Fixture::new().await;
    let _edge = hub.member("edge", 1).await;
    hub.proxy.intercept(|request| request.path.ends_with("secrets").then_some(Fault::Refuse(403)));
    let builder = fairlead_runtime::Controller::of_keys("census");
    let log = Log::default();
    builder.handle().enqueue(());
    let passes = log.clone();
    let census = builder.backoff(LONG_BACKOFF).reconcile(move |(), context| {
        let log = passes.clone();
        async move {
            let members = context.members().await.inspect_err(|error| log.push(error.to_string()))?;
            log.push(format!("{} members", members.len()));
            Ok(fairlead_runtime::Next::on_change())
        }
    });
    let (listener, url) = listen("http");
    let _operator = Operator::start(hub.manager().controller(census).probes(listener));
    log.wait_for("KubeconfigSecrets-1 cannot list its clusters: injected fault").await;
    assert_eq!(get(&url, "/readyz").await.0, 503);
    hub.proxy.heal();
    log.wait_for("1 members").await;
    assert_eq!(log.count("0 members"), 0);
}
