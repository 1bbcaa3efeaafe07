//! What a failure in a cluster leads to.

use fairlead_api::fleet::{Amount, OnFailure};

use super::*;

#[test]
fn a_failure_in_the_last_wave_reverts_each_cluster_to_its_own_value_latest_wave_first_and_waits_for_a_retry()
{
    let mut bench = three_clusters(json!({}), json!({}));
    bench.edit("canary-1", "0.1");
    bench.edit("prod-1", "");
    bench.cluster("prod-2").checks = Some(Verdict::CheckFailed("the check smoke failed".into()));
    assert_eq!(bench.run_for(600), Phase::RolledBack);
    assert_eq!(bench.values(), "0.1  0");
    assert_eq!(bench.run().number, 1);
    assert_eq!(bench.written(3), "prod-2 prod-1 canary-1");
    bench.assert_message(Reason::RolledBack, "it failed in prod-2: the check smoke failed");
    bench.cluster("prod-2").checks = None;
    bench.retry();
    assert_eq!(bench.run_for(600), Phase::Succeeded);
    assert_eq!(bench.values(), "1 1 1");
}

#[test]
fn an_earlier_wave_stays_watched_and_one_that_is_not_healthy_at_the_timeout_fails() {
    let mut bench = three_clusters(json!({}), json!({ "approval": true }));
    bench.run_for(600);
    bench.cluster("canary-1").checks = Some(Verdict::Progressing("readyReplicas is 0 of 1".into()));
    assert!((60..=72).contains(&bench.run_until(|bench| bench.run().phase == Phase::RollingBack)));
    bench.assert_message(Reason::RollingBack, "not healthy after 1m: readyReplicas is 0 of 1");
}

#[test]
fn the_operators_downtime_and_scaling_do_not_count_against_the_timeout() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.cluster("canary-1").checks = Some(Verdict::Progressing("it is slow".into()));
    bench.run_for(10);
    bench.process = Process::default();
    bench.now += Duration::from_secs(3600);
    assert_eq!(bench.run_for(30), Phase::Progressing);
    bench.cluster("canary-1").checks = Some(Verdict::Scaling("it grows".into()));
    assert_eq!(bench.run_for(600), Phase::Progressing);
    bench.cluster("canary-1").checks = None;
    assert_eq!(bench.run_for(60), Phase::Succeeded);
}

#[test]
fn an_earlier_fault_does_not_keep_another_from_being_rolled_back() {
    let mut bench = three_clusters(json!({}), json!({ "maxUnverified": 1 }));
    bench.cluster("prod-1").ring = "sick".into();
    bench.edit("prod-1", "0-bad-sick");
    bench.release("1-bad-sick");
    assert_eq!(bench.run_for(600), Phase::RolledBack);
    assert_eq!(bench.values(), "0 0-bad-sick 0");
}

#[test]
fn a_cluster_that_fails_as_it_did_before_is_unverified() {
    let mut bench = three_clusters(json!({}), json!({ "maxUnverified": 1 }));
    bench.cluster("prod-1").ring = "sick".into();
    bench.edit("prod-1", "0-alike-bad-sick");
    bench.release("1-alike-bad-sick");
    assert_eq!(bench.run_for(600), Phase::Partial);
    assert_eq!(bench.state("prod-1"), ClusterState::Unverified);
    assert_eq!(bench.run().number, 1);
    bench.release("2");
    assert_eq!(bench.run_for(600), Phase::Succeeded);
}

#[test]
fn a_cluster_that_is_only_busy_when_its_turn_comes_can_still_fail() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.release("1-bad-all");
    bench.cluster("canary-1").web().since = bench.now + Duration::from_secs(2);
    assert_eq!(bench.run_for(600), Phase::RolledBack);
}

#[test]
fn a_failure_within_the_budget_is_reverted_alone_and_gets_no_catch_up_until_a_retry() {
    let mut bench = three_clusters(json!({}), json!({ "maxFailed": 1 }));
    bench.cluster("prod-1").checks = Some(Verdict::CheckFailed("no".into()));
    assert_eq!(bench.run_for(600), Phase::Partial);
    assert_eq!(bench.values(), "1 0 1");
    assert_eq!(bench.run().number, 1);
    bench.join("prod-3");
    assert_eq!(bench.run_for(600), Phase::Partial);
    assert_eq!(bench.values(), "1 0 1 1");
    bench.cluster("prod-1").checks = None;
    bench.retry();
    assert_eq!(bench.run_for(600), Phase::Succeeded);
    assert_eq!(bench.values(), "1 1 1 1");

    bench.spec.waves[0].max_failed = Some(Amount::Count(1));
    bench.release("2-bad-canary");
    assert_eq!(bench.run_for(600), Phase::RolledBack, "its wave has no cluster left to verify");
}

#[test]
fn a_catch_up_that_fails_reverts_only_itself_and_is_not_repeated() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.release("1-bad-odd");
    bench.run_for(60);
    bench.join("odd-1");
    assert_eq!(bench.run_for(600), Phase::RolledBack);
    assert_eq!(bench.values(), "1-bad-odd 1-bad-odd 1-bad-odd 0");
    assert_eq!(bench.run().number, 2);
    assert_eq!(
        (bench.record.head.version.as_deref(), bench.record.head.rejected.len()),
        (Some("1-bad-odd"), 0)
    );
}

