use std::{borrow::Cow, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::{
    Before, Check, Location, Phase, Reason, RecordedRequest, Step, Target, Traffic, VerifiedRelease,
};
use crate::is_default;
use crate::kuberik::LocalReference;

pub(super) const NAME: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
pub(super) const OBJECT_NAME: &str = "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$";

crate::parts! {
    /// What to release, where, and how it is verified.
    #[derive(kube::CustomResource)]
    #[kube(
        group = "fairlead.dev", version = "v1alpha1", kind = "FleetRollout", namespaced, status = "FleetRolloutStatus",
        doc = "Moves a release through waves of clusters, verifies it in each, and rolls it back when it fails.",
        derive = "Default", derive = "PartialEq",
        printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.version"}"#,
        printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
        printcolumn = r#"{"name":"In sync","type":"string","jsonPath":".status.conditions[?(@.type==\"InSync\")].status"}"#,
        printcolumn = r#"{"name":"Healthy","type":"string","jsonPath":".status.conditions[?(@.type==\"Healthy\")].status"}"#,
        printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.message"}"#,
        printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
    )]
    #[schemars(extend("x-kubernetes-validations" = [
        { "rule": "has(self.target) != has(self.targets)", "message": "set exactly one of target and targets" }
    ]))]
    pub struct FleetRolloutSpec {
        /// Where the release comes from.
        pub release: Release,
        /// Picks members by their labels. Absent means the hub itself.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub clusters: Option<LabelSelector>,
        /// What is set in each cluster, if that is one thing.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub target: Option<Target>,
        /// What is set in each cluster, in this order. They are judged and reverted as one.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(min = 1, max = 20))]
        pub targets: Vec<Target>,
        /// Jobs that must succeed in a cluster, one after another, before anything is set there.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 5), extend("x-kubernetes-validations" = [
            { "rule": "self.all(a, self.exists_one(b, b.name == a.name))", "message": "two Jobs have the same name" }
        ]))]
        pub before: Vec<Before>,
        /// The route through which the waves' steps shift traffic. Absent means that a weight is a share of the Pods.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub traffic: Option<Traffic>,
        /// The account, in the namespace of this object's name, as which everything is read and written.
        #[serde(default = "release_account")]
        #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
        pub service_account_name: String,
        /// What must hold besides the target's own health.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 10), extend("x-kubernetes-validations" = [
            { "rule": "self.all(a, self.exists_one(b, b.name == a.name))", "message": "two checks have the same name" }
        ]))]
        pub checks: Vec<Check>,
        /// In order. Absent means one wave of everything.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 20), extend("x-kubernetes-validations" = [
            { "rule": "self.all(a, self.exists_one(b, b.name == a.name))", "message": "two waves have the same name" }
        ]))]
        pub waves: Vec<Wave>,
        /// How long one cluster has to become healthy. The default is 10m.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub timeout: Option<Span>,
        /// How long new Pods must stay ready before their cluster is verified, and how long they may fail at first. The default is 30s.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub grace_period: Option<Span>,
        /// What happens when more clusters of a wave fail than it allows.
        #[serde(default)]
        pub on_failure: OnFailure,
        /// What happens when another manager changes the field after a run.
        #[serde(default, skip_serializing_if = "is_default")]
        pub on_drift: OnDrift,
        /// Stops forward writes. Bakes and rollbacks go on.
        #[serde(default, skip_serializing_if = "is_default")]
        pub paused: bool,
        /// The other namespaces whose FleetRollouts may name this one in release.after.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 100), inner(length(max = 63), regex(pattern = NAME)))]
        pub promotes_to: Vec<String>,
        /// How many FleetRuns are kept, besides the latest three catch-ups. The default is 10.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(range(min = 1, max = 100))]
        pub run_history_limit: Option<u16>,
    }

    /// A version, or a source of versions. A version outranks a source beside it.
    #[schemars(extend("x-kubernetes-validations" = [
        { "rule": "has(self.version) || has(self.imagePolicy) || has(self.registry) || has(self.after)", "message": "set version, imagePolicy, registry or after" },
        { "rule": "!(has(self.imagePolicy) && has(self.registry))", "message": "set imagePolicy or registry, not both" },
        { "rule": "!has(self.after) || !(has(self.imagePolicy) || has(self.registry))", "message": "after is a source of its own; remove imagePolicy and registry" }
    ]))]
    pub struct Release {
        /// A tag, or TAG@DIGEST.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(regex(pattern = "^[A-Za-z0-9_][A-Za-z0-9._-]{0,127}(@sha256:[0-9a-f]{64})?$"))]
        pub version: Option<String>,
        /// A Flux ImagePolicy in this namespace, whose latest tag is released.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
        pub image_policy: Option<String>,
        /// A repository whose highest tag is released.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub registry: Option<RegistrySource>,
        /// Another FleetRollout, whose releases follow here once it has verified and kept them.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub after: Option<After>,
        /// Writes TAG@DIGEST to every image. Otherwise only those that have a digest get one.
        #[serde(default, skip_serializing_if = "is_default")]
        pub pin_digest: bool,
        /// Secrets of this namespace with which to ask for digests, before those that a workload uses.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 10))]
        pub pull_secrets: Vec<LocalReference>,
        /// Allows plain HTTP in asking for digests.
        #[serde(default, skip_serializing_if = "is_default")]
        pub insecure: bool,
    }

    /// The FleetRollout that gets each release first.
    pub struct After {
        /// Its name.
        #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
        pub name: String,
        /// Its namespace, if that is another. It must list this one in promotesTo.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(max = 63), regex(pattern = NAME))]
        pub namespace: Option<String>,
        /// How long it must have kept a release healthy. The default is 0s.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub soak: Option<Span>,
    }

    /// Who may approve a wave.
    pub struct Approvers {
        /// Kubernetes groups. An approver must be in one of them.
        #[schemars(length(min = 1, max = 10), inner(length(min = 1, max = 256)))]
        pub groups: Vec<String>,
        /// How many different people must approve. The default is 1.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(range(min = 1, max = 5))]
        pub count: Option<u8>,
    }

    /// A repository in an OCI registry. Only tags such as 1.2.3 and v1.2.3 count.
    pub struct RegistrySource {
        /// Its name, without a tag.
        #[schemars(length(min = 1, max = 512))]
        pub image: String,
        /// The range to choose from, such as ">=1.2.0 <2.0.0" or "1.x". The default is every version.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        #[schemars(length(max = 256))]
        pub semver: String,
        /// How often the tags are listed. The default is 1m.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub interval: Option<Span>,
        /// A Secret with the key .dockerconfigjson.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub secret_ref: Option<LocalReference>,
        /// Allows plain HTTP.
        #[serde(default, skip_serializing_if = "is_default")]
        pub insecure: bool,
    }

    /// Clusters that get the release together.
    pub struct Wave {
        /// What approvals and messages call it.
        #[schemars(length(max = 63), regex(pattern = NAME))]
        pub name: String,
        /// Picks among the clusters that no earlier wave has. Absent picks all.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub selector: Option<LabelSelector>,
        /// How many of those it takes. The default is all.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub take: Option<Amount>,
        /// Skips it if it is empty, where the run would otherwise wait.
        #[serde(default, skip_serializing_if = "is_default")]
        pub optional: bool,
        /// Has it wait for an approval in the FleetRun.
        #[serde(default, skip_serializing_if = "is_default")]
        pub approval: bool,
        /// Has it wait for approvals from these groups.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub approvers: Option<Approvers>,
        /// The shares of traffic that a copy of the first target gets in each cluster, before the targets are set.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 10))]
        pub steps: Vec<Step>,
        /// What must hold in its clusters besides spec.checks.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 5))]
        pub checks: Vec<Check>,
        /// How long its clusters must stay well once all are verified. The default is 0s.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub bake: Option<Span>,
        /// How many are changed at once. The default is 1.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub max_parallel: Option<Amount>,
        /// How many may fail. The default is 0.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub max_failed: Option<Amount>,
        /// How many may give no verdict. The default is 0.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub max_unverified: Option<Amount>,
    }

    /// Where the rollout stands.
    #[serde(default)]
    pub struct FleetRolloutStatus {
        /// The generation that this speaks of.
        pub observed_generation: i64,
        /// That of its latest run, or Waiting before the first. It is never Superseded.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub phase: Option<Phase>,
        /// What happens next, or what holds it.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub message: String,
        /// The last release whose run ended Succeeded or Partial, or that a rollback went to.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub version: Option<String>,
        /// The release that the spec asks for now.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub release: Option<String>,
        /// The latest releases that failed or were rolled back. They wait for a retry.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub rejected: Vec<String>,
        /// The releases that the FleetRollout in release.after has rejected, or replaced before they came here.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub not_promoted: Vec<String>,
        /// The last five requests to the two latest runs that could not be carried out.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub refused: Vec<RecordedRequest>,
        /// Everything that stands in the release's way, with up to ten clusters.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub holds: Vec<Hold>,
        /// The releases that a rollback can go to, the oldest first.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub releases: Vec<VerifiedRelease>,
        /// The name of the latest FleetRun.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub run: Option<String>,
        /// Ready, Reconciling, Stalled, ReleaseFound, InSync and Healthy.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        #[schemars(schema_with = "crate::kuberik::conditions_schema")]
        pub conditions: Vec<Condition>,
    }

    /// Something that a release waits for.
    pub struct Hold {
        /// One word for it.
        #[schemars(with = "String")]
        pub reason: Reason,
        /// The wave, cluster, schedule or other FleetRollout that it is about.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub subject: String,
        /// What it is.
        pub message: String,
    }
}

