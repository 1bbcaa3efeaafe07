//! Steps under load through a real gateway, and checks that ask real Pods and a real Prometheus.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{app::*, support::*, testbed::*, traffic::*};

const CANARIES: &str = include_str!("../../../../docs/canaries.md");

fn with_steps(steps: Value) -> Value {
    json!({ "traffic": { "httpRoute": "web" }, "gracePeriod": "5s", "waves": [{ "name": "all", "steps": steps }] })
}

fn http_check(condition: &str) -> Value {
    json!([{ "name": "page", "http": { "service": { "name": "web", "port": 80 }, "condition": condition, "interval": "2s" } }])
}

#[tokio::test]
async fn a_weight_of_20_gets_a_fifth_of_the_requests_and_a_promotion_fails_none() {
    let Some((testbed, gateway)) = testbed_with_gateway().await else { return };
    let app = App::new(testbed).await;
    let route = app.deploy_behind(gateway, json!({ "tier": "front" })).await;
    let before = app.member.get(WEB).await;
    app.push("2", &server("2", 0)).await;
    let load = app.start_load(gateway, "/");
    let mut spec = with_steps(json!([{ "weight": 20, "bake": "1h" }]));
    spec["checks"] = http_check("body == version && json == 2 && cluster == 'oslo'");
    app.create_rollout("2", spec).await;

    app.wait_for_message("step 1 of 1, at 20%: it has baked").await;
    let share = load.next(600).await.iter().filter(|tag| *tag == "2").count() as f64 / 6.0;
    println!("a weight of 20 got {share:.1}%");
    assert!((17.0..=23.0).contains(&share), "{share}");
    assert_eq!(app.member.get(WEB).await["spec"], before["spec"]);
    let pods = app.wait_for_pods("three", |pods| pods.len() == 3).await;
    assert!(pods.iter().all(|pod| pod["metadata"]["labels"]["tier"] == "front"));

    app.hub.assert_cli("expedite web --skip bakes --reason measured", 0, &[]).await;
    app.wait_until_verified().await;
    app.assert_no_canary(&route).await;
    load.assert_ends_on("2").await;
    let edited = app.hub.plane.kubeconfig().with_file_name(&app.member.name);
    std::fs::write(&edited, app.route("/shop").to_string()).unwrap();
    app.kubectl(&format!("apply --server-side --field-manager=fairlead-testkit -f {}", edited.display()))
        .await;
}

