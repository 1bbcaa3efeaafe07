//! The `Ready` condition: a fault while there is one, and otherwise what the current entry implies.

use fairlead_api::kuberik::{BakeStatus, Deployment, keys};
use fairlead_runtime::Event;

use super::{
    Pass,
    bake::RECOVERY_MODE,
    intent::Overrides,
    wait::{INTERRUPTED, Wait},
};

const READY: &str = "Ready";
const FAILED: &str = "RolloutFailed";
const SUCCEEDED: &str = "RolloutSucceeded";
const BAKE_FAILED: &str = "BakeTimeFailed";

struct Fault {
    reason: &'static str,
    event: &'static str,
    message: String,
}

impl Fault {
    fn from_wait(wait: &Wait) -> Self {
        // A target's fault was already reported under its own reason, in an Event that names the field manager.
        let event = if matches!(wait, Wait::NoChecks) { wait.reason() } else { "BakeBlocked" };
        Self { reason: wait.reason(), event, message: wait.to_string() }
    }
}

impl Pass<'_> {
    pub(super) fn set_ready(&mut self) {
        self.update_observed_generation(RECOVERY_MODE);
        self.update_observed_generation(INTERRUPTED);
        if let Some(Fault { reason, event, message }) = self.fault() {
            if self.set_condition(READY, false, reason, &message) {
                self.decision.events.push(Event::warning(event, message));
            }
            return;
        }
        let shows_fault =
            self.condition(READY).is_none_or(|ready| ready.status != "True" && ready.reason != BAKE_FAILED);
        match self.current().filter(|_| self.ready_is_outdated || shows_fault) {
            Some(entry) => {
                let (ready, reason, message) = ready_from_entry(entry, self.overrides);
                self.set_condition(READY, ready, reason, &message);
            }
            None => self.update_observed_generation(READY),
        }
    }

    /// The fault that most needs attention.
    fn fault(&self) -> Option<Fault> {
        let observed = self.observed;
        let fault = |reason, message: Option<&String>| {
            message.map(|m| Fault { reason, event: reason, message: m.clone() })
        };
        let force =
            self.annotation(keys::FORCE_DEPLOY).filter(|tag| self.pin().is_none() && !self.is_listed(tag));
        let unlisted_force =
            force.map(|tag| format!("force deploy version {tag} is not in available releases"));
        let no_releases =
            self.decision.status.available_releases.is_empty().then(|| "No releases available".to_owned());

        fault(FAILED, observed.written.as_ref().and_then(|outcome| outcome.as_ref().err()))
            .or_else(|| fault(FAILED, observed.targets.as_ref().err()))
            .or_else(|| fault(FAILED, observed.latest.as_ref().err()))
            .or_else(|| fault(FAILED, unlisted_force.as_ref()))
            .or_else(|| {
                fault(FAILED, self.gates_error()).map(|fault| Fault { event: "GateListFailed", ..fault })
            })
            .or_else(|| fault("HealthCheckListFailed", observed.checks.as_ref().err()))
            .or_else(|| fault("InvalidBakeTimeConfiguration", self.timing().as_ref().err()))
            .or_else(|| self.wait.as_ref().filter(|wait| wait.needs_intervention()).map(Fault::from_wait))
            // The odd reason is kuberik's, and users' alerts match on it.
            .or_else(|| fault(SUCCEEDED, no_releases.as_ref()))
    }
}

fn ready_from_entry(entry: &Deployment, overrides: Option<Overrides>) -> (bool, &'static str, String) {
    let bake_message = || entry.bake_status_message.clone().unwrap_or_default();
    match &entry.bake_status {
        Some(BakeStatus::Failed) => (false, BAKE_FAILED, bake_message()),
        Some(BakeStatus::Succeeded) if entry.bake_end_time.is_some() => {
            (true, "BakeTimePassed", bake_message())
        }
        _ => {
            let overrides =
                overrides.unwrap_or_else(|| Overrides::from_message(entry.message.as_deref().unwrap_or("")));
            let names = overrides.names().collect::<Vec<_>>().join(" and ");
            let with = if names.is_empty() { names } else { format!(" with {names}") };
            let bake = if entry.is_baking() {
                "Waiting for health checks to become healthy before starting bake"
            } else {
                "Bake completed successfully"
            };
            (true, SUCCEEDED, format!("Release deployed successfully{with}. {bake}"))
        }
    }
}
