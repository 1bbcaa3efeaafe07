//! The clusters that a `compare` check measures a release against, and how its false-alarm rate is shared out.

use std::sync::Arc;

use fairlead_api::fleet::{Check, ClusterRecord, Run};

use super::{Comparisons, Control, Inputs, is_in};
use crate::record::Clusters;

/// Each control costs two queries in every window.
const MAX_CONTROLS: usize = 5;

impl Comparisons {
    /// `checks` are those of each wave. `None` if the run compares nothing.
    pub(super) fn for_run(
        run: &Run,
        checks: &[Arc<[Check]>],
        clusters: &Clusters,
        inputs: &Inputs,
    ) -> Option<Self> {
        let mut count = 0;
        for (wave, checks) in run.waves.iter().zip(checks) {
            let compared = checks.iter().filter(|check| check.compare.is_some()).count();
            let per_cluster = compared * if wave.steps.is_empty() { 1 } else { 2 };
            count += per_cluster * clusters.iter().filter(|cluster| is_in(cluster, wave)).count();
        }
        if count == 0 {
            return None;
        }
        let is_unchanged = |cluster: &&ClusterRecord| {
            !cluster.progress.started && cluster.fields.iter().all(|field| field.pending.is_none())
        };
        let mut candidates: Vec<&ClusterRecord> = clusters.iter().filter(is_unchanged).collect();
        // The clusters that get the release last stay controls for longest.
        candidates.sort_by_key(|cluster| {
            run.waves.iter().position(|wave| is_in(cluster, wave)).unwrap_or(usize::MAX)
        });
        let control = |cluster: &ClusterRecord| {
            let target = inputs.observed(run, cluster).target()?;
            (!target.pods.is_empty())
                .then(|| Control { member: cluster.member.clone(), pods: target.pods.clone() })
        };
        Some(Self {
            controls: candidates.into_iter().rev().filter_map(control).take(MAX_CONTROLS).collect(),
            count,
        })
    }
}
