//! A cluster's route, its Services and its canary, in memory.

use super::{cluster::Deployment, *};
use crate::{
    kinds::{items, text},
    target::{Change as PartChange, Part},
};

pub(super) const CANARY: &str = "web-fairlead-canary";
const STABLE: &str = "web-fairlead-stable";
/// How long requests still follow a route's earlier rules, in seconds.
const LAG: i64 = 1;

#[derive(Clone, Debug)]
pub(super) struct Gateway {
    objects: BTreeMap<(Part, String), Value>,
    /// The canary's Pod, if it has one.
    pub(super) canary: Option<Deployment>,
    /// The rules before the last change, and when that was made.
    earlier_rules: Option<(Value, Timestamp)>,
    /// The route's generation at which the gateway stopped reporting.
    pub(super) stalled_at: Option<u64>,
    pub(super) rejects_weights: bool,
    /// For how many seconds each release has had each weight.
    pub(super) served: HashMap<(String, u64), u32>,
    pub(super) version: u32,
}

fn original_rules() -> Value {
    json!([{ "backendRefs": [{ "name": "web", "port": 80, "weight": 1 }] }])
}

fn merge(object: &mut Value, patch: &Value) {
    match patch.as_object() {
        Some(fields) => fields.iter().for_each(|(name, value)| merge(&mut object[name], value)),
        None => object.clone_from(patch),
    }
}

impl Gateway {
    pub(super) fn new() -> Self {
        let metadata = json!({ "name": "web", "namespace": "shop", "uid": "web", "generation": 1, "resourceVersion": "0" });
        let service = json!({ "metadata": metadata, "spec": { "selector": { "app": "web" }, "ports": [{ "port": 80 }] } });
        let route = json!({ "metadata": metadata, "spec": { "parentRefs": [{ "name": "gateway" }], "rules": original_rules() } });
        Self {
            objects: [((Part::Service, "web".into()), service), ((Part::HttpRoute, "web".into()), route)]
                .into(),
            canary: None,
            earlier_rules: None,
            stalled_at: None,
            rejects_weights: false,
            served: HashMap::new(),
            version: 0,
        }
    }

    fn route(&self) -> &Value {
        &self.objects[&(Part::HttpRoute, "web".into())]
    }

    pub(super) fn stall(&mut self) {
        self.stalled_at = self.route()["metadata"]["generation"].as_u64();
    }

    /// The canary's percentage.
    pub(super) fn weight(&self) -> u64 {
        let mut backends = items(&self.route()["spec"]["rules"][0]["backendRefs"]);
        backends
            .find(|backend| backend["name"] == CANARY)
            .map_or(0, |backend| backend["weight"].as_u64().unwrap())
    }

    pub(super) fn has_canary(&self) -> bool {
        self.objects.contains_key(&(Part::Deployment, CANARY.into()))
    }

    pub(super) fn is_unchanged(&self) -> bool {
        self.objects.len() == 2 && self.route()["spec"]["rules"] == original_rules()
    }

    /// Puts the original rules back, as a GitOps tool does.
    pub(super) fn reset_route(&mut self, now: Timestamp) {
        self.patch(Part::HttpRoute, "web", &json!({ "spec": { "rules": original_rules() } }), "flux", now);
    }

    pub(super) fn delete(&mut self, part: Part, name: &str) {
        self.objects.remove(&(part, name.into()));
        self.canary.take_if(|_| part == Part::Deployment);
        self.version += 1;
    }

    fn patch(&mut self, part: Part, name: &str, patch: &Value, manager: &str, now: Timestamp) {
        self.version += 1;
        let object = self.objects.get_mut(&(part, name.into())).unwrap();
        let before = object["spec"].clone();
        merge(object, patch);
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        if object["spec"] != before {
            object["metadata"]["generation"] =
                (object["metadata"]["generation"].as_u64().unwrap_or(0) + 1).into();
            object["metadata"]["managedFields"] =
                json!([{ "manager": manager, "fieldsV1": { "f:spec": { "f:rules": {} } } }]);
            self.earlier_rules =
                before.get("rules").map(|rules| (rules.clone(), now)).or(self.earlier_rules.take());
        }
        if part == Part::Deployment {
            let image = text(&object["spec"]["template"]["spec"]["containers"][0]["image"]);
            let mut canary = self.canary.take().unwrap_or_else(Deployment::new);
            canary.set(&image["web:".len()..], crate::COMPONENT, now);
            self.canary = (object["spec"]["replicas"] != 0).then_some(canary);
        }
    }

