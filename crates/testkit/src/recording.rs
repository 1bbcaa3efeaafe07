//! What real controllers did to a namespace's objects, saved so that tests can replay it without them.
//!
//! A recording has one JSON line for each change.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Objects by `Kind/name`.
pub type Objects = BTreeMap<String, Value>;

/// Fields that are left out of a recording, because they are large and no health check reads them.
const DROPPED: [&str; 15] = [
    "allocatedResources",
    "containerID",
    "hostIP",
    "hostIPs",
    "imageID",
    "lastProbeTime",
    "managedFields",
    "podIP",
    "podIPs",
    "resourceVersion",
    "resources",
    "tolerations",
    "user",
    "volumeMounts",
    "volumes",
];

#[derive(Debug, Serialize, Deserialize)]
struct Change {
    at: Timestamp,
    name: String,
    /// Null if the object was deleted.
    object: Value,
}

/// The changes of some objects, in order.
#[derive(Debug, Default)]
pub struct Recording {
    changes: Vec<Change>,
    latest: Objects,
}

impl Recording {
    /// Records how `objects` differ from those of the previous call.
    pub fn record(&mut self, mut objects: Objects, at: Timestamp) {
        objects.values_mut().for_each(prune);
        let deleted = self.latest.keys().filter(|name| !objects.contains_key(*name));
        let deleted = deleted.map(|name| (name, &Value::Null));
        let changed = objects.iter().filter(|(name, object)| self.latest.get(*name) != Some(object));
        for (name, object) in deleted.chain(changed) {
            self.changes.push(Change { at, name: name.clone(), object: object.clone() });
        }
        self.latest = objects;
    }

    /// All objects as they were after each change.
    pub fn replay(&self) -> Vec<(Timestamp, Objects)> {
        let mut objects = Objects::new();
        let mut frames = Vec::new();
        for changes in self.changes.chunk_by(|one, other| one.at == other.at) {
            for change in changes {
                objects.insert(change.name.clone(), change.object.clone());
            }
            objects.retain(|_, object| !object.is_null());
            frames.extend(changes.first().map(|change| (change.at, objects.clone())));
        }
        frames
    }

    /// Reads one of the recordings that come with this crate's source, such as `exits-at-once`.
    ///
    /// # Errors
    ///
    /// As for [`load`](Self::load).
    pub fn named(name: &str) -> io::Result<Self> {
        Self::load(&Self::file(name))
    }

    /// The path of the recording that [`named`](Self::named) reads.
    pub fn file(name: &str) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("recordings/{name}.jsonl"))
    }

    /// Writes the recording to a file.
    ///
    /// # Errors
    ///
    /// If the file cannot be written.
    pub fn save(&self, file: &Path) -> io::Result<()> {
        let lines: Vec<_> = self.changes.iter().map(serde_json::to_string).collect::<Result<_, _>>()?;
        fs::write(file, lines.join("\n") + "\n")
    }

    /// Reads what [`save`](Self::save) wrote.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or is not a recording.
    pub fn load(file: &Path) -> io::Result<Self> {
        let changes =
            fs::read_to_string(file)?.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
        Ok(Self { changes, latest: Objects::new() })
    }
}

fn prune(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, _| !DROPPED.contains(&name.as_str()));
            fields.values_mut().for_each(prune);
        }
        Value::Array(items) => items.iter_mut().for_each(prune),
        _ => {}
    }
}
