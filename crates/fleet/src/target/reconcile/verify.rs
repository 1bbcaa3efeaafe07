//! Judges the fields once they hold what was written.

use fairlead_health::{Health, Observed, State};
use fairlead_runtime::Error;
use jiff::Timestamp;

use super::Reconciler;
use crate::{
    step::{Goal, Verdict},
    target::{
        checks::{CheckResults, Subject},
        field::Object,
        member_api::MemberApi,
        rights,
        snapshot::{Read, pod_names},
    },
};

impl<A: MemberApi> Reconciler<'_, A> {
    /// Asks each object's controller to act on what was written. Returns the first error.
    async fn trigger(&self, objects: &[Object], reads: &[Read]) -> Result<(), Error> {
        let mut outcome = Ok(());
        for (object, read) in objects.iter().zip(reads) {
            outcome = outcome.and(self.api.trigger(object, read).await);
            if self.task.goal != Goal::Release {
                outcome = outcome.and(self.api.unblock(object, read).await);
            }
        }
        outcome
    }

    /// Returns `health`, or what keeps the restored value from taking effect.
    pub(super) async fn unblock(&self, objects: &[Object], reads: &[Read], health: &Health) -> Health {
        match self.trigger(objects, reads).await {
            Ok(()) => health.clone(),
            Err(error) => {
                Health::new(State::Progressing, rights::explain_refusal(&error, &self.task.account))
            }
        }
    }

    /// Adds what else a release must show to the health of its targets.
    pub(super) async fn verify(
        &mut self,
        objects: &[Object],
        reads: &[Read],
        health: Health,
    ) -> Result<(Health, CheckResults), Error> {
        if health.state == State::Failed {
            self.state.failure.get_or_insert(health.message.clone());
        }
        if let Some(failure) = &self.state.failure {
            return Ok((Health::new(State::Failed, failure), CheckResults::default()));
        }
        self.trigger(objects, reads).await?;
        // An object without a verdict keeps the release from passing, but must not keep a check from failing it.
        let can_be_checked = self.state.monitors.values().all(|monitor| monitor.are_workloads_healthy())
            && health.state <= State::Blocked;
        if can_be_checked || health.state == State::Stabilizing {
            if let Some(object) = objects.first().filter(|_| runs_no_pods(reads)) {
                let message =
                    format!("{} is scaled to zero, so nothing runs the release", object.description);
                return Ok((Health::new(State::Unknown, message), CheckResults::default()));
            }
            if !(self.state.has_been_healthy || self.task.policy.was_healthy)
                && let Some(message) = self.api.unused_value(objects, reads).await
            {
                // An object that is missing or cannot be read may be the one that uses it.
                let health =
                    if health.state < State::Unknown { Health::new(State::Blocked, message) } else { health };
                return Ok((health, CheckResults::default()));
            }
        }
        self.state.has_been_healthy |= can_be_checked;
        if !self.state.has_been_healthy {
            return Ok((health, CheckResults::default()));
        }
        let subject = Subject { pods: pod_names(reads.iter().map(|read| &read.snapshot)), step: None };
        let checked = match self.api.check(&mut self.state.checks, &subject).await {
            // A check that cannot be made must not stop the timeout of a target that is unhealthy.
            Err(_) if health.state >= State::Progressing => CheckResults::default(),
            checked => checked?,
        };
        if matches!(checked.worst, Some(Verdict::CheckFailing(_) | Verdict::CheckInDoubt(_))) {
            self.state.last_bad_result = Some(self.began);
        }
        Ok((health, checked))
    }
}

/// Whether the targets have workloads, and none of them wants a Pod.
fn runs_no_pods(reads: &[Read]) -> bool {
    let desired =
        reads.iter().flat_map(|read| read.snapshot.objects()).filter_map(|observed| match observed {
            Observed::Workload(workload, _) => Some(workload.desired),
            _ => None,
        });
    desired.max() == Some(0)
}

/// Evidence against the release comes first, and then the target's own health.
pub(super) fn verdict(health: Health, worst_check: Option<Verdict>, passed_since: Timestamp) -> Verdict {
    let why = health.message;
    match (health.state, worst_check) {
        (State::Failed, _) => Verdict::TargetFailed(why),
        (_, Some(failed @ Verdict::CheckFailed(_))) => failed,
        (State::Degraded, _) => Verdict::PodsFailing(why),
        (_, Some(failing @ Verdict::CheckFailing(_))) => failing,
        (State::Progressing, _) => Verdict::Progressing(why),
        (_, Some(doubt @ Verdict::CheckInDoubt(_))) => doubt,
        (State::FailingAsBefore, _) => Verdict::FailingAsBefore(why),
        (State::Unknown | State::Blocked, _) => Verdict::NoData(why),
        (State::Scaling, _) => Verdict::Scaling(why),
        (State::Stabilizing, _) => Verdict::Stabilizing(why),
        (State::Healthy, worst_check) => worst_check.unwrap_or(Verdict::Passed(passed_since)),
    }
}
