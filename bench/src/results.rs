//! Collects measurements, and prints their medians. Progress goes to standard error.

use std::fmt;

/// The name of our own program in every row.
pub const OURS: &str = "Fairlead";

#[derive(Default)]
pub struct Results {
    /// The size that is being measured.
    pub percent: usize,
    pub failures: Vec<anyhow::Error>,
    series: Vec<(Key, Vec<f64>)>,
}

/// The measure, the size and the program.
type Key = (&'static str, usize, &'static str);

/// The nearest-rank quantile: 0.5 gives the median.
pub fn quantile(values: &[f64], share: f64) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get(((sorted.len() as f64 * share).ceil() as usize).saturating_sub(1)).copied()
}

impl Results {
    /// Prints and keeps the error, if there is one, so that the other measurements can go on.
    pub fn record_failure(&mut self, outcome: anyhow::Result<()>) {
        if let Err(error) = outcome {
            eprintln!("{error:#}");
            self.failures.push(error);
        }
    }

    /// Adds a measurement. A value of `None` shows the program as not run.
    pub fn add(&mut self, measure: &'static str, program: &'static str, value: impl Into<Option<f64>>) {
        let key = (measure, self.percent, program);
        let value = value.into();
        eprintln!("{}% {measure}: {program} {value:.2?}", self.percent);
        match self.series.iter_mut().find(|(known, _)| *known == key) {
            Some((_, values)) => values.extend(value),
            None => self.series.push((key, Vec::from_iter(value))),
        }
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "| Measure | Size | Program | Median | Least | Most | Fairlead's share |\n|---|---|---|---|---|---|---|"
        )?;
        let mut series: Vec<_> = self.series.iter().collect();
        series.sort_by_key(|((measure, percent, _), _)| {
            (self.series.iter().position(|((first, ..), _)| first == measure), *percent)
        });
        for ((measure, percent, program), values) in series {
            let ours = self
                .series
                .iter()
                .find(|(key, _)| *key == (measure, *percent, OURS))
                .and_then(|(_, ours)| quantile(ours, 0.5));
            let share = ours
                .zip(quantile(values, 0.5))
                .filter(|_| *program != OURS)
                .map(|(ours, theirs)| format!("{:.3}", ours / theirs));
            let [median, least, most] = [0.5, 0.0, 1.0]
                .map(|share| quantile(values, share).map_or("not run".into(), |value| format!("{value:.2}")));
            writeln!(
                f,
                "| {measure} | {percent}% | {program} | {median} | {least} | {most} | {} |",
                share.unwrap_or_default()
            )?;
        }
        Ok(())
    }
}
