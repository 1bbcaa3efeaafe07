//! Jobs and CronJobs.

use fairlead_testkit::{Fault, Proxy};

use super::*;

async fn create_batch_workload(fixture: &ReloadFixture, object: &str, annotations: Value, suspend: bool) {
    let mut template = pod_template(&["Secret/key"]);
    template["spec"]["restartPolicy"] = "Never".into();
    let mut spec = json!({ "template": template, "parallelism": 0 });
    if object.starts_with("CronJob/") {
        spec = json!({ "schedule": "0 0 29 2 *", "jobTemplate": { "metadata": { "annotations": annotations }, "spec": spec } });
    }
    spec["suspend"] = suspend.into();
    fixture.ns.create(object, json!({ "metadata": { "annotations": annotations }, "spec": spec })).await;
}

#[tokio::test]
async fn a_cron_job_runs_once_per_change_only_if_it_asks_and_is_not_suspended() {
    let fixture = ReloadFixture::new().await;
    fixture.set_config("Secret/key", "one").await;
    create_batch_workload(&fixture, "CronJob/silent", json!({}), false).await;
    create_batch_workload(&fixture, "CronJob/suspended", json!({ AUTO: "true" }), true).await;
    let longest = format!("CronJob/{}", "n".repeat(52));
    create_batch_workload(&fixture, &longest, json!({ AUTO: "true" }), false).await;
    let _operator = fixture.start_operator(&["--auto-reload-all"]).await;
    fixture.wait_for_ledger_page(&longest).await;
    fixture.wait_for_ledger_page("CronJob/suspended").await;

    let run = json!({ "metadata": { "annotations": { "cronjob.kubernetes.io/instantiate": "manual" }, "ownerReferences": [{ "name": "n".repeat(52) }] } });
    fixture.set_config("Secret/key", "two").await;
    let first = fixture.ns.wait_for("Job", "", json!([run])).await[0]["metadata"]["uid"].clone();
    fixture.set_config("Secret/key", "three").await;
    fixture.catch_up().await;
    fixture.ns.patch("CronJob/suspended", json!({ "spec": { "suspend": false } })).await;
    fixture.catch_up().await;
    assert!(
        fixture.ns.wait_for("Job", "", json!([run, run])).await.to_string().contains(first.as_str().unwrap())
    );
}

#[tokio::test]
async fn a_job_is_replaced_even_if_the_operator_dies_after_deleting_it() {
    let fixture = ReloadFixture::new().await;
    fixture.set_config("Secret/key", "one").await;
    create_batch_workload(&fixture, "Job/migrate", json!({ AUTO: "true" }), false).await;
    create_batch_workload(&fixture, "Job/silent", json!({}), false).await;
    let proxy = Proxy::start(fixture.ns.plane).await.unwrap();
    let operator = fixture.start_operator_with(proxy.kubeconfig(), &["--auto-reload-all"]).await;
    fixture.wait_for_ledger_page("Job/migrate").await;
    let uid = async |job| fixture.ns.get(job).await["metadata"]["uid"].clone();
    let original = uid("Job/migrate").await;
    let silent = uid("Job/silent").await;

    proxy.intercept(|r| (r.method == "POST" && r.path.ends_with("/jobs")).then_some(Fault::Refuse(403)));
    fixture.set_config("Secret/key", "two").await;
    fixture.ns.wait_for_event("ReloadFail", "").await;
    assert_eq!(uid("Job/migrate").await, original, "it was deleted although its successor is refused");

    proxy.intercept(|r| {
        (r.method == "POST" && r.path.ends_with("/jobs") && !r.query.contains("dryRun"))
            .then_some(Fault::Hang)
    });
    fixture.ns.wait_until_gone("Job/migrate").await;
    drop(operator);
    let _operator = fixture.start_operator(&["--auto-reload-all"]).await;
    let marked = json!({ "containers": [{ "env": [{ "name": "STAKATER_KEY_SECRET" }] }] });
    let second = fixture.ns.wait_for("Job/migrate", POD, marked).await["metadata"]["uid"].clone();
    fixture.catch_up().await;
    assert_eq!([uid("Job/migrate").await, uid("Job/silent").await], [second.clone(), silent]);

    fixture.set_config("Secret/key", "three").await;
    fixture
        .ns
        .wait_until("Job/migrate", "been replaced", |job| !job.is_null() && job["metadata"]["uid"] != second)
        .await;
}
