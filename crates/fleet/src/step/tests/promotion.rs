//! Production takes only what staging has verified and kept.

use super::*;

/// Two rollouts on one clock.
struct Pipeline {
    staging: Bench,
    production: Bench,
}

impl Pipeline {
    /// Both have 1, and production wants a soak of 100 s.
    fn new() -> Self {
        let staging = Bench::new(&["staging-1"], json!({}));
        let mut production = three_clusters(json!({}), json!({}));
        production.spec.release.version = None;
        let mut pipeline = Self { staging, production };
        assert_eq!(pipeline.run_for(150), "1 1 1");
        pipeline
    }

    /// Returns what production runs.
    fn run_for(&mut self, seconds: u64) -> String {
        for _ in 0..seconds {
            self.staging.run_for(1);
            let head = &self.staging.record.head;
            let upstream = Upstream {
                name: "staging".into(),
                soak: Duration::from_secs(100),
                releases: head.releases.clone(),
                rejected: head.rejected.clone(),
                problem: None,
            };
            let production = &mut self.production;
            let in_use = production.record.head.run.as_ref().map(|run| &run.version);
            production.offered = upstream.offer(in_use, production.now).cloned();
            production.upstream = Some(upstream);
            if production.offered.is_some() {
                production.run_for(1);
            }
            production.now = self.staging.now;
        }
        self.production.values()
    }
}

#[test]
fn a_release_follows_after_its_soak_and_one_that_was_replaced_sooner_never_does() {
    let mut pipeline = Pipeline::new();
    pipeline.staging.release("2");
    assert_eq!(pipeline.run_for(60), "1 1 1");
    pipeline.staging.release("3");
    assert_eq!(pipeline.run_for(100), "1 1 1");
    assert_eq!(pipeline.run_for(30), "3 3 3");
    assert!(pipeline.production.writes.iter().all(|write| write.task.value != "2"));
}

#[test]
fn a_failure_in_staging_begins_the_soak_again() {
    let mut pipeline = Pipeline::new();
    pipeline.staging.release("2-bad-later");
    pipeline.run_for(90);
    pipeline.staging.cluster("staging-1").ring = "later".into();
    assert_eq!(pipeline.run_for(200), "1 1 1");
    pipeline.staging.cluster("staging-1").ring = "staging".into();
    assert_eq!(pipeline.run_for(95), "1 1 1");
    assert!(pipeline.run_for(60).ends_with("2-bad-later"));
}

#[test]
fn a_rollback_in_staging_stops_the_release_before_and_during_its_run_in_production() {
    let mut pipeline = Pipeline::new();
    pipeline.staging.release("2");
    pipeline.run_for(60);
    pipeline.staging.roll_back(None);
    assert_eq!(pipeline.run_for(300), "1 1 1");

    pipeline.production.spec.waves[1].approval = true;
    pipeline.staging.release("3");
    assert_eq!(pipeline.run_for(150), "3 1 1");
    pipeline.staging.roll_back(None);
    pipeline.run_for(2);
    pipeline.production.approve("prod");
    pipeline.production.expedite("3", &[Wait::Bakes, Wait::Approvals, Wait::Freezes, Wait::Gates]);
    assert_eq!(pipeline.run_for(300), "3 1 1");
    pipeline
        .production
        .assert_message(Reason::RolledBackUpstream, "the FleetRollout staging has rolled back 3");
}

#[test]
fn a_rollback_in_staging_stops_the_last_bake_and_any_catch_up() {
    let mut pipeline = Pipeline::new();
    pipeline.production.spec.waves[1].bake = Some(fairlead_api::fleet::Span("100s".into()));
    pipeline.staging.release("2");
    assert_eq!(pipeline.run_for(150), "2 2 2");
    pipeline.staging.roll_back(None);
    pipeline.run_for(300);
    pipeline.production.assert_message(Reason::RolledBackUpstream, "has rolled back 2");

    pipeline.staging.release("3");
    assert_eq!(pipeline.run_for(300), "3 3 3");
    pipeline.staging.roll_back(None);
    pipeline.run_for(2);
    pipeline.production.join("prod-3");
    assert_eq!(pipeline.run_for(300), "3 3 3 0");
}

#[test]
fn a_tag_that_has_moved_since_staging_is_rolled_back() {
    let mut pipeline = Pipeline::new();
    pipeline.staging.release("2");
    pipeline.production.cluster("prod-1").web().build = "rebuilt";
    assert_eq!(pipeline.run_for(300), "1 1 1");
    pipeline
        .production
        .assert_message(Reason::RolledBack, "and the FleetRollout staging verified web@sha256:2-");
}

#[test]
fn a_fleet_with_a_later_release_of_its_own_is_not_taken_back() {
    let release = |version: &str| fairlead_api::fleet::VerifiedRelease {
        version: version.into(),
        kept_seconds: 1,
        ..Default::default()
    };
    let upstream = Upstream { releases: ["1.0.0", "1.1.0"].map(release).into(), ..Upstream::default() };
    let offer = |own: &str| upstream.offer(Some(&own.to_owned()), Timestamp::UNIX_EPOCH).cloned().unwrap();
    assert_eq!(["1.0.0", "1.0.1", "1.1.1"].map(offer), ["1.1.0", "1.1.0", "1.1.1"]);
}
