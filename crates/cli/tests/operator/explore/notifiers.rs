use super::*;

#[tokio::test]
async fn a_notification() {
    explore("a notification", async |scene| {
        let space = &scene.space;
        let hook = Receiver::start().await;
        for kind in ["Notifier", "FleetRollout", "FleetRecord"] {
            scene.record("", kind, nothing).await;
        }
        // An event's ID depends on its time.
        scene.trial.ignore("Notifier", "/status/rollouts");
        space.notifier("hook", "webhook", &hook.keys(), json!({})).await;
        let spec = json!({ "release": { "version": "1" }, "target": { "kind": "Deployment", "name": "web" } });
        space.create("FleetRollout/web", json!({ "spec": spec })).await;
        let at = now();
        let transitions = |events: &[&str]| {
            let transition = |(event, number)| json!({ "number": number, "at": at, "event": event, "run": 1, "version": "1", "reason": "Failed", "message": "" });
            json!({ "spec": { "transitions": Vec::from_iter(events.iter().zip(1..).map(transition)) } })
        };
        let story = async {
            space.create("FleetRecord/web", transitions(&["started"])).await;
            hook.hears("1 started").await;
            space.patch("FleetRecord/web", transitions(&["started", "failed", "rolled-back"])).await;
            hook.hears("1 started, 1 failed, 1 rolled-back").await;
            space.expect("Notifier/hook", "/status", json!({ "queue": null, "rollouts": [{ "position": 3 }] })).await;
        };
        scene.play(&["run", "--roles=notify"], story).await;
        assert_eq!(events(&hook.taken()), "1 started, 1 failed, 1 rolled-back");
    })
    .await;
}
