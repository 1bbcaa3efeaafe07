//! A fleet, a hub and an operator, all in memory, around the real step function.

mod failures;
mod simulation;
mod succession;
mod waves;

use std::{collections::HashMap, sync::Arc, time::Duration};

use fairlead_api::fleet::{
    Approval, Baseline, ClusterKind, ClusterState, FleetRolloutSpec, KnownFault, Request,
};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::*;

/// What a cluster runs when it joins.
const FIRST: &str = "0";
/// How long a healthy value takes to roll out, in seconds.
const ROLLING: i64 = 2;

#[derive(Clone, Debug)]
struct Fake {
    uid: String,
    name: String,
    ring: String,
    value: String,
    since: Timestamp,
    is_hung: bool,
    is_read_only: bool,
    /// Whether its crashes look alike, whatever it runs.
    is_as_before: bool,
    last_break: Option<Timestamp>,
    /// What it says whatever it runs.
    forced: Option<Finding>,
    /// The verdict on a release that has rolled out, if not a pass.
    checks: Option<Verdict>,
}

/// What is lost in a crash.
#[derive(Default)]
struct Process {
    clocks: Clocks,
    /// By the cluster's UID, with the number of the run.
    orders: HashMap<String, (usize, Order)>,
    evidence: HashMap<String, Arc<Evidence>>,
    arrived: HashMap<String, bool>,
}

struct Write {
    uid: String,
    run: usize,
    goal: Goal,
    value: String,
}

struct Bench {
    spec: FleetRolloutSpec,
    /// What a source offers, if the spec names no version.
    offered: Option<String>,
    hold: Option<Hold>,
    clusters: Vec<Fake>,
    runs: Vec<(Run, FleetRunSpec)>,
    process: Process,
    writes: Vec<Write>,
    now: Timestamp,
    joined: usize,
}

/// A value such as `2-bad-prod` crash-loops in that ring, or with `all` everywhere.
fn is_bad(value: &str, ring: &str) -> bool {
    value.split_once("-bad-").is_some_and(|(_, place)| place == ring || place == "all")
}

impl Bench {
    /// Clusters are named `RING-NUMBER`.
    fn new(names: &[&str], mut spec: Value) -> Self {
        let defaults = json!({ "release": { "version": "1" }, "clusters": {}, "target": { "kind": "Deployment", "name": "web" }, "timeout": "60s", "gracePeriod": "5s" });
        for (field, value) in defaults.as_object().unwrap() {
            spec.as_object_mut().unwrap().entry(field).or_insert(value.clone());
        }
        let (offered, hold, clusters, runs, process, writes, joined) = Default::default();
        let (spec, now) =
            (serde_json::from_value(spec).unwrap(), Timestamp::from_second(1_800_000_000).unwrap());
        let mut bench = Self { spec, offered, hold, clusters, runs, process, writes, now, joined };
        names.iter().for_each(|name| bench.join(name));
        bench
    }

    fn join(&mut self, name: &str) {
        self.joined += 1;
        let (ring, uid) = (name.split('-').next().unwrap().to_owned(), format!("uid-{}", self.joined));
        self.clusters.push(Fake {
            uid,
            name: name.into(),
            ring,
            value: FIRST.into(),
            since: Timestamp::UNIX_EPOCH,
            is_hung: false,
            is_read_only: false,
            is_as_before: false,
            last_break: None,
            forced: None,
            checks: None,
        });
    }

    fn cluster(&mut self, name: &str) -> &mut Fake {
        self.clusters.iter_mut().find(|cluster| cluster.name == name).unwrap()
    }

    fn release(&mut self, version: &str) {
        self.spec.release.version = Some(version.into());
    }

    fn run(&self) -> &Run {
        &self.runs.last().unwrap().0
    }

    fn requests(&mut self) -> &mut FleetRunSpec {
        &mut self.runs.last_mut().unwrap().1
    }

