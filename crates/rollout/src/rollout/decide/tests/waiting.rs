use super::*;

const WAITING: &str = "2 Deploying, 1 Succeeded";
const RUNNING: &str = "2 InProgress, 1 Succeeded";
const PASSED: &str = "2 Succeeded, 1 Succeeded";
const FAILED: &str = "2 Failed, 1 Succeeded";

/// `2` has baked since second 15, and needs 100 s. The deploy timeout is 60 s.
fn baking() -> World {
    let mut world = World::running(bake_spec("100s"));
    world.checks(&[json!({ "status": "Pending" })]).release("2").wait_until(15).report("Healthy");
    assert_eq!(world.history(), RUNNING);
    world
}

fn overwrite(world: &mut World) -> &mut World {
    world.target("source").value = Some("git".into());
    world.settle()
}

fn bake_message(world: &World) -> &str {
    world.entry().bake_status_message.as_deref().unwrap()
}

#[test]
fn a_check_that_stops_being_healthy_makes_the_bake_start_over() {
    for health in ["Pending", "Odd"] {
        let mut world = baking();
        assert_eq!(world.wait_until(110).report(health).wait_until(160).history(), WAITING);
        assert!(
            bake_message(&world).starts_with("The bake waits for HealthCheck shop/check-0 to report Healthy")
        );
        assert_eq!(
            world.condition("BakeInterrupted"),
            format!("True HealthCheckNotHealthy: {}", bake_message(&world))
        );
        assert!(world.condition("Ready").starts_with("True"));

        assert_eq!(world.report("Healthy").wait_until(259).history(), RUNNING);
        assert_eq!(conditions::find(&world.status().conditions, "BakeInterrupted"), None);
        assert_eq!(world.wait_until(260).history(), PASSED);
        assert_eq!(world.event_messages("BakeInterrupted").len(), 1);
    }
}

#[test]
fn an_interrupted_bake_fails_after_a_deploy_timeout_of_its_own_or_when_the_check_turns_unhealthy() {
    let mut world = baking();
    assert_eq!(world.wait_until(110).report("Pending").wait_until(170).history(), WAITING);
    assert!(world.wake_at.is_some_and(|time| at(170) < time && time < at(171)));
    assert_eq!(world.wait_until(171).history(), FAILED);
    assert_eq!(world.entry().failed_health_checks[0].name, "check-0");

    let mut world = baking();
    world.wait_until(20).report("Pending").wait_until(30);
    assert_eq!(world.checks(&[json!({ "status": "Unhealthy", "lastChangeTime": at(30) })]).history(), FAILED);
}

#[test]
fn a_lapse_that_no_pass_saw_makes_the_bake_start_over() {
    let mut world = baking();
    world.now = at(500);
    world.checks(&[json!({ "status": "Healthy", "lastChangeTime": at(110) })]);
    assert_eq!(world.history(), RUNNING);
    assert!(bake_message(&world).contains("HealthCheck shop/check-0"));
    assert_eq!(world.wake_at, Some(at(600)));
}

#[test]
fn a_reporters_clock_that_is_ahead_restarts_the_bake_only_once() {
    let mut world = baking();
    world.checks(&[json!({ "status": "Healthy", "lastChangeTime": at(20) })]);
    world.wait_until(16).wait_until(21).wait_until(22);
    assert_eq!(world.wake_at, Some(at(121)));
}

#[test]
fn a_selector_that_matches_nothing_neither_starts_nor_passes_a_bake() {
    let mut world = World::running(json!({ "healthCheckSelector": { "selector": {} } }));
    assert_eq!(world.release("2").wait_until(999).history(), WAITING);
    assert_eq!(world.condition("Ready"), format!("False NoHealthChecksMatched: {}", bake_message(&world)));
    assert_eq!(world.event_messages("NoHealthChecksMatched").len(), 1);
    assert_eq!(world.report("Healthy").history(), PASSED);
    assert!(world.condition("Ready").starts_with("True BakeTimePassed"));

    let mut world = baking();
    assert_eq!(world.wait_until(110).checks(&[]).wait_until(170).history(), WAITING);
    assert_eq!(world.wait_until(171).history(), FAILED);
    assert!(bake_message(&world).contains("matches no HealthCheck"));
}

