//! An object whose controller deploys workloads, such as a HelmRelease or an Argo CD Application.

use fairlead_api::fleet::{FaultKind, KnownFault};
use serde_json::Value;

use crate::{Item, Observed, Progress, object::object_id};

/// What such an object reports, in terms that are the same for every kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Deployer {
    /// Its kind.
    pub kind: String,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Identifies the spec that is being deployed. When it changes, the failures seen so far are forgotten.
    pub attempt: String,
    /// How far it has come with its present spec.
    pub progress: Progress,
    /// Whether it still waits for the health of an earlier spec, and applies nothing until that wait ends.
    pub awaits_earlier_release: bool,
    /// The objects that it lists as its own.
    pub items: Vec<Item>,
    /// How to find workloads that it does not list.
    pub search: Option<Search>,
}

/// Picks workloads in one namespace.
#[derive(Clone, Debug, PartialEq)]
pub enum Search {
    /// By their labels.
    Labels {
        /// The namespace.
        namespace: String,
        /// A label selector.
        selector: String,
    },
    /// Those of the deployer's namespace whose owner has this UID.
    Owner(String),
}

/// A deployer with its workloads.
#[derive(Clone, Debug)]
pub struct Deployed {
    /// The deployer, read before its workloads.
    pub deployer: Deployer,
    /// Its workloads.
    pub objects: Vec<(Item, Observed)>,
}

impl Deployer {
    /// One that has reported nothing. The object must have its `kind`.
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

    /// A failure that the controller retries, and that may therefore outlast a release. A stalled attempt is not one,
    /// because the next release starts a new attempt.
    pub(crate) fn fault(&self) -> Option<KnownFault> {
        let Progress::Failing(why) = &self.progress else { return None };
        let reason = why.split(':').next().map(|reason| reason.chars().take(63).collect());
        Some(KnownFault { object: self.id(), kind: FaultKind::Failed, reason, ..KnownFault::default() })
    }
}
