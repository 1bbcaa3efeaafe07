//! What would hold a run if it began now: freezes, gates, and what is wrong in the members.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use fairlead_api::{
    fleet::{ClusterKind, ClusterRun, FleetRollout, Hold, Reason},
    kuberik::{ClusterRolloutSchedule, RolloutGate, RolloutSchedule},
    text::suggest,
};
use fairlead_fleet::Inspection;
use fairlead_oncall::reader::{KindReader, ReadError, ReadMode};
use fairlead_runtime::Cluster;
use fairlead_schedule::{Labelled, Schedule};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::{authorization::v1 as authorization, core::v1::Namespace};
use kube::{Api, ResourceExt, core::DynamicObject};
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::file::id;
use crate::{advice::explain_error, members::connect};

/// How long the inspection of all members may take.
const DEADLINE: Duration = Duration::from_secs(30);
/// How long the inspection of one member may take.
const MEMBER_TIMEOUT: Duration = Duration::from_secs(10);
const CONCURRENT_MEMBERS: usize = 32;

/// The holds from closed schedules and gates. Read failures are added to `errors`.
pub(super) async fn schedule_and_gate_holds(
    rollout: &FleetRollout,
    version: &String,
    hub: &Cluster,
    errors: &mut Vec<ReadError>,
) -> Vec<Hold> {
    let namespace = rollout.metadata.namespace.as_deref();
    let namespaced = KindReader::<RolloutSchedule>::new(hub, namespace, ReadMode::List);
    let cluster_wide = KindReader::<ClusterRolloutSchedule>::new(hub, None, ReadMode::List);
    let mut schedules =
        Vec::from_iter(namespaced.read(errors).await.iter().flatten().map(|one| Schedule::parse(&**one)));
    schedules.extend(cluster_wide.read(errors).await.iter().flatten().map(|one| Schedule::parse(&**one)));
    let mut holds = Vec::new();
    for schedule in schedules.iter().filter(|schedule| schedule.may_select(&Labelled::from_object(rollout))) {
        let Some((subject, mut message)) = schedule.freeze(Timestamp::now()) else { continue };
        if schedule.needs_namespace_labels() {
            match Api::<Namespace>::all(hub.client()).get_metadata(namespace.unwrap_or_default()).await {
                Ok(found) if !schedule.admits_namespace(found.labels()) => continue,
                Ok(_) => {}
                Err(_) => message += ", if it selects this namespace",
            }
        }
        holds.push(Hold::new(Reason::Frozen, message).about(&subject));
    }
    let gates = KindReader::<RolloutGate>::new(hub, namespace, ReadMode::List);
    let gates = gates.read(errors).await.unwrap_or_default();
    holds.extend(fairlead_fleet::gate_holds(&rollout.name_any(), version, gates.iter().map(|gate| &**gate)));
    holds
}

/// The holds that come from the hub's FleetRollouts. `planned` has all the rollouts that this command plans.
pub(super) async fn rollout_holds(
    rollout: &FleetRollout,
    planned: &[&FleetRollout],
    members: &[DynamicObject],
    hub: &Cluster,
    errors: &mut Vec<ReadError>,
) -> Vec<Hold> {
    let mut list = async |namespace: Option<&str>| {
        let reader = KindReader::<FleetRollout>::new(hub, namespace, ReadMode::List);
        reader.read(errors).await
    };
    let (namespace, name) = id(rollout);
    let stored = list(namespace).await.unwrap_or_default();
    let status = stored.iter().find(|other| id(other) == id(rollout)).and_then(|own| own.status.as_ref());
    let wanted = rollout
        .spec
        .release
        .version
        .as_ref()
        .or(rollout.status.as_ref().and_then(|own| own.release.as_ref()));
    let rejected = wanted.filter(|wanted| status.is_some_and(|status| status.rejected.contains(wanted)));
    let mut holds = Vec::from_iter(rejected.map(|version| {
        Hold::new(
            Reason::Rejected,
            format!("{version} has failed or was rolled back, and is not tried again until a retry"),
        )
    }));
    let is_unapplied = |other: &&FleetRollout| other.metadata.uid.is_none();
    let others = planned.iter().copied().take_while(|other| id(other) != id(rollout)).filter(is_unapplied);
    let others =
        others.chain(stored.iter().map(|other| &**other).filter(|other| is_older(other, rollout, &stored)));
    holds.extend(
        others.filter(|other| id(other).0 == namespace).find_map(|other| conflict(rollout, other, members)),
    );
    let Some(after) = &rollout.spec.release.after else { return holds };
    let upstream = (after.namespace.as_deref().or(namespace), Some(&*after.name));
    let Some(stored) = list(upstream.0).await else { return holds };
    let all = planned.iter().copied().chain(stored.iter().map(|other| &**other));
    let others = all.filter(|other| id(other).0 == upstream.0);
    let own_namespace = namespace.unwrap_or_default().to_owned();
    let problem = match others.clone().find(|other| id(other) == upstream) {
        _ if upstream == (namespace, name) => "spec.release.after names this FleetRollout itself".to_owned(),
        None => {
            let hint = suggest(&after.name, others.filter_map(|other| id(other).1));
            format!("there is no FleetRollout {}, which spec.release.after names.{hint}", after.name)
        }
        Some(found) if upstream.0 != namespace && !found.spec.promotes_to.contains(&own_namespace) => {
            format!("the FleetRollout {} does not list {own_namespace} in spec.promotesTo", after.name)
        }
        Some(_) => return holds,
    };
    holds.push(Hold::new(Reason::NoRelease, problem));
    holds
}

