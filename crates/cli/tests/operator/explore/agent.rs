use std::time::Duration;

use kube::{
    Api, ResourceExt,
    api::{DynamicObject, Patch},
};

use super::*;

const AGENT: [&str; 4] = ["agent", "--health-addr=0", "--diagnostics-address=0", "--kube-api-qps=0"];

async fn create_source(cluster: &TrialCluster<'_>, kind: &str, spec: Value) {
    let metadata = json!({ "annotations": { "projectsveltos.io/deployed-by-sveltos": "" } });
    cluster.ns.create(&format!("{kind}/web"), json!({ "metadata": metadata, "spec": spec })).await;
}

fn healthy_config_maps(cluster: &TrialCluster<'_>) -> Value {
    json!([{ "group": "", "version": "v1", "kind": "ConfigMap", "namespace": cluster.ns.name, "evaluate": "function evaluate() return {matching = obj.data.key == 'Healthy'} end" }])
}

/// Runs `actions` while `collect` polls each report of a kind, as Sveltos does.
async fn play_with_collector(
    cluster: &TrialCluster<'_>,
    report_kind: &str,
    collect: impl AsyncFn(&Api<DynamicObject>, DynamicObject),
    actions: impl Future<Output = ()>,
) {
    let client = cluster.ns.plane.client().unwrap();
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
        () = cluster.play(&AGENT, actions) => {}
        () = collector => {}
    }
}

/// Checks that a source's report follows a ConfigMap and is deleted with the source. So is the collector's copy.
async fn assert_report_follows(
    cluster: &TrialCluster<'_>,
    kind: &str,
    spec: Value,
    report_kind: &str,
    pointer: &str,
    expected: [Value; 2],
) {
    let ns = &cluster.ns;
    let reports = TestNamespace::named(cluster.ns.plane, "projectsveltos".into());
    cluster.record("source", kind, |_| json!("exists")).await;
    cluster.record("report", report_kind, |report| report["spec"].clone()).await;
    cluster
        .trial
        .record("copy", ns.plane, resource("ConfigMap"), Some(&reports.name), |map| {
            map["data"]["key"].clone()
        })
        .await;
    let collect = async |api: &Api<DynamicObject>, report: DynamicObject| {
        if report.metadata.deletion_timestamp.is_some() {
            if !reports.get("ConfigMap/copy").await.is_null() {
                reports.delete("ConfigMap/copy").await;
            }
        } else if report.data["status"]["phase"] != "Processed" {
            reports.set_config("ConfigMap/copy", &report.data["spec"].to_string()).await;
        } else {
            return;
        }
        // The patch is refused if the report has changed since it was read.
        let processed = json!({ "metadata": { "resourceVersion": report.metadata.resource_version }, "status": { "phase": "Processed" } });
        _ = api.patch_status("web", &Default::default(), &Patch::Merge(processed)).await;
    };
    let actions = async {
        let report = format!("{report_kind}/web");
        ns.set_config("ConfigMap/state", "Healthy").await;
        create_source(cluster, kind, spec).await;
        for expected in expected {
            reports.wait_for(&report, pointer, expected).await;
            reports.wait_for(&report, "/status/phase", json!("Processed")).await;
            ns.set_config("ConfigMap/state", "Degraded").await;
        }
        ns.delete(&format!("{kind}/web")).await;
        ns.wait_until_gone(&format!("{kind}/web")).await;
        reports.wait_until_gone(&report).await;
    };
    play_with_collector(cluster, report_kind, collect, actions).await;
}

#[tokio::test]
async fn a_classifier_and_its_deletion() {
    explore("a Classifier and its deletion", async |cluster| {
        let spec = json!({ "classifierLabels": [], "deployedResourceConstraint": { "resourceSelectors": healthy_config_maps(cluster) } });
        assert_report_follows(cluster, "Classifier", spec, "ClassifierReport", "/spec/match", [true, false].map(Value::from)).await;
    })
    .await;
}

