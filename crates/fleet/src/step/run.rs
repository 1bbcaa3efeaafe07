//! Creates a run, changes its phase, and rejects its release.

use fairlead_api::fleet::{Phase, Reason, Run};
use jiff::Timestamp;

use super::{Inputs, pins};
use crate::record::{Record, stored_time};

const MAX_REJECTED: usize = 20;

/// A run that has had no step yet.
pub(super) fn new_run(record: &Record, version: &str, inputs: &Inputs) -> Run {
    let numbers = record.clusters.iter().map(|cluster| cluster.progress.run);
    let last =
        numbers.chain(record.head.run.iter().map(|run| run.number)).fold(inputs.last_run_number, u32::max);
    Run {
        number: last.saturating_add(1),
        version: version.to_owned(),
        base: record.head.version.clone(),
        targets: inputs.rules.targets.clone(),
        pinned: pins::verified(&record.head, version, inputs),
        reason: Reason::Planning,
        message: format!("The clusters are being put into waves for {version}"),
        started_at: Some(stored_time(inputs.now)),
        ..Run::default()
    }
}

pub(super) fn set_phase(run: &mut Run, phase: Phase, reason: Reason, message: String, now: Timestamp) {
    run.ended_at = phase.is_over().then(|| run.ended_at.take().unwrap_or(stored_time(now)));
    run.phase = phase;
    run.reason = reason;
    run.message = message;
}

pub(super) fn reject(rejected: &mut Vec<String>, release: &str) {
    rejected.retain(|other| other != release);
    rejected.push(release.to_owned());
    rejected.drain(..rejected.len().saturating_sub(MAX_REJECTED));
}
