use super::*;

fn gate_messages(world: &World) -> Vec<&str> {
    world.status().gates.iter().map(|gate| gate.message.as_deref().unwrap()).collect()
}

#[test]
fn an_automatic_deployment_takes_the_newest_candidate_and_records_it() {
    let mut world = World::running(json!({}));
    world
        .close_gate()
        .release("2")
        .release("3")
        .annotate(&[("deploy-user", "stale"), ("deploy-message", "stale")]);
    assert_eq!(
        world.condition("GatesPassing"),
        "False SomeGatesBlocking: Some gates are blocking deployment"
    );
    assert_eq!((world.event_messages("SomeGatesBlocking").len(), world.requests().len()), (1, 2));

    world.gates(&[json!({})]);
    let expected = json!({
        "id": 2, "version": { "tag": "3", "digest": "sha256:3" }, "timestamp": at(10),
        "message": "Automatic deployment", "triggeredBy": { "kind": "System", "name": "rollout-controller" },
        "bakeStatus": "Succeeded", "bakeStatusMessage": "No bake time configured, deployment completed immediately.",
    });
    assert_eq!(json!(world.entry()), expected);
    assert_eq!(
        world.condition("Ready"),
        "True RolloutSucceeded: Release deployed successfully. Bake completed successfully"
    );
    assert_eq!(
        world.condition("GatesPassing"),
        "False NoAllowedVersions: No release candidates are allowed by all gates"
    );
    assert_eq!(world.condition("BakeFailureDisabled"), "False Normal: ");
    assert_eq!(world.event_messages("DeploymentSucceeded"), ["Successfully deployed version 3"]);
    assert_eq!((world.requests().len(), world.target("source").value.as_deref()), (0, Some("3")));
}

#[test]
fn passing_gates_narrow_the_candidates_and_closed_ones_only_block() {
    let mut world = World::running(json!({}));
    world.close_gate().release("2").release("3").release("4");
    let mut gates = vec![
        json!({ "allowedVersions": ["2", "3"] }),
        json!({}),
        json!({ "passing": false, "allowedVersions": [] }),
    ];
    assert_eq!(tags(&world.gates(&gates).status().gated_release_candidates), ["3", "2"]);
    assert_eq!(gate_messages(&world), ["Gate is passing", "Gate is passing", "Gate is not passing"]);

    gates[2] = json!({ "allowedVersions": [] });
    assert_eq!(gate_messages(world.gates(&gates))[2], "Gate does not allow any release candidate");
    assert_eq!(world.history(), "1 Succeeded");
    gates[2] = json!({ "allowedVersions": ["2", "4"] });
    assert_eq!(world.gates(&gates).history(), "2 Succeeded, 1 Succeeded");
}

#[test]
fn a_bypass_skips_gates_and_schedules_but_not_health() {
    let mut world = World::running(json!({}));
    world.close_gate().schedule(json!({ "rules": [{}] })).report("Unhealthy").release("2").release("3");
    world.annotate(&[("bypass-gates", "9")]);
    assert_eq!(
        (gate_messages(&world), world.requests()),
        (vec!["Gate is not passing"], vec!["bypass-gates"])
    );

    world.annotate(&[("bypass-gates", "2"), ("unblock-failed", "true")]);
    assert_eq!(world.condition("GatesPassing"), "True GatesBypassed: Gates bypassed for version 2");
    assert_eq!(
        (gate_messages(&world)[0], world.status().gates[0].bypass_gates),
        ("Gate bypassed for version 2", true)
    );
    assert_eq!(world.history(), "1 Succeeded");

    world.report("Healthy").wait_until(11);
    assert_eq!(
        world.entry().message.as_deref(),
        Some("Automatic deployment, with gate bypass, with failed bake unblock")
    );
    assert_eq!(
        world.condition("Ready"),
        "True RolloutSucceeded: Release deployed successfully with gate bypass and failed bake unblock. \
         Bake completed successfully"
    );
    assert_eq!(
        world.event_messages("DeploymentSucceeded"),
        ["Successfully deployed version 2 (with gate bypass) (with failed bake unblock)"]
    );
    assert_eq!(world.requests(), [""; 0]);
}

#[test]
fn only_an_unhealthy_check_blocks_and_it_is_announced_once() {
    let mut world = World::running(json!({}));
    world.report("Unhealthy").wait_until(11);
    assert_eq!(
        world.condition("DeploymentBlocked"),
        "True UnhealthyHealthChecks: HealthCheck 'check-0' in namespace 'shop' is not healthy (status: Unhealthy): said"
    );
    assert_eq!(world.event_messages("HealthCheckBlocking").len(), 0, "nothing is waiting yet");
    assert_eq!(world.release("2").wait_until(12).event_messages("HealthCheckBlocking").len(), 1);
    world.checks(&[json!({ "status": "Pending" }), json!({})]);
    assert_eq!(world.condition("DeploymentBlocked"), "False HealthChecksHealthy: ");
    assert_eq!(world.history(), "2 Succeeded, 1 Succeeded");
}

