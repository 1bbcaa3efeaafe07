//! What can block an automatic deployment: gates, schedules and health checks.

use fairlead_api::kuberik::{GateSummary, Health, RolloutGate, keys};
use fairlead_runtime::Event;
use kube::ResourceExt;

use super::Pass;
use crate::health::selection::Check;

pub(super) const GATES_PASSING: &str = "GatesPassing";
pub(super) const DEPLOYMENT_BLOCKED: &str = "DeploymentBlocked";
pub(super) const MANUAL_DEPLOYMENT: &str = "ManualDeployment";

impl Pass<'_> {
    /// Why the gates are unknown, if they are.
    pub(super) fn gates_error(&self) -> Option<&String> {
        self.observed.gates.as_ref().err().or(self.observed.schedules.as_ref().err())
    }

    /// Updates the candidates and gates in status. Returns whether a gated candidate may go ahead.
    pub(super) fn evaluate_gates(&mut self) -> bool {
        let candidates = self.candidates();
        self.decision.status.release_candidates.clone_from(&candidates);
        let (Ok(gates), Ok(schedules)) = (&self.observed.gates, &self.observed.schedules) else {
            self.decision.status.gated_release_candidates.clear();
            self.set_condition(
                GATES_PASSING,
                None,
                "GateListFailed",
                &self.gates_error().cloned().unwrap_or_default(),
            );
            return false;
        };
        let bypassed =
            candidates.iter().find(|release| Some(&*release.tag) == self.annotation(keys::BYPASS_GATES));

        let allows = |gate: &RolloutGate, tag: &String| {
            allowed_versions(gate).is_none_or(|allowed| allowed.contains(tag))
        };
        let summary = |gate: &RolloutGate| {
            let message = match bypassed {
                Some(release) => format!("Gate bypassed for version {}", release.tag),
                None if !gate.spec.passing => "Gate is not passing".to_owned(),
                None if allowed_versions(gate).is_some()
                    && !candidates.iter().any(|c| allows(gate, &c.tag)) =>
                {
                    "Gate does not allow any release candidate".to_owned()
                }
                None => "Gate is passing".to_owned(),
            };
            GateSummary {
                name: gate.name_any(),
                passing: Some(gate.spec.passing),
                allowed_versions: allowed_versions(gate).cloned().unwrap_or_default(),
                message: Some(message),
                bypass_gates: bypassed.is_some(),
            }
        };
        self.decision.status.gates = gates.iter().map(summary).collect();
        self.decision.status.gated_release_candidates = match bypassed {
            Some(release) => vec![release.clone()],
            None => {
                candidates.iter().filter(|c| gates.iter().all(|gate| allows(gate, &c.tag))).cloned().collect()
            }
        };

        // Schedules are asked directly, since their gates may be missing or a moment behind the clock.
        let now = self.now;
        let closed_schedules: Vec<_> = schedules.iter().filter(|schedule| !schedule.is_open(now)).collect();
        for reopening in closed_schedules.iter().filter_map(|schedule| schedule.next_boundary(now)) {
            self.wake_at(reopening);
        }
        let blocked = !closed_schedules.is_empty() || gates.iter().any(|gate| !gate.spec.passing);

        let (open, reason, message) = match bypassed {
            Some(release) => (true, "GatesBypassed", format!("Gates bypassed for version {}", release.tag)),
            None if blocked => (false, "SomeGatesBlocking", "Some gates are blocking deployment".to_owned()),
            None if self.decision.status.gated_release_candidates.is_empty() => {
                (false, "NoAllowedVersions", "No release candidates are allowed by all gates".to_owned())
            }
            None => (true, "AllGatesPassing", "All gates are passing".to_owned()),
        };
        if self.set_condition(GATES_PASSING, open, reason, &message) {
            self.decision.events.push(if open {
                Event::normal(reason, message)
            } else {
                Event::warning(reason, message)
            });
        }
        open
    }

    pub(super) fn unhealthy_check(&self) -> Option<&Check> {
        self.checks().iter().map(|check| &**check).find(|check| check.is(&Health::Unhealthy))
    }

    pub(super) fn evaluate_health(&mut self) {
        let (blocked, reason, message) = match (&self.observed.checks, self.unhealthy_check()) {
            _ if self.is_manual() => (Some(false), MANUAL_DEPLOYMENT, String::new()),
            (Err(why), _) => (None, "HealthCheckListFailed", why.clone()),
            (Ok(_), Some(check)) => {
                let name = &check.id.name;
                let namespace = &check.id.namespace;
                let detail = check.message().map(|message| format!(": {message}")).unwrap_or_default();
                let message = format!(
                    "HealthCheck '{name}' in namespace '{namespace}' is not healthy (status: Unhealthy){detail}"
                );
                (Some(true), "UnhealthyHealthChecks", message)
            }
            (Ok(_), None) => (Some(false), "HealthChecksHealthy", String::new()),
        };
        self.set_condition(DEPLOYMENT_BLOCKED, blocked, reason, &message);
    }
}

/// The versions that a gate allows. A gate that is not passing blocks deployment, but does not filter the candidates.
fn allowed_versions(gate: &RolloutGate) -> Option<&Vec<String>> {
    gate.spec.allowed_versions.as_ref().filter(|_| gate.spec.passing)
}
