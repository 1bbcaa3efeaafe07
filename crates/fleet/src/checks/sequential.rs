//! A test of a probability that stays valid however often its evidence is looked at.
//!
//! Each window has a number of trials. Each trial is a hit with a probability that the hypothesis bounds. The evidence
//! is the mean likelihood ratio of a few alternatives, mixed over the window in which they begin to hold. Under the
//! hypothesis the evidence is part of a supermartingale that starts at 1, so by Ville's inequality the chance that it
//! ever reaches `1 / α` is at most `α`.

/// One window.
#[derive(Clone, Copy, Debug)]
pub(super) struct Trials {
    pub(super) hits: f64,
    pub(super) count: f64,
    /// The bound on the probability of a hit.
    pub(super) probability: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Evidence {
    /// Each alternative's odds of a hit as a multiple of the hypothesis's, and the logarithm of its evidence.
    alternatives: Vec<(f64, f64)>,
    windows: f64,
}

impl Evidence {
    /// Gathers evidence that hits are more likely than the bound.
    pub(super) fn for_higher_rate() -> Self {
        Self::new(&[1.5, 2.0, 4.0, 10.0])
    }

    /// Gathers evidence that hits are less likely than the bound.
    pub(super) fn for_lower_rate() -> Self {
        Self::new(&[0.5, 0.25, 0.05])
    }

    fn new(ratios: &[f64]) -> Self {
        Self { alternatives: ratios.iter().map(|ratio| (*ratio, f64::NEG_INFINITY)).collect(), windows: 0.0 }
    }

    pub(super) fn add(&mut self, trials: Trials) {
        self.add_at_most(trials, f64::INFINITY);
    }

    /// The window adds at most `limit` to the logarithm. That only lowers the evidence, so the test stays valid. Returns
    /// the logarithm of the window's own evidence, without that limit.
    pub(super) fn add_at_most(&mut self, Trials { hits, count, probability }: Trials, limit: f64) -> f64 {
        if count <= 0.0 {
            return 0.0;
        }
        // The windows' shares add up to 1. Without them, a fault that begins late would first have to outweigh all the
        // good windows.
        self.windows += 1.0;
        let share = -(self.windows * (self.windows + 1.0)).ln();
        let likelihood =
            |ratio: f64| hits * ratio.ln() - count * (probability.min(1.0) * (ratio - 1.0)).ln_1p();
        for (ratio, evidence) in &mut self.alternatives {
            *evidence = log_sum([*evidence, share].into_iter()) + likelihood(*ratio).min(limit);
        }
        log_sum(self.alternatives.iter().map(|(ratio, _)| likelihood(*ratio)))
            - (self.alternatives.len() as f64).ln()
    }

    /// The natural logarithm of the evidence.
    pub(super) fn log(&self) -> f64 {
        log_sum(self.alternatives.iter().map(|(_, evidence)| *evidence))
            - (self.alternatives.len() as f64).ln()
    }
}

/// The logarithm of the sum of the numbers that have these logarithms.
fn log_sum(logs: impl Iterator<Item = f64> + Clone) -> f64 {
    let largest = logs.clone().fold(f64::NEG_INFINITY, f64::max);
    match largest.is_finite() {
        true => largest + logs.map(|log| (log - largest).exp()).sum::<f64>().ln(),
        false => largest,
    }
}

/// An upper bound on the mean of a Poisson count of `seen`. It is too low with a probability of at most `chance`.
pub(super) fn upper_bound(seen: f64, chance: f64) -> f64 {
    let nats = -chance.ln();
    seen + nats + (2.0 * seen * nats).sqrt()
}

/// The lower bound that matches [`upper_bound`].
pub(super) fn lower_bound(seen: f64, chance: f64) -> f64 {
    (seen - (-2.0 * seen * chance.ln()).sqrt()).max(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_window_has_half_the_mean_likelihood_ratio() {
        let mut evidence = Evidence::for_higher_rate();
        evidence.add(Trials { hits: 20.0, count: 100.0, probability: 0.1 });
        let ratio = |odds: f64| {
            let probability = 0.1 * odds / (0.9 + 0.1 * odds);
            (probability / 0.1_f64).powi(20) * ((1.0 - probability) / 0.9).powi(80)
        };
        let mean = [1.5, 2.0, 4.0, 10.0].map(ratio).iter().sum::<f64>() / 4.0;
        assert!((evidence.log().exp() - mean / 2.0).abs() < 1e-9 && (mean - 26.45).abs() < 0.01);
    }

    #[test]
    fn looking_after_every_window_does_not_raise_the_chance_of_a_false_alarm() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut alarms = |probability: f64| {
            let mut is_alarmed = || {
                let mut evidence = Evidence::for_higher_rate();
                (0..200).any(|_| {
                    let hits = (0..20).filter(|_| rng.f64() < probability).count() as f64;
                    evidence.add(Trials { hits, count: 20.0, probability: 0.1 });
                    evidence.log() >= 10_f64.ln()
                })
            };
            (0..500).filter(|_| is_alarmed()).count()
        };
        assert!((1..50).contains(&alarms(0.1)));
        assert_eq!(alarms(0.15), 500);
    }
}
