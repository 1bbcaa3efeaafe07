//! What people ask of a run, and what the record keeps of it.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Deserializer};

use super::Destination;
use crate::is_default;

crate::parts! {
    /// Lets one wave begin.
    pub struct Approval {
        /// The wave.
        #[schemars(length(max = 63))]
        pub wave: String,
        /// Who asked. The admission policy allows only the caller's own name.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        #[schemars(length(max = 256))]
        pub by: String,
        /// Those of the wave's approver groups that they are in. The admission policy checks that too.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 10), inner(length(max = 256)))]
        pub groups: Vec<String>,
        /// When they say that they asked.
        #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "deserialize_stated_time")]
        pub at: Option<Time>,
        /// Why.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        #[schemars(length(max = 256))]
        pub reason: String,
    }

    /// Asks for something.
    pub struct Request {
        /// Who asked. The admission policy allows only the caller's own name.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        #[schemars(length(max = 256))]
        pub by: String,
        /// When they say that they asked.
        #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "deserialize_stated_time")]
        pub at: Option<Time>,
        /// Why.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        #[schemars(length(max = 256))]
        pub reason: String,
    }

    /// Asks for a rollback. Without a destination it undoes the run, or goes back one release if the run got through.
    pub struct RollbackRequest {
        /// Who asked, when and why.
        #[serde(flatten)]
        pub request: Request,
        /// Takes every cluster to this one of the FleetRollout's status.releases.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(max = 128))]
        pub to: Option<String>,
        /// Takes every cluster to what it had before Fairlead's first write.
        #[serde(default, skip_serializing_if = "is_default")]
        pub to_original: bool,
    }

    /// Lifts some of what a run waits for. Health and checks still count.
    pub struct ExpediteRequest {
        /// Who asked, when and why.
        #[serde(flatten)]
        pub request: Request,
        /// The release. If this run is not bringing it, the request is for the next run.
        #[schemars(length(max = 128))]
        pub version: String,
        /// What the run is not to wait for.
        #[schemars(length(min = 1, max = 5))]
        pub skip: Vec<Wait>,
    }

    /// Leaves a cluster out of a run. It catches up afterwards.
    pub struct SkipRequest {
        /// Who asked, when and why.
        #[serde(flatten)]
        pub request: Request,
        /// The name of its member.
        #[schemars(length(max = 253))]
        pub cluster: String,
    }

    /// One request of any kind but an approval.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "[has(self.expedite), has(self.skip), has(self.retry), has(self.rollback)].exists_one(set, set)",
        "message": "set exactly one of expedite, skip, retry and rollback"
    }]))]
    pub struct RunRequest {
        /// Lifts bakes, freezes, approvals or gates.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub expedite: Option<ExpediteRequest>,
        /// Leaves a cluster out.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub skip: Option<SkipRequest>,
        /// A further retry.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub retry: Option<Request>,
        /// A further rollback.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub rollback: Option<RollbackRequest>,
    }

    /// Something that a person asked for, or an edit that took a control away.
    #[serde(default)]
    pub struct RecordedRequest {
        /// The number of the run that was the latest then.
        pub run: u32,
        /// The release that it was about.
        pub version: String,
        /// What was asked.
        pub action: RequestAction,
        /// The wave that it was about.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub wave: Option<String>,
        /// The cluster that was to be skipped, paused or resumed.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub cluster: Option<String>,
        /// The release that a rollback was to go to. Empty means what each cluster had before Fairlead.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub to: Option<String>,
        /// What the run was not to wait for.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub skip: Vec<Wait>,
        /// Who asked, or for an edit its field manager.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub by: String,
        /// The approver groups that they are in.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub groups: Vec<String>,
        /// When they say that they asked.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub at: Option<Time>,
        /// Why.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub reason: String,
        /// When the operator took it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub recorded_at: Option<Time>,
        /// Whether it could not be carried out.
        #[serde(skip_serializing_if = "is_default")]
        pub refused: bool,
    }
}

super::words! {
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

/// The API server takes times that are out of range here, and a request cannot be removed. So such a time is dropped.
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

    /// Who asked, for a sentence.
    pub fn who(&self) -> &str {
        if self.by.is_empty() { "a person" } else { &self.by }
    }

    /// `: REASON`, or nothing.
    pub fn why(&self) -> String {
        if self.reason.is_empty() { String::new() } else { format!(": {}", self.reason) }
    }
}

impl RequestAction {
    /// Whether it is a command that edited the FleetRollout, and so belongs to no run.
    pub fn is_command(self) -> bool {
        matches!(self, Self::Pause | Self::Resume | Self::Pin | Self::Unpin)
    }

    /// Whether it only records an edit that was already made, so that the controller takes no action.
    pub fn is_edit(self) -> bool {
        self.is_command() || matches!(self, Self::RemoveApproval | Self::EditWaves)
    }
}
