//! Whole runs of a `compare` check over made-up fleets. `docs/checks.md` has the figures that it prints.
//!
//! `FAIRLEAD_TEST_COMPARISONS` says how many runs to make.

use fairlead_api::fleet::CompareCheck;
use fastrand::Rng;

use super::comparison::{Baseline, Comparison, ControlCounts, Counts, Finding, Thresholds};

const RUNS: u64 = 100;
/// The clusters of each wave. The first has steps.
const WAVES: [usize; 4] = [1, 9, 30, 60];
const CLUSTERS: usize = 100;
const WEIGHTS: [f64; 2] = [0.05, 0.25];
/// In windows of a minute.
const BAKE: u32 = 10;
const EARLIER: u32 = 60;
const CONTROLS: usize = 5;
/// A run that lasts this long is taken to be waiting for a person.
const LONGEST_RUN: u32 = 1500;
const THRESHOLD_BREACHES: u32 = 3;

struct Cluster {
    /// Requests in a window, on average.
    load: f64,
    error_rate: f64,
    /// The cluster's time of day, as a fraction of a day.
    phase: f64,
    earlier: Counts,
    judge: Verification,
}

/// What has been gathered of a cluster that has the release.
#[derive(Default)]
struct Verification {
    comparison: Comparison,
    breaches: u32,
    baked: u32,
    /// The controls' earlier events, counted at the same time as this cluster's.
    controls: Vec<Counts>,
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Compare,
    /// Three windows in a row above this rate fail.
    Threshold(f64),
}

#[derive(Clone, Copy)]
struct Scenario {
    method: Method,
    /// The release's error rate, as a multiple of the earlier rate.
    rate_multiplier: f64,
    has_steps: bool,
    outages: Outages,
}

/// Every third run has an outage in all clusters. This says when it may come.
#[derive(Clone, Copy, PartialEq)]
enum Outages {
    Never,
    /// Only while some clusters lack the release.
    WithControls,
    AnyTime,
}

#[derive(Clone, Copy, Debug)]
struct RunResult {
    is_rolled_back: bool,
    is_stuck: bool,
    minutes: u32,
    /// How many clusters had the release in full.
    updated: usize,
}

struct Run {
    rng: Rng,
    scenario: Scenario,
    clusters: Vec<Cluster>,
    minute: u32,
    outage: std::ops::Range<u32>,
    updated: usize,
}

fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

fn poisson(rng: &mut Rng, mean: f64) -> f64 {
    if mean > 30.0 {
        return (mean + mean.sqrt() * normal(rng)).round().max(0.0);
    }
    let mut product = 1.0;
    let draws = std::iter::repeat_with(|| {
        product *= rng.f64();
        product
    });
    draws.take_while(|product| *product > (-mean).exp()).count() as f64
}

impl Run {
    fn new(seed: u64, scenario: Scenario) -> Self {
        let mut rng = Rng::with_seed(seed);
        let cluster = |_| Cluster {
            load: 6000.0 * normal(&mut rng).exp(),
            error_rate: 0.005 * (0.7 * normal(&mut rng)).exp(),
            phase: rng.f64(),
            earlier: Counts::default(),
            judge: Verification::default(),
        };
        let clusters = (0..CLUSTERS).map(cluster).collect();
        let start = rng.u32(..60);
        let outage = if scenario.outages != Outages::Never && seed.is_multiple_of(3) {
            start..start + 10
        } else {
            0..0
        };
        Self { rng, scenario, clusters, minute: 0, outage, updated: 0 }
    }

    /// The events of a share of one cluster's traffic. Its load varies threefold in a day, and its rate from minute to
    /// minute.
    fn events(&mut self, index: usize, share: f64, rate_multiplier: f64, minutes: u32) -> Counts {
        let cluster = &self.clusters[index];
        let day = std::f64::consts::TAU * (cluster.phase + f64::from(self.minute) / 1440.0);
        // Prometheus has two scrapes of a minute, half a minute apart, and doubles what lies between them.
        let factor = if minutes == 1 { 2.0 } else { 1.0 };
        let mean = cluster.load * (1.0 + 0.5 * day.sin()) * share * f64::from(minutes);
        let total = poisson(&mut self.rng, mean / factor);
        let noise = if minutes == 1 { (0.2 * normal(&mut self.rng) - 0.02).exp() } else { 1.0 };
        let is_in_outage = minutes == 1
            && self.outage.contains(&self.minute)
            && (self.updated < CLUSTERS || self.scenario.outages == Outages::AnyTime);
        let rate = cluster.error_rate * rate_multiplier * noise + if is_in_outage { 0.03 } else { 0.0 };
        Counts { bad: factor * poisson(&mut self.rng, total * rate).min(total), total: factor * total }
    }

    /// Judges one window. Returns whether the cluster has baked, or `None` if it has failed.
    fn judge(&mut self, index: usize, release: Counts, baseline: Baseline<'_>) -> Option<bool> {
        let thresholds =
            Thresholds::new(&CompareCheck::default(), CLUSTERS + usize::from(self.scenario.has_steps));
        let judge = &mut self.clusters[index].judge;
        let is_healthy = match self.scenario.method {
            _ if release.total == 0.0 => false,
            Method::Compare => match judge.comparison.add(release, baseline, thresholds) {
                Finding::Failed => return None,
                Finding::InDoubt => {
                    judge.baked = 0;
                    false
                }
                finding => finding == Finding::Passed,
            },
            Method::Threshold(rate) => {
                judge.breaches = if release.bad > rate * release.total { judge.breaches + 1 } else { 0 };
                judge.breaches == 0
            }
        };
        judge.baked = if judge.breaches > 0 { 0 } else { judge.baked };
        judge.baked += u32::from(is_healthy);
        (judge.breaches < THRESHOLD_BREACHES).then_some(is_healthy && judge.baked >= BAKE)
    }

