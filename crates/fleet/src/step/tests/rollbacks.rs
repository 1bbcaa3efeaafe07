//! A rollback lands, whatever has happened to the hub's objects.

use fairlead_api::fleet::{Destination, FleetRolloutStatus};

use super::*;

#[track_caller]
fn assert_rolls_back_to_one(bench: &mut Bench) {
    bench.run_for(30);
    bench.roll_back(None);
    assert_eq!(bench.run_for(60), Phase::RolledBack, "{}", bench.message);
    assert_eq!(bench.values(), "1 1 1", "{}", bench.message);
    bench.assert_message(Reason::RolledBack, "2 was rolled back");
}

#[test]
fn naming_the_container_in_mid_run_keeps_the_previous_value() {
    let mut bench = awaiting_approval();
    bench.cluster("prod-1").web().has_sidecar = true;
    bench.approve("prod");
    bench.cluster("prod-2").web().has_sidecar = true;
    bench.run_for(10);
    bench.assert_message(Reason::Refused, "name one in the target's container or image");
    bench.target().container = Some("app".into());
    assert_rolls_back_to_one(&mut bench);
}

#[test]
fn a_rollback_also_reverts_the_field_of_an_earlier_target() {
    let mut bench = awaiting_approval();
    bench.target().name = "api".into();
    bench.run_for(30);
    assert_eq!(bench.cluster("canary-1").deployments["api"].value, "2");
    bench.roll_back(None);
    bench.run_until(|bench| bench.ended.last().is_some_and(|run| run.phase == Phase::RolledBack));
    assert_eq!((&*bench.values(), &*bench.clusters[0].deployments["api"].value), ("1 1 1", FIRST));
}

#[test]
fn a_container_that_is_added_after_the_write_does_not_stop_the_revert() {
    let mut bench = awaiting_approval();
    bench.cluster("canary-1").web().has_sidecar = true;
    assert_rolls_back_to_one(&mut bench);
}

#[test]
fn a_restored_hub_goes_on_with_its_run_and_ships_no_rejected_release() {
    let mut bench = awaiting_approval();
    bench.restore(bench.record.clone(), bench.requests.clone());
    assert_rolls_back_to_one(&mut bench);
    let writes = bench.writes.len();
    bench.restore(bench.record.clone(), bench.requests.clone());
    assert_eq!(bench.run_for(60), Phase::RolledBack);
    assert_eq!(bench.writes.len(), writes);
    assert_eq!(bench.run().number, 2);
}

#[test]
fn with_the_whole_record_lost_the_targets_marks_give_the_previous_value_and_hold_a_rejected_release() {
    let mut bench = awaiting_approval();
    bench.restore(Record::default(), BTreeMap::new());
    assert_rolls_back_to_one(&mut bench);
    bench.restore(Record::default(), BTreeMap::new());
    assert_eq!(bench.run_for(60), Phase::Waiting);
    assert_eq!(bench.values(), "1 1 1");
    bench.assert_message(Reason::RolledBackBefore, "in canary-1, the target says that 2 was rolled back");
    bench.retry();
    assert_eq!(bench.run_for(60), Phase::Waiting);
    assert_eq!(bench.values(), "2 1 1");
}

#[test]
fn a_lost_record_is_made_again_from_the_fleetruns() {
    let mut bench = awaiting_approval();
    let mut run = fairlead_api::fleet::FleetRun::new("web-2", FleetRunSpec::default());
    run.status = Some(bench.record.summary_of(bench.run()));
    let imported =
        crate::record::import(&FleetRolloutStatus::default(), None, &[(2, run)].into(), Clusters::default());
    bench.restore(imported, BTreeMap::new());
    assert_rolls_back_to_one(&mut bench);
    assert_eq!(bench.run().number, 2);
}

#[test]
fn a_cluster_that_had_the_release_before_its_turn_or_without_one_is_reverted_too() {
    let mut bench = awaiting_approval();
    bench.edit("prod-2", "2");
    assert_rolls_back_to_one(&mut bench);

    let mut bench = three_clusters(json!({}), json!({}));
    bench.release_all(&["1"]);
    bench.edit("canary-1", "2-bad-prod");
    bench.release_all(&["2-bad-prod"]);
    assert_eq!((bench.run().phase, &*bench.values()), (Phase::RolledBack, "1 1 1"));
}

