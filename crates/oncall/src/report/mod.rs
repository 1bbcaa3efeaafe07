//! The status report of a Rollout or FleetRollout, which the terminal, `-o json` and the dashboard share. No I/O.

mod commands;
pub mod fleet;
pub mod history;
mod remedies;
pub mod rollout;
mod stages;
pub mod versions;

use std::sync::Arc;

pub use fairlead_api::fleet::RolloutKind as Kind;

use fairlead_api::{
    LAST_ACTION, LastAction,
    fleet::{self as api, FleetRollout, FleetRun, FleetRunStatus, Phase, Reason},
    kuberik::{HealthCheck, Rollout, RolloutGate},
};
use fairlead_fleet::record::Record;
use fairlead_schedule::Schedule;
use jiff::Timestamp;
use kube::{ResourceExt, core::ObjectMeta};
use serde::Serialize;

use self::commands::Commands;
pub use self::commands::Invocation;
use crate::records::StoredRecord;

/// One rollout, with the objects that belong to it.
#[derive(Clone)]
pub enum Subject {
    /// A Rollout, which is kuberik's kind.
    Rollout(SingleRollout),
    /// A FleetRollout.
    Fleet(Fleet),
}

/// A Rollout, with the objects that belong to it.
#[derive(Clone)]
pub struct SingleRollout {
    /// The object.
    pub rollout: Arc<Rollout>,
    /// The gates that name the Rollout.
    pub gates: Vec<Arc<RolloutGate>>,
    /// The HealthChecks that the Rollout selects in its own namespace.
    pub checks: Vec<Arc<HealthCheck>>,
    /// The schedules that may have closed its gates.
    pub schedules: Arc<[Arc<Schedule>]>,
}

/// A FleetRollout, with the objects that belong to it.
#[derive(Clone, Default)]
pub struct Fleet {
    /// The object.
    pub rollout: Arc<FleetRollout>,
    /// Its runs, newest first.
    pub runs: Vec<Arc<FleetRun>>,
    /// Its record. `None` if it has none, or the record was not read.
    pub record: Option<Arc<StoredRecord>>,
    /// The gates that name it. Gates are read only while one holds a FleetRollout.
    pub gates: Vec<Arc<RolloutGate>>,
}

impl Fleet {
    /// The run that the FleetRollout's status names.
    pub fn run(&self) -> Option<&FleetRun> {
        let name = self.rollout.status.as_ref()?.run.as_ref()?;
        self.runs.iter().map(|run| &**run).find(|run| run.name_any() == *name)
    }

    /// The [run](Self::run) with its status, for an action on the run.
    pub fn reported_run(&self) -> Result<(&FleetRun, &FleetRunStatus), &'static str> {
        let run = self.run().and_then(|run| Some((run, run.status.as_ref()?)));
        run.ok_or("has no run yet, or none that you may list")
    }

    /// The decoded record. A damaged page gives `None`; the operator reports that in the FleetRollout's status.
    pub fn record(&self) -> Option<&Record> {
        self.record.as_ref()?.decode().ok()
    }

    /// The holds in the FleetRollout's status.
    pub fn holds(&self) -> &[api::Hold] {
        self.rollout.status.as_ref().map_or(&[], |status| &status.holds)
    }

    /// Whether the FleetRollout's status has a hold with this reason.
    pub fn has_hold(&self, reason: Reason) -> bool {
        self.holds().iter().any(|hold| hold.reason == reason)
    }

    /// Whether a cluster runs something that Fairlead did not give it.
    pub fn has_drifted(&self) -> bool {
        self.has_hold(Reason::Drifted) || self.has_hold(Reason::RestoreStopped)
    }

    /// The latest run. It has every cluster if the record was read, and otherwise those that the FleetRun lists.
    pub fn latest(&self) -> Option<FleetRunStatus> {
        self.record().and_then(Record::report).or_else(|| self.run()?.status.clone())
    }
}

/// Whether the whole run is being undone, or has been.
pub fn has_full_rollback(run: &FleetRunStatus) -> bool {
    run.rollback.as_ref().is_some_and(|rollback| rollback.wave.is_none())
}

