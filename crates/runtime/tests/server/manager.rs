use std::sync::Arc;

use fairlead_runtime::{
    Certificate, Controller, Election, Manager, ManagerError, MetricsEndpoint, Next, View,
};
use fairlead_testkit::{Fault, Scratch};
use k8s_openapi::api::{authentication::v1::TokenRequest, coordination::v1::Lease, core::v1::ServiceAccount};
use kube::{
    api::PostParams,
    core::{ApiResource, GroupVersionKind},
};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::support::*;

#[tokio::test]
async fn readiness_waits_for_the_caches_but_not_for_a_missing_kind() {
    let fixture = Fixture::new().await;
    fixture.proxy.intercept(|request| {
        (request.is_watch() && request.path.ends_with("widgets")).then_some(Fault::Refuse(403))
    });
    let missing =
        View::<Value>::of(ApiResource::from_gvk(&GroupVersionKind::gvk("example.test", "v1", "Absent")));
    let controller = Log::default().controller(Controller::of("ready", fixture.widgets()).reads(missing));
    let (listener, url) = listen("http");
    let _running =
        Operator::start(Manager::new(fixture.cluster.clone()).controller(controller).probes(listener));

    until("a list that no watch followed", async || fixture.read_count("widgets"), |lists| *lists > 1).await;
    assert_eq!((get(&url, "/healthz").await.0, get(&url, "/readyz").await.0), (200, 503));
    fixture.proxy.heal();
    until("readiness", async || get(&url, "/readyz").await, |(code, _)| *code == 200).await;
}

#[tokio::test]
async fn metrics_have_controller_runtimes_names() {
    let fixture = Fixture::new().await;
    fixture.put_widget("a", 1).await;
    let controller = Log::default().controller(Controller::of("counted", fixture.widgets()).workers(3));
    let (listener, url) = listen("http");
    let manager = Manager::new(fixture.cluster.clone()).controller(controller);
    let _running = Operator::start(manager.metrics(MetricsEndpoint::plain(listener)));

    let success = r#"controller_runtime_reconcile_total{controller="counted",result="success"} 1"#;
    let (_, text) =
        until("a pass", async || get(&url, "/metrics").await, |(_, text)| text.contains(success)).await;
    for series in [
        r#"controller_runtime_max_concurrent_reconciles{controller="counted"} 3"#,
        r#"controller_runtime_reconcile_errors_total{controller="counted"} 0"#,
        r#"controller_runtime_reconcile_time_seconds_count{controller="counted"} 1"#,
        r#"workqueue_adds_total{name="counted",controller="counted"} 1"#,
        r#"workqueue_depth{name="counted",controller="counted",priority="-100"} 0"#,
        r#"rest_client_request_duration_seconds_count{verb="GET",host="127.0.0.1:"#,
        r#"rest_client_requests_total{code="200",method="GET",host="127.0.0.1:"#,
    ] {
        assert!(text.contains(series), "{series} is not in\n{text}");
    }
}

