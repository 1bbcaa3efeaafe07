//! Drives `decide` through a small world that applies its writes, with no cluster and no waiting.

mod baking;
mod choosing;
mod interruptions;
mod listing;
mod waiting;

use fairlead_api::kuberik::{BakeStatus, HealthCheck, RolloutSchedule};

use super::*;

const START: i64 = 1_800_000_000;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(START + second).unwrap()
}

fn decode<T: serde::de::DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

struct World {
    observed: Observed,
    now: Timestamp,
    events: Vec<Event>,
    wake_at: Option<Timestamp>,
    /// Targets by this name refuse writes.
    refusing: Option<&'static str>,
    /// How many more writes succeed before the process crashes.
    writes_left: usize,
}

impl World {
    /// A Rollout with one target, `source`, and no release yet.
    fn new(mut spec: Value) -> Self {
        spec["releasesImagePolicy"] = json!({ "name": "web" });
        let observed = Observed {
            rollout: decode(
                json!({ "metadata": { "name": "web", "namespace": "shop", "generation": 1 }, "spec": spec }),
            ),
            latest: Ok(None),
            metadata: Metadata::default(),
            gates: Ok(Vec::new()),
            schedules: Ok(Vec::new()),
            checks: Ok(Vec::new()),
            targets: Ok(Vec::new()),
            written: None,
            checks_are_fresh: true,
        };
        let mut world = Self {
            observed,
            now: at(0),
            events: Vec::new(),
            wake_at: None,
            refusing: None,
            writes_left: usize::MAX,
        };
        world.add_target("source");
        world
    }

    /// As [`Self::new`], with `1` deployed at second 0 and the clock at 10.
    fn running(spec: Value) -> Self {
        let mut world = Self::new(json!({}));
        world.release("1").wait_until(10).events.clear();
        world.observed.rollout.spec = Self::new(spec).observed.rollout.spec;
        world
    }

    fn add_target(&mut self, name: &str) {
        self.observed.targets.as_mut().unwrap().push(Target {
            namespace: "shop".into(),
            name: name.into(),
            uid: name.into(),
            variable: None,
            rollout: "web".into(),
            value: None,
            outranked_by: None,
        });
    }

    /// Counts one write. `None` if the process crashes before it.
    fn count_write(&mut self) -> Option<()> {
        self.writes_left = self.writes_left.checked_sub(1)?;
        Some(())
    }

    /// One pass, in the order that the controller writes. Returns whether the Rollout changed, or `None` on a crash.
    fn pass(&mut self) -> Option<bool> {
        self.observed.written = None;
        let mut decision = decide(&self.observed, self.now);
        if let Some(Writes { tag, targets }) = decision.writes {
            let accepted: Vec<_> =
                targets.iter().take_while(|target| Some(&*target.name) != self.refusing).collect();
            // Like the controller, the second decision still sees the targets as they were.
            self.observed.written =
                Some(if accepted.len() == targets.len() { Ok(()) } else { Err("refused".into()) });
            decision = decide(&self.observed, self.now);
            assert_eq!(decision.writes, None);
            for target in accepted {
                self.count_write()?;
                self.target(&target.name).value = Some(tag.clone());
            }
        }
        self.wake_at = decision.wake_at;
        let status_changed = self.observed.rollout.status.as_ref() != Some(&decision.status);
        if status_changed {
            self.count_write()?;
            self.observed.rollout.status = Some(decode(json!(decision.status)));
        }
        self.events.extend(decision.events);
        let Some(Value::Object(patch)) = decision.annotations else { return Some(status_changed) };
        self.count_write()?;
        for (key, value) in patch {
            let annotations = self.observed.rollout.annotations_mut();
            annotations.remove(&key);
            annotations.extend(value.as_str().map(|value| (key, value.to_owned())));
        }
        self.events.extend(decision.target_events);
        self.events.extend(decision.contested.iter().map(|target| contested_warning(target, None)));
        Some(true)
    }

    /// Passes until nothing changes, and checks that one more pass is silent.
    fn settle(&mut self) -> &mut Self {
        assert!((0..10).any(|_| self.pass() != Some(true)), "it never settles");
        let events = self.events.len();
        if self.writes_left > 0 {
            assert_eq!((self.pass(), self.events.len()), (Some(false), events), "{:?}", self.events);
        }
        self
    }

    fn wait_until(&mut self, second: i64) -> &mut Self {
        self.now = at(second);
        self.settle()
    }

