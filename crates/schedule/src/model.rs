//! One parsed type for both RolloutSchedules and ClusterRolloutSchedules.

use std::sync::{Arc, LazyLock};

use fairlead_api::kuberik::{
    ClusterRolloutSchedule, RolloutSchedule, RolloutScheduleSpec, ScheduleAction, ScheduleStatus, keys,
};
use fairlead_evaluate::labels::{Labels, Selector};
use fairlead_runtime::{Cached, View};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference};
use kube::{Resource, ResourceExt, core::ApiResource};
use serde::{Serialize, de::DeserializeOwned};

use crate::{calendar::Calendar, labelled::Labelled};

/// RolloutSchedule or ClusterRolloutSchedule.
pub trait ScheduleKind: Resource<DynamicType = ()> + Cached + Serialize + DeserializeOwned {
    /// The part of the spec that both kinds have.
    fn shared_spec(&self) -> &RolloutScheduleSpec;
    /// The namespaces that the schedule is limited to.
    fn namespace_selector(&self) -> Option<&LabelSelector>;
    /// The stored status.
    fn status(&self) -> Option<&ScheduleStatus>;
}

impl ScheduleKind for RolloutSchedule {
    fn shared_spec(&self) -> &RolloutScheduleSpec {
        &self.spec
    }

    fn namespace_selector(&self) -> Option<&LabelSelector> {
        None
    }

    fn status(&self) -> Option<&ScheduleStatus> {
        self.status.as_ref()
    }
}

impl ScheduleKind for ClusterRolloutSchedule {
    fn shared_spec(&self) -> &RolloutScheduleSpec {
        &self.spec.schedule
    }

    fn namespace_selector(&self) -> Option<&LabelSelector> {
        self.spec.namespace_selector.as_ref()
    }

    fn status(&self) -> Option<&ScheduleStatus> {
        self.status.as_ref()
    }
}

/// A schedule of either kind, with its selectors and rules parsed.
#[derive(Debug, PartialEq)]
pub struct Schedule {
    /// The owner reference for the schedule's gates, with its kind, name and UID.
    pub owner: OwnerReference,
    /// `None` for a ClusterRolloutSchedule.
    pub namespace: Option<String>,
    /// Whether the schedule is being deleted.
    pub terminating: bool,
    /// The schedule's annotations that are copied to its gates.
    pub(crate) gate_annotations: [(&'static str, Option<String>); 2],
    pub(crate) selectors: Result<Selectors, String>,
    pub(crate) calendar: Result<Calendar, String>,
    action: ScheduleAction,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Selectors {
    rollouts: Selector,
    namespaces: Option<Selector>,
}

impl Schedule {
    /// Parses a schedule. An invalid schedule is closed.
    pub fn parse(object: &impl ScheduleKind) -> Arc<Self> {
        let check = |field, selector| {
            Selector::new(selector).map_err(|error| format!("spec.{field} is invalid: {error}"))
        };
        let selectors = || {
            Ok(Selectors {
                rollouts: check("rolloutSelector", &object.shared_spec().rollout_selector)?,
                namespaces: object.namespace_selector().map(|s| check("namespaceSelector", s)).transpose()?,
            })
        };
        let owner = object.controller_owner_ref(&()).unwrap_or_default();
        Arc::new(Self {
            owner: OwnerReference { block_owner_deletion: Some(true), ..owner },
            namespace: object.namespace(),
            terminating: object.meta().deletion_timestamp.is_some(),
            gate_annotations: [keys::PRETTY_NAME, keys::DESCRIPTION]
                .map(|key| (key, object.annotations().get(key).cloned())),
            selectors: selectors(),
            calendar: Calendar::new(object.shared_spec()),
            action: object.shared_spec().action,
        })
    }

    /// Whether the schedule selects the Rollout.
    /// The caller must also check [`admits_namespace`](Self::admits_namespace).
    pub fn may_select(&self, rollout: &Labelled) -> bool {
        !self.terminating
            && self.namespace.as_ref().is_none_or(|namespace| *namespace == rollout.namespace)
            && self.selectors.as_ref().is_ok_and(|selectors| selectors.rollouts.matches(&rollout.labels))
    }

    /// Whether the schedule has a `namespaceSelector`.
    pub fn needs_namespace_labels(&self) -> bool {
        self.selectors.as_ref().is_ok_and(|selectors| selectors.namespaces.is_some())
    }

    /// Whether the schedule applies in a namespace with these labels.
    pub fn admits_namespace(&self, labels: &Labels) -> bool {
        self.selectors
            .as_ref()
            .is_ok_and(|s| s.namespaces.as_ref().is_none_or(|namespaces| namespaces.matches(labels)))
    }

    /// Whether the schedule is open at `now`. An invalid schedule is closed.
    pub fn is_open(&self, now: Timestamp) -> bool {
        let allows = |calendar: &Calendar| calendar.is_active(now) == (self.action == ScheduleAction::Allow);
        self.selectors.is_ok() && self.calendar.as_ref().is_ok_and(allows)
    }

    /// If the schedule is closed: its `KIND/NAME`, and a clause that says until when.
    pub fn freeze(&self, now: Timestamp) -> Option<(String, String)> {
        let OwnerReference { kind, name, .. } = &self.owner;
        let until = match self.selectors.as_ref().and(self.calendar.as_ref()) {
            _ if self.is_open(now) => return None,
            Err(error) => format!("until it is corrected: {error}"),
            Ok(calendar) => match calendar.next_transition(now) {
                Some(at) => format!("until {}", calendar.wall_time(at)),
                None => "and no rule of it ever opens it".to_owned(),
            },
        };
        Some((format!("{kind}/{name}"), format!("the {kind} {name} is closed {until}")))
    }

    /// When any rule may next start or stop matching.
    pub fn next_boundary(&self, now: Timestamp) -> Option<Timestamp> {
        self.calendar.as_ref().ok()?.next_boundary(now)
    }
}

/// The schedules of each kind, with `None` for one that has no spec. Status is left out, so that a status update is not
/// a change and an undecodable status cannot lift a freeze.
pub static SCHEDULES: LazyLock<[View<Option<Arc<Schedule>>>; 2]> =
    LazyLock::new(|| [without_status::<RolloutSchedule>(), without_status::<ClusterRolloutSchedule>()]);

fn without_status<K: ScheduleKind>() -> View<Option<Arc<Schedule>>> {
    View::of(ApiResource::erase::<K>(&())).project(|mut object: serde_json::Map<_, _>| {
        object.remove("status");
        serde_json::from_value::<K>(object.into()).ok().map(|schedule| Schedule::parse(&schedule))
    })
}