#[test]
fn a_release_with_no_earlier_value_is_never_said_to_be_rolled_back() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.edit("canary-1", "1-bad-prod");
    bench.release("1-bad-prod");
    assert_eq!(bench.run_for(120), Phase::Halted);
    assert_eq!(bench.values(), "1-bad-prod 0 0");
    bench.assert_message(Reason::RollbackFailed, "it still runs 1-bad-prod, since no earlier value is known");
}

#[test]
fn a_release_that_is_put_back_before_the_rollback_ends_halts_it_by_name() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.release_all(&["1", "2"]);
    bench.roll_back(None);
    bench.run_until(|bench| bench.state("prod-1") == ClusterState::Reverted);
    bench.edit("prod-1", "2");
    assert_eq!(bench.run_for(60), Phase::Halted);
    assert_eq!(bench.values(), "1 2 1");
    bench.assert_message(
        Reason::RollbackFailed,
        r#"prod-1 did not recover from the rollback of 2 (kubectl has set it to "2")"#,
    );
}

#[test]
fn each_rollback_goes_back_one_more_release_after_a_catch_up_too_and_the_spec_does_not_undo_it() {
    let mut bench = three_clusters(json!({ "bake": "5s" }), json!({}));
    bench.release_all(&["1", "2", "3"]);
    bench.join("prod-3");
    assert_eq!(bench.run_for(60), Phase::Succeeded);
    assert!(bench.run().catch_up);
    assert_eq!(bench.values(), "3 3 3 3");
    assert_eq!(
        [bench.state("canary-1"), bench.state("prod-3")],
        [ClusterState::Current, ClusterState::Verified]
    );
    bench.spec.paused = true;
    bench.spec.waves[1].approval = true;
    bench.spec.waves[0].bake = Some(fairlead_api::fleet::Span("1h".into()));
    bench.hold = Some(Hold::new(Reason::Frozen, "it is Friday"));
    for (left, expected) in [("3", "2 2 2 2"), ("2", "1 1 1 1"), ("1", "0 0 0 0")] {
        let destination = Destination::before(left, &bench.record.head.releases).unwrap();
        bench.roll_back(if let Destination::Release(to) = &destination { Some(to) } else { None });
        bench.requests().rollback.as_mut().unwrap().to_original = destination == Destination::Original;
        assert_eq!(bench.run_for(120), Phase::RolledBack);
        assert_eq!(bench.values(), expected);
        bench.assert_message(Reason::RolledBack, &format!("{left} was rolled back"));
    }
    bench.spec.paused = false;
    bench.hold = None;
    assert_eq!(bench.run_for(120), Phase::RolledBack);
    assert_eq!(bench.values(), "0 0 0 0");
}

#[test]
fn a_rollback_to_a_release_cuts_short_whatever_is_under_way_and_a_newcomer_gets_that_release() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.release_all(&["1", "2", "3"]);
    bench.spec.waves[1].approval = true;
    bench.release("4");
    bench.run_until(|bench| bench.run().reason == Reason::ApprovalNeeded);
    bench.join("prod-3");
    bench.roll_back(Some("2"));
    bench.run_until(|bench| bench.values().contains('2'));
    bench.roll_back(Some("1"));
    assert_eq!(bench.run_for(120), Phase::RolledBack);
    assert_eq!(bench.values(), "1 1 1 1");
    bench.assert_message(Reason::RolledBack, "4 was rolled back to 1");
    bench.spec.waves[1].approval = false;
    bench.join("prod-4");
    assert_eq!(bench.run_for(60), Phase::Succeeded);
    assert_eq!(bench.values(), "1 1 1 1 1");

    bench.release_all(&["5"]);
    bench.roll_back(None);
    assert_eq!(bench.run_for(120), Phase::RolledBack, "2 and 3 were passed over");
    assert_eq!(bench.values(), "1 1 1 1 1", "2 and 3 were passed over");
}

#[test]
fn a_rollback_lands_with_an_invalid_spec_and_when_it_was_asked_of_the_run_before() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.release_all(&["1", "2"]);
    bench.join("prod-3");
    bench.run_until(|bench| bench.run().catch_up && bench.run().phase.is_over());
    bench.spec.clusters = serde_json::from_value(json!({ "matchLabels": { "a b": "c" } })).unwrap();
    bench.roll_back(Some("1"));
    let request = bench.requests.remove(&3).unwrap();
    bench.requests.insert(2, request);
    assert_eq!(bench.run_for(120), Phase::RolledBack);
    assert_eq!(bench.values(), "1 1 1 1");
}

