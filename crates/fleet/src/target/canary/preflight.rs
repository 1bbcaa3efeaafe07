//! Finds the Service whose traffic is to be split, and what would keep a canary from working.

use fairlead_api::fleet::{Canary, Traffic};
use fairlead_health::{Pods, Snapshot, Workload};
use fairlead_runtime::Error;
use serde_json::{Value, json};

use super::{
    Change, Names, Part,
    manifests::{CANARY_SUFFIX, STABLE_SUFFIX},
    name_of,
    read::{find, ready_pods},
    route::{self, Acceptance, Backends, MAX_WEIGHT, Split},
};
use crate::{
    kinds::{items, text},
    target::member_api::MemberApi,
};

/// Why a cluster is not ready for steps.
pub(in crate::target) enum Unready {
    /// Holds the cause and the remedy.
    Refused(String),
    Failed(Error),
}

impl From<Error> for Unready {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

fn refuse<T>(why: String) -> Result<T, Unready> {
    Err(Unready::Refused(why))
}

/// `deployment` is the user's with the release written into it, and `stable` what runs now. `None` if no Pod is ready, so
/// that there is no traffic to protect and nothing to compare with.
pub(in crate::target) async fn prepare(
    api: &impl MemberApi,
    deployment: &Value,
    stable: &Snapshot,
    traffic: Option<&Traffic>,
    dry_run: bool,
) -> Result<Option<Canary>, Unready> {
    let Some((workload, pods)) = stable.workloads().next() else {
        return Err(Error::Behind("the Deployment's Pods".into()).into());
    };
    let name = &workload.name;
    if deployment["spec"]["strategy"]["type"] == "Recreate" {
        return refuse(format!(
            "Deployment {name} has the strategy Recreate, and steps run two releases at once; change it, or remove the steps"
        ));
    }
    if !workload.active_pods(pods).iter().any(|pod| pod.is_ready) {
        return Ok(None);
    }
    let mut canary =
        Canary { namespace: workload.namespace.clone(), deployment: name.clone(), traffic: None };
    if let Some(traffic) = traffic {
        let service = service_to_split(api, deployment, traffic, &canary.namespace).await?;
        canary.traffic = Some(Traffic { service: Some(service), ..traffic.clone() });
    }
    let names = Names::new(&canary, api.namespace(), api.rollout());
    let found = find(api, &names, Some(stable)).await?;
    if let Some(why) = found.name_conflict {
        return refuse(why);
    }
    let mut changes = Vec::new();
    if found.deployment.is_none() {
        changes.push(Change::Create(Part::Deployment, names.deployment_manifest(deployment)));
    }
    if let Some((traffic, (route, service))) = traffic.zip(found.route.as_ref().zip(found.service.as_ref())) {
        check_route(&names, route)?;
        check_service(api, &names, workload, pods).await?;
        if found.canary.is_none() {
            changes.push(Change::Create(Part::Service, names.canary_manifest(service)));
        }
        let rules = Backends::new(&names).rules(route, Split::at(50));
        changes.push(Change::patch(Part::route(traffic), route, json!({ "spec": { "rules": rules } })));
    }
    if dry_run {
        for change in &changes {
            api.change_part(change, &canary.namespace, true).await?;
        }
    }
    Ok(Some(canary))
}

async fn service_to_split(
    api: &impl MemberApi,
    deployment: &Value,
    traffic: &Traffic,
    namespace: &str,
) -> Result<String, Unready> {
    let (kind, name) = traffic.route();
    let Some(route) = api.get_part(Part::route(traffic), namespace, name).await? else {
        return refuse(format!(
            "{kind} {namespace}/{name} does not exist; create it, or correct spec.traffic"
        ));
    };
    let is_own = |service: &&str| !service.ends_with(CANARY_SUFFIX) && !service.ends_with(STABLE_SUFFIX);
    let mut named = Vec::from_iter(
        route::backends(&route).filter_map(|one| route::service_name(one, namespace)).filter(is_own),
    );
    named.sort_unstable();
    named.dedup();
    let labels = &deployment["spec"]["template"]["metadata"]["labels"];
    let selects_pods = |service: &Value| {
        let selector = service["spec"]["selector"].as_object();
        selector.is_some_and(|selector| {
            !selector.is_empty() && selector.iter().all(|(key, value)| labels[key] == *value)
        })
    };
    let mut matching = Vec::new();
    for service in
        named.iter().filter(|service| traffic.service.as_deref().is_none_or(|wanted| wanted == **service))
    {
        matching.extend(
            api.get_part(Part::Service, namespace, service).await?.filter(selects_pods).map(|_| *service),
        );
    }
    let deployment = name_of(deployment);
    match matching[..] {
        [only] => Ok(only.to_owned()),
        [] => refuse(format!(
            "{kind} {name} has no backend{} that selects the Pods of Deployment {deployment}, but [{}]; correct spec.traffic",
            traffic.service.as_ref().map(|wanted| format!(" {wanted}")).unwrap_or_default(),
            named.join(", ")
        )),
        _ => refuse(format!(
            "the backends {} of {kind} {name} all select the Pods of Deployment {deployment}; name one in spec.traffic.service",
            matching.join(" and ")
        )),
    }
}

fn check_route(names: &Names<'_>, route: &Value) -> Result<(), Unready> {
    let what = names.route();
    let backends = Backends::new(names);
    match route::acceptance(route) {
        Acceptance::Rejected(why) => {
            refuse(format!("a gateway rejects {what} as it is ({why}); mend the route"))
        }
        Acceptance::Pending => {
            refuse(format!("no gateway has accepted {what} as it is; check its parentRefs"))
        }
        _ if !backends.are_used(route) => {
            refuse(format!("{what} gives the Service {} no weight; raise it", names.service()))
        }
        _ if !backends.fit(route) => refuse(format!(
            "{what} has a weight over {MAX_WEIGHT}, which cannot be split; scale its weights down"
        )),
        Acceptance::Accepted => Ok(()),
    }
}

/// The stable Service must be able to stand in for the user's.
async fn check_service(
    api: &impl MemberApi,
    names: &Names<'_>,
    workload: &Workload,
    pods: &Pods,
) -> Result<(), Unready> {
    let namespace = &names.canary.namespace;
    let service = names.service();
    let mut others = ready_pods(api, namespace, service).await?;
    // A Pod that began or ended since the list has a name that its ReplicaSet gave it.
    let sets = pods.revisions.iter().filter(|set| set.owner == workload.uid);
    others.retain(|pod| !sets.clone().any(|set| pod.starts_with(set.name.get(..58).unwrap_or(&set.name))));
    if let Some(other) = others.iter().filter(|pod| !pod.starts_with(&names.deployment())).min() {
        return refuse(format!(
            "the Service {service} also selects the Pod {other}, which is not of Deployment {} and would lose its \
             traffic; narrow the selector",
            workload.name
        ));
    }
    let names_service = |policy: &&Value| {
        items(&policy["spec"]["targetRefs"])
            .any(|target| target["kind"] == "Service" && target["name"] == service)
    };
    let names_all = |policy: &Value| {
        let has =
            |name: String| items(&policy["spec"]["targetRefs"]).any(|target| text(&target["name"]) == name);
        has(names.stable_service()) && has(names.canary_service())
    };
    let policies = api.list_parts(Part::BackendTlsPolicy, namespace, "").await?;
    match policies.iter().filter(names_service).find(|policy| !names_all(policy)) {
        Some(policy) => refuse(format!(
            "BackendTLSPolicy {} would not apply during the steps; add the Services {} and {} to its targetRefs",
            name_of(policy),
            names.stable_service(),
            names.canary_service()
        )),
        None => Ok(()),
    }
}
