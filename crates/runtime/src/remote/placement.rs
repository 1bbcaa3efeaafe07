use std::{collections::BTreeMap, fmt};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::{Error, Key, Next, Progress, conditions::Stamp};

/// How many clusters a message names.
const MAX_NAMED_CLUSTERS: usize = 5;

/// The state of a parent's children in one cluster.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum State {
    /// The children exist as wanted.
    Placed,
    /// The children are being created or updated.
    Placing,
    /// No child is wanted in the cluster any more, and some may still exist.
    Removing,
    /// This object has a wanted child's name but does not belong to the parent. The object is checked again with
    /// backoff.
    Taken(Key),
    /// The cluster refused a request, which is retried with backoff.
    Failed(Error),
    /// Children are wanted there, but the cluster is unhealthy or not in the fleet.
    Unavailable(Error),
    /// No child is wanted in the cluster any more, but the cluster is unhealthy, has left, or refuses the deletion. See
    /// [`WhenLost`](super::WhenLost).
    Stranded(Error),
}

impl State {
    /// The variant's name, for a status field or a condition.
    pub fn reason(&self) -> &'static str {
        severity_and_condition(self).1
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Placed => f.write_str("placed"),
            Self::Placing => f.write_str("being placed"),
            Self::Removing => f.write_str("being removed"),
            Self::Taken(object) => {
                write!(f, "{} exists and belongs to someone else; remove or rename it", object.name)
            }
            Self::Failed(error) | Self::Unavailable(error) => error.fmt(f),
            Self::Stranded(error) => write!(f, "cannot be cleaned up: {error}"),
        }
    }
}

/// What [`place`](super::RemoteChildren::place) knows so far. It prints as a short summary.
#[derive(Clone, Debug, Default)]
pub struct Placement(pub(super) BTreeMap<String, State>);

impl Placement {
    /// Each cluster where children are wanted or may still exist, sorted by name.
    pub fn clusters(&self) -> impl Iterator<Item = (&str, &State)> {
        self.0.iter().map(|(cluster, state)| (cluster.as_str(), state))
    }

    /// Whether every wanted child exists and no other does.
    pub fn is_complete(&self) -> bool {
        self.unfinished().next().is_none()
    }

    /// [`is_complete`](Self::is_complete) as the result of a [`Subroutine`](crate::lifecycle::Subroutine).
    pub fn progress(&self) -> Progress {
        if self.is_complete() {
            Progress::done()
        } else {
            Progress::waiting(self.to_string()).again(Next::on_change())
        }
    }

    /// Sums up the placement in a condition. The reason is the name of the worst [`State`] of any cluster.
    pub fn set_condition(&self, conditions: &mut Vec<Condition>, type_: &str, stamp: Stamp) {
        let (_, reason, status) = self
            .0
            .values()
            .map(severity_and_condition)
            .max()
            .unwrap_or(severity_and_condition(&State::Placed));
        stamp.set(conditions, type_, status, reason, &self.to_string());
    }

    /// Names the clusters with the worst states, each after a semicolon.
    pub(super) fn unfinished_text(&self) -> String {
        let mut unfinished: Vec<_> = self.unfinished().collect();
        unfinished.sort_by_key(|(_, state)| std::cmp::Reverse(severity_and_condition(state)));
        let named = unfinished.iter().take(MAX_NAMED_CLUSTERS).map(|(cluster, state)| {
            format!("; {}: {state}", if cluster.is_empty() { "the local cluster" } else { cluster })
        });
        let more = unfinished.len().checked_sub(MAX_NAMED_CLUSTERS).filter(|more| *more > 0);
        named.chain(more.map(|more| format!("; and {more} more"))).collect()
    }

    fn unfinished(&self) -> impl Iterator<Item = (&str, &State)> {
        self.clusters().filter(|(_, state)| !matches!(state, State::Placed))
    }
}

/// A state's severity, its name, and the status of its condition.
fn severity_and_condition(state: &State) -> (u8, &'static str, Option<bool>) {
    match state {
        State::Placed => (0, "Placed", Some(true)),
        State::Placing => (1, "Placing", None),
        State::Removing => (2, "Removing", None),
        State::Unavailable(_) => (3, "Unavailable", Some(false)),
        State::Stranded(_) => (4, "Stranded", Some(false)),
        State::Failed(_) => (5, "Failed", Some(false)),
        State::Taken(_) => (6, "Taken", Some(false)),
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let placed = self.0.len() - self.unfinished().count();
        write!(f, "placed in {placed} of {} clusters{}", self.0.len(), self.unfinished_text())
    }
}
