//! Members that answer only the requests of a release to a Deployment, so that 10,000 fit beside the operator.

mod cluster;
mod objects;

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::Context;
use futures::{StreamExt, stream};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::{
    Method, Request, Response, StatusCode,
    body::{Frame, Incoming},
    header::ACCEPT,
    http::request::Parts,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::cluster::{Cluster, Selection};
use crate::server::{Reply, Server};

/// Members share listeners, because one listener for each would double the number of file descriptors.
const CLUSTERS_PER_SERVER: usize = 50;

/// The requests that all members have had.
#[derive(Default)]
struct Counters {
    probes: AtomicUsize,
    watches: AtomicUsize,
    others: AtomicUsize,
}

#[derive(Clone, Copy)]
pub struct Requests {
    /// Requests for the member's version and identity.
    pub probes: usize,
    pub watches: usize,
    pub others: usize,
}

struct Shared {
    clusters: Vec<Mutex<Cluster>>,
    pod_start: Duration,
    counters: Counters,
}

pub struct FakeMembers {
    shared: Arc<Shared>,
    servers: Vec<Server>,
}

impl FakeMembers {
    /// Starts `count` members that each run `apps`, given by namespace and name. A new Pod is ready after `pod_start`.
    pub async fn start(count: usize, apps: &[(String, String)], pod_start: Duration) -> anyhow::Result<Self> {
        let clusters = (0..count).map(|_| Mutex::new(Cluster::new(apps))).collect();
        let shared = Arc::new(Shared { clusters, pod_start, counters: Counters::default() });
        let mut servers = Vec::new();
        for _ in 0..count.div_ceil(CLUSTERS_PER_SERVER) {
            let shared = shared.clone();
            servers.push(Server::start(move |request| shared.clone().answer(request)).await?);
        }
        Ok(Self { shared, servers })
    }

    pub fn kubeconfigs(&self) -> Vec<String> {
        let kubeconfig =
            |number: usize| self.servers[number / CLUSTERS_PER_SERVER].kubeconfig(&format!("/{number}"));
        (0..self.shared.clusters.len()).map(kubeconfig).collect()
    }

    pub fn requests(&self) -> Requests {
        let Counters { probes, watches, others } = &self.shared.counters;
        Requests {
            probes: probes.load(Ordering::Relaxed),
            watches: watches.load(Ordering::Relaxed),
            others: others.load(Ordering::Relaxed),
        }
    }

    /// In how many members the application runs this tag.
    pub fn running(&self, app: &str, tag: &str) -> usize {
        let image = format!("web:{tag}");
        let runs = |cluster: &&Mutex<Cluster>| {
            cluster.lock().app(app).is_ok_and(|app| app.image == image && app.previous_image.is_none())
        };
        self.shared.clusters.iter().filter(runs).count()
    }

    /// How often the application's image has been changed, in all members together.
    pub fn image_changes(&self, app: &str) -> u64 {
        let changes = |cluster: &Mutex<Cluster>| cluster.lock().app(app).map_or(0, |app| app.generation - 1);
        self.shared.clusters.iter().map(changes).sum()
    }

    /// Puts the application's Pod into a crash loop, until its image is changed.
    pub fn crash(&self, member: usize, app: &str) {
        self.shared.clusters[member].lock().change(app, |app| app.is_crashing = true);
    }

    /// When the application's image was last changed.
    pub fn written_at(&self, member: usize, app: &str) -> Option<Instant> {
        self.shared.clusters[member].lock().written_at.get(app).copied()
    }
}

fn parameter<'a>(request: &'a Parts, name: &str) -> Option<&'a str> {
    request.uri.query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

fn reply(body: &Value) -> Reply {
    Response::new(Full::from(body.to_string()).map_err(|never| match never {}).boxed_unsync())
}

impl Shared {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> anyhow::Result<Reply> {
        let (request, body) = request.into_parts();
        let path = Vec::from_iter(request.uri.path().split('/').skip(1));
        let number: usize = path[0].parse()?;
        let cluster = self.clusters.get(number).context("there is no such member")?;
        let list = |item: Value| json!({ "metadata": {}, "items": [item] });
        let probe = match path[1..] {
            ["version"] | ["version", ""] => {
                Some(json!({ "major": "1", "minor": "34", "gitVersion": "v1.34.3" }))
            }
            [.., "namespaces"] => {
                Some(list(json!({ "metadata": { "name": "kube-system", "uid": path[0] } })))
            }
            [.., "leases"] => Some(list(json!({ "metadata": {}, "spec": { "holderIdentity": path[0] } }))),
            _ => None,
        };
        let is_watch = parameter(&request, "watch").is_some();
        let counter = match probe {
            Some(_) => &self.counters.probes,
            None if is_watch => &self.counters.watches,
            None => &self.counters.others,
        };
        counter.fetch_add(1, Ordering::Relaxed);
        if let Some(probe) = probe {
            return Ok(reply(&probe));
        }
        let body = body.collect().await?.to_bytes();
        let (namespace, resource) = match path[1..] {
            [.., "selfsubjectaccessreviews"] => {
                return Ok(reply(&json!({ "metadata": {}, "spec": {}, "status": { "allowed": true } })));
            }
            [.., "deployments", name] if request.method == Method::PATCH => {
                let is_dry_run = parameter(&request, "dryRun").is_some();
                return Ok(self.patch(number, name, &serde_json::from_slice(&body)?, is_dry_run));
            }
            [.., "deployments", name] => return Ok(reply(&cluster.lock().app(name)?.deployment())),
            [.., "namespaces", namespace, resource] => (Some(namespace), resource),
            _ => (None, path[path.len() - 1]),
        };
        let app = parameter(&request, "labelSelector").and_then(|selector| selector.strip_prefix("app%3D"));
        let accept = request.headers.get(ACCEPT).and_then(|accept| accept.to_str().ok());
        let selection = Selection {
            resource: resource.to_owned(),
            namespace: namespace.map(str::to_owned),
            app: app.map(str::to_owned),
            is_metadata_only: accept.is_some_and(|accept| accept.contains("PartialObjectMetadata")),
        };
        if !is_watch {
            return Ok(reply(&cluster.lock().list(&selection)));
        }
        let number =
            |name: &str| anyhow::Ok(parameter(&request, name).context("a watch lacks a parameter")?.parse()?);
        let mut events = cluster.lock().watch(selection, number("resourceVersion")?);
        let end = tokio::time::sleep(Duration::from_secs(number("timeoutSeconds")?));
        let events = stream::poll_fn(move |context| events.poll_recv(context)).take_until(end);
        Ok(Response::new(BodyExt::boxed_unsync(StreamBody::new(events.map(|event| Ok(Frame::data(event)))))))
    }

    fn patch(self: &Arc<Self>, member: usize, name: &str, patch: &Value, is_dry_run: bool) -> Reply {
        let deployment = match self.clusters[member].lock().patch(name, patch, is_dry_run) {
            Ok(deployment) => deployment,
            Err(error) => {
                let mut conflict =
                    reply(&json!({ "code": 409, "reason": "Conflict", "message": error.to_string() }));
                *conflict.status_mut() = StatusCode::CONFLICT;
                return conflict;
            }
        };
        if !is_dry_run && deployment["status"]["replicas"] == 2 {
            let shared = self.clone();
            let name = name.to_owned();
            tokio::spawn(async move {
                tokio::time::sleep(shared.pod_start).await;
                shared.clusters[member].lock().change(&name, |app| app.previous_image = None);
            });
        }
        reply(&deployment)
    }
}
