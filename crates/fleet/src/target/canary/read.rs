//! Reads what a cluster has of a canary.

use std::collections::HashSet;

use fairlead_api::fleet::{Canary, Target};
use fairlead_health::Snapshot;
use fairlead_runtime::Error;
use serde_json::Value;
use tokio::try_join;

use super::{Names, Part, manifests::Note, name_of};
use crate::{
    kinds::{items, text},
    target::{field::Object, member_api::MemberApi},
};

#[derive(Default)]
pub(in crate::target) struct Found {
    /// The canary's Deployment.
    pub(in crate::target) deployment: Option<Value>,
    /// The canary's Deployment with its Pods.
    pub(in crate::target) snapshot: Option<Snapshot>,
    /// Whether a Pod of the canary may run, or be about to.
    pub(super) has_pods: bool,
    /// The hash of the one template that the user's Deployment runs. `None` while it rolls out, or has no Pod.
    pub(super) stable_hash: Option<String>,
    pub(super) route: Option<Value>,
    /// The user's Service.
    pub(super) service: Option<Value>,
    pub(super) stable: Option<Backend>,
    pub(super) canary: Option<Backend>,
    /// A sentence about an object that has one of the canary's names, and is not this FleetRollout's.
    pub(in crate::target) name_conflict: Option<String>,
}

/// A temporary Service.
pub(super) struct Backend {
    pub(super) service: Value,
    /// How many Pods are ready in its EndpointSlices.
    pub(super) ready: usize,
}

/// `stable` is the user's Deployment with its Pods.
pub(in crate::target) async fn find(
    api: &impl MemberApi,
    names: &Names<'_>,
    stable: Option<&Snapshot>,
) -> Result<Found, Error> {
    let namespace = &names.canary.namespace;
    let hash = stable
        .and_then(|stable| stable.workloads().find_map(|(workload, pods)| workload.sole_template_hash(pods)));
    let mut found = Found { stable_hash: hash.map(str::to_owned), ..Found::default() };
    if let Some(deployment) = api.get_part(Part::Deployment, namespace, &names.deployment()).await? {
        if !names.owns(&deployment) {
            return Ok(Found { name_conflict: Some(name_conflict(&deployment)), ..Found::default() });
        }
        let snapshot = read_workload(api, deployment.clone()).await?;
        let is_empty =
            |(_, listed): (_, &fairlead_health::Pods)| !listed.pods.iter().any(|pod| pod.may_run(api.now()));
        let is_scaled_down = deployment["spec"]["replicas"] == 0
            && deployment["status"]["observedGeneration"] == deployment["metadata"]["generation"];
        found.has_pods = !(is_scaled_down && snapshot.workloads().any(is_empty));
        found.deployment = Some(deployment);
        found.snapshot = Some(snapshot);
    }
    let Some(traffic) = &names.canary.traffic else { return Ok(found) };
    let stable_name = names.stable_service();
    let canary_name = names.canary_service();
    let (route, service, stable, canary) = try_join!(
        api.get_part(Part::route(traffic), namespace, traffic.route().1),
        api.get_part(Part::Service, namespace, names.service()),
        backend(api, namespace, &stable_name),
        backend(api, namespace, &canary_name),
    )?;
    let mut temporary = stable.iter().chain(&canary).map(|backend| &backend.service);
    Ok(match temporary.find(|service| !names.owns(service)) {
        // The weights of that Service are not this canary's either.
        Some(foreign) => Found { name_conflict: Some(name_conflict(foreign)), ..found },
        None => Found { route, service, stable, canary, ..found },
    })
}

fn name_conflict(object: &Value) -> String {
    let what = format!("{} {}", text(&object["kind"]), name_of(object));
    match Note::on(object) {
        Some(note) => {
            format!("{what} is the canary of the FleetRollout {}, and must be gone first", note.rollout)
        }
        None => format!("{what} exists, and the canary needs that name; rename or delete it"),
    }
}

pub(in crate::target) async fn read_workload(
    api: &impl MemberApi,
    deployment: Value,
) -> Result<Snapshot, Error> {
    let target = Target {
        kind: "Deployment".into(),
        name: name_of(&deployment).to_owned(),
        namespace: Some(text(&deployment["metadata"]["namespace"]).to_owned()),
        ..Target::default()
    };
    let object = Object { target, description: String::new(), json: deployment, fields: Vec::new() };
    Ok(api.read(&object).await?.snapshot)
}

async fn backend(api: &impl MemberApi, namespace: &str, name: &str) -> Result<Option<Backend>, Error> {
    let Some(service) = api.get_part(Part::Service, namespace, name).await? else { return Ok(None) };
    Ok(Some(Backend { service, ready: ready_pods(api, namespace, name).await?.len() }))
}

/// The names of the Pods that are ready in a Service.
pub(super) async fn ready_pods(
    api: &impl MemberApi,
    namespace: &str,
    service: &str,
) -> Result<HashSet<String>, Error> {
    let slices = api
        .list_parts(Part::EndpointSlice, namespace, &format!("kubernetes.io/service-name={service}"))
        .await?;
    // A Pod that lacks the named port is in a slice without ports.
    let served = slices.iter().filter(|slice| items(&slice["ports"]).next().is_some());
    let ready =
        served.flat_map(|slice| items(&slice["endpoints"])).filter(|one| one["conditions"]["ready"] != false);
    Ok(ready.map(|endpoint| text(&endpoint["targetRef"]["name"]).to_owned()).collect())
}

/// The FleetRollout's canary of this workload, if it has one. That costs no request unless there is one, since the
/// workload's selector also selects the canary's ReplicaSet.
pub(in crate::target) async fn canary_of(
    api: &impl MemberApi,
    snapshot: &Snapshot,
) -> Result<Option<Canary>, Error> {
    let Some((workload, listed)) = snapshot.workloads().next() else { return Ok(None) };
    let canary =
        Canary { namespace: workload.namespace.clone(), deployment: workload.name.clone(), traffic: None };
    let names = Names::new(&canary, api.namespace(), api.rollout());
    let name = names.deployment();
    if !listed.revisions.iter().any(|revision| revision.name.starts_with(&name)) {
        return Ok(None);
    }
    let deployment = api.get_part(Part::Deployment, &canary.namespace, &name).await?;
    let Some(deployment) = deployment.filter(|deployment| names.owns(deployment)) else { return Ok(None) };
    // Whoever may edit the canary can write its note, and the names in the note become part of a URL.
    let is_name =
        |name: &String| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
    let traffic = Note::on(&deployment).and_then(|note| note.traffic).filter(|traffic| {
        traffic.http_route.iter().chain(&traffic.grpc_route).chain(&traffic.service).all(is_name)
    });
    Ok(Some(Canary { traffic, ..canary }))
}
