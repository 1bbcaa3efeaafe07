//! The FleetRollout, which says what to release, where, and in what order.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};

use super::{
    Amount, Approvers, Before, Check, Location, NAME, OBJECT_NAME, Phase, Reason, RecordedRequest, Span,
    Step, Target, Traffic, VerifiedRelease,
};
use crate::{is_default, kuberik::LocalReference};

crate::schema_structs! {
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
        /// The version to release, or a source of versions.
        pub release: Release,
        /// Selects the members to release to, by their labels. If absent, the release goes to the hub itself.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub clusters: Option<LabelSelector>,
        /// The workload or field that gets the release in each cluster. Set either target or targets.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub target: Option<Target>,
        /// Several targets for each cluster. They are written in this order, and judged and reverted together.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(min = 1, max = 20))]
        pub targets: Vec<Target>,
        /// Jobs that must succeed in a cluster, one after another, before its targets are written.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 5), extend("x-kubernetes-validations" = [
            { "rule": "self.all(a, self.exists_one(b, b.name == a.name))", "message": "two Jobs have the same name" }
        ]))]
        pub before: Vec<Before>,
        /// The route in which the waves' steps shift traffic to a canary.
        /// If absent, a step's weight is a share of the Pods.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub traffic: Option<Traffic>,
        /// The release account: the ServiceAccount as which Fairlead reads and writes in each member.
        /// A FleetRollout in `shop` uses the account in each member's `shop` namespace.
        #[serde(default = "default_service_account")]
        #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
        pub service_account_name: String,
        /// Checks that every cluster must pass, in addition to its targets being healthy.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 10), extend("x-kubernetes-validations" = [
            { "rule": "self.all(a, self.exists_one(b, b.name == a.name))", "message": "two checks have the same name" }
        ]))]
        pub checks: Vec<Check>,
        /// The groups of clusters that get the release, in order. The default is one wave with every cluster.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 20), extend("x-kubernetes-validations" = [
            { "rule": "self.all(a, self.exists_one(b, b.name == a.name))", "message": "two waves have the same name" }
        ]))]
        pub waves: Vec<Wave>,
        /// How long one cluster has to become healthy. The default is 10m.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub timeout: Option<Span>,
        /// How long new Pods must stay ready before their cluster is verified.
        /// It is also how long a new container may fail before the release counts as failed. The default is 30s.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub grace_period: Option<Span>,
        /// What to do when more than maxFailed clusters of a wave fail. RollbackAll reverts every cluster that the run
        /// changed, RollbackWave reverts the failing wave, and Halt reverts nothing.
        #[serde(default)]
        pub on_failure: OnFailure,
        /// What to do when someone else changes a target after a run. Report, the default, only reports the drift.
        /// Restore puts the fleet's version back.
        #[serde(default, skip_serializing_if = "is_default")]
        pub on_drift: OnDrift,
        /// Stops Fairlead from writing the release to clusters. Bakes and rollbacks continue.
        #[serde(default, skip_serializing_if = "is_default")]
        pub paused: bool,
        /// The other namespaces whose FleetRollouts may name this one in release.after.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 100), inner(length(max = 63), regex(pattern = NAME)))]
        pub promotes_to: Vec<String>,
        /// How many FleetRuns to keep, in addition to those of the latest three catch-ups. The default is 10.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(range(min = 1, max = 100))]
        pub run_history_limit: Option<u16>,
    }

    /// A version, or a source of versions. If both are set, the version wins.
    #[schemars(extend("x-kubernetes-validations" = [
        { "rule": "has(self.version) || has(self.imagePolicy) || has(self.registry) || has(self.after)", "message": "set version, imagePolicy, registry or after" },
        { "rule": "!(has(self.imagePolicy) && has(self.registry))", "message": "set imagePolicy or registry, not both" },
        { "rule": "!has(self.after) || !(has(self.imagePolicy) || has(self.registry))", "message": "after is a source of its own; remove imagePolicy and registry" }
    ]))]
    pub struct Release {
        /// The version to release, as TAG or TAG@DIGEST. It overrides imagePolicy, registry and after.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(regex(pattern = "^[A-Za-z0-9_][A-Za-z0-9._-]{0,127}(@sha256:[0-9a-f]{64})?$"))]
        pub version: Option<String>,
        /// Releases the latest tag of this Flux ImagePolicy, which is in the FleetRollout's namespace.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
        pub image_policy: Option<String>,
        /// Releases the highest tag of an image repository. Only tags such as 1.2.3 and v1.2.3 count.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub registry: Option<RegistrySource>,
        /// Releases what another FleetRollout has verified and kept healthy, such as the one for staging.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub after: Option<After>,
        /// Writes every image as TAG@DIGEST. Otherwise only images that already have a digest get one.
        #[serde(default, skip_serializing_if = "is_default")]
        pub pin_digest: bool,
        /// Secrets in this namespace for looking up digests. They are tried before the workload's own pull Secrets.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 10))]
        pub pull_secrets: Vec<LocalReference>,
        /// Allows plain HTTP when looking up digests.
        #[serde(default, skip_serializing_if = "is_default")]
        pub insecure: bool,
    }

    /// The FleetRollout that gets each release first.
    pub struct After {
        /// The name of the FleetRollout that gets each release first.
        #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
        pub name: String,
        /// The other FleetRollout's namespace, if different. That FleetRollout must list this namespace in promotesTo.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(max = 63), regex(pattern = NAME))]
        pub namespace: Option<String>,
        /// How long the other FleetRollout must have kept a release healthy. The default is 0s.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub soak: Option<Span>,
    }

    /// A repository in an OCI registry. Only tags such as 1.2.3 and v1.2.3 count.
    pub struct RegistrySource {
        /// The image's name without a tag, such as registry.example/search.
        #[schemars(length(min = 1, max = 512))]
        pub image: String,
        /// The range of versions to choose from, such as ">=1.2.0 <2.0.0" or "1.x". The default is every version.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        #[schemars(length(max = 256))]
        pub semver: String,
        /// How often the tags are listed. The default is 1m.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub interval: Option<Span>,
        /// A Secret whose key .dockerconfigjson holds the login for the registry.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub secret_ref: Option<LocalReference>,
        /// Allows plain HTTP to the registry.
        #[serde(default, skip_serializing_if = "is_default")]
        pub insecure: bool,
    }

    /// Clusters that get the release together.
    pub struct Wave {
        /// The name that approvals and messages use for this wave.
        #[schemars(length(max = 63), regex(pattern = NAME))]
        pub name: String,
        /// Selects the wave's clusters from those that no earlier wave has. The default is all of them.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub selector: Option<LabelSelector>,
        /// How many of the matching clusters, as a number or a percentage. Each run picks the same ones.
        /// The default is all.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub take: Option<Amount>,
        /// Skips the wave if it has no clusters. Otherwise an empty wave makes the run wait.
        #[serde(default, skip_serializing_if = "is_default")]
        pub optional: bool,
        /// Makes the wave wait for an approval in the FleetRun, which `fairlead approve` adds.
        #[serde(default, skip_serializing_if = "is_default")]
        pub approval: bool,
        /// Makes the wave wait for a number of approvals from users in certain groups.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub approvers: Option<Approvers>,
        /// Canary steps. In each cluster, a copy of the first target runs the release and gets these shares of the
        /// traffic before the targets are written.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 10))]
        pub steps: Vec<Step>,
        /// Checks that this wave's clusters must pass, in addition to spec.checks.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 5))]
        pub checks: Vec<Check>,
        /// How long each of the wave's clusters must stay healthy once all are verified. The default is 0s.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub bake: Option<Span>,
        /// How many clusters are updated at once, as a number or a percentage. The default is 1.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub max_parallel: Option<Amount>,
        /// How many clusters may fail before onFailure applies, as a number or a percentage. The default is 0.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub max_failed: Option<Amount>,
        /// How many clusters may be Unverified before the run waits, as a number or a percentage. The default is 0.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub max_unverified: Option<Amount>,
    }

    /// The rollout's current state.
    #[serde(default)]
    pub struct FleetRolloutStatus {
        /// The generation of the spec that this status describes.
        pub observed_generation: i64,
        /// The phase of the latest run, or Waiting before the first run. It is never Superseded.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub phase: Option<Phase>,
        /// What happens next, or what the release is waiting for.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub message: String,
        /// The fleet's version: the last release whose run ended Succeeded or Partial, or that a rollback went to.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub version: Option<String>,
        /// The release that the spec asks for now.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub release: Option<String>,
        /// The latest releases that failed or were rolled back. They wait for a retry.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub rejected: Vec<String>,
        /// The releases that the FleetRollout in release.after rejected, or replaced before they were released here.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub not_promoted: Vec<String>,
        /// The last five requests to the two latest runs that could not be carried out.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub refused: Vec<RecordedRequest>,
        /// Everything that the release is waiting for. At most ten clusters are listed.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub holds: Vec<Hold>,
        /// The releases that a rollback can go to, the oldest first.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub releases: Vec<VerifiedRelease>,
        /// The name of the latest FleetRun.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub run: Option<String>,
        /// The conditions Ready, Reconciling, Stalled, ReleaseFound, InSync and Healthy.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        #[schemars(schema_with = "crate::kuberik::conditions_schema")]
        pub conditions: Vec<Condition>,
    }

    /// Something that a release waits for.
    pub struct Hold {
        /// The reason for the hold, as one CamelCase word.
        #[schemars(with = "String")]
        pub reason: Reason,
        /// The wave, cluster, schedule or other FleetRollout that the hold is about.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub subject: String,
        /// A description of the hold, for people to read.
        pub message: String,
    }
}

super::schema_enums! {
    /// RollbackAll reverts every cluster, RollbackWave those of the failing wave, and Halt none.
    pub enum OnFailure { RollbackAll, RollbackWave, Halt }

    /// Report only reports the drift, and Restore puts the release back.
    pub enum OnDrift { Report, Restore }
}

impl FleetRolloutSpec {
    /// `target` or `targets`, with each `namespace` and `on` removed that is the default.
    /// `namespace` is the FleetRollout's.
    pub fn all_targets(&self, namespace: &str) -> Vec<Target> {
        let normalized = |target: &Target| Target {
            namespace: target.namespace.clone().filter(|other| other != namespace),
            on: target.on.or(target.unquoted_on).filter(|on| *on == Location::Hub),
            unquoted_on: None,
            ..target.clone()
        };
        self.target.iter().chain(&self.targets).map(normalized).collect()
    }

    /// The rollout's checks, followed by those of each wave.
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

    /// Sets the wave, cluster, schedule or FleetRollout that the hold is about.
    #[must_use]
    pub fn about(self, subject: &str) -> Self {
        Self { subject: subject.to_owned(), ..self }
    }
}

fn default_service_account() -> String {
    "fairlead-release".into()
}
