//! Charts that Helm itself or Flux's helm-controller has installed.

use std::process::Command;

use fairlead_testkit::{Scratch, programs::Program};
use serde_json::{Value, json};

use crate::{app::*, recordings::record_deployer, support::*, testbed::*};

const RELEASE: &str = "HelmRelease/orders";
const ORDERS: &str = "Deployment/orders";

/// Writes a chart into `chart/`, whose Deployment runs `image.tag` or else the tag `default`. The tag `invalid` makes a
/// Deployment that the API server refuses.
pub fn write_chart(app: &App<'_>, folder: &Scratch, version: &str, default: &str) {
    let mut deployment = app.manifest(ORDERS, "{{ .Values.image.tag }}", with_readiness());
    deployment["spec"]["minReadySeconds"] = "DELAY".into();
    let template = deployment
        .to_string()
        .replace(r#""DELAY""#, "{{ if eq .Values.image.tag `invalid` }}-1{{ else }}0{{ end }}");
    std::fs::create_dir_all(folder.path("chart/templates")).unwrap();
    folder.write("chart/templates/orders.yaml", template).unwrap();
    folder.write("chart/values.yaml", json!({ "image": { "tag": default } }).to_string()).unwrap();
    let chart = json!({ "apiVersion": "v2", "name": "orders", "version": version });
    folder.write("chart/Chart.yaml", chart.to_string()).unwrap();
}

/// Runs lines of shell in `folder`, with helm and kubectl pointed at the application's namespace.
pub async fn shell(app: &App<'_>, folder: &Scratch, script: &str) {
    let kubectl = app.member.plane.kubectl().await.unwrap();
    let helm = Program::Helm.path().await.unwrap();
    let programs = [helm.parent().unwrap(), std::path::Path::new(kubectl.get_program()).parent().unwrap()];
    let path =
        std::env::join_paths(programs.into_iter().chain(["/usr/bin", "/bin"].map(AsRef::as_ref))).unwrap();
    std::fs::copy(app.member.plane.kubeconfig(), folder.path("kubeconfig")).unwrap();
    let script = format!("kubectl config set-context --current --namespace {}\n{script}", app.member.name);
    let mut command = Command::new("/bin/sh");
    command.args(["-ec", &script]).current_dir(folder.path("")).env_clear().env("PATH", path);
    command.env("HOME", folder.path("")).env("KUBECONFIG", folder.path("kubeconfig"));
    let (code, output) = tokio::task::spawn_blocking(move || run_to_end(&mut command)).await.unwrap();
    assert_eq!(code, 0, "{script}: {output}");
}

fn charts(app: &App<'_>) -> String {
    format!("oci://{}/{}-charts", app.registry.host(), app.member.name)
}

async fn push_chart(app: &App<'_>, version: &str, tag: &str) {
    let folder = Scratch::new().unwrap();
    write_chart(app, &folder, version, tag);
    shell(app, &folder, &format!("helm package chart; helm push --plain-http orders-*.tgz {}", charts(app)))
        .await;
}

/// Flux has installed the chart 1.0.0, with `spec` merged into the HelmRelease. The tag 2 is good, and 3 crashes.
async fn app_with_helm_release(spec: Value) -> Option<App<'static>> {
    let app = App::new(testbed_with_flux().await?).await;
    app.push("2", SERVE).await;
    app.push("3", "exit 1").await;
    push_chart(&app, "1.0.0", "1").await;
    let mut release = json!({ "interval": "10m", "timeout": "30m" });
    if spec["chartRef"].is_object() {
        let url = format!("{}/orders", charts(&app));
        let source = json!({ "interval": "10m", "url": url, "insecure": true, "ref": { "tag": "1.0.0" } });
        app.member.create("OCIRepository/orders", json!({ "spec": source })).await;
    } else {
        let source = json!({ "type": "oci", "url": charts(&app), "insecure": true });
        app.member.create("HelmRepository/charts", json!({ "spec": source })).await;
        let source = json!({ "kind": "HelmRepository", "name": "charts" });
        release["chart"] = json!({ "spec": { "chart": "orders", "version": "1.0.0", "sourceRef": source } });
    }
    release.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
    app.member.create(RELEASE, json!({ "spec": release })).await;
    app.wait_until_runs_only("1").await;
    app.member.wait_for_condition(RELEASE, "Ready", "True InstallSucceeded").await;
    Some(app)
}

