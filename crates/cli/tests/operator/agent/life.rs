//! Finalizers, phases, restarts and rest.

use fairlead_testkit::{Fault, Proxy};

use super::*;

const PROCESSED: &str = "Processed";
const WAITING: &str = "WaitingForDelivery";

#[tokio::test]
async fn the_phase_is_reset_only_by_new_content_and_a_report_is_restored() {
    let (stage, _) = Stage::shared().await;
    let report = stage.own("EventReport/e");
    stage.map("a", json!({})).await;
    stage.event_source("e", json!({})).await;
    let first = stage.report("EventReport/e", "/status/phase", json!(WAITING)).await;
    assert_eq!(first["metadata"]["finalizers"], json!(["eventreport.finalizer.projectsveltos.io"]));
    stage
        .space
        .expect(
            &stage.own("EventSource/e"),
            "/metadata/finalizers/0",
            json!("eventsource.finalizer.projectsveltos.io"),
        )
        .await;

    stage.reports.set_status(&report, json!({ "phase": PROCESSED, "failureMessage": "theirs" })).await;
    stage.map("a", json!({ "no": "news" })).await;
    stage.reports.patch(&report, json!({ "metadata": { "labels": { "theirs": "kept", "projectsveltos.io/eventsource-name": null } } })).await;
    let relabelled =
        stage.report("EventReport/e", "/metadata/labels", first["metadata"]["labels"].clone()).await;
    assert_eq!(relabelled["status"]["phase"], PROCESSED);

    stage.map("b", json!({})).await;
    let changed = stage.lists("e", &["a", "b"]).await;
    assert_eq!(changed["status"], json!({ "phase": WAITING, "failureMessage": "theirs" }));
    assert_eq!(changed["metadata"]["labels"]["theirs"], "kept");

    stage.reports.patch(&report, json!({ "spec": { "matchingResources": null } })).await;
    stage.lists("e", &["a", "b"]).await;
    stage.reports.delete(&report).await;
    let is_new = |found: &Value| {
        found["status"]["phase"] == WAITING && found["metadata"]["uid"] != first["metadata"]["uid"]
    };
    assert_eq!(stage.reports.until(&report, "come back", is_new).await["spec"], changed["spec"]);
}

#[tokio::test]
async fn a_deleted_source_waits_until_a_collector_has_seen_its_report_go() {
    let (stage, _) = Stage::shared().await;
    stage.source("Check/h", json!({ "resourceSelectors": [], "evaluateHealth": lua("return {}") })).await;
    stage.source("Classifier/c", json!({ "classifierLabels": [] })).await;
    let report = stage.own("HealthCheckReport/h");
    stage.report("HealthCheckReport/h", "/status/phase", json!(WAITING)).await;
    stage.reports.set_status(&report, json!({ "phase": PROCESSED })).await;
    stage.report("ClassifierReport/c", "/status/phase", json!(WAITING)).await;

    stage.space.delete(&stage.own("Check/h")).await;
    let dying = stage
        .reports
        .until(&report, "a deletion", |found| found["metadata"]["deletionTimestamp"].is_string())
        .await;
    assert_eq!(dying["status"]["phase"], WAITING);
    stage.space.delete(&stage.own("Classifier/c")).await;
    gone(&stage.space, &stage.own("Classifier/c")).await;
    assert_eq!(stage.reports.get(&stage.own("ClassifierReport/c")).await, Value::Null);
    assert_ne!(stage.space.get(&stage.own("Check/h")).await, Value::Null);

    stage.reports.set_status(&report, json!({ "phase": PROCESSED })).await;
    gone(&stage.reports, &report).await;
    gone(&stage.space, &stage.own("Check/h")).await;
}

#[tokio::test]
async fn only_annotated_sources_are_served_and_a_finalizer_of_sveltoss_own_is_left_alone() {
    let (stage, _) = Stage::shared().await;
    let spec = json!({ "classifierLabels": [] });
    let finalizers = json!({ "metadata": { "finalizers": ["classifierfinalizer.projectsveltos.io"] } });
    for name in ["Classifier/for-others", "Classifier/left-over"] {
        stage.space.create(&stage.own(name), json!({ "spec": spec })).await;
    }
    stage.space.patch_as("manager", &stage.own("Classifier/for-others"), finalizers.clone()).await;
    stage.space.patch(&stage.own("Classifier/left-over"), finalizers.clone()).await;
    stage.source("Classifier/ours", spec).await;
    stage.report("ClassifierReport/ours", "/spec/match", json!(true)).await;

    stage.space.patch(&stage.own("Classifier/ours"), json!({ "metadata": { "annotations": null } })).await;
    for name in ["ours", "left-over"] {
        let source = stage.own(&format!("Classifier/{name}"));
        stage.space.until(&source, "no finalizer", |found| found["metadata"]["finalizers"].is_null()).await;
    }
    for name in ["ours", "left-over", "for-others"] {
        assert_eq!(stage.reports.get(&stage.own(&format!("ClassifierReport/{name}"))).await, Value::Null);
    }
    let others = stage.space.get(&stage.own("Classifier/for-others")).await;
    assert_eq!(others["metadata"]["finalizers"], finalizers["metadata"]["finalizers"]);
}

