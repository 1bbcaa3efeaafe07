//! What to tell a person whose command did not work. No I/O.

use fairlead_runtime::{Error, MissingRight};

/// The message for a cluster that serves neither kind of rollout.
pub const NO_DEFINITIONS: &str = "this cluster does not have Fairlead's kinds. Install the Helm chart, or run `fairlead crds | kubectl apply -f -`; or choose another cluster with --context.";

/// Describes an error. For a refusal by RBAC, the text names the missing rule.
pub fn explain(error: &Error) -> String {
    let Some(MissingRight { user, verb, group, resource, namespace, .. }) = error.missing_right() else {
        return error.to_string();
    };
    let place = namespace.map_or("a ClusterRole".into(), |namespace| format!("a Role in {namespace}"));
    format!(
        "{user} may not {verb} {resource}. Ask for {place} with the rule {{apiGroups: [{group:?}], resources: [{resource}], verbs: [{verb}]}}"
    )
}
