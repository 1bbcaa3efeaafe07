//! Kubernetes controllers for one cluster or many, on a compact shared cache.
//!
//! ```no_run
//! use fairlead_runtime::{Cluster, Context, Controller, Failure, Manager, Next, View};
//! use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
//!
//! async fn reconcile(deployment: Deployment, context: Context) -> Result<Next, Failure> {
//!     let sets = context.read(&View::<ReplicaSet>::all()).await?.list(context.key().namespace());
//!     println!("{} shares its namespace with {} ReplicaSets", context.key(), sets.items.len());
//!     Ok(Next::on_change())
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let controller = Controller::of("example", View::<Deployment>::all())
//!         .owns(View::<ReplicaSet>::all())
//!         .reconcile(reconcile);
//!     Ok(Manager::new(Cluster::infer().await?).controller(controller).run().await?)
//! }
//! ```
//!
//! # A tour
//!
//! Data flows one way: watch, cache, queue, reconcile, write.
//!
//! 1. A [`Cluster`] is a client and a cache. Write with kube's `Api` on its [client](Cluster::client).
//! 2. A [`View`] says which objects to watch, and whether to keep them whole or only a
//!    [projection](View::project). Its [`Store`] is read through a [`Reader`], by name, namespace or [`Index`].
//! 3. A [`Controller`] reconciles the objects of one view. Other views wake the controller through
//!    [ownership](ControllerBuilder::owns), a [mapping](ControllerBuilder::watches), or because the reconciler
//!    [followed](Context::follow) an object in them. A [`predicate`] filters those changes.
//! 4. The reconciler gets the object and a [`Context`], and returns [`Next`] or a [`Failure`]. One call of the
//!    reconciler is a *pass*.
//! 5. A [`Manager`] runs the controllers in its own cluster, the *local* cluster, and in the other clusters of its
//!    [`Fleet`], the *members*. Every [`Key`] carries its cluster, so the code is the same for one cluster as for many.
//!
//! On top of that:
//!
//! | To | Use |
//! |---|---|
//! | Clean up before an object goes | [`finalizer`](ControllerBuilder::finalizer) |
//! | Reconcile in ordered steps, with conditions | [`lifecycle`] |
//! | Be told of each change, with the old and the new copy | [`ObjectEvents`] |
//! | Work on keys that are not objects | [`Keys`] |
//! | Do slow work once per change of an object, keeping only the result | [`Tap`] |
//! | Find clusters in Secrets, files, Cluster API, Argo CD or ClusterProfiles | [`provider`] |
//! | Own objects in other clusters | [`remote`] |
//! | Validate, default or convert objects for the API server | [`webhook`] |
//! | Print the RBAC rules and webhook configurations | [`Manager::manifests`] |
//! | Share the members among replicas | [`Manager::sharding`] |
//! | Start and stop controllers at run time | [`Launcher`], [`Handle`] |
//!
//! Like every user of `k8s-openapi`, your binary must enable one of that crate's version features.

#![warn(missing_debug_implementations)]
#![cfg_attr(
    not(feature = "endpoints"),
    allow(dead_code, reason = "only the endpoints read readiness and metrics")
)]

mod backoff;
mod cache;
mod cluster;
pub mod conditions;
mod controller;
#[doc(hidden)]
pub mod crypto;
mod debug;
mod error;
mod fleet;
mod key;
#[doc(hidden)]
pub mod kubeconfig;
pub mod lifecycle;
mod manager;
mod manager_error;
mod metrics;
pub mod names;
#[doc(hidden)]
pub mod net;
#[cfg(feature = "otlp")]
pub mod otlp;
mod patch;
pub mod predicate;
mod queue;
mod rate_limiter;
pub mod remote;
mod rights;
#[cfg(feature = "endpoints")]
mod server;
#[doc(hidden)]
pub mod slots;
pub mod text;
mod waker;
#[cfg(feature = "webhooks")]
pub mod webhook;

/// The time library whose types this crate's API uses.
pub use jiff;
/// The version of the metrics library that [`Manager::registry`] uses.
pub use prometheus_client;

#[doc(hidden)]
pub use crate::error::root_cause;
#[cfg(feature = "endpoints")]
#[doc(hidden)]
pub use crate::server::serve;
pub use crate::{
    backoff::Backoff,
    cache::{Cached, Index, Listing, Reader, Scan, Store, Tap, Tapped, View},
    cluster::{Cluster, Clusters, Event, Health, Limits, Timeouts},
    controller::{
        Context, Controller, ControllerBuilder, Failure, Handle, Keys, Next, ObjectEvent, ObjectEvents,
        Objects, Progress, QueueKey, Trigger,
    },
    crypto::install_crypto_provider,
    error::{Error, MissingRight, Undecodable},
    fleet::{Fleet, FleetChange, FleetChanges, Member, Replica, Replicas, provider},
    key::Key,
    manager::{Election, Launcher, Manager, termination},
    manager_error::ManagerError,
    patch::merge_patch,
    rights::{Manifests, Right, Verb},
    waker::Waker,
};
#[cfg(feature = "endpoints")]
pub use crate::{manager::MetricsEndpoint, server::Certificate};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/library.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/clusters.md")]
struct ClustersManual;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/webhooks.md")]
struct WebhooksManual;
