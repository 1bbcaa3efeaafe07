//! Rolls a run back, and decides when and to what each cluster is reverted.

use std::collections::HashSet;

use fairlead_api::fleet::{
    ClusterRecord, ClusterState as State, Destination, FieldRecord, FleetRecordSpec, OnFailure, Phase,
    Previous, Reason, Revert, Rollback, Run, WaveRun, WaveState,
};

use super::{
    Inputs, MAX_VALUE_BYTES, Timers, Verdict, before, in_state, is_in,
    observation::Observed,
    run::{reject, set_phase},
    set_state,
    start::{add_missing, dropped_contents, earlier_value},
};
use crate::record::{Clusters, Record, names, transitions};

/// Rolls the run back or halts it, if a wave has too many failures.
pub(super) fn handle_failures(record: &mut Record, inputs: &Inputs) {
    let Record { head, clusters } = record;
    let Some(run) = head.run.as_mut().filter(|run| run.is_going_forward()) else { return };
    let failing =
        run.waves.iter().find_map(|wave| Some((wave.name.clone(), failure_of(run, wave, clusters)?)));
    match (failing, inputs.rules.spec.on_failure) {
        (Some((_, cause)), OnFailure::RollbackAll) => {
            begin_rollback(run, Rollback { cause, ..Rollback::default() }, inputs);
        }
        (Some((wave, cause)), OnFailure::RollbackWave) => {
            begin_rollback(run, Rollback { cause, wave: Some(wave), ..Rollback::default() }, inputs);
        }
        (Some((_, cause)), OnFailure::Halt) => {
            let message = format!("{} is halted until a retry or a rollback, because {cause}", run.version);
            set_phase(run, Phase::Halted, Reason::Failed, message, inputs.now);
        }
        (None, _) => {
            let Some(message) = failed_revert_message(run, clusters) else { return };
            set_phase(run, Phase::Halted, Reason::RollbackFailed, message, inputs.now);
        }
    }
    if !run.catch_up {
        reject(&mut head.rejected, &run.version);
    }
    transitions::note_failure(head, inputs.now);
}

pub(super) fn begin_rollback(run: &mut Run, rollback: Rollback, inputs: &Inputs) {
    let message = format!("{} is being rolled back, because {}", run.version, rollback.cause);
    run.rollback = Some(rollback);
    set_phase(run, Phase::RollingBack, Reason::RollingBack, message, inputs.now);
}

/// Why the wave has failed, if it has.
fn failure_of(run: &Run, wave: &WaveRun, clusters: &Clusters) -> Option<String> {
    let members = clusters.iter().filter(|cluster| is_in(cluster, wave));
    let failed = members.clone().filter(|cluster| cluster.progress.failure.is_some() && !cluster.has_left());
    let count = failed.clone().count();
    // With every cluster failed, the wave could never have the verified one that it needs.
    let cannot_pass = wave.state != WaveState::Passed && count == members.count();
    // Nor could any other cluster begin after a Job has failed that runs only once.
    let cannot_pass = cannot_pass || failed.clone().any(|cluster| before::holds_others(run, cluster));
    let first = failed.clone().next().filter(|_| cannot_pass || count > wave.max_failed as usize)?;
    Some(format!("it failed in {}: {}", names(failed), first.progress.failure.as_deref()?))
}

pub(super) fn failed_revert_message(run: &Run, clusters: &Clusters) -> Option<String> {
    let stuck = in_state(clusters, State::RevertFailed);
    let why = &stuck.clone().next()?.progress.message;
    Some(format!("{} did not recover from the rollback of {} ({why})", names(stuck), run.version))
}

/// Reverts a cluster that has failed, while the run may still go on.
pub(super) fn revert_alone(cluster: &mut ClusterRecord, run: &Run) {
    let Some(field) = cluster.field_mut(&run.targets) else { return };
    let previous = field.previous.as_ref().map(|previous| previous.value.clone());
    if let Some(value) = previous.filter(|value| *value != run.version) {
        set_revert(field, RevertTo::Previous(value), run);
        set_state(cluster, State::Reverting, "");
    }
}

/// What a revert writes.
enum RevertTo {
    /// What each field held before the release. The string is the value of all fields together.
    Previous(String),
    /// What each field held before Fairlead.
    Original(String),
    /// One value for all fields.
    Release(String),
}

impl RevertTo {
    fn value(&self) -> &String {
        let (Self::Previous(value) | Self::Original(value) | Self::Release(value)) = self;
        value
    }
}

