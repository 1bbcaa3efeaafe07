//! Previews a run without starting it. No I/O.

use fairlead_api::{
    fleet::{FleetRollout, FleetRunStatus, Hold},
    kuberik::RolloutGate,
};
use fairlead_runtime::Key;
use kube::{ResourceExt, core::DynamicObject};

use crate::{
    hub::gates::gate_of,
    members::{MemberState, member_info},
    step::{self, Inputs, Reach, Rules},
};

/// The waves and clusters that a run of `version` would have if it began now. `members` are the SveltosClusters
/// and Cluster API Clusters of the rollout's namespace and the operator's.
///
/// # Errors
///
/// What is wrong with the spec's selectors or checks.
pub fn preview(
    rollout: &FleetRollout,
    version: &str,
    members: Vec<DynamicObject>,
) -> Result<FleetRunStatus, String> {
    let key = Key::new("", rollout.metadata.namespace.as_deref(), &rollout.name_any());
    let rules = Rules::new(&key, rollout.spec.clone());
    if let Some(problem) = rules.problem {
        return Err(problem);
    }
    let mut inputs = Inputs::new(rules, jiff::Timestamp::UNIX_EPOCH);
    inputs.release = Some(version.to_owned());
    for info in members.into_iter().filter_map(member_info) {
        inputs.add_member(info.member(MemberState::from_reach(Reach::Up)));
    }
    Ok(step::draft(&inputs).report().unwrap_or_default())
}

/// The holds that these gates would put on a new release of the FleetRollout of this name.
pub fn gate_holds<'a>(
    rollout: &str,
    version: &String,
    gates: impl Iterator<Item = &'a RolloutGate>,
) -> Vec<Hold> {
    let own = gates.filter_map(gate_of).filter(|(name, _)| name == rollout);
    own.filter_map(|(_, gate)| gate.hold(version, true)).collect()
}
