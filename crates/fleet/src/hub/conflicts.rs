//! Finds an older FleetRollout that sets one of the same fields in one of the same clusters.
//!
//! The containers that a target stands for are known only once a cluster has been read. Where the specs leave a
//! conflict open, the fields that the two rollouts' tasks have found decide.

use std::time::Duration;

use fairlead_api::fleet::{FleetRollout, FleetRolloutSpec, Hold, Reason, Target};
use fairlead_runtime::{Context, Error, Key, View};
use jiff::Timestamp;
use kube::ResourceExt;

use crate::{
    Role,
    members::Id,
    step::{Inputs, Member, Rules},
};

/// Another rollout's observations do not wake this one, so a conflict is polled.
const RECHECK: Duration = Duration::from_secs(2);

/// A FleetRollout without its status, whose changes would wake every other.
#[derive(Clone, PartialEq)]
struct Sibling {
    created_at: Option<Timestamp>,
    namespace: String,
    name: String,
    spec: FleetRolloutSpec,
}

fn sibling(rollout: FleetRollout) -> Sibling {
    Sibling {
        created_at: rollout.creation_timestamp().map(|time| time.0),
        namespace: rollout.namespace().unwrap_or_default(),
        name: rollout.name_any(),
        spec: rollout.spec,
    }
}

impl Sibling {
    fn age(&self) -> impl Ord {
        (self.created_at, &self.namespace, &self.name)
    }

    fn key(&self) -> Key {
        Key::new("", Some(&self.namespace), &self.name)
    }

    /// The targets, with the names and namespaces that they have in one member.
    fn in_member(&self, targets: &[Target], member: &str) -> Vec<Target> {
        let named = |target: &Target| Target {
            name: target.name_in(member),
            namespace: Some(target.namespace_in(member, &self.namespace)),
            ..target.clone()
        };
        targets.iter().map(named).collect()
    }
}

pub(super) async fn find(
    rollout: &FleetRollout,
    inputs: &Inputs,
    role: &Role,
    context: &Context,
) -> Result<Option<Hold>, Error> {
    let ours = sibling(rollout.clone());
    let siblings = context.follow_all(&View::<FleetRollout>::all().project(sibling)).await?.list(None).items;
    let our_targets = ours.in_member(&inputs.rules.targets, "$(CLUSTER)");
    for other in siblings.iter().filter(|other| other.age() < ours.age()) {
        let their_targets = other.in_member(&other.spec.all_targets(&other.namespace), "$(CLUSTER)");
        let has_variable = |target: &Target| {
            target.name.contains('$') || target.namespace.iter().any(|name| name.contains('$'))
        };
        let may_be_same_object = |own: &Target, theirs: &Target| {
            own.is_same_object(theirs)
                || (own.kind == theirs.kind && has_variable(own) != has_variable(theirs))
        };
        if !any_pair(&our_targets, &their_targets, may_be_same_object) {
            continue;
        }
        let Some(member) = shared_member(&ours, other, inputs, role) else { continue };
        context.wake_after(RECHECK);
        let name = match other.namespace == ours.namespace {
            true => other.name.clone(),
            false => format!("{}/{}", other.namespace, other.name),
        };
        let message = format!(
            "the older FleetRollout {name} sets the same field in {member}; delete one, or select other clusters"
        );
        return Ok(Some(Hold::new(Reason::Conflict, message).about(&name)));
    }
    Ok(None)
}

fn any_pair(ours: &[Target], theirs: &[Target], predicate: impl Fn(&Target, &Target) -> bool) -> bool {
    ours.iter().any(|own| theirs.iter().any(|other| predicate(own, other)))
}

/// The first member in which both rollouts set the same field.
fn shared_member<'a>(ours: &Sibling, other: &Sibling, inputs: &'a Inputs, role: &Role) -> Option<&'a str> {
    let rules = Some(Rules::new(&other.key(), other.spec.clone())).filter(|rules| rules.problem.is_none())?;
    let tasks = role.tasks.lock();
    let stores = [ours, other].map(|rollout| tasks.get(&rollout.key()));
    let is_shared = |member: &&Member| {
        let name = &member.object.name;
        let id = Id::from(&member.object).fleet_name();
        let [own_fields, their_fields] = stores.map(|store| store.and_then(|store| store.fields(&id)));
        // A rollout of another namespace causes a conflict only once it has been able to read the target.
        if !rules.selects(member) || (other.namespace != ours.namespace && their_fields.is_none()) {
            return false;
        }
        let our_targets = ours.in_member(&inputs.rules.targets, name);
        let their_targets = other.in_member(&rules.targets, name);
        if any_pair(&our_targets, &their_targets, Target::is_exactly_same_field) {
            return true;
        }
        if !any_pair(&our_targets, &their_targets, Target::is_same_field) {
            return false;
        }
        // The specs leave the container open, so the fields that the tasks have found decide.
        let theirs = their_fields.map_or(their_targets, |fields| other.in_member(fields, name));
        own_fields.is_some_and(|own| any_pair(&ours.in_member(own, name), &theirs, Target::is_same_field))
    };
    let selected = inputs.members.values().filter(|member| inputs.rules.selects(member));
    selected.filter(is_shared).map(|member| &*member.object.name).min()
}