    pub(super) fn change(&mut self, change: &PartChange, now: Timestamp) {
        match change {
            PartChange::Create(part, manifest) => {
                let name = text(&manifest["metadata"]["name"]);
                let metadata =
                    json!({ "metadata": { "namespace": "shop", "uid": format!("{name}{}", self.version) } });
                assert!(self.objects.insert((*part, name.into()), metadata).is_none());
                self.patch(*part, name, manifest, crate::COMPONENT, now);
            }
            PartChange::Patch { part, name, patch } => self.patch(*part, name, patch, crate::COMPONENT, now),
            PartChange::Delete { part, name, .. } => self.delete(*part, name),
        }
    }
}

impl Cluster {
    pub(super) fn part(&self, part: Part, name: &str, now: Timestamp) -> Option<Value> {
        if let Some(deployment) = self.deployments.get(name).filter(|_| part == Part::Deployment) {
            return Some(deployment.manifest(name, &self.ring, now));
        }
        let gateway = &self.gateway;
        let mut object = gateway.objects.get(&(part, name.into()))?.clone();
        let generation = object["metadata"]["generation"].clone();
        object["status"] = if part == Part::HttpRoute {
            let is_accepted = !gateway.rejects_weights || gateway.weight() == 0;
            let accepted = json!({
                "type": "Accepted", "status": if is_accepted { "True" } else { "False" }, "reason": "UnsupportedValue",
                "observedGeneration": gateway.stalled_at.map_or(generation, Value::from),
            });
            json!({ "parents": [{ "parentRef": { "name": "gateway" }, "conditions": [accepted] }] })
        } else {
            let mut status = gateway
                .canary
                .as_ref()
                .map_or(json!({}), |pod| pod.manifest(name, &self.ring, now)["status"].take());
            status["observedGeneration"] = generation;
            status
        };
        Some(object)
    }

    /// The ready Pods of a Service.
    pub(super) fn endpoints(&self, service: &str, now: Timestamp) -> Vec<String> {
        let Some(service) = self.gateway.objects.get(&(Part::Service, service.into())) else {
            return Vec::new();
        };
        let selector = &service["spec"]["selector"];
        let web = &self.deployments["web"];
        let has_web = selector["fairlead.dev/canary"].is_null()
            && selector["pod-template-hash"].as_str().is_none_or(|hash| hash == web.revision.to_string());
        let canary = self.gateway.canary.as_ref().filter(|_| selector["pod-template-hash"].is_null());
        let pods = [("web", has_web.then_some(web)), (CANARY, canary)].into_iter();
        let ready =
            pods.filter_map(|(name, pod)| Some((name, pod.filter(|pod| pod.is_ready(&self.ring, now))?)));
        ready.map(|(name, pod)| format!("{name}-{}", pod.revision)).collect()
    }

    /// Whether a request may now go to a temporary Service that has no Pod for it.
    pub(super) fn drops_requests(&self, now: Timestamp) -> bool {
        let gateway = &self.gateway;
        let earlier =
            gateway.earlier_rules.as_ref().filter(|(_, at)| now.as_second() - at.as_second() <= LAG);
        let rules = [&gateway.route()["spec"]["rules"]].into_iter().chain(earlier.map(|(rules, _)| rules));
        let mut names =
            rules.flat_map(|rules| items(&rules[0]["backendRefs"])).map(|backend| text(&backend["name"]));
        names.any(|name| [CANARY, STABLE].contains(&name) && self.endpoints(name, now).is_empty())
    }

    /// Counts one second of the canary at its present weight.
    pub(super) fn count_served(&mut self) {
        let weight = self.gateway.weight();
        if let Some(canary) = &self.gateway.canary {
            *self.gateway.served.entry((canary.value.clone(), weight)).or_default() += 1;
        }
    }
}