    fn step(&mut self, weight: f64) -> Option<()> {
        self.clusters[0].judge.comparison.begin_step();
        self.clusters[0].judge.baked = 0;
        loop {
            self.minute += 1;
            let release = self.events(0, weight, self.scenario.rate_multiplier, 1);
            let stable = self.events(0, 1.0 - weight, 1.0, 1);
            if self.judge(0, release, Baseline::Stable(stable))? || self.minute >= LONGEST_RUN {
                return Some(());
            }
        }
    }

    /// The whole wave gets the release at once. Earlier waves go on being judged.
    fn wave(&mut self, size: usize) -> Option<()> {
        let first = self.updated;
        self.updated += size;
        let controls = CLUSTERS - CONTROLS..CLUSTERS;
        let earlier = Vec::from_iter(controls.clone().map(|index| self.events(index, 1.0, 1.0, EARLIER)));
        for index in first..self.updated {
            self.clusters[index].earlier = self.events(index, 1.0, 1.0, EARLIER);
            self.clusters[index].judge =
                Verification { controls: earlier.clone(), ..Verification::default() };
        }
        let mut baked = vec![false; self.updated];
        while baked[first..].contains(&false) && self.minute < LONGEST_RUN {
            self.minute += 1;
            let unchanged = controls.clone().filter(|_| self.updated < CLUSTERS).collect::<Vec<_>>();
            let now = Vec::from_iter(unchanged.into_iter().map(|index| self.events(index, 1.0, 1.0, 1)));
            for (index, baked) in baked.iter_mut().enumerate() {
                let release = self.events(index, 1.0, self.scenario.rate_multiplier, 1);
                let Cluster { earlier, judge, .. } = &self.clusters[index];
                let pairs = judge.controls.iter().zip(&now);
                let controls = Vec::from_iter(
                    pairs.map(|(earlier, now)| ControlCounts { earlier: *earlier, now: *now }),
                );
                *baked =
                    self.judge(index, release, Baseline::Fleet { earlier: *earlier, controls: &controls })?;
            }
        }
        Some(())
    }

    fn end(mut self) -> RunResult {
        let weights = if self.scenario.has_steps { &WEIGHTS[..] } else { &[] };
        let steps = weights.iter().try_for_each(|weight| self.step(*weight));
        let outcome = steps.and_then(|()| WAVES.into_iter().try_for_each(|size| self.wave(size)));
        RunResult {
            is_rolled_back: outcome.is_none(),
            is_stuck: self.minute >= LONGEST_RUN,
            minutes: self.minute,
            updated: self.updated,
        }
    }
}

/// Prints how the runs ended, and returns the shares that were rolled back, and rolled back within the first wave.
fn simulate(name: &str, scenario: Scenario) -> [f64; 2] {
    let runs = std::env::var("FAIRLEAD_TEST_COMPARISONS").map_or(RUNS, |count| count.parse().unwrap());
    let endings = Vec::from_iter((0..runs).map(|seed| Run::new(seed, scenario).end()));
    let share =
        |predicate: fn(&&RunResult) -> bool| endings.iter().filter(predicate).count() as f64 / runs as f64;
    let shares =
        [share(|end| end.is_rolled_back), share(|end| end.is_rolled_back && end.updated <= WAVES[0])];
    let mut minutes = Vec::from_iter(endings.iter().map(|end| end.minutes));
    minutes.sort_unstable();
    println!(
        "{name}: {:.2}% rolled back, {:.2}% in the first cluster, {:.2}% stuck; minutes: median {}, 9 in 10 within {}",
        100.0 * shares[0],
        100.0 * shares[1],
        100.0 * share(|end| end.is_stuck),
        minutes[minutes.len() / 2],
        minutes[minutes.len() * 9 / 10],
    );
    shares
}

const GOOD: Scenario = Scenario {
    method: Method::Compare,
    rate_multiplier: 1.0,
    has_steps: true,
    outages: Outages::WithControls,
};

#[test]
fn under_one_good_release_in_a_hundred_is_rolled_back_in_a_fleet_of_unlike_clusters() {
    assert!(simulate("good, compare", GOOD)[0] < 0.01);
}

#[test]
fn an_outage_that_comes_when_no_cluster_lacks_the_release_is_blamed_on_it() {
    assert!(
        simulate("good, compare, outages at any time", Scenario { outages: Outages::AnyTime, ..GOOD })[0]
            > 0.01
    );
}

#[test]
fn a_fivefold_rate_is_caught_in_the_first_cluster_in_99_runs_of_100() {
    assert!(simulate("fivefold, compare", Scenario { rate_multiplier: 5.0, ..GOOD })[1] >= 0.99);
    let calm = Scenario { rate_multiplier: 5.0, outages: Outages::Never, ..GOOD };
    assert!(
        simulate("fivefold, compare, no outage or steps", Scenario { has_steps: false, ..calm })[1] >= 0.99
    );
}

#[test]
fn a_fixed_threshold_either_rolls_back_good_releases_or_lets_a_fivefold_rate_out() {
    for rate in [0.01, 0.02, 0.05] {
        let good = Scenario { method: Method::Threshold(rate), ..GOOD };
        let [false_alarms, _] = simulate(&format!("good, threshold {rate}"), good);
        simulate(&format!("good, threshold {rate}, no outage"), Scenario { outages: Outages::Never, ..good });
        let [_, caught] =
            simulate(&format!("fivefold, threshold {rate}"), Scenario { rate_multiplier: 5.0, ..good });
        assert!(false_alarms > 0.01 || caught < 0.99);
    }
}
