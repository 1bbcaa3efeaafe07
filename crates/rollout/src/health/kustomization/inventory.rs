//! The references that lead from a check to the objects it judges.

use fairlead_api::kuberik::keys;
use fairlead_evaluate::labels::Labels;
use kube::core::GroupVersionKind;
use serde::Deserialize;

/// The namespace and name of a check's Kustomization.
pub(super) fn kustomization<'a>(
    annotations: &'a Labels,
    namespace: &'a str,
) -> Result<(&'a str, &'a str), String> {
    if annotations.is_empty() {
        return Err("no annotations found on HealthCheck".to_owned());
    }
    let value = annotations
        .get(keys::KUSTOMIZATION)
        .ok_or(format!("annotation {} not found", keys::KUSTOMIZATION))?;
    let (namespace, name) = value.split_once('/').unwrap_or((namespace, value));
    let is_name = |part: &str| {
        part.starts_with(char::is_alphanumeric)
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
    };
    if is_name(namespace) && is_name(name) {
        Ok((namespace, name))
    } else {
        Err(format!("invalid kustomization reference format: {value}"))
    }
}

/// An entry of a Kustomization's `status.inventory`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Entry {
    pub(crate) id: String,
    v: String,
}

/// An object that a Kustomization has applied.
#[derive(Debug, PartialEq)]
pub struct Item {
    /// Its kind.
    pub kind: GroupVersionKind,
    /// Its namespace, which is empty for a cluster-scoped kind.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

impl Entry {
    pub(crate) fn parse(&self) -> Result<Item, &'static str> {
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
            _ => Err("expected <namespace>_<name>_<group>_<kind>"),
        }
    }
}

#[cfg(test)]
mod tests {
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
    fn a_reference_is_a_name_with_an_optional_namespace() {
        let parse = |key: &str, value: &str| {
            kustomization(&Labels::from([(key.into(), value.into())]), "own")
                .map(|(ns, name)| format!("{ns} {name}"))
        };
        assert_eq!(parse(keys::KUSTOMIZATION, "app").unwrap(), "own app");
        assert_eq!(parse(keys::KUSTOMIZATION, "flux/app").unwrap(), "flux app");
        for bad in ["a/b/c", "", "a/", "../x", "a?b"] {
            assert_eq!(
                parse(keys::KUSTOMIZATION, bad),
                Err(format!("invalid kustomization reference format: {bad}"))
            );
        }
        assert_eq!(
            parse("other", "").unwrap_err(),
            "annotation healthcheck.kuberik.com/kustomization not found"
        );
        assert_eq!(kustomization(&Labels::new(), "own").unwrap_err(), "no annotations found on HealthCheck");
    }

    #[test]
    fn an_id_that_is_accepted_is_written_back_the_same() {
        fairlead_fuzz::check(
            fairlead_fuzz::texts(&[
                "shop_web_apps_Deployment",
                "_system__a_rbac.authorization.k8s.io_ClusterRole",
            ]),
            |text| {
                let item = Entry { id: text.clone(), v: "v1".into() }.parse();
                let id = |item: Item| {
                    format!("{}_{}_{}_{}", item.namespace, item.name, item.kind.group, item.kind.kind)
                };
                item.map(|item| assert_eq!(id(item).replace(':', "__"), text.replace(':', "__"))).is_ok()
            },
        );
    }
}
