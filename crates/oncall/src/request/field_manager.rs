//! Finds the tool that would undo an edit of a rollout's spec.

use fairlead_api::{COMMAND_MANAGER, managers_of};
use kube::Resource;

/// A tool that has applied a field, and will put its own value back.
pub(super) struct FieldManager<'a> {
    pub(super) manager: &'a str,
    pub(super) field: String,
}

impl<'a> FieldManager<'a> {
    pub(super) fn find(object: &'a impl Resource, path: &[&str]) -> Option<Self> {
        let is_by_hand = |manager: &&str| {
            [COMMAND_MANAGER, "kubectl-patch", "kubectl-edit", "kubectl-create"].contains(manager)
        };
        let manager = managers_of(object.meta(), path).into_iter().find(|manager| !is_by_hand(manager))?;
        Some(Self { manager, field: path.join(".") })
    }

    /// Whether the tool reapplies its value by itself, within minutes.
    fn syncs(&self) -> bool {
        ["kustomize-controller", "helm-controller"].contains(&self.manager)
            || self.manager.starts_with("argocd")
    }

    /// A sentence to follow the outcome of an edit, or nothing if no tool has applied the field.
    pub(super) fn warning(found: Option<&Self>) -> String {
        let warn = |Self { manager, field }: &Self| {
            format!(
                ". {manager} has set {field}, and undoes this when it next applies the file, so change it there too"
            )
        };
        found.map(warn).unwrap_or_default()
    }

    /// Refuses a pin that a sync would undo in the middle of its run. Otherwise returns the warning.
    pub(super) fn check_pin(found: Option<&Self>, is_forced: bool) -> Result<String, String> {
        match found.filter(|field_manager| field_manager.syncs() && !is_forced) {
            None => Ok(Self::warning(found)),
            Some(Self { manager, field }) => Err(format!(
                "gets {field} from {manager}, whose next sync would undo a pin. Change the version in Git instead. Or \
                 suspend that sync, and pass --force."
            )),
        }
    }
}
