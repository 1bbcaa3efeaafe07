//! A trial's outcome, without the parts that differ in every run. No I/O.

use std::collections::BTreeMap;

use regex::Regex;
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Outcome {
    /// The objects at the end, sorted by kind and name.
    pub(super) objects: Vec<Value>,
    /// The effects on each track, in the order in which they happened.
    pub(super) effects: BTreeMap<String, Vec<String>>,
}

impl Outcome {
    /// Describes the first way in which `found` differs from this outcome.
    pub(super) fn difference(&self, found: &Self) -> Option<String> {
        let none = Vec::new();
        let effects = self.effects.keys().chain(found.effects.keys()).find_map(|track| {
            let expected = self.effects.get(track).unwrap_or(&none);
            let found = found.effects.get(track).unwrap_or(&none);
            (expected != found).then(|| {
                format!(
                    "the effects on {track} were\n  {}\nand not\n  {}",
                    found.join("\n  "),
                    expected.join("\n  ")
                )
            })
        });
        let names = |outcome: &Self| Vec::from_iter(outcome.objects.iter().map(name));
        let different_names = || {
            (names(self) != names(found))
                .then(|| format!("it left {:?}, and not {:?}", names(found), names(self)))
        };
        let contents = || {
            self.objects.iter().zip(&found.objects).find_map(|(expected, found)| {
                Some(format!("in {}, {}", name(expected), first_difference("", expected, found)?))
            })
        };
        effects.or_else(different_names).or_else(contents)
    }
}

/// The object's `Kind/name`.
pub(super) fn name(object: &Value) -> String {
    format!(
        "{}/{}",
        object["kind"].as_str().unwrap_or_default(),
        object["metadata"]["name"].as_str().unwrap_or_default()
    )
}

fn first_difference(path: &str, expected: &Value, found: &Value) -> Option<String> {
    match (expected, found) {
        (Value::Object(a), Value::Object(b)) => a
            .keys()
            .chain(b.keys())
            .find_map(|key| first_difference(&format!("{path}.{key}"), &expected[key], &found[key])),
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            (0..a.len()).find_map(|index| first_difference(&format!("{path}[{index}]"), &a[index], &b[index]))
        }
        _ => (expected != found).then(|| format!("{path} ended as {found}, and not {expected}")),
    }
}

pub(super) fn masked(text: &str, masks: &[Regex]) -> String {
    masks.iter().fold(text.to_owned(), |text, mask| mask.replace_all(&text, "*").into_owned())
}

pub(super) fn normalized(value: &Value, masks: &[Regex]) -> Value {
    match value {
        // Annotations often hold JSON, whose keys may be in the order of UIDs.
        Value::String(text) => match serde_json::from_str::<Value>(text).ok().filter(Value::is_object) {
            Some(nested) => normalized(&nested, masks),
            None => masked(text, masks).into(),
        },
        Value::Array(items) => items.iter().map(|item| normalized(item, masks)).collect(),
        Value::Object(fields) => {
            let kept = fields
                .iter()
                .filter(|(key, _)| !["resourceVersion", "managedFields"].contains(&key.as_str()));
            let mut object: Value =
                kept.map(|(key, value)| (masked(key, masks), normalized(value, masks))).collect();
            // These lists are sets, so their order means nothing.
            for set in ["conditions", "finalizers"] {
                if let Some(items) = object.get_mut(set).and_then(Value::as_array_mut) {
                    items.sort_by_key(Value::to_string);
                }
            }
            object
        }
        other => other.clone(),
    }
}
