//! Compares an object with the version that was last acted on. No I/O.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroU64,
    ops::Not,
};

use serde::{Deserialize, Serialize};

use crate::{
    config::{Config, ConfigRef},
    digest::{Digester, is_keyed},
};

/// The version of each object that was last acted on.
pub(crate) type Baseline = BTreeMap<ConfigRef, Seen>;

/// One object as it was when last acted on, or else when first seen. The default is an object that never existed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Seen {
    /// The digest is kept after a deletion, so that a recreated object is compared with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<String>,
    /// Replaces `digest` if the digest is keyed. An older release then finds no digest, and so sees no change.
    #[serde(skip_serializing_if = "Option::is_none")]
    keyed_digest: Option<String>,
    /// The digest of only the keys that the workload reads, if only those matter.
    #[serde(skip_serializing_if = "Option::is_none")]
    read_digest: Option<String>,
    /// The latest rotation of a SecretProviderClass. It is stored because the Pod that had it may be deleted before
    /// the Pods of earlier rotations.
    #[serde(skip_serializing_if = "Option::is_none")]
    rotation: Option<NonZeroU64>,
    /// Whether deleting the object restarts the workload. This is stored because it depends on the object's
    /// annotations.
    #[serde(skip_serializing_if = "Not::not")]
    deletion_counts: bool,
    /// Whether the object's deletion has been acted on.
    #[serde(skip_serializing_if = "Not::not")]
    deleted: bool,
}

impl Seen {
    pub(crate) fn with_digest(digest: String) -> Self {
        match is_keyed(&digest) {
            true => Self { keyed_digest: Some(digest), ..Self::default() },
            false => Self { digest: Some(digest), ..Self::default() },
        }
    }

    fn any_digest(&self) -> Option<&String> {
        self.keyed_digest.as_ref().or(self.digest.as_ref())
    }
}

/// Which events on an object restart a workload that uses it.
#[derive(Clone, Copy)]
pub(crate) struct RestartOn<'a> {
    pub(crate) change: bool,
    /// If set, only a change of these keys restarts the workload.
    pub(crate) keys: Option<&'a BTreeSet<String>>,
    pub(crate) creation: bool,
    pub(crate) deletion: bool,
}

impl RestartOn<'_> {
    pub(crate) const CHANGES: Self = Self { change: true, keys: None, creation: false, deletion: false };
}

