//! Random histories, each with two kinds of fault at once. The invariants are checked against the clusters' real state,
//! which the step function never sees.
//!
//! `FAIRLEAD_TEST_HISTORIES` says how many to run.

mod faults;
mod invariants;

use fairlead_api::fleet::{Amount, FleetRolloutStatus, Span, WaveState};
use fastrand::Rng;

use self::faults::{FAULTS, Fault};
use super::*;

const PAIRS: u64 = (FAULTS.len() * (FAULTS.len() - 1) / 2) as u64;
const HISTORIES: u64 = 3 * PAIRS;
const RINGS: [&str; 3] = ["canary", "prod", "late"];
const BAKE: u32 = 4;
const WEIGHT: u64 = 20;
const PARALLEL: usize = 2;

/// A way to break the operator on purpose.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Sabotage {
    TasksBeforeStoring,
    NoLimit,
    NoBake,
    WavesReversed,
    ForgetsPending,
    ForgetsPendingReverts,
}

struct Simulation {
    bench: Bench,
    rng: Rng,
    faults: [Fault; 2],
    is_fault_free: bool,
    sabotage: Option<Sabotage>,
    second_operator: Process,
    backup: (Record, BTreeMap<u32, FleetRunSpec>),
    /// For how many seconds each cluster has run its present value well.
    healthy_seconds: HashMap<usize, u32>,
    checked_writes: usize,
    /// The run and the name of each wave that has passed.
    passed: HashSet<(u32, String)>,
    /// The last good release.
    expected: String,
}

type CheckResults = Result<(), String>;

fn ensure(condition: bool, broken: &str) -> CheckResults {
    if condition { Ok(()) } else { Err(broken.to_owned()) }
}