#[tokio::test]
async fn at_rest_and_across_a_restart_it_writes_nothing_and_lists_only_for_a_script_that_reads_the_clock() {
    let plane = start_plane().await;
    let stage = Stage::on(&plane).await;
    stage.map("a", json!({})).await;
    stage.event_source("filtered", json!({ "evaluate": lua("return {matching = true}") })).await;
    stage.event_source("absent", json!({ "group": "example.test", "kind": "Absent" })).await;
    let constraints = json!([{ "comparison": "GreaterThan", "version": "1.0" }]);
    stage
        .source(
            "Classifier/c",
            json!({ "classifierLabels": [], "kubernetesVersionConstraints": constraints }),
        )
        .await;
    let timely = lua("return {{resource = resources[1], status = os.time() > 0 and 'Healthy'}}");
    stage
        .source(
            "Check/clock",
            json!({ "resourceSelectors": [stage.maps(json!({}))], "evaluateHealth": timely }),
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
    let first = agent(&plane, &flags);
    let version =
        stage.reports.expect("ConfigMap/sveltos-agent-version", "/data/version", json!("v1.2.3")).await;
    let label = |name: &str| &version["metadata"]["labels"][format!("version.projectsveltos.io/{name}")];
    assert_eq!(
        [label("clustername"), label("clustertype"), label("agenttype")],
        ["edge", "capi", "sveltos-agent"]
    );
    for report in
        ["EventReport/filtered", "EventReport/absent", "ClassifierReport/c", "HealthCheckReport/clock"]
    {
        assert_eq!(
            stage.reports.get(&stage.own(report)).await["status"]["phase"],
            WAITING,
            "the version came before {report}"
        );
    }

    let writes = || requests(&plane, &["create", "update", "patch", "delete"], "");
    let calls = format!(r#"script_calls_total{{kind="HealthCheck",source="{}-clock""#, stage.space.name);
    metric_reaches(&first, &calls, 2).await;
    let written = writes();
    let listed = requests(&plane, &["list"], "");
    metric_reaches(&first, &calls, 6).await;
    assert_eq!((writes(), requests(&plane, &["list"], "")), (written.clone(), listed));

    drop(first);
    let second = agent(&plane, &flags);
    metric_reaches(&second, &calls, 3).await;
    assert_eq!(writes(), written);

    let soon = jiff::Timestamp::now().as_second() + 3;
    stage
        .event_source(
            "later",
            json!({ "evaluate": lua(&format!("return {{matching = os.time() > {soon}}}")) }),
        )
        .await;
    stage.lists("later", &["a"]).await;
}

#[tokio::test]
async fn without_sveltos_it_serves_every_source_and_never_reports_what_it_could_not_read() {
    let plane = ControlPlane::builder().crds(crds()).start().await.unwrap();
    let stage = Stage::on(&plane).await;
    let proxy = Proxy::start(&plane).await.unwrap();
    let run = || Operator::spawn(proxy.kubeconfig(), &["run", "--roles=agent", "--report-grace=1s"]);
    stage.map("a", json!({})).await;
    for name in ["EventSource/e", "EventSource/removed"] {
        stage
            .space
            .create(&stage.own(name), json!({ "spec": { "resourceSelectors": [stage.maps(json!({}))] } }))
            .await;
    }
    let first = run();
    stage.lists("removed", &["a"]).await;
    let before = stage.report("EventReport/e", "/status/phase", json!(WAITING)).await;
    drop(first);

    stage.space.patch(&stage.own("EventSource/removed"), json!({ "metadata": { "finalizers": null } })).await;
    stage.space.delete(&stage.own("EventSource/removed")).await;
    proxy.intercept(|request| request.path.ends_with("configmaps").then_some(Fault::Refuse(500)));
    let _second = run();
    gone(&stage.reports, &stage.own("EventReport/removed")).await;
    stage.warning("e", "EvaluationFailed", "injected fault").await;
    let says_why =
        |report: &Value| report["status"]["agentFailureMessage"].to_string().contains("injected fault");
    let stale = stage.reports.until(&stage.own("EventReport/e"), "the failure", says_why).await;
    assert_eq!(stale["spec"], before["spec"]);
    assert_eq!(stale["metadata"]["generation"], before["metadata"]["generation"]);

    proxy.heal();
    stage.space.delete("ConfigMap/a").await;
    stage.lists("e", &[]).await;
    assert_eq!(stage.reports.get("ConfigMap/sveltos-agent-version").await, Value::Null);

    let watches = proxy.open_watches();
    stage.space.delete(&stage.own("EventSource/e")).await;
    gone(&stage.space, &stage.own("EventSource/e")).await;
    eventually("its watch to end", async || {
        Some(proxy.open_watches()).filter(|open| *open >= watches).map_or(Ok(()), Err)
    })
    .await;
}

#[tokio::test]
async fn it_starts_with_the_flags_and_the_namespace_that_sveltos_gives() {
    let plane = start_plane().await;
    let home = Space::on(&plane).await;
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
    let mut command = fairlead(&[&flags[..], &QUIET].concat());
    let _agent = Operator::of(command.env("NAMESPACE", &home.name), plane.kubeconfig());
    home.expect("ConfigMap/sveltos-agent-version", "/data/version", json!("v1.14.0")).await;
}
