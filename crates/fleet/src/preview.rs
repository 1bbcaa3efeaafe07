//! What a run would do, for a person who wants to know first. No I/O.

use std::collections::HashMap;

use fairlead_api::fleet::{FleetRollout, FleetRunStatus};
use fairlead_runtime::Key;
use kube::{ResourceExt, core::DynamicObject};

use crate::{
    members::listed,
    run::{self, Member, Reach, Rules, World},
};

/// The waves and clusters that a run of `version` would have if it began now. `members` are the SveltosClusters
/// and Cluster API Clusters of the rollout's namespace and the operator's.
///
/// # Errors
///
/// What is wrong with the spec's selectors.
pub fn preview(
    rollout: &FleetRollout,
    version: &str,
    members: Vec<DynamicObject>,
) -> Result<FleetRunStatus, String> {
    let key = Key::new("", rollout.metadata.namespace.as_deref(), &rollout.name_any());
    let rules = Rules::new(key.to_string(), rollout.spec.clone());
    let members = members.into_iter().filter_map(listed).map(|listed| {
        let (id, labels) = (listed.id, listed.labels);
        (
            listed.uid,
            Member { kind: id.kind, namespace: id.namespace, name: id.name, labels, reach: Reach::Up },
        )
    });
    let world = World {
        now: jiff::Timestamp::UNIX_EPOCH,
        members: members.chain([Member::hub()]).collect(),
        unclassified: Vec::new(),
        release: Some(version.to_owned()),
        holds: Vec::new(),
        evidence: HashMap::new(),
    };
    rules.problem.clone().map_or_else(|| Ok(run::draft(&rules, &world)), Err)
}
