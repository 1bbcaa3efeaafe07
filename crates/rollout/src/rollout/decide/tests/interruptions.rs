use super::*;

fn target_values(world: &World) -> Vec<&str> {
    world
        .observed
        .targets
        .as_ref()
        .unwrap()
        .iter()
        .map(|target| target.value.as_deref().unwrap_or(""))
        .collect()
}

/// `2` is baking on the targets `source` and `second`, and `3` waits.
fn baking_on_two_targets() -> World {
    let mut world = World::running(json!({ "bakeTime": "100s" }));
    world.add_target("second");
    world.release("2").release("3");
    world
}

#[test]
fn a_crash_after_any_write_ends_as_if_there_had_been_none() {
    let run = |writes: usize| {
        let mut world = baking_on_two_targets();
        world.writes_left = writes;
        world.annotate(&[("force-deploy", "1"), ("deploy-message", "back")]);
        let crashed = world.writes_left == 0;
        world.writes_left = usize::MAX;
        world.settle();
        (crashed, json!([world.observed.rollout, target_values(&world)]), world.history())
    };
    let (_, undisturbed, history) = run(usize::MAX);
    assert_eq!(history, "1 InProgress, 2 Cancelled, 1 Succeeded");
    let crashes: Vec<_> = (0..).map(run).take_while(|(crashed, ..)| *crashed).collect();
    assert!(crashes.len() >= 6);
    crashes.iter().for_each(|(_, end, _)| assert_eq!(*end, undisturbed));
}

#[test]
fn a_deployment_that_has_begun_is_finished_whatever_the_gates_then_say() {
    let mut world = baking_on_two_targets();
    world.refusing = Some("second");
    world.wait_until(110).close_gate().release("4");
    assert_eq!(
        (target_values(&world), world.history().as_str()),
        (vec!["3", "2"], "2 Succeeded, 1 Succeeded")
    );
    assert_eq!(world.condition("Ready"), "False RolloutFailed: refused");

    world.refusing = None;
    assert_eq!(world.settle().history(), "3 InProgress, 2 Succeeded, 1 Succeeded");
    assert_eq!(target_values(&world), ["3", "3"]);
}

#[test]
fn a_failed_write_neither_cancels_nor_passes_the_running_bake_and_a_person_can_turn_back() {
    let mut world = baking_on_two_targets();
    world.refusing = Some("second");
    assert_eq!(world.pin(Some("3")).wait_until(500).history(), "2 InProgress, 1 Succeeded");
    world.refusing = None;
    assert_eq!(world.pin(Some("2")).history(), "2 InProgress, 1 Succeeded");
    assert_eq!(world.wake_at, Some(at(600)), "time spent on the other tag does not count");
    assert_eq!((target_values(&world), world.event_messages("TargetDrift").len()), (vec!["2", "2"], 0));
}

#[test]
fn a_request_made_during_a_deployment_is_not_lost_with_the_one_that_was_used() {
    let mut world = baking_on_two_targets();
    world.refusing = Some("source");
    world.annotate(&[("force-deploy", "1"), ("bypass-gates", "8")]).annotate(&[("bypass-gates", "9")]);
    world.refusing = None;
    assert_eq!(world.settle().requests(), ["bypass-gates"]);
}

#[test]
fn a_retry_whose_removal_is_lost_does_not_act_twice() {
    let mut world = World::running(bake_spec("20s"));
    world.release("2").wait_until(11).report("Unhealthy").wait_until(20);
    world.checks(&[json!({ "status": "Unhealthy", "lastErrorTime": at(20) })]).writes_left = 1;
    world.annotate(&[("retry", "")]).writes_left = usize::MAX;
    assert_eq!(world.wait_until(30).history(), "2 Failed, 1 Succeeded");
    assert_eq!(world.entry().last_retry_timestamp, Some(Time(at(20))));
}

