//! Validating and mutating webhooks.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use k8s_openapi::api::{
    admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
    authentication::v1::UserInfo,
};
use kube::{
    Resource,
    core::{
        ApiResource, DynamicObject, Selector,
        admission::{AdmissionRequest, AdmissionResponse, Operation},
    },
};
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Address, mutation};
use crate::{Cluster, Failure, cache::raw::decode, names::is_dns_label};

/// The most that the API server waits for a webhook.
const MAX_TIMEOUT_SECONDS: u64 = 30;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum WebhookType {
    Validating,
    Mutating,
}

impl WebhookType {
    pub(super) const ALL: [Self; 2] = [Self::Mutating, Self::Validating];

    pub(super) fn configuration(self) -> ApiResource {
        match self {
            Self::Validating => ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
            Self::Mutating => ApiResource::erase::<MutatingWebhookConfiguration>(&()),
        }
    }
}

/// What the API server does with a request when the webhook cannot be reached, fails or panics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum FailurePolicy {
    /// The API server refuses the request.
    #[default]
    Fail,
    /// The API server goes on without the webhook.
    Ignore,
}

/// Why a request is not admitted. `?` turns any error into a failure of the webhook, to which the [`FailurePolicy`]
/// applies.
#[derive(Debug)]
pub struct Denial(Cause);

#[derive(Debug)]
enum Cause {
    Denied(String),
    Failed(Failure),
}

impl Denial {
    /// Refuses the request. The user sees the message.
    pub fn new(message: impl Into<String>) -> Self {
        Self(Cause::Denied(message.into()))
    }
}

impl<E: Into<Failure>> From<E> for Denial {
    fn from(error: E) -> Self {
        Self(Cause::Failed(error.into()))
    }
}

/// What a webhook knows of a request besides its object.
#[non_exhaustive]
pub struct Admission<K> {
    /// What the request does. For a deletion, the webhook gets the object that is being deleted.
    pub operation: Operation,
    /// For an update, the object as it is stored. This is also `None` if the stored object does not fit the type, so
    /// that an update can repair it.
    pub old_object: Option<K>,
    /// Who has made the request.
    pub user: UserInfo,
    /// Whether nothing will be stored.
    pub is_dry_run: bool,
    /// The manager's own cluster.
    pub cluster: Cluster,
    warnings: Arc<Mutex<Vec<String>>>,
}

impl<K> Admission<K> {
    /// Adds a warning for the user, whether or not the request is admitted.
    pub fn warn(&self, warning: impl Into<String>) {
        self.warnings.lock().push(warning.into());
    }
}

type Request = AdmissionRequest<DynamicObject>;
/// Returns the patch, if the object is admitted.
type Review = dyn Fn(&Request, Cluster, Arc<Mutex<Vec<String>>>) -> BoxFuture<'static, Result<json_patch::Patch, Denial>>
    + Send
    + Sync;

/// One function that the API server calls for the objects of one kind. By default the webhook is called for creations
/// and updates in every namespace, has 10 s, and [must answer](FailurePolicy::Fail).
///
/// A webhook for Leases, EndpointSlices or a group without a dot, such as `apps`, is not called in the namespace of its
/// own Service, because it could otherwise keep its own Pods from starting.
#[derive(Clone)]
#[must_use]
pub struct Webhook {
    pub(super) name: String,
    pub(super) webhook_type: WebhookType,
    resource: ApiResource,
    operations: Vec<Operation>,
    namespaces: Selector,
    objects: Selector,
    failure_policy: FailurePolicy,
    pub(super) timeout: Duration,
    review: Arc<Review>,
}

impl Webhook {
    /// Admits or refuses an object. `name` is a domain of three or more parts, such as `size.widgets.example.com`.
    pub fn validating<K, F, Fut>(name: &str, validate: F) -> Self
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + 'static,
        F: Fn(K, Admission<K>) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<(), Denial>> + Send + 'static,
    {
        Self::new::<K>(name, WebhookType::Validating, move |_, object, admission| {
            Ok(validate(object, admission).map(|verdict| verdict.map(|()| Default::default())).boxed())
        })
    }

    /// Returns the object as it is to be stored, or refuses it. `mutate` is called again if a later webhook changes the
    /// object, so it must be idempotent.
    pub fn mutating<K, F, Fut>(name: &str, mutate: F) -> Self
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Serialize + 'static,
        F: Fn(K, Admission<K>) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<K, Denial>> + Send + 'static,
    {
        Self::new::<K>(name, WebhookType::Mutating, move |sent, object, admission| {
            let before = serde_json::to_value(&object)?;
            let mutated = mutate(object, admission);
            Ok(async move { Ok(mutation::patch(&sent, &before, &serde_json::to_value(mutated.await?)?)) }
                .boxed())
        })
    }

