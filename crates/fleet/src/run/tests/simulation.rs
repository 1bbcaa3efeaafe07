//! Random histories of crashes, lost writes, stale reads, hanging and changing clusters, and edits. What really
//! happens to the clusters is checked against the promises, by a record that the step function never sees.

use std::collections::HashSet;

use fairlead_api::fleet::{Amount, Span, WaveState};
use fastrand::Rng;

use super::*;

const HISTORIES: u64 = 2000;
const RINGS: [&str; 3] = ["canary", "prod", "late"];
const BAKE: u32 = 4;
const PARALLEL: usize = 2;

/// A way to break the operator on purpose.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Sabotage {
    OrdersBeforeStoring,
    NoLimit,
    NoBake,
    WavesReversed,
    NoInheritance,
    ForgetsStragglers,
}

struct Simulation {
    bench: Bench,
    dice: Rng,
    sabotage: Option<Sabotage>,
    /// What the hub's cache shows, while that is behind.
    stale: Option<Vec<(Run, FleetRunSpec)>>,
    /// The seconds for which the operator has been up while each cluster ran its present value well.
    watched: HashMap<String, u32>,
    checked_writes: usize,
    /// The run and the name of each wave that has passed.
    passed: HashSet<(usize, String)>,
    /// The last good release.
    expected: String,
}

type Outcome = Result<(), String>;

fn ensure(holds: bool, broken: &str) -> Outcome {
    if holds { Ok(()) } else { Err(broken.to_owned()) }
}

