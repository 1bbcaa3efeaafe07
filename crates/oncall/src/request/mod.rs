//! Decides which writes an action needs, or why it does not apply now. No I/O.

mod field_manager;
mod fleet;
mod rollback;
mod rollout;
mod waves;

use fairlead_api::{
    LAST_ACTION,
    fleet::{FleetRun, Wait},
    kuberik::RolloutGate,
};
use kube::{Resource, ResourceExt, core::ApiResource};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{caller::Caller, report::Subject};

/// What a person can ask of a rollout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "verb", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Action {
    /// Lets the waiting release through a gate, or into a wave.
    Approve {
        /// The gate. The default is the only closed one.
        gate: Option<String>,
        /// The wave. The default is the next one that needs an approval.
        wave: Option<String>,
        /// If set, the action is refused unless this is the waiting release.
        version: Option<String>,
    },
    /// Stops a release from going further.
    Pause,
    /// Lifts a pause.
    Resume,
    /// Tries the failed release again.
    Retry,
    /// Undoes the release in progress, or else goes back.
    Rollback {
        /// The release to return to. The default is the previous one.
        to: Option<String>,
        /// If set, the action is refused unless this is the release that it would roll back.
        version: Option<String>,
    },
    /// Lets a run go on without some of its waits.
    Expedite {
        /// The waits to skip.
        skip: Vec<Wait>,
        /// If set, the action is refused unless the run is for this release.
        version: Option<String>,
    },
    /// Leaves a cluster out of a run.
    Skip {
        /// The member's name.
        cluster: String,
    },
    /// Releases a version, whatever the source offers.
    Pin {
        /// The version.
        tag: String,
        /// The waits that the pinned release's run skips.
        skip: Vec<Wait>,
        /// Whether to pin although a sync by Flux or Argo CD will undo the pin.
        is_forced: bool,
    },
    /// Follows the source again.
    Unpin,
}

impl Action {
    /// Whether the action's meaning depends on which release is current.
    pub(super) fn is_about_release(&self) -> bool {
        !matches!(self, Self::Pause | Self::Resume | Self::Pin { .. } | Self::Unpin)
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Change {
    Merge(Value),
    /// A JSON Patch.
    Json(Value),
    Create(Value),
}

#[derive(Debug, PartialEq)]
pub(super) struct Write {
    pub(super) resource: ApiResource,
    pub(super) name: String,
    pub(super) change: Change,
}

#[derive(Debug)]
pub(super) struct Request {
    /// Empty if nothing needs to change.
    pub(super) writes: Vec<Write>,
    pub(super) outcome: String,
}

/// The error is the rest of a sentence that begins with the rollout's name.
type Decision = Result<Request, String>;

pub(super) fn decide(subject: &Subject, action: &Action, caller: &Caller) -> Decision {
    match subject {
        Subject::Rollout(single) => caller.decide_for_rollout(single, action),
        Subject::Fleet(fleet) => caller.decide_for_fleet(fleet, action),
    }
}

/// Whether the action would change anything now, whoever asks for it.
pub fn is_possible(subject: &Subject, action: &Action) -> bool {
    decide(subject, action, &Caller::default()).is_ok_and(|request| !request.writes.is_empty())
}

/// Identifies what a user saw: a Rollout's current and waiting tags, or the name of a FleetRollout's latest run.
pub type Precondition = [Option<String>; 2];

/// The rollout's present [`Precondition`]. An action about a release is refused if this changes before the write.
pub fn precondition_of(subject: &Subject) -> Precondition {
    match subject {
        Subject::Rollout(single) => {
            [single.current().map(|current| current.version.tag.clone()), single.waiting().map(str::to_owned)]
        }
        Subject::Fleet(fleet) => [fleet.run().map(ResourceExt::name_any), None],
    }
}

/// The outcome names the waiting release, so that a user who confirms it does not resume a different one.
fn resume_outcome(next: Option<&str>) -> String {
    next.map_or("resumed".into(), |next| format!("resumed; {next} goes on unless something else holds it"))
}

fn no_change(outcome: &str) -> Decision {
    Ok(Request { writes: Vec::new(), outcome: outcome.into() })
}

fn merge<K: Resource<DynamicType = ()>>(object: &K, patch: Value, outcome: String) -> Decision {
    let write = Write {
        resource: ApiResource::erase::<K>(&()),
        name: object.name_any(),
        change: Change::Merge(patch),
    };
    Ok(Request { writes: vec![write], outcome })
}

/// Appends to a list in the run's spec. The existing entries are immutable, so the patch does not resend them.
fn append(run: &FleetRun, list: &str, is_first: bool, entry: Value, outcome: String) -> Decision {
    let operation = match is_first {
        true => json!({ "op": "add", "path": format!("/spec/{list}"), "value": [entry] }),
        false => json!({ "op": "add", "path": format!("/spec/{list}/-"), "value": entry }),
    };
    let write = Write {
        resource: ApiResource::erase::<FleetRun>(&()),
        name: run.name_any(),
        change: Change::Json(json!([operation])),
    };
    Ok(Request { writes: vec![write], outcome })
}

/// Adds the object's resourceVersion to a patch, so that the write fails if the read was stale.
fn with_resource_version(object: &impl Resource, mut patch: Value) -> Value {
    patch["metadata"]["resourceVersion"] = json!(object.resource_version());
    patch
}

impl Caller {
    fn with_last_action(&self, action: &str, mut patch: Value) -> Value {
        patch["metadata"]["annotations"][LAST_ACTION] = self.annotation(action).into();
        patch
    }

    /// Opens a gate for this tag alone.
    fn allow_version(&self, gate: &RolloutGate, tag: &str) -> Decision {
        // A closed gate blocks even the versions that it lists, so opening it must not let those through.
        let mut allowed =
            gate.spec.allowed_versions.clone().filter(|_| gate.spec.passing).unwrap_or_default();
        allowed.push(tag.to_owned());
        let patch = self.with_last_action(
            &format!("approve {tag}"),
            json!({ "spec": { "passing": true, "allowedVersions": allowed } }),
        );
        merge(
            gate,
            with_resource_version(gate, patch),
            format!("the gate {} lets {tag} through, and no later release", gate.name_any()),
        )
    }
}
