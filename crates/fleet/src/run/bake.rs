//! Bake time, which each cluster earns for itself between two visits that both found it healthy.
//!
//! A restart, a loss of readiness or a bad result starts the bake again. Missing evidence only pauses it.

use std::time::Duration;

use fairlead_api::fleet::{ClusterRun, ClusterState, WaveRun};
use fairlead_health::between;
use fairlead_runtime::conditions::whole_seconds;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Clocks, Goal, Hold, Run, Verdict, World, is_in, world::Reading};

const RESTARTS_TO_REPORT: u32 = 5;

/// Lets the wave's verified clusters earn time, or with `is_baking` false only moves their clocks on. Returns the
/// least that any has in the record.
pub(super) fn count(run: &mut Run, index: usize, is_baking: bool, world: &World, clocks: &mut Clocks) -> u32 {
    let (wave, version) = (&run.waves[index], &run.version);
    let is_verified =
        |cluster: &&mut ClusterRun| is_in(cluster, wave) && cluster.state == ClusterState::Verified;
    let mut clusters: Vec<_> = run.clusters.iter_mut().filter(is_verified).collect();
    let mut is_done = true;
    for cluster in &mut clusters {
        let clock = clocks.clusters.entry(cluster.uid.clone()).or_default();
        let until = clock.baked_until.filter(|_| is_baking).unwrap_or(world.now);
        clock.baked_until = Some(until);
        if let Reading::Seen(sighting, at) = world.reading(cluster, Some(Goal::Release)) {
            // A run that was stored without `bakedSince` has been baking since its write at most.
            let began = cluster.baked_since.as_ref().or(cluster.written_at.as_ref()).map(|time| time.0);
            if sighting.value != *version || sighting.last_break.map(whole_seconds) > began {
                cluster.bake_restarts += u32::from(cluster.baked_since.take().is_some());
                cluster.baked_seconds = 0;
                clock.baked = Duration::ZERO;
            }
            if let Verdict::Passed(since) = sighting.verdict
                && sighting.value == *version
                && is_baking
                && wave.bake_seconds > 0
            {
                let from = until.max(since).max(sighting.last_break.unwrap_or(until));
                cluster.baked_since.get_or_insert(Time(whole_seconds(from)));
                clock.baked += between(from, at);
                clock.baked_until = Some(until.max(at));
            }
        }
        is_done &= u64::from(cluster.baked_seconds) + clock.baked.as_secs() >= wave.bake_seconds.into();
    }
    // Each checkpoint is a write of the whole record.
    let interval = Duration::from_secs((wave.bake_seconds / 20).clamp(1, 30).into());
    if is_done || between(*clocks.checkpoint.get_or_insert(world.now), world.now) >= interval {
        clocks.checkpoint = Some(world.now);
        for cluster in &mut clusters {
            let clock = clocks.clusters.entry(cluster.uid.clone()).or_default();
            let whole = u32::try_from(clock.baked.as_secs()).unwrap_or(u32::MAX);
            clock.baked -= Duration::from_secs(whole.into());
            cluster.baked_seconds = cluster.baked_seconds.saturating_add(whole).min(wave.bake_seconds);
        }
    }
    clusters.iter().map(|cluster| cluster.baked_seconds).min().unwrap_or(0)
}

/// A bake that keeps beginning again may never end, so a person must hear of it. It goes on meanwhile.
pub(super) fn interruption(run: &Run, wave: &WaveRun) -> Option<Hold> {
    let is_interrupted = |cluster: &&ClusterRun| {
        is_in(cluster, wave)
            && cluster.state == ClusterState::Verified
            && cluster.bake_restarts >= RESTARTS_TO_REPORT
            && cluster.baked_seconds < wave.bake_seconds
    };
    let cluster = run.clusters.iter().find(is_interrupted)?;
    let message = format!(
        "the bake in {} has begun again {} times, after restarts, losses of readiness or bad samples; find their \
         cause, or roll back",
        cluster.name, cluster.bake_restarts
    );
    Some(Hold { reason: "BakeInterrupted", message })
}

pub(super) fn progress(run: &Run, wave: &WaveRun, baked: u32) -> String {
    let [so_far, all] = [baked, wave.bake_seconds]
        .map(|seconds| kube::core::Duration::from(Duration::from_secs(seconds.into())));
    format!("Wave {} has baked {} for {so_far} of {all}", wave.name, run.version)
}
