//! The labels and annotations by which a child names its parent. No I/O.

use kube::{
    Resource, ResourceExt,
    core::{ApiResource, ObjectMeta},
};

use super::RemoteChildren;
use crate::{Cached, Error, Key, Reader, key::Name, names::label_value};

pub(super) const CLUSTER: &str = "cluster-name";
pub(super) const UID: &str = "uid";
pub(super) const DIGEST: &str = "digest";
pub(super) const MEMBER: &str = "member";
pub(super) const CHILD: &str = "child";

/// A reference to an object in another cluster. See [`RemoteChildren::owner_of`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RemoteOwner {
    /// The [`Home`](super::Home) name of the parent's cluster. Another program's marks may omit it.
    pub cluster: Option<String>,
    /// The parent's API group, which is empty for the core group.
    pub group: String,
    /// The parent's kind. Another program's marks may omit it.
    pub kind: Option<String>,
    /// The parent's namespace, or `None` if the parent is cluster-scoped.
    pub namespace: Option<String>,
    /// The parent's name.
    pub name: String,
    /// The parent's UID, which is never empty.
    pub uid: String,
    set: Option<String>,
}

impl RemoteOwner {
    /// Whether the reference has `parent`'s UID, and so does not point to an earlier object of the same name.
    pub fn is(&self, parent: &impl Resource) -> bool {
        parent.meta().uid.as_ref() == Some(&self.uid)
    }

    pub(super) fn key(&self) -> Key {
        Key::new("", self.namespace.as_deref(), &self.name)
    }

    /// Whether the owner could be an object of this kind.
    pub(super) fn may_be_of_kind(&self, parents: &ApiResource) -> bool {
        self.kind.as_ref().is_none_or(|kind| *kind == parents.kind && self.group == parents.group)
    }
}

/// The domain that the marks' keys start with.
#[derive(Clone)]
pub(super) struct Marks(pub(super) String);

impl Marks {
    pub(super) fn key(&self, mark: &str) -> String {
        format!("{}/parent-{mark}", self.0)
    }

    pub(super) fn get<'a>(&self, child: &'a ObjectMeta, mark: &str) -> Option<&'a str> {
        let key = self.key(mark);
        let mut values =
            [&child.annotations, &child.labels].into_iter().flatten().filter_map(|map| map.get(&key));
        values.find(|value| !value.is_empty()).map(String::as_str)
    }

    pub(super) fn read(&self, child: &ObjectMeta) -> Option<RemoteOwner> {
        let get = |mark| self.get(child, mark).map(str::to_owned);
        let kind = get("kind");
        // Only marks without a kind may omit a name or namespace that equals the child's.
        let from_child = |field: &Option<String>| field.clone().filter(|_| kind.is_none());
        let owner = RemoteOwner {
            cluster: get(CLUSTER),
            group: get("group").unwrap_or_default(),
            namespace: get("namespace").or(from_child(&child.namespace)),
            name: get("name").or(from_child(&child.name))?,
            uid: get(UID)?,
            set: get("set"),
            kind,
        };
        // The namespace and name come from another cluster and become part of a URL in ours, so check them.
        Some(owner).filter(|owner| is_addressable(owner.namespace.as_deref(), &owner.name))
    }

    pub(super) fn write(&self, owner: &RemoteOwner, child: &mut ObjectMeta) {
        let RemoteOwner { cluster, group, kind, namespace, name, uid, set } = owner.clone();
        let cluster = cluster.unwrap_or_default();
        let kind = kind.unwrap_or_default();
        let labels = [(CLUSTER, label_value(&cluster)), (UID, label_value(&uid))];
        child.labels.get_or_insert_default().extend(labels.map(|(mark, value)| (self.key(mark), value)));
        let annotations = [
            (CLUSTER, cluster),
            ("group", group),
            ("kind", kind),
            ("namespace", namespace.unwrap_or_default()),
            ("name", name),
            (UID, uid),
            ("set", set.unwrap_or_default()),
        ];
        child
            .annotations
            .get_or_insert_default()
            .extend(annotations.map(|(mark, value)| (self.key(mark), value)));
    }
}

pub(super) fn name_of(object: &ObjectMeta) -> Name {
    Name::new(object.namespace.as_deref(), object.name.as_deref().unwrap_or_default())
}

/// Whether the namespace and the name are safe as segments of a URL's path.
pub(super) fn is_addressable(namespace: Option<&str>, name: &str) -> bool {
    let is_segment =
        |part: &str| !matches!(part, "" | "." | "..") && !part.contains(['/', '?', '#', '%', ' ']);
    is_segment(name) && namespace.is_none_or(is_segment)
}

