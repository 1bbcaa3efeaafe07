use serde_json::{Value, json};

use super::TestNamespace;

/// A pod template whose container takes its environment from these objects.
pub fn pod_template(objects: &[&str]) -> Value {
    let from = objects.iter().map(|object| match object.split_once('/').unwrap() {
        ("Secret", name) => json!({ "secretRef": { "name": name } }),
        (_, name) => json!({ "configMapRef": { "name": name } }),
    });
    json!({ "spec": { "containers": [{ "name": "app", "image": "app", "envFrom": Vec::from_iter(from) }] } })
}

impl TestNamespace<'_> {
    /// Creates or changes a ConfigMap or Secret with one `key`.
    pub async fn set_config(&self, object: &str, value: &str) {
        let field = if object.starts_with("Secret/") { "stringData" } else { "data" };
        let data = json!({ field: { "key": value } });
        if self.get(object).await.is_null() {
            self.create(object, data).await
        } else {
            self.patch(object, data).await
        }
    }

    /// Gives this namespace's Deployments the rights of a controller that works in every namespace.
    pub async fn grant_cluster_wide_watch(&self) {
        let rule = json!({ "apiGroups": ["*"], "resources": ["*"], "verbs": ["watch"] });
        self.create(&format!("ClusterRole/{}", self.name), json!({ "rules": [rule] })).await;
        let subject = json!({ "kind": "ServiceAccount", "name": "default", "namespace": self.name });
        let binding =
            json!({ "roleRef": { "kind": "ClusterRole", "name": self.name }, "subjects": [subject] });
        self.create(&format!("ClusterRoleBinding/{}", self.name), binding).await;
    }

    /// Creates a Deployment, StatefulSet or DaemonSet that has no Pods, and takes its environment from `objects`.
    pub async fn deploy(&self, workload: &str, annotations: Value, objects: &[&str]) {
        let labels = json!({ "app": workload.replace('/', "-") });
        let mut template = pod_template(objects);
        template["metadata"] = json!({ "labels": labels });
        let spec = json!({ "replicas": 0, "selector": { "matchLabels": labels }, "template": template });
        self.create(workload, json!({ "metadata": { "annotations": annotations }, "spec": spec })).await;
    }
}