    fn release(&mut self, tag: &str) -> &mut Self {
        self.observed.latest =
            Ok(Some(Latest { tag: tag.into(), digest: Some(format!("sha256:{tag}")), image: "web".into() }));
        self.settle()
    }

    fn gates(&mut self, specs: &[Value]) -> &mut Self {
        let gate = |(number, spec): (usize, &Value)| {
            let mut spec = spec.clone();
            spec["rolloutRef"] = json!({ "name": "web" });
            decode(json!({ "metadata": { "name": format!("gate-{number}") }, "spec": spec }))
        };
        self.observed.gates = Ok(specs.iter().enumerate().map(gate).collect());
        self.settle()
    }

    fn close_gate(&mut self) -> &mut Self {
        self.gates(&[json!({ "passing": false })])
    }

    fn schedule(&mut self, mut spec: Value) -> &mut Self {
        spec["rolloutSelector"] = json!({});
        self.observed.schedules =
            Ok(vec![Schedule::parse(&decode::<RolloutSchedule>(json!({ "metadata": {}, "spec": spec })))]);
        self.settle()
    }

    fn checks(&mut self, statuses: &[Value]) -> &mut Self {
        let check = |(number, status): (usize, &Value)| {
            let metadata = json!({ "name": format!("check-{number}"), "namespace": "shop" });
            Arc::new(Check::new(&decode::<HealthCheck>(
                json!({ "metadata": metadata, "spec": {}, "status": status }),
            )))
        };
        self.observed.checks = Ok(statuses.iter().enumerate().map(check).collect());
        self.settle()
    }

    /// Replaces the checks with a single one, which has just reported `health`.
    fn report(&mut self, health: &str) -> &mut Self {
        let errored = (health == "Unhealthy").then_some(self.now);
        self.checks(&[json!({ "status": health, "message": "said", "lastChangeTime": self.now, "lastErrorTime": errored })])
    }

    /// Sets annotations, named without their `rollout.kuberik.com/`.
    fn annotate(&mut self, pairs: &[(&str, &str)]) -> &mut Self {
        let pairs =
            pairs.iter().map(|(key, value)| (format!("rollout.kuberik.com/{key}"), (*value).to_owned()));
        self.observed.rollout.annotations_mut().extend(pairs);
        self.settle()
    }

    fn pin(&mut self, tag: Option<&str>) -> &mut Self {
        self.observed.rollout.spec.wanted_version = tag.map(str::to_owned);
        self.observed.rollout.metadata.generation.iter_mut().for_each(|generation| *generation += 1);
        self.settle()
    }

    fn target(&mut self, name: &str) -> &mut Target {
        self.observed.targets.as_mut().unwrap().iter_mut().find(|target| target.name == name).unwrap()
    }

    fn status(&self) -> &RolloutStatus {
        self.observed.rollout.status.as_ref().unwrap()
    }

    fn entry(&self) -> &Deployment {
        &self.status().history[0]
    }

    /// Such as `2 Deploying, 1 Succeeded`.
    fn history(&self) -> String {
        let entry = |e: &Deployment| format!("{} {}", e.version.tag, e.bake_status.as_ref().unwrap());
        self.status().history.iter().map(entry).collect::<Vec<_>>().join(", ")
    }

    /// Such as `True Reason: message`.
    fn condition(&self, type_: &str) -> String {
        let condition = conditions::find(&self.status().conditions, type_).unwrap();
        assert_eq!(condition.observed_generation, self.observed.rollout.metadata.generation);
        format!("{} {}: {}", condition.status, condition.reason, condition.message)
    }

    /// The user's annotations that are left, without their prefix.
    fn requests(&self) -> Vec<&str> {
        self.observed
            .rollout
            .annotations()
            .keys()
            .filter_map(|key| key.strip_prefix("rollout.kuberik.com/"))
            .collect()
    }

    fn event_messages(&self, reason: &str) -> Vec<&str> {
        self.events.iter().filter(|event| event.reason() == reason).map(Event::message).collect()
    }
}

fn tags(releases: &[fairlead_api::kuberik::Release]) -> Vec<&str> {
    releases.iter().map(|release| release.tag.as_str()).collect()
}

fn bake_spec(bake_time: &str) -> Value {
    json!({ "bakeTime": bake_time, "deployTimeout": "60s", "healthCheckSelector": { "selector": {} } })
}
