//! Measures timeouts and bakes. Time during which this process was down or frozen does not count.

use std::{collections::HashMap, time::Duration};

use fairlead_api::fleet::{ClusterRecord, ClusterState, Run};
use fairlead_health::between;
use jiff::Timestamp;

use super::{Goal, intent::Intent, wave_of};

/// A step comes every second while a timer runs. A longer gap than this means that the operator was frozen or
/// overloaded, so no more of it is counted.
const LONGEST_TICK: Duration = Duration::from_secs(5);

/// The timers of one rollout.
#[derive(Default)]
pub(crate) struct Timers {
    /// The times of the latest step, and of the step before.
    now: Option<Timestamp>,
    before: Option<Timestamp>,
    /// By the ID of the cluster's entry.
    pub(super) clusters: HashMap<String, Timer>,
}

/// The timers of one cluster, for as long as its stored state stays the same.
#[derive(Default)]
pub(super) struct Timer {
    /// The run, the state, the goal and the step that these timers belong to.
    about: (u32, ClusterState, Option<Goal>, Option<u8>),
    pub(super) unhealthy: Stopwatch,
    pub(super) no_data: Stopwatch,
    /// How long the cluster's target has not been read.
    pub(super) unread: Stopwatch,
    /// How long a revert has waited for a canary to be gone.
    pub(super) removal: Stopwatch,
    pub(super) bake: Option<BakeTimer>,
}

/// Counts the time between steps that both found the same trouble.
#[derive(Default)]
pub(super) struct Stopwatch {
    pub(super) total: Duration,
    /// The time of the last step that found the trouble.
    last: Option<Timestamp>,
}

/// Each process counts on from the stored bake time by itself, so a second operator cannot shorten a bake.
pub(super) struct BakeTimer {
    /// How often the bake had restarted when this timer began.
    pub(super) restarts: u32,
    pub(super) total: Duration,
    pub(super) counted_until: Timestamp,
}

/// One step's time, and that of the step before.
#[derive(Clone, Copy)]
pub(super) struct Tick {
    pub(super) now: Timestamp,
    pub(super) before: Option<Timestamp>,
}

impl Timers {
    pub(super) fn tick(&mut self, now: Timestamp) {
        self.before = self.now.replace(now);
    }

    pub(super) fn latest(&self, now: Timestamp) -> Tick {
        Tick { now, before: self.before }
    }

    /// A timer begins anew once a change of the cluster's state has been stored.
    pub(super) fn for_cluster(&mut self, run: &Run, cluster: &ClusterRecord) -> &mut Timer {
        let goal = Intent::for_cluster(run, cluster).map(|intent| intent.goal);
        let about = (run.number, cluster.progress.state, goal, cluster.progress.step);
        let timer = self.clusters.entry(cluster.id.clone()).or_default();
        if timer.about != about {
            *timer = Timer { about, ..Timer::default() };
        }
        timer
    }
}

impl Stopwatch {
    /// Returns the total.
    pub(super) fn count(&mut self, tick: Tick) -> Duration {
        if let Some(last) = self.last.replace(tick.now).filter(|last| Some(*last) == tick.before) {
            self.total += between(last, tick.now).min(LONGEST_TICK);
        }
        self.total
    }

    pub(super) fn reset(&mut self) {
        *self = Self::default();
    }
}

/// How long things may take in one cluster.
pub(super) struct Limits {
    pub(super) grace: Duration,
    pub(super) timeout: Duration,
}

impl Limits {
    /// A cluster that is in no wave may still be rolled back, and then has the last wave's limits.
    pub(super) fn for_cluster(run: &Run, cluster: &ClusterRecord) -> Self {
        let wave = wave_of(run, cluster).or(run.waves.last());
        Self {
            grace: Duration::from_secs(wave.map_or(30, |wave| wave.grace_seconds).into()),
            timeout: Duration::from_secs(wave.map_or(600, |wave| wave.timeout_seconds).into()),
        }
    }
}