impl Subject {
    /// The rollout's kind.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Rollout(_) => Kind::Rollout,
            Self::Fleet(_) => Kind::FleetRollout,
        }
    }

    /// The rollout's metadata.
    pub fn metadata(&self) -> &ObjectMeta {
        match self {
            Self::Rollout(single) => &single.rollout.metadata,
            Self::Fleet(fleet) => &fleet.rollout.metadata,
        }
    }

    /// The rollout's name.
    pub fn name(&self) -> &str {
        self.metadata().name.as_deref().unwrap_or_default()
    }

    /// The rollout's namespace.
    pub fn namespace(&self) -> &str {
        self.metadata().namespace.as_deref().unwrap_or_default()
    }

    /// Builds the rollout's report as of `now`.
    pub fn report(&self, invocation: &Invocation, now: Timestamp) -> Report {
        let kind = self.kind();
        let namespace = self.namespace().to_owned();
        let name = self.name().to_owned();
        let commands = Commands { invocation, kind, namespace: &namespace, name: &name };
        let mut status = match self {
            Self::Rollout(single) => rollout::release_status(single, &commands, now),
            Self::Fleet(fleet) => fleet::release_status(fleet, &commands),
        };
        if let Some(what) =
            self.unanswered().filter(|_| status.holds.iter().all(|hold| hold.reason != "Unseen"))
        {
            let message = format!("No operator has taken {what} yet");
            status.message = format!("{message}. Before that: {}", status.message);
            status.holds.insert(
                0,
                Hold::new("Unanswered", message + "; if this lasts, check that Fairlead is running", []),
            );
        }
        let gates = if let Self::Rollout(single) = self { &single.gates[..] } else { &[] };
        let objects = gates.iter().map(|gate| &gate.metadata).chain([self.metadata()]);
        let actions = objects
            .filter_map(|object| serde_json::from_str(object.annotations.as_ref()?.get(LAST_ACTION)?).ok());
        Report {
            kind,
            namespace,
            name,
            status,
            last_action: actions.max_by_key(|action: &LastAction| action.at),
        }
    }

    /// Describes a request or an edit that the status does not reflect yet.
    pub fn unanswered(&self) -> Option<String> {
        match self {
            Self::Rollout(single) => rollout::unanswered(single),
            Self::Fleet(fleet) => fleet::unanswered(fleet),
        }
    }

    /// Why the operator refused the last rollback request.
    pub fn refused_rollback(&self) -> Option<String> {
        let Self::Fleet(fleet) = self else { return None };
        let hold = fleet.holds().iter().find(|hold| hold.reason == Reason::RollbackRefused)?;
        Some(hold.message.clone())
    }

    /// Whether the FleetRollout that this one follows has rejected or replaced the release.
    pub fn is_not_promoted(&self, version: &String) -> bool {
        let Self::Fleet(fleet) = self else { return false };
        fleet.rollout.status.as_ref().is_some_and(|status| status.not_promoted.contains(version))
    }

    /// The latest requests that the operator could not carry out.
    pub fn refused(&self) -> &[api::RecordedRequest] {
        match self {
            Self::Fleet(fleet) => fleet.rollout.status.as_ref().map_or(&[], |status| &status.refused),
            Self::Rollout(_) => &[],
        }
    }

    /// How `version` has ended, or by default the wanted release. `None` while that is undecided.
    pub fn outcome(&self, version: Option<&str>) -> Option<Outcome> {
        match self {
            Self::Rollout(single) => rollout::outcome(single, version),
            Self::Fleet(fleet) => fleet::outcome(fleet, version),
        }
    }
}

/// How a release has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    /// The release is running.
    Released,
    /// The release cannot get through unless a person acts.
    Failed,
}

/// All that is shown of one rollout.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Its kind.
    pub kind: Kind,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// The status of its release.
    #[serde(flatten)]
    pub status: ReleaseStatus,
    /// The last command that changed it.
    pub last_action: Option<LastAction>,
}

