//! A member whose replica is lost.

use super::*;

/// Longer than the timeout of the waves.
const TAKEOVER_SECONDS: u64 = 90;

#[test]
fn a_cluster_between_replicas_is_neither_verified_nor_given_up_on() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.run_until(|bench| bench.written(0) == "canary-1");
    bench.lose_replica(0);
    bench.run_for(TAKEOVER_SECONDS);
    assert_eq!(bench.state("canary-1"), ClusterState::Updating);
    bench.process.moving.clear();
    bench.run_until(|bench| bench.run().phase == Phase::Succeeded);
    assert_eq!(bench.written(0), "canary-1 prod-1 prod-2");
}

#[test]
fn no_cluster_begins_on_what_a_lost_replica_had_seen() {
    let mut bench = awaiting_approval();
    bench.lose_replica(0);
    bench.approve("prod");
    assert_eq!(bench.run_for(TAKEOVER_SECONDS), Phase::Progressing);
    bench.assert_message(Reason::Updating, "waits for canary-1");
    assert_eq!(bench.values(), "2 1 1");
    bench.process.moving.clear();
    bench.run_until(|bench| bench.run().phase == Phase::Succeeded);
}

#[test]
fn a_rollback_does_not_end_before_a_cluster_between_replicas_is_reverted() {
    let mut bench = awaiting_approval();
    bench.lose_replica(0);
    bench.roll_back(None);
    assert_eq!(bench.run_for(TAKEOVER_SECONDS), Phase::RollingBack);
    bench.process.moving.clear();
    bench.run_until(|bench| bench.run().phase == Phase::RolledBack);
    assert_eq!(bench.values(), "1 1 1");
    assert_eq!(bench.state("canary-1"), ClusterState::Reverted);
}
