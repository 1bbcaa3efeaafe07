//! Removes a canary that is no longer wanted, or that the record does not know of.

use fairlead_api::fleet::Canary;
use fairlead_health::State;
use fairlead_runtime::Error;

use super::Reconciler;
use crate::{
    step::{CanaryTask, Goal, Removal, Stage, TargetState, Verdict},
    target::{
        canary::{self, canary_of},
        field::Object,
        member_api::MemberApi,
        parts::Part,
        rights,
        snapshot::Read,
    },
};

/// What a pass has left to do about a canary that is to go.
pub(super) struct Leftover {
    pub(super) removal: Removal,
    /// Whether the route may still lead to the present Pods alone, so that replacing them would cut off its traffic.
    pub(super) blocks_writes: bool,
}

impl<A: MemberApi> Reconciler<'_, A> {
    /// A problem with a canary must not hide the targets' state, so only a conflict is returned as an error.
    pub(super) async fn remove_canary(&mut self, canary: &Canary) -> Result<Leftover, Error> {
        let removal = match self.continue_removal(canary).await {
            Err(error) if error.is_conflict() => return Err(error),
            // A namespace that is being deleted takes the account's rights with it, and the canary too.
            Err(error) if error.is_forbidden() && self.api.is_namespace_gone(&canary.namespace).await => {
                Removal::Done
            }
            Err(error) => Removal::UnderWay(rights::explain_refusal(&error, &self.task.account)),
            Ok(removal) => removal,
        };
        let remains = removal != Removal::Done;
        self.is_changing |= remains;
        let stable = self.names(canary).stable_service();
        let blocks_writes = remains
            && canary.traffic.is_some()
            && !matches!(self.api.get_part(Part::Service, &canary.namespace, &stable).await, Ok(None));
        Ok(Leftover { removal, blocks_writes })
    }

    async fn continue_removal(&mut self, canary: &Canary) -> Result<Removal, Error> {
        let names = self.names(canary);
        let stable = match self.api.get_part(Part::Deployment, &canary.namespace, &canary.deployment).await? {
            Some(stable) if canary.traffic.is_some() => Some(canary::read_workload(self.api, stable).await?),
            _ => None,
        };
        let found = canary::find(self.api, &names, stable.as_ref()).await?;
        let ages = self.state.canary().age_tracker.ages(&found, self.api.now());
        let (changes, removal) = canary::remove(&names, &found, ages);
        self.apply_changes(&changes, canary).await.map(|()| removal)
    }

    /// Goes on removing a canary that is not wanted. That comes before all else, since it takes its weight away.
    pub(super) async fn remove_unwanted_canary(&mut self) -> Result<(), Error> {
        let unwanted = match self.task.canary.as_deref() {
            Some(CanaryTask { canary, stage: Stage::Remove }) => Some(canary.clone()),
            Some(CanaryTask { canary, stage: Stage::Promote(_) }) if self.state.canary().is_promoted => {
                Some(canary.clone())
            }
            Some(_) => None,
            None => self.state.canary.as_ref().and_then(|state| state.stray.clone()),
        };
        let Some(canary) = unwanted else { return Ok(()) };
        let leftover = self.remove_canary(&canary).await?;
        self.state.canary().stray.take_if(|_| leftover.removal == Removal::Done);
        self.leftover = Some(leftover);
        Ok(())
    }

    /// What the removal of a canary waits for.
    pub(super) fn awaited_removal(&self) -> Option<String> {
        match &self.leftover.as_ref()?.removal {
            Removal::UnderWay(why) => Some(why.clone()),
            Removal::Done => None,
        }
    }

    /// Finds a canary that the record does not know of, and begins to remove it.
    pub(super) async fn remove_stray_canary(
        &mut self,
        objects: &[Object],
        reads: &[Read],
    ) -> Result<(), Error> {
        if self.task.canary.is_some() || self.leftover.is_some() {
            return Ok(());
        }
        for (_, read) in objects.iter().zip(reads).filter(|(object, _)| object.target.kind == "Deployment") {
            if let Some(stray) = canary_of(self.api, &read.snapshot).await? {
                self.state.canary().stray = Some(stray);
                return self.remove_unwanted_canary().await;
            }
        }
        Ok(())
    }

    pub(super) fn is_write_blocked(&self) -> bool {
        self.leftover.as_ref().is_some_and(|leftover| leftover.blocks_writes)
    }

    /// Removes a canary once the targets have taken over or have failed. Nothing passes or is read back until it is
    /// gone.
    pub(super) async fn finish_canary(&mut self, mut state: TargetState) -> Result<TargetState, Error> {
        let is_promoting =
            matches!(self.task.canary.as_deref(), Some(CanaryTask { stage: Stage::Promote(_), .. }))
                && self.leftover.is_none();
        let has_taken_over = state.has_arrived && state.health.state <= State::Stabilizing;
        if is_promoting && (has_taken_over || state.verdict.is_failure()) {
            self.state.canary().is_promoted = true;
            self.remove_unwanted_canary().await?;
        }
        match (self.awaited_removal(), self.task.goal, &state.verdict) {
            (Some(why), Goal::Release, Verdict::Passed(_)) => state.verdict = Verdict::NoData(why),
            (Some(why), Goal::Revert, _) => {
                state.verdict = Verdict::Progressing(why);
                state.is_rolled_out = false;
            }
            _ => {}
        }
        Ok(state)
    }
}
