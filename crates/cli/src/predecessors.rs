//! Finds the controllers that a role replaces. Two controllers on the same objects would do everything twice.

use std::{collections::BTreeMap, time::Duration};

use fairlead_runtime::{Cluster, Error, Index, Store, View};
use k8s_openapi::api::apps::v1::Deployment;
use kube::{ResourceExt, core::PartialObjectMeta};
use tokio::time::{Instant, sleep};

/// How often the cache is looked at. That makes no request.
const INTERVAL: Duration = Duration::from_secs(1);
/// The Pods of a deleted Deployment have 30 s to end, and an upgrade may be about to create it again.
const VACANCY: Duration = Duration::from_secs(35);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Predecessor {
    Kuberik,
    Sveltos,
    Reloader,
}

static BY_PREDECESSOR: Index<Option<Predecessor>> =
    Index::new(|found| found.iter().map(|predecessor| format!("{predecessor:?}")).collect());

impl Predecessor {
    fn of(deployment: PartialObjectMeta<Deployment>) -> Option<Self> {
        let name = deployment.name_any();
        let has = |label: &str, values: &[&str]| {
            deployment.labels().get(label).is_some_and(|value| values.contains(&value.as_str()))
        };
        let reloaders = ["reloader", "reloader-reloader", "stakater-reloader"];
        let sveltos = ["sveltos-agent", "addon-controller", "classifier", "sc-manager", "hc-manager"];
        if name == "rollout-controller-controller-manager"
            || (has("app.kubernetes.io/name", &["rollout-controller"])
                && has("control-plane", &["controller-manager"]))
        {
            Some(Self::Kuberik)
        } else if reloaders.contains(&name.as_str())
            || has("app", &reloaders)
            || has("app.kubernetes.io/name", &["reloader"])
        {
            Some(Self::Reloader)
        } else {
            let is_in_its_namespace = deployment.namespace().as_deref() == Some("projectsveltos");
            (is_in_its_namespace || name == "sveltos-agent-manager" || has("control-plane", &sveltos))
                .then_some(Self::Sveltos)
        }
    }
}

/// Remembers what it has answered, and tells when that no longer holds.
pub struct Predecessors {
    cluster: Cluster,
    /// The watch runs only once an answer rests on it.
    deployments: Option<Store<Option<Predecessor>>>,
    /// Whether each was found.
    answers: BTreeMap<Predecessor, bool>,
}

async fn find(
    deployments: &Store<Option<Predecessor>>,
    wanted: Predecessor,
) -> Result<Option<String>, Error> {
    let keys = deployments.fresh().await?.lookup_keys(&BY_PREDECESSOR, &format!("{wanted:?}"));
    Ok(keys.first().map(ToString::to_string))
}

impl Predecessors {
    pub fn new(cluster: &Cluster) -> Self {
        Self { cluster: cluster.clone(), deployments: None, answers: BTreeMap::new() }
    }

    /// Returns the namespace and name of its Deployment.
    pub async fn find(&mut self, wanted: Predecessor) -> Result<Option<String>, Error> {
        let watch = || self.cluster.store(&View::all().project(Predecessor::of));
        let deployments = self.deployments.clone().unwrap_or_else(watch);
        let found = loop {
            match find(&deployments, wanted).await {
                // A large cluster's first list takes a while.
                Err(Error::Behind(_)) => {}
                found => break found?,
            }
        };
        self.deployments = Some(deployments);
        self.answers.entry(wanted).or_insert(found.is_some());
        Ok(found)
    }

    /// Returns once one that was not found has been installed, or one that was found has been gone for a while.
    pub async fn changed(self) {
        let Some(deployments) = self.deployments else { return std::future::pending().await };
        let mut absent_since = BTreeMap::new();
        loop {
            sleep(INTERVAL).await;
            for (&predecessor, &was_found) in &self.answers {
                match find(&deployments, predecessor).await {
                    Ok(Some(deployment)) if !was_found => {
                        return tracing::warn!(
                            deployment,
                            "another controller has been installed; choosing the roles again"
                        );
                    }
                    Ok(None) if was_found => {
                        if absent_since.entry(predecessor).or_insert_with(Instant::now).elapsed() >= VACANCY {
                            return tracing::info!(
                                ?predecessor,
                                "that controller has been removed; choosing the roles again"
                            );
                        }
                    }
                    _ => drop(absent_since.remove(&predecessor)),
                }
            }
        }
    }
}