impl Simulation {
    fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let mut dice = Rng::with_seed(seed);
        let mut wave = |ring: &str| {
            let (unverified, parallel, approval) =
                (dice.u8(..3), dice.usize(1..=PARALLEL), dice.u8(..4) == 0);
            json!({ "name": ring, "selector": { "matchLabels": { "ring": ring } }, "bake": format!("{BAKE}s"), "maxUnverified": unverified, "maxParallel": parallel, "approval": approval })
        };
        let spec = json!({ "waves": RINGS.map(&mut wave), "timeout": "20s", "gracePeriod": "3s" });
        let bench = Bench::new(&["canary-0", "prod-0", "late-0", "prod-1", "prod-2"], spec);
        let (stale, watched, checked_writes, passed) = Default::default();
        Self { bench, dice, sabotage, stale, watched, checked_writes, passed, expected: FIRST.into() }
    }

    fn chance(&mut self, one_in: u32) -> bool {
        self.dice.u32(..one_in) == 0
    }

    fn rules(&self) -> Rules {
        let mut spec = self.bench.spec.clone();
        match self.sabotage {
            Some(Sabotage::NoLimit) => {
                spec.waves.iter_mut().for_each(|wave| wave.max_parallel = Some(Amount::Count(99)))
            }
            Some(Sabotage::NoBake) => {
                spec.waves.iter_mut().for_each(|wave| wave.bake = Some(Span("1s".into())))
            }
            Some(Sabotage::WavesReversed) => spec.waves.reverse(),
            _ => {}
        }
        Rules::new("shop/web".into(), spec)
    }

    /// One pass of the hub, whose write may be refused or lose its reply.
    fn pass(&mut self, has_faults: bool) -> Outcome {
        let (rules, is_stale) = (self.rules(), self.stale.is_some());
        let read = self.stale.clone().unwrap_or_else(|| self.bench.runs.clone());
        let mut wanted = self.bench.decide(read.clone(), &rules);
        for cluster in wanted.iter_mut().skip(read.len()).flat_map(|(run, _)| &mut run.clusters) {
            cluster
                .previous
                .take_if(|_| self.sabotage == Some(Sabotage::NoInheritance) && !cluster.owes_revert);
        }
        for cluster in
            wanted.iter_mut().flat_map(|(run, _)| &mut run.clusters).filter(|cluster| cluster.owes_revert)
        {
            cluster.previous.take_if(|_| self.sabotage == Some(Sabotage::ForgetsStragglers));
        }
        let is_refused = wanted != read && (is_stale || (has_faults && self.chance(10)));
        let loses_reply = wanted != read && !is_refused && has_faults && self.chance(10);
        if !is_refused && !is_stale {
            self.bench.runs.clone_from(&wanted);
        }
        if !(is_refused || loses_reply) || self.sabotage == Some(Sabotage::OrdersBeforeStoring) {
            self.bench.post(&wanted, &rules);
        }
        let catches_up = !has_faults || self.chance(2);
        self.stale = if loses_reply { Some(read) } else { self.stale.take().filter(|_| !catches_up) };
        self.check_waves()
    }

    fn second(&mut self, has_faults: bool) -> Outcome {
        self.bench.now += Duration::from_secs(1);
        for cluster in &self.bench.clusters {
            let age = self.bench.now.as_second() - cluster.since.as_second();
            let watched = self.watched.entry(cluster.uid.clone()).or_default();
            *watched = if age <= ROLLING || is_bad(&cluster.value, &cluster.ring) { 0 } else { *watched + 1 };
        }
        if has_faults {
            self.disturb();
        }
        self.pass(has_faults)?;
        for index in 0..self.bench.clusters.len() {
            if !has_faults || !self.chance(4) {
                self.bench.visit(index);
                self.check_writes()?;
            }
        }
        Ok(())
    }

    fn disturb(&mut self) {
        let (count, roll) = (self.bench.clusters.len(), self.dice.u32(..100));
        let (one, bench) = (self.dice.usize(..count), &mut self.bench);
        match roll {
            0..4 => {
                (bench.process, self.stale) = (Process::default(), None);
                bench.now += Duration::from_secs(self.dice.u64(..3) * 50);
            }
            4..10 => bench.clusters[one].is_hung ^= true,
            10 if count < 8 => bench.join(&format!("{}-{}", RINGS[one % 3], bench.joined)),
            // Each ring keeps its first cluster, so that no wave is empty.
            11 if one >= RINGS.len() => drop(bench.clusters.remove(one)),
            12 => bench.spec.paused ^= true,
            13 => bench.spec.waves[one % 3].max_unverified = Some(Amount::Count(self.dice.u64(..3))),
            14 => bench.spec.waves[one % 3].approval ^= true,
            15..40 if !bench.runs.is_empty() => bench.approve(RINGS[one % 3]),
            _ => {}
        }
    }

    fn check_waves(&mut self) -> Outcome {
        let Some((run, _)) = self.bench.runs.last() else { return Ok(()) };
        for wave in run.waves.iter().filter(|wave| wave.state == WaveState::Passed) {
            if self.passed.insert((self.bench.runs.len() - 1, wave.name.clone())) {
                let is_baked = |cluster: &ClusterRun| self.watched.get(&cluster.uid) >= Some(&BAKE);
                let mut verified = run
                    .clusters
                    .iter()
                    .filter(|c| is_in(c, wave) && c.state == ClusterState::Verified)
                    .peekable();
                ensure(
                    verified.peek().is_some() && verified.all(is_baked),
                    "a wave passed without its bake",
                )?;
            }
        }
        Ok(())
    }

    fn check_writes(&mut self) -> Outcome {
        let (bench, from) =
            (&self.bench, std::mem::replace(&mut self.checked_writes, self.bench.writes.len()));
        for write in &bench.writes[from..] {
            let stored = bench.runs.get(write.run).map(|(run, _)| run);
            let entry = stored.and_then(|run| run.clusters.iter().find(|cluster| cluster.uid == write.uid));
            let (Some(run), Some(ClusterRun { previous: Some(_), .. })) = (stored, entry) else {
                // The record may have moved on since the order was given.
                let is_late = self.stale.is_some() && write.goal == Goal::Revert;
                return ensure(is_late, "a write cannot be undone");
            };
            if write.goal == Goal::Revert {
                ensure(!write.value.contains("-bad-"), "a rollback landed on an unverified release")?;
                continue;
            }
            let ring = &bench.clusters.iter().find(|cluster| cluster.uid == write.uid).unwrap().ring;
            let has_passed =
                |earlier: &&str| run.catch_up || self.passed.contains(&(write.run, earlier.to_string()));
            ensure(
                RINGS.iter().take_while(|earlier| **earlier != ring).all(has_passed),
                "a wave went out of order",
            )?;
            let is_rolling = |cluster: &&Fake| {
                let is_watched = run
                    .clusters
                    .iter()
                    .any(|entry| entry.uid == cluster.uid && entry.state != ClusterState::Unverified);
                cluster.ring == *ring
                    && cluster.value == write.value
                    && is_watched
                    && bench.now.as_second() - cluster.since.as_second() < ROLLING
            };
            ensure(
                bench.clusters.iter().filter(is_rolling).count() <= PARALLEL,
                "too many clusters changed at once",
            )?;
        }
        Ok(())
    }

    /// A release, perhaps after one that it cuts short, and then calm until nothing moves.
    fn episode(&mut self, number: u32, has_faults: bool) -> Outcome {
        if self.chance(3) {
            self.bench.release(&format!("{number}.0-bad-late"));
            (0..self.dice.u32(..40)).try_for_each(|_| self.second(has_faults))?;
        }
        let release = self
            .dice
            .choice(["", "", "-bad-canary", "-bad-prod", "-bad-late"])
            .map(|flaw| format!("{number}{flaw}"))
            .unwrap();
        self.bench.release(&release);
        if !release.contains("-bad-") {
            self.expected = release;
        }
        (0..self.dice.u32(..90)).try_for_each(|_| self.second(has_faults))?;

        self.bench.spec.paused = false;
        self.bench.spec.waves.iter_mut().for_each(|wave| wave.approval = false);
        self.bench.clusters.iter_mut().for_each(|cluster| cluster.is_hung = false);
        let mut calm = 0;
        for _ in 0..300 {
            self.second(false)?;
            calm = if self.bench.run().phase.is_over() && self.bench.process.orders.is_empty() {
                calm + 1
            } else {
                0
            };
            if calm > 2 {
                let is_as_expected = self.bench.clusters.iter().all(|cluster| cluster.value == self.expected);
                return ensure(is_as_expected, "the end state is not that of an undisturbed run");
            }
        }
        Err("it never came to rest".into())
    }
}

