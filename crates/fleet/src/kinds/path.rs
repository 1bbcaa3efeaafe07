//! A path to a string in an object, such as `image.tag`, `sidecars[0].tag` or `containers[name=app].image`.

use serde_json::{Value, json};

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Path(Vec<Segment>);

#[derive(Debug, PartialEq)]
enum Segment {
    Key(String),
    Index(usize),
    /// The item of a list whose field has this value.
    Item(String, String),
}

impl Path {
    /// As in Helm's `--set`, a dot in a key is written `\.`.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut segments = Vec::new();
        let mut rest = text.strip_prefix('.').unwrap_or(text);
        loop {
            let is_end = |(at, c): &(usize, char)| *c == '[' || (*c == '.' && !rest[..*at].ends_with('\\'));
            let (key, after) =
                rest.split_at(rest.char_indices().find(is_end).map_or(rest.len(), |(at, _)| at));
            if key.is_empty() || key.contains([']', ' ']) {
                return None;
            }
            segments.push(Segment::Key(key.replace("\\.", ".")));
            rest = after;
            while let Some(inner) = rest.strip_prefix('[') {
                let (selector, after) = inner.split_once(']')?;
                segments.push(match selector.split_once('=') {
                    Some((key, value)) => Segment::Item(key.to_owned(), value.to_owned()),
                    None => Segment::Index(selector.parse().ok()?),
                });
                rest = after;
            }
            if rest.is_empty() {
                return matches!(segments.last(), Some(Segment::Key(_))).then_some(Self(segments));
            }
            rest = rest.strip_prefix('.')?;
        }
    }

    /// `text` below these keys. A path that cannot be parsed can be neither read nor written.
    pub(super) fn below(keys: &[&str], text: &str) -> Self {
        let Some(Self(own)) = Self::parse(text) else { return Self::default() };
        Self(keys.iter().map(|key| Segment::Key((*key).to_owned())).chain(own).collect())
    }

    pub(crate) fn of_keys(keys: &[&str]) -> Self {
        Self(keys.iter().map(|key| Segment::Key((*key).to_owned())).collect())
    }

    /// Whether it leads into `metadata`, and not to one label or annotation.
    pub(super) fn is_in_metadata(&self) -> bool {
        match &self.0[..] {
            [_, Segment::Key(map), Segment::Key(_)] if map == "labels" || map == "annotations" => false,
            segments => segments.first() == Some(&Segment::Key("metadata".into())),
        }
    }

    /// Whether the path ends in the key that selects its list item, as `env[value=1].value` does. After a write it would
    /// select nothing, so the field could be neither read back nor reverted.
    pub(super) fn sets_its_own_selector(&self) -> bool {
        matches!(&self.0[..], [.., Segment::Item(selector, _), Segment::Key(field)] if selector == field)
    }

    /// Empty if it is not set. `name` is what an error calls the field.
    pub(super) fn read(&self, root: &Value, name: &str) -> Result<String, String> {
        let mut value = root;
        for segment in &self.0 {
            value = match segment {
                Segment::Key(key) if value.is_object() || value.is_null() => &value[key],
                Segment::Key(key) => {
                    return Err(format!("has no map to hold {key} of {name}; correct the path"));
                }
                item => {
                    let position = item.position_in(value);
                    &value[position
                        .ok_or_else(|| format!("has no such item in a list as {name} names; add it"))?]
                }
            };
        }
        match value {
            Value::Null => Ok(String::new()),
            Value::String(text) => Ok(text.clone()),
            Value::Number(_) | Value::Bool(_) => {
                Err(format!("has {value} in {name}, which is no string; quote it"))
            }
            _ => Err(format!("has a map or a list in {name}; name a string below it")),
        }
    }

    /// Adds the maps that lead to the field. Empty `content` removes it, with the maps that it leaves empty.
    pub(crate) fn write(&self, root: &mut Value, content: &str) {
        write(&self.0, root, content);
    }

    /// The keys that lead to the field in `managedFields`. They stop at the first list, which may be owned as a whole.
    pub(super) fn managed_fields_keys(&self) -> Vec<String> {
        let key = |segment: &Segment| match segment {
            Segment::Key(key) => Some(format!("f:{key}")),
            Segment::Index(_) | Segment::Item(..) => None,
        };
        self.0.iter().map_while(key).collect()
    }
}

