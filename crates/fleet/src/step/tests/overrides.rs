//! Expedites, skips, pauses, gates and approvers, and what the history keeps of them.

use fairlead_api::fleet::{Approvers, RequestAction};

use super::*;

fn actions(bench: &Bench) -> Vec<RequestAction> {
    bench.record.head.requests.iter().map(|request| request.action).collect()
}

#[test]
fn an_expedite_lifts_only_what_it_names_a_bake_under_way_included_and_only_for_its_run() {
    let mut bench = three_clusters(json!({ "bake": "1h" }), json!({ "approval": true }));
    bench.run_until(|bench| bench.run().reason == Reason::Baking);
    bench.hold = Some(Hold::new(Reason::Frozen, "it is Friday"));
    bench.expedite("1", &[Wait::Bakes]);
    bench.run_for(10);
    bench.assert_message(Reason::ApprovalNeeded, "wave prod");
    bench.expedite("1", &[Wait::Approvals]);
    bench.run_for(10);
    bench.assert_message(Reason::Frozen, "it is Friday");
    bench.expedite("1", &[Wait::Freezes]);
    assert_eq!(bench.run_for(30), Phase::Succeeded);
    assert_eq!(bench.values(), "1 1 1");

    bench.release("2");
    assert_eq!(bench.run_for(30), Phase::Waiting);
    assert_eq!(bench.values(), "1 1 1");
}

#[test]
fn an_expedited_release_that_fails_is_rolled_back_and_its_retry_is_not_expedited() {
    let mut bench = three_clusters(json!({ "approval": true }), json!({}));
    bench.run_for(5);
    // As `pin --skip` does, it names a release that has no run yet.
    bench.expedite("2-bad-prod", &[Wait::Approvals]);
    bench.run_for(5);
    bench.release("2-bad-prod");
    assert_eq!(bench.run_for(120), Phase::RolledBack);
    assert_eq!(bench.values(), "0 0 0");
    bench.retry();
    bench.run_for(30);
    bench.assert_message(Reason::ApprovalNeeded, "wave canary");
}

#[test]
fn an_expedite_for_one_release_does_not_pass_to_another() {
    let mut bench = three_clusters(json!({ "approval": true }), json!({}));
    bench.run_for(5);
    bench.expedite("2", &[Wait::Approvals]);
    bench.release("3");
    bench.run_for(10);
    bench.release("2");
    assert_eq!(bench.run_for(30), Phase::Waiting);
    assert_eq!(bench.values(), "0 0 0");
    assert!(bench.record.head.requests[0].refused);
}

#[test]
fn an_expedite_that_comes_after_its_run_does_not_pass_to_a_catch_up() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.release_all(&["1"]);
    bench.hold = Some(Hold::new(Reason::Frozen, "it is Friday"));
    bench.expedite("1", &[Wait::Freezes]);
    bench.join("prod-3");
    assert_eq!(bench.run_for(60), Phase::Waiting);
    assert_eq!(bench.values(), "1 1 1 0");
    assert!(bench.record.head.requests[0].refused);
}

#[test]
fn a_rollback_takes_no_cluster_forward_past_its_approvers() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.release_all(&["1"]);
    bench.spec.waves[1].approvers = Some(Approvers { groups: vec!["sre".into()], count: None });
    bench.pause("prod-1", true);
    bench.pause("prod-2", true);
    bench.release_all(&["2"]);
    bench.pause("prod-1", false);
    bench.pause("prod-2", false);
    for (to, expected) in [("2", "2 1 1"), ("1", "1 1 1"), ("2", "2 1 1")] {
        bench.run_for(30);
        bench.roll_back(Some(to));
        bench.run_for(60);
        assert_eq!(bench.values(), expected);
    }
    bench.assert_message(Reason::ApprovalNeeded, "wave prod needs an approval from sre");
}

#[test]
fn repeated_requests_push_no_other_out_of_the_history() {
    let mut bench = awaiting_approval();
    bench.approve("prod");
    bench.spec.waves[1].approval = false;
    bench.release_all(&["2", "3", "4"]);
    let before = bench.record.head.requests.clone();
    for version in ["5", "6", "7", "8", "9"] {
        bench.release(version);
        bench.run_until(|bench| bench.run().version == version);
        for second in 0..100 {
            let at = Some(stored_time(bench.now + Duration::from_secs(second)));
            let approval = Approval { wave: "prod".into(), by: "lee".into(), at, ..Approval::default() };
            bench.requests().approvals.push(approval);
        }
        bench.run_for(30);
    }
    let requests = &bench.record.head.requests;
    assert!(!before.is_empty() && requests.starts_with(&before));
    assert_eq!(requests.len(), 300);
}

