//! This process's own writes, which a store must have seen before it is read.

use std::collections::BTreeMap;

use kube::core::SelectorExt;
use serde::{Deserialize, de::IgnoredAny};

use super::{Scope, table::Table};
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
            [plural] | [plural, _] | [plural, _, "status" | "scale" | "finalize"] => {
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

const CROWDED: usize = 256;

/// The writes that one store has yet to see, numbered so that a reader waits only for those before it.
#[derive(Default)]
pub(super) struct Awaited {
    writes: Vec<Expected>,
    last: u64,
    /// The newest resource version that the watch has reported.
    seen: u64,
}

struct Expected {
    number: u64,
    write: Write,
    /// Whether the watch is sure to report it. If not, it is enough that no older copy is held.
    in_scope: bool,
}

impl Awaited {
    pub(super) fn expect<V>(&mut self, write: &Write, scope: &Scope, table: &Table<V>) {
        let in_scope = scope.fields.is_none()
            && scope.namespace.as_deref().is_none_or(|namespace| write.name.namespace() == Some(namespace))
            && matches!(&write.effect, Effect::Stored { labels, .. } if scope.labels.0.matches(labels));
        self.last += 1;
        // A watch that is down for long must not collect writes without bound. Versions arrive in order,
        // so waiting for the newer of two writes covers both.
        if in_scope
            && self.writes.len() >= CROWDED
            && let Some(newest) = self.writes.iter_mut().rfind(|expected| expected.in_scope)
        {
            if write.version() > newest.write.version() {
                newest.write = write.clone();
            }
            return;
        }
        self.writes.push(Expected { number: self.last, write: write.clone(), in_scope });
        self.settle(table);
    }

    pub(super) fn last(&self) -> u64 {
        self.last
    }

    pub(super) fn has_seen(&self, number: u64) -> bool {
        self.writes.first().is_none_or(|oldest| oldest.number > number)
    }

    /// Notes that the table is current up to `version`.
    pub(super) fn advance<V>(&mut self, version: &str, table: &Table<V>) {
        self.seen = version.parse().unwrap_or(self.seen);
        self.settle(table);
    }

    /// A list reflects every write that was answered before it began, whatever the versions say.
    pub(super) fn forget_up_to(&mut self, number: u64) {
        self.writes.retain(|expected| expected.number > number);
    }

    fn settle<V>(&mut self, table: &Table<V>) {
        self.writes.retain(|Expected { write, in_scope, .. }| {
            let held = table.get(&write.name);
            match &write.effect {
                Effect::Deleted { uid } => held.is_some_and(|entry| *entry.uid == **uid),
                Effect::Stored { version, .. } => {
                    let holds_older =
                        held.is_some_and(|e| e.version.parse().is_ok_and(|v: u64| v < *version));
                    self.seen < *version && (*in_scope || holds_older)
                }
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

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
}
