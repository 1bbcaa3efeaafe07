use super::*;

#[tokio::test]
async fn a_notification() {
    let scenario = async |cluster: &TrialCluster<'_>| {
        let ns = &cluster.ns;
        let hook = Receiver::start().await;
        for kind in ["Notifier", "FleetRollout", "FleetRecord"] {
            cluster.record("", kind, no_effect).await;
        }
        // An event's ID depends on its time.
        cluster.trial.ignore("Notifier", "/status/rollouts");
        ns.create_notifier("hook", "webhook", &hook.secret_data(), json!({})).await;
        let spec =
            json!({ "release": { "version": "1" }, "target": { "kind": "Deployment", "name": "web" } });
        ns.create("FleetRollout/web", json!({ "spec": spec })).await;
        let at = now();
        let transitions = |events: &[&str]| {
            let transition = |(event, number)| json!({ "number": number, "at": at, "event": event, "run": 1, "version": "1", "reason": "Failed", "message": "" });
            json!({ "spec": { "transitions": Vec::from_iter(events.iter().zip(1..).map(transition)) } })
        };
        let actions = async {
            ns.create("FleetRecord/web", transitions(&["started"])).await;
            hook.wait_for_events("1 started").await;
            ns.patch("FleetRecord/web", transitions(&["started", "failed", "rolled-back"])).await;
            hook.wait_for_events("1 started, 1 failed, 1 rolled-back").await;
            ns.wait_for(
                "Notifier/hook",
                "/status",
                json!({ "queue": null, "rollouts": [{ "position": 3 }] }),
            )
            .await;
        };
        cluster.play(&["run", "--roles=notify"], actions).await;
        assert_eq!(summarize_events(&hook.accepted()), "1 started, 1 failed, 1 rolled-back");
    };
    explore("a notification", scenario).await;
}
