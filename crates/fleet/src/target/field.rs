//! The objects that a task's targets name, and the fields in them. No I/O.

use fairlead_api::fleet::Target;
use fairlead_runtime::{merge_patch, names::label_value, text::truncate};
use serde_json::{Value, json};

use crate::{
    kinds::{self, Image, Kind, Path, items, text},
    step::Mark,
    tags,
};

/// The longest manager name that is stored.
const MANAGER_BYTES: usize = 63;
const VERSION: &str = "$(VERSION)";

/// One object as it was read.
pub(crate) struct Object {
    /// The first target that names the object.
    pub(crate) target: Target,
    /// Such as `Deployment shop/web`.
    pub(crate) description: String,
    pub(crate) json: Value,
    pub(crate) fields: Vec<Field>,
}

pub(crate) struct Field {
    /// The field's target, with its container named.
    pub(crate) target: Target,
    /// What [`Kind::read`] returned.
    pub(super) content: String,
    pub(super) image: Option<Image>,
    /// Whoever may edit the object can write this too, so a mark that holds anything but releases is ignored.
    pub(super) mark: Option<Mark>,
    /// The field managers that own the field, the latest first.
    pub(super) managers: Vec<String>,
}

/// The targets of each object, in the order in which the objects are first named.
pub(super) fn by_object(targets: &[Target]) -> Vec<Vec<&Target>> {
    let mut groups: Vec<Vec<&Target>> = Vec::new();
    for target in targets {
        match groups.iter_mut().find(|group| group.iter().any(|other| other.is_same_object(target))) {
            Some(group) => group.push(target),
            None => groups.push(vec![target]),
        }
    }
    groups
}

pub(super) fn describe(target: &Target, member: &str, namespace: &str) -> String {
    let place = if target.is_on_hub() { " on the hub" } else { "" };
    format!("{} {}/{}{place}", target.kind, target.namespace_in(member, namespace), target.name_in(member))
}

/// Which field of its object a target names, as a clause such as `, container app`. It is empty if the kind says that.
pub(super) fn name(field: &Target) -> String {
    let Target { container, variable, value, parameter, path, image, .. } = field;
    let named = [
        ("container", container),
        ("variable", variable),
        ("value", value),
        ("parameter", parameter),
        ("field", path),
        ("image", image),
    ];
    named
        .into_iter()
        .find_map(|(word, name)| Some(format!(", {word} {}", name.as_ref()?)))
        .unwrap_or_default()
}

impl Object {
    /// `is_unresolved` says that the targets are the spec's, and not fields that were found earlier.
    pub(super) fn new(
        targets: &[&Target],
        description: String,
        json: Value,
        is_unresolved: bool,
    ) -> Result<Self, String> {
        let target = targets.first().copied().cloned().unwrap_or_default();
        let mut resolved: Vec<Target> = Vec::new();
        for target in targets {
            let fields = match kinds::for_target(target).fields(target, &json) {
                // A container beside the main one may have been taken out of the template.
                Err(_) if !is_unresolved && target.optional && target.container.is_some() => continue,
                fields => fields.map_err(|why| format!("{description} {why}"))?,
            };
            // A record that was made from FleetRuns names no container, and only those with a mark were written.
            let is_taken = |(position, field): &(usize, Target)| {
                let is_marked = json["metadata"]["annotations"][mark_key(field)].is_string();
                is_unresolved || target.optional || *position == 0 || is_marked
            };
            for (_, field) in fields.into_iter().enumerate().filter(is_taken) {
                if !resolved.iter().any(|known| known.is_same_field(&field)) {
                    resolved.push(field);
                }
            }
        }
        let fields = read_all(resolved, &json).map_err(|why| format!("{description} {why}"))?;
        Ok(Self { target, description, json, fields })
    }

    /// The same fields, in a later version of the object.
    pub(super) fn with_json(&self, json: Value) -> Result<Self, String> {
        let targets = Vec::from_iter(self.fields.iter().map(|field| &field.target));
        let later = Self::new(&targets, self.description.clone(), json, false)?;
        Ok(Self { target: self.target.clone(), ..later })
    }

