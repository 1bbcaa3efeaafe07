//! The `compare` check: counts both sides' events, one window after another.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use fairlead_api::fleet::{CompareCheck, Span};
use fairlead_health::between;
use fairlead_runtime::names::fingerprint;
use futures::future::join_all;
use jiff::Timestamp;

use super::{
    CheckState, Subject,
    counts::{Window, queries_id},
    note_point,
    proxy::CheckError,
};
use crate::{
    checks::comparison::{Baseline, Comparison, Counts, Finding, Thresholds},
    step::Verdict,
    target::Connection,
};

/// The clusters of a large run spread out their queries, at about this rate.
const CLUSTERS_PER_SECOND: usize = 50;
const DEFAULT_INTERVAL: Duration = Duration::from_secs(60);

/// What one check has gathered in one cluster.
#[derive(Clone, Default)]
pub(super) struct Windows {
    comparison: Comparison,
    /// The end of the next window.
    next_end: Option<Timestamp>,
    /// Each control's earlier events, by the UID of its member.
    earlier: HashMap<String, Counts>,
}

impl Windows {
    pub(super) fn begin_step(&mut self) {
        self.comparison.begin_step();
        self.next_end = None;
    }
}

fn interval_seconds(check: &CompareCheck) -> i64 {
    let interval = check.interval.as_ref().and_then(Span::duration).unwrap_or(DEFAULT_INTERVAL);
    i64::try_from(interval.as_secs()).unwrap_or(i64::MAX).max(1)
}

fn at_second(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap_or(Timestamp::MAX)
}

impl Connection<'_> {
    /// How many seconds after its end a window is queried. Prometheus takes a while to store the last samples.
    fn delay(&self, interval: i64) -> i64 {
        let tests = self.task.comparisons.as_ref().map_or(0, |comparisons| comparisons.count);
        let spread = i64::try_from(tests / CLUSTERS_PER_SECOND).unwrap_or(i64::MAX).min(interval / 2);
        let turn: i64 = fingerprint(&[&self.task.cluster]).bytes().map(i64::from).sum();
        interval / 12 + turn % (spread + 1)
    }

    /// Returns `None` if the check passes.
    pub(super) async fn compare(
        &self,
        name: &str,
        check: &CompareCheck,
        subject: &Subject,
        state: &mut CheckState,
    ) -> Result<Option<Verdict>, CheckError> {
        let interval = interval_seconds(check);
        let now = Timestamp::now();
        let delay = self.delay(interval);
        let windows = &mut state.windows;
        // Windows never overlap. Outside a step they end at the same times in all clusters, which share their controls.
        let first_end = now.as_second() + 1 + interval;
        let first_end =
            if subject.step.is_some() { first_end } else { (first_end + interval - 1) / interval * interval };
        let is_first = windows.next_end.is_none();
        let due = windows.next_end.get_or_insert(at_second(first_end)).as_second();
        if now.as_second() < due + delay {
            state.due_at = Some(Instant::now() + between(now, at_second(due + delay)));
            let first = Verdict::Checking(format!("{name} waits for its first window"));
            return Ok(if is_first { Some(first) } else { state.last.clone() });
        }
        let end = due + (now.as_second() - delay - due) / interval * interval;
        windows.next_end = Some(at_second(end + interval));
        state.due_at = Some(Instant::now() + between(now, at_second(end + interval + delay)));

        let length = Duration::from_secs(interval.unsigned_abs());
        let window = Window {
            member: &self.task.member,
            pods: &subject.pods,
            length,
            end: at_second(end),
            has_had_good: false,
        };
        let finding = self.add_window(check, subject, window, windows).await?;
        let rates = &windows.comparison;
        let (release, baseline) = rates.latest_rates();
        note_point(&mut state.series, window.end, release, Some(baseline));
        Ok(match finding {
            Finding::Passed => None,
            Finding::Failed => Some(Verdict::CheckFailed(format!("{name} failed: {rates}"))),
            Finding::InDoubt => {
                Some(Verdict::CheckInDoubt(format!("{name} is in doubt, and needs more events: {rates}")))
            }
            Finding::Undecided(percent) => {
                Some(Verdict::NoData(format!("{name} lacks {percent}% of the evidence for a pass: {rates}")))
            }
        })
    }

    async fn add_window(
        &self,
        check: &CompareCheck,
        subject: &Subject,
        window: Window<'_>,
        windows: &mut Windows,
    ) -> Result<Finding, CheckError> {
        let comparisons = self.task.comparisons.clone().unwrap_or_default();
        let mut controls = Vec::new();
        let baseline = match &subject.step {
            Some(step) => {
                let window = Window { pods: &step.stable_pods, ..window };
                Baseline::Stable(self.count_nonempty(check, window, "the stable Pods").await?)
            }
            None => {
                let queries = queries_id(check);
                let earlier = self.task.baseline.rates.iter().find(|rate| rate.queries == queries);
                let at = earlier.and_then(|rate| rate.at.as_ref()).map_or(window.end, |at| at.0);
                let counts = comparisons.controls.iter().map(|control| {
                    self.count_control(
                        check,
                        control,
                        window,
                        (at, windows.earlier.get(&control.member.uid).copied()),
                    )
                });
                let counted = comparisons.controls.iter().zip(join_all(counts).await);
                windows.earlier.clear();
                for (control, counts) in counted.filter_map(|(control, counts)| Some((control, counts?))) {
                    windows.earlier.insert(control.member.uid.clone(), counts.earlier);
                    controls.push(counts);
                }
                let earlier = earlier.map(|rate| Counts { bad: rate.bad as f64, total: rate.total as f64 });
                Baseline::Fleet { earlier: earlier.unwrap_or_default(), controls: &controls }
            }
        };
        let has_had_good = match baseline {
            Baseline::Stable(counts) | Baseline::Fleet { earlier: counts, .. } => counts.bad < counts.total,
        };
        let release = self.count_nonempty(check, Window { has_had_good, ..window }, "the release").await?;
        Ok(windows.comparison.add(release, baseline, Thresholds::new(check, comparisons.count)))
    }
}
