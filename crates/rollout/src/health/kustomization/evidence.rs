//! Reads a Kustomization, its source and its objects.

use std::sync::{Arc, LazyLock};

use fairlead_api::kuberik::{HealthCheck, keys};
use fairlead_evaluate::kstatus::{self, Unintelligible, Verdict};
use fairlead_runtime::{Cached, Context, Error, View};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use kube::{ResourceExt, core::PartialObjectMeta, discovery::Scope};
use serde::Deserialize;
use serde_json::{Value, json};

use super::inventory::{self, Entry, Item};
use crate::flux::{self, Kind, Reference};

pub(super) type Judged = Result<Verdict, Unintelligible>;

/// Why something could not be read.
#[derive(Clone, Debug)]
pub(super) struct Obstacle {
    pub(super) message: String,
    /// The fault is the API server's, and says nothing about the release.
    pub(super) transient: bool,
}

impl Obstacle {
    fn lasting(message: String) -> Self {
        Self { message, transient: false }
    }

    fn of(error: &Error, prefix: &str) -> Self {
        Self { message: format!("{prefix}{error}"), transient: error.is_transient() }
    }
}

#[derive(Debug)]
pub(super) struct Evidence {
    pub(super) kustomization: Arc<Kustomization>,
    /// Set if a Rollout sets the source's tag.
    pub(super) source: Option<Source>,
    /// By inventory order, each under the name it is listed by. A missing object is `Ok(None)`.
    pub(super) objects: Vec<(String, Result<Option<Verdict>, Obstacle>)>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Kustomization {
    pub(super) verdict: Judged,
    pub(super) ready_message: String,
    pub(super) applied_revision: String,
    source: Reference,
    inventory: Vec<Entry>,
}

impl Kustomization {
    pub(super) fn of(object: &Value) -> Arc<Self> {
        Arc::new(Self {
            verdict: kstatus::judge(object),
            ready_message: text(&flux::ready_condition(object)["message"]),
            applied_revision: text(&object["status"]["lastAppliedRevision"]),
            source: Reference::deserialize(&object["spec"]["sourceRef"]).unwrap_or_default(),
            inventory: Vec::deserialize(&object["status"]["inventory"]["entries"]).unwrap_or_default(),
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Source {
    pub(super) name: String,
    /// What it has fetched for its present spec, or `None` if it has not yet.
    pub(super) revision: Option<String>,
}

impl Source {
    /// `None` unless a Rollout sets its tag.
    pub(super) fn of(object: &Value) -> Option<Self> {
        let metadata = &object["metadata"];
        metadata["annotations"].get(keys::ROLLOUT)?;
        let revision = crate::fetched_revision(object);
        Some(Self { name: text(&metadata["name"]), revision: revision.map(str::to_owned) })
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub(super) static KUSTOMIZATIONS: LazyLock<View<Arc<Kustomization>>> =
    LazyLock::new(|| Kind::Kustomization.view().project(|object| Kustomization::of(&object)));

pub(super) static SOURCES: LazyLock<View<Option<Source>>> =
    LazyLock::new(|| Kind::OciRepository.view().project(|object| Source::of(&object)));

/// Where evidence is read from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    /// Watches, which also wake the check.
    Cache,
    Server,
}

pub(super) struct Gatherer<'a> {
    pub(super) context: &'a Context,
    pub(super) origin: Origin,
}

impl Gatherer<'_> {
    pub(super) async fn gather(&self, check: &HealthCheck) -> Result<Evidence, Obstacle> {
        let own_namespace = self.context.key().namespace().unwrap_or_default();
        let (namespace, name) =
            inventory::kustomization(check.annotations(), own_namespace).map_err(Obstacle::lasting)?;
        let kustomization = self.kustomization(namespace, name).await?;

        let reference = &kustomization.source;
        let mut source = None;
        if reference.kind == "OCIRepository" {
            let read = self.read(&SOURCES, Some(reference.namespace(namespace)), &reference.name).await;
            source = read.map_err(|error| Obstacle::of(&error, "OCIRepository cannot be read: "))?.flatten();
        }
        let reads: Vec<_> = kustomization.inventory.iter().map(|entry| self.object(entry)).collect();
        let objects = stream::iter(reads).buffered(8).collect().await;
        Ok(Evidence { kustomization, source, objects })
    }

    async fn kustomization(&self, namespace: &str, name: &str) -> Result<Arc<Kustomization>, Obstacle> {
        let read = match self.read(&KUSTOMIZATIONS, Some(namespace), name).await {
            // An absence fails bakes, so it must not be the cache's lag.
            Ok(None) => self.context.cluster().fetch(&KUSTOMIZATIONS, Some(namespace), name).await,
            read => read,
        };
        match read {
            Ok(Some(kustomization)) => Ok(kustomization),
            Ok(None) => Err(Obstacle::lasting(format!(
                "Kustomization not found: there is none named {name:?} in namespace {namespace:?}"
            ))),
            Err(error) if error.is_transient() => Err(Obstacle::of(&error, "Kustomization pending: ")),
            Err(error) => Err(Obstacle::of(&error, "Kustomization not found: ")),
        }
    }

    async fn object(&self, entry: &Entry) -> (String, Result<Option<Verdict>, Obstacle>) {
        let item = match entry.parse() {
            Ok(item) => item,
            Err(error) => return (entry.id.clone(), Err(Obstacle::lasting(format!("parse error: {error}")))),
        };
        let verdict = match self.judge(&item).await {
            Ok(judged) => {
                judged.transpose().map_err(|error| Obstacle::lasting(format!("status error: {error}")))
            }
            Err(error) => Err(Obstacle::of(&error, "get error: ")),
        };
        (format!("{}/{}", item.namespace, item.name), verdict)
    }

    async fn judge(&self, item: &Item) -> Result<Option<Judged>, Error> {
        let cluster = self.context.cluster();
        if item.kind.group.is_empty() && item.kind.kind == "Secret" {
            // Secrets are never watched, and their contents never asked for.
            let view =
                View::<PartialObjectMeta<Secret>>::all().project(|secret| kstatus::judge(&json!(secret)));
            return cluster.fetch(&view, Some(&item.namespace), &item.name).await;
        }
        let (resource, capabilities) = cluster.discover(&item.kind).await?;
        let namespace = (capabilities.scope == Scope::Namespaced).then_some(item.namespace.as_str());
        if namespace == Some("") {
            return Err(Error::Invalid(format!("a {} needs a namespace", item.kind.kind)));
        }
        self.read(
            &View::<Value>::of(resource).project(|object| kstatus::judge(&object)),
            namespace,
            &item.name,
        )
        .await
    }

    async fn read<V: Cached>(
        &self,
        view: &View<V>,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<V>, Error> {
        if self.origin == Origin::Cache {
            match self.context.follow(view, namespace, name).await {
                // The right to read one object does not imply the right to watch them all.
                Err(error) if matches!(error.code(), Some(403 | 405)) => {}
                outcome => return outcome,
            }
        }
        self.context.cluster().fetch_by_list(view, namespace, name).await
    }
}
