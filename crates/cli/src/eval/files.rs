//! Reads Kubernetes objects from YAML or JSON files. No error quotes a file, which may hold a Secret.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail};
use kube::core::DynamicObject;
use serde_json::Value;

const MAX_FILE_BYTES: u64 = 256 << 20;

pub fn name(path: &Path) -> String {
    if path.as_os_str() == "-" { "standard input".to_owned() } else { path.display().to_string() }
}

/// The objects of several files. If two have the same name, the later one wins, as with `kubectl apply`.
pub fn objects(paths: &[PathBuf]) -> anyhow::Result<Vec<DynamicObject>> {
    let mut objects = Vec::new();
    for path in paths {
        for (position, object) in (1..).zip(read(path)?) {
            let is_named = object["metadata"]["name"].as_str().is_some_and(|name| !name.is_empty());
            let problem = |problem: String| anyhow!("{}: object {position} {problem}", name(path));
            if !is_named {
                return Err(problem("needs a metadata.name".into()));
            }
            let kind = object["kind"].as_str().unwrap_or_default();
            if !kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
                return Err(problem(
                    "has a kind with characters other than A to Z, digits and hyphens".into(),
                ));
            }
            let wrong_type = |error: serde_path_to_error::Error<_>| {
                problem(format!(
                    "has the wrong type in {}; put text such as true or 1.0 in quotes",
                    error.path()
                ))
            };
            objects.push(serde_path_to_error::deserialize(object).map_err(wrong_type)?);
        }
    }
    Ok(objects)
}

/// Every object in a file, with lists unpacked.
pub fn read(path: &Path) -> anyhow::Result<Vec<Value>> {
    let mut bytes = Vec::new();
    let unreadable = || format!("{} cannot be read", name(path));
    let file: Box<dyn Read> = if path.as_os_str() == "-" {
        Box::new(std::io::stdin())
    } else {
        Box::new(std::fs::File::open(path).with_context(unreadable)?)
    };
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).with_context(unreadable)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        bail!("{} is larger than {} MiB", name(path), MAX_FILE_BYTES >> 20);
    }
    parse(&bytes).with_context(|| name(path))
}

fn parse(bytes: &[u8]) -> anyhow::Result<Vec<Value>> {
    let text = fairlead_runtime::text::decode(bytes).context("it is not text in UTF-8 or UTF-16")?;
    let mut objects = Vec::new();
    documents(&text)?.into_iter().try_for_each(|document| unpack(document, None, &mut objects))?;
    Ok(objects)
}

fn documents(text: &str) -> anyhow::Result<Vec<Value>> {
    // Several JSON objects in a row, as jq prints them, are not YAML.
    if let Ok(documents) = serde_json::Deserializer::from_str(text).into_iter().collect() {
        return Ok(documents);
    }
    // The default budget suits a configuration file, not the dump of a cluster.
    let size = text.len().max(1 << 20);
    let budget = serde_saphyr::budget! { max_events: 4 * size, max_nodes: 2 * size, max_documents: size, max_total_scalar_bytes: 4 * size };
    serde_saphyr::from_multiple_with_options(
        text,
        serde_saphyr::options! { budget: budget, legacy_octal_numbers: true },
    )
    .map_err(|error| {
        let place = error.location().map(|at| format!(" at line {}, column {}", at.line(), at.column()));
        anyhow!(
            "it is not valid YAML or JSON{}; look for a tab, a repeated key, text that needs quotes, or a byte order mark from a joined file",
            place.unwrap_or_default()
        )
    })
}

