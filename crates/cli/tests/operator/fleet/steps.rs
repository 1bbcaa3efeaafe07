//! Steps on real API servers, with a real gateway's reports. No request is sent, since the node is simulated.

use fairlead_testkit::Gateway;

use super::*;

const ROUTE: &str = "HTTPRoute/web";
const CANARY: &str = "Deployment/web-fairlead-canary";

/// Starts the gateway in the member `prod`, unless it is running.
pub async fn start_gateway() {
    static GATEWAY: OnceCell<Gateway> = OnceCell::const_new();
    GATEWAY.get_or_init(async || Gateway::start(&shared_clusters().await.members[1].0).await.unwrap()).await;
}

/// Gives `web` a Service and a route, and waits until the gateway has accepted the route.
pub async fn expose(member: &TestNamespace<'_>, route: &str) {
    let ports = json!([{ "port": 80, "appProtocol": "kubernetes.io/h2c" }]);
    member
        .create("Service/web", json!({ "spec": { "selector": { "app": "Deployment-web" }, "ports": ports } }))
        .await;
    let rules = json!([{ "backendRefs": [{ "name": "web", "port": 80 }] }]);
    let spec = json!({ "parentRefs": Gateway::parent_refs(), "hostnames": [format!("{}.test", member.name)], "rules": rules });
    member.create(route, json!({ "spec": spec })).await;
    member
        .wait_for(route, "/status/parents/0/conditions", json!([{ "status": "True" }, { "status": "True" }]))
        .await;
}

/// A route's backends and their weights, such as `web=0 web-fairlead-stable=100`.
pub fn weights(route: &Value) -> String {
    let backends = route["spec"]["rules"][0]["backendRefs"].as_array().unwrap().iter();
    Vec::from_iter(
        backends.map(|backend| format!("{}={}", backend["name"].as_str().unwrap(), backend["weight"])),
    )
    .join(" ")
}

pub async fn assert_no_canary(member: &TestNamespace<'_>, route: &str) {
    assert_eq!(weights(&member.get(route).await), "web=1");
    for kind in ["Deployment", "Service", "Pod"] {
        let objects = member.get(kind).await;
        let names = Vec::from_iter(
            objects.as_array().unwrap().iter().map(|object| object["metadata"]["name"].to_string()),
        );
        assert!(!names.concat().contains("fairlead"), "{names:?}");
    }
}

impl TestFleet<'_> {
    /// Releases 1 to production alone, with one step of this bake.
    async fn release_in_steps(&self, traffic: Value, bake: &str) {
        let waves = json!([{ "name": "prod", "steps": [{ "weight": 20, "bake": bake }] }]);
        self.create_rollout(
            "1",
            json!({ "clusters": { "matchLabels": { "ring": "prod" } }, "traffic": traffic, "waves": waves }),
        )
        .await;
    }

    async fn hold_at_weight(&self) {
        start_gateway().await;
        expose(&self.members[1], ROUTE).await;
        self.release_in_steps(json!({ "httpRoute": "web", "settle": "1s" }), "1h").await;
        self.wait_for_phase("Progressing", "step 1 of 1, at 20%: it has baked").await;
        assert_eq!(
            weights(&self.members[1].get(ROUTE).await),
            "web=0 web-fairlead-stable=80 web-fairlead-canary=20"
        );
    }
}

#[tokio::test]
async fn a_grpc_route_is_split_and_ends_as_it_began_and_the_fleet_rollout_keeps_no_finalizer() {
    let (fleet, ()) = tokio::join!(TestFleet::on_shared_hub(), start_gateway());
    let prod = &fleet.members[1];
    expose(prod, "GRPCRoute/web").await;
    let before = prod.get("GRPCRoute/web").await;
    fleet.release_in_steps(json!({ "grpcRoute": "web", "settle": "1s" }), "5s").await;
    prod.wait_until("GRPCRoute/web", "a weight", |route| weights(route).ends_with("canary=20")).await;
    fleet.wait_for_phase("Succeeded", "").await;
    assert_no_canary(prod, "GRPCRoute/web").await;
    let plotted =
        json!([{ "cluster": "prod", "check": null, "points": [{ "value": 20 }, { "value": 100 }] }]);
    fleet.hub.wait_for("FleetRun/web-1", "/status/series", plotted).await;
    let after = prod.get("GRPCRoute/web").await;
    assert!(
        after["spec"] == before["spec"] && !after["metadata"].to_string().contains("fairlead-fleet"),
        "{after}"
    );
    assert_eq!(fleet.hub.get(ROLLOUT).await["metadata"]["finalizers"].as_array().map_or(0, Vec::len), 0);
}

