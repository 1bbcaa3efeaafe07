//! The events that the record keeps for Notifiers.

use super::*;

/// The events after the first `known`, each with its run and its wave.
fn events(bench: &Bench, known: usize) -> String {
    let all = &bench.record.head.transitions;
    assert!(all.iter().map(|one| one.number).eq(1..=all.len() as i64), "{all:?}");
    let describe = |one: &fairlead_api::fleet::Transition| {
        format!("{} {} {}", one.run, one.event.as_str(), one.wave.as_deref().unwrap_or_default())
    };
    Vec::from_iter(all[known..].iter().map(|one| describe(one).trim_end().to_owned())).join(", ")
}

fn released() -> (Bench, usize) {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.release_all(&["1"]);
    let known = bench.record.head.transitions.len();
    (bench, known)
}

#[test]
fn a_release_and_a_persons_rollback_have_each_event_once_and_in_order_across_restarts() {
    let mut bench = awaiting_approval();
    bench.process = Process::default();
    bench.run_for(30);
    bench.approve("prod");
    bench.run_for(60);
    bench.roll_back(None);
    bench.run_for(60);
    bench.process = Process::default();
    bench.run_for(30);
    let expected = "2 started, 2 wave-passed canary, 2 approval-needed prod, 2 wave-passed prod, 2 succeeded, \
        3 rolled-back";
    assert_eq!(events(&bench, 4), expected);
    assert!(bench.record.head.image.is_some());
}

#[test]
fn an_approval_is_asked_for_only_once_its_wave_is_next() {
    let mut bench = three_clusters(json!({ "approval": true, "bake": "1h" }), json!({ "approval": true }));
    bench.release("1");
    bench.run_for(10);
    bench.approve("canary");
    bench.run_for(120);
    assert_eq!(events(&bench, 0), "1 started, 1 approval-needed canary");
}

#[test]
fn a_failure_in_many_clusters_is_one_event_that_says_where() {
    let names: Vec<_> = (0..60).map(|number| format!("edge-{number:02}")).collect();
    let waves = json!({ "waves": [{ "name": "all", "maxParallel": "100%" }] });
    let mut bench = Bench::new(&Vec::from_iter(names.iter().map(String::as_str)), waves);
    bench.release("1-bad-all");
    bench.run_until(|bench| bench.record.head.run.as_ref().is_some_and(|run| run.phase == Phase::RolledBack));
    bench.run_for(5);
    assert_eq!(events(&bench, 0), "1 started, 1 failed, 1 rolled-back");
    let message = &bench.record.head.transitions[1].message;
    assert!(message.contains("it failed in edge-00, edge-01") && message.contains(" more: "), "{message}");
}

#[test]
fn drift_is_told_each_time_and_failing_pods_again_only_after_they_had_recovered() {
    let (mut bench, known) = released();
    for (value, seconds) in
        [("9-bad-all", 120), ("1", 120), ("9-bad-all", 120), ("1", 900), ("9-bad-all", 120)]
    {
        bench.edit("prod-1", value);
        bench.run_for(seconds);
    }
    assert_eq!(events(&bench, known), "1 drifted, 1 unhealthy, 1 drifted, 1 drifted, 1 unhealthy");
}

#[test]
fn a_cluster_that_catches_up_is_no_event_and_a_missing_target_is_one() {
    let (mut bench, known) = released();
    bench.join("prod-3");
    bench.run_for(120);
    assert_eq!((&*bench.values(), &*events(&bench, known)), ("1 1 1 1", ""));
    bench.release("2");
    bench.run_until(|bench| bench.run().version == "2");
    bench.cluster("prod-3").deployments.remove("web");
    bench.run_until(|bench| bench.run().reason == Reason::TargetMissing);
    bench.run_for(60);
    assert!(
        events(&bench, known).starts_with("3 started, 3 wave-passed canary, 3 stalled"),
        "{}",
        events(&bench, known)
    );
}

#[test]
fn each_gate_that_holds_the_run_is_named() {
    let (mut bench, known) = released();
    let closed = |name: &str| Gate { name: name.into(), is_passing: false, allowed: None };
    bench.release("2");
    for gates in [vec![closed("qa"), closed("review")], vec![closed("review")]] {
        bench.gates = gates;
        bench.run_for(20);
    }
    let gates = bench.record.head.transitions[known..].iter().filter_map(|one| one.gate.as_deref());
    assert_eq!(Vec::from_iter(gates), ["qa", "review"]);
}

#[test]
fn a_jobs_log_is_in_no_event_and_only_a_release_that_was_left_counts_as_rejected() {
    let (mut bench, known) = released();
    let failure =
        format!("the check smoke failed{}postgres://kim:s3cret@db", fairlead_api::text::LOG_FOLLOWS);
    bench.cluster("prod-1").checks = Some(Verdict::CheckFailed(failure));
    bench.release("2");
    bench.run_for(120);
    assert!(bench.run().message.contains("s3cret"), "{}", bench.run().message);
    bench.roll_back(Some("1"));
    bench.run_for(60);
    bench.roll_back(Some("1"));
    bench.run_for(60);
    let all = &bench.record.head.transitions[known..];
    assert!(!json!(all).to_string().contains("s3cret"));
    let rollbacks = Vec::from_iter(all.iter().filter(|one| one.event.as_str() == "rolled-back"));
    assert!(rollbacks[0].message.ends_with("the check smoke failed"), "{}", rollbacks[0].message);
    assert_eq!((&*rollbacks[0].version, rollbacks[0].reason), ("2", Reason::Rejected));
    assert_eq!(rollbacks.last().map(|last| (&*last.version, last.reason)), Some(("1", Reason::RolledBack)));
}
