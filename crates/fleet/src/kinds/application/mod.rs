//! The revision, a Helm parameter or value, or a Kustomize image of an Argo CD Application.

mod status;

use fairlead_api::fleet::Target;
use fairlead_health::split_image;
use serde_json::{Value, json};

use self::status::{Report, SYNC_BEFORE};
use super::{Evidence, Image, Kind, items, managed_keys, path::Path, text, workload::join_image};

const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
/// The fields by which a target can name a source.
const SOURCE_NAMES: [&str; 4] = ["name", "ref", "chart", "path"];

pub(super) struct Application;

/// The field of a source that a target names.
enum Setting<'a> {
    Revision,
    Parameter(&'a str),
    Value(&'a str),
    Image(&'a str),
}

impl<'a> Setting<'a> {
    fn for_field(field: &'a Target) -> Self {
        match (&field.parameter, &field.value, &field.image) {
            (Some(name), ..) => Self::Parameter(name),
            (_, Some(path), _) => Self::Value(path),
            (.., Some(name)) => Self::Image(name),
            _ => Self::Revision,
        }
    }

    /// From the source to the field, or to the list that it is in.
    fn path(&self) -> Path {
        match self {
            Self::Revision => Path::of_keys(&["targetRevision"]),
            Self::Parameter(_) => Path::of_keys(&["helm", "parameters"]),
            Self::Value(path) => Path::below(&["helm", "valuesObject"], path),
            Self::Image(_) => Path::of_keys(&["kustomize", "images"]),
        }
    }
}

/// A JSON pointer to the source that the target names. `spec.sources` outranks `spec.source`.
fn source_pointer(field: &Target, object: &Value) -> Result<String, String> {
    let listed = items(&object["spec"]["sources"]).enumerate();
    let mut all: Vec<(String, &Value)> =
        listed.map(|(at, source)| (format!("/spec/sources/{at}"), source)).collect();
    if all.is_empty() {
        all.extend(object.pointer("/spec/source").map(|source| ("/spec/source".to_owned(), source)));
    }
    let is_named = |(_, source): &&(String, &Value)| {
        field.source.as_ref().is_none_or(|name| SOURCE_NAMES.iter().any(|key| source[key] == *name))
    };
    match Vec::from_iter(all.iter().filter(is_named))[..] {
        [(pointer, _)] => Ok(pointer.clone()),
        _ if all.is_empty() => Err("has no spec.source; give it one".into()),
        _ => {
            let name = |(_, source): &(String, &Value)| {
                SOURCE_NAMES.iter().find_map(|key| source[key].as_str()).unwrap_or("(no name)").to_owned()
            };
            let names = Vec::from_iter(all.iter().map(name)).join(", ");
            Err(format!("has the sources {names}; name exactly one in the target's source"))
        }
    }
}

fn source<'a>(field: &Target, object: &'a Value) -> Result<&'a Value, String> {
    Ok(object.pointer(&source_pointer(field, object)?).unwrap_or(&Value::Null))
}

/// Splits an entry of `kustomize.images` into what precedes its tag, and its tag and digest. `None` for another image.
fn split_override<'a>(entry: &'a Value, image: &str) -> Option<(&'a str, &'a str)> {
    let entry = text(entry);
    let (name, replacement) = entry.split_once('=').unwrap_or((entry, entry));
    let (head, reference) =
        entry.split_at(entry.len() - replacement.len() + split_image(replacement).0.len());
    (split_image(name).0 == image).then(|| (head, reference.trim_start_matches(':')))
}

/// Replaces, adds or with `None` removes the entry of a list below the source, and leaves no empty list behind.
fn set_entry(source: &mut Value, [tool, list]: [&str; 2], position: Option<usize>, entry: Option<Value>) {
    let mut entries: Vec<Value> = items(&source[tool][list]).cloned().collect();
    let range = position.map_or(entries.len()..entries.len(), |position| position..position + 1);
    entries.splice(range, entry);
    let mut settings = source[tool].as_object().cloned().unwrap_or_default();
    settings.remove(list);
    settings.extend((!entries.is_empty()).then(|| (list.to_owned(), entries.into())));
    if let Some(source) = source.as_object_mut() {
        source.remove(tool);
        source.extend((!settings.is_empty()).then(|| (tool.to_owned(), settings.into())));
    }
}

