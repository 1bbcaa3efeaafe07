//! A deployer is an object whose controller deploys workloads, such as a HelmRelease or an Argo CD Application.

use fairlead_api::fleet::{FaultKind, KnownFault};
use serde_json::Value;

use crate::{Item, object::object_id};

/// A deployer's status, in terms that are the same for every kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Deployer {
    /// The deployer's kind.
    pub kind: String,
    /// The deployer's namespace.
    pub namespace: String,
    /// The deployer's name.
    pub name: String,
    /// Identifies the spec that is being deployed. When it changes, the failures seen so far are forgotten.
    pub attempt: String,
    /// How far the controller has got with the present spec.
    pub progress: Progress,
    /// Whether the controller still waits for an earlier spec to be healthy. It applies nothing until that wait ends.
    pub awaits_earlier_release: bool,
    /// The objects that the deployer lists as its own.
    pub items: Vec<Item>,
    /// How to find the workloads that the deployer does not list.
    pub search: Option<Search>,
}

/// How far a deployer's controller has got with the wanted spec and revision.
#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// The controller has applied them, and reports success.
    Done,
    /// The controller does not act, or cannot be judged, until a person does something.
    Blocked(String),
    /// The controller has not applied anything yet.
    Pending(String),
    /// The controller waits for another object to be ready before it begins.
    AwaitingDependency(String),
    /// The controller has applied everything, and waits for the objects to be healthy.
    CheckingHealth(String),
    /// The controller has failed, and will try again.
    Failing(String),
    /// The controller has failed, and will not try again.
    Stalled(String),
    /// The controller has failed in a way that says nothing about the release, such as when reapplying the same spec.
    AwaitingRetry(String),
}

/// Selects workloads in one namespace.
#[derive(Clone, Debug, PartialEq)]
pub enum Search {
    /// The workloads that match a label selector.
    Labels {
        /// The namespace.
        namespace: String,
        /// A label selector.
        selector: String,
    },
    /// The workloads in the deployer's namespace whose owner has this UID.
    Owner(String),
}

impl Deployer {
    /// A deployer that has reported nothing yet. The object must have its `kind`.
    pub fn new(object: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Self {
            kind: text(&object["kind"]),
            namespace: text(&object["metadata"]["namespace"]),
            name: text(&object["metadata"]["name"]),
            attempt: object["metadata"]["generation"].to_string(),
            progress: Progress::Pending("it has reported nothing".to_owned()),
            awaits_earlier_release: false,
            items: Vec::new(),
            search: None,
        }
    }

    pub(crate) fn id(&self) -> String {
        object_id(&self.kind, &self.namespace, &self.name)
    }

    /// A failure that the controller retries, and that may therefore outlast a release.
    /// A stalled attempt does not count, because the next release starts a new attempt.
    pub(crate) fn fault(&self) -> Option<KnownFault> {
        let Progress::Failing(why) = &self.progress else { return None };
        let reason = why.split(':').next().map(|reason| reason.chars().take(63).collect());
        Some(KnownFault { object: self.id(), kind: FaultKind::Failed, reason, ..KnownFault::default() })
    }
}
