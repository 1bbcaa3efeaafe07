//! What each FleetRollout runs in each cluster, for `fairlead versions`. No I/O.

use fairlead_api::fleet::{ClusterHealth, ClusterRecord};
use fairlead_fleet::record::{Current, Record, value_at};
use jiff::Timestamp;
use serde::Serialize;

use super::Severity;

/// One FleetRollout in all its clusters.
#[derive(Serialize)]
pub struct Versions {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// The fleet's release. It is left out for a time in the past.
    pub version: Option<String>,
    /// The clusters, sorted by name.
    pub clusters: Vec<Running>,
}

/// One rollout in one cluster.
#[derive(Default, Serialize)]
pub struct Running {
    /// The member's name.
    pub name: String,
    /// The member's namespace.
    pub namespace: String,
    /// The member's UID.
    #[serde(skip)]
    pub uid: String,
    /// The names of other members that stand for the same cluster.
    pub aliases: Vec<String>,
    /// The version, or `None` if it is not known. It is empty if the target's field is not set.
    pub version: Option<String>,
    /// When the cluster got that version.
    pub since: Option<Timestamp>,
    /// The field manager that set the version. `None` if Fairlead set it.
    pub manager: Option<String>,
    /// What is wrong.
    pub marks: Vec<Mark>,
    /// Why it is not healthy.
    pub message: String,
}

impl Running {
    /// The cluster's severity. A cluster whose version or health is unknown is not shown as good.
    pub fn severity(&self) -> Severity {
        let is_healthy = self.version.is_some() && self.message.is_empty();
        let worst = self.marks.iter().map(|mark| mark.severity()).max();
        worst.unwrap_or(if is_healthy { Severity::Good } else { Severity::Idle })
    }
}

/// Something that is wrong with a cluster.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mark {
    /// It runs something that Fairlead did not give it.
    Drifted,
    /// Its Pods are failing.
    Unhealthy,
    /// It lacks the fleet's version.
    Behind,
    /// It cannot be read.
    Unreachable,
}

impl Mark {
    /// The marks that apply to the cluster.
    pub fn all_of(current: Current<'_>) -> Vec<Self> {
        let health = current.cluster.health;
        let marks = [
            (Self::Drifted, current.is_drifted()),
            (Self::Unhealthy, health == ClusterHealth::Unhealthy),
            (Self::Behind, current.is_behind()),
            (Self::Unreachable, health == ClusterHealth::Unreachable),
        ];
        marks.into_iter().filter_map(|(mark, holds)| holds.then_some(mark)).collect()
    }

    /// The mark's severity.
    pub fn severity(self) -> Severity {
        match self {
            Self::Drifted | Self::Unhealthy => Severity::Bad,
            Self::Behind | Self::Unreachable => Severity::Held,
        }
    }

    fn word(self) -> &'static str {
        match self {
            Self::Drifted => "drifted",
            Self::Unhealthy => "unhealthy",
            Self::Behind => "behind",
            Self::Unreachable => "unreachable",
        }
    }
}

/// A value with its marks, such as `1.2.0 (drifted, unhealthy)`.
pub fn describe(value: Option<&str>, marks: &[Mark]) -> String {
    let value = match value {
        None => "unknown",
        Some("") => "no version",
        Some(value) => value,
    };
    match marks {
        [] => value.to_owned(),
        _ => format!("{value} ({})", Vec::from_iter(marks.iter().map(|mark| mark.word())).join(", ")),
    }
}

/// The clusters as they were last seen, or as they were `at` that time.
pub fn clusters(record: &Record, at: Option<Timestamp>) -> Vec<Running> {
    let mut all: Vec<Running> = match at {
        None => record.current().map(running_now).collect(),
        Some(at) => record.clusters.iter().filter_map(|cluster| running_at(cluster, at)).collect(),
    };
    all.sort_by(|a, b| (&a.name, &a.namespace).cmp(&(&b.name, &b.namespace)));
    all
}

fn unknown_version(cluster: &ClusterRecord) -> Running {
    Running {
        name: cluster.member.name.clone(),
        namespace: cluster.member.namespace.clone(),
        uid: cluster.member.uid.clone(),
        aliases: cluster.aliases.clone(),
        ..Running::default()
    }
}

fn running_now(current: Current<'_>) -> Running {
    let change = current.field.and_then(|field| field.history.last()).filter(|_| current.value().is_some());
    Running {
        version: current.value().map(str::to_owned),
        since: change.and_then(|change| change.since.as_ref()).map(|since| since.0),
        manager: change.and_then(|change| change.manager.clone()),
        marks: Mark::all_of(current),
        message: current.cluster.health_message.clone(),
        ..unknown_version(current.cluster)
    }
}

/// The cluster at a past time, or `None` if it had left by then. The record keeps past values, but not past health.
fn running_at(cluster: &ClusterRecord, at: Timestamp) -> Option<Running> {
    if cluster.left_at.as_ref().is_some_and(|left| left.0 <= at) {
        return None;
    }
    let Some((field, change)) = cluster.fields.iter().find_map(|field| Some((field, value_at(field, at)?)))
    else {
        return (!cluster.deselected && !cluster.has_left()).then(|| unknown_version(cluster));
    };
    let mut earlier = field.history.iter().take_while(|other| !std::ptr::eq(*other, change));
    let last_release =
        earlier.by_ref().filter(|other| other.manager.is_none() || other.verified_at.is_some()).last();
    let is_drifted = change.manager.is_some()
        && !change.found
        && change.verified_at.is_none()
        && last_release.is_some_and(|release| release.value != change.value);
    Some(Running {
        version: Some(change.value.clone()),
        since: change.since.as_ref().map(|since| since.0),
        manager: change.manager.clone(),
        marks: Vec::from_iter(is_drifted.then_some(Mark::Drifted)),
        ..unknown_version(cluster)
    })
}
