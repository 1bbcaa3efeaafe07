use std::time::Duration;

use fairlead_testkit::{Fault, eventually};
use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use crate::{
    health::{pod, pod_status},
    support::*,
};

#[tokio::test(flavor = "multi_thread")]
async fn a_crash_at_any_write_of_a_deployment_ends_in_one_entry_and_no_leftovers() {
    let turn = Turn::take().await;
    // The intent, the two targets, the entry, and the removal of the intent.
    for (crash_at, writes_before) in [
        ("rollouts/web", 0),
        ("ocirepositories/web", 0),
        ("kustomizations/web", 0),
        ("status", 1),
        ("rollouts/web", 1),
    ] {
        let space = Space::on(turn.space.plane).await;
        space.source("web").await;
        space.kustomization(&[("VERSION", "web")]).await;
        space.rollout(json!({ "bakeTime": "1h" })).await;
        let operator = turn.operator();
        space.publish("1").await;
        space.reaches("1", "InProgress").await;
        space.publish_and_expect_hold("2").await;

        let namespace = space.name.clone();
        let mut passed = 0;
        let (hung, hangs) = tokio::sync::watch::channel(false);
        turn.proxy.intercept(move |request| {
            let chosen =
                request.is_write() && request.path.contains(&namespace) && request.path.ends_with(crash_at);
            passed += usize::from(chosen);
            (chosen && passed > writes_before).then(|| hung.send_replace(true)).map(|_| Fault::Hang)
        });
        let requests =
            json!({ "rollout.kuberik.com/force-deploy": "2", "rollout.kuberik.com/deploy-user": "on-call" });
        space.patch("Rollout/web", json!({ "metadata": { "annotations": requests } })).await;
        eventually(crash_at, async || hangs.borrow().then_some(()).ok_or("no such write")).await;
        drop(operator);
        turn.proxy.heal();

        let _operator = turn.operator();
        let history = json!([
            { "id": 2, "version": { "tag": "2" }, "bakeStatus": "InProgress", "triggeredBy": { "name": "on-call" } },
            { "id": 1, "bakeStatus": "Cancelled" },
        ]);
        space.expect("Rollout/web", "/status/history", history).await;
        let only_ours = |rollout: &Value| {
            rollout["metadata"]["annotations"].as_object().unwrap().keys().eq(["fairlead.dev/targets"])
        };
        space.until("Rollout/web", "no request left", only_ours).await;
        assert_eq!(space.get("OCIRepository/web").await["spec"]["ref"]["tag"], "2");
        assert_eq!(space.get("Kustomization/web").await["spec"]["postBuild"]["substitute"]["VERSION"], "2");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_write_is_reported_and_finished_later_although_a_gate_has_closed() {
    let turn = Turn::take().await;
    let space = &turn.space;
    let _operator = turn.operator();
    space.source("web").await;
    space.kustomization(&[("VERSION", "web")]).await;
    space.rollout(json!({})).await;
    space.publish("1").await;
    space.reaches("1", "Succeeded").await;

    turn.proxy.intercept(|request| {
        (request.is_write() && request.path.contains("kustomizations")).then_some(Fault::Refuse(403))
    });
    space.publish("2").await;
    let message = space.condition("Rollout/web", "Ready", "False RolloutFailed").await;
    assert_eq!(
        message,
        "Cannot set spec.postBuild.substitute.VERSION of Kustomization web to 2: injected fault"
    );
    space
        .create("RolloutGate/late", json!({ "spec": { "rolloutRef": { "name": "web" }, "passing": false } }))
        .await;
    space.condition("Rollout/web", "GatesPassing", "False SomeGatesBlocking").await;
    space.expect("Rollout/web", "/status/history", json!([{ "id": 1 }])).await;
    turn.proxy.heal();
    space.reaches("2", "Succeeded").await;
    space.condition("Rollout/web", "Ready", "True RolloutSucceeded").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn late_events_repeat_no_step() {
    let turn = Turn::take().await;
    let space = &turn.space;
    turn.proxy.intercept(|request| {
        (request.is_watch() && request.path.ends_with("/rollouts"))
            .then_some(Fault::Delay(Duration::from_secs(1)))
    });
    space.source("web").await;
    space.rollout(json!({})).await;
    space.publish("1").await;
    let _operator = turn.operator();
    space.expect("OCIRepository/web", "/spec/ref/tag", json!("1")).await;
    space.patch("Rollout/web", json!({ "metadata": { "annotations": { "note": "edit" } } })).await;
    space.create("RolloutGate/wake", json!({ "spec": { "rolloutRef": { "name": "web" } } })).await;

    let settled = json!({
        "metadata": { "annotations": { "fairlead.dev/deployment": null, "note": "edit" } },
        "status": { "history": [{ "id": 1 }], "gates": [{ "name": "wake" }] },
    });
    space.expect("Rollout/web", "", settled).await;
    let target = format!("{}/ocirepositories/web", space.name);
    assert_eq!(turn.proxy.requests().iter().filter(|r| r.is_write() && r.path.ends_with(&target)).count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_extends_neither_a_bake_nor_a_deadline_and_lifts_no_pin() {
    let turn = Turn::take().await;
    let space = &turn.space;
    let operator = turn.operator();
    space.create("HealthCheck/web", json!({})).await;
    space.rollout(json!({ "bakeTime": "1h" })).await;
    space.another_rollout("late", selecting_all(json!({ "deployTimeout": "1h" }))).await;
    space.another_rollout("pinned", json!({ "wantedVersion": "0" })).await;
    space.publish("1").await;
    space.reaches("1", "InProgress").await;
    space.expect("Rollout/late", "/status/history", json!([{}])).await;
    drop(operator);
    for rollout in ["Rollout/web", "Rollout/late"] {
        backdate(space, rollout, 3597).await;
    }

    let _operator = turn.operator();
    space.expect("Rollout/web", CURRENT, json!({ "id": 1, "bakeStatus": "Succeeded" })).await;
    let failed = json!({ "id": 1, "bakeStatus": "Failed", "failedHealthChecks": [{ "name": "web" }] });
    space.expect("Rollout/late", CURRENT, failed).await;
    space.expect("Rollout/pinned", "/status/history", json!([{ "version": { "tag": "0" } }])).await;
    space.condition("Rollout/pinned", "DeploymentBlocked", "False ManualDeployment").await;
}

/// Makes it look as if the operator had been down for this long since the current entry's times.
async fn backdate(space: &Space<'_>, rollout: &str, seconds: i64) {
    let mut history = space.get(rollout).await["status"]["history"].take();
    for (_, stored) in history[0]
        .as_object_mut()
        .unwrap()
        .iter_mut()
        .filter(|(field, _)| ["timestamp", "bakeStartTime"].contains(&field.as_str()))
    {
        *stored = json!(time(stored) - seconds.seconds());
    }
    space.set_status(rollout, json!({ "history": history })).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failure_while_the_operator_was_down_still_fails_the_bake() {
    let turn = Turn::take().await;
    let space = &turn.space;
    let operator = turn.operator();
    space.kustomization(&[]).await;
    space.kustomization_check().await;
    pod(space, true).await;
    space.mark_applied("1", &["web__Pod"]).await;
    space.rollout(selecting_all(json!({ "bakeTime": "1h" }))).await;
    space.publish("1").await;
    space.reaches("1", "InProgress").await;
    drop(operator);

    backdate(space, "Rollout/web", 4000).await;
    space.set_status("Pod/web", pod_status(false)).await;
    turn.proxy
        .intercept(|request| request.path.ends_with("/pods").then_some(Fault::Delay(Duration::from_secs(1))));
    let _operator = turn.operator();
    space.reaches("1", "Failed").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bake_that_kuberik_left_half_done_resumes_with_no_new_deployment() {
    let turn = Turn::take().await;
    let space = &turn.space;
    space.source("web").await;
    space.patch("OCIRepository/web", json!({ "spec": { "ref": { "tag": "2" } } })).await;
    space.rollout(selecting_all(json!({ "bakeTime": "1h" }))).await;
    space.publish("2").await;
    let started = format!("{:.0}", Timestamp::now() - 3597.seconds());
    space.create("HealthCheck/web", json!({})).await;
    space.set_status("HealthCheck/web", json!({ "status": "Healthy", "lastChangeTime": started })).await;
    let entry = json!({ "id": 7, "version": { "tag": "2" }, "timestamp": started, "bakeStatus": "InProgress", "bakeStartTime": started });
    space
        .set_status(
            "Rollout/web",
            json!({ "availableReleases": [{ "tag": "1" }, { "tag": "2" }], "history": [entry] }),
        )
        .await;
    let untouched = [space.get("OCIRepository/web").await, space.get("HealthCheck/web").await];

    let _operator = turn.operator();
    space
        .expect(
            "Rollout/web",
            "/status/history",
            json!([{ "id": 7, "bakeStatus": "Succeeded", "bakeStartTime": started }]),
        )
        .await;
    assert_eq!([space.get("OCIRepository/web").await, space.get("HealthCheck/web").await], untouched);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_freeze_holds_even_while_its_gate_cannot_be_written() {
    let turn = Turn::take().await;
    let space = &turn.space;
    let _operator = turn.operator();
    space.rollout(json!({})).await;
    space.publish("1").await;
    space.reaches("1", "Succeeded").await;
    turn.proxy.intercept(|request| {
        (request.is_write() && request.path.contains("rolloutgates")).then_some(Fault::Refuse(500))
    });
    space.create("RolloutSchedule/freeze", json!({ "spec": { "rolloutSelector": {}, "rules": [{}] } })).await;
    assert!(
        space
            .condition("RolloutSchedule/freeze", "Ready", "False GateSyncFailed")
            .await
            .ends_with("/web: injected fault")
    );
    space.publish_and_expect_hold("2").await;
    space.set_status("RolloutSchedule/freeze", json!({ "nextTransition": "9999-12-31T23:59:59Z" })).await;
    space.event("Undecodable", "status.nextTransition").await;
    space.publish_and_expect_hold("3").await;
    space.set_status("RolloutSchedule/freeze", json!({ "nextTransition": null })).await;

    turn.proxy.heal();
    space.expect("RolloutGate", "", json!([{ "spec": { "passing": false } }])).await;
    turn.proxy.intercept(|request| request.path.ends_with("/rollouts").then_some(Fault::Refuse(500)));
    turn.proxy.cut_watches();
    space
        .until("RolloutSchedule/freeze", "noticed", |_| {
            turn.proxy
                .requests()
                .iter()
                .rev()
                .take(20)
                .any(|r| !r.is_watch() && r.path.ends_with("/rollouts"))
        })
        .await;
    space.patch("RolloutSchedule/freeze", json!({ "spec": { "timezone": "Asia/Tokyo" } })).await;
    assert!(
        space
            .condition("RolloutSchedule/freeze", "Ready", "False GateSyncFailed")
            .await
            .contains("cannot be checked")
    );
    assert_eq!(space.get("RolloutGate").await.as_array().unwrap().len(), 1, "a failed read deletes nothing");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_api_hiccup_makes_a_check_pending_and_a_missing_right_makes_it_unhealthy() {
    let turn = Turn::take().await;
    let space = &turn.space;
    space.kustomization(&[]).await;
    space.kustomization_check().await;
    pod(space, true).await;
    space.mark_applied("1", &["web__Pod", "web__Secret"]).await;
    turn.proxy.intercept(|request| request.path.contains("/pods").then_some(Fault::Refuse(503)));
    let operator = turn.operator();
    let message = format!("Errors: {}/web (get error: injected fault)", space.name);
    space
        .expect(
            "HealthCheck/web",
            "/status",
            json!({ "status": "Pending", "message": message, "lastErrorTime": null }),
        )
        .await;

    // The right to read the one Pod is enough.
    turn.proxy.intercept(|request| request.path.ends_with("/pods").then_some(Fault::Refuse(403)));
    space.expect("HealthCheck/web", "/status", json!({ "status": "Healthy", "lastErrorTime": null })).await;
    assert!(
        !turn.proxy.requests().iter().any(|request| request.path.ends_with("/secrets")),
        "Secrets are never listed"
    );

    drop(operator);
    space.mark_applied("1", &["web_batch_Job"]).await;
    let _without_the_wildcard = Operator::run(&space.plane.kubeconfig_as(ACCOUNT).unwrap());
    let refused = space.expect("HealthCheck/web", "/status/status", json!("Unhealthy")).await;
    assert!(refused["status"]["message"].as_str().unwrap().contains(r#"cannot get resource "jobs""#));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hundred_settled_rollouts_cause_no_write_at_rest_or_after_a_restart() {
    let turn = Turn::take().await;
    let space = &turn.space;
    let annotations = json!({ "healthcheck.kuberik.com/requeue-interval": "5s", "healthcheck.kuberik.com/kustomization": "absent" });
    space
        .create(
            "HealthCheck/web",
            json!({ "metadata": { "annotations": annotations }, "spec": { "class": "kustomization" } }),
        )
        .await;
    space
        .create(
            "RolloutSchedule/open",
            json!({ "spec": { "rolloutSelector": {}, "rules": [{}], "action": "Allow" } }),
        )
        .await;
    space.source("web").await;
    space.rollout(json!({})).await;
    for number in 1..100 {
        space.another_rollout(&format!("web-{number}"), json!({})).await;
    }
    space.publish("1").await;
    let operator = turn.operator();
    let settled = json!({ "metadata": { "annotations": { "fairlead.dev/deployment": null } }, "status": { "history": [{}], "gates": [{}] } });
    space.expect("Rollout", "", vec![settled; 100].into()).await;
    space.expect("RolloutSchedule/open", "/status/matchingRollouts", json!(100)).await;

    // The failing check asks for its Kustomization once per pass, which serves as the clock.
    let here = || {
        turn.proxy
            .requests()
            .into_iter()
            .filter(|request| request.path.contains(&space.name))
            .collect::<Vec<_>>()
    };
    let let_the_check_run = async |times: usize| {
        let passes = || here().iter().filter(|request| request.path.ends_with("/absent")).count();
        let goal = passes() + times;
        eventually("passes of the check", async || if passes() >= goal { Ok(()) } else { Err(passes()) })
            .await;
    };
    let writes = || here().iter().filter(|request| request.is_write()).count();
    space.expect("HealthCheck/web", "/status/status", json!("Unhealthy")).await;
    // The last events and the check's reset are still on their way.
    let_the_check_run(3).await;
    let before = writes();
    let_the_check_run(1).await;
    drop(operator);
    let _operator = turn.operator();
    let_the_check_run(3).await;
    assert_eq!(writes(), before);
}
