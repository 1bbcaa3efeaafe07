//! The next write that brings a report closer to what is wanted. No I/O.

use fairlead_api::sveltos::{Phase, Report};
use fairlead_runtime::merge_patch;
use fairlead_sveltos::{ReportSpec, report::phase};
use kube::ResourceExt;
use serde_json::{Map, Value, json};

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Create,
    /// Someone deleted the report. Remove our finalizer, so that the report can be created again.
    RemoveFinalizer,
    /// Set the phase to `WaitingForDelivery`.
    ResetPhase,
    Patch(Value),
}

/// The phase is reset before the content is written. After a crash between the two, the old content is
/// delivered again. In the other order, the new content would stay marked as delivered.
pub(super) fn next_step<R: ReportSpec>(stored: Option<&Report<R>>, wanted: &Report<R>) -> Option<Step> {
    let Some(stored) = stored else { return Some(Step::Create) };
    if stored.metadata.deletion_timestamp.is_some() {
        return Some(Step::RemoveFinalizer);
    }
    if let Some(patch) = drop_delivered_events(stored) {
        return Some(Step::Patch(patch));
    }
    let has_new_spec = stored.spec != wanted.spec;
    if phase(stored).is_none() || (has_new_spec && phase(stored) != Some(Phase::WaitingForDelivery)) {
        return Some(Step::ResetPhase);
    }
    let mut metadata = Map::new();
    for (field, ours, present) in [
        ("labels", wanted.labels(), stored.labels()),
        ("annotations", wanted.annotations(), stored.annotations()),
    ] {
        if ours.iter().any(|(key, value)| present.get(key) != Some(value)) {
            metadata.insert(field.into(), json!(ours));
        }
    }
    let spec = if has_new_spec { merge_patch(&json!(stored.spec), &json!(wanted.spec)) } else { None };
    match spec {
        Some(spec) => Some(Step::Patch(json!({ "metadata": metadata, "spec": spec }))),
        None => (!metadata.is_empty()).then(|| Step::Patch(json!({ "metadata": metadata }))),
    }
}

/// The patch that removes delivered events. It must be written before the phase is reset, or they would be delivered
/// twice.
pub(super) fn drop_delivered_events<R: ReportSpec>(report: &Report<R>) -> Option<Value> {
    (phase(report) == Some(Phase::Processed) && !report.spec.events().is_empty())
        .then(|| json!({ "spec": { "cloudEvents": null } }))
}

#[cfg(test)]
mod tests {
    use fairlead_api::sveltos::{Bytes, EventReportSpec};

    use super::*;

    fn report(names: &[&str], phase: Option<&str>) -> Report<EventReportSpec> {
        let spec = json!({
            "clusterNamespace": "", "clusterName": "", "clusterType": "", "eventSourceName": "a",
            "matchingResources": Vec::from_iter(names.iter().map(|name| json!({ "name": name }))),
        });
        let metadata = json!({ "labels": { "ours": "a" } });
        serde_json::from_value(json!({ "metadata": metadata, "spec": spec, "status": { "phase": phase } }))
            .unwrap()
    }

    #[test]
    fn unchanged_content_is_not_written_whatever_its_phase_and_others_labels() {
        for phase in ["WaitingForDelivery", "Delivering", "Processed"] {
            let mut stored = report(&["x"], Some(phase));
            stored.labels_mut().insert("theirs".into(), "kept".into());
            assert_eq!(next_step(Some(&stored), &report(&["x"], None)), None);
        }
    }

    #[test]
    fn new_content_is_never_written_under_a_phase_that_says_delivered() {
        let wanted = report(&[], None);
        for phase in [None, Some("Delivering"), Some("Processed")] {
            assert_eq!(next_step(Some(&report(&["x"], phase)), &wanted), Some(Step::ResetPhase));
        }
        let patch = json!({ "metadata": {}, "spec": { "matchingResources": null } });
        assert_eq!(
            next_step(Some(&report(&["x"], Some("WaitingForDelivery"))), &wanted),
            Some(Step::Patch(patch))
        );
        assert_eq!(
            next_step(Some(&wanted), &wanted),
            Some(Step::ResetPhase),
            "a crash came right after its creation"
        );
    }

    #[test]
    fn delivered_events_go_before_the_phase_is_reset() {
        let mut stored = report(&["x"], Some("Processed"));
        stored.spec.cloud_events.push(Bytes(b"{}".into()));
        let patch = json!({ "spec": { "cloudEvents": null } });
        assert_eq!(next_step(Some(&stored), &report(&["y"], None)), Some(Step::Patch(patch)));
    }
}