/// The parents that a child's marks name, under any domain. An index function cannot know the set's own domain.
pub(super) fn parents<C: Resource>(child: &C) -> Vec<String> {
    let domains = child.labels().keys().filter_map(|key| key.strip_suffix("/parent-cluster-name"));
    let owners = domains.filter_map(|domain| Marks(domain.to_owned()).read(child.meta()));
    owners.map(|owner| Name::new(owner.namespace.as_deref(), &owner.name).to_string()).collect()
}

impl<C: Cached + Resource> RemoteChildren<C> {
    pub(super) fn owner(&self, parent: &ObjectMeta, kind: &ApiResource) -> Result<RemoteOwner, Error> {
        let given = |field: &Option<String>| field.clone().filter(|value| !value.is_empty());
        let (name, uid) = given(&parent.name).zip(given(&parent.uid)).ok_or_else(|| {
            Error::Invalid(format!(
                "a {} can own nothing until it has a name and a UID; create it first",
                kind.kind
            ))
        })?;
        Ok(RemoteOwner {
            cluster: Some(self.home.clone()),
            group: kind.group.clone(),
            kind: Some(kind.kind.clone()),
            namespace: parent.namespace.clone(),
            name,
            uid,
            set: Some(self.name.clone()),
        })
    }

    /// The child's parent, unless the child belongs to another set or another cluster, or is someone's copy.
    pub(super) fn our_owner_of(&self, child: &ObjectMeta) -> Option<RemoteOwner> {
        self.marks.read(child).filter(|owner| {
            (owner.cluster.as_ref() == Some(&self.home) || owner.kind.is_none())
                && self.marks.get(child, CHILD).is_none_or(|placed| placed == name_of(child).to_string())
                && owner.set.as_ref().is_none_or(|set| *set == self.name)
        })
    }

    /// The children of any parent that has had this key. An unreadable child of the parent with `uid` is an error.
    pub(super) fn children_marked_for(
        &self,
        parent: &Key,
        children: &Reader<C>,
        uid: Option<&str>,
    ) -> Result<Vec<(RemoteOwner, C)>, Error> {
        let listing = children.lookup(self.by_parent, &parent.name.to_string());
        let label = self.marks.key(UID);
        let mut unreadable = listing.undecodable.into_iter();
        if let Some(child) =
            unreadable.find(|child| uid.is_some() && child.labels().get(&label).map(String::as_str) == uid)
        {
            return Err(child.into());
        }
        let owned =
            listing.items.into_iter().filter_map(|child| Some((self.our_owner_of(child.meta())?, child)));
        Ok(owned.filter(|(owner, _)| owner.key() == *parent).collect())
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::{ConfigMap, Node};
    use serde_json::{Value, json};

    use super::*;
    use crate::{View, remote::Home};

    fn set() -> RemoteChildren<ConfigMap> {
        RemoteChildren::new("copies", Home("hubs/eu"), View::all())
    }

    fn object<K: serde::de::DeserializeOwned>(metadata: Value) -> K {
        serde_json::from_value(json!({ "metadata": metadata })).unwrap()
    }

    #[test]
    fn a_cluster_scoped_parent_with_a_long_name_is_stored_whole() {
        let name = "n".repeat(253);
        let parent: Node = object(json!({ "name": name, "uid": "u" }));
        let mut child = object(json!({ "namespace": "a" }));
        set().mark(&parent, &mut child).unwrap();
        let owner = set().owner_of(&child).unwrap();
        assert_eq!(
            (owner.key(), owner.kind.as_deref(), owner.cluster.as_deref()),
            (Key::new("", None, &name), Some("Node"), Some("hubs/eu"))
        );
        assert!(child.labels().values().all(|value| label_value(value) == *value));
        assert!(owner.is(&parent) && !owner.is(&object::<Node>(json!({ "name": name, "uid": "later" }))));
    }

    #[test]
    fn an_empty_uid_owns_nothing() {
        let parent: Node = object(json!({ "name": "a", "uid": "" }));
        assert!(set().mark(&parent, &mut ConfigMap::default()).is_err());
        let child = object(json!({ "name": "a", "annotations": { "fairlead.dev/parent-uid": "" } }));
        assert_eq!(set().owner_of(&child), None);
    }

    #[test]
    fn another_programs_marks_may_be_labels_and_leave_out_what_the_child_shares() {
        let set = set().domain("example.test");
        let labels = json!({ "example.test/parent-uid": "u", "example.test/parent-name": "label" });
        let owner = |metadata| set.owner_of(&object(metadata)).unwrap().key().to_string();
        assert_eq!(
            owner(json!({ "namespace": "a", "name": "b", "labels": { "example.test/parent-uid": "u" } })),
            "a/b"
        );
        assert_eq!(owner(json!({ "namespace": "a", "labels": labels })), "a/label");
        assert_eq!(
            owner(json!({ "labels": labels, "annotations": { "example.test/parent-name": "note" } })),
            "note"
        );
    }
}
