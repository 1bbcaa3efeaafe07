//! Actions on a FleetRollout.

use std::time::Duration;

use fairlead_api::{
    COMMAND_MANAGER,
    fleet::{FleetRun, Phase, Reason, RequestAction, Wait},
    managers_of,
};
use fairlead_fleet::record::requests_in;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{Action, Decision, append, field_manager::FieldManager, merge, no_change, resume_outcome};
use crate::{caller::Caller, report::Fleet};

const VERSION: [&str; 3] = ["spec", "release", "version"];
/// An annotation with the field manager that owned the version before a pin. `managedFields` loses that entry.
const PINNED_OVER: &str = "fairlead.dev/pinned-over";
const PAUSED: [&str; 2] = ["spec", "paused"];

impl Caller {
    pub(super) fn decide_for_fleet(&self, fleet: &Fleet, action: &Action) -> Decision {
        let rollout = &*fleet.rollout;
        let release = &rollout.spec.release;
        let edit = |action: &str, path: &[&str], spec: Value, outcome: &str| {
            let warning = FieldManager::warning(FieldManager::find(rollout, path).as_ref());
            merge(
                rollout,
                self.with_last_action(action, json!({ "spec": spec })),
                format!("{outcome}{warning}"),
            )
        };
        match action {
            Action::Approve { gate, wave, version } => {
                self.approve(fleet, gate.as_deref(), wave.as_deref(), version.as_deref())
            }
            Action::Expedite { skip, version } => self.expedite(fleet, skip, version.as_deref()),
            Action::Skip { cluster } => self.skip(fleet, cluster),
            Action::Retry => self.retry(fleet),
            Action::Rollback { to, version } => {
                let status = rollout.status.clone().unwrap_or_default();
                self.roll_back(&status, fleet.reported_run()?, to.as_deref(), version.as_deref())
            }
            Action::Pause if rollout.spec.paused => no_change("it is paused already"),
            Action::Pause => edit(
                "pause",
                &PAUSED,
                json!({ "paused": true }),
                "paused; no cluster is moved forward until resume",
            ),
            Action::Resume if !rollout.spec.paused => no_change("it is not paused"),
            Action::Resume => {
                let next = rollout.status.as_ref().filter(|status| status.release != status.version);
                let next = next.and_then(|status| {
                    status.release.as_deref().filter(|next| status.rejected.iter().all(|other| other != next))
                });
                edit("resume", &PAUSED, json!({ "paused": null }), &resume_outcome(next))
            }
            Action::Pin { tag, skip, is_forced } => self.pin(fleet, tag, skip, *is_forced),
            Action::Unpin if release.version.is_none() => no_change("it is not pinned"),
            Action::Unpin
                if release.image_policy.is_none()
                    && release.registry.is_none()
                    && release.after.is_none() =>
            {
                Err("has no source to follow. Set spec.release.imagePolicy, registry or after first.".into())
            }
            Action::Unpin => edit("unpin", &VERSION, json!({ "release": { "version": null } }), "unpinned"),
        }
    }

    /// Adds a request of this kind to the run. `fields` are specific to the kind; who, when and why are added here.
    pub(super) fn add_request(
        &self,
        run: &FleetRun,
        kind: &str,
        mut fields: Value,
        outcome: String,
    ) -> Decision {
        // The operator tells one person's requests apart by their times.
        let earlier = requests_in(&run.spec, 0, "");
        let last = earlier
            .iter()
            .filter(|request| request.by == self.name)
            .filter_map(|request| request.at.as_ref())
            .max();
        let next = last.and_then(|last| last.0.checked_add(Duration::from_secs(1)).ok());
        fields["at"] = json!(next.map_or(self.at, |next| next.max(self.at)));
        fields["by"] = json!(self.name);
        fields["reason"] = json!(Some(&self.reason).filter(|reason| !reason.is_empty()));
        fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        if ["retry", "rollback"].contains(&kind) && json!(run.spec)[kind].is_null() {
            return merge(run, json!({ "spec": { kind: fields } }), outcome);
        }
        append(run, "requests", run.spec.requests.is_empty(), json!({ kind: fields }), outcome)
    }

    fn retry(&self, fleet: &Fleet) -> Decision {
        let status = fleet.rollout.status.clone().unwrap_or_default();
        if fleet.has_hold(Reason::InvalidSpec) {
            return Err("has an invalid spec, which a retry does not mend; see `why`".into());
        }
        let (run, report) = fleet.reported_run()?;
        let outcome = if matches!(report.phase, Phase::Progressing | Phase::RollingBack) {
            return Err(format!("is {}; retry once it waits or has ended", report.phase));
        } else if status.phase.is_some_and(Phase::is_success) && fleet.has_drifted() {
            format!(
                "the clusters that have drifted get {} again",
                status.version.as_deref().unwrap_or_default()
            )
        } else if status.phase == Some(Phase::Succeeded) {
            return Err("has no failed release to retry".into());
        } else {
            let wanted = status.release.as_ref().filter(|_| !report.catch_up || report.phase.is_success());
            format!("{} is tried again", wanted.unwrap_or(&report.version))
        };
        self.add_request(run, "retry", json!({}), outcome)
    }

    fn pin(&self, fleet: &Fleet, tag: &str, skip: &[Wait], is_forced: bool) -> Decision {
        let rollout = &*fleet.rollout;
        if has_unanswered_rollback(fleet) {
            return Err(format!(
                "has a rollback that no operator has taken yet, and it would reject {tag} too. Pin it after that."
            ));
        }
        let is_change = rollout.spec.release.version.as_deref() != Some(tag);
        let is_pinned = managers_of(&rollout.metadata, &VERSION) == [COMMAND_MANAGER];
        let earlier = rollout.annotations().get(PINNED_OVER).filter(|_| is_pinned);
        let field_manager = FieldManager::find(rollout, &VERSION)
            .or(earlier.map(|manager| FieldManager { manager, field: VERSION.join(".") }));
        let warning = FieldManager::check_pin(field_manager.as_ref().filter(|_| is_change), is_forced)?;
        let is_rejected =
            rollout.status.iter().flat_map(|status| &status.rejected).any(|rejected| rejected == tag);
        let caveat = if is_rejected { "; it was rejected, so it waits for a retry" } else { "" };
        let mut patch = self
            .with_last_action(&format!("pin {tag}"), json!({ "spec": { "release": { "version": tag } } }));
        patch["metadata"]["annotations"][PINNED_OVER] =
            json!(field_manager.map(|field_manager| field_manager.manager));
        let mut request = merge(rollout, patch, format!("pinned to {tag}{caveat}"))?;
        if !skip.is_empty() {
            let (run, report) = fleet.reported_run()?;
            let has_ended =
                report.version == tag && report.phase.is_over() && report.phase != Phase::Superseded;
            if is_rejected || has_ended {
                request.outcome += "; no run of it follows, so nothing is expedited";
            } else {
                // The expedite is written before the pin, so that the new run finds it at its first step.
                let expedite = self.expedite_release(run, tag, skip)?;
                request.writes.splice(..0, expedite.writes);
                request.outcome += &format!("; {}", expedite.outcome);
            }
        }
        request.outcome += &warning;
        Ok(request)
    }
}

fn has_unanswered_rollback(fleet: &Fleet) -> bool {
    fleet.reported_run().is_ok_and(|(run, report)| {
        let last = requests_in(&run.spec, 0, "").into_iter().max_by_key(|request| request.at.clone());
        report.observed_generation.is_some_and(|observed| Some(observed) < run.metadata.generation)
            && last.is_some_and(|request| request.action == RequestAction::Rollback)
    })
}
