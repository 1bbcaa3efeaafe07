//! The differences between the three kinds of source, and between their reports. No I/O.

use std::time::Duration;

use fairlead_api::sveltos::{
    Bytes, ClassifierReportSpec, ClassifierSpec, EventReportSpec, EventSourceSpec, HealthCheckReportSpec,
    HealthCheckSpec, MessagingCriteria, ReportedCluster, ResourceSelector, ResourceStatus, Spec,
    VersionConstraint,
};
use fairlead_evaluate::script::{Answer, Purpose};
use fairlead_runtime::Event;
use kube::{Resource, core::NamespaceResourceScope};
use regex::Regex;

/// Sveltos evaluates a HealthCheck about this often while one of its objects waits to be reported.
const EVALUATION_INTERVAL: Duration = Duration::from_secs(10);

/// The parts of a source's spec that its evaluation needs.
pub struct Query<'a> {
    pub(crate) purpose: Purpose,
    pub(crate) constraints: &'a [VersionConstraint],
    pub(crate) selectors: &'a [ResourceSelector],
    /// The field name and the text of the script that receives all selected objects. The text may be empty.
    pub(crate) script: (&'static str, &'a str),
    pub(crate) collects: bool,
}

/// The spec of a Classifier, HealthCheck or EventSource.
pub trait SourceKind: Spec {
    /// The spec of its reports.
    type Report: ReportSpec;
    /// The finalizer on a source that is served.
    const FINALIZER: &str;
    /// The finalizer on its reports, if they have one.
    const REPORT_FINALIZER: Option<&str>;
    /// The prefix of the label keys that name a report's cluster.
    const CLUSTER_LABEL_PREFIX: &str;

    /// The parts of the spec that an evaluation needs.
    fn query(&self) -> Query<'_>;

    /// Warnings about mistakes in the spec that do not prevent evaluation.
    fn spec_warnings(&self) -> Vec<Event> {
        Vec::new()
    }

    /// How long an object must have been unhealthy before it is reported.
    fn unhealthy_delay(&self) -> Duration {
        Duration::ZERO
    }

    /// The kind in lower case, as labels and keys spell it.
    fn lowercase_kind() -> String {
        Self::Definition::kind(&()).to_lowercase()
    }
}

/// The spec of a source's report.
pub trait ReportSpec: Spec<Definition: Resource<Scope = NamespaceResourceScope>> {
    /// Builds the report from the answer to the source's query.
    fn new(source: &str, answer: &Answer) -> Self;
    /// The source's name.
    fn source(&self) -> &str;
    /// The cluster that the report is about.
    fn cluster(&self) -> &ReportedCluster;
    /// Mutable access to the cluster that the report is about.
    fn cluster_mut(&mut self) -> &mut ReportedCluster;

    /// Removes the collected objects, and keeps their names.
    fn drop_bodies(&mut self) {}

    /// The health of its objects, if its kind holds any.
    fn statuses(&self) -> &[ResourceStatus] {
        &[]
    }

    /// Removes the statuses that `keep` refuses.
    fn retain_statuses(&mut self, _keep: impl FnMut(&ResourceStatus) -> bool) {}

    /// The CloudEvents that it holds.
    fn events(&self) -> &[Bytes] {
        &[]
    }

    /// Replaces its CloudEvents, if its kind holds any.
    fn set_events(&mut self, _: Vec<Bytes>) {}
}

impl SourceKind for ClassifierSpec {
    type Report = ClassifierReportSpec;
    const FINALIZER: &str = "classifierfinalizer.projectsveltos.io";
    const REPORT_FINALIZER: Option<&str> = None;
    const CLUSTER_LABEL_PREFIX: &str = "classifier.projectsveltos.io";

    fn query(&self) -> Query<'_> {
        let resources = self.deployed_resource_constraint.as_ref();
        Query {
            purpose: Purpose::Classify,
            constraints: &self.kubernetes_version_constraints,
            selectors: resources.map_or(&[], |resources| &resources.resource_selectors),
            script: ("aggregatedClassification", resources.map_or("", |r| &r.aggregated_classification)),
            collects: false,
        }
    }
}

impl SourceKind for HealthCheckSpec {
    type Report = HealthCheckReportSpec;
    const FINALIZER: &str = "healthcheck.finalizer.projectsveltos.io";
    const REPORT_FINALIZER: Option<&str> = Some("healthcheckreport.finalizer.projectsveltos.io");
    const CLUSTER_LABEL_PREFIX: &str = "healthcheckreport.projectsveltos.io";

    fn query(&self) -> Query<'_> {
        let selectors = &self.resource_selectors;
        let script = ("evaluateHealth", &*self.evaluate_health);
        Query {
            purpose: Purpose::Judge,
            constraints: &[],
            selectors,
            script,
            collects: self.collect_resources,
        }
    }

    fn unhealthy_delay(&self) -> Duration {
        let evaluations = self.flapping.as_ref().map_or(0, |flapping| flapping.consecutive_evaluations);
        EVALUATION_INTERVAL * u32::try_from(evaluations).unwrap_or_default().saturating_sub(1)
    }
}

