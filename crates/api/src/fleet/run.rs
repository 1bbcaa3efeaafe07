//! The FleetRun, which takes users' requests for one run and reports on it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{
    Approval, Approvers, Check, Destination, Reason, Request, RollbackRequest, RunRequest, Series, StepRun,
    Target, Traffic, Wait,
};
use crate::is_default;

crate::schema_structs! {
    /// Users' requests for a run. Requests can only be added, and only a FleetRollout's latest run acts on them.
    #[derive(kube::CustomResource)]
    #[kube(
        group = "fairlead.dev", version = "v1alpha1", kind = "FleetRun", namespaced, status = "FleetRunStatus",
        doc = "One attempt of a FleetRollout. Its spec takes approvals and other requests.",
        derive = "Default", derive = "PartialEq",
        printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.version"}"#,
        printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
        printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.message"}"#,
        printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
    )]
    #[schemars(extend("x-kubernetes-validations" = [
        {
            "rule": "!has(oldSelf.approvals) || oldSelf.approvals.all(old, has(self.approvals) && old in self.approvals)",
            "message": "approvals can only be added; keep those that are there as they are"
        },
        {
            "rule": "!has(oldSelf.requests) || oldSelf.requests.all(old, has(self.requests) && old in self.requests)",
            "message": "requests can only be added; keep those that are there as they are"
        },
        {
            "rule": "!has(oldSelf.retry) || (has(self.retry) && self.retry == oldSelf.retry)",
            "message": "retry cannot be changed; add a further one to spec.requests"
        },
        {
            "rule": "!has(oldSelf.rollback) || (has(self.rollback) && self.rollback == oldSelf.rollback)",
            "message": "rollback cannot be changed; add a further one to spec.requests"
        }
    ]))]
    pub struct FleetRunSpec {
        /// Approvals of waves. An entry can be added, but not changed or removed.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 100))]
        pub approvals: Vec<Approval>,
        /// Starts a new run of the release, once this run is waiting or has ended.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub retry: Option<Request>,
        /// Undoes this run, or takes every cluster to an earlier release.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub rollback: Option<RollbackRequest>,
        /// Requests to expedite the run or skip a cluster, and any retries and rollbacks after the first.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 100))]
        pub requests: Vec<RunRequest>,
    }

    /// A report on a run, copied from the FleetRecord.
    pub struct FleetRunStatus {
        /// The generation of the spec whose requests the operator has read.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub observed_generation: Option<i64>,
        /// The release that the run rolls out or rolls back.
        pub version: String,
        /// Whether the run is a catch-up, which brings clusters that are behind to the fleet's version.
        #[serde(default, skip_serializing_if = "is_default")]
        pub catch_up: bool,
        /// The fleet's version when the run began.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub base: Option<String>,
        /// The releases that were waiting for a retry when this status was written.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub rejected: Vec<String>,
        /// The run's first target.
        pub target: Target,
        /// The run's phase.
        pub phase: Phase,
        /// The reason for the phase, as one CamelCase word.
        #[serde(default)]
        #[schemars(with = "String")]
        pub reason: Reason,
        /// What happens next, or what the run is waiting for.
        #[serde(default)]
        pub message: String,
        /// When the run began.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub started_at: Option<Time>,
        /// The source, field manager or user that started the run.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub started_by: String,
        /// What the run has been told not to wait for.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub expedited: Vec<Wait>,
        /// When the run ended.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub ended_at: Option<Time>,
        /// Whether the run has made its first write. After that, a change of labels moves no cluster to another wave.
        #[serde(default, skip_serializing_if = "is_default")]
        pub frozen: bool,
        /// The cause and extent of the rollback. It is set once the run starts to roll back.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub rollback: Option<Rollback>,
        /// The run's waves, in order.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub waves: Vec<WaveRun>,
        /// The run's clusters, sorted by name. At most 20 are listed, with priority for those in trouble.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub clusters: Vec<ClusterRun>,
        /// How many clusters are left out of `clusters`.
        #[serde(default, skip_serializing_if = "is_default")]
        pub omitted_clusters: u32,
        /// The canary weights and the checks' results over time in a few clusters, for the dashboard's plots.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub series: Vec<Series>,
    }

    /// The cause and extent of a run's rollback.
    pub struct Rollback {
        /// The failure or the request that caused the rollback.
        pub cause: String,
        /// The only wave that is reverted. If absent, all waves are.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub wave: Option<String>,
        /// The release that every cluster goes to. Without `to` or `toOriginal`, each goes to its own previous value.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub to: Option<String>,
        /// Whether each cluster goes to what it had before Fairlead's first write.
        #[serde(default, skip_serializing_if = "is_default")]
        pub to_original: bool,
        /// A retry that was already in the spec when a user asked for the rollback.
        /// Only earlier versions of Fairlead set this field.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub overruled: Option<Request>,
    }

    /// One wave of a run.
    pub struct WaveRun {
        /// The wave's name.
        pub name: String,
        /// The wave's state.
        pub state: WaveState,
        /// A fingerprint of the wave's name, selector and take, which shows whether they have been edited.
        pub picked_by: String,
        /// How many clusters are updated at once.
        pub max_parallel: u32,
        /// How many clusters may fail.
        pub max_failed: u32,
        /// How many clusters may be Unverified.
        pub max_unverified: u32,
        /// Whether the wave needs an approval.
        #[serde(default, skip_serializing_if = "is_default")]
        pub approval: bool,
        /// Who may approve the wave.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub approvers: Option<Approvers>,
        /// The users whose approvals have been accepted.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub approved_by: Vec<String>,
        /// How long each cluster must bake.
        pub bake_seconds: u32,
        /// How long a cluster has to become healthy.
        pub timeout_seconds: u32,
        /// How long Pods must stay ready, and how long a new container may fail.
        pub grace_seconds: u32,
        /// The FleetRollout's spec.checks. If absent, they are the same as in the previous wave.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub checks: Option<Vec<Check>>,
        /// The checks of this wave alone.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub own_checks: Vec<Check>,
        /// The wave's canary steps.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub steps: Vec<StepRun>,
        /// The route in which the steps shift traffic.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub traffic: Option<Traffic>,
    }

    /// One cluster in a run.
    pub struct ClusterRun {
        /// The name of the cluster's member on the hub.
        pub name: String,
        /// The member's namespace.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub namespace: String,
        /// The member's kind. It is Hub for the hub itself.
        pub kind: ClusterKind,
        /// The member's UID.
        pub uid: String,
        /// The cluster's wave, if it is in one.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub wave: Option<String>,
        /// The cluster's state in the run. Current needs no catch-up, and Unchanged needs no revert. Unmatched is
        /// selected but in no wave, and Outside is not part of this run. Left has been deleted from the hub.
        pub state: ClusterState,
        /// Why the cluster is unverified or could not be reverted.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub message: String,
        /// Why the release failed in this cluster.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub failure: Option<String>,
        /// The value that a rollback restores. It is stored before the first write.
        /// Empty means that the field was not set.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub previous: Option<String>,
        /// Whether the cluster was unhealthy before the release.
        #[serde(default, skip_serializing_if = "is_default")]
        pub was_unhealthy: bool,
        /// The faults and measurements from before the release. Only earlier versions of Fairlead set this field.
        #[serde(default, skip_serializing_if = "is_default")]
        pub baseline: Baseline,
        /// The index of the current canary step, or the number of steps once all have passed.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub step: Option<u8>,
        /// When the release was first seen in the field.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub written_at: Option<Time>,
        /// Whether the cluster's check Jobs have succeeded.
        #[serde(default, skip_serializing_if = "is_default")]
        pub jobs_passed: bool,
        /// When the current bake began. A container restart or a bad sample starts the bake over.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub baked_since: Option<Time>,
        /// How long the cluster has been seen healthy in the current bake.
        #[serde(default, skip_serializing_if = "is_default")]
        pub baked_seconds: u32,
        /// How often the bake has started over.
        #[serde(default, skip_serializing_if = "is_default")]
        pub bake_restarts: u32,
        /// Whether the cluster could not be reached for a rollback. It is reverted when it returns.
        #[serde(default, skip_serializing_if = "is_default")]
        pub owes_revert: bool,
        /// Whether the cluster has the run's base version (Current), lacks it (Behind), or failed it and waits for a
        /// retry (Failed).
        #[serde(default, skip_serializing_if = "is_default")]
        pub standing: Standing,
    }

    /// The faults and measurements of a cluster before a release's first write.
    pub struct Baseline {
        /// The faults that already existed. The release is not blamed for them.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub faults: Vec<KnownFault>,
        /// A fingerprint of the manifests that the target Kustomization had built.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub build: Option<String>,
        /// A fingerprint of the source revision from which the target Kustomization had built its manifests.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub source: Option<String>,
        /// A fingerprint of the revision of each workload whose health Flux waits for.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub revisions: Vec<String>,
        /// The events that each compare check counted in the hour before the release.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub rates: Vec<EarlierRate>,
    }

    /// A cluster's events in the hour before a release.
    pub struct EarlierRate {
        /// A fingerprint of the check's queries.
        pub queries: String,
        /// The end of the hour in which the events were counted.
        pub at: Option<Time>,
        /// The number of bad events.
        pub bad: i64,
        /// The number of all events.
        pub total: i64,
    }

    /// Something that was wrong before a release.
    pub struct KnownFault {
        /// The object that had the fault, as KIND/NAMESPACE/NAME.
        pub object: String,
        /// The kind of fault.
        pub kind: FaultKind,
        /// The container that had the fault.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub container: Option<String>,
        /// The Pod that had the fault. It is absent if most of the workload's Pods had it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub pod: Option<String>,
        /// For a DaemonSet, the node that had the fault. It is absent if most nodes had it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub node: Option<String>,
        /// The container's exit code.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub exit_code: Option<i32>,
        /// How long the container ran before it exited.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub lifetime_seconds: Option<u32>,
        /// The reason that a Kustomization or another deployer reported, or the tag that could not be pulled.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub reason: Option<String>,
    }
}

