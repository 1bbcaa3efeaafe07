//! The weights in an HTTPRoute or GRPCRoute, and whether its gateways have taken them. No I/O.
//!
//! A split multiplies each weight of a rule by 100, and divides that of the user's Service among three backends. So the
//! route itself says what it was, and an edit that someone makes meanwhile is kept.

use serde_json::Value;

use super::Names;
use crate::kinds::{items, text};

const SCALE: u64 = 100;
/// Gateway API allows a million.
pub(super) const MAX_WEIGHT: u64 = 1_000_000 / SCALE;

/// The percentages of the Service's traffic that go to the stable Pods and to the canary. The Service keeps the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Split {
    pub(super) stable: u8,
    pub(super) canary: u8,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Acceptance {
    Accepted,
    Pending,
    Rejected(String),
}

impl Split {
    pub(super) const NONE: Self = Self { stable: 0, canary: 0 };

    /// The canary has its weight, and the stable Pods all the rest.
    pub(super) fn at(canary: u8) -> Self {
        Self { stable: 100_u8.saturating_sub(canary), canary }
    }

    /// Whether the user's Service, which selects both sides, gets nothing.
    pub(super) fn is_whole(self) -> bool {
        self == Self::at(self.canary)
    }
}

fn weight(backend: &Value) -> u64 {
    backend["weight"].as_u64().unwrap_or(1)
}

/// The backend's name, if it is a Service in the route's namespace.
pub(super) fn service_name<'a>(backend: &'a Value, namespace: &str) -> Option<&'a str> {
    let has = |field: &str, value: &str| backend[field].as_str().is_none_or(|given| given == value);
    (has("group", "") && has("kind", "Service") && has("namespace", namespace))
        .then(|| text(&backend["name"]))
}

pub(super) fn backends(route: &Value) -> impl Iterator<Item = &Value> + Clone {
    items(&route["spec"]["rules"]).flat_map(|rule| items(&rule["backendRefs"]))
}

/// The three Services, by what they select.
pub(super) struct Backends<'a> {
    namespace: &'a str,
    both: &'a str,
    stable: String,
    canary: String,
}

impl<'a> Backends<'a> {
    pub(super) fn new(names: &'a Names<'_>) -> Self {
        let namespace = &names.canary.namespace;
        Self {
            namespace,
            both: names.service(),
            stable: names.stable_service(),
            canary: names.canary_service(),
        }
    }

    fn is(&self, backend: &Value, name: &str) -> bool {
        service_name(backend, self.namespace) == Some(name)
    }

    fn is_temporary(&self, backend: &Value) -> bool {
        self.is(backend, &self.stable) || self.is(backend, &self.canary)
    }

    /// Whether the route sends anything to the Pods.
    pub(super) fn are_used(&self, route: &Value) -> bool {
        backends(route)
            .any(|backend| weight(backend) > 0 && (self.is(backend, self.both) || self.is_temporary(backend)))
    }

    /// Whether a split leaves every weight within the limit.
    pub(super) fn fit(&self, route: &Value) -> bool {
        let unsplit = self.rules(route, Split::NONE);
        let mut split = items(&unsplit)
            .map(|rule| items(&rule["backendRefs"]))
            .filter(|all| all.clone().any(|one| self.is(one, self.both)));
        split.all(|mut all| all.all(|backend| weight(backend) <= MAX_WEIGHT))
    }

    /// The split in the first rule that has one.
    pub(super) fn split(&self, route: &Value) -> Split {
        let mut rules = items(&route["spec"]["rules"]).map(|rule| items(&rule["backendRefs"]));
        let Some(backends) =
            rules.find(|backends| backends.clone().any(|backend| self.is_temporary(backend)))
        else {
            return Split::NONE;
        };
        let sum =
            |name: &str| backends.clone().filter(|backend| self.is(backend, name)).map(weight).sum::<u64>();
        let total = sum(self.both) + sum(&self.stable) + sum(&self.canary);
        let percent = |name| u8::try_from((sum(name) * 100).checked_div(total).unwrap_or(0)).unwrap_or(0);
        Split { stable: percent(&self.stable), canary: percent(&self.canary) }
    }

    /// The route's rules with this split, whatever split they have now.
    pub(super) fn rules(&self, route: &Value, split: Split) -> Value {
        let mut rules = route["spec"]["rules"].clone();
        for rule in rules.as_array_mut().into_iter().flatten() {
            if let Some(backends) = rule.get_mut("backendRefs").and_then(Value::as_array_mut) {
                self.restore(backends);
                self.divide(backends, split);
            }
        }
        rules
    }