impl Segment {
    fn position_in(&self, list: &Value) -> Option<usize> {
        let list = list.as_array()?;
        match self {
            Self::Key(_) => None,
            Self::Index(index) => Some(*index).filter(|index| *index < list.len()),
            Self::Item(key, value) => list.iter().position(|item| item[key] == *value),
        }
    }
}

fn write(path: &[Segment], parent: &mut Value, content: &str) {
    let Some((segment, rest)) = path.split_first() else { return };
    let Segment::Key(key) = segment else {
        if let Some(position) = segment.position_in(parent) {
            write(rest, &mut parent[position], content);
        }
        return;
    };
    if parent.is_null() {
        *parent = json!({});
    }
    let Some(fields) = parent.as_object_mut() else { return };
    let child = fields.entry(key).or_insert(Value::Null);
    if rest.is_empty() {
        *child = content.into();
    }
    write(rest, child, content);
    if *child == "" || *child == json!({}) {
        fields.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use fairlead_strategies::{edited_text, fuzz_parser};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_path_reads_what_it_wrote_and_a_removal_leaves_what_was_there() {
        let before = json!({ "replicas": 2, "pods": [{ "name": "a.b" }, { "name": "c" }] });
        for text in
            ["image.tag", ".tag", r"notes.example\.com/tag", "pods[1].image.tag", "pods[name=a.b].tag"]
        {
            let path = Path::parse(text).unwrap();
            let mut object = before.clone();
            path.write(&mut object, "2");
            assert_eq!(path.read(&object, text), Ok("2".into()));
            path.write(&mut object, "");
            assert_eq!(object, before, "{text}");
        }
        for (text, why) in [
            ("replicas", "quote it"),
            ("replicas.tag", "no map"),
            ("pods", "a list"),
            ("pods[2].tag", "no such item"),
        ] {
            assert!(Path::parse(text).unwrap().read(&before, text).unwrap_err().contains(why), "{text}");
        }
        for text in ["", "a..b", "a.", "a[", "a[x].b", "a[0]", "a[0]b", "[0].a", "image. tag"] {
            assert_eq!(Path::parse(text), None, "{text}");
        }
    }

    #[test]
    fn what_is_written_at_any_path_that_can_be_read_reads_back() {
        fuzz_parser(edited_text(&["pods[name=a].image.tag", r"a\.b[0].c"]), |text| {
            let mut object = json!({ "pods": [{ "name": "a" }, 7], "a": "b" });
            let Some(path) = Path::parse(text).filter(|path| !path.sets_its_own_selector()) else {
                return false;
            };
            let before = path.read(&object, text);
            path.write(&mut object, "2");
            if before.is_ok() {
                assert_eq!(path.read(&object, text).as_deref(), Ok("2"));
            }
            true
        });
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        #[test]
        fn a_path_leads_to_the_field_that_it_spells(
            parents in prop::collection::vec(("[a-z][a-z./-]{0,4}", r"(\[[0-2]\]|\[ID=a\.b\])?"), 0..4),
            field in "[a-z][a-z./-]{0,4}",
        ) {
            // The text and an object that has the field are built together, from the field outwards.
            let mut text = field.replace('.', r"\.");
            let mut object = json!({});
            object[field.as_str()] = json!("1");
            for (key, selector) in parents {
                text = format!("{}{selector}.{text}", key.replace('.', r"\."));
                if let Ok(index) = selector.trim_matches(['[', ']']).parse::<usize>() {
                    let mut items = vec![Value::Null; index];
                    items.push(object);
                    object = Value::Array(items);
                } else if !selector.is_empty() {
                    object["ID"] = json!("a.b");
                    object = json!([{ "ID": "other" }, object]);
                }
                let mut parent = json!({});
                parent[key.as_str()] = object;
                object = parent;
            }
            let path = Path::parse(&text).unwrap();
            prop_assert_eq!(path.read(&object, &text).unwrap(), "1");
            let expected = object.to_string().replace(r#""1""#, r#""2""#);
            path.write(&mut object, "2");
            prop_assert_eq!(object.to_string(), expected);
        }
    }
}