#[test]
fn halting_reverts_nothing_or_one_wave_and_the_next_run_inherits_the_values_from_before() {
    for (policy, expected) in
        [(OnFailure::Halt, "1-bad-prod 1-bad-prod 0"), (OnFailure::RollbackWave, "1-bad-prod 0 0")]
    {
        for then in ["2-bad-canary", ""] {
            let mut bench = three_clusters(json!({}), json!({}));
            bench.spec.on_failure = policy;
            bench.release("1-bad-prod");
            assert_eq!(bench.run_for(600), Phase::Halted);
            assert_eq!(bench.values(), expected);
            bench.spec.on_failure = OnFailure::RollbackAll;
            match then {
                "" => bench.roll_back(None),
                next => bench.release(next),
            }
            assert_eq!(bench.run_for(600), Phase::RolledBack);
            assert_eq!(bench.values(), "0 0 0");
        }
    }
}

#[test]
fn a_cluster_that_does_not_recover_halts_the_run_by_name_after_the_others_are_reverted() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.edit("prod-1", "0-bad-late");
    bench.release("1-bad-prod");
    bench.run_until(|bench| bench.run().phase == Phase::RollingBack);
    bench.cluster("prod-1").ring = "late".into();
    assert_eq!(bench.run_for(600), Phase::Halted);
    assert_eq!(bench.values(), "0 0-bad-late 0");
    bench.assert_message(Reason::RollbackFailed, "prod-1 did not recover");
}

#[test]
fn a_cluster_that_is_cut_off_delays_no_rollback_and_gets_its_own_even_during_a_later_run() {
    for is_later in [false, true] {
        let mut bench = three_clusters(json!({}), json!({ "maxParallel": 2 }));
        bench.release("1-bad-prod");
        bench.run_until(|bench| bench.writes.len() == 3);
        bench.cluster("prod-2").is_hung = true;
        assert!(bench.run_until(|bench| bench.values() == "0 0 1-bad-prod") < 30);
        assert_eq!(bench.run_for(60), Phase::RolledBack);
        bench.assert_message(Reason::RolledBack, "prod-2 will follow");
        if is_later {
            bench.spec.waves[0].approval = true;
            bench.release("2");
            bench.run_for(10);
        }
        bench.cluster("prod-2").is_hung = false;
        assert_eq!(bench.run_for(60), if is_later { Phase::Waiting } else { Phase::RolledBack });
        assert_eq!(bench.values(), "0 0 0");
    }
}

#[test]
fn a_named_version_waits_for_a_rollback_and_a_finished_run_can_be_rolled_back() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.run_for(60);
    bench.release("2");
    bench.run_for(60);
    bench.roll_back(None);
    bench.run_for(1);
    bench.release("3");
    bench.run_until(|bench| bench.run().version == "3");
    assert_eq!((&*bench.values(), bench.run().base.as_deref()), ("1 1 1", Some("1")));
    bench.run_for(60);
    bench.release("2");
    assert_eq!(bench.run_for(600), Phase::Succeeded);
    assert_eq!(bench.values(), "3 3 3");
    assert_eq!(bench.run().number, 4);
}

#[test]
fn a_revert_that_fails_halts_the_run_even_within_the_budget() {
    let mut bench = three_clusters(json!({}), json!({ "maxFailed": 1 }));
    bench.edit("prod-1", "0-bad-late");
    bench.cluster("prod-1").checks = Some(Verdict::CheckFailed("no".into()));
    bench.run_until(|bench| bench.state("prod-1") == ClusterState::Reverting);
    bench.cluster("prod-1").ring = "late".into();
    assert_eq!(bench.run_for(600), Phase::Halted);
    assert_eq!(bench.values(), "1 0-bad-late 0");
    bench.assert_message(Reason::RollbackFailed, "prod-1 did not recover");
}

#[test]
fn a_cluster_that_returns_broken_fails_even_while_the_run_is_paused() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.release("1-bad-prod");
    bench.run_until(|bench| bench.writes.len() == 2);
    bench.cluster("prod-1").is_hung = true;
    bench.run_until(|bench| bench.state("prod-1") == ClusterState::Unverified);
    bench.spec.paused = true;
    bench.cluster("prod-1").is_hung = false;
    assert_eq!(bench.run_for(60), Phase::RolledBack);
    assert_eq!(bench.values(), "0 0 0");
}

#[test]
fn a_cluster_that_leaves_never_turns_a_tolerated_failure_into_a_rollback() {
    let mut bench = Bench::new(
        &["canary-1", "canary-2", "prod-1"],
        two_waves(json!({ "maxFailed": 1 }), json!({ "approval": true })),
    );
    bench.cluster("canary-1").checks = Some(Verdict::CheckFailed("no".into()));
    bench.run_for(60);
    bench.unregister("canary-2");
    bench.approve("prod");
    assert_eq!(bench.run_for(60), Phase::Partial);
    assert_eq!(bench.values(), "0 1 1");
}

#[test]
fn a_rollback_keeps_its_order_through_a_passing_error_and_does_not_wait_out_a_lasting_one() {
    for (seconds, expected) in [(3, "prod-1 canary-1"), (30, "canary-1 prod-1")] {
        let mut bench = three_clusters(json!({}), json!({}));
        bench.release("1-bad-prod");
        bench.run_until(|bench| bench.run().phase == Phase::RollingBack);
        bench.cluster("prod-1").is_read_only = true;
        bench.run_for(seconds);
        bench.cluster("prod-1").is_read_only = false;
        assert_eq!(bench.run_for(60), Phase::RolledBack);
        assert_eq!(bench.written(2), expected);
    }
}
