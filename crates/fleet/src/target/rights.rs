//! The rights that a run needs in a member, and the Roles that grant them. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use fairlead_api::fleet::{Before, Check, Traffic};
use fairlead_health::WorkloadKind;
use fairlead_runtime::{Error, MissingRight, names::fingerprint};
use kube::core::ApiResource;
use serde_json::json;

use super::parts::Part;

/// How many rights the first line of a message names. The Roles below it have them all.
const MAX_NAMED: usize = 6;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Right {
    /// `None` if it takes a ClusterRole.
    pub(super) namespace: Option<String>,
    pub(super) group: String,
    /// Such as `pods` or `pods/log`.
    pub(super) resource: String,
    pub(super) verb: String,
    /// The one object that it is needed for. A Role may be limited to that.
    pub(super) name: Option<String>,
}

pub(super) fn for_verbs(verbs: &[&str], group: &str, resource: &str, namespace: Option<&str>) -> Vec<Right> {
    let right = |verb: &&str| Right {
        namespace: namespace.map(str::to_owned),
        group: group.to_owned(),
        resource: resource.to_owned(),
        verb: (*verb).to_owned(),
        name: None,
    };
    verbs.iter().map(right).collect()
}

/// To read and write one object.
pub(super) fn for_target(target: &ApiResource, namespace: &str, name: &str) -> Vec<Right> {
    let on_kind = |verbs| for_verbs(verbs, &target.group, &target.plural, Some(namespace));
    let on_object =
        on_kind(&["get", "patch"]).into_iter().map(|right| Right { name: Some(name.to_owned()), ..right });
    let mut rights: Vec<Right> = on_object.chain(on_kind(&["list", "watch"])).collect();
    if let Some(kind) = WorkloadKind::from_group_kind(&target.group, &target.kind) {
        rights.extend(for_pods(kind, namespace));
    }
    rights
}

/// To judge a workload's Pods, and to delete those that a StatefulSet's rollback would wait for.
pub(super) fn for_pods(kind: WorkloadKind, namespace: &str) -> Vec<Right> {
    let mut rights = for_verbs(&["list"], "", "pods", Some(namespace));
    rights.extend(match kind {
        WorkloadKind::StatefulSet => for_verbs(&["delete"], "", "pods", Some(namespace)),
        _ => for_verbs(&["list"], "apps", &kind.revisions().plural, Some(namespace)),
    });
    rights
}

/// To put a workload's template back while Flux waits for it.
pub(super) fn for_undo(kind: WorkloadKind, namespace: &str) -> Vec<Right> {
    [
        for_verbs(&["patch"], "apps", &kind.resource().plural, Some(namespace)),
        for_verbs(&["list"], "apps", &kind.revisions().plural, Some(namespace)),
    ]
    .concat()
}

fn for_jobs(namespace: &str) -> Vec<Right> {
    [
        for_verbs(&["get", "list", "watch", "create", "delete"], "batch", "jobs", Some(namespace)),
        for_verbs(&["list"], "", "pods", Some(namespace)),
        for_verbs(&["get"], "", "pods/log", Some(namespace)),
        for_verbs(&["list"], "", "events", Some(namespace)),
    ]
    .concat()
}

/// To run a canary in the Deployment's namespace, with its route if it has one.
pub(super) fn for_steps(traffic: Option<&Traffic>, namespace: &str) -> Vec<Right> {
    let namespace = Some(namespace);
    let mut rights = for_verbs(&["get", "create", "patch", "delete"], "apps", "deployments", namespace);
    if let Some(traffic) = traffic {
        let route = Part::route(traffic).resource();
        rights.extend(for_verbs(&["get", "list", "watch", "patch"], &route.group, &route.plural, namespace));
        rights.extend(for_verbs(&["list"], &route.group, "backendtlspolicies", namespace));
        rights.extend(for_verbs(&["get", "create", "delete"], "", "services", namespace));
        rights.extend(for_verbs(&["list"], "discovery.k8s.io", "endpointslices", namespace));
    }
    rights
}