#[test]
fn what_cannot_be_read_holds_automatic_deployments_but_not_a_pin() {
    let faults: [(fn(&mut Observed), _, _); 4] = [
        (|o| o.gates = Err("why".into()), "False RolloutFailed: why", "GateListFailed"),
        (|o| o.schedules = Err("why".into()), "False RolloutFailed: why", "GateListFailed"),
        (|o| o.checks = Err("why".into()), "False HealthCheckListFailed: why", "HealthCheckListFailed"),
        (
            |o| o.rollout.spec.bake_time = Some("9".repeat(30) + "h"),
            "False InvalidBakeTimeConfiguration: spec.bakeTime is invalid: duration is too large; write a duration such as 30m",
            "InvalidBakeTimeConfiguration",
        ),
    ];
    for (fault, ready, event) in faults {
        let mut world = World::new(json!({}));
        fault(&mut world.observed);
        assert_eq!(world.release("1").history(), "", "not even the first");
        assert_eq!((world.condition("Ready").as_str(), world.event_messages(event).len()), (ready, 1));
        assert_eq!(world.pin(Some("1")).entry().version.tag, "1");
    }
}

#[test]
fn a_schedule_holds_a_release_even_without_its_gate_and_sets_a_timer() {
    let mut world = World::running(json!({}));
    assert_eq!(at(0).to_string(), "2027-01-15T08:00:00Z");
    world.schedule(json!({ "rules": [{ "timeRange": { "start": "08:00", "end": "08:01" } }] })).release("2");
    assert_eq!((world.history().as_str(), world.wake_at), ("1 Succeeded", Some(at(60))));
    assert_eq!(world.wait_until(60).history(), "2 Succeeded, 1 Succeeded");
    world.schedule(json!({ "rules": [{}], "action": "Allow", "timezone": "Nowhere" })).release("3");
    assert_eq!(world.entry().version.tag, "2", "an invalid schedule stays closed");
}

#[test]
fn the_first_deployment_ignores_closed_gates_and_bad_health() {
    for (allowed, expected) in [(json!(["1"]), "1 Succeeded"), (json!([]), "2 Succeeded")] {
        let mut world = World::new(json!({}));
        world.observed.rollout.status =
            Some(decode(json!({ "availableReleases": [{ "tag": "1" }, { "tag": "2" }] })));
        world.observed.latest = Err("not yet".into());
        world
            .gates(&[json!({ "passing": false }), json!({ "allowedVersions": allowed })])
            .report("Unhealthy");
        assert_eq!(world.wait_until(1).release("2").history(), expected);
    }
}

#[test]
fn a_pin_holds_against_everything_until_it_is_lifted() {
    let mut world = World::running(json!({}));
    world.release("2").close_gate().annotate(&[("deploy-message", "back"), ("deploy-user", "on-call")]);
    world.pin(Some("1")).gates(&[]).release("3");
    assert_eq!(world.history(), "1 Succeeded, 2 Succeeded, 1 Succeeded");
    assert_eq!(
        json!([&world.entry().message, &world.entry().triggered_by]),
        json!(["back", { "kind": "User", "name": "on-call" }])
    );
    assert_eq!(world.condition("DeploymentBlocked"), "False ManualDeployment: ");
    assert_eq!(world.pin(None).entry().version.tag, "3");
}

#[test]
fn a_force_acts_once_and_only_on_a_listed_tag() {
    let mut world = World::running(json!({}));
    world.annotate(&[("force-deploy", "3")]).release("2");
    assert_eq!(
        world.condition("Ready"),
        "False RolloutFailed: force deploy version 3 is not in available releases"
    );
    assert_eq!(world.history(), "1 Succeeded");

    world.release("3");
    assert_eq!(world.entry().message.as_deref(), Some("Manual deployment, with force deploy"));
    assert!(world.condition("Ready").starts_with("True"));
    world.annotate(&[("force-deploy", "1")]);
    assert_eq!(
        world.history(),
        "3 Succeeded, 1 Succeeded, 3 Succeeded, 1 Succeeded",
        "nothing holds the roll forward"
    );
    assert_eq!(world.requests(), [""; 0]);
}

#[test]
fn a_force_waits_behind_a_pin_and_is_dropped_if_it_has_nothing_to_do() {
    let mut world = World::running(json!({}));
    world.close_gate().release("2").pin(Some("1")).annotate(&[("force-deploy", "2")]).pin(Some("0"));
    assert_eq!(
        (world.entry().message.as_deref(), world.requests()),
        (Some("Manual deployment"), vec!["force-deploy"])
    );
    assert_eq!(world.pin(None).history(), "2 Succeeded, 0 Succeeded, 1 Succeeded");

    world.annotate(&[
        ("force-deploy", "2"),
        ("deploy-message", "m"),
        ("deploy-user", "u"),
        ("bypass-gates", ""),
    ]);
    assert_eq!((world.status().history.len(), world.requests()), (3, vec!["bypass-gates"]));
}
