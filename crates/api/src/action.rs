//! The annotations that a command writes on the object that it changes.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::core::{DynamicObject, ObjectMeta};
use serde::{Deserialize, Serialize};

/// The field manager of the commands.
pub const COMMAND_MANAGER: &str = "fairlead-cli";

/// The annotation that holds the [`LastAction`] on an object, as JSON.
pub const LAST_ACTION: &str = "fairlead.dev/last-action";

/// The annotation that pauses a member. `fairlead cluster pause` puts a [`LastAction`] in it.
pub const PAUSED: &str = "fairlead.dev/paused";

/// The last command that was run on an object, such as `fairlead pause`.
// The admission policy searches the JSON text for the caller's name, so no other field may contain a key `by`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LastAction {
    /// The command, such as `pause` or `pin 1.2.0`.
    pub action: String,
    /// The user who ran the command.
    pub by: String,
    /// When the command was run.
    pub at: Timestamp,
    /// The reason that the user gave.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
}

/// A clause that says who has paused a member, and why. `None` if it is not paused.
pub fn describe_pause(member: &DynamicObject) -> Option<String> {
    let annotation = member.metadata.annotations.as_ref().and_then(|all| all.get(PAUSED));
    match annotation.and_then(|json| serde_json::from_str(json).ok()) {
        Some(LastAction { by, reason, .. }) if reason.is_empty() => Some(format!("{by} has paused it")),
        Some(LastAction { by, reason, .. }) => Some(format!("{by} has paused it: {reason}")),
        None => {
            (annotation.is_some() || member.data["spec"]["paused"] == true).then(|| "it is paused".to_owned())
        }
    }
}

/// The field managers that own the field at `path`, the latest first.
pub fn managers_of<'a>(object: &'a ObjectMeta, path: &[&str]) -> Vec<&'a str> {
    let owns = |entry: &&ManagedFieldsEntry| {
        let fields = entry.fields_v1.as_ref().map(|fields| &fields.0);
        fields
            .and_then(|root| path.iter().try_fold(root, |fields, name| fields.get(format!("f:{name}"))))
            .is_some()
    };
    let mut owners: Vec<_> = object.managed_fields.iter().flatten().filter(owns).collect();
    owners.sort_by_key(|entry| std::cmp::Reverse(&entry.time));
    owners.into_iter().filter_map(|entry| entry.manager.as_deref()).collect()
}