impl Kind for Application {
    fn api_version<'a>(&self, _: &'a Target) -> &'a str {
        "argoproj.io/v1alpha1"
    }

    fn settings(&self) -> &'static [&'static str] {
        &["on", "source", "parameter", "value", "image", "template"]
    }

    fn invalid_settings_reason(&self, target: &Target) -> Option<String> {
        (target.parameter.is_some() && target.value.is_some())
            .then(|| "takes parameter or value, not both".into())
    }

    fn read(&self, field: &Target, object: &Value) -> Result<String, String> {
        let source = source(field, object)?;
        let helm = &source["helm"];
        let parameter = |name: &str| items(&helm["parameters"]).filter(|found| found["name"] == name).last();
        let setting = Setting::for_field(field);
        match setting {
            Setting::Revision => setting.path().read(source, "targetRevision"),
            Setting::Parameter(name) => {
                Ok(parameter(name).map_or("", |found| text(&found["value"])).to_owned())
            }
            Setting::Value(path) if parameter(path).is_some() => Err(format!(
                "has the parameter {path}, which outranks the value; target that parameter instead"
            )),
            Setting::Value(_) if helm["valuesObject"].is_null() && !text(&helm["values"]).is_empty() => {
                Err("has helm.values, all of which a valuesObject would replace; target a parameter instead"
                    .into())
            }
            Setting::Value(path) => setting.path().read(source, path),
            Setting::Image(name) => {
                let found =
                    items(&source["kustomize"]["images"]).find_map(|entry| split_override(entry, name));
                Ok(found.unwrap_or_default().1.to_owned())
            }
        }
    }

    fn write(&self, field: &Target, object: &mut Value, content: &str) {
        let last_sync = text(&object["status"]["operationState"]["startedAt"]).to_owned();
        Path::of_keys(&["metadata", "annotations", SYNC_BEFORE]).write(object, &last_sync);
        let Some(source) =
            source_pointer(field, object).ok().and_then(|pointer| object.pointer_mut(&pointer))
        else {
            return;
        };
        match Setting::for_field(field) {
            Setting::Parameter(name) => {
                let position = Vec::from_iter(items(&source["helm"]["parameters"]))
                    .iter()
                    .rposition(|found| found["name"] == name);
                // Helm would take a tag of only digits for a number.
                let entry = json!({ "name": name, "value": content, "forceString": true });
                set_entry(
                    source,
                    ["helm", "parameters"],
                    position,
                    Some(entry).filter(|_| !content.is_empty()),
                );
            }
            Setting::Image(name) => {
                let found = items(&source["kustomize"]["images"])
                    .enumerate()
                    .find_map(|(at, entry)| Some((at, split_override(entry, name)?.0)));
                let entry = join_image(found.map_or(name, |(_, head)| head), content);
                let position = found.map(|(position, _)| position);
                set_entry(source, ["kustomize", "images"], position, (entry != name).then(|| entry.into()));
            }
            setting => setting.path().write(source, content),
        }
    }

    fn managed_path(&self, field: &Target, object: &Value) -> Vec<String> {
        match items(&object["spec"]["sources"]).next() {
            Some(_) => managed_keys(["spec", "sources"]),
            None => {
                [managed_keys(["spec", "source"]), Setting::for_field(field).path().managed_fields_keys()]
                    .concat()
            }
        }
    }

    fn image(&self, field: &Target, object: &Value) -> Option<Image> {
        let Setting::Image(name) = Setting::for_field(field) else { return Image::for_text_field(field) };
        let mut listed = items(&source(field, object).ok()?["kustomize"]["images"]);
        let head = listed.find_map(|entry| split_override(entry, name)).map_or(name, |(head, _)| head);
        head.rsplit('=').next().map(Image::in_repository)
    }

    fn evidence(&self, _: &Target, object: &Value) -> Evidence {
        Evidence::Deployer(Box::new(Report::new(object).deployer(object)))
    }

    fn paused_reason(&self, object: &Value) -> Option<&'static str> {
        (object["metadata"]["annotations"]["argocd.argoproj.io/skip-reconcile"] == "true")
            .then_some("has the annotation argocd.argoproj.io/skip-reconcile; remove it")
    }

    fn unsafe_write_reason(&self, object: &Value) -> Option<String> {
        Report::new(object).has_unsynced_manual_changes().then(|| {
            "is out of sync, and the release's sync would apply those changes too; sync it first".into()
        })
    }

    fn competing_manager(&self, object: &Value) -> Option<(String, &'static str)> {
        let set =
            items(&object["metadata"]["ownerReferences"]).find(|owner| owner["kind"] == "ApplicationSet")?;
        Some((
            format!("the ApplicationSet {}", text(&set["name"])),
            "list the field in its ignoreApplicationDifferences",
        ))
    }

    /// Argo CD's tracking ID begins with the Application's name, after `NAMESPACE_` if that is not Argo CD's own
    /// namespace.
    fn is_deployed_by_another(&self, object: &Value, workload: &Value) -> bool {
        let tracker = text(&workload["metadata"]["annotations"][TRACKING_ID]).split_once(':');
        tracker.is_some_and(|(name, _)| name.rsplit('_').next() != object["metadata"]["name"].as_str())
    }

    fn sync_patch(&self, object: &Value, is_revert: bool) -> Option<Value> {
        Report::new(object).sync_patch(is_revert)
    }
}
