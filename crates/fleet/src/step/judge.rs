//! Updates each cluster's entry from its observation.

use std::{collections::HashSet, time::Duration};

use fairlead_api::{
    fleet::{ClusterHealth, ClusterRecord, ClusterState as State, FieldRecord, OnDrift, OnFailure, Run},
    text::format_duration,
};
use fairlead_runtime::text::truncate;
use jiff::Timestamp;

use super::{
    BRIEF_BYTES, Goal, Inputs, TargetState, Timers, Verdict, before, canary,
    intent::Intent,
    observation::{Observed, is_overwritten},
    rollback, set_state, start,
    timers::{Limits, Tick, Timer},
};
use crate::record::{self, Record, is_stepping, stored_time};

/// The first few failures get `DETAILED_BYTES`, which leaves room for a log. The others get `BRIEF_BYTES`.
const DETAILED_FAILURES: usize = 10;
const DETAILED_BYTES: usize = 1024;
/// A target that is applied together with its FleetRollout appears within this.
const MISSING_LIMIT: Duration = Duration::from_secs(5);
/// How many fields of earlier targets a cluster's entry keeps, besides any with an outstanding write.
const EARLIER_FIELDS: usize = 3;

/// Judges one cluster.
pub(super) struct Judge<'a> {
    pub(super) cluster: &'a mut ClusterRecord,
    pub(super) run: &'a Run,
    pub(super) inputs: &'a Inputs,
    pub(super) timer: &'a mut Timer,
    pub(super) tick: Tick,
    pub(super) limits: Limits,
}

pub(super) fn all_clusters(record: &mut Record, inputs: &Inputs, timers: &mut Timers) {
    let Record { head, clusters } = record;
    let Some(run) = &head.run else { return };
    let tick = timers.latest(inputs.now);
    let may_restore = inputs.rules.spec.on_drift == OnDrift::Restore && inputs.hold().is_none();
    let reverts_failures = inputs.rules.spec.on_failure != OnFailure::Halt && run.is_going_forward();
    let mut failures = clusters.iter().filter(|cluster| cluster.progress.failure.is_some()).count();
    if timers.clusters.len() > 2 * clusters.iter().count() {
        let known: HashSet<&String> = clusters.iter().map(|cluster| &cluster.id).collect();
        timers.clusters.retain(|id, _| known.contains(id));
    }
    for cluster in clusters.iter_mut() {
        let intent = Intent::for_cluster(run, cluster);
        let goal = intent.map(|intent| intent.goal);
        let is_about_target = intent.is_some_and(|intent| intent.targets.overlaps(&run.targets));
        let observed = inputs.observed(run, cluster);
        canary::note_removal(cluster, run, inputs);
        let had_failed = cluster.progress.failure.is_some();
        let timer = timers.for_cluster(run, cluster);
        let limits = Limits::for_cluster(run, cluster);
        let mut judge = Judge { cluster, run, inputs, timer, tick, limits };
        if let Some(target) = observed.target() {
            judge.note_field(target, goal, is_about_target);
        }
        judge.end_unfollowed_history(goal.is_some());
        if is_about_target || (judge.cluster.has_left() && judge.cluster.pending_revert().is_some()) {
            judge.note_health(observed);
        }
        match (goal, judge.cluster.progress.state) {
            (Some(Goal::Revert), _) | (None, State::Reverting) => judge.judge_reverting(observed),
            (Some(Goal::Preflight | Goal::Release), State::Unverified) => judge.judge_unverified(observed),
            (Some(Goal::Preflight), _) => judge.judge_pending(observed),
            (Some(Goal::Release), _) => judge.judge_released(observed),
            _ => {}
        }
        if reverts_failures && cluster.progress.state == State::Failed && cluster.progress.failure.is_some() {
            rollback::revert_alone(cluster, run);
        }
        if goal != Some(Goal::Restore) || !may_restore || observed.target().is_some_and(is_restore_over) {
            cluster.fields.iter_mut().for_each(|field| field.restoring = false);
        }
        if let Some(failure) = cluster.progress.failure.as_mut().filter(|_| !had_failed) {
            let limit = if failures < DETAILED_FAILURES { DETAILED_BYTES } else { BRIEF_BYTES };
            *failure = truncate(failure, limit).into_owned();
            failures += 1;
        }
    }
}

