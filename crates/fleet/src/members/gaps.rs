//! The labels of a member that are unknown because a Classifier has no verdict, and whether a FleetRollout
//! depends on them. No I/O.

use fairlead_api::fleet::{FleetRolloutSpec, Reason};
use fairlead_evaluate::labels::{Labels, Selector};
use fairlead_runtime::text::truncate;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::{Classifier, labels::Owned};

const MAX_CAUSE_BYTES: usize = 512;

/// A label that a Classifier might set or remove, if it had a verdict on the member.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Gap {
    classifier: String,
    key: String,
    cause: Cause,
}

/// Why a Classifier has no verdict on a member.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Cause {
    /// The Classifier's latest evaluation ended with this error.
    Failed(String),
    /// The Classifier has never been evaluated against the member.
    NeverEvaluated,
}

impl Gap {
    /// The labels that `classifier` leaves unknown. It cannot change one that has another owner.
    pub(super) fn for_classifier(
        classifier: &Classifier,
        cause: &Cause,
        labels: &Labels,
        owned: &Owned,
    ) -> Vec<Self> {
        let name = classifier.name_any();
        let keys = classifier.spec.classifier_labels.iter().map(|label| &label.key);
        let may_change = |key: &&String| {
            labels.get(*key).is_none_or(|value| {
                owned.get(*key).is_some_and(|claim| claim.classifier == name && claim.value == *value)
            })
        };
        keys.filter(may_change)
            .map(|key| Self { classifier: name.clone(), key: key.clone(), cause: cause.clone() })
            .collect()
    }

    /// The labels that may be unknown on a member of which nothing has been read yet.
    pub(crate) fn assumed(classifiers: &[Classifier]) -> Vec<Self> {
        let all = |one| Self::for_classifier(one, &Cause::NeverEvaluated, &Labels::new(), &Owned::new());
        classifiers.iter().flat_map(all).collect()
    }

    pub(crate) fn reason(&self) -> Reason {
        match self.cause {
            Cause::Failed(_) => Reason::ClassifierFailed,
            Cause::NeverEvaluated => Reason::NeverClassified,
        }
    }

    /// `obstacle` says why the member cannot be evaluated now.
    pub(crate) fn message(&self, cluster: &str, obstacle: &str) -> String {
        let Self { classifier, key, cause } = self;
        let unknown =
            format!("cluster {cluster} cannot be placed in a wave, because its label {key} is unknown");
        match cause {
            Cause::Failed(error) => format!(
                "{unknown}. The Classifier {classifier} failed there: {}. Correct the Classifier, or give the \
                 member's kubeconfig the rights that it needs.",
                truncate(error, MAX_CAUSE_BYTES)
            ),
            Cause::NeverEvaluated => format!(
                "{unknown}. The Classifier {classifier} has never been evaluated there: {}. Make the member \
                 reachable, set that label on it yourself, or leave it out of spec.clusters.",
                truncate(obstacle, MAX_CAUSE_BYTES)
            ),
        }
    }
}

/// The first gap that decides whether the member gets a release, or in which wave.
pub(crate) fn deciding<'a>(gaps: &'a [Gap], labels: &Labels, spec: &FleetRolloutSpec) -> Option<&'a Gap> {
    if gaps.is_empty() {
        return None;
    }
    let clusters = spec.clusters.as_ref()?;
    match evaluate(clusters, labels, gaps) {
        Match::No => return None,
        Match::Yes => {}
        // A member that is neither classified nor selected is a newcomer, which a catch-up places later.
        Match::DependsOn(_) if !matches(clusters, labels) => {
            let has_failed = |gap: &&Gap| matches!(gap.cause, Cause::Failed(_));
            return gaps.iter().filter(has_failed).find(|gap| mentions(clusters, &gap.key));
        }
        Match::DependsOn(gap) => return Some(gap),
    }
    for wave in &spec.waves {
        match wave.selector.as_ref().map_or(Match::Yes, |selector| evaluate(selector, labels, gaps)) {
            Match::DependsOn(gap) => return Some(gap),
            Match::Yes if wave.take.is_none() => return None,
            // `take` may leave the member for a later wave.
            Match::Yes | Match::No => {}
        }
    }
    None
}

enum Match<'a> {
    Yes,
    No,
    DependsOn(&'a Gap),
}

