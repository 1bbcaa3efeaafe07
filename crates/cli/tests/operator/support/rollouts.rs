//! The Rollout `web` and the objects around it. No Flux controller runs, so these helpers write Flux's status.

use serde_json::{Value, json};

use super::{TestNamespace, now};

/// The pointer to a Rollout's current history entry.
pub const CURRENT_ENTRY: &str = "/status/history/0";

impl TestNamespace<'_> {
    /// Creates the Rollout `web` with `spec`, and its ImagePolicy.
    pub async fn create_rollout(&self, spec: Value) {
        self.create_image_policy().await;
        self.create_named_rollout("web", spec).await;
    }

    pub async fn create_image_policy(&self) {
        let spec = json!({ "imageRepositoryRef": { "name": "web" }, "policy": { "alphabetical": {} } });
        self.create("ImagePolicy/web", json!({ "spec": spec })).await;
    }

    /// Creates a Rollout that takes its releases from the ImagePolicy `web`.
    pub async fn create_named_rollout(&self, name: &str, mut spec: Value) {
        spec["releasesImagePolicy"] = json!({ "name": "web" });
        self.create(
            &format!("Rollout/{name}"),
            json!({ "metadata": { "labels": { "test": self.name } }, "spec": spec }),
        )
        .await;
    }

    /// Makes `tag` the latest tag of the ImagePolicy `web`.
    pub async fn publish(&self, tag: &str) {
        let image =
            self.get("ImageRepository/web").await["spec"]["image"].as_str().unwrap_or("web").to_owned();
        self.set_status("ImagePolicy/web", json!({ "latestRef": { "name": image, "tag": tag } })).await;
    }

    /// Waits until `web`'s current entry has this tag and bake status, and returns the Rollout.
    pub async fn wait_for_bake_status(&self, tag: &str, bake: &str) -> Value {
        self.wait_for("Rollout/web", CURRENT_ENTRY, json!({ "version": { "tag": tag }, "bakeStatus": bake }))
            .await
    }

    /// Publishes a tag, and checks that `web` sees it and does not start to deploy it.
    pub async fn publish_and_expect_hold(&self, tag: &str) {
        self.publish(tag).await;
        self.wait_for("Rollout/web", "/status/releaseCandidates/0/tag", json!(tag)).await;
        // Reconciles do not overlap, so once a later edit has been observed, the one that saw the tag has finished.
        let limit = self.get("Rollout/web").await["spec"]["versionHistoryLimit"].as_i64().unwrap();
        self.patch("Rollout/web", json!({ "spec": { "versionHistoryLimit": limit + 1 } })).await;
        let has_observed_edit = |found: &Value| {
            let mut conditions = found["status"]["conditions"].as_array().unwrap().iter();
            conditions.any(|condition| condition["observedGeneration"] == found["metadata"]["generation"])
        };
        let rollout = self.wait_until("Rollout/web", "answered an edit", has_observed_edit).await;
        assert_eq!(rollout["status"]["releaseCandidates"][0]["tag"], tag);
        assert_eq!(rollout["metadata"]["annotations"].get("fairlead.dev/deployment"), None);
        assert!(!rollout["status"]["conditions"].to_string().contains("Reconciling"));
    }

    /// Sets the annotation `rollout.kuberik.com/KEY` on the Rollout `web`.
    pub async fn annotate_rollout(&self, key: &str, value: &str) {
        self.patch(
            "Rollout/web",
            json!({ "metadata": { "annotations": { format!("rollout.kuberik.com/{key}"): value } } }),
        )
        .await;
    }

    /// Creates an OCIRepository that is a target of the Rollout `web`.
    pub async fn create_oci_repository(&self, name: &str) {
        let metadata = json!({ "annotations": { "rollout.kuberik.com/rollout": "web" } });
        let spec = json!({ "interval": "1m", "url": "oci://registry.example/web" });
        self.create(&format!("OCIRepository/{name}"), json!({ "metadata": metadata, "spec": spec })).await;
    }

    /// Creates the Kustomization `web`, with variables and the Rollouts that set them.
    pub async fn create_kustomization(&self, variables: &[(&str, &str)]) {
        let annotation = |(name, rollout): &(&str, &str)| {
            (format!("rollout.kuberik.com/substitute.{name}.from"), json!(rollout))
        };
        let annotations: serde_json::Map<_, _> = variables.iter().map(annotation).collect();
        let spec = json!({
            "interval": "1m", "prune": true, "sourceRef": { "kind": "OCIRepository", "name": "web" },
            "postBuild": { "substitute": { "OTHER": "kept" } },
        });
        self.create("Kustomization/web", json!({ "metadata": { "annotations": annotations }, "spec": spec }))
            .await;
    }

    /// Sets `status`, and marks the object ready at its present generation, as Flux would.
    pub async fn mark_ready(&self, object: &str, mut status: Value) {
        status["observedGeneration"] = self.get(object).await["metadata"]["generation"].clone();
        status["conditions"] = json!([{ "type": "Ready", "status": "True", "reason": "Done", "message": "", "lastTransitionTime": now() }]);
        self.set_status(object, status).await;
    }

    /// Marks the Kustomization `web` applied, with an inventory of `<name>_<group>_<Kind>` in this namespace.
    pub async fn mark_applied(&self, revision: &str, objects: &[&str]) {
        let entries: Vec<_> =
            objects.iter().map(|id| json!({ "id": format!("{}_{id}", self.name), "v": "v1" })).collect();
        self.mark_ready(
            "Kustomization/web",
            json!({ "lastAppliedRevision": revision, "lastAttemptedRevision": revision, "inventory": { "entries": entries } }),
        )
        .await;
    }

    /// Creates the HealthCheck `web` for the Kustomization `web`. Its requeue interval is an hour, so within
    /// a test only a watch can trigger it.
    pub async fn create_kustomization_check(&self) {
        let annotations = json!({ "healthcheck.kuberik.com/kustomization": "web", "healthcheck.kuberik.com/requeue-interval": "1h" });
        let metadata = json!({ "annotations": annotations });
        self.create("HealthCheck/web", json!({ "metadata": metadata, "spec": { "class": "kustomization" } }))
            .await;
    }

    /// Waits until the HealthCheck `web` has been reset, and then reports `health`, as its controller would.
    pub async fn report_after_reset(&self, health: &str) {
        self.wait_for(
            "HealthCheck/web",
            "/status/message",
            json!("Health check reset due to new deployment"),
        )
        .await;
        self.report_health(health, "said").await;
    }

    /// Sets the status of the HealthCheck `web`.
    pub async fn report_health(&self, health: &str, message: &str) {
        let mut status = json!({ "status": health, "message": message, "lastChangeTime": now() });
        if health == "Unhealthy" {
            status["lastErrorTime"] = now().into();
        }
        self.set_status("HealthCheck/web", status).await;
    }
}

/// Makes a Rollout's spec select every HealthCheck in its namespace.
pub fn selecting_all_checks(mut spec: Value) -> Value {
    spec["healthCheckSelector"] = json!({ "selector": {} });
    spec
}
