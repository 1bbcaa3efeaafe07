//! Tells a change of an object from what was last acted on. No I/O.

use std::{collections::BTreeMap, ops::Not};

use serde::{Deserialize, Serialize};

use crate::config::{Config, Source};

pub(crate) type Baseline = BTreeMap<Source, Seen>;

/// One object as it was last acted on, or else first seen. The default is one that never existed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Seen {
    /// It outlasts the object, so that one which is created again is compared with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<String>,
    /// That rests on its annotations, which go with it.
    #[serde(skip_serializing_if = "Not::not")]
    deletion_counts: bool,
    /// Its deletion has been acted on.
    #[serde(skip_serializing_if = "Not::not")]
    deleted: bool,
}

impl Seen {
    pub(crate) fn with_digest(digest: String) -> Self {
        Self { digest: Some(digest), ..Self::default() }
    }
}

/// What must happen to an object for its user to restart.
#[derive(Clone, Copy)]
pub(crate) struct Counts {
    pub(crate) change: bool,
    pub(crate) creation: bool,
    pub(crate) deletion: bool,
}

impl Counts {
    pub(crate) const CHANGES: Self = Self { change: true, creation: false, deletion: false };
}

/// Returns the object's new baseline, and whether a restart has to come first. First sight never needs one.
pub(crate) fn compare(before: Option<&Seen>, now: Option<&Config>, counts: Counts) -> (Seen, bool) {
    let Some(now) = now else {
        let before = before.cloned().unwrap_or_default();
        let restarts = before.deletion_counts && counts.deletion;
        return (Seen { deletion_counts: false, deleted: before.deleted || restarts, ..before }, restarts);
    };
    let seen = Seen { digest: Some(now.digest()), deletion_counts: counts.deletion, deleted: false };
    let restarts = before.is_some_and(|before| {
        let is_new = before.digest.is_none() || before.deleted;
        (is_new && counts.creation)
            || (before.digest.is_some() && before.digest != seen.digest && counts.change)
    });
    (seen, restarts)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::tests::map;

    /// Each letter is the object's content and `-` its absence. The result marks the restarts.
    fn restarts(history: &str, creation: bool, deletion: bool) -> String {
        let mut seen = None;
        let step = |content: char| {
            let config = (content != '-').then(|| map(json!({ "data": { "k": content } })));
            let (next, restarts) =
                compare(seen.as_ref(), config.as_ref(), Counts { change: true, creation, deletion });
            seen = Some(next);
            if restarts { '!' } else { '.' }
        };
        history.chars().map(step).collect()
    }

    #[test]
    fn only_other_content_restarts_even_across_a_deletion() {
        assert_eq!(restarts("aaba", false, false), "..!!");
        assert_eq!(restarts("-a-a--b", false, false), "......!");
    }

    #[test]
    fn creation_and_deletion_each_restart_once_when_asked_to() {
        assert_eq!(restarts("-aa-a", true, false), ".!...");
        assert_eq!(restarts("-a--a-b", false, true), "..!..!!");
        assert_eq!(restarts("a-aa", true, true), ".!!.");
    }
}