    fn approve(&mut self, wave: &str) {
        self.requests().approvals.push(Approval { wave: wave.into(), ..Approval::default() });
    }

    fn retry(&mut self) {
        self.requests().retry = Some(Request::default());
    }

    fn state(&self, name: &str) -> ClusterState {
        self.run().clusters.iter().rfind(|cluster| cluster.name == name).unwrap().state
    }

    /// Each cluster's value, in the order in which they joined.
    fn values(&self) -> String {
        Vec::from_iter(self.clusters.iter().map(|cluster| &*cluster.value)).join(" ")
    }

    /// The names of the clusters that were written, from this write on.
    fn written(&self, from: usize) -> String {
        let name =
            |write: &Write| &*self.clusters.iter().find(|cluster| cluster.uid == write.uid).unwrap().name;
        Vec::from_iter(self.writes[from..].iter().map(name)).join(" ")
    }

    fn world(&self) -> World {
        let member = |cluster: &Fake| {
            let labels = Arc::new([("ring".to_owned(), cluster.ring.clone())].into());
            (
                cluster.uid.clone(),
                Member {
                    kind: ClusterKind::SveltosCluster,
                    namespace: "shop".into(),
                    name: cluster.name.clone(),
                    labels,
                    reach: Reach::Up,
                },
            )
        };
        let is_current =
            |uid: &String| self.process.orders.get(uid).is_some_and(|(run, _)| run + 1 == self.runs.len());
        World {
            now: self.now,
            members: self.clusters.iter().map(member).collect(),
            unclassified: Vec::new(),
            release: self.spec.release.version.clone().or(self.offered.clone()),
            holds: Vec::from_iter(self.hold.clone().map(|hold| (String::new(), hold))),
            evidence: self
                .process
                .evidence
                .iter()
                .filter(|(uid, _)| is_current(uid))
                .map(|(uid, e)| (uid.clone(), e.clone()))
                .collect(),
        }
    }

    /// What the hub would store, from these runs.
    fn decide(&mut self, mut runs: Vec<(Run, FleetRunSpec)>, rules: &Rules) -> Vec<(Run, FleetRunSpec)> {
        let mut world = self.world();
        if let Some((run, requests)) = runs.last_mut() {
            step(run, requests, rules, &world, &mut self.process.clocks);
        }
        if let Some(mut run) =
            next(runs.last().map(|(run, requests)| (run, requests)), &History::default(), rules, &world)
        {
            world.evidence.clear();
            self.process.clocks = Clocks::default();
            step(&mut run, &FleetRunSpec::default(), rules, &world, &mut Clocks::default());
            runs.push((run, FleetRunSpec::default()));
        }
        runs
    }

    fn post(&mut self, runs: &[(Run, FleetRunSpec)], rules: &Rules) {
        let world = self.world();
        let given = runs.last().into_iter().flat_map(|(run, _)| orders(run, rules, &world));
        let given: HashMap<_, _> =
            given.map(|(cluster, order)| (cluster.uid.clone(), (runs.len() - 1, order))).collect();
        let Process { orders, evidence, arrived, .. } = &mut self.process;
        let continues = |uid: &String| {
            orders
                .get(uid)
                .zip(given.get(uid))
                .is_some_and(|(old, new)| (old.0, old.1.goal) == (new.0, new.1.goal))
        };
        evidence.retain(|uid, _| continues(uid));
        arrived.retain(|uid, _| continues(uid));
        *orders = given;
    }

    fn rules(&self) -> Rules {
        Rules::new("shop/web".into(), self.spec.clone())
    }

    fn pass(&mut self) {
        let rules = self.rules();
        self.runs = self.decide(self.runs.clone(), &rules);
        self.post(&self.runs.clone(), &rules);
    }

