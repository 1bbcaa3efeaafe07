//! A workload's record in the ledger. Its JSON is a stored format.

use std::ops::Not;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::marks::Mark;
use crate::{baseline::Baseline, config::ConfigRef};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    /// The workload's UID. A recreated workload starts afresh.
    pub(crate) uid: String,
    /// Whether a Reloader lists the workload. Used while Reloaders cannot be read.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) listed: bool,
    /// A fingerprint of the patterns. While it is unchanged, a matching object that is not in `seen` is newly created.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) patterns: String,
    pub(crate) seen: Baseline,
    /// The deleted objects in `seen` that only a pattern matches, in the order of their deletion.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) departed: Vec<ConfigRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) intent: Option<Intent>,
}

/// A restart that may have been made. It is stored first, so that after a crash the next process can find out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Intent {
    pub(crate) at: Timestamp,
    /// The changes that the restart is for.
    pub(crate) changes: Baseline,
    pub(crate) marks: Vec<Mark>,
    /// A Job's replacement, which would otherwise be lost between the deletion and the creation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) job: Option<Value>,
}

impl Record {
    /// Notes that the intended restart has been made.
    pub(crate) fn complete_intent(&mut self) {
        self.seen.extend(self.intent.take().into_iter().flat_map(|intent| intent.changes));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_stored_record_is_read_and_written_back_unchanged() {
        let stored = json!({
            "uid": "u", "listed": true, "patterns": "00ff", "departed": ["Secret/b"],
            "seen": { "ConfigMap/a": { "digest": "0a", "deletionCounts": true }, "Secret/b": {} },
            "intent": {
                "at": "2026-01-02T03:04:05.678Z",
                "changes": { "ConfigMap/a": { "digest": "0a", "deleted": true } },
                "marks": [{ "variable": { "container": "app", "name": "STAKATER_A_CONFIGMAP", "value": null } }, { "annotation": "{}" }],
                "job": { "kind": "Job" },
            },
        });
        assert_eq!(json!(serde_json::from_value::<Record>(stored.clone()).unwrap()), stored);
    }
}
