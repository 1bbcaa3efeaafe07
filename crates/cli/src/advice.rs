//! What to tell a person whose command did not work. No I/O.

use fairlead_runtime::{Error, MissingRight};

pub const NO_DEFINITIONS: &str = "this cluster does not have Fairlead's kinds. Install the Helm chart, or run `fairlead crds | kubectl apply -f -`; or choose another cluster with --context.";

/// A sentence that names the nearest of `known`, with a space before it. Empty if there are none.
pub fn suggest<'a>(wrong: &str, known: impl Iterator<Item = &'a str>) -> String {
    let mut scored: Vec<_> = known.map(|name| (name, strsim::jaro_winkler(wrong, name))).collect();
    scored.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(b.0)));
    scored.dedup();
    let near: Vec<_> = scored
        .iter()
        .filter(|(name, score)| *score > 0.8 || name.contains(wrong))
        .map(|(name, _)| *name)
        .take(3)
        .collect();
    match scored.len() {
        _ if !near.is_empty() => format!(" Did you mean {}?", near.join(" or ")),
        1..=8 => format!(" There is {}.", Vec::from_iter(scored.iter().map(|(name, _)| *name)).join(", ")),
        _ => String::new(),
    }
}

/// A refusal by RBAC as the rule that is missing, and any other error as it is.
pub fn explain(error: &Error) -> String {
    let Some(MissingRight { user, verb, group, resource, namespace, .. }) = error.missing_right() else {
        return error.to_string();
    };
    let place = namespace.map_or("a ClusterRole".into(), |namespace| format!("a Role in {namespace}"));
    format!(
        "{user} may not {verb} {resource}. Ask for {place} with the rule {{apiGroups: [{group:?}], resources: [{resource}], verbs: [{verb}]}}"
    )
}

/// For `map_err` on a request.
pub fn refusal(error: kube::Error) -> anyhow::Error {
    anyhow::anyhow!(explain(&error.into()))
}
