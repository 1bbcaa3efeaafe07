//! The conditions that follow from how a pass went. No I/O.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::Resource;

use crate::{
    conditions::{Stamp, find},
    predicate::{Change, spec_or_metadata_changed},
};

const READY: &str = "Ready";

/// A kind whose status has conditions. See [`Lifecycle::conditions`](super::Lifecycle::conditions).
pub trait HasConditions {
    /// The status's conditions. Create the status if the object has none yet.
    fn conditions(&mut self) -> &mut Vec<Condition>;
}

/// The result of one subroutine.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum StepResult {
    Done,
    Waiting(String),
    Failed(String),
    NotReached,
}

pub(super) fn condition_type(step: &str, deleting: bool) -> String {
    format!("{step}_{}", if deleting { "Finalize" } else { READY })
}

/// Adds the initial conditions if the object has no `Ready` condition yet. Returns whether it added them.
pub(super) fn initialize(
    list: &mut Vec<Condition>,
    stamp: Stamp,
    steps: impl Iterator<Item = String>,
) -> bool {
    if find(list, READY).is_some() {
        return false;
    }
    stamp.set(list, READY, None, "Processing", "");
    for step in steps {
        stamp.set(list, &condition_type(&step, false), None, "Processing", "");
    }
    true
}

pub(super) fn wait_for_children(list: &mut Vec<Condition>, stamp: Stamp, children: &str) {
    stamp.set(list, READY, false, "Finalizing", &format!("Waiting for the children {children}"));
}

/// `failure` is the text of whatever failed the pass.
pub(super) fn record(
    list: &mut Vec<Condition>,
    stamp: Stamp,
    deleting: bool,
    steps: &[(&str, StepResult)],
    failure: Option<&str>,
) {
    let mut waits = Vec::new();
    let mut failure = failure.map(str::to_owned);
    for (step, result) in steps {
        let type_ = condition_type(step, deleting);
        match result {
            StepResult::Done => stamp.set(list, &type_, true, "Complete", ""),
            StepResult::Waiting(reason) => {
                stamp.set(list, &type_, None, "Processing", reason);
                waits.push(format!("{step}: {reason}"));
            }
            StepResult::Failed(cause) => {
                stamp.set(list, &type_, false, "Error", cause);
                failure = Some(format!("{step}: {cause}"));
            }
            StepResult::NotReached if deleting => {}
            StepResult::NotReached => stamp.set(list, &type_, None, "Processing", "An earlier step failed"),
        }
    }
    match failure {
        Some(failure) => stamp.set(list, READY, false, "Error", &failure),
        None if deleting => stamp.set(list, READY, false, "Finalizing", &waits.join("; ")),
        None if waits.is_empty() => stamp.set(list, READY, true, "Complete", ""),
        None => stamp.set(list, READY, false, "Processing", &waits.join("; ")),
    }
}

/// Whether the change is the status write of a pass that failed or still waits. If such a write woke the controller, a
/// pass whose message differs each time would never back off.
pub(super) fn only_records_failure_or_wait<K: Clone + Resource>(
    change: &Change<'_, K>,
    list: fn(&mut K) -> &mut Vec<Condition>,
) -> bool {
    let Change::Updated { old, new } = change else { return false };
    let ready = |object: &K| find(list(&mut object.clone()), READY).cloned();
    new.meta().generation.is_some()
        && !spec_or_metadata_changed(change)
        && ready(new).zip(ready(old)).is_some_and(|(now, before)| {
            now != before
                && now.status == "False"
                && (now.reason == "Error" || now.reason == before.reason && now.message != before.message)
        })
}

#[cfg(test)]
mod tests {
    use super::{StepResult::*, *};

    fn after(
        list: &mut Vec<Condition>,
        deleting: bool,
        steps: &[(&str, StepResult)],
        failure: Option<&str>,
    ) -> Vec<String> {
        record(list, Stamp::new(Some(4), jiff::Timestamp::UNIX_EPOCH), deleting, steps, failure);
        assert!(list.iter().all(|condition| condition.observed_generation == Some(4)));
        list.iter()
            .map(|c| format!("{} {} {} {}", c.type_, c.status, c.reason, c.message).trim().to_owned())
            .collect()
    }

    #[test]
    fn a_step_that_waits_or_is_not_reached_does_not_keep_its_old_success() {
        let list = &mut Vec::new();
        assert_eq!(
            after(list, false, &[("A", Done), ("B", Done)], None),
            ["A_Ready True Complete", "B_Ready True Complete", "Ready True Complete"]
        );
        assert_eq!(
            after(list, false, &[("A", Waiting("DNS".into())), ("B", Done)], None),
            ["A_Ready Unknown Processing DNS", "B_Ready True Complete", "Ready False Processing A: DNS"]
        );
        assert_eq!(
            after(list, false, &[("A", Failed("no".into())), ("B", NotReached)], Some("no")),
            [
                "A_Ready False Error no",
                "B_Ready Unknown Processing An earlier step failed",
                "Ready False Error A: no"
            ]
        );
    }

    #[test]
    fn deletion_reports_only_what_ran() {
        assert_eq!(
            after(
                &mut Vec::new(),
                true,
                &[("C", Done), ("B", Waiting("disk".into())), ("A", NotReached)],
                None
            ),
            [
                "C_Finalize True Complete",
                "B_Finalize Unknown Processing disk",
                "Ready False Finalizing B: disk"
            ]
        );
    }
}
