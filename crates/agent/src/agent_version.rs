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
    tried: Mutex<Option<HashSet<(Location, String, String)>>>,
}

impl InitialSync {
    pub(crate) fn new(queue: Handle<()>, settings: &Settings) -> Self {
        queue.enqueue(());
        Self { queue, tried: Mutex::new(settings.version.as_ref().map(|_| HashSet::new())) }
    }

    pub(crate) fn note<K: SourceKind>(&self, location: Location, source: &str) {
        if self
            .tried
            .lock()
            .as_mut()
            .is_some_and(|tried| tried.insert((location, K::lowercase_kind(), source.to_owned())))
        {
            self.queue.enqueue(());
        }
    }

    async fn covers<K: SourceKind>(&self, location: Location, context: &Context<()>) -> Result<bool, Error> {
        let sources = match context.read(&View::<Object<K>>::all()).await {
            Err(Error::NotServed(_)) => return Ok(true),
            sources => sources?,
        };
        let untried: Vec<_> = {
            let tried = self.tried.lock();
            let is_tried = |name: &str| {
                tried.as_ref().is_none_or(|t| t.contains(&(location, K::lowercase_kind(), name.to_owned())))
            };
            sources.keys(None).into_iter().filter(|key| !is_tried(key.name())).collect()
        };
        // A source that does not decode is never reconciled, so it is not waited for.
        Ok(untried.iter().all(|key| !matches!(sources.get(None, key.name()), Ok(Some(_)))))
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
    let context = location.enter(&context).await?;
    if !(initial_sync.covers::<ClassifierSpec>(location, &context).await?
        && initial_sync.covers::<HealthCheckSpec>(location, &context).await?
        && initial_sync.covers::<EventSourceSpec>(location, &context).await?)
    {
        return Ok(Next::on_change());
    }
    *initial_sync.tried.lock() = None;

    let identity = &settings.identity;
    let (namespace, name) = match location {
        Location::Management => {
            (&identity.namespace, format!("sa-{}-{}", identity.type_word(), identity.name))
        }
        Location::Local | Location::Remote => (&settings.namespace, "sveltos-agent-version".to_owned()),
    };
    let stored = follow_one::<ConfigMap>(&context, namespace, &name).await?;
    let mut wanted = stored.clone().unwrap_or_default();
    wanted.metadata.name = Some(name.clone());
    wanted.data.get_or_insert_default().insert("version".into(), version.clone());
    let labels = [
        ("clustername", identity.name.clone()),
        ("clustertype", identity.type_word()),
        ("agenttype", "sveltos-agent".into()),
    ];
    let labels: BTreeMap<_, _> =
        valid_labels(labels.map(|(key, value)| (format!("version.projectsveltos.io/{key}"), value)));
    wanted.labels_mut().extend(labels);

    // Sveltos's role for its agent lets it update a ConfigMap, but not patch one.
    let maps = Api::<ConfigMap>::namespaced(context.cluster().client(), namespace);
    match stored {
        None => drop(maps.create(&post_params(), &wanted).await?),
        Some(stored) if stored != wanted => drop(maps.replace(&name, &post_params(), &wanted).await?),
        Some(_) => {}
    }
    Ok(Next::on_change())
}