/// The status of a release.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ReleaseStatus {
    /// One word, such as `Progressing`.
    pub phase: String,
    /// The severity of `phase`.
    #[serde(rename = "mood")]
    pub severity: Severity,
    /// The last release that got through.
    pub version: Option<String>,
    /// The release that is wanted.
    pub release: Option<String>,
    /// What runs, and what is coming or has failed.
    pub headline: String,
    /// What happens next, or what holds it.
    pub message: String,
    /// The waves, or the gates and the bake, in order.
    pub stages: Vec<Stage>,
    /// Everything that blocks the release.
    pub holds: Vec<Hold>,
    /// The runs or deployments, newest first.
    pub history: Vec<Entry>,
}

/// Decides the colour and the symbol of a state. Later variants are more urgent. Fields of this type are serialized as
/// `mood`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Nothing is going on.
    Idle,
    /// All is well.
    Good,
    /// Work is under way.
    Busy,
    /// Progress is blocked.
    Held,
    /// A rollback is under way, or has ended.
    Undone,
    /// Something has failed.
    Bad,
}

impl From<Phase> for Severity {
    fn from(phase: Phase) -> Self {
        match phase {
            Phase::Progressing => Self::Busy,
            Phase::Waiting | Phase::Partial => Self::Held,
            Phase::Succeeded => Self::Good,
            Phase::RollingBack | Phase::RolledBack => Self::Undone,
            Phase::Halted => Self::Bad,
            Phase::Superseded => Self::Idle,
        }
    }
}

/// A wave with its clusters, or a Rollout's gates or checks.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Stage {
    /// Such as `wave canary`.
    pub name: String,
    /// Its state, in a few words.
    pub state: String,
    /// The severity of `state`.
    #[serde(rename = "mood")]
    pub severity: Severity,
    /// Set while it bakes.
    pub bake: Option<Bake>,
    /// Its clusters, gates or checks.
    pub items: Vec<Item>,
}

/// How far a bake has got.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Bake {
    /// The seconds that have passed.
    pub seconds: u64,
    /// The bake's full length, in seconds.
    pub of: u64,
}

/// A cluster, a gate or a check.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Item {
    /// Its name.
    pub name: String,
    /// The namespace of a member's object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Its state, in one word.
    pub state: String,
    /// The severity of `state`.
    #[serde(rename = "mood")]
    pub severity: Severity,
    /// What it runs, or why it is unhealthy.
    pub detail: String,
}

/// Something that blocks a release.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Hold {
    /// One word, like a condition's reason.
    pub reason: String,
    /// What blocks the release.
    pub message: String,
    /// Commands, any one of which lifts the hold.
    pub remedies: Vec<Remedy>,
}

/// A command that lifts a hold.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Remedy {
    /// What the command does, such as `resume`. It is printed after the word "to".
    pub effect: &'static str,
    /// The command line, quoted for a shell.
    pub command: String,
}

impl Hold {
    /// Each remedy is an effect and its command.
    pub fn new(
        reason: &str,
        message: impl Into<String>,
        remedies: impl IntoIterator<Item = (&'static str, String)>,
    ) -> Self {
        let remedies = remedies.into_iter().map(|(effect, command)| Remedy { effect, command }).collect();
        Self { reason: reason.to_owned(), message: message.into(), remedies }
    }
}

/// One run or deployment.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// The FleetRun's name, or the deployment's number.
    pub id: String,
    /// Its release.
    pub version: String,
    /// Its phase, or its outcome once it has ended.
    pub phase: String,
    /// The severity of `phase`.
    #[serde(rename = "mood")]
    pub severity: Severity,
    /// When it began.
    pub at: Option<Timestamp>,
    /// When it ended.
    pub ended_at: Option<Timestamp>,
    /// Who started it: a source, a field manager or a person.
    pub started_by: String,
    /// What people asked, such as `kim approved prod`.
    pub requests: Vec<String>,
    /// Its last status message.
    pub message: String,
}

/// Such as `1.2.0 → 1.3.0`.
fn progression(version: Option<&str>, release: Option<&str>) -> String {
    match (version, release) {
        (Some(version), Some(release)) if version != release => format!("{version} → {release}"),
        _ => release.or(version).unwrap_or_default().to_owned(),
    }
}
