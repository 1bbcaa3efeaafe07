//! What is to be done in each cluster, given a stored record.

use std::{sync::Arc, time::Duration};

use fairlead_api::fleet::{Baseline, Check, ClusterRun, ClusterState, Phase, TargetKind, WaveState};
use fairlead_health::Policy;

use super::{Limits, Rules, Run, World, is_in, limits_of, plan, wave_of};

const SLOWEST_BEAT: Duration = Duration::from_secs(10);
const FASTEST_BEAT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Goal {
    /// Find out what is there.
    Observe,
    Release,
    Revert,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Order {
    pub(crate) goal: Goal,
    /// What the field is to hold. Empty removes it.
    pub(crate) value: String,
    /// The run's version, which a revert takes away.
    pub(crate) release: String,
    /// What the field held before the run's first write, and what was found with it.
    pub(crate) previous: Option<String>,
    pub(crate) baseline: Baseline,
    pub(crate) may_write: bool,
    /// Whether to replace a newer version.
    pub(crate) may_downgrade: bool,
    /// Whether to write a field that Flux, Argo CD or Helm manages.
    pub(crate) may_take_over: bool,
    /// Whether to try the write as a dry run. A cluster that can only be read has not come back.
    pub(crate) rehearses: bool,
    pub(crate) checks: Arc<[Check]>,
    pub(crate) jobs_passed: bool,
    pub(crate) policy: Policy,
    /// How often to look while all is well.
    pub(crate) beat: Duration,
}

pub(super) fn goal(run: &Run, cluster: &ClusterRun) -> Option<Goal> {
    match cluster.state {
        state if cluster.owes_revert || state == ClusterState::Reverting => Some(Goal::Revert),
        _ if run.rollback.is_some() || matches!(run.phase, Phase::Halted | Phase::Superseded) => None,
        ClusterState::Unverified => {
            Some(if cluster.written_at.is_some() { Goal::Release } else { Goal::Observe })
        }
        _ if run.phase.is_over() => None,
        ClusterState::Pending => {
            wave_of(run, cluster).filter(|wave| wave.state != WaveState::Pending).map(|_| Goal::Observe)
        }
        ClusterState::Updating | ClusterState::Verified => Some(Goal::Release),
        _ => None,
    }
}

/// `run` must be as it is stored, or a write could be made that no record knows of.
pub(crate) fn orders<'a>(run: &'a Run, rules: &Rules, world: &World) -> Vec<(&'a ClusterRun, Order)> {
    let is_held = rules.hold(world).is_some();
    let checks: Vec<Arc<[Check]>> =
        (1..=run.waves.len()).map(|count| plan::checks(&run.waves[..count]).into()).collect();
    let order = |cluster: &'a ClusterRun| {
        let goal = goal(run, cluster)?;
        let wave = run.waves.iter().zip(&checks).find(|(wave, _)| is_in(cluster, wave));
        let bake =
            wave.filter(|(wave, _)| goal == Goal::Release && cluster.baked_seconds < wave.bake_seconds);
        let value = if goal == Goal::Revert { cluster.previous.clone()? } else { run.version.clone() };
        let Limits { grace, timeout } = limits_of(run, cluster);
        let policy = Policy {
            grace,
            timeout,
            release: value.clone(),
            changes_only_image: !matches!(
                run.target.kind,
                TargetKind::Kustomization | TargetKind::OCIRepository
            ),
            known_faults: cluster.baseline.faults.as_slice().into(),
            was_healthy: cluster.state == ClusterState::Verified,
        };
        let order = Order {
            goal,
            value,
            policy,
            release: run.version.clone(),
            previous: cluster.previous.clone(),
            baseline: cluster.baseline.clone(),
            may_downgrade: rules.spec.release.version.is_some(),
            may_take_over: rules.takes_over,
            may_write: cluster.written_at.is_none()
                && (goal == Goal::Revert || (cluster.state == ClusterState::Updating && !is_held)),
            rehearses: goal == Goal::Observe && cluster.state == ClusterState::Unverified,
            checks: wave
                .filter(|_| goal != Goal::Revert)
                .map(|(_, checks)| checks.clone())
                .unwrap_or_default(),
            jobs_passed: cluster.jobs_passed,
            beat: bake.map_or(SLOWEST_BEAT, |(wave, _)| {
                (Duration::from_secs(wave.bake_seconds.into()) / 10).clamp(FASTEST_BEAT, SLOWEST_BEAT)
            }),
        };
        Some((cluster, order))
    };
    run.clusters.iter().filter_map(order).collect()
}
