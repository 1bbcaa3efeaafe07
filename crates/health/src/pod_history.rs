//! What one Pod has done so far, and what that says about its release.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use fairlead_api::fleet::FaultKind;
use jiff::Timestamp;

use crate::{
    Health, Policy, State,
    baseline::Baseline,
    between,
    container_history::{ContainerHistory, Stuck},
    pod::{Container, ContainerState, Pod},
};

/// A Pod fails when it has lost readiness this often, the last time after its grace period.
const READINESS_LOSSES_TO_FAIL: u32 = 3;

/// What a Pod is judged against.
pub(crate) struct PodContext<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) baseline: Baseline<'a>,
    /// The containers that have run in some current Pod. Their image and configuration are not at fault.
    pub(crate) has_run: HashSet<&'a str>,
    /// The grace period, or `minReadySeconds` if that is longer.
    pub(crate) min_ready: Duration,
    pub(crate) now: Timestamp,
}

#[derive(Debug, Default)]
pub(crate) struct PodHistory {
    /// Boxing saves memory, because a map allocates at least four slots and most Pods have one container.
    containers: HashMap<String, Box<ContainerHistory>>,
    were_containers_ready: bool,
    readiness_changed_at: Option<Timestamp>,
    first_ready_at: Option<Timestamp>,
    readiness_losses: u32,
    /// Since when the Pod has been ready with no restart.
    ready_since: Option<Timestamp>,
    /// Since when a container has been running while the Pod has never been ready.
    starting_since: Option<Timestamp>,
    /// When a container last exited or lost readiness.
    pub(crate) last_failure_at: Option<Timestamp>,
}

impl PodHistory {
    /// The history of a Pod that is older than the monitor. Only here is the kubelet's clock compared with ours.
    pub(crate) fn already_running(pod: &Pod, context: &PodContext<'_>) -> Self {
        let exits =
            context.judged_containers(pod).filter_map(|container| container.last_exit.as_ref()?.finished_at);
        let starts = context.judged_containers(pod).filter_map(Container::running_since);
        let readiness_changed_at = pod.readiness_changed_at.filter(|_| !context.has_failing_sidecar(pod));
        let last_change =
            exits.chain(starts).chain(readiness_changed_at).max().map(|time| time.min(context.now));
        let history = |container: &Container| {
            (container.name.clone(), Box::new(ContainerHistory::already_running(container, pod)))
        };
        let were_containers_ready = context.judged_containers(pod).all(|container| container.is_ready);
        Self {
            containers: pod.containers.iter().map(history).collect(),
            were_containers_ready,
            readiness_changed_at: pod.readiness_changed_at,
            ready_since: last_change,
            // The status does not show whether the Pod became ready for the first time or recovered.
            last_failure_at: last_change,
            ..Self::default()
        }
    }

    pub(crate) fn observe(&mut self, pod: &Pod, context: &PodContext<'_>) {
        let now = context.now;
        let mut has_exited = false;
        for container in &pod.containers {
            let history = self.containers.entry(container.name.clone()).or_default();
            has_exited |= history.observe(container, context.policy.grace, now)
                && !context.is_failing_sidecar(pod, container);
        }

        // A failing sidecar changes the Pod's conditions, so readiness is then read from the other containers.
        let has_failing_sidecar = context.has_failing_sidecar(pod);
        let are_containers_ready = context.judged_containers(pod).all(|container| container.is_ready);
        let has_flapped = !has_failing_sidecar && pod.readiness_changed_at != self.readiness_changed_at;
        let has_lost_readiness = self.were_containers_ready && (!are_containers_ready || has_flapped);
        self.readiness_losses += u32::from(has_lost_readiness && !has_exited);
        self.were_containers_ready = are_containers_ready;
        self.readiness_changed_at = pod.readiness_changed_at;

        if has_exited || has_lost_readiness {
            self.last_failure_at = Some(now);
            self.ready_since = None;
        }
        let is_ready = are_containers_ready && (pod.is_ready || has_failing_sidecar);
        self.ready_since = is_ready.then(|| self.ready_since.unwrap_or(now));
        self.first_ready_at = self.first_ready_at.or(self.ready_since);
        let is_starting = self.first_ready_at.is_none()
            && context.judged_containers(pod).any(|container| container.is_running() && !container.is_ready);
        self.starting_since = is_starting.then(|| self.starting_since.unwrap_or(now));
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.ready_since.is_some()
    }

    /// Whether a container has been seen to exit or lose readiness after the Pod was ready.
    pub(crate) fn has_failed_since_ready(&self) -> bool {
        self.first_ready_at.zip(self.last_failure_at).is_some_and(|(ready, failed)| failed > ready)
    }

    pub(crate) fn health(&self, pod: &Pod, context: &PodContext<'_>) -> Health {
        if self.ready_since.is_some_and(|since| between(since, context.now) > context.min_ready) {
            return Health::HEALTHY;
        }
        let containers = context.judged_containers(pod).filter_map(|container| {
            let health = container_health(container, self.containers.get(&container.name)?, pod, context)?;
            let message = format!("container {} of Pod {} {}", container.name, pod.name, health.message);
            Some(Health::new(health.state, message))
        });
        let readiness = self.readiness(pod, context);
        match containers.max() {
            // A container's state explains why its Pod is not ready.
            Some(worst) if readiness.state != State::Failed || worst.state == State::Failed => worst,
            _ => Health::new(readiness.state, format!("Pod {} {}", pod.name, readiness.message)),
        }
    }