#[test]
fn a_restored_target_needs_new_reports_and_a_whole_bake() {
    let mut world = baking();
    overwrite(world.wait_until(110));
    assert_eq!(world.target("source").value.as_deref(), Some("2"));
    assert_eq!(world.entry().last_retry_timestamp, Some(Time(at(110))));
    assert_eq!(world.wait_until(120).history(), WAITING);
    assert_eq!(world.report("Healthy").wait_until(219).history(), RUNNING);
    assert_eq!(world.wait_until(220).history(), PASSED);
}

#[test]
fn a_crash_while_a_target_is_restored_still_makes_the_bake_start_over() {
    for writes in 0..6 {
        let mut world = baking();
        world.wait_until(110).writes_left = writes;
        overwrite(&mut world).writes_left = usize::MAX;
        assert_eq!(world.wait_until(120).history(), WAITING, "after {writes} writes");
        assert_eq!(world.target("source").value.as_deref(), Some("2"));
    }
}

#[test]
fn a_target_that_is_left_overwritten_holds_the_bake_until_a_retry_restores_it() {
    let mut world = World::running(json!({ "bakeTime": "100s" }));
    overwrite(overwrite(world.release("2")));
    assert_eq!(world.wait_until(500).history(), WAITING);
    assert_eq!(world.condition("Ready"), format!("False TargetDrift: {}", bake_message(&world)));
    assert!(
        bake_message(&world).contains(r#"spec.ref.tag of OCIRepository source was overwritten with "git""#)
    );

    assert_eq!(world.annotate(&[("retry", "")]).history(), RUNNING);
    assert_eq!(world.target("source").value.as_deref(), Some("2"));
    assert!(world.condition("Ready").starts_with("True"));
    assert_eq!(world.wake_at, Some(at(600)));
}

#[test]
fn a_bake_that_timed_out_on_an_overwritten_target_says_so_and_a_retry_restores_the_target() {
    let mut world = baking();
    overwrite(overwrite(world.wait_until(20)));
    assert_eq!(world.wait_until(81).history(), FAILED);
    assert!(bake_message(&world).contains("was overwritten"));
    assert_eq!(world.wait_until(90).annotate(&[("retry", "")]).history(), WAITING);
    assert_eq!(world.target("source").value.as_deref(), Some("2"));
}

#[test]
fn an_outranked_tag_does_not_succeed_with_or_without_a_bake_time() {
    for spec in [json!({}), json!({ "bakeTime": "1s" })] {
        let mut world = World::running(spec);
        world.target("source").outranked_by = Some("spec.ref.digest");
        assert_eq!(world.release("2").wait_until(500).history(), WAITING);
        assert!(world.condition("Ready").starts_with("False TargetOverridden"));
        assert!(bake_message(&world).ends_with("Remove spec.ref.digest."));
        world.target("source").outranked_by = None;
        assert_eq!(world.settle().wait_until(501).history(), PASSED);
    }
}

#[test]
fn health_that_was_reported_while_the_tag_was_outranked_does_not_count() {
    let mut world = baking();
    world.wait_until(20).target("source").outranked_by = Some("spec.ref.semver");
    world.settle().wait_until(30).report("Healthy").target("source").outranked_by = None;
    assert_eq!(world.settle().wait_until(40).history(), WAITING);
    assert_eq!(world.report("Healthy").wake_at, Some(at(140)));
}

#[test]
fn unreadable_targets_keep_a_bake_from_passing_but_not_from_failing() {
    let mut world = baking();
    world.observed.targets = Err("why".into());
    assert_eq!(world.wait_until(500).history(), RUNNING);
    assert_eq!(world.report("Unhealthy").history(), FAILED);
}
