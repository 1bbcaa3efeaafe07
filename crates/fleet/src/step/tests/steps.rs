//! Steps: a canary gets each weight in turn, and nothing of it is left however the run goes.

use super::{gateway::CANARY, *};
use crate::target::Part;

const BAKE: u32 = 10;

/// One cluster, whose wave has the weights 5 and 25.
fn stepped(mut spec: Value) -> Bench {
    let steps = [5, 25].map(|weight| json!({ "weight": weight, "bake": format!("{BAKE}s") }));
    spec["waves"] = json!([{ "name": "all", "steps": steps }]);
    spec["traffic"] = json!({ "httpRoute": "web", "settle": "2s" });
    Bench::new(&["prod-1"], spec)
}

impl Bench {
    fn weight(&self) -> u64 {
        self.clusters[0].gateway.weight()
    }

    fn served(&self, release: &str, weight: u64) -> u32 {
        self.clusters[0].gateway.served.get(&(release.into(), weight)).copied().unwrap_or(0)
    }

    /// As [`run_until`](Self::run_until), and checks that no request is dropped meanwhile.
    fn run_safely_until(&mut self, predicate: impl Fn(&Self) -> bool) -> u64 {
        self.run_until(|bench| {
            assert!(!bench.clusters[0].drops_requests(bench.now), "{}", bench.message);
            predicate(bench)
        })
    }

    /// Checks the phase and the cluster at the very second at which the run ends.
    #[track_caller]
    fn assert_ends_clean(&mut self, phase: Phase, value: &str) {
        self.run_safely_until(|bench| bench.run().phase.is_over());
        assert_eq!((self.run().phase, &*self.values()), (phase, value), "{}", self.message);
        assert!(self.clusters[0].gateway.is_unchanged() && !may_have_canaries(&self.record));
    }

    fn is_baking(&self) -> bool {
        self.message.contains("it has baked for 3s")
    }
}

#[test]
fn each_weight_is_baked_before_the_deployment_is_written_and_the_route_ends_as_it_began() {
    let mut bench = stepped(json!({}));
    bench.run_safely_until(|bench| bench.is_baking());
    bench.assert_message(Reason::Updating, "step 1 of 2, at 5%: it has baked for 3s of 10s");
    bench.run_safely_until(|bench| bench.values() == "1");
    assert!(bench.served("1", 5) >= BAKE && bench.served("1", 25) >= BAKE && bench.weight() == 25);
    bench.assert_ends_clean(Phase::Succeeded, "1");
}

#[test]
fn a_release_that_crashes_never_gets_a_weight() {
    let mut bench = stepped(json!({ "release": { "version": "1-bad-all" } }));
    bench.assert_ends_clean(Phase::RolledBack, "0");
    bench.assert_message(Reason::RolledBack, "the canary of Deployment web: container app");
    assert!(bench.writes.is_empty() && bench.served("1-bad-all", 5) == 0);
    assert_eq!(bench.record.report().unwrap().clusters[0].state, ClusterState::Unchanged);
}

#[test]
fn the_pass_that_finds_a_failure_takes_the_weight_away_whatever_the_hub_does() {
    for (on_failure, phase) in [("RollbackAll", Phase::RolledBack), ("Halt", Phase::Halted)] {
        let mut bench = stepped(json!({ "onFailure": on_failure }));
        bench.run_safely_until(|bench| bench.weight() == 25 && bench.is_baking());
        bench.clusters[0].checks = Some(Verdict::CheckFailed("errors".into()));
        bench.now += Duration::from_secs(1);
        bench.read(0);
        assert_eq!(bench.weight(), 0);
        bench.run_safely_until(|bench| bench.clusters[0].gateway.is_unchanged());
        assert_eq!(bench.run_for(5), phase);
        assert_eq!(bench.values(), "0");
    }
}

#[test]
fn a_release_that_fails_after_its_steps_goes_back_without_its_canary() {
    let mut bench = stepped(json!({}));
    bench.clusters[0].web().crashes_with = Some("1".into());
    bench.assert_ends_clean(Phase::RolledBack, "0");
    assert_eq!(bench.writes.len(), 2);
}

