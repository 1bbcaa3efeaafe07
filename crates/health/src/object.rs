//! An object that is judged by its own status alone.

use std::time::Duration;

use fairlead_api::fleet::{FaultKind, KnownFault};
use fairlead_evaluate::kstatus;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use crate::{Health, Policy, State, baseline::Baseline, between};

/// With the value `exists`, an object whose kind has a status is healthy without one.
const HEALTH_ANNOTATION: &str = "fairlead.dev/health";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Condition {
    pub(crate) r#type: String,
    pub(crate) status: String,
    pub(crate) reason: String,
    pub(crate) message: String,
    pub(crate) observed_generation: Option<i64>,
    pub(crate) last_transition_time: Option<Timestamp>,
}

/// How a [`KnownFault`] names its object.
pub(crate) fn object_id(kind: &str, namespace: &str, name: &str) -> String {
    format!("{kind}/{namespace}/{name}")
}

/// One observation of an object that is neither a workload nor one of Flux's.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    id: String,
    status: Result<kstatus::Verdict, kstatus::InvalidStatus>,
    /// When the object was created, or a condition last changed.
    changed_at: Option<Timestamp>,
    lacks_status: bool,
    needs_status: bool,
}

impl Object {
    /// Judges an object's status. The object must have its `apiVersion` and `kind`.
    pub fn new(object: &Value) -> Self {
        let metadata = ObjectMeta::deserialize(&object["metadata"]).unwrap_or_default();
        let conditions = Vec::<Condition>::deserialize(&object["status"]["conditions"]).unwrap_or_default();
        let transitions = conditions.iter().filter_map(|condition| condition.last_transition_time);
        let annotation = metadata.annotations.as_ref().and_then(|all| all.get(HEALTH_ANNOTATION));
        // This is the default in the schemas of Flux's kinds, so no controller has written it.
        let is_default_status = object["status"] == serde_json::json!({ "observedGeneration": -1 });
        let is_oci_chart_repository = object["kind"] == "HelmRepository" && object["spec"]["type"] == "oci";
        let status = match is_oci_chart_repository && is_default_status {
            true => kstatus::judge(&Value::Null),
            false => kstatus::judge(object),
        };
        Self {
            id: object_id(
                object["kind"].as_str().unwrap_or_default(),
                metadata.namespace.as_deref().unwrap_or_default(),
                metadata.name.as_deref().unwrap_or_default(),
            ),
            status,
            changed_at: transitions.chain(metadata.creation_timestamp.as_ref().map(|time| time.0)).max(),
            lacks_status: object["status"].as_object().is_none_or(|status| status.is_empty())
                && annotation.is_none_or(|value| value != "exists")
                // Flux empties the status of such a repository on purpose.
                && !is_oci_chart_repository,
            needs_status: false,
        }
    }

    /// Makes the lack of a status count as missing evidence, for a kind whose controller writes one.
    #[must_use]
    pub fn needing_status(self) -> Self {
        Self { needs_status: true, ..self }
    }

    /// The kstatus verdict, unless the status is invalid.
    pub fn status(&self) -> Option<&kstatus::Verdict> {
        self.status.as_ref().ok()
    }

    pub(crate) fn fault(&self, timeout: Duration, now: Timestamp) -> Option<KnownFault> {
        match self.status()?.state(now) {
            kstatus::State::Failed => Some(self.known_fault(FaultKind::Failed)),
            kstatus::State::InProgress if between(self.changed_at?, now) > timeout => {
                Some(self.known_fault(FaultKind::NotReady))
            }
            _ => None,
        }
    }

    fn known_fault(&self, kind: FaultKind) -> KnownFault {
        KnownFault { object: self.id.clone(), kind, ..KnownFault::default() }
    }

    pub(crate) fn health(&self, policy: &Policy, now: Timestamp) -> Health {
        let status = match &self.status {
            Ok(status) => status,
            Err(error) => return Health::new(State::Unknown, format!("status error: {error}")),
        };
        if self.needs_status && self.lacks_status {
            let message =
                format!("it has no status yet; if it never gets one, annotate it {HEALTH_ANNOTATION}=exists");
            return Health::new(State::Unknown, message);
        }
        let is_known = |kind| Baseline::new(policy, &self.id).includes(&self.known_fault(kind));
        let state = match status.state(now) {
            kstatus::State::Current => return Health::HEALTHY,
            kstatus::State::Terminating => return Health::new(State::Progressing, "terminating"),
            kstatus::State::Failed if is_known(FaultKind::Failed) => State::FailingAsBefore,
            kstatus::State::Failed => State::Failed,
            kstatus::State::InProgress if is_known(FaultKind::NotReady) => State::Unknown,
            kstatus::State::InProgress => State::Progressing,
        };
        Health::new(state, status.message())
    }
}
