//! Turns a refusal into the Role that would lift it. No I/O.

use fairlead_api::fleet::TargetKind;
use fairlead_runtime::{Error, MissingRight};

use super::field;
use crate::board::Errand;

pub(super) fn explain(error: &Error, errand: &Errand) -> String {
    let Some(MissingRight { user, verb, group, resource, namespace: place, .. }) = error.missing_right()
    else {
        return error.to_string();
    };
    let brief = &errand.brief;
    let (home, account) = (brief.run.namespace.clone().unwrap_or_default(), &brief.account);
    let rule = |group: &str, resources: &str, verbs: &str| {
        format!("- {{apiGroups: [{group:?}], resources: [{resources}], verbs: [{verbs}]}}\n")
    };

    let target = field::resource(brief.target.kind);
    let mut usual = vec![(&*target.group, &*target.plural, "get, list, watch, patch"), ("", "pods", "list")];
    usual.extend((brief.target.kind == TargetKind::OCIRepository).then_some((
        "kustomize.toolkit.fluxcd.io",
        "kustomizations",
        "get, list, watch",
    )));
    usual.extend([("batch", "jobs", "get, list, watch, create, delete"), ("", "pods/log", "get")]);
    let is_usual = place == Some(&home)
        && usual
            .iter()
            .any(|(known, kind, verbs)| (*known, *kind) == (group, resource) && verbs.contains(verb));
    let (name, rules) = match verb {
        "impersonate" => (
            format!("impersonate-{account}"),
            rule(group, resource, verb).replace("verbs", &format!("resourceNames: [{account}], verbs")),
        ),
        _ if is_usual => (
            format!("{account}-{}", target.plural),
            usual.iter().map(|(group, kind, verbs)| rule(group, kind, verbs)).collect(),
        ),
        _ => (
            format!("{home}-{account}-read-{resource}.{group}").trim_end_matches('.').replace('/', "-"),
            rule(group, resource, "get, list"),
        ),
    };
    let (scope, metadata) = match place {
        Some(namespace) => ("Role", format!("{{name: {name}, namespace: {namespace}}}")),
        None => ("ClusterRole", format!("{{name: {name}}}")),
    };
    let subject = match user.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':')) {
        Some((namespace, name)) => format!("{{kind: ServiceAccount, namespace: {namespace}, name: {name}}}"),
        None => format!("{{kind: User, name: {user:?}}}"),
    };
    let head = |kind: &str| {
        format!("apiVersion: rbac.authorization.k8s.io/v1\nkind: {kind}\nmetadata: {metadata}\n")
    };
    format!(
        "{user} may not {verb} {resource}; apply this there:\n{}rules:\n{rules}---\n{}roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: {scope}, name: {name}}}\nsubjects: [{subject}]\n",
        head(scope),
        head(&format!("{scope}Binding")),
    )
}
