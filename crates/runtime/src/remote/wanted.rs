//! Turns the children that a reconciler gives into what is applied. No I/O.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use kube::{Resource, core::ObjectMeta};
use serde::Serialize;

use super::{
    RemoteChildren, RemoteOwner,
    marks::{CHILD, DIGEST, MEMBER, is_addressable, name_of},
    tasks::WantedChild,
};
use crate::{Cached, Error, controller::to_json, names::fingerprint};

/// This annotation is dropped, because it repeats the whole object that a child was copied from, even fields that the
/// child omits.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The wanted children, by cluster.
pub(super) type WantedChildren = BTreeMap<String, Vec<Arc<WantedChild>>>;

impl<C: Cached + Resource + Serialize> RemoteChildren<C> {
    pub(super) fn wanted_children(
        &self,
        owner: &RemoteOwner,
        children: impl Iterator<Item = (String, C)>,
    ) -> Result<WantedChildren, Error> {
        // A thousand clusters that get the same child share one copy of it.
        let mut wanted_children = WantedChildren::new();
        let mut by_digest = HashMap::new();
        for (cluster, child) in children {
            let wanted = self.wanted(owner, child)?;
            let wanted = by_digest.entry(wanted.digest.clone()).or_insert_with(|| Arc::new(wanted));
            let refuse =
                |problem| Err(Error::Invalid(format!("the child {} {problem} {cluster:?}", wanted.name)));
            if !self.clusters.includes(&cluster) {
                return refuse("may not go into the cluster");
            }
            if wanted_children
                .get(&cluster)
                .is_some_and(|earlier| earlier.iter().any(|other| other.name == wanted.name))
            {
                return refuse("is given twice for the cluster");
            }
            wanted_children.entry(cluster).or_default().push(wanted.clone());
        }
        Ok(wanted_children)
    }

    fn wanted(&self, owner: &RemoteOwner, mut child: C) -> Result<WantedChild, Error> {
        // A copy of a stored object must not inherit that object's UID, finalizers or marks.
        let ObjectMeta { name, namespace, mut labels, mut annotations, .. } =
            std::mem::take(child.meta_mut());
        let inherited = [
            self.finalizers.label(),
            self.finalizers.annotation(),
            self.marks.key(DIGEST),
            self.marks.key(MEMBER),
        ];
        for map in [&mut labels, &mut annotations].into_iter().flatten() {
            map.retain(|key, _| {
                !inherited.contains(key) && key != LAST_APPLIED && !key.contains(".children.fairlead.dev/")
            });
        }
        let metadata = child.meta_mut();
        let scope = self.children.scope();
        *metadata = ObjectMeta { name, namespace, labels, annotations, ..ObjectMeta::default() };
        let name = name_of(metadata);
        if !is_addressable(metadata.namespace.as_deref(), metadata.name.as_deref().unwrap_or_default())
            || !scope.admits(metadata)
        {
            let name = name.to_string();
            let problem = format!(
                "the child {name:?} needs a valid name, and the namespace and labels of its set's view"
            );
            return Err(Error::Invalid(problem));
        }
        self.marks.write(owner, metadata);
        metadata.annotations.get_or_insert_default().insert(self.marks.key(CHILD), name.to_string());

        let mut json = to_json(&child)?;
        let fields =
            json.as_object_mut().ok_or_else(|| Error::Invalid("a child must be a JSON object".into()))?;
        fields.remove("status");
        fields.insert("apiVersion".into(), scope.resource.api_version.clone().into());
        fields.insert("kind".into(), scope.resource.kind.clone().into());
        json.sort_all_objects();
        let digest = fingerprint(&[&json.to_string()]);
        json["metadata"]["annotations"][self.marks.key(DIGEST)] = digest.clone().into();
        Ok(WantedChild { name, digest, json: json.to_string() })
    }
}
