use serde_json::{Map, Value};

/// The JSON merge patch that turns `old` into `new`, or `None` if they are the same. Null counts as absent.
pub fn merge_patch(old: &Value, new: &Value) -> Option<Value> {
    let Some(new) = new.as_object() else { return (old != new).then(|| new.clone()) };
    let removed = old.as_object().into_iter().flatten().filter(|(key, _)| !new.contains_key(*key));
    let patch: Map<_, _> = (new.iter().chain(removed.map(|(key, _)| (key, &Value::Null))))
        .filter_map(|(key, value)| Some((key.clone(), merge_patch(&old[key], value)?)))
        .collect();
    (!patch.is_empty() || !old.is_object()).then_some(Value::Object(patch))
}

/// Whether `stored` has every field of `wanted`. A value that the server normalizes counts as different, which only
/// costs a needless apply.
pub(crate) fn is_subset(wanted: &Value, stored: &Value) -> bool {
    match (wanted, stored) {
        (Value::Null, _) => true,
        (Value::Object(fields), Value::Object(_) | Value::Null) => {
            fields.iter().all(|(field, value)| is_subset(value, &stored[field]))
        }
        (Value::Array(wanted), Value::Array(stored)) => {
            wanted.len() == stored.len()
                && wanted.iter().zip(stored).all(|(wanted, stored)| is_subset(wanted, stored))
        }
        _ => wanted == stored,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_patch_holds_only_what_changed() {
        let old = json!({ "same": [1], "gone": 1, "nested": { "same": 1, "edited": 1 }, "list": [1, 2] });
        let new = json!({ "same": [1], "unset": null, "nested": { "same": 1, "edited": 2 }, "list": [1] });
        assert_eq!(
            merge_patch(&old, &new),
            Some(json!({ "gone": null, "nested": { "edited": 2 }, "list": [1] }))
        );
        assert_eq!(merge_patch(&new, &new), None);
        assert_eq!(merge_patch(&Value::Null, &json!({})), Some(json!({})));
    }
}
