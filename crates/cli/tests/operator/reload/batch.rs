use fairlead_testkit::{Fault, Proxy};

use super::*;

async fn batch(shop: &Shop, object: &str, annotations: Value, suspend: bool) {
    let mut template = pod_template(&["Secret/key"]);
    template["spec"]["restartPolicy"] = "Never".into();
    let mut spec = json!({ "template": template, "parallelism": 0 });
    if object.starts_with("CronJob/") {
        spec = json!({ "schedule": "0 0 29 2 *", "jobTemplate": { "metadata": { "annotations": annotations }, "spec": spec } });
    }
    spec["suspend"] = suspend.into();
    shop.space.create(object, json!({ "metadata": { "annotations": annotations }, "spec": spec })).await;
}

#[tokio::test]
async fn a_cron_job_runs_once_per_change_only_if_it_asks_and_is_not_suspended() {
    let shop = Shop::open().await;
    shop.set("Secret/key", "one").await;
    batch(&shop, "CronJob/silent", json!({}), false).await;
    batch(&shop, "CronJob/suspended", json!({ AUTO: "true" }), true).await;
    let longest = format!("CronJob/{}", "n".repeat(52));
    batch(&shop, &longest, json!({ AUTO: "true" }), false).await;
    let _operator = shop.operator(&["--auto-reload-all"]).await;
    shop.recorded(&longest).await;
    shop.recorded("CronJob/suspended").await;

    let run = json!({ "metadata": { "annotations": { "cronjob.kubernetes.io/instantiate": "manual" }, "ownerReferences": [{ "name": "n".repeat(52) }] } });
    shop.set("Secret/key", "two").await;
    let first = shop.space.expect("Job", "", json!([run])).await[0]["metadata"]["uid"].clone();
    shop.set("Secret/key", "three").await;
    shop.catch_up().await;
    shop.space.patch("CronJob/suspended", json!({ "spec": { "suspend": false } })).await;
    shop.catch_up().await;
    assert!(
        shop.space.expect("Job", "", json!([run, run])).await.to_string().contains(first.as_str().unwrap())
    );
}

#[tokio::test]
async fn a_job_is_replaced_even_if_the_operator_dies_after_deleting_it() {
    let shop = Shop::open().await;
    shop.set("Secret/key", "one").await;
    batch(&shop, "Job/migrate", json!({ AUTO: "true" }), false).await;
    batch(&shop, "Job/silent", json!({}), false).await;
    let proxy = Proxy::start(shop.space.plane).await.unwrap();
    let operator = shop.operator_with(proxy.kubeconfig(), &["--auto-reload-all"]).await;
    shop.recorded("Job/migrate").await;
    let uid = async |job| shop.space.get(job).await["metadata"]["uid"].clone();
    let original = uid("Job/migrate").await;
    let silent = uid("Job/silent").await;

    proxy.intercept(|r| (r.method == "POST" && r.path.ends_with("/jobs")).then_some(Fault::Refuse(403)));
    shop.set("Secret/key", "two").await;
    shop.space.event("ReloadFail", "").await;
    assert_eq!(uid("Job/migrate").await, original, "it was deleted although its successor is refused");

    proxy.intercept(|r| {
        (r.method == "POST" && r.path.ends_with("/jobs") && !r.query.contains("dryRun"))
            .then_some(Fault::Hang)
    });
    shop.space.until("Job/migrate", "gone", Value::is_null).await;
    drop(operator);
    let _operator = shop.operator(&["--auto-reload-all"]).await;
    let marked = json!({ "containers": [{ "env": [{ "name": "STAKATER_KEY_SECRET" }] }] });
    let second = shop.space.expect("Job/migrate", POD, marked).await["metadata"]["uid"].clone();
    shop.catch_up().await;
    assert_eq!([uid("Job/migrate").await, uid("Job/silent").await], [second.clone(), silent]);

    shop.set("Secret/key", "three").await;
    shop.space
        .until("Job/migrate", "been replaced", |job| !job.is_null() && job["metadata"]["uid"] != second)
        .await;
}
