//! A good release and a bad one, as each kind of receiver is told of them.

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::hmac;

use super::*;

const GOOD: &str = "1111111111111111111111111111111111111111";
const BAD: &str = "2222222222222222222222222222222222222222";

fn is_authorized(request: &Received) -> bool {
    request.headers["authorization"] == format!("Bearer {SECRET}-token")
}

fn slack(request: &Received, accepted: &[Received]) -> (u16, Value) {
    match is_authorized(request) && request.uri.path().ends_with("/chat.postMessage") {
        true => (200, json!({ "ok": true, "ts": format!("{}.0001", accepted.len()) })),
        false => (200, json!({ "ok": false, "error": "invalid_auth" })),
    }
}

fn is_creation(request: &Received) -> bool {
    request.method == "POST" && request.uri.path().ends_with("/repos/shop/web/deployments")
}

/// A deployment's ID is its place among them.
fn github(request: &Received, accepted: &[Received]) -> (u16, Value) {
    let deployments = accepted.iter().filter(|one| is_creation(one)).zip(1..);
    let has_ref = |one: &Received| request.uri.query().unwrap().contains(one.json["ref"].as_str().unwrap());
    match request.method.as_str() {
        _ if !is_authorized(request) || !request.headers.contains_key("user-agent") => (403, Value::Null),
        "GET" => {
            let found = deployments.filter(|(one, _)| has_ref(one));
            (200, found.map(|(one, id)| json!({ "id": id, "payload": one.json["payload"] })).collect())
        }
        _ if is_creation(request) && request.json["auto_merge"] != false => {
            (202, json!({ "message": "merged" }))
        }
        _ if is_creation(request) => (201, json!({ "id": deployments.count() + 1 })),
        _ if request.json["description"].as_str().unwrap().chars().count() > 140 => (422, Value::Null),
        _ => (201, json!({})),
    }
}

#[tokio::test]
async fn each_receiver_is_told_in_order_and_one_that_is_down_delays_no_release() {
    let Some(registry) = Registry::start_anonymous().await else { return };
    registry.push("1", &[("revision", GOOD)]).await;
    registry.push("2-bad-prod", &[("revision", &format!("main@sha1:{BAD}"))]).await;
    let fleet = TestFleet::on_shared_hub().await;
    let (hook, chat, teams, forge) =
        tokio::join!(Receiver::start(), Receiver::start(), Receiver::start(), Receiver::start());
    chat.respond_with(slack);
    forge.respond_with(github);
    let hub = &fleet.hub;
    hub.create_notifier("hook", "webhook", &hook.secret_data(), json!({})).await;
    hub.create_notifier("chat", "slack", &chat.secret_data(), json!({ "slack": { "channel": "#shop" } }))
        .await;
    hub.create_notifier("teams", "teams", &teams.secret_data(), json!({ "events": ["failed"] })).await;
    let repository = json!({ "github": { "repository": "shop/web", "image": registry.image() } });
    hub.create_notifier("forge", "github", &forge.secret_data(), repository).await;

    let waves = json!([{ "name": "canary", "selector": { "matchLabels": { "ring": "canary" } } }, { "name": "prod", "approval": true }]);
    fleet.create_rollout("1", json!({ "waves": waves })).await;
    let first = "1 started, 1 wave-passed, 1 approval-needed";
    let asking = hook.wait_for_events(first).await.pop().unwrap();
    let data = &asking.json["data"];
    assert_eq!(
        data["command"],
        format!("fairlead approve fleetrollout/web --wave prod --version 1 -n {}", hub.name)
    );
    assert_eq!(data["link"], format!("http://127.0.0.1:8484/#/rollouts/FleetRollout/{}/web", hub.name));
    assert_eq!(asking.json["specversion"], "1.0");
    let header = |name: &str| asking.headers[name].to_str().unwrap();
    assert!(
        header("content-type").starts_with("application/cloudevents+json")
            && asking.json["id"] == header("webhook-id")
    );
    let signed =
        [format!("{}.{}.", header("webhook-id"), header("webhook-timestamp")).as_bytes(), &asking.body]
            .concat();
    let signature = BASE64_STANDARD.decode(header("webhook-signature").strip_prefix("v1,").unwrap()).unwrap();
    hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, format!("{SECRET}-key").as_bytes()), &signed, &signature)
        .unwrap();
    assert_eq!(hub.get("FleetRecord/web").await["spec"]["image"], "registry.example:5000/web");

    hook.respond_with(|_, _| (503, Value::Null));
    hub.assert_cli("approve web", 0, &[]).await;
    fleet.wait_for_phase("Succeeded", "").await;
    fleet.release("2-bad-prod").await;
    fleet.wait_for_phase("Waiting", "2-bad-prod waits").await;
    hub.assert_cli("approve web", 0, &[]).await;
    fleet.wait_for_phase("RolledBack", "").await;
    let waits = |hook: &Value| {
        hook["status"]["conditions"].to_string().contains("503 Service Unavailable; 7 messages wait")
    };
    let notifier = hub.wait_until("Notifier/hook", "said that it is down", waits).await;
    assert!(
        !notifier.to_string().contains(SECRET)
            && !shared_clusters().await.operator.process.log().contains(SECRET)
    );
    hook.respond_with(|_, _| (204, Value::Null));
    // An edit ends the wait for the next attempt.
    hub.patch("Notifier/hook", json!({ "spec": { "selector": {} } })).await;
    let second = ["started", "wave-passed", "approval-needed", "failed", "rolled-back"]
        .map(|event| format!("2-bad-prod {event}"));
    hook.wait_for_events(&format!("{first}, 1 wave-passed, 1 succeeded, {}", second.join(", "))).await;
    hub.wait_for_condition("Notifier/hook", "Ready", "True Delivered").await;

    let messages = chat.wait_until("ten messages", |accepted| accepted.len() == 10).await;
    let threads = Vec::from_iter(messages.iter().map(|one| one.json["thread_ts"].as_str().unwrap_or("new")));
    assert_eq!(threads.join(" "), "new 0.0001 0.0001 0.0001 0.0001 new 5.0001 5.0001 5.0001 5.0001");

    let card = teams.wait_until("one card", |accepted| accepted.len() == 1).await[0].json["attachments"][0]["content"]
        .to_string();
    assert!(
        card.contains("2-bad-prod has failed")
            && card.contains("it failed in prod")
            && card.contains("fairlead why"),
        "{card}"
    );

    let states = |accepted: &[Received]| {
        let state = |one: &Received| {
            Some(format!("{}:{}", one.uri.path().rsplit('/').nth(1)?, one.json["state"].as_str()?))
        };
        Vec::from_iter(accepted.iter().filter_map(state)).join(" ")
    };
    let expected = "1:in_progress 1:in_progress 1:pending 1:in_progress 1:success \
        2:in_progress 2:in_progress 2:pending 2:failure 2:failure";
    let requests = forge.wait_until(expected, |accepted| states(accepted) == expected).await;
    let commits = requests.iter().filter(|one| is_creation(one)).map(|one| one.json["ref"].clone());
    assert_eq!(Vec::from_iter(commits), [GOOD, BAD]);
}
