//! Finalizers, phases, restarts, and an agent that is idle.

use fairlead_testkit::{Fault, Proxy};

use super::*;

const PROCESSED: &str = "Processed";
const WAITING: &str = "WaitingForDelivery";

#[tokio::test]
async fn the_phase_is_reset_only_by_new_content_and_a_report_is_restored() {
    let (fixture, _) = AgentFixture::on_shared_plane().await;
    let report = fixture.prefixed("EventReport/e");
    fixture.apply_config_map("a", json!({})).await;
    fixture.create_event_source("e", json!({})).await;
    let first = fixture.wait_for_report("EventReport/e", "/status/phase", json!(WAITING)).await;
    assert_eq!(first["metadata"]["finalizers"], json!(["eventreport.finalizer.projectsveltos.io"]));
    fixture
        .ns
        .wait_for(
            &fixture.prefixed("EventSource/e"),
            "/metadata/finalizers/0",
            json!("eventsource.finalizer.projectsveltos.io"),
        )
        .await;

    fixture.reports.set_status(&report, json!({ "phase": PROCESSED, "failureMessage": "theirs" })).await;
    fixture.apply_config_map("a", json!({ "no": "news" })).await;
    fixture.reports.patch(&report, json!({ "metadata": { "labels": { "theirs": "kept", "projectsveltos.io/eventsource-name": null } } })).await;
    let relabelled = fixture
        .wait_for_report("EventReport/e", "/metadata/labels", first["metadata"]["labels"].clone())
        .await;
    assert_eq!(relabelled["status"]["phase"], PROCESSED);

    fixture.apply_config_map("b", json!({})).await;
    let changed = fixture.wait_for_matches("e", &["a", "b"]).await;
    assert_eq!(changed["status"], json!({ "phase": WAITING, "failureMessage": "theirs" }));
    assert_eq!(changed["metadata"]["labels"]["theirs"], "kept");

    fixture.reports.patch(&report, json!({ "spec": { "matchingResources": null } })).await;
    fixture.wait_for_matches("e", &["a", "b"]).await;
    fixture.reports.delete(&report).await;
    let is_new = |found: &Value| {
        found["status"]["phase"] == WAITING && found["metadata"]["uid"] != first["metadata"]["uid"]
    };
    assert_eq!(fixture.reports.wait_until(&report, "come back", is_new).await["spec"], changed["spec"]);
}

#[tokio::test]
async fn a_deleted_source_waits_until_a_collector_has_seen_its_report_go() {
    let (fixture, _) = AgentFixture::on_shared_plane().await;
    fixture
        .create_source("Check/h", json!({ "resourceSelectors": [], "evaluateHealth": lua("return {}") }))
        .await;
    fixture.create_source("Classifier/c", json!({ "classifierLabels": [] })).await;
    let report = fixture.prefixed("HealthCheckReport/h");
    fixture.wait_for_report("HealthCheckReport/h", "/status/phase", json!(WAITING)).await;
    fixture.reports.set_status(&report, json!({ "phase": PROCESSED })).await;
    fixture.wait_for_report("ClassifierReport/c", "/status/phase", json!(WAITING)).await;

    fixture.ns.delete(&fixture.prefixed("Check/h")).await;
    let dying = fixture
        .reports
        .wait_until(&report, "a deletion", |found| found["metadata"]["deletionTimestamp"].is_string())
        .await;
    assert_eq!(dying["status"]["phase"], WAITING);
    fixture.ns.delete(&fixture.prefixed("Classifier/c")).await;
    fixture.ns.wait_until_gone(&fixture.prefixed("Classifier/c")).await;
    assert_eq!(fixture.reports.get(&fixture.prefixed("ClassifierReport/c")).await, Value::Null);
    assert_ne!(fixture.ns.get(&fixture.prefixed("Check/h")).await, Value::Null);

    fixture.reports.set_status(&report, json!({ "phase": PROCESSED })).await;
    fixture.reports.wait_until_gone(&report).await;
    fixture.ns.wait_until_gone(&fixture.prefixed("Check/h")).await;
}

