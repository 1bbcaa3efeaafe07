//! The parts of a Pod that its health depends on.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{self as core, ContainerStateTerminated, ContainerStatus};

use crate::between;

/// The label on the Pods and ControllerRevisions of StatefulSets and DaemonSets.
pub(crate) const REVISION_HASH: &str = "controller-revision-hash";

/// One observation of a Pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    /// The Pod's name.
    pub name: String,
    /// The Pod's UID.
    pub uid: String,
    /// The UID of the Pod's controller.
    pub owner: String,
    pub(crate) revision_hash: String,
    pub(crate) node: String,
    /// False once the Pod has ended or is being deleted.
    pub(crate) is_active: bool,
    /// When the Pod should be gone, if it is being deleted.
    pub(crate) deletion_deadline: Option<Timestamp>,
    /// The `Ready` condition, which also covers readiness gates and a lost node.
    pub is_ready: bool,
    /// When `ContainersReady` last changed, by the kubelet's clock.
    pub(crate) readiness_changed_at: Option<Timestamp>,
    pub(crate) started_at: Option<Timestamp>,
    /// The scheduler's message, if no node fits.
    pub(crate) unschedulable: Option<String>,
    /// The kubelet's message, if it evicted the Pod for exceeding the Pod's own limits.
    pub(crate) eviction: Option<String>,
    pub(crate) containers: Vec<Container>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Container {
    pub(crate) name: String,
    pub(crate) tag: String,
    /// The last part of its image's name and the digest that was pulled, as `NAME@DIGEST`.
    pub(crate) digest: Option<String>,
    /// Also true of an init container that has succeeded.
    pub(crate) is_ready: bool,
    pub(crate) state: ContainerState,
    /// How often the container has stopped. `restartCount` omits the latest exit until the container runs again.
    pub(crate) exits: u32,
    pub(crate) last_exit: Option<Exit>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ContainerState {
    Waiting {
        reason: String,
        message: String,
    },
    Running {
        since: Option<Timestamp>,
    },
    Exited,
    /// An init container has succeeded.
    Completed,
}

/// How a container stopped. Its times are by the kubelet's clock.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Exit {
    pub(crate) code: i32,
    pub(crate) reason: String,
    pub(crate) started_at: Option<Timestamp>,
    pub(crate) finished_at: Option<Timestamp>,
}

/// An image's name and its tag, which may be empty. A digest is left out.
pub fn split_image(image: &str) -> (&str, &str) {
    let image = image.split_once('@').map_or(image, |(image, _digest)| image);
    image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((image, ""))
}

impl Pod {
    /// Whether the Pod may still be running. A Pod that is past its deletion deadline is taken to be on a lost node.
    pub fn may_run(&self, now: Timestamp) -> bool {
        self.is_active || self.deletion_deadline.is_some_and(|deadline| now <= deadline)
    }
}

impl From<core::Pod> for Pod {
    fn from(pod: core::Pod) -> Self {
        let metadata = pod.metadata;
        let spec = pod.spec.unwrap_or_default();
        let status = pod.status.unwrap_or_default();
        let condition = |name: &str| status.conditions.iter().flatten().find(|found| found.type_ == name);
        let is_true = |name: &str| condition(name).is_some_and(|found| found.status == "True");

        let init = spec.init_containers.iter().flatten().map(|container| {
            let runs_once = container.restart_policy.as_deref() != Some("Always");
            Container::new(container, status.init_container_statuses.as_deref(), runs_once)
        });
        let main = spec.containers.iter();
        let main =
            main.map(|container| Container::new(container, status.container_statuses.as_deref(), false));
        let controller =
            metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
        let has_ended = matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"));
        // An eviction under node pressure has this condition, and one for the Pod's own limits does not.
        let is_over_limit = status.reason.as_deref() == Some("Evicted") && !is_true("DisruptionTarget");
        Self {
            owner: controller.map(|owner| owner.uid.clone()).unwrap_or_default(),
            revision_hash: metadata
                .labels
                .and_then(|mut labels| labels.remove(REVISION_HASH))
                .unwrap_or_default(),
            is_active: !has_ended && metadata.deletion_timestamp.is_none(),
            deletion_deadline: metadata.deletion_timestamp.as_ref().map(|time| time.0),
            is_ready: is_true("Ready"),
            readiness_changed_at: condition("ContainersReady")
                .or_else(|| condition("Ready"))
                .and_then(|ready| Some(ready.last_transition_time.as_ref()?.0)),
            started_at: status.start_time.as_ref().map(|time| time.0),
            unschedulable: condition("PodScheduled")
                .filter(|scheduled| scheduled.status == "False")
                .map(|scheduled| scheduled.message.clone().unwrap_or_default()),
            eviction: is_over_limit.then(|| status.message.clone().unwrap_or_default()),
            containers: init.chain(main).collect(),
            node: spec.node_name.clone().unwrap_or_default(),
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid.unwrap_or_default(),
        }
    }
}