    fn visit(&mut self, index: usize) {
        let (cluster, now, process) = (&mut self.clusters[index], self.now, &mut self.process);
        let Some((run, order)) = process.orders.get(&cluster.uid).filter(|_| !cluster.is_hung) else {
            return;
        };
        let is_refused = cluster.is_read_only && (order.may_write || order.rehearses);
        let forced =
            cluster.forced.clone().or(is_refused.then(|| Finding::Unknown("a webhook is down".into())));
        let has_arrived = process.arrived.entry(cluster.uid.clone()).or_default();
        if order.may_write && cluster.value != order.value && !*has_arrived && forced.is_none() {
            (cluster.value, cluster.since) = (order.value.clone(), now);
            self.writes.push(Write {
                uid: cluster.uid.clone(),
                run: *run,
                goal: order.goal,
                value: order.value.clone(),
            });
        }
        *has_arrived |= cluster.value == order.value;
        let age = now.as_second() - cluster.since.as_second();
        let last = process.evidence.get(&cluster.uid).filter(|last| now <= last.valid_until);
        let verdict = match last.map(|last| &last.finding) {
            _ if is_bad(&cluster.value, &cluster.ring)
                && !order.policy.known_faults.is_empty()
                && cluster.is_as_before =>
            {
                Verdict::FailingAsBefore("it crashes".into())
            }
            _ if is_bad(&cluster.value, &cluster.ring) && age >= order.policy.grace.as_secs() as i64 => {
                Verdict::Broken("it crashes".into())
            }
            _ if is_bad(&cluster.value, &cluster.ring) => Verdict::Suspect("it crashes".into()),
            _ if age < ROLLING => Verdict::Settling("it rolls".into()),
            _ if order.goal == Goal::Release && cluster.checks.is_some() => cluster.checks.clone().unwrap(),
            Some(Finding::Seen(Sighting { verdict: Verdict::Passed(since), .. })) => Verdict::Passed(*since),
            _ => Verdict::Passed(now),
        };
        let faults = Vec::from_iter(is_bad(&cluster.value, &cluster.ring).then(KnownFault::default));
        let sighting = Sighting {
            value: cluster.value.clone(),
            manager: "argocd".into(),
            has_arrived: *has_arrived,
            is_rolled_out: age >= ROLLING,
            last_break: cluster.last_break,
            baseline: Baseline { faults, ..Baseline::default() },
            jobs_passed: false,
            verdict,
        };
        let finding = forced.unwrap_or(Finding::Seen(sighting));
        let evidence =
            Evidence { goal: order.goal, at: now, valid_until: now + Duration::from_secs(6), finding };
        process.evidence.insert(cluster.uid.clone(), Arc::new(evidence));
    }

    /// Lets so many undisturbed seconds go by, and returns the phase.
    fn after(&mut self, seconds: u64) -> Phase {
        for _ in 0..seconds {
            self.now += Duration::from_secs(1);
            self.pass();
            (0..self.clusters.len()).for_each(|index| self.visit(index));
            self.pass();
        }
        self.run().phase
    }

    /// How many seconds it takes for something to hold.
    fn until(&mut self, holds: impl Fn(&Self) -> bool) -> u64 {
        (1..1000).find(|_| (self.after(1), holds(self)).1).unwrap_or_else(|| panic!("{:#?}", self.run()))
    }

    #[track_caller]
    fn says(&self, reason: &str, text: &str) {
        assert!(
            self.run().reason == reason && self.run().message.contains(text),
            "{}: {}",
            self.run().reason,
            self.run().message
        );
    }
}

/// The waves `canary` and `prod`, each with more fields.
fn two_waves(mut canary: Value, mut prod: Value) -> Value {
    (canary["name"], canary["selector"], prod["name"]) =
        ("canary".into(), json!({ "matchLabels": { "ring": "canary" } }), "prod".into());
    json!({ "waves": [canary, prod] })
}

fn three(canary: Value, prod: Value) -> Bench {
    Bench::new(&["canary-1", "prod-1", "prod-2"], two_waves(canary, prod))
}
