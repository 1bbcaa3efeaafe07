//! What a manager needs from RBAC, and the manifests that grant it.

use std::{
    any::Any,
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use k8s_openapi::api::{core::v1::Event, rbac::v1::PolicyRule};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Cached, Cluster, Clusters, View};

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// An RBAC verb.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
#[expect(missing_docs, reason = "they are Kubernetes's verbs")]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
}

/// Requests that a controller [declares](crate::ControllerBuilder::needs), so that they are in its manager's
/// [manifests](crate::Manager::manifests). Nothing is enforced.
///
/// ```
/// # use fairlead_runtime::{Controller, Right, Verb, View};
/// # use k8s_openapi::api::{apps::v1::Deployment, core::v1::Service};
/// let deployments = View::<Deployment>::all();
/// let builder = Controller::of("services", deployments.clone())
///     .needs(Right::to([Verb::Get, Verb::Create, Verb::Patch], &View::<Service>::all()))
///     .needs(Right::to([Verb::Patch], &deployments).subresource("status"));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Right {
    verbs: Vec<Verb>,
    group: String,
    resource: String,
    namespace: Option<String>,
    name: Option<String>,
    /// `None` stands for the clusters that the controller runs in.
    clusters: Option<Clusters>,
}

impl Right {
    /// The right to use these verbs on the view's kind, in the view's namespace if it has one. RBAC cannot express the
    /// view's selectors.
    pub fn to<V: Cached>(verbs: impl IntoIterator<Item = Verb>, view: &View<V>) -> Self {
        let scope = view.scope();
        Self {
            verbs: verbs.into_iter().collect(),
            group: scope.resource.group.clone(),
            resource: scope.resource.plural.clone(),
            namespace: scope.namespace.clone(),
            name: None,
            clusters: None,
        }
    }

    /// The right to list and watch a view. Declare this for a view that a pass reads or follows but the builder does
    /// not name.
    pub fn to_watch<V: Cached>(view: &View<V>) -> Self {
        Self::to([Verb::List, Verb::Watch], view)
    }

    /// Applies the right to a subresource instead, such as `status` or `scale`.
    pub fn subresource(mut self, name: &str) -> Self {
        self.resource = format!("{}/{name}", self.resource);
        self
    }

    /// Limits the right to the objects of this name. RBAC cannot limit a creation in that way.
    pub fn named(mut self, name: &str) -> Self {
        self.name = Some(name.to_owned());
        self
    }

    /// Applies the right in these clusters, instead of the ones that the controller runs in.
    pub fn in_clusters(mut self, clusters: Clusters) -> Self {
        self.clusters = Some(clusters);
        self
    }
}

/// Starts a view's watch, which runs while the result is kept.
type Fill = Arc<dyn Fn(&Cluster) -> Box<dyn Any + Send + Sync> + Send + Sync>;

/// The rights and the views that a part of a manager has declared.
#[derive(Clone, Default)]
pub(crate) struct Needs {
    rights: Vec<Right>,
    /// `None` stands for the clusters that the controller runs in.
    views: Vec<(Option<Clusters>, Fill)>,
}

impl Needs {
    pub(crate) fn add(&mut self, right: Right) {
        self.rights.push(right);
    }

    pub(crate) fn watch<V: Cached>(&mut self, clusters: Option<Clusters>, view: &View<V>) {
        // An object that does not decode gets an Event.
        let mut events = View::<Event>::all();
        if let Some(namespace) = &view.scope().namespace {
            events = events.in_namespace(namespace);
        }
        for right in [Right::to_watch(view), Right::to([Verb::Create, Verb::Patch], &events)] {
            self.add(Right { clusters, ..right });
        }
        let view = view.clone();
        self.views.push((clusters, Arc::new(move |cluster| Box::new(cluster.store(&view)))));
    }

    /// Fills in the controller's own clusters wherever a right or a view names none.
    pub(crate) fn running_in(mut self, own: Clusters) -> Self {
        let places = self.rights.iter_mut().map(|right| &mut right.clusters);
        for clusters in places.chain(self.views.iter_mut().map(|(clusters, _)| clusters)) {
            clusters.get_or_insert(own);
        }
        self
    }

    pub(crate) fn extend(&mut self, other: Self) {
        self.rights.extend(other.rights);
        self.views.extend(other.views);
    }

    pub(crate) fn fill_local_caches(&self, local: &Cluster) -> Vec<Box<dyn Any + Send + Sync>> {
        let views = self.views.iter().filter(|(clusters, _)| *clusters != Some(Clusters::Members));
        views.map(|(_, fill)| fill(local)).collect()
    }

