//! A rollout's decisions, as a pure function of its record and what is observed. No I/O.
//!
//! # Guarantees
//!
//! - [`step`] returns writes to the record, in order. Each depends only on those before it, so the operator may die after
//!   any of them.
//! - A step writes a bounded number of objects. What does not fit is decided again by the next step.
//! - What is written to clusters follows from the stored record alone, through [`tasks`]. So every write is known
//!   before it is made, and can be undone.

mod bake;
mod batch;
mod before;
mod blockers;
mod canary;
mod cluster_task;
mod controls;
mod describe;
mod destination;
mod drift;
mod exemptions;
mod holds;
mod inputs;
mod intent;
mod judge;
mod member;
mod observation;
mod pins;
mod plan;
mod polling;
mod promotion;
mod register;
mod requests;
mod revert;
mod rollback;
mod rules;
mod run;
mod start;
mod succession;
mod tasks;
#[cfg(test)]
mod tests;
mod timers;
mod upstream;
mod variables;
mod waves;

use fairlead_api::fleet::{ClusterRecord, ClusterState, FleetRunStatus, Run, WaveRun};
use fairlead_runtime::text::truncate;

use self::batch::Batch;
pub(crate) use self::{
    canary::{for_deletion, leftover as leftover_canary, may_have_canaries},
    cluster_task::{
        BeforeTask, CanaryStep, CanaryTask, ClusterTask, Comparisons, Control, Pins, PlannedSteps, Restores,
        Stage,
    },
    holds::holds,
    inputs::{Edits, Gate, Inputs},
    intent::Goal,
    member::{Identity, Member, Reach},
    observation::{FoundField, MAX_VALUE_BYTES, Mark, Observation, Outcome, Removal, TargetState, Verdict},
    pins::{MAX_PINS, digest_for},
    plan::draft,
    register::RETENTION,
    rules::Rules,
    succession::is_fully_undone,
    tasks::{has_read_all, has_running_timer, tasks},
    timers::Timers,
    upstream::Upstream,
};
use crate::record::{Clusters, Record, Write, transitions};

/// The limit of a cluster's stored messages. Only a run's first few failures may be longer.
const BRIEF_BYTES: usize = 160;

/// What one step has decided.
pub(crate) struct Step {
    pub(crate) writes: Vec<Write>,
    /// The latest run's present message. It changes too often to be stored each time.
    pub(crate) message: String,
    /// The number and the final status of a run that the next run has replaced.
    pub(crate) ended: Option<(u32, FleetRunStatus)>,
}

/// Brings the record up to date.
pub(crate) fn step(stored: &Record, inputs: &Inputs, timers: &mut Timers) -> Step {
    timers.tick(inputs.now);
    let mut batch = Batch::new(stored, inputs.now);
    batch.record.head.orphaned_at = None;
    if let Some(rollback) = requests::process(&mut batch.record, inputs) {
        batch.begin(rollback);
    }
    if batch.record.head.run.is_none()
        && let Some(first) = succession::next_run(&mut batch.record, &stored.head, inputs)
    {
        batch.begin(first);
    }
    plan::update_waves(&mut batch.record, inputs);
    requests::apply(&mut batch.record.head);
    batch.commit_head();

    register::update(&mut batch.record.clusters, inputs);
    succession::note_outcomes(&mut batch.record);
    plan::update_clusters(&mut batch.record, inputs);
    exemptions::note_pauses(&mut batch.record, inputs);
    exemptions::update(&mut batch.record, inputs);
    // The later stages need every cluster's wave to be stored.
    if !batch.commit_clusters() {
        return batch.finish();
    }

    judge::all_clusters(&mut batch.record, inputs, timers);
    canary::advance(&mut batch.record, inputs, timers);
    bake::accumulate(&mut batch.record, inputs, timers);
    batch.commit_clusters();

    plan::confirm(&mut batch.record, inputs);
    pins::note_resolved(&mut batch.record, inputs);
    pins::note_image(&mut batch.record, inputs);
    promotion::note_digests(&mut batch.record, inputs);
    rollback::handle_failures(&mut batch.record, inputs);
    let obstacle = waves::advance(&mut batch.record, inputs);
    batch.commit_head();

    start::start_ready_clusters(&mut batch.record, inputs);
    rollback::order_reverts(&mut batch.record, inputs, timers);
    drift::restore(&mut batch.record, inputs);
    batch.commit_clusters();

    describe::update_phase(&mut batch.record, obstacle, inputs);
    transitions::note_phase(&mut batch.record.head, inputs.hold().as_ref(), inputs.now);
    promotion::count_kept_time(&mut batch.record, inputs);
    if let Some(next) = succession::next_run(&mut batch.record, &stored.head, inputs) {
        batch.begin(next);
    }
    transitions::note_state(&mut batch.record, inputs.rules.problem.as_deref(), inputs.now);
    batch.commit_head();
    batch.finish()
}

/// Whether the run acts on the cluster in this wave, or did until the cluster left.
fn is_in(cluster: &ClusterRecord, wave: &WaveRun) -> bool {
    cluster.active_wave() == Some(&wave.name)
}

/// The clusters of a wave that are still members.
fn members_of<'a>(
    clusters: &'a Clusters,
    wave: &'a WaveRun,
) -> impl Iterator<Item = &'a ClusterRecord> + Clone {
    clusters.iter().filter(|cluster| is_in(cluster, wave) && !cluster.has_left())
}

fn wave_of<'a>(run: &'a Run, cluster: &ClusterRecord) -> Option<&'a WaveRun> {
    run.waves.iter().find(|wave| is_in(cluster, wave))
}

fn in_state(clusters: &Clusters, state: ClusterState) -> impl Iterator<Item = &ClusterRecord> + Clone {
    clusters.iter().filter(move |cluster| cluster.progress.state == state && !cluster.has_left())
}

fn set_state(cluster: &mut ClusterRecord, state: ClusterState, message: &str) {
    cluster.progress.state = state;
    cluster.progress.message = truncate(message, BRIEF_BYTES).into_owned();
}
