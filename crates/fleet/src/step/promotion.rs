//! Records what a downstream FleetRollout needs for a promotion: how long a release has been kept, and its digests.

use std::collections::BTreeSet;

use fairlead_api::fleet::{ClusterHealth, ClusterState};

use super::{Inputs, Verdict, upstream::kept_for};
use crate::record::{Current, Record, stored_time};

/// How many digests a release keeps.
const MAX_DIGESTS: usize = 16;

/// Starts, pauses or resets the time for which the fleet's version has been kept.
pub(super) fn count_kept_time(record: &mut Record, inputs: &Inputs) {
    let version = record.head.version.clone();
    let runs_it = |current: &Current<'_>| {
        current.field.is_some_and(|field| {
            field.pending.is_none() && field.release == version && field.value() == version.as_deref()
        })
    };
    let health: BTreeSet<ClusterHealth> =
        record.current().filter(runs_it).map(|current| current.cluster.health).collect();
    for release in &mut record.head.releases {
        let is_current = Some(&release.version) == version.as_ref();
        if is_current && health.contains(&ClusterHealth::Unhealthy) {
            release.kept_since = None;
            release.kept_seconds = 0;
        } else if is_current && health.contains(&ClusterHealth::Healthy) {
            release.kept_since.get_or_insert(stored_time(inputs.now));
        } else if release.kept_since.is_some() {
            release.kept_seconds = u32::try_from(kept_for(release, inputs.now).as_secs()).unwrap_or(u32::MAX);
            release.kept_since = None;
        }
    }
}

/// Adds to the run what its verified clusters have pulled.
pub(super) fn note_digests(record: &mut Record, inputs: &Inputs) {
    let Some(run) = record.head.run.as_mut().filter(|run| run.is_going_forward()) else { return };
    let verified = record.clusters.iter().filter(|cluster| cluster.progress.state == ClusterState::Verified);
    let targets = verified.filter_map(|cluster| inputs.observed(run, cluster).target());
    let passed = targets.filter(|target| matches!(target.verdict, Verdict::Passed(_)));
    let pulled: BTreeSet<&String> = passed.flat_map(|target| &target.digests).collect();
    for digest in pulled {
        if run.digests.len() < MAX_DIGESTS && !run.digests.contains(digest) {
            run.digests.push(digest.clone());
        }
    }
}
