//! A FleetRollout's spec, checked and with its defaults.

use std::time::Duration;

use fairlead_api::fleet::{
    Amount, ClusterKind, FleetRolloutSpec, Run, Span, Step, StepRun, Target, Targets, Wave, WaveRun,
};
use fairlead_evaluate::labels::Selector;
use fairlead_runtime::{Key, names::fingerprint};
use serde_json::json;

use super::{Member, is_in, variables};
use crate::{checks, kinds, record::Clusters};

/// The record stores the targets once for each cluster, so their size is limited.
const MAX_TARGET_BYTES: usize = 8 << 10;
/// A share of the Pods beyond this would take more than four times as many Pods as the Deployment has.
const MAX_POD_WEIGHT: u8 = 80;

pub(crate) struct Rules {
    /// Differs for each rollout, so that `take` does not pick the same clusters for all.
    pub(super) salt: String,
    pub(crate) spec: FleetRolloutSpec,
    /// The targets without their `takeOver`, so that an edit of that setting does not count as a new target.
    pub(crate) targets: Targets,
    /// The targets that have `takeOver`.
    pub(super) taken_over: Targets,
    /// The selector of `spec.clusters`. `None` selects the hub.
    clusters: Option<Selector>,
    /// Each wave with its selector.
    waves: Vec<(Wave, Selector)>,
    /// What is wrong with the spec. While there is something, nothing is planned or moved forward.
    pub(crate) problem: Option<String>,
}

impl Rules {
    pub(crate) fn new(rollout: &Key, spec: FleetRolloutSpec) -> Self {
        let all = spec.all_targets(rollout.namespace().unwrap_or_default());
        let taken_over: Targets = all.iter().filter(|target| target.take_over).cloned().collect();
        let targets: Targets = all.into_iter().map(|target| Target { take_over: false, ..target }).collect();
        let mut problem = None;
        let mut check = |field: String, selector| {
            Selector::new(selector)
                .inspect_err(|error| _ = problem.get_or_insert(format!("{field} is invalid: {error}")))
                .unwrap_or_default()
        };
        let everything = [Wave { name: "all".into(), ..Wave::default() }];
        let waves = if spec.waves.is_empty() { &everything[..] } else { &spec.waves };
        let clusters = spec.clusters.as_ref().map(|selector| check("spec.clusters".into(), selector));
        let waves = waves.iter().map(|wave| {
            let selector =
                wave.selector.as_ref().map(|s| check(format!("the selector of wave {}", wave.name), s));
            (wave.clone(), selector.unwrap_or_default())
        });
        let waves = waves.collect();
        let is_large = json!(targets).to_string().len() > MAX_TARGET_BYTES;
        let problem = problem
            .or_else(|| {
                is_large.then(|| {
                    format!(
                        "the targets take more than {} KiB; split the FleetRollout",
                        MAX_TARGET_BYTES >> 10
                    )
                })
            })
            .or_else(|| targets.iter().find_map(|target| problem_with_target(target, &spec)))
            .or_else(|| problem_with_steps(&spec, &targets))
            .or_else(|| checks::invalid_check_reason(&spec))
            .or_else(|| variables::unknown_variable_reason(&spec));
        Self { salt: rollout.to_string(), targets, taken_over, clusters, waves, problem, spec }
    }

    pub(crate) fn selects(&self, member: &Member) -> bool {
        let is_hub = member.object.kind == ClusterKind::Hub;
        self.clusters.as_ref().map_or(is_hub, |selector| !is_hub && selector.matches(&member.labels))
    }

    pub(super) fn wave(&self, name: &str) -> Option<&Wave> {
        self.waves.iter().map(|(wave, _)| wave).find(|wave| wave.name == name)
    }

    /// The spec's waves that have not begun.
    pub(crate) fn open_waves(&self, begun: &[WaveRun]) -> Vec<&(Wave, Selector)> {
        self.waves.iter().filter(|(wave, _)| begun.iter().all(|begun| begun.name != wave.name)).collect()
    }

