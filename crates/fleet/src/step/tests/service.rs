//! Several targets, digests, and the Jobs ahead of the write.

use super::*;

const DIGEST: &str = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

fn deployments(names: &[&str]) -> Value {
    names.iter().map(|name| json!({ "kind": "Deployment", "name": name })).collect()
}

/// `web` and `api` in a canary and a production cluster.
fn service(mut spec: Value) -> Bench {
    spec["targets"] = deployments(&["web", "api"]);
    spec["waves"] = two_waves(json!({}), json!({}))["waves"].take();
    Bench::new(&["canary-1", "prod-1"], spec)
}

fn job(name: &str, image: &str, once: bool) -> Value {
    json!({ "name": name, "once": once, "job": { "image": image } })
}

impl Bench {
    /// Each cluster's `web/api`.
    fn pairs(&self) -> String {
        let pair = |cluster: &Cluster| format!("{}/{}", cluster.value(), cluster.deployments["api"].value);
        Vec::from_iter(self.clusters.iter().map(pair)).join(" ")
    }

    fn jobs(&self) -> String {
        let names = |cluster: &Cluster| Vec::from_iter(cluster.jobs.iter().map(|job| &*job.name)).join("+");
        Vec::from_iter(self.clusters.iter().map(names)).join(" ")
    }

    fn set_targets(&mut self, names: &[&str]) {
        self.spec.target = None;
        self.spec.targets = serde_json::from_value(deployments(names)).unwrap();
    }

    fn is_in_sync(&self) -> bool {
        self.record.current().all(|current| !current.is_drifted() && !current.is_behind())
    }
}

#[test]
fn when_one_target_fails_each_goes_back_to_exactly_what_it_had() {
    let mut bench = service(json!({}));
    bench.cluster("canary-1").api().value = "0.9@sha256:old".into();
    bench.cluster("prod-1").api().crashes_with = Some("1".into());
    bench.run_until(|bench| bench.pairs() == "1/1@sha256:a 1/1");
    assert_eq!(bench.run_for(120), Phase::RolledBack);
    assert_eq!(bench.pairs(), "0/0.9@sha256:old 0/0");
    bench.assert_message(Reason::RolledBack, "it failed in prod-1: Deployment api: container app");
    assert!(bench.is_in_sync());
}

#[test]
fn a_rollback_goes_to_one_release_in_all_targets_and_at_last_to_what_each_had_at_first() {
    let mut bench = service(json!({}));
    bench.cluster("prod-1").api().value = "0.9".into();
    bench.release_all(&["1", "2", "3"]);
    bench.roll_back(Some("1"));
    assert_eq!(bench.run_for(60), Phase::RolledBack);
    assert_eq!(bench.pairs(), "1/1 1/1");
    let request = RollbackRequest { request: bench.request(), to: None, to_original: true };
    bench.requests().rollback = Some(request);
    assert_eq!(bench.run_for(60), Phase::RolledBack);
    assert_eq!(bench.pairs(), "0/0 0/0.9");
    assert!(bench.is_in_sync());
}

#[test]
fn a_write_that_was_cut_short_is_completed_in_a_freeze_or_undone_by_a_rollback() {
    for (is_rolled_back, expected) in [(false, "1/1 0/0"), (true, "0/0 0/0")] {
        let mut bench = service(json!({}));
        bench.cluster("canary-1").refuses_api = Some(500);
        bench.run_until(|bench| bench.pairs() == "1/0 0/0");
        bench.process = Process::default();
        bench.cluster("canary-1").refuses_api = None;
        bench.hold = Some(Hold::new(Reason::Frozen, "it is Friday"));
        if is_rolled_back {
            bench.roll_back(None);
        }
        bench.run_for(60);
        assert_eq!(bench.pairs(), expected);
    }
}

#[test]
fn a_target_that_refuses_the_write_fails_the_cluster_and_the_others_go_back() {
    let mut bench = service(json!({}));
    bench.cluster("canary-1").refuses_api = Some(403);
    assert_eq!(bench.run_for(60), Phase::RolledBack);
    assert_eq!(bench.pairs(), "0/0 0/0");
    bench.assert_message(Reason::RolledBack, "Deployment shop/api refused it after others had it");
}

