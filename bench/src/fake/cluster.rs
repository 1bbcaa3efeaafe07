//! One fake member's applications and watches.

use std::{collections::BTreeMap, time::Instant};

use anyhow::ensure;
use bytes::Bytes;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::objects::App;

/// What a list or a watch asks for.
pub struct Selection {
    pub resource: String,
    pub namespace: Option<String>,
    /// The value of the label `app`.
    pub app: Option<String>,
    pub is_metadata_only: bool,
}

impl Selection {
    fn objects(&self, app: &App) -> Vec<Value> {
        let is_selected = self.namespace.as_ref().is_none_or(|namespace| *namespace == app.namespace)
            && self.app.as_ref().is_none_or(|name| *name == app.name);
        let mut objects = if is_selected { app.objects(&self.resource) } else { Vec::new() };
        for object in objects.iter_mut().filter(|_| self.is_metadata_only) {
            *object = json!({ "metadata": object["metadata"].take() });
        }
        objects
    }
}

struct Watch {
    selection: Selection,
    events: mpsc::UnboundedSender<Bytes>,
}

impl Watch {
    fn notify(&self, app: &App) {
        for object in self.selection.objects(app) {
            let _ = self.events.send(format!("{}\n", json!({ "type": "MODIFIED", "object": object })).into());
        }
    }
}

pub struct Cluster {
    version: u64,
    /// By name, which is unique in the cluster.
    apps: BTreeMap<String, App>,
    watches: Vec<Watch>,
    /// When each application's image was last changed.
    pub written_at: BTreeMap<String, Instant>,
}

impl Cluster {
    /// Each application is a namespace and a name.
    pub fn new(apps: &[(String, String)]) -> Self {
        let apps = apps.iter().map(|(namespace, name)| (name.clone(), App::new(namespace, name))).collect();
        Self { version: 1, apps, watches: Vec::new(), written_at: BTreeMap::new() }
    }

    pub fn app(&self, name: &str) -> anyhow::Result<&App> {
        self.apps.get(name).ok_or_else(|| anyhow::anyhow!("there is no application {name}"))
    }

    pub fn list(&self, selection: &Selection) -> Value {
        let items = Vec::from_iter(self.apps.values().flat_map(|app| selection.objects(app)));
        json!({ "metadata": { "resourceVersion": self.version.to_string() }, "items": items })
    }

    pub fn watch(&mut self, selection: Selection, since: u64) -> mpsc::UnboundedReceiver<Bytes> {
        let (events, receiver) = mpsc::unbounded_channel();
        let watch = Watch { selection, events };
        self.apps.values().filter(|app| app.version > since).for_each(|app| watch.notify(app));
        self.watches.retain(|watch| !watch.events.is_closed());
        self.watches.push(watch);
        receiver
    }

    pub fn change(&mut self, name: &str, change: impl FnOnce(&mut App)) {
        let Some(app) = self.apps.get_mut(name) else { return };
        self.version += 1;
        app.version = self.version;
        change(app);
        self.watches.iter().for_each(|watch| watch.notify(app));
    }

    /// Applies a merge patch of the image and the annotations. Returns the Deployment as it is then.
    pub fn patch(&mut self, name: &str, patch: &Value, is_dry_run: bool) -> anyhow::Result<Value> {
        let app = self.app(name)?;
        let precondition = patch["metadata"]["resourceVersion"].as_str();
        ensure!(
            precondition.is_none_or(|version| version == app.version.to_string()),
            "the object has been modified"
        );
        let image = patch["spec"]["template"]["spec"]["containers"][0]["image"].as_str();
        let image = image.filter(|image| *image != app.image);
        let apply = |app: &mut App| {
            app.annotations.extend(patch["metadata"]["annotations"].as_object().cloned().unwrap_or_default());
            if let Some(image) = image {
                app.previous_image = Some(std::mem::replace(&mut app.image, image.to_owned()));
                app.generation += 1;
                app.is_crashing = false;
            }
        };
        if is_dry_run {
            let mut copy = app.clone();
            apply(&mut copy);
            return Ok(copy.deployment());
        }
        self.written_at.extend(image.map(|_| (name.to_owned(), Instant::now())));
        self.change(name, apply);
        Ok(self.app(name)?.deployment())
    }
}