/// A rollout that has not been applied counts as newer than every stored one.
fn is_older(other: &FleetRollout, rollout: &FleetRollout, stored: &[Arc<FleetRollout>]) -> bool {
    let age = |one: &FleetRollout| (one.creation_timestamp(), one.name_any());
    stored.iter().find(|own| id(own) == id(rollout)).is_none_or(|own| age(other) < age(own))
}

/// Finds a conflict only between targets that are spelt the same. Two other targets may name one container, but only the
/// cluster can tell.
fn conflict(rollout: &FleetRollout, other: &FleetRollout, members: &[DynamicObject]) -> Option<Hold> {
    let namespace = rollout.namespace().unwrap_or_default();
    let theirs = other.spec.all_targets(&namespace);
    rollout
        .spec
        .all_targets(&namespace)
        .iter()
        .find(|own| theirs.iter().any(|target| target.is_exactly_same_field(own)))?;
    let clusters =
        |one| fairlead_fleet::preview(one, "", members.to_vec()).map(|run| run.clusters).unwrap_or_default();
    let their_clusters: HashSet<String> = clusters(other).into_iter().map(|cluster| cluster.uid).collect();
    let shared = clusters(rollout).into_iter().find(|cluster| their_clusters.contains(&cluster.uid))?;
    let message = format!("the FleetRollout {} sets the same field in {}", other.name_any(), shared.name);
    Some(Hold::new(Reason::Conflict, message))
}

/// Inspects each member. Returns the findings, or why the inspection failed, by the member's UID.
pub(super) async fn inspect_members(
    rollout: &FleetRollout,
    version: &str,
    clusters: &[&ClusterRun],
    members: &[DynamicObject],
    hub: &Cluster,
) -> HashMap<String, Result<Inspection, String>> {
    let members: HashMap<Option<&String>, &DynamicObject> =
        members.iter().map(|member| (member.metadata.uid.as_ref(), member)).collect();
    let namespace = rollout.namespace().unwrap_or_default();
    let deadline = Instant::now() + DEADLINE;
    let inspect = async |cluster: &ClusterRun| {
        let member = match members.get(&Some(&cluster.uid)) {
            Some(member) if cluster.kind != ClusterKind::Hub => connect(hub, member).await?,
            _ if may_impersonate(hub, &namespace, &rollout.spec.service_account_name).await? => hub.clone(),
            _ => anyhow::bail!("you may not impersonate the rollout's account"),
        };
        Ok(fairlead_fleet::inspect((&member, &cluster.name), hub, &namespace, &rollout.spec, version).await?)
    };
    let inspect_with_timeout = async |cluster: &&ClusterRun| {
        let outcome = match timeout_at(deadline.min(Instant::now() + MEMBER_TIMEOUT), inspect(cluster)).await
        {
            Ok(outcome) => outcome.map_err(|error| format!("{error:#}")),
            Err(_) => Err("it gave no answer in time from here".to_owned()),
        };
        (cluster.uid.clone(), outcome)
    };
    stream::iter(clusters).map(inspect_with_timeout).buffer_unordered(CONCURRENT_MEMBERS).collect().await
}

async fn may_impersonate(hub: &Cluster, namespace: &str, account: &str) -> anyhow::Result<bool> {
    let attributes = json!({ "verb": "impersonate", "resource": "serviceaccounts", "namespace": namespace, "name": account });
    let question: authorization::SelfSubjectAccessReview =
        serde_json::from_value(json!({ "spec": { "resourceAttributes": attributes } }))?;
    let answer =
        Api::all(hub.client()).create(&Default::default(), &question).await.map_err(explain_error)?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}