#[test]
fn a_crash_at_any_second_drops_no_request_and_shortens_no_bake() {
    for is_rolled_back in [false, true] {
        for second in 1..70 {
            let mut bench = stepped(json!({}));
            for _ in 0..second {
                bench.run_safely_until(|_| true);
                if is_rolled_back && bench.weight() == 25 && bench.run().rollback.is_none() {
                    bench.roll_back(None);
                }
            }
            bench.process = Process::default();
            if bench.run().rollback.is_some() || bench.requests().rollback.is_some() {
                bench.assert_ends_clean(Phase::RolledBack, "0");
            } else {
                bench.assert_ends_clean(Phase::Succeeded, "1");
                assert!(bench.served("1", 5) >= BAKE && bench.served("1", 25) >= BAKE, "at {second}");
            }
        }
    }
}

#[test]
fn a_release_that_supersedes_another_inherits_neither_its_weight_nor_its_bake() {
    let mut bench = stepped(json!({}));
    bench.run_safely_until(|bench| bench.weight() == 25 && bench.is_baking());
    bench.release("2");
    bench.run_safely_until(|bench| bench.clusters[0].gateway.is_unchanged());
    bench.run_safely_until(|bench| bench.weight() > 0);
    assert_eq!(bench.weight(), 5);
    bench.assert_ends_clean(Phase::Succeeded, "2");
    assert!(bench.served("2", 5) >= BAKE && bench.writes.len() == 1);
}

#[test]
fn a_route_that_keeps_being_reset_earns_no_bake_and_the_message_names_the_manager() {
    let mut bench = stepped(json!({}));
    bench.run_safely_until(|bench| bench.is_baking());
    for _ in 0..100 {
        let now = bench.now;
        bench.clusters[0].gateway.reset_route(now);
        bench.run_for(1);
    }
    bench.assert_message(Reason::Unverified, "flux has reset the weights in HTTPRoute web");
    assert!(
        bench.entry("prod-1").progress.baked_seconds < 5 && bench.entry("prod-1").progress.step == Some(0)
    );
    bench.assert_ends_clean(Phase::Succeeded, "1");
    assert!(bench.served("1", 5) >= BAKE);
}

#[test]
fn when_the_deployment_itself_rolls_out_its_service_gets_the_traffic_back_until_it_has() {
    let mut bench = stepped(json!({}));
    bench.run_safely_until(|bench| bench.is_baking());
    bench.edit("prod-1", "0.1");
    bench.run_for(1);
    assert_eq!(bench.weight(), 0);
    bench.run_for(1);
    bench.assert_ends_clean(Phase::Succeeded, "1");
    assert!(bench.served("1", 5) >= BAKE);
}

#[test]
fn a_canary_that_someone_deletes_loses_its_weight_and_is_built_again() {
    for part in [Part::Deployment, Part::Service] {
        let mut bench = stepped(json!({}));
        bench.run_safely_until(|bench| bench.is_baking());
        bench.clusters[0].gateway.delete(part, CANARY);
        bench.run_for(1);
        assert_eq!(bench.weight(), 0);
        bench.run_for(1);
        bench.assert_ends_clean(Phase::Succeeded, "1");
    }
}

#[test]
fn without_evidence_the_weight_stays_where_it_is_and_the_steps_go_on_once_there_is_some() {
    let mut bench = stepped(json!({}));
    bench.clusters[0].checks = Some(Verdict::NoData("too few requests".into()));
    assert_eq!(bench.run_for(200), Phase::Waiting);
    assert_eq!(bench.weight(), 5);
    assert_eq!(bench.state("prod-1"), ClusterState::Unverified);
    bench.clusters[0].checks = None;
    bench.assert_ends_clean(Phase::Succeeded, "1");
}

#[test]
fn a_pause_keeps_the_weight_and_a_failure_in_it_still_takes_it_away() {
    let mut bench = stepped(json!({}));
    bench.run_safely_until(|bench| bench.is_baking());
    bench.spec.paused = true;
    assert_eq!(bench.run_for(200), Phase::Waiting);
    assert_eq!(bench.weight(), 5);
    bench.clusters[0].checks = Some(Verdict::CheckFailed("errors".into()));
    bench.assert_ends_clean(Phase::RolledBack, "0");
}

#[test]
fn a_gateway_that_says_nothing_gets_no_weight_and_one_that_rejects_it_gets_its_route_back() {
    let mut bench = stepped(json!({}));
    bench.run_safely_until(|bench| bench.clusters[0].gateway.has_canary());
    bench.clusters[0].gateway.stall();
    bench.run_for(200);
    bench.assert_message(
        Reason::Unverified,
        "the gateway gateway has not reported on the change of HTTPRoute web",
    );
    assert!(bench.clusters[0].gateway.canary.is_none());

    bench.clusters[0].gateway.stalled_at = None;
    bench.clusters[0].gateway.rejects_weights = true;
    bench.run_safely_until(|bench| bench.clusters[0].gateway.is_unchanged());
    bench.run_for(30);
    bench
        .assert_message(Reason::Refused, "a gateway rejected the weights in HTTPRoute web (UnsupportedValue");
    assert!(bench.clusters[0].gateway.is_unchanged() && bench.values() == "0");
}