super::schema_enums! {
    /// A run's phase. The last five are final.
    pub enum Phase { Progressing, Waiting, RollingBack, Succeeded, Partial, RolledBack, Halted, Superseded }

    /// A wave's state in a run.
    pub enum WaveState { Pending, Active, Passed, Skipped }

    /// A cluster's state in a run. Current needs no catch-up, and Unchanged needs no revert.
    /// Unmatched is selected but in no wave, and Outside is not part of this run.
    /// Left has been deleted from the hub, and Skipped was skipped or paused.
    pub enum ClusterState {
        Pending, Updating, Verified, Current, Unverified, Failed, Reverting, Reverted, Unchanged, RevertFailed, Unmatched,
        Outside, Left, Skipped
    }

    /// Whether a cluster still needs the fleet's version, has it, or failed it and waits for a retry.
    pub enum Standing { Behind, Current, Failed }

    /// What was wrong with a container, a Pod or another object.
    pub enum FaultKind { Exits, CannotPull, CannotStart, NotReady, Unschedulable, Failed }

    /// The kind of a member's object: Sveltos's, Cluster API's, or none for the hub itself.
    pub enum ClusterKind { SveltosCluster, Cluster, Hub }
}

impl Phase {
    /// Whether a run in this phase has ended.
    pub fn is_over(self) -> bool {
        !matches!(self, Self::Progressing | Self::Waiting | Self::RollingBack)
    }

    /// Whether a run in this phase has made its release the fleet's version.
    pub fn is_success(self) -> bool {
        matches!(self, Self::Succeeded | Self::Partial)
    }
}

impl WaveRun {
    /// How many more approvals the wave needs.
    pub fn missing_approvals(&self) -> usize {
        let needed = self.approvers.as_ref().and_then(|approvers| approvers.count).map_or(1, usize::from);
        if self.approval { needed.saturating_sub(self.approved_by.len()) } else { 0 }
    }
}

impl Rollback {
    /// Where every cluster goes. `None` undoes the run's own writes.
    pub fn destination(&self) -> Option<Destination> {
        self.to.clone().map(Destination::Release).or(self.to_original.then_some(Destination::Original))
    }
}
