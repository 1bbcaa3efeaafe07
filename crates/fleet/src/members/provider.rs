//! Says how each member is reached.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use fairlead_api::{fleet::ClusterKind, sveltos::default_kubeconfig_name};
use fairlead_runtime::{
    Context, Error, Failure, View,
    provider::{CREDENTIAL_PLUGIN, Candidate, ClusterApi, Provider, Source},
};
use fairlead_tunnel::Registration;
use k8s_openapi::api::core::v1::{ObjectReference, Secret};
use kube::{ResourceExt, core::DynamicObject};

use super::{
    Id, KINDS, follow_all, id_of,
    inventories::{INVENTORY, Listings},
};
use crate::Role;

struct Members {
    role: Arc<Role>,
    /// Each member, and whether it is paused.
    known: HashSet<(Id, bool)>,
}

/// How a member is reached. It leaves out labels and status, whose changes would list the whole fleet again.
#[derive(Clone, PartialEq)]
struct Route {
    id: Id,
    object: ObjectReference,
    access: Access,
    plugin: Option<String>,
    is_paused: bool,
}

/// Where a member's address and credentials come from.
#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    /// A kubeconfig in a Secret of the member's namespace.
    Secret {
        /// The Secret's name.
        name: String,
        /// The key in the Secret. Empty means that any key will do.
        key: String,
    },
    /// The member dials out.
    Connector,
    /// The inventory that this names, such as `argocd/argocd`.
    Inventory(String),
    /// Sveltos's `pullMode` or `workloadIdentity`.
    Unsupported,
}

impl Access {
    /// Reads the access of a SveltosCluster or a Cluster API Cluster.
    pub fn for_member(member: &DynamicObject) -> Self {
        let spec = &member.data["spec"];
        let text = |field: &str| spec[field].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        if member.types.as_ref().is_some_and(|types| types.kind == "Cluster") {
            let (name, key) = ClusterApi::kubeconfig_secret(&member.name_any());
            Self::Secret { name, key: key.into() }
        } else if member.annotations().contains_key(Registration::LABEL) {
            Self::Connector
        } else if let Some(inventory) = member.annotations().get(INVENTORY) {
            Self::Inventory(inventory.clone())
        } else if spec["pullMode"] == true || !spec["workloadIdentity"].is_null() {
            Self::Unsupported
        } else {
            let name = text("kubeconfigName").unwrap_or_else(|| default_kubeconfig_name(&member.name_any()));
            Self::Secret { name, key: text("kubeconfigKeyName").unwrap_or_default() }
        }
    }
}

/// The value of `key` in a Secret's data. For the empty key it is that of `kubeconfig`, or else the first.
pub fn kubeconfig_in<'a, V>(data: &'a BTreeMap<String, V>, key: &str) -> Option<&'a V> {
    if key.is_empty() { data.get("kubeconfig").or(data.values().next()) } else { data.get(key) }
}

pub(crate) fn source(role: &Arc<Role>) -> Source {
    Source::from(Members { role: role.clone(), known: HashSet::new() }).name("fleet-members")
}

/// `None` for a member that is being deleted.
fn route(object: DynamicObject) -> Option<Route> {
    let id = id_of(&object)?;
    let reference = ObjectReference {
        api_version: object.types.as_ref().map(|types| types.api_version.clone()),
        kind: Some(id.kind.to_string()),
        namespace: Some(id.namespace.clone()),
        name: Some(id.name.clone()),
        uid: object.metadata.uid.clone(),
        ..ObjectReference::default()
    };
    Some(Route {
        id,
        object: reference,
        access: Access::for_member(&object),
        plugin: object.annotations().get(CREDENTIAL_PLUGIN).cloned(),
        is_paused: fairlead_api::describe_pause(&object).is_some(),
    })
}

/// A Secret's keys, each with its value only if that looks like a kubeconfig.
type Kubeconfigs = Arc<BTreeMap<String, Option<Arc<[u8]>>>>;

fn kubeconfigs(secret: Secret) -> Kubeconfigs {
    let is_kubeconfig = |value: &[u8]| {
        fairlead_runtime::text::decode(value)
            .is_some_and(|text| text.contains("clusters") && text.contains("server"))
    };
    let entries = secret
        .data
        .into_iter()
        .flatten()
        .map(|(key, value)| (key, is_kubeconfig(&value.0).then(|| value.0.into())));
    Arc::new(entries.collect())
}

