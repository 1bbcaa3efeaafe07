//! Notifiers of Rollouts, and Notifiers that cannot work.

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_rollouts_deployments_gates_failures_and_rollbacks_are_told_to_those_who_select_it() {
    let (ns, hook, other) =
        tokio::join!(TestNamespace::on_shared_plane(), Receiver::start(), Receiver::start());
    ns.create_notifier("hook", "webhook", &hook.secret_data(), json!({})).await;
    ns.create_notifier(
        "other",
        "webhook",
        &other.secret_data(),
        json!({ "selector": { "matchLabels": { "team": "search" } } }),
    )
    .await;
    ns.create("HealthCheck/web", json!({ "spec": {} })).await;
    ns.set_status(
        "HealthCheck/web",
        json!({ "status": "Healthy", "lastChangeTime": "2020-01-01T00:00:00Z" }),
    )
    .await;
    ns.create_rollout(selecting_all_checks(json!({ "bakeTime": "1s" }))).await;
    ns.publish("1").await;
    ns.report_after_reset("Healthy").await;
    hook.wait_for_events("1 started, 1 succeeded").await;

    let gate = json!({ "rolloutRef": { "name": "web" }, "passing": true, "allowedVersions": ["1"] });
    ns.create("RolloutGate/review", json!({ "spec": gate })).await;
    ns.wait_for("Rollout/web", "/status/gates", json!([{ "name": "review" }])).await;
    ns.publish("2").await;
    let accepted = hook.wait_for_events("1 started, 1 succeeded, 2 approval-needed").await;
    let command = accepted.last().unwrap().json["data"]["command"].as_str().unwrap();
    ns.assert_cli(
        command.strip_prefix("fairlead ").unwrap().split_once(" -n ").unwrap().0,
        0,
        &["lets 2 through"],
    )
    .await;
    ns.report_after_reset("Unhealthy").await;
    ns.wait_for_bake_status("2", "Failed").await;
    ns.assert_cli("rollback web", 0, &[]).await;
    ns.report_after_reset("Healthy").await;
    let expected = "1 started, 1 succeeded, 2 approval-needed, 2 started, 2 failed, 1 started, 1 succeeded, 2 rolled-back";
    let accepted = hook.wait_for_events(expected).await;
    assert!(
        accepted
            .iter()
            .any(|one| one.json["data"]["message"] == "2 failed its bake and still runs: web: said")
    );

    ns.assert_cli("notify test other", 0, &["the receiver took the test message"]).await;
    assert_eq!(summarize_events(&other.accepted()), "a test");
}

#[tokio::test]
async fn a_notifier_that_cannot_work_says_why_and_shows_no_secret() {
    let (ns, hook) = tokio::join!(TestNamespace::on_shared_plane(), Receiver::start());
    ns.assert_cli("notify test hook", 1, &["there is no Notifier hook"]).await;
    ns.create(
        "Notifier/hook",
        json!({ "spec": { "slack": { "secretRef": { "name": "hook" }, "channel": "ops" } } }),
    )
    .await;
    let message = ns.wait_for_condition("Notifier/hook", "Ready", "False InvalidSecret").await;
    assert!(message.contains("no Secret \"hook\""), "{message}");
    ns.create("Secret/hook", json!({ "stringData": { "url": hook.secret_data()["url"] } })).await;
    ns.assert_cli("notify test hook", 1, &["The Secret hook has no key token"]).await;

    ns.patch("Secret/hook", json!({ "stringData": hook.secret_data() })).await;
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
        hook.respond_with(move |_, _| (status, body.clone()));
        said += &ns.assert_cli("notify test hook", 1, &[expected]).await;
    }
    let nobody = format!("http://127.0.0.1:{}/{SECRET}", fairlead_testkit::free_port().unwrap());
    ns.patch("Secret/hook", json!({ "stringData": { "url": nobody } })).await;
    said += &ns.assert_cli("notify test hook", 1, &["Slack accepts no connection"]).await;
    said += &ns.get("Notifier/hook").await.to_string();
    assert!(!said.contains(SECRET) && !said.contains("127.0.0.1"), "{said}");

    let two =
        json!({ "teams": { "secretRef": { "name": "a" } }, "webhook": { "secretRef": { "name": "a" } } });
    let two = json!({ "apiVersion": "fairlead.dev/v1alpha1", "kind": "Notifier", "metadata": { "name": "two" }, "spec": two });
    let error = ns.plane.apply(&ns.name, &two.to_string()).await.unwrap_err().to_string();
    assert!(error.contains("set exactly one of"), "{error}");
}

#[tokio::test]
async fn each_restart_is_told_once_to_a_notifier_that_asks_for_them() {
    let (ns, hook, other) =
        tokio::join!(TestNamespace::on_shared_plane(), Receiver::start(), Receiver::start());
    ns.create_notifier("hook", "webhook", &hook.secret_data(), json!({ "events": ["restarted"] })).await;
    ns.create_notifier("other", "webhook", &other.secret_data(), json!({})).await;
    ns.set_config("ConfigMap/app", "0").await;
    ns.deploy("Deployment/web", json!({ "reloader.stakater.com/auto": "true" }), &["ConfigMap/app"]).await;
    let name = &ns.name;
    let flags = ["run", "--roles=reload", "--reload-delay=0", "-n", name, "--namespaces", name];
    let _reloader = Operator::spawn(ns.plane.kubeconfig(), &flags);
    ns.wait_until("ConfigMap", "a page of the ledger", |maps| maps.to_string().contains("ConfigMap/app"))
        .await;

    ns.set_config("ConfigMap/app", "1").await;
    hook.wait_for_events(" restarted").await;
    ns.set_config("ConfigMap/app", "2").await;
    let event = hook.wait_for_events(" restarted,  restarted").await.remove(0).json;
    assert_eq!(event["source"], format!("/apis/apps/v1/namespaces/{name}/deployments/web"));
    assert_eq!(event["data"]["message"], "Reloaded for a change of ConfigMap/app");
    assert_eq!(event["data"]["command"], format!("kubectl describe -n {name} -- deployment.apps/web"));
    ns.assert_cli("notify test other", 0, &[]).await;
    assert_eq!(summarize_events(&other.accepted()), "a test");
}