#[test]
fn a_missing_target_keeps_all_from_being_written_unless_it_is_optional() {
    let mut bench = service(json!({}));
    bench.cluster("canary-1").deployments.remove("api");
    assert_eq!(bench.run_for(30), Phase::Waiting);
    assert_eq!(bench.values(), "0 0");
    bench.assert_message(Reason::TargetMissing, "Deployment shop/api does not exist");
    bench.spec.targets[1].optional = true;
    assert_eq!(bench.run_for(60), Phase::Succeeded);
    assert_eq!(bench.values(), "1 1");
    assert_eq!(bench.cluster("prod-1").api().value, "1");
}

#[test]
fn a_target_that_is_deleted_keeps_the_release_in_no_other_and_holds_nothing_once_it_is_dropped() {
    for (is_in_mid_run, to) in [(true, None), (false, None), (false, Some("1"))] {
        let mut bench = service(json!({}));
        bench.release_all(&["1"]);
        bench.spec.waves[1].approval = is_in_mid_run;
        bench.release("2");
        bench.run_for(30);
        bench.cluster("canary-1").deployments.remove("api");
        bench.run_for(5);
        bench.roll_back(to);
        assert_eq!(bench.run_for(60), Phase::RolledBack);
        assert_eq!(bench.values(), "1 1");
        bench.assert_message(Reason::RolledBack, "canary-1 will follow");
        bench.set_targets(&["web"]);
        bench.spec.waves[1].approval = false;
        bench.release("3");
        assert_eq!(bench.run_for(60), Phase::Succeeded);
        assert_eq!(bench.values(), "3 3");
    }
}

#[test]
fn a_target_that_cannot_be_written_or_read_hides_no_failure_and_leaves_no_service_half_new() {
    let mut bench = service(json!({}));
    bench.cluster("canary-1").refuses_api = Some(500);
    bench.run_until(|bench| bench.pairs() == "1/0 0/0");
    assert_eq!(bench.run_for(120), Phase::RolledBack);
    assert_eq!(bench.pairs(), "0/0 0/0");
    bench.assert_message(Reason::RolledBack, "not healthy after 1m: Deployment shop/api refused it");

    let mut bench = service(json!({ "release": { "version": "1-bad-canary" }, "gracePeriod": "10s" }));
    bench.run_until(|bench| bench.values() == "1-bad-canary 0");
    bench.cluster("canary-1").deployments.remove("api");
    bench.run_for(40);
    assert_eq!(bench.values(), "0 0");
}

#[test]
fn a_release_that_was_there_already_keeps_its_digest_through_a_later_rollback() {
    let mut bench = service(json!({ "release": { "version": "0" } }));
    bench.spec.waves[1].approval = true;
    bench.cluster("canary-1").web().value = "0@sha256:a".into();
    bench.run_until(|bench| bench.run().reason == Reason::ApprovalNeeded);
    bench.release("1-bad-canary");
    assert_eq!(bench.run_for(120), Phase::RolledBack);
    assert_eq!(bench.pairs(), "0@sha256:a/0 0/0");
}

#[test]
fn a_record_without_contents_still_leads_back_to_the_original() {
    let mut bench = three_clusters(json!({}), json!({}));
    bench.release_all(&["1"]);
    for field in bench.record.clusters.iter_mut().flat_map(|cluster| &mut cluster.fields) {
        field.original_contents.clear();
    }
    bench.release_all(&["2"]);
    bench.requests().rollback =
        Some(RollbackRequest { request: bench.request(), to: None, to_original: true });
    assert_eq!(bench.run_for(60), Phase::RolledBack);
    assert_eq!(bench.values(), "0 0 0");
}

#[test]
fn optional_excuses_no_misspelt_container() {
    let mut bench = service(json!({}));
    bench.spec.targets[1].optional = true;
    bench.spec.targets[1].container = Some("ap".into());
    assert_eq!(bench.run_for(30), Phase::Waiting);
    assert_eq!(bench.values(), "0 0");
    bench.assert_message(Reason::Refused, "has no container ap, but app (web)");
}

