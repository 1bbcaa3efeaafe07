//! Members that dial out. Their Pods are simulated, so each test runs the connector with its Deployment's arguments.

use std::{net::SocketAddr, sync::Arc};

use k8s_openapi::ByteString;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use super::*;

const CONNECTOR: &str = "Deployment/connector";
const KEYS: &str = "Secret/connector";

/// A load balancer that gives each connection to the next replica.
struct Balancer {
    address: SocketAddr,
    replicas: Arc<std::sync::Mutex<Vec<String>>>,
    _task: JoinSet<()>,
}

impl Balancer {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut balancer =
            Self { address: listener.local_addr().unwrap(), replicas: Arc::default(), _task: JoinSet::new() };
        let replicas = balancer.replicas.clone();
        balancer._task.spawn(async move {
            for turn in 0.. {
                let (mut client, _) = listener.accept().await.unwrap();
                let replica = replicas.lock().unwrap().iter().cycle().nth(turn).cloned().unwrap();
                tokio::spawn(async move {
                    tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(replica).await?).await
                });
            }
        });
        balancer
    }

    /// Starts one more operator with the chart's rights.
    async fn replica(&self, hub: &ControlPlane) -> Operator {
        let url = format!("--connect-url=https://{}", self.address);
        let flags = [
            "run",
            "--roles=fleet",
            "--leader-elect",
            "--log-format=json",
            "--connect-tls-addr=127.0.0.1:0",
            "--connect-image=fairlead:test",
            &url,
        ];
        let operator = Operator::spawn(&hub.kubeconfig_as(ACCOUNT).unwrap(), &flags);
        let address = address(&operator, "connectors").await;
        self.replicas.lock().unwrap().push(address);
        operator
    }
}

async fn hub() -> (ControlPlane, Balancer, Operator) {
    let plane = ControlPlane::builder().crds(crds()).start().await.unwrap();
    grant(&plane, "fleet", "--set connectors.url=https://unused.example").await;
    let home = Space::named(&plane, "fairlead".into());
    home.says("cluster add oslo --dial-out", 1, &["Set the chart's connectors.url"]).await;
    let balancer = Balancer::start().await;
    let operator = balancer.replica(&plane).await;
    home.until("ConfigMap/fairlead-connectors", "been published", Value::is_object).await;
    (plane, balancer, operator)
}

async fn arguments(member: &ControlPlane) -> Vec<String> {
    let deployment = Space::named(member, "fairlead".into()).get(CONNECTOR).await;
    serde_json::from_value(deployment["spec"]["template"]["spec"]["containers"][0]["args"].clone()).unwrap()
}

fn connect(member: &ControlPlane, arguments: &[String]) -> Operator {
    let kubeconfig = member.kubeconfig_as("system:serviceaccount:fairlead:hub").unwrap();
    Operator::spawn(&kubeconfig, &Vec::from_iter(arguments.iter().map(String::as_str)))
}

async fn registration(hub: &Space<'_>, member: &str) -> Value {
    let stored = hub.get(&format!("Secret/{member}-connector")).await["data"]["registration"].take();
    serde_json::from_slice(&serde_json::from_value::<ByteString>(stored).unwrap().0).unwrap()
}

async fn status_says(hub: &Space<'_>, member: &str, text: &str) {
    hub.until(&format!("SveltosCluster/{member}"), text, |member| {
        member["status"].to_string().contains(text)
    })
    .await;
}

