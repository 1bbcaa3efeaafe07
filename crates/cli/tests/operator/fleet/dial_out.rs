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
    async fn spawn_replica(&self, hub: &ControlPlane) -> Operator {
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
        let address = listen_address(&operator, "connectors").await;
        self.replicas.lock().unwrap().push(address);
        operator
    }
}

async fn start_hub() -> (ControlPlane, Balancer, Operator) {
    let plane = ControlPlane::builder().crds(crds()).start().await.unwrap();
    apply_chart_rbac(&plane, "fleet", "--set connectors.url=https://unused.example").await;
    let fairlead_ns = TestNamespace::named(&plane, "fairlead".into());
    fairlead_ns.assert_cli("cluster add oslo --dial-out", 1, &["Set the chart's connectors.url"]).await;
    let balancer = Balancer::start().await;
    let operator = balancer.spawn_replica(&plane).await;
    fairlead_ns.wait_until("ConfigMap/fairlead-connectors", "been published", Value::is_object).await;
    (plane, balancer, operator)
}

async fn connector_arguments(member: &ControlPlane) -> Vec<String> {
    let deployment = TestNamespace::named(member, "fairlead".into()).get(CONNECTOR).await;
    serde_json::from_value(deployment["spec"]["template"]["spec"]["containers"][0]["args"].clone()).unwrap()
}

fn connect(member: &ControlPlane, arguments: &[String]) -> Operator {
    let kubeconfig = member.kubeconfig_as("system:serviceaccount:fairlead:hub").unwrap();
    Operator::spawn(&kubeconfig, &Vec::from_iter(arguments.iter().map(String::as_str)))
}

async fn registration(hub: &TestNamespace<'_>, member: &str) -> Value {
    let stored = hub.get(&format!("Secret/{member}-connector")).await["data"]["registration"].take();
    serde_json::from_slice(&serde_json::from_value::<ByteString>(stored).unwrap().0).unwrap()
}

async fn wait_for_member_status(hub: &TestNamespace<'_>, member: &str, text: &str) {
    hub.wait_until(&format!("SveltosCluster/{member}"), text, |member| {
        member["status"].to_string().contains(text)
    })
    .await;
}

#[tokio::test]
async fn everything_works_over_a_connector_through_new_keys_a_new_leader_and_an_absence() {
    let (plane, balancer, leader) = start_hub().await;
    let fleet = TestFleet::unregistered(&plane).await;
    let [(_, canary), (prod, prod_kubeconfig)] = &shared_clusters().await.members;
    let hub = &fleet.hub;
    fleet.register("canary", canary).await;
    let add = format!("cluster add prod --dial-out --from-kubeconfig {}", prod.kubeconfig().display());
    hub.assert_cli(&add, 0, &["Its connector will dial https://127.0.0.1"]).await;
    wait_for_member_status(hub, "prod", "its connector has not joined yet").await;
    let standby = balancer.spawn_replica(&plane).await;
    let arguments = [connector_arguments(prod).await, vec!["--key-life=3s".into()]].concat();
    let connect = || Operator::spawn(prod_kubeconfig, &Vec::from_iter(arguments.iter().map(String::as_str)));
    let connector = connect();
    wait_for_member_status(hub, "prod", "Healthy").await;
    let backup = hub.get("Secret/prod-connector").await;

    let selector = json!({ "group": "", "version": "v1", "kind": "Namespace", "name": hub.name, "labelFilters": [{ "key": "gpu", "operation": "Has" }] });
    let spec = json!({ "classifierLabels": [{ "key": "tier", "value": "gpu" }], "deployedResourceConstraint": { "resourceSelectors": [selector] } });
    hub.create("Classifier/gpu", json!({ "spec": spec })).await;
    fleet
        .create_rollout(
            "1",
            json!({ "checks": [{ "name": "smoke", "job": { "image": "smoke", "args": ["0"] } }] }),
        )
        .await;
    fleet.wait_for_phase("Succeeded", "1 is verified in every cluster").await;
    fleet.members[1]
        .patch(&format!("Namespace/{}", hub.name), json!({ "metadata": { "labels": { "gpu": "yes" } } }))
        .await;
    hub.wait_for("SveltosCluster/prod", "/metadata/labels/tier", json!("gpu")).await;
    connector.wait_for_log("the hub has the new key").await;
    assert_eq!(
        connector.process.log().matches("connected to the hub").count(),
        1,
        "a new key cuts nothing off"
    );

    fleet.release("2-bad-prod").await;
    fleet.members[1].wait_for(WEB, IMAGE, json!("registry.example:5000/web:2-bad-prod")).await;
    drop(leader);
    standby.wait_for_log("a connector has connected").await;
    fleet.wait_for_phase("RolledBack", "it failed in prod").await;
    assert_eq!(fleet.tags().await, ["1", "1"]);

    // While the connector is away the fleet moves on, and the hub is restored to the time of an earlier key.
    drop(connector);
    wait_for_member_status(hub, "prod", "its connector is not connected").await;
    let waves = json!([{ "name": "all", "maxUnverified": 1, "maxParallel": 2 }]);
    hub.patch(ROLLOUT, json!({ "spec": { "release": { "version": "3" }, "checks": null, "timeout": "20s", "waves": waves } }))
        .await;
    fleet.wait_for_phase("Partial", "").await;
    assert_ne!(hub.get("Secret/prod-connector").await["data"], backup["data"]);
    hub.patch("Secret/prod-connector", json!({ "data": backup["data"] })).await;
    let connector = connect();
    fleet.members[1].wait_for(WEB, IMAGE, json!("registry.example:5000/web:3")).await;

    let keys = TestNamespace::named(prod, "fairlead".into()).get(KEYS).await;
    let token: ByteString = serde_json::from_value(keys["data"]["joinToken"].clone()).unwrap();
    let on_hub =
        format!("{}{}{}", registration(hub, "prod").await, standby.process.log(), connector.process.log());
    assert!(
        !on_hub.contains(&String::from_utf8(token.0).unwrap()) && !on_hub.contains("PRIVATE"),
        "{on_hub}"
    );
    hub.assert_cli("cluster remove prod", 0, &["Its connector is cut off"]).await;
    connector.wait_for_log("the connection to the hub has ended").await;
    connector.wait_for_log("the hub has no such member").await;
    assert!(hub.get("Secret/prod-connector").await.is_null());
}