#[test]
fn a_rollback_to_a_release_that_was_never_verified_is_refused() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.release_all(&["1", "2-bad-prod"]);
    bench.roll_back(Some("2-bad-prod"));
    assert_eq!(bench.run_for(60), Phase::RolledBack);
    assert_eq!(bench.values(), "1 1 1");
    assert_eq!(bench.run().number, 2);
    let inputs = bench.inputs();
    assert_eq!(holds(&bench.record, &inputs)[0].reason, Reason::RollbackRefused);
}

#[test]
fn a_rollback_names_the_clusters_that_it_could_not_revert_or_read_and_lands_when_they_return() {
    let mut bench = awaiting_approval();
    bench.edit("prod-2", "2");
    bench.cluster("prod-2").is_hung = true;
    bench.unregister("canary-1");
    bench.roll_back(None);
    assert_eq!(bench.run_for(120), Phase::RolledBack);
    assert_eq!(bench.values(), "2 1 2");
    bench.assert_message(
        Reason::RolledBack,
        "canary-1 will follow once registered again; prod-2 could not be read back",
    );
    bench.register("canary-9", "canary-1", "another address");
    bench.cluster("prod-2").is_hung = false;
    assert_eq!(bench.run_for(120), Phase::RolledBack);
    assert_eq!(bench.values(), "1 1 1");
    assert_eq!(bench.message, "2 was rolled back, because kim asked for it");
}

#[test]
fn a_revert_that_is_refused_lands_once_it_is_allowed() {
    let mut bench = awaiting_approval();
    bench.cluster("canary-1").is_read_only = true;
    bench.cluster("canary-1").forced = Some(Outcome::refused("it may not patch".into()));
    bench.roll_back(None);
    assert_eq!(bench.run_for(120), Phase::Halted);
    assert_eq!(bench.values(), "2 1 1");
    bench.cluster("canary-1").is_read_only = false;
    bench.cluster("canary-1").forced = None;
    assert_eq!(bench.run_for(60), Phase::RolledBack);
    assert_eq!(bench.values(), "1 1 1");
}

#[test]
fn requests_outlive_their_fleetrun() {
    let mut bench = awaiting_approval();
    bench.approve("prod");
    bench.run_for(60);
    bench.roll_back(None);
    bench.run_for(60);
    bench.requests.clear();
    bench.run_for(1);
    let head = &bench.record.head;
    assert_eq!(
        Vec::from_iter(head.requests.iter().map(|request| request.action.to_string())),
        ["Approve", "Rollback"]
    );
}

#[test]
fn a_rollback_to_a_release_goes_to_the_field_that_it_was_verified_in() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.release_all(&["1", "2"]);
    bench.spec.waves[1].approval = true;
    bench.target().name = "api".into();
    bench.run_until(|bench| bench.run().reason == Reason::ApprovalNeeded);
    bench.roll_back(Some("1"));
    assert_eq!(bench.run_for(120), Phase::RolledBack);
    assert_eq!(bench.values(), "1 1 1");
    assert!(bench.clusters.iter().all(|cluster| cluster.deployments["api"].value == FIRST));

    bench.spec.waves[1].approval = false;
    bench.release_all(&["3"]);
    bench.roll_back(Some("1"));
    assert_eq!(bench.run_for(60), Phase::Succeeded, "1 was never verified in api");
}

#[test]
fn a_rollback_reaches_a_cluster_that_has_the_release_and_that_no_wave_matches_any_more() {
    let mut bench = three_clusters(json!({}), json!({ "selector": { "matchLabels": { "ring": "prod" } } }));
    bench.join("lab-1");
    bench.release_all(&["1", "2"]);
    bench.label("prod-2", "spare");
    bench.roll_back(Some("1"));
    assert_eq!(bench.run_for(120), Phase::RolledBack);
    assert_eq!(bench.values(), "1 1 1 0");
}

#[test]
fn with_a_source_a_rollback_holds_and_takes_a_newcomer_off_a_rejected_release() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.release_all(&["1.0.0", "1.1.0", "1.2.0"]);
    bench.spec.release.version = None;
    bench.offered = Some("1.2.0".into());
    bench.roll_back(Some("1.0.0"));
    bench.run_for(60);
    // The bad tag is deleted from the registry.
    bench.offered = Some("1.1.0".into());
    bench.join("prod-3");
    bench.edit("prod-3", "1.2.0");
    bench.run_for(60);
    assert_eq!(bench.values(), "1.0.0 1.0.0 1.0.0 1.0.0");
}

