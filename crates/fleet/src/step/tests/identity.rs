//! A cluster keeps its entry in the record, whatever its members are called.

use super::*;

#[test]
fn a_member_that_is_registered_again_keeps_its_entry_under_any_name_and_address() {
    for (name, address) in
        [("canary-1", "canary-1"), ("canary-2", "canary-1"), ("canary-1", "b"), ("canary-2", "b")]
    {
        let mut bench = awaiting_approval();
        bench.unregister("canary-1");
        bench.run_for(5);
        // At first it does not say which cluster it is.
        bench.cluster("canary-1").is_hung = true;
        bench.register(name, "canary-1", address);
        bench.run_for(5);
        bench.cluster("canary-1").is_hung = false;
        bench.run_for(5);
        assert_eq!((bench.record.clusters.iter().count(), bench.state(name)), (3, ClusterState::Verified));
        bench.roll_back(None);
        assert_eq!(bench.run_for(60), Phase::RolledBack);
        assert_eq!(bench.values(), "1 1 1");
    }
}

#[test]
fn two_names_for_one_cluster_count_once() {
    for (reads_leases, address) in [(true, "another address"), (false, "canary-1")] {
        let mut bench = three_clusters(json!({}), json!({}));
        bench.reads_leases = reads_leases;
        bench.register("prod-0", "canary-1", address);
        bench.release_all(&["1", "2-bad-prod"]);
        assert_eq!((bench.run().phase, &*bench.values()), (Phase::RolledBack, "1 1 1"));
        assert_eq!(
            (bench.record.clusters.iter().count(), &*bench.entry("canary-1").aliases.concat()),
            (3, "prod-0")
        );

        bench.unregister("canary-1");
        bench.run_for(5);
        assert_eq!(
            bench.entry("prod-0").fields[0].original.as_deref(),
            Some(FIRST),
            "the second name takes over"
        );
    }
}

#[test]
fn two_names_that_cannot_be_told_from_clones_are_still_rolled_back() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.reads_leases = false;
    bench.register("prod-0", "canary-1", "another address");
    bench.release("1-bad-prod");
    assert_eq!(bench.run_for(120), Phase::RolledBack);
    assert_eq!(bench.values(), "0 0 0");
}

#[test]
fn clones_stay_separate_and_each_finds_its_own_entry_after_a_restore() {
    for (reads_leases, shared_address) in [(true, None), (false, None), (true, Some("one proxy"))] {
        let mut bench = three_clusters(json!({}), json!({ "approval": true }));
        bench.reads_leases = reads_leases;
        bench.clusters.iter_mut().for_each(|cluster| cluster.system = "one disk image".into());
        for member in &mut bench.members {
            member.address = shared_address.map_or(member.address.clone(), Into::into);
        }
        bench.edit("prod-1", "0.1");
        bench.edit("prod-2", "0.2");
        bench.run_for(30);
        bench.approve("prod");
        bench.run_until(|bench| bench.values() == "1 1 1");
        bench.members.reverse();
        bench
            .members
            .iter_mut()
            .zip(0..)
            .for_each(|(member, age)| member.created_at += Duration::from_secs(age));
        bench.restore(bench.record.clone(), BTreeMap::new());
        bench.roll_back(None);
        assert_eq!(bench.run_for(60), Phase::RolledBack);
        assert_eq!(bench.values(), "0 0.1 0.2");
    }
}

#[test]
fn a_name_that_is_given_to_another_cluster_inherits_nothing() {
    let mut bench = awaiting_approval();
    bench.clusters.push(Cluster::new("canary-new"));
    bench.members[0].cluster = 3;
    bench.process = Process::default();
    bench.roll_back(None);
    assert_eq!(bench.run_for(60), Phase::Succeeded);
    assert_eq!(bench.cluster("canary-new").value(), "1");
    assert!(bench.writes.iter().all(|write| write.cluster != 3 || write.task.goal == Goal::Release));
    assert!(
        bench.record.clusters.iter().any(|cluster| cluster.has_left() && cluster.pending_revert().is_some())
    );
}

#[test]
fn a_cluster_without_a_member_is_remembered_for_thirty_days() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.release_all(&["1"]);
    bench.unregister("prod-2");
    let mut entries_after = |days: u64| {
        bench.now += Duration::from_secs(days * 24 * 3600);
        bench.run_for(1);
        bench.record.clusters.iter().count()
    };
    assert_eq!([entries_after(0), entries_after(29), entries_after(1)], [3, 3, 2]);
}

#[test]
fn a_clone_that_is_not_selected_does_not_take_over_the_entry_of_a_member_that_was_removed() {
    let mut bench = awaiting_approval();
    let rings =
        json!({ "matchExpressions": [{ "key": "ring", "operator": "NotIn", "values": ["staging"] }] });
    bench.spec.clusters = serde_json::from_value(rings).unwrap();
    bench.join("staging-1");
    bench.cluster("staging-1").system = "canary-1".into();
    bench.unregister("canary-1");
    bench.roll_back(None);
    bench.run_for(60);
    bench.register("canary-2", "canary-1", "another address");
    bench.run_for(60);
    assert_eq!(bench.values(), "1 1 1 0");
}

#[test]
fn a_second_name_stays_one_while_the_first_is_silent_or_has_not_seen_a_restart() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.register("prod-0", "canary-1", "another address");
    bench.release_all(&["1"]);
    let first = bench.members[0].object.uid.clone();
    let second = bench.members[3].object.uid.clone();
    let entries = |bench: &mut Bench, silent: Option<&String>| {
        let mut inputs = bench.inputs();
        silent.inspect(|uid| inputs.members.get_mut(*uid).unwrap().identity = None);
        let mut clusters = bench.record.clusters.clone();
        register::update(&mut clusters, &inputs);
        clusters.iter().count()
    };
    assert_eq!(entries(&mut bench, Some(&first)), 3);

    bench.cluster("canary-1").restarts += 1;
    bench.process.identities.remove(&second);
    assert_eq!(entries(&mut bench, None), 3);
    bench.now += Duration::from_secs(120);
    assert_eq!(entries(&mut bench, None), 4, "by now it is a clone");
}
