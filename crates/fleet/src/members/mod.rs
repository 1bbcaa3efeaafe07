//! The fleet's members: SveltosClusters and Cluster API Clusters, their status and their labels.

pub(crate) mod connectors;
pub(crate) mod gaps;
mod identity;
pub(crate) mod inventories;
mod labels;
pub(crate) mod probe;
pub(crate) mod provider;
pub(crate) mod reconciler;
mod reports;
mod state;
mod status;
pub(crate) mod tokens;

use std::sync::Arc;

use fairlead_api::{
    fleet::{ClusterKind, MemberRef, RecordedRequest},
    sveltos,
};
use fairlead_evaluate::labels::Labels;
use fairlead_runtime::{Cached, Context, Error, QueueKey, Reader, View, provider::ClusterApi};
use fairlead_tunnel::Hello;
use jiff::Timestamp;
use kube::{
    ResourceExt,
    core::{ApiResource, DynamicObject},
};

pub(crate) use self::{
    connectors::Connectors, identity::Identities, inventories::Inventories, probe::Probes,
    state::MemberState, tokens::Tokens,
};
use crate::step::{Member, Reach};

pub(crate) const KINDS: [ClusterKind; 2] = [ClusterKind::SveltosCluster, ClusterKind::Cluster];

pub(crate) type Classifier = sveltos::Object<sveltos::ClassifierSpec>;

/// Names a member's object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Id {
    pub(crate) kind: ClusterKind,
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Id {
    /// The member's name in the runtime's `Fleet`. The hub's name is empty.
    pub(crate) fn fleet_name(&self) -> String {
        match self.kind {
            ClusterKind::SveltosCluster => format!("sveltos/{}/{}", self.namespace, self.name),
            ClusterKind::Cluster => format!("capi/{}/{}", self.namespace, self.name),
            ClusterKind::Hub => String::new(),
        }
    }

    pub(crate) fn from_hello(hello: &Hello) -> Self {
        Self {
            kind: ClusterKind::SveltosCluster,
            namespace: hello.namespace.clone(),
            name: hello.name.clone(),
        }
    }

    pub(crate) fn parse(fleet_name: &str) -> Option<Self> {
        let (word, rest) = fleet_name.split_once('/')?;
        let (namespace, name) = rest.split_once('/')?;
        let kind = if word == "capi" { ClusterKind::Cluster } else { ClusterKind::SveltosCluster };
        Some(Self { kind, namespace: namespace.to_owned(), name: name.to_owned() })
    }
}

impl From<&MemberRef> for Id {
    fn from(member: &MemberRef) -> Self {
        Self { kind: member.kind, namespace: member.namespace.clone(), name: member.name.clone() }
    }
}

/// What a rollout needs to know of a member's object.
#[derive(PartialEq)]
pub(crate) struct MemberInfo {
    pub(crate) object: MemberRef,
    pub(crate) fleet_name: String,
    created_at: Option<Timestamp>,
    labels: Arc<Labels>,
    /// A fingerprint of the labels that Classifiers have set.
    owned_labels: String,
    /// A clause that says who has paused the member, if anyone.
    pub(crate) pause: Option<String>,
    last_command: Option<Arc<RecordedRequest>>,
    pub(crate) is_ready: bool,
}

impl MemberInfo {
    pub(crate) fn member(&self, state: MemberState) -> Member {
        Member {
            object: self.object.clone(),
            created_at: self.created_at,
            labels: self.labels.clone(),
            reach: self.pause.clone().map_or(state.reach, Reach::Paused),
            identity: state.identity,
            latency: state.latency,
            is_backlogged: false,
            last_command: self.last_command.clone(),
        }
    }
}

/// Projects each member's object to its [`MemberInfo`].
pub(crate) fn info_view(view: View<DynamicObject>) -> View<Option<Arc<MemberInfo>>> {
    view.project(|object| member_info(object).map(Arc::new))
}

/// `None` for a member that is being deleted.
pub(crate) fn member_info(object: DynamicObject) -> Option<MemberInfo> {
    let id = id_of(&object)?;
    let fleet_name = id.fleet_name();
    let Id { kind, namespace, name } = id;
    let annotations = object.annotations();
    let command = annotations.get(fairlead_api::PAUSED).or(annotations.get(fairlead_api::LAST_ACTION));
    Some(MemberInfo {
        fleet_name,
        owned_labels: labels::fingerprint(&labels::owned_on(&object)),
        pause: fairlead_api::describe_pause(&object),
        last_command: command.and_then(|json| crate::record::command_in(json)).map(Arc::new),
        is_ready: kind == ClusterKind::Cluster || object.data["status"]["ready"] == true,
        object: MemberRef { kind, namespace, name, uid: object.metadata.uid? },
        created_at: object.metadata.creation_timestamp.map(|time| time.0),
        labels: object.metadata.labels.unwrap_or_default().into(),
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
        ClusterKind::SveltosCluster => vec![sveltos_resource()],
        ClusterKind::Cluster => ClusterApi::resources().into(),
        ClusterKind::Hub => Vec::new(),
    }
}

/// The controllers read this view from their start. Adding it later would list every member again, which is slow while
/// thousands are being connected.
pub(crate) fn sveltos_clusters() -> View<DynamicObject> {
    View::of(sveltos_resource())
}

fn sveltos_resource() -> ApiResource {
    ApiResource::erase::<sveltos::Object<sveltos::SveltosClusterSpec>>(&())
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

/// Whether the member exists and meets `predicate`. If not, it is followed. Following is avoided otherwise, since every
/// follower of a kind is told of each change to that kind.
pub(crate) async fn matches_or_follow(
    id: &Id,
    predicate: impl Fn(&MemberInfo) -> bool,
    hub: &Context<impl QueueKey>,
) -> Result<bool, Error> {
    for resource in resources(id.kind) {
        let view = info_view(View::of(resource));
        let namespace = Some(&*id.namespace);
        let cached = match hub.cluster().store(&view).fresh().await {
            Err(Error::NotServed(_)) => continue,
            reader => reader?.get(namespace, &id.name)?.flatten(),
        };
        return Ok(cached.as_deref().is_some_and(&predicate)
            || hub.follow(&view, namespace, &id.name).await?.flatten().as_deref().is_some_and(&predicate));
    }
    Ok(false)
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
