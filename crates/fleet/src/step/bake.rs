//! Counts each cluster's bake time, which is the time between two observations that both found it healthy.
//!
//! A restart, a loss of readiness or a bad result starts the bake again. Missing evidence only pauses it.

use std::time::Duration;

use fairlead_api::{
    fleet::{ClusterRecord, ClusterState, Hold, Progress, Reason, Run, WaveRun, WaveState},
    text::format_duration,
};
use fairlead_health::between;
use fairlead_runtime::conditions::whole_seconds;
use jiff::Timestamp;

use super::{
    Inputs, TargetState, Timers, Verdict, blockers, is_in, members_of, observation::Observed,
    timers::BakeTimer,
};
use crate::record::{Clusters, Record, stored_time};

const RESTARTS_TO_REPORT: u32 = 5;
/// A checkpoint rewrites every page of the wave, so a larger wave has fewer.
const CHECKPOINTED_CLUSTERS_PER_SECOND: usize = 20;

/// Adds bake time to the verified clusters of the active wave, and stores it at each checkpoint.
pub(super) fn accumulate(record: &mut Record, inputs: &Inputs, timers: &mut Timers) {
    let Record { head, clusters } = record;
    let Some(run) = head.run.as_ref().filter(|run| run.is_going_forward()) else { return };
    let Some(wave) = run.waves.iter().find(|wave| wave.state == WaveState::Active) else { return };
    let is_baking = wave.bake_seconds > 0
        && blockers::first_in_progress(clusters, wave).is_none()
        && blockers::blocking_hold(head, run, clusters, inputs).is_none();
    let mut earned: Vec<(&mut Progress, u32)> = Vec::new();
    for cluster in clusters.iter_mut().filter(|cluster| is_verified_in(cluster, wave)) {
        let observed = inputs.observed(run, cluster);
        let slot = &mut timers.for_cluster(run, cluster).bake;
        let progress = &mut cluster.progress;
        let timer = timer(slot, progress, inputs.now);
        if !is_baking {
            timer.counted_until = inputs.now;
        }
        if let Observed::Seen(target, at) = observed {
            let has_release = target.value == run.version;
            if !has_release || was_interrupted(progress, target) {
                restart(progress, timer);
            }
            if has_release && is_baking {
                add_time(progress, timer, target, at);
            }
        }
        earned.push((progress, u32::try_from(timer.total.as_secs()).unwrap_or(u32::MAX)));
    }

    let slowest = earned.iter().map(|(_, seconds)| *seconds).min().unwrap_or(0);
    let interval = checkpoint_interval(wave.bake_seconds, earned.len());
    for (progress, seconds) in earned {
        if slowest >= wave.bake_seconds || slowest.saturating_sub(progress.baked_seconds) >= interval {
            progress.baked_seconds = progress.baked_seconds.max(seconds.min(wave.bake_seconds));
        }
    }
}

/// The timer of the bake that is on record. A timer from before the bake's last restart is replaced.
pub(super) fn timer<'a>(
    slot: &'a mut Option<BakeTimer>,
    progress: &Progress,
    now: Timestamp,
) -> &'a mut BakeTimer {
    slot.take_if(|timer| timer.restarts != progress.bake_restarts);
    slot.get_or_insert(BakeTimer {
        restarts: progress.bake_restarts,
        total: Duration::from_secs(progress.baked_seconds.into()),
        counted_until: now,
    })
}

/// How many seconds of bake time lie between two checkpoints, in a wave of this many clusters.
pub(super) fn checkpoint_interval(bake_seconds: u32, clusters: usize) -> u32 {
    let for_size = u32::try_from(clusters / CHECKPOINTED_CLUSTERS_PER_SECOND).unwrap_or(u32::MAX);
    (bake_seconds / 20).clamp(1, 30).max(for_size)
}

fn is_verified_in(cluster: &ClusterRecord, wave: &WaveRun) -> bool {
    is_in(cluster, wave) && cluster.progress.state == ClusterState::Verified && !cluster.has_left()
}

pub(super) fn was_interrupted(progress: &Progress, target: &TargetState) -> bool {
    // Without `bakedSince`, the cluster has been baking since its write at most.
    let began = progress.baked_since.as_ref().or(progress.written_at.as_ref()).map(|time| time.0);
    target.last_failure_at.map(whole_seconds) > began
}

pub(super) fn restart(progress: &mut Progress, timer: &mut BakeTimer) {
    progress.bake_restarts += u32::from(progress.baked_since.take().is_some());
    progress.baked_seconds = 0;
    timer.restarts = progress.bake_restarts;
    timer.total = Duration::ZERO;
}

pub(super) fn add_time(progress: &mut Progress, timer: &mut BakeTimer, target: &TargetState, at: Timestamp) {
    let Verdict::Passed(since) = target.verdict else { return };
    let from = timer.counted_until.max(since).max(target.last_failure_at.unwrap_or(since));
    progress.baked_since.get_or_insert(stored_time(from));
    timer.total += between(from, at);
    timer.counted_until = timer.counted_until.max(at);
}

/// The shortest stored bake time of the wave's verified clusters. `None` if none is verified.
pub(super) fn baked_seconds(clusters: &Clusters, wave: &WaveRun) -> Option<u32> {
    let verified = clusters.iter().filter(|cluster| is_verified_in(cluster, wave));
    verified.map(|cluster| cluster.progress.baked_seconds).min()
}

/// A bake that keeps restarting may never end, so it is reported as a hold. The bake goes on meanwhile.
pub(super) fn interruption_hold(clusters: &Clusters, wave: &WaveRun) -> Option<Hold> {
    let cluster = members_of(clusters, wave).find(|cluster| {
        is_verified_in(cluster, wave)
            && cluster.progress.bake_restarts >= RESTARTS_TO_REPORT
            && cluster.progress.baked_seconds < wave.bake_seconds
    })?;
    let message = format!(
        "the bake in {} has begun again {} times, after restarts, losses of readiness or bad samples; find their \
         cause, or roll back",
        cluster.name(),
        cluster.progress.bake_restarts
    );
    Some(Hold::new(Reason::BakeInterrupted, message))
}

pub(super) fn progress_message(run: &Run, wave: &WaveRun, baked: u32) -> String {
    let so_far = format_duration(Duration::from_secs(baked.into()));
    let all = format_duration(Duration::from_secs(wave.bake_seconds.into()));
    format!("Wave {} has baked {} for {so_far} of {all}", wave.name, run.version)
}
