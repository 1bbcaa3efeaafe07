//! Takes a cluster through its wave's canary steps, and keeps the canary on record until a read shows that it is gone.

use std::{borrow::Cow, time::Duration};

use fairlead_api::{
    fleet::{ClusterRecord, ClusterState as State, Phase, Progress, Run, Wait},
    text::format_duration,
};

use super::{
    CanaryStep, CanaryTask, Goal, Inputs, Removal, Stage, Timers, Verdict, bake, blockers, intent::Intent,
    observation::Observed, register,
};
use crate::record::{Record, current_step, steps_of};

impl CanaryTask {
    /// `None` if the record has no canary for the cluster.
    pub(super) fn for_cluster(run: &Run, cluster: &ClusterRecord, goal: Goal) -> Option<Self> {
        let is_wanted =
            goal == Goal::Release && cluster.progress.state != State::Verified && !run.phase.is_over();
        let steps = steps_of(run, cluster);
        let at = |index: u8| Some(CanaryStep { index, weight: steps.get(usize::from(index))?.weight });
        let stage = cluster.progress.step.filter(|_| is_wanted).and_then(|index| {
            at(index).map(Stage::Step).or_else(|| at(index.checked_sub(1)?).map(Stage::Promote))
        });
        Some(Self { canary: cluster.canary.clone()?, stage: stage.unwrap_or(Stage::Remove) })
    }
}

/// Adds bake time to each cluster's step, and begins the next step once that bake is over.
pub(super) fn advance(record: &mut Record, inputs: &Inputs, timers: &mut Timers) {
    let Record { head, clusters } = record;
    let Some(run) = head.run.as_ref().filter(|run| run.is_going_forward()) else { return };
    let is_at_step = |cluster: &ClusterRecord| {
        cluster.progress.state == State::Updating && current_step(run, cluster).is_some()
    };
    let count = clusters.iter().filter(|cluster| is_at_step(cluster)).count();
    if count == 0 {
        return;
    }
    let may_go_on = inputs.hold().is_none()
        && blockers::blocking_hold(head, run, clusters, inputs).is_none()
        && blockers::first_failing(run, clusters, inputs).is_none();
    for cluster in clusters.iter_mut().filter(|cluster| is_at_step(cluster)) {
        let Some((index, step)) = cluster.progress.step.zip(current_step(run, cluster)) else { continue };
        let Observed::Seen(target, at) = inputs.observed(run, cluster) else { continue };
        let past_last = u8::try_from(steps_of(run, cluster).len()).unwrap_or(u8::MAX);
        let slot = &mut timers.for_cluster(run, cluster).bake;
        let progress = &mut cluster.progress;
        if run.expedited.contains(&Wait::Steps) && may_go_on {
            begin(progress, past_last);
            continue;
        }
        if target.step != Some(index) {
            continue;
        }
        let timer = bake::timer(slot, progress, inputs.now);
        if bake::was_interrupted(progress, target) {
            bake::restart(progress, timer);
        }
        bake::add_time(progress, timer, target, at);
        let seconds = u32::try_from(timer.total.as_secs()).unwrap_or(u32::MAX).min(step.bake_seconds);
        let is_baked = seconds == step.bake_seconds;
        if is_baked && may_go_on && matches!(target.verdict, Verdict::Passed(_)) {
            begin(progress, index.saturating_add(1));
        } else if is_baked
            || seconds.saturating_sub(progress.baked_seconds)
                >= bake::checkpoint_interval(step.bake_seconds, count)
        {
            progress.baked_seconds = progress.baked_seconds.max(seconds);
        }
    }
}

/// Begins a step with a new bake. `step` is `None` for a cluster without steps.
pub(super) fn begin(progress: &mut Progress, step: impl Into<Option<u8>>) {
    progress.step = step.into();
    progress.baked_since = None;
    progress.baked_seconds = 0;
    progress.bake_restarts = 0;
}

/// Takes a canary off the record once its cluster has shown that nothing of it is left.
pub(super) fn note_removal(cluster: &mut ClusterRecord, run: &Run, inputs: &Inputs) {
    if cluster.canary.is_some() && inputs.removal(run, cluster) == Some(&Removal::Done) {
        cluster.canary = None;
    }
}

/// What was observed, with the step that it is about.
pub(super) fn detail<'a>(run: &Run, cluster: &ClusterRecord, observed: Observed<'a>) -> Cow<'a, str> {
    let progress = &cluster.progress;
    let Some((index, step)) = progress.step.zip(current_step(run, cluster)) else {
        return observed.detail().into();
    };
    let mut what = observed.detail().to_owned();
    if observed.target().is_some_and(|target| matches!(target.verdict, Verdict::Passed(_))) {
        let so_far = format_duration(Duration::from_secs(progress.baked_seconds.into()));
        let all = format_duration(Duration::from_secs(step.bake_seconds.into()));
        what = format!("it has baked for {so_far} of {all}");
    }
    if progress.bake_restarts > 0 {
        what += &format!(", and its bake has begun again {} times", progress.bake_restarts);
    }
    let count = steps_of(run, cluster).len();
    format!("step {} of {count}, at {}%: {what}", index.saturating_add(1), step.weight).into()
}

/// Whether any cluster has a canary, or may get one in the latest run.
pub(crate) fn may_have_canaries(record: &Record) -> bool {
    let has_steps = |run: &Run| run.is_going_forward() && run.waves.iter().any(|wave| !wave.steps.is_empty());
    record.head.run.as_ref().is_some_and(has_steps)
        || record.clusters.iter().any(|cluster| cluster.canary.is_some() && !cluster.has_left())
}

/// A copy of the record for a FleetRollout that is being deleted. Its tasks remove canaries, and write no field.
pub(crate) fn for_deletion(record: &Record, inputs: &Inputs) -> Record {
    let mut record = record.clone();
    register::update(&mut record.clusters, inputs);
    record.clusters.retain(|cluster| cluster.canary.is_some() && !cluster.has_left());
    record.head.run.iter_mut().for_each(|run| run.phase = Phase::Superseded);
    for field in record.clusters.iter_mut().flat_map(|cluster| &mut cluster.fields) {
        field.revert = None;
        field.restoring = false;
    }
    record
}

/// Why the cluster still has a canary that is not wanted. `None` if it has none.
pub(crate) fn leftover(run: &Run, cluster: &ClusterRecord, inputs: &Inputs) -> Option<String> {
    cluster.canary.as_ref().filter(|_| !cluster.has_left())?;
    let goal = Intent::for_cluster(run, cluster)?.goal;
    CanaryTask::for_cluster(run, cluster, goal).filter(|task| task.stage == Stage::Remove)?;
    match (inputs.removal(run, cluster), inputs.observed(run, cluster)) {
        (Some(Removal::Done), _) => None,
        (Some(Removal::UnderWay(why)), _) => Some(why.clone()),
        (None, Observed::Unknown(why)) => Some(why.to_owned()),
        (None, _) => Some("it is being removed".to_owned()),
    }
}
