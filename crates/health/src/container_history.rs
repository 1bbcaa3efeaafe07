//! What one container of one Pod has done so far.

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    between,
    pod::{Container, ContainerState, Pod},
};

/// A container fails after this many exits past its grace period, however long it ran each time.
const LATE_EXITS_TO_FAIL: u32 = 2;
/// A container that still exits quickly after its grace period fails once it has this many exits in total.
const QUICK_EXITS_TO_FAIL: u32 = 3;

const INVALID_IMAGE: [&str; 2] = ["InvalidImageName", "ErrImageNeverPull"];
/// How containerd and CRI-O say that a registry has no such image, in lower case.
const NOT_FOUND: [&str; 3] = ["not found", "notfound", "manifest unknown"];

/// Why a waiting container will not run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stuck {
    BackingOff,
    ImageMissing,
    CannotStart,
}

#[derive(Debug, Default)]
pub(crate) struct ContainerHistory {
    /// The start of the container's grace period, by the kubelet's clock.
    first_started_at: Option<Timestamp>,
    exits: u32,
    /// The exits after the grace period that this monitor has observed.
    late_exits: u32,
    /// Why the container is stuck, and when that was first seen.
    stuck: Option<(Stuck, Timestamp)>,
}

impl ContainerHistory {
    /// The history of a container that is older than the monitor.
    pub(crate) fn already_running(container: &Container, pod: &Pod) -> Self {
        Self {
            // The status keeps only the latest exit, so the Pod's start stands in for the first one.
            first_started_at: pod.started_at.filter(|_| container.exits > 1),
            exits: container.exits,
            ..Self::default()
        }
    }

    /// Updates the history. Returns whether the container has exited since the previous observation.
    pub(crate) fn observe(&mut self, container: &Container, grace: Duration, now: Timestamp) -> bool {
        let has_exited = container.exits > self.exits;
        self.exits = self.exits.max(container.exits);
        let own_exit = container.own_exit();
        if has_exited && own_exit.is_none() {
            // After a reboot a container gets a new grace period, since its dependencies are starting too.
            self.first_started_at = None;
        }
        let start = own_exit.and_then(|exit| exit.started_at).or(container.running_since());
        self.first_started_at = self.first_started_at.or(start);
        self.late_exits += u32::from(has_exited && self.last_exit_is_late(container, grace));

        let earlier = self.stuck.take();
        self.stuck = stuck_cause(container, earlier.map(|(cause, _)| cause)).map(|cause| {
            let since = earlier.filter(|(earlier, _)| *earlier == cause).map_or(now, |(_, since)| since);
            (cause, since)
        });
        has_exited
    }

    fn last_exit_is_late(&self, container: &Container, grace: Duration) -> bool {
        let exit = container.own_exit();
        let times = self.first_started_at.zip(exit.and_then(|exit| exit.finished_at));
        times.is_some_and(|(start, end)| between(start, end) >= grace)
    }

    pub(crate) fn keeps_exiting(&self, container: &Container, grace: Duration) -> bool {
        let is_in_quick_loop = container.exits >= QUICK_EXITS_TO_FAIL
            && container.is_down()
            && container.last_exit.as_ref().is_some_and(|exit| exit.lifetime() < grace)
            && self.last_exit_is_late(container, grace);
        self.late_exits >= LATE_EXITS_TO_FAIL || is_in_quick_loop
    }

    /// Why the container will not run, and for how long that has been seen.
    pub(crate) fn stuck(&self, now: Timestamp) -> Option<(Stuck, Duration)> {
        self.stuck.map(|(cause, since)| (cause, between(since, now)))
    }
}

/// Why the container is stuck, if it is.
/// A failed pull counts only for a missing image, since others may succeed on a retry.
fn stuck_cause(container: &Container, earlier: Option<Stuck>) -> Option<Stuck> {
    let ContainerState::Waiting { reason, message } = &container.state else { return None };
    let is_not_found = || {
        let message = message.to_lowercase();
        // Before Kubernetes 1.32, the message of a back-off does not repeat the error.
        let is_same_error = reason == "ImagePullBackOff" && earlier == Some(Stuck::ImageMissing);
        message.is_empty() || is_same_error || NOT_FOUND.iter().any(|words| message.contains(words))
    };
    if reason == "CrashLoopBackOff" {
        Some(Stuck::BackingOff)
    } else if container.cannot_start() {
        Some(Stuck::CannotStart)
    } else if container.cannot_be_pulled() && (INVALID_IMAGE.contains(&&**reason) || is_not_found()) {
        Some(Stuck::ImageMissing)
    } else {
        None
    }
}
