//! The fields that a FleetRollout sets.

use std::{ops::Deref, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{NAME, OBJECT_NAME};
use crate::is_default;

/// An object's name, in which `$(CLUSTER)` may stand for any part.
const TARGET_NAME: &str = r"^([a-z0-9]|\$\(CLUSTER\))(([-.a-z0-9]|\$\(CLUSTER\))*([a-z0-9]|\$\(CLUSTER\)))?$";

crate::schema_structs! {
    /// A field of an object, or the images of a workload.
    #[schemars(extend("x-kubernetes-validations" = [
        {
            "rule": "has(self.apiVersion) || self.kind in ['Deployment', 'StatefulSet', 'DaemonSet', 'CronJob', 'Kustomization', 'OCIRepository', 'HelmRelease', 'Application']",
            "message": "kind must be Deployment, StatefulSet, DaemonSet, CronJob, Kustomization, OCIRepository, HelmRelease or Application; any other needs apiVersion and path"
        },
        { "rule": "has(self.apiVersion) == has(self.path)", "message": "set both apiVersion and path for a field of your choice, or neither" },
        { "rule": "has(self.variable) == (self.kind == 'Kustomization' && !has(self.path))", "message": "a Kustomization needs a variable, and no other kind takes one" },
        { "rule": "!has(self.container) || self.kind in ['Deployment', 'StatefulSet', 'DaemonSet', 'CronJob']", "message": "only a Deployment, StatefulSet, DaemonSet or CronJob has a container" }
    ]))]
    pub struct Target {
        /// The object's kind: Deployment, StatefulSet, DaemonSet, CronJob, Kustomization, OCIRepository, HelmRelease or
        /// Application. Any other kind needs apiVersion and path.
        #[schemars(length(max = 63), regex(pattern = "^[A-Za-z][A-Za-z0-9]*$"))]
        pub kind: String,
        /// The object's name. $(CLUSTER) is replaced by the member's name.
        #[schemars(length(max = 253), regex(pattern = TARGET_NAME))]
        pub name: String,
        /// The object's namespace. $(CLUSTER) is replaced by the member's name.
        /// The default is the FleetRollout's namespace.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(max = 63), regex(pattern = TARGET_NAME))]
        pub namespace: Option<String>,
        /// Set this to hub for an Argo CD Application that is on the hub. Its workloads are still judged in the member.
        /// The default is member.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub on: Option<Location>,
        /// The same as `on`. It exists because kubectl reads an unquoted YAML key `on` as `true`.
        #[serde(rename = "true", skip_serializing_if = "Option::is_none")]
        pub unquoted_on: Option<Location>,
        /// Skips this target in a cluster that does not have the object.
        #[serde(default, skip_serializing_if = "is_default")]
        pub optional: bool,
        /// The only container that gets the release.
        /// The default is every container that runs the main container's repository.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(max = 63), regex(pattern = NAME))]
        pub container: Option<String>,
        /// An image repository. For a workload it selects the containers, and for an Application the Kustomize image.
        /// For any other field, it names the image whose tag the field holds.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(max = 255), regex(pattern = "^([A-Za-z0-9.-]+(:[0-9]+)?/)?[a-z0-9][a-z0-9._/-]*$"))]
        pub image: Option<String>,
        /// For a Kustomization, the variable to set in postBuild.substitute.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(max = 253), regex(pattern = "^[A-Za-z_][A-Za-z0-9_]*$"))]
        pub variable: Option<String>,
        /// For a HelmRelease or an Application, the path to set in the Helm values, such as image.tag.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 253))]
        pub value: Option<String>,
        /// For an Application, the name of the Helm parameter to set.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 253))]
        pub parameter: Option<String>,
        /// For an Application with several sources, the name, ref, chart or path of the source to set.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 253))]
        pub source: Option<String>,
        /// The object's API version. Set it together with path.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(max = 253), regex(pattern = "^([a-z0-9][-.a-z0-9]*/)?v[a-z0-9]+$"))]
        pub api_version: Option<String>,
        /// The field to set in an object of any kind, such as `spec.version` or
        /// `spec.template.spec.containers[name=app].image`.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 253))]
        pub path: Option<String>,
        /// The text to write to a path, value, parameter or variable. The default is $(VERSION).
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(max = 512))]
        pub template: Option<String>,
        /// For a target with a path, how to judge the object's health. By default its conditions decide.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub health: Option<TargetHealth>,
        /// Writes the field even if Flux, Argo CD or Helm manages it. That tool may then undo the write.
        #[serde(default, skip_serializing_if = "is_default")]
        pub take_over: bool,
    }

    /// How to judge an object's health: with CEL expressions, or with a scripted HealthCheck.
    #[schemars(extend("x-kubernetes-validations" = [
        { "rule": "has(self.healthy) != has(self.healthCheck)", "message": "set exactly one of healthy and healthCheck" }
    ]))]
    pub struct TargetHealth {
        /// A CEL expression that is true once the object runs the release and is healthy.
        /// The object is `resource`, and $(VERSION) is replaced.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 1024))]
        pub healthy: Option<String>,
        /// A CEL expression that is true if the object has failed.
        /// The object is `resource`, and $(VERSION) is replaced.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 1024))]
        pub failed: Option<String>,
        /// The name of a lib.projectsveltos.io HealthCheck on the hub, which is evaluated against the member.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
        pub health_check: Option<String>,
    }
}

