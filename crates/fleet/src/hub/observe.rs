//! Reads a step's inputs from the hub's caches. It never waits for a member.

use std::time::Duration;

use fairlead_api::{
    fleet::{FleetRollout, FleetRolloutSpec, Hold, POLICY_LABEL, Reason, Run},
    sveltos::{HealthCheckSpec, Object},
};
use fairlead_runtime::{Context, Error, Member, View};
use jiff::Timestamp;
use kube::{
    ResourceExt,
    core::{ApiResource, DynamicObject, Expression, GroupVersionKind, Selector},
};

use super::{
    conflicts, gates,
    placement::{Placement, hold_for_labels},
};
use crate::{
    Role,
    members::{
        self, KINDS, MemberState,
        gaps::Gap,
        probe::{classifiers, revisions},
    },
    step::{self, Inputs, Reach, Rules},
};

const MAX_CLUSTERS: usize = 10_000;
const RETRY: Duration = Duration::from_secs(5);
const MAX_CHECK_BYTES: usize = 16 << 10;

/// The inputs that this returns have no release, requests or observations yet.
pub(super) async fn inputs(
    rollout: &FleetRollout,
    latest: Option<&Run>,
    role: &Role,
    context: &Context,
) -> Result<Inputs, Error> {
    let namespace = context.key().namespace().unwrap_or_default();
    let mut inputs = Inputs::new(Rules::new(context.key(), rollout.spec.clone()), Timestamp::now());
    role.probes.wake_on_change(context.key());
    let classifiers = classifiers(context).await;
    // A failed read holds back new plans, but must not stop a rollback.
    let mut unread = classifiers.as_ref().err().map(ToString::to_string);
    let classifiers = classifiers.unwrap_or_default();
    let revisions = revisions(&classifiers);
    let assumed_gaps = Gap::assumed(&classifiers);
    let mut unplaced = Vec::new();
    let fleet = context.own_members().await.unwrap_or_else(|_| role.fleet.members());
    let replicas = role.fleet.replicas();
    let is_unconnected = |member: &Member| !member.was_tried() && replicas.works_in(member.name());
    inputs.is_backlogged = role.task_queue.is_full() || fleet.iter().any(is_unconnected);
    let mut namespaces = vec![namespace, &role.settings.namespace];
    namespaces.dedup();
    for kind in KINDS {
        let reader = match members::follow_all(kind, members::info_view, context).await {
            Ok(Some(reader)) => reader,
            Ok(None) => continue,
            Err(error) => {
                inputs.are_members_known = false;
                unread = Some(error.to_string());
                continue;
            }
        };
        for info in namespaces.iter().flat_map(|name| reader.list(Some(name)).items).flatten() {
            let (mut state, is_backlogged) = match replicas.works_in(&info.fleet_name) {
                true => (MemberState::observe(&info, find_member(&fleet, &info.fleet_name), role), false),
                false => role.followers.state_of(&info.fleet_name, &info.object.uid, &replicas),
            };
            let labelled = state.labelled.take();
            let labelling = labelled.as_ref().and_then(|labelled| labelled.labelling_for(&info, &revisions));
            let member = step::Member { is_backlogged, ..info.member(state) };
            let name = &member.object.name;
            match Placement::decide(&member, labelling, &assumed_gaps, &rollout.spec) {
                Placement::Known => {}
                Placement::Pending if let Reach::Down(why) = &member.reach => {
                    inputs.unclassified.push(format!("{name} ({why})"))
                }
                Placement::Pending => inputs.unclassified.push(name.clone()),
                Placement::Unknown(hold) => {
                    inputs.unclassified.push(name.clone());
                    unplaced.push(hold.about(name));
                }
            }
            inputs.add_member(member);
        }
    }

    // No event shows that a replica has been without a link for too long.
    if inputs.members.values().any(|member| member.is_backlogged) {
        context.wake_after(RETRY);
    }
    if let Some(why) = unread {
        context.wake_after(RETRY);
        inputs.unclassified = vec![format!("the members, since {why}")];
    }
    if rollout.spec.clusters.is_none() {
        inputs.unclassified.clear();
        inputs.are_members_known = true;
    }
    let selected = inputs.members.values().filter(|member| inputs.rules.selects(member)).count();
    let too_many_clusters = (selected > MAX_CLUSTERS).then(|| {
        format!("spec.clusters selects {selected} clusters, and the limit is {MAX_CLUSTERS}; split it")
    });
    let problem = problem_with_checks(&rollout.spec, role, context).await;
    let unenforced = problem_with_approvers(&rollout.spec, context).await;
    inputs.rules.problem = inputs.rules.problem.take().or(too_many_clusters).or(problem).or(unenforced);
    inputs.holds.extend(conflicts::find(rollout, &inputs, role, context).await?);
    let freezes = fairlead_schedule::freezes(namespace, rollout.labels(), context).await;
    let freezes = freezes.unwrap_or_else(|error| {
        vec![("rolloutschedules".into(), format!("the schedules cannot be read: {error}"))]
    });
    let frozen = |(schedule, message): (String, String)| Hold::new(Reason::Frozen, message).about(&schedule);
    inputs.holds.extend(freezes.into_iter().map(frozen));
    match gates::read(context).await {
        Ok(gates) => inputs.gates = gates,
        Err(error) => {
            inputs.holds.push(Hold::new(Reason::Gate, format!("the RolloutGates cannot be read: {error}")))
        }
    }
    hold_for_labels(unplaced, latest, &mut inputs);
    Ok(inputs)
}