#[tokio::test]
async fn only_annotated_sources_are_served_and_a_finalizer_of_sveltoss_own_is_left_alone() {
    let (fixture, _) = AgentFixture::on_shared_plane().await;
    let spec = json!({ "classifierLabels": [] });
    let finalizers = json!({ "metadata": { "finalizers": ["classifierfinalizer.projectsveltos.io"] } });
    for name in ["Classifier/for-others", "Classifier/left-over"] {
        fixture.ns.create(&fixture.prefixed(name), json!({ "spec": spec })).await;
    }
    fixture.ns.patch_as("manager", &fixture.prefixed("Classifier/for-others"), finalizers.clone()).await;
    fixture.ns.patch(&fixture.prefixed("Classifier/left-over"), finalizers.clone()).await;
    fixture.create_source("Classifier/ours", spec).await;
    fixture.wait_for_report("ClassifierReport/ours", "/spec/match", json!(true)).await;

    fixture
        .ns
        .patch(&fixture.prefixed("Classifier/ours"), json!({ "metadata": { "annotations": null } }))
        .await;
    for name in ["ours", "left-over"] {
        let source = fixture.prefixed(&format!("Classifier/{name}"));
        fixture
            .ns
            .wait_until(&source, "no finalizer", |found| found["metadata"]["finalizers"].is_null())
            .await;
    }
    for name in ["ours", "left-over", "for-others"] {
        assert_eq!(
            fixture.reports.get(&fixture.prefixed(&format!("ClassifierReport/{name}"))).await,
            Value::Null
        );
    }
    let others = fixture.ns.get(&fixture.prefixed("Classifier/for-others")).await;
    assert_eq!(others["metadata"]["finalizers"], finalizers["metadata"]["finalizers"]);
}

