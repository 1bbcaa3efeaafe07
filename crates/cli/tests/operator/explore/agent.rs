use std::time::Duration;

use kube::{
    Api, ResourceExt,
    api::{DynamicObject, Patch},
};

use super::*;

const AGENT: [&str; 4] = ["agent", "--health-addr=0", "--diagnostics-address=0", "--kube-api-qps=0"];

async fn source(scene: &Scene<'_>, kind: &str, spec: Value) {
    let metadata = json!({ "annotations": { "projectsveltos.io/deployed-by-sveltos": "" } });
    scene.space.create(&format!("{kind}/web"), json!({ "metadata": metadata, "spec": spec })).await;
}

fn healthy_maps(scene: &Scene<'_>) -> Value {
    json!([{ "group": "", "version": "v1", "kind": "ConfigMap", "namespace": scene.space.name, "evaluate": "function evaluate() return {matching = obj.data.key == 'Healthy'} end" }])
}

/// Plays `story` while `collect` looks at each report of a kind again and again, as Sveltos does.
async fn play_with_collector(
    scene: &Scene<'_>,
    report_kind: &str,
    collect: impl AsyncFn(&Api<DynamicObject>, DynamicObject),
    story: impl Future<Output = ()>,
) {
    let client = scene.space.plane.client().unwrap();
    let reports = Api::namespaced_with(client, "projectsveltos", &resource(report_kind));
    let collector = async {
        loop {
            for report in reports.list(&Default::default()).await.unwrap() {
                collect(&reports, report).await;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::select! {
        () = scene.play(&AGENT, story) => {}
        () = collector => {}
    }
}

/// A source's report follows a ConfigMap and goes with the source, and so does the collector's copy of it.
async fn follow(
    scene: &Scene<'_>,
    (kind, spec): (&str, Value),
    report_kind: &str,
    pointer: &str,
    expected: [Value; 2],
) {
    let space = &scene.space;
    let reports = Space::named(scene.space.plane, "projectsveltos".into());
    scene.record("source", kind, |_| json!("exists")).await;
    scene.record("report", report_kind, |report| report["spec"].clone()).await;
    scene
        .trial
        .record("copy", space.plane, resource("ConfigMap"), Some(&reports.name), |map| {
            map["data"]["key"].clone()
        })
        .await;
    let collect = async |api: &Api<DynamicObject>, report: DynamicObject| {
        if report.metadata.deletion_timestamp.is_some() {
            if !reports.get("ConfigMap/copy").await.is_null() {
                reports.delete("ConfigMap/copy").await;
            }
        } else if report.data["status"]["phase"] != "Processed" {
            reports.configure("ConfigMap/copy", &report.data["spec"].to_string()).await;
        } else {
            return;
        }
        // It is refused if the report has changed since it was read.
        let processed = json!({ "metadata": { "resourceVersion": report.metadata.resource_version }, "status": { "phase": "Processed" } });
        _ = api.patch_status("web", &Default::default(), &Patch::Merge(processed)).await;
    };
    let story = async {
        let report = format!("{report_kind}/web");
        space.configure("ConfigMap/state", "Healthy").await;
        source(scene, kind, spec).await;
        for expected in expected {
            reports.expect(&report, pointer, expected).await;
            reports.expect(&report, "/status/phase", json!("Processed")).await;
            space.configure("ConfigMap/state", "Degraded").await;
        }
        space.delete(&format!("{kind}/web")).await;
        space.until(&format!("{kind}/web"), "gone", Value::is_null).await;
        reports.until(&report, "gone", Value::is_null).await;
    };
    play_with_collector(scene, report_kind, collect, story).await;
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

fn records(pages: &Value) -> Vec<&Value> {
    pages.as_array().unwrap().iter().filter_map(|page| page["data"].get("v1")).collect()
}

#[tokio::test]
async fn a_reloader_and_its_deletion() {
    explore("a Reloader and its deletion", async |scene| {
        let space = &scene.space;
        let reports = Space::named(scene.space.plane, "projectsveltos".into());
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
            let mut ledger =
                reports.until("ConfigMap", "a ledger", |pages| pages.to_string().contains(&space.name)).await;
            for value in ["two", "three"] {
                space.configure("ConfigMap/settings", value).await;
                ledger = reports
                    .until("ConfigMap", "the change", |pages| records(pages) != records(&ledger))
                    .await;
                reports.expect("ReloaderReport", "", json!([])).await;
            }
            space.delete("Reloader/web").await;
            space.until("Reloader/web", "gone", Value::is_null).await;
            reports.until("ConfigMap", "no ledger", |pages| !pages.to_string().contains(&space.name)).await;
        };
        // Whatever its phase, each report that is consumed costs a restart.
        let consume = async |api: &Api<DynamicObject>, report: DynamicObject| {
            if report.metadata.deletion_timestamp.is_none() {
                api.delete(&report.name_any(), &Default::default()).await.unwrap();
            }
        };
        play_with_collector(scene, "ReloaderReport", consume, story).await;
    })
    .await;
}

#[tokio::test]
async fn sending_reports() {
    let management = Loan::take().await;
    explore("sending reports", async |scene| {
        let space = &scene.space;
        let home = Scene::new(scene.trial, management.0).await;
        let reports = Space::named(space.plane, "projectsveltos".into());
        let front = scene.trial.front(management.0).await;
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
