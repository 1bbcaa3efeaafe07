//! Reads back a revert. A revert stays pending, through any number of later runs, until its value has been seen in the
//! field.

use fairlead_api::fleet::{ClusterState as State, FieldRecord, Revert};

use super::{
    TargetState, Verdict, canary,
    judge::Judge,
    observation::{Observed, SILENCE_LIMIT},
    set_state,
};

/// How often the removal of a canary changes its route.
const ROUTE_CHANGES: u32 = 2;

/// How far one field's revert has got.
enum Reverted {
    NotYet,
    Yes,
    /// The value is back, and the target has not recovered.
    ButUnhealthy(String),
    /// The value was back, and another manager has replaced it.
    ButOverwritten(String),
    /// The value cannot be written.
    Refused(String),
    Unreachable(String),
}

impl Judge<'_> {
    pub(super) fn judge_reverting(&mut self, observed: Observed<'_>) {
        let Some((field, revert)) = self.cluster.pending_revert() else {
            return set_state(self.cluster, State::Reverted, "");
        };
        let is_own = revert.run == self.run.number;
        let is_earlier_target = !field.targets.overlaps(&self.run.targets);
        let was_unhealthy = field.previous.as_ref().is_some_and(|previous| previous.was_unhealthy);
        let value = revert.value.clone();
        let has_arrived = observed.target().is_some_and(|target| target.has_arrived);
        self.update_revert(|revert| revert.written |= has_arrived);

        let state = self.cluster.progress.state;
        let removal =
            canary::leftover(self.run, self.cluster, self.inputs).filter(|_| observed.target().is_some());
        let has_returned =
            (state == State::Unverified && observed.target().is_some()) || (has_arrived && removal.is_none());
        if is_own && state != State::Reverting {
            // The change of state restarts the cluster's timeout.
            if has_returned {
                set_state(self.cluster, State::Reverting, "");
            }
            return;
        }
        let reverted = match observed {
            _ if let Some(why) = removal => self.after_removal_timeout(why),
            // Nothing is left to run the release.
            Observed::Missing(_) if is_earlier_target => Reverted::Yes,
            // The revert stays pending, in case the target returns as it was.
            Observed::Missing(why) if self.timer.no_data.count(self.tick) >= SILENCE_LIMIT => {
                Reverted::Unreachable(why.to_owned())
            }
            Observed::Missing(_) => Reverted::NotYet,
            Observed::Seen(target, _) => self.read_back(target, &value, was_unhealthy),
            Observed::Blocked(hold) => self.after_timeout(Reverted::Refused(hold.message.clone())),
            _ if self.lacks_data() => Reverted::Unreachable(observed.detail().to_owned()),
            _ => Reverted::NotYet,
        };
        self.conclude(reverted, is_own);
    }

    fn read_back(&mut self, target: &TargetState, value: &str, was_unhealthy: bool) -> Reverted {
        if target.value != value {
            let why = format!("{} has set it to {:?}", target.manager_name(), target.value);
            return self.after_timeout(Reverted::ButOverwritten(why));
        }
        let unhealthy = Reverted::ButUnhealthy(target.verdict.detail().to_owned());
        match &target.verdict {
            Verdict::Passed(_) => Reverted::Yes,
            Verdict::Stabilizing(_) | Verdict::Scaling(_) => Reverted::NotYet,
            // While Pods of the release are left, a failure may be theirs.
            _ if !target.is_rolled_out => self.after_timeout(unhealthy),
            Verdict::NoData(_) | Verdict::FailingAsBefore(_) => self.after_grace(),
            _ if was_unhealthy => self.after_grace(),
            Verdict::TargetFailed(_) => unhealthy,
            _ => self.after_timeout(unhealthy),
        }
    }

    fn after_timeout(&mut self, reverted: Reverted) -> Reverted {
        if self.timer.unhealthy.count(self.tick) >= self.limits.timeout { reverted } else { Reverted::NotYet }
    }

    /// A canary's removal has its own timeout, and the revert stays pending after that.
    fn after_removal_timeout(&mut self, why: String) -> Reverted {
        let traffic = self.cluster.canary.as_ref().and_then(|canary| canary.traffic.as_ref());
        let settling = traffic.map(|traffic| traffic.settle_time() * ROUTE_CHANGES).unwrap_or_default();
        match self.timer.removal.count(self.tick) >= self.limits.timeout + settling {
            true => Reverted::Refused(format!("its canary is still there: {why}")),
            false => Reverted::NotYet,
        }
    }

    /// The release is gone, and the cluster cannot be expected to look healthy. It gets the grace period to do so.
    fn after_grace(&mut self) -> Reverted {
        if self.timer.no_data.count(self.tick) >= self.limits.grace {
            Reverted::Yes
        } else {
            Reverted::NotYet
        }
    }

    /// `is_own` is false if an earlier run ordered the revert. The latest run then only waits for it.
    fn conclude(&mut self, reverted: Reverted, is_own: bool) {
        let state = self.cluster.progress.state;
        match reverted {
            Reverted::NotYet => {}
            Reverted::Unreachable(why) => {
                self.update_revert(|revert| revert.written = false);
                if is_own || state == State::Pending {
                    set_state(self.cluster, State::Unverified, &why);
                }
            }
            Reverted::Refused(why) if is_own => {
                self.update_revert(|revert| revert.written = false);
                set_state(self.cluster, State::RevertFailed, &why);
            }
            Reverted::Refused(why) if state == State::Pending => {
                set_state(self.cluster, State::Unverified, &why)
            }
            Reverted::Refused(_) => {}
            Reverted::ButOverwritten(why) => self.close(is_own, Some(why), |_| {}),
            Reverted::ButUnhealthy(why) => self.close(is_own, Some(why), |field| field.pending = None),
            Reverted::Yes => self.close(is_own, None, |field| field.pending = None),
        }
    }

    fn close(&mut self, is_own: bool, failure: Option<String>, update: fn(&mut FieldRecord)) {
        if let Some(field) = self.cluster.fields.iter_mut().find(|field| field.revert.is_some()) {
            field.revert = None;
            update(field);
        }
        self.timer.unhealthy.reset();
        self.timer.no_data.reset();
        // A failure in one field is kept while the next is reverted.
        let earlier_failure =
            Some(self.cluster.progress.message.clone()).filter(|message| !message.is_empty());
        let is_last = self.cluster.pending_revert().is_none();
        match failure.or(earlier_failure) {
            _ if !is_own && is_last && self.cluster.progress.state == State::Unverified => {
                set_state(self.cluster, State::Pending, "");
            }
            _ if !is_own => {}
            Some(why) => {
                set_state(self.cluster, if is_last { State::RevertFailed } else { State::Reverting }, &why)
            }
            None if is_last => set_state(self.cluster, State::Reverted, ""),
            None => {}
        }
    }

    fn update_revert(&mut self, update: impl FnOnce(&mut Revert)) {
        if let Some(revert) = self.cluster.fields.iter_mut().find_map(|field| field.revert.as_mut()) {
            update(revert);
        }
    }
}
