//! Keeps an object out of a HealthCheckReport until it has been unhealthy for long enough. No I/O.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use fairlead_api::sveltos::{HealthStatus, ResourceStatus};
use fairlead_sveltos::ReportSpec;
use tokio::time::Instant;

/// An object's API version, kind, namespace and name.
type ObjectId = [Option<String>; 4];

/// The unhealthy objects of one source that are not reported yet.
pub(crate) struct Pending {
    delay: Duration,
    unhealthy_since: HashMap<ObjectId, Instant>,
}

fn unhealthy_object(status: &ResourceStatus) -> Option<ObjectId> {
    let object = &status.object_ref;
    let id = || [&object.api_version, &object.kind, &object.namespace, &object.name].map(Clone::clone);
    (status.health_status != HealthStatus::Healthy).then(id)
}

impl Pending {
    pub(crate) fn new(delay: Duration) -> Self {
        Self { delay, unhealthy_since: HashMap::new() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.unhealthy_since.is_empty()
    }

    /// How long until the first pending object is due to be reported.
    pub(crate) fn time_to_next(&self, now: Instant) -> Option<Duration> {
        self.unhealthy_since.values().min().map(|since| self.delay.saturating_sub(now - *since))
    }

    /// Removes from `wanted` the objects that have not been unhealthy for long enough. An object that `stored` already
    /// reports as unhealthy stays, so that a restart of the agent does not look like a recovery.
    pub(crate) fn hold_back<R: ReportSpec>(&mut self, wanted: &mut R, stored: Option<&R>, now: Instant) {
        if self.delay.is_zero() {
            return;
        }
        let reported: HashSet<ObjectId> =
            stored.into_iter().flat_map(R::statuses).filter_map(unhealthy_object).collect();
        let earlier = std::mem::take(&mut self.unhealthy_since);
        wanted.retain_statuses(|status| {
            let Some(object) = unhealthy_object(status).filter(|object| !reported.contains(object)) else {
                return true;
            };
            // The object stays pending until the stored report has it, in case this write fails.
            let since = earlier.get(&object).copied().unwrap_or(now);
            self.unhealthy_since.insert(object, since);
            now - since >= self.delay
        });
    }
}

#[cfg(test)]
mod tests {
    use fairlead_api::sveltos::HealthCheckReportSpec;
    use serde_json::json;

    use super::*;

    const DELAY: Duration = Duration::from_secs(20);

    fn report(health: &str) -> HealthCheckReportSpec {
        let status = json!({ "objectRef": { "name": "web" }, "healthStatus": health });
        let resource_statuses = vec![serde_json::from_value(status).unwrap()];
        HealthCheckReportSpec { resource_statuses, ..HealthCheckReportSpec::default() }
    }

    #[test]
    fn an_object_is_reported_once_it_has_been_unhealthy_in_any_way_without_a_break() {
        let start = Instant::now();
        let mut pending = Pending::new(DELAY);
        let mut is_reported = |seconds, health| {
            let mut wanted = report(health);
            pending.hold_back(&mut wanted, None, start + Duration::from_secs(seconds));
            !wanted.statuses().is_empty()
        };
        let verdicts =
            [(0, "Degraded"), (19, "Healthy"), (21, "Degraded"), (40, "Progressing"), (41, "Degraded")];
        assert_eq!(
            verdicts.map(|(seconds, health)| is_reported(seconds, health)),
            [false, true, false, false, true]
        );
    }

    #[test]
    fn an_object_that_was_reported_before_a_restart_stays_in() {
        let mut pending = Pending::new(DELAY);
        let mut wanted = report("Degraded");
        pending.hold_back(&mut wanted, Some(&report("Progressing")), Instant::now());
        assert_eq!(wanted, report("Degraded"));
        assert!(pending.is_empty());
    }
}
