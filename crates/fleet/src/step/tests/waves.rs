//! The order of waves, their bakes and their budgets.

use fairlead_api::fleet::{Amount, Span, WaveState};

use super::*;

#[test]
fn waves_go_in_order_one_cluster_at_a_time_and_each_bakes_once_all_are_verified() {
    let mut bench = three_clusters(json!({ "bake": "30s" }), json!({ "bake": "10s" }));
    bench.run_until(|bench| bench.state("canary-1") == ClusterState::Verified);
    assert!((30..=33).contains(&bench.run_until(|bench| bench.writes.len() == 2)));
    assert_eq!(bench.state("prod-2"), ClusterState::Pending);
    bench.run_until(|bench| bench.state("prod-2") == ClusterState::Verified);
    assert!((10..=11).contains(&bench.run_until(|bench| bench.run().phase == Phase::Succeeded)));
    assert_eq!(bench.written(0), "canary-1 prod-1 prod-2");
}

#[test]
fn a_restart_begins_the_bake_again_even_if_the_operator_was_down_for_it() {
    for is_down in [false, true] {
        let mut bench = three_clusters(json!({ "bake": "20s" }), json!({}));
        bench.run_until(|bench| bench.entry("canary-1").progress.baked_seconds >= 15);
        let now = bench.now;
        bench.cluster("canary-1").web().restarts.push(now);
        if is_down {
            bench.process = Process::default();
            bench.now += Duration::from_secs(60);
        }
        assert!(
            (20..=26).contains(&bench.run_until(|bench| bench.run().waves[0].state == WaveState::Passed))
        );
    }
}

#[test]
fn a_bake_that_keeps_beginning_again_is_reported_and_can_still_pass() {
    let mut bench = three_clusters(json!({ "bake": "20s" }), json!({}));
    for _ in 0..5 {
        bench.run_until(|bench| bench.entry("canary-1").progress.baked_seconds / 2 == 5);
        assert_eq!(bench.run().phase, Phase::Progressing);
        bench.cluster("canary-1").checks = Some(Verdict::CheckFailing("one bad sample".into()));
        bench.run_for(2);
        bench.cluster("canary-1").checks = None;
        bench.run_for(2);
    }
    bench.assert_message(Reason::BakeInterrupted, "the bake in canary-1 has begun again 5 times");
    assert_eq!([bench.run_for(5), bench.run_for(60)], [Phase::Waiting, Phase::Succeeded]);
}

#[test]
fn a_second_operator_does_not_shorten_a_bake() {
    let mut bench = three_clusters(json!({ "bake": "100s" }), json!({}));
    bench.run_until(|bench| bench.state("canary-1") == ClusterState::Verified);
    let began = bench.now;
    let mut second = Process::default();
    while bench.run().waves[0].state != WaveState::Passed {
        bench.run_for(1);
        std::mem::swap(&mut bench.process, &mut second);
        bench.now -= Duration::from_secs(1);
        bench.run_for(1);
    }
    assert!((100..=112).contains(&began.duration_until(bench.now).as_secs()));
}

#[test]
fn no_data_and_downtime_stop_the_bake_clock_and_never_roll_back() {
    let mut bench = three_clusters(json!({ "bake": "20s" }), json!({}));
    bench.run_until(|bench| bench.entry("canary-1").progress.baked_seconds == 5);
    bench.process = Process::default();
    bench.now += Duration::from_secs(3600);
    bench.run_for(1);
    // Frozen, with its memory intact.
    bench.now += Duration::from_secs(3600);
    bench.run_for(1);
    bench.cluster("canary-1").checks = Some(Verdict::NoData("the result is NaN".into()));
    assert_eq!(bench.run_for(50), Phase::Progressing);
    assert_eq!(bench.run_for(600), Phase::Waiting);
    assert_eq!(bench.entry("canary-1").progress.baked_seconds, 5);
    assert_eq!(bench.values(), "1 0 0");
    bench.assert_message(Reason::Unverified, "the result is NaN");
    bench.cluster("canary-1").checks = None;
    assert!((15..=18).contains(&bench.run_until(|bench| bench.run().waves[0].state == WaveState::Passed)));
}

