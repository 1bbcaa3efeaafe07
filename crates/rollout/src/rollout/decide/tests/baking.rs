use super::*;

/// `2` is deployed at second 10, and its check has been reset.
fn deploying(spec: Value) -> World {
    let mut world = World::running(spec);
    world.checks(&[json!({ "status": "Healthy", "lastChangeTime": at(0) })]).release("2");
    assert_eq!(world.history(), "2 Deploying, 1 Succeeded", "an old report counts for nothing");
    world.report("Pending");
    world
}

fn failure(world: &World) -> Value {
    let entry = world.entry();
    assert_eq!(
        (entry.bake_status.clone(), entry.bake_end_time.clone()),
        (Some(BakeStatus::Failed), Some(Time(world.now)))
    );
    let message = entry.bake_status_message.as_deref().unwrap();
    assert_eq!(world.condition("Ready"), format!("False BakeTimeFailed: {message}"));
    json!([
        message,
        entry.failed_health_checks.iter().map(|c| json!([c.name, c.message])).collect::<Vec<_>>()
    ])
}

#[test]
fn a_bake_starts_on_fresh_health_passes_on_its_own_timer_and_lets_the_next_release_in() {
    let mut world = deploying(bake_spec("20s"));
    assert_eq!(
        world.condition("Ready"),
        "True RolloutSucceeded: Release deployed successfully. Waiting for health checks to become healthy before starting bake"
    );
    world.wait_until(15).report("Healthy").wait_until(34).release("3");
    assert_eq!((world.history().as_str(), world.wake_at), ("2 InProgress, 1 Succeeded", Some(at(35))));
    assert_eq!(world.entry().bake_start_time, Some(Time(at(15))));

    assert_eq!(world.wait_until(35).history(), "3 Deploying, 2 Succeeded, 1 Succeeded");
    assert_eq!(
        world.event_messages("BakeTimePassed"),
        ["Bake time completed successfully (no errors within bake time)."]
    );
    assert_eq!(
        world.wait_until(40).report("Healthy").wake_at,
        Some(at(60)),
        "it gets a full bake of its own"
    );
}

#[test]
fn a_report_from_the_same_second_as_a_deployment_is_not_evidence_about_it() {
    let mut world = deploying(json!({ "healthCheckSelector": { "selector": {} } }));
    world.release("3").wait_until(15).report("Healthy");
    assert_eq!((world.history().as_str(), world.wake_at), ("2 Succeeded, 1 Succeeded", Some(at(16))));
    assert_eq!(
        world.entry().bake_status_message.as_deref(),
        Some("Bake completed (no bake time configured).")
    );
    assert_eq!(world.event_messages("BakeTimePassed").len(), 0);
    assert_eq!(world.wait_until(16).history(), "3 Deploying, 2 Succeeded, 1 Succeeded");
}

#[test]
fn a_timeout_names_what_each_check_lacked() {
    let mut world = deploying(bake_spec("20s"));
    world.checks(&[
        json!({ "status": "Pending", "message": "warming up" }),
        json!({ "status": "Odd" }),
        json!({ "status": "Healthy" }),
        json!({ "status": "Healthy", "lastChangeTime": at(9) }),
        json!({ "status": "Healthy", "lastChangeTime": at(11) }),
    ]);
    assert!(world.wait_until(70).wake_at.is_some_and(|time| at(70) < time && time < at(71)));
    assert_eq!(
        failure(world.wait_until(71)),
        json!([
            "Deploy timeout reached before bake could start (health checks did not become healthy in time).",
            [
                ["check-0", "warming up"],
                ["check-1", "Status: Odd"],
                ["check-2", "LastChangeTime is not set"],
                ["check-3", "LastChangeTime (2027-01-15T08:00:09Z) is not newer than deployment time"],
            ]
        ])
    );
    assert_eq!(
        deploying(json!({ "bakeTime": "1s" })).wait_until(999_999).history(),
        "2 Deploying, 1 Succeeded"
    );
}

#[test]
fn after_downtime_a_bake_starts_if_its_checks_had_made_the_deadline() {
    for (changed, expected) in [(70, BakeStatus::InProgress), (71, BakeStatus::Failed)] {
        let mut world = deploying(bake_spec("20s"));
        world.now = at(500);
        world.checks(&[json!({ "status": "Healthy", "lastChangeTime": at(changed) })]);
        assert_eq!(world.entry().bake_status, Some(expected));
    }
}

#[test]
fn time_spent_at_a_gate_uses_none_of_the_deadline() {
    let mut world = World::running(bake_spec("20s"));
    world.report("Pending").close_gate().release("2").wait_until(500).gates(&[]).wait_until(560);
    assert_eq!(world.history(), "2 Deploying, 1 Succeeded");
}

#[test]
fn an_error_since_the_deployment_fails_the_bake_even_if_it_has_passed() {
    let has_error =
        |second| json!({ "status": "Healthy", "lastChangeTime": at(12), "lastErrorTime": at(second) });
    let mut world = deploying(bake_spec("20s"));
    world.wait_until(12).checks(&[has_error(9), has_error(10)]);
    assert_eq!(
        failure(&world),
        json!(["A HealthCheck reported an error after deployment.", [["check-1", null]]])
    );

    let mut world = deploying(bake_spec("20s"));
    world.wait_until(12).report("Healthy").wait_until(40).report("Unhealthy");
    assert_eq!(world.history(), "2 Succeeded, 1 Succeeded", "a later error changes nothing");
}

