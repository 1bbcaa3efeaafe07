//! The version ConfigMap, which tells the management cluster that the reports are ready to be collected.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use fairlead_api::sveltos::{ClassifierSpec, EventSourceSpec, HealthCheckSpec, Object};
use fairlead_runtime::{Context, Controller, ControllerBuilder, Error, Failure, Handle, Keys, Next, View};
use fairlead_sveltos::{
    Settings, SourceKind,
    location::{Location, follow_one},
    report::{post_params, valid_labels},
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};
use parking_lot::Mutex;

use crate::Agent;

/// Tracks which sources have been evaluated since start-up. Tracking stops once all have been.
pub(crate) struct InitialSync {
    queue: Handle<()>,
    /// The location, kind and name of each evaluated source. `None` while nothing is tracked.
    evaluated: Mutex<Option<HashSet<(Location, String, String)>>>,
}

impl InitialSync {
    pub(crate) fn new(queue: Handle<()>, settings: &Settings) -> Self {
        queue.enqueue(());
        Self { queue, evaluated: Mutex::new(settings.version.as_ref().map(|_| HashSet::new())) }
    }

    /// Records that a source has been evaluated, whether or not that succeeded.
    pub(crate) fn mark_evaluated<K: SourceKind>(&self, location: Location, source: &str) {
        let mut evaluated = self.evaluated.lock();
        let Some(evaluated) = evaluated.as_mut() else { return };
        if evaluated.insert((location, K::lowercase_kind(), source.to_owned())) {
            self.queue.enqueue(());
        }
    }

    async fn has_evaluated_all<K: SourceKind>(
        &self,
        location: Location,
        context: &Context<()>,
    ) -> Result<bool, Error> {
        let sources = match context.read(&View::<Object<K>>::all()).await {
            Err(Error::NotServed(_)) => return Ok(true),
            sources => sources?,
        };
        let remaining: Vec<_> = {
            let evaluated = self.evaluated.lock();
            let is_evaluated = |name: &str| {
                evaluated
                    .as_ref()
                    .is_none_or(|set| set.contains(&(location, K::lowercase_kind(), name.to_owned())))
            };
            sources.keys(None).into_iter().filter(|key| !is_evaluated(key.name())).collect()
        };
        // A source that does not decode is never reconciled, so it is not waited for.
        Ok(remaining.iter().all(|key| !matches!(sources.get(None, key.name()), Ok(Some(_)))))
    }
}

pub(crate) fn controller(builder: ControllerBuilder<Keys, ()>, agent: &Arc<Agent>) -> Controller {
    let agent = agent.clone();
    builder.reconcile(move |(), context| reconcile(agent.clone(), context))
}

async fn reconcile(agent: Arc<Agent>, context: Context<()>) -> Result<Next, Failure> {
    let settings = &agent.settings;
    let initial_sync = &agent.initial_sync;
    let Some(version) = &settings.version else { return Ok(Next::on_change()) };
    let location = Location::current(settings, &context).await?;
    let context = location.reports_context(&context).await?;
    if !(initial_sync.has_evaluated_all::<ClassifierSpec>(location, &context).await?
        && initial_sync.has_evaluated_all::<HealthCheckSpec>(location, &context).await?
        && initial_sync.has_evaluated_all::<EventSourceSpec>(location, &context).await?)
    {
        return Ok(Next::on_change());
    }
    *initial_sync.evaluated.lock() = None;

    let identity = &settings.identity;
    let (namespace, name) = match location {
        Location::Management => {
            (&identity.namespace, format!("sa-{}-{}", identity.lowercase_type(), identity.name))
        }
        Location::Local | Location::Remote => (&settings.namespace, "sveltos-agent-version".to_owned()),
    };
    let stored = follow_one::<ConfigMap>(&context, namespace, &name).await?;
    let mut wanted = stored.clone().unwrap_or_default();
    wanted.metadata.name = Some(name.clone());
    wanted.data.get_or_insert_default().insert("version".into(), version.clone());
    let labels = [
        ("clustername", identity.name.clone()),
        ("clustertype", identity.lowercase_type()),
        ("agenttype", "sveltos-agent".into()),
    ];
    let labels: BTreeMap<_, _> =
        valid_labels(labels.map(|(key, value)| (format!("version.projectsveltos.io/{key}"), value)));
    wanted.labels_mut().extend(labels);

    // Sveltos's role for its agent lets it update a ConfigMap, but not patch one.
    let config_maps = Api::<ConfigMap>::namespaced(context.cluster().client(), namespace);
    match stored {
        None => drop(config_maps.create(&post_params(), &wanted).await?),
        Some(stored) if stored != wanted => drop(config_maps.replace(&name, &post_params(), &wanted).await?),
        Some(_) => {}
    }
    Ok(Next::on_change())
}
