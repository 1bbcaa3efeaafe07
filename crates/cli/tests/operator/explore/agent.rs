use super::*;

const AGENT: [&str; 4] = ["agent", "--health-addr=0", "--diagnostics-address=0", "--kube-api-qps=0"];

async fn source(scene: &Scene<'_>, kind: &str, spec: Value) {
    let metadata = json!({ "annotations": { "projectsveltos.io/deployed-by-sveltos": "" } });
    scene.space.create(&format!("{kind}/web"), json!({ "metadata": metadata, "spec": spec })).await;
}

fn healthy_maps(scene: &Scene<'_>) -> Value {
    json!([{ "group": "", "version": "v1", "kind": "ConfigMap", "namespace": scene.space.name, "evaluate": "function evaluate() return {matching = obj.data.key == 'Healthy'} end" }])
}

/// Plays Sveltos, which has collected the report.
async fn collect(reports: &Space<'_>, report: &str) {
    reports.expect(report, "/status/phase", json!("WaitingForDelivery")).await;
    reports.set_status(report, json!({ "phase": "Processed" })).await;
}

/// A source's report follows a ConfigMap, is collected each time, and goes with the source.
async fn follow(
    scene: &Scene<'_>,
    (kind, spec): (&str, Value),
    report_kind: &str,
    pointer: &str,
    expected: [Value; 2],
) {
    let (space, reports, report) = (
        &scene.space,
        Space::named(scene.space.plane, "projectsveltos".into()),
        format!("{report_kind}/web"),
    );
    scene.record("source", kind, |_| json!("exists")).await;
    scene.record("deliveries", report_kind, |report| report["status"]["phase"].clone()).await;
    scene.record("report", report_kind, |report| report["spec"].clone()).await;
    let story = async {
        space.configure("ConfigMap/state", "Healthy").await;
        source(scene, kind, spec).await;
        for (expected, next) in expected.into_iter().zip(["Degraded", "Degraded"]) {
            reports.expect(&report, pointer, expected).await;
            collect(&reports, &report).await;
            space.configure("ConfigMap/state", next).await;
        }
        space.delete(&format!("{kind}/web")).await;
        fairlead_testkit::eventually("the source to go", async || {
            let left = reports.get(&report).await;
            // The phase is reset before the deletion, and a collector that came in between would be called again.
            if left["status"]["phase"] == "WaitingForDelivery"
                && !left["metadata"]["deletionTimestamp"].is_null()
            {
                collect(&reports, &report).await;
            }
            let source = space.get(&format!("{kind}/web")).await;
            (source.is_null() && left.is_null()).then_some(()).ok_or([source, left])
        })
        .await;
    };
    scene.play(&AGENT, story).await;
}

#[tokio::test]
async fn a_classifier_and_its_deletion() {
    explore("a Classifier and its deletion", async |scene| {
        let spec = json!({ "classifierLabels": [], "deployedResourceConstraint": { "resourceSelectors": healthy_maps(scene) } });
        follow(scene, ("Classifier", spec), "ClassifierReport", "/spec/match", [true, false].map(Value::from)).await;
    })
    .await;
}

#[tokio::test]
async fn a_health_check_and_its_deletion() {
    explore("a HealthCheck and its deletion", async |scene| {
        let selectors =
            json!([{ "group": "", "version": "v1", "kind": "ConfigMap", "namespace": scene.space.name }]);
        let script =
            "function evaluate() return {{resource = resources[1], status = resources[1].data.key}} end";
        let spec = json!({ "resourceSelectors": selectors, "evaluateHealth": script });
        follow(
            scene,
            ("Check", spec),
            "HealthCheckReport",
            "/spec/resourceStatuses/0/healthStatus",
            ["Healthy", "Degraded"].map(Value::from),
        )
        .await;
    })
    .await;
}

#[tokio::test]
async fn an_event_source_and_its_deletion() {
    explore("an EventSource and its deletion", async |scene| {
        let spec = json!({ "resourceSelectors": healthy_maps(scene) });
        follow(
            scene,
            ("EventSource", spec),
            "EventReport",
            "/spec",
            [json!({ "matchingResources": [{ "name": "state" }] }), json!({ "matchingResources": null })],
        )
        .await;
    })
    .await;
}

#[tokio::test]
async fn a_reloader_and_its_deletion() {
    explore("a Reloader and its deletion", async |scene| {
        let (space, reports) = (&scene.space, Space::named(scene.space.plane, "projectsveltos".into()));
        scene.trial.mask("[0-9a-f]{64}");
        scene.record("source", "Reloader", |_| json!("exists")).await;
        scene.record("report", "ReloaderReport", |report| report["spec"].clone()).await;
        let story = async {
            space.configure("ConfigMap/settings", "one").await;
            space.deploy("Deployment/web", json!({}), &["ConfigMap/settings"]).await;
            source(
                scene,
                "Reloader",
                json!({ "reloaderInfo": [{ "kind": "Deployment", "namespace": space.name, "name": "web" }] }),
            )
            .await;
            reports.until("ConfigMap", "a ledger", |pages| pages.to_string().contains(&space.name)).await;
            space.configure("ConfigMap/settings", "two").await;
            reports
                .expect("ReloaderReport", "", json!([{ "status": { "phase": "WaitingForDelivery" } }]))
                .await;
            space.delete("Reloader/web").await;
            space.until("Reloader/web", "gone", Value::is_null).await;
            reports.until("ConfigMap", "no ledger", |pages| !pages.to_string().contains(&space.name)).await;
        };
        scene.play(&AGENT, story).await;
    })
    .await;
}

#[tokio::test]
async fn sending_reports() {
    let management = Loan::take().await;
    explore("sending reports", async |scene| {
        let (space, home) = (&scene.space, Scene::new(scene.trial, management.0).await);
        let (reports, front) =
            (Space::named(space.plane, "projectsveltos".into()), scene.trial.front(management.0).await);
        reports
            .configure("Secret/classifier-agent", &std::fs::read_to_string(front.kubeconfig()).unwrap())
            .await;
        scene.record("", "EventSource", nothing).await;
        scene.record("report", "EventReport", |report| report["spec"].clone()).await;
        home.record("copy", "EventReport", |report| report["spec"].clone()).await;
        let story = async {
            space.configure("ConfigMap/a", "Healthy").await;
            source(scene, "EventSource", json!({ "resourceSelectors": healthy_maps(scene) })).await;
            for names in [json!([{ "name": "a" }]), json!([{ "name": "a" }, { "name": "b" }])] {
                home.space.expect("EventReport/sveltos--web--edge", "/spec/matchingResources", names).await;
                reports.expect("EventReport/web", "/status/phase", json!("Processed")).await;
                space.configure("ConfigMap/b", "Healthy").await;
            }
        };
        let identity = [
            "--run-mode=send-reports",
            "--cluster-name=edge",
            "--cluster-type=sveltos",
            "--cluster-namespace",
            &space.name,
        ];
        scene.play(&[&AGENT[..], &identity].concat(), story).await;
    })
    .await;
}