#[test]
fn an_unhealthy_check_with_no_fresh_error_delays_a_start_but_fails_a_running_bake() {
    let unhealthy = [json!({ "status": "Unhealthy", "message": "down", "lastErrorTime": at(5) })];
    let mut world = deploying(bake_spec("20s"));
    assert_eq!(world.checks(&unhealthy).history(), "2 Deploying, 1 Succeeded");
    world.report("Healthy").checks(&unhealthy);
    assert_eq!(
        failure(&world),
        json!(["A HealthCheck reported an error after bake started.", [["check-0", "down"]]])
    );
}

#[test]
fn unreadable_checks_stop_the_bake() {
    let mut world = deploying(bake_spec("20s"));
    world.report("Healthy").observed.checks = Err("why".into());
    assert_eq!(world.wait_until(100).history(), "2 InProgress, 1 Succeeded");
    assert_eq!(world.condition("DeploymentBlocked"), "Unknown HealthCheckListFailed: why");
}

#[test]
fn a_failed_bake_holds_the_next_release_until_it_is_unblocked() {
    let mut world = deploying(bake_spec("20s"));
    world
        .report("Unhealthy")
        .wait_until(20)
        .report("Healthy")
        .release("3")
        .annotate(&[("unblock-failed", "yes")]);
    world.close_gate().annotate(&[("unblock-failed", "true")]).wait_until(30);
    assert_eq!(
        (world.history().as_str(), world.requests()),
        ("2 Failed, 1 Succeeded", vec!["unblock-failed"])
    );
    assert_eq!(world.gates(&[]).history(), "3 Deploying, 2 Failed, 1 Succeeded");
    assert_eq!(
        world.condition("BakeFailureDisabled"),
        "True PreviousBakeFailed: Previous deployment failed. Health check failures will not fail this deployment."
    );
}

#[test]
fn a_retry_restarts_the_same_entry_and_forgets_earlier_errors() {
    let mut world = deploying(bake_spec("20s"));
    world.wait_until(20).report("Unhealthy").annotate(&[("retry", "")]);
    assert_eq!(
        (world.requests(), world.wake_at),
        (vec!["retry"], Some(at(21))),
        "the error is from this second"
    );

    world.wait_until(100);
    let expected = json!({
        "id": 2, "version": world.entry().version, "timestamp": at(10), "lastRetryTimestamp": at(100),
        "message": "Automatic deployment", "triggeredBy": world.entry().triggered_by, "bakeStatus": "Deploying",
        "bakeStatusMessage": world.entry().bake_status_message,
    });
    assert_eq!(json!(world.entry()), expected);
    assert!(expected["bakeStatusMessage"].as_str().unwrap().starts_with("The bake waits for HealthCheck"));
    assert!(world.condition("Ready").starts_with("False BakeTimeFailed"));
    world.wait_until(160).report("Healthy").wait_until(180).annotate(&[("retry", "again")]);
    assert_eq!((world.history().as_str(), world.requests().len()), ("2 Succeeded, 1 Succeeded", 0));
    assert_eq!(world.event_messages("RetryRequested").len(), 1);
}

#[test]
fn a_manual_deployment_cancels_the_bake_and_cannot_itself_be_failed() {
    let mut world = deploying(bake_spec("20s"));
    world.wait_until(20).pin(Some("1"));
    let cancelled = &world.status().history[1];
    assert_eq!(
        json!([&cancelled.bake_status_message, &cancelled.message, &cancelled.bake_end_time]),
        json!([
            "Bake cancelled due to new deployment.",
            "Deployment cancelled due to new deployment of version 1",
            at(20)
        ])
    );
    assert_eq!(world.report("Unhealthy").wait_until(500).history(), "1 Deploying, 2 Cancelled, 1 Succeeded");
    assert_eq!((world.wake_at, world.event_messages("BakeTimeCancelled").len()), (None, 1));

    world.report("Healthy").wait_until(510).report("Unhealthy").wait_until(600);
    assert_eq!(
        world.entry().bake_status,
        Some(BakeStatus::Deploying),
        "but it does not pass while unhealthy"
    );
    assert_eq!(world.report("Healthy").wait_until(619).entry().bake_status, Some(BakeStatus::InProgress));
    assert_eq!(world.wait_until(620).entry().bake_status, Some(BakeStatus::Succeeded));
}

#[test]
fn a_manual_deployment_during_an_incident_is_in_recovery_mode() {
    let mut world = World::running(bake_spec("20s"));
    world.report("Unhealthy").wait_until(20).pin(Some("fix")).report("Healthy");
    assert_eq!(
        world.condition("BakeFailureDisabled"),
        "True DeployedWithUnhealthyHealthChecks: Deployed during an active incident. \
         Health check failures will not fail this deployment."
    );
}

#[test]
fn a_report_from_just_before_a_delayed_deployment_is_not_evidence_either() {
    let mut world = World::running(json!({ "healthCheckSelector": { "selector": {} } }));
    world.refusing = Some("source");
    world.release("2").wait_until(25).refusing = None;
    assert_eq!(world.report("Healthy").history(), "2 Deploying, 1 Succeeded");
    assert_eq!(world.entry().timestamp, Time(at(26)));
}

#[test]
fn a_verdict_that_may_be_old_neither_passes_a_bake_nor_lets_a_release_in() {
    let mut world = deploying(bake_spec("20s"));
    world.report("Healthy").observed.checks_are_fresh = false;
    assert!(!decide(&world.observed, at(29)).awaits_fresh_checks);
    assert_eq!(world.wait_until(30).history(), "2 InProgress, 1 Succeeded");
    assert!(decide(&world.observed, at(30)).awaits_fresh_checks);

    world.observed.checks_are_fresh = true;
    world.settle().observed.checks_are_fresh = false;
    assert_eq!(world.release("3").history(), "2 Succeeded, 1 Succeeded");
    assert_eq!(world.pin(Some("3")).entry().version.tag, "3");
}
