//! The gauges of each FleetRollout's phase and clusters.

use std::collections::HashMap;

use fairlead_api::fleet::{ClusterHealth, Phase};
use fairlead_runtime::{
    Key,
    prometheus_client::{
        metrics::{family::Family, gauge::Gauge},
        registry::Registry,
    },
};
use parking_lot::Mutex;

use crate::record::{Current, Record};

type Labels = [(&'static str, String); 4];
type ClusterLabels = [(&'static str, String); 3];
type IsIn = fn(Current<'_>) -> bool;

/// The values of the label `state`. A cluster may be in several.
const STATES: [(&str, IsIn); 5] = [
    ("followed", |_| true),
    ("drifted", |current| current.is_drifted()),
    ("behind", |current| current.is_behind()),
    ("unhealthy", |current| current.cluster.health == ClusterHealth::Unhealthy),
    ("unreachable", |current| current.cluster.health == ClusterHealth::Unreachable),
];

#[derive(Default)]
pub(crate) struct Metrics {
    phases: Family<Labels, Gauge>,
    clusters: Family<ClusterLabels, Gauge>,
    shown: Mutex<HashMap<Key, Labels>>,
}

impl Metrics {
    pub(crate) fn new(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        registry.register(
            "fairlead_fleet_phase",
            "1 for the phase that each FleetRollout is in",
            metrics.phases.clone(),
        );
        registry.register(
            "fairlead_fleet_clusters",
            "How many clusters of each FleetRollout are in each state",
            metrics.clusters.clone(),
        );
        metrics
    }

    pub(super) fn show_clusters(&self, rollout: &Key, record: &Record) {
        for (state, is_in) in STATES {
            let count = record.current().filter(|current| is_in(*current)).count();
            self.clusters.get_or_create(&cluster_labels(rollout, state)).set(count as i64);
        }
    }

    /// Prometheus puts the Pod's namespace in the label `namespace`, so the rollout's is in `rollout_namespace`.
    pub(super) fn show_phase(&self, rollout: &Key, phase: Phase, is_stalled: bool) {
        let labels = [
            ("rollout_namespace", rollout.namespace().unwrap_or_default().to_owned()),
            ("rollout", rollout.name().to_owned()),
            ("phase", phase.to_string()),
            ("stalled", is_stalled.to_string()),
        ];
        self.phases.get_or_create(&labels).set(1);
        if let Some(old) =
            self.shown.lock().insert(rollout.clone(), labels.clone()).filter(|old| *old != labels)
        {
            self.phases.remove(&old);
        }
    }

    pub(super) fn forget(&self, rollout: &Key) {
        if let Some(old) = self.shown.lock().remove(rollout) {
            self.phases.remove(&old);
        }
        for (state, _) in STATES {
            self.clusters.remove(&cluster_labels(rollout, state));
        }
    }
}

fn cluster_labels(rollout: &Key, state: &str) -> ClusterLabels {
    [
        ("rollout_namespace", rollout.namespace().unwrap_or_default().to_owned()),
        ("rollout", rollout.name().to_owned()),
        ("state", state.to_owned()),
    ]
}
