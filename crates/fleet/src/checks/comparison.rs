//! Judges a release's rate of bad events against a baseline, one window at a time.

use std::fmt;

use fairlead_api::fleet::CompareCheck;

use super::sequential::{Evidence, Trials, lower_bound, upper_bound};

/// The chance of passing a release that has twice the tolerated rate.
const MISS_RATE: f64 = 0.01;
/// A release with this much evidence against it, in total or in the latest window, does not pass. It has not failed
/// yet.
const DOUBT_EVIDENCE: f64 = 10.0;
/// Bad events come in bursts, so one window gives at most this share of the evidence that fails a release. The limit is
/// lifted if the stable Pods show the release to be at least `SEVERE_RATIO` times as bad as tolerated.
const WINDOW_SHARE: f64 = 0.5;
const SEVERE_RATIO: f64 = 4.0;
/// Clusters differ by chance in ways that Pods behind one route do not. So in a comparison with other clusters, a rate
/// below this share of `min_detectable_rate` never fails.
const NOISE_SHARE: f64 = 0.2;
/// The chance that the rate which a release passes against is higher than the cluster's true earlier rate.
const ESTIMATE_ERROR: f64 = 0.3;
/// With fewer earlier events than this, a cluster's own rate is unknown. It is then assumed to be at most
/// `MAX_RATIO_TO_CONTROLS` times the controls' rate.
const FEW_EVENTS: f64 = 100.0;
const MAX_RATIO_TO_CONTROLS: f64 = 10.0;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Counts {
    pub(crate) bad: f64,
    pub(crate) total: f64,
}

/// The events of one control, which is a cluster that does not have the release.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ControlCounts {
    /// The events before the release, counted at the same time as the judged cluster's.
    pub(crate) earlier: Counts,
    pub(crate) now: Counts,
}