fn history(seed: u64, has_faults: bool, sabotage: Option<Sabotage>) -> Outcome {
    let mut simulation = Simulation::new(seed, sabotage);
    let outcome = (1..=2).try_for_each(|number| simulation.episode(number, has_faults));
    outcome.map_err(|broken| {
        format!(
            "{broken}, with seed {seed}: {}\n{}",
            simulation.bench.values(),
            json!(simulation.bench.runs.last())
        )
    })
}

#[test]
fn whatever_crashes_or_lags_the_promises_hold_and_the_end_is_that_of_an_undisturbed_run() {
    for seed in 0..HISTORIES {
        history(seed, seed % 20 != 0, None).unwrap_or_else(|broken| panic!("{broken}"));
    }
}

#[test]
fn each_promise_that_is_broken_on_purpose_is_caught() {
    for (sabotage, expected) in [
        (Sabotage::OrdersBeforeStoring, "a write cannot be undone"),
        (Sabotage::NoLimit, "too many clusters changed at once"),
        (Sabotage::NoBake, "a wave passed without its bake"),
        (Sabotage::WavesReversed, "a wave went out of order"),
        (Sabotage::NoInheritance, "a rollback landed on an unverified release"),
        (Sabotage::ForgetsStragglers, "the end state is not that of an undisturbed run"),
    ] {
        let mut failures = (0..HISTORIES).filter_map(|seed| history(seed, true, Some(sabotage)).err());
        assert!(failures.any(|broken| broken.starts_with(expected)), "{sabotage:?} goes unnoticed");
    }
}