#[test]
fn a_rejected_release_is_not_put_back_as_what_a_cluster_had_before() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.release_all(&["1", "2"]);
    bench.join("prod-3");
    bench.edit("prod-3", "2");
    bench.run_for(30);
    bench.roll_back(Some("1"));
    bench.run_for(60);
    bench.roll_back(None);
    bench.requests().rollback.as_mut().unwrap().to_original = true;
    assert_eq!(bench.run_for(120), Phase::Halted);
    assert_eq!(bench.values(), "0 0 0 1");
    bench.assert_message(Reason::RollbackFailed, "prod-3 did not recover");
}

#[test]
fn undoing_a_run_of_the_fleets_own_version_keeps_that_version() {
    let mut bench = awaiting_approval();
    bench.release("1");
    bench.run_until(|bench| bench.run().version == "1" && bench.run().reason == Reason::ApprovalNeeded);
    bench.roll_back(None);
    assert_eq!(bench.run_for(120), Phase::RolledBack);
    assert_eq!(bench.values(), "1 1 1");
    assert_eq!(bench.run().number, 3);
    bench.assert_message(Reason::RolledBack, "The fleet keeps 1");
    assert_eq!(bench.record.head.rejected, [""; 0]);
}

#[test]
fn a_rollback_that_comes_too_late_for_its_run_is_made_if_the_release_is_the_same_and_else_reported() {
    let mut bench = awaiting_approval();
    bench.target().container = Some("app".into());
    bench.run_for(5);
    bench.requests.entry(2).or_default().rollback = Some(RollbackRequest::default());
    assert_eq!(bench.run_for(60), Phase::RolledBack);
    assert_eq!(bench.values(), "1 1 1");

    let mut bench = awaiting_approval();
    bench.release("3");
    bench.run_for(5);
    bench.requests.entry(2).or_default().rollback = Some(RollbackRequest::default());
    assert_eq!(bench.run_for(60), Phase::Waiting);
    let inputs = bench.inputs();
    assert!(holds(&bench.record, &inputs)[0].message.starts_with("the rollback of 2 was not made"));
}

#[test]
fn a_new_record_goes_back_to_what_the_clusters_ran_when_it_began() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.release_all(&["1"]);
    bench.release("2");
    bench.restore(Record::default(), BTreeMap::new());
    bench.release_all(&["2"]);
    bench.roll_back(None);
    assert_eq!(bench.run_for(60), Phase::RolledBack);
    assert_eq!(bench.values(), "1 1 1");
}

#[test]
fn a_rollback_names_a_member_that_is_no_longer_selected_and_keeps_the_release() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.release_all(&["1", "2"]);
    let rings = json!({ "matchExpressions": [{ "key": "ring", "operator": "NotIn", "values": ["spare"] }] });
    bench.spec.clusters = serde_json::from_value(rings).unwrap();
    bench.label("prod-2", "spare");
    bench.roll_back(None);
    assert_eq!(bench.run_for(60), Phase::RolledBack);
    assert_eq!(bench.values(), "1 1 2");
    bench.assert_message(Reason::RolledBack, "no longer selects prod-2");
}

#[test]
fn going_forward_again_does_not_reject_the_release_that_is_left() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.release_all(&["1", "2"]);
    for to in ["1", "2"] {
        bench.roll_back(Some(to));
        bench.run_for(60);
    }
    bench.assert_message(Reason::RolledBack, "The fleet was taken from 1 to 2");
    assert_eq!((&*bench.values(), bench.record.head.rejected.len()), ("2 2 2", 0));
}

#[test]
fn a_deleted_target_holds_up_no_rollback_and_is_reverted_if_it_returns() {
    let mut bench = awaiting_approval();
    let web = bench.cluster("canary-1").deployments.remove("web").unwrap();
    bench.roll_back(None);
    assert_eq!(bench.run_for(20), Phase::RolledBack);
    bench.assert_message(Reason::RolledBack, "canary-1 will follow");
    bench.cluster("canary-1").deployments.insert("web".into(), web);
    assert_eq!(bench.run_for(20), Phase::RolledBack);
    assert_eq!(bench.values(), "1 1 1");
}

#[test]
fn a_record_from_before_the_rollback_of_its_run_says_so() {
    let mut bench = awaiting_approval();
    let backup = bench.record.clone();
    assert_rolls_back_to_one(&mut bench);
    bench.restore(backup, BTreeMap::new());
    bench.run_for(30);
    bench.assert_message(Reason::RolledBackBefore, "it may be from an older backup");
    assert_rolls_back_to_one(&mut bench);
}
