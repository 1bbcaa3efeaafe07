//! The watches that run a task again. They only trigger a read, which is made as the rollout's account.

use std::{
    collections::HashMap,
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use fairlead_health::Workload;
use fairlead_runtime::{Cluster, Context, View};
use k8s_openapi::api::core::v1::Pod;
use kube::core::{ApiResource, DynamicObject};
use parking_lot::Mutex;

use super::{Connection, review, rights};
use crate::step::Goal;

/// A resync finds what no watch shows, such as a right that was taken away.
const RESYNC_INTERVAL: Duration = Duration::from_secs(600);
/// With very many tasks, the interval grows so that their resyncs stay about this far apart.
const RESYNC_SPACING: Duration = Duration::from_millis(100);
/// From this many rollouts in one member, one watch on all its namespaces costs less than a watch on each.
const MIN_ROLLOUTS_TO_SHARE: usize = 8;

/// Whether the hub's own account may watch a kind in all namespaces, by the member's connection, and when that was asked.
#[derive(Default)]
pub(crate) struct WatchRights(Mutex<HashMap<(u64, ApiResource), (bool, Instant)>>);

impl WatchRights {
    async fn are_granted(&self, cluster: &Cluster, resource: &ApiResource) -> bool {
        let key = (cluster.incarnation(), resource.clone());
        let is_recent = |asked_at: &Instant| asked_at.elapsed() < RESYNC_INTERVAL;
        let known = self.0.lock().get(&key).copied();
        if let Some((is_granted, _)) = known.filter(|(_, asked_at)| is_recent(asked_at)) {
            return is_granted;
        }
        let needed = rights::for_verbs(&["list", "watch"], &resource.group, &resource.plural, None);
        let Ok(missing) = review::missing(cluster, needed.into_iter().collect()).await else { return false };
        let mut all = self.0.lock();
        if all.len() == all.capacity() {
            all.retain(|_, (_, asked_at)| is_recent(asked_at));
        }
        all.insert(key, (missing.is_empty(), Instant::now()));
        missing.is_empty()
    }
}

/// Keeps only each object's resourceVersion.
fn versions(view: View<DynamicObject>) -> View<Option<String>> {
    view.metadata_only().project(|object| object.metadata.resource_version)
}

impl Connection<'_> {
    /// Runs the task again when this object of the member changes. Call it before reading the object.
    pub(super) async fn watch(&self, resource: &ApiResource, namespace: &str, name: &str) {
        self.watch_in(&self.context, resource, namespace, name).await;
    }

    /// `context` is in the member or on the hub.
    pub(super) async fn watch_in(
        &self,
        context: &Context,
        resource: &ApiResource,
        namespace: &str,
        name: &str,
    ) {
        let everywhere = View::of(resource.clone());
        let (context, view) = match self.may_share_watch(context, resource).await {
            true => (self.as_operator, versions(everywhere)),
            false => (context, versions(everywhere.in_namespace(namespace))),
        };
        // Only a task with `may_rest` relies on its watches, so only such a task waits for them to start.
        if !self.task.may_rest {
            return context.wake_on(&view, Some(namespace), name);
        }
        if self.task.goal != Goal::Watch {
            context.wake_on_failure(&view);
        }
        if context.follow(&view, Some(namespace), name).await.is_err() {
            self.keep_polling();
        }
    }

    async fn may_share_watch(&self, context: &Context, resource: &ApiResource) -> bool {
        let member = self.as_operator.cluster();
        let rollouts_in_member = || {
            self.role
                .tasks
                .lock()
                .values()
                .filter(|tasks| tasks.has(member.name()))
                .take(MIN_ROLLOUTS_TO_SHARE)
                .count()
        };
        context.cluster().name() == member.name()
            && rollouts_in_member() == MIN_ROLLOUTS_TO_SHARE
            && self.role.watch_rights.are_granted(member, resource).await
    }

    /// In a run, a verified workload's Pods are watched too, since its status does not show every restart.
    pub(super) async fn watch_pods(&self, workload: &Workload) {
        if !self.is_verified() {
            return;
        }
        let pods = View::of(ApiResource::erase::<Pod>(&())).in_namespace(&workload.namespace);
        let view = versions(pods.with_labels(workload.selector.clone()));
        if !self.task.may_rest {
            return self.context.wake_on_all(&view);
        }
        self.context.wake_on_failure(&view);
        if self.context.follow_all(&view).await.is_err() {
            self.keep_polling();
        }
    }

    /// Whether the cluster has been verified in a run that is not over.
    pub(super) fn is_verified(&self) -> bool {
        self.task.goal == Goal::Release && self.task.policy.was_healthy
    }

    /// Notes that something was read whose changes no watch would show. Outside a run, that is left to the resync.
    pub(super) fn note_unwatched(&self) {
        if self.task.goal != Goal::Watch {
            self.keep_polling();
        }
    }

    fn keep_polling(&self) {
        self.needs_polling.store(true, Ordering::Relaxed);
    }

    pub(super) fn time_to_resync(&self) -> Option<Duration> {
        let tasks: usize = self.role.tasks.lock().values().map(|tasks| tasks.len()).sum();
        let longest =
            RESYNC_INTERVAL.max(RESYNC_SPACING.saturating_mul(tasks.try_into().unwrap_or(u32::MAX)));
        // Tasks that began together must not stay together.
        let interval = longest.mul_f64(1.0 - fastrand::f64() / 2.0);
        (!self.needs_polling.load(Ordering::Relaxed)).then_some(interval)
    }
}