    fn new<K: Resource<DynamicType = ()> + DeserializeOwned + 'static>(
        name: &str,
        webhook_type: WebhookType,
        call: impl Fn(
            Value,
            K,
            Admission<K>,
        ) -> Result<BoxFuture<'static, Result<json_patch::Patch, Denial>>, Denial>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        let start = move |request: &Request, cluster, warnings| {
            let sent = serde_json::to_value(request.object.as_ref().or(request.old_object.as_ref()))?;
            let invalid = |why| Denial::new(format!("it is not a valid {}: {why}", K::kind(&())));
            let object = decode(&serde_json::to_vec(&sent)?).map_err(invalid)?;
            let stored = request.old_object.as_ref().filter(|_| request.operation == Operation::Update);
            let admission = Admission {
                operation: request.operation.clone(),
                old_object: stored.and_then(|stored| decode(&serde_json::to_vec(stored).ok()?).ok()),
                user: request.user_info.clone(),
                is_dry_run: request.dry_run,
                cluster,
                warnings,
            };
            call(sent, object, admission)
        };
        Self {
            name: name.to_owned(),
            webhook_type,
            resource: ApiResource::erase::<K>(&()),
            operations: vec![Operation::Create, Operation::Update],
            namespaces: Selector::default(),
            objects: Selector::default(),
            failure_policy: FailurePolicy::default(),
            timeout: Duration::from_secs(10),
            review: Arc::new(move |request, cluster, warnings| {
                start(request, cluster, warnings).unwrap_or_else(|denial| async { Err(denial) }.boxed())
            }),
        }
    }

    /// Calls the webhook for these operations instead of creations and updates.
    pub fn operations(mut self, operations: impl IntoIterator<Item = Operation>) -> Self {
        self.operations = operations.into_iter().collect();
        self
    }

    /// Calls the webhook only in the namespaces whose labels match.
    pub fn in_namespaces(mut self, selector: impl Into<Selector>) -> Self {
        self.namespaces = selector.into();
        self
    }

    /// Calls the webhook only for the objects whose labels match, before or after the request.
    pub fn with_labels(mut self, selector: impl Into<Selector>) -> Self {
        self.objects = selector.into();
        self
    }

    /// Sets what happens when the webhook gives no answer.
    pub fn failure_policy(mut self, policy: FailurePolicy) -> Self {
        self.failure_policy = policy;
        self
    }

    /// How long the API server waits, in whole seconds from 1 to 30.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Duration::from_secs(timeout.as_secs().clamp(1, MAX_TIMEOUT_SECONDS));
        self
    }

    pub(super) fn path(&self) -> String {
        format!(
            "/{}/{}",
            if self.webhook_type == WebhookType::Mutating { "mutate" } else { "validate" },
            self.name
        )
    }

    pub(super) fn config_error(&self) -> Option<String> {
        let name = &self.name;
        let has = |operation| self.operations.contains(&operation);
        if name.split('.').count() < 3 || !name.split('.').all(is_dns_label) {
            Some(format!(
                "{name:?} is not a valid name for a webhook; write it like size.widgets.example.com"
            ))
        } else if self.operations.is_empty() || has(Operation::Connect) {
            Some(format!("the operations of {name} must be some of Create, Update and Delete"))
        } else if self.webhook_type == WebhookType::Mutating && has(Operation::Delete) {
            Some(format!("{name} has no object to mutate in a deletion; use a validating webhook"))
        } else {
            None
        }
    }

    pub(super) fn manifest(&self, address: &Address) -> Value {
        let ApiResource { group, version, plural, .. } = &self.resource;
        let is_needed_by_pods =
            !group.contains('.') || ["coordination.k8s.io", "discovery.k8s.io"].contains(&&**group);
        let mut namespaces = self.namespaces.clone();
        if let Some(own) = address.namespace().filter(|_| is_needed_by_pods) {
            namespaces.extend([kube::core::Expression::NotIn(
                "kubernetes.io/metadata.name".into(),
                [own.to_owned()].into(),
            )]);
        }
        let selector = k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector::from;
        let mut manifest = json!({
            "name": self.name,
            "clientConfig": address.client_config(&self.path()),
            "rules": [{ "apiGroups": [group], "apiVersions": [version], "resources": [plural], "operations": self.operations }],
            "namespaceSelector": selector(namespaces),
            "objectSelector": selector(self.objects.clone()),
            "failurePolicy": self.failure_policy,
            "timeoutSeconds": self.timeout.as_secs(),
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        });
        if self.webhook_type == WebhookType::Mutating {
            manifest["reinvocationPolicy"] = "IfNeeded".into();
        }
        manifest
    }

    pub(super) async fn answer(
        &self,
        request: Request,
        cluster: Cluster,
    ) -> Result<AdmissionResponse, Failure> {
        let warnings = Arc::<Mutex<Vec<String>>>::default();
        let mut response = AdmissionResponse::from(&request);
        match (self.review)(&request, cluster, warnings.clone()).await {
            Ok(patch) if patch.is_empty() => {}
            Ok(patch) => response = response.with_patch(patch)?,
            Err(Denial(Cause::Denied(message))) => {
                response = response.deny(message);
                response.result.code = http::StatusCode::FORBIDDEN.as_u16();
                response.result.reason = "Forbidden".into();
            }
            Err(Denial(Cause::Failed(failure))) => return Err(failure),
        }
        response.warnings = Some(std::mem::take(&mut *warnings.lock()));
        Ok(response)
    }
}