#[test]
fn a_member_that_is_resumed_after_the_plan_is_locked_is_no_longer_called_paused() {
    let mut bench = awaiting_approval();
    bench.pause("prod-1", true);
    bench.run_for(5);
    bench.pause("prod-1", false);
    bench.run_for(5);
    assert_eq!(bench.entry("prod-1").progress.message, "it was paused, and catches up after this run");
}

#[test]
fn a_skipped_cluster_spends_no_budget_and_catches_up_once_it_can() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.release_all(&["1"]);
    bench.cluster("prod-1").forced = Some(Outcome::refused("its webhook is down".into()));
    bench.release("2");
    assert_eq!(bench.run_for(120), Phase::Waiting);
    bench.skip("prod-1");
    assert_eq!(bench.run_for(120), Phase::Partial);
    assert_eq!(bench.values(), "2 1 2");
    assert_eq!(bench.run().number, 2);
    assert_eq!(bench.record.report().unwrap().clusters[1].state, ClusterState::Skipped);
    bench.cluster("prod-1").forced = None;
    assert_eq!(bench.run_for(60), Phase::Succeeded);
    assert_eq!(bench.values(), "2 2 2");
}

#[test]
fn a_skipped_cluster_that_has_the_release_is_still_rolled_back() {
    for on_failure in ["RollbackAll", "RollbackWave"] {
        let mut bench = Bench::new(&["a-1", "prod-1"], json!({ "onFailure": on_failure }));
        bench.release("1-bad-prod");
        bench.run_until(|bench| bench.values() == "1-bad-prod 0");
        bench.skip("a-1");
        bench.run_for(120);
        assert_eq!(bench.values(), "0 0", "{on_failure}");
    }
}

#[test]
fn a_paused_member_holds_nothing_and_is_not_taken_as_the_canary() {
    let waves = json!({ "waves": [{ "name": "first", "take": 1 }, { "name": "rest" }] });
    for paused in ["a-1", "a-2", "a-3"] {
        let mut bench = Bench::new(&["a-1", "a-2", "a-3"], waves.clone());
        bench.pause(paused, true);
        assert_eq!(bench.run_for(30), Phase::Partial);
        assert_eq!(bench.cluster(paused).value(), FIRST);
        assert_eq!(bench.entry(paused).progress.wave.as_deref(), Some("rest"));
        bench.pause(paused, false);
        assert_eq!(bench.run_for(30), Phase::Succeeded);
        assert_eq!(bench.values(), "1 1 1");
    }
}

#[test]
fn a_member_that_is_paused_in_its_bake_is_passed_over_unless_it_is_resumed_in_time() {
    let mut bench = three_clusters(json!({}), json!({ "bake": "60s", "maxParallel": 2 }));
    bench.run_until(|bench| bench.values() == "1 1 1");
    bench.pause("prod-1", true);
    bench.pause("canary-1", true);
    bench.run_for(20);
    bench.pause("prod-1", false);
    assert_eq!(bench.run_for(120), Phase::Partial);
    bench.assert_message(Reason::Partial, "not verified in canary-1");
}

#[test]
fn a_release_that_no_cluster_has_verified_does_not_get_through() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.pause("canary-1", true);
    bench.pause("prod-1", true);
    bench.pause("prod-2", true);
    assert_eq!(bench.run_for(60), Phase::Waiting);
    assert_eq!(bench.record.head.version, None);
    bench.assert_message(Reason::EmptyWave, "every cluster is skipped or paused");
    bench.pause("prod-2", false);
    assert_eq!(bench.run_for(60), Phase::Partial);
    assert_eq!(bench.values(), "0 0 1");
}

#[test]
fn a_later_wave_that_is_empty_holds_the_first_write() {
    let mut bench = Bench::new(&["canary-1", "canary-2"], two_waves(json!({}), json!({ "approval": true })));
    assert_eq!(bench.run_for(60), Phase::Waiting);
    assert_eq!(bench.values(), "0 0");
    bench.assert_message(Reason::EmptyWave, "wave prod has no cluster");
}

