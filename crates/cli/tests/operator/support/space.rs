use fairlead_testkit::{ControlPlane, eventually, eventually_within};
use jiff::Timestamp;
use kube::{
    Api, Client,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};

const SVELTOS: &str = "lib.projectsveltos.io";
/// Many tests share two cores with their servers. Only one that fails waits this long.
pub const WAIT_LIMIT: std::time::Duration = std::time::Duration::from_secs(180);
pub const CURRENT: &str = "/status/history/0";

/// A namespace of one test's own. Objects are named as `Kind/name`.
pub struct Space<'a> {
    pub plane: &'a ControlPlane,
    pub name: String,
    client: Client,
}

pub fn resource(kind: &str) -> ApiResource {
    let (group, version) = match kind {
        "ImagePolicy" | "ImageRepository" => ("image.toolkit.fluxcd.io", "v1"),
        "HelmRelease" => ("helm.toolkit.fluxcd.io", "v2"),
        "Application" => ("argoproj.io", "v1alpha1"),
        "ClusterProfile" => ("multicluster.x-k8s.io", "v1alpha1"),
        "ArgoRollout" => {
            return ApiResource::from_gvk(&GroupVersionKind::gvk("argoproj.io", "v1alpha1", "Rollout"));
        }
        "DeploymentConfig" => ("apps.openshift.io", "v1"),
        "SecretProviderClass" | "SecretProviderClassPodStatus" => ("secrets-store.csi.x-k8s.io", "v1"),
        "Database" => ("db.example", "v1"),
        "OCIRepository" | "HelmRepository" => ("source.toolkit.fluxcd.io", "v1"),
        "Kustomization" => ("kustomize.toolkit.fluxcd.io", "v1"),
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "ControllerRevision" => ("apps", "v1"),
        "FleetRollout" | "FleetRun" | "FleetRecord" | "FleetRecordPage" | "Notifier" => {
            ("fairlead.dev", "v1alpha1")
        }
        "Job" | "CronJob" => ("batch", "v1"),
        "HTTPRoute" | "GRPCRoute" | "BackendTLSPolicy" => ("gateway.networking.k8s.io", "v1"),
        "Ingress" => ("networking.k8s.io", "v1"),
        "Service" => ("", "v1"),
        "Lease" => ("coordination.k8s.io", "v1"),
        "Event" | "Namespace" | "Pod" | "Secret" | "ServiceAccount" | "ConfigMap" | "Node" => ("", "v1"),
        "Role" | "RoleBinding" | "ClusterRole" | "ClusterRoleBinding" => ("rbac.authorization.k8s.io", "v1"),
        "CustomResourceDefinition" => ("apiextensions.k8s.io", "v1"),
        // Both groups have a HealthCheck.
        "Check" => return ApiResource::from_gvk(&GroupVersionKind::gvk(SVELTOS, "v1beta1", "HealthCheck")),
        "Classifier" | "EventSource" | "Reloader" | "SveltosCluster" | "DebuggingConfiguration" => {
            (SVELTOS, "v1beta1")
        }
        report if report.ends_with("Report") => (SVELTOS, "v1beta1"),
        "HealthCheck" | "Rollout" | "RolloutGate" | "RolloutSchedule" | "ClusterRolloutSchedule" => {
            ("kuberik.com", "v1alpha1")
        }
        _ => panic!("add the group and version of {kind} to this function"),
    };
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

impl<'a> Space<'a> {
    pub async fn shared() -> Space<'static> {
        Space::on(&super::shared().await.0).await
    }

    pub async fn on(plane: &'a ControlPlane) -> Self {
        Self::named(plane, plane.namespace("test").await.unwrap())
    }

    pub fn named(plane: &'a ControlPlane, name: String) -> Self {
        Self { plane, name, client: plane.client().unwrap() }
    }

    /// Runs `fairlead` with these words, here and as an administrator.
    pub async fn fairlead(&self, words: &str) -> (i32, String) {
        let mut command = super::fairlead(&Vec::from_iter(words.split(' ')));
        command.env("KUBECONFIG", self.plane.kubeconfig()).args(["-n", &self.name]);
        tokio::task::spawn_blocking(move || super::finish(&mut command)).await.unwrap()
    }

    /// Runs it once, and checks its exit code and that it says all of `texts`.
    pub async fn says(&self, words: &str, code: i32, texts: &[&str]) -> String {
        let (found, output) = self.fairlead(words).await;
        assert!(
            found == code && texts.iter().all(|text| output.contains(text)),
            "{words} exits {found}:\n{output}"
        );
        output
    }

    /// Waits until `why` suggests a command to this effect, and runs that as it is printed.
    pub async fn lift(&self, effect: &str) {
        let command = eventually(effect, async || {
            let (_, output) = self.fairlead("why web").await;
            output
                .lines()
                .find_map(|line| Some(line.trim().strip_prefix(&format!("to {effect}: "))?.to_owned()))
                .ok_or(output)
        });
        let command = command.await;
        let kubectl = self.plane.kubectl().await.unwrap();
        let programs = [std::path::Path::new(env!("CARGO_BIN_EXE_fairlead")), kubectl.get_program().as_ref()];
        let path = std::env::join_paths(programs.map(|program| program.parent().unwrap())).unwrap();
        let mut shell = std::process::Command::new("/bin/sh");
        shell.args(["-c", &command]).env_clear().env("PATH", path).env("KUBECONFIG", self.plane.kubeconfig());
        let (code, output) = super::finish(shell.env("HOME", self.plane.kubeconfig().parent().unwrap()));
        assert_eq!(code, 0, "{command}: {output}");
    }

    fn api<'n>(&self, object: &'n str) -> (Api<DynamicObject>, &'n str) {
        let (kind, name) = object.split_once('/').unwrap_or((object, ""));
        match kind {
            "Namespace"
            | "Node"
            | "CustomResourceDefinition"
            | "ClusterRole"
            | "ClusterRoleBinding"
            | "ClusterRolloutSchedule"
            | "Classifier"
            | "Check"
            | "EventSource"
            | "Reloader"
            | "DebuggingConfiguration" => (Api::all_with(self.client.clone(), &resource(kind)), name),
            _ => (Api::namespaced_with(self.client.clone(), &self.name, &resource(kind)), name),
        }
    }

    pub async fn create(&self, object: &str, mut body: Value) {
        let (kind, name) = object.split_once('/').unwrap();
        body["apiVersion"] = resource(kind).api_version.into();
        body["kind"] = resource(kind).kind.into();
        body["metadata"]["name"] = name.into();
        self.api(object).0.create(&Default::default(), &serde_json::from_value(body).unwrap()).await.unwrap();
    }

    /// A merge patch, by the field manager `git`.
    pub async fn patch(&self, object: &str, patch: Value) {
        self.patch_as("git", object, patch).await;
    }

    pub async fn patch_as(&self, manager: &str, object: &str, patch: Value) {
        let (api, name) = self.api(object);
        let params = PatchParams { field_manager: Some(manager.into()), ..Default::default() };
        api.patch(name, &params, &Patch::Merge(patch)).await.unwrap();
    }

    /// Replaces the whole object, as `kubectl edit` would.
    pub async fn edit(&self, object: &str, edit: impl Fn(&mut Value)) {
        let (api, name) = self.api(object);
        let replace = async || {
            let mut stored = self.get(object).await;
            edit(&mut stored);
            api.replace(name, &Default::default(), &serde_json::from_value(stored).unwrap()).await
        };
        eventually("the edit", replace).await;
    }

    pub async fn set_status(&self, object: &str, status: Value) {
        let (api, name) = self.api(object);
        api.patch_status(name, &PatchParams::default(), &Patch::Merge(json!({ "status": status })))
            .await
            .unwrap();
    }

    pub async fn delete(&self, object: &str) {
        let (api, name) = self.api(object);
        api.delete(name, &DeleteParams::default()).await.unwrap();
    }

    /// Deletes all objects of these kinds on a thread of its own, since a test's async runtime ends with the test.
    pub fn delete_in_background(&self, kinds: &'static [&str]) {
        let config = self.plane.config().unwrap();
        let namespace = self.name.clone();
        let delete = async move {
            let client = Client::try_from(config).unwrap();
            for kind in kinds {
                let api = Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &resource(kind));
                // A control plane of the test's own is gone by now.
                _ = api.delete_collection(&DeleteParams::default(), &ListParams::default()).await;
            }
        };
        std::thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(delete)
        });
    }

    /// An object, or for a bare kind the list of them. Null if it does not exist.
    pub async fn get(&self, object: &str) -> Value {
        match self.api(object) {
            (api, "") => json!(api.list(&ListParams::default()).await.unwrap().items),
            (api, name) => json!(api.get_opt(name).await.unwrap()),
        }
    }

    /// Waits until `holds` is true of the object, and returns it.
    pub async fn until(&self, object: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually_within(WAIT_LIMIT, &format!("{object} to have {what}"), async || {
            let found = self.get(object).await;
            if holds(&found) { Ok(found) } else { Err(without_managed_fields(found)) }
        })
        .await
    }

    /// Waits until the value at `pointer` contains everything in `expected`, and returns the object.
    pub async fn expect(&self, object: &str, pointer: &str, expected: Value) -> Value {
        let holds = |found: &Value| contains(found.pointer(pointer).unwrap_or(&Value::Null), &expected);
        self.until(object, &format!("{expected} at {pointer:?}"), holds).await
    }

    /// Waits for a condition's status and reason, such as `False RolloutFailed`, and returns its message.
    pub async fn condition(&self, object: &str, type_: &str, expected: &str) -> String {
        let (status, reason) = expected.split_once(' ').unwrap();
        let find = |found: &Value| {
            let mut conditions = found["status"]["conditions"].as_array()?.iter();
            let condition =
                conditions.find(|c| c["type"] == type_ && c["status"] == status && c["reason"] == reason)?;
            condition["message"].as_str().map(str::to_owned)
        };
        find(&self.until(object, &format!("{type_} {expected}"), |found| find(found).is_some()).await)
            .unwrap()
    }

    /// Waits for an Event with this reason whose message contains `text`, and returns it.
    pub async fn event(&self, reason: &str, text: &str) -> Value {
        let find = |events: &Value| {
            let mut events = events.as_array().unwrap().iter();
            events
                .find(|event| event["reason"] == reason && event["message"].as_str().unwrap().contains(text))
                .cloned()
        };
        find(&self.until("Event", &format!("{reason}: {text}"), |events| find(events).is_some()).await)
            .unwrap()
    }

    /// Creates the Rollout `web` with `spec`, and its ImagePolicy.
    pub async fn rollout(&self, spec: Value) {
        self.policy().await;
        self.another_rollout("web", spec).await;
    }

    pub async fn policy(&self) {
        let spec = json!({ "imageRepositoryRef": { "name": "web" }, "policy": { "alphabetical": {} } });
        self.create("ImagePolicy/web", json!({ "spec": spec })).await;
    }

    pub async fn another_rollout(&self, name: &str, mut spec: Value) {
        spec["releasesImagePolicy"] = json!({ "name": "web" });
        self.create(
            &format!("Rollout/{name}"),
            json!({ "metadata": { "labels": { "test": self.name } }, "spec": spec }),
        )
        .await;
    }

    pub async fn publish(&self, tag: &str) {
        let image =
            self.get("ImageRepository/web").await["spec"]["image"].as_str().unwrap_or("web").to_owned();
        self.set_status("ImagePolicy/web", json!({ "latestRef": { "name": image, "tag": tag } })).await;
    }

    /// Waits until `web`'s current entry has this tag and bake status, and returns the Rollout.
    pub async fn reaches(&self, tag: &str, bake: &str) -> Value {
        self.expect("Rollout/web", CURRENT, json!({ "version": { "tag": tag }, "bakeStatus": bake })).await
    }

    /// Publishes a tag, and checks that `web` sees it and does not start to deploy it.
    pub async fn publish_and_expect_hold(&self, tag: &str) {
        self.publish(tag).await;
        self.expect("Rollout/web", "/status/releaseCandidates/0/tag", json!(tag)).await;
        // Passes do not overlap, so once a later edit is answered the pass that saw the tag has finished.
        let limit = self.get("Rollout/web").await["spec"]["versionHistoryLimit"].as_i64().unwrap();
        self.patch("Rollout/web", json!({ "spec": { "versionHistoryLimit": limit + 1 } })).await;
        let answered = |found: &Value| {
            let mut conditions = found["status"]["conditions"].as_array().unwrap().iter();
            conditions.any(|condition| condition["observedGeneration"] == found["metadata"]["generation"])
        };
        let rollout = self.until("Rollout/web", "answered an edit", answered).await;
        assert_eq!(rollout["status"]["releaseCandidates"][0]["tag"], tag);
        assert_eq!(rollout["metadata"]["annotations"].get("fairlead.dev/deployment"), None);
        assert!(!rollout["status"]["conditions"].to_string().contains("Reconciling"));
    }

    pub async fn annotate(&self, key: &str, value: &str) {
        self.patch(
            "Rollout/web",
            json!({ "metadata": { "annotations": { format!("rollout.kuberik.com/{key}"): value } } }),
        )
        .await;
    }

    pub async fn source(&self, name: &str) {
        let metadata = json!({ "annotations": { "rollout.kuberik.com/rollout": "web" } });
        let spec = json!({ "interval": "1m", "url": "oci://registry.example/web" });
        self.create(&format!("OCIRepository/{name}"), json!({ "metadata": metadata, "spec": spec })).await;
    }

    /// Creates the Kustomization `web`, with variables and the Rollouts that set them.
    pub async fn kustomization(&self, variables: &[(&str, &str)]) {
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

    /// Plays Flux: marks an object ready at its present generation, with more status besides.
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

    /// Creates the HealthCheck `web` for the Kustomization `web`. Only a watch can wake it within a test.
    pub async fn kustomization_check(&self) {
        let annotations = json!({ "healthcheck.kuberik.com/kustomization": "web", "healthcheck.kuberik.com/requeue-interval": "1h" });
        let metadata = json!({ "annotations": annotations });
        self.create("HealthCheck/web", json!({ "metadata": metadata, "spec": { "class": "kustomization" } }))
            .await;
    }

    /// Plays the owner of the HealthCheck `web`: waits for its reset, then reports.
    pub async fn report_after_reset(&self, health: &str) {
        self.expect("HealthCheck/web", "/status/message", json!("Health check reset due to new deployment"))
            .await;
        self.report(health, "said").await;
    }

    pub async fn report(&self, health: &str, message: &str) {
        let mut status = json!({ "status": health, "message": message, "lastChangeTime": now() });
        if health == "Unhealthy" {
            status["lastErrorTime"] = now().into();
        }
        self.set_status("HealthCheck/web", status).await;
    }
}

pub fn now() -> String {
    format!("{:.0}", Timestamp::now())
}

pub fn time(value: &Value) -> Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

pub fn selecting_all(mut spec: Value) -> Value {
    spec["healthCheckSelector"] = json!({ "selector": {} });
    spec
}

/// Objects may have more fields than `expected`, and lists must have as many items.
fn contains(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (_, Value::Object(fields)) => fields.iter().all(|(key, value)| contains(&found[key], value)),
        (Value::Array(found), Value::Array(items)) => {
            found.len() == items.len() && found.iter().zip(items).all(|(found, item)| contains(found, item))
        }
        _ => found == expected,
    }
}

fn without_managed_fields(value: Value) -> String {
    let mut objects = value.as_array().cloned().unwrap_or_else(|| vec![value]);
    objects
        .iter_mut()
        .filter(|object| object.is_object())
        .for_each(|object| object["metadata"]["managedFields"] = Value::Null);
    json!(objects).to_string()
}