fn evaluate<'a>(selector: &LabelSelector, labels: &Labels, gaps: &'a [Gap]) -> Match<'a> {
    let is_known = |key: &String| gaps.iter().all(|gap| gap.key != *key);
    let mut known = selector.clone();
    known.match_labels.iter_mut().for_each(|pairs| pairs.retain(|key, _| is_known(key)));
    known.match_expressions.iter_mut().for_each(|all| all.retain(|requirement| is_known(&requirement.key)));
    if !matches(&known, labels) {
        return Match::No;
    }
    gaps.iter().find(|gap| mentions(selector, &gap.key)).map_or(Match::Yes, Match::DependsOn)
}

/// An invalid selector matches nothing here. It holds the rollout as `InvalidSpec`.
fn matches(selector: &LabelSelector, labels: &Labels) -> bool {
    Selector::new(selector).is_ok_and(|selector| selector.matches(labels))
}

fn mentions(selector: &LabelSelector, key: &str) -> bool {
    selector.match_labels.iter().any(|pairs| pairs.contains_key(key))
        || selector.match_expressions.iter().flatten().any(|requirement| requirement.key == key)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{super::labels::Claim, *};

    fn failed() -> Cause {
        Cause::Failed("forbidden".into())
    }

    /// Whether the unknown label `critical` holds the rollout, for a member labelled `ring=prod`.
    fn holds(cause: Cause, clusters: Value, waves: Value) -> bool {
        let target = json!({ "kind": "Deployment", "name": "web" });
        let spec = json!({ "release": {}, "target": target, "clusters": clusters, "waves": waves });
        let gaps = [Gap { classifier: "c".into(), key: "critical".into(), cause }];
        let labels = Labels::from([("ring".into(), "prod".into())]);
        deciding(&gaps, &labels, &serde_json::from_value(spec).unwrap()).is_some()
    }

    fn wave(labels: Value) -> Value {
        json!({ "name": "wave", "selector": { "matchLabels": labels } })
    }

    fn not_critical() -> Value {
        json!({ "matchExpressions": [{ "key": "critical", "operator": "DoesNotExist" }] })
    }

    #[test]
    fn an_unknown_label_holds_a_rollout_whose_waves_it_decides() {
        let critical = wave(json!({ "critical": "yes" }));
        for cause in [failed(), Cause::NeverEvaluated] {
            assert!(holds(cause.clone(), json!({}), json!([critical, { "name": "rest" }])));
            assert!(holds(cause.clone(), json!({}), json!([{ "name": "a", "selector": not_critical() }])));
            assert!(holds(cause.clone(), json!({}), json!([{ "name": "some", "take": 1 }, critical])));
            assert!(holds(cause, not_critical(), json!([])));
        }
    }

    #[test]
    fn an_unknown_label_holds_nothing_where_known_labels_decide() {
        let critical = wave(json!({ "critical": "yes" }));
        assert!(!holds(failed(), json!({}), json!([])));
        assert!(!holds(failed(), Value::Null, json!([critical])));
        assert!(!holds(failed(), json!({ "matchLabels": { "ring": "test" } }), json!([critical])));
        assert!(!holds(failed(), json!({}), json!([wave(json!({ "ring": "prod" })), critical])));
        assert!(!holds(failed(), json!({}), json!([wave(json!({ "ring": "test", "critical": "yes" }))])));
    }

    #[test]
    fn a_failure_never_drops_a_member_from_the_selection_but_a_newcomer_can_join_later() {
        let critical = json!({ "matchLabels": { "critical": "yes" } });
        assert!(holds(failed(), critical.clone(), json!([])));
        assert!(!holds(Cause::NeverEvaluated, critical, json!([])));
    }

    #[test]
    fn a_label_with_another_owner_is_known() {
        let keys = ["absent", "own", "edited", "rivals", "manual"];
        let spec = json!({ "classifierLabels": keys.map(|key| json!({ "key": key, "value": "a" })) });
        let classifier =
            serde_json::from_value(json!({ "metadata": { "name": "c" }, "spec": spec })).unwrap();
        let labels = Labels::from_iter(keys[1..].iter().map(|key| (key.to_string(), "a".into())));
        let owned = [("own", "c", "a"), ("edited", "c", "b"), ("rivals", "rival", "a")]
            .map(|(key, owner, value)| (key.into(), Claim { classifier: owner.into(), value: value.into() }));
        let gaps = Gap::for_classifier(&classifier, &failed(), &labels, &owned.into());
        assert_eq!(Vec::from_iter(gaps.iter().map(|gap| &gap.key)), ["absent", "own"]);
    }
}