/// The cluster that a target is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "documenting them would turn the schema's enum into a union")]
pub enum Location {
    Member,
    Hub,
}

/// Targets that are written, judged and reverted as one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "Vec<Target>", into = "Vec<Target>")]
#[schemars(with = "Vec<Target>")]
pub struct Targets(Arc<[Target]>);

impl Target {
    /// Whether the object is on the hub, and not in the member.
    pub fn is_on_hub(&self) -> bool {
        self.on == Some(Location::Hub)
    }

    /// Whether both name the same object.
    pub fn is_same_object(&self, other: &Self) -> bool {
        self.kind == other.kind
            && self.name == other.name
            && self.namespace == other.namespace
            && self.api_version == other.api_version
            && self.is_on_hub() == other.is_on_hub()
    }

    /// Whether both may name the same field. A target that names no container may match any container.
    pub fn is_same_field(&self, other: &Self) -> bool {
        let may_match = |one: &Option<String>, other: &Option<String>| {
            one.as_ref().zip(other.as_ref()).is_none_or(|(one, other)| one == other)
        };
        let is_same_image = match (&self.container, &other.container) {
            (Some(one), Some(other)) => one == other,
            _ if self.is_free_form() || other.is_free_form() => true,
            _ if self.kind == "Application" => self.image == other.image,
            _ => may_match(&self.image, &other.image),
        };
        self.is_same_object(other)
            && self.variable == other.variable
            && self.value == other.value
            && self.parameter == other.parameter
            && self.path == other.path
            && may_match(&self.source, &other.source)
            && is_same_image
    }

    /// Whether both name the same field, whatever containers the object has.
    pub fn is_exactly_same_field(&self, other: &Self) -> bool {
        self.is_same_field(other) && self.container == other.container && self.image == other.image
    }

    /// Whether the target is a `variable`, `value`, `parameter` or `path`.
    /// Such a field holds any text, which another controller must pass on to a workload.
    pub fn is_free_form(&self) -> bool {
        self.variable.is_some() || self.value.is_some() || self.parameter.is_some() || self.path.is_some()
    }

    /// The object's name in the member `cluster`.
    pub fn name_in(&self, cluster: &str) -> String {
        self.name.replace("$(CLUSTER)", cluster)
    }

    /// The object's namespace in the member `cluster`. `default` is the FleetRollout's namespace.
    pub fn namespace_in(&self, cluster: &str, default: &str) -> String {
        self.namespace.as_deref().unwrap_or(default).replace("$(CLUSTER)", cluster)
    }
}

impl Targets {
    /// Whether both may have a field in common.
    pub fn overlaps(&self, other: &Self) -> bool {
        let is_shared = Arc::ptr_eq(&self.0, &other.0) && !self.is_empty();
        is_shared || self.iter().any(|target| other.has(target))
    }

    /// Whether one of the targets may name the same field as `field`.
    pub fn has(&self, field: &Target) -> bool {
        self.iter().any(|target| target.is_same_field(field))
    }
}

impl Deref for Targets {
    type Target = [Target];

    fn deref(&self) -> &[Target] {
        &self.0
    }
}

impl FromIterator<Target> for Targets {
    fn from_iter<I: IntoIterator<Item = Target>>(targets: I) -> Self {
        Self(targets.into_iter().collect())
    }
}

impl From<Target> for Targets {
    fn from(target: Target) -> Self {
        Self([target].into())
    }
}

impl From<Vec<Target>> for Targets {
    fn from(targets: Vec<Target>) -> Self {
        Self(targets.into())
    }
}

impl From<Targets> for Vec<Target> {
    fn from(targets: Targets) -> Self {
        targets.to_vec()
    }
}