#[tokio::test]
async fn a_fleet_rollout_that_is_deleted_while_the_operator_is_down_stays_until_its_canary_is_gone() {
    let hub = ControlPlane::builder().crds(crds()).start().await.unwrap();
    let (fleet, proxy) = TestFleet::with_proxy(&hub).await;
    let operator = fleet.spawn_operator();
    fleet.hold_at_weight().await;
    drop(operator);
    fleet.hub.delete(ROLLOUT).await;
    proxy.intercept(|request| {
        request.path.contains("httproutes").then_some(fairlead_testkit::Fault::Refuse(503))
    });
    let _operator = fleet.spawn_operator();
    let explains_wait = |rollout: &Value| {
        rollout["status"]["message"].to_string().contains("It is being deleted, and prod still has a canary")
    };
    fleet.hub.wait_until(ROLLOUT, "said what it waits for", explains_wait).await;
    proxy.intercept(|_| None);
    fleet.hub.wait_for(ROLLOUT, "", Value::Null).await;
    assert_no_canary(&fleet.members[1], ROUTE).await;
    assert_eq!(fleet.tags().await, ["0", "0"]);
}

#[tokio::test]
async fn a_canary_that_is_edited_or_a_route_that_is_reset_is_put_back_and_the_users_edits_are_kept() {
    let fleet = TestFleet::on_shared_hub().await;
    let prod = &fleet.members[1];
    fleet.hold_at_weight().await;
    for command in ["cluster pause prod", "cluster remove prod"] {
        fleet.hub.assert_cli(command, 1, &["prod has a canary of web", "fairlead skip web prod"]).await;
    }
    prod.edit(CANARY, |canary| *canary.pointer_mut(IMAGE).unwrap() = "registry.example:5000/web:0".into())
        .await;
    prod.wait_for(CANARY, IMAGE, json!("registry.example:5000/web:1")).await;

    let matches = json!([{ "path": { "type": "PathPrefix", "value": "/new" } }]);
    let rules = json!([{ "matches": matches, "backendRefs": [{ "name": "web", "port": 80 }] }]);
    prod.patch(ROUTE, json!({ "spec": { "rules": rules } })).await;
    fleet.wait_for_phase("Progressing", "git has reset the weights in HTTPRoute web").await;
    prod.wait_until(ROUTE, "its weight again", |route| weights(route).ends_with("canary=20")).await;

    prod.patch(WEB, json!({ "spec": { "replicas": 10 } })).await;
    prod.wait_for(CANARY, "/spec/replicas", json!(2)).await;
    fleet.hub.assert_cli("rollback web", 0, &[]).await;
    fleet.wait_for_phase("RolledBack", "").await;
    assert_no_canary(prod, ROUTE).await;
    assert_eq!(prod.get(ROUTE).await["spec"]["rules"][0]["matches"], matches);
    assert_eq!(prod.get(WEB).await["spec"]["replicas"], 10);
}

#[tokio::test]
async fn what_would_lose_requests_holds_the_run_before_anything_is_made() {
    let (fleet, ()) = tokio::join!(TestFleet::on_shared_hub(), start_gateway());
    let prod = &fleet.members[1];
    expose(prod, ROUTE).await;
    let pod = json!({ "metadata": { "labels": { "app": "Deployment-web" } }, "spec": { "containers": [{ "name": "app", "image": "other" }] } });
    prod.create("Pod/other", pod).await;
    prod.wait_for("Pod/other", "/status/phase", json!("Running")).await;
    let policy = json!({
        "targetRefs": [{ "group": "", "kind": "Service", "name": "web" }],
        "validation": { "hostname": "web.test", "wellKnownCACertificates": "System" },
    });
    prod.create("BackendTLSPolicy/web", json!({ "spec": policy })).await;
    prod.patch(WEB, json!({ "spec": { "strategy": { "type": "Recreate", "rollingUpdate": null } } })).await;
    fleet.release_in_steps(json!({ "httpRoute": "web" }), "1h").await;

    fleet.wait_for_phase("Waiting", "has the strategy Recreate").await;
    prod.patch(WEB, json!({ "spec": { "strategy": { "type": "RollingUpdate" } } })).await;
    fleet.wait_for_phase("Waiting", "the Service web also selects the Pod other").await;
    prod.delete("Pod/other").await;
    fleet
        .wait_for_phase(
            "Waiting",
            "add the Services web-fairlead-stable and web-fairlead-canary to its targetRefs",
        )
        .await;
    assert_no_canary(prod, ROUTE).await;
    prod.create("Service/web-fairlead-canary", json!({ "spec": { "ports": [{ "port": 80 }] } })).await;
    fleet
        .wait_for_phase("Waiting", "Service web-fairlead-canary exists, and the canary needs that name")
        .await;
}

#[tokio::test]
async fn a_namespace_that_is_deleted_in_a_step_takes_its_fleet_rollout_with_it() {
    let hub = TestNamespace::on(&shared_clusters().await.hub).await;
    create_workload_with_rbac(&hub, WEB).await;
    let waves = json!([{ "name": "all", "steps": [{ "weight": 50, "bake": "1h" }] }]);
    let target = json!({ "kind": "Deployment", "name": "web" });
    hub.create(ROLLOUT, json!({ "spec": { "release": { "version": "1" }, "target": target, "waves": waves, "gracePeriod": "1s" } })).await;
    wait_for_phase(&hub, ROLLOUT, "Progressing", "it has baked").await;
    hub.delete("RoleBinding/fairlead-release").await;
    hub.delete(&format!("Namespace/{}", hub.name)).await;
    hub.wait_for(ROLLOUT, "", Value::Null).await;
}