#[test]
fn a_target_that_is_added_or_removed_in_mid_run_is_rolled_back_too() {
    for (before, after) in [(&["web"][..], &["web", "api"][..]), (&["web", "api"], &["web"])] {
        for to in [None, Some("1")] {
            let mut bench = service(json!({}));
            bench.release_all(&["1"]);
            bench.set_targets(before);
            bench.run_for(30);
            bench.spec.waves[1].approval = true;
            bench.release("2");
            bench.run_until(|bench| bench.run().reason == Reason::ApprovalNeeded);
            bench.set_targets(after);
            bench.run_for(30);
            assert_eq!(bench.pairs(), "2/2 1/1");
            bench.roll_back(to);
            bench.run_until(|bench| {
                bench
                    .record
                    .head
                    .transitions
                    .iter()
                    .any(|one| one.event == fairlead_api::fleet::EventType::RolledBack)
            });
            assert_eq!(bench.pairs(), "1/1 1/1", "{after:?} {to:?}");
        }
    }
}

#[test]
fn a_change_of_any_target_or_of_only_its_digest_is_drift() {
    let mut bench = service(json!({ "release": { "version": "1", "pinDigest": true } }));
    bench.release_all(&["1"]);
    for (edit, value) in [("by-hand", "by-hand"), ("1@sha256:b", "1@sha256:b"), ("1", "1@unpinned")] {
        bench.spec.on_drift = fairlead_api::fleet::OnDrift::Report;
        let now = bench.now;
        bench.cluster("prod-1").api().set(edit, "kubectl", now);
        bench.run_for(5);
        let drifted = bench.record.current().find(|current| current.is_drifted());
        assert_eq!(drifted.and_then(|current| current.value()), Some(value));
        bench.spec.on_drift = fairlead_api::fleet::OnDrift::Restore;
        bench.run_for(20);
        assert_eq!(bench.pairs(), "1@sha256:a/1@sha256:a 1@sha256:a/1@sha256:a");
    }
}

#[test]
fn every_cluster_and_every_later_rollback_gets_the_digest_that_the_tag_had_first() {
    let mut bench = service(json!({ "release": { "version": "1", "pinDigest": true } }));
    bench.cluster("prod-1").registry_digest = Some("moved");
    bench.release_all(&["1"]);
    bench.join("prod-2");
    bench.cluster("prod-2").registry_digest = None;
    bench.run_for(30);
    assert_eq!(bench.values(), "1@sha256:a 1@sha256:a 1@sha256:a");
    bench.cluster("canary-1").registry_digest = Some("b");
    bench.release_all(&["2", "3"]);
    bench.roll_back(Some("1"));
    assert_eq!(bench.run_for(60), Phase::RolledBack);
    assert_eq!(bench.values(), "1@sha256:a 1@sha256:a 1@sha256:a");
    assert!(bench.is_in_sync());
}

#[test]
fn clusters_that_resolve_a_moving_tag_at_once_get_one_digest() {
    let spec = json!({ "release": { "version": "1", "pinDigest": true }, "waves": [{ "name": "all", "maxParallel": 2 }] });
    let mut bench = Bench::new(&["a-1", "a-2"], spec);
    bench.cluster("a-2").registry_digest = Some("moved");
    assert_eq!(bench.run_for(60), Phase::Succeeded);
    assert_eq!(bench.clusters[0].value(), bench.clusters[1].value());
}

#[test]
fn a_tag_that_cannot_be_resolved_is_written_nowhere() {
    let mut bench = service(json!({}));
    bench.cluster("canary-1").api().value = "0@sha256:old".into();
    bench.cluster("canary-1").registry_digest = None;
    assert_eq!(bench.run_for(60), Phase::Waiting);
    assert_eq!(bench.pairs(), "0/0@sha256:old 0/0");
    bench.assert_message(Reason::Refused, "the digest of web:1 cannot be found: the registry answered 404");
    bench.cluster("canary-1").registry_digest = Some("a");
    assert_eq!(bench.run_for(120), Phase::Succeeded);
    assert_eq!(bench.pairs(), "1/1@sha256:a 1/1");
}

#[test]
fn a_release_that_names_a_digest_is_another_than_its_tag_with_another_digest() {
    let mut bench = service(json!({}));
    let first = format!("1@{DIGEST}");
    let second = first.replace("0123", "3210");
    bench.release_all(&[&first]);
    bench.cluster("prod-1").api().crashes_with = Some(second.clone());
    bench.release_all(&[&second]);
    assert_eq!(
        (bench.run().phase, bench.pairs()),
        (Phase::RolledBack, format!("{first}/{first} {first}/{first}"))
    );
    assert!(bench.is_in_sync());
}