#[test]
fn take_picks_by_a_stable_hash_and_percentages_round_down_to_at_least_one() {
    let names: Vec<_> = (0..25).map(|number| format!("prod-{number}")).collect();
    let waves = json!({ "waves": [{ "name": "one", "take": "1%" }, { "name": "early", "take": "50%", "maxParallel": "30%", "maxFailed": "8%" }] });
    let plan = |names: Vec<&str>| {
        let mut bench = Bench::new(&names, waves.clone());
        assert_eq!(bench.run_for(200), Phase::Succeeded);
        bench.assert_message(Reason::Succeeded, "and 7 more");
        assert_eq!(
            (bench.run().waves[1].max_parallel, bench.run().waves[1].max_failed, bench.writes.len()),
            (3, 0, 13)
        );
        Vec::from_iter(bench.record.clusters.iter().map(|cluster| cluster.progress.wave.clone()))
    };
    assert_eq!(
        plan(names.iter().map(String::as_str).collect()),
        plan(names.iter().rev().map(String::as_str).collect())
    );
}

#[test]
fn an_empty_wave_holds_the_run_until_it_has_a_cluster_or_is_optional() {
    let mut bench = Bench::new(&["canry-1", "prod-1"], two_waves(json!({}), json!({})));
    assert_eq!(bench.run_for(600), Phase::Waiting);
    assert_eq!(bench.writes.len(), 0);
    bench.assert_message(Reason::EmptyWave, "wave canary has no cluster");
    bench.label("canry-1", "canary");
    assert_eq!(bench.run_for(60), Phase::Succeeded);
    assert_eq!(bench.written(0), "canry-1 prod-1");
    assert_eq!(
        Bench::new(&["prod-1"], two_waves(json!({ "optional": true }), json!({}))).run_for(60),
        Phase::Succeeded
    );
    assert_eq!(
        Bench::new(&[], json!({ "waves": [{ "name": "all", "optional": true }] })).run_for(60),
        Phase::Waiting
    );
}

#[test]
fn after_the_first_write_labels_move_nothing_and_edits_reach_only_later_waves_and_budgets() {
    let mut bench = three_clusters(json!({ "bake": "20s" }), json!({ "approval": true }));
    bench.run_until(|bench| bench.writes.len() == 1);
    bench.label("prod-1", "canary");
    bench.spec.clusters = serde_json::from_value(json!({ "matchLabels": { "ring": "none" } })).unwrap();
    let [canary, prod] = &mut bench.spec.waves[..] else { unreachable!() };
    canary.bake = Some(Span("1h".into()));
    canary.max_failed = Some(Amount::Count(1));
    prod.bake = Some(Span("7s".into()));
    assert_eq!(bench.run_for(40), Phase::Waiting);
    assert_eq!(bench.values(), "1 0 0");
    let waves = &bench.run().waves;
    assert_eq!((waves[0].bake_seconds, waves[0].max_failed, waves[1].bake_seconds), (20, 1, 7));

    bench.spec.waves.insert(1, serde_json::from_value(json!({ "name": "early", "take": 1 })).unwrap());
    assert_eq!(bench.run_for(40), Phase::Waiting);
    assert_eq!(bench.writes.len(), 2);
    bench.approve("prod");
    assert_eq!(bench.run_for(40), Phase::Succeeded);
    assert_eq!(bench.values(), "1 1 1");
}

#[test]
fn an_approval_never_carries_over_and_holds_stop_only_forward_writes() {
    let mut bench = three_clusters(json!({}), json!({ "approval": true }));
    bench.run_for(60);
    bench.assert_message(Reason::ApprovalNeeded, "wave prod needs an approval");
    bench.approve("prod");
    bench.run_until(|bench| bench.writes.len() == 2);
    bench.spec.paused = true;
    assert_eq!(bench.run_for(600), Phase::Waiting);
    assert_eq!(bench.values(), "1 1 0");
    bench.spec.paused = false;
    bench.hold = Some(Hold::new(Reason::Frozen, "it is Friday"));
    bench.run_for(600);
    bench.assert_message(Reason::Frozen, "it is Friday");
    bench.roll_back(None);
    assert_eq!(bench.run_for(60), Phase::RolledBack);
    assert_eq!(bench.written(2), "prod-1 canary-1");
    bench.assert_message(Reason::RolledBack, "kim asked for it");
    bench.hold = None;
    bench.retry();
    assert_eq!(bench.run_for(600), Phase::Waiting);
    assert_eq!(bench.values(), "1 0 0");
}

