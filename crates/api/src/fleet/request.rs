//! Users' requests to a run, such as approvals and rollbacks, and their entries in the record.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Deserializer};

use super::Destination;
use crate::is_default;

crate::schema_structs! {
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

    /// Lets one wave begin.
    pub struct Approval {
        /// The name of the wave to approve.
        #[schemars(length(max = 63))]
        pub wave: String,
        /// The user who approves. The admission policy allows only the caller's own name.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        #[schemars(length(max = 256))]
        pub by: String,
        /// The wave's approver groups that the user is in. The admission policy checks the membership.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 10), inner(length(max = 256)))]
        pub groups: Vec<String>,
        /// When the approval was given, according to the user.
        #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "deserialize_stated_time")]
        pub at: Option<Time>,
        /// The user's reason for the approval.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        #[schemars(length(max = 256))]
        pub reason: String,
    }

    /// Who made a request, when and why.
    pub struct Request {
        /// The user who makes the request. The admission policy allows only the caller's own name.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        #[schemars(length(max = 256))]
        pub by: String,
        /// When the request was made, according to the user.
        #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "deserialize_stated_time")]
        pub at: Option<Time>,
        /// The user's reason for the request.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        #[schemars(length(max = 256))]
        pub reason: String,
    }

    /// Asks for a rollback. Without a destination it undoes the run, or goes back one release if the run succeeded.
    pub struct RollbackRequest {
        /// Who asked, when and why.
        #[serde(flatten)]
        pub request: Request,
        /// Takes every cluster to this release, which must be in the FleetRollout's status.releases.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(max = 128))]
        pub to: Option<String>,
        /// Takes every cluster to what it had before Fairlead's first write.
        #[serde(default, skip_serializing_if = "is_default")]
        pub to_original: bool,
    }

    /// Lets a run skip some of its waits. The targets' health and the checks still apply.
    pub struct ExpediteRequest {
        /// Who asked, when and why.
        #[serde(flatten)]
        pub request: Request,
        /// The release to expedite. If this run is for another release, the request applies to the next run.
        #[schemars(length(max = 128))]
        pub version: String,
        /// What the run does not wait for: any of Bakes, Freezes, Approvals, Gates and Steps.
        #[schemars(length(min = 1, max = 5))]
        pub skip: Vec<Wait>,
    }

    /// Leaves a cluster out of a run. The cluster catches up afterwards.
    pub struct SkipRequest {
        /// Who asked, when and why.
        #[serde(flatten)]
        pub request: Request,
        /// The name of the member to leave out.
        #[schemars(length(max = 253))]
        pub cluster: String,
    }

    /// One request other than an approval. Set exactly one of its fields.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "[has(self.expedite), has(self.skip), has(self.retry), has(self.rollback)].exists_one(set, set)",
        "message": "set exactly one of expedite, skip, retry and rollback"
    }]))]
    pub struct RunRequest {
        /// Lets the run skip bakes, freezes, approvals, gates or canary steps. Health and checks still apply.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub expedite: Option<ExpediteRequest>,
        /// Leaves a cluster out of the run. The cluster catches up afterwards.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub skip: Option<SkipRequest>,
        /// Asks for a retry. Use this if spec.retry is already set.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub retry: Option<Request>,
        /// Asks for a rollback. Use this if spec.rollback is already set.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub rollback: Option<RollbackRequest>,
    }

    /// A user's request, or an edit that removed a safeguard such as an approval.
    #[serde(default)]
    pub struct RecordedRequest {
        /// The number of the latest run at the time.
        pub run: u32,
        /// The release that the request was about.
        pub version: String,
        /// What was requested or done.
        pub action: RequestAction,
        /// The wave that the request was about.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub wave: Option<String>,
        /// The cluster that was to be skipped, paused or resumed.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub cluster: Option<String>,
        /// The release that a rollback was to go to. Empty means what each cluster had before Fairlead.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub to: Option<String>,
        /// What an expedited run was not to wait for.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub skip: Vec<Wait>,
        /// The user who made the request, or the field manager that made the edit.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub by: String,
        /// The approver groups that the user is in.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub groups: Vec<String>,
        /// When the request was made, according to the user.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub at: Option<Time>,
        /// The user's reason for the request.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub reason: String,
        /// When the operator recorded the request.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub recorded_at: Option<Time>,
        /// Whether the request could not be carried out.
        #[serde(skip_serializing_if = "is_default")]
        pub refused: bool,
    }
}

super::schema_enums! {
    /// What a run can be told not to wait for.
    pub enum Wait { Bakes, Freezes, Approvals, Gates, Steps }

    /// What was asked for or done. BypassGates is the annotation that skips freezes and gates.
    pub enum RequestAction {
        Approve, Retry, Rollback, Expedite, Skip, BypassGates, Pause, Resume, Pin, Unpin, RemoveApproval, EditWaves
    }
}

/// A time that a user gave, in the form in which it is stored. `None` if it is before 1970.
pub fn stated_time(time: Timestamp) -> Option<Time> {
    let seconds = Some(time.as_second()).filter(|seconds| *seconds >= 0)?;
    Timestamp::from_second(seconds).ok().map(Time)
}

/// Drops a time that is out of range. The API server accepts such a time, and its request can never be removed.
fn deserialize_stated_time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Time>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.and_then(|text| stated_time(text.parse().ok()?)))
}

impl RecordedRequest {
    /// Where a rollback was to go.
    pub fn destination(&self) -> Option<Destination> {
        self.to
            .as_ref()
            .map(|to| if to.is_empty() { Destination::Original } else { Destination::Release(to.clone()) })
    }

    /// The user's name for a message, or `a person` if the request has none.
    pub fn requester(&self) -> &str {
        if self.by.is_empty() { "a person" } else { &self.by }
    }

    /// `: REASON` for the end of a message, or an empty string if the request has no reason.
    pub fn reason_suffix(&self) -> String {
        if self.reason.is_empty() { String::new() } else { format!(": {}", self.reason) }
    }
}

impl RequestAction {
    /// Whether the action is a command that edited the FleetRollout, and so belongs to no run.
    pub fn is_command(self) -> bool {
        matches!(self, Self::Pause | Self::Resume | Self::Pin | Self::Unpin)
    }

    /// Whether the action only records an edit that was already made, so that the controller has nothing to do.
    pub fn is_edit(self) -> bool {
        self.is_command() || matches!(self, Self::RemoveApproval | Self::EditWaves)
    }
}