impl Container {
    fn new(spec: &core::Container, statuses: Option<&[ContainerStatus]>, runs_once: bool) -> Self {
        let status = statuses.into_iter().flatten().find(|status| status.name == spec.name);
        let status = status.cloned().unwrap_or_default();
        let current = status.state.unwrap_or_default();
        let exit = current.terminated.map(Exit::from);
        let earlier_exit = status.last_state.and_then(|state| state.terminated).map(Exit::from);
        let waiting = current.waiting.unwrap_or_default();
        let state = match (&exit, current.running) {
            (Some(exit), _) if runs_once && exit.code == 0 => ContainerState::Completed,
            (Some(_), _) => ContainerState::Exited,
            (None, Some(running)) => ContainerState::Running { since: running.started_at.map(|time| time.0) },
            (None, None) => ContainerState::Waiting {
                reason: waiting.reason.unwrap_or_default(),
                message: waiting.message.unwrap_or_default(),
            },
        };
        let last_exit = exit.or(earlier_exit).filter(|exit| !runs_once || exit.code != 0);
        let is_down =
            last_exit.is_some() && matches!(state, ContainerState::Exited | ContainerState::Waiting { .. });
        let (repository, tag) = split_image(spec.image.as_deref().unwrap_or_default());
        let short_name = repository.rsplit('/').next().unwrap_or_default();
        Self {
            name: spec.name.clone(),
            tag: tag.to_owned(),
            digest: status.image_id.split_once('@').map(|(_, digest)| format!("{short_name}@{digest}")),
            is_ready: status.ready || state == ContainerState::Completed,
            exits: u32::try_from(status.restart_count).unwrap_or_default() + u32::from(is_down),
            state,
            last_exit,
        }
    }

    /// The latest exit, unless the node caused it.
    pub(crate) fn own_exit(&self) -> Option<&Exit> {
        self.last_exit.as_ref().filter(|exit| !exit.is_caused_by_node())
    }

    pub(crate) fn is_running(&self) -> bool {
        matches!(self.state, ContainerState::Running { .. })
    }

    /// Whether the container has exited, and is not running again yet.
    pub(crate) fn is_down(&self) -> bool {
        self.last_exit.is_some() && !self.is_running() && self.state != ContainerState::Completed
    }

    /// Whether its image was pulled and its configuration accepted.
    pub(crate) fn has_run(&self) -> bool {
        self.last_exit.is_some() || !matches!(self.state, ContainerState::Waiting { .. })
    }

    pub(crate) fn running_since(&self) -> Option<Timestamp> {
        if let ContainerState::Running { since } = self.state { since } else { None }
    }

    pub(crate) fn waiting_reason(&self) -> &str {
        if let ContainerState::Waiting { reason, .. } = &self.state { reason } else { "" }
    }

    /// Whether the container is waiting because of an error, and not just to be created.
    pub(crate) fn has_waiting_error(&self) -> bool {
        !["", "ContainerCreating", "PodInitializing"].contains(&self.waiting_reason())
    }

    pub(crate) fn cannot_be_pulled(&self) -> bool {
        ["ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"]
            .contains(&self.waiting_reason())
    }

    /// Whether the kubelet cannot create the container, such as when a Secret is missing.
    pub(crate) fn cannot_start(&self) -> bool {
        ["CreateContainerConfigError", "CreateContainerError", "RunContainerError"]
            .contains(&self.waiting_reason())
    }
}

impl From<ContainerStateTerminated> for Exit {
    fn from(end: ContainerStateTerminated) -> Self {
        let finished_at = end.finished_at.map(|time| time.0);
        // A container that could not be started has the epoch as its start.
        let started_at = end.started_at.map(|time| time.0).filter(|time| *time > Timestamp::UNIX_EPOCH);
        Self {
            code: end.exit_code,
            reason: end.reason.unwrap_or_default(),
            started_at: started_at.or(finished_at),
            finished_at,
        }
    }
}

impl Exit {
    pub(crate) fn lifetime(&self) -> Duration {
        self.started_at.zip(self.finished_at).map_or(Duration::ZERO, |(start, end)| between(start, end))
    }

    /// Whether the kubelet lost the container, as when its node is rebooted.
    fn is_caused_by_node(&self) -> bool {
        ["Unknown", "ContainerStatusUnknown"].contains(&&*self.reason)
    }
}
