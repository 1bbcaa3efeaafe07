//! Manifest lookups, run beside the reconciler so that a slow registry holds no worker.
//!
//! A lookup lives while some Rollout wants it. It is made once, retried until it succeeds, and wakes those
//! Rollouts when its outcome changes.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use fairlead_flux::ImageRepository;
use fairlead_runtime::{Backoff, Cluster, Context, Key, Waker};
use parking_lot::Mutex;
use tokio::{
    sync::Semaphore,
    task::AbortHandle,
    time::{Instant, sleep, timeout},
};

use crate::{Manifest, client::Registries, credentials::Access, error::RegistryError, image::Image};

const DEADLINE: Duration = Duration::from_secs(15);
const RETRIES: Backoff = Backoff::doubling(Duration::from_secs(1), Duration::from_secs(15 * 60));
const REQUESTS_PER_HOST: usize = 8;

/// A manifest to look up.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ManifestRequest {
    /// Where the credentials come from.
    pub repository: ImageRepository,
    /// The image's name, without the tag.
    pub image: String,
    /// The image's tag.
    pub tag: String,
    /// The tag's digest. It is not sent, and only makes a tag that was pushed again count as a new lookup.
    pub digest: Option<String>,
}

/// The state of a manifest's lookup.
#[derive(Clone, Debug)]
pub enum LookupState {
    /// The first attempt began at this time, and has not finished.
    Pending(Instant),
    /// The manifest has been read.
    Found(Arc<Manifest>),
    /// The last attempt failed.
    Failed {
        /// The cause. It never quotes the registry's reply.
        cause: String,
        /// Whether this Rollout is told of the failure for the first time.
        is_new: bool,
    },
}

/// The manifest lookups that Rollouts have requested, and their results.
#[derive(Default)]
pub struct Lookups {
    table: Arc<Mutex<LookupTable>>,
    registries: Arc<Registries>,
}

/// The name of the cluster that holds the Secrets, and the request.
type LookupKey = (String, ManifestRequest);

#[derive(Default)]
struct LookupTable {
    lookups: HashMap<LookupKey, Lookup>,
    wanted: HashMap<Key, Vec<LookupKey>>,
    hosts: HashMap<String, Weak<Semaphore>>,
}

struct Lookup {
    state: LookupState,
    /// The Rollouts that want the manifest, and whether each has been told of a failure.
    subscribers: HashMap<Key, (Waker, bool)>,
    task: AbortHandle,
}

impl Drop for Lookup {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Lookups {
    /// Replaces the requests of the Rollout of `context`, and returns the state of each.
    pub fn request_all(&self, context: &Context, requests: &[ManifestRequest]) -> Vec<LookupState> {
        let key = context.key();
        let cluster = context.cluster();
        let lookup_keys: Vec<_> =
            requests.iter().map(|request| (cluster.name().to_owned(), request.clone())).collect();
        let mut table = self.table.lock();
        for dropped in table.wanted.remove(key).into_iter().flatten().filter(|old| !lookup_keys.contains(old))
        {
            table.unsubscribe(key, &dropped);
        }
        let states = lookup_keys.iter().map(|lookup_key| {
            let lookup = table.lookups.entry(lookup_key.clone()).or_insert_with(|| {
                let work = look_up(
                    Arc::downgrade(&self.table),
                    self.registries.clone(),
                    cluster.clone(),
                    lookup_key.clone(),
                );
                let task = tokio::spawn(work).abort_handle();
                Lookup { state: LookupState::Pending(Instant::now()), subscribers: HashMap::new(), task }
            });
            let (_, is_notified) =
                lookup.subscribers.entry(key.clone()).or_insert_with(|| (context.waker(), false));
            match lookup.state.clone() {
                LookupState::Failed { cause, .. } => {
                    LookupState::Failed { cause, is_new: !std::mem::replace(is_notified, true) }
                }
                state => state,
            }
        });
        let states = states.collect();
        if !lookup_keys.is_empty() {
            table.wanted.insert(key.clone(), lookup_keys);
        }
        states
    }
}

impl LookupTable {
    /// Removes a Rollout from a lookup's subscribers, and cancels the lookup if that was the last one.
    fn unsubscribe(&mut self, rollout: &Key, lookup_key: &LookupKey) {
        let Some(lookup) = self.lookups.get_mut(lookup_key) else { return };
        let was_subscribed = lookup.subscribers.remove(rollout).is_some();
        if was_subscribed && lookup.subscribers.is_empty() {
            self.lookups.remove(lookup_key);
        }
    }

    /// Limits the concurrent requests to one host, so that a host that hangs delays only its own images.
    fn host_semaphore(&mut self, host: &str) -> Arc<Semaphore> {
        self.hosts.retain(|_, limit| limit.strong_count() > 0);
        self.hosts.get(host).and_then(Weak::upgrade).unwrap_or_else(|| {
            let limit = Arc::new(Semaphore::new(REQUESTS_PER_HOST));
            self.hosts.insert(host.to_owned(), Arc::downgrade(&limit));
            limit
        })
    }
}

async fn look_up(
    table: Weak<Mutex<LookupTable>>,
    registries: Arc<Registries>,
    cluster: Cluster,
    lookup_key: LookupKey,
) {
    let publish = |state: LookupState| {
        if let Some(table) = table.upgrade()
            && let Some(lookup) = table.lock().lookups.get_mut(&lookup_key)
        {
            let repeated =
                matches!((&lookup.state, &state), (LookupState::Failed { .. }, LookupState::Failed { .. }));
            lookup.state = state;
            if !repeated {
                lookup.subscribers.values().for_each(|(waker, _)| waker.wake());
            }
        }
    };
    let request = &lookup_key.1;
    let image = match Image::new(&request.image, &request.tag) {
        Ok(image) => image,
        Err(cause) => return publish(LookupState::Failed { cause, is_new: true }),
    };
    let Some(limit) = table.upgrade().map(|table| table.lock().host_semaphore(&image.host)) else { return };

    for failures in 0.. {
        let permit = limit.acquire().await;
        let attempt = async {
            let access =
                Access::read(&cluster, &request.repository, &image).await.map_err(RegistryError::Settings)?;
            registries.manifest(&image, &access).await
        };
        let outcome = timeout(DEADLINE, attempt).await.unwrap_or(Err(RegistryError::TimedOut(DEADLINE)));
        drop(permit);
        let error = match outcome {
            Ok(manifest) => return publish(LookupState::Found(Arc::new(manifest))),
            Err(error) => error,
        };
        publish(LookupState::Failed {
            cause: error.explain("the ImageRepository's secretRef"),
            is_new: true,
        });
        sleep(RETRIES.delay(failures).max(error.retry_after().unwrap_or_default())).await;
    }
}