/// What one window of the release is measured against.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Baseline<'a> {
    /// The Pods that have the rest of the same traffic.
    Stable(Counts),
    /// The cluster before the release, and how others have changed since.
    Fleet { earlier: Counts, controls: &'a [ControlCounts] },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Thresholds {
    pub(crate) tolerance: f64,
    /// This test's share of the run's false-alarm rate.
    pub(crate) false_alarm_rate: f64,
    pub(crate) min_detectable_rate: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Finding {
    Passed,
    Failed,
    /// Holds the percentage of the evidence for a pass that is still missing.
    Undecided(u8),
    InDoubt,
}

/// The evidence in one cluster.
#[derive(Clone, Debug)]
pub(crate) struct Comparison {
    /// Evidence that the release is worse than tolerated.
    worse: Evidence,
    /// Evidence that the release is less than twice as bad as tolerated.
    comparable: Evidence,
    /// Evidence that the release's rate is too low to matter.
    low: Evidence,
    has_passed: bool,
    release: Counts,
    /// The stable Pods or the controls, in the same windows.
    others: Counts,
    /// The cluster's own earlier events, unless it is compared with the stable Pods.
    earlier: Option<Counts>,
    /// The release's rate in the latest window, and the rate that it was measured against.
    latest_rates: (f64, f64),
}

impl Thresholds {
    /// `tests` is the number of statistical tests in the run, which share the false-alarm rate.
    pub(crate) fn new(check: &CompareCheck, tests: usize) -> Self {
        Self {
            tolerance: check.tolerance.unwrap_or(1.5),
            false_alarm_rate: check.false_alarm_rate.unwrap_or(0.01) / tests.max(1) as f64,
            min_detectable_rate: check.min_detectable_rate.unwrap_or(0.005),
        }
    }
}

impl Counts {
    fn rate(self) -> f64 {
        if self.total > 0.0 { self.bad / self.total } else { 0.0 }
    }

    fn add(&mut self, more: Self) {
        self.bad += more.bad;
        self.total += more.total;
    }

    /// PromQL's `increase` extrapolates from as little as half a window, so only half of its count is taken as
    /// evidence.
    fn scraped(self) -> Self {
        Self { bad: self.bad / 2.0, total: self.total / 2.0 }
    }

    fn against(self, rate: f64) -> Trials {
        Trials { hits: self.bad, count: self.total, probability: rate }
    }

    /// Tests the release's share of both sides' bad events, assuming that its rate is `ratio` times the other side's.
    /// The expected share does not depend on the load or on the common rate.
    fn against_share(self, other: Self, ratio: f64) -> Trials {
        let probability = ratio * self.total / (ratio * self.total + other.total);
        Trials { hits: self.bad, count: self.bad + other.bad, probability }
    }
}

impl Default for Comparison {
    fn default() -> Self {
        Self {
            worse: Evidence::for_higher_rate(),
            comparable: Evidence::for_lower_rate(),
            low: Evidence::for_lower_rate(),
            has_passed: false,
            release: Counts::default(),
            others: Counts::default(),
            earlier: None,
            latest_rates: (0.0, 0.0),
        }
    }
}

impl Comparison {
    /// Each canary step needs its own evidence for a pass. The evidence against the release is kept.
    pub(crate) fn begin_step(&mut self) {
        *self = Self { worse: self.worse.clone(), ..Self::default() };
    }

    pub(crate) fn latest_rates(&self) -> (f64, f64) {
        self.latest_rates
    }

    /// Adds one window. Both sides must have had events in it.
    pub(crate) fn add(&mut self, release: Counts, baseline: Baseline<'_>, thresholds: Thresholds) -> Finding {
        let Thresholds { tolerance, mut false_alarm_rate, min_detectable_rate } = thresholds;
        let limit = -false_alarm_rate.ln() * WINDOW_SHARE;
        self.release.add(release);
        self.low.add(release.against(min_detectable_rate));
        let latest = match baseline {
            Baseline::Stable(stable) => {
                self.others.add(stable);
                self.latest_rates = (release.rate(), stable.rate());
                self.comparable.add(release.against_share(stable, 2.0 * tolerance));
                let is_severe = release.rate() >= SEVERE_RATIO * tolerance * stable.rate();
                let trials = release.scraped().against_share(stable.scraped(), tolerance);
                self.worse.add_at_most(trials, if is_severe { f64::INFINITY } else { limit })
            }
            Baseline::Fleet { earlier, controls } => {
                // The other half of the false-alarm rate covers an earlier rate that was low by chance.
                false_alarm_rate /= 2.0;
                self.earlier = Some(earlier);
                controls.iter().for_each(|control| self.others.add(control.now));
                let likely = likely_rate(earlier, controls);
                self.latest_rates = (release.rate(), likely);
                self.comparable.add(release.against(2.0 * tolerance * likely));
                let highest = highest_rate(earlier, controls, false_alarm_rate, min_detectable_rate);
                let tolerated = (tolerance * highest).max(NOISE_SHARE * min_detectable_rate);
                self.worse.add_at_most(release.scraped().against(tolerated), limit)
            }
        };
        let needed = -MISS_RATE.ln();
        let gathered = self.comparable.log().max(self.low.log());
        self.has_passed |= gathered >= needed;
        match self.worse.log() {
            against if against >= -false_alarm_rate.ln() => Finding::Failed,
            against if against.max(latest) >= DOUBT_EVIDENCE.ln() => Finding::InDoubt,
            _ if self.has_passed => Finding::Passed,
            _ => Finding::Undecided((100.0 * (1.0 - gathered.max(0.0) / needed)).ceil() as u8),
        }
    }
}

/// The cluster's likely rate without the release, which is the baseline for a pass. Within the range that the cluster's
/// own earlier events allow, it is assumed to be like the controls.
fn likely_rate(earlier: Counts, controls: &[ControlCounts]) -> f64 {
    let trend = Trend::without_worst(controls);
    if earlier.total <= 0.0 {
        return trend.now;
    }
    let lowest = lower_bound(earlier.bad, ESTIMATE_ERROR) / earlier.total;
    let highest = upper_bound(earlier.bad, ESTIMATE_ERROR) / earlier.total;
    trend.least(trend.earlier.min(highest).max(lowest))
}

/// An upper bound on the cluster's rate without the release, which is wrong with a chance of `error`. It is 1 without
/// any data.
fn highest_rate(earlier: Counts, controls: &[ControlCounts], error: f64, min_detectable_rate: f64) -> f64 {
    let trend = Trend::new(controls.iter());
    if earlier.total < FEW_EVENTS && !controls.is_empty() {
        MAX_RATIO_TO_CONTROLS * trend.now.max(min_detectable_rate)
    } else if earlier.total > 0.0 {
        trend.most(upper_bound(earlier.bad, error) / earlier.total)
    } else {
        1.0
    }
}

/// The controls' rate in one window, and the rate that they had earlier at the same mix of traffic.
struct Trend {
    earlier: f64,
    now: f64,
}

impl Trend {
    fn new<'a>(controls: impl Iterator<Item = &'a ControlCounts>) -> Self {
        let mut earlier = Counts::default();
        let mut now = Counts::default();
        for control in controls {
            earlier.add(Counts { bad: control.earlier.rate() * control.now.total, total: control.now.total });
            now.add(control.now);
        }
        Self { earlier: earlier.rate(), now: now.rate() }
    }

    /// Leaves out the worst control, so that an outage in one control cannot let a release pass.
    fn without_worst(controls: &[ControlCounts]) -> Self {
        let excess = |control: &ControlCounts| control.now.bad - control.earlier.rate() * control.now.total;
        let mut sorted = Vec::from_iter(controls);
        sorted.sort_by(|one, other| excess(one).total_cmp(&excess(other)));
        sorted.truncate(controls.len().saturating_sub(1).max(1));
        Self::new(sorted.into_iter())
    }

    /// What a cluster's earlier rate has become, if a common cause has added to every rate, or has multiplied it.
    fn applied_to(&self, rate: f64) -> [f64; 2] {
        let added = rate + (self.now - self.earlier).max(0.0);
        [added, if self.earlier > 0.0 { rate * (self.now / self.earlier).max(1.0) } else { added }]
    }

    fn most(&self, rate: f64) -> f64 {
        self.applied_to(rate).into_iter().fold(0.0, f64::max)
    }

    fn least(&self, rate: f64) -> f64 {
        self.applied_to(rate).into_iter().fold(f64::INFINITY, f64::min)
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2}% ({:.0} of {:.0})", 100.0 * self.rate(), self.bad, self.total)
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the release has {} bad events", self.release)?;
        match self.earlier {
            None => return write!(f, ", and the stable Pods {}", self.others),
            Some(earlier) if earlier.total > 0.0 => write!(f, ", and the cluster had {earlier} before it")?,
            Some(_) => write!(f, ", and the cluster had no events before it")?,
        }
        if self.others.total > 0.0 {
            write!(f, ", while clusters without it have {}", self.others)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const THRESHOLDS: Thresholds =
        Thresholds { tolerance: 1.5, false_alarm_rate: 1e-4, min_detectable_rate: 0.005 };

    fn counts(percent: f64, total: f64) -> Counts {
        Counts { bad: percent * total / 100.0, total }
    }

    /// The finding after twenty equal windows.
    fn finding(release: Counts, baseline: Baseline<'_>) -> Finding {
        let mut comparison = Comparison::default();
        (0..20).map(|_| comparison.add(release, baseline, THRESHOLDS)).last().unwrap()
    }

    #[test]
    fn a_release_is_judged_by_the_stable_pods_and_not_by_its_own_rate() {
        let against =
            |release, stable| finding(counts(release, 500.0), Baseline::Stable(counts(stable, 9500.0)));
        assert_eq!([against(10.0, 10.0), against(0.0, 0.0), against(1.0, 5.0)], [Finding::Passed; 3]);
        assert_eq!([against(10.0, 0.0), against(1.0, 0.2), against(100.0, 30.0)], [Finding::Failed; 3]);
    }

    #[test]
    fn few_events_decide_nothing_and_the_message_has_both_sides() {
        let mut comparison = Comparison::default();
        let stable = Baseline::Stable(counts(0.0, 1900.0));
        let findings = [(); 20].map(|()| comparison.add(counts(0.0, 100.0), stable, THRESHOLDS));
        assert!(
            matches!(findings[0], Finding::Undecided(100))
                && matches!(findings[8], Finding::Undecided(1..60))
        );
        let first_pass = findings.iter().position(|finding| *finding == Finding::Passed);
        assert_eq!((first_pass, findings[19]), (Some(12), Finding::Passed), "the docs say 1,300 events");
        assert_eq!(
            comparison.to_string(),
            "the release has 0.00% (0 of 2000) bad events, and the stable Pods 0.00% (0 of 38000)"
        );
        comparison.begin_step();
        assert_eq!(comparison.add(counts(0.0, 100.0), stable, THRESHOLDS), Finding::Undecided(100));
    }

    #[test]
    fn a_fault_that_begins_after_a_long_good_time_need_not_outweigh_that_time() {
        let mut comparison = Comparison::default();
        let stable = Baseline::Stable(counts(1.0, 9000.0));
        let after_good = (0..1000).map(|_| comparison.add(counts(1.0, 1000.0), stable, THRESHOLDS)).last();
        assert_eq!(after_good, Some(Finding::Passed));
        let findings = [(); 6].map(|()| comparison.add(counts(5.0, 1000.0), stable, THRESHOLDS));
        assert_eq!([findings[0], findings[5]], [Finding::InDoubt, Finding::Failed]);
    }

    #[test]
    fn a_cluster_is_judged_by_its_own_past_and_by_what_has_happened_to_the_others() {
        let judged = |[before, now]: [f64; 2], others: &[[f64; 2]]| {
            let control = |[before, now]: &[f64; 2]| ControlCounts {
                earlier: counts(*before, 1e5),
                now: counts(*now, 2000.0),
            };
            let controls = Vec::from_iter(others.iter().map(control));
            finding(
                counts(now, 2000.0),
                Baseline::Fleet { earlier: counts(before, 1e5), controls: &controls },
            )
        };
        let calm = [[0.1, 0.1]; 3];
        assert_eq!(
            [judged([5.0, 5.0], &calm), judged([5.0, 5.0], &[]), judged([0.0, 0.05], &calm)],
            [Finding::Passed; 3]
        );
        assert_eq!(
            [judged([1.0, 5.0], &[[9.0, 9.0]]), judged([0.0, 1.0], &calm), judged([1.0, 5.0], &[])],
            [Finding::Failed; 3]
        );
        // An outage that adds to every rate, and one that multiplies them.
        assert_ne!(judged([0.1, 5.1], &[[2.0, 7.0]; 3]), Finding::Failed);
        assert_ne!(judged([2.0, 20.0], &[[0.1, 1.0]; 3]), Finding::Failed);
        // One control has trouble of its own.
        assert_ne!(judged([1.0, 5.0], &[[1.0, 1.0], [1.0, 1.0], [1.0, 30.0]]), Finding::Passed);
    }

    #[test]
    fn one_bad_window_in_one_cluster_holds_the_release_and_several_fail_it() {
        let mut comparison = Comparison::default();
        let baseline = Baseline::Fleet { earlier: counts(1.0, 1e6), controls: &[] };
        let findings = [50.0, 1.0, 1.0, 50.0, 50.0, 50.0, 50.0]
            .map(|percent| comparison.add(counts(percent, 1e5), baseline, THRESHOLDS));
        assert_eq!(
            [findings[0], findings[2], findings[4], findings[6]],
            [Finding::InDoubt, Finding::Passed, Finding::InDoubt, Finding::Failed]
        );
    }

    #[test]
    fn a_window_that_goes_bad_after_a_pass_is_in_doubt_at_once() {
        let mut comparison = Comparison::default();
        let baseline = Baseline::Fleet { earlier: counts(1.0, 1e6), controls: &[] };
        let mut add = |percent| comparison.add(counts(percent, 1000.0), baseline, THRESHOLDS);
        assert_eq!((0..100).map(|_| add(1.0)).last(), Some(Finding::Passed));
        assert_eq!(add(100.0), Finding::InDoubt);
    }

    #[test]
    fn with_few_earlier_events_the_controls_decide_and_without_those_a_high_rate_is_undecided() {
        let judged = |percent, earlier, others: Option<f64>| {
            let control = others
                .map(|percent| ControlCounts { earlier: counts(percent, 1e5), now: counts(percent, 2000.0) });
            finding(counts(percent, 2000.0), Baseline::Fleet { earlier, controls: control.as_slice() })
        };
        let none = Counts::default();
        assert_eq!(
            [judged(0.0, none, None), judged(2.0, counts(0.0, 50.0), Some(2.0))],
            [Finding::Passed; 2]
        );
        assert_eq!(
            [judged(10.0, none, None), judged(10.0, counts(10.0, 20.0), None)],
            [Finding::Undecided(100); 2]
        );
        assert_eq!(judged(50.0, none, Some(0.1)), Finding::Failed);
    }
}
