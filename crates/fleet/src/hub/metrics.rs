use std::collections::HashMap;

use fairlead_api::fleet::Phase;
use fairlead_runtime::{
    Key,
    prometheus_client::{
        metrics::{family::Family, gauge::Gauge},
        registry::Registry,
    },
};
use parking_lot::Mutex;

type Labels = [(&'static str, String); 4];

#[derive(Default)]
pub(crate) struct Metrics {
    phases: Family<Labels, Gauge>,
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
        metrics
    }

    /// A scrape puts the Pod's namespace in the label `namespace`, so the rollout's has another.
    pub(super) fn show(&self, rollout: &Key, phase: Phase, is_stalled: bool) {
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
        self.shown.lock().remove(rollout).map(|old| self.phases.remove(&old));
    }
}
