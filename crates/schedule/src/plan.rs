//! Decides what a schedule's gates and status should be. No I/O.

use std::collections::BTreeMap;

use fairlead_api::kuberik::{LocalReference, RolloutGate, RolloutGateSpec, ScheduleStatus, keys};
use fairlead_evaluate::labels::Labels;
use fairlead_runtime::{
    conditions::Stamp,
    names::{fingerprint, label_value},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::{labelled::Labelled, model::Schedule};

/// What to do with one gate.
#[derive(Debug)]
pub enum Step {
    /// Leave the gate as it is.
    Keep,
    /// Create the gate.
    Create,
    /// Apply this merge patch.
    Patch(Value),
    /// Delete the gate.
    Delete,
}

/// The writes that bring a schedule's gates up to date.
#[derive(Debug)]
pub struct Plan {
    /// Each gate as it is stored, or as it is to be created.
    pub steps: Vec<(RolloutGate, Step)>,
    /// How many Rollouts the schedule selects.
    pub matching: usize,
}

impl Schedule {
    /// The name of a Rollout's gate. It is deterministic, so a retry or another replica cannot create a second gate.
    pub fn gate_name(&self, rollout: &Labelled) -> String {
        format!(
            "schedule-gate-{}",
            fingerprint(&[&self.owner.kind, &self.owner.name, &rollout.namespace, &rollout.name])
        )
    }

    /// Plans the writes to the schedule's gates.
    /// `rollouts` is every Rollout in the schedule's scope, and `gates` is every gate that may belong to the schedule.
    pub fn plan(
        &self,
        rollouts: &[Labelled],
        namespaces: &BTreeMap<String, Labels>,
        mut gates: Vec<RolloutGate>,
        now: Timestamp,
    ) -> Plan {
        // Of several gates for one Rollout, the oldest stays.
        gates.sort_by_cached_key(|gate| (gate.creation_timestamp(), gate.namespace(), gate.name_any()));
        gates.dedup_by(|a, b| {
            a.metadata.namespace == b.metadata.namespace && a.metadata.name == b.metadata.name
        });
        gates.retain(|gate| gate.metadata.deletion_timestamp.is_none());

        let by_name: BTreeMap<_, _> =
            rollouts.iter().map(|rollout| (self.gate_name(rollout), rollout)).collect();
        let by_label: BTreeMap<_, _> = rollouts
            .iter()
            .map(|rollout| ((rollout.namespace.clone(), label_value(&rollout.name)), rollout))
            .collect();
        let rollout_of = |gate: &RolloutGate| {
            let namespace = gate.namespace()?;
            let named = by_name.get(&gate.name_any()).filter(|rollout| rollout.namespace == namespace);
            named
                .or_else(|| by_label.get(&(namespace, gate.labels().get(keys::ROLLOUT_NAME)?.clone())))
                .copied()
        };

        let no_labels = Labels::new();
        let selected = |rollout: &Labelled| {
            self.may_select(rollout)
                && self.admits_namespace(namespaces.get(&rollout.namespace).unwrap_or(&no_labels))
        };
        let matching = rollouts.iter().filter(|rollout| selected(rollout)).count();
        // With an invalid selector the intended Rollouts are unknown, so existing gates stay, closed.
        let wanted = rollouts.iter().filter(|rollout| self.selectors.is_err() || selected(rollout));
        let mut without_gate: BTreeMap<_, _> =
            wanted.map(|rollout| ((&rollout.namespace, &rollout.name), rollout)).collect();

        let passing = self.is_open(now);
        let mut steps = Vec::new();
        for gate in gates {
            let step = match rollout_of(&gate)
                .and_then(|rollout| without_gate.remove(&(&rollout.namespace, &rollout.name)))
            {
                Some(rollout) => patch_step(&gate, &self.desired_gate(gate.clone(), rollout, passing)),
                None => Step::Delete,
            };
            steps.push((gate, step));
        }
        for rollout in without_gate.into_values().filter(|_| self.selectors.is_ok()) {
            let mut gate = RolloutGate::default();
            gate.metadata.name = Some(self.gate_name(rollout));
            gate.metadata.namespace = Some(rollout.namespace.clone());
            steps.push((self.desired_gate(gate, rollout, passing), Step::Create));
        }
        Plan { steps, matching }
    }

    /// `gate` with every field that the schedule manages set, and the others as they were.
    fn desired_gate(&self, mut gate: RolloutGate, rollout: &Labelled, passing: bool) -> RolloutGate {
        let set = |map: &mut Labels, pairs: &[(&str, Option<String>)]| {
            for (key, value) in pairs {
                map.remove(*key);
                map.extend(value.clone().map(|value| ((*key).to_owned(), value)));
            }
        };
        set(
            gate.labels_mut(),
            &[
                (keys::SCHEDULE_NAME, Some(label_value(&self.owner.name))),
                (keys::SCHEDULE_KIND, Some(self.owner.kind.clone())),
                (keys::SCHEDULE_NAMESPACE, self.namespace.clone()),
                (keys::ROLLOUT_NAME, Some(label_value(&rollout.name))),
            ],
        );
        set(gate.annotations_mut(), &self.gate_annotations);
        let owners = gate.owner_references_mut();
        if !owners.contains(&self.owner) {
            owners.retain(|owner| owner.controller != Some(true) && owner.uid != self.owner.uid);
            owners.push(self.owner.clone());
        }
        RolloutGate { spec: spec(rollout, passing), ..gate }
    }

    /// The schedule's status. `gates` exist after the plan was applied, and `failure` is the error from applying it.
    pub fn status(
        &self,
        mut conditions: Vec<Condition>,
        stamp: Stamp,
        (gates, matching): (&[RolloutGate], usize),
        failure: Option<&str>,
        now: Timestamp,
    ) -> ScheduleStatus {
        let calendar = self.selectors.as_ref().and(self.calendar.as_ref());
        match (calendar, failure) {
            (Err(error), _) => {
                let message = format!("{error}. The schedule's gates stay closed until it is corrected.");
                stamp.set(&mut conditions, "Ready", false, "InvalidSchedule", &message);
            }
            (Ok(_), Some(failure)) => stamp.set(&mut conditions, "Ready", false, "GateSyncFailed", failure),
            (Ok(_), None) => {
                stamp.set(&mut conditions, "Ready", true, "Reconciled", "The gates follow the schedule")
            }
        }
        let listed = |gate: &RolloutGate| match self.namespace {
            Some(_) => gate.name_any(),
            None => format!("{}/{}", gate.namespace().unwrap_or_default(), gate.name_any()),
        };
        let mut managed_gates: Vec<_> = gates.iter().map(listed).collect();
        managed_gates.sort();
        ScheduleStatus {
            active: calendar.is_ok_and(|calendar| calendar.is_active(now)),
            active_rules: calendar.map(|calendar| calendar.active_rules(now)).unwrap_or_default(),
            next_transition: calendar.ok().and_then(|calendar| calendar.next_transition(now)).map(Time),
            managed_gates,
            matching_rollouts: matching.try_into().unwrap_or(i64::MAX),
            conditions,
        }
    }
}

fn spec(rollout: &Labelled, passing: bool) -> RolloutGateSpec {
    RolloutGateSpec {
        rollout_ref: LocalReference { name: rollout.name.clone() },
        passing,
        allowed_versions: None,
    }
}

fn patch_step(stored: &RolloutGate, wanted: &RolloutGate) -> Step {
    let managed = |gate: &RolloutGate| {
        let metadata = json!({
            "labels": gate.labels(), "annotations": gate.annotations(), "ownerReferences": gate.owner_references(),
        });
        json!({ "metadata": metadata, "spec": gate.spec })
    };
    fairlead_runtime::merge_patch(&managed(stored), &managed(wanted)).map_or(Step::Keep, Step::Patch)
}