#[tokio::test]
async fn everything_works_over_a_connector_through_new_keys_a_new_leader_and_an_absence() {
    let (plane, balancer, leader) = hub().await;
    let shop = Shop::unregistered(&plane).await;
    let [(_, canary), (prod, prod_kubeconfig)] = &fleet().await.members;
    let hub = &shop.hub;
    shop.register("canary", canary).await;
    let add = format!("cluster add prod --dial-out --from-kubeconfig {}", prod.kubeconfig().display());
    hub.says(&add, 0, &["Its connector will dial https://127.0.0.1"]).await;
    status_says(hub, "prod", "its connector has not joined yet").await;
    let standby = balancer.replica(&plane).await;
    let arguments = [arguments(prod).await, vec!["--key-life=3s".into()]].concat();
    let connect = || Operator::spawn(prod_kubeconfig, &Vec::from_iter(arguments.iter().map(String::as_str)));
    let connector = connect();
    status_says(hub, "prod", "Healthy").await;
    let backup = hub.get("Secret/prod-connector").await;

    let selector = json!({ "group": "", "version": "v1", "kind": "Namespace", "name": hub.name, "labelFilters": [{ "key": "gpu", "operation": "Has" }] });
    let spec = json!({ "classifierLabels": [{ "key": "tier", "value": "gpu" }], "deployedResourceConstraint": { "resourceSelectors": [selector] } });
    hub.create("Classifier/gpu", json!({ "spec": spec })).await;
    shop.rollout("1", json!({ "checks": [{ "name": "smoke", "job": { "image": "smoke", "args": ["0"] } }] }))
        .await;
    shop.reaches("Succeeded", "1 is verified in every cluster").await;
    shop.members[1]
        .patch(&format!("Namespace/{}", hub.name), json!({ "metadata": { "labels": { "gpu": "yes" } } }))
        .await;
    hub.expect("SveltosCluster/prod", "/metadata/labels/tier", json!("gpu")).await;
    connector.logs("the hub has the new key").await;
    assert_eq!(
        connector.process.log().matches("connected to the hub").count(),
        1,
        "a new key cuts nothing off"
    );

    shop.release("2-bad-prod").await;
    shop.members[1].expect(WEB, IMAGE, json!("registry.example:5000/web:2-bad-prod")).await;
    drop(leader);
    standby.logs("a connector has connected").await;
    shop.reaches("RolledBack", "it failed in prod").await;
    assert_eq!(shop.tags().await, ["1", "1"]);

    // While it is away the fleet moves on, and the hub is restored to the time of an earlier key.
    drop(connector);
    status_says(hub, "prod", "its connector is not connected").await;
    let waves = json!([{ "name": "all", "maxUnverified": 1, "maxParallel": 2 }]);
    hub.patch(ROLLOUT, json!({ "spec": { "release": { "version": "3" }, "checks": null, "timeout": "20s", "waves": waves } }))
        .await;
    shop.reaches("Partial", "").await;
    assert_ne!(hub.get("Secret/prod-connector").await["data"], backup["data"]);
    hub.patch("Secret/prod-connector", json!({ "data": backup["data"] })).await;
    let connector = connect();
    shop.members[1].expect(WEB, IMAGE, json!("registry.example:5000/web:3")).await;

    let keys = Space::named(prod, "fairlead".into()).get(KEYS).await;
    let token: ByteString = serde_json::from_value(keys["data"]["joinToken"].clone()).unwrap();
    let on_hub =
        format!("{}{}{}", registration(hub, "prod").await, standby.process.log(), connector.process.log());
    assert!(
        !on_hub.contains(&String::from_utf8(token.0).unwrap()) && !on_hub.contains("PRIVATE"),
        "{on_hub}"
    );
    hub.says("cluster remove prod", 0, &["Its connector is cut off"]).await;
    connector.logs("the connection to the hub has ended").await;
    connector.logs("the hub has no such member").await;
    assert!(hub.get("Secret/prod-connector").await.is_null());
}