impl SourceKind for EventSourceSpec {
    type Report = EventReportSpec;
    const FINALIZER: &str = "eventsource.finalizer.projectsveltos.io";
    const REPORT_FINALIZER: Option<&str> = Some("eventreport.finalizer.projectsveltos.io");
    const CLUSTER_LABEL_PREFIX: &str = "eventreport.projectsveltos.io";

    fn query(&self) -> Query<'_> {
        let selectors = &self.resource_selectors;
        let script = ("aggregatedSelection", &*self.aggregated_selection);
        Query {
            purpose: Purpose::Select,
            constraints: &[],
            selectors,
            script,
            collects: self.collect_resources,
        }
    }

    fn spec_warnings(&self) -> Vec<Event> {
        let message = |pattern| {
            format!("messagingMatchCriteria: {pattern:?} is no regular expression, and matches nothing")
        };
        invalid_patterns(&self.messaging_match_criteria)
            .map(|pattern| Event::warning("InvalidRule", message(pattern)))
            .collect()
    }
}

/// The patterns that match nothing because they are not valid.
fn invalid_patterns(criteria: &[MessagingCriteria]) -> impl Iterator<Item = &String> {
    let patterns = criteria
        .iter()
        .flat_map(|c| [&c.subject, &c.cloud_event_source, &c.cloud_event_type, &c.cloud_event_subject]);
    patterns.filter(|pattern| Regex::new(pattern).is_err())
}

/// Implements the accessors of a report, given the field that holds the source's name.
macro_rules! accessors {
    ($source:ident) => {
        fn source(&self) -> &str {
            &self.$source
        }

        fn cluster(&self) -> &ReportedCluster {
            &self.cluster
        }

        fn cluster_mut(&mut self) -> &mut ReportedCluster {
            &mut self.cluster
        }
    };
}

impl ReportSpec for ClassifierReportSpec {
    accessors!(classifier_name);

    fn new(source: &str, answer: &Answer) -> Self {
        Self {
            classifier_name: source.to_owned(),
            matches: *answer == Answer::Matches(true),
            ..Self::default()
        }
    }
}

impl ReportSpec for HealthCheckReportSpec {
    accessors!(health_check_name);

    fn new(source: &str, answer: &Answer) -> Self {
        let entries = if let Answer::Health(judgement) = answer { &judgement.entries[..] } else { &[] };
        let statuses = entries.iter().map(|(object, status, message)| ResourceStatus {
            object_ref: object.reference.clone(),
            health_status: *status,
            message: message.clone(),
            resource: object.json.clone().map(|json| Bytes(json.into())),
        });
        Self {
            health_check_name: source.to_owned(),
            resource_statuses: statuses.collect(),
            ..Self::default()
        }
    }

    fn drop_bodies(&mut self) {
        self.resource_statuses.iter_mut().for_each(|status| status.resource = None);
    }

    fn statuses(&self) -> &[ResourceStatus] {
        &self.resource_statuses
    }

    fn retain_statuses(&mut self, keep: impl FnMut(&ResourceStatus) -> bool) {
        self.resource_statuses.retain(keep);
    }
}

impl ReportSpec for EventReportSpec {
    accessors!(event_source_name);

    fn new(source: &str, answer: &Answer) -> Self {
        let objects = if let Answer::Objects(objects) = answer { &objects[..] } else { &[] };
        // Consumers split the text at `---`. In JSON, `---` can only occur inside a string, so one of its hyphens
        // can be escaped.
        let bodies = objects.iter().filter_map(|object| object.json.as_ref());
        let resources: String = bodies.map(|json| json.replace("---", r"--\u002d") + "\n---").collect();
        Self {
            event_source_name: source.to_owned(),
            matching_resources: objects.iter().map(|object| object.reference.clone()).collect(),
            resources: (!resources.is_empty()).then(|| Bytes(resources.into())),
            ..Self::default()
        }
    }

    fn drop_bodies(&mut self) {
        self.resources = None;
    }

    fn events(&self) -> &[Bytes] {
        &self.cloud_events
    }

    fn set_events(&mut self, events: Vec<Bytes>) {
        self.cloud_events = events;
    }
}

#[cfg(test)]
mod tests {
    use fairlead_evaluate::script::Returned;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn collected_objects_can_be_split_at_the_separator_whatever_they_hold() {
        let objects =
            Vec::from_iter((1..=8).map(|hyphens| json!({ "-".repeat(hyphens): "-----BEGIN\\---", "n": -1 })));
        let returned =
            objects.iter().map(|o| Returned { reference: Default::default(), json: Some(o.to_string()) });
        let report = EventReportSpec::new("a", &Answer::Objects(returned.collect()));
        let text = String::from_utf8(report.resources.unwrap().0).unwrap();
        let parts = text.strip_suffix("\n---").unwrap().split("---");
        assert_eq!(Vec::from_iter(parts.map(|part| serde_json::from_str::<Value>(part).unwrap())), objects);
        assert_eq!(EventReportSpec::new("a", &Answer::Objects(Vec::new())).resources, None);
    }
}