#[tokio::test]
async fn secure_metrics_check_the_caller_and_pick_up_a_new_certificate() {
    let fixture = Fixture::new().await;
    let scratch = Scratch::new().unwrap();
    let issue = || {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        scratch.write("tls.crt", made.cert.pem()).unwrap();
        scratch.write("tls.key", made.signing_key.serialize_pem()).unwrap();
        let root = reqwest::Certificate::from_der(made.cert.der()).unwrap();
        reqwest::Client::builder().no_proxy().tls_certs_only([root]).build().unwrap()
    };
    let first = issue();
    let (listener, url) = listen("https");
    let files = Certificate::Files { certificate: scratch.path("tls.crt"), key: scratch.path("tls.key") };
    let _running = Operator::start(
        Manager::new(fixture.cluster.clone()).metrics(MetricsEndpoint::secure(listener, files)),
    );

    let name = &fixture.namespace;
    fixture
        .plane
        .apply(name, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: scraper}}")
        .await
        .unwrap();
    let request = json!({ "spec": { "audiences": [] } });
    let accounts = fixture.api::<ServiceAccount>();
    let token: TokenRequest =
        accounts.create_subresource("token", "scraper", &PostParams::default(), &request).await.unwrap();
    let token = serde_json::to_value(token).unwrap()["status"]["token"].as_str().unwrap().to_owned();
    let scrape = async |client: &reqwest::Client, token: &str| {
        client.get(format!("{url}/metrics")).bearer_auth(token).send().await.unwrap().status().as_u16()
    };
    assert_eq!(
        [scrape(&first, "").await, scrape(&first, "wrong").await, scrape(&first, &token).await],
        [401, 401, 403]
    );

    let rights = format!(
        "{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {{name: {name}}},
          roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: 'system:monitoring'}},
          subjects: [{{kind: ServiceAccount, name: scraper, namespace: {name}}}]}}"
    );
    fixture.plane.apply(name, &rights).await.unwrap();
    let second = issue();
    until("access", async || scrape(&second, &token).await, |code| *code == 200).await;
}

#[tokio::test]
async fn shutdown_lets_a_pass_finish_but_not_for_ever() {
    for finishes in [true, false] {
        let fixture = Fixture::new().await;
        fixture.put_widget("a", 1).await;
        fixture.put_widget("b", 1).await;
        let log = Log::default();
        let gate = Arc::new(Semaphore::new(0));
        let passes = log.clone();
        let permits = gate.clone();
        let controller = Controller::of("slow", fixture.widgets()).reconcile(move |_, context| {
            let log = passes.clone();
            let gate = permits.clone();
            async move {
                log.push(format!("start {}", context.key().name()));
                drop(gate.acquire().await);
                log.push("end");
                Ok(Next::on_change())
            }
        });
        let (listener, url) = listen("http");
        let manager = Manager::new(fixture.cluster.clone()).controller(controller).probes(listener);
        let mut operator =
            Operator::start(manager.shutdown_grace(millis(if finishes { 60_000 } else { 100 })));
        log.wait_for("start a").await;
        operator.stop();
        if finishes {
            until("shutdown to begin", async || get(&url, "/readyz").await.1, |why| why == "shutting down")
                .await;
            gate.add_permits(1);
            operator.ended().await.unwrap();
            assert_eq!(log.lines(), ["start a", "end"]);
        } else {
            assert!(matches!(operator.ended().await, Err(ManagerError::ShutdownTimedOut(_))));
        }
    }
}

#[tokio::test]
async fn two_controllers_may_not_share_a_name() {
    let fixture = Fixture::new().await;
    let twin = || Log::default().controller(Controller::of("twin", fixture.widgets()));
    let outcome =
        Manager::new(fixture.cluster.clone()).controller(twin()).controller(twin()).run_until(async {}).await;
    assert!(matches!(outcome, Err(ManagerError::DuplicateController(name)) if name == "twin"));
}

/// Starts a replica, connected through `connection`, that competes in `fixture`'s namespace.
fn replica(fixture: &Fixture, connection: &Fixture, lease_millis: u64) -> (Operator, Log) {
    let log = Log::default();
    let election = Election::new(&fixture.namespace, "leader").lease_duration(millis(lease_millis));
    let manager = Manager::new(connection.cluster.clone()).leader_election(election);
    (Operator::start(manager.controller(log.controller(Controller::of("led", fixture.widgets())))), log)
}