#[tokio::test]
async fn a_stolen_replayed_or_expired_token_a_copied_key_and_a_wrong_hub_are_refused() {
    let ((plane, _balancer, _operator), member) = tokio::join!(hub(), ControlPlane::builder().start());
    let hub = Space::on(&plane).await;
    let member = member.unwrap();
    let other = &fleet().await.members[0].0;
    let home = Space::named(&member, "fairlead".into());
    let apply_printed = async |words: &str| {
        let mut command = fairlead(&Vec::from_iter(words.split(' ')));
        let output = command.args(["-n", &hub.name]).env("KUBECONFIG", plane.kubeconfig()).output().unwrap();
        assert!(String::from_utf8(output.stderr).unwrap().contains("Apply this there within"));
        member.apply("", &String::from_utf8(output.stdout).unwrap()).await.unwrap();
    };
    let is_refused = async |member: &ControlPlane, arguments: &[String], why: &str| {
        let connector = connect(member, arguments);
        connector.logs(why).await;
        assert!(!connector.process.log().contains("connected to the hub"));
    };

    apply_printed("cluster add oslo --dial-out --join-within 0s --allow shop --create-namespace").await;
    let own = arguments(&member).await;
    is_refused(&member, &own, "its join token has expired").await;
    status_says(&hub, "oslo", "its connector has not joined, and the token expired").await;

    let add = format!("cluster add oslo --dial-out --from-kubeconfig {}", member.kubeconfig().display());
    hub.says(&add, 0, &[]).await;
    hub.says("cluster add bergen --dial-out --image mirror:1", 0, &[]).await;
    hub.says("cluster add bergen --dial-out -l a=b", 0, &["mirror:1"]).await;
    hub.says("cluster add bergen --dial-out --image=", 0, &["fairlead:test"]).await;
    hub.says(&add.replace("oslo", "bergen"), 1, &["a connector for another name", "--replace"]).await;
    let with = |flag: &str, value: &str| {
        let replace =
            |old: &String| if old.starts_with(flag) { format!("{flag}{value}") } else { old.clone() };
        Vec::from_iter(own.iter().map(replace))
    };
    is_refused(&member, &with("--member=", "bergen"), "its join token is wrong").await;
    is_refused(
        &member,
        &with("--hub-fingerprint=", &format!("sha256:{}", "0".repeat(64))),
        "does not have the certificate",
    )
    .await;
    other
        .apply("", include_str!("../../../../../deploy/connector.yaml").rsplit_once("---").unwrap().0)
        .await
        .unwrap();
    let thief = Space::named(other, "fairlead".into());
    thief.patch(KEYS, json!({ "data": { "joinToken": home.get(KEYS).await["data"]["joinToken"] } })).await;
    is_refused(other, &own, "the member is another cluster").await;
    assert!(
        registration(&hub, "oslo").await["key"].is_null()
            && registration(&hub, "bergen").await["key"].is_null()
    );

    let connector = connect(&member, &own);
    status_says(&hub, "oslo", "Healthy").await;
    is_refused(&member, &own, "another connector with the same key is connected").await;
    connector.logs("the hub has the new key").await;
    is_refused(&member, &with("--member=", "bergen"), "its key is unknown").await;
    thief.patch(KEYS, json!({ "data": home.get(KEYS).await["data"] })).await;
    is_refused(other, &own, "the member is another cluster").await;
    home.patch(KEYS, json!({ "data": { "keys": null } })).await;
    is_refused(&member, &own, "its join token is wrong, used or expired").await;
    assert!(!connector.process.log().contains("has ended"));

    // A member that has lost its keys joins anew, and whoever had them is out.
    hub.says(&add, 0, &[]).await;
    connect(&member, &own).logs("connected to the hub").await;
    connector.logs("the connection to the hub has ended").await;

    hub.says("cluster remove oslo --purge", 1, &["the hub has no credentials for it"]).await;
    let purge = |plane: &ControlPlane| {
        format!("cluster remove oslo --purge --from-kubeconfig {}", plane.kubeconfig().display())
    };
    hub.says(&purge(other), 1, &["not known to be the cluster of oslo"]).await;
    hub.says(
        &purge(&member),
        0,
        &["deleted Deployment fairlead/connector", "deleted Role shop/fairlead-release"],
    )
    .await;
}
