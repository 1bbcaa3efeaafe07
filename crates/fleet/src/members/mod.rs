//! The fleet's members: SveltosClusters and Cluster API Clusters, their status and their labels.

pub(crate) mod gaps;
mod labels;
pub(crate) mod provider;
pub(crate) mod survey;
pub(crate) mod upkeep;

use std::sync::Arc;

use fairlead_api::{
    fleet::{ClusterKind, ClusterRun},
    sveltos,
};
use fairlead_evaluate::labels::Labels;
use fairlead_runtime::{Cached, Context, Error, QueueKey, Reader, View};
use kube::core::{ApiResource, DynamicObject};

pub(crate) use self::survey::Surveys;

pub(crate) const KINDS: [ClusterKind; 2] = [ClusterKind::SveltosCluster, ClusterKind::Cluster];

/// Names a member's object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Id {
    pub(crate) kind: ClusterKind,
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Id {
    /// Its name in the library's fleet, which is empty for the hub.
    pub(crate) fn in_fleet(&self) -> String {
        match self.kind {
            ClusterKind::SveltosCluster => format!("sveltos/{}/{}", self.namespace, self.name),
            ClusterKind::Cluster => format!("capi/{}/{}", self.namespace, self.name),
            ClusterKind::Hub => String::new(),
        }
    }

    pub(crate) fn parse(in_fleet: &str) -> Option<Self> {
        let (word, rest) = in_fleet.split_once('/')?;
        let (namespace, name) = rest.split_once('/')?;
        let kind = if word == "capi" { ClusterKind::Cluster } else { ClusterKind::SveltosCluster };
        Some(Self { kind, namespace: namespace.to_owned(), name: name.to_owned() })
    }
}

impl From<&ClusterRun> for Id {
    fn from(cluster: &ClusterRun) -> Self {
        Self { kind: cluster.kind, namespace: cluster.namespace.clone(), name: cluster.name.clone() }
    }
}

/// What a rollout needs to know of a member's object.
#[derive(Clone, PartialEq)]
pub(crate) struct Listed {
    pub(crate) id: Id,
    pub(crate) uid: String,
    pub(crate) labels: Arc<Labels>,
    pub(crate) is_paused: bool,
    pub(crate) is_ready: bool,
}

/// `None` for one that is being deleted.
pub(crate) fn listed(object: DynamicObject) -> Option<Listed> {
    let id = id_of(&object)?;
    Some(Listed {
        is_paused: object.data["spec"]["paused"] == true,
        is_ready: id.kind == ClusterKind::Cluster || object.data["status"]["ready"] == true,
        uid: object.metadata.uid?,
        labels: object.metadata.labels.unwrap_or_default().into(),
        id,
    })
}

fn id_of(object: &DynamicObject) -> Option<Id> {
    let kind = if object.types.as_ref()?.kind == "Cluster" {
        ClusterKind::Cluster
    } else {
        ClusterKind::SveltosCluster
    };
    let metadata = Some(&object.metadata).filter(|metadata| metadata.deletion_timestamp.is_none())?;
    Some(Id { kind, namespace: metadata.namespace.clone()?, name: metadata.name.clone()? })
}

/// The versions that a kind may be served in, the newest first.
fn resources(kind: ClusterKind) -> Vec<ApiResource> {
    match kind {
        ClusterKind::SveltosCluster => {
            vec![ApiResource::erase::<sveltos::Object<sveltos::SveltosClusterSpec>>(&())]
        }
        ClusterKind::Cluster => sveltos::capi_clusters(),
        ClusterKind::Hub => Vec::new(),
    }
}

/// Follows every object of a kind. `None` if the hub does not have the kind.
pub(crate) async fn follow_all<V: Cached>(
    kind: ClusterKind,
    keep: fn(View<DynamicObject>) -> View<V>,
    context: &Context<impl QueueKey>,
) -> Result<Option<Reader<V>>, Error> {
    for resource in resources(kind) {
        match context.follow_all(&keep(View::of(resource))).await {
            Err(Error::NotServed(_)) => {}
            reader => return reader.map(Some),
        }
    }
    Ok(None)
}

/// Follows one member's object, unless it is gone or going.
pub(crate) async fn follow(
    id: &Id,
    context: &Context<impl QueueKey>,
) -> Result<Option<(DynamicObject, ApiResource)>, Error> {
    for resource in resources(id.kind) {
        match context
            .follow(&View::<DynamicObject>::of(resource.clone()), Some(&id.namespace), &id.name)
            .await
        {
            Err(Error::NotServed(_)) => {}
            object => {
                return Ok(object?.filter(|object| id_of(object).is_some()).map(|object| (object, resource)));
            }
        }
    }
    Ok(None)
}