#[test]
fn a_canary_that_the_record_has_lost_is_found_and_removed() {
    let mut bench = stepped(json!({ "release": { "version": "0" } }));
    bench.release_all(&["0"]);
    let backup = bench.record.clone();
    bench.release("1");
    bench.run_safely_until(|bench| bench.is_baking());
    bench.release("0");
    bench.restore(backup, BTreeMap::new());
    bench.run_safely_until(|bench| bench.clusters[0].gateway.is_unchanged());
    assert_eq!(bench.values(), "0");
}

#[test]
fn a_cluster_that_is_skipped_in_a_step_loses_its_canary() {
    let waves = json!([{ "name": "all", "maxParallel": 2, "steps": [{ "weight": 5, "bake": "30s" }] }]);
    let spec = json!({ "waves": waves, "traffic": { "httpRoute": "web", "settle": "2s" } });
    let mut bench = Bench::new(&["prod-1", "prod-2"], spec);
    bench.run_safely_until(|bench| bench.is_baking());
    bench.skip("prod-1");
    bench.run_safely_until(|bench| bench.clusters[0].gateway.is_unchanged());
    assert_eq!((&*bench.values(), bench.clusters[1].gateway.weight()), ("0 0", 5));
}

#[test]
fn an_expedite_lifts_the_bakes_or_the_steps_and_a_service_that_is_down_has_none() {
    let mut bench = stepped(json!({}));
    bench.run_safely_until(|bench| bench.weight() == 5);
    bench.expedite("1", &[Wait::Bakes]);
    bench.assert_ends_clean(Phase::Succeeded, "1");
    assert!((1..BAKE).contains(&bench.served("1", 25)));

    bench.release("2");
    bench.run_safely_until(|bench| bench.weight() == 5);
    bench.expedite("2", &[Wait::Steps]);
    bench.assert_ends_clean(Phase::Succeeded, "2");
    assert_eq!(bench.served("2", 25), 0);

    bench.edit("prod-1", "2-bad-all");
    bench.release("3");
    bench.run_safely_until(|bench| bench.values() == "3");
    assert_eq!(bench.served("3", 0), 0);
}

#[test]
fn without_a_route_the_canary_runs_beside_the_pods_and_the_route_is_left_alone() {
    let mut bench = Bench::new(
        &["prod-1"],
        json!({ "waves": [{ "name": "all", "steps": [{ "weight": 50, "bake": "10s" }] }] }),
    );
    bench.run_safely_until(|bench| bench.is_baking());
    assert_eq!((bench.clusters[0].endpoints("web", bench.now).len(), bench.weight()), (2, 0));
    bench.assert_ends_clean(Phase::Succeeded, "1");
    assert!(bench.served("1", 0) >= BAKE);
}

#[test]
fn a_canary_that_is_deleted_in_a_pause_loses_its_weight_and_stays_away() {
    let mut bench = stepped(json!({}));
    bench.run_safely_until(|bench| bench.is_baking());
    bench.spec.paused = true;
    bench.run_for(2);
    bench.clusters[0].gateway.delete(Part::Deployment, CANARY);
    bench.run_for(1);
    assert_eq!(bench.weight(), 0);
    bench.run_for(30);
    assert!(bench.clusters[0].gateway.is_unchanged());
}

#[test]
fn a_canary_is_judged_in_a_pause_also_after_a_restart() {
    let mut bench = stepped(json!({}));
    bench.run_safely_until(|bench| bench.entry("prod-1").progress.step == Some(1));
    let weight = bench.weight();
    bench.spec.paused = true;
    bench.process = Process::default();
    assert_eq!(bench.run_for(20), Phase::Waiting);
    assert_eq!(bench.weight(), weight);
    bench.clusters[0].checks = Some(Verdict::CheckFailed("errors".into()));
    bench.assert_ends_clean(Phase::RolledBack, "0");
}