#[tokio::test]
async fn a_leader_that_is_cut_off_stops_before_the_standby_starts() {
    let fixture = Fixture::new().await;
    let other = Fixture::new().await;
    fixture.put_widget("a", 1).await;
    let (leader, leader_log) = replica(&fixture, &fixture, 6000);
    leader_log.wait_for("a=1").await;
    let (_standby, standby_log) = replica(&fixture, &other, 6000);
    until("the standby to look twice", async || other.read_count("leases/leader"), |reads| *reads > 1).await;

    fixture.proxy.intercept(|request| request.path.contains("leases").then_some(Fault::Hang));
    assert!(matches!(leader.ended().await, Err(ManagerError::LeadershipLost { .. })));
    assert_eq!(standby_log.lines(), [""; 0]);
    standby_log.wait_for("a=1").await;
    let lease = fixture.api::<Lease>().get("leader").await.unwrap();
    assert_eq!(lease.spec.unwrap().lease_transitions, Some(1));
}

#[tokio::test]
async fn a_leader_that_shuts_down_hands_over_without_waiting_for_expiry() {
    let fixture = Fixture::new().await;
    let other = Fixture::new().await;
    fixture.put_widget("a", 1).await;
    // Far longer than any wait in this test.
    let (leader, leader_log) = replica(&fixture, &fixture, 3_600_000);
    leader_log.wait_for("a=1").await;
    leader.shut_down().await.unwrap();
    let (_next, next_log) = replica(&fixture, &other, 3_600_000);
    next_log.wait_for("a=1").await;
}

#[tokio::test]
async fn the_leader_says_so_in_its_metrics() {
    let fixture = Fixture::new().await;
    let manager =
        Manager::new(fixture.cluster.clone()).leader_election(Election::new(&fixture.namespace, "leader"));
    let (_operator, metrics) = start_with_metrics(manager);
    metrics.wait_for(r#"leader_election_master_status{name="leader"} 1"#).await;
    metrics.wait_for(r#"leader_election_slowpath_total{name="leader"} 0"#).await;
}

#[tokio::test]
async fn once_its_term_is_over_a_leader_can_read_but_write_nowhere() {
    let fixture = Fixture::new().await;
    let member = fixture.member("edge", 1).await;
    let manager = fixture.manager().leader_election(Election::new(&fixture.namespace, "leader"));
    let fleet = manager.fleet();
    let leader = Operator::start(manager);
    let edge = fairlead_testkit::eventually("the member", async || fleet.get("edge")).await;
    let clusters = [fixture.cluster.clone(), fixture.cluster.impersonating("kim").unwrap(), edge];
    let write = async |cluster: &fairlead_runtime::Cluster| {
        let maps = kube::Api::<k8s_openapi::api::core::v1::ConfigMap>::namespaced(
            cluster.client(),
            &member.namespace,
        );
        fairlead_runtime::Error::from(maps.delete("absent", &Default::default()).await.unwrap_err()).code()
    };
    for (cluster, answer) in clusters.iter().zip([404, 403, 404]) {
        assert_eq!(write(cluster).await, Some(answer));
    }
    leader.shut_down().await.unwrap();
    for cluster in &clusters {
        assert_eq!(write(cluster).await, None);
    }
    fixture.cluster.client().apiserver_version().await.unwrap();
}

#[tokio::test]
async fn a_warm_standby_takes_over_without_listing_again() {
    let fixture = Fixture::new().await;
    let other = Fixture::new().await;
    fixture.put_widget("a", 1).await;
    let (leader, leader_log) = replica(&fixture, &fixture, 3_600_000);
    leader_log.wait_for("a=1").await;
    let log = Log::default();
    let standby = Manager::new(other.cluster.clone())
        .leader_election(Election::new(&fixture.namespace, "leader"))
        .warm_standby()
        .controller(log.controller(Controller::of("logger", fixture.widgets())));
    let _standby = Operator::start(standby);
    let is_watching = async || other.proxy.requests().iter().any(|request| request.is_watch());
    until("its watch", is_watching, |is_watching| *is_watching).await;
    fixture.put_widget("a", 2).await;
    leader_log.wait_for("a=2").await;
    assert_eq!((log.lines().len(), other.read_count("widgets")), (0, 1));
    leader.shut_down().await.unwrap();
    log.wait_for("a=2").await;
    assert_eq!(other.read_count("widgets"), 1);
}
