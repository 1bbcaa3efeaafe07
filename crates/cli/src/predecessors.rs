//! Finds the controllers that a role replaces. Two controllers on the same objects would do everything twice.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use fairlead_runtime::{Cluster, Error, Index, Key, Store, View};
use k8s_openapi::api::{
    apps::v1::Deployment,
    authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
};
use kube::{Api, ResourceExt, api::PostParams, core::PartialObjectMeta};
use tokio::time::{Instant, sleep};

/// How often the cache is read. Reading it makes no API request.
const INTERVAL: Duration = Duration::from_secs(1);
/// How long a controller must be gone before its role starts. A deleted Deployment's Pods have 30 s to end, and an
/// upgrade may be about to create the Deployment again.
const REMOVAL_GRACE: Duration = Duration::from_secs(35);
/// The grace for a Reloader that works in one namespace. It is long, so that a tenant cannot keep the operator restarting
/// by creating and deleting one.
const NAMESPACED_REMOVAL_GRACE: Duration = Duration::from_secs(600);
/// How often permissions are checked again. An installer may grant them just after it creates the Deployment.
const REVIEW_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Predecessor {
    Kuberik,
    Sveltos,
    Reloader,
}

static BY_PREDECESSOR: Index<Option<Predecessor>> =
    Index::new(|found| found.iter().map(|predecessor| format!("{predecessor:?}")).collect());

impl Predecessor {
    fn recognize(deployment: PartialObjectMeta<Deployment>) -> Option<Self> {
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
            let is_in_its_namespace = deployment.namespace().as_deref() == Some("projectsveltos")
                && !has("app.kubernetes.io/name", &["fairlead"]);
            (is_in_its_namespace || name == "sveltos-agent-manager" || has("control-plane", &sveltos))
                .then_some(Self::Sveltos)
        }
    }

    /// An API group and its resources. The controller works cluster-wide only if it may watch one of them in all
    /// namespaces.
    fn watched_resources(self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::Kuberik => ("kuberik.com", &["rollouts"]),
            Self::Sveltos => ("lib.projectsveltos.io", &["sveltosclusters", "classifiers"]),
            Self::Reloader => ("", &["configmaps", "secrets"]),
        }
    }

    /// Whether the Deployment's service account has cluster-wide permissions. The name alone proves nothing: any tenant
    /// can choose a name, but cannot grant such permissions.
    async fn has_rights(self, cluster: &Cluster, deployment: &Key) -> Result<bool, Error> {
        let namespace = deployment.namespace().unwrap_or_default();
        let found =
            cluster.fetch_by_list(&View::<Deployment>::all(), Some(namespace), deployment.name()).await?;
        let Some(pod) = found.and_then(|found| found.spec?.template.spec) else { return Ok(false) };
        let account = pod.service_account_name.unwrap_or_else(|| "default".into());
        let (group, resources) = self.watched_resources();
        for resource in resources {
            let spec = SubjectAccessReviewSpec {
                user: Some(format!("system:serviceaccount:{namespace}:{account}")),
                groups: Some(vec![
                    "system:authenticated".into(),
                    "system:serviceaccounts".into(),
                    format!("system:serviceaccounts:{namespace}"),
                ]),
                resource_attributes: Some(ResourceAttributes {
                    verb: Some("watch".into()),
                    group: Some(group.into()),
                    resource: Some((*resource).into()),
                    ..ResourceAttributes::default()
                }),
                ..SubjectAccessReviewSpec::default()
            };
            let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
            match Api::all(cluster.client())
                .create(&PostParams::default(), &review)
                .await
                .map_err(Error::from)
            {
                Ok(review) if !review.status.as_ref().is_some_and(|status| status.allowed) => {}
                Err(error) if !error.is_forbidden() => return Err(error),
                // Access is allowed, or the operator may not create the review and must trust the Deployment's name or
                // labels.
                _ => return Ok(true),
            }
        }
        Ok(false)
    }
}

/// The Deployments that have a predecessor's name or labels.
#[derive(Clone, Default)]
pub struct Found {
    /// A Deployment whose account may work in every namespace.
    pub cluster_wide: Option<Key>,
    /// The Deployments whose accounts may not. Empty if `cluster_wide` is set.
    pub namespaced: Vec<Key>,
}