#[test]
fn an_unreachable_cluster_is_unverified_within_a_budget_and_catches_up_when_it_returns() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.cluster("prod-1").is_hung = true;
    assert_eq!(bench.run_for(30), Phase::Progressing);
    assert_eq!(bench.values(), "1 0 1");
    assert_eq!(bench.run_for(60), Phase::Waiting);
    assert_eq!(bench.state("prod-1"), ClusterState::Unverified);
    bench.spec.waves[1].max_unverified = Some(Amount::Percent("50%".into()));
    assert_eq!(bench.run_for(600), Phase::Partial);
    assert_eq!(bench.run().number, 1);
    bench.assert_message(Reason::Partial, "not verified in prod-1");
    bench.cluster("prod-1").is_hung = false;
    assert_eq!(bench.run_for(60), Phase::Succeeded);
    assert_eq!(bench.values(), "1 1 1");
    assert!(bench.run().catch_up);
}

#[test]
fn a_wave_needs_one_verified_cluster() {
    let mut bench = three_clusters(json!({ "maxUnverified": 1 }), json!({}));
    bench.cluster("canary-1").is_hung = true;
    assert_eq!(bench.run_for(600), Phase::Waiting);
    assert_eq!(bench.writes.len(), 0);
    bench.assert_message(Reason::Unverified, "needs one verified cluster");
}

#[test]
fn a_newcomer_gets_the_fleets_version_after_the_run_with_its_waves_approval_and_leaving_is_no_failure() {
    let mut bench = three_clusters(json!({}), json!({ "approval": true }));
    bench.run_for(60);
    bench.approve("prod");
    bench.run_until(|bench| bench.writes.len() == 2);
    bench.unregister("prod-1");
    bench.join("prod-3");
    assert_eq!(bench.run_for(60), Phase::Waiting);
    assert_eq!(bench.values(), "1 1 1 0");
    assert_eq!(bench.ended[0].phase, Phase::Succeeded);
    bench.approve("prod");
    assert_eq!(bench.run_for(600), Phase::Succeeded);
    assert_eq!(bench.values(), "1 1 1 1");
    assert_eq!(bench.run().number, 2);
    assert_eq!(bench.run().waves[0].state, WaveState::Skipped);
}

#[test]
fn only_the_newest_offered_release_follows_a_busy_run_and_a_waiting_run_or_a_named_version_supersedes() {
    let mut bench = three_clusters(json!({ "bake": "30s" }), json!({}));
    bench.spec.release.version = None;
    bench.offered = Some("1".into());
    for offer in ["2", "3"] {
        bench.run_for(10);
        bench.offered = Some(offer.into());
    }
    bench.run_until(|bench| bench.values() == "3 1 1");
    bench.release("4");
    bench.spec.waves[1].approval = true;
    assert_eq!(bench.run_for(60), Phase::Waiting);
    assert_eq!(bench.values(), "4 1 1");
    bench.spec.release.version = None;
    bench.offered = Some("5-bad-all".into());
    assert_eq!(bench.run_for(60), Phase::RolledBack);
    assert_eq!(bench.values(), "1 1 1");
    let ends = Vec::from_iter(bench.ended.iter().map(|run| format!("{} {}", run.version, run.phase)));
    assert_eq!(ends, ["1 Succeeded", "3 Superseded", "4 Superseded"]);
}

#[test]
fn a_refusal_or_a_field_that_is_put_back_holds_the_run_without_a_timeout() {
    let mut bench = three_clusters(json!({ "bake": "20s" }), json!({}));
    bench.cluster("canary-1").forced = Some(Outcome::refused("it may not patch".into()));
    assert_eq!(bench.run_for(600), Phase::Waiting);
    bench.assert_message(Reason::Refused, "in canary-1, it may not patch");
    bench.cluster("canary-1").forced = None;
    bench.run_for(10);
    bench.edit("canary-1", FIRST);
    bench.process = Process::default();
    assert_eq!(bench.run_for(600), Phase::Waiting);
    assert_eq!(bench.writes.len(), 1);
    bench.assert_message(Reason::FieldTaken, "kubectl has set the field");
    bench.retry();
    assert_eq!(bench.run_for(100), Phase::Succeeded);
    assert_eq!(bench.values(), "1 1 1");
}