impl Simulation {
    fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut wave = |ring: &str| {
            json!({
                "name": ring, "selector": { "matchLabels": { "ring": ring } }, "bake": format!("{BAKE}s"),
                "maxUnverified": rng.u8(..3), "maxParallel": rng.usize(1..=PARALLEL), "approval": rng.u8(..4) == 0,
            })
        };
        let mut spec =
            json!({ "waves": RINGS.map(&mut wave), "timeout": "12s", "gracePeriod": "1s", "release": {} });
        // Each pair of faults meets a single target first, then a service with migrations, and then steps.
        if seed / PAIRS % 3 == 2 {
            spec["traffic"] = json!({ "httpRoute": "web", "settle": "2s" });
            spec["timeout"] = "20s".into();
            for wave in [0, 1] {
                spec["waves"][wave]["steps"] = json!([{ "weight": WEIGHT, "bake": format!("{BAKE}s") }]);
            }
        }
        if seed / PAIRS % 3 == 1 {
            spec["targets"] = json!(["web", "api"].map(|name| json!({ "kind": "Deployment", "name": name })));
            let job =
                |name: &str, once: bool| json!({ "name": name, "once": once, "job": { "image": "migrate" } });
            spec["before"] = json!([job("shared", true), job("local", false)]);
        }
        let mut bench = Bench::new(&["canary-0", "prod-0", "late-0", "prod-1", "prod-2"], spec);
        bench.checks_encoding = seed.is_multiple_of(8);
        bench.pass();
        // With a page for each cluster, a crash can fall between any two of them.
        let entries = bench.record.clusters.iter().map(|cluster| vec![cluster.clone()]);
        bench.record.clusters.pages = (1..).zip(entries).collect();
        let pairs =
            (0..FAULTS.len()).flat_map(|first| (0..first).map(move |second| [FAULTS[first], FAULTS[second]]));
        Self {
            backup: (bench.record.clone(), BTreeMap::new()),
            bench,
            rng,
            faults: pairs.cycle().nth(seed as usize).unwrap(),
            is_fault_free: true,
            sabotage,
            second_operator: Process::default(),
            healthy_seconds: HashMap::new(),
            checked_writes: 0,
            passed: HashSet::new(),
            expected: FIRST.into(),
        }
    }

    fn has(&self, fault: Fault) -> bool {
        self.faults.contains(&fault)
    }

    fn chance(&mut self, one_in: u32) -> bool {
        self.rng.u32(..one_in) == 0
    }

    fn sabotaged_inputs(&mut self) -> Inputs {
        let mut inputs = self.bench.inputs();
        let mut spec = self.bench.spec.clone();
        match self.sabotage {
            Some(Sabotage::NoLimit) => {
                spec.waves.iter_mut().for_each(|wave| wave.max_parallel = Some(Amount::Count(99)))
            }
            Some(Sabotage::NoBake) => {
                spec.waves.iter_mut().for_each(|wave| wave.bake = Some(Span("0s".into())))
            }
            Some(Sabotage::WavesReversed) => spec.waves.reverse(),
            _ => return inputs,
        }
        inputs.rules = Rules::new(&Key::new("", Some("shop"), "web"), spec);
        inputs
    }

    fn sabotage_record(&mut self) {
        let latest = self.bench.record.head.run.as_ref().map_or(0, |run| run.number);
        for cluster in self.bench.record.clusters.iter_mut() {
            let is_earlier = cluster.progress.run == latest && !cluster.progress.started;
            let is_given_up = cluster.progress.state == ClusterState::Unverified;
            for field in &mut cluster.fields {
                match self.sabotage {
                    Some(Sabotage::ForgetsPending) if is_earlier && field.revert.is_none() => {
                        field.pending = None
                    }
                    Some(Sabotage::ForgetsPendingReverts) if is_given_up && field.revert.take().is_some() => {
                        field.pending = None;
                        cluster.progress.state = ClusterState::Unchanged;
                        field.history.clear();
                    }
                    _ => {}
                }
            }
        }
    }

    /// One pass of the hub, which may end after any of its writes. Returns whether it wrote.
    fn pass(&mut self) -> Result<bool, String> {
        self.sabotage_record();
        let inputs = self.sabotaged_inputs();
        let step = step(&self.bench.record, &inputs, &mut self.bench.process.timers);
        let is_cut_short =
            !self.is_fault_free && self.has(Fault::Crash) && !step.writes.is_empty() && self.chance(5);
        let stored = if is_cut_short { self.rng.usize(..=step.writes.len()) } else { step.writes.len() };
        let mut wanted = self.bench.record.clone();
        step.writes.iter().for_each(|write| wanted.apply(write.clone()));
        for write in &step.writes[..stored] {
            let before = self.bench.record.head.run.as_ref().map(|run| (run.number, run.phase));
            self.bench.record.apply(write.clone());
            self.check_waves()?;
            self.check_rolled_back(before)?;
        }
        self.bench.message = step.message;
        if !is_cut_short || self.sabotage == Some(Sabotage::TasksBeforeStoring) {
            self.bench.dispatch_tasks(&wanted, &inputs);
        } else if self.chance(2) {
            self.bench.process = Process::default();
        }
        Ok(stored > 0 && !is_cut_short)
    }

    fn run_operator(&mut self) -> CheckResults {
        let mut passes = 0;
        while self.pass()? {
            passes += 1;
            ensure(passes < 20, "the steps never end")?;
        }
        for member in 0..self.bench.members.len() {
            if self.is_fault_free || !self.chance(4) {
                self.bench.read(member);
                self.check_writes()?;
                self.check_traffic(member)?;
            }
        }
        Ok(())
    }

    fn run_one_second(&mut self) -> CheckResults {
        self.bench.now += Duration::from_secs(1);
        self.bench.clusters.iter_mut().for_each(Cluster::count_served);
        for (index, cluster) in self.bench.clusters.iter().enumerate() {
            let age = self.bench.now.as_second() - cluster.deployments["web"].since.as_second();
            let healthy_seconds = self.healthy_seconds.entry(index).or_default();
            *healthy_seconds = if age <= ROLLING || is_bad(cluster.value(), &cluster.ring) {
                0
            } else {
                *healthy_seconds + 1
            };
        }
        if self.bench.record.head.run.is_some() && self.chance(4) {
            let ring = RINGS[self.rng.usize(..RINGS.len())];
            self.bench.approve(ring);
        }
        if !self.is_fault_free {
            self.faults.into_iter().for_each(|fault| self.inject(fault));
        }
        self.run_operator()?;
        if !self.is_fault_free && self.has(Fault::SecondOperator) {
            std::mem::swap(&mut self.bench.process, &mut self.second_operator);
            self.run_operator()?;
            std::mem::swap(&mut self.bench.process, &mut self.second_operator);
        }
        Ok(())
    }

    fn run_with_faults(&mut self, longest: u32) -> CheckResults {
        self.is_fault_free = false;
        let mut seconds_at_end = 0;
        for _ in 0..self.rng.u32(..longest) {
            self.run_one_second()?;
            seconds_at_end +=
                u32::from(self.bench.record.head.run.as_ref().is_some_and(|run| run.phase.is_over()));
            if seconds_at_end > 15 {
                break;
            }
        }
        Ok(())
    }

    /// Ends all faults, and runs until nothing changes. A run that waits for a retry gets one.
    fn run_until_idle(&mut self) -> CheckResults {
        self.is_fault_free = true;
        self.bench.process.moving.clear();
        self.second_operator = Process::default();
        self.bench.spec.paused = false;
        self.bench.members.iter_mut().for_each(|member| member.is_paused = false);
        for index in 0..self.bench.clusters.len() {
            self.bench.clusters[index].is_hung = false;
            self.bench.clusters[index].refuses_api = None;
            let name = self.bench.clusters[index].name.clone();
            if self.bench.members.iter().all(|member| member.cluster != index) {
                self.bench.register(&name, &name, &name);
            }
        }
        let mut still = 0;
        for _ in 0..600 {
            let before = self.bench.record.clone();
            self.run_one_second()?;
            let reason = self.bench.run().reason;
            let needs_retry = match reason {
                Reason::FieldTaken | Reason::RolledBackBefore => self.has_outside_edits(),
                Reason::EmptyWave => self.has(Fault::Registration) || self.has(Fault::Exemption),
                Reason::FirstClusterLost => self.chance(10),
                _ => false,
            };
            if needs_retry {
                self.bench.retry();
            } else if reason == Reason::Unverified && self.has_outside_edits() && self.chance(10) {
                // A cluster that was failing with the release before its turn gives no verdict.
                self.bench.roll_back(None);
            }
            let inputs = self.bench.inputs();
            let is_still = self.bench.run().phase.is_over()
                && !has_running_timer(&before, &inputs)
                && before == self.bench.record
                && self.bench.clusters.iter().all(|cluster| cluster.gateway.is_unchanged());
            still = if is_still { still + 1 } else { 0 };
            if still > 3 {
                return self.check_idle_state();
            }
        }
        Err("it never came to rest".into())
    }

    /// Whether the clusters may hold what the record cannot know of.
    fn has_outside_edits(&self) -> bool {
        self.has(Fault::FieldEdit) || self.has(Fault::StaleRestore)
    }

    /// A release, perhaps after one that it cuts short.
    fn release(&mut self, number: u32, suffixes: &[&str]) -> CheckResults {
        if self.chance(3) {
            self.bench.release(&format!("{number}.0-bad-late"));
            self.run_with_faults(40)?;
        }
        let release = format!("{number}{}", self.rng.choice(suffixes).unwrap());
        self.bench.release(&release);
        if !release.contains("-bad-") {
            self.expected = release;
        }
        self.run_with_faults(150)?;
        self.run_until_idle()
    }

    /// A person takes the fleet to the oldest release on record, perhaps in the middle of another.
    fn roll_back(&mut self) -> CheckResults {
        if self.chance(2) {
            self.bench.release("9");
            self.run_with_faults(30)?;
        }
        let Some(oldest) = self.bench.record.head.releases.first() else { return Ok(()) };
        self.expected = oldest.version.clone();
        self.bench.roll_back(Some(&self.expected.clone()));
        self.is_fault_free = true;
        self.bench.process.moving.clear();
        self.run_one_second()?;
        self.backup = (self.bench.record.clone(), self.bench.requests.clone());
        self.run_with_faults(60)?;
        self.run_until_idle()
    }

    fn history(&mut self) -> CheckResults {
        self.release(1, &[""])?;
        self.release(2, &["", "-bad-canary", "-bad-prod", "-bad-late", "-bad-late"])?;
        self.roll_back()
    }
}