#[tokio::test]
async fn a_stolen_replayed_or_expired_token_a_copied_key_and_a_wrong_hub_are_refused() {
    let ((plane, _balancer, _operator), member) = tokio::join!(start_hub(), ControlPlane::builder().start());
    let hub = TestNamespace::on(&plane).await;
    let member = member.unwrap();
    let other = &shared_clusters().await.members[0].0;
    let fairlead_ns = TestNamespace::named(&member, "fairlead".into());
    let apply_printed = async |words: &str| {
        let mut command = fairlead(&Vec::from_iter(words.split(' ')));
        let output = command.args(["-n", &hub.name]).env("KUBECONFIG", plane.kubeconfig()).output().unwrap();
        assert!(String::from_utf8(output.stderr).unwrap().contains("Apply this there within"));
        member.apply("", &String::from_utf8(output.stdout).unwrap()).await.unwrap();
    };
    let assert_refused = async |member: &ControlPlane, arguments: &[String], why: &str| {
        let connector = connect(member, arguments);
        connector.wait_for_log(why).await;
        assert!(!connector.process.log().contains("connected to the hub"));
    };

    apply_printed("cluster add oslo --dial-out --join-within 0s --allow shop --create-namespace").await;
    let own = connector_arguments(&member).await;
    assert_refused(&member, &own, "its join token has expired").await;
    wait_for_member_status(&hub, "oslo", "its connector has not joined, and the token expired").await;

    let add = format!("cluster add oslo --dial-out --from-kubeconfig {}", member.kubeconfig().display());
    hub.assert_cli(&add, 0, &[]).await;
    hub.assert_cli("cluster add bergen --dial-out --image mirror:1", 0, &[]).await;
    hub.assert_cli("cluster add bergen --dial-out -l a=b", 0, &["mirror:1"]).await;
    hub.assert_cli("cluster add bergen --dial-out --image=", 0, &["fairlead:test"]).await;
    hub.assert_cli(&add.replace("oslo", "bergen"), 1, &["a connector for another name", "--replace"]).await;
    let with_flag = |flag: &str, value: &str| {
        let replace =
            |old: &String| if old.starts_with(flag) { format!("{flag}{value}") } else { old.clone() };
        Vec::from_iter(own.iter().map(replace))
    };
    assert_refused(&member, &with_flag("--member=", "bergen"), "its join token is wrong").await;
    assert_refused(
        &member,
        &with_flag("--hub-fingerprint=", &format!("sha256:{}", "0".repeat(64))),
        "does not have the certificate",
    )
    .await;
    other
        .apply("", include_str!("../../../../../deploy/connector.yaml").rsplit_once("---").unwrap().0)
        .await
        .unwrap();
    let thief = TestNamespace::named(other, "fairlead".into());
    thief
        .patch(KEYS, json!({ "data": { "joinToken": fairlead_ns.get(KEYS).await["data"]["joinToken"] } }))
        .await;
    assert_refused(other, &own, "the member is another cluster").await;
    assert!(
        registration(&hub, "oslo").await["key"].is_null()
            && registration(&hub, "bergen").await["key"].is_null()
    );

    let connector = connect(&member, &own);
    wait_for_member_status(&hub, "oslo", "Healthy").await;
    assert_refused(&member, &own, "another connector with the same key is connected").await;
    connector.wait_for_log("the hub has the new key").await;
    assert_refused(&member, &with_flag("--member=", "bergen"), "its key is unknown").await;
    thief.patch(KEYS, json!({ "data": fairlead_ns.get(KEYS).await["data"] })).await;
    assert_refused(other, &own, "the member is another cluster").await;
    fairlead_ns.patch(KEYS, json!({ "data": { "keys": null } })).await;
    assert_refused(&member, &own, "its join token is wrong, used or expired").await;
    assert!(!connector.process.log().contains("has ended"));

    // A member that has lost its keys joins anew, and the connector with the old keys is cut off.
    hub.assert_cli(&add, 0, &[]).await;
    connect(&member, &own).wait_for_log("connected to the hub").await;
    connector.wait_for_log("the connection to the hub has ended").await;

    hub.assert_cli("cluster remove oslo --purge", 1, &["the hub has no credentials for it"]).await;
    let purge = |plane: &ControlPlane| {
        format!("cluster remove oslo --purge --from-kubeconfig {}", plane.kubeconfig().display())
    };
    hub.assert_cli(&purge(other), 1, &["not known to be the cluster of oslo"]).await;
    hub.assert_cli(
        &purge(&member),
        0,
        &["deleted Deployment fairlead/connector", "deleted Role shop/fairlead-release"],
    )
    .await;
}
