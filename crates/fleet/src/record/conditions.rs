//! The conditions `InSync` and `Healthy`, which describe the clusters as they are now. No I/O.

use fairlead_api::fleet::{ClusterHealth, Hold, Reason};

use super::{Current, Record, names};

pub(crate) const IN_SYNC: &str = "InSync";
pub(crate) const HEALTHY: &str = "Healthy";

/// One condition. `status` is `None` while that is unknown.
pub(crate) struct FleetCondition {
    pub(crate) status: Option<bool>,
    pub(crate) reason: Reason,
    pub(crate) message: String,
}

impl FleetCondition {
    fn new(status: impl Into<Option<bool>>, reason: Reason, message: impl Into<String>) -> Self {
        Self { status: status.into(), reason, message: message.into() }
    }

    /// The condition as an entry of `status.holds`, if it needs a person's attention.
    pub(crate) fn as_hold(&self) -> Option<Hold> {
        let needs_attention =
            matches!(self.reason, Reason::Drifted | Reason::RestoreStopped | Reason::Unhealthy);
        needs_attention.then(|| Hold::new(self.reason, &self.message))
    }
}

/// The clusters that one message is about.
struct Group<'a> {
    names: String,
    first: Current<'a>,
    is_one: bool,
}

impl<'a> Group<'a> {
    fn matching(record: &'a Record, is_in: impl Fn(Current<'a>) -> bool) -> Option<Self> {
        let all: Vec<Current<'a>> = record.current().filter(|current| is_in(*current)).collect();
        let first = *all.iter().min_by_key(|current| current.cluster.name())?;
        Some(Self { names: names(all.iter().map(|current| current.cluster)), first, is_one: all.len() == 1 })
    }

    /// Such as `oslo is unhealthy: WHY`, or `oslo, rome are unhealthy; in oslo: WHY`.
    fn describe(&self, verbs: [&str; 2], what: &str, why: &str) -> String {
        let [singular, plural] = verbs;
        match self.is_one {
            true => format!("{} {singular} {what}: {why}", self.names),
            false => format!("{} {plural} {what}; in {}: {why}", self.names, self.first.cluster.name()),
        }
    }

    fn change(&self) -> String {
        match (self.first.value(), self.first.manager()) {
            (None, _) => self.first.cluster.health_message.clone(),
            (Some(value), Some(manager)) => format!("{manager} has set the field to {value:?}"),
            (Some(value), None) => {
                format!(
                    "it runs {value:?}, which no other manager has set, so the record may be from an older backup"
                )
            }
        }
    }
}

pub(crate) fn in_sync(record: &Record) -> FleetCondition {
    if let Some(group) = Group::matching(record, Current::is_restore_stopped) {
        let message = group.describe(["has", "have"], "drifted again after three restores", &group.change());
        let version = record.head.version.as_deref().unwrap_or_default();
        let remedy = format!("stop that manager from setting the field, then roll back to {version}");
        return FleetCondition::new(false, Reason::RestoreStopped, format!("{message}; {remedy}"));
    }
    if let Some(group) = Group::matching(record, Current::is_drifted) {
        return FleetCondition::new(
            false,
            Reason::Drifted,
            group.describe(["has", "have"], "drifted", &group.change()),
        );
    }
    if let Some(group) = Group::matching(record, Current::is_behind) {
        let why = format!("it runs {:?}", group.first.value().unwrap_or_default());
        return FleetCondition::new(false, Reason::Behind, group.describe(["is", "are"], "behind", &why));
    }
    let is_unread = |current: Current<'_>| current.value().is_none();
    unknown(record, is_unread).unwrap_or_else(|| {
        FleetCondition::new(true, Reason::InSync, "Every cluster has what Fairlead last gave it")
    })
}

pub(crate) fn healthy(record: &Record) -> FleetCondition {
    if let Some(group) = Group::matching(record, |current| current.cluster.health == ClusterHealth::Unhealthy)
    {
        let message = group.describe(["is", "are"], "unhealthy", &group.first.cluster.health_message);
        return FleetCondition::new(false, Reason::Unhealthy, message);
    }
    unknown(record, |current| current.cluster.health != ClusterHealth::Healthy).unwrap_or_else(|| {
        FleetCondition::new(true, Reason::Healthy, "The target is healthy in every cluster")
    })
}

/// The condition with the status `Unknown`, if a cluster is unreachable or has no verdict, or if there is no cluster.
fn unknown(record: &Record, is_unknown: fn(Current<'_>) -> bool) -> Option<FleetCondition> {
    if let Some(group) =
        Group::matching(record, |current| current.cluster.health == ClusterHealth::Unreachable)
    {
        let message = group.describe(["is", "are"], "unreachable", &group.first.cluster.health_message);
        return Some(FleetCondition::new(None, Reason::Unreachable, message));
    }
    if let Some(group) = Group::matching(record, is_unknown) {
        let why = Some(&*group.first.cluster.health_message).filter(|why| !why.is_empty());
        let message =
            group.describe(["gives", "give"], "no verdict", why.unwrap_or("it has not been read yet"));
        return Some(FleetCondition::new(None, Reason::Unknown, message));
    }
    record
        .current()
        .next()
        .is_none()
        .then(|| FleetCondition::new(None, Reason::NoClusters, "No cluster is followed"))
}
