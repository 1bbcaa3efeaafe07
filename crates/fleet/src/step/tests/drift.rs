//! What the clusters do after a run.

use fairlead_api::fleet::{ClusterHealth, OnDrift};

use super::*;
use crate::record::Current;

fn released() -> Bench {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.release_all(&["1"]);
    bench
}

fn current<'a>(bench: &'a Bench, name: &str) -> Current<'a> {
    Current::new(bench.entry(name), &bench.record.head)
}

#[test]
fn a_changed_field_and_failing_pods_are_noticed_at_once_and_only_reported() {
    let mut bench = released();
    bench.run_for(300);
    bench.edit("prod-1", "9-bad-all");
    bench.run_for(1);
    let prod = current(&bench, "prod-1");
    assert_eq!(
        (prod.is_drifted(), prod.manager(), prod.cluster.health),
        (true, Some("kubectl"), ClusterHealth::Unhealthy)
    );
    assert_eq!(bench.run_for(600), Phase::Succeeded);
    assert_eq!(bench.values(), "1 9-bad-all 1");
    assert_eq!(bench.run().number, 1);

    bench.retry();
    bench.run_for(60);
    let prod = current(&bench, "prod-1");
    assert_eq!(
        (prod.is_drifted(), prod.value(), prod.cluster.health),
        (false, Some("1"), ClusterHealth::Healthy)
    );
}

#[test]
fn a_deleted_target_has_drifted_and_a_silent_cluster_is_not_taken_for_healthy() {
    let mut bench = released();
    bench.cluster("prod-1").deployments.remove("web");
    bench.cluster("prod-2").is_hung = true;
    bench.process = Process::default();
    bench.run_for(20);
    assert!(current(&bench, "prod-1").is_drifted());
    assert_eq!(bench.entry("prod-2").health, ClusterHealth::Unreachable);
}

#[test]
fn restore_puts_the_release_back_unless_paused_and_stops_when_it_keeps_being_undone() {
    let mut bench = released();
    bench.spec.on_drift = OnDrift::Restore;
    bench.spec.paused = true;
    bench.edit("prod-1", "git");
    bench.run_for(60);
    assert_eq!(bench.values(), "1 git 1");
    bench.spec.paused = false;
    for _ in 0..3 {
        assert!(bench.run_until(|bench| bench.values() == "1 1 1") <= 3);
        bench.run_for(600);
        bench.edit("prod-1", "git");
    }
    bench.run_for(5);
    bench.now += Duration::from_secs(7 * 24 * 3600);
    bench.run_for(60);
    assert_eq!((&*bench.values(), current(&bench, "prod-1").is_restore_stopped()), ("1 git 1", true));

    bench.retry();
    bench.run_for(60);
    bench.edit("prod-1", "git");
    bench.run_for(60);
    assert_eq!(bench.values(), "1 1 1");
}

#[test]
fn restores_that_are_far_apart_are_never_stopped() {
    let mut bench = released();
    bench.spec.on_drift = OnDrift::Restore;
    for _ in 0..5 {
        bench.now += Duration::from_secs(13 * 3600);
        bench.edit("prod-1", "by hand");
        bench.run_for(10);
        assert_eq!(bench.values(), "1 1 1");
    }
}

#[test]
fn a_fleet_at_rest_and_a_restart_write_nothing() {
    let mut bench = released();
    bench.run_for(60);
    let before = bench.record.clone();
    bench.process = Process::default();
    bench.run_for(1300);
    assert_eq!(bench.record, before);
    let inputs = bench.inputs();
    assert!(!has_running_timer(&bench.record, &inputs));
}

#[test]
fn a_record_from_before_a_rollback_does_not_restore_the_release() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.spec.on_drift = OnDrift::Restore;
    bench.release_all(&["1", "2"]);
    let backup = bench.record.clone();
    bench.roll_back(None);
    bench.run_for(60);
    bench.restore(backup, BTreeMap::new());
    bench.run_for(60);
    assert_eq!(bench.values(), "1 1 1");
    assert!(bench.record.current().all(|current| current.is_drifted()));
}

#[test]
fn restores_of_another_day_do_not_count() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.spec.on_drift = OnDrift::Restore;
    bench.release_all(&["1"]);
    for hours in [0, 0, 0, 25] {
        bench.now += Duration::from_secs(hours * 3600);
        bench.edit("prod-1", "9");
        bench.run_for(10);
        assert_eq!(bench.values(), "1 1 1");
    }
}

#[test]
fn a_field_that_can_no_longer_be_read_is_not_said_to_hold_its_last_value() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.release_all(&["1"]);
    bench.cluster("prod-2").forced = Some(Outcome::refused("it may not get deployments".into()));
    bench.edit("prod-2", "9");
    bench.run_for(5);
    assert_eq!(
        Vec::from_iter(bench.record.current().map(|current| current.value())),
        [Some("1"), Some("1"), None]
    );
}

#[test]
fn an_edit_after_the_rollback_of_a_first_release_is_drift() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.release_all(&["1-bad-prod"]);
    bench.edit("canary-1", "9");
    bench.run_for(5);
    assert_eq!(
        Vec::from_iter(bench.record.current().map(|current| current.is_drifted())),
        [true, false, false]
    );
}

#[test]
fn a_value_that_is_too_long_is_stored_in_part_and_holds_the_next_release() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.release_all(&["1"]);
    bench.edit("canary-1", &"x".repeat(100_000));
    bench.run_for(5);
    bench.release("2");
    bench.run_for(30);
    bench.assert_message(Reason::Refused, "has over 200 bytes in the field");
    assert!(json!(bench.entry("canary-1")).to_string().len() < 2000);
}