#[test]
fn a_gates_list_holds_a_new_release_and_no_catch_up() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.gates = vec![Gate { name: "staging".into(), is_passing: true, allowed: Some(Vec::new()) }];
    assert_eq!(bench.run_for(30), Phase::Waiting);
    assert_eq!(bench.values(), "0 0 0");
    bench.assert_message(Reason::Gate, "the RolloutGate staging does not list 1");
    bench.gates[0].allowed = Some(vec!["1".into()]);
    assert_eq!(bench.run_for(30), Phase::Succeeded);
    bench.gates[0].allowed = Some(vec!["2".into()]);
    bench.join("prod-3");
    assert_eq!(bench.run_for(30), Phase::Succeeded);
    assert_eq!(bench.values(), "1 1 1 1");
}

#[test]
fn a_wave_counts_each_member_of_its_groups_once() {
    let mut bench = three_clusters(json!({}), json!({ "approvers": { "groups": ["sre"], "count": 2 } }));
    bench.run_for(30);
    let mut approve = |by: &str, group: &str, reason: &str| {
        let at = Some(stored_time(bench.now));
        let approval = Approval {
            wave: "prod".into(),
            by: by.into(),
            groups: vec![group.into()],
            at,
            reason: reason.into(),
        };
        bench.requests().approvals.push(approval);
        bench.run_for(30);
        bench.message.clone()
    };
    assert!(approve("lee", "sales", "").ends_with("needs 2 approvals from sre"));
    approve("kim", "sre", "");
    assert!(approve("kim", "sre", "again").ends_with("needs an approval from sre, besides that of kim"));
    assert_eq!(approve("ola", "sre", ""), "1 is verified in every cluster");
}

#[test]
fn an_edit_that_removes_or_weakens_a_pending_approval_is_recorded() {
    let mut bench = awaiting_approval();
    bench.spec.waves[1].approvers = Some(Approvers { groups: vec!["everyone".into()], count: None });
    bench.run_for(5);
    bench.spec.waves[1].approvers = None;
    bench.spec.waves[1].approval = false;
    assert_eq!(bench.run_for(30), Phase::Succeeded);
    assert_eq!(actions(&bench), [RequestAction::EditWaves, RequestAction::RemoveApproval]);
}

#[test]
fn catch_ups_push_no_release_and_none_of_its_approvals_out_of_the_history() {
    let mut bench =
        Bench::new(&["a-0"], json!({ "waves": [{ "name": "all", "approval": true }], "gracePeriod": "0s" }));
    for _ in 0..110 {
        bench.run_until(|bench| bench.run().reason == Reason::ApprovalNeeded);
        bench.approve("all");
        bench.run_until(|bench| bench.run().phase.is_over());
        bench.run_for(1);
        bench.edit("a-0", "by-hand");
        bench.run_for(1);
        bench.retry();
        bench.run_for(1);
    }
    let head = &bench.record.head;
    assert_eq!((head.history.len(), head.history[0].number, head.history[0].catch_up), (11, 1, false));
    assert_eq!(
        (head.requests.len(), head.requests[0].run, head.requests[0].action),
        (104, 1, RequestAction::Approve)
    );
}

#[test]
fn a_misspelt_target_stalls_and_the_near_name_is_suggested() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.target().name = "wbe".into();
    assert_eq!(bench.run_for(10), Phase::Waiting);
    bench.assert_message(
        Reason::TargetMissing,
        "in canary-1, Deployment shop/wbe does not exist. Did you mean web?",
    );
}

#[test]
fn a_task_is_cancelled_when_it_or_its_whole_rollout_is_removed() {
    let mut bench = three_clusters(json!({ "bake": "1h" }), json!({}));
    bench.run_until(|bench| bench.run().reason == Reason::Baking);
    let mut store = std::mem::take(&mut bench.process.tasks);
    let tasks: Vec<_> = store.members().filter_map(|member| store.task(member)).collect();
    let cancelled = || Vec::from_iter(tasks.iter().map(|(_, state)| state.is_replaced.is_cancelled()));

    store.replace(vec![(*tasks[0].0).clone()], Timestamp::UNIX_EPOCH);
    assert_eq!(cancelled(), [false, true, true]);
    drop(store);
    assert_eq!(cancelled(), [true; 3]);
}
