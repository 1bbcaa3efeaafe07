//! Where sources and their reports live, and which sources are this agent's.

use std::collections::BTreeMap;

use fairlead_api::sveltos::{ClassifierSpec, Object, Spec, keys::DEPLOYED_BY_SVELTOS};
use fairlead_runtime::{Cached, Clusters, Context, Error, QueueKey, View};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;

use crate::{Layout, Mode, Settings};

/// The management cluster's name as a member, for an agent that runs in the observed cluster.
pub const MANAGEMENT: &str = "management";
/// The observed cluster's name as a member, for an agentless agent.
pub const MANAGED: &str = "managed";

/// Where sources and their reports are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    /// In the observed cluster, where the process runs.
    Local,
    /// In the observed cluster, which the process reaches from the management cluster.
    Remote,
    /// In the management cluster, where the process runs.
    Management,
}

impl Location {
    /// The locations that these settings allow.
    pub fn all(settings: &Settings) -> Vec<Self> {
        match settings.mode {
            Mode::Standalone | Mode::Managed => vec![Self::Local],
            Mode::Agentless(Some(Layout::Managed)) => vec![Self::Remote],
            Mode::Agentless(Some(Layout::Management)) => vec![Self::Management],
            Mode::Agentless(None) => vec![Self::Remote, Self::Management],
        }
    }

    /// The location that is in use now. The reconcile runs again when that changes.
    pub async fn current(settings: &Settings, context: &Context<impl QueueKey>) -> Result<Self, Error> {
        if let [only] = Self::all(settings)[..] {
            return Ok(only);
        }
        if listed_sources(settings, context).await?.is_some() {
            return Ok(Self::Management);
        }
        let observed = observed_context(settings, context).await?;
        // No object is named `-`, so the reconcile is requeued only when the kind is installed or removed.
        match observed.follow(&View::<Object<ClassifierSpec>>::all(), None, "-").await {
            Err(Error::NotServed(_)) => Ok(Self::Management),
            served => served.map(|_| Self::Remote),
        }
    }

    /// The clusters that this location's controllers run in.
    pub fn clusters(self) -> Clusters {
        if self == Self::Remote { Clusters::Members } else { Clusters::Local }
    }

    /// The name of a controller for a kind.
    pub fn controller_name(self, kind: &str) -> String {
        let prefix = if self == Self::Management { "agentless" } else { "sveltos" };
        format!("{prefix}-{kind}").to_lowercase()
    }

    /// A context for the cluster that has the sources and reports.
    pub async fn reports_context<K: QueueKey>(self, context: &Context<K>) -> Result<Context<K>, Error> {
        context.in_cluster(if self == Self::Remote { MANAGED } else { "" }).await
    }

    /// A context for the management cluster. An agentless agent runs there.
    pub async fn management_context(self, context: &Context) -> Result<Context, Error> {
        context.in_cluster(if self == Self::Local { MANAGEMENT } else { "" }).await
    }

    /// Whether a source at this location is to be evaluated.
    pub async fn handles<K: Spec>(
        self,
        source: &Object<K>,
        settings: &Settings,
        context: &Context<impl QueueKey>,
    ) -> Result<bool, Error> {
        if source.metadata.deletion_timestamp.is_some() || Self::current(settings, context).await? != self {
            return Ok(false);
        }
        if self != Self::Management {
            return Ok(
                settings.mode == Mode::Standalone || source.annotations().contains_key(DEPLOYED_BY_SVELTOS)
            );
        }
        let list = listed_sources(settings, context).await?.unwrap_or_default();
        let prefix = Object::<K>::kind(&()).to_lowercase() + "-";
        // Every Classifier applies, whether or not it is listed.
        Ok(prefix == "classifier-"
            || list.iter().any(|(key, name)| key.starts_with(&prefix) && *name == source.name_any()))
    }
}

/// A context for the cluster whose objects are evaluated.
pub async fn observed_context<K: QueueKey>(
    settings: &Settings,
    context: &Context<K>,
) -> Result<Context<K>, Error> {
    context.in_cluster(if matches!(settings.mode, Mode::Agentless(_)) { MANAGED } else { "" }).await
}

/// The management cluster's list of the sources that apply to the observed one.
async fn listed_sources(
    settings: &Settings,
    context: &Context<impl QueueKey>,
) -> Result<Option<BTreeMap<String, String>>, Error> {
    let identity = &settings.identity;
    let management = context.local();
    let name = format!("{}-{}", identity.name, identity.lowercase_type());
    let list: Option<ConfigMap> = follow_one(&management, &identity.namespace, &name).await?;
    Ok(list.map(|list| list.data.unwrap_or_default()))
}

/// Follows one object, through a watch that selects only its name.
pub async fn follow_one<T>(
    context: &Context<impl QueueKey>,
    namespace: &str,
    name: &str,
) -> Result<Option<T>, Error>
where
    T: Cached + Resource<DynamicType = ()> + DeserializeOwned,
{
    context.follow(&View::<T>::all().in_namespace(namespace).named(name), Some(namespace), name).await
}
