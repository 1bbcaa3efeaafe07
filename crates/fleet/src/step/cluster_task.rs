//! The task that a member's queue is given for one rollout.
//!
//! With sharding, tasks go to the other replicas as JSON, so the names of these fields and variants are a wire format.

use std::{sync::Arc, time::Duration};

use fairlead_api::fleet::{
    Baseline, Before, BeforeProgress, Canary, Check, ClusterRecord, FieldContent, MemberRef, Run, Targets,
    Traffic, Wait, WaveRun,
};
use fairlead_health::Policy;
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::{Goal, intent::Intent, is_in, wave_of};
use crate::sharing::share_if_equal;

/// What one FleetRollout wants done in one member. A hub has very many of these, so the rare parts are boxed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ClusterTask {
    /// The ID of the cluster's entry.
    pub(crate) cluster: String,
    pub(crate) member: MemberRef,
    /// The `kube-system` that the member must lead to, if that is known.
    pub(crate) system: Option<String>,
    pub(crate) account: String,
    pub(crate) run: u32,
    /// The name, namespace and UID of the FleetRun, which owns the check Jobs.
    pub(crate) fleet_run: Option<Arc<ObjectMeta>>,
    pub(crate) goal: Goal,
    pub(super) is_read_back: bool,
    pub(crate) targets: Targets,
    /// Whether a target stands for every container that runs its repository, and not only for the main one.
    pub(crate) is_unresolved: bool,
    /// The targets that the spec requires now. Any other may be missing in a revert.
    pub(crate) required: Targets,
    /// What the fields are to hold. Empty removes them.
    pub(crate) value: String,
    /// Equal to `value`, except for `Goal::Watch`. There it is what the fields should hold, if that is known.
    pub(crate) expected: Option<String>,
    pub(crate) restores: Restores,
    pub(crate) pins: Arc<Pins>,
    pub(crate) before: Option<Box<BeforeTask>>,
    pub(crate) planned_steps: Option<Box<PlannedSteps>>,
    pub(crate) canary: Option<Box<CanaryTask>>,
    /// The release that is being written, or that a revert removes.
    pub(crate) release: String,
    /// What the fields held before that release, as one value.
    pub(crate) previous: Option<String>,
    /// What each field held before that release.
    pub(crate) previous_contents: Vec<FieldContent>,
    /// The targets' state before that release.
    pub(crate) baseline: Baseline,
    pub(crate) may_write: bool,
    /// Whether the release may not begin now. A write that has begun is completed, so that no service stays half new.
    pub(crate) is_held: bool,
    /// Whether to replace a newer version.
    pub(crate) may_downgrade: bool,
    /// The rejected releases, which may be replaced even if they are newer.
    pub(crate) rejected: Arc<[String]>,
    /// The targets that are written even if Flux, Argo CD or Helm manages them.
    pub(crate) taken_over: Targets,
    /// Whether each preflight repeats the dry run. An unverified cluster that can be read but not written has not
    /// recovered.
    pub(crate) repeats_dry_run: bool,
    pub(crate) checks: Arc<[Check]>,
    /// Set for `Goal::Release`, if the run has `compare` checks.
    pub(crate) comparisons: Option<Arc<Comparisons>>,
    /// Whether the cluster may serve as a control.
    pub(crate) reports_pods: bool,
    pub(crate) jobs_passed: bool,
    pub(crate) policy: Policy,
    /// Whether the task may rely on watches in place of polling while the targets are healthy.
    pub(crate) may_rest: bool,
    /// How often to poll healthy targets, if the task does not rely on watches.
    pub(crate) poll_interval: Duration,
}

/// Which fields get their entry of `previous_contents` back.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Restores {
    /// None. Every field gets the task's value.
    Nothing,
    /// Each field that has an entry. The others get the task's value.
    All,
    /// Each field that has an entry. Another gets the task's value only if it holds a reverted or rejected release.
    Written,
}

/// What the tasks of a rollout know of digests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pins {
    /// Each release that has pins or a digest of its own, the latest first.
    pub(crate) releases: Vec<(String, Vec<String>)>,
    /// Whether an image without a digest gets one too.
    pub(crate) pins_all: bool,
    /// The hub's Secrets for logging in to the registry.
    pub(crate) pull_secrets: Vec<String>,
    pub(crate) is_insecure: bool,
    /// The repository of a field that does not name one.
    pub(crate) default_repository: Option<String>,
}