    /// The RBAC rules by namespace, for either the local cluster or the members. A rule for all namespaces is not
    /// repeated.
    fn rules(&self, place: Clusters) -> BTreeMap<Option<&str>, Vec<PolicyRule>> {
        let mut verbs = BTreeMap::<_, BTreeSet<Verb>>::new();
        for right in &self.rights {
            if [place, Clusters::All].contains(&right.clusters.unwrap_or_default()) {
                let key = (right.namespace.as_deref(), &right.group, &right.resource, right.name.as_ref());
                verbs.entry(key).or_default().extend(&right.verbs);
            }
        }
        let mut rules = BTreeMap::<_, Vec<PolicyRule>>::new();
        for (key @ &(namespace, group, resource, name), own) in &verbs {
            let wider = [
                (None, group, resource, None),
                (None, group, resource, name),
                (namespace, group, resource, None),
            ];
            let wider = wider.iter().filter(|other| *other != key).filter_map(|other| verbs.get(other));
            let granted = BTreeSet::from_iter(wider.flatten());
            let own = own.iter().filter(|verb| !granted.contains(verb));
            let rule = PolicyRule {
                api_groups: Some(vec![group.clone()]),
                resources: Some(vec![resource.clone()]),
                resource_names: name.map(|name| vec![name.clone()]),
                verbs: own.map(|verb| format!("{verb:?}").to_lowercase()).collect(),
                non_resource_urls: None,
            };
            if !rule.verbs.is_empty() {
                rules.entry(namespace).or_default().push(rule);
            }
        }
        rules
    }

    /// A ServiceAccount, and the roles and bindings that give it these rights.
    pub(crate) fn manifests(&self, place: Clusters, namespace: &str, account: &str) -> Vec<Value> {
        let metadata = json!({ "namespace": namespace, "name": account });
        let mut objects = vec![json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata })];
        // Two installations in different namespaces must not share a role.
        let name = format!("{namespace}:{account}");
        for (within, rules) in self.rules(place) {
            let (kind, metadata) = match within {
                Some(within) => ("Role", json!({ "namespace": within, "name": name })),
                None => ("ClusterRole", json!({ "name": name })),
            };
            let version = format!("{RBAC_GROUP}/v1");
            objects
                .push(json!({ "apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules }));
            objects.push(json!({
                "apiVersion": version,
                "kind": format!("{kind}Binding"),
                "metadata": metadata,
                "roleRef": { "apiGroup": RBAC_GROUP, "kind": kind, "name": name },
                "subjects": [{ "kind": "ServiceAccount", "namespace": namespace, "name": account }],
            }));
        }
        objects
    }
}

/// Kubernetes objects, which print as YAML for `kubectl apply`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Manifests(pub(crate) Vec<Value>);

impl Manifests {
    /// Adds an object, such as a CustomResourceDefinition.
    ///
    /// # Errors
    ///
    /// If the object cannot be written as JSON.
    pub fn push(&mut self, object: &impl Serialize) -> Result<(), serde_json::Error> {
        self.0.push(serde_json::to_value(object)?);
        Ok(())
    }

    /// The objects as JSON, in their order.
    pub fn objects(&self) -> &[Value] {
        &self.0
    }
}

impl fmt::Display for Manifests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for object in &self.0 {
            write!(f, "---\n{}", serde_saphyr::to_string(object).map_err(|_| fmt::Error)?)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::{ConfigMap, Secret};

    use super::*;

    fn lines(needs: &Needs, place: Clusters) -> Vec<String> {
        let rules = needs.rules(place);
        let rules =
            rules.iter().flat_map(|(namespace, rules)| rules.iter().map(move |rule| (namespace, rule)));
        let line = |(namespace, rule): (&Option<&str>, &PolicyRule)| {
            let object =
                rule.resources.iter().chain(&rule.resource_names).flatten().cloned().collect::<Vec<_>>();
            format!("{} {} {}", namespace.unwrap_or("*"), object.join("/"), rule.verbs.join(","))
        };
        rules.map(line).collect()
    }

    #[test]
    fn rights_are_merged_and_a_wider_one_is_not_repeated() {
        let mut needs = Needs::default();
        let maps = View::<ConfigMap>::all();
        needs.add(Right::to_watch(&maps));
        needs.add(Right::to([Verb::List, Verb::Patch], &maps.clone().in_namespace("shop")));
        needs.add(Right::to([Verb::Patch, Verb::Delete], &maps.in_namespace("shop")).named("a"));
        needs.add(Right::to([Verb::Get], &View::<Secret>::all()).in_clusters(Clusters::All));
        let needs = needs.running_in(Clusters::Members);
        assert_eq!(lines(&needs, Clusters::Local), ["* secrets get"]);
        assert_eq!(
            lines(&needs, Clusters::Members),
            ["* configmaps list,watch", "* secrets get", "shop configmaps patch", "shop configmaps/a delete"]
        );
    }
}
