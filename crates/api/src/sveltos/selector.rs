use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

crate::schema_structs! {
    /// Selects objects of one kind. An object must pass every filter that is set.
    pub struct ResourceSelector {
        /// The API group, which is empty for the core group.
        pub group: String,
        /// The API version.
        pub version: String,
        /// The objects' kind. A kind that the cluster does not serve selects nothing.
        #[schemars(length(min = 1))]
        pub kind: String,
        /// Selects only objects in this namespace.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub namespace: String,
        /// Selects only objects with this name.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub name: String,
        /// Conditions on single labels.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub label_filters: Vec<LabelFilter>,
        /// A standard label selector.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub selector: Option<LabelSelector>,
        /// A Lua script whose function `evaluate` is given each object as `obj`, and returns `{matching = BOOLEAN}`.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub evaluate: String,
        /// CEL rules, in which the object is `resource`.
        /// An object is selected if any rule or the Lua script accepts it.
        #[serde(default, rename = "evaluateCEL", skip_serializing_if = "Vec::is_empty")]
        pub evaluate_cel: Vec<CelRule>,
    }

    /// A condition on one label.
    pub struct LabelFilter {
        /// The label's key.
        pub key: String,
        /// How the label is tested. `Different` is also true if the label is absent.
        pub operation: LabelOperation,
        /// The value that the label is compared with.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub value: String,
    }

    /// A CEL expression. Anything but `true`, an error included, counts as false.
    pub struct CelRule {
        /// The name that Events use for this rule.
        pub name: String,
        /// The CEL expression. Any result other than `true`, including an error, counts as false.
        pub rule: String,
    }
}

/// How a label is tested.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "documenting them would turn the schema's enum into a union")]
pub enum LabelOperation {
    #[default]
    Equal,
    Different,
    Has,
    DoesNotHave,
}
