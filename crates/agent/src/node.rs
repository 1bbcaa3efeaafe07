//! Caches the observed cluster's version for the Classifiers that need it. This controller writes nothing.

use std::{collections::HashMap, sync::Arc, time::Duration};

use fairlead_evaluate::version::ClusterVersion;
use fairlead_runtime::{
    Context, Controller, ControllerBuilder, Error, Failure, Handle, Key, Keys, Next, View, Waker,
};
use fairlead_sveltos::{evaluation::cluster_version, location::observed_context};
use k8s_openapi::api::core::v1::Node;
use parking_lot::Mutex;

use crate::Agent;

/// A control plane can be upgraded with no Node changing.
const POLL_INTERVAL: Duration = Duration::from_secs(55);
const RETRY_DELAY: Duration = Duration::from_secs(5);

pub(crate) struct VersionCache {
    queue: Handle<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    known: Option<Result<ClusterVersion, Error>>,
    subscribers: HashMap<Key, Waker>,
}

impl VersionCache {
    pub(crate) fn new(queue: Handle<()>) -> Self {
        Self { queue, state: Mutex::default() }
    }

    /// The cluster's version, or `None` until it has been read. The caller's reconcile runs again whenever the answer
    /// changes.
    pub(crate) fn subscribe(&self, context: &Context) -> Option<Result<ClusterVersion, Error>> {
        let mut state = self.state.lock();
        state.subscribers.insert(context.key().clone(), context.waker());
        if state.known.is_none() {
            self.queue.enqueue(());
        }
        state.known.clone()
    }

    pub(crate) fn forget(&self, classifier: &Key) {
        let mut state = self.state.lock();
        if state.subscribers.remove(classifier).is_some() && state.subscribers.is_empty() {
            state.known = None;
            self.queue.enqueue(());
        }
    }

    fn publish(&self, version: Result<ClusterVersion, Error>) {
        let mut state = self.state.lock();
        if state.subscribers.is_empty() {
            return;
        }
        // One error after another is no change.
        let before = state.known.take().map(Result::ok);
        let has_changed = before != Some(version.as_ref().ok().copied());
        state.known = Some(version);
        if has_changed {
            state.subscribers.values().for_each(Waker::wake);
        }
    }
}

pub(crate) fn controller(builder: ControllerBuilder<Keys, ()>, agent: &Arc<Agent>) -> Controller {
    let agent = agent.clone();
    builder.reconcile(move |(), context| reconcile(agent.clone(), context))
}

async fn reconcile(agent: Arc<Agent>, context: Context<()>) -> Result<Next, Failure> {
    if agent.version_cache.state.lock().subscribers.is_empty() {
        return Ok(Next::on_change());
    }
    let observed = observed_context(&agent.settings, &context)
        .await
        .inspect_err(|error| agent.version_cache.publish(Err(error.clone())))?;
    let kubelets = View::<Node>::all().project(|node| Some(node.status?.node_info?.kubelet_version));
    // A Node change only hints at an upgrade, so this waits neither for the list of Nodes nor for the right to read
    // them.
    let _ = tokio::time::timeout(Duration::ZERO, observed.follow_all(&kubelets)).await;
    let version = cluster_version(observed.cluster()).await;
    let delay = if version.is_ok() { POLL_INTERVAL } else { RETRY_DELAY };
    agent.version_cache.publish(version);
    Ok(Next::after(delay))
}
