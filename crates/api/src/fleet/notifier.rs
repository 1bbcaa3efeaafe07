//! Who is told of the rollouts in a namespace, and what is still to be sent.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Reason;
use crate::{is_default, kuberik::LocalReference};

/// The annotation that asks a Notifier for a test message. Each new value asks for one.
pub const TEST_ANNOTATION: &str = "fairlead.dev/test";

/// What can happen to a rollout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "documenting them would turn the schema's enum into a union")]
pub enum EventType {
    #[default]
    Started,
    WavePassed,
    ApprovalNeeded,
    Stalled,
    Failed,
    RolledBack,
    Succeeded,
    Drifted,
    Unhealthy,
    Restarted,
}

impl EventType {
    /// As a Notifier's `events` has it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Started => "started",
            Self::WavePassed => "wave-passed",
            Self::ApprovalNeeded => "approval-needed",
            Self::Stalled => "stalled",
            Self::Failed => "failed",
            Self::RolledBack => "rolled-back",
            Self::Succeeded => "succeeded",
            Self::Drifted => "drifted",
            Self::Unhealthy => "unhealthy",
            Self::Restarted => "restarted",
        }
    }
}

super::words! {
    /// The two kinds of rollout.
    pub enum RolloutKind { Rollout, FleetRollout }
    /// What an event is about.
    pub enum SubjectKind { Rollout, FleetRollout, Workload }
}

crate::parts! {
    /// One receiver, and what it is told.
    #[derive(kube::CustomResource)]
    #[kube(
        group = "fairlead.dev", version = "v1alpha1", kind = "Notifier", namespaced, status = "NotifierStatus",
        doc = "Tells a webhook, Slack, Teams or GitHub what happens to the rollouts of its namespace.",
        derive = "Default", derive = "PartialEq",
        printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
        printcolumn = r#"{"name":"Sent","type":"date","jsonPath":".status.lastSentAt"}"#,
        printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#,
        printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
    )]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "[has(self.webhook), has(self.slack), has(self.teams), has(self.github)].exists_one(is_set, is_set)",
        "message": "set exactly one of webhook, slack, teams and github"
    }]))]
    pub struct NotifierSpec {
        /// Posts CloudEvents to the Secret's `url`, signed with its `key` if it has one.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub webhook: Option<Endpoint>,
        /// Keeps a thread for each run.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub slack: Option<Slack>,
        /// Posts cards to the workflow at the Secret's `url`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub teams: Option<Endpoint>,
        /// Keeps a deployment on the commit of each release.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub github: Option<GitHub>,
        /// Picks rollouts by their labels. Absent means every rollout of the namespace.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub selector: Option<LabelSelector>,
        /// What is told. Absent means everything but `restarted`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(min = 1, max = 10))]
        pub events: Vec<EventType>,
    }

    /// A receiver whose address is a secret.
    pub struct Endpoint {
        /// A Secret with the key `url`.
        pub secret_ref: LocalReference,
    }

    /// A Slack channel.
    pub struct Slack {
        /// A Secret with the key `token`, which is a bot token with the scope chat:write.
        pub secret_ref: LocalReference,
        /// The channel's ID or name.
        #[schemars(length(min = 1, max = 100))]
        pub channel: String,
    }

    /// A GitHub repository.
    pub struct GitHub {
        /// A Secret with the key `token`, which may write deployments. For GitHub Enterprise, `url` is the API's address.
        pub secret_ref: LocalReference,
        /// OWNER/NAME.
        #[schemars(length(max = 200), regex(pattern = "^[A-Za-z0-9][A-Za-z0-9_-]*/[.]?[A-Za-z0-9_-][A-Za-z0-9._-]*$"))]
        pub repository: String,
        /// The deployments' environment. The default is the rollout's NAMESPACE/NAME.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 255))]
        pub environment: Option<String>,
        /// The image whose tags are a FleetRollout's releases, if neither its source nor its targets name one.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 512))]
        pub image: Option<String>,
    }

    /// What has been sent, and what waits.
    #[serde(default)]
    pub struct NotifierStatus {
        /// The generation that has been looked at.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub observed_generation: Option<i64>,
        /// `Ready`.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub conditions: Vec<Condition>,
        /// When the receiver last took a message.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub last_sent_at: Option<Time>,
        /// Nothing is sent before then.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub next_attempt_at: Option<Time>,
        /// How many attempts in a row have failed.
        #[serde(skip_serializing_if = "is_default")]
        pub failures: u32,
        /// How often the receiver has rejected the first message of the queue.
        #[serde(skip_serializing_if = "is_default")]
        pub rejections: u32,
        /// Why the last attempt failed. It is empty after one that succeeded.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub last_error: String,
        /// How many messages were given up, because the receiver rejected them or the queue was full for too long.
        #[serde(skip_serializing_if = "is_default")]
        pub dropped: u32,
        /// The messages that wait, the oldest first.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub queue: Vec<Notification>,
        /// How far each rollout's events have been queued.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub rollouts: Vec<Cursor>,
        /// The outcome of the last test message.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub test: Option<TestResult>,
    }

    /// One event of a rollout.
    pub struct Notification {
        /// The same in every attempt, and for every Notifier.
        pub id: String,
        /// What happened.
        pub event: EventType,
        /// When.
        pub at: Option<Time>,
        /// The rollout's kind.
        pub kind: SubjectKind,
        /// The rollout's name.
        pub name: String,
        /// For a workload, its own kind.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub workload: Option<WorkloadType>,
        /// The number of a FleetRollout's run, or the ID of a Rollout's deployment.
        pub run: i64,
        /// Whether that run only brings clusters that are behind to the fleet's version.
        #[serde(default, skip_serializing_if = "is_default")]
        pub catch_up: bool,
        /// The release.
        pub version: String,
        /// The wave that has passed or waits.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub wave: Option<String>,
        /// The RolloutGate that is shut.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub gate: Option<String>,
        /// One word for the message.
        #[schemars(with = "String")]
        pub reason: Reason,
        /// Where and why.
        pub message: String,
    }

    /// The kind of a workload that has been restarted.
    pub struct WorkloadType {
        /// Such as `apps/v1`.
        pub api_version: String,
        /// Such as `Deployment`.
        pub kind: String,
    }

    /// A Notifier's place in the events of one rollout, or in the restarts of all workloads.
    pub struct Cursor {
        /// The rollout's kind.
        pub kind: SubjectKind,
        /// The rollout's name.
        pub name: String,
        /// The number of the last transition or deployment that was looked at.
        pub position: i64,
        /// The IDs of the events at that position.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub seen: Vec<String>,
        /// The time of the latest event.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub at: Option<Time>,
        /// Since when the rollout has been gone.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub gone_at: Option<Time>,
        /// What the next message of the latest run is added to.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub thread: Option<Thread>,
    }

    /// A thread in Slack, or a deployment in GitHub that has not ended.
    pub struct Thread {
        /// A fingerprint of the channel or the repository.
        pub receiver: String,
        /// The run that it is about.
        pub run: i64,
        /// The receiver's name for it.
        pub id: String,
    }

    /// The outcome of a test message.
    pub struct TestResult {
        /// The value of the annotation that asked for it.
        pub id: String,
        /// Why it failed.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub error: Option<String>,
    }
}