    fn restore(&self, backends: &mut Vec<Value>) {
        if !backends.iter().any(|backend| self.is_temporary(backend)) {
            return;
        }
        for backend in std::mem::take(backends) {
            if !self.is_temporary(&backend) {
                backends.push(backend);
                continue;
            }
            let own = with_name_and_weight(&backend, self.both, weight(&backend));
            let is_origin = |other: &&mut Value| self.is(other, self.both) && other["port"] == own["port"];
            match backends.iter_mut().rfind(is_origin) {
                Some(origin) => origin["weight"] = (weight(origin) + weight(&own)).into(),
                None => backends.push(own),
            }
        }
        // Where someone has edited a weight meanwhile, the ratios are kept as they are.
        if backends.iter().all(|backend| weight(backend).is_multiple_of(SCALE)) {
            backends.iter_mut().for_each(|backend| backend["weight"] = (weight(backend) / SCALE).into());
        }
    }

    fn divide(&self, backends: &mut Vec<Value>, split: Split) {
        if split == Split::NONE
            || !backends.iter().any(|backend| self.is(backend, self.both) && weight(backend) > 0)
        {
            return;
        }
        for backend in std::mem::take(backends) {
            let whole = weight(&backend);
            if !self.is(&backend, self.both) {
                backends.push(with_name_and_weight(&backend, text(&backend["name"]), whole * SCALE));
                continue;
            }
            let shares = [(&self.stable, split.stable), (&self.canary, split.canary)];
            let shares = shares
                .map(|(name, percent)| with_name_and_weight(&backend, name, whole * u64::from(percent)));
            let rest = (whole * SCALE).saturating_sub(shares.iter().map(weight).sum());
            backends.push(with_name_and_weight(&backend, self.both, rest));
            backends.extend(shares.into_iter().filter(|share| weight(share) > 0));
        }
    }
}

fn with_name_and_weight(backend: &Value, name: &str, weight: u64) -> Value {
    let mut backend = backend.clone();
    backend["name"] = name.into();
    backend["weight"] = weight.into();
    backend
}

/// The conditions that gateways report for one of the route's parents. An entry for a former parent is never updated.
fn conditions<'a>(route: &'a Value, parent: &'a Value) -> impl Iterator<Item = &'a Value> + Clone {
    let namespace =
        |reference: &'a Value| reference.get("namespace").unwrap_or(&route["metadata"]["namespace"]);
    let is_about = move |entry: &&'a Value| {
        let reference = &entry["parentRef"];
        ["name", "sectionName", "port"].iter().all(|field| reference[field] == parent[field])
            && namespace(reference) == namespace(parent)
    };
    let all =
        items(&route["status"]["parents"]).filter(is_about).flat_map(|entry| items(&entry["conditions"]));
    all.filter(|condition| condition["type"] == "Accepted" || condition["type"] == "ResolvedRefs")
}

/// Whether every gateway that reports on the route has seen its present spec. A report without a generation counts as
/// current.
pub(super) fn is_seen(route: &Value) -> bool {
    silent_parent(route).is_none()
}

/// The name of a parent whose report is of an earlier generation.
pub(super) fn silent_parent(route: &Value) -> Option<&str> {
    let is_old = |condition: &Value| {
        condition.get("observedGeneration").is_some_and(|seen| *seen != route["metadata"]["generation"])
    };
    Some(text(
        &items(&route["spec"]["parentRefs"]).find(|parent| conditions(route, parent).any(is_old))?["name"],
    ))
}

pub(super) fn acceptance(route: &Value) -> Acceptance {
    let parents = items(&route["spec"]["parentRefs"]);
    let is_accepted =
        |parent| conditions(route, parent).any(|one| one["type"] == "Accepted" && one["status"] == "True");
    let mut all = parents.clone().flat_map(|parent| conditions(route, parent));
    match all.find(|condition| condition["status"] == "False") {
        _ if !is_seen(route) => Acceptance::Pending,
        Some(refusal) => {
            let message = fairlead_runtime::text::truncate(text(&refusal["message"]), 256);
            Acceptance::Rejected(format!("{}: {message}", text(&refusal["reason"])))
        }
        None if parents.clone().next().is_some() && parents.clone().all(is_accepted) => Acceptance::Accepted,
        None => Acceptance::Pending,
    }
}
