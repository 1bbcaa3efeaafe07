//! Notifiers of Rollouts, and Notifiers that cannot work.

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_rollouts_deployments_gates_failures_and_rollbacks_are_told_to_those_who_select_it() {
    let (space, hook, other) = tokio::join!(Space::shared(), Receiver::start(), Receiver::start());
    space.notifier("hook", "webhook", &hook.keys(), json!({})).await;
    space
        .notifier(
            "other",
            "webhook",
            &other.keys(),
            json!({ "selector": { "matchLabels": { "team": "search" } } }),
        )
        .await;
    space.create("HealthCheck/web", json!({ "spec": {} })).await;
    space
        .set_status(
            "HealthCheck/web",
            json!({ "status": "Healthy", "lastChangeTime": "2020-01-01T00:00:00Z" }),
        )
        .await;
    space.rollout(selecting_all(json!({ "bakeTime": "1s" }))).await;
    space.publish("1").await;
    space.report_after_reset("Healthy").await;
    hook.hears("1 started, 1 succeeded").await;

    let gate = json!({ "rolloutRef": { "name": "web" }, "passing": true, "allowedVersions": ["1"] });
    space.create("RolloutGate/review", json!({ "spec": gate })).await;
    space.expect("Rollout/web", "/status/gates", json!([{ "name": "review" }])).await;
    space.publish("2").await;
    let taken = hook.hears("1 started, 1 succeeded, 2 approval-needed").await;
    let command = taken.last().unwrap().json["data"]["command"].as_str().unwrap();
    space
        .says(
            command.strip_prefix("fairlead ").unwrap().split_once(" -n ").unwrap().0,
            0,
            &["lets 2 through"],
        )
        .await;
    space.report_after_reset("Unhealthy").await;
    space.reaches("2", "Failed").await;
    space.says("rollback web", 0, &[]).await;
    space.report_after_reset("Healthy").await;
    let story = "1 started, 1 succeeded, 2 approval-needed, 2 started, 2 failed, 1 started, 1 succeeded, 2 rolled-back";
    let taken = hook.hears(story).await;
    assert!(
        taken.iter().any(|one| one.json["data"]["message"] == "2 failed its bake and still runs: web: said")
    );

    space.says("notify test other", 0, &["the receiver took the test message"]).await;
    assert_eq!(events(&other.taken()), "a test");
}

#[tokio::test]
async fn a_notifier_that_cannot_work_says_why_and_shows_no_secret() {
    let (space, hook) = tokio::join!(Space::shared(), Receiver::start());
    space.says("notify test hook", 1, &["there is no Notifier hook"]).await;
    space
        .create(
            "Notifier/hook",
            json!({ "spec": { "slack": { "secretRef": { "name": "hook" }, "channel": "ops" } } }),
        )
        .await;
    let message = space.condition("Notifier/hook", "Ready", "False InvalidSecret").await;
    assert!(message.contains("no Secret \"hook\""), "{message}");
    space.create("Secret/hook", json!({ "stringData": { "url": hook.keys()["url"] } })).await;
    space.says("notify test hook", 1, &["The Secret hook has no key token"]).await;

    space.patch("Secret/hook", json!({ "stringData": hook.keys() })).await;
    let mut said = String::new();
    for (status, body, expected) in [
        (200, json!({ "ok": false, "error": "not_in_channel" }), "invite the app to the channel"),
        (
            200,
            json!({ "ok": false, "error": format!("Bearer {SECRET}") }),
            "something other than a reply of its API",
        ),
        (302, Value::Null, "redirects are not followed"),
        (500, json!(SECRET), "Slack answered 500"),
    ] {
        hook.answer(move |_, _| (status, body.clone()));
        said += &space.says("notify test hook", 1, &[expected]).await;
    }
    let nobody = format!("http://127.0.0.1:{}/{SECRET}", fairlead_testkit::free_port().unwrap());
    space.patch("Secret/hook", json!({ "stringData": { "url": nobody } })).await;
    said += &space.says("notify test hook", 1, &["Slack accepts no connection"]).await;
    said += &space.get("Notifier/hook").await.to_string();
    assert!(!said.contains(SECRET) && !said.contains("127.0.0.1"), "{said}");

    let two =
        json!({ "teams": { "secretRef": { "name": "a" } }, "webhook": { "secretRef": { "name": "a" } } });
    let two = json!({ "apiVersion": "fairlead.dev/v1alpha1", "kind": "Notifier", "metadata": { "name": "two" }, "spec": two });
    let error = space.plane.apply(&space.name, &two.to_string()).await.unwrap_err().to_string();
    assert!(error.contains("set exactly one of"), "{error}");
}

#[tokio::test]
async fn each_restart_is_told_once_to_a_notifier_that_asks_for_them() {
    let (space, hook, other) = tokio::join!(Space::shared(), Receiver::start(), Receiver::start());
    space.notifier("hook", "webhook", &hook.keys(), json!({ "events": ["restarted"] })).await;
    space.notifier("other", "webhook", &other.keys(), json!({})).await;
    space.configure("ConfigMap/app", "0").await;
    space.deploy("Deployment/web", json!({ "reloader.stakater.com/auto": "true" }), &["ConfigMap/app"]).await;
    let name = &space.name;
    let flags = ["run", "--roles=reload", "--reload-delay=0", "-n", name, "--namespaces", name];
    let _reloader = Operator::spawn(space.plane.kubeconfig(), &flags);
    space.until("ConfigMap", "a page of the ledger", |maps| maps.to_string().contains("ConfigMap/app")).await;

    space.configure("ConfigMap/app", "1").await;
    hook.hears(" restarted").await;
    space.configure("ConfigMap/app", "2").await;
    let event = hook.hears(" restarted,  restarted").await.remove(0).json;
    assert_eq!(event["source"], format!("/apis/apps/v1/namespaces/{name}/deployments/web"));
    assert_eq!(event["data"]["message"], "Reloaded for a change of ConfigMap/app");
    assert_eq!(event["data"]["command"], format!("kubectl describe -n {name} -- deployment.apps/web"));
    space.says("notify test other", 0, &[]).await;
    assert_eq!(events(&other.taken()), "a test");
}
