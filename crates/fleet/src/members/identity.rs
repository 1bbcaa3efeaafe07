//! Which cluster each member leads to.

use std::{collections::HashMap, sync::Arc};

use fairlead_api::fleet::ClusterIdentity;
use fairlead_runtime::{Cluster, Error, View, names::fingerprint};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Namespace};
use kube::{
    api::ListParams,
    core::{ApiResource, PartialObjectMeta},
};
use parking_lot::Mutex;

use crate::{
    lists::{all_pages, collection},
    step::Identity,
};

/// Each API server holds such a Lease, under a name that it makes up when it starts.
const API_SERVER_LEASES: &str = "apiserver.kubernetes.io/identity=kube-apiserver";

/// Each member's identity and the connection that it was read over, by the member's name in the fleet.
#[derive(Default)]
pub(crate) struct Identities(Mutex<HashMap<String, (u64, Arc<Identity>)>>);

impl Identities {
    /// The identity that was read over this connection. Another connection may lead to another cluster.
    pub(crate) fn get(&self, member: &str, connection: u64) -> Option<Arc<Identity>> {
        let all = self.0.lock();
        all.get(member)
            .filter(|(read_over, _)| *read_over == connection)
            .map(|(_, identity)| identity.clone())
    }

    /// Returns whether the identity has changed.
    pub(super) fn note(&self, cluster: &Cluster, identity: Identity) -> bool {
        let known = self.get(cluster.name(), cluster.incarnation());
        if known.is_some_and(|known| known.stored == identity.stored && known.instance == identity.instance) {
            return false;
        }
        self.0.lock().insert(cluster.name().to_owned(), (cluster.incarnation(), Arc::new(identity)));
        true
    }

    pub(super) fn forget(&self, member: &str) {
        self.0.lock().remove(member);
    }
}

/// Reads the cluster's identity, without the parts that the hub's account may not read.
pub(super) async fn read(cluster: &Cluster) -> Result<Identity, Error> {
    let namespaces = View::<PartialObjectMeta<Namespace>>::all();
    let leases = collection(&ApiResource::erase::<Lease>(&()), "kube-system");
    let params = ListParams::default().labels(API_SERVER_LEASES);
    let holders = all_pages(cluster, leases, params, |lease: Lease| lease.spec?.holder_identity);
    let (namespace, holders) =
        futures::future::join(cluster.fetch_by_list(&namespaces, None, "kube-system"), holders).await;
    let uid = if_allowed(namespace)?.flatten().and_then(|namespace| namespace.metadata.uid);
    let mut holders: Vec<String> = if_allowed(holders)?.into_iter().flatten().flatten().collect();
    holders.sort();
    Ok(Identity {
        stored: ClusterIdentity {
            system: uid.map(|uid| fingerprint(&[&uid])),
            address: cluster.address_fingerprint()?,
        },
        instance: (!holders.is_empty()).then(|| fingerprint(&[&holders.join(",")])),
        since: jiff::Timestamp::now(),
    })
}

fn if_allowed<T>(outcome: Result<T, Error>) -> Result<Option<T>, Error> {
    match outcome {
        // Anyone may read the API server's version, so nothing else would show that the credentials are missing.
        Err(error) if error.missing_right().is_some_and(|right| right.user == "system:anonymous") => Err(
            Error::Invalid("it has no credentials; give it a token, a client certificate or a plugin".into()),
        ),
        Err(error) if error.is_forbidden() || error.is_not_found() => Ok(None),
        outcome => outcome.map(Some),
    }
}