#[tokio::test]
async fn a_chart_that_is_upgraded_by_hand_keeps_the_release() {
    let Some(testbed) = testbed().await else { return };
    let app = App::new(testbed).await;
    let folder = Scratch::new().unwrap();
    write_chart(&app, &folder, "1.0.0", "1");
    shell(&app, &folder, "helm install orders ./chart").await;
    app.wait_until_runs_only("1").await;
    app.push("2", SERVE).await;
    app.create_rollout("2", app.documented_spec("by-helm")).await;
    app.wait_until_verified().await;

    write_chart(&app, &folder, "1.1.0", "1");
    shell(&app, &folder, DEPLOYERS.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0).await;
    assert_eq!(app.member.get(ORDERS).await.pointer(IMAGE).unwrap(), &app.image("2"));
    app.wait_for_new_run_after(app.hub.assert_cli("rollback web", 0, &[])).await;
    app.wait_for_rollback("asked for it").await;
}

#[tokio::test]
async fn a_value_goes_forward_and_back_without_waiting_for_helms_timeout() {
    let Some(app) = app_with_helm_release(json!({})).await else { return };
    app.create_rollout("2", app.documented_spec("by-flux")).await;
    app.wait_until_verified().await;
    app.hub.assert_cli("pin web 3", 0, &[]).await;
    app.wait_for_end("RolledBack", "Deployment orders: container app").await;
    app.assert_runs_only("2").await;
    assert_eq!(app.member.get(RELEASE).await["spec"]["values"], json!({ "image": { "tag": "2" } }));

    app.wait_for_new_run_after(app.hub.assert_cli("rollback web", 0, &["what each cluster had before"]))
        .await;
    app.wait_for_rollback("asked for it").await;
    assert_eq!(app.member.get(RELEASE).await["spec"]["values"], Value::Null);
}

#[tokio::test]
async fn an_upgrade_that_flux_has_rolled_back_itself_is_a_failure() {
    let remediation = json!({ "upgrade": { "remediation": { "remediateLastFailure": true } } });
    let Some(app) = app_with_helm_release(remediation).await else { return };
    app.create_rollout("invalid", app.documented_spec("by-flux")).await;
    app.wait_for_rollback("minReadySeconds").await;
}

#[tokio::test]
async fn a_value_that_the_chart_does_not_use_is_not_verified() {
    let Some(app) = app_with_helm_release(json!({})).await else { return };
    app.create_rollout(
        "2",
        json!({ "target": { "kind": "HelmRelease", "name": "orders", "value": "image.tga" } }),
    )
    .await;
    app.wait_for_message("nothing uses the value image.tga of HelmRelease").await;
    let targets = ["image.tag", "image.tga"]
        .map(|value| json!({ "kind": "HelmRelease", "name": "orders", "value": value }));
    app.hub.patch(ROLLOUT, json!({ "spec": { "target": null, "targets": targets } })).await;
    app.wait_for_message("nothing uses the value image.tag or else the value image.tga").await;
    app.hub.patch(ROLLOUT, json!({ "spec": { "targets": [targets[0]] } })).await;
    app.wait_until_verified().await;
}

/// Releases a good chart, one that crashes and one that does not exist.
async fn release_charts(app: &App<'_>, kind: &str) {
    push_chart(app, "2.0.0", "2").await;
    push_chart(app, "3.0.0", "3").await;
    app.create_rollout(
        "2.0.0",
        json!({ "target": { "kind": kind, "name": "orders" }, "gracePeriod": "10s" }),
    )
    .await;
    app.wait_for_end("Succeeded", "2.0.0 is verified").await;
    app.assert_runs_only("2").await;
    for (version, cause) in [("3.0.0", "Deployment orders: container app"), ("4.0.0", "4.0.0")] {
        app.hub.assert_cli(&format!("pin web {version}"), 0, &[]).await;
        app.wait_for_end("RolledBack", cause).await;
        app.assert_runs_only("2").await;
    }
}

#[tokio::test]
async fn a_charts_version_goes_forward_and_back() {
    let Some(app) = app_with_helm_release(json!({})).await else { return };
    release_charts(&app, "HelmRelease").await;
}

#[tokio::test]
async fn a_chart_in_an_oci_repository_goes_forward_and_back() {
    let Some(app) =
        app_with_helm_release(json!({ "chartRef": { "kind": "OCIRepository", "name": "orders" } })).await
    else {
        return;
    };
    release_charts(&app, "OCIRepository").await;
}

#[tokio::test]
async fn helm_controller_reports_as_it_was_recorded() {
    let remediation =
        json!({ "timeout": "40s", "upgrade": { "remediation": { "remediateLastFailure": true } } });
    let Some(app) = app_with_helm_release(remediation).await else { return };
    let edits = ["2", "3", "2"].map(|tag| json!({ "spec": { "values": { "image": { "tag": tag } } } }));
    let has_ended = |release: &Value| {
        let status = &release["status"];
        let conditions =
            Vec::from_iter(status["conditions"].as_array().unwrap().iter().map(|found| &found["type"]));
        status["observedGeneration"] == release["metadata"]["generation"]
            && !conditions.contains(&&json!("Reconciling"))
    };
    record_deployer(&app, "helm-release", &app.member, RELEASE, &edits, has_ended).await;
}