/// What one cluster has to do before its fields may be written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct BeforeTask {
    /// The Jobs to try before the cluster begins.
    pub(crate) untried: Vec<Before>,
    /// The next Job to run. `None` once all have succeeded.
    pub(crate) next: Option<Before>,
    pub(crate) progress: BeforeProgress,
    /// Tells the run's Jobs from those of other runs, also after its FleetRun has been deleted or restored.
    pub(crate) run_id: String,
}

/// Says that a cluster's wave has canary steps, so that its preflight checks them too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PlannedSteps {
    pub(crate) traffic: Option<Traffic>,
}

/// What a cluster's task does about its canary.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CanaryTask {
    pub(crate) canary: Canary,
    pub(crate) stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Stage {
    Step(CanaryStep),
    /// The targets are set, and then the canary is removed. The last step stays in effect until the targets can be set.
    Promote(CanaryStep),
    Remove,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CanaryStep {
    pub(crate) index: u8,
    pub(crate) weight: u8,
}

/// What the `compare` checks of one run have in common.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Comparisons {
    pub(crate) controls: Vec<Control>,
    /// How many tests the run makes in all. Each gets an equal share of the false-alarm rate.
    pub(crate) count: usize,
}

/// A cluster that the run has not changed. It need not be healthy, since a common outage is what it is there to show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Control {
    pub(crate) member: MemberRef,
    pub(crate) pods: Arc<[String]>,
}

impl ClusterTask {
    /// Whether this task was a preflight for the steps and the checks that the cluster's wave has now.
    pub(super) fn is_prepared_for(&self, run: &Run, cluster: &ClusterRecord) -> bool {
        let wave = run.waves.iter().position(|wave| is_in(cluster, wave));
        self.planned_steps.as_deref() == PlannedSteps::for_cluster(run, cluster).as_ref()
            && wave.is_some_and(|wave| *self.checks == *checks_of(run, wave))
    }

    /// Whether `later` is the same task, except that it may no longer write.
    pub(crate) fn has_only_lost_its_write(&self, later: &Self) -> bool {
        self.may_write && *later == Self { may_write: false, ..self.clone() }
    }

    /// Saves memory where a task that was decoded has the same parts as another of its rollout.
    pub(crate) fn share_parts_of(&mut self, other: &Self) {
        share_if_equal(&mut self.fleet_run, &other.fleet_run);
        share_if_equal(&mut self.targets, &other.targets);
        share_if_equal(&mut self.required, &other.required);
        share_if_equal(&mut self.pins, &other.pins);
        share_if_equal(&mut self.rejected, &other.rejected);
        share_if_equal(&mut self.checks, &other.checks);
        share_if_equal(&mut self.comparisons, &other.comparisons);
    }

    pub(crate) fn intent(&self) -> Intent<'_> {
        Intent {
            goal: self.goal,
            targets: &self.targets,
            is_unresolved: self.is_unresolved,
            value: &self.value,
            run: self.run,
            is_read_back: self.is_read_back,
        }
    }
}

impl PlannedSteps {
    pub(super) fn for_cluster(run: &Run, cluster: &ClusterRecord) -> Option<Self> {
        let wave = wave_of(run, cluster).filter(|wave| !wave.steps.is_empty())?;
        (!run.expedited.contains(&Wait::Steps)).then(|| Self { traffic: wave.traffic.clone() })
    }
}

/// The rollout's checks for the wave at this index, and the wave's own checks.
pub(super) fn checks_of(run: &Run, wave: usize) -> Vec<Check> {
    [rollout_checks(&run.waves[..=wave]), &run.waves[wave].own_checks].concat()
}

/// The rollout's checks that apply to the last of these waves. A wave stores them only if they differ from the wave
/// before.
pub(super) fn rollout_checks(waves: &[WaveRun]) -> &[Check] {
    waves.iter().rev().find_map(|wave| wave.checks.as_deref()).unwrap_or_default()
}