/// `fleet` is sorted by name.
fn find_member<'a>(fleet: &'a [Member], name: &str) -> Option<&'a Member> {
    fleet.get(fleet.binary_search_by(|member| member.name().cmp(name)).ok()?)
}

async fn problem_with_checks(spec: &FleetRolloutSpec, role: &Role, context: &Context) -> Option<String> {
    if serde_json::to_vec(&(Vec::from_iter(spec.all_checks()), &spec.before))
        .is_ok_and(|json| json.len() > MAX_CHECK_BYTES)
    {
        return Some(format!(
            "the checks and spec.before take more than {} KiB; move scripts into images",
            MAX_CHECK_BYTES >> 10
        ));
    }
    for check in spec.all_checks() {
        let mut problem =
            check.server().and_then(|server| role.prometheus.unknown_source_reason(server.source.as_ref()?));
        if let Some(name) = &check.health_check {
            problem = match context.follow(&View::<Object<HealthCheckSpec>>::all(), None, name).await {
                Ok(found) => found.is_none().then(|| {
                    format!("the hub has no HealthCheck {name} of lib.projectsveltos.io; create it")
                }),
                Err(error) => Some(error.to_string()),
            };
        }
        if let Some(problem) = problem {
            return Some(format!("in the check {}, {problem}", check.name));
        }
    }
    None
}

/// Without the admission policy, anyone who may approve could claim any name and any group.
async fn problem_with_approvers(spec: &FleetRolloutSpec, context: &Context) -> Option<String> {
    let wave = spec.waves.iter().find(|wave| wave.approvers.is_some())?;
    let kind =
        GroupVersionKind::gvk("admissionregistration.k8s.io", "v1", "ValidatingAdmissionPolicyBinding");
    let bindings = View::<DynamicObject>::of(ApiResource::from_gvk(&kind))
        .with_labels(Selector::from(Expression::Exists(POLICY_LABEL.into())))
        .project(|_| ());
    let why = match context.follow_all(&bindings).await {
        Ok(reader) if !reader.list(None).items.is_empty() => return None,
        Ok(_) | Err(Error::NotServed(_)) => {
            "is not installed; set the chart's requestPolicy.enabled".to_owned()
        }
        Err(error) => format!("cannot be read: {error}"),
    };
    Some(format!(
        "wave {} names approvers, and the admission policy that checks their groups {why}",
        wave.name
    ))
}
