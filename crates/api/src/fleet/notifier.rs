//! The Notifier, which sends the events of a namespace's rollouts to one receiver.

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
    /// The name that a Notifier's `spec.events` uses.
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

super::schema_enums! {
    /// The two kinds of rollout.
    pub enum RolloutKind { Rollout, FleetRollout }
    /// What an event is about.
    pub enum SubjectKind { Rollout, FleetRollout, Workload }
}

crate::schema_structs! {
    /// One receiver, and the events that are sent to it.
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
        /// Posts CloudEvents to the Secret's `url`. If the Secret has a `key`, each request is signed with it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub webhook: Option<Endpoint>,
        /// Posts to a Slack channel, with one thread for each run.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub slack: Option<Slack>,
        /// Posts cards to the Teams workflow at the Secret's `url`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub teams: Option<Endpoint>,
        /// Reports each run as a GitHub deployment, on the commit that the release was built from.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub github: Option<GitHub>,
        /// Selects rollouts by their labels. The default is every rollout in the namespace.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub selector: Option<LabelSelector>,
        /// The events to send. The default is all of them except `restarted`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(min = 1, max = 10))]
        pub events: Vec<EventType>,
    }

    /// A receiver whose address is kept in a Secret.
    pub struct Endpoint {
        /// A Secret whose key `url` holds the receiver's address.
        pub secret_ref: LocalReference,
    }

    /// A Slack channel.
    pub struct Slack {
        /// A Secret whose key `token` holds a bot token with the scope chat:write.
        pub secret_ref: LocalReference,
        /// The channel's ID or name.
        #[schemars(length(min = 1, max = 100))]
        pub channel: String,
    }

    /// A GitHub repository.
    pub struct GitHub {
        /// A Secret whose key `token` holds a token that may write deployments.
        /// For GitHub Enterprise, put the API's address in the key `url`.
        pub secret_ref: LocalReference,
        /// The repository, as OWNER/NAME.
        #[schemars(length(max = 200), regex(pattern = "^[A-Za-z0-9][A-Za-z0-9_-]*/[.]?[A-Za-z0-9_-][A-Za-z0-9._-]*$"))]
        pub repository: String,
        /// The environment of the deployments. The default is the rollout's NAMESPACE/NAME.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 255))]
        pub environment: Option<String>,
        /// The image whose manifest names the commit of a FleetRollout's release.
        /// Set it if neither the FleetRollout's source nor its targets name an image.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 512))]
        pub image: Option<String>,
    }

    /// The Notifier's queue, and the outcome of its deliveries.
    #[serde(default)]
    pub struct NotifierStatus {
        /// The generation of the spec that this status describes.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub observed_generation: Option<i64>,
        /// The condition `Ready`, which is false while messages cannot be delivered.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub conditions: Vec<Condition>,
        /// When the receiver last accepted a message.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub last_sent_at: Option<Time>,
        /// The earliest time at which the next message is sent.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub next_attempt_at: Option<Time>,
        /// How many attempts in a row have failed.
        #[serde(skip_serializing_if = "is_default")]
        pub failures: u32,
        /// How often the receiver has rejected the first message in the queue.
        #[serde(skip_serializing_if = "is_default")]
        pub rejections: u32,
        /// Why the last attempt failed. It is empty after a successful attempt.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub last_error: String,
        /// How many messages were dropped, because the receiver rejected them or the queue was full for too long.
        #[serde(skip_serializing_if = "is_default")]
        pub dropped: u32,
        /// The messages that wait to be sent, the oldest first.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub queue: Vec<Notification>,
        /// A cursor for each rollout, which marks the events that have already been queued.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub rollouts: Vec<Cursor>,
        /// The outcome of the last test message.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub test: Option<TestResult>,
    }

    /// One event of a rollout.
    pub struct Notification {
        /// The event's ID. It is the same in every attempt, and for every Notifier.
        pub id: String,
        /// What happened.
        pub event: EventType,
        /// When the event happened.
        pub at: Option<Time>,
        /// The rollout's kind, or Workload for a restart.
        pub kind: SubjectKind,
        /// The name of the rollout or the workload.
        pub name: String,
        /// For a restart, the workload's API version and kind.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub workload: Option<WorkloadType>,
        /// The number of a FleetRollout's run, or the ID of a Rollout's deployment.
        pub run: i64,
        /// Whether the run is a catch-up, which brings clusters that are behind to the fleet's version.
        #[serde(default, skip_serializing_if = "is_default")]
        pub catch_up: bool,
        /// The release that the event is about.
        pub version: String,
        /// The wave that has passed or is waiting.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub wave: Option<String>,
        /// The RolloutGate that holds the release.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub gate: Option<String>,
        /// The reason for the event, as one CamelCase word.
        #[schemars(with = "String")]
        pub reason: Reason,
        /// The details of the event, for people to read.
        pub message: String,
    }

    /// The kind of a workload that has been restarted.
    pub struct WorkloadType {
        /// The workload's API version, such as `apps/v1`.
        pub api_version: String,
        /// The workload's kind, such as `Deployment`.
        pub kind: String,
    }

    /// A Notifier's place in the events of one rollout, or in the restarts of all workloads.
    pub struct Cursor {
        /// The rollout's kind, or Workload for the cursor of all restarts.
        pub kind: SubjectKind,
        /// The rollout's name.
        pub name: String,
        /// The number of the last transition or deployment that has been read.
        pub position: i64,
        /// The IDs of the events at `position`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub seen: Vec<String>,
        /// The time of the latest event that has been read.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub at: Option<Time>,
        /// When the rollout was found to be gone.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub gone_at: Option<Time>,
        /// The Slack thread or GitHub deployment that gets the latest run's next message.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub thread: Option<Thread>,
    }

    /// A thread in Slack, or a deployment in GitHub that has not ended.
    pub struct Thread {
        /// A fingerprint of the channel or the repository.
        pub receiver: String,
        /// The run that the thread or deployment reports on.
        pub run: i64,
        /// The ID that Slack or GitHub gave the thread or deployment.
        pub id: String,
    }

    /// The outcome of a test message.
    pub struct TestResult {
        /// The value of the annotation fairlead.dev/test that asked for the test.
        pub id: String,
        /// Why the test failed. It is absent if the test succeeded.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub error: Option<String>,
    }
}
