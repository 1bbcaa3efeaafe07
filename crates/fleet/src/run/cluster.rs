//! What one cluster's evidence makes of its state.

use std::time::Duration;

use fairlead_api::fleet::{ClusterRun, ClusterState as State, OnFailure};
use fairlead_runtime::{conditions::whole_seconds, text::truncate};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{
    Clocks, Goal, Limits, Reach, Rules, Run, Sighting, Verdict, World,
    clocks::{Clock, Trouble},
    limits_of,
    orders::goal,
    world::Reading,
};

/// The first few failures keep room for a log. A thousand such would not fit in the record.
const DETAILED_FAILURES: usize = 10;
const DETAILED_BYTES: usize = 1024;
const BRIEF_BYTES: usize = 160;

struct Case<'a> {
    cluster: &'a mut ClusterRun,
    clock: &'a mut Clock,
    was: Option<Trouble>,
    elapsed: Duration,
    timeout: Duration,
    grace: Duration,
    version: &'a str,
    is_over: bool,
    is_turned_back: bool,
    is_held: bool,
    world: &'a World,
}

pub(super) fn judge_all(run: &mut Run, rules: &Rules, world: &World, clocks: &mut Clocks) {
    let is_held = rules.hold(world).is_some();
    let mut failures = run.clusters.iter().filter(|cluster| cluster.failure.is_some()).count();
    for index in 0..run.clusters.len() {
        let cluster = &run.clusters[index];
        let Some(goal) = goal(run, cluster) else { continue };
        let Limits { grace, timeout } = limits_of(run, cluster);
        let (state, had_failed, reading) =
            (cluster.state, cluster.failure.is_some(), world.reading(cluster, Some(goal)));
        let clock = clocks.clusters.entry(cluster.uid.clone()).or_default();
        let cluster = &mut run.clusters[index];
        let mut case = Case {
            was: clock.running.take(),
            elapsed: clocks.elapsed,
            timeout,
            grace,
            version: &run.version,
            is_over: run.phase.is_over(),
            is_turned_back: run.rollback.is_some(),
            cluster,
            clock,
            is_held,
            world,
        };
        match (goal, state) {
            (Goal::Revert, _) => case.reverting(reading),
            (_, State::Unverified) => case.unverified(reading),
            (Goal::Observe, _) => case.pending(reading),
            (Goal::Release, _) => case.released(reading),
        }
        if case.cluster.state != state {
            *case.clock = Clock::default();
        }
        if let Some(failure) = case.cluster.failure.as_mut().filter(|_| !had_failed) {
            *failure =
                truncate(failure, if failures < DETAILED_FAILURES { DETAILED_BYTES } else { BRIEF_BYTES })
                    .into_owned();
            failures += 1;
        }
    }
    if rules.spec.on_failure != OnFailure::Halt && !run.phase.is_over() {
        let is_failed =
            |cluster: &&mut ClusterRun| cluster.state == State::Failed && cluster.failure.is_some();
        run.clusters.iter_mut().filter(is_failed).for_each(|cluster| revert(cluster, clocks));
    }
}

pub(super) fn revert(cluster: &mut ClusterRun, clocks: &mut Clocks) {
    (cluster.state, cluster.written_at, cluster.message) = (State::Reverting, None, String::new());
    clocks.clusters.remove(&cluster.uid);
}

/// The cluster is the run's to write, and holds something else.
pub(super) fn has_drifted(cluster: &ClusterRun, sighting: &Sighting, version: &str) -> bool {
    cluster.written_at.is_some() && sighting.value != version
}