#[test]
fn a_failure_that_is_found_while_the_hub_ends_the_last_step_keeps_the_deployment_from_being_written() {
    let mut bench = Bench::new(
        &["prod-1"],
        json!({ "waves": [{ "name": "all", "steps": [{ "weight": 50, "bake": "10s" }] }] }),
    );
    bench.run_safely_until(|bench| bench.is_baking());
    bench.clusters[0].checks = Some(Verdict::CheckFailed("errors".into()));
    bench.now += Duration::from_secs(1);
    bench.read(0);
    bench.record.clusters.iter_mut().for_each(|cluster| cluster.progress.step = Some(1));
    let inputs = bench.inputs();
    bench.dispatch_tasks(&bench.record.clone(), &inputs);
    bench.read(0);
    bench.assert_ends_clean(Phase::RolledBack, "0");
    assert!(bench.writes.is_empty());
}

#[test]
fn a_removal_that_takes_longer_than_the_timeout_fails_no_rollback_and_one_that_is_stuck_drops_no_revert() {
    let mut bench = stepped(json!({ "timeout": "20s" }));
    bench.spec.traffic.as_mut().unwrap().settle = Some(fairlead_api::fleet::Span("30s".into()));
    bench.run_safely_until(|bench| bench.is_baking());
    bench.roll_back(None);
    bench.assert_ends_clean(Phase::RolledBack, "0");

    let mut bench = stepped(json!({}));
    bench.release_all(&["1", "2"]);
    bench.release("3");
    bench.run_safely_until(|bench| bench.is_baking());
    bench.clusters[0].gateway.stall();
    bench.roll_back(Some("1"));
    bench.run_safely_until(|bench| bench.run().phase == Phase::Halted);
    bench.assert_message(
        Reason::RollbackFailed,
        "its canary is still there: the gateway gateway has not reported",
    );
    assert_eq!(bench.run_for(200), Phase::Halted);
    assert_eq!(bench.values(), "2");
    bench.clusters[0].gateway.stalled_at = None;
    bench.run_safely_until(|bench| bench.run().phase == Phase::RolledBack);
    assert!(bench.values() == "1" && bench.clusters[0].gateway.is_unchanged());
}

#[test]
fn steps_that_are_added_as_a_pause_is_lifted_are_not_skipped() {
    let mut bench = stepped(json!({}));
    let with_steps = bench.spec.clone();
    bench.spec.waves[0].steps.clear();
    bench.spec.traffic = None;
    bench.settle();
    bench.spec.paused = true;
    bench.run_for(5);
    bench.spec = with_steps;
    bench.assert_ends_clean(Phase::Succeeded, "1");
    assert!(bench.served("1", 5) >= BAKE);
}

#[test]
fn a_check_in_doubt_holds_the_other_clusters_and_fails_nothing() {
    let mut bench = Bench::new(&["prod-1", "prod-2", "prod-3"], json!({}));
    bench.run_until(|bench| bench.writes.len() == 2);
    let first = bench.writes[0].cluster;
    bench.clusters[first].checks = Some(Verdict::CheckInDoubt("errors".into()));
    bench.process.due.clear();
    assert_eq!(bench.run_for(300), Phase::Waiting);
    assert_eq!(bench.writes.len(), 2);
}

#[test]
fn steps_that_cannot_work_hold_the_run_before_anything_is_made() {
    let weights = |weights: &[u8]| json!([{ "name": "all", "steps": Vec::from_iter(weights.iter().map(|weight| json!({ "weight": weight }))) }]);
    let route = |name: &str| json!({ "httpRoute": name });
    for (spec, expected) in [
        (json!({ "traffic": route("web") }), "no wave has steps"),
        (json!({ "waves": weights(&[25, 5]) }), "less weight than the one before"),
        (json!({ "waves": weights(&[90]) }), "would take too many Pods"),
        (
            json!({ "waves": weights(&[5]), "target": { "kind": "StatefulSet", "name": "web" } }),
            "make that a Deployment",
        ),
        (json!({ "waves": weights(&[5]), "traffic": route("wbe") }), "HTTPRoute shop/wbe does not exist"),
        (
            json!({ "waves": weights(&[5]), "traffic": { "httpRoute": "web", "service": "api" } }),
            "has no backend api",
        ),
    ] {
        let mut bench = Bench::new(&["prod-1"], spec);
        bench.settle_and_wait();
        let problem = bench.inputs().rules.problem.unwrap_or(bench.message.clone());
        assert!(problem.contains(expected), "{problem}");
        assert!(bench.clusters[0].gateway.is_unchanged() && bench.values() == "0");
    }
}

impl Bench {
    /// A spec that is invalid has no run to ask for its phase.
    fn settle_and_wait(&mut self) {
        self.settle();
        if self.record.head.run.is_some() {
            self.run_for(20);
        }
    }
}