#[tokio::test]
async fn a_health_check_and_its_deletion() {
    explore("a HealthCheck and its deletion", async |cluster| {
        let selectors =
            json!([{ "group": "", "version": "v1", "kind": "ConfigMap", "namespace": cluster.ns.name }]);
        let script =
            "function evaluate() return {{resource = resources[1], status = resources[1].data.key}} end";
        let spec = json!({ "resourceSelectors": selectors, "evaluateHealth": script });
        assert_report_follows(
            cluster,
            "Check",
            spec,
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
    explore("an EventSource and its deletion", async |cluster| {
        let spec = json!({ "resourceSelectors": healthy_config_maps(cluster) });
        assert_report_follows(
            cluster,
            "EventSource",
            spec,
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
    explore("a Reloader and its deletion", async |cluster| {
        let ns = &cluster.ns;
        let reports = TestNamespace::named(cluster.ns.plane, "projectsveltos".into());
        cluster.trial.mask("[0-9a-f]{64}");
        cluster.record("source", "Reloader", |_| json!("exists")).await;
        cluster.record("report", "ReloaderReport", |report| report["spec"].clone()).await;
        let actions = async {
            ns.set_config("ConfigMap/settings", "one").await;
            ns.deploy("Deployment/web", json!({}), &["ConfigMap/settings"]).await;
            create_source(
                cluster,
                "Reloader",
                json!({ "reloaderInfo": [{ "kind": "Deployment", "namespace": ns.name, "name": "web" }] }),
            )
            .await;
            let mut ledger = reports
                .wait_until("ConfigMap", "a ledger", |pages| pages.to_string().contains(&ns.name))
                .await;
            for value in ["two", "three"] {
                ns.set_config("ConfigMap/settings", value).await;
                ledger = reports
                    .wait_until("ConfigMap", "the change", |pages| records(pages) != records(&ledger))
                    .await;
                reports.wait_for("ReloaderReport", "", json!([])).await;
            }
            ns.delete("Reloader/web").await;
            ns.wait_until_gone("Reloader/web").await;
            reports.wait_until("ConfigMap", "no ledger", |pages| !pages.to_string().contains(&ns.name)).await;
        };
        // Whatever its phase, each report that is consumed costs a restart.
        let consume = async |api: &Api<DynamicObject>, report: DynamicObject| {
            if report.metadata.deletion_timestamp.is_none() {
                api.delete(&report.name_any(), &Default::default()).await.unwrap();
            }
        };
        play_with_collector(cluster, "ReloaderReport", consume, actions).await;
    })
    .await;
}

#[tokio::test]
async fn sending_reports() {
    let management = PooledPlane::acquire().await;
    explore("sending reports", async |cluster| {
        let ns = &cluster.ns;
        let management_cluster = TrialCluster::new(cluster.trial, management.0).await;
        let reports = TestNamespace::named(ns.plane, "projectsveltos".into());
        let proxy = cluster.trial.front(management.0).await;
        reports
            .set_config("Secret/classifier-agent", &std::fs::read_to_string(proxy.kubeconfig()).unwrap())
            .await;
        cluster.record("", "EventSource", no_effect).await;
        cluster.record("report", "EventReport", |report| report["spec"].clone()).await;
        management_cluster.record("copy", "EventReport", |report| report["spec"].clone()).await;
        let actions = async {
            ns.set_config("ConfigMap/a", "Healthy").await;
            create_source(
                cluster,
                "EventSource",
                json!({ "resourceSelectors": healthy_config_maps(cluster) }),
            )
            .await;
            for names in [json!([{ "name": "a" }]), json!([{ "name": "a" }, { "name": "b" }])] {
                management_cluster
                    .ns
                    .wait_for("EventReport/sveltos--web--edge", "/spec/matchingResources", names)
                    .await;
                reports.wait_for("EventReport/web", "/status/phase", json!("Processed")).await;
                ns.set_config("ConfigMap/b", "Healthy").await;
            }
        };
        let identity = [
            "--run-mode=send-reports",
            "--cluster-name=edge",
            "--cluster-type=sveltos",
            "--cluster-namespace",
            &ns.name,
        ];
        cluster.play(&[&AGENT[..], &identity].concat(), actions).await;
    })
    .await;
}