fn history(seed: u64, sabotage: Option<Sabotage>) -> CheckResults {
    let mut simulation = Simulation::new(seed, sabotage);
    simulation.history().map_err(|broken| {
        let Simulation { bench, faults, expected, .. } = simulation;
        let clusters = Vec::from_iter(bench.record.clusters.iter().map(|cluster| json!(cluster).to_string()));
        let state = format!("{}\n{}", json!(bench.record.head), clusters.join("\n"));
        format!(
            "{broken}, with seed {seed} and {faults:?}: {} for {expected}: {}\n{state}",
            bench.values(),
            bench.message
        )
    })
}

#[test]
fn under_any_two_faults_the_invariants_hold_and_a_rollback_lands() {
    let count = std::env::var("FAIRLEAD_TEST_HISTORIES").map_or(HISTORIES, |count| count.parse().unwrap());
    let threads = std::thread::available_parallelism().unwrap().get();
    let share = move |first: u64| {
        Vec::from_iter((first..count).step_by(threads).filter_map(|seed| history(seed, None).err()))
    };
    let running = Vec::from_iter((0..threads as u64).map(|first| std::thread::spawn(move || share(first))));
    let failures: Vec<_> = running.into_iter().flat_map(|thread| thread.join().unwrap()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn each_invariant_that_is_broken_on_purpose_is_caught() {
    for (sabotage, expected) in [
        (Sabotage::TasksBeforeStoring, "a write cannot be undone"),
        (Sabotage::NoLimit, "too many clusters changed at once"),
        (Sabotage::NoBake, "a wave passed without its bake"),
        (Sabotage::WavesReversed, "a wave went out of order"),
        (Sabotage::ForgetsPending, "a rollback landed on an unverified release"),
        (Sabotage::ForgetsPendingReverts, "after RolledBack, a reachable cluster runs the release"),
    ] {
        let mut failures = (0..HISTORIES).filter_map(|seed| history(seed, Some(sabotage)).err());
        assert!(failures.any(|broken| broken.starts_with(expected)), "{sabotage:?} goes unnoticed");
    }
}
