use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::conditions_schema;
use crate::is_default;

const TIME: &str = r"^([01]\d|2[0-3]):[0-5]\d$";
const DATE: &str = r"^\d{4}-\d{2}-\d{2}$";

/// When the selected Rollouts may deploy.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "kuberik.com",
    version = "v1alpha1",
    kind = "RolloutSchedule",
    doc = "Opens and closes a gate on Rollouts in its namespace by the clock.",
    namespaced,
    status = "ScheduleStatus",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Action","type":"string","jsonPath":".spec.action"}"#,
    printcolumn = r#"{"name":"Active","type":"boolean","jsonPath":".status.active"}"#,
    printcolumn = r#"{"name":"Matching","type":"integer","jsonPath":".status.matchingRollouts"}"#,
    printcolumn = r#"{"name":"Changes","type":"string","jsonPath":".status.nextTransition"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct RolloutScheduleSpec {
    /// The Rollouts' labels. `{}` selects all.
    pub rollout_selector: LabelSelector,
    /// The schedule is active while any of these matches. At most 1,000 are evaluated.
    #[schemars(length(min = 1))]
    pub rules: Vec<ScheduleRule>,
    /// The IANA time zone whose wall clock the rules follow.
    #[serde(default = "utc")]
    pub timezone: String,
    /// What being active means.
    #[serde(default)]
    pub action: ScheduleAction,
}

fn utc() -> String {
    "UTC".to_owned()
}

/// When the selected Rollouts of the selected namespaces may deploy.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "kuberik.com",
    version = "v1alpha1",
    kind = "ClusterRolloutSchedule",
    doc = "Opens and closes a gate on Rollouts across namespaces by the clock.",
    status = "ScheduleStatus",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Action","type":"string","jsonPath":".spec.action"}"#,
    printcolumn = r#"{"name":"Active","type":"boolean","jsonPath":".status.active"}"#,
    printcolumn = r#"{"name":"Matching","type":"integer","jsonPath":".status.matchingRollouts"}"#,
    printcolumn = r#"{"name":"Changes","type":"string","jsonPath":".status.nextTransition"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct ClusterRolloutScheduleSpec {
    /// The namespaces' labels. Absent selects all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
    /// The fields of a RolloutSchedule.
    #[serde(flatten)]
    pub schedule: RolloutScheduleSpec,
}

/// What an active schedule does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ScheduleAction {
    /// Deploy only while it is active.
    Allow,
    /// Deploy only while it is not.
    #[default]
    Deny,
}

/// Matches while all the parts that it has match.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleRule {
    /// Shown in `status.activeRules`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The hours. Absent means all day.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_range: Option<TimeRange>,
    /// The days on which the window opens. Absent or empty means every day.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub days_of_week: Vec<DayOfWeek>,
    /// The dates on which the window opens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date_range: Option<DateRange>,
}

/// A daily window. It runs past midnight unless `end` is after `start`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TimeRange {
    /// The first minute inside it, as `HH:MM`.
    #[schemars(pattern(TIME))]
    pub start: String,
    /// The first minute after it, as `HH:MM`.
    #[schemars(pattern(TIME))]
    pub end: String,
}

/// A run of days.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DateRange {
    /// The first, as `YYYY-MM-DD`.
    #[schemars(pattern(DATE))]
    pub start: String,
    /// The last, as `YYYY-MM-DD`.
    #[schemars(pattern(DATE))]
    pub end: String,
}

/// A day of the week.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum DayOfWeek {
    Monday,
    Tuesday,
    Wednesday,
    Thursday,
    Friday,
    Saturday,
    Sunday,
}

/// Where a schedule stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ScheduleStatus {
    /// Whether any rule matches now.
    #[serde(skip_serializing_if = "is_default")]
    pub active: bool,
    /// The names of the rules that do.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub active_rules: Vec<String>,
    /// When `active` next changes, if it ever does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_transition: Option<Time>,
    /// The gates that it keeps.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub managed_gates: Vec<String>,
    /// How many Rollouts it selects.
    #[serde(skip_serializing_if = "is_default")]
    pub matching_rollouts: i64,
    /// `Ready`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions_schema")]
    pub conditions: Vec<Condition>,
}
