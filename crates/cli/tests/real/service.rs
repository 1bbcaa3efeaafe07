//! A service of several workloads on one image, with a migration.

use fairlead_testkit::Scratch;
use serde_json::{Value, json};

use crate::{app::*, testbed::*};

const API: &str = "Deployment/api";
const WORKER: &str = "Deployment/worker";
const REPORT: &str = "CronJob/report";
const INIT_IMAGE: &str = "/spec/template/spec/initContainers/0/image";
const REPORT_IMAGE: &str = "/spec/jobTemplate/spec/template/spec/containers/0/image";

/// The script of the one image, whose argument names the component. The components in `failing` exit with an error.
fn script(failing: &str) -> String {
    format!(r#"case "$1" in {failing}) echo "$1 is broken"; exit 1;; init|migrate) exit 0;; esac; {SERVE}"#)
}

/// The three objects. The API has an init container, and `worker` is that workload's tag.
fn manifests(app: &App<'_>, worker: &str) -> [Value; 3] {
    let mut api = app.manifest(API, "1", json!({ "args": ["api"] }));
    api["spec"]["template"]["spec"]["initContainers"] =
        json!([{ "name": "init", "image": app.image("1"), "args": ["init"] }]);
    let pod = json!({ "restartPolicy": "Never", "containers": [{ "name": "app", "image": app.image("1") }] });
    let spec = json!({ "schedule": "0 0 1 1 *", "jobTemplate": { "spec": { "template": { "spec": pod } } } });
    let report = json!({ "apiVersion": "batch/v1", "kind": "CronJob", "metadata": { "name": "report" }, "spec": spec });
    [api, app.manifest(WORKER, worker, json!({ "args": ["worker"] })), report]
}

async fn deploy_service(testbed: &Testbed, is_worker_pinned: bool) -> App<'_> {
    let app = App::new(testbed).await;
    app.push("1", &script("none")).await;
    let worker = if is_worker_pinned { app.pinned("1").await } else { "1".into() };
    for (name, manifest) in [API, WORKER, REPORT].into_iter().zip(manifests(&app, &worker)) {
        app.member.create(name, manifest).await;
    }
    app.wait_until_runs_only("1").await;
    app
}

/// The tags and digests of the API, its init container, the worker and the CronJob.
async fn references(app: &App<'_>) -> Vec<String> {
    let mut all = Vec::new();
    for (object, pointer) in [(API, IMAGE), (API, INIT_IMAGE), (WORKER, IMAGE), (REPORT, REPORT_IMAGE)] {
        let image = app.member.get(object).await.pointer(pointer).unwrap().as_str().unwrap().to_owned();
        all.push(image.strip_prefix(&app.image("")).unwrap().to_owned());
    }
    all
}

async fn job_images(app: &App<'_>) -> Vec<Value> {
    let jobs = app.member.get("Job").await;
    jobs.as_array().unwrap().iter().map(|job| job.pointer(IMAGE).unwrap().clone()).collect()
}

#[tokio::test]
async fn it_goes_forward_and_goes_back_whole_when_only_the_worker_crashes() {
    let Some(testbed) = testbed().await else { return };
    let app = deploy_service(testbed, true).await;
    app.push("2", &script("none")).await;
    app.create_rollout("2", app.documented_spec("by-kubectl")).await;
    app.wait_until_verified().await;
    let pinned = app.pinned("2").await;
    assert_eq!(references(&app).await, ["2", "2", &pinned, "2"]);
    assert_eq!(job_images(&app).await, [app.image(&pinned)]);

    app.push("3", &script("worker")).await;
    app.hub.assert_cli("pin web 3", 0, &[]).await;
    app.wait_for_end("RolledBack", "Deployment worker: container app").await;
    app.assert_runs_only("2").await;
    assert_eq!(references(&app).await, ["2", "2", &pinned, "2"]);
    assert_eq!(job_images(&app).await.len(), 2);

    // As the docs advise, the files no longer have the images.
    let mut files = manifests(&app, "1");
    for (position, pointer) in [(0, IMAGE), (0, INIT_IMAGE), (1, IMAGE), (2, REPORT_IMAGE)] {
        let container = files[position].pointer_mut(pointer.trim_end_matches("/image")).unwrap();
        container.as_object_mut().unwrap().remove("image");
    }
    let scratch = Scratch::new().unwrap();
    let file =
        scratch.write("all.json", json!({ "apiVersion": "v1", "kind": "List", "items": files }).to_string());
    app.kubectl(&format!("apply --server-side -f {}", file.unwrap().display())).await;
    assert_eq!(references(&app).await, ["2", "2", &pinned, "2"]);
}

#[tokio::test]
async fn a_migration_that_fails_or_cannot_start_changes_nothing_and_is_not_repeated() {
    let Some(testbed) = testbed().await else { return };
    let app = deploy_service(testbed, false).await;
    app.push("2", &script("migrate")).await;
    let mut spec = app.documented_spec("by-kubectl");
    spec["timeout"] = "45s".into();
    app.create_rollout("2", spec).await;
    app.wait_for_rollback("the Job migrate failed with exit code 1, and its log ends: migrate is broken")
        .await;

    app.hub.assert_cli("pin web no-such-tag", 0, &[]).await;
    app.wait_for_rollback("the Job migrate has not started").await;
    app.member
        .wait_until("Job", "lost the Job that might still start", |jobs| jobs.as_array().unwrap().len() == 1)
        .await;
    for object in [API, WORKER, REPORT] {
        assert_eq!(app.member.get(object).await["metadata"]["generation"], 1);
    }
}

#[tokio::test]
async fn with_pin_digest_a_tag_that_moves_during_the_migration_changes_nothing() {
    let Some(testbed) = testbed().await else { return };
    let app = deploy_service(testbed, false).await;
    let mut spec = app.documented_spec("by-kubectl");
    spec["release"] = json!({ "version": "2", "pinDigest": true });
    app.create_rollout("2", spec).await;
    app.wait_for_message("cannot be found: the registry answered 404").await;
    assert_eq!(job_images(&app).await.len(), 0);

    app.push("2", &format!(r#"[ "$1" = migrate ] && sleep 10; {}"#, script("none"))).await;
    let pinned = app.pinned("2").await;
    app.wait_for_message("the Job migrate").await;
    app.push("2", "exit 1").await;
    app.wait_until_verified().await;
    assert_eq!(references(&app).await, [&*pinned; 4]);
}