/// `item_type` is the default API version and kind for a list's items, which the API server leaves out.
fn unpack(
    document: Value,
    item_type: Option<(&Value, &str)>,
    objects: &mut Vec<Value>,
) -> anyhow::Result<()> {
    let mut object = match document {
        Value::Null => return Ok(()),
        Value::Array(items) => {
            return items.into_iter().try_for_each(|item| unpack(item, item_type, objects));
        }
        Value::Object(object) => object,
        _ => bail!("document {} is not a Kubernetes object", objects.len() + 1),
    };
    if let Some((version, kind)) = item_type {
        object.entry("apiVersion").or_insert_with(|| version.clone());
        object.entry("kind").or_insert_with(|| kind.into());
    }
    let text_of =
        |field| object.get(field).and_then(Value::as_str).filter(|text| !text.is_empty()).map(str::to_owned);
    let (Some(version), Some(kind)) = (text_of("apiVersion"), text_of("kind")) else {
        bail!("object {} needs an apiVersion and a kind", objects.len() + 1);
    };
    match kind.strip_suffix("List").filter(|_| object.contains_key("items")) {
        Some(kind) => {
            unpack(object.remove("items").unwrap_or_default(), Some((&version.into(), kind)), objects)
        }
        None => {
            objects.push(object.into());
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use fairlead_strategies::{any_json, check_parser, edited_text};
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn names(text: impl AsRef<[u8]>) -> Result<String, String> {
        let objects = parse(text.as_ref()).map_err(|error| error.to_string())?;
        Ok(Vec::from_iter(
            objects.iter().map(|o| format!("{}/{}", o["kind"], o["metadata"]["name"]).replace('"', "")),
        )
        .join(" "))
    }

    #[test]
    fn documents_lists_and_streams_all_give_the_same_objects() {
        let pod =
            |name| format!(r#"{{"apiVersion": "v1", "kind": "Pod", "metadata": {{"name": "{name}"}}}}"#);
        let a = pod("a");
        let b = pod("b");
        let yaml = format!(
            "# pods\n---\n{a}\n---\n---\napiVersion: v1 # core\nkind: Pod\nmetadata:\n  name: b\n...\n"
        );
        let windows = format!("\u{feff}{}", yaml.replace('\n', "\r\n"));
        for text in [
            yaml.clone().into_bytes(),
            windows.clone().into_bytes(),
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            format!("{a}\n{b}").into(),
            format!("[{a},\t{b}]").into(),
            format!("apiVersion: v1\nkind: List\nitems:\n- {a}\n- {b}\n").into(),
            "{apiVersion: v1, kind: PodList, items: [{metadata: {name: a}}, {metadata: {name: b}}]}".into(),
        ] {
            assert_eq!(names(&text).as_deref(), Ok("Pod/a Pod/b"), "{}", String::from_utf8_lossy(&text));
        }
        for empty in ["", "# nothing\n", "{apiVersion: v1, kind: List, items: []}"] {
            assert_eq!(names(empty).as_deref(), Ok(""));
        }
    }

    #[test]
    fn a_long_dump_is_read_whole() {
        let dump = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n---\n".repeat(3000);
        assert_eq!(parse(dump.as_bytes()).unwrap().len(), 3000);
    }

    #[test]
    fn an_error_gives_the_place_and_quotes_nothing() {
        assert_eq!(
            names("a: 1\nb: [canary\n").unwrap_err().split(" at line").next(),
            Some("it is not valid YAML or JSON")
        );
        assert_eq!(names("canary").unwrap_err(), "document 1 is not a Kubernetes object");
        assert_eq!(names("kind: canary").unwrap_err(), "object 1 needs an apiVersion and a kind");
    }

    #[test]
    fn a_damaged_file_gives_objects_or_an_error_that_quotes_no_value() {
        let inputs = edited_text(&[
            "kind: Secret\napiVersion: v1\nmetadata: {name: a}\ndata:\n  k: marker\n---\n{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[]}\n",
        ]);
        check_parser(inputs, |text| {
            parse(text.as_bytes())
                .map(|objects| assert!(objects.iter().all(Value::is_object)))
                .map_err(|error| assert!(!format!("{error:#}").contains("marker"), "{error:#}"))
                .is_ok()
        });
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        #[test]
        fn objects_are_read_back_from_a_stream_an_array_and_a_list(
            specs in prop::collection::vec(any_json(), 0..3),
        ) {
            let widget = |spec: &Value| json!({ "apiVersion": "v1", "kind": "Widget", "spec": spec });
            let widgets: Vec<Value> = specs.iter().map(widget).collect();
            let lines: Vec<String> = widgets.iter().map(Value::to_string).collect();
            let list = json!({ "apiVersion": "v1", "kind": "List", "items": widgets });
            for text in [lines.join("\n"), json!(widgets).to_string(), list.to_string()] {
                let parsed = parse(text.as_bytes()).unwrap();
                prop_assert_eq!(&parsed, &widgets);
            }
        }
    }
}