    /// A wave that has not begun, as the spec has it now.
    pub(crate) fn record_of(&self, wave: &Wave) -> WaveRun {
        let timeout = seconds(&self.spec.timeout, 600).max(1);
        let step = |step: &Step| StepRun { weight: step.weight, bake_seconds: seconds(&step.bake, 0) };
        WaveRun {
            name: wave.name.clone(),
            picked_by: fingerprint(&[&json!([wave.name, wave.selector, wave.take]).to_string()]),
            max_parallel: 1,
            approval: wave.approval || wave.approvers.is_some(),
            approvers: wave.approvers.clone(),
            own_checks: wave.checks.clone(),
            steps: wave.steps.iter().map(step).collect(),
            traffic: self.spec.traffic.clone().filter(|_| !wave.steps.is_empty()),
            bake_seconds: seconds(&wave.bake, 0),
            timeout_seconds: timeout,
            grace_seconds: seconds(&self.spec.grace_period, 30).min(timeout),
            ..WaveRun::default()
        }
    }

    /// Budgets follow the spec even in a wave that has begun.
    pub(super) fn update_budgets(&self, run: &mut Run, clusters: &Clusters) {
        for record in &mut run.waves {
            let Some(wave) = self.wave(&record.name) else { continue };
            let size = clusters.iter().filter(|cluster| is_in(cluster, record)).count();
            let resolve = |amount: &Option<Amount>| {
                amount
                    .as_ref()
                    .and_then(|amount| amount.resolve(size))
                    .map_or(0, |count| count.min(i32::MAX as usize) as u32)
            };
            record.max_parallel = resolve(&wave.max_parallel).max(1);
            record.max_failed = resolve(&wave.max_failed);
            record.max_unverified = resolve(&wave.max_unverified);
        }
    }
}

fn problem_with_target(target: &Target, spec: &FleetRolloutSpec) -> Option<String> {
    let is_own = [Some(&target.name), target.namespace.as_ref()]
        .into_iter()
        .flatten()
        .any(|name| name.contains("$(CLUSTER)"));
    let is_shared = target.is_on_hub() && !is_own && spec.clusters.is_some();
    kinds::invalid_target_reason(target).or(is_shared.then(|| {
        format!(
            "the target {} {} is one object on the hub for every cluster; put $(CLUSTER) in its name",
            target.kind, target.name
        )
    }))
}

fn problem_with_steps(spec: &FleetRolloutSpec, targets: &Targets) -> Option<String> {
    let Some(first) = targets.first().filter(|_| spec.has_steps()) else {
        return spec
            .traffic
            .as_ref()
            .map(|_| "spec.traffic is set, and no wave has steps; add them, or remove it".into());
    };
    if first.kind != "Deployment" || first.api_version.is_some() || first.optional || first.is_on_hub() {
        return Some(
            "steps run a copy of the first target; make that a Deployment of the member, and not optional"
                .into(),
        );
    }
    spec.waves.iter().find_map(|wave| {
        let last = wave.steps.last()?.weight;
        let compares = spec.checks.iter().chain(&wave.checks).any(|check| check.compare.is_some());
        let problem = if !wave.steps.is_sorted_by_key(|step| step.weight) {
            "has a step with less weight than the one before; put them in order".to_owned()
        } else if spec.traffic.is_none() && last > MAX_POD_WEIGHT {
            format!("has a weight over {MAX_POD_WEIGHT}, which would take too many Pods; lower it, or set spec.traffic")
        } else if compares && last == 100 {
            "has a weight of 100, which leaves its compare check no baseline; lower it".to_owned()
        } else {
            return None;
        };
        Some(format!("wave {} {problem}", wave.name))
    })
}

/// A span in seconds, rounded up.
fn seconds(span: &Option<Span>, default: u32) -> u32 {
    let whole = |length: Duration| u32::try_from(length.as_millis().div_ceil(1000)).ok();
    span.as_ref().and_then(Span::duration).and_then(whole).unwrap_or(default)
}
