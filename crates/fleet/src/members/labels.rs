//! Decides which Classifier owns which label of a member. No I/O.

use std::collections::BTreeMap;

use fairlead_api::sveltos::UnmanagedLabel;
use fairlead_evaluate::labels::{Labels, Selector};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{ResourceExt, core::DynamicObject};
use serde::{Deserialize, Serialize};

/// The annotation that holds [`Owned`] as JSON. It is written together with the labels.
pub(super) const OWNED_LABELS: &str = "fairlead.dev/labels";

/// The labels that Fairlead has set, by key.
pub(super) type Owned = BTreeMap<String, Claim>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Claim {
    /// Empty for the version label.
    pub(super) classifier: String,
    pub(super) value: String,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Outcome {
    pub(super) labels: Labels,
    pub(super) owned: Owned,
    /// By Classifier.
    pub(super) lost: BTreeMap<String, Vec<UnmanagedLabel>>,
}

pub(super) fn owned_on(member: &DynamicObject) -> Owned {
    member
        .annotations()
        .get(OWNED_LABELS)
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default()
}

pub(super) fn fingerprint(owned: &Owned) -> String {
    fairlead_runtime::names::fingerprint(&[&serde_json::json!(owned).to_string()])
}

/// `claims` are those of the matching Classifiers, in the order in which they would take over a key.
pub(super) fn decide(labels: &Labels, before: &Owned, claims: &[(String, Claim)]) -> Outcome {
    // Nobody chooses the version label, so one that Sveltos has left behind is taken over.
    let is_ours = |key: &String| {
        before.get(key).is_some_and(|claim| labels.get(key) == Some(&claim.value))
            || claims.iter().any(|(claimed, claim)| claimed == key && claim.classifier.is_empty())
    };
    let theirs = labels.iter().filter(|(key, _)| !is_ours(key));
    let mut outcome = Outcome {
        labels: theirs.map(|(key, value)| (key.clone(), value.clone())).collect(),
        ..Outcome::default()
    };
    let (owners, others): (Vec<_>, Vec<_>) = claims
        .iter()
        .partition(|(key, claim)| before.get(key).is_some_and(|old| old.classifier == claim.classifier));
    for (key, claim) in owners.into_iter().chain(others) {
        let alone = LabelSelector {
            match_labels: Some([(key.clone(), claim.value.clone())].into()),
            match_expressions: None,
        };
        let why = match (Selector::new(&alone), outcome.owned.get(key)) {
            (Err(invalid), _) => invalid.to_string(),
            (_, Some(owner)) if owner.classifier == claim.classifier => continue,
            (_, Some(owner)) if owner.classifier.is_empty() => "it holds the cluster's version".into(),
            (_, Some(owner)) => format!("the Classifier {} owns it", owner.classifier),
            _ if outcome.labels.contains_key(key) => {
                "someone else has set it; remove it to hand it over".into()
            }
            _ => {
                outcome.labels.insert(key.clone(), claim.value.clone());
                outcome.owned.insert(key.clone(), claim.clone());
                continue;
            }
        };
        outcome
            .lost
            .entry(claim.classifier.clone())
            .or_default()
            .push(UnmanagedLabel { key: key.clone(), failure_message: Some(why) });
    }
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Claims are `classifier:key=value`.
    fn after(before: &Outcome, claims: &[&str]) -> Outcome {
        let parse = |text: &&str| {
            let (classifier, (key, value)) =
                text.split_once(':').map(|(c, label)| (c, label.split_once('=').unwrap())).unwrap();
            (key.to_owned(), Claim { classifier: classifier.into(), value: value.into() })
        };
        decide(&before.labels, &before.owned, &Vec::from_iter(claims.iter().map(parse)))
    }

    #[test]
    fn the_first_to_claim_a_key_keeps_it_until_it_stops_matching() {
        let first = after(&Outcome::default(), &["young:ring=b"]);
        let contested = after(&first, &["old:ring=a", "young:ring=c", "old:bad key=x"]);
        assert_eq!((&*contested.labels["ring"], contested.lost["old"].len()), ("c", 2));
        let handed_over = after(&contested, &["old:ring=a"]);
        assert_eq!((&*handed_over.labels["ring"], handed_over.lost.len()), ("a", 0));
        assert_eq!(after(&handed_over, &[]), Outcome::default());
    }

    #[test]
    fn a_label_that_someone_else_set_or_changed_is_neither_written_nor_removed() {
        let mut edited = after(&Outcome::default(), &["c:ring=a", "c:gpu=yes"]);
        edited.labels = [("ring", "pinned"), ("zone", "eu")]
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .into();
        let claimed = after(&edited, &["c:ring=a", "c:gpu=yes", "c:zone=eu"]);
        assert_eq!(
            (Vec::from_iter(claimed.owned.keys()), claimed.lost["c"].len()),
            (vec![&"gpu".to_owned()], 2)
        );
        assert_eq!(after(&claimed, &[]).labels, edited.labels);
        assert_eq!(after(&claimed, &[":zone=v1.34.3"]).labels["zone"], "v1.34.3", "but the version is");
    }
}
