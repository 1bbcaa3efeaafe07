//! What was wrong before a release, so that the release is not blamed for it.

use std::{collections::BTreeMap, time::Duration};

use fairlead_api::fleet::{FaultKind, KnownFault};
use jiff::Timestamp;

use crate::{
    Observed, Policy, Snapshot, between,
    pod::{Container, Pod},
    workload::{Pods, Workload, WorkloadKind},
};

/// Lifetimes are in whole seconds, and vary with the node's load.
const LIFETIME_SLACK: Duration = Duration::from_secs(3);

/// The faults that a snapshot shows beyond doubt. Something that is merely starting has none: it must have been
/// unready for longer than `timeout`.
pub fn known_faults(snapshot: &Snapshot, timeout: Duration, now: Timestamp) -> Vec<KnownFault> {
    let mut faults = Vec::new();
    for observed in snapshot.objects() {
        match observed {
            Observed::Workload(workload, Ok(pods)) => {
                faults.extend(of_workload(workload, pods, timeout, now))
            }
            Observed::Object(object) => faults.extend(object.fault(timeout, now)),
            _ => {}
        }
    }
    faults.extend(snapshot.inventories().iter().filter_map(|inventory| inventory.kustomization.fault()));
    faults.extend(snapshot.deployers().iter().filter_map(|deployed| deployed.deployer.fault()));
    faults
}

/// A fault that most Pods have is recorded for the whole workload. Any other is recorded for its Pod, or in a DaemonSet
/// for its node.
fn of_workload(workload: &Workload, listed: &Pods, timeout: Duration, now: Timestamp) -> Vec<KnownFault> {
    let grouped = workload.group_pods(listed);
    let pods: Vec<&Pod> = grouped.current.into_iter().chain(grouped.old).collect();
    let mut found: BTreeMap<_, Vec<KnownFault>> = BTreeMap::new();
    for pod in &pods {
        let place = match workload.kind {
            WorkloadKind::DaemonSet => KnownFault { node: Some(pod.node.clone()), ..KnownFault::default() },
            _ => KnownFault { pod: Some(pod.name.clone()), ..KnownFault::default() },
        };
        let place = KnownFault { object: workload.id(), ..place };
        let unschedulable = pod
            .unschedulable
            .as_ref()
            .map(|_| KnownFault { kind: FaultKind::Unschedulable, ..place.clone() });
        let faults =
            pod.containers.iter().filter_map(|container| of_container(container, pod, &place, timeout, now));
        for fault in faults.chain(unschedulable) {
            found.entry((fault.kind, fault.container.clone(), fault.exit_code)).or_default().push(fault);
        }
    }
    for faults in found.values_mut().filter(|faults| faults.len() * 2 > pods.len()) {
        faults.truncate(1);
        for fault in faults {
            fault.pod = None;
            fault.node = None;
        }
    }
    let mut faults: Vec<_> = found.into_values().flatten().collect();
    // Only the first few are stored, and those of the whole workload matter most.
    faults.sort_by_key(|fault| fault.pod.is_some() || fault.node.is_some());
    faults
}

fn of_container(
    container: &Container,
    pod: &Pod,
    place: &KnownFault,
    timeout: Duration,
    now: Timestamp,
) -> Option<KnownFault> {
    let fault = |kind| KnownFault { kind, container: Some(container.name.clone()), ..place.clone() };
    let exit = container.own_exit();
    // A container has recovered once it has run for more than twice as long as its previous run.
    let may_exit_again = exit.is_some_and(|exit| {
        let uptime = container.running_since().map_or(Duration::ZERO, |since| between(since, now));
        container.exits > 1 && uptime <= exit.lifetime() * 2 + LIFETIME_SLACK
    });
    let is_long_unready = pod.readiness_changed_at.is_some_and(|since| between(since, now) > timeout);
    if may_exit_again || container.waiting_reason() == "CrashLoopBackOff" {
        Some(KnownFault {
            exit_code: exit.map(|exit| exit.code),
            lifetime_seconds: exit.and_then(|exit| exit.lifetime().as_secs().try_into().ok()),
            ..fault(FaultKind::Exits)
        })
    } else if container.cannot_be_pulled() {
        Some(KnownFault { reason: Some(container.tag.clone()), ..fault(FaultKind::CannotPull) })
    } else if container.cannot_start() {
        Some(fault(FaultKind::CannotStart))
    } else if container.is_running() && is_long_unready && !(container.is_ready || pod.is_ready) {
        Some(fault(FaultKind::NotReady))
    } else {
        None
    }
}

/// The known faults of one object.
pub(crate) struct Baseline<'a>(Vec<&'a KnownFault>);

impl<'a> Baseline<'a> {
    pub(crate) fn new(policy: &'a Policy, object: &str) -> Self {
        Self(policy.known_faults.iter().filter(|fault| fault.object == object).collect())
    }

    /// Whether the Pod or its container had this fault before. An exit must have the same code, and must not come
    /// much sooner.
    pub(crate) fn has(&self, kind: FaultKind, pod: &Pod, container: Option<&Container>) -> bool {
        let exit = container.and_then(Container::own_exit).filter(|_| kind == FaultKind::Exits);
        self.0.iter().any(|fault| {
            let lifetime = Duration::from_secs(fault.lifetime_seconds.unwrap_or_default().into());
            fault.kind == kind
                && fault.container.as_ref() == container.map(|container| &container.name)
                && fault
                    .reason
                    .as_ref()
                    .is_none_or(|tag| Some(tag) == container.map(|container| &container.tag))
                && fault.pod.as_ref().is_none_or(|name| *name == pod.name)
                && fault.node.as_ref().is_none_or(|node| *node == pod.node)
                && exit.is_none_or(|exit| {
                    fault.exit_code == Some(exit.code) && exit.lifetime() + LIFETIME_SLACK >= lifetime / 2
                })
        })
    }

    /// Whether a DaemonSet had a fault on this Pod's node.
    pub(crate) fn had_fault_on_node(&self, pod: &Pod) -> bool {
        self.0.iter().any(|fault| fault.node.as_ref() == Some(&pod.node))
    }

    /// Whether an object without Pods had this fault before.
    pub(crate) fn includes(&self, fault: &KnownFault) -> bool {
        self.0.contains(&fault)
    }
}
