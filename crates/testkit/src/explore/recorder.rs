//! Watches objects directly, not through the fault proxy, as a user would.

use std::{collections::BTreeMap, sync::Arc};

use futures::TryStreamExt;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, WatchEvent},
    core::{ApiResource, DynamicObject},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    task::{AbortHandle, JoinSet},
    time::Instant,
};

use super::outcome::name;

pub(super) struct Recorder {
    pub(super) track: String,
    /// The same for all recorders of one control plane.
    pub(super) plane_id: usize,
    pub(super) history: Arc<Mutex<History>>,
    client: Client,
    resource: ApiResource,
    watch: AbortHandle,
    _task: JoinSet<kube::Result<()>>,
}

#[derive(Default)]
pub(super) struct History {
    /// Each object and its last effect, by UID.
    pub(super) objects: BTreeMap<String, (Value, Value)>,
    pub(super) effects: Vec<Effect>,
    pub(super) changed_at: Option<Instant>,
}

#[derive(Clone)]
pub(super) struct Effect {
    pub(super) revision: u64,
    pub(super) seen: Instant,
    pub(super) text: String,
}

impl History {
    fn record(&mut self, object: &DynamicObject, effect_of: &impl Fn(&Value) -> Value, is_gone: bool) {
        let uid = object.uid().unwrap_or_default();
        let json = json!(object);
        let seen = Instant::now();
        let last = self.objects.remove(&uid).map(|(_, effect)| effect).unwrap_or_default();
        let effect = if is_gone && !last.is_null() { json!("deleted") } else { effect_of(&json) };
        if !effect.is_null() && effect != last {
            let revision = object.resource_version().and_then(|version| version.parse().ok()).unwrap_or(0);
            self.effects.push(Effect { revision, seen, text: format!("{} {effect}", name(&json)) });
        }
        if !is_gone {
            self.objects.insert(uid, (json, if effect.is_null() { last } else { effect }));
        }
        self.changed_at = Some(seen);
    }
}

fn api(client: &Client, resource: &ApiResource, namespace: Option<&str>) -> Api<DynamicObject> {
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
        None => Api::all_with(client.clone(), resource),
    }
}

impl Recorder {
    /// Starts recording. An object that already exists is recorded only if it changes.
    pub(super) async fn start(
        track: &str,
        plane_id: usize,
        client: Client,
        resource: ApiResource,
        namespace: Option<&str>,
        effect_of: impl Fn(&Value) -> Value + Send + 'static,
    ) -> kube::Result<Self> {
        let objects = api(&client, &resource, namespace);
        let history = Arc::<Mutex<History>>::default();
        let since =
            objects.list_metadata(&Default::default()).await?.metadata.resource_version.unwrap_or_default();
        let events = objects.watch(&Default::default(), &since).await?;
        let mut task = JoinSet::new();
        let shared = history.clone();
        let watch = task.spawn(events.try_for_each(move |event| {
            match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    shared.lock().record(&object, &effect_of, false)
                }
                WatchEvent::Deleted(object) => shared.lock().record(&object, &effect_of, true),
                WatchEvent::Bookmark(_) => {}
                WatchEvent::Error(status) => return std::future::ready(Err(kube::Error::Api(status))),
            }
            std::future::ready(Ok(()))
        }));
        Ok(Self { track: track.to_owned(), plane_id, history, client, resource, watch, _task: task })
    }

    pub(super) fn is_watching(&self) -> bool {
        !self.watch.is_finished()
    }

    /// Deletes the recorded objects, so that the next trial starts clean.
    pub(super) async fn clear(&self) {
        let remaining = Vec::from_iter(
            self.history.lock().objects.values().map(|(object, _)| object["metadata"].clone()),
        );
        for metadata in remaining {
            let objects = api(&self.client, &self.resource, metadata["namespace"].as_str());
            let name = metadata["name"].as_str().unwrap_or_default();
            if !metadata["finalizers"].is_null() {
                let _ = objects
                    .patch(
                        name,
                        &PatchParams::default(),
                        &Patch::Merge(json!({ "metadata": { "finalizers": null } })),
                    )
                    .await;
            }
            let _ = objects.delete(name, &DeleteParams::background()).await;
        }
    }
}
