//! Reads a selector's objects from a watch, a list or files.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use fairlead_evaluate::selector::Scope;
use fairlead_runtime::{Cluster, Context, Error, Key, Tap, Tapped, View};
use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    kube_aggregator::pkg::apis::apiregistration::v1::APIService,
};
use kube::{
    Resource, ResourceExt,
    api::ListParams,
    core::{ApiResource, DynamicObject, PartialObjectMeta, Request, discovery},
};
use tokio::time::Instant;

const BATCH_SIZE: usize = 64;
/// How many bytes of unprocessed objects to buffer for a selector that will not keep them all.
const UNREAD_BYTES: usize = 4 << 20;
/// The memory that a kept object takes besides its JSON.
const ENTRY_BYTES: usize = 256;
/// The API server serves a kind shortly after its CRD or APIService appears, so discovery is retried after these
/// delays.
const DISCOVERY_RETRY_DELAYS: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(400), Duration::from_millis(1500)];
/// How often discovery is retried by an agent that may not watch CRDs and APIServices.
const DISCOVERY_POLL_INTERVAL: Duration = Duration::from_secs(30);

/// Where an evaluation gets its objects.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// The cluster that is being reconciled. The reconcile runs again when an object changes.
    Watched(&'a Context),
    /// A cluster, read once.
    Listed(&'a Cluster),
    /// These objects.
    Given(&'a [DynamicObject]),
}

impl Origin<'_> {
    /// Fails if `bytes` is over the cluster's cache limit. A member must not be able to fill the operator's memory
    /// with the objects that one selector keeps.
    pub(super) fn check_size(self, bytes: usize) -> Result<(), Error> {
        let limit = match self {
            Self::Watched(context) => context.cluster().cache_limit(),
            Self::Listed(cluster) => cluster.cache_limit(),
            Self::Given(_) => usize::MAX,
        };
        if bytes > limit {
            return Err(Error::Invalid(format!(
                "its objects take more than {} MiB; select fewer",
                limit >> 20
            )));
        }
        Ok(())
    }
}

#[derive(Clone)]
pub(super) struct Options {
    pub(super) keeps_bodies: bool,
    pub(super) keeps_terminating: bool,
    /// The user who must be allowed to list the objects.
    pub(super) tenant: Option<String>,
    /// Unless empty, a selection picks objects of a namespaced kind only if it names one of these.
    pub(super) namespaces: Arc<[String]>,
}

pub(super) struct Item {
    pub(super) key: Key,
    /// `None` if the object is gone.
    pub(super) json: Option<Arc<[u8]>>,
    tapped: Option<Tapped>,
}

impl Item {
    pub(super) fn name(&self) -> String {
        Key::new("", self.key.namespace(), self.key.name()).to_string()
    }
}

pub(super) struct ObjectReader {
    scope: Scope,
    has_filter: bool,
    options: Options,
    state: State,
}

enum State {
    /// The kind has yet to be discovered.
    Unknown,
    /// The cluster does not serve the kind.
    Absent(MissingKind),
    Watched(ApiResource, Tap),
    /// The unprocessed objects of a single read, for files and for kinds that cannot be watched.
    Read(Option<ApiResource>, BTreeMap<Key, Arc<[u8]>>),
}

struct MissingKind {
    /// The resourceVersions of the CRDs and the APIService that could provide the kind.
    definitions: Option<Vec<String>>,
    /// When to retry discovery even if `definitions` has not changed.
    retries: Vec<Instant>,
}

impl ObjectReader {
    pub(super) fn new(scope: Scope, has_filter: bool, options: &Options) -> Self {
        Self { scope, has_filter, options: options.clone(), state: State::Unknown }
    }

    pub(super) fn scope(&self) -> &Scope {
        &self.scope
    }

    pub(super) fn reset(&mut self) {
        self.state = State::Unknown;
    }

    pub(super) fn resync(&mut self, time_dependent: &BTreeSet<Key>) {
        match &mut self.state {
            State::Watched(_, tap) => time_dependent.iter().for_each(|object| tap.repeat(object)),
            State::Absent(missing) => missing.retries.push(Instant::now()),
            State::Unknown | State::Read(..) => self.reset(),
        }
    }

    /// Begins a round. Returns whether the reader starts over, in which case the caller must forget the objects
    /// that it got earlier.
    pub(super) async fn begin(&mut self, origin: Origin<'_>) -> Result<bool, Error> {
        let starts_over = match (&mut self.state, origin) {
            (State::Absent(missing), Origin::Watched(context)) => {
                missing.should_rediscover(&self.scope, context).await
            }
            (state, _) => matches!(state, State::Unknown),
        };
        let cluster = match origin {
            Origin::Watched(context) => context.cluster(),
            Origin::Listed(cluster) => cluster,
            Origin::Given(objects) => {
                self.state = State::Read(None, self.pick_from(objects));
                return Ok(true);
            }
        };
        if starts_over {
            if let Some(next) = self.connect(cluster, origin).await? {
                self.state = next;
            }
        } else if let State::Watched(resource, _) | State::Read(Some(resource), _) = &self.state {
            self.check_rights(cluster, resource).await?;
        }
        if let State::Watched(_, tap) = &mut self.state {
            tap.begin().await?;
        }
        Ok(starts_over)
    }

    pub(super) async fn next(&mut self) -> Result<Option<Vec<Item>>, Error> {
        Ok(match &mut self.state {
            State::Watched(_, tap) => tap.next(BATCH_SIZE).await?.map(|batch| {
                let item = |tapped: Tapped| Item {
                    key: tapped.key.clone(),
                    json: tapped.json.clone(),
                    tapped: Some(tapped),
                };
                batch.into_iter().map(item).collect()
            }),
            State::Read(_, unprocessed) if !unprocessed.is_empty() => {
                let item = |(key, json): (&Key, &Arc<[u8]>)| Item {
                    key: key.clone(),
                    json: Some(json.clone()),
                    tapped: None,
                };
                Some(unprocessed.iter().take(BATCH_SIZE).map(item).collect())
            }
            _ => None,
        })
    }

    /// Marks an item as processed, so that `next` does not return it again.
    pub(super) fn done(&mut self, item: &Item) {
        match (&mut self.state, &item.tapped) {
            (State::Watched(_, tap), Some(tapped)) => tap.done(tapped),
            (State::Read(_, unprocessed), _) => drop(unprocessed.remove(&item.key)),
            _ => {}
        }
    }

    fn pick_from(&self, objects: &[DynamicObject]) -> BTreeMap<Key, Arc<[u8]>> {
        let in_scope = objects
            .iter()
            .filter(|o| o.types.as_ref().is_some_and(|types| self.scope.contains(types, &o.metadata)));
        let entry = |object: &DynamicObject| {
            let key = Key::new("", object.namespace().as_deref(), &object.name_any());
            Some((key, serde_json::to_vec(object).ok()?.into()))
        };
        in_scope.filter_map(entry).collect()
    }

    /// Discovers the kind, and starts a watch or lists its objects. `None` if the kind is still absent.
    async fn connect(&mut self, cluster: &Cluster, origin: Origin<'_>) -> Result<Option<State>, Error> {
        let (resource, capabilities) = match (cluster.discover(&self.scope.kind).await, origin) {
            (Ok(found), _) => found,
            (Err(Error::NotServed(_)), _) if matches!(self.state, State::Absent(_)) => return Ok(None),
            (Err(error), Origin::Watched(context)) => {
                // A change of the group's CRDs or APIService may fix any discovery error, so watch them.
                let mut missing = MissingKind { definitions: None, retries: Vec::new() };
                missing.should_rediscover(&self.scope, context).await;
                self.state = State::Unknown;
                return if let Error::NotServed(_) = error {
                    Ok(Some(State::Absent(missing)))
                } else {
                    Err(error)
                };
            }
            (Err(Error::NotServed(_)), _) => return Ok(Some(State::Read(None, BTreeMap::new()))),
            (Err(error), _) => return Err(error),
        };
        // The kind is no longer absent, whatever fails below.
        self.state = State::Unknown;
        let is_namespace = |name: &String| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let is_namespaced = capabilities.scope == discovery::Scope::Namespaced;
        let watched = &self.options.namespaces;
        let picks_nothing = match &self.scope.namespace {
            Some(name) => {
                !is_namespaced || !is_namespace(name) || !(watched.is_empty() || watched.contains(name))
            }
            None => is_namespaced && !watched.is_empty(),
        };
        if picks_nothing {
            return Ok(Some(State::Read(None, BTreeMap::new())));
        }
        // Check before opening the tap, which would requeue the source at once.
        self.check_rights(cluster, &resource).await?;
        let view = self.view(&resource);
        if let (Origin::Watched(context), true) =
            (origin, capabilities.supports_operation(discovery::verbs::WATCH))
        {
            let is_all_kept = self.options.keeps_bodies && !self.has_filter;
            let buffer_bytes = if is_all_kept { cluster.cache_limit() } else { UNREAD_BYTES };
            let tap = cluster.tap(&view, buffer_bytes, context.waker());
            return Ok(Some(State::Watched(resource, tap)));
        }
        let mut scan = cluster.scan(&view);
        let mut objects = BTreeMap::new();
        let mut bytes = 0;
        while let Some(page) = scan.next().await? {
            bytes += page
                .iter()
                .filter_map(|object| object.json.as_ref())
                .map(|json| json.len() + ENTRY_BYTES)
                .sum::<usize>();
            origin.check_size(bytes)?;
            objects.extend(page.into_iter().filter_map(|object| Some((object.key, object.json?))));
        }
        Ok(Some(State::Read(Some(resource), objects)))
    }

    /// The server does the filtering, so that a change which cannot matter never arrives.
    fn view(&self, resource: &ApiResource) -> View<()> {
        let Scope { namespace, name, labels, .. } = &self.scope;
        let view = View::of(resource.clone()).with_labels(labels.clone());
        let view = namespace.iter().fold(view, |view, namespace| view.in_namespace(namespace));
        let view = name.iter().fold(view, |view, name| view.named(name));
        if self.has_filter || self.options.keeps_bodies { view } else { view.metadata_only() }
    }

    /// The watch is shared and uses the agent's rights, so each round first checks that the tenant may list the same
    /// objects.
    async fn check_rights(&self, cluster: &Cluster, resource: &ApiResource) -> Result<(), Error> {
        let Some(user) = &self.options.tenant else { return Ok(()) };
        let params = ListParams {
            limit: Some(1),
            field_selector: self.view(resource).field_selector().map(str::to_owned),
            ..Default::default()
        };
        let path = DynamicObject::url_path(resource, self.scope.namespace.as_deref());
        let mut request = Request::new(path).list_metadata(&params)?;
        let user =
            user.parse().map_err(|_| Error::Invalid("the service account's labels are not valid".into()))?;
        request.headers_mut().insert(http::HeaderName::from_static("impersonate-user"), user);
        match cluster.client().request_text(request).await.map_err(Error::from) {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }
}

impl MissingKind {
    /// Watches the CRDs and the APIService that could provide the kind. Returns whether to retry discovery now.
    async fn should_rediscover(&mut self, scope: &Scope, context: &Context) -> bool {
        let now = Instant::now();
        let definitions = follow_definitions(scope, context).await.ok();
        let has_changed = definitions != self.definitions;
        let is_due = self.retries.extract_if(.., |retry| *retry <= now).count() > 0;
        match &definitions {
            Some(found) if has_changed && !found.is_empty() => {
                self.retries = DISCOVERY_RETRY_DELAYS.map(|delay| now + delay).into()
            }
            None if self.retries.is_empty() => self.retries.push(now + DISCOVERY_POLL_INTERVAL),
            _ => {}
        }
        self.definitions = definitions;
        self.retries.iter().for_each(|retry| context.wake_after(*retry - now));
        has_changed || is_due
    }
}

/// Follows the CRDs and the APIService of the kind's group, and returns their resourceVersions.
async fn follow_definitions(scope: &Scope, context: &Context) -> Result<Vec<String>, Error> {
    fn version(object: impl Resource) -> String {
        object.resource_version().unwrap_or_default()
    }
    let group = format!(".{}", scope.kind.group);
    let services = View::<PartialObjectMeta<APIService>>::all().project(version);
    let service = context.follow(&services, None, &format!("{}{group}", scope.kind.version)).await?;
    let all = context
        .follow_all(&View::<PartialObjectMeta<CustomResourceDefinition>>::all().project(version))
        .await?;
    let in_group = all.keys(None).into_iter().filter(|key| key.name().ends_with(&group));
    Ok(in_group.filter_map(|key| all.get(None, key.name()).ok()?).chain(service).collect())
}