fn set_revert(field: &mut FieldRecord, revert_to: RevertTo, run: &Run) {
    let held = field.value().filter(|value| value.len() <= MAX_VALUE_BYTES).map(str::to_owned);
    if field.previous.is_none() {
        field.original = field.original.take().or(held);
    }
    let value = revert_to.value().clone();
    let mut contents = dropped_contents(field);
    let previous = field.previous.iter().flat_map(|previous| &previous.contents);
    let own = match revert_to {
        RevertTo::Previous(_) => Vec::from_iter(previous),
        RevertTo::Original(_) => Vec::from_iter(&field.original_contents),
        RevertTo::Release(_) => previous.filter(|content| content.value == value).collect(),
    };
    add_missing(&mut contents, own.into_iter().filter(|content| field.targets.has(&content.field)).cloned());
    let sets_all = !matches!(revert_to, RevertTo::Previous(_)) || contents.is_empty();
    let previous = field.previous.take().filter(|previous| previous.value == value).unwrap_or_default();
    field.previous = Some(Previous { value: value.clone(), contents, ..previous });
    let release = field.pending.get_or_insert_with(|| run.version.clone()).clone();
    field.revert = Some(Revert { run: run.number, release, value, sets_all, written: false });
    field.restoring = false;
    field.restores.clear();
}

/// What a rollback still has to do in one cluster.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Remaining {
    Nothing,
    /// Nothing is known to be wrong, and the cluster has yet to confirm that.
    ReadBack,
    Revert,
}

/// A rollback, and the record that it is part of.
pub(super) struct ActiveRollback<'a> {
    head: &'a FleetRecordSpec,
    run: &'a Run,
    rollback: &'a Rollback,
    destination: Option<Destination>,
    inputs: &'a Inputs,
}

impl<'a> ActiveRollback<'a> {
    /// `None` if the latest run has not turned back.
    pub(super) fn for_latest_run(head: &'a FleetRecordSpec, inputs: &'a Inputs) -> Option<Self> {
        let run = head.run.as_ref()?;
        let rollback = run.rollback.as_ref()?;
        Some(Self { head, run, rollback, destination: rollback.destination(), inputs })
    }

    /// Whether the rollback covers the whole fleet, and not just one wave or the clusters of a catch-up.
    pub(super) fn is_whole(&self) -> bool {
        self.rollback.wave.is_none() && !self.run.catch_up && !self.keeps_version()
    }

    /// Whether the rollback undoes a run that only repeated the fleet's version, which the clusters are to keep.
    pub(super) fn keeps_version(&self) -> bool {
        self.destination.is_none() && !self.run.catch_up && self.head.is_repeated_by(self.run)
    }

    pub(super) fn rejects(&self, release: &String) -> bool {
        self.head.rejected.contains(release)
    }

    /// Whether a member keeps a rejected release, because the rollout no longer selects it.
    pub(super) fn keeps_rejected_release(&self, cluster: &ClusterRecord) -> bool {
        let release = cluster.field(&self.run.targets).and_then(|field| field.release.as_ref());
        cluster.deselected && !cluster.has_left() && release.is_some_and(|release| self.rejects(release))
    }

    /// Whether the field goes to the destination, and not to its previous value.
    fn goes_to_destination(&self, cluster: &ClusterRecord, field: &FieldRecord) -> bool {
        let is_target = self.destination.is_some() && field.targets.overlaps(&self.run.targets);
        is_target && (cluster.progress.wave.is_some() || self.has_rejected_outside_waves(cluster, field))
    }

    /// Whether a cluster that is in no wave was given a release that has now been rejected.
    fn has_rejected_outside_waves(&self, cluster: &ClusterRecord, field: &FieldRecord) -> bool {
        let is_selected = !cluster.deselected && !cluster.has_left();
        let has_rejected = field.release.as_ref().is_some_and(|release| self.rejects(release));
        is_selected && cluster.progress.wave.is_none() && has_rejected
    }

