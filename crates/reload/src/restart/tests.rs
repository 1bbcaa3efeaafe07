//! Runs `decide` against a workload, its objects and a clock that are all in memory.

use fairlead_api::stakater::{AUTO, CONFIG_MAPS, LAST_RELOADED_FROM, PAUSE_PERIOD, PAUSED_AT};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{decide::Pause, *};
use crate::{
    ConfigKind, Strategy,
    config::tests::config_map,
    workload::tests::{manifest, read},
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Crash {
    No,
    BeforeThePatch,
    AfterThePatch,
}

struct World {
    settings: Settings,
    deployment: Value,
    maps: BTreeMap<String, u8>,
    record: Record,
    burst: Option<Burst>,
    now: Now,
    /// What the objects held at each rollout.
    rollouts: Vec<BTreeMap<String, u8>>,
    warnings: Vec<Event>,
}

impl World {
    fn new(annotations: Value, settings: Settings) -> Self {
        let maps = BTreeMap::from([("a".into(), 0), ("b".into(), 0)]);
        let now = Now { instant: Instant::now(), time: Timestamp::from_second(1_800_000_000).unwrap() };
        let deployment = manifest("Deployment", annotations);
        let mut world = Self {
            settings,
            deployment,
            rollouts: vec![maps.clone()],
            maps,
            record: Record::default(),
            burst: None,
            now,
            warnings: Vec::new(),
        };
        world.reconcile(Crash::No);
        world
    }

    fn set(&mut self, name: &str, content: u8) {
        self.maps.insert(name.into(), content);
        self.reconcile(Crash::No);
    }

    fn reconcile(&mut self, crash: Crash) -> Option<Duration> {
        let workload = read(&self.deployment).unwrap();
        if self
            .record
            .intent
            .as_ref()
            .is_some_and(|intent| intent.marks.iter().all(|mark| mark.is_on(&workload)))
        {
            self.record.complete_intent();
        }
        let interests = Interests::new(&workload, false, &self.settings);
        let existing =
            self.maps.keys().map(|name| ConfigRef { kind: ConfigKind::ConfigMap, name: name.clone() });
        let sources = existing.chain(self.record.seen.keys().chain(workload.references.keys()).cloned());
        let found = |config_ref: ConfigRef| {
            let config = self
                .maps
                .get(&config_ref.name)
                .map(|content| config_map(json!({ "data": { "k": content.to_string() } })));
            (config_ref, Found::Read(config, crate::digest::Digester::Plain))
        };
        let objects = sources.filter(|config_ref| interests.includes(config_ref)).map(found).collect();
        let observed = Observed { workload: &workload, interests: &interests, objects };
        let decision = decide(&observed, self.record.clone(), &mut self.burst, &self.settings, self.now);
        self.record = decision.record;
        self.warnings = decision.warnings;
        let Some(write) = decision.write else { return decision.wake_after };
        self.record.intent = write.restart.clone();
        if crash != Crash::BeforeThePatch {
            let before = self.deployment["spec"].clone();
            if let Some(intent) = &write.restart {
                marks::apply(&intent.marks, &mut self.deployment["spec"]["template"]);
            }
            match write.pause {
                Some(Pause::Begin(since)) => {
                    self.deployment["metadata"]["annotations"][PAUSED_AT] = json!(since)
                }
                Some(Pause::End) => drop(self.annotations().remove(PAUSED_AT)),
                None => {}
            }
            if let Some(pause) = write.pause {
                self.deployment["spec"]["paused"] = json!(pause != Pause::End);
            }
            if self.deployment["spec"] != before && self.deployment["spec"]["paused"] != true {
                self.rollouts.push(self.maps.clone());
            }
        }
        match crash {
            Crash::No => self.record.complete_intent(),
            _ => self.burst = None,
        }
        Some(Duration::ZERO)
    }

    fn annotations(&mut self) -> &mut serde_json::Map<String, Value> {
        self.deployment["metadata"]["annotations"].as_object_mut().unwrap()
    }

    fn tick(&mut self, by: Duration) {
        self.now = Now { instant: self.now.instant + by, time: self.now.time + by };
    }

    /// Advances the clock, and reconciles whenever a decision asks for it. Returns the number of restarts so far.
    fn advance(&mut self, millis: u64) -> usize {
        let mut left = Duration::from_millis(millis);
        while let Some(wait) = self.reconcile(Crash::No).filter(|wait| *wait <= left) {
            self.tick(wait);
            left -= wait;
        }
        self.tick(left);
        self.rollouts.len() - 1
    }

    fn variables(&self) -> Vec<String> {
        read(&self.deployment).unwrap().containers[0].variables.keys().cloned().collect()
    }
}

fn auto_world(settings: Settings) -> World {
    World::new(json!({ AUTO: "true" }), settings)
}

#[test]
fn changes_close_together_make_one_restart_after_the_last() {
    let mut world = auto_world(Settings::default());
    assert_eq!(world.advance(60_000), 0);
    world.set("a", 1);
    world.advance(1900);
    world.set("b", 1);
    assert_eq!([world.advance(1999), world.advance(1), world.advance(60_000)], [0, 1, 1]);
    assert_eq!(world.variables(), ["STAKATER_A_CONFIGMAP", "STAKATER_B_CONFIGMAP"]);
}

#[test]
fn a_change_that_is_taken_back_restarts_nothing_and_endless_ones_wait_half_a_minute() {
    let mut world = auto_world(Settings::default());
    world.set("a", 1);
    world.set("a", 0);
    assert_eq!(world.advance(60_000), 0);
    let restarts = (1..=30).map(|content| {
        world.set("a", content);
        world.advance(1000)
    });
    assert_eq!(restarts.skip(28).collect::<Vec<_>>(), [0, 1]);
}

#[test]
fn another_reloaders_fresh_mark_spares_a_restart_but_an_old_annotation_does_not() {
    for strategy in [Strategy::EnvVars, Strategy::Annotations] {
        let settings = Settings { strategy, ..Settings::default() };
        let mut theirs = auto_world(settings.clone());
        let mut ours = auto_world(settings);
        theirs.set("a", 1);
        theirs.advance(2000);
        ours.set("a", 1);
        ours.deployment = theirs.deployment.clone();
        assert_eq!(ours.advance(60_000), 0);

        // Someone undoes a rollout, and then the change that caused it.
        ours.set("a", 2);
        ours.advance(60_000);
        ours.deployment = theirs.deployment;
        ours.set("a", 1);
        assert_eq!(ours.advance(60_000), if strategy == Strategy::EnvVars { 1 } else { 2 });
    }
}

#[test]
fn the_annotation_has_stakaters_fields() {
    let mut world = auto_world(Settings { strategy: Strategy::Annotations, ..Settings::default() });
    world.set("b", 1);
    world.advance(2000);
    let hash = config_map(json!({ "data": { "k": "1" } })).hash();
    let expected = format!(
        r#"{{"type":"CONFIGMAP","name":"b","namespace":"shop","hash":"{hash}","containerRefs":["app"],"observedAt":1800000000}}"#
    );
    assert_eq!(world.deployment["spec"]["template"]["metadata"]["annotations"][LAST_RELOADED_FROM], expected);
}

#[test]
fn a_pause_is_not_extended_and_takes_in_what_is_waiting_when_it_ends() {
    let mut world = World::new(json!({ AUTO: "true", PAUSE_PERIOD: "1m" }), Settings::default());
    world.set("a", 1);
    world.advance(30_000);
    world.set("a", 2);
    world.advance(31_000);
    world.set("b", 1);
    assert_eq!([world.advance(999), world.advance(1), world.advance(600_000)], [0, 1, 1]);
    assert_eq!((world.variables().len(), world.annotations().get(PAUSED_AT)), (2, None));
}

#[test]
fn a_pause_ends_when_its_period_or_its_time_makes_no_sense_and_anothers_never() {
    for (annotations, stays_paused) in [
        (json!({ PAUSE_PERIOD: "1m" }), true),
        (json!({ PAUSE_PERIOD: "1m", PAUSED_AT: "yesterday" }), false),
        (json!({ PAUSE_PERIOD: "soon", PAUSED_AT: "2100-01-01T00:00:00Z" }), false),
        (json!({ PAUSED_AT: "2100-01-01T00:00:00Z" }), false),
    ] {
        let mut world = auto_world(Settings::default());
        world.annotations().extend(annotations.as_object().unwrap().clone());
        world.deployment["spec"]["paused"] = true.into();
        world.set("a", 1);
        world.advance(600_000);
        assert_eq!(
            (&world.deployment["spec"]["paused"], world.variables().len()),
            (&json!(stays_paused), 1),
            "{annotations}"
        );
        assert_eq!(world.warnings.len(), usize::from(annotations[PAUSE_PERIOD] == "soon"));
    }
}

#[test]
fn an_object_that_a_pattern_comes_to_match_is_created_only_if_the_pattern_is_old() {
    let mut world =
        World::new(json!({ CONFIG_MAPS.reload: "x.*" }), Settings { on_create: true, ..Settings::default() });
    world.set("x--y.z", 0);
    assert_eq!((world.advance(2000), world.variables()), (1, vec!["STAKATER_X_Y_Z_CONFIGMAP".into()]));
    world.annotations().insert(CONFIG_MAPS.reload.into(), ".*".into());
    assert_eq!(world.advance(60_000), 1);
}

#[test]
fn a_deletion_removes_the_variable_or_restarts_without_one() {
    let mut world = auto_world(Settings { on_delete: true, ..Settings::default() });
    world.set("a", 1);
    world.advance(2000);
    world.maps.remove("a");
    assert_eq!((world.advance(60_000), world.variables().len()), (2, 0));
    world.maps.remove("b");
    assert_eq!(world.advance(60_000), 3);
}

#[test]
fn the_record_forgets_all_but_a_hundred_deleted_matches_and_goes_with_the_annotations() {
    let mut world = World::new(json!({ CONFIG_MAPS.reload: "x.*" }), Settings::default());
    world.maps.extend((0..150).map(|number| (format!("x{number}"), 0)));
    world.advance(0);
    world.maps.clear();
    assert_eq!((world.advance(60_000), world.record.seen.len()), (0, 100));
    world.set("xz", 0);
    world.maps.clear();
    world.advance(0);
    world.set("xz", 1);
    assert_eq!(world.advance(60_000), 1);
    world.annotations().clear();
    assert_eq!((world.advance(0), world.record), (1, Record::default()));
}

proptest! {
    #![proptest_config(fairlead_strategies::seeded())]

    #[test]
    fn whatever_crashes_pods_end_on_the_last_contents_and_never_restart_for_the_same(
        strategy in prop::sample::select(&[Strategy::EnvVars, Strategy::Annotations][..]),
        steps in prop::collection::vec(
            (prop::sample::select(&["a", "b"][..]), 0..3u8, 0..4u64, prop::sample::select(&[Crash::No, Crash::BeforeThePatch, Crash::AfterThePatch][..])),
            0..30,
        ),
    ) {
        let mut world = auto_world(Settings { strategy, ..Settings::default() });
        for (name, content, seconds, crash) in steps {
            world.set(name, content);
            world.tick(Duration::from_secs(seconds));
            world.reconcile(crash);
        }
        world.advance(60_000);
        prop_assert_eq!(world.rollouts.last(), Some(&world.maps));
        prop_assert!(world.rollouts.windows(2).all(|pair| pair[0] != pair[1]), "{:?}", world.rollouts);
    }
}
