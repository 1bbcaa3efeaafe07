//! Replicas that share the members. Each has only the chart's rights.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use axum::{body::Body, extract::Request, response::IntoResponse};
use rustix::process::{Pid, Signal, kill_process};

use super::*;

struct Replica(Operator);

impl Replica {
    async fn start(hub: &ControlPlane, flags: &[&str]) -> Self {
        let common = ["run", "--roles=fleet", "--log-format=json", "--shard-addr=127.0.0.1:0"];
        Self(Operator::spawn(&hub.kubeconfig_as(ACCOUNT).unwrap(), &[&common, flags].concat()))
    }

    /// A leader, and so many followers that have linked to it.
    async fn group<const N: usize>(hub: &ControlPlane, flags: &[&str]) -> (Self, [Self; N]) {
        let leader = Self::start(hub, flags).await;
        leader.0.logs("became the leader").await;
        let followers = futures::future::join_all([(); N].map(|()| Self::start(hub, flags))).await;
        for follower in &followers {
            follower.0.logs("linked to the leader").await;
        }
        for replica in followers.iter().chain([&leader]) {
            replica.0.logs(&format!(r#""replicas":{}"#, N + 1)).await;
        }
        (leader, followers.try_into().ok().unwrap())
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.0.process.id() as i32).unwrap(), signal).unwrap();
    }

    /// A name for a member that falls to this replica. Only that replica says that such a member has no kubeconfig.
    async fn name_for(&self, hub: &Space<'_>, ring: &str) -> String {
        let names = Vec::from_iter((0..40).map(|number| format!("{ring}-{number}")));
        for name in &names {
            hub.create(&format!("SveltosCluster/{name}"), json!({ "spec": {} })).await;
        }
        let line = self.0.logs(&format!("sveltos/{}/{ring}-", hub.name)).await;
        for name in &names {
            hub.delete(&format!("SveltosCluster/{name}")).await;
        }
        names.into_iter().find(|name| line.contains(&format!("/{name}\""))).unwrap()
    }
}

async fn hub(values: &str) -> ControlPlane {
    let plane = ControlPlane::builder().crds(crds()).start().await.unwrap();
    grant(&plane, "fleet", &format!("--set sharding=true {values}")).await;
    plane
}

impl Shop<'_> {
    async fn register_on(&self, replica: &Replica, ring: &str, kubeconfig: &std::path::Path) -> String {
        let name = replica.name_for(&self.hub, ring).await;
        self.register(&name, kubeconfig).await;
        self.hub
            .patch(&format!("SveltosCluster/{name}"), json!({ "metadata": { "labels": { "ring": ring } } }))
            .await;
        name
    }
}

/// Stands in front of a member, and answers as its Prometheus would through the API server's proxy.
struct Front {
    kubeconfig: PathBuf,
    queries: Arc<AtomicUsize>,
    _scratch: Scratch,
}

impl Front {
    async fn start(member: &Space<'_>) -> Self {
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
    let plane = hub("").await;
    let shop = Shop::unregistered(&plane).await;
    let (leader, [mut frozen, survivor]) = Replica::group(&plane, &[]).await;
    let [(_, canary), (_, prod)] = &fleet().await.members;
    shop.register_on(&survivor, "canary", canary).await;
    let prod = shop.register_on(&frozen, "prod", prod).await;
    let checks = json!([{ "name": "smoke", "job": { "image": "smoke", "args": ["0"] } }]);
    shop.rollout("1", json!({ "checks": checks })).await;
    shop.reaches("Succeeded", "1 is verified in every cluster").await;
    assert!(!leader.0.process.log().contains("the cluster joined"));

    // The follower freezes with the order to write 2 on its way, and wakes when the fleet has gone back.
    shop.release("2").await;
    shop.members[0].expect(WEB, IMAGE, image("2")).await;
    frozen.signal(Signal::STOP);
    shop.reaches("Succeeded", "2 is verified in every cluster").await;
    shop.release("3-bad-prod").await;
    shop.reaches("RollingBack", &format!("it failed in {prod}")).await;
    drop(leader);
    shop.reaches("RolledBack", &format!("it failed in {prod}")).await;
    shop.hub
        .expect(
            "FleetRun/web-3",
            "/status/clusters",
            json!([{ "state": "Reverted" }, { "state": "Reverted" }]),
        )
        .await;

    frozen.signal(Signal::CONT);
    let ended = eventually("its exit", async || frozen.0.process.exit_status().ok_or(())).await;
    assert!(!ended.success() && frozen.0.process.log().contains("lost the Lease"));
    assert_eq!(shop.tags().await, ["2", "2"]);
    assert_eq!(shop.generations().await, [5, 5], "each release and the revert are written once");
}

#[tokio::test]
async fn a_connector_is_passed_on_to_its_replica_and_serves_the_others_too() {
    let plane = hub("--set connectors.url=https://unused.example").await;
    let shop = Shop::unregistered(&plane).await;
    let flags = [
        "--connect-tls-addr=127.0.0.1:0",
        "--connect-image=fairlead:test",
        "--connect-url=https://unused.example",
    ];
    let (leader, [follower]) = Replica::group(&plane, &flags).await;
    Space::named(&plane, "fairlead".into())
        .until("ConfigMap/fairlead-connectors", "been published", Value::is_object)
        .await;
    let [canary, prod] = [Front::start(&shop.members[0]).await, Front::start(&shop.members[1]).await];
    shop.register_on(&leader, "canary", &canary.kubeconfig).await;

    // The connector can reach only the leader.
    let name = follower.name_for(&shop.hub, "prod").await;
    let url = format!("https://{}", address(&leader.0, "connectors").await);
    let mut add = fairlead(&["cluster", "add", &name, "--dial-out", "--hub-url", &url, "-n", &shop.hub.name]);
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
    shop.members[1].create("Secret/connector", secret).await;
    let arguments =
        of_kind("Deployment")["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap();
    let arguments = arguments.iter().map(|argument| argument.as_str().unwrap());
    let _connector = Operator::spawn(&prod.kubeconfig, &Vec::from_iter(arguments));
    follower.0.logs("a connector has connected").await;

    // The canary is the leader's, and is compared with the Prometheus in production.
    let service = json!({ "name": "prometheus", "port": 9090 });
    let compare = json!({ "service": service, "bad": "increase(errors[$(WINDOW)])", "total": "increase(requests[$(WINDOW)])", "interval": "2s" });
    let waves = json!([{ "name": "canary", "selector": { "matchLabels": { "ring": "canary" } } }, { "name": "prod", "approval": true }]);
    shop.rollout("1", json!({ "waves": waves, "checks": [{ "name": "errors", "compare": compare }] })).await;
    shop.hub.until(ROLLOUT, "queried its control", |_| prod.queries.load(Ordering::Relaxed) > 0).await;
    shop.reaches("Waiting", "wave prod needs an approval").await;
    shop.ask(json!({ "approvals": [{ "wave": "prod" }] })).await;
    shop.reaches("Succeeded", "1 is verified in every cluster").await;

    follower.signal(Signal::TERM);
    leader.0.logs("a connector has connected").await;
    let spec = json!({ "release": { "version": "2-bad-prod" }, "checks": null, "waves": [{ "name": "all", "maxParallel": 2 }] });
    shop.hub.patch(ROLLOUT, json!({ "spec": spec })).await;
    shop.reaches("RolledBack", &format!("it failed in {name}")).await;
    assert_eq!(shop.tags().await, ["1", "1"]);
}
