//! Finds out who has edited a FleetRollout, for its history.

use fairlead_api::{
    COMMAND_MANAGER, LAST_ACTION,
    fleet::{FleetRollout, RecordedRequest, RequestAction, Wait},
    kuberik::keys::{BYPASS_GATES, FORCE_DEPLOY},
    managers_of,
};
use fairlead_runtime::{Context, View, names::fingerprint, text::truncate};
use kube::{
    ResourceExt,
    core::{ObjectMeta, PartialObjectMeta},
};

use crate::{
    record::{TEXT_BYTES, command_in},
    step::Edits,
};

/// The annotations that let a Rollout's release past its gates and schedules.
const BYPASSES: [&str; 2] = [BYPASS_GATES, FORCE_DEPLOY];

/// A FleetRollout's `managedFields`, which the cache drops. They are read again after each edit.
#[derive(Default)]
pub(super) struct Managers {
    /// The generation and the annotations that `metadata` was read for.
    read_for: Option<(Option<i64>, [Option<String>; 2])>,
    metadata: ObjectMeta,
}

impl Managers {
    /// Ignores a failed read. That only leaves a name out of the history, and must not stop a rollback.
    pub(super) async fn refresh(&mut self, rollout: &FleetRollout, context: &Context) {
        let edit =
            Some((rollout.metadata.generation, BYPASSES.map(|key| rollout.annotations().get(key).cloned())));
        if self.read_for == edit {
            return;
        }
        let view = View::<PartialObjectMeta<FleetRollout>>::all();
        let read =
            context.cluster().fetch_by_list(&view, context.key().namespace(), context.key().name()).await;
        self.read_for = edit.filter(|_| read.is_ok());
        self.metadata = read.ok().flatten().map(|object| object.metadata).unwrap_or_default();
    }

    fn manager_of(&self, path: &[&str]) -> Option<String> {
        let manager = managers_of(&self.metadata, path).into_iter().next()?;
        Some(format!("field manager {}", truncate(manager, TEXT_BYTES)))
    }

    /// Who has set `spec.release.version`.
    pub(super) fn version_author(&self, rollout: &FleetRollout) -> String {
        let path = ["spec", "release", "version"];
        let is_pinned = managers_of(&self.metadata, &path).first() == Some(&COMMAND_MANAGER);
        let pin = last_action(rollout)
            .filter(|(_, pin)| is_pinned && Some(&pin.version) == rollout.spec.release.version.as_ref());
        pin.map(|(_, pin)| pin.by).or_else(|| self.manager_of(&path)).unwrap_or_default()
    }

    pub(super) fn edits(&self, rollout: &FleetRollout) -> Edits {
        let bypass = |key: &str| {
            let version = rollout.annotations().get(key).filter(|version| !version.is_empty())?;
            Some(RecordedRequest {
                action: RequestAction::BypassGates,
                version: truncate(version, TEXT_BYTES).into_owned(),
                skip: vec![Wait::Freezes, Wait::Gates],
                by: self.manager_of(&["metadata", "annotations", key]).unwrap_or_default(),
                reason: format!("the annotation {key}"),
                ..RecordedRequest::default()
            })
        };
        Edits {
            last_action: last_action(rollout),
            bypasses: BYPASSES.into_iter().filter_map(bypass).collect(),
            // A list that has been removed has no manager.
            waves_manager: self
                .manager_of(&["spec", "waves"])
                .unwrap_or_else(|| "an edit that removed spec.waves".into()),
        }
    }
}

/// The command that last edited the FleetRollout, with a fingerprint of its annotation.
fn last_action(rollout: &FleetRollout) -> Option<(String, RecordedRequest)> {
    let json = rollout.annotations().get(LAST_ACTION)?;
    Some((fingerprint(&[json]), command_in(json)?))
}
