//! Keeps a member out of the waves until the labels that decide its wave are known. No I/O.

use fairlead_api::fleet::{FleetRolloutSpec, Hold, PlanState, Run, WaveState};

use crate::{
    members::{
        gaps::{self, Gap},
        probe::Labelling,
    },
    step::{Inputs, Member, Reach, Rules},
};

/// How many members with unknown labels a status names.
const MAX_UNPLACED: usize = 10;

/// Whether a member's labels are good enough to put it in a wave.
#[derive(Debug, PartialEq)]
pub(super) enum Placement {
    Known,
    /// The Classifiers are about to be evaluated.
    Pending,
    /// A label that decides its wave is unknown until someone acts.
    Unknown(Hold),
}

impl Placement {
    /// `assumed_gaps` stand in for a `labelling` that has not been made yet.
    pub(super) fn decide(
        member: &Member,
        labelling: Option<&Labelling>,
        assumed_gaps: &[Gap],
        spec: &FleetRolloutSpec,
    ) -> Self {
        let obstacle = match &member.reach {
            // A paused member takes no part in a run, and a catch-up places it once it is resumed.
            Reach::Paused(_) => return Self::Known,
            Reach::Down(why) => why.as_str(),
            Reach::Up | Reach::Connecting if labelling.is_some_and(|labelling| labelling.is_current) => "",
            Reach::Up | Reach::Connecting => return Self::Pending,
        };
        let gaps = labelling.map_or(assumed_gaps, |labelling| &labelling.gaps);
        match gaps::deciding(gaps, &member.labels, spec) {
            None => Self::Known,
            Some(_) if labelling.is_none() => Self::Pending,
            Some(gap) => Self::Unknown(Hold::new(gap.reason(), gap.message(&member.object.name, obstacle))),
        }
    }
}

/// Holds whatever would put a member in a wave while labels are unknown: a new plan, or an edit of the waves. A run
/// that has begun already has its waves, and a rollback needs none.
pub(super) fn hold_for_labels(mut unplaced: Vec<Hold>, latest: Option<&Run>, inputs: &mut Inputs) {
    unplaced.sort_by(|a, b| a.subject.cmp(&b.subject));
    unplaced.truncate(MAX_UNPLACED);
    let Some(run) = latest.filter(|run| run.plan != PlanState::Open && !run.phase.is_over()) else {
        return inputs.holds.extend(unplaced);
    };
    let Some(awaited) = inputs.unclassified.first() else { return };
    if run.rollback.is_some() || !has_edited_waves(run, &inputs.rules) {
        return;
    }
    let why = match unplaced.first() {
        Some(hold) => hold.message.clone(),
        None => format!("it waits for the labels of {awaited}"),
    };
    inputs.rules.problem.get_or_insert(format!("the edit of spec.waves cannot be applied yet: {why}"));
}

/// Whether the spec would now put other clusters into the waves that have not begun.
fn has_edited_waves(run: &Run, rules: &Rules) -> bool {
    let begun = run.waves.iter().take_while(|wave| wave.state != WaveState::Pending).count();
    let (begun, planned) = run.waves.split_at(begun);
    let wanted = rules.open_waves(begun).into_iter().map(|(wave, _)| rules.record_of(wave).picked_by);
    run.plan == PlanState::Edited || !wanted.eq(planned.iter().map(|wave| wave.picked_by.clone()))
}

#[cfg(test)]
mod tests {
    use fairlead_api::fleet::Reason;
    use jiff::Timestamp;
    use serde_json::json;

    use super::*;

    /// After the canary comes a wave that selects by the label `key`.
    fn rules(key: &str) -> Rules {
        let waves = json!([{ "name": "canary", "take": 1 }, { "name": "next", "selector": { "matchLabels": { key: "yes" } } }]);
        let target = json!({ "kind": "Deployment", "name": "web" });
        let spec = json!({ "release": {}, "target": target, "clusters": {}, "waves": waves });
        Rules::new(&fairlead_runtime::Key::new("", None, "web"), serde_json::from_value(spec).unwrap())
    }

    fn inputs(key: &str, unclassified: &[&str]) -> Inputs {
        let unclassified = unclassified.iter().map(ToString::to_string).collect();
        Inputs { unclassified, ..Inputs::new(rules(key), Timestamp::UNIX_EPOCH) }
    }

    #[test]
    fn a_member_that_is_out_of_reach_is_placed_only_if_no_deciding_label_is_unknown() {
        let spec = json!({ "classifierLabels": [{ "key": "critical", "value": "yes" }] });
        let classifier = json!({ "metadata": { "name": "tiers" }, "spec": spec });
        let gaps = Gap::assumed(&[serde_json::from_value(classifier).unwrap()]);
        let never_classified = Labelling { is_current: false, gaps: gaps.clone() };
        let classified_before = Labelling { is_current: false, gaps: Vec::new() };
        let paused = Member { reach: Reach::Paused(String::new()), ..Member::hub() };
        assert_eq!(Placement::decide(&paused, None, &gaps, &rules("critical").spec), Placement::Known);
        let member = Member { reach: Reach::Down("no route".into()), ..Member::hub() };
        let placement = |labelling, key| Placement::decide(&member, labelling, &gaps, &rules(key).spec);
        assert_eq!(placement(None, "critical"), Placement::Pending, "as after a restart");
        assert_eq!(placement(Some(&classified_before), "critical"), Placement::Known);
        assert_eq!(placement(Some(&never_classified), "ring"), Placement::Known);
        assert!(matches!(
            placement(Some(&never_classified), "critical"),
            Placement::Unknown(Hold { reason: Reason::NeverClassified, .. })
        ));
    }

    #[test]
    fn an_edit_of_the_waves_waits_for_a_classifier_that_has_yet_to_be_evaluated() {
        let mut run = crate::step::draft(&inputs("ring", &[])).head.run.unwrap();
        run.plan = PlanState::Locked;
        run.waves[0].state = WaveState::Active;
        let problem = |key, unclassified| {
            let mut inputs = inputs(key, unclassified);
            hold_for_labels(Vec::new(), Some(&run), &mut inputs);
            inputs.rules.problem
        };
        assert!(problem("critical", &["oslo"]).is_some_and(|why| why.ends_with("the labels of oslo")));
        assert_eq!(problem("critical", &[]), None);
        assert_eq!(problem("ring", &["oslo"]), None, "without an edit the run goes on");
    }
}