#[test]
fn jobs_run_in_order_ahead_of_the_write_once_each_through_crashes_and_never_in_a_rollback() {
    let mut bench = service(json!({ "before": [job("shared", "a", true), job("local", "a", false)] }));
    while bench.run_for(2) != Phase::Succeeded {
        for cluster in bench.clusters.iter().filter(|cluster| cluster.value() == "1") {
            let finished = cluster.jobs.last().unwrap().since.as_second() + cluster::JOB_SECONDS;
            assert!(finished <= cluster.deployments["web"].since.as_second());
        }
        if bench.clusters.iter().all(|cluster| cluster.value() == FIRST) {
            bench.process = Process::default();
        }
    }
    assert_eq!(bench.jobs(), "shared+local local");
    bench.join("canary-2");
    bench.run_for(60);
    bench.roll_back(None);
    assert_eq!(bench.run_for(60), Phase::RolledBack);
    assert_eq!(bench.values(), "0 0 0");
    assert_eq!(bench.jobs(), "shared+local local local");
}

#[test]
fn a_job_that_fails_or_is_deleted_fails_the_cluster_with_nothing_changed() {
    for (image, cause) in
        [("a-bad-canary", "the Job migrate failed with exit code 1"), ("a", "is not run twice")]
    {
        let mut bench = service(json!({ "before": [job("migrate", image, false)] }));
        bench.run_until(|bench| bench.jobs().starts_with("migrate"));
        bench.cluster("canary-1").jobs[0].is_deleted = image == "a";
        bench.process = Process::default();
        let before = bench.clusters[0].watched_state(bench.now);
        assert_eq!(bench.run_for(60), Phase::RolledBack);
        assert_eq!(bench.jobs(), "migrate ");
        bench.assert_message(Reason::RolledBack, cause);
        assert_eq!(bench.clusters[0].watched_state(bench.now), before);
    }
}

#[test]
fn no_cluster_begins_until_a_job_that_runs_once_has_succeeded() {
    let waves = json!([{ "name": "all", "maxParallel": 3, "maxFailed": 2, "maxUnverified": 2 }]);
    let spec = |image| json!({ "waves": waves, "before": [job("shared", image, true)] });
    let mut bench = Bench::new(&["a-1", "a-2", "a-3"], spec("a-bad-all"));
    assert_eq!(bench.run_for(60), Phase::RolledBack);
    assert_eq!(bench.values(), "0 0 0");
    assert_eq!(bench.jobs().trim(), "shared");

    let mut bench = Bench::new(&["a-1", "a-2", "a-3"], spec("a"));
    bench.run_until(|bench| bench.jobs().contains("shared"));
    let first = bench.clusters.iter().position(|cluster| !cluster.jobs.is_empty()).unwrap();
    bench.clusters[first].is_hung = true;
    assert_eq!(bench.run_for(200), Phase::Waiting);
    assert_eq!(bench.values(), "0 0 0");
    bench.assert_message(Reason::FirstClusterLost, "the Job shared runs only in");
    bench.clusters[first].is_hung = false;
    assert_eq!(bench.run_for(60), Phase::Succeeded);
    assert_eq!(bench.values(), "1 1 1");
    assert_eq!(bench.jobs().trim(), "shared");
}

#[test]
fn a_run_that_supersedes_another_in_its_shared_job_has_the_same_first_cluster() {
    let waves = json!([{ "name": "all", "maxParallel": 2 }]);
    let mut bench =
        Bench::new(&["a-1", "a-2"], json!({ "waves": waves, "before": [job("shared", "a", true)] }));
    bench.cluster("a-1").is_hung = true;
    bench.run_until(|bench| bench.jobs() == " shared");
    bench.cluster("a-1").is_hung = false;
    bench.release("2");
    assert_eq!(bench.run_for(60), Phase::Succeeded);
    assert_eq!(bench.jobs(), " shared+shared");
}

