//! Which clusters are polled, and that resting hides nothing from a decision.

use fairlead_api::fleet::ClusterHealth;

use super::*;

fn polled(bench: &mut Bench) -> String {
    let inputs = bench.inputs();
    let tasks = tasks(&bench.record, &inputs, None);
    Vec::from_iter(tasks.iter().filter(|task| !task.may_rest).map(|task| &*task.member.name)).join(" ")
}

#[test]
fn a_run_that_waits_between_waves_polls_nothing_and_needs_no_step() {
    let mut bench = awaiting_approval();
    bench.run_for(5);
    let inputs = bench.inputs();
    assert_eq!((&*polled(&mut bench), has_running_timer(&bench.record, &inputs)), ("", false));
}

#[test]
fn a_wave_polls_the_cluster_being_updated_and_the_next_and_then_those_that_bake() {
    let names = ["canary-1", "prod-1", "prod-2", "prod-3", "prod-4"];
    let mut bench = Bench::new(&names, two_waves(json!({}), json!({ "bake": "30s" })));
    bench.run_until(|bench| bench.state("prod-2") == ClusterState::Updating);
    assert_eq!(polled(&mut bench), "prod-2 prod-3");
    bench.run_until(|bench| bench.state("prod-4") == ClusterState::Verified);
    assert_eq!(polled(&mut bench), "prod-1 prod-2 prod-3 prod-4");
}

#[test]
fn no_wave_passes_on_what_a_resting_cluster_showed_earlier() {
    let mut bench = awaiting_approval();
    bench.run_for(5);
    // No watch shows a hang.
    bench.cluster("canary-1").is_hung = true;
    bench.approve("prod");
    bench.run_until(|bench| bench.state("prod-2") == ClusterState::Verified);
    assert_eq!(bench.run_for(20), Phase::Progressing);
    bench.assert_message(Reason::Baking, "waits for canary-1");
    bench.cluster("canary-1").is_hung = false;
    assert_eq!(bench.run_for(5), Phase::Succeeded);
}

#[test]
fn a_cluster_is_not_called_unreachable_while_the_operator_has_yet_to_get_to_it() {
    for (is_backlogged, health) in [(true, ClusterHealth::Healthy), (false, ClusterHealth::Unreachable)] {
        let mut bench = three_clusters(json!({}), json!({}));
        bench.release_all(&["1"]);
        bench.process = Process::default();
        for _ in 0..60 {
            bench.now += Duration::from_secs(1);
            let inputs = Inputs { is_backlogged, ..bench.inputs() };
            let writes = step(&bench.record, &inputs, &mut bench.process.timers).writes;
            writes.into_iter().for_each(|write| bench.record.apply(write));
        }
        assert_eq!(bench.entry("prod-1").health, health);
    }
}

#[test]
fn a_cluster_behind_one_that_hangs_is_read_again_and_then_begins() {
    let names = ["canary-1", "prod-1", "prod-2", "prod-3", "prod-4"];
    let mut bench = Bench::new(&names, two_waves(json!({}), json!({})));
    bench.run_until(|bench| bench.state("prod-1") == ClusterState::Updating);
    bench.cluster("prod-2").is_hung = true;
    let seconds = bench.run_until(|bench| bench.state("prod-4") == ClusterState::Verified);
    assert!(seconds < 120 && bench.state("prod-3") == ClusterState::Verified, "{seconds}");
}

#[test]
fn a_rollback_does_not_end_while_the_operator_has_yet_to_read_a_cluster_back() {
    let mut bench = awaiting_approval();
    bench.cluster("prod-2").is_hung = true;
    bench.roll_back(None);
    for _ in 0..50 {
        bench.now += Duration::from_secs(1);
        let inputs = Inputs { is_backlogged: true, ..bench.inputs() };
        let writes = step(&bench.record, &inputs, &mut bench.process.timers).writes;
        writes.into_iter().for_each(|write| bench.record.apply(write));
        bench.dispatch_tasks(&bench.record.clone(), &inputs);
        (0..3).for_each(|member| _ = bench.read(member));
    }
    assert_eq!((bench.run().phase, &*bench.values()), (Phase::RollingBack, "1 1 1"));
    assert_eq!(bench.run_for(20), Phase::RolledBack);
}

#[test]
fn a_bake_advances_although_every_poll_waits_long_for_its_turn() {
    let mut bench = three_clusters(json!({ "bake": "100s" }), json!({}));
    bench.queue_wait = Duration::from_secs(8);
    let seconds = bench.run_until(|bench| bench.run().phase == Phase::Succeeded);
    assert!((100..400).contains(&seconds), "{seconds}");
}
