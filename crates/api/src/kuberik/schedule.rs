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
    /// Selects rollouts by their labels. `{}` selects all.
    pub rollout_selector: LabelSelector,
    /// The schedule is active while any of these rules matches. At most 1,000 rules are allowed.
    #[schemars(length(min = 1))]
    pub rules: Vec<ScheduleRule>,
    /// The IANA time zone whose wall clock the rules follow.
    #[serde(default = "default_timezone")]
    pub timezone: String,
    /// Allow permits deployments only while the schedule is active. Deny permits them only while it is not.
    #[serde(default)]
    pub action: ScheduleAction,
}

fn default_timezone() -> String {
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
    /// Selects namespaces by their labels. The default is all namespaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
    /// The fields of a RolloutSchedule.
    #[serde(flatten)]
    pub schedule: RolloutScheduleSpec,
}

/// What an active schedule does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ScheduleAction {
    /// Deploy only while the schedule is active.
    Allow,
    /// Deploy only while the schedule is not active.
    #[default]
    Deny,
}

/// A recurring window of time. The rule matches when every field that is set matches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleRule {
    /// The name that `status.activeRules` shows for this rule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The window's hours. It runs past midnight unless `end` is after `start`. The default is all day.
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
    /// The first minute of the window, as `HH:MM`.
    #[schemars(pattern(TIME))]
    pub start: String,
    /// The first minute after the window, as `HH:MM`.
    #[schemars(pattern(TIME))]
    pub end: String,
}

/// A range of dates, including both ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DateRange {
    /// The first date, as `YYYY-MM-DD`.
    #[schemars(pattern(DATE))]
    pub start: String,
    /// The last date, as `YYYY-MM-DD`.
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

/// A schedule's current state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ScheduleStatus {
    /// Whether any rule matches now.
    #[serde(skip_serializing_if = "is_default")]
    pub active: bool,
    /// The names of the rules that match now.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub active_rules: Vec<String>,
    /// When `active` next changes, if it ever does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_transition: Option<Time>,
    /// The RolloutGates that the schedule manages.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub managed_gates: Vec<String>,
    /// How many Rollouts the schedule selects.
    #[serde(skip_serializing_if = "is_default")]
    pub matching_rollouts: i64,
    /// The condition `Ready`, which is false if the schedule is invalid or its gates cannot be written.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions_schema")]
    pub conditions: Vec<Condition>,
}