super::words! {
    /// RollbackAll reverts every cluster, RollbackWave those of the failing wave, and Halt none.
    pub enum OnFailure { RollbackAll, RollbackWave, Halt }

    /// Report only says so, and Restore puts the release back.
    pub enum OnDrift { Report, Restore }
}

impl FleetRolloutSpec {
    /// Its `target` or its `targets`, with defaults left out. `namespace` is the FleetRollout's.
    pub fn all_targets(&self, namespace: &str) -> Vec<Target> {
        let normalized = |target: &Target| Target {
            namespace: target.namespace.clone().filter(|other| other != namespace),
            on: target.on.or(target.unquoted_on).filter(|on| *on == Location::Hub),
            unquoted_on: None,
            ..target.clone()
        };
        self.target.iter().chain(&self.targets).map(normalized).collect()
    }

    /// Its own checks, and those of each wave.
    pub fn all_checks(&self) -> impl Iterator<Item = &Check> + Clone {
        self.checks.iter().chain(self.waves.iter().flat_map(|wave| &wave.checks))
    }

    /// Whether any wave has steps.
    pub fn has_steps(&self) -> bool {
        self.waves.iter().any(|wave| !wave.steps.is_empty())
    }
}

impl Hold {
    /// A hold without a subject.
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, subject: String::new(), message: message.into() }
    }

    /// Says which wave, cluster, schedule or FleetRollout it is about.
    #[must_use]
    pub fn about(self, subject: &str) -> Self {
        Self { subject: subject.to_owned(), ..self }
    }
}