/// Whether the restored value has taken effect, or has been replaced again.
fn is_restore_over(target: &TargetState) -> bool {
    target.has_arrived && (target.is_rolled_out || target.manager.is_some())
}

impl Judge<'_> {
    fn now(&self) -> Timestamp {
        self.tick.now
    }

    fn note_field(&mut self, target: &TargetState, goal: Option<Goal>, is_about_target: bool) {
        let is_revert = goal == Some(Goal::Revert);
        let fields = &mut self.cluster.fields;
        let is_observed = |field: &FieldRecord| match is_revert {
            true => field.revert.is_some(),
            false => field.targets.overlaps(&target.fields),
        };
        let position = fields.iter().position(is_observed);
        let mut field = position.map_or_else(FieldRecord::default, |position| fields.remove(position));
        let is_added = !is_revert
            && position.is_some()
            && field.value() != Some(&target.value)
            && target.fields.iter().any(|read| !field.targets.has(read));
        // A revert also reads the fields that are no longer targets.
        if !is_revert {
            field.targets.clone_from(&target.fields);
            for joined in fields.extract_if(.., |other| other.pending.is_none() && is_observed(other)) {
                start::add_missing(&mut field.original_contents, joined.original_contents);
            }
        }
        record::note_value(
            &mut field,
            &target.value,
            target.manager.as_deref(),
            self.run.number,
            self.tick.now,
        );
        if let Some(held) = field.history.last_mut().filter(|_| is_added) {
            held.found = true;
        }
        // The field of the run's targets comes first.
        let new_position = if is_about_target { 0 } else { position.unwrap_or(0) };
        fields.insert(new_position.min(fields.len()), field);
        let mut position = 0;
        fields.retain(|field| {
            position += 1;
            position <= 1 + EARLIER_FIELDS || field.pending.is_some()
        });
    }

    /// Ends the history of each field that no task reads any more, since its value is no longer known.
    fn end_unfollowed_history(&mut self, is_followed: bool) {
        if self.cluster.has_left() {
            return;
        }
        for field in self.cluster.fields.iter_mut().filter(|field| field.pending.is_none()) {
            if !is_followed || !field.targets.overlaps(&self.run.targets) {
                record::note_gone(field, self.tick.now);
            }
        }
    }

    /// A target that was unhealthy stays so until it has been seen healthy.
    fn note_health(&mut self, observed: Observed<'_>) {
        use fairlead_health::State as Found;
        if !matches!(observed, Observed::Silent | Observed::Unknown(_)) {
            self.timer.unread.reset();
        }
        let was_unhealthy = self.cluster.health == ClusterHealth::Unhealthy;
        let (health, message) = match observed {
            _ if self.inputs.is_out_of_reach(self.cluster) => (ClusterHealth::Unreachable, observed.detail()),
            Observed::Silent if self.inputs.awaits_operator(self.cluster) => return,
            Observed::Silent | Observed::Unknown(_)
                if self.timer.unread.count(self.tick) < self.inputs.silence_limit(self.cluster) =>
            {
                return;
            }
            Observed::Silent | Observed::Unknown(_) => (ClusterHealth::Unreachable, observed.detail()),
            Observed::Blocked(hold) => {
                let is_watched = Intent::for_cluster(self.run, self.cluster)
                    .is_some_and(|intent| intent.goal == Goal::Watch);
                if let Some(field) = self.cluster.field_mut(&self.run.targets).filter(|_| is_watched) {
                    record::note_gone(field, self.tick.now);
                }
                (ClusterHealth::Unknown, &*hold.message)
            }
            Observed::Missing(why) => match self.cluster.field_mut(&self.run.targets) {
                Some(field) => {
                    record::note_gone(field, self.tick.now);
                    (ClusterHealth::Unhealthy, why)
                }
                None => (ClusterHealth::Unknown, why),
            },
            Observed::Seen(target, _) => match target.health.state {
                Found::Healthy => (ClusterHealth::Healthy, ""),
                Found::Degraded | Found::Failed | Found::FailingAsBefore => {
                    (ClusterHealth::Unhealthy, &*target.health.message)
                }
                _ if was_unhealthy => return,
                Found::Stabilizing | Found::Scaling if self.cluster.health == ClusterHealth::Healthy => {
                    return;
                }
                _ => (ClusterHealth::Unknown, &*target.health.message),
            },
        };
        // The message names Pods and times, and would otherwise cost a write at each observation.
        if self.cluster.health != health || self.cluster.health_message.is_empty() {
            self.cluster.health = health;
            self.cluster.health_message =
                truncate(message.lines().next().unwrap_or_default(), BRIEF_BYTES).into();
        }
    }

    fn fail(&mut self, why: String) {
        set_state(self.cluster, State::Failed, "");
        self.cluster.progress.failure = Some(why);
    }

    fn verify(&mut self, target: &TargetState) {
        let now = stored_time(self.now());
        self.cluster.progress.jobs_passed |= target.jobs_passed;
        set_state(self.cluster, State::Verified, "");
        if let Some(held) = self.cluster.field_mut(&target.fields).and_then(|field| field.history.last_mut())
        {
            held.verified_at.get_or_insert(now);
        }
    }

    /// Counts time without a verdict. Returns whether the timeout is over, or the cluster is paused or has left.
    pub(super) fn lacks_data(&mut self) -> bool {
        let is_gone = self.inputs.is_paused(self.cluster) || self.cluster.has_left();
        let is_unread = matches!(self.inputs.observed(self.run, self.cluster), Observed::Silent)
            && self.inputs.awaits_operator(self.cluster);
        (!is_unread && self.timer.no_data.count(self.tick) >= self.limits.timeout) || is_gone
    }

    pub(super) fn count_no_data(&mut self, why: &str) {
        if self.lacks_data() {
            set_state(self.cluster, State::Unverified, why);
        }
    }

    fn count_unhealthy(&mut self, why: &str) {
        if self.timer.unhealthy.count(self.tick) >= self.limits.timeout {
            self.fail(format!("not healthy after {}: {why}", format_duration(self.limits.timeout)));
        }
    }

    fn judge_pending(&mut self, observed: Observed<'_>) {
        match observed {
            Observed::Missing(why) if self.timer.unhealthy.count(self.tick) >= MISSING_LIMIT => {
                set_state(self.cluster, State::Unverified, why);
            }
            Observed::Silent | Observed::Unknown(_) | Observed::Missing(_) => {
                self.count_no_data(observed.detail())
            }
            Observed::Blocked(_) | Observed::Seen(..) => self.timer.no_data.reset(),
        }
    }

    fn other_digest(&self, target: &TargetState) -> Option<String> {
        self.inputs.upstream.as_ref()?.other_digest(&self.run.version, &target.digests)
    }

    fn judge_released(&mut self, observed: Observed<'_>) {
        let target = match observed {
            Observed::Blocked(_) => return,
            Observed::Seen(target, _) => target,
            _ => return self.count_no_data(observed.detail()),
        };
        let progress = &mut self.cluster.progress.before;
        progress.created = progress.created.max(target.before.created);
        progress.passed = progress.passed.max(target.before.passed);
        match &target.verdict {
            Verdict::WriteFailed(why) => return self.fail(why.clone()),
            Verdict::PartlyWritten(why) => return self.count_unhealthy(why),
            _ if target.step.is_some() => {
                self.has_passed(target);
                return;
            }
            _ if before::is_over(self.run, self.cluster) => {}
            Verdict::Progressing(why) => return self.count_unhealthy(why),
            _ => return self.timer.unhealthy.reset(),
        }
        if target.has_arrived {
            self.cluster.progress.written_at.get_or_insert(stored_time(self.tick.now));
        }
        if target.value != self.run.version {
            if is_stepping(self.cluster) {
                return self.count_no_data(target.verdict.detail());
            }
            if self.inputs.hold().is_none() && !is_overwritten(self.cluster, target, &self.run.version) {
                self.count_no_data("the release has not been written");
            }
            return;
        }
        self.cluster.progress.jobs_passed |= target.jobs_passed;
        if self.has_passed(target) {
            self.verify(target);
        }
    }

    /// Returns whether the release has passed. Otherwise it fails the cluster, or counts time towards a timeout.
    fn has_passed(&mut self, target: &TargetState) -> bool {
        if let Some(why) = self.other_digest(target) {
            self.fail(why);
            return false;
        }
        match &target.verdict {
            Verdict::Passed(_) => {
                self.timer.unhealthy.reset();
                self.timer.no_data.reset();
                return true;
            }
            Verdict::Checking(_) | Verdict::Stabilizing(_) | Verdict::Scaling(_) => {}
            Verdict::NoData(why) | Verdict::CheckInDoubt(why) => self.count_no_data(why),
            Verdict::FailingAsBefore(why) => {
                set_state(self.cluster, State::Unverified, &format!("it failed like this before too: {why}"));
            }
            Verdict::TargetFailed(why) | Verdict::CheckFailed(why) | Verdict::WriteFailed(why) => {
                self.fail(why.clone())
            }
            Verdict::Progressing(why)
            | Verdict::PodsFailing(why)
            | Verdict::CheckFailing(why)
            | Verdict::PartlyWritten(why) => {
                self.count_unhealthy(why);
            }
        }
        false
    }

    /// If the run has ended, going back to `Pending` is what starts a catch-up.
    fn judge_unverified(&mut self, observed: Observed<'_>) {
        let Some(target) = observed.target() else { return };
        let is_active = !self.run.phase.is_over() && self.cluster.active_wave().is_some();
        // Its canary has stayed, and goes on from the same step.
        if is_active && is_stepping(self.cluster) {
            return match &target.verdict {
                Verdict::TargetFailed(why) | Verdict::CheckFailed(why) => self.fail(why.clone()),
                Verdict::NoData(_) | Verdict::CheckInDoubt(_) | Verdict::FailingAsBefore(_) => {}
                Verdict::Checking(_) if target.step.is_some() => {}
                _ => set_state(self.cluster, State::Updating, ""),
            };
        }
        let previous = self.cluster.field(&target.fields).and_then(|field| field.previous.as_ref());
        let was_unhealthy = previous.is_some_and(|previous| previous.was_unhealthy);
        let is_written = self.cluster.progress.written_at.is_some() && target.value == self.run.version;
        match &target.verdict {
            _ if !is_written => set_state(self.cluster, State::Pending, ""),
            Verdict::Passed(_) if is_active => self.verify(target),
            Verdict::TargetFailed(why) | Verdict::CheckFailed(why) if is_active => self.fail(why.clone()),
            Verdict::Passed(_) | Verdict::TargetFailed(_) | Verdict::CheckFailed(_) => {
                set_state(self.cluster, State::Pending, "");
            }
            Verdict::Progressing(_) | Verdict::PodsFailing(_) if !was_unhealthy => {
                set_state(self.cluster, State::Pending, "");
            }
            Verdict::Progressing(why) | Verdict::PodsFailing(why) if is_active => self.count_unhealthy(why),
            _ => {}
        }
    }
}
