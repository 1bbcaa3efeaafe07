//! How far a cluster has got through the Jobs and canary steps that come before its write.

use fairlead_api::fleet::{Before, BeforeProgress, ClusterRecord, Run, StepRun};

/// The Jobs of `spec.before` that have yet to succeed in the cluster.
pub(crate) fn remaining_jobs<'a>(run: &'a Run, cluster: &ClusterRecord) -> impl Iterator<Item = &'a Before> {
    let BeforeProgress { is_first, passed, .. } = cluster.progress.before;
    // A catch-up may inherit a cluster that has had the release, and so its Jobs.
    let is_due = cluster.progress.written_at.is_none();
    let runs_once = is_first && !run.catch_up;
    run.before.iter().filter(move |job| is_due && (runs_once || !job.once)).skip(passed.into())
}

pub(crate) fn steps_of<'a>(run: &'a Run, cluster: &ClusterRecord) -> &'a [StepRun] {
    let wave = run.waves.iter().find(|wave| cluster.progress.wave.as_ref() == Some(&wave.name));
    wave.map_or(&[], |wave| &wave.steps)
}

/// The step that the cluster is at. `None` if it has none, or has passed the last.
pub(crate) fn current_step<'a>(run: &'a Run, cluster: &ClusterRecord) -> Option<&'a StepRun> {
    steps_of(run, cluster).get(usize::from(cluster.progress.step?))
}

/// Whether the cluster's canary runs the release, and its targets do not yet.
pub(crate) fn is_stepping(cluster: &ClusterRecord) -> bool {
    cluster.canary.is_some() && cluster.progress.step.is_some() && cluster.progress.written_at.is_none()
}

/// Whether the cluster has a Job or a step to pass before its fields may be written.
pub(crate) fn is_ahead_of_write(run: &Run, cluster: &ClusterRecord) -> bool {
    remaining_jobs(run, cluster).next().is_some() || current_step(run, cluster).is_some()
}
