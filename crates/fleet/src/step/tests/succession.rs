//! What one run leaves to the next.

use fairlead_api::fleet::OnFailure;

use super::*;

#[test]
fn a_value_from_before_a_halted_release_outlasts_runs_that_never_reach_the_cluster() {
    let mut bench = three_clusters(json!({}), json!({ "maxUnverified": 1 }));
    bench.spec.on_failure = OnFailure::Halt;
    bench.release("1-bad-prod");
    assert_eq!(bench.run_for(600), Phase::Halted);
    assert_eq!(bench.values(), "1-bad-prod 1-bad-prod 0");
    bench.spec.on_failure = OnFailure::RollbackAll;
    bench.cluster("prod-1").is_hung = true;
    bench.release("2");
    bench.run_for(600);
    bench.join("prod-3");
    assert_eq!(bench.run_for(600), Phase::Partial);
    assert!(bench.run().catch_up);
    bench.cluster("prod-1").is_hung = false;
    bench.release("3-bad-prod");
    bench.run_for(600);
    let reverts = bench.writes.iter().filter(|write| write.task.goal == Goal::Revert && write.cluster == 1);
    assert_eq!(
        (Vec::from_iter(reverts.map(|write| &*write.task.value)), &*bench.values()),
        (vec!["0"], "2 2 2 2")
    );
}

#[test]
fn a_retry_from_before_a_persons_rollback_does_not_undo_it() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.run_for(3);
    bench.retry();
    bench.run_for(3);
    bench.roll_back(None);
    assert_eq!(bench.run_for(600), Phase::RolledBack);
    assert_eq!(bench.values(), "0 0 0");
    bench.retry();
    assert_eq!(bench.run_for(600), Phase::Succeeded);
    assert_eq!(bench.values(), "1 1 1");
}

#[test]
fn the_retry_of_a_failed_catch_up_does_not_bring_back_a_rejected_release() {
    let mut bench = three_clusters(json!({}), json!({}));
    for release in ["1", "2-bad-canary"] {
        bench.release(release);
        bench.run_for(60);
    }
    bench.join("prod-3");
    bench.cluster("prod-3").checks = Some(Verdict::CheckFailed("no".into()));
    assert_eq!(bench.run_for(600), Phase::RolledBack);
    assert!(!is_fully_undone(bench.run(), &bench.record.clusters));
    bench.cluster("prod-3").checks = None;
    let before = bench.writes.len();
    bench.retry();
    assert_eq!(bench.run_for(600), Phase::Succeeded);
    assert_eq!(bench.written(before), "prod-3");
}

#[test]
fn a_run_that_is_superseded_by_nothing_still_reverts_a_cluster_that_returns() {
    let mut bench = three_clusters(json!({}), json!({ "maxParallel": 2 }));
    bench.run_for(60);
    bench.release("2-bad-prod");
    bench.run_until(|bench| bench.writes.len() == 6);
    bench.cluster("prod-2").is_hung = true;
    bench.run_for(120);
    bench.spec.waves[0].approval = true;
    for release in ["3", "1"] {
        bench.release(release);
        bench.run_for(10);
    }
    bench.cluster("prod-2").is_hung = false;
    assert_eq!(bench.run_for(60), Phase::Superseded);
    assert_eq!(bench.values(), "1 1 1");
}

#[test]
fn a_cluster_that_can_only_be_read_stays_unverified_and_brings_no_catch_up() {
    let mut bench = three_clusters(json!({}), json!({ "maxUnverified": 1 }));
    bench.cluster("prod-1").is_read_only = true;
    assert_eq!(bench.run_for(900), Phase::Partial);
    assert_eq!(bench.values(), "1 0 1");
    assert_eq!(bench.run().number, 1);
    bench.cluster("prod-1").is_read_only = false;
    assert_eq!(bench.run_for(60), Phase::Succeeded);
    assert_eq!(bench.values(), "1 1 1");
}

#[test]
fn a_halt_that_has_left_nothing_behind_does_not_stop_a_newcomer() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.spec.on_failure = OnFailure::RollbackWave;
    for release in ["1", "2-bad-canary"] {
        bench.release(release);
        bench.run_for(60);
    }
    assert_eq!(
        (bench.run().phase, is_fully_undone(bench.run(), &bench.record.clusters)),
        (Phase::Halted, true)
    );
    bench.join("prod-3");
    assert_eq!(bench.run_for(60), Phase::Succeeded);
    assert_eq!(bench.values(), "1 1 1 1");
}