/// Kills the operator each time that the route, a Service or a Deployment has changed, until `actions` ends.
async fn with_crashes(hub: &Hub, app: &App<'_>, actions: impl Future<Output = ()>) {
    let state = async || {
        let mut state = Vec::new();
        for kind in ["HTTPRoute", "Service", "Deployment"] {
            let objects = app.member.get(kind).await;
            state.extend(objects.as_array().unwrap().iter().map(|object| object["spec"].clone()));
        }
        state
    };
    let mut crashes = 0;
    let crash = async {
        loop {
            let before = state().await;
            let _operator = hub.spawn_operator();
            while state().await == before {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            crashes += 1;
        }
    };
    tokio::select! { () = actions => {}, () = crash => {} }
    println!("the operator was killed {crashes} times");
    assert!(crashes >= 6);
}

#[tokio::test]
async fn a_promotion_fails_no_request_although_the_operator_is_killed_at_each_change() {
    let Some((testbed, gateway)) = testbed_with_gateway().await else { return };
    let hub = Hub::start().await;
    let app = App::on(&hub, &testbed.member, &testbed.registry).await;
    let route = app.deploy_behind(gateway, json!({})).await;
    app.push("2", &server("2", 0)).await;
    let load = app.start_load(gateway, "/");
    app.create_rollout(
        "2",
        with_steps(json!([{ "weight": 20, "bake": "2s" }, { "weight": 60, "bake": "2s" }])),
    )
    .await;
    with_crashes(&hub, &app, app.wait_until_verified()).await;
    app.assert_no_canary(&route).await;
    load.assert_ends_on("2").await;
}

#[tokio::test]
async fn a_rollback_fails_no_request_although_the_operator_is_killed_at_each_change() {
    let Some((testbed, gateway)) = testbed_with_gateway().await else { return };
    let hub = Hub::start().await;
    let app = App::on(&hub, &testbed.member, &testbed.registry).await;
    let route = app.deploy_behind(gateway, json!({})).await;
    app.push("2", &server("2", 0)).await;
    let load = app.start_load(gateway, "/");
    app.create_rollout("2", with_steps(json!([{ "weight": 50, "bake": "1h" }]))).await;
    let actions = async {
        app.wait_for_message("it has baked").await;
        app.hub.patch("FleetRun/web-1", json!({ "spec": { "rollback": {} } })).await;
        app.wait_for_rollback("").await;
    };
    with_crashes(&hub, &app, actions).await;
    app.assert_no_canary(&route).await;
    assert!(load.answers().contains(&"2".to_owned()));
    load.assert_ends_on("1").await;
}

#[tokio::test]
async fn a_release_that_a_check_fails_in_a_step_is_taken_out_and_no_request_fails() {
    let Some((testbed, gateway)) = testbed_with_gateway().await else { return };
    let app = App::new(testbed).await;
    let route = app.deploy_behind(gateway, json!({})).await;
    app.push("2", &server("9", 0)).await;
    let load = app.start_load(gateway, "/");
    let mut spec = with_steps(json!([{ "weight": 20, "bake": "1h" }]));
    spec["checks"] = http_check("body == version");
    app.create_rollout("2", spec).await;
    app.wait_for_message("the check page failed 3 times in a row: its condition is not true").await;
    assert!(!app.member.get(ROUTE).await["spec"].to_string().contains("fairlead-canary"));
    app.wait_for_rollback("").await;
    app.assert_no_canary(&route).await;
    load.assert_ends_on("1").await;
}

/// The example of the docs, at the pace of a test.
fn documented_comparison() -> Value {
    let mut spec = documented_spec(&CANARIES.replace("checkout", "web"), "web");
    spec.as_object_mut().unwrap().retain(|field, _| ["traffic", "checks"].contains(&&**field));
    spec["checks"][0]["compare"]["interval"] = "10s".into();
    spec["checks"][0]["compare"]["minDetectableRate"] = 0.05.into();
    spec["gracePeriod"] = "5s".into();
    spec["waves"] =
        json!([{ "name": "all", "steps": [{ "weight": 25, "bake": "5s" }, { "weight": 50, "bake": "5s" }] }]);
    spec
}

#[tokio::test]
async fn healthy_pods_that_fail_a_tenth_of_their_requests_are_taken_out_at_the_first_step() {
    let Some((testbed, gateway)) = testbed_with_gateway().await else { return };
    let app = App::new(testbed).await;
    let route = app.deploy_behind(gateway, json!({ "metrics": "" })).await;
    app.push("2", &server("2", 10)).await;
    let _load = app.start_load(gateway, "/cgi-bin/order");
    app.create_rollout("2", documented_comparison()).await;
    app.wait_for_rollback("the check errors failed: the release has").await;
    app.wait_for_message("and the stable Pods 0.00% (0 of").await;
    assert_eq!(app.hub.get("FleetRun/web-1").await["status"]["clusters"][0]["step"], 0);
    app.assert_no_canary(&route).await;
}

#[tokio::test]
async fn a_good_release_passes_its_comparisons_with_a_prometheus_in_the_member() {
    let Some((testbed, gateway)) = testbed_with_gateway().await else { return };
    let app = App::new(testbed).await;
    app.deploy_behind(gateway, json!({ "metrics": "" })).await;
    // On the node's network, this Pod has the address at which the test's Prometheus listens.
    let pod = json!({ "hostNetwork": true, "containers": [{ "name": "idle", "image": app.push("idle", "sleep 9999").await }] });
    app.member
        .create(
            "Pod/prometheus",
            json!({ "metadata": { "labels": { "server": "prometheus" } }, "spec": pod }),
        )
        .await;
    let service = json!({ "selector": { "server": "prometheus" }, "ports": [{ "name": "web", "port": PROMETHEUS_PORT }] });
    app.member.create("Service/prometheus", json!({ "spec": service })).await;
    app.push("2", &server("2", 0)).await;
    let load = app.start_load(gateway, "/cgi-bin/order");
    let mut spec = documented_comparison();
    spec["checks"][0]["compare"]["source"].take();
    spec["checks"][0]["compare"]["service"] = json!({ "name": "prometheus", "port": "web" });
    app.create_rollout("2", spec).await;
    app.wait_for_message("% of the evidence for a pass: the release has 0.00% (0 of").await;
    app.wait_until_verified().await;
    load.assert_ends_on("2").await;
}

#[tokio::test]
async fn without_a_route_a_weight_is_a_share_of_the_pods_and_a_crash_loop_never_reaches_the_deployment() {
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    app.deploy_edited(WEB, json!({}), |spec| spec["replicas"] = 3.into()).await;
    app.wait_until_runs_only("1").await;
    app.push("2", "sleep 5; exit 1").await;
    app.create_rollout(
        "2",
        json!({ "waves": [{ "name": "all", "steps": [{ "weight": 40, "bake": "1h" }] }] }),
    )
    .await;
    let stable = app
        .wait_for_pods("two of five", |pods| pods.iter().filter(|pod| tag_of(pod) == "2").count() == 2)
        .await;
    app.wait_for_rollback("the canary of Deployment web: container app").await;
    let names = |pods: &[Value]| {
        Vec::from_iter(
            pods.iter().filter(|pod| tag_of(pod) == "1").map(|pod| pod["metadata"]["name"].clone()),
        )
    };
    let left = app.wait_for_pods("any", |_| true).await;
    assert!(left.len() == 3 && names(&left) == names(&stable));
}

#[tokio::test]
async fn no_endpoints_and_a_misspelt_condition_are_no_data_and_a_closed_port_or_a_wrong_status_fails() {
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    app.deploy(WEB, json!({})).await;
    app.push("2", SERVE).await;
    let service = json!({ "selector": { "app": "other" }, "ports": [{ "port": 80, "targetPort": 8080 }] });
    app.member.create("Service/web", json!({ "spec": service })).await;
    let check = |condition: &str| {
        let mut checks = http_check(condition);
        checks[0]["http"]["path"] = "/missing".into();
        json!({ "checks": checks, "gracePeriod": "2s" })
    };
    app.create_rollout("2", check("body = 1")).await;
    app.wait_for_message("the check page cannot run: its condition is not valid CEL").await;
    app.hub.patch(ROLLOUT, json!({ "spec": check("true") })).await;
    app.wait_for_message("no endpoints available for service").await;
    let closed = json!({ "selector": { "app": "web" }, "ports": [{ "port": 80, "targetPort": 8081 }] });
    app.member.patch("Service/web", json!({ "spec": closed })).await;
    app.wait_for_rollback("connection refused").await;

    app.push("3", &server("3", 0)).await;
    app.member.patch("Service/web", json!({ "spec": { "ports": service["ports"] } })).await;
    app.hub
        .patch(ROLLOUT, json!({ "spec": { "release": { "version": "3" }, "checks": http_check("jsn.ok") } }))
        .await;
    app.wait_for_message("or a name other than body").await;
    app.push("4", SERVE).await;
    app.hub
        .patch(
            ROLLOUT,
            json!({ "spec": { "release": { "version": "4" }, "checks": check("true")["checks"] } }),
        )
        .await;
    app.wait_for_rollback("the Service answered 404, and not 200").await;
}
