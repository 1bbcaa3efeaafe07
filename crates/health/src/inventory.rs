//! The entries of a Kustomization's `status.inventory`.

use kube::{core::GroupVersionKind, discovery::ApiCapabilities};
use serde::Deserialize;

use crate::WorkloadKind;

/// The groups in which no kind reports on its health. Some have a status that is written only if a feature is on.
const GROUPS_WITHOUT_HEALTH: [&str; 6] = [
    "admissionregistration.k8s.io",
    "networking.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];

/// The kinds in other groups that do not report on their health, by group.
const KINDS_WITHOUT_HEALTH: [(&str, &[&str]); 4] = [
    ("", &["ConfigMap", "LimitRange", "Namespace", "ResourceQuota", "Secret", "Service", "ServiceAccount"]),
    ("autoscaling", &["HorizontalPodAutoscaler"]),
    ("batch", &["CronJob"]),
    (
        "monitoring.coreos.com",
        &["AlertmanagerConfig", "PodMonitor", "Probe", "PrometheusRule", "ScrapeConfig", "ServiceMonitor"],
    ),
];

/// The groups of custom kinds that are named like built-in ones.
const CUSTOM_GROUPS: [&str; 2] = ["gateway.networking.k8s.io", "snapshot.storage.k8s.io"];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Entry {
    id: String,
    v: String,
}

/// An entry that names no object.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("expected <namespace>_<name>_<group>_<kind>")]
pub struct InvalidEntry {
    /// The entry's `id`.
    pub id: String,
}

/// An object that a Kustomization or another deployer has applied.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    /// The object's kind.
    pub kind: GroupVersionKind,
    /// The object's namespace, which is empty for a cluster-scoped kind.
    pub namespace: String,
    /// The object's name.
    pub name: String,
}

impl Entry {
    pub(crate) fn parse(&self) -> Result<Item, InvalidEntry> {
        let fields = self.id.split_once('_').and_then(|(namespace, rest)| {
            let (rest, kind) = rest.rsplit_once('_')?;
            let (name, group) = rest.rsplit_once('_')?;
            // RBAC objects may have colons in their names.
            Some((namespace, name.replace("__", ":"), group, kind))
        });
        match fields {
            Some((namespace, name, group, kind)) if !name.contains('_') && !name.is_empty() => Ok(Item {
                kind: GroupVersionKind::gvk(group, &self.v, kind),
                namespace: namespace.to_owned(),
                name,
            }),
            _ => Err(InvalidEntry { id: self.id.clone() }),
        }
    }
}

impl Item {
    /// The valid entries of a `status.inventory`.
    pub fn from_inventory(inventory: &serde_json::Value) -> Vec<Self> {
        let entries = Vec::<Entry>::deserialize(&inventory["entries"]).unwrap_or_default();
        entries.iter().filter_map(|entry| entry.parse().ok()).collect()
    }

    /// Whether the object can be unhealthy once it is applied. If not, it need not be read.
    pub fn has_health(&self) -> bool {
        let GroupVersionKind { group, kind, .. } = &self.kind;
        let is_listed =
            KINDS_WITHOUT_HEALTH.iter().any(|(known, kinds)| known == group && kinds.contains(&&**kind));
        !is_listed && !GROUPS_WITHOUT_HEALTH.contains(&&**group) && !group.ends_with(".istio.io")
    }

    /// Whether the object is a custom resource with a status subresource, so that a controller should write its status.
    pub fn needs_status(&self, capabilities: &ApiCapabilities) -> bool {
        let group = &*self.kind.group;
        let is_custom =
            (group.contains('.') && !group.ends_with(".k8s.io")) || CUSTOM_GROUPS.contains(&group);
        is_custom && capabilities.subresources.iter().any(|(part, _)| part.plural == "status")
    }

    /// The object's kind, if it is a workload.
    pub fn workload_kind(&self) -> Option<WorkloadKind> {
        WorkloadKind::from_group_kind(&self.kind.group, &self.kind.kind)
    }

    /// A Job with `ttlSecondsAfterFinished` stays in the inventory after it is deleted.
    pub(crate) fn may_be_missing(&self) -> bool {
        self.kind.group == "batch" && self.kind.kind == "Job"
    }
}

#[cfg(test)]
mod tests {
    use fairlead_strategies::{check_parser, edited_text};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_id_has_four_fields_and_escapes_colons() {
        let parse = |id: &str| {
            let item = Entry { id: id.into(), v: "v1".into() }.parse().ok()?;
            Some([item.namespace, item.name, item.kind.group, item.kind.kind].join(" "))
        };
        assert_eq!(parse("shop_web_apps_Deployment").unwrap(), "shop web apps Deployment");
        assert_eq!(parse("_shop__Namespace").unwrap(), " shop  Namespace");
        assert_eq!(
            parse("_system__view_rbac.test_ClusterRole").unwrap(),
            " system:view rbac.test ClusterRole"
        );
        assert_eq!([parse("shop_a_b_apps_Deployment"), parse("shop_web_Pod"), parse("")], [None, None, None]);
    }

    #[test]
    fn an_id_that_is_accepted_is_written_back_the_same() {
        let inputs =
            edited_text(&["shop_web_apps_Deployment", "_system__a_rbac.authorization.k8s.io_ClusterRole"]);
        check_parser(inputs, |text| {
            let item = Entry { id: text.clone(), v: "v1".into() }.parse();
            let id = |item: Item| {
                format!("{}_{}_{}_{}", item.namespace, item.name, item.kind.group, item.kind.kind)
            };
            item.map(|item| assert_eq!(id(item).replace(':', "__"), text.replace(':', "__"))).is_ok()
        });
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        #[test]
        fn an_id_gives_back_the_object_that_flux_wrote_it_for(
            namespace in "[a-z]{0,4}",
            name in "[a-z]{1,4}(:[a-z]{1,4}){0,2}",
            group in r"([a-z]{1,4}(\.io)?)?",
            kind in "[A-Z][a-z]{1,6}",
        ) {
            let id = format!("{namespace}_{}_{group}_{kind}", name.replace(':', "__"));
            let entry = Entry { id, v: "v1".into() };
            let expected = Item { kind: GroupVersionKind::gvk(&group, "v1", &kind), namespace, name };
            prop_assert_eq!(entry.parse().unwrap(), expected);
        }
    }
}