#[test]
fn the_stored_annotations_keep_their_form() {
    let mut world = World::running(json!({}));
    let intent = r#"{"id":2,"tag":"2","decided":"2027-01-15T08:00:05Z","message":"m","user":"u","duringIncident":true,
                     "consumes":{"rollout.kuberik.com/deploy-user":"ba7816bf8f01cfea"},"fromALaterRelease":1}"#;
    world.observed.rollout.annotations_mut().insert(keys::DEPLOYMENT.into(), intent.into());
    world.annotate(&[("deploy-user", "abc")]);
    assert_eq!(
        json!([&world.entry().message, &world.entry().triggered_by]),
        json!(["m", { "kind": "User", "name": "u" }])
    );
    assert!(world.condition("BakeFailureDisabled").starts_with("True DeployedWithUnhealthyHealthChecks"));
    assert_eq!(
        json!(world.observed.rollout.annotations()),
        json!({ keys::TARGETS: r#"{"fields":{"source":{}}}"# })
    );

    world.observed.rollout.annotations_mut().insert(keys::DEPLOYMENT.into(), "{broken".into());
    assert_eq!(world.release("3").pin(Some("3")).history(), "3 Succeeded, 2 Succeeded, 1 Succeeded");
}

#[test]
fn a_new_target_is_given_the_current_tag_and_an_overwritten_one_is_restored_once() {
    let mut world = World::running(json!({}));
    world.add_target("late");
    world.target("late").value = Some("own".into());
    assert_eq!(
        world.settle().event_messages("TargetAdopted"),
        [r#"spec.ref.tag of OCIRepository late was "own"; set it to 1"#]
    );
    assert_eq!(target_values(world.settle()), ["1", "1"]);
    assert_eq!((world.history().as_str(), world.event_messages("TargetDrift").len()), ("1 Succeeded", 0));

    for (left, warnings) in [("1", 1), ("git", 2), ("git", 2)] {
        world.target("late").value = Some("git".into());
        world.settle();
        assert_eq!((target_values(&world)[1], world.event_messages("TargetDrift").len()), (left, warnings));
    }
    world.release("2").target("late").value = None;
    assert_eq!(target_values(world.settle()), ["2", "2"], "each deployment has its own allowance");
}

#[test]
fn an_outranked_tag_is_written_with_one_warning() {
    let mut world = World::running(json!({}));
    world.target("source").outranked_by = Some("spec.ref.digest");
    world.settle().release("2");
    assert_eq!(target_values(&world), ["2"]);
    assert_eq!(world.event_messages("TargetOverridden"), ["1", "2"].map(|tag| {
        format!("spec.ref.tag of OCIRepository source is {tag}, but Flux follows spec.ref.digest instead; remove that field")
    }));
}

#[test]
fn an_automatic_deployment_takes_three_writes_and_adopts_no_target() {
    let mut world = World::running(json!({}));
    world.release("2");
    assert_eq!(world.event_messages("TargetAdopted"), [""; 0]);
    world.writes_left = 10;
    assert_eq!((world.release("3").writes_left, target_values(&world)), (7, vec!["3"]));
    assert_eq!(conditions::find(&world.status().conditions, "Reconciling"), None);
}

#[test]
fn the_stored_condition_keeps_its_form() {
    let mut world = World::running(json!({}));
    world.refusing = Some("source");
    assert_eq!(
        world.release("2").condition("Reconciling"),
        "True Deploying: Deploying version 2 as history entry 2"
    );
    world.refusing = None;
    assert_eq!(world.close_gate().history(), "2 Succeeded, 1 Succeeded");
}

#[test]
fn a_crash_while_a_person_replaces_an_automatic_deployment_never_sends_a_target_back() {
    for writes in 0..9 {
        let mut world = baking_on_two_targets();
        world.refusing = Some("second");
        world.wait_until(110);
        world.refusing = None;
        world.writes_left = writes;
        world.pin(Some("9")).writes_left = usize::MAX;
        while world.pass() == Some(true) {
            assert_ne!(target_values(&world)[0], "2", "after {writes} writes");
        }
        assert_eq!(world.history(), "9 InProgress, 2 Succeeded, 1 Succeeded");
        assert_eq!((target_values(&world), world.event_messages("TargetDrift").len()), (vec!["9", "9"], 0));
    }
}

#[test]
fn a_force_of_the_current_release_stops_an_automatic_deployment_that_is_stuck() {
    let mut world = baking_on_two_targets();
    world.refusing = Some("second");
    world.wait_until(110).close_gate().annotate(&[("force-deploy", "2")]).refusing = None;
    assert_eq!(world.settle().history(), "2 Succeeded, 1 Succeeded");
    assert_eq!((target_values(&world), world.requests()), (vec!["2", "2"], vec![]));
}
