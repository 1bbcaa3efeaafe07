//! Which checks a Rollout selects, searchable from either side.
//!
//! Both sides are filed in buckets named `NAMESPACE|LABEL=VALUE`, where `*` is any namespace and an empty
//! label is any label. A Rollout is in the one bucket that its selector implies, and a check in every
//! bucket that it fits, so neither has to scan the other kind.

use std::sync::{Arc, LazyLock};

use fairlead_api::kuberik::{Health, HealthCheck, HealthCheckStatus, Rollout};
use fairlead_evaluate::labels::{Labels, Selector};
use fairlead_runtime::{Index, Reader, View};
use fairlead_schedule::Labelled;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;

/// A Rollout's `healthCheckSelector`, validated.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Selection {
    namespace: String,
    checks: Option<Selector>,
    namespaces: Option<Selector>,
}

impl Selection {
    pub(crate) fn new(rollout: &Rollout) -> Result<Self, String> {
        let written = rollout.spec.health_check_selector.clone().unwrap_or_default();
        let check = |field: &str, selector: Option<LabelSelector>| {
            let invalid = |error| format!("spec.healthCheckSelector.{field} is invalid: {error}");
            selector.as_ref().map(Selector::new).transpose().map_err(invalid)
        };
        Ok(Self {
            namespace: rollout.namespace().unwrap_or_default(),
            checks: check("selector", written.selector)?,
            namespaces: check("namespaceSelector", written.namespace_selector)?,
        })
    }

    pub(crate) fn has_selector(&self) -> bool {
        self.checks.is_some()
    }

    pub(crate) fn needs_namespace_labels(&self) -> bool {
        self.namespaces.is_some()
    }

    /// Whether the Rollout selects a check with this namespace and these labels, provided that any
    /// `namespaceSelector` matches.
    pub(crate) fn may_select(&self, namespace: &str, labels: &Labels) -> bool {
        (self.namespaces.is_some() || namespace == self.namespace)
            && self.checks.as_ref().is_some_and(|checks| checks.matches(labels))
    }

    pub(crate) fn admits_namespace(&self, labels: &Labels) -> bool {
        self.namespaces.as_ref().is_none_or(|namespaces| namespaces.matches(labels))
    }

    /// A Rollout with no selector still resets the checks in its own namespace.
    pub(crate) fn covers_by_default(&self, namespace: &str) -> bool {
        self.checks.is_none() && namespace == self.namespace
    }

    pub(crate) fn bucket(&self) -> String {
        let namespace =
            if self.namespaces.is_some() && self.checks.is_some() { "*" } else { &self.namespace };
        bucket(namespace, self.checks.as_ref().and_then(Selector::required_label))
    }
}

fn bucket(namespace: &str, label: Option<(&str, &str)>) -> String {
    label.map_or_else(|| format!("{namespace}|"), |(key, value)| format!("{namespace}|{key}={value}"))
}

fn buckets(check: &Labelled) -> Vec<String> {
    let labels = check.labels.iter().map(|(key, value)| Some((key.as_str(), value.as_str())));
    labels.chain([None]).flat_map(|label| [bucket(&check.namespace, label), bucket("*", label)]).collect()
}

/// The parts of a HealthCheck that the Rollout controller reads.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Check {
    pub(crate) id: Labelled,
    pub(crate) status: HealthCheckStatus,
    /// Whether Fairlead itself writes this check's status.
    pub(crate) is_ours: bool,
}

impl Check {
    pub(crate) fn new(check: &HealthCheck) -> Self {
        Self {
            id: Labelled::from_object(check),
            status: check.status.clone().unwrap_or_default(),
            is_ours: super::kustomization::is_ours(check),
        }
    }

    pub(crate) fn is(&self, health: &Health) -> bool {
        self.status.status.as_ref() == Some(health)
    }

    pub(crate) fn changed_at(&self) -> Option<Timestamp> {
        self.status.last_change_time.as_ref().map(|time| time.0)
    }

    pub(crate) fn errored_at(&self) -> Option<Timestamp> {
        self.status.last_error_time.as_ref().map(|time| time.0)
    }

    pub(crate) fn message(&self) -> Option<&str> {
        self.status.message.as_deref().filter(|message| !message.is_empty())
    }
}

pub(crate) static CHECKS: LazyLock<View<Arc<Check>>> =
    LazyLock::new(|| View::<HealthCheck>::all().project(|check| Arc::new(Check::new(&check))));

pub(crate) static CHECKS_BY_BUCKET: Index<Arc<Check>> = Index::new(|check| buckets(&check.id));

/// The parts of a Rollout that decide which checks it selects, and when they are reset.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Coverage {
    pub(crate) rollout: Labelled,
    /// `None` if the selector is invalid.
    pub(crate) selection: Option<Selection>,
    /// When the current deployment began or was last retried. Older reports do not count. `None` until the first
    /// deployment.
    pub(crate) cutoff: Option<Timestamp>,
    pub(crate) baking: bool,
}

impl Coverage {
    pub(crate) fn new(rollout: &Rollout) -> Self {
        let current = rollout.status.as_ref().and_then(|status| status.history.first());
        Self {
            rollout: Labelled::from_object(rollout),
            selection: Selection::new(rollout).ok(),
            cutoff: current.map(|entry| entry.cutoff().0),
            baking: current.is_some_and(|entry| entry.is_baking()),
        }
    }
}

pub(crate) static COVERAGE: LazyLock<View<Arc<Coverage>>> =
    LazyLock::new(|| View::<Rollout>::all().project(|rollout| Arc::new(Coverage::new(&rollout))));

/// The value under which [`COVERAGE_BY_BUCKET`] also files every Rollout that has a `namespaceSelector`.
pub(crate) const BY_NAMESPACE_LABELS: &str = "*";

pub(crate) static COVERAGE_BY_BUCKET: Index<Arc<Coverage>> = Index::new(|coverage| {
    let Some(selection) = &coverage.selection else { return Vec::new() };
    let by_labels = selection.needs_namespace_labels().then(|| BY_NAMESPACE_LABELS.to_owned());
    by_labels.into_iter().chain([selection.bucket()]).collect()
});

/// The Rollouts that share a bucket with `check`. The caller must still match their selectors.
pub(crate) fn candidate_rollouts(check: &Labelled, rollouts: &Reader<Arc<Coverage>>) -> Vec<Arc<Coverage>> {
    buckets(check).iter().flat_map(|bucket| rollouts.lookup(&COVERAGE_BY_BUCKET, bucket).items).collect()
}
