//! Finds the faults that exist before a release, so that the release is not blamed for them.

use std::{collections::BTreeMap, time::Duration};

use fairlead_api::fleet::{FaultKind, KnownFault};
use jiff::Timestamp;

use crate::{
    Observed, Snapshot,
    baseline::LIFETIME_SLACK,
    between,
    pod::{Container, Pod},
    workload::{Pods, Workload, WorkloadKind},
};

/// The faults that a snapshot shows beyond doubt.
/// Being unready counts only after `timeout`, because the object may still be starting.
pub fn known_faults(snapshot: &Snapshot, timeout: Duration, now: Timestamp) -> Vec<KnownFault> {
    let mut faults = Vec::new();
    for observed in snapshot.objects() {
        match observed {
            Observed::Workload(workload, Ok(pods)) => {
                faults.extend(workload_faults(workload, pods, timeout, now))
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
fn workload_faults(workload: &Workload, listed: &Pods, timeout: Duration, now: Timestamp) -> Vec<KnownFault> {
    let grouped = workload.group_pods(listed);
    let pods: Vec<&Pod> = grouped.current.into_iter().chain(grouped.old).collect();
    let mut found: BTreeMap<_, Vec<KnownFault>> = BTreeMap::new();
    for pod in &pods {
        let location = match workload.kind {
            WorkloadKind::DaemonSet => KnownFault { node: Some(pod.node.clone()), ..KnownFault::default() },
            _ => KnownFault { pod: Some(pod.name.clone()), ..KnownFault::default() },
        };
        let location = KnownFault { object: workload.id(), ..location };
        let unschedulable = pod
            .unschedulable
            .as_ref()
            .map(|_| KnownFault { kind: FaultKind::Unschedulable, ..location.clone() });
        let faults = pod
            .containers
            .iter()
            .filter_map(|container| container_fault(container, pod, &location, timeout, now));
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
    // Only the first few faults are stored, so the faults of the whole workload come first.
    faults.sort_by_key(|fault| fault.pod.is_some() || fault.node.is_some());
    faults
}

fn container_fault(
    container: &Container,
    pod: &Pod,
    location: &KnownFault,
    timeout: Duration,
    now: Timestamp,
) -> Option<KnownFault> {
    let fault = |kind| KnownFault { kind, container: Some(container.name.clone()), ..location.clone() };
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
