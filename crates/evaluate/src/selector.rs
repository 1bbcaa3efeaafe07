//! The part of a resource selector that needs no script.

use fairlead_api::sveltos::{LabelFilter, LabelOperation, ResourceSelector};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;
use kube::core::{GroupVersionKind, ObjectMeta, TypeMeta};

use crate::labels::{InvalidSelector, Labels, Selector};

/// Which objects of which kind a selector looks at.
#[derive(Clone, Debug, PartialEq)]
pub struct Scope {
    /// The kind.
    pub kind: GroupVersionKind,
    /// The one namespace, if not all.
    pub namespace: Option<String>,
    /// The one name, if not all.
    pub name: Option<String>,
    /// The label filters and the label selector together.
    pub labels: Selector,
}

impl Scope {
    /// Validates a selector's labels and label filters.
    ///
    /// # Errors
    ///
    /// For a label key, value or operator that Kubernetes would refuse.
    pub fn new(selector: &ResourceSelector) -> Result<Self, InvalidSelector> {
        let mut labels = selector.selector.clone().unwrap_or_default();
        labels
            .match_expressions
            .get_or_insert_default()
            .extend(selector.label_filters.iter().map(requirement));
        let non_empty = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        Ok(Self {
            kind: GroupVersionKind::gvk(&selector.group, &selector.version, &selector.kind),
            namespace: non_empty(&selector.namespace),
            name: non_empty(&selector.name),
            labels: Selector::new(&labels)?,
        })
    }

    /// Whether an object is in scope.
    pub fn contains(&self, types: &TypeMeta, metadata: &ObjectMeta) -> bool {
        types.kind == self.kind.kind
            && types.api_version == self.kind.api_version()
            && (self.namespace.is_none() || self.namespace == metadata.namespace)
            && (self.name.is_none() || self.name == metadata.name)
            && self.labels.matches(metadata.labels.as_ref().unwrap_or(&Labels::new()))
    }
}

fn requirement(filter: &LabelFilter) -> LabelSelectorRequirement {
    let (operator, has_value) = match filter.operation {
        LabelOperation::Equal => ("In", true),
        LabelOperation::Different => ("NotIn", true),
        LabelOperation::Has => ("Exists", false),
        LabelOperation::DoesNotHave => ("DoesNotExist", false),
    };
    let values = has_value.then(|| vec![filter.value.clone()]);
    LabelSelectorRequirement { key: filter.key.clone(), operator: operator.to_owned(), values }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn selects(mut selector: Value, metadata: Value) -> bool {
        for (field, value) in [("group", "apps"), ("version", "v1"), ("kind", "Deployment")] {
            selector[field] = value.into();
        }
        let types = TypeMeta { api_version: "apps/v1".into(), kind: "Deployment".into() };
        let scope = Scope::new(&serde_json::from_value(selector).unwrap()).unwrap();
        scope.contains(&types, &serde_json::from_value(metadata).unwrap())
    }

    #[test]
    fn each_operation_tells_an_equal_another_an_empty_and_an_absent_label_apart() {
        for (operation, value, expected) in [
            ("Equal", "a", [true, false, false, false]),
            ("Equal", "", [false, false, true, false]),
            ("Different", "a", [false, true, true, true]),
            ("Has", "not even valid", [true, true, true, false]),
            ("DoesNotHave", "a", [false, false, false, true]),
        ] {
            let filter = json!({ "labelFilters": [{ "key": "k", "operation": operation, "value": value }] });
            let labels = [json!({ "k": "a" }), json!({ "k": "b" }), json!({ "k": "" }), json!({})];
            assert_eq!(
                labels.map(|labels| selects(filter.clone(), json!({ "labels": labels }))),
                expected,
                "{filter}"
            );
        }
    }

    #[test]
    fn every_part_must_hold() {
        let selector = json!({
            "namespace": "shop", "name": "web", "selector": { "matchLabels": { "a": "1" } },
            "labelFilters": [{ "key": "b", "operation": "Has" }],
        });
        let object = json!({ "namespace": "shop", "name": "web", "labels": { "a": "1", "b": "" } });
        assert!(selects(selector.clone(), object.clone()));
        for (field, value) in [
            ("namespace", Value::Null),
            ("name", json!("webs")),
            ("labels", json!({ "a": "1" })),
            ("labels", json!({ "b": "" })),
        ] {
            let mut other = object.clone();
            other[field] = value;
            assert!(!selects(selector.clone(), other), "{field}");
        }
    }
}
