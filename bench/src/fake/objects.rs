//! The Deployment, ReplicaSets and Pods that a fake member serves for an application. No I/O.

use serde_json::{Map, Value, json};

/// A Deployment with one replica.
#[derive(Clone)]
pub struct App {
    pub namespace: String,
    pub name: String,
    /// The resourceVersion of all its objects.
    pub version: u64,
    pub generation: u64,
    pub image: String,
    pub annotations: Map<String, Value>,
    /// The image of the earlier Pod, while the new one is starting.
    pub previous_image: Option<String>,
    pub is_crashing: bool,
}

const LONG_AGO: &str = "2020-01-01T00:00:00Z";

impl App {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            version: 1,
            generation: 1,
            image: "web:0".to_owned(),
            annotations: Map::new(),
            previous_image: None,
            is_crashing: false,
        }
    }

    /// Each object's name is its UID too.
    fn metadata(&self, name: &str, owner: Option<(&str, &str)>) -> Value {
        let owners = owner.map(|(kind, name)| {
            json!([{ "apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true }])
        });
        let containers =
            json!({ r#"k:{"name":"web"}"#: { ".": {}, "f:image": {}, "f:name": {}, "f:resources": {} } });
        let fields = json!({ "f:spec": { "f:template": { "f:spec": { "f:containers": containers } } } });
        let manager = if self.generation == 1 { "kubectl" } else { "fairlead-fleet" };
        json!({
            "name": name, "namespace": self.namespace, "uid": name, "resourceVersion": self.version.to_string(),
            "creationTimestamp": LONG_AGO, "labels": { "app": self.name }, "ownerReferences": owners,
            "managedFields": [{ "manager": manager, "operation": "Update", "time": LONG_AGO, "fieldsType": "FieldsV1", "fieldsV1": fields }],
        })
    }

    fn pod_spec(image: &str) -> Value {
        json!({
            "containers": [{ "name": "web", "image": image, "resources": {}, "imagePullPolicy": "IfNotPresent" }],
            "restartPolicy": "Always", "dnsPolicy": "ClusterFirst", "terminationGracePeriodSeconds": 30,
        })
    }

    fn spec(&self, image: &str) -> Value {
        let labels = json!({ "app": self.name });
        let template = json!({ "metadata": { "labels": labels }, "spec": Self::pod_spec(image) });
        json!({ "replicas": 1, "selector": { "matchLabels": labels }, "template": template })
    }

    pub fn deployment(&self) -> Value {
        let mut metadata = self.metadata(&self.name, None);
        metadata["generation"] = self.generation.into();
        metadata["annotations"] = self.annotations.clone().into();
        let ready = u8::from(!self.is_crashing);
        let reason =
            if self.previous_image.is_some() { "ReplicaSetUpdated" } else { "NewReplicaSetAvailable" };
        let status = json!({
            "observedGeneration": self.generation, "replicas": self.revisions().count(), "updatedReplicas": 1,
            "readyReplicas": ready, "availableReplicas": ready,
            "conditions": [{ "type": "Available", "status": "True" }, { "type": "Progressing", "status": "True", "reason": reason }],
        });
        json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": self.spec(&self.image), "status": status })
    }

    /// The generations that have a Pod, with their images.
    fn revisions(&self) -> impl Iterator<Item = (u64, &String)> {
        let earlier = self.previous_image.as_ref().map(|image| (self.generation - 1, image));
        earlier.into_iter().chain([(self.generation, &self.image)])
    }

    pub fn replica_sets(&self) -> Vec<Value> {
        let set = |(generation, image): (u64, &String)| {
            let mut metadata =
                self.metadata(&format!("{}-{generation}", self.name), Some(("Deployment", &self.name)));
            metadata["annotations"] = json!({ "deployment.kubernetes.io/revision": generation.to_string() });
            json!({ "metadata": metadata, "spec": self.spec(image), "status": { "replicas": 1 } })
        };
        self.revisions().map(set).collect()
    }

    pub fn pods(&self) -> Vec<Value> {
        let pod = |(generation, image): (u64, &String)| {
            let is_new = generation == self.generation;
            let is_crashing = is_new && self.is_crashing;
            let is_starting = is_new && self.previous_image.is_some();
            let is_ready = !is_crashing && !is_starting;
            let mut container = json!({
                "name": "web", "image": image, "imageID": "", "ready": is_ready, "restartCount": 0, "state": { "running": {} },
            });
            if is_crashing {
                container["restartCount"] = 3.into();
                container["state"] = json!({ "waiting": { "reason": "CrashLoopBackOff" } });
                container["lastState"] = json!({ "terminated": { "exitCode": 1, "reason": "Error" } });
            }
            let ready = json!({ "type": "Ready", "status": if is_ready { "True" } else { "False" } });
            let set = format!("{}-{generation}", self.name);
            json!({
                "metadata": self.metadata(&format!("{set}-pod"), Some(("ReplicaSet", &set))), "spec": Self::pod_spec(image),
                "status": { "phase": "Running", "conditions": [ready], "containerStatuses": [container] },
            })
        };
        self.revisions().map(pod).collect()
    }

    /// Its objects of one resource.
    pub fn objects(&self, resource: &str) -> Vec<Value> {
        match resource {
            "deployments" => vec![self.deployment()],
            "replicasets" => self.replica_sets(),
            "pods" => self.pods(),
            _ => Vec::new(),
        }
    }
}