    pub(super) fn due(&self, cluster: &ClusterRecord) -> Remaining {
        let state = cluster.progress.state;
        let is_covered = match &self.rollback.wave {
            Some(wave) => cluster.progress.wave.as_ref() == Some(wave) && !cluster.progress.skipped,
            None => !self.run.catch_up || cluster.progress.started,
        };
        let is_handled = matches!(state, State::Reverting | State::RevertFailed)
            || cluster.pending_revert().is_some_and(|(_, revert)| revert.run == self.run.number);
        if !is_covered || is_handled {
            return Remaining::Nothing;
        }
        if cluster.fields.iter().any(|field| self.is_outstanding(cluster, field)) {
            return Remaining::Revert;
        }
        let is_read = match (state, &self.destination) {
            (State::Unmatched, _) | (State::Outside, Some(_)) => false,
            (State::Outside, None) => !cluster.deselected && !self.run.phase.is_over(),
            (State::Reverted | State::Unchanged, _) => !self.run.phase.is_over(),
            _ => true,
        };
        if !is_read || !self.is_whole() || (self.destination.is_none() && cluster.pending_revert().is_some())
        {
            return Remaining::Nothing;
        }
        let is_confirmed = matches!(state, State::Reverted | State::Unchanged);
        let value = cluster.field(&self.run.targets).and_then(FieldRecord::value);
        match value.map(|value| self.is_unwanted(cluster, value)) {
            Some(true) if !(cluster.has_left() && self.destination.is_none()) => Remaining::Revert,
            _ if is_confirmed || cluster.has_left() => Remaining::Nothing,
            _ => Remaining::ReadBack,
        }
    }

    /// Whether the field may hold a release that this rollback takes away.
    fn is_outstanding(&self, cluster: &ClusterRecord, field: &FieldRecord) -> bool {
        if self.goes_to_destination(cluster, field) {
            return field.pending.is_some() || self.has_rejected_outside_waves(cluster, field);
        }
        let Some(pending) = field.pending.as_ref().filter(|_| field.revert.is_none()) else { return false };
        let is_target = field.targets.overlaps(&self.run.targets);
        // A catch-up that was cut short has left the fleet's own version.
        let is_base = Some(pending) == self.run.base.as_ref()
            && self.head.targets.as_ref().is_none_or(|verified| verified.overlaps(&field.targets));
        (cluster.progress.started && is_target) || !(self.run.catch_up || is_base)
    }

    /// Whether the target's field must not keep `value`.
    fn is_unwanted(&self, cluster: &ClusterRecord, value: &str) -> bool {
        let original = cluster.field(&self.run.targets).and_then(|field| field.original.as_deref());
        match (&self.destination, original) {
            (Some(Destination::Release(release)), _) => value != release,
            (Some(Destination::Original), Some(original)) => value != original || value == self.run.version,
            (Some(Destination::Original), None) | (None, _) => value == self.run.version,
        }
    }

    /// What a field is to hold. `None` if nothing but the release itself is known.
    fn revert_to(&self, cluster: &ClusterRecord, field: &FieldRecord) -> Option<RevertTo> {
        let is_planned = self.goes_to_destination(cluster, field);
        let known = match &self.destination {
            Some(Destination::Release(release)) if is_planned => {
                return Some(RevertTo::Release(release.clone()));
            }
            Some(Destination::Original) if is_planned => field
                .original
                .clone()
                .filter(|original| !self.head.rejected.contains(original))
                .map(RevertTo::Original),
            _ if field.pending.is_some() => {
                field.previous.as_ref().map(|previous| RevertTo::Previous(previous.value.clone()))
            }
            _ => None,
        };
        let target = self.inputs.observed(self.run, cluster).target();
        let fallback = target
            .and_then(|target| earlier_value(target, self.run, self.head))
            .or(self.head.version.as_ref());
        let mut all = known.into_iter().chain(fallback.cloned().map(RevertTo::Release));
        all.find(|revert_to| *revert_to.value() != self.run.version || self.keeps_version())
    }

    fn revert(&self, cluster: &mut ClusterRecord) {
        if cluster.progress.state == State::Reverted && !self.is_any_outstanding(cluster) {
            let held = cluster.field(&self.run.targets).and_then(|field| field.history.last());
            let manager = held.and_then(|held| held.manager.as_deref()).unwrap_or("another manager");
            let why = format!("{manager} has set it to {:?}", held.map_or("", |held| &held.value));
            return set_state(cluster, State::RevertFailed, &why);
        }
        let is_due = |field: &FieldRecord| {
            let is_target = field.targets.overlaps(&self.run.targets);
            // While the spec named another target, nothing read this field.
            let is_unwanted = match field.value() {
                Some(value) => self.is_unwanted(cluster, value),
                None => self.goes_to_destination(cluster, field) && field.release != self.head.version,
            };
            self.is_outstanding(cluster, field) || (is_target && self.is_whole() && is_unwanted)
        };
        let mut failure = String::new();
        let due: Vec<usize> =
            (0..cluster.fields.len()).filter(|index| is_due(&cluster.fields[*index])).collect();
        for index in due {
            let revert_to = self.revert_to(cluster, &cluster.fields[index]);
            let goes_to_destination = self.goes_to_destination(cluster, &cluster.fields[index]);
            let field = &mut cluster.fields[index];
            if let Some(revert_to) = revert_to {
                set_revert(field, revert_to, self.run);
            } else {
                field.pending = None;
                failure = format!("it still runs {}, since no earlier value is known", self.run.version);
            }
            if goes_to_destination {
                field.release.clone_from(&self.head.version);
            }
        }
        match cluster.pending_revert() {
            Some(_) => set_state(cluster, State::Reverting, &failure),
            None => set_state(cluster, State::RevertFailed, &failure),
        }
    }