fn release_account() -> String {
    "fairlead-release".into()
}

/// A duration such as `1h30m` or `2d`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span(pub String);

impl Span {
    /// Its length, up to a year. `None` if it is not a duration.
    pub fn duration(&self) -> Option<Duration> {
        Some(crate::text::parse_duration(&self.0)?.min(Duration::from_secs(365 * 24 * 3600)))
    }
}

impl JsonSchema for Span {
    fn schema_name() -> Cow<'static, str> {
        "Span".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let rule = r"self.matches('^(0|[0-9]{1,3}d|([0-9]{1,3}d)?([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+)$')";
        json_schema!({
            "type": "string", "maxLength": 32,
            "x-kubernetes-validations": [{ "rule": rule, "message": "write a duration such as 90s, 1h30m or 2d" }],
        })
    }
}

/// A number of clusters, or a percentage such as `10%`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Amount {
    /// So many.
    Count(u64),
    /// A share.
    Percent(String),
}

impl Amount {
    /// How many of `total` that is, rounded down. `None` if it is no percentage from 0 to 100.
    pub fn of(&self, total: usize) -> Option<usize> {
        match self {
            Self::Count(count) => Some(usize::try_from(*count).unwrap_or(usize::MAX)),
            Self::Percent(text) => text
                .strip_suffix('%')?
                .parse()
                .ok()
                .filter(|share| *share <= 100)
                .map(|share: usize| total * share / 100),
        }
    }
}

impl JsonSchema for Amount {
    fn schema_name() -> Cow<'static, str> {
        "Amount".into()
    }

    /// A regular expression in the rule would cost too much, since older servers assume a string of 3 MiB here.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let rule = "type(self) == int ? self >= 0 : self == '100%' || (self.endsWith('%') && size(self) < 4)";
        json_schema!({
            "x-kubernetes-int-or-string": true, "pattern": "^(100|[0-9]{1,2})%$",
            "x-kubernetes-validations": [{ "rule": rule, "message": "write a number of clusters, or a whole percentage from 0% to 100%" }],
        })
    }
}
