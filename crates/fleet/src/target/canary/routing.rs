//! A route and its temporary Services as they were found, and for how long they have been so. No I/O.

use std::time::Duration;

use fairlead_health::between;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Change, Found, Names, Part,
    manifests::has_same_endpoints,
    read::Backend,
    route::{self, Acceptance, Backends, Split},
};
use crate::{
    COMPONENT,
    kinds::{items, text},
    target::field::manager_name,
};

/// A gateway learns of a new Service within this time. A route that another tool has reset is not split again any
/// sooner.
pub(super) const PROPAGATION_DELAY: Duration = Duration::from_secs(2);

/// How far a step is in effect.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::target) enum StepStatus {
    AtWeight,
    /// The step waits for something that takes a known time.
    Settling(String),
    /// The step waits for something that may never come.
    Unavailable(String),
    /// Another manager has changed the route's weights.
    Reset(String),
    /// A gateway has rejected the weights.
    Rejected(String),
}

impl StepStatus {
    pub(super) fn into_message(self) -> String {
        match self {
            Self::AtWeight => String::new(),
            Self::Settling(why) | Self::Unavailable(why) | Self::Reset(why) | Self::Rejected(why) => why,
        }
    }
}

/// Remembers since when the route and the stable Service have been as they are.
#[derive(Default)]
pub(in crate::target) struct AgeTracker {
    route: Option<(Value, Timestamp)>,
    stable: Option<(Value, Timestamp)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(in crate::target) struct Ages {
    /// How long the route's generation, and what its gateways report on it, have been unchanged.
    pub(super) route: Duration,
    /// How long the stable Service, and whether it has ready endpoints, have been unchanged.
    pub(super) stable: Duration,
}

impl AgeTracker {
    pub(in crate::target) fn ages(&mut self, found: &Found, now: Timestamp) -> Ages {
        let age = |slot: &mut Option<(Value, Timestamp)>, state: Value| {
            slot.take_if(|(earlier, _)| *earlier != state);
            between(slot.get_or_insert((state, now)).1, now)
        };
        let route = found.route.as_ref().map(|route| {
            let is_accepted = route::acceptance(route) == Acceptance::Accepted;
            json!([
                route["metadata"]["uid"],
                route["metadata"]["generation"],
                route::is_seen(route),
                is_accepted
            ])
        });
        let stable =
            found.stable.as_ref().map(|stable| json!([stable.service["metadata"]["uid"], stable.ready > 0]));
        Ages { route: age(&mut self.route, json!(route)), stable: age(&mut self.stable, json!(stable)) }
    }
}

/// A route that exists, and what is known of it.
pub(super) struct Routing<'a> {
    pub(super) names: &'a Names<'a>,
    pub(super) found: &'a Found,
    pub(super) route: &'a Value,
    part: Part,
    pub(super) backends: Backends<'a>,
    pub(super) split: Split,
    pub(super) settle: Duration,
    pub(super) ages: Ages,
}

impl<'a> Routing<'a> {
    pub(super) fn new(names: &'a Names<'a>, found: &'a Found, ages: Ages) -> Option<Self> {
        let traffic = names.canary.traffic.as_ref()?;
        let route = found.route.as_ref()?;
        let backends = Backends::new(names);
        let split = backends.split(route);
        Some(Self {
            names,
            found,
            route,
            part: Part::route(traffic),
            backends,
            split,
            settle: traffic.settle_time(),
            ages,
        })
    }

    /// `None` if the route has that split.
    pub(super) fn change_to(&self, split: Split) -> Option<Change> {
        let rules = self.backends.rules(self.route, split);
        (rules != self.route["spec"]["rules"])
            .then(|| Change::patch(self.part, self.route, json!({ "spec": { "rules": rules } })))
    }

    /// What must happen before requests surely follow the route's present spec.
    pub(super) fn unsettled(&self) -> Option<StepStatus> {
        let what = self.names.route();
        match route::silent_parent(self.route) {
            Some(parent) if self.ages.route >= PROPAGATION_DELAY => Some(StepStatus::Unavailable(format!(
                "the gateway {parent} has not reported on the change of {what}; if it is gone, take it out of parentRefs"
            ))),
            None if self.ages.route >= self.settle => None,
            _ => Some(self.settling()),
        }
    }

    pub(super) fn settling(&self) -> StepStatus {
        StepStatus::Settling(format!("the change of {} is taking effect", self.names.route()))
    }

    fn wanted_stable(&self) -> Option<Value> {
        Some(self.names.stable_manifest(self.found.service.as_ref()?, self.found.stable_hash.as_ref()?))
    }

    fn wanted_canary(&self) -> Option<Value> {
        Some(self.names.canary_manifest(self.found.service.as_ref()?))
    }

    /// Whether the stable Service can take the user's Service's place.
    pub(super) fn can_use_stable(&self) -> bool {
        ready_in(self.found.stable.as_ref(), self.wanted_stable()) > 0
    }

    pub(super) fn ready_canaries(&self) -> usize {
        ready_in(self.found.canary.as_ref(), self.wanted_canary())
    }

    /// Creates what is missing. A Service that selects the wrong Pods is deleted once it has no weight.
    pub(super) fn service_changes(&self) -> Vec<Change> {
        let change = |backend: Option<&Backend>, wanted: Option<Value>, weight: u8| match (backend, wanted?) {
            (None, wanted) => Some(Change::Create(Part::Service, wanted)),
            (Some(Backend { service, .. }), wanted) => {
                let is_unused = weight == 0 && self.unsettled().is_none();
                (is_unused && !has_same_endpoints(service, &wanted))
                    .then(|| Change::delete(Part::Service, service))
            }
        };
        let stable = change(self.found.stable.as_ref(), self.wanted_stable(), self.split.stable);
        stable
            .into_iter()
            .chain(change(self.found.canary.as_ref(), self.wanted_canary(), self.split.canary))
            .collect()
    }

    /// The manager that set the rules, unless that was Fairlead.
    pub(super) fn other_manager(&self) -> Option<String> {
        let owners = items(&self.route["metadata"]["managedFields"])
            .filter(|entry| entry["fieldsV1"]["f:spec"]["f:rules"].is_object());
        let manager = text(&owners.max_by_key(|entry| text(&entry["time"]))?["manager"]);
        (manager != COMPONENT).then(|| manager_name(manager))
    }

    /// Removes Fairlead from the route's `managedFields`. Otherwise the user's next server-side apply of other rules
    /// would be a conflict.
    pub(super) fn drop_field_ownership(&self) -> Option<Change> {
        let entries = items(&self.route["metadata"]["managedFields"]);
        entries.clone().find(|entry| entry["manager"] == COMPONENT)?;
        let mut others = Vec::from_iter(entries.filter(|entry| entry["manager"] != COMPONENT).cloned());
        // An empty list would leave the entries as they are.
        if others.is_empty() {
            others.push(json!({}));
        }
        Some(Change::patch(self.part, self.route, json!({ "metadata": { "managedFields": others } })))
    }
}

/// How many Pods are ready in a Service that is as wanted.
fn ready_in(backend: Option<&Backend>, wanted: Option<Value>) -> usize {
    let matching =
        backend.zip(wanted).filter(|(backend, wanted)| has_same_endpoints(&backend.service, wanted));
    matching.map_or(0, |(backend, _)| backend.ready)
}
