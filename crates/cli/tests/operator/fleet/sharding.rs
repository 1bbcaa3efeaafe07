//! Replicas that share the members. Each has only the chart's rights.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use axum::{body::Body, extract::Request, response::IntoResponse};

use super::*;

struct Replica(Operator);

impl Replica {
    async fn start(hub: &ControlPlane, flags: &[&str]) -> Self {
        let common = ["run", "--roles=fleet", "--log-format=json", "--shard-addr=127.0.0.1:0"];
        Self(Operator::spawn(&hub.kubeconfig_as(ACCOUNT).unwrap(), &[&common, flags].concat()))
    }

    /// Starts a leader and `N` followers, and waits until the followers have linked to the leader.
    async fn start_group<const N: usize>(hub: &ControlPlane, flags: &[&str]) -> (Self, [Self; N]) {
        let leader = Self::start(hub, flags).await;
        leader.0.wait_for_log("became the leader").await;
        let followers = futures::future::join_all([(); N].map(|()| Self::start(hub, flags))).await;
        for follower in &followers {
            follower.0.wait_for_log("linked to the leader").await;
        }
        for replica in followers.iter().chain([&leader]) {
            replica.0.wait_for_log(&format!(r#""replicas":{}"#, N + 1)).await;
        }
        (leader, followers.try_into().ok().unwrap())
    }

    /// Finds a member name that this replica owns. Only a member's owner logs that the member has no kubeconfig.
    async fn find_owned_name(&self, hub: &TestNamespace<'_>, ring: &str) -> String {
        let names = Vec::from_iter((0..40).map(|number| format!("{ring}-{number}")));
        for name in &names {
            hub.create(&format!("SveltosCluster/{name}"), json!({ "spec": {} })).await;
        }
        let line = self.0.wait_for_log(&format!("sveltos/{}/{ring}-", hub.name)).await;
        for name in &names {
            hub.delete(&format!("SveltosCluster/{name}")).await;
        }
        names.into_iter().find(|name| line.contains(&format!("/{name}\""))).unwrap()
    }
}

async fn start_hub(values: &str) -> ControlPlane {
    let plane = ControlPlane::builder().crds(crds()).start().await.unwrap();
    apply_chart_rbac(&plane, "fleet", &format!("--set sharding=true {values}")).await;
    plane
}

impl TestFleet<'_> {
    async fn register_on(&self, replica: &Replica, ring: &str, kubeconfig: &std::path::Path) -> String {
        let name = replica.find_owned_name(&self.hub, ring).await;
        self.register(&name, kubeconfig).await;
        self.hub
            .patch(&format!("SveltosCluster/{name}"), json!({ "metadata": { "labels": { "ring": ring } } }))
            .await;
        name
    }
}

/// A proxy for a member's API server.
/// It answers requests to a Service's `proxy` subresource itself, as Prometheus would.
struct MemberProxy {
    kubeconfig: PathBuf,
    queries: Arc<AtomicUsize>,
    _scratch: Scratch,
}

impl MemberProxy {
    async fn start(member: &TestNamespace<'_>) -> Self {
        let queries = Arc::<AtomicUsize>::default();
        let counted = queries.clone();
        let client = member.plane.client().unwrap();
        let namespace = format!("/namespaces/{}/", member.name);
        let answer = async move |request: Request| {
            let (mut head, body) = request.into_parts();
            let uri = head.uri.to_string();
            if uri.contains("/proxy/") {
                counted.fetch_add(1, Ordering::Relaxed);
                let count = if uri.contains("errors") { "100" } else { "100000" };
                let data =
                    json!({ "resultType": "vector", "result": [{ "metric": {}, "value": [0, count] }] });
                return json!({ "status": "success", "data": data }).to_string().into_response();
            }
            // Another test's connector has its keys in the namespace fairlead.
            head.uri = uri.replace("/namespaces/fairlead/", &namespace).parse().unwrap();
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            client.send(http::Request::from_parts(head, body.into())).await.unwrap().map(Body::new)
        };
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let cluster = json!({ "server": format!("http://{}", listener.local_addr().unwrap()) });
        tokio::spawn(fairlead_runtime::serve(listener, axum::Router::new().fallback(answer), 256).unwrap());
        let kubeconfig = json!({
            "current-context": "a", "contexts": [{ "name": "a", "context": { "cluster": "a", "user": "a" } }],
            "clusters": [{ "name": "a", "cluster": cluster }], "users": [{ "name": "a", "user": {} }],
        });
        let scratch = Scratch::new().unwrap();
        Self {
            kubeconfig: scratch.write("kubeconfig", kubeconfig.to_string()).unwrap(),
            queries,
            _scratch: scratch,
        }
    }
}

fn image(tag: &str) -> Value {
    json!(format!("registry.example:5000/web:{tag}"))
}

#[tokio::test]
async fn a_follower_that_freezes_in_a_wave_and_a_leader_that_dies_in_a_rollback_change_no_outcome() {
    let plane = start_hub("").await;
    let fleet = TestFleet::unregistered(&plane).await;
    let (leader, [mut frozen, survivor]) = Replica::start_group(&plane, &[]).await;
    let [(_, canary), (_, prod)] = &shared_clusters().await.members;
    fleet.register_on(&survivor, "canary", canary).await;
    let prod = fleet.register_on(&frozen, "prod", prod).await;
    let checks = json!([{ "name": "smoke", "job": { "image": "smoke", "args": ["0"] } }]);
    fleet.create_rollout("1", json!({ "checks": checks })).await;
    fleet.wait_for_phase("Succeeded", "1 is verified in every cluster").await;
    assert!(!leader.0.process.log().contains("the cluster joined"));

    // The follower freezes with the order to write 2 on its way, and wakes when the fleet has gone back.
    fleet.release("2").await;
    fleet.members[0].wait_for(WEB, IMAGE, image("2")).await;
    frozen.0.signal(Signal::STOP);
    fleet.wait_for_phase("Succeeded", "2 is verified in every cluster").await;
    fleet.release("3-bad-prod").await;
    fleet.wait_for_phase("RollingBack", &format!("it failed in {prod}")).await;
    drop(leader);
    fleet.wait_for_phase("RolledBack", &format!("it failed in {prod}")).await;
    fleet
        .hub
        .wait_for(
            "FleetRun/web-3",
            "/status/clusters",
            json!([{ "state": "Reverted" }, { "state": "Reverted" }]),
        )
        .await;

    frozen.0.signal(Signal::CONT);
    let ended = eventually("its exit", async || frozen.0.process.exit_status().ok_or(())).await;
    assert!(!ended.success() && frozen.0.process.log().contains("lost the Lease"));
    assert_eq!(fleet.tags().await, ["2", "2"]);
    assert_eq!(fleet.generations().await, [5, 5], "each release and the revert are written once");
}

#[tokio::test]
async fn a_connector_is_passed_on_to_its_replica_and_serves_the_others_too() {
    let plane = start_hub("--set connectors.url=https://unused.example").await;
    let fleet = TestFleet::unregistered(&plane).await;
    let flags = [
        "--connect-tls-addr=127.0.0.1:0",
        "--connect-image=fairlead:test",
        "--connect-url=https://unused.example",
    ];
    let (leader, [follower]) = Replica::start_group(&plane, &flags).await;
    TestNamespace::named(&plane, "fairlead".into())
        .wait_until("ConfigMap/fairlead-connectors", "been published", Value::is_object)
        .await;
    let canary = MemberProxy::start(&fleet.members[0]).await;
    let prod = MemberProxy::start(&fleet.members[1]).await;
    fleet.register_on(&leader, "canary", &canary.kubeconfig).await;

    // The connector can reach only the leader.
    let name = follower.find_owned_name(&fleet.hub, "prod").await;
    let url = format!("https://{}", listen_address(&leader.0, "connectors").await);
    let mut add =
        fairlead(&["cluster", "add", &name, "--dial-out", "--hub-url", &url, "-n", &fleet.hub.name]);
    let printed =
        String::from_utf8(add.env("KUBECONFIG", plane.kubeconfig()).output().unwrap().stdout).unwrap();
    let objects: Vec<Value> = serde_saphyr::from_multiple(&printed).unwrap();
    let of_kind = |kind: &str| {
        objects
            .iter()
            .find(|object| object["kind"] == kind && object["metadata"]["name"] == "connector")
            .unwrap()
    };
    let mut secret = of_kind("Secret").clone();
    secret["metadata"] = json!({});
    fleet.members[1].create("Secret/connector", secret).await;
    let arguments =
        of_kind("Deployment")["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap();
    let arguments = arguments.iter().map(|argument| argument.as_str().unwrap());
    let _connector = Operator::spawn(&prod.kubeconfig, &Vec::from_iter(arguments));
    follower.0.wait_for_log("a connector has connected").await;

    // The canary is the leader's, and is compared with the Prometheus in production.
    let service = json!({ "name": "prometheus", "port": 9090 });
    let compare = json!({ "service": service, "bad": "increase(errors[$(WINDOW)])", "total": "increase(requests[$(WINDOW)])", "interval": "2s" });
    let waves = json!([{ "name": "canary", "selector": { "matchLabels": { "ring": "canary" } } }, { "name": "prod", "approval": true }]);
    fleet
        .create_rollout("1", json!({ "waves": waves, "checks": [{ "name": "errors", "compare": compare }] }))
        .await;
    fleet.hub.wait_until(ROLLOUT, "queried its control", |_| prod.queries.load(Ordering::Relaxed) > 0).await;
    fleet.wait_for_phase("Waiting", "wave prod needs an approval").await;
    fleet.patch_latest_run(json!({ "approvals": [{ "wave": "prod" }] })).await;
    fleet.wait_for_phase("Succeeded", "1 is verified in every cluster").await;

    follower.0.signal(Signal::TERM);
    leader.0.wait_for_log("a connector has connected").await;
    let spec = json!({ "release": { "version": "2-bad-prod" }, "checks": null, "waves": [{ "name": "all", "maxParallel": 2 }] });
    fleet.hub.patch(ROLLOUT, json!({ "spec": spec })).await;
    fleet.wait_for_phase("RolledBack", &format!("it failed in {name}")).await;
    assert_eq!(fleet.tags().await, ["1", "1"]);
}
