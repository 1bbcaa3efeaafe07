//! This process's own writes, which a store must have seen before it is read.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::RangeInclusive,
};

use kube::core::SelectorExt;
use serde::{Deserialize, de::IgnoredAny};

use super::{Scope, raw::Raw, table::Table};
use crate::key::Name;

/// What a successful write did to one object.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Write {
    name: Name,
    effect: Effect,
}

#[derive(Clone, Debug, PartialEq)]
enum Effect {
    Stored { version: u64, labels: BTreeMap<String, String> },
    Deleted { uid: String },
}

/// The resource that a request's path names.
#[derive(Debug, PartialEq)]
pub(crate) struct Target<'a> {
    pub(super) group: &'a str,
    pub(super) plural: &'a str,
    namespace: Option<&'a str>,
}

impl<'a> Target<'a> {
    pub(crate) fn parse(path: &'a str) -> Option<Self> {
        let segments: Vec<_> = path.trim_matches('/').split('/').collect();
        let (group, rest) = match segments.as_slice() {
            ["api", _, rest @ ..] => ("", rest),
            ["apis", group, _, rest @ ..] => (*group, rest),
            _ => return None,
        };
        let (namespace, rest) = match rest {
            ["namespaces", _, "status" | "finalize"] if group.is_empty() => (None, rest),
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (Some(*namespace), rest),
            _ => (None, rest),
        };
        // Other subresources, such as `exec` or `token`, do not answer with the object's version.
        match rest {
            [plural]
            | [plural, _]
            | [plural, _, "status" | "scale" | "finalize" | "approval" | "resize" | "ephemeralcontainers"] => {
                Some(Self { group, plural, namespace })
            }
            _ => None,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    metadata: Metadata,
    details: Option<Metadata>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    uid: String,
    resource_version: String,
    labels: BTreeMap<String, String>,
    finalizers: Vec<IgnoredAny>,
    deletion_timestamp: Option<IgnoredAny>,
    deletion_grace_period_seconds: Option<i64>,
}

impl Write {
    fn version(&self) -> Option<u64> {
        match self.effect {
            Effect::Stored { version, .. } => Some(version),
            Effect::Deleted { .. } => None,
        }
    }

    /// Reads the server's reply to a write. `None` if it does not describe one object.
    pub(crate) fn from_reply(target: &Target<'_>, is_delete: bool, reply: &[u8]) -> Option<Self> {
        let Reply { metadata, details } = serde_json::from_slice(reply).ok()?;
        let object = if metadata.name.is_empty() { details? } else { metadata };
        let gone = match object.deletion_timestamp {
            None => is_delete,
            // A Namespace keeps its finalizers in its spec.
            Some(_) if target.group.is_empty() && target.plural == "namespaces" => false,
            Some(_) => object.finalizers.is_empty() && object.deletion_grace_period_seconds.unwrap_or(0) == 0,
        };
        let effect = match gone {
            true => Effect::Deleted { uid: object.uid },
            false => Effect::Stored { version: object.resource_version.parse().ok()?, labels: object.labels },
        };
        Some(Self { name: Name::new(target.namespace, &object.name), effect })
    }
}

/// How many blocking writes, and how many tombstones, are tracked individually.
const MAX_TRACKED: usize = 256;

/// The writes that one store has yet to see, numbered so that a reader waits only for those before it.
#[derive(Default)]
pub(super) struct PendingWrites {
    /// Readers wait for these.
    blocking: Vec<Expected>,
    /// Writes that the watch may never report, to objects that the store does not hold. Readers do not wait for
    /// these, but an older version that arrives later must be ignored.
    tombstones: VecDeque<Expected>,
    last: u64,
    /// The newest resource version that the watch has reported.
    seen: u64,
}

struct Expected {
    /// More than one number if writes were merged.
    numbers: RangeInclusive<u64>,
    write: Write,
    /// Whether the watch is certain to report this write's version.
    in_scope: bool,
}

impl Write {
    /// Whether this write came after the copy with that UID and version.
    fn supersedes(&self, uid: &str, version: &str) -> bool {
        match &self.effect {
            Effect::Deleted { uid: deleted } => deleted == uid,
            Effect::Stored { version: written, .. } => version.parse().is_ok_and(|held: u64| held < *written),
        }
    }

    fn is_newer_than_cached<V>(&self, table: &Table<V>) -> bool {
        table.get(&self.name).is_some_and(|held| self.supersedes(&held.uid, &held.version))
    }
}

impl PendingWrites {
    pub(super) fn expect_write<V>(&mut self, write: &Write, scope: &Scope, table: &Table<V>) {
        if scope.namespace.as_deref().is_some_and(|namespace| write.name.namespace() != Some(namespace)) {
            return;
        }
        let in_scope = scope.fields.is_none()
            && matches!(&write.effect, Effect::Stored { labels, .. } if scope.labels.0.matches(labels));
        self.last += 1;
        let expected = Expected { numbers: self.last..=self.last, write: write.clone(), in_scope };
        let is_full = self.blocking.len() >= MAX_TRACKED;
        if !in_scope {
            if write.is_newer_than_cached(table) {
                self.blocking.push(Expected {
                    numbers: expected.numbers.clone(),
                    write: write.clone(),
                    in_scope,
                });
            }
            self.tombstones.truncate(MAX_TRACKED - 1);
            self.tombstones.push_front(expected);
        } else if let Some(merged) = self.blocking.iter_mut().rfind(|earlier| is_full && earlier.in_scope) {
            // A watch that is down for a long time must not collect writes without bound. Versions arrive in order, so
            // waiting for the newer of two writes covers both.
            merged.numbers = *merged.numbers.start()..=self.last;
            if write.version() > merged.write.version() {
                merged.write = expected.write;
            }
        } else {
            self.blocking.push(expected);
        }
        self.drop_seen(table);
    }

    pub(super) fn last(&self) -> u64 {
        self.last
    }

    pub(super) fn has_seen(&self, number: u64) -> bool {
        self.blocking.first().is_none_or(|oldest| *oldest.numbers.start() > number)
    }

    /// Whether a copy that the store does not hold is already known to be outdated.
    pub(super) fn is_outdated(&self, raw: &Raw<'_>) -> bool {
        let mut writes = self.tombstones.iter().map(|expected| &expected.write);
        writes.any(|write| write.name == raw.name && write.supersedes(&raw.uid, &raw.version))
    }

    /// Notes that the table is current up to `version`.
    pub(super) fn advance<V>(&mut self, version: &str, table: &Table<V>) {
        self.seen = version.parse().unwrap_or(self.seen);
        self.drop_seen(table);
    }

    /// A list reflects every write that was answered before it began, whatever the versions say.
    pub(super) fn forget_up_to(&mut self, number: u64) {
        self.blocking.retain(|expected| *expected.numbers.end() > number);
        self.tombstones.retain(|expected| *expected.numbers.end() > number);
    }

    fn drop_seen<V>(&mut self, table: &Table<V>) {
        let unseen = |expected: &Expected| expected.write.version().is_none_or(|version| self.seen < version);
        self.blocking.retain(|e| unseen(e) && (e.in_scope || e.write.is_newer_than_cached(table)));
        self.tombstones.retain(unseen);
    }
}

#[cfg(test)]
mod tests {
    use fairlead_strategies::{check_parser, edited_text};
    use k8s_openapi::api::core::v1::Pod;
    use kube::core::Selector;
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::{super::table::Body, *};
    use crate::View;

    fn stored(version: u64, chosen: bool) -> Write {
        let labels = chosen.then(|| ("chosen".to_owned(), "yes".to_owned())).into_iter().collect();
        Write { name: Name::new(None, "a"), effect: Effect::Stored { version, labels } }
    }

    fn chosen() -> View<Pod> {
        View::all().with_labels(Selector::from_iter([("chosen", "yes")]))
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        /// One object is written into and out of a view, or deleted, by us or by others, while the watch lags.
        #[test]
        fn a_reader_never_sees_a_copy_older_than_our_last_write_and_never_waits_for_ever(
            steps in prop::collection::vec((0..5u8, any::<bool>()), 0..40),
        ) {
            let view = chosen();
            let mut pending_writes = PendingWrites::default();
            let mut table = Table::<()>::default();
            let mut uid = 0;
            let mut visible = false;
            let mut our_last = 0;
            let mut events = VecDeque::new();
            let catch_up = std::iter::repeat_n((4, false), steps.len());
            for (version, (step, ours)) in (1u64..).zip(steps.into_iter().chain(catch_up)) {
                if step < 3 {
                    let write = match step {
                        2 => Write { effect: Effect::Deleted { uid: uid.to_string() }, ..stored(0, false) },
                        _ => stored(version, step == 0),
                    };
                    if std::mem::replace(&mut visible, step == 0) || visible {
                        events.push_back((visible, uid, version));
                    }
                    uid += u32::from(step == 2);
                    if ours {
                        pending_writes.expect_write(&write, view.scope(), &table);
                        our_last = if step == 2 { our_last } else { version };
                    }
                    prop_assert!(!(ours && step == 2 && pending_writes.has_seen(pending_writes.last()))
                        || table.get(&write.name).is_none_or(|held| *held.uid != (uid - 1).to_string()));
                } else if let Some((present, uid, version)) = events.pop_front() {
                    let metadata = json!({ "name": "a", "uid": uid.to_string(), "resourceVersion": version.to_string() });
                    let json = json!({ "metadata": metadata }).to_string();
                    let raw = Raw::parse(json.as_bytes(), &view.scope().resource).unwrap();
                    if !present {
                        table.remove(&raw.name);
                    } else if table.get(&raw.name).is_some() || !pending_writes.is_outdated(&raw) {
                        table.insert(&raw, Body::Projected(().into()), Default::default());
                    }
                    pending_writes.advance(&raw.version, &table);
                }
                if let Some(held) = table.get(&Name::new(None, "a")).filter(|_| pending_writes.has_seen(pending_writes.last())) {
                    prop_assert!(held.version.parse::<u64>().unwrap() >= our_last);
                }
            }
            prop_assert!(pending_writes.has_seen(pending_writes.last()));
            prop_assert_eq!(table.get(&Name::new(None, "a")).is_some(), visible);
        }
    }

    #[test]
    fn a_write_merged_into_an_older_one_outlives_a_list_that_began_between_them() {
        let mut pending_writes = PendingWrites::default();
        let table = Table::<()>::default();
        let view = chosen();
        (1..=1000)
            .for_each(|version| pending_writes.expect_write(&stored(version, true), view.scope(), &table));
        assert_eq!(pending_writes.blocking.len(), MAX_TRACKED);
        pending_writes.forget_up_to(999);
        pending_writes.advance("999", &table);
        assert!(!pending_writes.has_seen(1000));
        pending_writes.advance("1000", &table);
        assert!(pending_writes.has_seen(1000));
    }

    #[test]
    fn paths_name_their_resource() {
        let parts = |path| Target::parse(path).map(|t| (t.group, t.namespace, t.plural));
        assert_eq!(parts("/api/v1/namespaces/a/pods/b/status"), Some(("", Some("a"), "pods")));
        assert_eq!(parts("/apis/apps/v1/namespaces/a/deployments"), Some(("apps", Some("a"), "deployments")));
        assert_eq!(parts("/api/v1/namespaces/a"), Some(("", None, "namespaces")));
        assert_eq!(parts("/api/v1/namespaces/a/status"), Some(("", None, "namespaces")));
        assert_eq!(parts("/api/v1/namespaces/a/pods/b/exec"), None);
        assert_eq!(parts("/version"), None);
    }

    #[test]
    fn a_reply_tells_a_deletion_from_a_wait_for_one() {
        let gone = |path, is_delete, reply: Value| {
            let write =
                Write::from_reply(&Target::parse(path).unwrap(), is_delete, reply.to_string().as_bytes());
            matches!(write.unwrap().effect, Effect::Deleted { .. })
        };
        let terminating = |finalizers: Value, grace: i64| {
            json!({ "metadata": {
                "name": "b", "resourceVersion": "7", "deletionTimestamp": "2030-01-01T00:00:00Z",
                "finalizers": finalizers, "deletionGracePeriodSeconds": grace,
            }})
        };
        let pod = "/api/v1/namespaces/a/pods/b";
        assert!(gone(pod, true, json!({ "kind": "Status", "details": { "name": "b", "uid": "u" } })));
        assert!(gone(pod, false, terminating(json!([]), 0)), "the last finalizer was removed");
        assert!(!gone(pod, true, terminating(json!([]), 30)));
        assert!(!gone(pod, true, terminating(json!(["x"]), 0)));
        assert!(!gone("/api/v1/namespaces/b", true, terminating(json!([]), 0)));
    }

    #[test]
    fn a_path_that_is_accepted_has_its_resource_as_one_segment() {
        let inputs = edited_text(&["/api/v1/namespaces/a/pods/b/status", "/apis/apps/v1/deployments"]);
        check_parser(inputs, |text| {
            Target::parse(text)
                .inspect(|target| assert!(text.split('/').any(|segment| segment == target.plural)))
                .is_some()
        });
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        #[test]
        fn a_path_names_its_resource_unless_its_subresource_returns_no_object(
            group in r"(apps|example\.com)?",
            namespace in prop::option::of("shop|status|namespaces"),
            plural in "pods|widgets",
            rest in "(/web(/status|/scale|/exec)?)?",
        ) {
            let root = if group.is_empty() { "/api/v1".to_owned() } else { format!("/apis/{group}/v1") };
            let scope = namespace.as_ref().map(|name| format!("/namespaces/{name}")).unwrap_or_default();
            let path = format!("{root}{scope}/{plural}{rest}");
            let expected = Target { group: &group, plural: &plural, namespace: namespace.as_deref() };
            prop_assert_eq!(Target::parse(&path), (!rest.ends_with("/exec")).then_some(expected));
        }
    }
}