#[test]
fn a_rollback_takes_no_cluster_forward_past_its_job() {
    let waves = json!([{ "name": "all", "maxFailed": 1 }]);
    let mut bench =
        Bench::new(&["a-1", "b-1"], json!({ "waves": waves, "before": [job("migrate", "a-bad-b", false)] }));
    assert_eq!(bench.run_for(60), Phase::Partial);
    assert_eq!(bench.values(), "1 0");
    bench.roll_back(Some("1"));
    bench.run_for(60);
    assert_eq!(bench.values(), "1 0");
}

#[test]
fn a_lost_record_skips_no_job_and_leaves_no_target_out_of_a_rollback() {
    let mut bench = service(json!({ "before": [job("migrate", "a", false)] }));
    bench.spec.waves[1].approval = true;
    bench.run_until(|bench| bench.run().reason == Reason::ApprovalNeeded);
    let mut run = fairlead_api::fleet::FleetRun::new("web-1", FleetRunSpec::default());
    run.status = bench.record.report();
    let mut record =
        crate::record::import(&Default::default(), None, &[(1, run)].into(), Clusters::default());
    crate::record::add_spec(&mut record, &fairlead_api::fleet::FleetRollout::new("web", bench.spec.clone()));
    bench.restore(record, BTreeMap::new());
    bench.run_for(30);
    bench.approve("prod");
    bench.run_until(|bench| bench.pairs() == "1/1 1/1");
    assert_eq!(bench.jobs(), "migrate+migrate migrate");
    bench.roll_back(None);
    assert_eq!(bench.run_for(60), Phase::RolledBack);
    assert_eq!(bench.pairs(), "0/0 0/0");
}

#[test]
fn a_target_that_makes_no_sense_is_refused_with_its_cause() {
    for (target, expected) in [
        (json!({ "kind": "Deployment", "value": "image.tag" }), "Deployment web takes no value"),
        (json!({ "kind": "Deployment", "true": "hub" }), "takes no on"),
        (json!({ "kind": "Application", "true": "hub" }), "put $(CLUSTER) in its name"),
        (json!({ "kind": "HelmRelease", "value": "image..tag" }), "is not a path"),
        (
            json!({ "kind": "HelmRelease", "value": "image", "template": "web:$(VERISON)" }),
            "$(VERSION) in it once",
        ),
        (
            json!({ "kind": "ConfigMap", "apiVersion": "v1", "path": "metadata.annotations" }),
            "no label or annotation",
        ),
        (json!({ "kind": "Secret", "apiVersion": "v1", "path": "data.version" }), "use a ConfigMap"),
    ] {
        let mut spec = json!({ "release": {}, "clusters": {}, "target": target });
        spec["target"]["name"] = "web".into();
        let problem = Rules::new(&Key::new("", None, "web"), serde_json::from_value(spec).unwrap()).problem;
        assert!(problem.as_ref().is_some_and(|problem| problem.contains(expected)), "{problem:?}");
    }
}

#[test]
fn what_an_added_target_holds_is_recorded_as_found_and_not_as_a_change() {
    let mut bench = service(json!({}));
    bench.set_targets(&["web"]);
    bench.spec.waves[1].approval = true;
    bench.run_until(|bench| bench.pairs() == "1/0 0/0" && bench.run().reason == Reason::ApprovalNeeded);
    bench.set_targets(&["web", "api"]);
    bench.run_until(|bench| bench.pairs() == "1/1 0/0" && bench.run().reason == Reason::ApprovalNeeded);
    let history = bench.entry("canary-1").fields[0].history.iter().map(|held| (&*held.value, held.found));
    assert_eq!(Vec::from_iter(history), [("0", false), ("1", false), ("0", true), ("1", false)]);
    assert_eq!(bench.ended[0].message, "1 was given up for a run with the edited targets");
}

#[test]
fn a_cluster_whose_job_failed_is_reported_as_unchanged() {
    let mut bench = service(json!({ "before": [job("migrate", "migrate-bad-prod", false)] }));
    assert_eq!(bench.run_for(120), Phase::RolledBack);
    let states = bench.record.report().unwrap().clusters.into_iter().map(|cluster| cluster.state);
    assert_eq!(Vec::from_iter(states), [ClusterState::Reverted, ClusterState::Unchanged]);
}