    fn readiness(&self, pod: &Pod, context: &PodContext<'_>) -> Health {
        let Policy { grace, timeout, .. } = context.policy;
        let is_loss_late = self
            .first_ready_at
            .zip(self.last_failure_at)
            .is_some_and(|(ready, lost)| between(ready, lost) > *grace);
        let mut unready = context.judged_containers(pod).filter(|container| !container.is_ready);
        if self.readiness_losses >= READINESS_LOSSES_TO_FAIL && is_loss_late {
            Health::new(State::Failed, format!("has lost readiness {} times", self.readiness_losses))
        } else if self.is_ready() {
            Health::new(
                State::Stabilizing,
                format!("has not yet been ready for {}s", context.min_ready.as_secs()),
            )
        } else if let Some(why) = &pod.unschedulable {
            let is_unrelated_to_release = context.policy.changes_only_image
                || !context.has_run.is_empty()
                || context.baseline.has(FaultKind::Unschedulable, pod, None);
            let state = if is_unrelated_to_release { State::Unknown } else { State::Progressing };
            Health::new(state, format!("cannot be scheduled: {why}"))
        } else if self.were_containers_ready && self.first_ready_at.is_some() {
            Health::new(State::Unknown, "is not ready, although its containers are")
        } else if !self.were_containers_ready
            && unready.all(|container| context.baseline.has(FaultKind::NotReady, pod, Some(container)))
        {
            Health::new(State::Unknown, "is not ready, as before the release")
        } else if self.has_failed_since_ready() && self.readiness_losses > 0 {
            Health::new(State::Degraded, "has lost readiness")
        } else if self.starting_since.is_some_and(|since| between(since, context.now) > *timeout) {
            Health::new(
                State::Failed,
                format!("has run for {} and is not ready", fairlead_api::text::format_duration(*timeout)),
            )
        } else {
            Health::new(State::Progressing, "is not ready")
        }
    }
}

/// `None` if the container gives no cause for concern.
fn container_health(
    container: &Container,
    history: &ContainerHistory,
    pod: &Pod,
    context: &PodContext<'_>,
) -> Option<Health> {
    let grace = context.policy.grace;
    let stuck = history.stuck(context.now);
    let is_overdue = stuck.is_some_and(|(_, length)| length >= grace);
    let failure = |kind: FaultKind, is_final: bool, message: String| {
        let state = match context.baseline.has(kind, pod, Some(container)) {
            true if is_final => State::FailingAsBefore,
            false if is_final => State::Failed,
            true => State::Unknown,
            false => State::Degraded,
        };
        Some(Health::new(state, message))
    };
    if history.keeps_exiting(container, grace) {
        return failure(FaultKind::Exits, true, describe_exits(container));
    }
    let waiting = match &container.state {
        ContainerState::Waiting { reason, message } if !message.is_empty() => {
            format!("is in {reason}: {message}")
        }
        _ => format!("is in {}", container.waiting_reason()),
    };
    let has_run_in_any_pod = context.has_run.contains(&*container.name);
    match stuck.map(|(cause, _)| cause) {
        Some(Stuck::BackingOff) => failure(FaultKind::Exits, is_overdue, describe_exits(container)),
        Some(Stuck::CannotStart) if !has_run_in_any_pod => {
            failure(FaultKind::CannotStart, is_overdue, waiting)
        }
        Some(Stuck::ImageMissing) if !has_run_in_any_pod => {
            failure(FaultKind::CannotPull, is_overdue, waiting)
        }
        _ if container.is_down() && container.own_exit().is_some() => {
            failure(FaultKind::Exits, false, describe_exits(container))
        }
        _ if !container.has_waiting_error() => None,
        _ if context.baseline.has(FaultKind::CannotPull, pod, Some(container)) => {
            Some(Health::new(State::Unknown, waiting))
        }
        // If another Pod runs the container, the fault is this node's or the registry's.
        _ => Some(Health::new(if has_run_in_any_pod { State::Unknown } else { State::Progressing }, waiting)),
    }
}

fn describe_exits(container: &Container) -> String {
    let Some(exit) = &container.last_exit else { return "is in CrashLoopBackOff".to_owned() };
    let how = format!("with code {} ({}) after {}s", exit.code, exit.reason, exit.lifetime().as_secs());
    let exits = match container.exits {
        0 | 1 => format!("has exited {how}"),
        exits => format!("has exited {exits} times, most recently {how}"),
    };
    match container.waiting_reason() {
        "" => exits,
        reason => format!("is in {reason}, and {exits}"),
    }
}

impl PodContext<'_> {
    /// Whether the container is not part of the release, and keeps exiting as it did before the release.
    fn is_failing_sidecar(&self, pod: &Pod, container: &Container) -> bool {
        let runs_release = |container: &Container| container.tag == self.policy.release;
        self.baseline.has(FaultKind::Exits, pod, Some(container))
            && !runs_release(container)
            && pod.containers.iter().any(runs_release)
    }

    pub(crate) fn has_failing_sidecar(&self, pod: &Pod) -> bool {
        pod.containers.iter().any(|container| self.is_failing_sidecar(pod, container))
    }

    /// Every container except the sidecars that were already failing before the release.
    fn judged_containers<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Container> {
        pod.containers.iter().filter(|container| !self.is_failing_sidecar(pod, container))
    }
}