    pub(super) fn kind(&self) -> &'static dyn Kind {
        kinds::for_target(&self.target)
    }

    /// A merge patch that gives each field its content, if it has one, and its mark. It carries the resourceVersion, so
    /// a stale read fails.
    pub(super) fn patch(&self, changes: &[(&Field, Option<String>, Mark)]) -> Value {
        let mut changed = self.json.clone();
        for (field, content, mark) in changes {
            if let Some(content) = content {
                kinds::for_target(&field.target).write(&field.target, &mut changed, content);
            }
            let annotation = Path::of_keys(&["metadata", "annotations", &mark_key(&field.target)]);
            annotation.write(&mut changed, &json!(mark).to_string());
        }
        let mut patch = merge_patch(&self.json, &changed).unwrap_or_default();
        Path::of_keys(&["metadata", "resourceVersion"])
            .write(&mut patch, text(&self.json["metadata"]["resourceVersion"]));
        patch
    }
}

fn read_all(targets: Vec<Target>, object: &Value) -> Result<Vec<Field>, String> {
    let read = |target: Target| {
        let kind = kinds::for_target(&target);
        let mark = serde_json::from_str(text(&object["metadata"]["annotations"][mark_key(&target)])).ok();
        let is_release = |previous: &String| previous.is_empty() || tags::is_valid_release(previous);
        Ok(Field {
            content: kind.read(&target, object)?,
            image: kind.image(&target, object),
            mark: mark.filter(|mark: &Mark| mark.previous.as_ref().is_none_or(is_release)),
            managers: managers(&kind.managed_path(&target, object), object),
            target,
        })
    };
    targets.into_iter().map(read).collect()
}

impl Field {
    /// What comes before and after the version in its template.
    fn template(&self) -> (&str, &str) {
        self.target.template.as_deref().and_then(|template| template.split_once(VERSION)).unwrap_or_default()
    }

    /// The content for a tag with or without a digest. Empty removes the field.
    pub(super) fn render(&self, reference: &str) -> String {
        let (before, after) = self.template();
        if reference.is_empty() { String::new() } else { format!("{before}{reference}{after}") }
    }

    /// The inverse of [`render`](Self::render). `None` if the content does not fit the template.
    pub(super) fn reference_in<'a>(&self, content: &'a str) -> Option<&'a str> {
        let (before, after) = self.template();
        if content.is_empty() { Some("") } else { content.strip_prefix(before)?.strip_suffix(after) }
    }

    pub(super) fn reference(&self) -> Option<&str> {
        self.reference_in(&self.content)
    }

    pub(super) fn has_digest(&self) -> bool {
        self.image.is_some() && tags::split_digest(&self.content).1.is_some()
    }

    /// Whether Fairlead wrote the field's content. A webhook may have added the digest.
    pub(super) fn is_as_marked(&self) -> bool {
        let pair = self.mark.as_ref().zip(self.reference());
        pair.is_some_and(|(mark, held)| mark.value == held || mark.value == tags::split_digest(held).0)
    }
}

/// Each field of an object has a mark of its own.
fn mark_key(field: &Target) -> String {
    let Target { container, variable, value, parameter, path, image, source, .. } = field;
    let name = [container, variable, value, parameter, path, image].into_iter().find_map(Option::as_deref);
    let name = Vec::from_iter(source.as_deref().into_iter().chain([name.unwrap_or("tag")])).join(".");
    format!("release.fairlead.dev/{}", label_value(&name))
}

pub(super) fn manager_name(manager: &str) -> String {
    truncate(manager, MANAGER_BYTES).into_owned()
}

fn managers(path: &[String], object: &Value) -> Vec<String> {
    let owns = |entry: &&Value| !path.iter().fold(&entry["fieldsV1"], |fields, key| &fields[key]).is_null();
    let mut owners: Vec<_> = items(&object["metadata"]["managedFields"]).filter(owns).collect();
    owners.sort_by_key(|entry| std::cmp::Reverse(text(&entry["time"])));
    owners.into_iter().map(|entry| text(&entry["manager"]).to_owned()).collect()
}