#[tokio::test]
async fn at_rest_and_across_a_restart_it_writes_nothing_and_lists_only_for_a_script_that_reads_the_clock() {
    let plane = start_plane().await;
    let fixture = AgentFixture::on(&plane).await;
    fixture.apply_config_map("a", json!({})).await;
    fixture.create_event_source("filtered", json!({ "evaluate": lua("return {matching = true}") })).await;
    fixture.create_event_source("absent", json!({ "group": "example.test", "kind": "Absent" })).await;
    let constraints = json!([{ "comparison": "GreaterThan", "version": "1.0" }]);
    fixture
        .create_source(
            "Classifier/c",
            json!({ "classifierLabels": [], "kubernetesVersionConstraints": constraints }),
        )
        .await;
    let timely = lua("return {{resource = resources[1], status = os.time() > 0 and 'Healthy'}}");
    fixture
        .create_source(
            "Check/clock",
            json!({ "resourceSelectors": [fixture.config_map_selector(json!({}))], "evaluateHealth": timely }),
        )
        .await;
    let flags = [
        "--sync-period=1s",
        "--version=v1.2.3",
        "-cluster-name=edge",
        "--cluster_type=Capi",
        "--logtostderr",
        "--log_dir=/absent",
        "--webhook-port=9443",
    ];
    let first = spawn_agent(&plane, &flags);
    let version =
        fixture.reports.wait_for("ConfigMap/sveltos-agent-version", "/data/version", json!("v1.2.3")).await;
    let label = |name: &str| &version["metadata"]["labels"][format!("version.projectsveltos.io/{name}")];
    assert_eq!(
        [label("clustername"), label("clustertype"), label("agenttype")],
        ["edge", "capi", "sveltos-agent"]
    );
    for report in
        ["EventReport/filtered", "EventReport/absent", "ClassifierReport/c", "HealthCheckReport/clock"]
    {
        assert_eq!(
            fixture.reports.get(&fixture.prefixed(report)).await["status"]["phase"],
            WAITING,
            "the version came before {report}"
        );
    }

    let writes = || agent_requests(&plane, &["create", "update", "patch", "delete"], "");
    let calls = format!(r#"script_calls_total{{kind="HealthCheck",source="{}-clock""#, fixture.ns.name);
    wait_for_metric(&first, &calls, 2).await;
    let written = writes();
    let listed = agent_requests(&plane, &["list"], "");
    wait_for_metric(&first, &calls, 6).await;
    assert_eq!(writes(), written);
    assert_eq!(agent_requests(&plane, &["list"], ""), listed);

    drop(first);
    let second = spawn_agent(&plane, &flags);
    wait_for_metric(&second, &calls, 3).await;
    assert_eq!(writes(), written);

    let soon = jiff::Timestamp::now().as_second() + 3;
    fixture
        .create_event_source(
            "later",
            json!({ "evaluate": lua(&format!("return {{matching = os.time() > {soon}}}")) }),
        )
        .await;
    fixture.wait_for_matches("later", &["a"]).await;
}

#[tokio::test]
async fn without_sveltos_it_serves_every_source_and_never_reports_what_it_could_not_read() {
    let plane = ControlPlane::builder().crds(crds()).start().await.unwrap();
    let fixture = AgentFixture::on(&plane).await;
    let proxy = Proxy::start(&plane).await.unwrap();
    let run = || Operator::spawn(proxy.kubeconfig(), &["run", "--roles=agent", "--report-grace=1s"]);
    fixture.apply_config_map("a", json!({})).await;
    for name in ["EventSource/e", "EventSource/removed"] {
        fixture
            .ns
            .create(
                &fixture.prefixed(name),
                json!({ "spec": { "resourceSelectors": [fixture.config_map_selector(json!({}))] } }),
            )
            .await;
    }
    let first = run();
    fixture.wait_for_matches("removed", &["a"]).await;
    let before = fixture.wait_for_report("EventReport/e", "/status/phase", json!(WAITING)).await;
    drop(first);

    fixture
        .ns
        .patch(&fixture.prefixed("EventSource/removed"), json!({ "metadata": { "finalizers": null } }))
        .await;
    fixture.ns.delete(&fixture.prefixed("EventSource/removed")).await;
    proxy.intercept(|request| request.path.ends_with("configmaps").then_some(Fault::Refuse(500)));
    let _second = run();
    fixture.reports.wait_until_gone(&fixture.prefixed("EventReport/removed")).await;
    fixture.wait_for_warning("e", "EvaluationFailed", "injected fault").await;
    let says_why =
        |report: &Value| report["status"]["agentFailureMessage"].to_string().contains("injected fault");
    let stale = fixture.reports.wait_until(&fixture.prefixed("EventReport/e"), "the failure", says_why).await;
    assert_eq!(stale["spec"], before["spec"]);
    assert_eq!(stale["metadata"]["generation"], before["metadata"]["generation"]);

    proxy.heal();
    fixture.ns.delete("ConfigMap/a").await;
    fixture.wait_for_matches("e", &[]).await;
    assert_eq!(fixture.reports.get("ConfigMap/sveltos-agent-version").await, Value::Null);

    let watches = proxy.open_watches();
    fixture.ns.delete(&fixture.prefixed("EventSource/e")).await;
    fixture.ns.wait_until_gone(&fixture.prefixed("EventSource/e")).await;
    eventually("its watch to end", async || {
        let open = proxy.open_watches();
        if open < watches { Ok(()) } else { Err(open) }
    })
    .await;
}

#[tokio::test]
async fn it_starts_with_the_flags_and_the_namespace_that_sveltos_gives() {
    let plane = start_plane().await;
    let agent_ns = TestNamespace::on(&plane).await;
    let flags = [
        "agent",
        "--v=0",
        "--cluster-namespace=fleet",
        "--cluster-name=edge",
        "--cluster-type=Sveltos",
        "--version=v1.14.0",
        "--current-cluster=managed-cluster",
        "--run-mode=do-not-send-reports",
        "--discard-managed-fields=true",
        "--enable-nats-watcher=false",
        "--watch-namespaces=",
    ];
    let mut command = fairlead(&[&flags[..], &COMMON_FLAGS].concat());
    let _agent = Operator::from_command(command.env("NAMESPACE", &agent_ns.name), plane.kubeconfig());
    agent_ns.wait_for("ConfigMap/sveltos-agent-version", "/data/version", json!("v1.14.0")).await;
}