    fn is_any_outstanding(&self, cluster: &ClusterRecord) -> bool {
        cluster.fields.iter().any(|field| self.is_outstanding(cluster, field))
    }

    /// Confirms a cluster that needs no revert, or gives up waiting for it.
    fn read_back(&self, cluster: &mut ClusterRecord, timers: &mut Timers) {
        let observed = self.inputs.observed(self.run, cluster);
        let tick = timers.latest(self.inputs.now);
        match observed {
            Observed::Seen(target, _) if self.is_unwanted(cluster, &target.value) => {}
            Observed::Seen(..) => {
                let field = cluster.field_mut(&self.run.targets);
                if let Some(field) = field.filter(|_| self.destination.is_some()) {
                    field.release.clone_from(&self.head.version);
                }
                set_state(cluster, State::Unchanged, "");
            }
            Observed::Missing(_) if self.rollback.to.is_none() => set_state(cluster, State::Unchanged, ""),
            _ if cluster.progress.state == State::Unverified => {}
            Observed::Silent if self.inputs.awaits_operator(cluster) => {}
            Observed::Silent | Observed::Unknown(_)
                if !self.inputs.is_out_of_reach(cluster)
                    && timers.for_cluster(self.run, cluster).no_data.count(tick)
                        < self.inputs.silence_limit(cluster) => {}
            _ => set_state(cluster, State::Unverified, observed.detail()),
        }
    }

    /// Whether a reverting cluster counts against `maxParallel`. One that is out of reach, refuses the write, or has
    /// its earlier Pods ready must not delay the other clusters' reverts.
    fn is_busy(&self, cluster: &ClusterRecord, timers: &mut Timers) -> bool {
        if cluster.progress.state != State::Reverting || self.inputs.is_out_of_reach(cluster) {
            return false;
        }
        match self.inputs.observed(self.run, cluster) {
            // Its canary has no weight any more, and the rest of the removal can take long.
            Observed::Seen(target, _) if cluster.canary.is_some() => {
                target.has_arrived && target.health.state > fairlead_health::State::Stabilizing
            }
            Observed::Seen(target, _) => {
                !(target.has_arrived
                    && matches!(target.verdict, Verdict::Stabilizing(_) | Verdict::Scaling(_)))
            }
            Observed::Blocked(_) => false,
            Observed::Silent if self.inputs.awaits_operator(cluster) => true,
            // One request that fails is no reason to take the waves out of order.
            _ => timers.for_cluster(self.run, cluster).no_data.total < self.inputs.silence_limit(cluster),
        }
    }
}

/// Reverts the latest wave first, within each wave's `maxParallel`.
pub(super) fn order_reverts(record: &mut Record, inputs: &Inputs, timers: &mut Timers) {
    let Record { head, clusters } = record;
    let Some(active) = ActiveRollback::for_latest_run(head, inputs) else { return };
    for cluster in clusters.iter_mut() {
        // These clusters already count against `maxParallel`, or are out of reach and do not count.
        let has_turn = matches!(cluster.progress.state, State::Updating | State::Failed)
            || inputs.is_out_of_reach(cluster);
        match active.due(cluster) {
            Remaining::Revert if has_turn => active.revert(cluster),
            Remaining::ReadBack => active.read_back(cluster, timers),
            Remaining::Revert | Remaining::Nothing => {}
        }
    }
    let known: HashSet<&str> = active.run.waves.iter().map(|wave| &*wave.name).collect();
    let waves = active.run.waves.iter().rev().map(|wave| (Some(&*wave.name), wave.max_parallel as usize));
    for (wave, limit) in waves.chain([(None, 1)]) {
        let is_member =
            |cluster: &ClusterRecord| cluster.active_wave().filter(|name| known.contains(name)) == wave;
        let busy =
            clusters.iter().filter(|cluster| is_member(cluster) && active.is_busy(cluster, timers)).count();
        let due: Vec<_> = clusters
            .iter_mut()
            .filter(|cluster| is_member(cluster) && active.due(cluster) == Remaining::Revert)
            .collect();
        let is_finished = busy == 0 && due.is_empty();
        due.into_iter().take(limit.saturating_sub(busy)).for_each(|cluster| active.revert(cluster));
        if !is_finished {
            break;
        }
    }
}
