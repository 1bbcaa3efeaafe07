//! A test's namespace, with methods to write its objects and to wait for them.

use fairlead_testkit::{ControlPlane, eventually, eventually_within};
use jiff::Timestamp;
use kube::{
    Api, Client,
    api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};

use super::kinds::{StatusSubresource, resource, schemaless_crd};

/// How long a wait lasts before it fails the test. It is long because many tests and their servers share two cores.
pub const WAIT_LIMIT: std::time::Duration = std::time::Duration::from_secs(180);

/// A namespace in a control plane. Its methods name objects as `Kind/name`, and also take cluster-scoped kinds.
pub struct TestNamespace<'a> {
    pub plane: &'a ControlPlane,
    pub name: String,
    client: Client,
}

impl<'a> TestNamespace<'a> {
    /// Creates a namespace in the control plane that most tests share.
    pub async fn on_shared_plane() -> TestNamespace<'static> {
        TestNamespace::on(&super::shared_plane().await.0).await
    }

    /// Creates a namespace with a generated name.
    pub async fn on(plane: &'a ControlPlane) -> Self {
        Self::named(plane, plane.namespace("test").await.unwrap())
    }

    /// Refers to a namespace without creating it.
    pub fn named(plane: &'a ControlPlane, name: String) -> Self {
        Self { plane, name, client: plane.client().unwrap() }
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

    /// Installs a CRD that accepts any fields in this namespace's cluster, and waits until it is established.
    pub async fn install_crd(&self, kind: &str, status: StatusSubresource) {
        let mut crd = json!(schemaless_crd(kind));
        crd["spec"]["versions"][0]["subresources"] = match status {
            StatusSubresource::Enabled => json!({ "status": {} }),
            StatusSubresource::Disabled => json!({}),
        };
        self.plane.apply("", &crd.to_string()).await.unwrap();
        let name = crd["metadata"]["name"].as_str().unwrap();
        self.wait_for_condition(
            &format!("CustomResourceDefinition/{name}"),
            "Established",
            "True InitialNamesAccepted",
        )
        .await;
    }

    /// Deletes all objects of these kinds on a thread of its own, since a test's async runtime ends with the test.
    pub fn delete_in_background(&self, kinds: &'static [&str]) {
        let config = self.plane.config().unwrap();
        let namespace = self.name.clone();
        let delete = async move {
            let client = Client::try_from(config).unwrap();
            for kind in kinds {
                let api = Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &resource(kind));
                // This fails if the test had a control plane of its own, which has stopped by now.
                _ = api.delete_collection(&DeleteParams::default(), &ListParams::default()).await;
            }
        };
        std::thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(delete)
        });
    }

    /// The object, or null if it does not exist. For a kind without a name, the list of its objects.
    pub async fn get(&self, object: &str) -> Value {
        match self.api(object) {
            (api, "") => json!(api.list(&ListParams::default()).await.unwrap().items),
            (api, name) => json!(api.get_opt(name).await.unwrap()),
        }
    }

    /// Waits until `holds` is true of the object, and returns the object. `what` is for the failure's message.
    pub async fn wait_until(&self, object: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually_within(WAIT_LIMIT, &format!("{object} to have {what}"), async || {
            let found = self.get(object).await;
            if holds(&found) { Ok(found) } else { Err(without_managed_fields(found)) }
        })
        .await
    }

    pub async fn wait_until_gone(&self, object: &str) {
        self.wait_until(object, "gone", Value::is_null).await;
    }

    /// Waits until the value at `pointer` [`contains`] everything in `expected`, and returns the object.
    pub async fn wait_for(&self, object: &str, pointer: &str, expected: Value) -> Value {
        let holds = |found: &Value| contains(found.pointer(pointer).unwrap_or(&Value::Null), &expected);
        self.wait_until(object, &format!("{expected} at {pointer:?}"), holds).await
    }

    /// Waits for a condition's status and reason, such as `False RolloutFailed`, and returns its message.
    pub async fn wait_for_condition(&self, object: &str, type_: &str, expected: &str) -> String {
        let (status, reason) = expected.split_once(' ').unwrap();
        let find = |found: &Value| {
            let mut conditions = found["status"]["conditions"].as_array()?.iter();
            let condition =
                conditions.find(|c| c["type"] == type_ && c["status"] == status && c["reason"] == reason)?;
            condition["message"].as_str().map(str::to_owned)
        };
        let found =
            self.wait_until(object, &format!("{type_} {expected}"), |found| find(found).is_some()).await;
        find(&found).unwrap()
    }

    /// Waits for an Event with this reason whose message contains `text`, and returns it.
    pub async fn wait_for_event(&self, reason: &str, text: &str) -> Value {
        let find = |events: &Value| {
            let mut events = events.as_array().unwrap().iter();
            events
                .find(|event| event["reason"] == reason && event["message"].as_str().unwrap().contains(text))
                .cloned()
        };
        let events =
            self.wait_until("Event", &format!("{reason}: {text}"), |events| find(events).is_some()).await;
        find(&events).unwrap()
    }
}

pub fn now() -> String {
    format!("{:.0}", Timestamp::now())
}

pub fn time(value: &Value) -> Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

/// Whether `found` matches `expected`. An object may have more fields, but a list must have the same length.
/// A missing field matches `null`, and anything matches `{}`.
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