/// Returns the object's new baseline, and whether a restart has to come first. An object that is seen for the first
/// time never needs a restart. `now` is `None` if the object does not exist.
pub(crate) fn compare(
    before: Option<&Seen>,
    now: Option<&Config>,
    restart_on: RestartOn<'_>,
    digester: Digester<'_>,
) -> (Seen, bool) {
    let last_rotation = before.and_then(|before| before.rotation);
    let Some(now) = now.filter(|now| now.rotation >= last_rotation) else {
        let before = before.cloned().unwrap_or_default();
        let restarts = before.deletion_counts && restart_on.deletion;
        let upgraded = before.any_digest().map(|digest| digester.upgrade(digest.clone()));
        let Seen { digest, keyed_digest, .. } = upgraded.map(Seen::with_digest).unwrap_or_default();
        let deleted = before.deleted || restarts;
        return (Seen { digest, keyed_digest, deletion_counts: false, deleted, ..before }, restarts);
    };
    let seen = Seen {
        read_digest: restart_on.keys.map(|keys| digester.digest(now, Some(keys))),
        rotation: now.rotation,
        deletion_counts: restart_on.deletion,
        ..Seen::with_digest(digester.digest(now, None))
    };
    let restarts = before.is_some_and(|before| {
        let matches = |digest: Option<&String>, keys| digester.matches(digest?, now, keys);
        let is_new = before.any_digest().is_none() || before.deleted;
        let has_changed = matches(before.any_digest(), None) == Some(false);
        let are_read_keys_unchanged =
            restart_on.keys.is_some() && matches(before.read_digest.as_ref(), restart_on.keys) == Some(true);
        (is_new && restart_on.creation) || (has_changed && !are_read_keys_unchanged && restart_on.change)
    });
    (seen, restarts)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{config::tests::config_map, digest::HashKey};

    /// In `history`, a letter is the object's content and `-` its absence. The result has `!` for a restart.
    fn restarts(history: &str, creation: bool, deletion: bool) -> String {
        let mut seen = None;
        let step = |content: char| {
            let config = (content != '-').then(|| config_map(json!({ "data": { "k": content } })));
            let (next, restarts) = compare(
                seen.as_ref(),
                config.as_ref(),
                RestartOn { creation, deletion, ..RestartOn::CHANGES },
                Digester::Plain,
            );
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

    fn object(uid: &str, data: serde_json::Value) -> Config {
        config_map(json!({ "metadata": { "namespace": "shop", "name": "db", "uid": uid }, "data": data }))
    }

    #[test]
    fn a_plain_digest_of_an_earlier_release_is_still_compared_and_then_keyed() {
        let key = HashKey::shared(b"key");
        let old = object("1", json!({ "password": "hunter2" }));
        let plain = fairlead_runtime::names::fingerprint(&["shop", "db", &old.hash()]);
        let stored: Seen = serde_json::from_value(json!({ "digest": plain })).unwrap();
        let compare = |now| compare(Some(&stored), now, RestartOn::CHANGES, Digester::Shared(&key));
        let (seen, restarts) = compare(Some(&old));
        assert!(!restarts && !json!(seen).to_string().contains(&plain) && seen.digest.is_none());
        assert_eq!(compare(None), (seen, false));
        assert!(compare(Some(&object("1", json!({ "password": "other" })))).1);
    }

    #[test]
    fn a_lost_key_restarts_nothing_and_without_one_a_new_uid_is_a_change() {
        let [first, second] = [b"1", b"2"].map(|bytes| HashKey::shared(bytes));
        let restarts = |then: Digester, now: Digester, uid, value| {
            let (seen, _) = compare(None, Some(&object("1", json!({ "a": "1" }))), RestartOn::CHANGES, then);
            compare(Some(&seen), Some(&object(uid, json!({ "a": value }))), RestartOn::CHANGES, now).1
        };
        let [first, second] = [&first, &second].map(Digester::Shared);
        assert!(!restarts(first, second, "1", "1") && !restarts(first, Digester::ByUid, "1", "1"));
        assert!(!restarts(first, first, "2", "1") && restarts(first, first, "1", "2"));
        assert!(!restarts(Digester::ByUid, first, "1", "1") && restarts(Digester::ByUid, first, "1", "2"));
        assert!(restarts(Digester::ByUid, Digester::ByUid, "2", "1"));
    }

    #[test]
    fn only_the_keys_that_are_read_count_whether_they_change_come_or_go() {
        let restarts = |read: [&[&str]; 2], now| {
            let [earlier, later] = read.map(|keys| BTreeSet::from_iter(keys.iter().map(ToString::to_string)));
            let restart_on = |keys| RestartOn { keys: Some(keys), ..RestartOn::CHANGES };
            let before = object("1", json!({ "a": "1", "b": "1" }));
            let (seen, _) = compare(None, Some(&before), restart_on(&earlier), Digester::Plain);
            compare(Some(&seen), Some(&object("1", now)), restart_on(&later), Digester::Plain).1
        };
        let same: [&[&str]; 2] = [&["a", "optional"]; 2];
        assert!(!restarts(same, json!({ "a": "1", "b": "2", "c": "1" })));
        assert!(restarts(same, json!({ "a": "2", "b": "1" })) && restarts(same, json!({ "b": "1" })));
        assert!(restarts(same, json!({ "a": "1", "b": "1", "optional": "" })));
        assert!(!restarts([&["a"], &["b"]], json!({ "a": "1", "b": "1" })));
        assert!(restarts([&["a"], &["a", "b"]], json!({ "a": "1", "b": "2" })));
    }
}