/// For the Jobs and the Services of these checks, and for the Jobs ahead of the write. `namespace` is the FleetRollout's.
pub(super) fn for_checks<'a>(
    checks: impl Iterator<Item = &'a Check> + Clone,
    before: &'a [Before],
    namespace: &str,
) -> Vec<Right> {
    let mut rights = Vec::new();
    for job in
        checks.clone().filter_map(|check| check.job.as_ref()).chain(before.iter().map(|before| &before.job))
    {
        rights.extend(for_jobs(namespace));
        rights
            .extend(job.from.iter().flat_map(|_| for_verbs(&["get"], "batch", "cronjobs", Some(namespace))));
    }
    for service in checks.filter_map(Check::service) {
        rights.extend(for_verbs(
            &["get"],
            "",
            "services/proxy",
            Some(service.namespace.as_deref().unwrap_or(namespace)),
        ));
    }
    rights
}

/// Turns a refusal into the Role that would lift it.
pub(super) fn explain_refusal(error: &Error, account: &str) -> String {
    match error.missing_right() {
        Some(MissingRight { user, verb, group, resource, namespace, .. }) => {
            explain(user, &for_verbs(&[verb], group, resource, namespace), account)
        }
        None => error.to_string(),
    }
}

/// One line, and below it the manifests that grant `missing` to `user`.
pub(super) fn explain(user: &str, missing: &[Right], account: &str) -> String {
    let mut namespaces: BTreeMap<Option<&str>, Rules<'_>> = BTreeMap::new();
    let missing: BTreeSet<Right> =
        missing.iter().map(|right| Right { name: None, ..right.clone() }).collect();
    for right in &missing {
        let rules = namespaces.entry(right.namespace.as_deref()).or_default();
        let verbs = rules.entry((&right.group, &right.resource)).or_default();
        verbs.push(&right.verb);
        // A run works without this right, but polls its verified clusters.
        if right.group.is_empty() && right.resource == "pods" && right.verb == "list" {
            verbs.push("watch");
        }
    }
    let mut named: Vec<_> =
        missing.iter().map(|right| format!("{} {}", right.verb, right.resource)).collect();
    if named.len() > MAX_NAMED {
        named.truncate(MAX_NAMED);
        named.push("and more".to_owned());
    }
    let roles: Vec<_> =
        namespaces.iter().map(|(namespace, rules)| role(user, *namespace, rules, account)).collect();
    format!("{user} may not {}; apply this there:\n{}", named.join(", "), roles.join("---\n"))
}

/// The verbs for each group and resource.
type Rules<'a> = BTreeMap<(&'a str, &'a str), Vec<&'a str>>;

/// A Role with its binding. Names from a cluster are quoted, so that they stay text.
fn role(user: &str, namespace: Option<&str>, rules: &Rules<'_>, account: &str) -> String {
    let rule = |((group, resource), verbs): (&(&str, &str), &Vec<&str>)| {
        let names = if verbs.contains(&"impersonate") {
            format!("resourceNames: [{}], ", json!(account))
        } else {
            String::new()
        };
        format!(
            "- {{apiGroups: [{}], resources: [{}], {names}verbs: [{}]}}\n",
            json!(group),
            json!(resource),
            verbs.join(", ")
        )
    };
    let rules: String = rules.iter().map(rule).collect();
    // The name follows from the content, so applying this never replaces the Role of an earlier message.
    let name = format!("{account}-{}", fingerprint(&[user, &rules]));
    let (kind, metadata) = match namespace {
        Some(namespace) => ("Role", format!("{{name: {name}, namespace: {}}}", json!(namespace))),
        None => ("ClusterRole", format!("{{name: {name}}}")),
    };
    let subject = match user.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':')) {
        Some((namespace, name)) => {
            format!("{{kind: ServiceAccount, namespace: {}, name: {}}}", json!(namespace), json!(name))
        }
        None => format!("{{kind: User, name: {}}}", json!(user)),
    };
    format!(
        "apiVersion: rbac.authorization.k8s.io/v1\n\
         kind: {kind}\n\
         metadata: {metadata}\n\
         rules:\n\
         {rules}\
         ---\n\
         apiVersion: rbac.authorization.k8s.io/v1\n\
         kind: {kind}Binding\n\
         metadata: {metadata}\n\
         roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: {kind}, name: {name}}}\n\
         subjects: [{subject}]\n"
    )
}