impl Case<'_> {
    fn enter(&mut self, state: State, message: &str) {
        (self.cluster.state, self.cluster.message) = (state, truncate(message, BRIEF_BYTES).into_owned());
    }

    fn fail(&mut self, why: String) {
        self.enter(State::Failed, "");
        self.cluster.failure = Some(why);
    }

    fn has_lasted(&mut self, trouble: Trouble) -> bool {
        self.clock.count(self.was, trouble, self.elapsed) >= self.timeout
    }

    fn lacks_data(&mut self, reading: Reading<'_>) {
        let is_paused =
            self.world.members.get(&self.cluster.uid).is_some_and(|member| member.reach == Reach::Paused);
        if self.has_lasted(Trouble::Unknown) || is_paused {
            self.enter(State::Unverified, reading.detail());
        }
    }

    fn note_arrival(&mut self, sighting: &Sighting) {
        if sighting.has_arrived && self.cluster.written_at.is_none() {
            self.cluster.written_at = Some(Time(whole_seconds(self.world.now)));
        }
    }

    fn pending(&mut self, reading: Reading<'_>) {
        match reading {
            Reading::Silent | Reading::Unknown(_) => self.lacks_data(reading),
            Reading::Blocked(_) | Reading::Seen(..) => *self.clock = Clock::default(),
        }
    }

    fn released(&mut self, reading: Reading<'_>) {
        let sighting = match reading {
            Reading::Blocked(_) => return,
            Reading::Silent | Reading::Unknown(_) => return self.lacks_data(reading),
            Reading::Seen(sighting, _) => sighting,
        };
        self.note_arrival(sighting);
        if sighting.value != self.version {
            if !self.is_held && !has_drifted(self.cluster, sighting, self.version) {
                self.lacks_data(Reading::Unknown("the release has not been written"));
            }
            return;
        }
        self.cluster.jobs_passed |= sighting.jobs_passed;
        match &sighting.verdict {
            Verdict::Passed(_) => {
                self.clock.unhealthy = Duration::ZERO;
                self.clock.unknown = Duration::ZERO;
                self.enter(State::Verified, "");
            }
            Verdict::Checking(_) | Verdict::Stabilizing(_) | Verdict::Scaling(_) => {}
            Verdict::NoData(_) => self.lacks_data(reading),
            Verdict::FailingAsBefore(why) => {
                self.enter(State::Unverified, &format!("it failed like this before too: {why}"))
            }
            Verdict::Broken(why) | Verdict::Failed(why) => self.fail(why.clone()),
            Verdict::Settling(why) | Verdict::Suspect(why) | Verdict::Doubtful(why) => {
                self.count_unhealthy(why)
            }
        }
    }

    fn count_unhealthy(&mut self, why: &str) {
        if self.has_lasted(Trouble::Unhealthy) {
            self.fail(format!("not healthy after {:?}: {why}", self.timeout));
        }
    }

    /// In a run that has ended, going back to `Pending` is what brings a catch-up.
    fn unverified(&mut self, reading: Reading<'_>) {
        let Reading::Seen(sighting, _) = reading else { return };
        let is_ours = !self.is_over && self.cluster.wave.is_some();
        match &sighting.verdict {
            _ if self.cluster.written_at.is_none() || sighting.value != self.version => {
                self.enter(State::Pending, "")
            }
            Verdict::Passed(_) if is_ours => {
                self.cluster.jobs_passed |= sighting.jobs_passed;
                self.enter(State::Verified, "");
            }
            Verdict::Broken(why) | Verdict::Failed(why) if is_ours => self.fail(why.clone()),
            Verdict::Passed(_) | Verdict::Broken(_) | Verdict::Failed(_) => self.enter(State::Pending, ""),
            Verdict::Settling(_) | Verdict::Suspect(_) if !self.cluster.was_unhealthy => {
                self.enter(State::Pending, "")
            }
            Verdict::Settling(why) | Verdict::Suspect(why) if is_ours => self.count_unhealthy(why),
            _ => {}
        }
    }

    fn reverting(&mut self, reading: Reading<'_>) {
        if self.cluster.owes_revert {
            return self.owing(reading);
        }
        let why = match reading {
            Reading::Silent | Reading::Unknown(_) => {
                self.lacks_data(reading);
                self.cluster.owes_revert = self.cluster.state == State::Unverified;
                self.cluster.written_at.take_if(|_| self.cluster.owes_revert);
                return;
            }
            Reading::Blocked(hold) => hold.message.clone(),
            Reading::Seen(sighting, _) => {
                self.note_arrival(sighting);
                match &sighting.verdict {
                    _ if Some(&sighting.value) != self.cluster.previous.as_ref() => {
                        format!("{} has set it to {:?}", sighting.manager, sighting.value)
                    }
                    Verdict::Passed(_) => return self.enter(State::Reverted, ""),
                    Verdict::Stabilizing(_) | Verdict::Scaling(_) => return,
                    // While Pods of the release are left, a failure may be theirs.
                    verdict if !sighting.is_rolled_out => verdict.detail().to_owned(),
                    Verdict::NoData(_) | Verdict::FailingAsBefore(_) => return self.revert_without_health(),
                    _ if self.cluster.was_unhealthy => return self.revert_without_health(),
                    Verdict::Broken(why) => return self.enter(State::RevertFailed, why),
                    verdict => verdict.detail().to_owned(),
                }
            }
        };
        if self.has_lasted(Trouble::Unhealthy) {
            self.enter(State::RevertFailed, &why);
        }
    }

    /// The release is gone, and the cluster cannot be expected to look healthy. It gets the grace period to do so.
    fn revert_without_health(&mut self) {
        if self.clock.count(self.was, Trouble::Unknown, self.elapsed) >= self.grace {
            self.enter(State::Reverted, "");
        }
    }

    /// It could not be reached for its rollback, which may be an earlier run's.
    fn owing(&mut self, reading: Reading<'_>) {
        match reading {
            Reading::Seen(..) if self.is_turned_back || self.cluster.failure.is_some() => {
                self.cluster.owes_revert = false;
                self.enter(State::Reverting, "");
            }
            Reading::Seen(sighting, _) if sighting.has_arrived => {
                self.cluster.owes_revert = false;
                // It is rolling back now, which must not be taken for having been unhealthy.
                self.cluster.previous.take_if(|_| self.cluster.wave.is_none() || self.is_over);
                if self.cluster.state == State::Unverified {
                    self.enter(State::Pending, "");
                }
            }
            _ if self.cluster.state == State::Pending => self.lacks_data(reading),
            _ => {}
        }
    }
}
