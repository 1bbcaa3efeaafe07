//! The Rollout role through crashes, refused writes and late events.

use std::time::Duration;

use fairlead_testkit::{Fault, eventually};
use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use crate::{
    health::{create_pod, pod_status},
    support::*,
};

#[tokio::test(flavor = "multi_thread")]
async fn a_crash_at_any_write_of_a_deployment_ends_in_one_entry_and_no_leftovers() {
    let exclusive = ExclusivePlane::acquire().await;
    // A deployment writes the intent, the two targets and the history entry, and then removes the intent.
    for (crash_at, writes_before) in [
        ("rollouts/web", 0),
        ("ocirepositories/web", 0),
        ("kustomizations/web", 0),
        ("status", 1),
        ("rollouts/web", 1),
    ] {
        let ns = TestNamespace::on(exclusive.ns.plane).await;
        ns.create_oci_repository("web").await;
        ns.create_kustomization(&[("VERSION", "web")]).await;
        ns.create_rollout(json!({ "bakeTime": "1h" })).await;
        let operator = exclusive.spawn_operator();
        ns.publish("1").await;
        ns.wait_for_bake_status("1", "InProgress").await;
        ns.publish_and_expect_hold("2").await;

        let namespace = ns.name.clone();
        let mut passed = 0;
        let (hung, hangs) = tokio::sync::watch::channel(false);
        exclusive.proxy.intercept(move |request| {
            let chosen =
                request.is_write() && request.path.contains(&namespace) && request.path.ends_with(crash_at);
            passed += usize::from(chosen);
            if !chosen || passed <= writes_before {
                return None;
            }
            hung.send_replace(true);
            Some(Fault::Hang)
        });
        let requests =
            json!({ "rollout.kuberik.com/force-deploy": "2", "rollout.kuberik.com/deploy-user": "on-call" });
        ns.patch("Rollout/web", json!({ "metadata": { "annotations": requests } })).await;
        eventually(crash_at, async || hangs.borrow().then_some(()).ok_or("no such write")).await;
        drop(operator);
        exclusive.proxy.heal();

        let _operator = exclusive.spawn_operator();
        let history = json!([
            { "id": 2, "version": { "tag": "2" }, "bakeStatus": "InProgress", "triggeredBy": { "name": "on-call" } },
            { "id": 1, "bakeStatus": "Cancelled" },
        ]);
        ns.wait_for("Rollout/web", "/status/history", history).await;
        let only_ours = |rollout: &Value| {
            rollout["metadata"]["annotations"].as_object().unwrap().keys().eq(["fairlead.dev/targets"])
        };
        ns.wait_until("Rollout/web", "no request left", only_ours).await;
        assert_eq!(ns.get("OCIRepository/web").await["spec"]["ref"]["tag"], "2");
        assert_eq!(ns.get("Kustomization/web").await["spec"]["postBuild"]["substitute"]["VERSION"], "2");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_write_is_reported_and_finished_later_although_a_gate_has_closed() {
    let exclusive = ExclusivePlane::acquire().await;
    let ns = &exclusive.ns;
    let _operator = exclusive.spawn_operator();
    ns.create_oci_repository("web").await;
    ns.create_kustomization(&[("VERSION", "web")]).await;
    ns.create_rollout(json!({})).await;
    ns.publish("1").await;
    ns.wait_for_bake_status("1", "Succeeded").await;

    exclusive.proxy.intercept(|request| {
        (request.is_write() && request.path.contains("kustomizations")).then_some(Fault::Refuse(403))
    });
    ns.publish("2").await;
    let message = ns.wait_for_condition("Rollout/web", "Ready", "False RolloutFailed").await;
    assert_eq!(
        message,
        "Cannot set spec.postBuild.substitute.VERSION of Kustomization web to 2: injected fault"
    );
    ns.create("RolloutGate/late", json!({ "spec": { "rolloutRef": { "name": "web" }, "passing": false } }))
        .await;
    ns.wait_for_condition("Rollout/web", "GatesPassing", "False SomeGatesBlocking").await;
    ns.wait_for("Rollout/web", "/status/history", json!([{ "id": 1 }])).await;
    exclusive.proxy.heal();
    ns.wait_for_bake_status("2", "Succeeded").await;
    ns.wait_for_condition("Rollout/web", "Ready", "True RolloutSucceeded").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn late_events_repeat_no_step() {
    let exclusive = ExclusivePlane::acquire().await;
    let ns = &exclusive.ns;
    exclusive.proxy.intercept(|request| {
        (request.is_watch() && request.path.ends_with("/rollouts"))
            .then_some(Fault::Delay(Duration::from_secs(1)))
    });
    ns.create_oci_repository("web").await;
    ns.create_rollout(json!({})).await;
    ns.publish("1").await;
    let _operator = exclusive.spawn_operator();
    ns.wait_for("OCIRepository/web", "/spec/ref/tag", json!("1")).await;
    ns.patch("Rollout/web", json!({ "metadata": { "annotations": { "note": "edit" } } })).await;
    ns.create("RolloutGate/wake", json!({ "spec": { "rolloutRef": { "name": "web" } } })).await;

    let settled = json!({
        "metadata": { "annotations": { "fairlead.dev/deployment": null, "note": "edit" } },
        "status": { "history": [{ "id": 1 }], "gates": [{ "name": "wake" }] },
    });
    ns.wait_for("Rollout/web", "", settled).await;
    let target = format!("{}/ocirepositories/web", ns.name);
    assert_eq!(
        exclusive.proxy.requests().iter().filter(|r| r.is_write() && r.path.ends_with(&target)).count(),
        1
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_extends_neither_a_bake_nor_a_deadline_and_lifts_no_pin() {
    let exclusive = ExclusivePlane::acquire().await;
    let ns = &exclusive.ns;
    let operator = exclusive.spawn_operator();
    ns.create("HealthCheck/web", json!({})).await;
    ns.create_rollout(json!({ "bakeTime": "1h" })).await;
    ns.create_named_rollout("late", selecting_all_checks(json!({ "deployTimeout": "1h" }))).await;
    ns.create_named_rollout("pinned", json!({ "wantedVersion": "0" })).await;
    ns.publish("1").await;
    ns.wait_for_bake_status("1", "InProgress").await;
    ns.wait_for("Rollout/late", "/status/history", json!([{}])).await;
    drop(operator);
    for rollout in ["Rollout/web", "Rollout/late"] {
        backdate(ns, rollout, 3597).await;
    }

    let _operator = exclusive.spawn_operator();
    ns.wait_for("Rollout/web", CURRENT_ENTRY, json!({ "id": 1, "bakeStatus": "Succeeded" })).await;
    let failed = json!({ "id": 1, "bakeStatus": "Failed", "failedHealthChecks": [{ "name": "web" }] });
    ns.wait_for("Rollout/late", CURRENT_ENTRY, failed).await;
    ns.wait_for("Rollout/pinned", "/status/history", json!([{ "version": { "tag": "0" } }])).await;
    ns.wait_for_condition("Rollout/pinned", "DeploymentBlocked", "False ManualDeployment").await;
}

/// Moves the times of the current history entry back, as if the operator had been down for this long.
async fn backdate(ns: &TestNamespace<'_>, rollout: &str, seconds: i64) {
    let mut history = ns.get(rollout).await["status"]["history"].take();
    for field in ["timestamp", "bakeStartTime"] {
        if let Some(stored) = history[0].get_mut(field) {
            *stored = json!(time(stored) - seconds.seconds());
        }
    }
    ns.set_status(rollout, json!({ "history": history })).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failure_while_the_operator_was_down_still_fails_the_bake() {
    let exclusive = ExclusivePlane::acquire().await;
    let ns = &exclusive.ns;
    let operator = exclusive.spawn_operator();
    ns.create_kustomization(&[]).await;
    ns.create_kustomization_check().await;
    create_pod(ns, true).await;
    ns.mark_applied("1", &["web__Pod"]).await;
    ns.create_rollout(selecting_all_checks(json!({ "bakeTime": "1h" }))).await;
    ns.publish("1").await;
    ns.wait_for_bake_status("1", "InProgress").await;
    drop(operator);

    backdate(ns, "Rollout/web", 4000).await;
    ns.set_status("Pod/web", pod_status(false)).await;
    exclusive
        .proxy
        .intercept(|request| request.path.ends_with("/pods").then_some(Fault::Delay(Duration::from_secs(1))));
    let _operator = exclusive.spawn_operator();
    ns.wait_for_bake_status("1", "Failed").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bake_that_kuberik_left_half_done_resumes_with_no_new_deployment() {
    let exclusive = ExclusivePlane::acquire().await;
    let ns = &exclusive.ns;
    ns.create_oci_repository("web").await;
    ns.patch("OCIRepository/web", json!({ "spec": { "ref": { "tag": "2" } } })).await;
    ns.create_rollout(selecting_all_checks(json!({ "bakeTime": "1h" }))).await;
    ns.publish("2").await;
    let started = format!("{:.0}", Timestamp::now() - 3597.seconds());
    ns.create("HealthCheck/web", json!({})).await;
    ns.set_status("HealthCheck/web", json!({ "status": "Healthy", "lastChangeTime": started })).await;
    let entry = json!({ "id": 7, "version": { "tag": "2" }, "timestamp": started, "bakeStatus": "InProgress", "bakeStartTime": started });
    ns.set_status(
        "Rollout/web",
        json!({ "availableReleases": [{ "tag": "1" }, { "tag": "2" }], "history": [entry] }),
    )
    .await;
    let untouched = [ns.get("OCIRepository/web").await, ns.get("HealthCheck/web").await];

    let _operator = exclusive.spawn_operator();
    ns.wait_for(
        "Rollout/web",
        "/status/history",
        json!([{ "id": 7, "bakeStatus": "Succeeded", "bakeStartTime": started }]),
    )
    .await;
    assert_eq!([ns.get("OCIRepository/web").await, ns.get("HealthCheck/web").await], untouched);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_freeze_holds_even_while_its_gate_cannot_be_written() {
    let exclusive = ExclusivePlane::acquire().await;
    let ns = &exclusive.ns;
    let _operator = exclusive.spawn_operator();
    ns.create_rollout(json!({})).await;
    ns.publish("1").await;
    ns.wait_for_bake_status("1", "Succeeded").await;
    exclusive.proxy.intercept(|request| {
        (request.is_write() && request.path.contains("rolloutgates")).then_some(Fault::Refuse(500))
    });
    ns.create("RolloutSchedule/freeze", json!({ "spec": { "rolloutSelector": {}, "rules": [{}] } })).await;
    assert!(
        ns.wait_for_condition("RolloutSchedule/freeze", "Ready", "False GateSyncFailed")
            .await
            .ends_with("/web: injected fault")
    );
    ns.publish_and_expect_hold("2").await;
    ns.set_status("RolloutSchedule/freeze", json!({ "nextTransition": "9999-12-31T23:59:59Z" })).await;
    ns.wait_for_event("Undecodable", "status.nextTransition").await;
    ns.publish_and_expect_hold("3").await;
    ns.set_status("RolloutSchedule/freeze", json!({ "nextTransition": null })).await;

    exclusive.proxy.heal();
    ns.wait_for("RolloutGate", "", json!([{ "spec": { "passing": false } }])).await;
    exclusive.proxy.intercept(|request| request.path.ends_with("/rollouts").then_some(Fault::Refuse(500)));
    exclusive.proxy.cut_watches();
    ns.wait_until("RolloutSchedule/freeze", "noticed", |_| {
        exclusive
            .proxy
            .requests()
            .iter()
            .rev()
            .take(20)
            .any(|r| !r.is_watch() && r.path.ends_with("/rollouts"))
    })
    .await;
    ns.patch("RolloutSchedule/freeze", json!({ "spec": { "timezone": "Asia/Tokyo" } })).await;
    assert!(
        ns.wait_for_condition("RolloutSchedule/freeze", "Ready", "False GateSyncFailed")
            .await
            .contains("cannot be checked")
    );
    assert_eq!(ns.get("RolloutGate").await.as_array().unwrap().len(), 1, "a failed read deletes nothing");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_api_hiccup_makes_a_check_pending_and_a_missing_right_makes_it_unhealthy() {
    let exclusive = ExclusivePlane::acquire().await;
    let ns = &exclusive.ns;
    ns.create_kustomization(&[]).await;
    ns.create_kustomization_check().await;
    create_pod(ns, true).await;
    ns.mark_applied("1", &["web__Pod", "web__Secret"]).await;
    exclusive.proxy.intercept(|request| request.path.contains("/pods").then_some(Fault::Refuse(503)));
    let operator = exclusive.spawn_operator();
    let message = format!("Errors: {}/web (get error: injected fault)", ns.name);
    ns.wait_for(
        "HealthCheck/web",
        "/status",
        json!({ "status": "Pending", "message": message, "lastErrorTime": null }),
    )
    .await;

    // The right to read the one Pod is enough.
    exclusive.proxy.intercept(|request| request.path.ends_with("/pods").then_some(Fault::Refuse(403)));
    ns.wait_for("HealthCheck/web", "/status", json!({ "status": "Healthy", "lastErrorTime": null })).await;
    assert!(
        !exclusive.proxy.requests().iter().any(|request| request.path.ends_with("/secrets")),
        "Secrets are never listed"
    );

    drop(operator);
    ns.mark_applied("1", &["web_batch_Job"]).await;
    let _without_the_wildcard = Operator::spawn_rollouts_role(&ns.plane.kubeconfig_as(ACCOUNT).unwrap());
    let refused = ns.wait_for("HealthCheck/web", "/status/status", json!("Unhealthy")).await;
    assert!(refused["status"]["message"].as_str().unwrap().contains(r#"cannot get resource "jobs""#));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hundred_settled_rollouts_cause_no_write_at_rest_or_after_a_restart() {
    let exclusive = ExclusivePlane::acquire().await;
    let ns = &exclusive.ns;
    let annotations = json!({ "healthcheck.kuberik.com/requeue-interval": "5s", "healthcheck.kuberik.com/kustomization": "absent" });
    ns.create(
        "HealthCheck/web",
        json!({ "metadata": { "annotations": annotations }, "spec": { "class": "kustomization" } }),
    )
    .await;
    ns.create(
        "RolloutSchedule/open",
        json!({ "spec": { "rolloutSelector": {}, "rules": [{}], "action": "Allow" } }),
    )
    .await;
    ns.create_oci_repository("web").await;
    ns.create_rollout(json!({})).await;
    for number in 1..100 {
        ns.create_named_rollout(&format!("web-{number}"), json!({})).await;
    }
    ns.publish("1").await;
    let operator = exclusive.spawn_operator();
    let settled = json!({ "metadata": { "annotations": { "fairlead.dev/deployment": null } }, "status": { "history": [{}], "gates": [{}] } });
    ns.wait_for("Rollout", "", vec![settled; 100].into()).await;
    ns.wait_for("RolloutSchedule/open", "/status/matchingRollouts", json!(100)).await;

    // The failing check gets its Kustomization once in each reconcile, so these requests measure time.
    let requests = || {
        exclusive
            .proxy
            .requests()
            .into_iter()
            .filter(|request| request.path.contains(&ns.name))
            .collect::<Vec<_>>()
    };
    let let_the_check_run = async |times: usize| {
        let passes = || requests().iter().filter(|request| request.path.ends_with("/absent")).count();
        let goal = passes() + times;
        eventually("passes of the check", async || if passes() >= goal { Ok(()) } else { Err(passes()) })
            .await;
    };
    let writes = || requests().iter().filter(|request| request.is_write()).count();
    ns.wait_for("HealthCheck/web", "/status/status", json!("Unhealthy")).await;
    // The last events and the check's reset are still on their way.
    let_the_check_run(3).await;
    let before = writes();
    let_the_check_run(1).await;
    drop(operator);
    let _operator = exclusive.spawn_operator();
    let_the_check_run(3).await;
    assert_eq!(writes(), before);
}
