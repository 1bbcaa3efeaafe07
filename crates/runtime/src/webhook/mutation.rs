//! Turns a change of a typed object into a patch of the JSON that it was read from. No I/O.
//!
//! A type drops the fields that it does not know, and may fill in others. Neither must reach the patch.

use serde_json::{Map, Value};

/// `before` is `sent` after a round trip through the Rust type, and `after` is `before` with the mutation applied.
pub(super) fn patch(sent: &Value, before: &Value, after: &Value) -> json_patch::Patch {
    json_patch::diff(sent, &merge(sent, before, after))
}

/// `sent`, with what differs between `before` and `after`.
fn merge(sent: &Value, before: &Value, after: &Value) -> Value {
    match (sent, before, after) {
        _ if before == after => sent.clone(),
        (Value::Object(sent), Value::Object(before), Value::Object(after)) => {
            let mut merged = sent.clone();
            merged.retain(|key, _| after.contains_key(key) || !before.contains_key(key));
            for (key, new) in after.iter().filter(|(key, new)| before.get(*key) != Some(new)) {
                let absent = Value::Object(Map::new());
                match before.get(key) {
                    _ if new.is_null() => merged.remove(key),
                    Some(old) => {
                        merged.insert(key.clone(), merge(sent.get(key).unwrap_or(&absent), old, new))
                    }
                    None => merged.insert(key.clone(), new.clone()),
                };
            }
            merged.into()
        }
        (Value::Array(sent), Value::Array(before), Value::Array(after)) => {
            // A Rust set type may have reordered the items.
            let sent_as = origins(sent, before);
            let item = |(new, origin): (&Value, Option<usize>)| match origin
                .and_then(|old| Some((sent_as[old]?, old)))
            {
                Some((position, old)) => merge(&sent[position], &before[old], new),
                None => new.clone(),
            };
            after.iter().zip(origins(before, after)).map(item).collect()
        }
        _ => after.clone(),
    }
}

/// For each item of `after`, the position of the matching item of `before`. A match is an equal item, or else one of
/// the same name, or else the item at the same position if the list has kept its length.
fn origins(before: &[Value], after: &[Value]) -> Vec<Option<usize>> {
    let is_equal = |old: usize, new: usize| before[old] == after[new];
    let has_same_name = |old: usize, new: usize| {
        before[old].get("name").is_some_and(|name| after[new].get("name") == Some(name))
    };
    let is_in_place = |old: usize, new: usize| {
        old == new && before.len() == after.len() && before[old].get("name").is_none()
    };
    let mut origins = vec![None; after.len()];
    let mut unclaimed = std::collections::BTreeSet::from_iter(0..before.len());
    for is_same in [&is_equal as &dyn Fn(usize, usize) -> bool, &has_same_name, &is_in_place] {
        for (new, origin) in origins.iter_mut().enumerate().filter(|(_, origin)| origin.is_none()) {
            *origin = unclaimed.iter().copied().find(|old| is_same(*old, new));
            unclaimed.retain(|old| Some(*old) != *origin);
        }
    }
    origins
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn patched(mut sent: Value, before: Value, after: Value) -> Value {
        let patch = patch(&sent, &before, &after);
        json_patch::patch(&mut sent, &patch).unwrap();
        sent
    }

    #[test]
    fn fields_that_the_type_lacks_stay_and_those_that_it_fills_in_are_not_added() {
        let sent = json!({ "spec": { "size": 1, "newer": true, "old": 1, "cleared": 2 } });
        let before = json!({ "spec": { "size": 1, "filled": 0, "unset": null, "old": 1, "cleared": 2 } });
        let after = json!({ "spec": { "size": 2, "filled": 0, "unset": null, "cleared": null } });
        assert_eq!(
            patched(sent.clone(), before.clone(), after),
            json!({ "spec": { "size": 2, "newer": true } })
        );
        assert!(patch(&sent, &before, &before).is_empty());
    }

    #[test]
    fn neither_a_sets_order_nor_a_filled_in_struct_reaches_the_patch() {
        assert_eq!(patched(json!(["b", "a"]), json!(["a", "b"]), json!(["b"])), json!(["b"]));
        let [before, after] = [0, 1].map(|size| json!({ "limits": { "size": size, "filled": 0 } }));
        assert_eq!(patched(json!({}), before, after), json!({ "limits": { "size": 1 } }));
    }

    #[test]
    fn an_item_keeps_its_unknown_fields_when_others_are_put_before_it() {
        let sent = json!([{ "name": "app", "image": "a", "newer": 1 }, { "name": "log", "newer": 2 }]);
        let before = json!([{ "name": "app", "image": "a" }, { "name": "log" }]);
        let after = json!([{ "name": "proxy" }, { "name": "app", "image": "b" }]);
        assert_eq!(
            patched(sent, before, after),
            json!([{ "name": "proxy" }, { "name": "app", "image": "b", "newer": 1 }])
        );
        let unnamed =
            patched(json!([{ "port": 1, "newer": 1 }]), json!([{ "port": 1 }]), json!([{ "port": 2 }]));
        assert_eq!(unnamed, json!([{ "port": 2, "newer": 1 }]));
    }
}