/// The Secrets of a namespace that has members.
pub(super) fn secrets(namespace: &str) -> View<Kubeconfigs> {
    View::<Secret>::all().in_namespace(namespace).project(kubeconfigs)
}

async fn from_secret(id: &Id, name: &str, key: &str, context: &Context<()>) -> Result<Candidate, Error> {
    let data = context.follow(&secrets(&id.namespace), Some(&id.namespace), name).await?.unwrap_or_default();
    Ok(match kubeconfig_in(&data, key).cloned().flatten() {
        Some(kubeconfig) => Candidate::new(id.fleet_name(), kubeconfig),
        None => {
            let key = if key.is_empty() { "kubeconfig" } else { key };
            let secret = format!("{}/{name}", id.namespace);
            Candidate::broken(
                id.fleet_name(),
                format!("the Secret {secret} must exist, with a kubeconfig under the key {key:?}"),
            )
        }
    })
}

/// What the library's providers have found in one pass.
struct Found {
    /// By `NAMESPACE/NAME`.
    cluster_api: HashMap<String, Candidate>,
    inventories: Listings,
}

impl Members {
    /// `None` if the member's object has changed since the library's provider read it. That change causes another pass.
    async fn candidate(&self, route: &Route, found: &mut Found, context: &Context<()>) -> Option<Candidate> {
        let Route { id, access, .. } = route;
        let settings = &self.role.settings;
        let broken = |problem: &str| Candidate::broken(id.fleet_name(), problem);
        let with_kubeconfig = match access {
            _ if id.kind == ClusterKind::Cluster => {
                found.cluster_api.remove(&format!("{}/{}", id.namespace, id.name))?
            }
            Access::Secret { name, key } => {
                // A namespace whose Secrets cannot be read concerns only its own members.
                from_secret(id, name, key, context).await.unwrap_or_else(|error| broken(&error.to_string()))
            }
            Access::Connector => return Some(self.role.connectors.candidate(id, context).await),
            Access::Inventory(_) if id.namespace != settings.namespace => {
                return Some(broken("only a member in the operator's namespace can come from an inventory"));
            }
            Access::Inventory(inventory) => return Some(found.inventories.candidate(inventory, &id.name)),
            Access::Unsupported => {
                return Some(broken(
                    "with pullMode or workloadIdentity it has no kubeconfig that Fairlead can use",
                ));
            }
        };
        Some(match &route.plugin {
            None => with_kubeconfig.trusted(settings.trusts_kubeconfigs),
            // A member's author chooses its server, and that server would be sent the operator's own cloud credentials.
            Some(_) if id.namespace != settings.namespace => broken(
                "only a member in the operator's namespace may use a credential plugin; add it with --service-account",
            ),
            Some(plugin) => {
                with_kubeconfig.trusted(settings.trusts_kubeconfigs).with_plugin(&settings.plugins, plugin)
            }
        })
    }
}

impl Provider for Members {
    async fn list(&mut self, candidates: &mut Vec<Candidate>, context: &Context<()>) -> Result<(), Failure> {
        let role = &self.role;
        let mut routes = Vec::new();
        for kind in KINDS {
            let listed = follow_all(kind, |view| view.project(route), context).await?;
            routes.extend(listed.into_iter().flat_map(|listed| listed.list(None).items).flatten());
        }
        let mut cluster_api = Vec::new();
        ClusterApi::new().with_uninitialized().without_paused().list(&mut cluster_api, context).await?;
        let mut found = Found {
            cluster_api: cluster_api.into_iter().map(|found| (found.name().to_owned(), found)).collect(),
            inventories: role.inventories.list(&role.settings, context).await,
        };

        let mut dialling_out = HashSet::new();
        for route in &routes {
            if route.access == Access::Connector {
                dialling_out.insert(&route.id);
            }
            // A paused member gets no connection, but its connector stays registered.
            if !route.is_paused || route.access == Access::Connector {
                let candidate = self.candidate(route, &mut found, context).await.filter(|_| !route.is_paused);
                let as_member = |candidate: Candidate| {
                    candidate
                        .renamed(route.id.fleet_name())
                        .with_labels(BTreeMap::new())
                        .events_on(route.object.clone())
                };
                candidates.extend(candidate.map(as_member));
            }
        }
        role.connectors.retain(&dialling_out);

        // The probes of a member that has been paused must end.
        let present: HashSet<_> = routes.iter().map(|route| (route.id.clone(), route.is_paused)).collect();
        present.difference(&self.known).for_each(|(id, _)| role.probes.members.enqueue(id.clone()));
        self.known = present;
        Ok(())
    }
}
