//! What keeps a bake from running, and the condition that records an interruption.

use std::fmt;

use fairlead_api::kuberik::{BakeStatus, Health, keys};
use fairlead_runtime::{Event, text::truncate};
use jiff::Timestamp;

use super::Pass;
use crate::{health::selection::Check, rollout::targets::Target};

/// True from the moment a bake loses its targets or its health until it starts over. It is a condition because
/// kuberik's CRD would drop a new field of the history entry.
pub(super) const INTERRUPTED: &str = "BakeInterrupted";

const TARGET_DRIFT: &str = "TargetDrift";
const TARGET_OVERRIDDEN: &str = "TargetOverridden";

/// The length of the longest valid tag.
const MAX_VALUE_BYTES: usize = 128;

/// Why the current bake can neither start nor go on.
#[derive(Clone, Debug)]
pub(super) enum Wait {
    /// The target lacks the tag, and Fairlead is about to write it.
    Restoring { target: Target, tag: String },
    /// The target was overwritten twice, and Fairlead has stopped writing it.
    Contested { target: Target, tag: String },
    /// Flux prefers `field` to the target.
    Outranked { target: Target, field: &'static str },
    /// `spec.healthCheckSelector` selects nothing.
    NoChecks,
    /// The check has not reported `Healthy` since the deployment, or no longer does.
    Check { namespace: String, name: String },
}

impl Wait {
    pub(super) fn reason(&self) -> &'static str {
        match self {
            Self::Restoring { .. } | Self::Contested { .. } => TARGET_DRIFT,
            Self::Outranked { .. } => TARGET_OVERRIDDEN,
            Self::NoChecks => "NoHealthChecksMatched",
            Self::Check { .. } => "HealthCheckNotHealthy",
        }
    }

    pub(super) fn needs_intervention(&self) -> bool {
        matches!(self, Self::Contested { .. } | Self::Outranked { .. } | Self::NoChecks)
    }

    fn is_for_target(&self) -> bool {
        matches!(self, Self::Restoring { .. } | Self::Contested { .. } | Self::Outranked { .. })
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Restoring { target, tag } => write!(f, "The bake waits while {target} is set to {tag}."),
            Self::Contested { target, tag } => write!(
                f,
                "The bake waits because {target} was overwritten with {:?}, and no longer holds {tag}. Remove the \
                 field from the manifests that set it, then annotate the Rollout with {}.",
                truncate(target.value.as_deref().unwrap_or_default(), MAX_VALUE_BYTES),
                keys::RETRY
            ),
            Self::Outranked { target, field } => {
                write!(f, "The bake waits because Flux follows {field} instead of {target}. Remove {field}.")
            }
            Self::NoChecks => f.write_str(
                "The bake waits because spec.healthCheckSelector matches no HealthCheck. Create one that its \
                 selector matches, correct the selector, or remove spec.healthCheckSelector.",
            ),
            Self::Check { namespace, name } => write!(
                f,
                "The bake waits for HealthCheck {namespace}/{name} to report Healthy for this deployment. If it \
                 does not, read its status.message and check the controller that reports on it."
            ),
        }
    }
}

impl Pass<'_> {
    /// The first target through which Flux does not get the current tag.
    pub(super) fn target_wait(&self) -> Option<Wait> {
        let tag = &self.current()?.version.tag;
        let targets = || self.observed.targets.iter().flatten();
        let outranked = targets()
            .find_map(|target| Some(Wait::Outranked { field: target.outranked_by?, target: target.clone() }));
        let contested =
            self.left_overwritten.clone().map(|target| Wait::Contested { target, tag: tag.clone() });
        let restoring = targets()
            .find(|target| !self.has_just_deployed() && target.value.as_ref() != Some(tag))
            .map(|target| Wait::Restoring { target: target.clone(), tag: tag.clone() });
        outranked.or(contested).or(restoring)
    }

    /// What the bake needs from its health checks. `None` if it needs nothing, or the checks cannot be read.
    pub(super) fn health_wait(&self) -> Option<Wait> {
        let cutoff = self.current()?.cutoff().0;
        let checks = self.observed.checks.as_ref().ok()?;
        if checks.is_empty() && self.observed.rollout.spec.health_check_selector.is_some() {
            return Some(Wait::NoChecks);
        }
        let is_ready = |check: &Check| check.is(&Health::Healthy) && check.changed_at() >= Some(cutoff);
        let late = checks.iter().filter(|check| !is_ready(check)).map(|check| &check.id);
        let first = late.min_by_key(|id| (&id.namespace, &id.name))?;
        Some(Wait::Check { namespace: first.namespace.clone(), name: first.name.clone() })
    }

    /// Records what the bake waits for. A running bake loses its elapsed time.
    pub(super) fn hold_bake(&mut self, wait: Wait) {
        let message = wait.to_string();
        let Some(entry) = self.decision.status.history.first_mut() else { return };
        let was_running = entry.bake_start_time.take().is_some();
        entry.bake_status = Some(BakeStatus::Deploying);
        entry.bake_status_message = Some(message.clone());
        if was_running || wait.is_for_target() || self.interrupted_at().is_some() {
            self.set_condition(INTERRUPTED, true, wait.reason(), &message);
        }
        if was_running {
            self.decision.events.push(Event::warning(INTERRUPTED, format!("{message} It then starts over.")));
        }
        self.wait = Some(wait);
    }

    pub(super) fn interrupted_at(&self) -> Option<Timestamp> {
        self.condition(INTERRUPTED).map(|condition| condition.last_transition_time.0)
    }

    /// Whether status records that Flux was given something other than the current tag during this bake.
    pub(super) fn is_interrupted_by_target(&self) -> bool {
        self.condition(INTERRUPTED)
            .is_some_and(|condition| [TARGET_DRIFT, TARGET_OVERRIDDEN].contains(&condition.reason.as_str()))
    }

    pub(super) fn clear_interruption(&mut self) {
        self.decision.status.conditions.retain(|condition| condition.type_ != INTERRUPTED);
    }
}
