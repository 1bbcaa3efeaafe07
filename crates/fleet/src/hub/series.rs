//! Keeps a bounded sample of a run's weights and check results in its FleetRun. No I/O.

use fairlead_api::fleet::{ClusterRecord, ClusterState, Point, Run, Series};
use jiff::Timestamp;

use crate::{
    record::{Record, stored_time},
    step::{Inputs, Outcome, Verdict},
};

/// The first clusters of each wave are plotted.
const CLUSTERS_PER_WAVE: usize = 2;
const MAX_SERIES: usize = 12;
/// This many further series are allowed for clusters in which a check is bad.
const RESERVED_SERIES: usize = 6;
const MAX_POINTS: usize = 30;

/// Adds the latest observations to the series that the FleetRun has.
pub(super) fn extend(mut all: Vec<Series>, record: &Record, run: &Run, inputs: &Inputs) -> Vec<Series> {
    let is_plotted =
        |all: &[Series], cluster: &ClusterRecord| all.iter().any(|one| one.cluster == cluster.name());
    let mut plotted: Vec<&ClusterRecord> =
        record.clusters.iter().filter(|cluster| is_plotted(&all, cluster)).collect();
    for cluster in record.clusters.iter().filter(|cluster| cluster.progress.run == run.number) {
        let observation = inputs.observations.get(&cluster.id).filter(|seen| seen.task.run == run.number);
        let Some(observation) = observation.filter(|seen| !seen.series.is_empty()) else { continue };
        let is_bad = matches!(&observation.outcome, Outcome::Seen(target) if matches!(
            target.verdict,
            Verdict::CheckFailing(_) | Verdict::CheckInDoubt(_) | Verdict::CheckFailed(_)
        ));
        let in_wave = plotted.iter().filter(|other| other.progress.wave == cluster.progress.wave).count();
        let was_plotted = is_plotted(&all, cluster);
        let limit = match is_bad {
            true => MAX_SERIES + RESERVED_SERIES,
            false if was_plotted || in_wave < CLUSTERS_PER_WAVE => MAX_SERIES,
            false => continue,
        };
        for series in &observation.series {
            add(&mut all, Series { cluster: cluster.name().to_owned(), ..series.clone() }, limit);
        }
        if !was_plotted && is_plotted(&all, cluster) {
            plotted.push(cluster);
        }
    }
    for cluster in plotted {
        let weights = all.iter_mut().find(|one| one.cluster == cluster.name() && one.check.is_none());
        if let Some(weights) = weights {
            add_last_weight(weights, cluster, inputs.now);
        }
    }
    all.sort_by(|one, other| (&one.cluster, &one.check).cmp(&(&other.cluster, &other.check)));
    all
}

fn add(all: &mut Vec<Series>, new: Series, limit: usize) {
    let has_room = all.len() < limit;
    match all.iter_mut().find(|known| known.cluster == new.cluster && known.check == new.check) {
        Some(known) => {
            let last = known.points.last().and_then(|point| point.at.clone());
            known.points.extend(new.points.into_iter().filter(|point| point.at > last));
            thin(&mut known.points);
        }
        None if has_room => all.push(new),
        None => {}
    }
}

/// After its steps a release has all of a cluster's traffic, or none.
fn add_last_weight(weights: &mut Series, cluster: &ClusterRecord, now: Timestamp) {
    let value = match cluster.progress.state {
        ClusterState::Verified => 100.0,
        ClusterState::Reverted => 0.0,
        _ => return,
    };
    if weights.points.last().is_some_and(|last| last.value != value) {
        weights.points.push(Point { at: Some(stored_time(now)), value, baseline: None });
    }
}

/// Drops the points that differ least from their neighbours, so that peaks and both ends stay.
fn thin(points: &mut Vec<Point>) {
    while points.len() > MAX_POINTS {
        let change = |three: &[Point]| {
            (three[1].value - three[0].value).abs() + (three[2].value - three[1].value).abs()
        };
        let changes = points.windows(3).map(change).enumerate();
        let Some((before, _)) = changes.min_by(|one, other| one.1.total_cmp(&other.1)) else { return };
        points.remove(before + 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series(cluster: &str, seconds: std::ops::Range<i64>) -> Series {
        let point = |second: i64| Point {
            at: Some(stored_time(Timestamp::from_second(second).unwrap())),
            value: if second == 7 { 9.0 } else { 1.0 },
            baseline: None,
        };
        Series { cluster: cluster.into(), points: seconds.map(point).collect(), ..Series::default() }
    }

    #[test]
    fn a_long_series_keeps_its_ends_and_its_peak_and_no_point_twice() {
        let mut all = Vec::new();
        (0..200).for_each(|start| add(&mut all, series("oslo", start..start + 10), 1));
        add(&mut all, series("rome", 0..10), 1);
        let [Series { points, .. }] = &all[..] else { panic!("{all:?}") };
        let seconds = Vec::from_iter(points.iter().map(|point| point.at.as_ref().unwrap().0.as_second()));
        assert_eq!((seconds.len(), seconds[0], seconds[MAX_POINTS - 1]), (MAX_POINTS, 0, 208));
        assert!(seconds.contains(&7) && seconds.is_sorted_by(|one, next| one < next), "{seconds:?}");
    }
}
