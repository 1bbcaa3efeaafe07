//! Matches a fault against the faults that were known before the release.

use std::time::Duration;

use fairlead_api::fleet::{FaultKind, KnownFault};

use crate::{
    Policy,
    pod::{Container, Pod},
};

/// The margin for comparing containers' lifetimes, which are in whole seconds and vary with the node's load.
pub(crate) const LIFETIME_SLACK: Duration = Duration::from_secs(3);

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