/// Looks for predecessors, caches each answer, and detects when an answer becomes outdated.
pub struct Predecessors {
    cluster: Cluster,
    /// The watch starts with the first lookup.
    deployments: Option<Store<Option<Predecessor>>>,
    answers: BTreeMap<Predecessor, Found>,
    /// When each namespaced Deployment's permissions were last checked.
    reviewed_at: HashMap<Key, Instant>,
}

impl Predecessors {
    pub fn new(cluster: &Cluster) -> Self {
        Self {
            cluster: cluster.clone(),
            deployments: None,
            answers: BTreeMap::new(),
            reviewed_at: HashMap::new(),
        }
    }

    pub async fn find(&mut self, wanted: Predecessor) -> Result<Found, Error> {
        if let Some(found) = self.answers.get(&wanted) {
            return Ok(found.clone());
        }
        let found = loop {
            match self.look_for(wanted).await {
                // A large cluster's first list takes a while.
                Err(Error::Behind(_)) => {}
                found => break found?,
            }
        };
        self.answers.insert(wanted, found.clone());
        Ok(found)
    }

    /// The namespaces that have a Reloader without cluster-wide permissions.
    pub fn namespaces_with_a_reloader(&self) -> impl Iterator<Item = &str> {
        let found = self.answers.get(&Predecessor::Reloader);
        found.into_iter().flat_map(|found| &found.namespaced).filter_map(Key::namespace)
    }

    async fn look_for(&mut self, wanted: Predecessor) -> Result<Found, Error> {
        let watch = || self.cluster.store(&View::all().project(Predecessor::recognize));
        let deployments = self.deployments.get_or_insert_with(watch).fresh().await?;
        let namespaced = deployments.lookup_keys(&BY_PREDECESSOR, &format!("{wanted:?}"));
        let known = self.answers.get(&wanted).and_then(|found| found.cluster_wide.clone());
        if let Some(known) = known.filter(|known| namespaced.contains(known)) {
            return Ok(Found { cluster_wide: Some(known), namespaced: Vec::new() });
        }
        self.reviewed_at.retain(|_, time| time.elapsed() < REVIEW_INTERVAL);
        for deployment in &namespaced {
            if self.reviewed_at.contains_key(deployment) {
                continue;
            }
            if wanted.has_rights(&self.cluster, deployment).await? {
                return Ok(Found { cluster_wide: Some(deployment.clone()), namespaced: Vec::new() });
            }
            self.reviewed_at.insert(deployment.clone(), Instant::now());
        }
        Ok(Found { cluster_wide: None, namespaced })
    }

    /// Returns when an absent predecessor has been installed, or a present one has been gone for [`REMOVAL_GRACE`].
    pub async fn changed(mut self) {
        if self.answers.is_empty() {
            // No lookup has succeeded, so there is nothing to monitor. Stop the watch, if one was started.
            self.deployments = None;
            return std::future::pending().await;
        }
        let mut absent_since = BTreeMap::new();
        loop {
            sleep(INTERVAL).await;
            for (predecessor, before) in self.answers.clone() {
                let now = self.look_for(predecessor).await;
                let is_namespaced_gone = |now: &Found| {
                    predecessor == Predecessor::Reloader
                        && before.namespaced.iter().any(|key| !now.namespaced.contains(key))
                };
                match now {
                    Ok(Found { cluster_wide: Some(deployment), .. }) if before.cluster_wide.is_none() => {
                        return tracing::warn!(
                            %deployment,
                            "another controller has been installed; choosing the roles again"
                        );
                    }
                    Ok(now @ Found { cluster_wide: Some(_), .. }) => {
                        absent_since.remove(&predecessor);
                        self.answers.insert(predecessor, now);
                    }
                    Ok(now) if before.cluster_wide.is_some() || is_namespaced_gone(&now) => {
                        let grace = if before.cluster_wide.is_some() {
                            REMOVAL_GRACE
                        } else {
                            NAMESPACED_REMOVAL_GRACE
                        };
                        if absent_since.entry(predecessor).or_insert_with(Instant::now).elapsed() >= grace {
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
