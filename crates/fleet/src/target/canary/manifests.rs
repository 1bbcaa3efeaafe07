//! The names and the manifests of a canary's objects. No I/O.

use fairlead_api::fleet::{Canary, Traffic};
use fairlead_health::TEMPLATE_HASH;
use fairlead_runtime::names::fingerprint;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::kinds::{items, text};

/// A label on a canary's objects and Pods. On its Deployment it is also an annotation, which holds a [`Note`].
const CANARY: &str = "fairlead.dev/canary";
/// An annotation on the canary's Deployment, with a fingerprint of the template that it was given.
const TEMPLATE: &str = "fairlead.dev/template";
pub(super) const CANARY_SUFFIX: &str = "-fairlead-canary";
pub(super) const STABLE_SUFFIX: &str = "-fairlead-stable";
const MAX_NAME: usize = 63;
const SERVICE_FIELDS: [&str; 6] = [
    "sessionAffinity",
    "sessionAffinityConfig",
    "ipFamilies",
    "ipFamilyPolicy",
    "internalTrafficPolicy",
    "trafficDistribution",
];

/// What it takes to remove a canary that no record knows of, as after a restore of the hub.
#[derive(Serialize, Deserialize)]
pub(super) struct Note {
    pub(super) rollout: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) traffic: Option<Traffic>,
}

/// Names and builds the objects of one FleetRollout's canary of one Deployment.
pub(in crate::target) struct Names<'a> {
    pub(in crate::target) canary: &'a Canary,
    /// The FleetRollout, as `NAMESPACE/NAME`.
    rollout: String,
    /// The value of the label `CANARY`.
    id: String,
}

fn with_suffix(name: &str, suffix: &str) -> String {
    if name.len() + suffix.len() <= MAX_NAME {
        return format!("{name}{suffix}");
    }
    let hash = fingerprint(&[name]);
    let stem: String = name.chars().take(MAX_NAME - suffix.len() - hash.len()).collect();
    format!("{stem}{hash}{suffix}")
}

impl Note {
    pub(super) fn on(deployment: &Value) -> Option<Self> {
        serde_json::from_str(text(&deployment["metadata"]["annotations"][CANARY])).ok()
    }
}

impl<'a> Names<'a> {
    /// `namespace` and `name` are the FleetRollout's.
    pub(in crate::target) fn new(canary: &'a Canary, namespace: &str, name: &str) -> Self {
        let rollout = format!("{namespace}/{name}");
        Self { canary, id: fingerprint(&[&rollout, &canary.deployment]), rollout }
    }

    pub(in crate::target) fn deployment(&self) -> String {
        with_suffix(&self.canary.deployment, CANARY_SUFFIX)
    }

    /// The name of the user's Service. It is empty without a route.
    pub(in crate::target) fn service(&self) -> &str {
        self.canary.traffic.as_ref().and_then(|traffic| traffic.service.as_deref()).unwrap_or_default()
    }

    pub(in crate::target) fn canary_service(&self) -> String {
        with_suffix(self.service(), CANARY_SUFFIX)
    }

    pub(in crate::target) fn stable_service(&self) -> String {
        with_suffix(self.service(), STABLE_SUFFIX)
    }

    /// Such as `HTTPRoute checkout`.
    pub(in crate::target) fn route(&self) -> String {
        let (kind, name) = self.canary.traffic.as_ref().map(Traffic::route).unwrap_or_default();
        format!("{kind} {name}")
    }

    pub(super) fn owns(&self, object: &Value) -> bool {
        object["metadata"]["labels"][CANARY] == self.id
    }

    /// `deployment` is the user's, with the release written into it. The copy gets none of that object's labels and
    /// annotations, by which a GitOps tool would prune the copy.
    pub(in crate::target) fn deployment_manifest(&self, deployment: &Value) -> Value {
        let mut spec = deployment["spec"].clone();
        spec["replicas"] = 0.into();
        spec["paused"] = false.into();
        spec["revisionHistoryLimit"] = 0.into();
        spec["selector"]["matchLabels"][CANARY] = self.id.clone().into();
        spec["template"]["metadata"]["labels"][CANARY] = self.id.clone().into();
        let note = Note { rollout: self.rollout.clone(), traffic: self.canary.traffic.clone() };
        let annotations = json!({ CANARY: json!(note).to_string(), TEMPLATE: fingerprint(&[&spec["template"].to_string()]) });
        let metadata =
            json!({ "name": self.deployment(), "labels": { CANARY: self.id }, "annotations": annotations });
        json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec })
    }

    /// `service` is the user's.
    pub(super) fn canary_manifest(&self, service: &Value) -> Value {
        self.service_manifest(&self.canary_service(), service, (CANARY, &self.id))
    }

    /// Only the hash of their template tells the stable Pods from the canary's.
    pub(super) fn stable_manifest(&self, service: &Value, hash: &str) -> Value {
        self.service_manifest(&self.stable_service(), service, (TEMPLATE_HASH, hash))
    }

    /// The copy gets none of the Service's labels, or a ServiceMonitor would scrape each Pod twice.
    fn service_manifest(&self, name: &str, service: &Value, (key, value): (&str, &str)) -> Value {
        let own = &service["spec"];
        let port = |port: &Value| {
            let mut port = port.clone();
            if let Some(fields) = port.as_object_mut() {
                fields.remove("nodePort");
            }
            port
        };
        let mut spec =
            json!({ "selector": own["selector"], "ports": Vec::from_iter(items(&own["ports"]).map(port)) });
        spec["selector"][key] = value.into();
        for field in SERVICE_FIELDS.into_iter().filter(|field| !own[field].is_null()) {
            spec[field] = own[field].clone();
        }
        if own["clusterIP"] == "None" {
            spec["clusterIP"] = "None".into();
        }
        let metadata = json!({ "name": name, "labels": { CANARY: self.id } });
        json!({ "apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec })
    }
}

pub(super) fn has_same_template(stored: &Value, wanted: &Value) -> bool {
    stored["metadata"]["annotations"][TEMPLATE] == wanted["metadata"]["annotations"][TEMPLATE]
}

pub(super) fn has_same_endpoints(stored: &Value, wanted: &Value) -> bool {
    ["selector", "ports"].iter().all(|field| stored["spec"][field] == wanted["spec"][field])
}
